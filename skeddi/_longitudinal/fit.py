"""Fit the processes, and the model of the visits in their context, beside a fitted row imputer."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from skeddi._impute import streaming
from skeddi._impute.fitted import FittedImputer, with_relations
from skeddi._longitudinal.constants import warn_of_changes
from skeddi._longitudinal.context import Context, Dynamics
from skeddi._longitudinal.design import Design
from skeddi._longitudinal.fitted import FittedPanel
from skeddi._longitudinal.keys import Keys
from skeddi._longitudinal.likelihood import Study, fit_process
from skeddi._longitudinal.persistence import Persistence, one_hot
from skeddi._longitudinal.process import unwarp
from skeddi._longitudinal.roles import Role, carried, check_constants, find_roles, has_process
from skeddi._longitudinal.ties import Ties
from skeddi._longitudinal.visits import Sample, Visits, at
from skeddi._table.containers import Table
from skeddi._table.review import later
from skeddi._table.review.declarations import Declarations
from skeddi._table.rules.base import Rule
from skeddi._table.rules.book import RuleBook, share_broken
from skeddi._table.rules.empty_regions import beyond_chance
from skeddi._table.rules.implications import Implication
from skeddi._table.rules.lookups import Bands, Lookup
from skeddi._table.schema import Schema
from skeddi._training import runs
from skeddi._training.plan import TrainingPlan
from skeddi._training.scores import ColumnScores
from skeddi._training.weights import copies_of
from skeddi._utils.messages import listing, warn

MIN_SUBJECTS = 10  # that show a relation
MAX_BROKEN = 0.05  # the share of the visits, once the constants are carried to all


def _holds_of_subjects(rule: Implication, visits: Visits, values: np.ndarray) -> bool:
    """Whether it is still no chance when a subject's visits that agree count as one."""
    both = ~np.isnan(values[:, rule.columns]).any(1)
    cases = np.unique(np.column_stack([visits.subject[both], *rule.sides(values[both])]), axis=0)
    inside, hit = cases[:, 1:].T.astype(bool)
    return inside.sum() >= MIN_SUBJECTS and beyond_chance(inside, hit, values.shape[1])


def _confirmed(rows: FittedImputer, visits: Visits, values: np.ndarray) -> FittedImputer:
    """Without the relations that rest on repeats, unless one visit of each subject shows them too.

    A height that no two subjects share fixes their sex in the training rows, and in no others.
    """
    change = abs(values - at(values, visits.latest(~np.isnan(values), strictly=True)))
    repeats = (change == 0).sum(0) > (change > 0).sum(0)
    rules = rows.rules

    def doubtful(rule: Rule) -> bool:
        own = repeats[rule.columns]
        return bool(own.any() if isinstance(rule, Lookup | Bands) else own.all())

    implications = [rule for rule in rules.found if isinstance(rule, Implication)]
    doubted = [rule for rule in rules.found if rule not in implications and doubtful(rule)]
    if doubted and len(visits.sizes) >= MIN_SUBJECTS:
        gaps = np.isnan(values).sum(1) + np.random.default_rng(0).random(len(values))
        fullest = np.lexsort((gaps, visits.subject))[visits.starts]
        declared = RuleBook([rule for rule in rules.rules if rule not in rules.found])
        again = with_relations(declared, rows.schema, rows.model, values[fullest]).found
        doubted = [rule for rule in doubted if {*rule.columns} not in [{*r.columns} for r in again]]
    doubted += [rule for rule in implications if not _holds_of_subjects(rule, visits, values)]
    # A constant that is written once has met the other columns only at that visit.
    doubted += [rule for rule in rules.found if share_broken(rule, values) > MAX_BROKEN]
    kept = [rule for rule in rules.rules if rule not in doubted]
    return replace(rows, rules=replace(rules, rules=kept))


def _dynamics(
    rows: FittedImputer,
    keys: Keys,
    sample: Sample,
    roles: np.ndarray,
    ties: Ties,
    ahead: bool,
    seed: int,
) -> tuple[Dynamics, list[np.ndarray]]:
    """And for each process, (subjects, terms) trends that were fitted without each subject."""
    visits = sample.visits
    values = sample.values
    n_levels = rows.schema.n_levels
    weights = np.ones(len(visits)) if sample.weights is None else sample.weights
    of_subjects = np.bincount(visits.subject, weights) / visits.sizes
    of_subjects *= of_subjects.sum() / (of_subjects @ of_subjects)  # Kish's effective number
    # A baseline is its source's first visit, which the process has already.
    design = Design.fit(visits, values, roles, n_levels, [tie.column for tie in ties.baselines])
    study = Study(design, design.terms(visits, values), of_subjects, keys.calendar)
    processes = []
    trends = []
    for j in np.flatnonzero(has_process(roles)):
        process, by_fold = fit_process(study, values[:, j], roles[j] == Role.SMOOTH, seed)
        processes.append(process)
        trends.append(by_fold[study.folds[visits.starts]])
    persistence = [
        Persistence.fit(visits, values[:, j], n_levels[j], weights, design.lag)
        for j in np.flatnonzero(roles == Role.CATEGORY)
    ]
    return Dynamics(roles, n_levels, ahead, True, design, processes, persistence), trends


