"""Columns that are blank for whole levels of another, as if they did not apply there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from skeddi._table.columns import NUMERIC_KINDS, Column
from skeddi._table.review.findings import Finding, Reading
from skeddi._utils.messages import listing, plain

MAX_LEVELS = 50
MAX_CODES = 12  # whole numbers that may stand for levels, in a named column
MAX_UNNAMED_CODES = 3
MIN_LEVEL_ROWS = 3
MIN_ROWS = 10  # in all the skipped levels
SLIPS = 0.01  # how often a skipped level may have a value, over how often the best filled one has
MIN_SURPRISE = 18  # nats: how improbable the blanks must be, at the other levels' rate
# A small group that lacks what many others lack too was just not measured.
MIN_SHARE_OF_ROWS = 0.05
MIN_SHARE_OF_GAPS = 0.8


class Skip(NamedTuple):
    surprise: float
    condition: int
    skipped: np.ndarray  # the condition's values for which the column is blank
    others: np.ndarray


def find_skips(
    columns: Sequence[Column], values: np.ndarray, gappy: np.ndarray, is_time: np.ndarray
) -> Iterator[Finding]:
    """For each of the `gappy` columns, its clearest skip.

    What is blank at some values of a time was not measured then, and is no skip.
    """
    blank = np.isnan(values[:, gappy]).astype(np.float32)
    best: dict[int, Skip] = {}
    for j in range(len(columns)) if len(gappy) else ():
        for k, skip in _skips(columns[j], j, values[:, j], blank):
            # A time comes before a column that only restates it, whatever their gaps.
            ranked = skip._replace(surprise=skip.surprise * (2 if is_time[j] else 1))
            if k not in best or ranked.surprise > best[k].surprise:
                best[k] = ranked
    found = {int(gappy[k]): best[k] for k in sorted(best) if not is_time[best[k].condition]}
    for j, skip in found.items():
        if not _leads_back(j, found):
            yield _finding(columns[j], columns[skip.condition], skip)


def _leads_back(column: int, skips: dict[int, Skip]) -> bool:
    """Whether it is the first column of a cycle of conditions, which `applies_if` would refuse."""
    path = [column]
    while path[-1] in skips and len(path) <= len(skips):
        path.append(skips[path[-1]].condition)
        if path[-1] == column:
            return column == min(path)
    return False


def _skips(
    condition: Column, position: int, x: np.ndarray, blank: np.ndarray
) -> Iterator[tuple[int, Skip]]:
    if condition.levels:
        most = MAX_LEVELS
    elif condition.kind in NUMERIC_KINDS and condition.whole:
        most = MAX_CODES if isinstance(condition.name, str) else MAX_UNNAMED_CODES
    else:
        return
    levels = np.unique(x[~np.isnan(x)])
    if not 2 <= len(levels) <= most:
        return
    members = (x == levels[:, None]).astype(np.float32)  # (levels, rows)
    sizes = members.sum(1, keepdims=True)
    n_blank = members @ blank  # (levels, gappy columns)
    filled = 1 - n_blank / sizes
    skipped = (filled <= SLIPS * filled.max(0)) & (sizes >= MIN_LEVEL_ROWS)
    if condition.unticked is not None:  # a tick beside a blank says "not known" or "not measured"
        skipped[levels != condition.read(pd.Series([None]))[0]] = False
    n_rows = (sizes * skipped).sum(0)
    n_gaps = (n_blank * skipped).sum(0)
    is_large = n_rows >= MIN_SHARE_OF_ROWS * sizes.sum()
    explains = n_gaps >= MIN_SHARE_OF_GAPS * blank.sum(0)
    for k in np.flatnonzero((n_rows >= MIN_ROWS) & (is_large | explains) & ~skipped.all(0)):
        elsewhere = (n_blank[:, k].sum() - n_gaps[k] + 1) / (sizes.sum() - n_rows[k] + 2)
        chance = binom.logpmf(n_gaps[k], n_rows[k], elsewhere)
        surprise = -chance - skipped[:, k].sum() * np.log(len(levels) / 2)  # for choosing them
        if surprise > MIN_SURPRISE:
            yield int(k), Skip(surprise, position, levels[skipped[:, k]], levels[~skipped[:, k]])


def _entries(column: Column, values: np.ndarray) -> list[object]:
    if column.levels:
        return [plain(column.levels[int(code)]) for code in values]
    return [int(value) for value in values]


def _finding(column: Column, condition: Column, skip: Skip) -> Finding:
    applies_if = {column.name: {condition.name: _entries(condition, skip.others)}}
    return Finding(
        f"Column {column.name!r} is blank wherever {condition.name!r} is "
        f"{listing(_entries(condition, skip.skipped))}.",
        Reading("It does not apply there, and stays blank.", {"applies_if": applies_if}),
        Reading.as_is("It was not measured there, and is to be filled.", column.name),
    )
