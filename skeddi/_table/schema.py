"""The fitted reading of a whole table."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.columns import NUMERIC_KINDS, Column, find_missing
from skeddi._table.containers import Table, with_missing
from skeddi._table.limits import MAX_MAGNITUDE
from skeddi._table.quantities import DAY
from skeddi._utils.messages import listing, locate, warn


@dataclass(frozen=True)
class Schema:
    """The columns seen at fit. Those of an array are named by their positions."""

    columns: tuple[Column, ...]
    named: bool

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
    def partly_asked(self) -> "Schema":
        """For rows of what is known so far, in which a blank has just not been asked."""
        columns = (replace(column, unticked=None, computed_from=()) for column in self.columns)
        return Schema(tuple(columns), self.named)

    @cached_property
    def _special(self) -> np.ndarray:
        """(columns,) those in which an ordinary number may be a gap, or no evidence."""
        return np.array([bool(c.missing_codes) or c.constant is not None for c in self.columns])

    @cached_property
    def _ordinary(self) -> np.ndarray:
        """(2, columns) the ends of the numbers that need no closer look."""
        ends = np.array([column.reach.ordinary for column in self.columns]).T
        return np.asarray(ends.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE))

    @cached_property
    def _computed(self) -> list[Column]:
        return [column for column in self.columns if column.computed_from]

    @cached_property
    def _all_numeric(self) -> bool:
        return all(c.kind in NUMERIC_KINDS and c.unticked is None for c in self.columns)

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
        if numbers is None:
            values = np.empty((table.shape[0], len(self.modelled)))
            missing = np.empty(table.shape, bool)
            to_read = np.arange(len(self.columns))
        else:
            lower, upper = self._ordinary
            unusual = (np.fmin.reduce(numbers) < lower) | (np.fmax.reduce(numbers) > upper)
            to_read = np.flatnonzero(self._special | unusual)
            values = numbers.astype(float, copy=bool(len(to_read) or self._computed))
            missing = np.isnan(values)
        for j in to_read.tolist():
            floats, missing[:, j] = self.columns[j].encode(table.column(j))
            if self.columns[j].modelled:
                values[:, self.modelled.searchsorted(j)] = floats
        for column in self._computed:
            sources = [j for j in column.computed_from if j < len(self.columns)]  # not a target
            around_a_gap = missing[:, sources].any(1)
            values[around_a_gap, self.slot(column.name, "")] = np.nan
        return values, missing

    def as_written(self, table: Table, missing: np.ndarray) -> np.ndarray:
        """The table's gaps, and the blanks of its tick boxes, which are none."""
        boxes = [j for j, column in enumerate(self.columns) if column.unticked is not None]
        blank = missing.copy() if boxes else missing
        for j in boxes:
            blank[:, j] = find_missing(table.column(j))
        return blank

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
        changed = {}
        for j, column in enumerate(self.columns):
            entries = where[:, j]
            if column.kind == "empty" and entries.any() and column.missing_codes:
                changed[j] = with_missing(table.column(j), entries)
            elif column.modelled and (entries.any() or column.changes(table.column(j))):
                values = estimates[entries, self.modelled.searchsorted(j)]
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
            else:  # an entry that is no evidence is still its own interval
                numbers[~gaps, j] = column.read(table.column(j))[0][~gaps]
        if not dates:
            return table.from_numbers(numbers)
        return table.rebuild(dict(enumerate(map(pd.Series, numbers.T))) | dates)

    def blank(self, table: Table, where: np.ndarray) -> Any:
        """A copy of the user's table with gaps in the entries `where`."""
        if self._all_numeric and (numbers := table.numbers()) is not None:
            return table.from_numbers(np.where(where, np.nan, numbers))
        changed = {}
        for j in self.modelled.tolist():
            changed[j] = with_missing(self.columns[j].ticked(table.column(j)), where[:, j])
        return table.rebuild(changed)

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
