"""Targets that are weighted sums of the features, as a questionnaire's scales are of its items.

The Gaussian model is fitted to the items alone, and such a target is computed from them.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from skeddi._model.gaussian import Gaussian

MAX_ROWS = 5000
SPARE_ROWS = 20  # complete ones beyond the number of features, so that an exact fit is no chance
TOLERANCE = 1e-5  # in z-scores; it allows for float32
LEFT_VARIANCE = 1e-9  # keeps the covariance invertible


@dataclass(frozen=True)
class Sums:
    """Of z-scores: targets = intercepts + features @ slopes."""

    targets: Tensor  # (sums,) their columns
    intercepts: Tensor
    slopes: Tensor  # (features, sums)

    @classmethod
    def find(cls, z: Tensor, features: Tensor, targets: Tensor) -> Self:
        """By least squares, on the rows that have all those columns."""
        complete = ~z[:, torch.cat([features, targets])].isnan().any(1)
        z = z[complete]
        if not len(features) or not len(targets) or len(z) < len(features) + SPARE_ROWS:
            return cls(targets[:0], z.new_zeros(0), z.new_zeros(len(features), 0))
        design = torch.column_stack([z.new_ones(len(z)), z[:, features]])
        solution = torch.linalg.pinv(design[:MAX_ROWS], rtol=1e-9) @ z[:MAX_ROWS, targets]
        is_sum = (design @ solution - z[:, targets]).abs().amax(0) < TOLERANCE
        return cls(targets[is_sum], solution[0, is_sum], solution[1:, is_sum])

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
