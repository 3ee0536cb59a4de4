"""Each visit in the light of the subject's others: the table that the second model learns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skeddi._longitudinal.design import Design
from skeddi._longitudinal.persistence import Persistence
from skeddi._longitudinal.process import Process, warp
from skeddi._longitudinal.roles import Role, has_process
from skeddi._longitudinal.visits import Visits

FLOATS_PER_CHUNK = 8_000_000


class Context(NamedTuple):
    """What the other visits say. Arrays are (rows, processes), and NaN where they say nothing."""

    mean: np.ndarray  # warped, like the next three
    level: np.ndarray  # without the traits' offsets, which would give away a hidden constant
    center: np.ndarray  # from which a departure is measured...
    deviation: np.ndarray  # ...and in what unit
    vagueness: np.ndarray  # see `Expectation`
    widening: np.ndarray  # the factor on the deviation for the error in the process's kernel
    is_forecast: np.ndarray  # no later visit has the column, or none may be used
    shares: np.ndarray  # (rows, the levels of each category in turn)

    def take(self, rows: np.ndarray | slice) -> "Context":
        return Context(*(field[rows] for field in self))


@dataclass(frozen=True)
class Dynamics:
    """All that is known about time. Values are (visits, columns), with constants carried."""

    roles: np.ndarray
    n_levels: list[int]
    ahead: bool  # later visits may be used
    anchored: bool  # see `forecasts.py`. A model of format 2 is not
    design: Design
    processes: list[Process]  # of each of `series`
    persistence: list[Persistence]  # of each of `categories`

    @cached_property
    def series(self) -> np.ndarray:
        """The columns that have a process."""
        return np.flatnonzero(has_process(self.roles))

    @cached_property
    def is_smooth(self) -> np.ndarray:
        """(processes,)"""
        return np.asarray(self.roles[self.series] == Role.SMOOTH)

    @cached_property
    def floors(self) -> np.ndarray:
        """(processes,)"""
        return np.array([process.floor for process in self.processes])

    @cached_property
    def categories(self) -> dict[int, slice]:
        """Each one's place in a context's `shares`."""
        columns = np.flatnonzero(self.roles == Role.CATEGORY).tolist()
        ends = np.cumsum([self.n_levels[j] for j in columns]).tolist()
        return {j: slice(end - self.n_levels[j], end) for j, end in zip(columns, ends, strict=True)}

    @property
    def chunk_rows(self) -> int:
        return max(1, FLOATS_PER_CHUNK // (200 + 20 * len(self.series) + 2 * sum(self.n_levels)))

    def context(
        self,
        visits: Visits,
        values: np.ndarray,
        *,
        strictly: bool = False,
        trends: list[np.ndarray] | None = None,
    ) -> Context:
        """Every visit's, from the subject's other visits. See `Design.terms` for `strictly`.

        `trends` are (subjects, terms) coefficients, in place of each process's own.
        """
        numbers = np.empty((len(Context._fields) - 2, len(visits), len(self.series)))
        is_forecast = np.empty(numbers.shape[1:], bool)
        shares = np.empty((len(visits), sum(self.n_levels[j] for j in self.categories)))
        for rows, own in visits.chunks(self.chunk_rows):
            terms = self.design.terms(own, values[rows], strictly=strictly)
            x = values[rows, self.series]
            before, after = own.neighbours(~np.isnan(x), ahead=self.ahead)
            n_lags = np.minimum(before.distance, after.distance) / self.design.lag
            is_forecast[rows] = (after.visit < 0) & (before.distance > 0)  # 0 without times
            for k, process in enumerate(self.processes):
                if trends is not None:
                    process = replace(process, trend=trends[k][visits.subject[rows]])
                found = process.expectation(terms, x[:, k], ahead=self.ahead)
                level = found.mean - found.offset
                widening = process.widening(n_lags[:, k])
                parts = found.mean, level, level, found.deviation, found.vagueness, widening
                numbers[:, rows, k] = np.where(np.isinf(n_lags[:, k]), np.nan, parts)
            for (j, place), chain in zip(self.categories.items(), self.persistence, strict=True):
                shares[rows, place] = chain.expectation(own, values[rows, j], ahead=self.ahead)
        return Context._make([*numbers, is_forecast, shares])

    def warped(self, values: np.ndarray) -> np.ndarray:
        return warp(values[:, self.series], self.floors)

    def table(self, values: np.ndarray, context: Context) -> np.ndarray:
        """The columns, the smooth ones as standardised departures; and then the context."""
        smooth = self.is_smooth
        departures = (self.warped(values) - context.center) / context.deviation
        own = values.copy()
        own[:, self.series[smooth]] = departures[:, smooth]
        vagueness = context.vagueness[:, ~smooth]
        if self.anchored:  # a model of format 2 was trained without this
            vagueness = vagueness.round(9)  # or rounding errors would tell a row's position
        parts = [own, context.level, vagueness]
        if self._has_mean_vagueness:
            parts.append(np.ma.masked_invalid(context.vagueness[:, smooth]).mean(1).filled(np.nan))
        for shares in (context.shares[:, place] for place in self.categories.values()):
            parts.append(np.where(np.isnan(shares[:, 0]), np.nan, shares.argmax(1)))
        return np.column_stack(parts)

    @property
    def _has_mean_vagueness(self) -> bool:
        """Only in format 2. It tells who is about to leave, which a departure must not follow."""
        return bool(self.is_smooth.any()) and not self.anchored

    @property
    def table_levels(self) -> list[int]:
        n_numbers = len(self.series) + int((~self.is_smooth).sum()) + self._has_mean_vagueness
        return self.n_levels + [0] * n_numbers + [self.n_levels[j] for j in self.categories]

    def informed(self, context: Context) -> np.ndarray:
        """(rows, columns): the entries of which other visits say something."""
        firsts = [place.start for place in self.categories.values()]
        known = ~np.isnan(np.c_[context.mean, context.shares[:, firsts]])
        informed = known.any(1, keepdims=True).repeat(len(self.roles), 1)
        informed[:, [*self.series, *self.categories]] = known
        return np.asarray(informed)
