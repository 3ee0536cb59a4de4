"""The total cost of decisions beside a fixed panel's and a cascade's, and the rules that ration."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks import planning
from benchmarks.peers import ForwardSelection
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, means_of
from benchmarks.tables import Table
from skeddi import EDDISelector

TABLES = ("breast_cancer", "spambase", "icu_mortality", "credit", "bfi")
SETTINGS = ((1, 0.005), (5, 0.01))  # the cost of missing the rarer class, and of a column
MAX_COLUMNS, MEAN_BUDGET = 12, 5
REVERSED = ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]
LENGTHS, MAX_STDS = (0, 2, 5, 10, 15, 20, 25), (0.3, 0.4, 0.5, 0.6)


def with_setting(selector: EDDISelector, y: pd.Series, miss: float, price: float) -> EDDISelector:
    misses = dict.fromkeys(y.unique(), 1.0) | {y.value_counts().idxmin(): miss}
    return selector.set_params(costs=price, error_costs=misses)


def cascade_costs(p: np.ndarray, rare: np.ndarray, miss: float, price: float) -> np.ndarray:
    """(margins, lengths) mean total costs, from the rarer class's (lengths, rows) probabilities.

    Under the first margin no row stops early, so those are the fixed panels.
    """
    errors = np.where(p * miss > 1 - p, ~rare, miss * rare)
    margins, risk = np.r_[0, np.geomspace(0.002, 1, 40)], np.minimum(p * miss, 1 - p)
    sure = risk < margins[:, None, None]
    stop = np.where(sure.any(1), sure.argmax(1), len(p))
    stop = np.minimum(stop[:, None], np.arange(len(p))[:, None])
    return np.asarray((errors[stop, np.arange(len(rare))] + price * stop).mean(2))


def _peers(table: Table, split: int) -> dict[str, Any]:
    X, X_test, y, y_test = table.split(split)
    peer = ForwardSelection(table.task, min(MAX_COLUMNS, X.shape[1]), split).fit(X, y)
    rare, found = y.value_counts().idxmin(), dict[str, list[float]](panel=[], cascade=[])
    column, prior = int(np.searchsorted(np.unique(y), rare)), (y == rare).mean()

    def costs(stages: Any, labels: Any, *setting: float) -> np.ndarray:
        p = np.array([np.full(len(labels), prior), *(stage[:, column] for stage in stages)])
        return cascade_costs(p, np.asarray(labels == rare), *setting)

    for setting in SETTINGS:
        tuning = costs(*peer.held_out, *setting)
        test = costs(peer.staged(X_test), y_test, *setting)
        found["panel"].append(test[0, tuning[0].argmin()])
        found["cascade"].append(test.flat[tuning.argmin()])
    return found


def _skeddi(run: Run, table: Table, split: int) -> dict[str, Any]:
    (_, X_test, y, y_test), selector = table.split(split), run.selector(table, split)[0]
    costs = [with_setting(selector, y, *s).total_cost(X_test, y_test) for s in SETTINGS]
    return {"skeddi": costs}


def run_costs(run: Run) -> None:
    results = Results(run, "decisions")
    for table in run.tables(TABLES):
        for split in run.splits(2):
            key = {"table": table.name, "split": split}
            results.measure(partial(_skeddi, run, table, split), **key, method="skeddi")
            results.measure(partial(_peers, table, split), **key, method="peers")


def report_costs(out: Path) -> str:
    lines, rows = frame(out, "decisions"), {}
    for name, own in lines.groupby("table", sort=False):
        means = {m: np.mean(own[m].dropna().tolist(), 0) for m in ("panel", "cascade", "skeddi")}
        for k, (miss, _) in enumerate(SETTINGS):
            rows[f"{name}, {miss}:1"] = {method: costs[k] for method, costs in means.items()}
    table = pd.DataFrame(rows).T.rename_axis("table, cost ratio")
    ratios = {f"skeddi / {peer}": table["skeddi"] / table[peer] for peer in ("panel", "cascade")}
    panel, cascade = ratios.values()
    return markdown(table.assign(**ratios)) + (
        f"\n\n{means_of(lines['split'].nunique())} The geometric mean of skeddi / panel is "
        f"**{geometric_mean(panel):.3f}**, and the worst is {panel.max():.3f}. "
        f"That of skeddi / cascade is **{geometric_mean(cascade):.3f}**."
    )


def _rationed(run: Run, table: Table, split: int) -> dict[str, Any]:
    (_, X_test, _, y_test), selector = table.split(split), run.selector(table, split)[0]

    def outcome(**rules: Any) -> tuple[float, float]:
        found = selector.set_params(**rules).acquire(X_test)
        regression, predicted = table.task == "regression", found.predict()
        errors = (predicted - y_test) ** 2 if regression else predicted != y_test
        return errors.mean(), found.cost.mean()

    fixed = outcome(budget=MEAN_BUDGET)[0]
    error, spent = outcome(budget=None, mean_budget=MEAN_BUDGET)
    return {"fixed": fixed, "error": error, "spent": spent}


def run_rationed(run: Run) -> None:
    results = Results(run, "mean_budget")
    for table in run.tables(planning.TABLES):
        for split in run.splits(2):
            key = {"table": table.name, "split": split, "method": "skeddi"}
            results.measure(partial(_rationed, run, table, split), **key)


def report_rationed(out: Path) -> str:
    means = (
        frame(out, "mean_budget").groupby("table", sort=False)[["spent", "fixed", "error"]].mean()
    )
    means = means.assign(ratio=means["error"] / means["fixed"])
    names = ["columns, `mean_budget`", "error, `budget`", "error, `mean_budget`", "ratio of errors"]
    return markdown(means.set_axis(names, axis=1))


def _short_form(table: Table, split: int) -> dict[str, Any]:
    items = table.X.filter(regex=r"^[ACENO]\d$").dropna()
    keyed = items.assign(**{name: 7 - items[name] for name in REVERSED})
    scales = keyed.T.groupby(lambda name: name[0]).mean().T
    X, X_test, y, y_test = train_test_split(items, scales, random_state=split)
    selector = EDDISelector(task="regression", random_state=split).fit(X, y)
    found: dict[str, list[float]] = {}

    def add(**figures: float) -> None:
        for name, figure in figures.items():
            found.setdefault(name, []).append(figure)

    for length in LENGTHS:
        lower, upper = selector.set_params(budget=length).predict_interval(X_test)
        inside, width = ((lower <= y_test) & (y_test <= upper)).to_numpy(), upper - lower
        error = np.square(selector.predict(X_test) - y_test).to_numpy().mean() ** 0.5
        add(coverage=inside.mean(), width=width.mean(), error=error)
    for max_std in MAX_STDS:
        lines = selector.set_params(budget=None, max_std=max_std).acquire(X_test).summary()
        stated, predicted = (lines.filter(like=part).to_numpy() for part in ("_std", "_prediction"))
        add(questions=lines["cost"].mean(), stated=np.square(stated).mean() ** 0.5)
        add(actual=np.square(predicted - y_test.to_numpy()).mean() ** 0.5)
    return found


def run_short_form(run: Run) -> None:
    results = Results(run, "short_form")
    for table in run.tables(["bfi"]):
        for split in run.splits(1):
            results.measure(partial(_short_form, table, split), split=split, method="skeddi")


def report_short_form(out: Path) -> str:
    lines = frame(out, "short_form")

    def table(index: pd.Index, names: dict[str, str]) -> str:
        means = {title: np.mean(lines[name].tolist(), 0) for name, title in names.items()}
        return markdown(pd.DataFrame(means, index))

    by_length = {"error": "RMSE", "width": "mean width of 90% intervals", "coverage": "coverage"}
    by_rule = {"questions": "mean questions", "stated": "predicted SD", "actual": "RMSE"}
    first = table(pd.Index(LENGTHS, name="questions"), by_length)
    return first + "\n\n" + table(pd.Index(MAX_STDS, name="`max_std`"), by_rule)


PARTS = {
    "decisions": (run_costs, report_costs),
    "mean_budget": (run_rationed, report_rationed),
    "short_form": (run_short_form, report_short_form),
}
