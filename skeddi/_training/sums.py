"""Targets that are weighted sums of the features, as a questionnaire's scales are of its items.

The Gaussian model is fitted to the items alone, and such a target is computed from them.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skeddi._model.gaussian import Gaussian, gaussian_columns
from skeddi._model.layout import Layout

MAX_ITEMS = 256  # features in the Gaussian model of numeric targets
MAX_ROWS = 5000
SPARE_ROWS = 20  # complete ones beyond the number of features, so that an exact fit is no chance
TOLERANCE = 1e-5  # in z-scores; it allows for float32
LEFT_VARIANCE = 1e-9  # keeps the covariance invertible


@dataclass(frozen=True)
class Sums:
    """Of z-scores: targets = intercepts + features @ slopes."""

    features: Tensor  # their columns
    targets: Tensor  # (sums,) their columns
    intercepts: Tensor
    slopes: Tensor  # (features, sums)

    @classmethod
    def find(cls, layout: Layout, z: Tensor) -> Self:
        """By least squares, on the rows that have all the columns that a Gaussian can have."""
        columns = gaussian_columns(layout)
        features = columns[columns < layout.targets.start]
        targets = columns[(columns >= layout.targets.start) & layout.ordered[columns]]
        complete = ~z[:, torch.cat([features, targets])].isnan().any(1)
        z = z[complete]
        is_searched = len(targets) and 0 < len(features) <= min(MAX_ITEMS, len(z) - SPARE_ROWS)
        if not is_searched:
            return cls(features, targets[:0], z.new_zeros(0), z.new_zeros(len(features), 0))
        design = torch.column_stack([z.new_ones(len(z)), z[:, features]])
        solution = torch.linalg.pinv(design[:MAX_ROWS], rtol=1e-9) @ z[:MAX_ROWS, targets]
        is_sum = (design @ solution - z[:, targets]).abs().amax(0) < TOLERANCE
        return cls(features, targets[is_sum], solution[0, is_sum], solution[1:, is_sum])

    def extremes(self, layout: Layout) -> Tensor:
        """(2, columns): each sum's least and greatest value, if its column could not go so far.

        Few people give the same extreme answer to every item, but whoever does must get that score.
        """
        ends = layout.standardise(torch.stack([layout.lowest, layout.highest]))[:, self.features]
        terms = ends[..., None] * self.slopes
        z = self.intercepts + torch.stack([terms.amin(0).sum(0), terms.amax(0).sum(0)])
        values = (layout.center[self.targets] + layout.scale[self.targets] * z).round(decimals=9)
        marginals = layout.marginals
        stays_in_range = np.logical_or.reduceat(marginals.point_mass, marginals.starts[:-1])
        observed = np.c_[marginals.lowest, marginals.highest]
        reach = np.where(stays_in_range[:, None], observed, marginals.limits)
        limits = layout.tensor(reach)[self.targets].T
        is_beyond = (values - values.clamp(*limits)).abs() > TOLERANCE * layout.scale[self.targets]
        extremes = values.new_full((2, layout.n_columns), torch.nan)
        extremes[:, self.targets] = values.where(is_beyond, torch.nan)
        return extremes

    def joined(self, gaussians: list[Gaussian]) -> list[Gaussian]:
        """With the sums in the first Gaussian, whose leading columns are the features."""
        if not len(self.targets):
            return gaussians
        gaussian, *others = gaussians
        size = len(gaussian.columns)
        slopes = torch.nn.functional.pad(self.slopes.T, (0, size - len(self.slopes)))
        extend = torch.cat([torch.eye(size).to(slopes), slopes])
        mean = extend @ gaussian.mean
        mean[size:] += self.intercepts
        covariance = extend @ gaussian.covariance @ extend.T
        covariance.diagonal()[size:] += LEFT_VARIANCE
        columns = torch.cat([gaussian.columns, self.targets])
        return [replace(gaussian, columns=columns, mean=mean, covariance=covariance), *others]
