"""Predictions after each acquired feature, beside forward selection's."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

from benchmarks.peers import ForwardSelection
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, means_of, timed
from benchmarks.tables import Table
from skeddi import EDDISelector

BUDGETS = {
    "breast_cancer": 10,
    "digits": 16,
    "spambase": 10,
    "icu_mortality": 10,
    "credit": 10,
    "bfi": 10,
    "boston": 8,
    "concrete": 8,
    "wine_red": 8,  # for its intervals alone
}
CONFIDENCES = (0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.99)


def calibration_error(p: np.ndarray, truth: np.ndarray) -> float:
    """Over ten equal bins of the predicted class's probability."""
    confidence, right = p.max(1), p.argmax(1) == truth
    bins = np.minimum((confidence * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(p))


def step_scores(
    task: str, stages: Iterable[np.ndarray], y: pd.Series, y_train: pd.Series
) -> dict[str, Any]:
    stages = list(stages)
    if task == "regression":
        return {"loss": [mean_squared_error(y, predicted) for predicted in stages]}
    classes = np.unique(y_train)
    truth = np.searchsorted(classes, y)
    scores = {
        "loss": [log_loss(y, p, labels=classes) for p in stages],
        "accuracy": [(p.argmax(1) == truth).mean() for p in stages],
        "calibration": [calibration_error(p, truth) for p in stages],
    }
    if len(classes) == 2:
        scores["auroc"] = [roc_auc_score(truth, p[:, 1]) for p in stages]
    return scores


def parts(table: Table, split: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
    X, X_test, y, y_test = table.split(split)
    return X, X_test[:1200], y, y_test[:1200]


def _forward(table: Table, split: int) -> dict[str, Any]:
    X, X_test, y, y_test = parts(table, split)
    peer, seconds = timed(
        lambda: ForwardSelection(table.task, BUDGETS[table.name], split).fit(X, y)
    )
    return step_scores(table.task, peer.staged(X_test), y_test, y) | {"seconds": seconds}


def _skeddi(run: Run, table: Table, split: int) -> dict[str, Any]:
    _, X_test, y, y_test = parts(table, split)
    selector, seconds = run.selector(table, split, budget=BUDGETS[table.name])
    result: dict[str, Any] = {"seconds": seconds}
    staged = (
        selector.staged_predict if table.task == "regression" else selector.staged_predict_proba
    )
    for strategy in ("random", "static", "adaptive"):
        selector.set_params(strategy=strategy)
        scores = step_scores(table.task, staged(X_test), y_test, y)
        result |= scores if strategy == "adaptive" else {f"{strategy}_loss": scores["loss"]}
    if table.task == "regression":
        budgets = range(1, BUDGETS[table.name] + 1)
        intervals = [selector.set_params(budget=b).predict_interval(X_test) for b in budgets]
        result["coverage"] = [
            ((low <= y_test) & (y_test <= high)).mean() for low, high in intervals
        ]
    elif table.name in ("spambase", "digits"):
        result["fixed_accuracy"] = selector.set_params(budget=10).score(X_test, y_test)
        found = [selector.set_params(budget=20, confidence=c).acquire(X_test) for c in CONFIDENCES]
        result["stopped_accuracy"] = [(a.predict() == y_test).mean() for a in found]
        result["stopped_questions"] = [a.cost.mean() for a in found]
    return result


def run_tables(run: Run) -> None:
    results = Results(run, "acquisition")
    for table in run.tables(list(BUDGETS)):
        for split in run.splits(3):
            key = {"table": table.name, "split": split}
            results.measure(partial(_skeddi, run, table, split), **key, method="skeddi")
            if table.name != "wine_red":
                results.measure(partial(_forward, table, split), **key, method="forward")


def _means(lines: pd.DataFrame, field: str) -> pd.Series:
    """Over steps, then over splits."""
    if field not in lines:
        return pd.Series(dtype=float)
    lines = lines.dropna(subset=field)
    return lines[field].map(np.mean).groupby(lines["table"]).mean()


def _by_step(lines: pd.DataFrame, table: str, field: str) -> np.ndarray:
    return np.asarray(np.mean(lines.loc[lines["table"] == table, field].tolist(), axis=0))


def report_tables(out: Path) -> str:
    lines = frame(out, "acquisition")
    lines = lines[lines["split"].isin(lines.loc[lines["method"] == "skeddi", "split"])]
    ours, peer = (lines[lines["method"] == method] for method in ("skeddi", "forward"))
    names = [name for name in BUDGETS if name in set(peer["table"]) & set(ours["table"])]
    losses = pd.DataFrame(
        {
            "forward": _means(peer, "loss"),
            "random": _means(ours, "random_loss"),
            "static": _means(ours, "static_loss"),
            "adaptive": _means(ours, "loss"),
        }
    ).loc[names]
    ratio = losses["adaptive"] / losses["forward"]
    losses["adaptive / forward"], losses["adaptive / static"] = (
        ratio,
        losses["adaptive"] / losses["static"],
    )
    losses["accuracy, adaptive"], losses["accuracy, forward"] = (
        _means(ours, "accuracy"),
        _means(peer, "accuracy"),
    )
    sections = [
        markdown(losses.rename_axis("table")),
        f"{means_of(lines['split'].nunique())} "
        f"The geometric mean of adaptive / forward is **{geometric_mean(ratio):.3f}**.",
    ]
    return "\n\n".join(sections + _trust(ours))


def _trust(ours: pd.DataFrame) -> list[str]:
    sections, tables = [], list(dict.fromkeys(ours["table"]))
    stopping = {}
    for name in (name for name in ("spambase", "digits") if name in tables):
        fixed = float(_by_step(ours, name, "fixed_accuracy"))
        accuracy, questions = (
            _by_step(ours, name, f"stopped_{f}") for f in ("accuracy", "questions")
        )
        k = int(np.argmax(accuracy >= min(fixed, accuracy.max())))
        stopping[name] = [fixed, str(CONFIDENCES[k]), accuracy[k], questions[k]]
    if stopping:
        columns = ["accuracy, `budget=10`", "`confidence`", "accuracy", "mean questions"]
        sections += [
            "Stopping early: each row is asked until its prediction reaches `confidence`, or for "
            "20 questions. This is the lowest `confidence` tried that is as accurate as asking "
            "every row 10 questions.",
            markdown(pd.DataFrame(stopping, columns).T.rename_axis("table")),
        ]
    for field, title in (
        ("calibration", "Expected calibration error, in ten equal-width bins, over the steps"),
        ("coverage", "Coverage of the 90% `predict_interval`, over the steps"),
    ):
        steps = {name: _by_step(ours, name, field) for name in _means(ours, field).index}
        summary = {name: [s.min(), s.mean(), s.max()] for name, s in steps.items()}
        if summary:
            table = pd.DataFrame(summary, ["minimum", "mean", "maximum"]).T
            sections += [f"{title}:", markdown(table.rename_axis("table"))]
    return sections


def mean_scores(selector: EDDISelector, table: Table, split: int) -> dict[str, Any]:
    """Of a fitted selector on the split's test rows, averaged over the steps."""
    (_, X_test, y, y_test), regression = parts(table, split), table.task == "regression"
    staged = selector.staged_predict if regression else selector.staged_predict_proba
    scores = step_scores(table.task, staged(X_test), y_test, y)
    return {name: np.mean(steps) for name, steps in scores.items()}


PARTS = {"acquisition": (run_tables, report_tables)}
