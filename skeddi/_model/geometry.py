"""What lies inside the bins of a block of columns."""

import math

import numpy as np
import torch
from torch import Tensor

from skeddi._model.layout import IMPOSSIBLE, Block, Layout

TAIL = 0.25  # in standard deviations: the scale of the exponential tail beyond the observed range
MIN_WIDTH = 1e-3  # of a bin, in standard deviations


class BinGeometry:
    """In the columns' own units. Tensors are (columns,) or (columns, bins, ...)."""

    def __init__(self, layout: Layout, block: Block) -> None:
        marginals = layout.marginals
        columns = block.columns.cpu().numpy()
        # A column with fewer bins than the block is padded with empty ones at its upper end.
        within = np.minimum(np.arange(block.width), marginals.n_bins[columns, None] - 1)
        padding = np.arange(block.width) > within
        bins = marginals.starts[columns, None] + within
        knots = marginals.knots[bins]
        knots[padding] = knots[padding][:, -1:]

        self.block = block
        self.is_target = block.columns >= layout.targets.start
        self.ordered = layout.ordered[block.columns]
        self.center = layout.center[block.columns]
        self.scale = layout.scale[block.columns]
        self.knots = layout.tensor(knots)
        self.means = layout.tensor(marginals.means[bins])
        self.point_mass = layout.tensor(marginals.point_mass[bins])
        self.real = layout.tensor(~padding)
        self.smooth = ~self.point_mass.any(1)  # a Gaussian is a fair shape for such a column
        self.range = self.knots.flatten(1)[:, [0, -1]]  # (columns, 2) of the observed values
        widths = (self.knots[..., -1] - self.knots[..., 0]) / self.scale[:, None]
        self.second_moment = block.z.T.square() + widths.square() / 12  # of the z-score, in a bin

    def bin_of(self, slots: Tensor, x: Tensor) -> Tensor:
        edges = (self.knots[:, :-1, -1] + self.knots[:, 1:, 0]) / 2
        edges = edges.masked_fill(~self.real[:, 1:], math.inf)
        return (x[:, None] > edges[slots]).sum(1)

    def log_density_in_bin(self, slots: Tensor, bins: Tensor, x: Tensor) -> Tensor:
        """log p(x | bin): flat inside the range, with an exponential tail beyond each end.

        A point mass has no density: 0 at its value, and falling with the distance.
        """
        scale = self.scale[slots]
        low = self.knots[slots, bins, 0]
        high = self.knots[slots, bins, -1]
        beyond = (low - x).maximum(x - high).clamp(min=0) / scale
        n_tails = (bins == 0).double() + (bins == self.real.sum(1)[slots] - 1).double()
        width = (high - low + n_tails * TAIL * scale).maximum(MIN_WIDTH * scale)
        return -beyond / TAIL - torch.where(self.point_mass[slots, bins], 0, width.log())


def normal_bins(z: Tensor, log_prior: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """The marginal of bins at `z`, reweighted from N(0, 1) to N(mean, variance): (..., bins)."""
    logits = log_prior + (z.square() - (z - mean[..., None]).square() / variance[..., None]) / 2
    return logits.masked_fill(log_prior == IMPOSSIBLE, -math.inf).softmax(-1)
