"""Fit the processes, and the model of the visits in their context, beside a fitted row imputer."""

from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np

from skeddi._impute.fitted import FittedImputer
from skeddi._longitudinal.context import Context, Dynamics
from skeddi._longitudinal.design import Design
from skeddi._longitudinal.fitted import FittedPanel
from skeddi._longitudinal.keys import Keys
from skeddi._longitudinal.likelihood import N_FOLDS, Study, fit_processes
from skeddi._longitudinal.persistence import Persistence, one_hot
from skeddi._longitudinal.process import unwarp
from skeddi._longitudinal.relations import confirmed
from skeddi._longitudinal.roles import Role, carried, find_roles, has_process, warn_of_slips
from skeddi._longitudinal.visits import Visits
from skeddi._training import runs
from skeddi._training.plan import TrainingPlan
from skeddi._training.scores import ColumnScores
from skeddi._training.weights import copies_of


class Sample(NamedTuple):
    """Training rows, in the order of `visits`."""

    visits: Visits
    values: np.ndarray
    weights: np.ndarray | None


def _roles(rows: FittedImputer, keys: Keys, visits: Visits, values: np.ndarray) -> np.ndarray:
    """A column that comes and goes with a changing condition cannot just be copied."""
    roles = find_roles(visits, values, rows.schema.n_levels, may_vary := [])
    for condition, column in (rule.columns for rule in rows.rules.conditions):
        if roles[condition] != Role.CONSTANT or condition in may_vary:
            may_vary.append(column)
    roles = find_roles(visits, values, rows.schema.n_levels, may_vary) if may_vary else roles
    roles[rows.schema.modelled == keys.time] = Role.ALONE
    return roles


def _context(dynamics: Dynamics, visits: Visits, values: np.ndarray, trend: np.ndarray) -> Context:
    chunks = visits.chunks(dynamics.chunk_rows)
    return Context.joined([dynamics.context(own, values[k], trend[k]) for k, own in chunks])


def _scores(
    dynamics: Dynamics,
    alone: ColumnScores,
    found: ColumnScores,
    values: np.ndarray,
    context: Context,
) -> ColumnScores:
    """A smooth column's skill is that of its process, and then of the networks on what is left."""
    skill, x = found.skill.copy(), values[:, dynamics.series]
    error = np.ma.masked_invalid(x - unwarp(context.mean, dynamics.processes.floor)) ** 2
    left = (error.mean(0).filled(1) / np.nanvar(x, 0))[dynamics.is_smooth]
    smooth = dynamics.series[dynamics.is_smooth]
    skill[smooth] = 1 - (1 - skill[smooth]) * left
    for j, place in dynamics.categories.items():
        scored = ~np.isnan(values[:, j] + context.shares[:, place.start])
        hits = one_hot(values[scored, j], dynamics.n_levels[j])
        brier = ((hits - context.shares[scored, place]) ** 2).mean() / max(hits.var(0).mean(), 1e-9)
        skill[j] = max(skill[j], 1 - brier)
    changing, n = dynamics.roles > Role.CONSTANT, len(dynamics.roles)
    pairs = zip(astuple(replace(found, skill=skill)), astuple(alone), strict=True)
    return ColumnScores(*(np.where(changing, new[:n].T, old.T).T.copy() for new, old in pairs))


def fit_panel(
    rows: FittedImputer, keys: Keys, sample: Sample, params: dict[str, Any], ahead: bool, seed: int
) -> FittedPanel:
    """`params` are the row imputer's."""
    (visits, values, weights), n_levels = sample, rows.schema.n_levels
    values = rows.model.layout.marginals.without_errors(values)
    roles = _roles(rows, keys, visits, values)
    warn_of_slips(visits, values, roles, [rows.schema.names[j] for j in rows.schema.modelled])
    values = carried(visits, values, roles, ahead)
    rows = confirmed(rows, visits, values)
    design = Design.fit(visits, values, roles, n_levels)
    terms = design.trend(visits, values), design.spread(visits)
    study = Study(visits, design, *terms, np.ones(len(values)) if weights is None else weights)
    series, smooth = values[:, has_process(roles)], roles[has_process(roles)] == Role.SMOOTH
    processes, fold_trends = fit_processes(study, series, smooth, seed)
    persistence = [
        Persistence.fit(visits, values[:, j], n_levels[j], study.weights, design.lag)
        for j in np.flatnonzero(roles == Role.CATEGORY)
    ]
    dynamics = Dynamics(roles, n_levels, ahead, design, processes, persistence)
    if (roles <= Role.CONSTANT).all():
        return FittedPanel(rows, keys, dynamics, None)

    # A subject lies closer to a trend that it helped to fit than a new one will.
    trend = np.empty(series.shape)
    for fold in range(N_FOLDS):
        trend[study.folds == fold] = study.trend[study.folds == fold] @ fold_trends[:, fold].T
    table = dynamics.table(values, context := _context(dynamics, visits, values, trend))
    data = runs.Data.of(table, weights, dynamics.table_levels, counts=params["frequency_weights"])
    data = data.grouped(visits.groups())
    plan = replace(TrainingPlan.for_table(params, *data.shape), mixtures=False)  # as for `rows`
    with runs.start(plan, data, rows.model.layout.device, seed, params["verbose"] > 0) as run:
        changes = run.complete()
    scores = rows.scores and _scores(dynamics, rows.scores, run.scores, values, context)
    return FittedPanel(replace(rows, scores=scores), keys, dynamics, changes)


def resumed(
    fitted: FittedPanel, rows: FittedImputer, sample: Sample, params: dict[str, Any], seed: int
) -> FittedPanel:
    """After more training on new subjects. `rows` has seen them already; the processes stay."""
    (visits, values, weights), dynamics, changes = sample, fitted.dynamics, fitted.changes
    if changes is not None:
        values = carried(visits, values, dynamics.roles, dynamics.ahead)
        context = _context(dynamics, visits, values, dynamics.trend(visits, values))
        table = dynamics.table(values, context)
        table = table if weights is None else table.repeat(copies_of(weights, table), 0)
        data = runs.Data(table, np.arange(len(table)), dynamics.table_levels, 0)
        design = {"n_networks": rows.curve.shape[1], "readout": rows.plan.architecture.readout}
        plan = TrainingPlan.for_table(params | design, *data.shape)
        counts = len(values), fitted.rows.n_rows
        changes = runs.resume(plan, changes, data, *counts, seed, params["verbose"] > 0)[0]
    return replace(fitted, rows=rows, changes=changes)
