"""Weights as copies of rows. Every model then follows them, and none needs code for them."""

import numpy as np

from skeddi._utils.messages import warn

MAX_COPIES, MAX_ROWS = 6, 50_000  # of a row on average, if that is enough; in all, or the table's


def copies_of(weights: np.ndarray, values: np.ndarray, *, counts: bool = False) -> np.ndarray:
    """How often each row is repeated. `counts` are followed exactly, up to `MAX_ROWS` in all."""
    total = weights.sum()
    n = len(weights)
    wanted = total if counts else max(1000, MAX_COPIES * n, total / np.quantile(weights, 0.02))
    most = np.ceil(min(wanted, max(MAX_ROWS, n)))
    if total <= most and not (weights % 1).any():
        return weights.astype(int)
    # Systematic sampling: each count is within 1 of its due.
    order = np.argsort(weights, kind="stable")
    copies = np.empty(n, int)
    copies[order] = np.diff(np.rint((weights[order] / total).cumsum() * most), prepend=0)
    observed = ~np.isnan(values)
    copies[observed.argmax(0)[~observed[copies > 0].any(0)]] = 1  # no column is left empty
    # A large table is resampled to its own size, which loses some rows under any unequal weights.
    if (n_lost := int((copies == 0).sum())) > (0.05 if n < MAX_ROWS / MAX_COPIES else 0.4) * n:
        warn(
            f"sample_weight is so uneven that {n_lost:,} light rows are left out of training. "
            "Others of like weight stand in for them, so the model is still that of the weighted "
            "population, but it learns less about such rows. To favour a class, use error_costs "
            "instead of weights."
        )
    return copies
