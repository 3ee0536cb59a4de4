"""A grown flowchart, and how rows pass through it.

In `values`, NaN is no answer, and `UNASKED` is one that is still to come. A row ends at a leaf, or
at a question that it has no way past. Every node has an estimate, for the rows that reach it.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skeddi._select.answers import AnswerForm
from skeddi._table.columns import Column, find_missing
from skeddi._table.containers import Table
from skeddi._table.error_costs import ErrorCosts
from skeddi._table.questions import Questions
from skeddi._table.schema import Schema

UNASKED, COVERAGE, MAX_DEPTH = np.inf, 0.9, 100


@dataclass(frozen=True)
class Split:
    """An answer takes `first` if it is in `levels` or at most `threshold`, or neither is set."""

    feature: int
    threshold: float | None
    levels: tuple[int, ...] | None
    first: int
    second: int | None
    no_answer: int | None  # None ends at this node

    def takes_first(self, x: np.ndarray) -> np.ndarray:
        if self.levels is not None:
            return np.isin(x, self.levels)
        return np.isfinite(x) if self.threshold is None else x <= self.threshold

    @property
    def children(self) -> list[int]:
        return [
            k for k in dict.fromkeys((self.first, self.second, self.no_answer)) if k is not None
        ]


@dataclass(frozen=True)
class Node:
    rows: int  # real training rows that reach it
    estimate: tuple[float, ...]  # class probabilities; or the mean, deviation, lower and upper end
    split: Split | None = None
    unsupported: bool = False  # under a guarantee: no real row with such gaps ended here


@dataclass(frozen=True)
class Guarantee:
    """What `RuleOut` certified. A node rules out if its risk is under `threshold`."""

    positive: int  # a position in the two classes
    threshold: float
    sensitivity: float
    confidence: float


@dataclass(frozen=True)
class Chart:
    """The root is node 0, and a child comes after its parent."""

    schema: Schema
    questions: Questions
    forms: dict[int, AnswerForm]  # by feature; at least of those that are `asked`
    target_names: list[Hashable]
    classes: list[np.ndarray]
    error_costs: ErrorCosts | None
    nodes: list[Node]
    horizon: float | None = None
    guarantee: Guarantee | None = None

    @cached_property
    def estimates(self) -> np.ndarray:
        return np.array([node.estimate for node in self.nodes])

    @property
    def actions(self) -> np.ndarray | None:
        """None where a decision is a class or a number."""
        return self.error_costs.actions[0] if self.error_costs else None

    @property
    def choices(self) -> np.ndarray:
        return self.classes[0] if self.actions is None else self.actions

    @property
    def condition(self) -> int | None:
        """The class whose risk every ending states: the one to rule out, or the event."""
        if self.guarantee:
            return self.guarantee.positive
        return None if self.horizon is None else int(self.classes[0].tolist().index(True))

    @cached_property
    def decisions(self) -> np.ndarray:
        """Each node's position in `choices`, or its mean."""
        if not self.classes:
            return self.estimates[:, 0]
        if self.guarantee:
            positive = self.guarantee.positive
            flagged = self.estimates[:, positive] >= self.guarantee.threshold
            flagged |= [node.unsupported for node in self.nodes]
            return np.where(flagged, positive, 1 - positive)
        risks = self.estimates @ self.error_costs[0] if self.error_costs else -self.estimates
        return np.asarray(risks.argmin(1))

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.choices[self.decisions] if self.classes else self.decisions

    @cached_property
    def answered(self) -> list[frozenset[int]]:
        """For each node, the features of which every row that reaches it has a value."""
        found = [frozenset[int]()] * len(self.nodes)
        for k, node in enumerate(self.nodes):
            if split := node.split:
                for child in split.children:
                    known = set() if child == split.no_answer else {split.feature}
                    found[child] = found[k] | known
        return found

    @cached_property
    def asked(self) -> frozenset[int]:
        """The features that are split on, and those that are bought with them."""
        questions = self.questions
        found = {node.split.feature for node in self.nodes if node.split}
        bought = {questions.of_feature[f] for f in found if not questions.known[f]}
        return frozenset(found.union(*(questions.features[q].tolist() for q in bought)))

    def without_unasked(self) -> "Chart":
        """The same chart, knowing only the name and kind of each column that it never asks."""
        kept = {int(self.schema.modelled[feature]) for feature in self.asked}
        columns = tuple(
            column if j in kept else Column(column.name, column.kind)
            for j, column in enumerate(self.schema.columns)
        )
        forms = {feature: self.forms[feature] for feature in sorted(self.asked)}
        return replace(self, schema=Schema(columns, self.schema.named), forms=forms)

    def read(self, table: Table, feature: int) -> np.ndarray:
        """A feature's values. Of one without a form, only the gaps are read: the rest are 0."""
        entries = table.column(int(self.schema.modelled[feature]))
        if feature in self.forms:
            return self.forms[feature].column.encode(entries)[0]
        return np.where(find_missing(entries), np.nan, 0)

    def visits(self, column: Callable[[int], np.ndarray], n_rows: int) -> Iterator[tuple[int, Any]]:
        """Each node that some rows reach, with those rows. `column` gives a feature's values."""
        waiting = [(0, np.arange(n_rows))]
        while waiting:
            k, rows = waiting.pop()
            yield k, rows
            if (split := self.nodes[k].split) is None:
                continue
            x = column(split.feature).take(rows)
            first, blank = split.takes_first(x), np.isnan(x)
            ways = {split.second: np.isfinite(x) & ~first, split.first: first}
            ways[split.no_answer] = ways.get(split.no_answer, False) | blank
            waiting += [(c, rows[way]) for c, way in ways.items() if c is not None and way.any()]

    def ends(self, column: Callable[[int], np.ndarray], n_rows: int) -> np.ndarray:
        """The node at which each row ends."""
        ends = np.zeros(n_rows, int)
        for k, rows in self.visits(column, n_rows):
            ends[rows] = k
        return ends

    def ends_of(self, values: np.ndarray) -> np.ndarray:
        return self.ends(lambda feature: values[:, feature], len(values))

    def predict(self, values: np.ndarray, error_costs: Any = None) -> np.ndarray:
        return np.asarray(self.predictions[self.ends_of(values)])

    def predict_proba(self, values: np.ndarray) -> np.ndarray:
        if not self.classes:
            raise AttributeError("A regression has no class probabilities. Use predict_interval.")
        return np.asarray(self.estimates[self.ends_of(values)])

    def decide(self, values: np.ndarray, error_costs: Any = None) -> tuple[np.ndarray, np.ndarray]:
        ends = self.ends_of(values)[:, None]
        if self.actions is not None:
            return self.decisions[ends], np.full(ends.shape, np.nan)
        return self.decisions[ends], self.estimates[ends, self.decisions[ends]]

    def deviations(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.estimates[self.ends_of(values), 1:2])

    def predict_interval(self, values: np.ndarray, coverage: float) -> tuple[Any, Any]:
        if self.classes:
            raise AttributeError("A classification has no intervals. Use predict_proba.")
        if coverage != COVERAGE:
            raise ValueError(f"A flowchart has only {COVERAGE:.0%} intervals; got {coverage!r}.")
        lower, upper = self.estimates[self.ends_of(values), 2:].T
        return lower, upper
