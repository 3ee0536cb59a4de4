"""`sample_weight`."""

from typing import Any

import numpy as np

from skeddi._table.containers import Table


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    try:
        weights = np.asarray(1 if sample_weight is None else sample_weight).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has the shape {weights.shape}, but X has {n_rows} rows. Give one "
            "weight for each."
        )
    weights = np.broadcast_to(weights, n_rows)
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight is {weights[bad][0]} in row {bad.argmax()}; each weight must be a "
            "finite number of at least 0."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. At least one weight must be above 0.")
    return weights


def weighted_rows(
    table: Table, sample_weight: Any, counts: bool = False
) -> tuple[Table, np.ndarray, np.ndarray | None]:
    """The rows that have a weight, their positions, and the weights unless they change nothing."""
    weights = read_weights(sample_weight, table.shape[0])
    if counts and (fractional := weights % 1 > 0).any():
        raise ValueError(
            f"sample_weight is {weights[fractional][0]} in row {fractional.argmax()}, but "
            "frequency_weights=True takes whole counts. For sampling weights, pass "
            "frequency_weights=False."
        )
    kept = np.flatnonzero(weights)
    if len(kept) < len(weights):
        table = table.take(kept)
        weights = weights[kept]
    neutral = 1 if counts else weights[0]
    return table, kept, None if (weights == neutral).all() else weights
