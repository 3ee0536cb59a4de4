"""Imputation error beside the peers', under three patterns of hidden entries."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split

from benchmarks import peers
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, means_of, timed
from benchmarks.tables import Table
from skeddi import PartialVAEImputer

TABLES = (
    *("boston", "concrete", "energy", "wine_red", "breast_cancer"),
    *("bfi", "credit", "spambase", "icu_mortality"),
)


class Task(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    truth: pd.DataFrame
    deviation: pd.Series  # of each numeric column that varies
    as_is: bool = False  # whole levels are blank, which would pass for questions that do not apply

    @property
    def hidden(self) -> pd.DataFrame:
        return self.test.isna() & self.truth.notna()


def _scattered(full: pd.DataFrame, numbers: pd.Index, split: int) -> np.ndarray:
    return np.full(full.shape, 0.3)


def _at_random(full: pd.DataFrame, numbers: pd.Index, split: int) -> np.ndarray:
    """The chance of a gap rises with the first numeric column, which has none."""
    driver = full[numbers[0]].rank(pct=True).fillna(0.5).to_numpy()[:, None]
    return np.asarray(0.6 * expit(8 * (driver - 0.5)) * (full.columns != numbers[0]))


def _top_third(full: pd.DataFrame, numbers: pd.Index, split: int) -> np.ndarray:
    """Some columns are blank in all of the top third of the closest of the others."""
    chosen = np.random.default_rng(split).permutation(numbers)[: len(numbers) // 3]
    closeness = full[numbers].corr("spearman").abs().fillna(0).drop(index=chosen)
    rates = pd.DataFrame(0.0, full.index, full.columns)
    for name in chosen:
        rates[name] = 1.0 * (full[closeness[name].idxmax()].rank(pct=True) > 2 / 3)
    return np.asarray(rates)


# part: (each entry's chance of being hidden, the number of splits)
PATTERNS = {
    "imputation": (_scattered, 3),
    "imputation_at_random": (_at_random, 1),
    "imputation_top_third": (_top_third, 2),
}


def make_task(table: Table, split: int, part: str = "imputation") -> Task:
    full = pd.concat([table.X, table.y], axis=1) if table.task == "regression" else table.X
    numbers = full.columns.drop(peers.text_columns(full))
    full = full.astype(dict.fromkeys(numbers, float))
    rng, parts = np.random.default_rng(split), train_test_split(full, random_state=split)
    rates = pd.DataFrame(PATTERNS[part][0](full, numbers, split), full.index)
    train, test = (p.mask(rng.random(p.shape) < rates.loc[p.index].to_numpy()) for p in parts)
    deviation = full[numbers].std()
    return Task(train, test, parts[1], deviation[deviation > 0], part == "imputation_top_third")


def coverage(task: Task, lower: pd.DataFrame, upper: pd.DataFrame) -> float:
    names = task.deviation.index
    inside = (lower[names] <= task.truth[names]) & (task.truth[names] <= upper[names])
    return float(inside.to_numpy()[task.hidden[names]].mean())


def numeric_error(task: Task, filled: pd.DataFrame) -> float:
    """Each numeric column's RMSE on hidden cells over its standard deviation, averaged."""
    columns = task.deviation.index
    squared = ((filled[columns] - task.truth[columns]) ** 2).where(task.hidden[columns])
    return float((np.sqrt(squared.mean()) / task.deviation).mean())


def category_error(task: Task, filled: pd.DataFrame) -> float | None:
    columns = [name for name in peers.text_columns(task.truth) if name in filled]
    wrong = [(filled[c] != task.truth[c])[task.hidden[c]].mean() for c in columns]
    wrong = [rate for rate in wrong if not np.isnan(rate)]
    return float(np.mean(wrong)) if wrong else None


def evaluate(task: Task, method: str, split: int, n_jobs: int = 1) -> dict[str, Any]:
    if method == "random_forest":
        return {
            "categories": category_error(
                task, peers.forest_categories(task.train, task.test, split)
            )
        }
    imputer: Any = peers.PeerImputer(method, split, n_jobs)
    if method == "skeddi":
        imputer = PartialVAEImputer(as_is=task.as_is, random_state=split)
    filled, seconds = timed(lambda: imputer.fit(task.train).transform(task.test))
    errors = {"error": numeric_error(task, filled), "categories": category_error(task, filled)}
    if method == "skeddi":
        errors["coverage"] = coverage(task, *imputer.impute_interval(task.test))
        errors |= imputer.plan_.mixtures_kept
    return errors | {"seconds": seconds}


def _run(run: Run, part: str) -> None:
    results = Results(run, part)
    for table in run.tables(TABLES):
        for split in run.splits(PATTERNS[part][1]):
            task = make_task(table, split, part)
            with_text = ("random_forest",) * bool(
                task.hidden[peers.text_columns(task.train)].any(axis=None)
            )
            for method in ("skeddi", *peers.IMPUTERS, *with_text):
                measure = partial(evaluate, task, method, split)
                results.measure(measure, table=table.name, split=split, method=method)


def _report(out: Path, part: str) -> str:
    lines = frame(out, part)
    errors = lines.pivot_table("error", "table", "method", sort=False)
    errors = errors.reindex(
        index=[t for t in TABLES if t in errors.index], columns=[*peers.IMPUTERS, "skeddi"]
    )
    ratio = errors["skeddi"] / errors[list(peers.IMPUTERS)].min(axis=1)
    columns = {"skeddi / best peer": ratio}
    if part == "imputation_top_third":
        columns["coverage of 90% intervals"] = lines.groupby("table")["coverage"].mean()
    text = markdown(errors.assign(**columns).rename(columns=peers.TITLES))
    text += (
        f"\n\n{means_of(lines['split'].nunique())} The geometric mean of skeddi / best peer "
        f"is **{geometric_mean(ratio):.3f}**, and the worst is {ratio.max():.3f} "
        f"({ratio.idxmax() if ratio.notna().any() else 'none'}). skeddi beats `IterativeImputer` "
        f"on {(errors['skeddi'] < errors['iterative']).sum()} of {len(errors)} tables."
    )
    categories = lines.dropna(subset="categories").pivot_table("categories", "table", "method")
    if len(categories):
        text += "\n\nMisclassification rate on hidden categorical values:\n\n"
        text += markdown(categories.rename(columns=peers.TITLES), 4)
    return text


PARTS = {part: (partial(_run, part=part), partial(_report, part=part)) for part in PATTERNS}
