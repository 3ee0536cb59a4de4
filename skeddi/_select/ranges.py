"""A column's range as it may be shown. The training minimum and maximum are two people's values."""

import math

import numpy as np

from skeddi._model.binning import Marginals
from skeddi._select.rounding import rounded_outwards, roundest
from skeddi._table.columns import Column

TAIL = 0.025  # the share of entries beyond each end of the usual range
FEW = 3  # a value that fewer rows hold is somebody's


def usual_range(column: Column, marginals: Marginals, feature: int) -> tuple[float, float]:
    """The central 95% of the training entries, rounded inwards."""
    bins = marginals.bins(feature)
    counts = marginals.counts[bins]
    knots = marginals.knots[bins]
    n_entries = counts.sum()
    if knots.min() == knots.max():
        only = float(knots.min())
        if n_entries < FEW and only != 0:
            only = roundest(column, *sorted((0.8 * only, only)))
        return only, only
    # How many entries lie below each knot.
    ranks = (counts.cumsum() - counts)[:, None] + np.outer(
        counts, np.linspace(0, 1, knots.shape[1])
    )
    fewest = min(FEW - 0.5, 0.4 * n_entries)
    for beyond in (max(fewest, TAIL * n_entries), fewest):  # the latter if one value fills the 95%
        low, high = np.interp([beyond, n_entries - beyond], ranks.ravel(), knots.ravel()).tolist()
        if low < high:
            break
    return rounded_inwards(column, low, high)


def rounded_inwards(column: Column, low: float, high: float) -> tuple[float, float]:
    """The roundest entries within a tenth of the width from each end."""
    if column.unit == "number" and column.whole:
        low, high = sorted((float(math.ceil(low)), float(math.floor(high))))
    slack = (high - low) / 10
    if not low < low + slack < high - slack < high:
        return low, high
    above = math.nextafter(high, math.inf)
    ends = np.array([roundest(column, low, low + slack), roundest(column, high - slack, above)])
    low, high = column.finish(ends, drawn=True).tolist()
    return low, high


def plausible_range(lowest: float, highest: float) -> tuple[float, float]:
    """Coarse ends, well outside all the training entries. It has no negative one unless they do."""
    margin = (highest - lowest) / 4 or abs(highest) / 4 or 1
    low, high = rounded_outwards(lowest - margin, highest + margin, margin)
    return max(low, 0.0) if lowest >= 0 else low, high
