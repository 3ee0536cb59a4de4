"""Switch each mechanism off in turn, and measure what happens to the error and the time.

Defaults are chosen by these figures, so they use other splits than the published comparisons.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import acquisition, imputation, synthetic
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, read, timed
from benchmarks.tables import Table
from skeddi import EDDISelector, PartialVAEImputer
from skeddi._predictors.ensemble import MEMBERS
from skeddi._training.bags import KINDS
from skeddi._training.plan import TrainingPlan

FIRST_SPLIT, N_SPLITS, N_SMALL_SPLITS, SMALL_ROWS = 100, 1, 3, 1100
FIELDS = ["error", "seconds"]
Switch = Callable[[], AbstractContextManager[Any]]


def _plan(change: Callable[[TrainingPlan], TrainingPlan]) -> AbstractContextManager[Any]:
    usual = TrainingPlan.for_table
    return mock.patch.object(TrainingPlan, "for_table", lambda *given: change(usual(*given)))


def _with(**fields: Any) -> Switch:
    return partial(_plan, partial(replace, **fields))


def _without(member: str, registry: dict[str, Any] = MEMBERS) -> Switch:
    others = {name: kind for name, kind in registry.items() if name != member}
    return partial(mock.patch.dict, registry, others, clear=True)


def _quick() -> AbstractContextManager[Any]:
    usual = TrainingPlan.for_table
    return mock.patch.object(
        TrainingPlan, "for_table", lambda params, *given: usual(params | {"max_iter": 10}, *given)
    )


def _no_cosines(plan: TrainingPlan) -> TrainingPlan:
    return replace(plan, architecture=replace(plan.architecture, n_cosines=0))


# name: (the switch, what a default fit must use for it to change anything)
SWITCHES: dict[str, tuple[Switch, str]] = {
    "default": (nullcontext, "error"),
    "no cosine basis": (partial(_plan, _no_cosines), "cosines"),
    "no Gaussian model": (_with(gaussian=False), "error"),
    "no Gaussian mixtures": (_without("gaussian", KINDS), "gaussian"),
    "no binned mixtures": (_without("binned", KINDS), "binned"),
    "no trees": (_without("trees"), "trees"),
    "no logistic regression": (_without("logistic"), "logistic"),
    "look ahead with the networks alone": (_with(look_ahead="networks"), "trees"),
    "no trajectories": (_with(trajectories=False), "networks"),
    "no Gaussian exit": (_with(gaussian_exit=False), "exit"),
    "one network": (_with(n_networks=1), "error"),
    "`max_iter=10`": (_quick, "error"),
}


def _impute(table: Table, split: int) -> dict[str, Any]:
    found = imputation.evaluate(imputation.make_task(table, split), "skeddi", split)
    return found | {"cosines": 1}


def _impute_large(split: int) -> dict[str, Any]:
    X, truth = synthetic.linear_gaussian(100_000, split)
    imputer = PartialVAEImputer(random_state=split)
    filled, seconds = timed(lambda: imputer.fit_transform(X))
    error = np.sqrt(((filled - truth)[np.isnan(X)] ** 2).mean())
    return {"error": error, "seconds": seconds, "exit": imputer.plan_.gaussian_exit}


def _acquire(table: Table, split: int) -> dict[str, Any]:
    (X, _, y, _), budget = acquisition.parts(table, split), acquisition.BUDGETS[table.name]
    selector = EDDISelector(task=table.task, budget=budget, random_state=split)
    seconds = timed(lambda: selector.fit(X, y))[1]
    error = acquisition.mean_scores(selector, table, split)["loss"]
    uses = selector.plan_.predictor_weights[0]
    return {"error": error, "seconds": seconds} | uses


def _switch_each(results: Results, measure: Callable[[], dict[str, Any]], **key: Any) -> None:
    def switched(switch: Switch) -> dict[str, Any]:
        with switch():
            return measure()

    default = {"error": 1}
    for name, (switch, needed) in SWITCHES.items():
        if default.get(needed):
            results.measure(partial(switched, switch), **key, method=name)
        if name == "default":
            lines = (line for line in read(results.path) if line["method"] == name)
            default = next((line for line in lines if key.items() <= line.items()), default)


def run_ablation(run: Run) -> None:
    """Small tables are noisy and quick, so they get more splits."""
    results = Results(run, "ablation")
    PartialVAEImputer(max_iter=1).fit(np.eye(3))  # torch imports its optimisers' code on first use
    jobs: dict[str, tuple[Callable[..., dict[str, Any]], Sequence[str]]] = {
        "imputation": (_impute, imputation.TABLES),
        "acquisition": (_acquire, [name for name in acquisition.BUDGETS if name != "wine_red"]),
    }
    for job, (measure, names) in jobs.items():
        for table in run.tables(names):
            for k in run.splits(N_SMALL_SPLITS if len(table.X) < SMALL_ROWS else N_SPLITS):
                key = {"job": job, "table": table.name, "split": FIRST_SPLIT + k}
                _switch_each(results, partial(measure, table, FIRST_SPLIT + k), **key)
    if not run.only_tables:
        large = partial(_impute_large, FIRST_SPLIT)
        _switch_each(results, large, job="large", table="Gaussian", split=FIRST_SPLIT)


def report_ablation(out: Path) -> str:
    lines, key, rows = frame(out, "ablation"), ["job", "table", "split"], {}
    default = lines[lines["method"] == "default"].set_index(key)
    for (job, method), own in lines[lines["method"] != "default"].groupby(["job", "method"]):
        ratios = (own.set_index(key)[FIELDS] / default[FIELDS]).dropna()
        unused = default[default[SWITCHES[method][1]].fillna(0) == 0].index
        unchanged = pd.Series(1.0, unused[unused.isin([job], "job")])
        tables = ratios.groupby("table").agg(geometric_mean)
        errors = pd.concat([ratios["error"], unchanged])
        tables["error"] = errors.groupby("table").agg(geometric_mean)
        error, seconds = (100 * (geometric_mean(tables[field]) - 1) for field in tables)
        worst = tables["error"].sort_values().iloc[[0, -1]]
        ends = [f"{100 * (ratio - 1):+.1f}% {table}" for table, ratio in worst.items()]
        rows[f"{job}: {method}"] = [f"{error:+.1f}%", f"{seconds:+.0f}%", str(len(tables)), *ends]
    columns = ["error", "time", "tables", "lowest", "highest"]
    return markdown(pd.DataFrame(rows, columns).T.rename_axis("change"))


PARTS = {"ablation": (run_ablation, report_ablation)}
