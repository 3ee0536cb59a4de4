"""The selector's own predictor: the networks' logits or mean, pooled with other members'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.joint import JointModel
from skeddi._model.layout import Layout
from skeddi._predictors.base import Member, TargetPredictor
from skeddi._predictors.logistic import LogisticPredictor
from skeddi._predictors.network import NetworkPredictor
from skeddi._predictors.trees import TreePredictor

MEMBERS: dict[str, type[Member]] = {"trees": TreePredictor, "logistic": LogisticPredictor}


class Weighted(NamedTuple):
    name: str  # in `MEMBERS`
    target: int
    weight: float
    predictor: Member


@dataclass(frozen=True)
class Ensemble(TargetPredictor):
    """The networks have the weight that the members leave."""

    networks: NetworkPredictor
    members: Sequence[Weighted] = ()
    class_bins: Sequence[np.ndarray] = ()  # each class's bin, where a frozen imputer's differ
    shrinkage: float = 0  # of the logits, towards those of the classes' shares

    def weights(self, target: int) -> dict[str, float]:
        own = {member.name: member.weight for member in self.members if member.target == target}
        return {"networks": 1 - sum(own.values())} | own

    def _pooled(self, ask: Callable[[TargetPredictor], list[Tensor]]) -> list[Tensor]:
        pooled = ask(self.networks)
        every = range(len(pooled) if self.shrinkage else 0)
        layout = self.networks.network.layout
        joined = (m.target for m in self.members if not layout.ordered[layout.targets[m.target]])
        for target in {*every, *joined}:
            logits = self.weights(target)["networks"] * log(pooled[target])
            for member in (member for member in self.members if member.target == target):
                logits += member.weight * log(ask(member.predictor)[0])
            if self.shrinkage:
                logits = logits.lerp(log_shares(layout, target), self.shrinkage)
            pooled[target] = logits.movedim(-1, 0).softmax(0).movedim(0, -1)
        for target, bins in enumerate(self.class_bins):
            pooled[target] = pooled[target][..., bins] / pooled[target][..., bins].sum(-1, True)
        return pooled

    def predict_proba(self, values: Tensor) -> list[Tensor]:
        return self._pooled(lambda predictor: predictor.predict_proba(values))

    def predict_proba_after(self, values: Tensor, columns: Tensor, answers: Tensor) -> list[Tensor]:
        return self._pooled(lambda each: each.predict_proba_after(values, columns, answers))

    def distribution(self, values: Tensor, target: int) -> PredictiveDistribution:
        """Of a numeric target. The members move the networks' mean."""
        model = self.networks.model
        assert model is not None
        found = model.column_distribution(values, model.layout.targets[target])
        moves = [
            member.weight * (member.predictor.predict_mean(values) - found.opinions.network_mean)
            for member in self.members
            if member.target == target
        ]
        return found.with_opinions(tree_shift=torch.stack(moves).sum(0)) if moves else found

    def of_targets(
        self, method: Callable[[PredictiveDistribution], Tensor], features: np.ndarray
    ) -> np.ndarray:
        """(rows, ..., targets): `method` of each numeric target's distribution."""

        def stacked(model: JointModel, rows: Tensor) -> Tensor:
            targets = range(model.layout.n_targets)
            return torch.stack([method(self.distribution(rows, k)) for k in targets], -1)

        model = self.networks.model
        assert model is not None
        return model.apply(stacked, model.layout.with_targets(features))


def log(p: Tensor) -> Tensor:
    return p.double().clamp(min=1e-300).log()


def log_shares(layout: Layout, target: int) -> Tensor:
    """Smoothed well, since the shares in a few rows are uncertain too."""
    counts = layout.marginals.counts[layout.marginals.bins(layout.targets[target])] + 8
    return layout.tensor(np.log(counts / counts.sum()))
