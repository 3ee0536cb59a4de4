"""Imputation error beside the peers', with 30% of the cells hidden."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import train_test_split

from benchmarks import peers
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, timed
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

    @property
    def hidden(self) -> pd.DataFrame:
        return self.test.isna() & self.truth.notna()


def make_task(table: Table, split: int, *, at_random: bool = False) -> Task:
    """With `at_random`, the chance of a gap rises with the first numeric column, which has none."""
    full = pd.concat([table.X, table.y], axis=1) if table.task == "regression" else table.X
    numbers = full.columns.drop(peers.text_columns(full))
    full = full.astype(dict.fromkeys(numbers, float))
    rng, parts = np.random.default_rng(split), train_test_split(full, random_state=split)
    driver = full[numbers[0]].rank(pct=True).fillna(0.5)
    hidden = []
    for part in parts:
        rate = 0.6 * expit(8 * (driver[part.index].to_numpy()[:, None] - 0.5)) if at_random else 0.3
        gaps = rng.random(part.shape) < rate
        hidden.append(part.mask(gaps & ~(at_random & (full.columns == numbers[0]))))
    deviation = full[numbers].std()
    return Task(hidden[0], hidden[1], parts[1], deviation[deviation > 0])


def numeric_error(task: Task, filled: pd.DataFrame) -> float:
    """Each numeric column's RMSE on hidden cells over its standard deviation, averaged."""
    columns = task.deviation.index
    squared = ((filled[columns] - task.truth[columns]) ** 2).where(task.hidden[columns])
    return float((np.sqrt(squared.mean()) / task.deviation).mean())


def category_error(task: Task, filled: pd.DataFrame) -> float | None:
    columns = [name for name in peers.text_columns(task.truth) if name in filled]
    wrong = [(filled[c] != task.truth[c])[task.hidden[c]].mean() for c in columns]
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
        imputer = PartialVAEImputer(random_state=split)
    filled, seconds = timed(lambda: imputer.fit(task.train).transform(task.test))
    errors = {"error": numeric_error(task, filled), "categories": category_error(task, filled)}
    return errors | {"seconds": seconds}


def _run(run: Run, part: str, n_splits: int, *, at_random: bool) -> None:
    results = Results(run, part)
    for table in run.tables(TABLES):
        for split in run.splits(n_splits):
            task = make_task(table, split, at_random=at_random)
            with_text = ("random_forest",) * bool(peers.text_columns(task.train))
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
    text = markdown(errors.assign(**{"skeddi / best peer": ratio}))
    text += (
        f"\n\nMeans of {lines['split'].nunique()} split(s). Against the best peer of each table, "
        "the "
        f"geometric mean is **{geometric_mean(ratio):.3f}** and the worst is {ratio.max():.3f} "
        f"({ratio.idxmax() if ratio.notna().any() else 'none'}). skeddi beats `IterativeImputer` "
        f"on {(errors['skeddi'] < errors['iterative']).sum()} of {len(errors)} tables."
    )
    categories = lines.dropna(subset="categories").pivot_table("categories", "table", "method")
    if len(categories):
        text += "\n\nError rate on hidden categories:\n\n" + markdown(categories, 4)
    return text


PARTS = {
    name: (partial(_run, part=name, n_splits=n, at_random=at_random), partial(_report, part=name))
    for name, n, at_random in (("imputation", 3, False), ("imputation_at_random", 1, True))
}
