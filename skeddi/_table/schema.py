"""The fitted reading of a whole table."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.codes import is_code, read_codes, without_codes
from skeddi._table.columns import NUMERIC_KINDS, ORDERED_KINDS, Column, check_magnitude
from skeddi._table.containers import Table, with_missing
from skeddi._table.inference import DECLARABLE_KINDS, infer_column
from skeddi._table.limits import MAX_MAGNITUDE, MAX_TOTAL_LEVELS
from skeddi._table.quantities import DAY
from skeddi._table.suspects import refuse_unsplit_file
from skeddi._utils.messages import listing, locate, locate_all, warn


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit. Those of an array are named by their positions."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def infer(
        cls,
        table: Table,
        *,
        categorical_features: Any = "from_dtype",
        column_kinds: Mapping[Any, str] | None = None,
        min_value: Any = None,
        max_value: Any = None,
        missing_values: Any = None,
        streaming: bool = False,
    ) -> "Schema":
        names = table.names or list(range(table.shape[1]))
        declared = _declared_kinds(names, categorical_features, column_kinds or {})
        refuse_unsplit_file(table)
        columns = []
        for j, codes in enumerate(read_codes(missing_values, names)):
            kind, categorical = declared.get(j), table.is_categorical(j)
            numbers = kind in NUMERIC_KINDS or not (kind or categorical)
            series = without_codes(table.column(j), codes, as_numbers=numbers)
            column = infer_column(
                names[j], series, declared=kind, categorical=categorical, streaming=streaming
            )
            if streaming and categorical:  # the dtype may declare a code
                levels = tuple(level for level in column.levels if not is_code(level, codes))
                column = replace(column, levels=levels)
            columns.append(replace(column, missing_codes=codes))
        if (total := sum(len(column.levels) for column in columns)) > MAX_TOTAL_LEVELS:
            widest = max(columns, key=lambda column: len(column.levels))
            raise ValueError(
                f"The categorical columns have {total:,} levels in all, most in {widest.name!r}; "
                f"the limit is {MAX_TOTAL_LEVELS:,}. Merge rare levels, or drop a column."
            )
        lower = _bounds(min_value, "min_value", columns, -np.inf)
        upper = _bounds(max_value, "max_value", columns, np.inf)
        for j, column in enumerate(columns):
            if lower[j] > upper[j]:
                raise ValueError(
                    f"min_value ({lower[j]}) is above max_value ({upper[j]}) for column "
                    f"{column.name!r}."
                )
            columns[j] = replace(column, lower=lower[j], upper=upper[j])
        return cls(tuple(columns), table.names is not None)

    @cached_property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    @cached_property
    def modelled(self) -> np.ndarray:
        """The positions of the columns that the model sees."""
        return np.flatnonzero([column.modelled for column in self.columns])

    def slot(self, key: Any, where: str) -> int:
        """The position among the modelled columns of the one that the parameter `where` names."""
        if not (column := self.columns[j := locate(key, self.names, where)]).modelled:
            raise ValueError(f"{where} names {column.name!r}, which is empty or passed through.")
        return int(self.modelled.searchsorted(j))

    @property
    def modelled_columns(self) -> list[Column]:
        return [self.columns[j] for j in self.modelled]

    @property
    def n_levels(self) -> list[int]:
        """Of each modelled column; 0 for an ordered one."""
        return [len(self.columns[j].levels) for j in self.modelled]

    @property
    def bounds(self) -> np.ndarray:
        """(modelled columns, 2): the user's, and the end of the day for a time."""
        columns = (self.columns[j] for j in self.modelled)
        ends = ((c.lower, min(c.upper, DAY - 1) if c.unit == "time" else c.upper) for c in columns)
        return np.array(list(ends), float)

    @cached_property
    def _special(self) -> list[int]:
        """The columns in which a number may be a gap, or no evidence."""
        return [j for j, c in enumerate(self.columns) if c.missing_codes or c.constant is not None]

    @cached_property
    def _all_numeric(self) -> bool:
        return all(column.kind in NUMERIC_KINDS for column in self.columns)

    def check(self, table: Table, owner: str) -> None:
        """Refuse a table whose columns are not those seen at fit."""
        if self.named and table.names is not None and table.names != self.names:
            raise ValueError(_name_mismatch(self.names, table.names))
        if table.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {len(self.columns)} "
                "features as input."
            )
        if table.names is None and all(isinstance(name, str) for name in self.names):
            warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
        elif not self.named and table.names not in (None, self.names):
            warn(f"X has feature names, but {owner} was fitted without feature names")

    def encode(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """The modelled columns as floats, and the gaps of every column.

        The floats may be the user's own array: never write to them.
        """
        numbers = table.numbers() if self._all_numeric else None
        if numbers is not None:
            values = numbers.astype(float, copy=bool(self._special))
            missing = np.isnan(values)
            for j in self._special:
                values[:, j], missing[:, j] = self.columns[j].encode(table.column(j))
            largest = np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values))
            for j in np.flatnonzero(largest > MAX_MAGNITUDE).tolist():
                check_magnitude(values[:, j], self.names[j])
            return values, missing
        values = np.empty((table.shape[0], len(self.modelled)))
        missing = np.empty(table.shape, bool)
        slots = iter(range(len(self.modelled)))
        for j, column in enumerate(self.columns):
            floats, missing[:, j] = column.encode(table.column(j))
            if column.modelled:
                values[:, next(slots)] = floats
        return values, missing

    def restore(
        self, table: Table, where: np.ndarray, estimates: np.ndarray, *, drawn: bool = False
    ) -> Any:
        """A copy of the user's table with `estimates` in the entries `where`.

        `estimates` covers the modelled columns, and is used up.
        """
        for slot, j in enumerate(self.modelled):
            if self.columns[j].adjusts(drawn=drawn):
                estimates[:, slot] = self.columns[j].finish(estimates[:, slot], drawn=drawn)
        numbers = table.numbers() if self._all_numeric else None
        if numbers is not None:
            result = estimates.astype(numbers.dtype, copy=False)
            np.copyto(result, numbers, where=~where)
            return table.from_numbers(result)
        slots = {int(j): slot for slot, j in enumerate(self.modelled)}
        changed = {}
        for j, column in enumerate(self.columns):
            entries = where[:, j]
            if column.kind != "passthrough" and (entries.any() or column.missing_codes):
                values = (
                    estimates[entries, slots[j]] if column.modelled else np.zeros(entries.sum())
                )
                changed[j] = _filled(column, table.column(j), entries, values)
        return table.rebuild(changed)

    def interval_end(self, table: Table, missing: np.ndarray, estimates: np.ndarray) -> Any:
        """A table of floats, and of dates in the columns that hold them. Levels have NaN."""
        numbers, dates = self.widen(estimates.copy(), np.nan), {}
        for j in self.modelled.tolist():
            column, gaps = self.columns[j], missing[:, j]
            numbers[gaps, j] = column.finish(numbers[gaps, j])
            if column.dated_intervals:
                dates[j] = _filled(column, table.column(j), gaps, numbers[gaps, j])
            elif column.kind not in NUMERIC_KINDS:
                numbers[:, j] = np.nan
            elif column.constant is not None:
                numbers[~gaps, j] = column.read(table.column(j))[0][~gaps]
        if not dates:
            return table.from_numbers(numbers)
        return table.rebuild(dict(enumerate(map(pd.Series, numbers.T))) | dates)

    def blank(self, table: Table, where: np.ndarray) -> Any:
        """A copy of the user's table with gaps in the entries `where`."""
        if self._all_numeric and (numbers := table.numbers()) is not None:
            return table.from_numbers(np.where(where, np.nan, numbers))
        return table.rebuild(
            {j: with_missing(table.column(j), where[:, j]) for j in self.modelled.tolist()}
        )

    def widen(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """Values of the modelled columns, laid out over every column."""
        if len(self.modelled) == len(self.columns):
            return values
        wide = np.full((len(values), len(self.columns)), fill, values.dtype)
        wide[:, self.modelled] = values
        return wide


def _filled(column: Column, series: pd.Series, where: np.ndarray, values: np.ndarray) -> pd.Series:
    """An entry whose value is NaN does not apply, and is left blank."""
    if not np.isnan(values).any():
        return column.fill(series, where, values)
    absent, stand_in = where.copy(), next(iter(values[~np.isnan(values)]), 0)
    absent[where] = np.isnan(values)
    return with_missing(column.fill(series, where, np.nan_to_num(values, nan=stand_in)), absent)


def _declared_kinds(
    names: Sequence[Hashable], categorical_features: Any, column_kinds: Mapping[Any, str]
) -> dict[int, str]:
    declared = {}
    default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if categorical_features is not None and not default:
        positions = locate_all(categorical_features, names, "categorical_features")
        declared = dict.fromkeys(positions, "categorical")
    for key, kind in column_kinds.items():
        if kind not in DECLARABLE_KINDS:
            raise ValueError(
                f"column_kinds[{key!r}] is {kind!r}; it must be one of {listing(DECLARABLE_KINDS)}."
            )
        if declared.setdefault(locate(key, names, "column_kinds"), kind) != kind:
            raise ValueError(f"{key!r} is in categorical_features, but column_kinds says {kind!r}.")
    return declared


def column_bounds(given: Any, parameter: str, columns: Sequence[Column]) -> dict[int, str]:
    """The bounds that are text, and so name another column."""
    names = [column.name for column in columns]
    if hasattr(given, "items"):
        return {locate(k, names, parameter): v for k, v in given.items() if isinstance(v, str)}
    entries = enumerate(given) if np.ndim(given) else ()
    return {j: v for j, v in entries if isinstance(v, str) and columns[j].kind in ORDERED_KINDS}


def _bounds(given: Any, parameter: str, columns: list[Column], default: float) -> list[float]:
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


def _name_mismatch(expected: list[Hashable], received: list[Hashable]) -> str:
    """The wording is scikit-learn's, so that code which matches it keeps working."""
    message = "The feature names should match those that were passed during fit.\n"
    parts = {
        "unseen at fit time": set(received) - set(expected),
        "seen at fit time, yet now missing": set(expected) - set(received),
    }
    for title, names in parts.items():
        if names:
            lines = sorted(map(str, names))
            shown = lines if len(lines) <= 5 else [*lines[:5], "..."]
            message += f"Feature names {title}:\n" + "".join(f"- {line}\n" for line in shown)
    if not any(parts.values()):
        moved = [new for old, new in zip(expected, received, strict=True) if old != new]
        message += (
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of place: {listing(moved)}."
        )
    return message
