"""A guaranteed sensitivity: whether it holds and what it costs. And risks under censoring."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

from benchmarks import survival
from benchmarks.peers import ForwardSelection
from benchmarks.runs import Results, Run, frame, markdown, means_of
from benchmarks.tables import Table
from skeddi import EDDISelector, Flowchart, PartialVAEImputer, RuleOut
from skeddi._acquisition.state import AcquisitionState

SENSITIVITY = 0.95
CONFIDENCE = 0.95
TABLES = ("spambase", "credit", "icu_mortality")
PRICE = 0.01  # of a column; a false alarm costs 1
MAX_COLUMNS = 12
CALIBRATION_SIZE = 0.35

N_SAMPLES = 200
N_TRAINING = 2000
N_CALIBRATION = 1000
N_POPULATION = 2000  # positive rows
PREVALENCE = 0.3


def patients(
    n_rows: int, seed: int, prevalence: float = PREVALENCE
) -> tuple[pd.DataFrame, np.ndarray]:
    """Four tests, of which one is often missing. In the young, the illness shows less."""
    rng = np.random.default_rng(seed)
    ill = rng.random(n_rows) < prevalence
    young = rng.random(n_rows) < 0.4
    shifts = np.outer(ill * np.where(young, 0.7, 1), [2.0, 1.5, 1.0, 0.5])
    X = pd.DataFrame(shifts + rng.normal(size=shifts.shape), columns=list("abcd"))
    X["b"] = X["b"].mask(rng.random(n_rows) < 0.2)
    return X.assign(young=young), ill


POSITIVES = patients(N_POPULATION, 1, prevalence=1)[0]
POPULATION = pd.concat([POSITIVES, patients(N_POPULATION // 4, 2, prevalence=0)[0]])


class _Remembering(EDDISelector):
    """A row's questions do not depend on its batch, so one run of the population serves all."""

    runs: ClassVar[dict[str, AcquisitionState]] = {}

    def _run(
        self, values: np.ndarray, missing: np.ndarray, record_gains: bool = False, **overrides: Any
    ) -> AcquisitionState:
        key = repr((self.budget, overrides.get("error_costs", self.error_costs)))
        if key not in self.runs:
            self.runs[key] = super()._run(*self._read(POPULATION)[1:], **overrides)
        run = self.runs[key]
        rows = pd.Index(POPULATION["a"]).get_indexer(values[:, 0])
        assert (rows >= 0).all()
        parts = run.values, run.step, run.unavailable, run.cost, run.stop_reason
        return AcquisitionState(*(part[rows] for part in parts))


def _validity(model: Any, by: str | None) -> dict[str, Any]:
    """Samples are drawn with replacement from a population, whose sensitivity is thus exact."""
    rng = np.random.default_rng(0)
    is_ill = np.arange(len(POPULATION)) < len(POSITIVES)
    chances = np.where(is_ill, PREVALENCE / is_ill.sum(), (1 - PREVALENCE) / (~is_ill).sum())
    groups = POSITIVES[by] if by else np.zeros(len(POSITIVES))
    found = []
    for _ in range(N_SAMPLES):
        rows = rng.choice(len(POPULATION), N_CALIBRATION, p=chances)
        rule = RuleOut(FrozenEstimator(model), sensitivity=SENSITIVITY, confidence=CONFIDENCE)
        rule.fit(POPULATION.iloc[rows], is_ill[rows], by=by)
        found.append(pd.Series(rule.predict(POSITIVES)).groupby(groups).mean().min())
    sensitivities = np.array(found)
    return {
        "met": np.mean(sensitivities >= SENSITIVITY),
        "sensitivity": sensitivities.mean(),
        "everyone": np.mean(sensitivities == 1),
    }


def _models() -> Iterator[tuple[str, Any]]:
    X, y = patients(N_TRAINING, 0)
    small = PartialVAEImputer(n_networks=1, n_hidden=16, max_iter=5)  # any model must do
    selector = _Remembering(imputer=small, costs=PRICE, random_state=0).fit(X, y)
    _Remembering.runs.clear()
    yield "selector", selector
    yield "flowchart", Flowchart(FrozenEstimator(selector)).fit(X, y)
    yield "selector with a budget", selector.set_params(budget=2 * PRICE)


def run_validity(run: Run) -> None:
    results = Results(run, "guarantee")
    for name, model in _models():
        for by in (None, "young"):
            results.measure(partial(_validity, model, by), method=name, by=by)


