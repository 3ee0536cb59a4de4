"""The rules of a table applied to rows: what they leave open, and in what order to settle it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skeddi._model.joint import JointModel
from skeddi._table.columns import Column
from skeddi._table.rules.base import Domain
from skeddi._table.rules.book import RuleBook
from skeddi._table.rules.formulas import Product, Sum, solved
from skeddi._table.rules.lookups import Bands, Lookup
from skeddi._table.schema import Schema

FACTOR_REACH = (
    1.5  # how far a product's columns go past their observed range, where they can choose
)


@dataclass(frozen=True)
class Settler:
    """Methods take (rows, columns) floats, and their gaps: an entry that is no evidence is none."""

    schema: Schema
    model: JointModel
    rules: RuleBook
    drawn: bool = False

    @cached_property
    def columns(self) -> list[Column]:
        return self.schema.modelled_columns

    @cached_property
    def limits(self) -> np.ndarray:
        """(columns, 2). A factor near 0 would meet a product with a wild value of another."""
        limits, marginals = (
            self.model.support.limits.cpu().numpy().copy(),
            self.model.layout.marginals,
        )
        for j in {
            j for rule in self.rules.rules if isinstance(rule, Product) for j in rule.columns
        }:
            if marginals.lowest[j] >= 0 and not np.isfinite(self.schema.bounds[j]).any():
                usual = marginals.lowest[j] / FACTOR_REACH, marginals.highest[j] * FACTOR_REACH
                limits[j] = limits[j].clip(*usual)
        return np.asarray(limits)

    @cached_property
    def order(self) -> list[int]:
        """The conditions, then the model's order, in which the columns of rules trade places."""
        conditions = self.rules.condition_columns
        ruled = self.rules.columns - {*conditions}
        in_turn = iter(sorted(ruled, key=self._lateness))
        usual = self.model.calibration.draw_position.argsort(descending=True).tolist()
        return [
            *conditions,
            *(next(in_turn) if j in ruled else j for j in usual if j not in conditions),
        ]

    def _lateness(self, column: int) -> tuple[bool, int, bool, bool, float]:
        """Last comes the column that can best take whatever value the others leave.

        An implication's result follows its key: a mean of 0.1 hours would rule out having no job.
        """
        looked_up = computed = False
        for rule in self.rules.rules:
            computed |= isinstance(rule, Sum) and column == rule.columns[-1]
            if isinstance(rule, Lookup | Bands):
                # Of two columns of levels, the coarser is the easier to get right.
                coarse_first = all(self.columns[j].levels for j in rule.columns)
                looked_up |= column == rule.columns[0 if coarse_first else 1]
        return (
            looked_up,
            self.rules.depths[column],
            self._is_smooth(column),
            computed,
            self.model.layout.marginals.scale[column],
        )

    def _is_smooth(self, column: int) -> bool:
        return not (
            self.columns[column].whole
            or self.columns[column].levels
            or column in self.rules.options
        )

    def _finish(self, column: int, x: np.ndarray) -> np.ndarray:
        return self.columns[column].finish(x, drawn=self.drawn)

    def propagate(self, domain: Domain) -> None:
        self.rules.propagate(domain, self._finish)

    def start(self, values: np.ndarray, gaps: np.ndarray, *, loosely: bool = False) -> Domain:
        """What the observed entries leave open. A rule outranks a limit that nobody declared."""

        def within(loose: np.ndarray) -> Domain:
            ordered = self.model.layout.marginals.ordered[:, None]
            limits = np.where(loose[:, None, None] & ordered, self.schema.bounds, self.limits)
            domain = Domain.of(values, gaps, limits, self.rules.options)
            for rule in self.rules.rules:
                if not self.columns[rule.columns[0]].levels:  # a level cannot be made up
                    rule.release(domain)
            self.propagate(domain)
            return domain

        domain = within(np.full(len(values), loosely))
        return within(domain.broken) if domain.broken.any() and not loosely else domain

    def widest(self, values: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, columns) lowest and highest values, however the formulas were rounded.

        Those are what all the rules leave in a blank row, and the exact ones in these rows.
        """
        exact = [rule for rule in self.rules.rules if not isinstance(rule, Sum)]
        own = replace(self, rules=RuleBook(exact)).start(values, gaps)
        blank = np.full((1, values.shape[1]), np.nan)
        any_row = self.start(blank, np.isnan(blank))
        return np.maximum(own.lower, any_row.lower), np.minimum(own.upper, any_row.upper)

    def settle(self, domain: Domain, column: int, rows: np.ndarray, x: np.ndarray) -> None:
        """At the nearest values to `x` that the rules allow."""
        ends = domain.lower[rows, column], domain.upper[rows, column]
        x = self.columns[column].finish(x, drawn=self.drawn, within=ends)
        for rule in self.rules.rules:
            x = rule.snap(domain, column, rows, x)
        domain.settle(column, rows, x, self._finish)
        self.propagate(domain)

    def solve(self, domain: Domain, near: np.ndarray) -> None:
        """Settle the formulas' columns together, since bounds miss where a sum meets a product."""
        formulas = [rule for rule in self.rules.rules if isinstance(rule, Sum)]
        found = solved(formulas, near, domain.open, self.model.layout.marginals.scale)
        for j in (j for j in self.order if any(j in formula.columns for formula in formulas)):
            usable = (
                domain.open[:, j] & np.isfinite(found[:, j]) & ~self.rules.undecided(domain)[:, j]
            )
            self.settle(domain, j, rows := np.flatnonzero(usable), found[rows, j])
