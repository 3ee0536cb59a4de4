"""A column's range as it may be shown. The training minimum and maximum are two people's values."""

import math

import numpy as np

from skeddi._model.binning import Marginals
from skeddi._select.rounding import rounded_outwards, roundest
from skeddi._table.columns import Column

TAIL = 0.025  # the share of entries beyond each end of the usual range
SLACK = 0.05  # the share of entries by which rounding may move an end
SMALL_COUNT = 5  # whole numbers that start no higher may also be 0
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
    furthest = beyond + max(FEW, SLACK * n_entries)
    inner = np.interp([furthest, n_entries - furthest], ranks.ravel(), knots.ravel())
    return rounded_inwards(column, low, high, *inner.tolist())


def rounded_inwards(
    column: Column,
    low: float,
    high: float,
    low_limit: float = math.inf,
    high_limit: float = -math.inf,
) -> tuple[float, float]:
    """The roundest entries within a tenth of the width from each end, and not past its limit.

    In a skewed column, a tenth of the width can hold half of the entries.
    """
    if column.unit == "number" and column.whole:
        low, high = sorted((float(math.ceil(low)), float(math.floor(high))))
    slack = (high - low) / 10
    if not low < low + slack < high - slack < high:
        return low, high
    if low_limit > low:
        low = roundest(column, low, min(low + slack, low_limit))
    if high_limit < high:
        high = roundest(column, max(high - slack, high_limit), math.nextafter(high, math.inf))
    low, high = column.finish(np.array([low, high]), drawn=True).tolist()
    return low, high


def coarse_range(lowest: float, highest: float) -> tuple[float, float]:
    """Round ends, well outside all the training entries. It has no negative one unless they do."""
    margin = (highest - lowest) / 4 or abs(highest) / 4 or 1
    low, high = rounded_outwards(lowest - margin, highest + margin, margin)
    return max(low, 0.0) if lowest >= 0 else low, high


def plausible_range(column: Column, lowest: float, highest: float) -> tuple[float, float]:
    """The coarse range, outside which an answer is queried.

    For an amount that is always positive it ends above 0, since a value in too large a unit lies
    close to 0. A small count may well be 0, though.
    """
    low, high = coarse_range(lowest, highest)
    if column.unit == "number" and lowest > (SMALL_COUNT if column.whole else 1e-300):
        low = max(low, rounded_outwards(lowest / 4, lowest / 4, lowest / 10)[0])
    return low, high