def report_validity(out: Path) -> str:
    lines = frame(out, "guarantee")
    names = lines["method"] + np.where(lines["by"].isna(), "", ", with `by`")
    table = lines[["met", "sensitivity", "everyone"]].set_axis(pd.Index(names, name="protocol"))
    titles = [
        f"share of samples with sensitivity ≥ {SENSITIVITY:.0%}",
        "mean true sensitivity",
        "share with sensitivity 100%",
    ]
    return markdown(table.set_axis(titles, axis=1))


def certified_threshold(of_positives: np.ndarray) -> float:
    """The highest order statistic that gives the guarantee."""
    n_positives = len(of_positives)
    chances = stats.binom.cdf(np.arange(n_positives), n_positives, 1 - SENSITIVITY)
    allowed_misses = (chances <= 1 - CONFIDENCE).sum() - 1
    return float(np.sort(of_positives)[allowed_misses]) if allowed_misses >= 0 else 0.0


def _figures(flagged: np.ndarray, positive: np.ndarray, spent: float) -> dict[str, float]:
    cost = (flagged & ~positive).mean() + spent
    return {"cost": cost, "columns": spent / PRICE, "sensitivity": flagged[positive].mean()}


def _parts(table: Table, split: int) -> list[Any]:
    """X and y to fit, to calibrate and to test. Both methods get the same."""
    X, X_test, y, y_test = table.split(split)
    X_fit, X_held, y_fit, y_held = train_test_split(
        X, y, test_size=CALIBRATION_SIZE, random_state=split, stratify=y
    )
    return [X_fit, y_fit, X_held, y_held, X_test, y_test]


def _panel(table: Table, split: int) -> dict[str, Any]:
    """The prefix is chosen on the calibration rows too, which favours it a little."""
    X, y, X_held, y_held, X_test, y_test = _parts(table, split)
    peer = ForwardSelection(table.task, min(MAX_COLUMNS, X.shape[1]), split).fit(X, y)
    rare = y.value_counts().idxmin()
    column = int(np.searchsorted(np.unique(y), rare))
    held_positive = np.asarray(y_held == rare)
    panels = []
    stages = zip(peer.staged(X_held), peer.staged(X_test), strict=True)
    for length, (held, test) in enumerate(stages, 1):
        threshold = certified_threshold(held[held_positive, column])
        tuning = _figures(held[:, column] >= threshold, held_positive, PRICE * length)
        tested = _figures(test[:, column] >= threshold, np.asarray(y_test == rare), PRICE * length)
        panels.append((tuning["cost"], tested))
    return min(panels, key=lambda panel: panel[0])[1]


def _skeddi(run: Run, table: Table, split: int) -> dict[str, Any]:
    X, y, X_held, y_held, X_test, y_test = _parts(table, split)
    memory = run.cache and str(run.cache)
    selector = EDDISelector(costs=PRICE, memory=memory, random_state=split).fit(X, y)
    rule = RuleOut(FrozenEstimator(selector), sensitivity=SENSITIVITY, confidence=CONFIDENCE)
    found = rule.fit(X_held, y_held).acquire(X_test)
    rare = y.value_counts().idxmin()
    return _figures(found.predict() == rare, np.asarray(y_test == rare), found.cost.mean())


def run_costs(run: Run) -> None:
    results = Results(run, "rule_out")
    for table in run.tables(TABLES):
        for split in run.splits(1):
            key = {"table": table.name, "split": split}
            results.measure(partial(_skeddi, run, table, split), **key, method="skeddi")
            results.measure(partial(_panel, table, split), **key, method="panel")


def report_costs(out: Path) -> str:
    lines = frame(out, "rule_out")
    figures = ["cost", "columns", "sensitivity"]
    means = lines.pivot_table(figures, "table", "method", sort=False)
    columns = {f"{name}, {method}": means[name, method] for name, method in means.columns}
    columns["cost, skeddi / panel"] = means["cost", "skeddi"] / means["cost", "panel"]
    return markdown(pd.DataFrame(columns)) + f"\n\n{means_of(lines['split'].nunique())}"


PARTS = {
    "guarantee": (run_validity, report_validity),
    "rule_out": (run_costs, report_costs),
    "horizon": (survival.run_horizon, survival.report_horizon),
}
