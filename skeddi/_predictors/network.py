"""The networks' own prediction of the targets."""

from dataclasses import dataclass

import torch
from torch import Tensor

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

    def after(self, embedding: Tensor, columns: Tensor, answers: Tensor) -> list[Tensor]:
        """(rows, answers, classes), had a row's unknown `columns[k]` the value `answers[k]`.

        An answer is one addition to the rows' set embedding. The Gaussian model has no part in it.
        """
        network = self.network
        added = network.embed_entries(columns, answers)[:, None]
        chunks = embedding.split(network.rows_per_pass(len(columns)), 1)
        parts = [self.read_out((chunk[:, :, None] + added).flatten(1, 2)) for chunk in chunks]
        by_target = (torch.cat(p, 1) for p in zip(*parts, strict=True))
        return [p.unflatten(1, (-1, len(columns))).movedim(0, -1) for p in by_target]

    def _mixed(self, p: Tensor, column: int, values: Tensor) -> Tensor:
        if self.model is None:
            return p
        layout = self.model.layout
        block, slot = layout.place[column]
        share = self.model.calibration.density_share[column]
        if share and not self.model.geometry[block.index].smooth[slot]:
            gaussian = next(g for g in self.model.gaussians if column in g.columns)
            moments = gaussian.of_column(layout.standardise(values), column)
            z, prior = (table[: p.shape[-1], slot] for table in (block.z, block.log_prior))
            p = p.double().lerp(normal_bins(z, prior, *moments), share)
        return p / p.sum(-1, keepdim=True)

    def predict_proba(self, values: Tensor) -> list[Tensor]:
        found = self.read_out(self.network.embed(values))
        pairs = zip(self.network.layout.targets, found, strict=True)
        return [self._mixed(p.T, column, values) for column, p in pairs]
