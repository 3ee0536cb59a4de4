"""Training by Adam, with early stopping."""

from typing import Any

import numpy as np
from torch.optim.swa_utils import get_ema_multi_avg_fn

from skeddi._model.partial_vae import PartialVAE
from skeddi._training.loop import BeforeEachStep, KeepBest, copied, schedule
from skeddi._training.losses import held_out_loss
from skeddi._training.networks import NetworkRun
from skeddi._training.plan import STEPS_PER_ITERATION

WARM_UP_STEPS = 20  # over which the learning rate rises
KL_WARM_UP_STEPS = 200  # over which the bound's KL term comes in
N_VALIDATIONS = 12
PATIENCE = 4  # validations without a gain, after which training stops
ANNEALING = 0.3  # the share of the iterations that see all rows, at a falling rate


class AdamRun(NetworkRun):
    """The fitted weights are a running average of Adam's."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        network = self.objective.network
        self.average = network.with_weights(copied(network.weights))
        self.optimizers = [self._adam(list(network.weights))]
        self.n_annealing = int(ANNEALING * self.plan.max_iter)

    def _prepare_step(self) -> None:
        self.n_steps += 1
        self.objective.kl_weight = min(1, self.n_steps / KL_WARM_UP_STEPS)
        if self.n_steps % 5 == 0:  # the average spans the last 15% of the steps, and at most 150
            update = get_ema_multi_avg_fn(max(0, 1 - 5 / (1 + min(0.15 * self.n_steps, 150))))
            update(list(self.average.weights.values()), list(self.objective.weights), None)

    def train_with_validation(self, share: float) -> None:
        plan = self.plan
        rows = self.rows
        total = plan.max_iter - self.n_annealing
        size = int(np.clip(60_000 // rows.layout.n_columns, 200, 2000)) // plan.n_networks
        batches = [rows.batch(*rows.held_out_rows(k, size)) for k in range(plan.n_networks)]
        best = KeepBest(
            self.average.weights,
            lambda: held_out_loss(self.average, batches, plan),
            every=max(1, round(total / N_VALIDATIONS)),
            patience=PATIENCE,
        )
        warm_up = schedule(lambda step: min(1, (step + 1) / WARM_UP_STEPS))
        iterations_before = len(self.curve)
        steps_before = self.n_steps
        self._run(self._spend(share, total), BeforeEachStep(self._prepare_step), warm_up, best)
        n_run = len(self.curve) - iterations_before
        if n_run % best.every:
            best.check(n_run)
        self.n_steps = steps_before + best.best_iteration * STEPS_PER_ITERATION
        self.held_out = self.average.with_weights(best.best)
        if best.best_iteration < n_run:
            for name, weight in best.best.items():
                self.average.weights[name].copy_(weight)
                self.objective.network.weights[name].detach().copy_(weight)

    def _anneal(self, n_iterations: int, rate: float) -> PartialVAE:
        total = max(1, n_iterations * STEPS_PER_ITERATION)
        falling = schedule(lambda step: rate * min(1, (step + 1) / 10) * (1 - step / total))
        self._run(n_iterations, BeforeEachStep(self._prepare_step), falling)
        return self.average

    def _train_on_all_rows(self) -> PartialVAE:
        in_proportion = self.n_steps / STEPS_PER_ITERATION * ANNEALING / (1 - ANNEALING)
        return self._anneal(min(self.n_annealing, round(in_proportion)), 1)

    def resume(self, n_new: int, n_seen: int, share: float) -> PartialVAE:
        n_iterations = self._resumed_length(n_new)
        self.n_steps = max(100, n_iterations * STEPS_PER_ITERATION)
        return self._anneal(n_iterations, (n_new / (n_new + n_seen)) ** 0.5)
