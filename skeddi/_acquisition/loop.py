"""Algorithm 1: choose a question for each row, read the answer, and go on until a rule says stop.

Batches and oracles answer every request of this loop. An interview takes its first.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skeddi._acquisition import quotas
from skeddi._acquisition.base import Step
from skeddi._acquisition.rules import Rules
from skeddi._acquisition.state import NEVER, AcquisitionState, Request

# (rows, features) to their values as floats, and whether each is available.
Source = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass
class Loop:
    """The acquisition of a chunk of rows. It writes to `state`, which may hold answers already."""

    rules: Rules
    state: AcquisitionState
    record_gains: bool = True
    paid: np.ndarray | bool = False  # (rows, questions) to be finished first, whatever the rules
    max_steps: int = NEVER - 1
    mixed: bool = False  # a request may ask each of its rows another question

    def run(self, source: Source) -> AcquisitionState:
        state, costs = self.state, self.rules.questions.costs
        for rows, features, question, gains, step in self.requests():
            entries, (values, available) = (rows[:, None], features), source(rows, features)
            state.values[entries], state.unavailable[entries] = values, ~available
            state.step[entries] = np.where(available, step, NEVER)
            if step and (got := available.any(1)).any():
                state.extend(step)
                rows, question = rows[got], np.broadcast_to(question, got.shape)[got]
                state.order[step - 1][rows], state.gain[step - 1][rows] = question, gains[got]
                state.cost[rows] = self.rules.rounded(state.cost[rows] + costs[question])
        return state

    def requests(self) -> Iterator[Request]:
        """The answers to each must be in `state` before the next is taken."""
        state, questions, cache = self.state, self.rules.questions, dict[Any, Any]()
        rows = np.arange(len(state.cost))
        book = self.rules.params.get("applies_if")
        first = [j for j in book.condition_columns if questions.known[j]] if book else []
        for feature in dict.fromkeys([*first, *np.flatnonzero(questions.known)]):
            yield from self._split(Request(rows, np.array([feature]), None, np.zeros(len(rows)), 0))
        unfinished = self.paid & questions.with_any(state.unasked())
        for question in np.flatnonzero(unfinished.any(0)):
            step = self.rules.step(state, rows[unfinished[:, question]], cache)
            yield from self._ask(step, np.full(len(step.rows), question), 0)
        for number in range(1, self.max_steps + 1):
            step = self.rules.step(state, rows, cache)
            # A row whose answer is unavailable asks its next best, for free.
            while len(step.rows) and len((step := self._going_on(step)).rows):
                yield from self._ask(step, self.rules.choose(step), number)
                asked = len(state.order) == number and state.order[-1][step.rows] >= 0
                step = step.subset(np.flatnonzero(~np.broadcast_to(asked, step.rows.shape)))
            if len(state.order) < number:
                return
            rows = np.flatnonzero(state.order[number - 1] >= 0)

    def _going_on(self, step: Step) -> Step:
        step.allowed[:] = True
        if self.rules.params.get("quotas") is not None:
            return quotas.going_on(step, self.rules.checks)
        for check in self.rules.checks:
            if len(step.rows) and (stopping := check.stops(step)).any():
                self.state.stop_reason[step.rows[stopping]] = check.reason
                step = step.subset(~stopping)
        return step

    def _ask(self, step: Step, choice: np.ndarray, number: int) -> Iterator[Request]:
        gains = np.full(len(choice), np.nan)
        if self.record_gains:
            gains = step.gains[np.arange(len(choice)), choice]
        feature = self.rules.questions.only_feature[choice]
        if (plain := self.mixed & (feature >= 0)).any():
            yield Request(
                step.rows[plain], feature[plain, None], choice[plain], gains[plain], number
            )
        for question in np.unique(choice[~plain]).tolist():
            own, features = choice == question, self.rules.questions.features[question]
            yield from self._split(Request(step.rows[own], features, question, gains[own], number))

    def _split(self, request: Request) -> Iterator[Request]:
        """One request for each pattern of entries that the rows still lack."""
        rows, features, question, gains, step = request
        lacking = self.state.unasked((rows[:, None], features))
        if self.rules.params.get("applies_if"):
            lacking = self.rules.askable(self.state, rows)[:, features]
        patterns = lacking[:1] if lacking.all() else np.unique(lacking, axis=0)
        for pattern in patterns[patterns.any(1)]:
            alike = (lacking == pattern).all(1)
            yield Request(rows[alike], features[pattern], question, gains[alike], step)


def acquire_from_table(
    rules: Rules, values: np.ndarray, missing: np.ndarray, options: dict[str, Any]
) -> AcquisitionState:
    """Run the loop, with its `options`, on rows whose answers are already at hand."""

    def source(rows: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return values[rows[:, None], features], ~missing[rows[:, None], features]

    return Loop(rules, AcquisitionState.knowing(values), mixed=True, **options).run(source)
