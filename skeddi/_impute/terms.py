"""Which terms of a pooled analysis the names given to `wald_test` stand for."""

import re
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skeddi._utils.messages import listing, plain, unknown_name


def term_positions(names: Any, terms: pd.Index, columns: pd.Index | None) -> list[int]:
    """Where any term is named by an integer, an integer is always a name.

    `columns` are those of a coefficient table, whose `terms` are pairs (outcome, term).
    """
    labels = list(terms)
    rows = [] if columns is None else [term for _, term in labels]
    is_one = isinstance(names, str) or not np.iterable(names)
    if is_one or _is_label(names, labels) or _is_pair(names, rows):
        names = [names]
    elif rows:
        names = list(names)
        _refuse_a_pair_as_a_list(names, labels)
    by_position = not any(isinstance(label, Integral) for label in labels)
    positions: list[int] = []
    for name in names:
        if isinstance(name, bool | np.bool_) or not isinstance(name, Hashable):
            raise ValueError(f"names must hold the names or positions of terms; got {name!r}.")
        if _is_label(name, labels):
            positions.append(labels.index(plain(name)))
        elif isinstance(name, Integral) and by_position and 0 <= int(name) < len(labels):
            positions.append(int(name))
        elif matching := _matching(name, rows or labels):
            positions += matching
        elif columns is not None and _is_pair(name, rows):
            positions += _pair_positions(name, labels, columns)
        elif labels == list(range(len(labels))) or (isinstance(name, Integral) and by_position):
            raise ValueError(
                f"names holds {plain(name)!r}, which is not a term. The positions run from 0 to "
                f"{len(labels) - 1}."
            )
        else:
            raise unknown_name(name, [*rows, *labels], "wald_test", "term")
    if not positions:
        raise ValueError("names is empty. Give at least one term to test.")
    chosen = terms[positions]
    if len(repeated := chosen[chosen.duplicated()]):
        raise ValueError(f"wald_test repeats {listing(repeated.unique())}. Give each term once.")
    return positions


def _is_label(name: Any, labels: list[Any]) -> bool:
    return isinstance(name, Hashable) and plain(name) in labels


def _matching(name: Any, terms: list[Any]) -> list[int]:
    """The positions of a term, or else of the levels of a factor."""
    if _is_label(name, terms):
        return [j for j, term in enumerate(terms) if term == plain(name)]
    # A formula names the terms of a factor `ward[T.B]`, `ward[T.C]`, and so on.
    level = re.compile(rf"{re.escape(str(name))}\[(?:(?!\]:).)*\]")
    return [j for j, term in enumerate(terms) if isinstance(term, str) and level.fullmatch(term)]


def _is_pair(name: Any, rows: list[Any]) -> bool:
    """In a coefficient table, a tuple of two is (outcome, term), unless it begins with a term."""
    if not rows or not isinstance(name, tuple) or len(name) != 2:
        return False
    first = name[0]
    return not (isinstance(first, tuple) or (isinstance(first, str) and _matching(first, rows)))


def _is_outcome(given: Any, outcome: Any) -> bool:
    """statsmodels labels the outcome 2 as "2", and 2.0 too."""
    given = plain(given)
    if isinstance(given, float) and given.is_integer() and str(int(given)) == str(outcome):
        return True
    return str(given) == str(outcome)


def _pair_positions(pair: Any, labels: list[Any], columns: pd.Index) -> list[int]:
    given, term = map(plain, pair)
    outcomes = list(dict.fromkeys(outcome for outcome, _ in labels))
    found = [outcome for outcome in outcomes if _is_outcome(given, outcome)]
    of_term = _matching(term, [row for _, row in labels])
    if len(found) != 1 or not of_term:
        raise ValueError(
            f"wald_test names {(given, term)!r}, which is not a pair (outcome, term). The pairs "
            f"are {listing(labels)}. To test several terms, give a list."
        )
    (outcome,) = found
    # statsmodels numbers the columns of params from 0, so a number can stand for two outcomes.
    by_column = dict(zip(columns, outcomes, strict=True)).get(given, outcome)
    if by_column != outcome:
        raise ValueError(
            f"In {(given, term)!r}, {given!r} could be the outcome {outcome!r}, or the column "
            f"{given!r} of estimate, which is the outcome {by_column!r}. Give {(outcome, term)!r} "
            f"or {(by_column, term)!r}."
        )
    return [j for j in of_term if labels[j][0] == outcome]


def _refuse_a_pair_as_a_list(names: list[Any], labels: list[Any]) -> None:
    """`[2, "x"]` would test the term at position 2, and "x" in every outcome."""
    if len(names) != 2 or not isinstance(names[0], Integral) or not isinstance(names[1], str):
        return
    for outcome, term in labels:
        if _is_outcome(names[0], outcome) and term == names[1]:
            raise ValueError(
                f"In {names!r}, {names[0]} could be a position or an outcome. For that outcome's "
                f"term, give {(outcome, term)!r}. Otherwise name the first term by its pair."
            )
