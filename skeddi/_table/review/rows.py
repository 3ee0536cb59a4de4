"""Lines of a file that are no rows of the table: headers, units, totals and blank lines."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.stats import binom

from skeddi._table.containers import Table
from skeddi._table.review.declarations import ROWS
from skeddi._table.review.findings import Finding, Reading
from skeddi._table.spelling import is_placeholder, texts_where
from skeddi._utils.messages import listing

MIN_TERMS = 5  # positive values in a total
TOLERANCE = 1e-4  # of a total, for rounding
MAX_CHANCE = 1e-4
MIN_SCATTERED = 5  # blank rows, anywhere in a table
N_FOOTER_ROWS = 5
N_FIRST_ROWS = 50
_LABEL = re.compile(r"\W*(grand |sub-?)?(totals?|sum|all|overall|mean|average)\W*", re.IGNORECASE)


def summary_line(table: Table, columns: Sequence[np.ndarray]) -> Finding | None:
    """A row that is the sum of the others in some columns of numbers, or is labelled as such."""
    columns = [x for x in columns if (x > 0).sum() > MIN_TERMS]
    n_rows = table.shape[0]
    n_sums = np.zeros(n_rows, int)
    for x in columns:
        if (total := np.nansum(x)) > 0:  # the centre of a balanced design is such a sum too, of 0
            n_sums += abs(2 * x - total) <= TOLERANCE * total
    row = int(n_sums.argmax())
    ends_the_only_column = len(columns) == 1 and row == n_rows - 1 >= 20
    if n_sums[row] >= 2 or (n_sums[row] and (ends_the_only_column or _labelled(table, [row]))):
        return _summary(row, "sum", int(n_sums[row]))
    footer = range(max(MIN_TERMS, n_rows - N_FOOTER_ROWS), n_rows)
    for row in _labelled(table, footer)[:1] if columns else ():
        parts = [(x[:row][~np.isnan(x[:row])], x[row]) for x in columns]
        parts = [(above, own) for above, own in parts if len(above)]
        if n := sum(abs(own - above.sum()) <= TOLERANCE * abs(own) for above, own in parts):
            return _summary(row, "sum", int(n))
        if n := sum(abs(own - above.mean()) <= 0.01 * above.std() for above, own in parts):
            return _summary(row, "mean", int(n))
    return None


def _labelled(table: Table, rows: Sequence[int]) -> list[int]:
    """Those of the rows that have a word like "Total" in a cell, or in their index."""
    found = np.zeros(len(rows), bool)
    for j in range(table.shape[1]) if table.numbers() is None else ():
        found |= texts_where(table.column(j).iloc[list(rows)], _is_a_label)
    if isinstance(table.native, pd.DataFrame):
        found |= np.array([_is_a_label(str(table.native.index[row])) for row in rows], bool)
    return [row for row, is_labelled in zip(rows, found, strict=True) if is_labelled]


def _is_a_label(text: str) -> bool:
    return bool(_LABEL.fullmatch(text))


def _summary(row: int, noun: str, n_columns: int) -> Finding:
    return Finding(
        f"Row {row} is the {noun} of the other rows, in {n_columns} of the columns.",
        Reading("It is a line of totals. Drop it, for example with read_csv's skipfooter."),
        Reading.as_is("It is a row like the others.", ROWS),
    )


def header_line(table: Table) -> Finding | None:
    """Below a title, `read_csv` takes the header for a row, and surplus fields for the index."""
    if not isinstance(table.native, pd.DataFrame) or table.shape[0] <= MIN_TERMS:
        return None
    index = table.native.index[:N_FIRST_ROWS]
    if table.shape[1] > 1 or index.nlevels == 1 or any(index.names):
        return None
    first = [*index[0], table.column(0).iloc[0]]
    below = [*index[1:].to_frame().to_numpy().T, table.column(0).iloc[1:N_FIRST_ROWS]]
    is_word = [isinstance(entry, str) and not _n_numbers([entry]) for entry in first]
    if not all(is_word) or not any(_n_numbers(field) > len(field) / 2 for field in below):
        return None
    return Finding(
        f"X has one column, and its row 0 looks like a header: {listing(first)}.",
        Reading("The file starts with a title. Skip it, with read_csv's skiprows."),
        Reading.as_is("It is a row like the others.", ROWS),
    )


def _n_numbers(entries: Iterable[object]) -> int:
    return int(pd.to_numeric(pd.Series(list(entries), dtype=object), errors="coerce").notna().sum())


def units_line(table: Table, blank: np.ndarray) -> Finding | None:
    """A first row without a value, whose marks such as "-" stand for a gap nowhere else.

    Units in words need no such check: they are text among numbers.
    """
    if len(blank) <= MIN_TERMS or not blank[0].all():
        return None
    marks: list[str] = []
    for j in range(table.shape[1]):
        is_mark = texts_where(table.column(j), _is_a_mark)
        if is_mark[1:].any():
            return None
        if is_mark[0]:
            marks.append(table.column(j).iloc[0])
    if not marks:
        return None
    return Finding(
        f"Row 0 has no value, but only {listing(dict.fromkeys(marks))}, which no other row has.",
        Reading("It is a line of units below the header. Skip it, with read_csv's skiprows=[1]."),
        Reading.as_is("It is a real row of which nothing is known.", ROWS),
    )


def _is_a_mark(text: str) -> bool:
    return bool(text.strip()) and is_placeholder(text)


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


def n_scattered_blank_lines(missing: np.ndarray) -> int:
    """How many rows have no entry, if the other rows' gaps cannot explain them."""
    blank = np.asarray(missing.all(1))
    if blank.sum() < MIN_SCATTERED or missing.shape[1] < 3:
        return 0
    chance = binom.sf(blank.sum() - 1, len(blank), missing.mean(0).prod())
    return int(blank.sum()) if chance < MAX_CHANCE**2 else 0


def blank_lines(n_lines: int, *, last: bool = True) -> Finding:
    return Finding(
        f"The table {'ends in' if last else 'has'} {n_lines:,} row{'s' * (n_lines > 1)} without "
        "any value.",
        Reading("They are blank lines of a file. Drop them, as .dropna(how='all') does."),
        Reading.as_is("They are real rows of which nothing is known.", ROWS),
    )
