"""The thresholds that a flowchart may use: numbers, dates and times that a person would write."""

from itertools import pairwise

import numpy as np

from skeddi._select.ranges import FEW
from skeddi._select.rounding import roundest
from skeddi._table.columns import Column


def round_thresholds(column: Column, values: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rising thresholds that cut `values` into parts of about equal size.

    None cuts off only the one or two most extreme, since it would tell what they are.
    """
    seen = np.sort(values[~np.isnan(values)])
    if len(seen) >= 2 * FEW:
        seen = seen.clip(seen[FEW - 1], seen[-FEW])
    distinct, counts = np.unique(seen, return_counts=True)
    if len(distinct) > most + 1:
        # A value that many rows share, such as 0, must not take up most of the thresholds.
        share = np.minimum(counts, counts.sum() / most)
        share = np.minimum(counts, share.sum() / most).cumsum()
        marks = np.searchsorted(share, np.linspace(0, share[-1], most))
        ends = np.r_[0, 1, marks.clip(max=len(distinct) - 1)]
        distinct = distinct[np.unique(ends)]
    return np.array([roundest(column, low, high) for low, high in pairwise(distinct.tolist())])
