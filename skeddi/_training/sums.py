"""Targets that are weighted sums of the features, as a questionnaire's scales are of its items.

The Gaussian model is fitted to the items alone, and such a target is computed from them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from skeddi._model.gaussian import Gaussian, gaussian_columns
from skeddi._model.layout import Layout

MAX_ITEMS = 256  # features in the Gaussian model of numeric targets
MAX_ROWS = 20_000
SPARE_ROWS = 20  # complete ones beyond the number of terms, so that an exact fit is no chance
MIN_EXPLAINED = 0.5  # of a target's variance, by a regression that reads gaps as means
MIN_T = 4  # the t statistic from which a feature is tried as a term, where there are gaps
TOLERANCE = 1e-5  # in standard deviations; it allows for float32
LEFT_VARIANCE = 1e-9  # keeps the covariance invertible


@dataclass(frozen=True)
class Sums:
    """In the columns' own units: targets = intercepts + features @ slopes."""

    features: np.ndarray  # their columns
    targets: np.ndarray
    intercepts: np.ndarray  # (targets,)
    slopes: np.ndarray  # (features, targets)

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0), np.zeros((0, 0)))

    @classmethod
    def find(cls, layout: Layout, values: np.ndarray) -> Self:
        """A sum must hold in every one of the (rows, columns) `values` that has all its terms."""
        marginals = layout.marginals
        columns = gaussian_columns(layout).cpu().numpy()
        features = columns[columns < layout.targets.start]
        targets = columns[(columns >= layout.targets.start) & marginals.ordered[columns]]
        if not len(targets) or not 0 < len(features) <= min(MAX_ITEMS, len(values) - SPARE_ROWS):
            return cls.none()
        z = (values[:MAX_ROWS] - marginals.center) / marginals.scale
        design = np.c_[np.ones(len(z)), z[:, features]]
        solutions = _exact_solutions(design, z[:, targets])
        is_sum = ~np.isnan(solutions[0])
        targets = targets[is_sum]
        solutions = solutions[:, is_sum] * marginals.scale[targets]
        slopes = solutions[1:] / marginals.scale[features, None]
        intercepts = solutions[0] + marginals.center[targets] - marginals.center[features] @ slopes
        return cls(features, targets, intercepts, slopes)

    def extremes(self, layout: Layout) -> np.ndarray:
        """(2, columns): each sum's least and greatest value, if its column could not go so far.

        Few people give the same extreme answer to every item, but whoever does must get that score.
        """
        marginals = layout.marginals
        observed = np.stack([marginals.lowest, marginals.highest])
        terms = observed[:, self.features, None] * self.slopes
        ends = (self.intercepts + np.stack([terms.min(0), terms.max(0)]).sum(1)).round(9)
        stays_in_range = np.logical_or.reduceat(marginals.point_mass, marginals.starts[:-1])
        limits = np.where(stays_in_range, observed, marginals.limits.T)[:, self.targets]
        is_beyond = abs(ends - ends.clip(*limits)) > TOLERANCE * marginals.scale[self.targets]
        extremes = np.full((2, layout.n_columns), np.nan)
        extremes[:, self.targets] = np.where(is_beyond, ends, np.nan)
        return extremes

    def joined(self, gaussians: list[Gaussian], layout: Layout) -> list[Gaussian]:
        """With the sums in the first Gaussian, which must have the features."""
        if not len(self.targets):
            return gaussians
        gaussian, *others = gaussians
        center = layout.marginals.center
        scale = layout.marginals.scale
        intercepts = self.intercepts + center[self.features] @ self.slopes - center[self.targets]
        slopes = np.zeros((len(self.targets), layout.n_columns))
        slopes[:, self.features] = self.slopes.T * scale[self.features] / scale[self.targets, None]

        size = len(gaussian.columns)
        identity = torch.eye(size).to(gaussian.mean)
        extend = torch.cat([identity, layout.tensor(slopes)[:, gaussian.columns]])
        mean = extend @ gaussian.mean
        mean[size:] += layout.tensor(intercepts / scale[self.targets])
        covariance = extend @ gaussian.covariance @ extend.T
        covariance.diagonal()[size:] += LEFT_VARIANCE
        columns = torch.cat([gaussian.columns, layout.tensor(self.targets)])
        return [replace(gaussian, columns=columns, mean=mean, covariance=covariance), *others]


def _exact_solutions(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(terms, targets) least squares, and NaN for a target that it does not fit exactly.

    With gaps, few rows have every column. So a rough regression first says which columns matter.
    """
    filled = np.nan_to_num(design)
    inverse = np.linalg.pinv(filled.T @ filled, 1e-12, hermitian=True)
    solutions = inverse @ filled.T @ np.nan_to_num(y)
    variances = np.square(filled @ solutions - np.nan_to_num(y)).mean(0)
    errors = np.sqrt(np.outer(inverse.diagonal().clip(min=0), variances))
    matters = (abs(solutions) > MIN_T * errors) | ~np.isnan(design).any(0)[:, None]

    exact = np.full(solutions.shape, np.nan)
    for target in np.flatnonzero(variances < 1 - MIN_EXPLAINED):
        terms = matters[:, target]
        complete = ~np.isnan(design[:, terms]).any(1) & ~np.isnan(y[:, target])
        if complete.sum() < terms.sum() + SPARE_ROWS:
            continue
        inputs = design[complete][:, terms]
        solution = solutions[terms, target]
        if not complete.all() or not terms.all():
            solution = np.linalg.lstsq(inputs, y[complete, target], rcond=1e-9)[0]
        if abs(inputs @ solution - y[complete, target]).max() < TOLERANCE:
            exact[:, target] = 0
            exact[terms, target] = solution
    return exact
