"""What a rule is, and the values that the rules leave open.

Columns are positions among the modelled ones, and a level is its position among the column's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skeddi._table.columns import Column

PRECISION = 2e-7  # values this close, in proportion, are equal: a table may be in float32

Finish = Callable[[int, np.ndarray], np.ndarray]  # a column's values, as its type can hold them


def nearest(options: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The position of each value's nearest among sorted `options`."""
    return np.searchsorted((options[1:] + options[:-1]) / 2, x)


def position(options: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The position of each value among sorted `options`, or -1."""
    found = nearest(options, x)
    return np.where(abs(options[found] - x) <= PRECISION * abs(x) * (x % 1 != 0), found, -1)


@dataclass
class Domain:
    """What each entry of some rows may still be. Arrays are (rows, columns) unless marked.

    A rule that would leave an entry nothing is not obeyed there, and marks it in `conflicts`.
    """

    values: np.ndarray  # NaN where it is not settled, and where it does not apply
    open: np.ndarray  # a gap that is still to be filled
    absent: np.ndarray  # a gap that does not apply
    present: np.ndarray  # an entry that is known to apply
    lower: np.ndarray
    upper: np.ndarray
    slack: np.ndarray  # how far rounding may put a computed value from the true one
    options: dict[int, np.ndarray]  # the sorted values of some columns that have few
    allowed: dict[int, np.ndarray]  # for each of those, (rows, options)
    conflicts: np.ndarray
    changed: set[int]  # the columns whose rules must be checked again

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        gaps: np.ndarray,
        limits: np.ndarray,
        options: dict[int, np.ndarray],
    ) -> Self:
        """Before any rule is applied. `limits` are (rows, columns, 2), for the gaps."""
        lower, upper = (
            np.where(np.isnan(values), np.where(gaps, limits[..., k], end), values)
            for k, end in enumerate((-np.inf, np.inf))
        )
        allowed = {}
        for j, own in options.items():
            inside = (own >= lower[:, j, None]) & (own <= upper[:, j, None])
            known = position(own, values[:, j])[:, None] == np.arange(len(own))
            allowed[j] = np.where(gaps[:, j, None], inside, known)
        entries = values.copy(), gaps.copy(), np.zeros_like(gaps), ~gaps
        return cls(
            *entries,
            lower,
            upper,
            np.zeros(values.shape),
            options,
            allowed,
            np.zeros_like(gaps),
            set(range(values.shape[1])),
        )

    @property
    def broken(self) -> np.ndarray:
        """The rows that cannot obey every rule."""
        return np.asarray((self.conflicts & ~self.absent).any(1))

    def settle(self, column: int, rows: np.ndarray, x: np.ndarray, finish: Finish) -> None:
        final = finish(column, x)
        self.conflicts[rows, column] |= abs(final - x) > 1.01 * self.slack[rows, column] + 1e-11 * (
            1 + abs(x)
        )
        self.values[rows, column] = self.lower[rows, column] = self.upper[rows, column] = final
        self.open[rows, column], self.present[rows, column] = False, True
        if column in self.options:
            own = position(self.options[column], self.values[rows, column])
            self.allowed[column][rows] = own[:, None] == np.arange(len(self.options[column]))
        self.changed.add(column)

    def drop(self, column: int, rows: np.ndarray) -> None:
        """The gaps among these entries do not apply."""
        if (rows := rows & self.open[:, column]).any():
            self.open[rows, column], self.absent[rows, column] = False, True
            self.lower[rows, column], self.upper[rows, column] = -np.inf, np.inf
            self.changed.add(column)

    def narrow(
        self, column: int, lower: np.ndarray, upper: np.ndarray, slack: np.ndarray | float = 0
    ) -> None:
        """NaN is no bound. Bounds that miss by no more than `slack` break nothing."""
        low, high, gaps = self.lower[:, column], self.upper[:, column], self.open[:, column]
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
        with np.errstate(invalid="ignore"):
            margin = slack + 1e-11 * np.nan_to_num(abs(lower.clip(low, high)), posinf=0)
            self.conflicts[:, column] |= gaps & ((lower > high + margin) | (upper < low - margin))
        new_low, new_high = lower.clip(low, high), upper.clip(low, high)
        new_high = np.maximum(new_low, new_high)
        moved = (
            gaps & ((new_low > low) | (new_high < high)) & (new_low < np.inf) & (new_high > -np.inf)
        )
        if moved.any():
            low[moved], high[moved] = new_low[moved], new_high[moved]
            self.slack[moved, column] = np.broadcast_to(slack, len(low))[moved]
            self.changed.add(column)
            if column in self.options:
                options, ends = self.options[column], (low[:, None], high[:, None])
                margin = self.slack[:, column, None] + PRECISION * abs(options) * (options % 1 != 0)
                self.allow(column, abs(options - options.clip(*ends)) <= margin, moved)

    def allow(self, column: int, allowed: np.ndarray, rows: np.ndarray) -> None:
        """Keep, in the marked `rows`, only the `allowed` options."""
        before = self.allowed[column]
        rows = rows & self.open[:, column] & before.any(1)  # a gap with no option takes a new value
        after, options = before & allowed, self.options[column]
        self.conflicts[:, column] |= rows & ~after.any(1)
        if (rows := rows & after.any(1) & (after != before).any(1)).any():
            before[rows] = after = after[rows]
            self.lower[rows, column] = options[after.argmax(1)]
            self.upper[rows, column] = options[-1 - after[:, ::-1].argmax(1)]
            self.changed.add(column)


@dataclass(frozen=True, eq=False)
class Rule(ABC):
    """The fields are stored. The last of the `columns` is the one that the others lead to."""

    columns: np.ndarray

    def options(self) -> dict[int, np.ndarray]:
        """The columns that it takes to have few values, and those values."""
        return {}

    def binds(self, domain: Domain, column: int) -> np.ndarray | bool:
        """The rows in which a gap must take one of the column's `options`."""
        return column in self.options()

    def release(self, domain: Domain) -> None:
        """Take all options from the gaps that the observed values show to hold a new value."""
        return

    @abstractmethod
    def restrict(self, domain: Domain) -> None:
        """Rule out the values that cannot be part of a row that obeys it."""

    def breaks(self, values: np.ndarray) -> np.ndarray:
        """The rows in which the last column is not what it makes of the others."""
        column, gaps = self.columns[-1], np.zeros(values.shape, bool)
        gaps[:, column], x = True, values[:, column]
        limits = np.array([-np.inf, np.inf])
        self.restrict(
            domain := Domain.of(np.where(gaps, np.nan, values), gaps, limits, self.options())
        )
        margin = 2 * domain.slack[:, column] + PRECISION * abs(x)
        outside = (x < domain.lower[:, column] - margin) | (x > domain.upper[:, column] + margin)
        return np.asarray(outside | (domain.absent[:, column] & ~np.isnan(x)))

    def n_tested(self, values: np.ndarray) -> int:
        """How many of these rows, which have all its columns, put it to the test."""
        return len(values)

    def snap(self, domain: Domain, column: int, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The nearest values that it allows, where those are not one interval."""
        return x

    @abstractmethod
    def describe(self, columns: Sequence[Column]) -> str: ...


def shown(column: Column, values: Sequence[float] | np.ndarray) -> list[str]:
    entries = column.decode(np.asarray(values, float)).tolist()
    return [
        f"{e:.10g}" if isinstance(e, float) else repr(e) if isinstance(e, str) else str(e)
        for e in entries
    ]
