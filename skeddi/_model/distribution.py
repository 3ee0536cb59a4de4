"""The predictive distribution of hidden entries: a histogram, mixed with the Gaussian model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skeddi._model.binning import KNOTS
from skeddi._model.layout import IMPOSSIBLE, Block, Layout, interpolate
from skeddi._model.mixture import Mixture
from skeddi._model.support import Support

NO_ODDS, ALL_ODDS = -1000.0, 1000.0
BALANCED = 0.5  # a histogram's short side over its long one, from which it counts as symmetric
# Past a frontier, for each span: the network's error in z-scores, the Gaussian model's in its own
# standard deviations, and that of a straight line in z-scores. They are part of the stored format.
NETWORK_DRIFT, SLOPE_DRIFT, BEND = 0.4, 0.2, 0.3
EXACT = 1e-6  # the least variance, in z-scores: it covers the rounding in an exact relation
# A bag fades where the Gaussian variance is under SHARP, and under 1 / BLUR of the bag's own.
BLUR, SHARP = 3, 0.002
NEARLY_EXACT = 0.01  # a Gaussian variance under this share of the column's outweighs the histogram


def normal_bins(z: Tensor, log_prior: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """The marginal of bins at `z`, reweighted from N(0, 1) to N(mean, variance): (..., bins)."""
    logits = log_prior + (z.square() - (z - mean[..., None]).square() / variance[..., None]) / 2
    return logits.masked_fill(log_prior == IMPOSSIBLE, -math.inf).softmax(-1)


class BinGeometry:
    """What lies inside the bins of a block, in the columns' own units: (columns, bins, ...)."""

    def __init__(self, layout: Layout, block: Block) -> None:
        marginals, columns = layout.marginals, block.columns.cpu().numpy()
        within = np.minimum(np.arange(block.width), marginals.n_bins[columns, None] - 1)
        bins = marginals.starts[columns, None] + within
        knots = marginals.knots[bins]
        padding = np.arange(block.width) > within
        knots[padding] = knots[padding][:, -1:]
        self.block, self.is_target = block, block.columns >= layout.targets.start
        self.knots, self.ordered = layout.tensor(knots), layout.ordered[block.columns]
        self.means, self.point_mass = (
            layout.tensor(t[bins]) for t in (marginals.means, marginals.point_mass)
        )
        self.real = layout.tensor(~padding)
        self.center, self.scale = layout.center[block.columns], layout.scale[block.columns]
        inside = ((self.knots[..., -1] - self.knots[..., 0]) / self.scale[:, None]).square() / 12
        self.second_moment = block.z.T.square() + inside  # of the z-score, in each bin
        self.smooth = ~self.point_mass.any(1)  # a Gaussian is a fair shape for such a column

    def bin_of(self, slots: Tensor, x: Tensor) -> Tensor:
        edges = (self.knots[:, :-1, -1] + self.knots[:, 1:, 0]) / 2
        edges = edges.masked_fill(~self.real[:, 1:], math.inf)
        return (x[:, None] > edges[slots]).sum(1)

    def log_density_in_bin(self, slots: Tensor, bins: Tensor, x: Tensor) -> Tensor:
        """log p(x | bin): flat inside the range, with an exponential tail beyond each end.

        A point mass has no density: 0 at its value, and falling with the distance.
        """
        knots, scale = self.knots[slots, bins], self.scale[slots]
        low, high = knots[:, 0], knots[:, -1]
        beyond = (low - x).maximum(x - high).clamp(min=0) / scale
        n_tails = (bins == 0).double() + (bins == self.real.sum(1)[slots] - 1).double()
        tail = 0.25
        width = (high - low + n_tails * tail * scale).maximum(1e-3 * scale)
        return -beyond / tail - torch.where(self.point_mass[slots, bins], 0, width.log())


