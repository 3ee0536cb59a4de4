"""Each row's few questions with the best gain for their price."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skeddi._acquisition.base import Step


@dataclass(frozen=True)
class Shortlist:
    """Every row lists as many. One with too few allowed questions is filled up with others."""

    questions: np.ndarray  # (rows, listed), the best first
    allowed: np.ndarray  # (rows, listed)

    @classmethod
    def of(cls, step: Step, size: int) -> Self:
        rates = np.where(step.allowed, step.rates, -1)
        questions = np.argsort(-rates, 1, kind="stable")[:, :size]
        return cls(questions, np.take_along_axis(step.allowed, questions, 1))

    def take(self, by_question: np.ndarray) -> np.ndarray:
        """From (rows, questions) to (rows, listed)."""
        return np.take_along_axis(by_question, self.questions, 1)
