"""Fit a selector's joint imputer and its policy, or adopt a frozen imputer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_memory

from skeddi._acquisition import learning
from skeddi._acquisition.policy import Policy
from skeddi._acquisition.trajectories import training_prefixes
from skeddi._impute.base import BaseImputer
from skeddi._impute.extremes import warn_of_extremes
from skeddi._impute.fitted import FittedImputer, declared_rules, with_relations
from skeddi._model.joint import JointModel
from skeddi._predictors.ensemble import Ensemble
from skeddi._predictors.network import NetworkPredictor
from skeddi._predictors.wrapped import WrappedPredictor, weight_parameter
from skeddi._select import gaps, settings
from skeddi._select.fitted import FittedSelector
from skeddi._select.frozen import check_columns, check_gaps, check_weights
from skeddi._select.rehearsal import Rehearsal
from skeddi._table.containers import Table
from skeddi._table.questions import Questions
from skeddi._table.review.table import review
from skeddi._table.schema import Schema
from skeddi._table.targets import Targets, as_columns
from skeddi._table.weights import weighted_rows
from skeddi._training import runs
from skeddi._training.plan import TrainingPlan
from skeddi._training.scores import ColumnScores
from skeddi._utils.checks import seed_from
from skeddi._utils.devices import default_torch, resolve_device
from skeddi._version import VERSION

Params = Mapping[str, Any]


@default_torch()
def fit_selector(
    params: Params,
    imputer: BaseImputer,
    table: Table,
    y: Any,
    sample_weight: Any,
    *,
    frozen: bool,
    classifies: bool,
) -> FittedSelector:
    """`params` are the selector's. A frozen `imputer` was fitted on [X | y], and stays as it is."""
    own, (n_rows, n_columns) = imputer._checked_params(), table.shape
    table, kept, weights = weighted_rows(table, sample_weight, own["frequency_weights"])
    if frozen:
        joint = imputer._schema
    else:
        joint = review(table, own, targets=as_columns(y, n_rows, kept)[1])
    schema = Schema(joint.columns[:n_columns], joint.named)
    targets = Targets.read(y, schema, n_rows, kept, classifies=classifies)
    if frozen:
        check_columns(joint, table, len(targets.columns))
        schema.check(table, "EDDISelector")
    else:
        joint = Schema(schema.columns + targets.columns, schema.named)
    asked = (params[name] for name in ("costs", "feature_groups", "known_features"))
    questions = Questions.build(schema, *asked)
    (features, missing), n_targets = schema.encode(table), len(targets.columns)
    rules = imputer._fitted.rules if frozen else declared_rules(schema, own, features)
    # To fail before training. It gets a copy, since what it caches would change `memory`'s key.
    settings.read(params, schema, replace(questions), targets.names, targets.classes, rules)
    if weights is not None and params["estimator"] is not None:
        weight_parameter(params["estimator"])
    goal = learning.Goal(questions, params["reward"], params["n_reward_samples"])
    if frozen:
        network = imputer._fitted.model.network.with_targets(n_targets)
        model = replace(imputer._fitted.model, network=network)
        class_bins = targets.check_fit(joint.columns[n_columns:], _exact_values(model))
    values = np.hstack([features, targets.encode(joint.columns[n_columns:])])
    data = runs.Data.of(values, weights, joint.n_levels, n_targets, counts=own["frequency_weights"])
    plan = TrainingPlan.for_table(own, *data.shape, goal.reward)
    seed = None if params["random_state"] is None else seed_from(params["random_state"])

    rows = data.values  # with their copies; later, once for each draw of their gaps
    if frozen:
        if weights is not None and params["estimator"] is None:
            check_weights(imputer._fitted, values, weights, n_targets)
        if not params["informative_gaps"] and (blank := gaps.find_gaps(rows, rules)).any():
            check_gaps(imputer._fitted, data)
            generator = torch.Generator().manual_seed(seed_from(seed))
            rows = gaps.drawn(imputer._fitted.model, rows, blank, generator)
        plan, fitted = replace(plan, compute_fraction=1.0), replace(imputer._fitted, model=model)
        ensemble = Ensemble(NetworkPredictor(model.network, model))
        policy = learning.learn_for(ensemble, rows, plan, goal, seed_from(seed))
    else:
        if own["random_state"] is not None:  # torch reads only 32 bits of a seed
            shift = 0 if seed is None else (seed + 1) * 0x9E3779B1
            seed = (seed_from(own["random_state"]) + shift) % 2**32
        train = check_memory(params["memory"]).cache(_train, ignore=["verbose"])
        filling = None if params["informative_gaps"] else gaps.plan_filling(own, data, rules)
        device, verbose = resolve_device(own["device"]), params["verbose"] or own["verbose"]
        model, policy, curve, scores, filled = train(
            plan, filling, data, goal, device, seed, VERSION, verbose
        )
        model, rows = model.bounded(joint.bounds), rows if filled is None else filled
        warn_of_extremes(joint, model.layout.marginals, values)
        had_missing = np.r_[missing.any(0), np.zeros(n_targets, bool)]
        rules = with_relations(rules, schema, model, data.values[data.first])
        fitted = FittedImputer(joint, model, plan, curve, had_missing, len(values), rules, scores)
        class_bins = [np.arange(len(classes)) for classes in targets.classes]
    networks = NetworkPredictor(model.network, model)
    ensemble = replace(policy.ensemble, networks=networks, class_bins=class_bins)
    policy = replace(policy, ensemble=ensemble)

    if params["estimator"] is not None:
        wrapped = WrappedPredictor(params["estimator"], model, schema, ensemble)
        copies = np.ones(len(values), int) if data.copies is None else data.copies
        once = values.copy()  # it gets each row once, with its weight in place of its copies
        once[copies > 0] = rows[(copies.cumsum() - 1)[copies > 0]]
        prefixes = training_prefixes(policy, once[:, :-n_targets])
        policy = replace(policy, wrapped=wrapped.fit(prefixes, targets.labels(), weights))
    if params["planning"] != "auto":
        policy = learning.replanned(policy, rows, plan, plans=bool(params["planning"]))
    unrehearsed = Rehearsal.from_state(None, features.shape[1])
    selector = FittedSelector(fitted, policy, targets.classes, targets.names, unrehearsed)
    selector = replace(selector, weighted=weights is not None)
    return _rehearsed(selector, params, rows[:, :-n_targets], plan)


