"""When a row is done."""

import numpy as np

from skeddi._acquisition.base import Step, StoppingRule
from skeddi._acquisition.decision import appraisal


class Confident(StoppingRule):
    parameter = reason = "confidence"
    first = True

    def _confidence(self, step: Step) -> np.ndarray:
        return self.policy.predictor.confidence(self.policy.network, step.values)

    def stops(self, step: Step) -> np.ndarray:
        return step.once(self._confidence) >= self.setting


class Precise(StoppingRule):
    parameter = reason = "max_std"
    first = True

    def _deviations(self, step: Step) -> np.ndarray:
        return self.policy.deviations(step.values)

    def stops(self, step: Step) -> np.ndarray:
        return np.asarray((step.once(self._deviations) <= self.setting).all(1))


class MinGain(StoppingRule):
    parameter = reason = "min_gain"

    def stops(self, step: Step) -> np.ndarray:
        return np.asarray(~(step.allowed & (step.promise >= self.setting)).any(1))


class Settled(StoppingRule):
    """Measuring on is expected to cost more than it saves."""

    parameter, reason = "error_costs", "settled"

    def stops(self, step: Step) -> np.ndarray:
        profitable = appraisal(step).profit > 0
        return np.asarray(~(step.allowed & (profitable | (step.prices == 0))).any(1))


class Rationed(StoppingRule):
    """Other rows need the money more. `spending.py` finds the level that meets `mean_budget`."""

    parameter, reason = "min_urgency", "mean_budget"
    N_LEVELS = 2400

    def level(self, step: Step) -> np.ndarray:
        """The urgency of each row, on a logarithmic scale of whole numbers."""
        logarithm = np.log(appraisal(step).urgency.max(1) + 1e-300)
        return np.asarray((24 * (logarithm + 60)).clip(0, self.N_LEVELS - 1).astype(int))

    def stops(self, step: Step) -> np.ndarray:
        return np.asarray(self.level(step) < self.setting)
