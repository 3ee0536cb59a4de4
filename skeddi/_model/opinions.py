"""What each expert says of some gaps, given the rest of their rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from skeddi._model.gaps import Gaps, PerGap
from skeddi._model.geometry import normal_bins


@dataclass(frozen=True)
class Opinions(PerGap):
    """Tensors are (gaps,) unless marked. Means and variances are of z-scores."""

    gaps: Gaps
    network_bins: Tensor  # (gaps, bins) probabilities
    gaussian_mean: Tensor
    gaussian_variance: Tensor
    bag_means: Tensor | None = None  # (gaps, bags)
    bag_variances: Tensor | None = None
    tree_shift: Tensor | None = None  # how far a target's trees move the networks' mean

    @cached_property
    def network_mean(self) -> Tensor:
        return (self.network_bins * self.gaps.geometry.block.z.T[self.gaps.slots]).sum(1)

    @cached_property
    def network_variance(self) -> Tensor:
        second = (self.network_bins * self.gaps.geometry.second_moment[self.gaps.slots]).sum(1)
        return (second - self.network_mean.square()).clamp(min=1e-10)

    @cached_property
    def log_precision_ratio(self) -> Tensor:
        """Positive where the Gaussian model is surer than the networks."""
        return (self.network_variance / self.gaussian_variance).log()

    def gaussian_bins(self) -> Tensor:
        """(gaps, bins): the Gaussian model's opinion of a column with point masses.

        For two levels, this is linear discriminant analysis.
        """
        block = self.gaps.geometry.block
        z = block.z.T[self.gaps.slots]
        log_prior = block.log_prior.T[self.gaps.slots]
        return normal_bins(z, log_prior, self.gaussian_mean, self.gaussian_variance)

    def log_densities(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """log p(x) under the networks alone, and under the Gaussian model alone."""
        gaps = self.gaps
        x = x - gaps.jump
        bins = gaps.geometry.bin_of(gaps.slots, x)
        in_bin = gaps.geometry.log_density_in_bin(gaps.slots, bins, x)

        def of_histogram(p: Tensor) -> Tensor:
            return p.gather(1, bins[:, None])[:, 0].clamp(min=1e-300).log() + in_bin

        standard = (gaps.z_of(x) - self.gaussian_mean) / self.gaussian_variance.sqrt()
        normal = -(standard.square() + (2 * math.pi * self.gaussian_variance).log()) / 2
        normal -= gaps.scale.log()
        gaussian = torch.where(gaps.smooth, normal, of_histogram(self.gaussian_bins()))
        return of_histogram(self.network_bins), gaussian
