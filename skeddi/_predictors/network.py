"""The networks' own prediction of the targets."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from skeddi._model.gaussian import Gaussian
from skeddi._model.geometry import normal_bins
from skeddi._model.joint import JointModel
from skeddi._model.partial_vae import PartialVAE
from skeddi._predictors.base import TargetPredictor


@dataclass(frozen=True)
class NetworkPredictor(TargetPredictor):
    """With a `model`, its Gaussian is mixed in for a target of classes or point masses."""

    network: PartialVAE
    model: JointModel | None = None

    def read_out(self, embedding: Tensor) -> list[Tensor]:
        network, hidden = self.network, self.network.hidden(embedding)
        return [network.column_probabilities(hidden, column) for column in network.layout.targets]

    def _mixed(
        self, p: Tensor, column: int, moments: Callable[[Gaussian], tuple[Tensor, Tensor]]
    ) -> Tensor:
        if self.model is None:
            return p
        (block, slot), share = self.model.layout.place[column], self.model.calibration.density_share
        if share[column] and not self.model.geometry[block.index].smooth[slot]:
            gaussian = next(g for g in self.model.gaussians if column in g.columns)
            z, prior = (table[: p.shape[-1], slot] for table in (block.z, block.log_prior))
            p = p.double().lerp(normal_bins(z, prior, *moments(gaussian)), share[column])
        return p / p.sum(-1, keepdim=True)

    def predict_proba(self, values: Tensor) -> list[Tensor]:
        layout, found = self.network.layout, self.read_out(self.network.embed(values))
        z = layout.standardise(values)
        return [
            self._mixed(p.T, j, lambda gaussian, j=j: gaussian.of_column(z, j))  # type: ignore[misc]
            for j, p in zip(layout.targets, found, strict=True)
        ]

    def predict_proba_after(self, values: Tensor, columns: Tensor, answers: Tensor) -> list[Tensor]:
        """An answer is one addition to the set embedding."""
        network, layout = self.network, self.network.layout
        added = network.embed_entries(columns, answers)[:, None]
        chunks = network.embed(values).split(network.rows_per_pass(len(columns)), 1)
        parts = [self.read_out((chunk[:, :, None] + added).flatten(1, 2)) for chunk in chunks]
        found = [torch.cat(p, 1).unflatten(1, (len(values), -1)) for p in zip(*parts, strict=True)]
        given = layout.standardise(values), columns, layout.standardise(answers, columns)
        return [
            self._mixed(p.movedim(0, -1), j, lambda gaussian, j=j: gaussian.after(*given, j))  # type: ignore[misc]
            for j, p in zip(layout.targets, found, strict=True)
        ]
