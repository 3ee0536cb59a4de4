"""`min_value` and `max_value`, as the bounds of each column."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from skeddi._table.columns import NUMERIC_KINDS, ORDERED_KINDS, Column
from skeddi._utils.messages import locate


def with_bounds(columns: Sequence[Column], min_value: Any, max_value: Any) -> tuple[Column, ...]:
    lower = _bounds(min_value, "min_value", columns, -np.inf)
    upper = _bounds(max_value, "max_value", columns, np.inf)
    bounded = []
    for column, low, high in zip(columns, lower, upper, strict=True):
        if low > high:
            raise ValueError(
                f"min_value ({low}) is above max_value ({high}) for column {column.name!r}."
            )
        bounded.append(replace(column, lower=low, upper=high))
    return tuple(bounded)


def column_bounds(given: Any, parameter: str, columns: Sequence[Column]) -> dict[int, str]:
    """The bounds that are text, and so name another column."""
    names = [column.name for column in columns]
    if hasattr(given, "items"):
        return {locate(k, names, parameter): v for k, v in given.items() if isinstance(v, str)}
    entries = enumerate(given) if np.ndim(given) else ()
    return {j: v for j, v in entries if isinstance(v, str) and columns[j].kind in ORDERED_KINDS}


def _bounds(given: Any, parameter: str, columns: Sequence[Column], default: float) -> list[float]:
    """One bound a column. A single number bounds the numeric columns alone."""
    bounds = [default] * len(columns)
    if given is None:
        return bounds
    names = [column.name for column in columns]
    by_name = hasattr(given, "items")
    if by_name:
        entries = {locate(key, names, parameter): value for key, value in given.items()}
    elif np.ndim(given) == 0:
        entries = {j: given for j, c in enumerate(columns) if c.kind in (*NUMERIC_KINDS, "empty")}
    elif len(given) == len(columns):
        entries = dict(enumerate(given))
    else:
        raise ValueError(f"{parameter} has {len(given)} entries for {len(columns)} columns.")
    others = column_bounds(given, parameter, columns)
    for j, value in entries.items():
        column = columns[j]
        if value is None or j in others or (isinstance(value, Real) and value == default):
            continue
        ordered = column.kind in (*ORDERED_KINDS, "empty")
        if not ordered and not by_name:
            continue
        bound = column.read_quantity(value) if ordered else None
        if bound is None or not np.isfinite(bound):
            raise ValueError(
                f"{parameter} is {value!r} for the {column.kind} column {column.name!r}. A bound "
                "must be a finite value of the column's own type, and categories take none."
            )
        bounds[j] = bound
    return bounds
