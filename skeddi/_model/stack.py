"""The stack: the experts' opinions of some gaps, pooled by weights from held-out rows.

A mean weighs each expert by its precision, times prior odds w for the column:

    mean = sum(w_e mean_e / variance_e) / sum(w_e / variance_e)

A density is a mixture of the networks' histogram and the Gaussian model, at a weight of its own.
The two differ because an expert can have the better mean and yet the wrong shape, as a normal has
for a skewed column.

Where no training row was like this one, the weights that held-out rows chose say little. There the
networks' variance grows with the distance, and the Gaussian model takes over.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from skeddi._model.gaps import Gaps, PerGap
from skeddi._model.opinions import Opinions

NO_ODDS = -1000.0  # log odds that give an expert no weight
ALL_ODDS = 1000.0

# The constants below are part of the stored format.
# What a row adds to the errors, for each span that it lies past a frontier:
NETWORK_DRIFT = 0.4  # the networks', in z-scores
SLOPE_DRIFT = 0.2  # the Gaussian model's, in its own standard deviations
BEND = 0.3  # that of any straight line, in z-scores
RANGE_SPANS = 2  # the spans that one z-score beyond the observed range counts for
# Between these weights in the density, the Gaussian model earns trust beyond the rows.
POOR_FIT = 0.6
GOOD_FIT = 0.8
EXACT = 1e-6  # the least variance, in z-scores: it covers the rounding in an exact relation
NEARLY_EXACT = 0.01  # a Gaussian variance under this share of the column's outweighs the histogram
# A bag fades where the Gaussian variance is under SHARP, and under 1 / BLUR of the bag's own.
BLUR = 3
SHARP = 0.002
STEEPNESS = 3  # the power by which an expert fades out, or takes over
MIN_LEAVING = 0.4  # of the weight that point masses give up past a frontier


class Normal(NamedTuple):
    """A component of the density, in z-scores."""

    mean: Tensor
    variance: Tensor
    weight: Tensor


@dataclass(frozen=True)
class Stack(PerGap):
    """Tensors are (gaps,) unless marked."""

    opinions: Opinions
    gaussian_odds: Tensor  # its log odds against the networks, in the mean
    density_share: Tensor  # its weight in the density, on held-out rows
    bag_odds: Tensor | None = None  # (gaps, bags) the log odds of each against those two together

    @property
    def gaps(self) -> Gaps:
        return self.opinions.gaps

    # Beyond the training rows

    @cached_property
    def _network_drift(self) -> Tensor:
        """The variance that the networks' error gains where they have seen no such rows."""
        gaps = self.gaps
        past_the_range = gaps.past_the_range(self.opinions.gaussian_mean) * gaps.smooth
        drift = (NETWORK_DRIFT * gaps.beyond).square() + (past_the_range * RANGE_SPANS).square()
        return drift * (self.gaussian_odds > NO_ODDS)

    @cached_property
    def _novelty(self) -> Tensor:
        """From 0, for a row like the training rows, to 1: the drift's share of that error."""
        return self._network_drift / (self.opinions.network_variance + self._network_drift)

    @cached_property
    def _gaussian_inflation(self) -> Tensor:
        """The factor on the Gaussian model's variance there."""
        return 1 + (SLOPE_DRIFT * self.gaps.beyond).square()

    # The mean

    @cached_property
    def _gaussian_weight(self) -> Tensor:
        """In `center`."""
        opinions = self.opinions
        # A Gaussian model that fits the rows well is trusted beyond them, whatever its usual odds.
        trusted_odds = self.gaussian_odds.maximum(2 * self.density_share.logit(1e-3))
        fit = ((self.density_share - POOR_FIT) / (GOOD_FIT - POOR_FIT)).clamp(0, 1)
        has_frontier = self.gaps.support.side[self.gaps.columns].abs()
        odds = self.gaussian_odds.lerp(trusted_odds, self._novelty.maximum(has_frontier) * fit)
        network_inflation = 1 + self._network_drift / opinions.network_variance
        inflation = (network_inflation / self._gaussian_inflation).log()
        return (odds + opinions.log_precision_ratio + inflation).sigmoid()

    @cached_property
    def center(self) -> Tensor:
        """The pooled z-score of the two experts that have a density."""
        gaps = self.gaps
        center = self.opinions.network_mean.lerp(self.opinions.gaussian_mean, self._gaussian_weight)
        may_leave_the_range = gaps.smooth | (gaps.beyond > 0)
        return center - gaps.past_the_range(center) * ~may_leave_the_range

    @cached_property
    def _with_trees(self) -> Tensor:
        """The trees have a part of the networks' weight."""
        if self.opinions.tree_shift is None:
            return self.center
        return self.center + (1 - self._gaussian_weight) * self.opinions.tree_shift

    @cached_property
    def means(self) -> Tensor:
        """(gaps, 1 + bags) z-scores: that of all the other experts, and then each bag's."""
        assert self.opinions.bag_means is not None
        lowest, highest = self.gaps.z_of(self.gaps.range.T)[..., None]
        return torch.cat(
            [self._with_trees[:, None], self.opinions.bag_means.clamp(lowest, highest)], 1
        )

    @cached_property
    def log_weights(self) -> Tensor:
        """(gaps, 1 + bags), of `means`.

        A mixture knows neither a jump nor what lies beyond the training rows, and its warps blur a
        nearly exact sum. So in those places it fades.
        """
        opinions = self.opinions
        assert opinions.bag_variances is not None and self.bag_odds is not None
        variance = opinions.network_variance.lerp(opinions.gaussian_variance, self._gaussian_weight)
        blurred = (opinions.bag_variances / BLUR).clamp(max=SHARP)
        resolves = (opinions.gaussian_variance[:, None] / blurred).clamp(max=1)
        is_familiar = (1 - self._novelty) * (self.gaps.jump == 0)
        fading = (is_familiar[:, None] * resolves + 1e-100).log() * STEEPNESS
        of_bags = self.bag_odds + fading - opinions.bag_variances.log()
        return torch.cat([-variance.log()[:, None], of_bags], 1)

    @property
    def is_moved(self) -> bool:
        """Whether some expert gives a mean but no density."""
        return self.opinions.bag_means is not None or self.opinions.tree_shift is not None

    @cached_property
    def move(self) -> Tensor:
        """What those experts add to `center`, in the column's own units."""
        mean = self._with_trees
        if self.opinions.bag_means is not None:
            mean = (self.log_weights.softmax(1) * self.means).sum(1)
        return (mean - self.center) * self.gaps.scale

    # The density

    @cached_property
    def gaussian_share(self) -> Tensor:
        """`density_share`, or more where the known entries all but fix the value.

        The networks learn a target mostly from few entries, so there a good Gaussian leads sooner.
        """
        is_target = self.gaps.geometry.is_target[self.gaps.slots]
        small_variance = (self.density_share * is_target / 2).clamp(min=NEARLY_EXACT)
        lead = (small_variance / self.opinions.gaussian_variance).log()
        lead = self.opinions.log_precision_ratio.minimum(lead)
        lead = STEEPNESS * self.gaps.support.trend_scale * lead
        raised = (self.density_share.logit() + lead).sigmoid()
        return torch.where(lead > 0, raised, self.density_share)

    @cached_property
    def histogram(self) -> Tensor:
        """(gaps, bins) probabilities. In a column with point masses, both experts are in them."""
        p = self.opinions.network_bins
        share = self.gaussian_share * ~self.gaps.smooth
        if share.any():
            p = p.lerp(self.opinions.gaussian_bins(), share[:, None])
        p = p * self.gaps.geometry.real[self.gaps.slots]
        return p / p.sum(1, keepdim=True)

    def normal(self) -> Normal:
        """The Gaussian model's part in a smooth column.

        Away from the training rows it takes over from the histogram, around `center`. A trend may
        bend out there, the more so in a column that the Gaussian model fits badly.
        """
        gaps = self.gaps
        mean = self.opinions.gaussian_mean.lerp(self.center, self._novelty)
        variance = self.opinions.gaussian_variance * self._gaussian_inflation
        variance = variance + EXACT * gaps.support.trend_scale
        past_the_range = gaps.past_the_range(self.center)
        bending = (BEND * gaps.beyond).square() + (RANGE_SPANS * BEND * past_the_range).square()
        misfit = (2.5 - 2 * self.density_share).clamp(max=1)  # 1 up to a share of 0.75, then to 0.5
        variance = variance + bending * misfit.square()
        takeover = self._novelty * self._leaving(mean, variance.sqrt())
        weight = (self.gaussian_share * gaps.smooth).lerp(torch.ones_like(takeover), takeover)
        return Normal(mean, variance, weight)

    def _leaving(self, mean: Tensor, deviation: Tensor) -> Tensor:
        """Point masses keep most of their weight, until the normal leaves their range."""
        gaps = self.gaps
        below = gaps.past_the_range(mean - deviation).abs()
        above = gaps.past_the_range(mean + deviation).abs()
        is_open = (gaps.limits != gaps.range).any(1)
        leaving = ((below + above) / deviation).clamp(MIN_LEAVING, 1) * is_open
        return leaving.masked_fill(gaps.smooth, 1)
