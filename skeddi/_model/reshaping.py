"""Change the spread or the mean of a histogram, and move none of its bins."""

import torch
from torch import Tensor

# It is part of the stored format.
MAX_APPROACH = 0.995  # the share of the way to an end of its range that a tilt may move a mean

MAX_SLOPE = 6  # as its inverse hyperbolic sine
N_BISECTIONS = 7
N_NEWTON_STEPS = 3


def tempered(p: Tensor, log_prior: Tensor, spread: Tensor) -> Tensor:
    """(entries, bins) probabilities, with the evidence in them raised to the power 1 / spread².

    That multiplies the standard deviation of a narrow normal by `spread`.
    """
    evidence = p.log() - log_prior
    return (log_prior + evidence / spread[:, None].square()).softmax(1)


def tilted(p: Tensor, z: Tensor, mean: Tensor) -> Tensor:
    """(entries, bins) probabilities of the values `z`, reweighted by exp(slope z) to have `mean`.

    Of all distributions with that mean it is the closest to `p`, by the Kullback-Leibler divergence
    (Csiszár, 1975). Bisection and then Newton's method find the slope. A mean at an end of the
    range would leave all other values impossible, so it stops short of that.
    """
    now = (p * z).sum(1)
    lowest = now.lerp(z.amin(1), MAX_APPROACH)
    highest = now.lerp(z.amax(1), MAX_APPROACH)
    distances = (z - mean.clamp(lowest, highest)[:, None]).T.contiguous()
    logits = p.log().T.contiguous()

    def reweighted(slope: Tensor) -> Tensor:
        return logits.addcmul(slope, distances).softmax(0)

    tilt = torch.zeros_like(mean)
    for k in range(1, N_BISECTIONS + 1):
        excess = (reweighted(tilt.sinh()) * distances).sum(0)
        tilt -= excess.sign() * MAX_SLOPE / 2**k
    step = MAX_SLOPE / 2**N_BISECTIONS
    slope = tilt.sinh()
    for _ in range(N_NEWTON_STEPS):
        weighted = reweighted(slope) * distances
        change = weighted.sum(0) / ((weighted * distances).sum(0) + 1e-300)
        slope = (slope - change).clamp((tilt - step).sinh(), (tilt + step).sinh())
    return reweighted(slope).T
