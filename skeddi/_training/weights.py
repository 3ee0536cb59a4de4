"""Weights as copies of rows. Every model then follows them, and none needs code for them."""

import numpy as np

from skeddi._utils.messages import warn

MAX_COPIES, MAX_ROWS = 6, 50_000  # of a row on average, if that is enough; in all, or the table's


def _lists_cells(values: np.ndarray) -> bool:
    """Whether the rows are a good part of the crossings of the columns' values, each once.

    A column of many values that are mostly one row's own crosses nothing: it is a measurement.
    """
    n, sizes = len(values), np.array([len(np.unique(x)) for x in values.T])
    crossed = np.log(sizes).sum() <= np.log(4 * n) and sizes.max() <= max(20, 0.75 * n)
    return bool(crossed) and len(np.unique(np.nan_to_num(values, nan=np.inf), axis=0)) == n


def copies_of(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, bool]:
    """How often each row is repeated, and whether each copy is evidence of its own.

    It is in a contingency table, which has a whole count for each cell.
    """
    total, n, whole = weights.sum(), len(weights), not (weights % 1).any()
    counted = whole and _lists_cells(values)
    wanted = np.inf if counted else max(1000, MAX_COPIES * n, total / np.quantile(weights, 0.02))
    most = np.ceil(min(wanted, max(MAX_ROWS, n)))
    if whole and total <= most:
        return weights.astype(int), counted
    # Systematic sampling: each count is within 1 of its due.
    order = np.argsort(weights, kind="stable")
    counts = np.empty(len(weights), int)
    counts[order] = np.diff(np.rint((weights[order] / total).cumsum() * most), prepend=0)
    observed = ~np.isnan(values)
    counts[observed.argmax(0)[~observed[counts > 0].any(0)]] = 1  # no column is left empty
    # A large table is resampled to its own size, which loses some rows under any unequal weights.
    if (n_lost := int((counts == 0).sum())) > (0.05 if n < MAX_ROWS / MAX_COPIES else 0.4) * n:
        warn(
            f"sample_weight is so uneven that {n_lost:,} light rows are left out of training. To "
            "favour a class, fit with milder weights and use error_costs."
        )
    return counts, counted
