"""What a selector spends and how well it predicts, overall and in each subgroup."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from skeddi._inspection.curves import find_selector
from skeddi._table.containers import as_table
from skeddi._utils.messages import locate

N_RESAMPLES = 500
Statistic = Callable[[np.ndarray], float]  # of some rows, given by their positions


def acquisition_report(estimator: Any, X: Any, y: Any, *, by: Any = None) -> pd.DataFrame:
    """Cost, score and calibration on held-out rows, to see who pays and who is misjudged.

    Parameters
    ----------
    estimator : fitted EDDISelector, or a Pipeline that ends in one
    X, y : held-out rows and their targets
    by : column of `X`, array-like of shape (n_samples,) or None, default=None
        Each of its levels gets a line, and so do its gaps.

    Returns
    -------
    pandas.DataFrame
        Its first line is "all". The columns are `rows`, `mean_cost`, `score` (accuracy or R²),
        `calibration` and `total_cost` (NaN without `error_costs`). All but `rows` have a 95%
        bootstrap interval, as in `score_lower` and `score_upper`. `calibration` is 0 at best,
        and positive where the selector is too sure: the stated probability of the prediction less
        its accuracy, or 0.9 less the coverage of the 90% intervals.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skeddi import EDDISelector, PartialVAEImputer, acquisition_report
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> selector = EDDISelector(imputer=PartialVAEImputer(max_iter=2), budget=2).fit(X, y)
    >>> acquisition_report(selector, X, y, by=y > 0)[["rows", "mean_cost"]]
           rows  mean_cost
    all     150        2.0
    False    50        2.0
    True    100        2.0
    """
    selector, reaching = find_selector(estimator, X, last=True)
    _, values, missing = selector._read(reaching)
    fitted, error_costs, groups = selector._fitted, selector._error_costs, _groups(X, by)
    truth, charges = fitted.read_truth(y, len(values), selector.error_costs)
    state = selector._run(values, missing)
    total = np.full(len(values), np.nan)
    if error_costs is not None:
        total = state.cost + fitted.cost_of_errors(state.values, truth, charges)
    if fitted.classes:
        chosen, chance = fitted.decide(state.values, error_costs)
        score, excess = _mean((chosen == truth).all(1)), chance - (chosen == truth)
    else:
        lower, upper = (
            end.reshape(truth.shape) for end in fitted.predict_interval(state.values, 0.9)
        )
        score = _r2(truth, fitted.predict(state.values, None).reshape(truth.shape))
        excess = 0.9 - ((lower <= truth) & (truth <= upper))
    statistics = {"mean_cost": _mean(state.cost), "score": score, "calibration": _mean(excess)}
    statistics["total_cost"] = _mean(total)
    lines = [_line(rows, statistics) for _, rows in groups]
    return pd.DataFrame(lines, pd.Index([name for name, _ in groups], dtype=object))


def _mean(values: np.ndarray) -> Statistic:
    return lambda rows: float(values[rows].mean())


def _r2(truth: np.ndarray, predicted: np.ndarray) -> Statistic:
    def statistic(rows: np.ndarray) -> float:
        error, spread = np.square(truth - predicted)[rows].mean(0), truth[rows].var(0)
        return float(1 - (error / spread).mean()) if spread.all() else np.nan

    return statistic


def _line(rows: np.ndarray, statistics: dict[str, Statistic]) -> dict[str, float]:
    rng, line = np.random.default_rng(0), {"rows": len(rows)}
    resamples = (rng.choice(rows, len(rows)) for _ in range(N_RESAMPLES))
    again = pd.DataFrame([[own(some) for own in statistics.values()] for some in resamples])
    ends = again.quantile([0.025, 0.975]).to_numpy().T * (1 if len(rows) > 1 else np.nan)
    for (name, statistic), (lower, upper) in zip(statistics.items(), ends, strict=True):
        line |= {name: statistic(rows), f"{name}_lower": lower, f"{name}_upper": upper}  # type: ignore[dict-item]
    return line  # type: ignore[return-value]


def _groups(X: Any, by: Any) -> list[tuple[Hashable, np.ndarray]]:
    table = as_table(X)
    groups: list[tuple[Hashable, np.ndarray]] = [("all", np.arange(table.shape[0]))]
    if by is None:
        return groups
    if isinstance(by, tuple) or np.ndim(by) == 0:
        levels = table.column(locate(by, table.names or range(table.shape[1]), "by"))
    elif np.shape(by) == (table.shape[0],):
        if (
            isinstance(by, pd.Series)
            and isinstance(X, pd.DataFrame)
            and not by.index.equals(X.index)
        ):
            raise ValueError("by has another index than X. Align it, or pass by.to_numpy().")
        levels = by if isinstance(by, pd.Series) else pd.Series(list(by))
    else:
        raise ValueError(
            f"by must name a column of X, or have one entry for each of its {table.shape[0]} "
            f"rows; got the shape {np.shape(by)}."
        )
    codes, names = pd.factorize(levels, sort=True)
    groups += [(name, np.flatnonzero(codes == k)) for k, name in enumerate(names.tolist())]
    return groups + [("missing", np.flatnonzero(codes < 0))] * bool((codes < 0).any())