@dataclass(frozen=True)
class PredictiveDistribution:
    """The distributions of some entries of one block. Tensors are (entries,) unless marked.

    The mean weighs the network and the Gaussian model by their precisions, with the log odds
    `mean_odds` added for the latter. In the distribution that model has the weight `density_share`.
    In a smooth column it is a normal component. In a column with point masses it reweights the
    bins, which for two levels is linear discriminant analysis. Bags of mixtures join the mean in
    the same way, and a smooth column's quantiles move along. Draws and densities do without them.
    """

    geometry: BinGeometry
    rows: Tensor
    slots: Tensor
    network: Tensor  # (entries, bins) probabilities
    gaussian_mean: Tensor  # a z-score
    gaussian_variance: Tensor
    mean_odds: Tensor
    density_share: Tensor
    support: Support
    beyond: Tensor  # how far the row lies past the column's frontier
    jump: Tensor  # moves the whole distribution, in the column's own units
    within: Tensor | None = None  # (entries, 2) the interval that the table's rules leave
    bags: Tensor | None = None  # (entries, bags, 3) the mean, the variance and the log odds of each
    correction: Tensor | None = None  # of the network's mean, by other predictors of a target

    @property
    def columns(self) -> Tensor:
        return self.geometry.block.columns[self.slots]

    def subset(self, kept: Tensor) -> "PredictiveDistribution":
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        own: dict[str, Any] = {name: t[kept] for name, t in parts.items() if isinstance(t, Tensor)}
        return replace(self, **own)

    def trusting(
        self, mean_odds: Tensor, density_share: Tensor, bag_odds: Sequence[Tensor] = ()
    ) -> "PredictiveDistribution":
        """With these (columns,) weights of the Gaussian model, and of each bag if given."""
        own, bags = self.columns, self.bags
        if bags is not None and bag_odds:
            bags = torch.cat([bags[..., :2], torch.stack([*bag_odds], 1)[own, :, None]], 2)
        return replace(self, mean_odds=mean_odds[own], density_share=density_share[own], bags=bags)

    @cached_property
    def _limits(self) -> Tensor:
        return self.support.limits[self.columns] if self.within is None else self.within

    @cached_property
    def _ruled(self) -> Tensor:
        """(entries, 2) the ends that `within` moves."""
        return self._limits != self.support.limits[self.columns]

    def _raw(self, z: Tensor) -> Tensor:
        return self.geometry.center[self.slots] + self.geometry.scale[self.slots] * z

    def z_of(self, x: Tensor) -> Tensor:
        return (x - self.geometry.center[self.slots]) / self.geometry.scale[self.slots]

    def _inside(self, x: Tensor) -> Tensor:
        return x.clamp(*self._limits.T)

    def _standard(self, x: Tensor) -> Tensor:
        """How many of the Gaussian model's standard deviations `x` lies above its mean."""
        return (self.z_of(x) - self.gaussian_mean) / self.gaussian_variance.sqrt()

    @cached_property
    def network_mean(self) -> Tensor:
        """A z-score."""
        return (self.network * self.geometry.block.z.T[self.slots]).sum(1)

    @cached_property
    def network_variance(self) -> Tensor:
        second = (self.network * self.geometry.second_moment[self.slots]).sum(1)
        return (second - self.network_mean.square()).clamp(min=1e-10)

    @cached_property
    def sharpness(self) -> Tensor:
        return (self.network_variance / self.gaussian_variance).log()

    def _past_the_range(self, z: Tensor) -> Tensor:
        """How far `z` lies beyond the observed values, on a side where the column can go on."""
        x, knots = self._raw(z).clamp(*self.support.limits[self.columns].T), self.geometry.knots
        past = x - x.clamp(knots[self.slots, 0, 0], knots[self.slots, -1, -1])
        return self.support.trend_scale * past / self.geometry.scale[self.slots]

    @cached_property
    def _network_doubt(self) -> Tensor:
        """The variance that the network's error gains where it has seen no such rows."""
        past = self._past_the_range(self.gaussian_mean) * self.geometry.smooth[self.slots] * 2
        return ((NETWORK_DRIFT * self.beyond).square() + past.square()) * (self.mean_odds > NO_ODDS)

    @cached_property
    def _far(self) -> Tensor:
        return self._network_doubt / (self.network_variance + self._network_doubt)

    @cached_property
    def _slope_doubt(self) -> Tensor:
        """The factor on the Gaussian model's variance there."""
        return 1 + (SLOPE_DRIFT * self.beyond).square()

    @cached_property
    def _mean_share(self) -> Tensor:
        """The Gaussian model's weight in `_center`."""
        gained = ((1 + self._network_doubt / self.network_variance) / self._slope_doubt).log()
        # A Gaussian model that fits the rows well is trusted beyond them, whatever `mean_odds`.
        fit = self.density_share
        trusted = self.mean_odds.maximum(2 * fit.logit(1e-3))
        away = self._far.maximum(self.support.side[self.columns].abs())
        odds = self.mean_odds.lerp(trusted, away * (5 * fit - 3).clamp(0, 1))
        return (odds + self.sharpness + gained).sigmoid()

    @cached_property
    def _center(self) -> Tensor:
        """The z-score of the mean of those two, before any limit."""
        center = self.network_mean.lerp(self.gaussian_mean, self._mean_share)
        may_leave = self.geometry.smooth[self.slots] | (self.beyond > 0)
        return center - self._past_the_range(center) * ~may_leave

    @cached_property
    def _corrected(self) -> Tensor:
        if self.correction is None:
            return self._center
        return self._center + (1 - self._mean_share) * self.correction

    @cached_property
    def opinions(self) -> Tensor:
        """(entries, 1 + bags, 2): `_corrected` and each bag's z-score, with their weights' logs.

        A mixture knows neither a jump nor what lies beyond the training rows, and its warps blur a
        nearly exact sum. So in those places it fades.
        """
        assert self.bags is not None
        mean, variance, odds = self.bags.unbind(2)
        ends = self.z_of(self.geometry.knots.flatten(1)[:, [0, -1]][self.slots].T)[..., None]
        own = -self.network_variance.lerp(self.gaussian_variance, self._mean_share).log()
        sharp = (self.gaussian_variance[:, None] / (variance / BLUR).clamp(max=SHARP)).clamp(max=1)
        trust = (((1 - self._far) * (self.jump == 0))[:, None] * sharp + 1e-100).log() * 3
        theirs = torch.stack([mean.clamp(*ends), odds + trust - variance.log()], 2)
        return torch.cat([torch.stack([self._corrected, own], 1)[:, None], theirs], 1)

    @cached_property
    def _move(self) -> Tensor:
        """What bags and other predictors add to the mean, in the column's own units."""
        center = self._corrected
        if self.bags is not None:
            center = (self.opinions[..., 1].softmax(1) * self.opinions[..., 0]).sum(1)
        return (center - self._center) * self.geometry.scale[self.slots]

    @cached_property
    def _offset(self) -> Tensor:
        """Of the quantiles. Point masses stay where they are.

        So does a skewed histogram: its mean moves with its tail, and says little of its short side.
        """
        if self.bags is None and self.correction is None:
            return self.jump
        values, reached = self._curve
        levels = reached.new_tensor([0.05, 0.5, 0.95]).repeat(len(reached), 1)
        sides = interpolate(levels, reached, values).diff()
        balance = sides.amin(1) / sides.amax(1).clamp(min=1e-300)
        follows = (balance / BALANCED).clamp(max=1).square() * self.geometry.smooth[self.slots]
        return self.jump + self._move * follows

    def mean(self) -> Tensor:
        return self._limited(self._raw(self._center) + self.jump + self._move)

    def _limited(self, mean: Tensor) -> Tensor:
        if (informative := self.support.informative[self.columns] | self._ruled.any(1)).any():
            mean = torch.where(informative, self._mixture.mean(mean), mean)
        return self._inside(mean)

    def _normal(self) -> tuple[Tensor, Tensor, Tensor]:
        """The z-score, the variance and the weight of the normal component.

        Away from the training rows it takes over from the histogram, around the mean. A trend may
        bend out there, the more so in a column that the Gaussian model fits badly.
        """
        far, past = self._far, self._past_the_range(self._center)
        center = self.gaussian_mean.lerp(self._center, far)
        bending = (BEND * self.beyond).square() + (2 * BEND * past).square()
        variance = self.gaussian_variance * self._slope_doubt + EXACT * self.support.trend_scale
        variance = variance + bending * (2.5 - 2 * self.density_share).clamp(max=1).square()
        # Point masses keep most of their weight, until the normal leaves their range.
        deviation, ends = variance.sqrt(), self.geometry.knots.flatten(1)[:, [0, -1]]
        reach = sum(self._past_the_range(center + side * deviation).abs() for side in (-1, 1))
        is_open = (self.support.limits[self.columns] != ends[self.slots]).any(1)
        leaving = (reach / deviation).clamp(0.4, 1) * is_open
        leaving = leaving.masked_fill(self.geometry.smooth[self.slots], 1)
        return center, variance, self._gaussian_share.lerp(torch.ones_like(far), far * leaving)

    def gaussian_bins(self) -> Tensor:
        block = self.geometry.block
        z, prior = block.z.T[self.slots], block.log_prior.T[self.slots]
        return normal_bins(z, prior, self.gaussian_mean, self.gaussian_variance)

    @cached_property
    def _share(self) -> Tensor:
        """`density_share`, or more where the known entries all but fix the value.

        The networks learn a target mostly from few entries, so there a good Gaussian leads sooner.
        """
        little = (self.density_share * self.geometry.is_target[self.slots] / 2).clamp(
            min=NEARLY_EXACT
        )
        lead = self.sharpness.minimum((little / self.gaussian_variance).log())
        lead = 3 * self.support.trend_scale * lead
        return torch.where(
            lead > 0, (self.density_share.logit() + lead).sigmoid(), self.density_share
        )

    @cached_property
    def _gaussian_share(self) -> Tensor:
        return self._share * self.geometry.smooth[self.slots]

    @cached_property
    def histogram(self) -> Tensor:
        """(entries, bins) probabilities: the whole distribution, in a column with point masses."""
        share = self._share - self._gaussian_share
        mixed = (
            self.network.lerp(self.gaussian_bins(), share[:, None]) if share.any() else self.network
        )
        mixed = mixed * self.geometry.real[self.slots]
        return mixed / mixed.sum(1, keepdim=True)

    def log_densities(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """log p(x) under the network alone and under the Gaussian model alone."""
        x = x - self.jump
        bins = self.geometry.bin_of(self.slots, x)
        in_bin = self.geometry.log_density_in_bin(self.slots, bins, x)
        network, binned = (
            p.gather(1, bins[:, None])[:, 0].clamp(min=1e-300).log() + in_bin
            for p in (self.network, self.gaussian_bins())
        )
        gaussian = -(self._standard(x).square() + (2 * math.pi * self.gaussian_variance).log()) / 2
        gaussian -= self.geometry.scale[self.slots].log()
        return network, torch.where(self.geometry.smooth[self.slots], gaussian, binned)

    def log_density(self, x: Tensor) -> Tensor:
        network, linear = self.log_densities(x)
        share = self._share
        return torch.logaddexp(network + (-share).log1p(), linear + share.log())

    @cached_property
    def _curve(self) -> tuple[Tensor, Tensor]:
        """The histogram's distribution function, as (entries, points) values and levels."""
        p = self.histogram
        steps = torch.linspace(0, 1, KNOTS, dtype=p.dtype, device=p.device)
        reached = ((p.cumsum(1) - p)[..., None] + p[..., None] * steps).flatten(1)
        return self.geometry.knots.flatten(1)[self.slots], reached.cummax(1).values

    @cached_property
    def _mixture(self) -> Mixture:
        curve = self._curve[0] + self._offset[:, None], self._curve[1]
        center, variance, share = self._normal()
        normal = (
            self._raw(center) + self._offset,
            variance.sqrt() * self.geometry.scale[self.slots],
            share,
        )
        cuts = torch.where(self._ruled, self._limits, self.support.cuts[self.columns])
        ruled = self._ruled.any(1) if self._ruled.any() else None
        low, high = cuts.T.contiguous()
        return Mixture(*curve, *normal, low, high, ruled)

    def deviation(self) -> Tensor:
        """The root of the expected squared error of `mean`, for which `_move` adds nothing."""
        mean = self._limited(self._raw(self._center) + self._offset)
        return self._mixture.squared_distance(mean).sqrt()

    def cdf(self, x: Tensor, *, inclusive: bool) -> Tensor:
        return self._mixture.cdf(x, inclusive=inclusive)

    def shares(self, options: Tensor) -> Tensor:
        """(entries, options) probabilities of one column's levels, or of the nearest values."""
        if not self.geometry.ordered[self.slots].any():
            return self.histogram[:, options.long()]
        ends = torch.ones_like(self.jump)
        middles = (self.cdf(ends * x, inclusive=True) for x in (options[1:] + options[:-1]) / 2)
        return torch.stack([0 * ends, *middles, ends], 1).diff()

    def quantile(self, level: Tensor) -> Tensor:
        return self._inside(self._mixture.quantile(level))

    def draw(self, component: Tensor, level: Tensor) -> Tensor:
        """One value for each entry, from two independent uniform numbers."""
        if not self.geometry.block.any_ordered:
            chosen = (self.histogram.cumsum(1) <= level[:, None]).sum(1)
            return self._inside(chosen.to(level.dtype))
        return self._inside(self._mixture.draw(component, level))

    def needed_coverage(self, x: Tensor) -> Tensor:
        """The nominal coverage of the narrowest central interval that holds `x`."""
        below, up_to = self.cdf(x, inclusive=False), self.cdf(x, inclusive=True)
        return (2 * below - 1).maximum(1 - 2 * up_to).clamp(0, 1)
