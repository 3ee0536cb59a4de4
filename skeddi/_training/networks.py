"""What training the networks by Adam and sampling their weights have in common."""

import math
from abc import ABC, abstractmethod

import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from skeddi._model.partial_vae import PartialVAE
from skeddi._training.loop import Record, Trainer
from skeddi._training.losses import Objective
from skeddi._training.masks import TrainingRows
from skeddi._training.plan import STEPS_PER_ITERATION

RESUMED_PASSES = 8  # over the new rows and their stand-ins, in `partial_fit`


class NetworkRun(ABC):
    """The training of the networks, in two phases.

    `train_with_validation` holds out each network's fold, and may be called more than once.
    `finish` trains on all the rows.
    """

    optimizers: list[torch.optim.Optimizer]

    def __init__(self, network: PartialVAE, rows: TrainingRows, verbose: bool) -> None:
        self.rows = rows
        self.plan = rows.plan
        self.held_out = network  # at k, k + n, ..., networks that have not seen fold k of n
        self.objective = Objective(network, rows.plan, rows.generator)
        self.curve: list[list[float]] = []  # each iteration's loss for each network
        self.bar = tqdm(total=rows.plan.max_iter, disable=not verbose, desc="skeddi")
        self.n_steps = 0  # that led to the current weights
        self._share_spent = 0.0

    def close(self) -> None:
        """Leave the progress bar full, even if training stopped early."""
        self.bar.total = self.bar.n
        self.bar.close()

    @abstractmethod
    def train_with_validation(self, share: float) -> None:
        """Spend up to `share` of this phase, and leave the result in `held_out`."""

    def finish(self) -> PartialVAE:
        """The fitted networks, in float64."""
        self.rows.holding_out = False
        return self._train_on_all_rows().to(torch.float64)

    @abstractmethod
    def _train_on_all_rows(self) -> PartialVAE: ...

    @abstractmethod
    def resume(self, n_new: int, n_seen: int, share: float) -> PartialVAE:
        """Go on training a fitted network, on new rows with this `share`, and stand-ins."""

    def _spend(self, share: float, total: int) -> int:
        """How many of `total` iterations the next `share` has."""
        spent = round(self._share_spent * total)
        self._share_spent += share
        return round(self._share_spent * total) - spent

    def _run(self, n_iterations: int, *callbacks: Callback) -> None:
        seen = 1 - (self.rows.held_out & self.rows.holding_out).float().mean(1)
        record = Record(self.curve, self.bar, seen)
        Trainer(self.objective, self.optimizers, [record, *callbacks]).run(self.rows, n_iterations)

    def _adam(self, names: list[str]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            [self.objective.network.weights[name] for name in names],
            lr=self.plan.learning_rate,
            betas=(0.9, 0.99),
            weight_decay=self.plan.weight_decay,
            fused=True,
        )

    def _resumed_length(self, n_new: int) -> int:
        """In iterations. A pass reads at most three rows for each new one."""
        n_rows = min(len(self.rows), 3 * n_new)
        n_steps = RESUMED_PASSES * n_rows / self.plan.batch_size
        return min(self.plan.max_iter, math.ceil(n_steps / STEPS_PER_ITERATION))
