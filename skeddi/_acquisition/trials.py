"""Try a policy on held-out rows: whether planning pays, and how much of a promised gain comes true.

`networks` has, at k, k + n, ..., those that have not seen fold k of n.
"""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from skeddi._acquisition.policy import Policy
from skeddi._acquisition.rules import Rules
from skeddi._acquisition.state import AcquisitionState
from skeddi._acquisition.trajectories import steps_of
from skeddi._model.partial_vae import PartialVAE
from skeddi._predictors.network import NetworkPredictor
from skeddi._training.masks import TrainingRows

N_AHEAD, N_STEPS = 3, 8
PRIOR_ROWS = 200  # that it takes to outweigh the usual share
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

    def realised(self, policy: Policy) -> float:
        """The factor on the strength of the best few questions that explains the fall in loss.

        It is under 1 where questions repeat one another, or the model has learnt noise.
        """
        rules, n_rows = Rules(policy, {}), len(self.features)
        if not n_rows:
            return policy.realised
        steps = steps_of(rules, self.features, N_STEPS)
        losses, factors = self._losses(steps, N_STEPS), np.linspace(0.3, 1, 36)[:, None]
        missed = np.zeros(len(factors))
        for now in range(int(policy.questions.askable.sum() > N_AHEAD), N_STEPS - N_AHEAD + 1):
            state = AcquisitionState.knowing(self.features, steps <= now)
            step = rules.step(state, np.arange(n_rows), {})
            is_open = policy.questions.with_any(state.unasked() & ~np.isnan(self.features))
            best = np.argsort(-step.rates * is_open, 1)[:, :N_AHEAD]
            found = NetworkPredictor(policy.network).probabilities(policy.network, state.values)
            entropy = entr(np.hstack(found)).sum(1) + 1e-9
            shares = np.take_along_axis(step.gains * is_open, best, 1) / entropy[:, None]
            left = (1 - shares.clip(max=0.999)).prod(1) ** factors
            missed += (1 - left) @ entropy - (losses[now] - losses[now + N_AHEAD]).sum()
        own = float(factors[abs(missed).argmin(), 0])
        return (n_rows * own + PRIOR_ROWS * policy.realised) / (n_rows + PRIOR_ROWS)
