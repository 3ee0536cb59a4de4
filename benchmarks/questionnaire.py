"""A questionnaire beside its selector: the loss, the page's size and speed, and its agreement."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from benchmarks import interviews
from benchmarks.browser import agreement, chromium
from benchmarks.runs import Results, Run, frame, markdown
from benchmarks.tables import INVENTORIES, Table
from skeddi import Questionnaire

TABLES = ["soybean", "digits", "symcat", "spi_5", "spi_27", "breast_cancer"]
BUDGETS = interviews.BUDGETS | {"breast_cancer": 6}
# The small tables have few test rows, so they get more splits.
N_SPLITS = {"soybean": 3, "digits": 3}
N_RESPONDENTS = 200
SKIPPED = 0.15


def _losses(questionnaire: Questionnaire, table: Table, split: int) -> list[float]:
    """After each step."""
    record = questionnaire.acquire(interviews.parts(table, split)[1])
    protocol = questionnaire._fitted
    states = (record._state.values_after(step + 1) for step in range(record.order.shape[1]))
    if table.name in INVENTORIES:
        stages = (protocol.predict(values, None) for values in states)
    else:
        stages = (protocol.predict_proba(values) for values in states)
    return interviews.scores(table, stages, split)["loss"]


def _in_the_browser(run: Run, table: Table) -> dict[str, Any]:
    """Each respondent is a test row, with some more answers skipped."""
    questionnaire = Questionnaire.from_json(_stored(run, table, 0).read_text())
    X_test = interviews.parts(table)[1]
    rng = np.random.default_rng(0)
    rows = X_test.iloc[rng.integers(len(X_test), size=N_RESPONDENTS)].reset_index(drop=True)
    rows = rows.mask(rng.random(rows.shape) < SKIPPED)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        questionnaire.to_html(path := Path(folder) / "page.html")
        differing, milliseconds = agreement(browser, path, questionnaire, rows)
        return {
            "megabytes": path.stat().st_size / 1e6,
            "n_equal": N_RESPONDENTS - len(differing),
            "median_ms": np.median(milliseconds),
            "slow_ms": np.quantile(milliseconds, 0.99),
        }


def _loss(run: Run, table: Table, split: int) -> dict[str, Any]:
    X, _, y, _ = interviews.parts(table, split)
    selector, _ = run.selector(table, split, budget=BUDGETS[table.name])
    questionnaire = Questionnaire(FrozenEstimator(selector)).fit(X, y)
    _stored(run, table, split).write_text(questionnaire.to_json())
    return {
        "loss": _losses(questionnaire, table, split),
        "selector_loss": interviews.staged_scores(selector, table, split)["loss"],
    }


def _stored(run: Run, table: Table, split: int) -> Path:
    (folder := run.out / "models").mkdir(exist_ok=True)
    return folder / f"questionnaire_{table.name}_{split}.json"


def run_questionnaire(run: Run) -> None:
    results = Results(run, "questionnaire")
    for table in run.tables(TABLES):
        for split in run.splits(N_SPLITS.get(table.name, 1)):
            measure = partial(_loss, run, table, split)
            results.measure(measure, table=table.name, method="loss", split=split)
        results.measure(partial(_in_the_browser, run, table), table=table.name, method="page")


def report_questionnaire(out: Path) -> str:
    losses = {}
    pages = {}
    for name, measured in frame(out, "questionnaire").groupby("table", sort=False):
        lines = measured[measured["method"] == "loss"]
        own = lines["loss"].map(np.mean)
        theirs = lines["selector_loss"].map(np.mean)
        last = [lines[key].map(lambda steps: steps[-1]).mean() for key in ("loss", "selector_loss")]
        losses[name] = {
            "questions": str(BUDGETS[name]),
            "selector": theirs.mean(),
            "questionnaire": own.mean(),
            "questionnaire / selector": own.mean() / theirs.mean(),
            "ratio in each split": ", ".join(f"{ratio:.3f}" for ratio in own / theirs),
            "selector, last step": last[1],
            "questionnaire, last step": last[0],
        }
        for page in measured[measured["method"] == "page"].to_dict("records"):
            pages[name] = {
                "page size, MB": f"{page['megabytes']:.2f}",
                "median step, ms": f"{page['median_ms']:.1f}",
                "99th percentile, ms": f"{page['slow_ms']:.1f}",
                f"respondents who agree, of {N_RESPONDENTS}": f"{page['n_equal']:.0f}",
            }
    tables = (pd.DataFrame(rows).T.rename_axis("table") for rows in (losses, pages) if rows)
    return "\n\n".join(map(markdown, tables))


PARTS = {"questionnaire": (run_questionnaire, report_questionnaire)}
