"""Flowcharts beside CART, their total cost beside the selector's, and their speed."""

import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks import decisions, planning
from benchmarks.peers import as_numbers
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, means_of
from benchmarks.tables import Table
from skeddi import Flowchart

DEPTHS, LEAF_SIZES, PRIOR_ROWS = (3, 5), (3, 10, 30, 80), 2


def _loss(table: Table, y: Any, predicted: np.ndarray) -> float:
    if table.task == "regression":
        return float(mean_squared_error(y, predicted))
    return float(log_loss(y, predicted, labels=np.unique(table.y)))


def _cart(table: Table, X: np.ndarray, y: np.ndarray, new: np.ndarray, **size: int) -> np.ndarray:
    """Its predictions, with each leaf smoothed by the prior."""
    regression = table.task == "regression"
    kind = (
        DecisionTreeRegressor
        if regression
        else partial(DecisionTreeClassifier, criterion="entropy")
    )
    tree = kind(random_state=0, **size).fit(X, y)
    labels = y[:, None] if regression else y[:, None] == np.unique(table.y)
    member = tree.apply(new)[:, None] == tree.apply(X)
    sums = member @ labels.astype(float) + PRIOR_ROWS * (labels.mean(0) + 1e-9 * (not regression))
    return np.asarray(sums / (member.sum(1, keepdims=True) + PRIOR_ROWS))


def _peer(table: Table, split: int) -> dict[str, Any]:
    X, X_test, y, y_test = table.split(split)
    train, test = (np.hstack(as_numbers(part, X, one_hot=True)) for part in (X, X_test))
    folds, y, losses = list(KFold(4, shuffle=True, random_state=split).split(X)), y.to_numpy(), []

    def held_out(**size: int) -> float:
        return sum(
            _loss(table, y[b], _cart(table, train[a], y[a], train[b], **size)) for a, b in folds
        )

    for depth in DEPTHS:
        leaf = min((held_out(max_depth=depth, min_samples_leaf=n), n) for n in LEAF_SIZES)[1]
        found = _cart(table, train, y, test, max_depth=depth, min_samples_leaf=leaf)
        losses.append(_loss(table, y_test, found))
    return {"loss": losses}


def _skeddi(run: Run, table: Table, split: int) -> dict[str, Any]:
    X, X_test, y, y_test = table.split(split)
    selector = run.selector(table, split)[0]
    found: dict[str, Any] = {"loss": []}
    for depth in DEPTHS:
        chart = Flowchart(FrozenEstimator(selector), max_depth=depth, max_leaves=2**depth)
        chart.fit(X, y)
        predict = chart.predict if table.task == "regression" else chart.predict_proba
        found["loss"].append(_loss(table, y_test, predict(X_test)))
    if table.task == "regression":
        lower, upper = chart.predict_interval(X_test)
        found["coverage"] = y_test.between(lower, upper).mean()
    elif X.select_dtypes(exclude="number").empty:
        many = X_test.sample(100_000, replace=True, random_state=0)
        peer = DecisionTreeClassifier(max_depth=DEPTHS[-1]).fit(X, y)
        own, theirs = (
            min(timeit.repeat(partial(m.predict, many), number=1)) for m in (chart, peer)
        )
        found["predicting"] = own / theirs
    return found


def run_losses(run: Run) -> None:
    results = Results(run, "flowchart")
    for table in run.tables(planning.TABLES):
        for split in run.splits(2):
            key = {"table": table.name, "split": split}
            results.measure(partial(_skeddi, run, table, split), **key, method="skeddi")
            results.measure(partial(_peer, table, split), **key, method="cart")


def report_losses(out: Path) -> str:
    lines = frame(out, "flowchart")
    losses = pd.DataFrame(
        lines["loss"].tolist(), pd.MultiIndex.from_frame(lines[["method", "table"]])
    )
    means = losses.groupby(["method", "table"], sort=False).mean()
    ratios = (means.loc["skeddi"] / means.loc["cart"]).set_axis(
        [f"loss / CART's, depth {d}" for d in DEPTHS], axis=1
    )
    names = {
        "coverage": "coverage of 90% intervals",
        "predicting": "prediction time / CART's",
    }
    others = lines.reindex(columns=list(names)).groupby(lines["table"]).mean().rename(columns=names)
    return markdown(ratios.join(others)) + (
        f"\n\n{means_of(lines['split'].nunique())} The geometric mean of the loss ratios "
        f"is **{geometric_mean(ratios):.3f}**, and the worst is {ratios.max(axis=None):.3f}."
    )


def _costs(run: Run, table: Table, split: int) -> dict[str, Any]:
    (X, X_test, y, y_test), selector = table.split(split), run.selector(table, split)[0]
    selector = decisions.with_setting(selector, y, *decisions.SETTINGS[-1])
    chart = Flowchart(FrozenEstimator(selector), max_leaves=64).fit(X, y)
    costs = {
        "selector": selector.total_cost(X_test, y_test),
        "flowchart": chart.total_cost(X_test, y_test),
    }
    return costs | {"leaves": chart.n_leaves_}


def run_costs(run: Run) -> None:
    results = Results(run, "flowchart_costs")
    for table in run.tables(decisions.TABLES):
        for split in run.splits(1):
            key = {"table": table.name, "split": split, "method": "skeddi"}
            results.measure(partial(_costs, run, table, split), **key)


def report_costs(out: Path) -> str:
    lines = frame(out, "flowchart_costs").groupby("table", sort=False)
    means = lines[["selector", "flowchart"]].mean()
    ratio, leaves = means["flowchart"] / means["selector"], lines["leaves"].max().astype(int)
    return markdown(means.assign(**{"flowchart / selector": ratio, "leaves": leaves}))


PARTS = {"flowchart": (run_losses, report_losses), "flowchart_costs": (run_costs, report_costs)}
