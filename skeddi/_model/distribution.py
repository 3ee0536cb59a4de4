"""The predictive distribution of some gaps: the stack's, held within bounds and rules."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from skeddi._model.binning import KNOTS
from skeddi._model.gaps import Gaps, PerGap
from skeddi._model.layout import interpolate
from skeddi._model.mixture import Mixture
from skeddi._model.opinions import Opinions
from skeddi._model.stack import Stack

BALANCED = 0.5  # a histogram's short side over its long one, from which it counts as symmetric


@dataclass(frozen=True)
class PredictiveDistribution(PerGap):
    """Of the gaps of one block, in their columns' own units. Tensors are (gaps,) unless marked."""

    stack: Stack
    within: Tensor | None = None  # (gaps, 2) the interval that the table's rules leave

    @property
    def gaps(self) -> Gaps:
        return self.stack.gaps

    @property
    def opinions(self) -> Opinions:
        return self.stack.opinions

    @property
    def rows(self) -> Tensor:
        return self.gaps.rows

    @property
    def columns(self) -> Tensor:
        return self.gaps.columns

    def with_opinions(self, **changes: Any) -> Self:
        """With other values for some fields of `Opinions`."""
        opinions = replace(self.opinions, **changes)
        return replace(self, stack=replace(self.stack, opinions=opinions))

    def with_weights(self, **changes: Any) -> Self:
        """With other values for some weights of `Stack`."""
        return replace(self, stack=replace(self.stack, **changes))

    @cached_property
    def _limits(self) -> Tensor:
        return self.gaps.limits if self.within is None else self.within

    @cached_property
    def _ruled(self) -> Tensor:
        """(gaps, 2) the ends that `within` moves."""
        return self._limits != self.gaps.limits

    def _inside(self, x: Tensor) -> Tensor:
        return x.clamp(*self._limits.T)

    @cached_property
    def _curve(self) -> tuple[Tensor, Tensor]:
        """The histogram's distribution function, as (gaps, points) values and levels."""
        p = self.stack.histogram
        steps = torch.linspace(0, 1, KNOTS, dtype=p.dtype, device=p.device)
        reached = ((p.cumsum(1) - p)[..., None] + p[..., None] * steps).flatten(1)
        return self.gaps.geometry.knots.flatten(1)[self.gaps.slots], reached.cummax(1).values

    @cached_property
    def _move(self) -> Tensor:
        """How far the density follows the experts that give only a mean.

        Point masses stay where they are. So does a skewed histogram: its mean moves with its tail,
        and says little of its short side.
        """
        if not self.stack.is_moved:
            return torch.zeros_like(self.gaps.jump)
        values, reached = self._curve
        levels = reached.new_tensor([0.05, 0.5, 0.95]).repeat(len(reached), 1)
        sides = interpolate(levels, reached, values).diff()
        balance = sides.amin(1) / sides.amax(1).clamp(min=1e-300)
        follows = (balance / BALANCED).clamp(max=1).square() * self.gaps.smooth
        return self.stack.move * follows

    @cached_property
    def _mixture(self) -> Mixture:
        gaps = self.gaps
        offset = gaps.jump + self._move
        values, reached = self._curve
        normal = self.stack.normal()
        cuts = torch.where(self._ruled, self._limits, gaps.support.cuts[gaps.columns])
        low, high = cuts.T.contiguous()
        return Mixture(
            values + offset[:, None],
            reached,
            center=gaps.value_of(normal.mean) + offset,
            deviation=normal.variance.sqrt() * gaps.scale,
            share=normal.weight,
            low=low,
            high=high,
            ruled=self._ruled.any(1) if self._ruled.any() else None,
        )

    def _truncated_mean(self, move: Tensor) -> Tensor:
        gaps = self.gaps
        mean = gaps.value_of(self.stack.center) + gaps.jump + move
        is_cut = gaps.support.informative[gaps.columns] | self._ruled.any(1)
        if is_cut.any():
            mean = torch.where(is_cut, self._mixture.mean(mean), mean)
        return self._inside(mean)

    def mean(self) -> Tensor:
        return self._truncated_mean(self.stack.move)

    def deviation(self) -> Tensor:
        """The root of the expected squared error of `mean`, to which its move adds nothing."""
        return self._mixture.squared_distance(self._truncated_mean(self._move)).sqrt()

    def log_density(self, x: Tensor) -> Tensor:
        network, gaussian = self.opinions.log_densities(x - self._move)
        share = self.stack.gaussian_share
        return torch.logaddexp(network + (-share).log1p(), gaussian + share.log())

    def cdf(self, x: Tensor, *, inclusive: bool) -> Tensor:
        return self._mixture.cdf(x, inclusive=inclusive)

    def shares(self, options: Tensor) -> Tensor:
        """(gaps, options) probabilities of one column's levels, or of the nearest values."""
        if not self.gaps.geometry.ordered[self.gaps.slots].any():
            return self.stack.histogram[:, options.long()]
        ones = torch.ones_like(self.gaps.jump)
        middles = (options[1:] + options[:-1]) / 2
        reached = [self.cdf(ones * x, inclusive=True) for x in middles]
        return torch.stack([0 * ones, *reached, ones], 1).diff()

    def quantile(self, level: Tensor) -> Tensor:
        return self._inside(self._mixture.quantile(level))

    def draw(self, component: Tensor, level: Tensor) -> Tensor:
        """One value for each gap, from two independent uniform numbers."""
        if not self.gaps.geometry.block.any_ordered:
            chosen = (self.stack.histogram.cumsum(1) <= level[:, None]).sum(1)
            return self._inside(chosen.to(level.dtype))
        return self._inside(self._mixture.draw(component, level))

    def needed_coverage(self, x: Tensor) -> Tensor:
        """The nominal coverage of the narrowest central interval that holds `x`."""
        below = self.cdf(x, inclusive=False)
        up_to = self.cdf(x, inclusive=True)
        return (2 * below - 1).maximum(1 - 2 * up_to).clamp(0, 1)
