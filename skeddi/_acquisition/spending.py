"""What rows spend on average, at each level of urgency below which they stop."""

import numpy as np

from skeddi._acquisition.base import Step, StoppingRule
from skeddi._acquisition.loop import acquire_from_table
from skeddi._acquisition.rules import Rules
from skeddi._acquisition.stopping import Rationed

CLOSE_ENOUGH = 0.005  # the share of `mean_cost` within which a search ends


class _Ledger(Rationed):
    """Books each purchase under the row's lowest urgency so far.

    The level does not change the order of questions, so one run gives the spending at all levels.
    Rows stop at the level at which the books already show `most`.
    """

    def open(self, n_rows: int, most: float) -> None:
        self.most, self.books = most, np.zeros(self.N_LEVELS)
        self.lowest, self.booked = np.full(n_rows, self.N_LEVELS - 1), np.zeros(n_rows)

    def book(self, spent: np.ndarray) -> np.ndarray:
        self.books += np.bincount(self.lowest, spent - self.booked, self.N_LEVELS) / len(spent)
        self.booked = spent.copy()
        return self.books[::-1].cumsum()[::-1]

    def stops(self, step: Step) -> np.ndarray:
        floor = (self.book(step.state.cost) > self.most).sum() - 1
        self.lowest[step.rows] = np.minimum(self.lowest[step.rows], self.level(step))
        return np.asarray(self.lowest[step.rows] < floor)


def spending_curve(rules: Rules, values: np.ndarray, most: float) -> np.ndarray:
    """The mean cost of these rows at each level, and at one past the last.

    It falls with the level, and is exact from the last level at which it is above `most`.
    """
    rules, ledger = (
        Rules(rules.policy, {**rules.params, "min_urgency": None}),
        _Ledger(rules.policy, {}),
    )
    rules.checks.append(ledger)
    ledger.open(len(values), most)
    state = acquire_from_table(rules, values, np.isnan(values), {"record_gains": False})
    return np.append(ledger.book(state.cost), 0)


class _Overspent(StoppingRule):
    """Ends a run that already spends far more than is wanted."""

    parameter = reason = "mean_budget"

    def stops(self, step: Step) -> np.ndarray:
        return np.full(len(step.rows), step.state.cost.mean() > 2 * self.setting)


def searched_curve(rules: Rules, values: np.ndarray, mean_cost: float) -> np.ndarray:
    """The mean cost of these rows at the levels that a bisection for `mean_cost` tries.

    It is infinite at the others. Under `quotas` the level does change the order of questions: a
    row that it would stop turns to its quotas. So each level takes a run of its own.
    """
    curve = np.full(Rationed.N_LEVELS, np.inf)
    too_low = -1
    high_enough = Rationed.N_LEVELS
    while high_enough - too_low > 1:
        level = (too_low + high_enough) // 2
        trial = Rules(rules.policy, {**rules.params, "min_urgency": level})
        trial.checks.append(_Overspent(rules.policy, {"mean_budget": mean_cost}))
        state = acquire_from_table(trial, values, np.isnan(values), {"record_gains": False})
        curve[level] = state.cost.mean()
        if abs(curve[level] - mean_cost) <= CLOSE_ENOUGH * mean_cost:
            break
        if curve[level] > mean_cost:
            too_low = level
        else:
            high_enough = level
    return curve


def level_for(curve: np.ndarray, mean_cost: float) -> int:
    """The level whose spending is closest. If all can be paid for, none stops a row."""
    if curve[0] <= mean_cost:
        return 0
    distance = abs(curve - mean_cost)
    closest = np.flatnonzero(curve == curve[distance.argmin()])
    return int(closest[len(closest) // 2])
