"""Columns that were computed around the gaps of others, and so say nothing true of those gaps.

`df.sum(axis=1)` counts a gap as 0, and `np.where(age < 65, "adult", "senior")` makes it a senior.
Both are found in the same way: where its sources have gaps, the column is still an exact function
of what is left, as a true total or age band would not be.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import binom
from scipy.stats.contingency import crosstab

from skeddi._table.columns import NUMERIC_KINDS, Column
from skeddi._table.rules.find_formulas import rounding_of

MIN_ROWS = 20
MAX_ROWS = 1000
MIN_GAPS = 3
MIN_EXACT = 0.95  # the share of rows that must follow the function
MAX_CANDIDATES = 30  # the best predicted columns; each costs a few regressions
MIN_EXPLAINED = 0.5  # the share of a candidate's variance that the others explain
MIN_Z = 4  # of a term's slope
MAX_BANDS = 12
MIN_UNUSUAL = 8  # rows outside the largest band
SLIPS = 0.02  # how many rows may lie in a wrong band, for each of those
MAX_CHANCE = 0.01  # that all the gaps fall in one band
_SUMMARIES = (np.nanmean, np.nanmedian, np.nanmax, np.nanmin)


def find_computed(
    columns: Sequence[Column], values: np.ndarray, gappy: np.ndarray
) -> dict[int, list[int]]:
    """From a computed column to those of its sources that are among the `gappy` ones."""
    if len(values) < MIN_ROWS or not len(gappy):
        return {}
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    numeric = np.flatnonzero(varies & [column.kind in NUMERIC_KINDS for column in columns])
    found = dict(_bands(columns, values, gappy))
    if len(numeric) < 2:
        return found
    for result, terms in _formulas(_telling_rows(values[:, numeric])):
        if sources := [j for j in numeric[terms].tolist() if j in gappy or j in found]:
            found[int(numeric[result])] = sources
    return found


def _telling_rows(values: np.ndarray) -> np.ndarray:
    """Enough for a regression, with up to a half of them chosen for their gaps."""
    most = max(MAX_ROWS, 3 * values.shape[1])
    with_gaps = np.flatnonzero(np.isnan(values).any(1))[: most // 2]
    spread = np.arange(0, len(values), -(-len(values) // most))
    rows = values[np.union1d(with_gaps, spread)]
    return rows if (np.fmax.reduce(rows) > np.fmin.reduce(rows)).all() else values


def _formulas(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each result with its terms. A subtotal is found before the total, and is no term of it."""
    blank = np.isnan(values)
    # A result has no gap where its terms have one, and it has more distinct values than they do.
    is_whole = blank.sum(0) <= blank.sum(0).max(initial=0) / 4
    if not (blank.any() and is_whole.any() and values.shape[1] < len(values) - MIN_ROWS / 2):
        return
    fillings = [np.where(blank, 0, values), np.where(blank, np.nanmean(values, 0), values)]
    unexplained = np.min([1 / _precision(filled).diagonal() for filled in fillings], 0)
    n_distinct = [min(100, len(np.unique(x))) for x in values.T]
    order = np.lexsort((n_distinct, is_whole))
    candidates = np.flatnonzero(is_whole & (unexplained < 1 - MIN_EXPLAINED))
    candidates = candidates[unexplained[candidates].argsort()][:MAX_CANDIDATES]
    pool: list[int] = []
    for j in order.tolist():
        terms = _terms_of(j, np.array(pool), values, fillings) if j in candidates and pool else None
        if terms is None:
            pool.append(j)
        else:
            yield j, terms


def _precision(x: np.ndarray) -> np.ndarray:
    """The inverse of the columns' correlations."""
    z = (x - x.mean(0)) / x.std(0).clip(min=1e-300)
    return np.linalg.inv(z.T @ z / len(z) + 1e-9 * np.eye(z.shape[1]))


