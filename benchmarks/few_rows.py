"""The Bayesian selector beside the plain one, on very few training rows."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.paper import ICU_SAMPLES, make_selector
from benchmarks.runs import Results, Run, frame, geometric_mean, markdown, timed
from benchmarks.tables import Table
from benchmarks.uncertainty import IMPUTERS
from skeddi import EDDISelector, information_curve

TABLES = ("breast_cancer", "wine", "digits", "spambase", "credit", "icu_mortality")
# The configuration and the training rows. The paper's is slow, so it has one size.
SETTINGS = (("default", 20), ("default", 40), ("default", 100), ("pnp", 40))
TEST_ROWS = {"default": 400, "pnp": 100}
BUDGET = 10


def parts(table: Table, split: int, configuration: str, size: int) -> tuple[Any, Any, Any, Any]:
    """As `Table.split`, with `size` training rows."""
    X, X_test, y, y_test = table.split(split)
    X, _, y, _ = train_test_split(X, y, train_size=size, random_state=split, stratify=y)
    tested = slice(TEST_ROWS[configuration])
    return X, X_test[tested], y, y_test[tested]


def selector_for(table: Table, split: int, configuration: str, kind: str) -> EDDISelector:
    selector = make_selector(configuration, kind, split, budget=BUDGET, task=table.task)
    selector.set_params(imputer__as_is=True)  # so few rows can make a clean column look ambiguous
    if configuration != "default":
        selector.set_params(n_reward_samples=ICU_SAMPLES)
    return selector


def mean_loss(selector: EDDISelector, X: pd.DataFrame, y: pd.Series) -> float:
    return float(information_curve(selector, X, y).log_loss[1:].mean())


def _measure(table: Table, split: int, configuration: str, size: int, kind: str) -> dict[str, Any]:
    X, X_test, y, y_test = parts(table, split, configuration, size)
    selector = selector_for(table, split, configuration, kind)
    seconds = timed(lambda: selector.fit(X, y))[1]
    return {"loss": mean_loss(selector, X_test, y_test), "seconds": seconds}


def run_few_rows(run: Run) -> None:
    results = Results(run, "few_rows")
    for configuration, size in SETTINGS:
        for table in run.tables(TABLES):
            for split in run.splits(5):
                for kind in IMPUTERS:
                    results.measure(
                        partial(_measure, table, split, configuration, size, kind),
                        configuration=configuration,
                        size=size,
                        table=table.name,
                        split=split,
                        method=kind,
                    )


def report_few_rows(out: Path) -> str:
    lines = frame(out, "few_rows")
    groups = lines.groupby(["table", "configuration", "size", "method"], sort=False)
    losses = groups["loss"].mean().unstack()
    ratios = (losses["bayesian"] / losses["plain"]).unstack(["configuration", "size"])
    ratios = ratios.loc[lines["table"].unique()]
    default = ratios["default"]
    table = pd.DataFrame({f"{size} rows": default[size] for size in default})
    table["geometric mean of the three"] = default.agg(geometric_mean, axis=1)
    if "pnp" in ratios:
        table["paper's configuration, 40 rows"] = ratios["pnp", 40]
    table.loc["geometric mean"] = table.agg(geometric_mean)
    return markdown(table)


PARTS = {"few_rows": (run_few_rows, report_few_rows)}
