"""Multiple imputation beside R's mice: pooled intervals, the draws' quality, and their time."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import mice
from benchmarks.imputation import make_task
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, means_of
from benchmarks.tables import Table
from skeddi import BayesianPartialVAEImputer, PartialVAEImputer, PooledEstimate, pool

IMPUTERS = {"plain": PartialVAEImputer, "bayesian": BayesianPartialVAEImputer}
PEERS = {"mice_pmm": "pmm", "mice_cart": "cart"}
METHODS = (*IMPUTERS, *PEERS)
N_DRAWS, N_ROWS, AT_A_TIME = 10, 300, 25
ENERGY_TABLES = ("boston", "concrete", "energy", "wine_red", "breast_cancer")
N_ENERGY_DRAWS, N_TIMED_DRAWS = 5, 20

# The terms of each study's model. Every true coefficient is 1, and the last is the one judged.
STUDIES: dict[str, Callable[[pd.DataFrame], list[pd.Series]]] = {
    "linear": lambda t: [t["x"]],
    "quadratic": lambda t: [t["x"], t["x"] ** 2],
    "interaction": lambda t: [t["x"], t["z"], t["x"] * t["z"]],
    "logistic": lambda t: [t["z"], t["x"]],
}
REPETITIONS = dict.fromkeys(STUDIES, 400)


def study(name: str, repetition: int) -> pd.DataFrame:
    """x, z if the model has it, and y. About 40% of x is missing, more often where y is high."""
    rng = np.random.default_rng(repetition)
    columns = ["x", "z"] if name in ("interaction", "logistic") else ["x"]
    table = pd.DataFrame({column: rng.normal(size=N_ROWS) for column in columns})
    signal = np.sum(STUDIES[name](table), axis=0)
    if name == "logistic":
        y = (rng.random(N_ROWS) < expit(signal)).astype(float)
    else:
        y = signal + rng.normal(size=N_ROWS)
    missing = rng.random(N_ROWS) < expit((y - y.mean()) / y.std() - 0.5)
    return table.assign(x=table["x"].mask(missing), y=y)


def _least_squares(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inverse = np.linalg.inv(design.T @ design)
    coefficients = inverse @ design.T @ y
    residuals = y - design @ coefficients
    return coefficients, inverse * (residuals @ residuals) / (len(y) - len(coefficients))


def _logistic(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    coefficients = np.zeros(design.shape[1])
    for _ in range(50):
        p = expit(design @ coefficients)
        covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design)
        step = covariance @ design.T @ (y - p)
        coefficients = coefficients + step
        if abs(step).max() < 1e-9:
            return coefficients, covariance
    raise RuntimeError("The logistic regression did not converge: the draw separates the classes.")


def pool_draws(name: str, draws: Sequence[pd.DataFrame]) -> PooledEstimate:
    """Fit the study's model to each drawn table, and pool the coefficient that is judged."""
    fit, estimates, variances = _logistic if name == "logistic" else _least_squares, [], []
    for draw in draws:
        design = np.column_stack([np.ones(len(draw)), *STUDIES[name](draw)])
        coefficients, covariance = fit(design, draw["y"].to_numpy(float))
        estimates.append(coefficients[-1])
        variances.append(covariance[-1, -1])
    return pool(estimates, variances, dof_complete=design.shape[0] - design.shape[1])


def summarise(pooled: Sequence[PooledEstimate]) -> dict[str, Any]:
    """The figures of one study, from a pooled coefficient for each repetition."""
    return {
        "coverage": np.mean([p.lower <= 1 <= p.upper for p in pooled]),
        "bias": np.mean([p.estimate - 1 for p in pooled]),
        "width": np.mean([p.upper - p.lower for p in pooled]),
        "std_error": np.mean([p.std_error for p in pooled]),
    }


def _draws(
    tables: Sequence[pd.DataFrame], method: str, n_draws: int, seeds: Sequence[int]
) -> list[list[pd.DataFrame]]:
    if method in PEERS:
        return [imputed.draws for imputed in mice.impute(tables, PEERS[method], n_draws, seeds)]
    return [
        IMPUTERS[method](random_state=seed).fit(table).sample(table, n_draws, random_state=seed)
        for table, seed in zip(tables, seeds, strict=True)
    ]


def _methods(run: Run, peers: Sequence[str] = tuple(PEERS)) -> tuple[str, ...]:
    wanted = any(peer in (run.only_methods or peers) for peer in peers)
    return (*IMPUTERS, *peers) if wanted and mice.available() else tuple(IMPUTERS)


