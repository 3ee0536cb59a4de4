"""A mixture of a histogram and a normal distribution, truncated to an interval."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torch.special import ndtri

from skeddi._model.layout import interpolate

MAX_TILT = 2  # in standard deviations
MAX_REACH = 9  # in those too: a cut that is further away takes nothing from a normal


class Mixture:
    """Tensors are (entries,). The histogram's distribution function is (entries, points) lines.

    Where the histogram has nothing between `low` and `high`, the normal has all the weight.
    Where the training rows obey the interval already, the mean allows for it, and a plain cut would
    count it twice. `keeps_mean` marks those entries, in which each part is tilted to keep its mean.
    """

    def __init__(
        self,
        values: Tensor,
        reached: Tensor,
        center: Tensor,
        deviation: Tensor,
        share: Tensor,
        low: Tensor,
        high: Tensor,
        keeps_mean: Tensor,
    ) -> None:
        is_near = (center - low).minimum(high - center) < MAX_REACH * deviation
        if (moved := keeps_mean & is_near).any():
            center = center.clone()
            center[moved] = _centre_keeping(*(t[moved] for t in (center, deviation, low, high)))
        self.center, self.deviation, self.low, self.high = center, deviation, low, high
        binned_mass = torch.ones_like(share)
        if (cut := (low > values[:, 0]) | (high < values[:, -1])).any():
            start = interpolate(low[:, None], values, reached)
            end = interpolate(high[:, None], values, reached, right=True)
            binned_mass = torch.where(cut, (end - start)[:, 0], 1)
            whole, values = (values, reached), values.clamp(low[:, None], high[:, None])
            reached = ((reached - start) / (end - start)).nan_to_num().clamp(0, 1)
            if (tilts := keeps_mean & cut & (binned_mass > 0)).any():
                reached = _tilted(values, reached, *whole).where(tilts[:, None], reached)
        self.values, self.reached = values, reached
        # Mirrored where that puts the interval in the lower tail, in which floats are precise.
        self.sign = torch.where(low > center, -1, 1)
        self.ends = self.sign * (torch.stack([low, high]) - center) / deviation
        self.start, end = _normal_cdf(self.ends)
        self.width = end - self.start
        normal_mass = share * self.width.abs()
        self.mass = normal_mass + (1 - share) * binned_mass
        self.share = torch.where(binned_mass > 0, normal_mass / self.mass, 1).nan_to_num(1)

    def cdf(self, x: Tensor, *, inclusive: bool) -> Tensor:
        binned = interpolate(x[:, None].contiguous(), self.values, self.reached, right=inclusive)
        normal = (
            _normal_cdf(self.sign * (x - self.center) / self.deviation) - self.start
        ) / self.width
        return binned[:, 0].lerp(normal.nan_to_num(0.5).clamp(0, 1), self.share)

    def _quantiles(self, level: Tensor) -> tuple[Tensor, Tensor]:
        binned = interpolate(level[:, None].contiguous(), self.reached, self.values)[:, 0]
        z = ndtri(self.start + level.clamp(1e-12, 1 - 1e-12) * self.width)
        normal = torch.where(
            self.width == 0, self.center, self.center + self.sign * self.deviation * z
        )
        return binned, normal.clamp(self.low, self.high)

    def quantile(self, level: Tensor) -> Tensor:
        """By bisection, since a mixture's quantile lies between those of its components."""
        binned, normal = self._quantiles(level)
        if not self.share.any():
            return binned
        low, high = binned.minimum(normal), binned.maximum(normal)
        for _ in range(22):
            middle = (low + high) / 2
            below = self.cdf(middle, inclusive=True) < level
            low, high = torch.where(below, middle, low), torch.where(below, high, middle)
        above = torch.searchsorted(self.values.contiguous(), low[:, None])
        knot = self.values.gather(1, above.clamp(max=self.values.shape[1] - 1))[:, 0]
        high = torch.where((low <= knot) & (knot < high), knot, high)  # a point mass, exactly
        return torch.where(self.share == 1, normal, torch.where(self.share > 0, high, binned))

    def draw(self, component: Tensor, level: Tensor) -> Tensor:
        binned, normal = self._quantiles(level)
        return torch.where(component < self.share, normal, binned)

    def mean(self) -> Tensor:
        density = (-self.ends.square() / 2).exp() / math.sqrt(2 * math.pi)
        pull = torch.where(self.width == 0, 0, (density[0] - density[1]) / self.width)
        normal = (self.center + self.sign * self.deviation * pull).clamp(self.low, self.high)
        return _mean(self.values, self.reached).lerp(normal, self.share)

    def squared_distance(self, x: Tensor) -> Tensor:
        """Its expectation."""
        start, end = self.values[:, :-1] - x[:, None], self.values[:, 1:] - x[:, None]
        binned = (self.reached.diff() * (start.square() + start * end + end.square()) / 3).sum(1)
        ends = self.ends.clamp(-40, 40)
        density = (-ends.square() / 2).exp() / math.sqrt(2 * math.pi)
        first, second = (
            ((t[0] - t[1]) / self.width).nan_to_num(0, 0, 0) for t in (density, ends * density)
        )
        offset, deviation = self.center - x, self.sign * self.deviation
        normal = (
            offset.square() + 2 * offset * deviation * first + deviation.square() * (1 + second)
        )
        return binned.lerp(normal.clamp(min=0), self.share)


def _tilted(values: Tensor, reached: Tensor, whole_values: Tensor, whole: Tensor) -> Tensor:
    """`reached`, with each piece reweighted by exp(slope * x), towards the mean of the whole."""
    mean, middles = _mean(whole_values, whole)[:, None], _middles(whole_values)
    deviation = (whole.diff() * (middles - mean).square()).sum(1, True).sqrt().clamp(min=1e-300)
    z, logits = ((_middles(values) - mean) / deviation).clamp(-1e3, 1e3), reached.diff().log()
    slope = torch.zeros_like(mean)
    for k in range(1, 11):  # bisection
        too_high = ((logits + slope * z).softmax(1) * z).sum(1, True).sign()
        slope = slope - too_high * MAX_TILT / 2**k
    inside = (values[:, :1] < mean) & (mean < values[:, -1:])
    return functional.pad((logits + slope * inside * z).softmax(1).cumsum(1), (1, 0)).clamp(max=1)


def _centre_keeping(mean: Tensor, deviation: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The centre of a normal that has this mean once it is truncated, as nearly as it can."""
    center = mean
    for _ in range(12):
        ends = ((torch.stack([low, high]) - center) / deviation).clamp(-30, 30)
        density, mass = (
            (-ends.square() / 2).exp() / math.sqrt(2 * math.pi),
            _normal_cdf(ends).diff(dim=0)[0],
        )
        pull = (density[0] - density[1]) / mass.clamp(min=1e-12)
        center = mean - deviation * pull.clamp(-MAX_TILT, MAX_TILT)
    return center.where((low < mean) & (mean < high), mean)


def _normal_cdf(z: Tensor) -> Tensor:
    """Unlike `ndtr`, precise far into the lower tail."""
    return torch.erfc(-z / math.sqrt(2)) / 2


def _middles(values: Tensor) -> Tensor:
    return (values[:, 1:] + values[:, :-1]) / 2


def _mean(values: Tensor, reached: Tensor) -> Tensor:
    return (reached.diff() * _middles(values)).sum(1)
