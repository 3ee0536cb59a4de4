"""Estimates, intervals and scores for whole subjects. Rows are in the order of their `Visits`."""

import numpy as np

from skeddi._longitudinal.constants import Bounds, with_traits
from skeddi._longitudinal.context import Context
from skeddi._longitudinal.filling import VisitFiller
from skeddi._longitudinal.roles import Role, carried
from skeddi._longitudinal.visits import Visits


def known(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values with each subject's constants filled in, and the gaps that are left."""
    dynamics, rules = filler.forecaster.dynamics, filler.filler.rules
    constant = gaps & (dynamics.roles == Role.CONSTANT)
    values = np.where(constant, carried(visits, values, dynamics.roles, dynamics.ahead), values)
    if rules and (constant := constant & np.isnan(values)).any():
        # Each visit implies a value of its own, by its rounding. The earliest stands for all.
        implied = evidence(filler, values, gaps & np.isnan(values))
        earliest = visits.latest(~np.isnan(implied), strictly=True) < 0
        implied = carried(
            visits, np.where(earliest, implied, np.nan), dynamics.roles, dynamics.ahead
        )
        values = np.where(constant, implied, values)
    return values, gaps & np.isnan(values)


def evidence(filler: VisitFiller, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """What a visit tells the others includes what its rules imply."""
    return filler.filler.start(values, gaps).values if filler.filler.rules else values


def _in_context(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Context]:
    dynamics, (values, gaps) = filler.forecaster.dynamics, known(filler, visits, values, gaps)
    trend = dynamics.trend(visits, values)
    return values, gaps, dynamics.context(visits, evidence(filler, values, gaps), trend)


def _estimates(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray, context: Context
) -> np.ndarray:
    """An unknown constant is estimated at the first visit, whose context speaks for the others."""
    constant = gaps & (filler.forecaster.dynamics.roles == Role.CONSTANT)
    if (ruled := constant & np.isin(range(gaps.shape[1]), [*filler.filler.rules.columns])).any():
        implied = filler.implied(visits, values, gaps)
        at_first = gaps & (visits.rank == 0)[:, None]
        first = filler.fill(values, at_first, context, implied=implied)[visits.first]
        values = np.where(ruled, Bounds(filler, visits, values, gaps).held(first), values)
    filled = filler.fill(values, gaps & np.isnan(values), context)
    return np.where(constant & ~ruled, filled[visits.first], filled)


def estimates(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray
) -> np.ndarray:
    settled = with_traits(filler, visits, *known(filler, visits, values, gaps))
    return _estimates(filler, visits, *_in_context(filler, visits, *settled))


def intervals(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray, coverage: float
) -> np.ndarray:
    """(rows, columns, 2), widened where needed to hold the estimate."""
    values, gaps, context = _in_context(filler, visits, values, gaps)
    ends = filler.intervals(values, gaps, context, filler.implied(visits, values, gaps), coverage)
    constant = gaps & (filler.forecaster.dynamics.roles == Role.CONSTANT)
    ends = np.where(constant[..., None], ends[visits.first], ends)
    bounds, filled = Bounds(filler, visits, values, gaps), estimates(filler, visits, values, gaps)
    ends = np.stack([bounds.held(ends[..., k]) for k in (0, 1)], -1)
    return np.stack([np.minimum(ends[..., 0], filled), np.maximum(ends[..., 1], filled)], -1)


def log_densities(
    filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray, given: list[int]
) -> np.ndarray:
    """A constant counts at the first visit that has it. The `given` columns do not."""
    observed, constant = ~np.isnan(values), filler.forecaster.dynamics.roles == Role.CONSTANT
    scored = observed & ~(constant & (visits.latest(observed, strictly=True) >= 0))
    scored[:, given] = False
    values, _, context = _in_context(filler, visits, values, gaps)
    return filler.log_densities(values, scored, context)