def _inference(name: str, method: str, first: int) -> dict[str, Any]:
    repetitions = range(first, first + AT_A_TIME)
    tables = [study(name, repetition) for repetition in repetitions]
    return summarise([pool_draws(name, d) for d in _draws(tables, method, N_DRAWS, repetitions)])


def run_inference(run: Run) -> None:
    results, methods = Results(run, "inference"), _methods(run)
    # Repetitions go outermost, so that a run that is cut short has some of every study.
    for first in range(0, max(REPETITIONS.values()), AT_A_TIME):
        for name in (name for name in STUDIES if first < REPETITIONS[name]):
            for method in methods:
                measure = partial(_inference, name, method, first)
                results.measure(measure, study=name, first=first, method=method)


def report_inference(out: Path) -> str:
    groups = frame(out, "inference").groupby(["study", "method"])
    table = groups[["coverage", "bias", "width", "std_error"]].mean()
    table = table.assign(repetitions=groups.size() * AT_A_TIME)
    table = table.loc[[(s, m) for s in STUDIES for m in METHODS if (s, m) in table.index]]
    labels = [", ".join(key).replace("_", " ") for key in table.index]
    table.index = pd.Index(labels, name="study, imputer")
    return markdown(table.rename(columns={"std_error": "standard error"}))


def energy_score(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of each row, for `draws` of shape (n_draws, n_rows, n_columns). Lower is better.

    A draw is not paired with itself: those zeros would reward draws that are too much alike.
    """
    first, second = np.triu_indices(len(draws), 1)
    between = np.linalg.norm(draws[first] - draws[second], axis=-1).mean(0)
    return np.linalg.norm(draws - truth, axis=-1).mean(0) - between / 2


def _energy(table: Table, method: str, split: int) -> dict[str, Any]:
    task = make_task(table, split)
    columns, gappy = task.deviation.index, task.train.isna().any(axis=1).to_numpy()
    truth = table.X.join(table.y).loc[task.train.index]
    (draws,) = _draws([task.train], method, N_ENERGY_DRAWS, [split])
    scaled = np.array([(t[columns] / task.deviation).to_numpy(float) for t in (truth, *draws)])
    return {"score": energy_score(scaled[1:], scaled[0])[gappy].mean()}


def run_energy(run: Run) -> None:
    results, methods = Results(run, "energy"), _methods(run)
    for table in run.tables(ENERGY_TABLES):
        for split in run.splits(2):
            for method in methods:
                measure = partial(_energy, table, method, split)
                results.measure(measure, table=table.name, split=split, method=method)


def report_energy(out: Path) -> str:
    scores = frame(out, "energy").pivot(index=["table", "split"], columns="method", values="score")
    # Methods are compared only on the splits that all of them have.
    shared = scores.dropna()
    if shared.empty:
        return "No split has been measured with every method."
    table = shared.groupby("table").mean().reindex(columns=list(METHODS))
    table = table.loc[[name for name in ENERGY_TABLES if name in table.index]]
    ratio = table["plain"] / table[list(PEERS)].min(axis=1)
    table.columns = [method.replace("_", " ") for method in METHODS]
    if ratio.isna().all():
        return markdown(table)
    return (
        f"{markdown(table.assign(**{'plain / better mice method': ratio}))}\n\n"
        f"{means_of(shared.index.unique('split').size)} The geometric mean of the last column is "
        f"**{geometric_mean(ratio):.3f}**, and the worst is "
        f"{ratio.max():.3f} ({ratio.idxmax()})."
    )


def _drawing_time(table: Table, method: str) -> dict[str, Any]:
    gappy = make_task(table, 0).train
    if method == "mice":
        return {"seconds": mice.impute([gappy], "default", N_TIMED_DRAWS, [0])[0].cpu_seconds}
    # torch's lazy imports are left out, as the loading of mice is.
    _draws([study("linear", 0)], method, 1, [0])
    started = time.process_time()
    _draws([gappy], method, N_TIMED_DRAWS, [0])
    return {"seconds": time.process_time() - started}


def run_drawing_time(run: Run) -> None:
    results, methods = Results(run, "drawing_time"), _methods(run, ["mice"])
    for table in run.tables(["credit"]):
        for method in methods:
            results.measure(partial(_drawing_time, table, method), table=table.name, method=method)


def report_drawing_time(out: Path) -> str:
    seconds = frame(out, "drawing_time").set_index("method")["seconds"].astype(float)
    seconds = seconds.reindex([*IMPUTERS, "mice"])
    speed = seconds["mice"] / seconds
    return markdown(pd.DataFrame({"CPU seconds": seconds, "speed-up over mice": speed}), 1)


PARTS = {
    "inference": (run_inference, report_inference),
    "energy": (run_energy, report_energy),
    "drawing_time": (run_drawing_time, report_drawing_time),
}
