"""What the selector believes about each target, and what is at stake in it."""

from typing import NamedTuple

import numpy as np

from skeddi._acquisition.base import Step
from skeddi._acquisition.risk import Risk, SquaredRisk


class Belief(NamedTuple):
    risk: Risk
    p: np.ndarray  # (rows, classes), or for a number (rows, 1), its variance


def beliefs_at(step: Step) -> list[Belief]:
    """One for each target. It needs the parameter `risks`, with one `Risk` a target."""
    risks = step.params["risks"]
    ends = np.cumsum([risk.n_classes for risk in risks])
    by_target = np.split(step.once(_probabilities), ends[:-1], axis=1)
    return [Belief(risk, p) for risk, p in zip(risks, by_target, strict=True)]


def _probabilities(step: Step) -> np.ndarray:
    """The targets side by side, since a step keeps one array for each function."""
    policy = step.policy
    if isinstance(step.params["risks"][0], SquaredRisk):
        return policy.deviations(step.values) ** 2
    return np.hstack(policy.predictor.probabilities(policy.network, step.values))
