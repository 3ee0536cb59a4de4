"""The predictive distribution of some gaps. Fills, intervals, draws and scores all read it.

It is made from the stack's shape in three steps:

1. **Spread.** The histogram is tempered and the normal is scaled, by a calibrated factor.
2. **Place.** Both are moved to the stack's mean. The normal is shifted. The histogram is
   reweighted, so that its point masses and its peaks stay where they are.
3. **Truncate.** Bounds and the table's rules cut it. That can move the mean again.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

from skeddi._model.binning import KNOTS
from skeddi._model.gaps import Gaps, PerGap
from skeddi._model.mixture import Mixture
from skeddi._model.opinions import Opinions
from skeddi._model.reshaping import tempered, tilted
from skeddi._model.stack import Stack


@dataclass(frozen=True)
class PredictiveDistribution(PerGap):
    """Of the gaps of one block, in their columns' own units. Tensors are (gaps,) unless marked."""

    stack: Stack
    spread: Tensor  # the factor on the standard deviation that held-out entries called for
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

    # Spread and place

    @cached_property
    def histogram(self) -> Tensor:
        """(gaps, bins) probabilities. Those of a category's levels are the stack's own."""
        gaps = self.gaps
        p = self.stack.histogram
        ordered = gaps.geometry.ordered[gaps.slots]
        if not ordered.any():
            return p
        block = gaps.geometry.block
        spread = tempered(p, block.log_prior.T[gaps.slots], self.spread)
        placed = tilted(spread, block.z.T[gaps.slots], self.stack.mean)
        return torch.where(ordered[:, None], placed, p)

    @cached_property
    def _pooled_mean(self) -> Tensor:
        return self.gaps.value_of(self.stack.mean) + self.gaps.jump

    @cached_property
    def _normal_deviation(self) -> Tensor:
        return self.stack.normal.variance.sqrt() * self.gaps.scale * self.spread

    # Truncate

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
    def _mixture(self) -> Mixture:
        """A user's bound is news, and moves the mean. The training rows obey all other limits."""
        gaps = self.gaps
        p = self.histogram
        steps = torch.linspace(0, 1, KNOTS, dtype=p.dtype, device=p.device)
        reached = ((p.cumsum(1) - p)[..., None] + p[..., None] * steps).flatten(1)
        cuts = torch.where(self._ruled, self._limits, gaps.support.cuts[gaps.columns])
        low, high = cuts.T.contiguous()
        return Mixture(
            gaps.geometry.knots.flatten(1)[gaps.slots] + gaps.jump[:, None],
            reached.cummax(1).values,
            center=self._pooled_mean,
            deviation=self._normal_deviation,
            share=self.stack.normal.weight,
            low=low,
            high=high,
            keeps_mean=self._ruled.any(1) | ~gaps.support.informative[gaps.columns],
        )

    # What can be read from it

    def mean(self) -> Tensor:
        """Where nothing is cut off, it needs no shape."""
        mean = self._pooled_mean
        is_cut = self.gaps.support.informative[self.columns] | self._ruled.any(1)
        if is_cut.any():
            mean = torch.where(is_cut, self._mixture.mean(), mean)
        return self._inside(mean)

    def deviation(self) -> Tensor:
        """The root of the expected squared error of `mean`."""
        return self._mixture.squared_distance(self.mean()).sqrt()

    def cdf(self, x: Tensor, *, inclusive: bool) -> Tensor:
        return self._mixture.cdf(x, inclusive=inclusive)

    def quantile(self, level: Tensor) -> Tensor:
        return self._inside(self._mixture.quantile(level))

    def interval(self, coverage: float) -> tuple[Tensor, Tensor]:
        """The central interval, widened where needed to hold the mean."""
        mean = self.mean()
        lower = self.quantile(torch.full_like(mean, (1 - coverage) / 2))
        upper = self.quantile(torch.full_like(mean, (1 + coverage) / 2))
        return lower.minimum(mean), upper.maximum(mean)

    def shares(self, options: Tensor) -> Tensor:
        """(gaps, options) probabilities of one column's levels, or of the nearest values."""
        if not self.gaps.geometry.ordered[self.gaps.slots].any():
            return self.histogram[:, options.long()]
        ones = torch.ones_like(self.gaps.jump)
        middles = (options[1:] + options[:-1]) / 2
        reached = [self.cdf(ones * x, inclusive=True) for x in middles]
        return torch.stack([0 * ones, *reached, ones], 1).diff()

    def draw(self, component: Tensor, level: Tensor) -> Tensor:
        """One value for each gap, from two independent uniform numbers."""
        if not self.gaps.geometry.ordered[self.gaps.slots].any():
            chosen = (self.histogram.cumsum(1) <= level[:, None]).sum(1)
            return self._inside(chosen.to(level.dtype))
        return self._inside(self._mixture.draw(component, level))

    def log_densities(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Of the histogram alone, and of the normal alone."""
        normal = torch.distributions.Normal(self._pooled_mean, self._normal_deviation, False)
        return self.gaps.log_density(self.histogram, x - self.gaps.jump), normal.log_prob(x)

    def log_density(self, x: Tensor) -> Tensor:
        """Before bounds and rules. At a point mass or a level it is a log probability."""
        of_histogram, of_normal = self.log_densities(x)
        weight = self.stack.normal.weight * self.gaps.smooth
        return torch.logaddexp(of_histogram + (-weight).log1p(), of_normal + weight.log())
