"""Meet `mean_budget` by a surcharge on every question: the lowest that keeps a chart to it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from skeddi._acquisition.constraints import TOLERANCE
from skeddi._flowchart.chart import Chart
from skeddi._flowchart.limits import Limits

N_HALVINGS = 7
LEAST_SHARE = 1e-3  # of a row's loss: the dearest question's surcharge where the search starts
CLOSE = 0.97  # the share of the budget at which it stops


class Attempt(NamedTuple):
    chart: Chart
    spent: float  # by a row, on average
    loss: float  # of a row, without the surcharge


def within_mean_budget(
    attempt: Callable[[Limits], Attempt], limits: Limits, mean_budget: float | None, blind: float
) -> Chart:
    """The best chart found. `blind` is a row's mean loss before any question."""
    unlimited = attempt(limits)
    if mean_budget is None or unlimited.spent <= mean_budget * (1 + TOLERANCE):
        return unlimited.chart
    # Spending falls in steps, which may jump far past the budget. A cap on each row always fits.
    best = attempt(replace(limits, budget=min(limits.budget, mean_budget)))
    costs = limits.questions.costs
    low = LEAST_SHARE * blind / costs.max()
    high = blind / costs[costs > 0].min()
    for _ in range(N_HALVINGS if mean_budget > 0 else 0):
        surcharge = (low * high) ** 0.5
        found = attempt(replace(limits, prices=limits.prices + surcharge * costs))
        if found.spent > mean_budget * (1 + TOLERANCE):
            low = surcharge
            continue
        high = surcharge
        best = min(best, found, key=lambda candidate: candidate.loss)
        if found.spent >= CLOSE * mean_budget:
            break
    return best.chart
