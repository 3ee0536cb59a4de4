"""Lines of a file that are no rows of the table: totals, and blank lines below the data."""

from collections.abc import Sequence

import numpy as np

from skeddi._table.containers import Table
from skeddi._table.review.declarations import ROWS
from skeddi._table.review.findings import Finding, Reading
from skeddi._table.spelling import spelling, texts_where

MIN_TERMS = 5  # positive values in a total
MAX_CHANCE = 1e-4
_LABELS = {"total", "totals", "grand total", "sum", "all", "overall", "mean", "average"}


def summary_line(table: Table, columns: Sequence[np.ndarray]) -> Finding | None:
    """A row that is the sum of the others in some columns of numbers, or is their labelled mean."""
    columns = [x for x in columns if (x > 0).sum() > MIN_TERMS]
    n_sums = np.zeros(table.shape[0], int)
    n_means = 0
    for x in columns:
        # The centre of a balanced design is such a sum too, of 0.
        if (total := np.nansum(x)) > 0:
            n_sums += abs(2 * x - total) <= 1e-4 * total
        n_means += abs(x[-1] - np.nanmean(x[:-1])) <= 0.01 * np.nanstd(x[:-1])
    row = int(n_sums.argmax())
    last = table.shape[0] - 1
    ends_the_only_column = len(columns) == 1 and row == last >= 20
    if n_sums[row] >= 2 or (n_sums[row] and (ends_the_only_column or _is_labelled(table, row))):
        return _summary(row, "sum", int(n_sums[row]))
    if n_means and _is_labelled(table, last):
        return _summary(last, "mean", int(n_means))
    return None


def _is_labelled(table: Table, row: int) -> bool:
    cells = (table.column(j)[row : row + 1] for j in range(table.shape[1]))
    if any(texts_where(cell, lambda text: spelling(text) in _LABELS).any() for cell in cells):
        return True
    index = getattr(table.native, "index", None)
    return index is not None and spelling(index[row]) in _LABELS


def _summary(row: int, noun: str, n_columns: int) -> Finding:
    return Finding(
        f"Row {row} is the {noun} of the other rows, in {n_columns} of the columns.",
        Reading("It is a line of totals. Drop it, for example with read_csv's skipfooter."),
        Reading.as_is("It is a row like the others.", ROWS),
    )


def n_blank_lines(missing: np.ndarray, least: int = 1) -> int:
    """How many of the last rows have no entry, if that is at least `least` and no chance."""
    blank = np.asarray(missing.all(1))
    n_last = int(blank[::-1].argmin())
    if n_last < least:
        return 0
    above = slice(len(blank) - n_last)
    # Rows lose all their entries together, or one entry at a time.
    shares = (missing[above].sum(0) + 1) / (len(blank) - n_last + 2)
    chance = max(blank[above].mean(), shares.prod())
    return n_last if chance**n_last < MAX_CHANCE else 0


def blank_lines(n_lines: int) -> Finding:
    return Finding(
        f"The table ends in {n_lines:,} row{'s' * (n_lines > 1)} without any value.",
        Reading("They are blank lines of a file. Drop them, with .dropna(how='all')."),
        Reading.as_is("They are real rows of which nothing is known.", ROWS),
    )
