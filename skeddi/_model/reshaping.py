"""Change the spread or the mean of a distribution, and keep its kind of shape."""

import torch
from torch import Tensor

from skeddi._model.layout import interpolate
from skeddi._model.mixture import Mixture

# They are part of the stored format.
MAX_APPROACH = 0.9  # the share of the way to an end of its range that a tilt may move a mean
MAX_STRETCH = 3

MAX_TILT = 6  # as the inverse hyperbolic sine of the slope
N_BISECTIONS = 22


def tempered(p: Tensor, log_prior: Tensor, spread: Tensor) -> Tensor:
    """(entries, bins) probabilities, with the evidence in them raised to the power 1 / spread².

    That multiplies the standard deviation of a narrow normal by `spread`, and moves no bin.
    """
    evidence = p.log() - log_prior
    return (log_prior + evidence / spread[:, None].square()).softmax(1)


def tilted(p: Tensor, z: Tensor, mean: Tensor) -> Tensor:
    """(entries, bins) probabilities of the values `z`, reweighted by exp(slope z) to have `mean`.

    Of all distributions with that mean it is the closest to `p`, by the Kullback-Leibler divergence
    (Csiszár, 1975). The slope is found by bisection. A mean at an end of the range would leave all
    other values impossible, so it stops short of that.
    """
    now = (p * z).sum(1)
    lowest = now.lerp(z.amin(1), MAX_APPROACH)
    highest = now.lerp(z.amax(1), MAX_APPROACH)
    distances = (z - mean.clamp(lowest, highest)[:, None]).T.contiguous()
    logits = p.log().T.contiguous()
    tilt = torch.zeros_like(mean)
    for k in range(1, N_BISECTIONS + 1):
        excess = (logits.addcmul(tilt.sinh(), distances).softmax(0) * distances).sum(0)
        tilt -= (excess * 1e6).clamp(-1, 1) * MAX_TILT / 2**k
    return logits.addcmul(tilt.sinh(), distances).softmax(0).T


def stretch_of_shift(shape: Mixture, distance: Tensor) -> Tensor:
    """How much wider a distribution gets when its mean is moved by `distance`.

    A symmetric one keeps its width. A skewed one, such as that of an income, grows from its short
    end, as a log-normal grows from its origin. Where quantiles lie a below and b above the median,
    that origin is a b / (b - a) below it.
    """
    levels = distance.new_tensor([0.05, 0.5, 0.95]).repeat(len(distance), 1)
    quantiles = interpolate(levels, shape.reached.contiguous(), shape.values.contiguous())
    below, above = quantiles.diff().T
    origin = quantiles[:, 1] - below * above / (above - below)
    growth = (distance / (shape.mean() - origin)).nan_to_num(0, 0, 0)
    return (1 + growth * (1 - shape.share)).clamp(1 / MAX_STRETCH, MAX_STRETCH)
