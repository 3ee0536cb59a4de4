"""Do intervals cover, and is inference after multiple imputation valid?"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import peers
from benchmarks.imputation import TABLES, Task, make_task
from benchmarks.runs import Results, Run, frame, markdown, timed
from skeddi import BayesianPartialVAEImputer, PartialVAEImputer, pool

IMPUTERS = {"plain": PartialVAEImputer, "bayesian": BayesianPartialVAEImputer}
METHODS = (*IMPUTERS, "iterative")
N_PEER_DRAWS, N_DRAWS, N_ROWS, REPETITIONS, AT_A_TIME = 40, 10, 300, 200, 25


def continuous_columns(task: Task) -> list[str]:
    """Over 20 distinct values, none in most rows: an interval cannot cover part of a value."""
    counts = {name: task.train[name].value_counts(normalize=True) for name in task.deviation.index}
    return [name for name, shares in counts.items() if len(shares) > 20 and shares.max() <= 0.5]


def _intervals(task: Task, method: str, split: int) -> dict[str, Any]:
    columns, seconds = continuous_columns(task), None
    if method in IMPUTERS:
        imputer, seconds = timed(lambda: IMPUTERS[method](random_state=split).fit(task.train))
        lower, upper = (bound[columns].to_numpy() for bound in imputer.impute_interval(task.test))
    else:
        peer = peers.PeerImputer("posterior", split).fit(task.train)
        copies = peer.transform(pd.concat([task.test] * N_PEER_DRAWS))[columns].to_numpy()
        draws = copies.reshape(N_PEER_DRAWS, len(task.test), -1)
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    truth, hidden = task.truth[columns].to_numpy(), task.hidden[columns].to_numpy()
    missed = np.maximum(lower - truth, truth - upper).clip(min=0)
    score = (upper - lower + 20 * missed) / task.deviation[columns].to_numpy()
    return {
        "coverage": (missed[hidden] == 0).mean(),
        "score": score[hidden].mean(),
        "seconds": seconds,
    }


def run_intervals(run: Run) -> None:
    results = Results(run, "intervals")
    for table in run.tables(TABLES):
        for split in run.splits(3 if len(table.X) < 3000 else 1):
            task = make_task(table, split)
            for method in METHODS:
                measure = partial(_intervals, task, method, split)
                results.measure(measure, table=table.name, split=split, method=method)


def report_intervals(out: Path) -> str:
    lines = frame(out, "intervals")
    table = lines.pivot_table(["coverage", "score"], "table", "method", sort=False)
    table = table.reindex(columns=pd.MultiIndex.from_product([["coverage", "score"], METHODS]))
    table.columns = [f"{method} {field}" for field, method in table.columns]
    seconds = lines.pivot_table("seconds", "table", "method").reindex(columns=list(IMPUTERS))
    return markdown(
        table.assign(**{"fit time, bayesian / plain": seconds["bayesian"] / seconds["plain"]})
    )


def study(variant: str, repetition: int) -> np.ndarray:
    """Columns x and y, with about 40% of x missing, the more often the higher y is."""
    rng = np.random.default_rng(repetition)
    x = rng.normal(size=N_ROWS)
    y = x + (x**2 if variant == "nonlinear" else 0) + rng.normal(size=N_ROWS)
    missing = rng.random(N_ROWS) < expit((y - y.mean()) / y.std() - 0.5)
    return np.column_stack([np.where(missing, np.nan, x), y])


def last_coefficient(table: np.ndarray, degree: int) -> tuple[float, float]:
    """The highest coefficient of y on a polynomial in x, which is truly 1, and its variance."""
    coefficients, covariance = np.polyfit(table[:, 0], table[:, 1], degree, cov=True)
    return coefficients[0], covariance[0, 0]


def _inference(variant: str, method: str, first: int) -> dict[str, Any]:
    degree, pooled = 1 + (variant == "nonlinear"), []
    for repetition in range(first, first + AT_A_TIME):
        table = study(variant, repetition)
        if method in IMPUTERS:
            imputer = IMPUTERS[method](random_state=repetition).fit(table)
            draws = imputer.sample(table, N_DRAWS, random_state=repetition)
        else:
            seeds = range(N_DRAWS * repetition, N_DRAWS * (repetition + 1))
            draws = [
                peers.make_imputer("posterior", (N_ROWS, 2), s).fit_transform(table) for s in seeds
            ]
        estimates, variances = zip(*(last_coefficient(draw, degree) for draw in draws), strict=True)
        pooled.append(pool(estimates, variances, dof_complete=N_ROWS - degree - 1))
    return {
        "coverage": np.mean([p.lower <= 1 <= p.upper for p in pooled]),
        "bias": np.mean([p.estimate - 1 for p in pooled]),
        "width": np.mean([p.upper - p.lower for p in pooled]),
    }


def run_inference(run: Run) -> None:
    results = Results(run, "inference")
    for variant, repetitions in (("linear", REPETITIONS), ("nonlinear", REPETITIONS // 4)):
        for first in range(0, repetitions, AT_A_TIME):
            for method in METHODS:
                measure = partial(_inference, variant, method, first)
                results.measure(measure, variant=variant, first=first, method=method)


def report_inference(out: Path) -> str:
    groups = frame(out, "inference").groupby(["variant", "method"])
    table = (
        groups[["coverage", "bias", "width"]].mean().assign(repetitions=groups.size() * AT_A_TIME)
    )
    table.index = pd.Index([", ".join(key) for key in table.index], name="study, imputer")
    return markdown(table)


PARTS = {
    "intervals": (run_intervals, report_intervals),
    "inference": (run_inference, report_inference),
}