def _rehearsed(
    fitted: FittedSelector, params: Params, features: np.ndarray, plan: TrainingPlan
) -> FittedSelector:
    order = torch.randperm(len(features), generator=torch.Generator().manual_seed(0)).numpy()
    share = plan.compute_fraction * min(1, 200 / features.shape[1])
    rows = features[order[: max(100, round(plan.rehearsal_rows * share))]]
    fitted = replace(fitted, rehearsal=Rehearsal.of(settings.plain_rules(fitted), rows))
    rules = settings.rules_of(fitted, params, rows)
    if rules.gain is rules.heads:  # the exact rewards are left until the shares are asked for
        fitted.rehearsal.shares(rules, rows)
    return fitted


def _train(
    plan: TrainingPlan,
    filling: gaps.Filling | None,
    data: runs.Data,
    goal: learning.Goal,
    device: torch.device,
    seed: int | None,
    version: str,
    verbose: bool,
) -> tuple[JointModel, Policy, np.ndarray, ColumnScores, np.ndarray | None]:
    """What `memory` caches, with the rows if it fills their gaps. `version` is for the key."""
    filled = None
    if filling is not None:
        data = gaps.filled(filling, data, device, seed_from(seed))
        filled = data.values
    with runs.start(plan, data, device, seed_from(seed), verbose) as run:
        return *learning.learn(run, goal), np.array(run.curve), run.scores, filled


def _exact_values(model: JointModel) -> list[list[float]]:
    """Those of each target whose bins are all point masses."""
    marginals = model.layout.marginals
    bins = [marginals.bins(column) for column in model.layout.targets]
    return [marginals.means[b].tolist() if marginals.point_mass[b].all() else [] for b in bins]
