"""The predictive distribution of some gaps. Fills, intervals, draws and scores all read it.

It is made from the stack's shape in three steps:

1. **Spread.** The histogram is tempered and the normal is scaled, by a calibrated factor.
2. **Place.** It is moved to the stack's mean. Point masses must stay where they are, so those are
   reweighted. A smooth column is shifted.
3. **Truncate.** Bounds and the table's rules cut it. Only this step can move the mean again.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from skeddi._model.binning import KNOTS
from skeddi._model.gaps import Gaps, PerGap
from skeddi._model.mixture import Mixture
from skeddi._model.opinions import Opinions
from skeddi._model.reshaping import stretch_of_shift, tempered, tilted
from skeddi._model.stack import Stack

NO_CUT = 1e300
MIN_NARROWING = 0.05


class _Shift(NamedTuple):
    """The map from x to `end` + `stretch` (x - `start`)."""

    start: Tensor
    end: Tensor
    stretch: Tensor

    def of(self, x: Tensor) -> Tensor:
        return x + (self.end - self.start) + (self.stretch - 1) * (x - self.start)

    def inverse(self, x: Tensor) -> Tensor:
        return _Shift(self.end, self.start, 1 / self.stretch).of(x)


@dataclass(frozen=True)
class PredictiveDistribution(PerGap):
    """Of the gaps of one block, in their columns' own units. Tensors are (gaps,) unless marked."""

    stack: Stack
    spread: Tensor  # the factor on the standard deviation that held-out entries called for
    narrowing_power: float  # by which the standard deviation follows `Stack.narrowing`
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
    def _spread(self) -> Tensor:
        narrowing = self.stack.narrowing.nan_to_num(1).clamp(min=MIN_NARROWING)
        return self.spread * narrowing**self.narrowing_power

    @cached_property
    def histogram(self) -> Tensor:
        """(gaps, bins) probabilities. Those of a category's levels are the stack's own."""
        gaps = self.gaps
        p = self.stack.histogram
        ordered = gaps.geometry.ordered[gaps.slots]
        if not ordered.any():
            return p
        block = gaps.geometry.block
        spread = tempered(p, block.log_prior.T[gaps.slots], self._spread)
        p = torch.where(ordered[:, None], spread, p)
        if (stays := ordered & ~gaps.smooth).any():
            p[stays] = tilted(p[stays], block.z.T[gaps.slots[stays]], self.stack.mean[stays])
        return p

    @cached_property
    def _shape(self) -> Mixture:
        """Before it is shifted. It obeys the limits that the training rows obey."""
        gaps = self.gaps
        p = self.histogram
        steps = torch.linspace(0, 1, KNOTS, dtype=p.dtype, device=p.device)
        reached = ((p.cumsum(1) - p)[..., None] + p[..., None] * steps).flatten(1)
        is_bounded = gaps.support.informative[gaps.columns, None]
        cuts = torch.where(
            is_bounded, p.new_tensor([-NO_CUT, NO_CUT]), gaps.support.cuts[gaps.columns]
        )
        low, high = cuts.T.contiguous()
        normal = self.stack.normal
        return Mixture(
            gaps.geometry.knots.flatten(1)[gaps.slots],
            reached.cummax(1).values,
            center=gaps.value_of(normal.mean),
            deviation=normal.variance.sqrt() * gaps.scale * self._spread,
            share=normal.weight,
            low=low,
            high=high,
        )

    @cached_property
    def _pooled_mean(self) -> Tensor:
        return self.gaps.value_of(self.stack.mean) + self.gaps.jump

    @cached_property
    def _shift(self) -> _Shift:
        smooth = self.gaps.smooth
        start = self._shape.mean()
        end = torch.where(smooth, self._pooled_mean, start)
        distance = (end - start - self.gaps.jump) * smooth
        return _Shift(start, end, stretch_of_shift(self._shape, distance))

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
        shape = self._shape
        shift = self._shift
        cuts = torch.where(self._ruled, self._limits, self.gaps.support.cuts[self.columns])
        low, high = cuts.T.contiguous()
        # The shape's own cuts move with it, or its normal would regain a tail.
        moved_low = torch.where(shift.of(shape.low) < high, shift.of(shape.low), low)
        moved_high = torch.where(shift.of(shape.high) > low, shift.of(shape.high), high)
        return Mixture(
            shift.of(shape.values.T).T.contiguous(),
            shape.reached,
            center=shift.of(shape.center),
            deviation=shape.deviation * shift.stretch,
            share=self.stack.normal.weight,
            low=low.maximum(moved_low),
            high=high.minimum(moved_high),
            ruled=self._ruled.any(1) if self._ruled.any() else None,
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

    def log_density(self, x: Tensor) -> Tensor:
        """Before bounds and rules. At a point mass or a level it is a log probability."""
        gaps = self.gaps
        if not gaps.smooth.any():
            return gaps.log_density(self.histogram, x)
        shape = self._shape
        x = self._shift.inverse(x)
        of_histogram = gaps.log_density(self.histogram, x)
        of_normal = torch.distributions.Normal(shape.center, shape.deviation, False).log_prob(x)
        weight = self.stack.normal.weight
        mixed = torch.logaddexp(of_histogram + (-weight).log1p(), of_normal + weight.log())
        mixed = mixed - (shape.mass.clamp(min=1e-3) * self._shift.stretch).log()
        return torch.where(gaps.smooth, mixed, of_histogram)
