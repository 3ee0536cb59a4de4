"""Which questions are allowed."""

import numpy as np

from skeddi._acquisition.base import Constraint, Step
from skeddi._acquisition.state import NEVER, AcquisitionState
from skeddi._table.rules.book import RuleBook

TOLERANCE = 1e-12  # lets three costs of 0.1 fit a budget of 0.3


def askable(state: AcquisitionState, rows: np.ndarray, applies_if: RuleBook | None) -> np.ndarray:
    """The (rows, features) that are unasked, and not known to be outside `applies_if`."""
    unasked = state.unasked(rows)
    if applies_if is None:
        return unasked
    inapplicable = applies_if.inapplicable(state.values[rows], state.step[rows] != NEVER)
    return np.asarray(unasked & ~inapplicable)


class Unasked(Constraint):
    """Questions with a feature that is neither acquired nor unavailable."""

    def allows(self, step: Step) -> np.ndarray:
        return self.policy.questions.with_any(step.state.unasked(step.rows))


class Applicable(Constraint):
    """Questions with an unasked feature that the answers so far have not ruled out."""

    parameter, barred = "applies_if", "not applicable"

    def allows(self, step: Step) -> np.ndarray:
        return self.policy.questions.with_any(askable(step.state, step.rows, self.setting))


class Affordable(Constraint):
    parameter = reason = "budget"

    def allows(self, step: Step) -> np.ndarray:
        return step.prices <= self.setting * (1 + TOLERANCE) - step.spent[:, None]


class Reachable(Constraint):
    """Questions whose unmet prerequisites are all allowed. So it follows those above."""

    parameter = "requires"

    def allows(self, step: Step) -> np.ndarray:
        allowed = np.ones_like(step.allowed)
        for question, unmet in step.unmet.items():
            allowed[:, question] = ~(unmet & ~step.allowed).any(1)
        return allowed