def _terms_of(
    result: int, pool: np.ndarray, values: np.ndarray, fillings: list[np.ndarray]
) -> np.ndarray | None:
    rows = ~np.isnan(values[:, result])
    y = values[rows, result]
    tried: set[tuple[int, ...]] = set()
    for filled in fillings:
        precision = _precision(filled[rows][:, [*pool, result]])
        partial = -precision[-1, :-1] / np.sqrt(precision[-1, -1] * precision.diagonal()[:-1])
        z = abs(partial) * np.sqrt((len(y) - len(pool)) / (1 - partial**2).clip(min=1e-12))
        slopes = abs(precision[-1, :-1]) / filled[:, pool].std(0).clip(min=1e-300)
        if not (significant := z > MIN_Z).any():
            continue
        # The terms of a mean have equal slopes, which shows them also where some are unclear.
        alike = slopes > np.median(slopes[significant]) / 2
        for terms in (pool[significant], pool[alike]):
            is_new = tuple(terms) not in tried
            tried.add(tuple(terms))
            if is_new and _ignores_gaps(y, values[rows][:, terms]):
                return np.asarray(terms)
    return None


def _ignores_gaps(y: np.ndarray, terms: np.ndarray) -> bool:
    """Whether `y` is a linear function of what (rows, terms) hold, or of a summary of that."""
    blank = np.isnan(terms)
    gappy = blank.any(1)
    if gappy.sum() < MIN_GAPS:
        return False
    designs = [np.nan_to_num(terms)]
    if gappy.sum() >= blank.any(0).sum() + 2 * MIN_GAPS:  # a gap may count as another constant
        designs.append(np.hstack([designs[0], blank]))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of rows of gaps
        designs += [np.nan_to_num(summary(terms, axis=1, keepdims=True)) for summary in _SUMMARIES]
    rounding = rounding_of(y) * (y % 1 != 0).any() + 1e-6 * y.std()
    for design in designs:
        misses = abs(_residuals(design, y))
        exact = misses <= 1.5 * rounding
        if min(exact.mean(), exact[gappy].mean()) >= MIN_EXACT and np.ptp(y[exact]) > 0:
            return bool(rounding.mean() < y.std() / 5 and np.ptp(y[gappy]) > 0)
    return False


def _residuals(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of least squares, refitted without the few rows that fit worst."""
    design = np.c_[design, np.ones(len(y))]
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    kept = abs(residuals) <= np.quantile(abs(residuals), 0.98)
    return np.asarray(y - design @ np.linalg.lstsq(design[kept], y[kept])[0])


def _bands(
    columns: Sequence[Column], values: np.ndarray, gappy: np.ndarray
) -> Iterator[tuple[int, list[int]]]:
    """The columns of few values that another fixes, and that have one value in all its gaps."""
    blank = np.isnan(values[:, gappy]).astype(np.float32)
    for j, y in enumerate(values.T):
        sources = [
            source
            for source in gappy[piles_up(y, blank)].tolist()
            if source != j and _fixes(values[:, source], y, ordered=not columns[source].levels)
        ]
        if sources:
            yield j, sources


def piles_up(y: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """For each of (rows, columns) gaps, whether nearly all have one value of `y`, by no chance."""
    levels = np.unique(y[~np.isnan(y)])
    if not 2 <= len(levels) <= MAX_BANDS:
        return np.zeros(blank.shape[1], bool)
    members = (y == levels[:, None]).astype(np.float32)  # (levels, rows)
    in_gaps = members @ blank  # (levels, columns)
    n_gaps = in_gaps.sum(0)
    n_at_level = in_gaps.max(0)
    n_elsewhere = members.sum(1)[in_gaps.argmax(0)] - n_at_level
    share = n_elsewhere / (members.sum() - n_gaps).clip(min=1)
    unlikely = binom.sf(n_at_level - 1, n_gaps, share) < MAX_CHANCE
    piled = (n_gaps >= MIN_GAPS) & (n_at_level >= MIN_EXACT * n_gaps) & (n_elsewhere > 0)
    return np.asarray(piled & unlikely)


def _fixes(x: np.ndarray, y: np.ndarray, *, ordered: bool) -> bool:
    """Whether `y` has one value for each level of `x`, or in each of a few bands of it."""
    rows = np.flatnonzero(~np.isnan(x) & ~np.isnan(y))
    if len(rows) < MIN_ROWS:
        return False
    n_unusual = len(rows) - np.unique(y[rows], return_counts=True)[1].max()
    counts = crosstab(x[rows], y[rows]).count  # (values of x, values of y)
    n_slips = len(rows) - counts.max(1).sum()
    if n_unusual < MIN_UNUSUAL or n_slips > SLIPS * n_unusual:
        return False
    if len(counts) <= len(rows) / 4:
        return True
    n_cuts = np.count_nonzero(np.diff(counts.argmax(1)))
    return ordered and n_cuts <= counts.shape[1] + 2 * SLIPS * n_unusual