def _scores(
    dynamics: Dynamics,
    alone: ColumnScores,
    found: ColumnScores,
    values: np.ndarray,
    context: Context,
) -> ColumnScores:
    """A smooth column's skill is that of its process, and then of the networks on what is left."""
    skill = found.skill.copy()
    x = values[:, dynamics.series]
    error = np.ma.masked_invalid(x - unwarp(context.mean, dynamics.floors)) ** 2
    left = (error.mean(0).filled(1) / np.nanvar(x, 0))[dynamics.is_smooth]
    smooth = dynamics.series[dynamics.is_smooth]
    skill[smooth] = 1 - (1 - skill[smooth]) * left
    for j, place in dynamics.categories.items():
        scored = ~np.isnan(values[:, j] + context.shares[:, place.start])
        hits = one_hot(values[scored, j], dynamics.n_levels[j])
        brier = ((hits - context.shares[scored, place]) ** 2).mean() / max(hits.var(0).mean(), 1e-9)
        skill[j] = max(skill[j], 1 - brier)
    changing = dynamics.roles > Role.CONSTANT
    n = len(changing)
    pairs = zip(astuple(replace(found, skill=skill)), astuple(alone), strict=True)
    return ColumnScores(*(np.where(changing, new[:n].T, old.T).T.copy() for new, old in pairs))


def fit_panel(
    rows: FittedImputer,
    keys: Keys,
    sample: Sample,
    params: dict[str, Any],
    constants: list[int],
    ahead: bool,
    seed: int,
) -> FittedPanel:
    """`params` are the row imputer's, and `constants` the columns that are declared so."""
    schema = rows.schema
    visits = sample.visits
    sample = sample._replace(values=rows.model.layout.marginals.without_errors(sample.values))
    declared = Declarations.read(schema.names, params).as_is | {keys.time}
    as_is = [slot for slot, j in enumerate(schema.modelled.tolist()) if j in declared]
    roles = find_roles(schema, rows.rules, sample, constants, as_is)
    roles[schema.modelled == keys.time] = Role.ALONE
    ties = Ties.find(schema, keys, sample, roles, as_is)
    excused = as_is + [tie.column for tie in ties]
    check_constants(schema, sample, roles, keys.subject, declared=constants, excused=excused)

    values = carried(visits, sample.values, roles, ahead)
    for baseline in ties.baselines:
        baseline.copy(schema, visits, values, np.isnan(values))
    rows = _confirmed(rows, visits, values)
    dynamics, trends = _dynamics(
        rows, keys, sample._replace(values=values), roles, ties, ahead, seed
    )
    if (roles <= Role.CONSTANT).all():
        return FittedPanel(rows, keys, ties, dynamics, None)

    # A subject lies closer to a trend that it helped to fit than a new one will.
    context = dynamics.context(visits, values, trends=trends)
    table = dynamics.table(values, context)
    counts = params["frequency_weights"]
    data = runs.Data.of(table, sample.weights, dynamics.table_levels, counts=counts)
    data = data.grouped(visits.groups())
    plan = TrainingPlan.for_table(params, *data.shape, mixtures=False)  # as for `rows`
    with runs.start(plan, data, rows.model.layout.device, seed, params["verbose"] > 0) as run:
        changes = run.complete()
    scores = rows.scores and _scores(dynamics, rows.scores, run.scores, values, context)
    return FittedPanel(replace(rows, scores=scores), keys, ties, dynamics, changes)


def _for_chunk(rows: FittedImputer, table: Table, params: dict[str, Any]) -> Schema:
    """The schema for one more chunk. Its ranges may grow, but the processes fix its levels."""
    before = rows.schema
    wider = later.widened(before, table, params, streaming.has_few_values(rows))
    if outgrown := streaming.outgrown(rows, wider, wider.encode(table)[0]):
        warn(
            f"This chunk has values of {listing(before.names[j] for j in outgrown)} that the first "
            "did not prepare for. A new level is no evidence and is never imputed, and beyond the "
            "first chunk's range only a straight trend is learnt. Start again with a first chunk "
            "that is a random sample of the subjects, or declare the levels in a categorical dtype."
        )
    columns = []
    for old, new in zip(before.columns, wider.columns, strict=True):
        has_same_codes = (old.kind, old.levels, old.constant) == (
            new.kind,
            new.levels,
            new.constant,
        )
        columns.append(new if has_same_codes else old)
    return replace(before, columns=tuple(columns))


def resumed(
    fitted: FittedPanel,
    table: Table,
    visits: Visits,
    weights: np.ndarray | None,
    params: dict[str, Any],
    seed: int,
) -> FittedPanel:
    """After both models have trained on a chunk of new subjects. The processes stay."""
    rows = fitted.rows
    dynamics = fitted.dynamics
    changes = fitted.changes
    params = params | {"n_networks": rows.curve.shape[1], "readout": rows.plan.architecture.readout}
    schema = _for_chunk(rows, table, params)
    sample = replace(fitted, rows=replace(rows, schema=schema)).sample(table, visits, weights)
    warn_of_changes(fitted.filler, sample)
    seed += rows.n_rows
    rows = streaming.resumed(
        rows, schema, visits.in_table_order(sample.values), weights, params, seed
    )

    values = carried(visits, sample.values, dynamics.roles, dynamics.ahead)
    ties = fitted.ties.obeyed_by(schema, sample.visits, values)
    if changes is not None:
        in_context = dynamics.table(values, dynamics.context(visits, values))
        if sample.weights is not None:
            in_context = in_context.repeat(copies_of(sample.weights, in_context), 0)
        data = runs.Data(in_context, np.arange(len(in_context)), dynamics.table_levels, 0)
        plan = TrainingPlan.for_table(params, *data.shape, mixtures=False)
        counts = len(values), fitted.rows.n_rows
        changes = runs.resume(plan, changes, data, *counts, seed, params["verbose"] > 0)[0]
    return replace(fitted, rows=rows, ties=ties, changes=changes)
