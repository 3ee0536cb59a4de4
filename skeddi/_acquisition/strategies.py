"""The acquisition functions that `strategy` chooses between."""

import numpy as np

from skeddi._acquisition.base import AcquisitionFunction, Step
from skeddi._acquisition.decision import appraisal


class Adaptive(AcquisitionFunction):
    """The best gain per cost, among the questions that reach `min_gain`.

    With `error_costs`, only what bears on the decision counts.
    """

    def score(self, step: Step) -> np.ndarray:
        decides, least = self.params.get("error_costs") is not None, self.params.get("min_gain")
        scores = appraisal(step).rank if decides else step.rates
        return np.where(step.promise >= least, scores, -1) if least else scores


class Static(AcquisitionFunction):
    def score(self, step: Step) -> np.ndarray:
        return np.broadcast_to(-np.argsort(self.policy.static_order), step.allowed.shape)


class Random(AcquisitionFunction):
    """A hash of a row's answers, so it depends neither on the batch nor on unasked entries."""

    def score(self, step: Step) -> np.ndarray:
        values, n_questions = step.values, len(self.policy.questions)
        seed = np.uint64(self.policy.seed + 2**32 * self.params.get("shuffle", 0))
        keys = _mix(np.arange(1, max(n_questions, values.shape[1]) + 1, dtype=np.uint64) + seed)
        known = ~np.isnan(values)
        bits = (np.where(known, values, 0.0) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        state = (_mix(bits ^ keys[: values.shape[1]]) * known).sum(1, dtype=np.uint64)
        return _mix(state[:, None] + keys[:n_questions]).astype(float)


def _mix(x: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser: a fixed hash, unlike the stream of a seeded generator."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))
