"""Structural zeros: where one column has certain values, another is held to certain values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skeddi._table.columns import Column
from skeddi._table.rules.base import PRECISION, Domain, Rule, position, shown

MAX_SHOWN = 6  # values in a description, which should fit on a line


def _tolerance(x: float) -> float:
    """As in `position`: whole numbers are compared exactly."""
    return PRECISION * abs(x) * (x % 1 != 0)


def _either(column: Column, values: np.ndarray) -> str:
    return " or ".join(shown(column, values[:MAX_SHOWN])) + " or ..." * (len(values) > MAX_SHOWN)


@dataclass(frozen=True)
class Listed:
    """Some of the `options` of a column that has few."""

    column: int
    options: np.ndarray
    listed: np.ndarray

    def holds(self, x: np.ndarray) -> np.ndarray:
        return position(self.listed, x) >= 0

    def _marked(self, domain: Domain) -> np.ndarray:
        return self.holds(domain.options[self.column])

    def _only(self, domain: Domain, marked: np.ndarray) -> np.ndarray:
        allowed = domain.allowed[self.column]
        known = allowed.any(1) & ~domain.absent[:, self.column]
        return np.asarray(known & ~allowed[:, ~marked].any(1))

    def certain(self, domain: Domain) -> np.ndarray:
        return self._only(domain, self._marked(domain))

    def impossible(self, domain: Domain) -> np.ndarray:
        return self._only(domain, ~self._marked(domain))

    def require(self, domain: Domain, rows: np.ndarray) -> None:
        domain.allow(self.column, self._marked(domain), rows)

    def forbid(self, domain: Domain, rows: np.ndarray) -> None:
        domain.allow(self.column, ~self._marked(domain), rows)

    @cached_property
    def splits_the_others(self) -> bool:
        """Whether a listed option lies between two others, so that no bounds can forbid it."""
        others = np.flatnonzero(~self.holds(self.options))
        return bool((np.diff(others) > 1).any())

    def describe(self, column: Column) -> str:
        others = np.setdiff1d(self.options, self.listed)
        if column.levels and len(others) < len(self.listed):
            return f"{column.name} is not {_either(column, others)}"
        return f"{column.name} is {_either(column, self.listed)}"


@dataclass(frozen=True)
class Tail:
    """The values from `edge` outwards. The nearest that was seen outside of them is `neighbour`."""

    column: int
    edge: float
    neighbour: float

    @property
    def is_lower(self) -> bool:
        return self.edge < self.neighbour

    def holds(self, x: np.ndarray) -> np.ndarray:
        if self.is_lower:
            return x <= self.edge + _tolerance(self.edge)
        return x >= self.edge - _tolerance(self.edge)

    def certain(self, domain: Domain) -> np.ndarray:
        innermost = domain.upper if self.is_lower else domain.lower
        return self.holds(innermost[:, self.column])

    def forbid(self, domain: Domain, rows: np.ndarray) -> None:
        """Up to the neighbour, or as near to it as the other rules allow outside of the tail."""
        nearest = np.clip(
            self.neighbour, domain.lower[:, self.column], domain.upper[:, self.column]
        )
        bound = np.where(self.holds(nearest), self.neighbour, nearest)
        bound[~rows] = np.nan
        none = np.full(len(rows), np.nan)
        if self.is_lower:
            domain.narrow(self.column, bound, none)
        else:
            domain.narrow(self.column, none, bound)

    def describe(self, column: Column) -> str:
        side = "at most" if self.is_lower else "at least"
        return f"{column.name} is {side} {shown(column, [self.edge])[0]}"


@dataclass(frozen=True)
class Exactly:
    """One value of an ordered column."""

    column: int
    value: float

    def holds(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(abs(x - self.value) <= _tolerance(self.value))

    def impossible(self, domain: Domain) -> np.ndarray:
        nearest = np.clip(self.value, domain.lower[:, self.column], domain.upper[:, self.column])
        return ~self.holds(nearest)

    def require(self, domain: Domain, rows: np.ndarray) -> None:
        bound = np.where(rows, self.value, np.nan)
        domain.narrow(self.column, bound, bound)

    def describe(self, column: Column) -> str:
        return f"{column.name} is {shown(column, [self.value])[0]}"


@dataclass(frozen=True, eq=False)
class Implication(Rule):
    """Where the first column meets a `condition`, the second meets a `consequence`.

    So where the second does not, neither does the first. A column that has options has some of
    them listed in its values. Otherwise the key's values are the two fields of a `Tail`, and the
    result has one value.
    """

    key_options: np.ndarray
    key_values: np.ndarray
    result_options: np.ndarray
    result_values: np.ndarray

    @cached_property
    def condition(self) -> Listed | Tail:
        key = int(self.columns[0])
        if len(self.key_options):
            return Listed(key, self.key_options, self.key_values)
        edge, neighbour = self.key_values.tolist()
        return Tail(key, edge, neighbour)

    @cached_property
    def consequence(self) -> Listed | Exactly:
        result = int(self.columns[1])
        if len(self.result_options):
            return Listed(result, self.result_options, self.result_values)
        return Exactly(result, self.result_values.item())

    def options(self) -> dict[int, np.ndarray]:
        parts = (self.condition, self.consequence)
        return {part.column: part.options for part in parts if isinstance(part, Listed)}

    def binds(self, domain: Domain, column: int) -> np.ndarray | bool:
        """A numeric key is filled with its mean, unless that might be a forbidden value."""
        condition = self.condition
        if column == condition.column and isinstance(condition, Listed):
            return condition.splits_the_others and self.consequence.impossible(domain)
        return False

    def restrict(self, domain: Domain) -> None:
        self.consequence.require(domain, self.condition.certain(domain))
        self.condition.forbid(domain, self.consequence.impossible(domain))

    def sides(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that meet the condition, and those that do not meet the consequence."""
        key, result = values[:, self.columns].T
        return self.condition.holds(key), ~self.consequence.holds(result)

    def breaks(self, values: np.ndarray) -> np.ndarray:
        inside, excluded = self.sides(values)
        return np.asarray(inside & excluded)

    def n_tested(self, values: np.ndarray) -> int:
        return min(int(side.sum()) for side in self.sides(values))

    def describe(self, columns: Sequence[Column]) -> str:
        key, result = (columns[j] for j in self.columns)
        return f"where {self.condition.describe(key)}, {self.consequence.describe(result)}"
