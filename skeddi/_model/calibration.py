"""What held-out entries say about each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.layout import Layout, interpolate
from skeddi._model.stack import NO_ODDS

N_COVERAGES = 101
SCORE_GROUPS = 64


@dataclass(frozen=True)
class Calibration:
    """Tensors are (columns,) unless marked. The names of the fields are stored."""

    mean_odds: Tensor  # the Gaussian model's log odds against the networks, in the mean
    density_share: Tensor  # that model's weight in the density
    nominal: Tensor  # (columns, N_COVERAGES) the nominal coverage that gives 0%, 1%, ..., 100%
    draw_position: Tensor  # the last is drawn first
    score_group: Tensor  # those of a group are hidden together in a score
    doubt: Tensor  # the variance of each slope that moves a whole drawn table

    @classmethod
    def neutral(cls, layout: Layout) -> Self:
        marginals = layout.marginals
        zeros = torch.zeros_like(layout.center)
        nominal = torch.linspace(0, 1, N_COVERAGES, dtype=zeros.dtype, device=zeros.device)
        # With the best observed first, a draw after dropout is given what the dropout depends on.
        n_observed = np.add.reduceat(marginals.counts, marginals.starts[:-1])
        position = n_observed.argsort(stable=True).argsort()
        # Columns that are alike are neighbours in this order, and so fall in different groups.
        group = np.lexsort((marginals.center, marginals.scale)).argsort() % SCORE_GROUPS
        return cls(
            mean_odds=zeros + NO_ODDS,
            density_share=zeros,
            nominal=nominal.repeat(len(zeros), 1),
            draw_position=layout.tensor(position),
            score_group=layout.tensor(group),
            doubt=zeros,
        )

    def interval(
        self, distribution: PredictiveDistribution, coverage: float
    ) -> tuple[Tensor, Tensor]:
        """The central interval that had this coverage, widened where needed to hold the mean."""
        table = self.nominal
        grid = torch.linspace(0, 1, N_COVERAGES, dtype=table.dtype, device=table.device)
        wanted = torch.full_like(table[:, :1], coverage)
        nominal = interpolate(wanted, grid.repeat(len(table), 1), table)[distribution.columns, 0]
        lower = distribution.quantile((1 - nominal) / 2)
        upper = distribution.quantile((1 + nominal) / 2)
        mean = distribution.mean()
        return lower.minimum(mean), upper.maximum(mean)
