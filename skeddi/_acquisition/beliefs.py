"""What the selector believes about each target, and what is at stake in it."""

from typing import NamedTuple

import numpy as np

from skeddi._acquisition.base import Step
from skeddi._acquisition.risk import Risk


class Belief(NamedTuple):
    risk: Risk
    p: np.ndarray  # (rows, classes), or (rows, bins) for a number


def beliefs_at(step: Step) -> list[Belief]:
    """One for each target. It needs the parameter `risks`, with one `Risk` a target."""
    risks = step.params["risks"]
    ends = np.cumsum([risk.n_classes for risk in risks])
    by_target = np.split(step.once(_probabilities), ends[:-1], axis=1)
    return [Belief(risk, p) for risk, p in zip(risks, by_target, strict=True)]


def _probabilities(step: Step) -> np.ndarray:
    """The targets side by side, since a step keeps one array for each function."""
    policy = step.policy
    return np.hstack(policy.predictor.probabilities(policy.network, step.values))
