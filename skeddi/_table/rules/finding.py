"""Find all the exact relations of a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skeddi._table.columns import NUMERIC_KINDS, Column
from skeddi._table.rules.base import Rule
from skeddi._table.rules.book import RuleBook, share_broken
from skeddi._table.rules.find_formulas import MIN_ROWS, SLIPS, find_formulas
from skeddi._table.rules.find_implications import MAX_LEVELS, find_implications
from skeddi._table.rules.find_lookups import find_lookups
from skeddi._table.rules.find_one_hot import find_one_hot
from skeddi._table.rules.formulas import Sum


def find_relations(
    columns: Sequence[Column], values: np.ndarray, guessed: np.ndarray, declared: RuleBook
) -> list[Rule]:
    """From shuffled rows that are no copies. `guessed` has the first of them, with gaps filled."""
    zero, one = values == 0, values == 1
    binary = (zero | one | np.isnan(values)).all(0) & zero.any(0) & one.any(0)
    numeric = np.array([not column.levels or column.levels == (0, 1) for column in columns])
    amounts = np.array([c.kind in NUMERIC_KINDS or c.unit == "duration" for c in columns])
    blocks = find_one_hot(values, binary & numeric, [str(column.name) for column in columns])
    numeric &= np.nanmax(values, 0, initial=-np.inf) > np.nanmin(values, 0, initial=np.inf)
    numeric[[block.columns[-1] for block in blocks if block.exhaustive]] = False
    found = find_formulas(values[: len(guessed)], guessed, numeric, numeric & amounts & ~binary)
    absent = declared.inapplicable(values, ~np.isnan(values)) & np.isnan(values)
    formulas = [_with_zeros(formula, values, absent) for formula in found]
    pairs = {frozenset(rule.columns.tolist()) for rule in (*blocks, *formulas)}
    n_levels = [len(column.levels) for column in columns]
    whole = [*blocks, *formulas, *find_lookups(values, n_levels, pairs)]
    return [*whole, *find_implications(values, n_levels, whole, _on_one_scale(columns))]


def _on_one_scale(columns: Sequence[Column]) -> np.ndarray:
    """(columns, columns): the pairs that share three or more levels, as rating items do.

    Such items fade into one another, and text does not show in what order.
    """
    owners: dict[object, list[int]] = {}
    for j, column in enumerate(columns):
        for level in column.levels[:MAX_LEVELS]:
            owners.setdefault(level, []).append(j)
    n_shared = np.zeros((len(columns), len(columns)), np.int8)
    for sharing in owners.values():
        n_shared[np.ix_(sharing, sharing)] += 1
    is_text = np.array([all(isinstance(level, str) for level in c.levels) for c in columns])
    return np.asarray((n_shared >= 3) & is_text & is_text[:, None])


def _with_zeros(formula: Sum, values: np.ndarray, absent: np.ndarray) -> Sum:
    """A sum may also hold where a term does not apply, with that term as 0."""
    rows = np.where(absent, 0, values)[absent[:, formula.columns].any(1)]
    enough = (~np.isnan(rows[:, formula.columns]).any(1)).sum() >= MIN_ROWS
    return replace(formula, absent_is_zero=bool(enough and share_broken(formula, rows) <= SLIPS))
