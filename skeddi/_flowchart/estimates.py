"""What a node says of the examples that reach it."""

import numpy as np

from skeddi._flowchart.chart import COVERAGE
from skeddi._flowchart.examples import Examples
from skeddi._select.ranges import FEW
from skeddi._select.rounding import rounded_outwards

FEW_ROWS = 20  # real rows at which the variants' weight in an interval is halved
MODEL_ROWS = 150  # how many real rows the variants count for, in a node's estimate


def estimate(examples: Examples, rows: np.ndarray, *, classifies: bool) -> tuple[float, ...]:
    """As `Node` holds it."""
    real = examples.real[rows]
    weights = np.where(real, examples.weights[rows], min(1, MODEL_ROWS / max(1, (~real).sum())))
    means = np.average(examples.labels[rows], 0, weights)
    if classifies:
        smoothing = 0.1 / (weights.sum() + 1)  # no leaf is certain
        return tuple(((1 - smoothing) * means + smoothing / len(means)).tolist())
    mean = float(means[0])
    outcomes = examples.outcomes[rows]
    # A blurry model widens an interval however few its variants, so they give way to real rows.
    weights = np.where(real, weights, weights * FEW_ROWS / (FEW_ROWS + real.sum()))
    deviation = float(np.average((outcomes - mean) ** 2, weights=weights) ** 0.5)
    tail = (1 - COVERAGE) / 2
    low, high = np.quantile(outcomes, [tail, 1 - tail], weights=weights, method="inverted_cdf")
    lower, upper = _rounded_interval(examples, low, high, deviation)
    return mean, deviation, min(lower, mean), max(upper, mean)


def _rounded_interval(
    examples: Examples, lower: float, upper: float, deviation: float
) -> tuple[float, float]:
    """A quantile is some row's own outcome, so each end is rounded outwards.

    An end at the least or greatest of all, if few rows share that, moves well past it.
    """
    outcomes = examples.outcomes[examples.real]
    scale = max(deviation, outcomes.std() / 100)
    if scale == 0:
        return float(lower), float(upper)
    fine = rounded_outwards(lower, upper, scale / 50)
    coarse = rounded_outwards(lower - scale / 20, upper + scale / 20, scale / 4)
    at_least = lower <= outcomes.min() and (outcomes == lower).sum() < FEW
    at_greatest = upper >= outcomes.max() and (outcomes == upper).sum() < FEW
    below = max(coarse[0], 0.0) if lower >= 0 else coarse[0]
    return below if at_least else fine[0], coarse[1] if at_greatest else fine[1]
