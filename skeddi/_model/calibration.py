"""What held-out entries say about each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skeddi._model.layout import Layout
from skeddi._model.opinions import NETWORKS, OTHERS
from skeddi._model.stack import NO_WEIGHT

SCORE_GROUPS = 64


@dataclass(frozen=True)
class Calibration:
    """Tensors are (columns,) unless marked. The names of the fields are stored."""

    log_weights: Tensor  # (columns, experts) in the stack's mean
    density_share: Tensor  # the Gaussian model's weight in a mixture with the networks
    normal_share: Tensor  # the normal's weight in the stack's shape
    spread: Tensor  # the factor on the standard deviation
    draw_position: Tensor  # the last is drawn first
    score_group: Tensor  # those of a group are hidden together in a score
    doubt: Tensor  # the variance of each slope that moves a whole drawn table

    @classmethod
    def neutral(cls, layout: Layout, n_bags: int = 0) -> Self:
        """The networks have all the weight."""
        marginals = layout.marginals
        zeros = torch.zeros_like(layout.center)
        log_weights = zeros.new_full((len(zeros), OTHERS.start + n_bags), NO_WEIGHT)
        log_weights[:, NETWORKS] = 0
        # With the best observed first, a draw after dropout is given what the dropout depends on.
        n_observed = np.add.reduceat(marginals.counts, marginals.starts[:-1])
        position = n_observed.argsort(stable=True).argsort()
        # Columns that are alike are neighbours in this order, and so fall in different groups.
        group = np.lexsort((marginals.center, marginals.scale)).argsort() % SCORE_GROUPS
        return cls(
            log_weights=log_weights,
            density_share=zeros,
            normal_share=zeros,
            spread=zeros + 1,
            draw_position=layout.tensor(position),
            score_group=layout.tensor(group),
            doubt=zeros,
        )
