"""The multivariate Wald test after multiple imputation, D1."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from skeddi._utils.messages import listing

# Of a correlation matrix. A covariance from a pseudo-inverse is singular only up to rounding.
MIN_EIGENVALUE = 1e-12
MAX_ASYMMETRY = 1e-4


@dataclass(frozen=True)
class WaldTest:
    """`statistic` has an F distribution with `n_terms` and `dof` degrees of freedom."""

    statistic: float
    n_terms: int
    dof: float
    p_value: float


def d1(
    estimate: np.ndarray,
    within: np.ndarray,
    between: np.ndarray,
    n_draws: int,
    dof_complete: float | None,
    terms: pd.Index,
) -> WaldTest:
    """Li, Raghunathan and Rubin (1991). `within` and `between` are covariance matrices."""
    k, scale = len(estimate), np.sqrt(within.diagonal())
    # On the scale of correlations, so that the terms' units do not decide what is singular.
    scale = np.where(scale > 0, scale, 1)
    units = np.outer(scale, scale)
    estimate, within, between = estimate / scale, within / units, between / units
    if abs(within - within.T).max() > MAX_ASYMMETRY:
        raise ValueError(
            f"The covariance of {listing(terms)} is not symmetric. Check the variances given to "
            "pool."
        )
    if np.linalg.eigvalsh(within)[0] < MIN_EIGENVALUE:
        raise ValueError(
            f"The covariance of {listing(terms)} is singular or not positive definite, so they "
            "cannot be tested together. Leave out a term that is fixed or that the others "
            "determine."
        )
    increase = float((1 + 1 / n_draws) * np.trace(np.linalg.solve(within, between)) / k)
    statistic = float(estimate @ np.linalg.solve(within, estimate) / (k * (1 + increase)))
    dof = _denominator_dof(increase, k, n_draws, dof_complete)
    p_value = stats.chi2.sf(k * statistic, k) if dof == np.inf else stats.f.sf(statistic, k, dof)
    return WaldTest(statistic, k, dof, float(p_value))


def _denominator_dof(r: float, k: int, n_draws: int, dof_complete: float | None) -> float:
    """`r` is the mean relative increase in variance that the gaps cause."""
    t = k * (n_draws - 1)
    if r <= 0:
        large = np.inf
    elif t > 4:
        large = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2
    else:
        large = t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    if dof_complete is None:
        return large
    complete = dof_complete * (dof_complete + 1) / (dof_complete + 3)
    if t > 4 and complete > 4 * (1 + (a := r * t / (t - 2))):
        # Reiter (2007).
        b, less_2, less_4 = 1 + a, complete - 2 * (1 + a), complete - 4 * (1 + a)
        ratio = less_2 / less_4
        series = ratio / b**2 + (4 + 8 * ratio) / (b * less_4)
        series += (8 + 4 / ratio + 16 * ratio) / less_4**2
        return 4 + 1 / (1 / less_4 + a**2 * series / (t - 4))
    # Reiter matches moments that do not exist here. For one term and at most five draws, this is
    # exactly Barnard and Rubin's rule.
    return 1 / (1 / large + (1 + r) / complete)
