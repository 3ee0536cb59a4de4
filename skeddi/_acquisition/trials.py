"""Try on held-out rows whether planning pays.

`networks` has, at k, k + n, ..., those that have not seen fold k of n.
"""

from dataclasses import replace

import numpy as np

from skeddi._acquisition.policy import Policy
from skeddi._acquisition.rules import Rules
from skeddi._acquisition.trajectories import steps_of
from skeddi._model.partial_vae import PartialVAE
from skeddi._predictors.network import NetworkPredictor
from skeddi._training.masks import TrainingRows

MAX_ROWS = 500  # of each fold
PLANNING_Z = 2.5  # standard errors by which planning must beat the greedy order


class Trial:
    def __init__(self, networks: PartialVAE, rows: TrainingRows) -> None:
        folds = [(fold & rows.first).nonzero()[:MAX_ROWS, 0] for fold in rows.held_out]
        self.networks, self.targets = networks, rows.layout.targets
        self.folds = np.repeat(range(len(folds)), [len(fold) for fold in folds])
        index = [row for fold in folds for row in fold.tolist()]
        self.features = rows.values[index, : self.targets.start].cpu().numpy()
        self.truth, self.plan = rows.bins[index][:, self.targets].cpu().numpy(), rows.plan

    def _losses(self, steps: np.ndarray, length: int) -> np.ndarray:
        """The (length + 1, rows) log loss after each step."""
        losses, n_folds = np.zeros((length + 1, len(steps))), self.plan.n_networks
        for k in np.unique(self.folds).tolist():
            own, network = self.folds == k, self.networks.select(slice(k, None, n_folds))
            shown = steps[own] <= np.arange(length + 1)[:, None, None]
            known = np.concatenate(np.where(shown, self.features[own], np.nan))
            found = NetworkPredictor(network).probabilities(network, known)
            for p, truth in zip(found, self.truth[own].T, strict=True):
                right = p.reshape(length + 1, len(truth), -1)[:, np.arange(len(truth)), truth]
                losses[:, own] -= np.log(right + 1e-6)
        return losses

    def favours(self, planned: Policy, length: int) -> bool:
        """Whether the loss is clearly lower along its trajectories than along the greedy ones."""
        if len(self.features) < 30:
            return False
        greedy, own = (
            self._losses(steps_of(Rules(policy, {}), self.features, length), length).sum(0)
            for policy in (replace(planned, planning_head=None), planned)
        )
        saved = greedy - own
        return bool(saved.mean() * len(saved) ** 0.5 > PLANNING_Z * saved.std())
