"""Bags of mixtures. One mixture depends on its random start, and the average of several less so."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from skeddi._model.gaussian_mixtures import GaussianMixture
from skeddi._model.latent_classes import LatentClasses

MIN_VARIANCE = 1e-4  # part of the stored format


@dataclass(frozen=True)
class ClassMeans:
    """Latent classes as an expert on numbers."""

    classes: LatentClasses
    mean: Tensor  # (classes, columns) of the z-scores
    square: Tensor

    def moments(self, values: Tensor, z: Tensor) -> Tensor:
        """(2, rows, columns): the expectation of each gap's z-score, and of its square."""
        p = self.classes.posterior(values)
        return torch.stack([p @ self.mean, p @ self.square])


@dataclass(frozen=True)
class Bag:
    """Mixtures of one kind, as one expert."""

    members: Sequence[ClassMeans | GaussianMixture]

    @property
    def name(self) -> str:
        is_gaussian = isinstance(self.members[0], GaussianMixture)
        return "gaussian_mixtures" if is_gaussian else "latent_classes"

    def predict(self, values: Tensor, z: Tensor) -> Tensor:
        """(rows, columns, 2): the mean and the variance of each gap's z-score."""
        mean, square = torch.stack([m.moments(values, z) for m in self.members]).mean(0)
        return torch.stack([mean, (square - mean.square()).clamp(min=MIN_VARIANCE)], -1)
