"""What each mechanism of `sample` adds to the coverage of pooled intervals."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.inference import AT_A_TIME, N_DRAWS, N_ROWS, pool_draws, study, summarise
from benchmarks.runs import Results, Run, frame, markdown
from skeddi import PartialVAEImputer, PooledEstimate, pool
from skeddi._impute.fitted import FittedImputer

FIRST, REPETITIONS = 1000, 50  # other repetitions than those of the published comparison


def _no_shared_error(fitted: FittedImputer) -> FittedImputer:
    calibration = replace(fitted.model.calibration, doubt=0 * fitted.model.calibration.doubt)
    return replace(fitted, model=replace(fitted.model, calibration=calibration))


SWITCHES = {
    "default": replace,
    "no equations": partial(replace, equations=None),
    "no shared error": _no_shared_error,
}
STUDIES = {
    "quadratic": "no equations",
    "interaction": "no equations",
    "two peaks": "no shared error",
}


def _two_peaks(repetition: int) -> pd.DataFrame:
    """x has a mean of 1, and no normal shape. 60% of it is missing."""
    rng = np.random.default_rng(repetition)
    x = 2.0 * rng.integers(2, size=N_ROWS) + 0.2 * rng.normal(size=N_ROWS)
    table = pd.DataFrame({"x": x, "y": 0.3 * x + rng.normal(size=N_ROWS)})
    return table.assign(x=table["x"].mask(rng.random(N_ROWS) < 0.6))


@cache
def _pooled(name: str, repetition: int) -> dict[str, PooledEstimate]:
    table = _two_peaks(repetition) if name == "two peaks" else study(name, repetition)
    imputer, found = PartialVAEImputer(random_state=repetition).fit(table), {}
    fitted = imputer._fitted
    for switch in ("default", STUDIES[name]):
        imputer._fitted = SWITCHES[switch](fitted)  # type: ignore[operator]
        draws = imputer.sample(table, N_DRAWS, random_state=repetition)
        means, variances = zip(*((t["x"].mean(), t["x"].sem() ** 2) for t in draws), strict=True)
        found[switch] = pool(means, variances) if name == "two peaks" else pool_draws(name, draws)
    return found


def _measure(name: str, switch: str, first: int) -> dict[str, Any]:
    return summarise([_pooled(name, k)[switch] for k in range(first, first + AT_A_TIME)])


def run_drawing(run: Run) -> None:
    results = Results(run, "drawing")
    for first in range(FIRST, FIRST + REPETITIONS, AT_A_TIME):
        for name, off in STUDIES.items():
            for switch in ("default", off):
                measure = partial(_measure, name, switch, first)
                results.measure(measure, study=name, first=first, method=switch)


def report_drawing(out: Path) -> str:
    groups = frame(out, "drawing").groupby(["study", "method"], sort=False)
    table = (
        groups[["coverage", "bias", "width"]].mean().assign(repetitions=groups.size() * AT_A_TIME)
    )
    table.index = pd.Index([", ".join(key) for key in table.index], name="study, change")
    return markdown(table)


PARTS = {"drawing": (run_drawing, report_drawing)}
