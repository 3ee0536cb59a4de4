"""How a model is trained: by Adam with early stopping, or by SG-HMC.

A run has two phases. `explore` trains with each network's fold held out, and may be called
more than once. `finish` trains on all the rows and returns the fitted model.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from skeddi._model.joint import ALL_ODDS, JointModel
from skeddi._model.layout import Layout
from skeddi._model.linear import FINAL_ROWS, Gaussian, fit_gaussians
from skeddi._model.network import Network
from skeddi._model.sghmc import SGHMC
from skeddi._table.marginals import Marginals
from skeddi._training.batches import STEPS_PER_ITERATION, TrainingRows
from skeddi._training.calibration import calibrate, linear_path_suffices
from skeddi._training.objective import Objective, held_out_loss
from skeddi._training.settings import Settings
from skeddi._training.trainer import BeforeEachStep, KeepBest, Record, Snapshots, Trainer, copied

MOST_TRAINING_CELLS = 6_000_000
COOLING = 0.3  # the share of Adam's iterations that see all rows, at a falling rate
LARGE_ROWS, TRIAL = 20_000, 0.4  # the share of exploring after which such a table may stop


class Run(ABC):
    """`curve` has each iteration's loss for each network."""

    def __init__(
        self, settings: Settings, network: Network, values: np.ndarray, generator: torch.Generator
    ) -> None:
        self.settings, self.generator, layout = settings, generator, network.layout
        most = max(20_000, MOST_TRAINING_CELLS // layout.n_columns)
        chosen = torch.randperm(len(values), generator=generator)[:most].numpy()
        values = layout.marginals.without_errors(values[chosen])
        self.rows = TrainingRows(values, layout, len(network), settings.batch_size, generator)
        self.objective = self._objective(network)
        self.n_iterations = settings.n_iterations(len(values), layout.n_targets)
        self.curve: list[list[float]] = []
        self.bar = tqdm(total=self.n_iterations, disable=not settings.verbose, desc="skeddi")
        self.held_out = network

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *error: Any) -> None:
        self.bar.total = self.bar.n
        self.bar.close()

    @abstractmethod
    def _objective(self, network: Network) -> Objective: ...

    def _run(
        self, steppers: list[torch.optim.Optimizer], n_iterations: int, *callbacks: Callback
    ) -> None:
        trainer = Trainer(self.objective, steppers, [Record(self.curve, self.bar), *callbacks])
        trainer.run(self.rows, n_iterations)

    def _adam(self, names: list[str]) -> torch.optim.Optimizer:
        """Weights decay faster where they would memorise: markers, and classes of few rows."""
        layout, weights = self.rows.layout, self.objective.network.weights
        classifies = layout.n_targets and not layout.marginals.ordered[-1]
        quickly = classifies and not self.settings.full_bound and self.settings.readout
        decay = float(np.clip(550 / len(self.rows), 0.05, 0.4)) if quickly else 0.05
        groups = [
            {"params": [weights[n] for n in names if n != "code.markers"], "weight_decay": decay},
            {"params": [weights[n] for n in names if n == "code.markers"], "weight_decay": 0.7},
        ]
        return torch.optim.AdamW(groups, self.settings.learning_rate, (0.9, 0.99), fused=True)

    @abstractmethod
    def explore(self, share: float) -> None:
        """Spend up to `share` of this phase, and leave the result in `held_out`."""

    @abstractmethod
    def _finish(self) -> Network: ...

    @abstractmethod
    def resume(self, n_rows_seen: int) -> Network:
        """Go on training a fitted network on new rows alone."""

    def _in_float64(self, network: Network) -> Network:
        return network.to(torch.float64, self.rows.layout.device)

    @cached_property
    def gaussians(self) -> list[Gaussian]:
        layout, marginals = self.rows.layout, self.rows.layout.marginals
        if not self.held_out.architecture.readout:
            return []
        eligible = (marginals.n_bins > 1) & (marginals.ordered | (marginals.n_bins == 2))
        z = layout.standardise(self.rows.values[:FINAL_ROWS])
        return fit_gaussians(z, layout.tensor(np.flatnonzero(eligible)))

    def finish(self) -> JointModel:
        self.rows.holding_out = False
        network = self._in_float64(self._finish())
        calibration = calibrate(self._in_float64(self.held_out), self.gaussians, self.rows)
        return JointModel(network, self.gaussians, calibration)

    def complete(self) -> JointModel:
        """Both phases in one go."""
        self.explore(1)
        return self.finish()

    def _resumed_length(self) -> int:
        """About eight passes over a chunk."""
        rows_an_iteration = STEPS_PER_ITERATION * self.settings.batch_size
        return min(self.n_iterations, math.ceil(8 * len(self.rows) / rows_an_iteration))


class AdamRun(Run):
    """The fitted weights are a running average of Adam's."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        network = self.objective.network
        self.average = network.with_weights(copied(network.weights))
        self.adam = self._adam(list(network.weights))
        self.n_steps = 0  # that led to the current weights
        self.n_cooling = int(COOLING * self.n_iterations)
        self.n_explored = 0.0

    def _objective(self, network: Network) -> Objective:
        full, dropout = self.settings.full_bound, 0.1 if network.layout.n_targets else 0
        return Objective(
            network,
            self.generator,
            full_bound=full,
            dropout=dropout,
            bound_weight=1 if full else 0.1,
        )

    def _prepare_step(self, rate: float) -> None:
        self.n_steps += 1
        for group in self.adam.param_groups:
            group["lr"] = self.settings.learning_rate * rate
        self.objective.kl_weight = min(1, self.n_steps / 200)
        if self.n_steps % 5 == 0:
            share = min(1, 5 / (1 + min(0.15 * self.n_steps, 150)))
            for name, weight in self.objective.network.weights.items():
                self.average.weights[name].lerp_(weight.detach(), share)

    def explore(self, share: float) -> None:
        before, total = self.n_explored, self.n_iterations - self.n_cooling
        self.n_explored += share * total
        n_iterations, n_steps = round(self.n_explored) - round(before), self.n_steps
        rows, n_networks = self.rows, len(self.average)
        size = int(np.clip(60_000 // rows.layout.n_columns, 200, 2000)) // n_networks
        batches = [rows.batch(*rows.held_out_rows(k, size)) for k in range(n_networks)]
        best = KeepBest(
            self.average.weights,
            lambda: held_out_loss(self.average, batches, with_bound=self.settings.full_bound),
            every=max(1, round(total / 12)),
            patience=4,
        )
        warm_up = BeforeEachStep(lambda step: self._prepare_step(min(1, (step + 1) / 20)))
        started = len(self.curve)
        self._run([self.adam], n_iterations, warm_up, best)
        if (n_run := len(self.curve) - started) % best.every:
            best.check(n_run)
        self.n_steps = n_steps + best.best_iteration * STEPS_PER_ITERATION
        self.held_out = self.average.with_weights(best.best)
        if best.best_iteration < n_run:
            with torch.no_grad():
                for name, weight in best.best.items():
                    self.average.weights[name].copy_(weight)
                    self.objective.network.weights[name].copy_(weight)

    def complete(self) -> JointModel:
        """Stop early on a large table that proves Gaussian, and leave its means to that path."""
        settings, smooth = self.settings, not self.rows.layout.marginals.atom.any()
        if settings.max_iter or len(self.rows) < LARGE_ROWS or not (smooth and self.gaussians):
            return super().complete()
        self.explore(TRIAL)
        if not linear_path_suffices(self._in_float64(self.held_out), self.gaussians, self.rows):
            self.explore(1 - TRIAL)
            return self.finish()
        model = self.finish()
        odds = torch.full_like(model.calibration.mean_odds, ALL_ODDS)
        return replace(model, calibration=replace(model.calibration, mean_odds=odds))

    def _cool(self, n_iterations: int, rate: float) -> Network:
        total = n_iterations * STEPS_PER_ITERATION

        def prepare(step: int) -> None:
            self._prepare_step(rate * min(1, (step + 1) / 10) * (1 - step / total))

        self._run([self.adam], n_iterations, BeforeEachStep(prepare))
        return self.average

    def _finish(self) -> Network:
        in_proportion = self.n_steps / STEPS_PER_ITERATION * COOLING / (1 - COOLING)
        return self._cool(min(self.n_cooling, round(in_proportion)), 1)

    def resume(self, n_rows_seen: int) -> Network:
        self.rows.holding_out = False
        n_iterations = self._resumed_length()
        self.n_steps = max(100, n_iterations * STEPS_PER_ITERATION)
        return self._cool(
            n_iterations, max(0.1, (len(self.rows) / (len(self.rows) + n_rows_seen)) ** 0.5)
        )


class SamplerRun(Run):
    """Section 3.1: a variational step on q(z | x_O), and an SG-HMC step on the generative weights.

    The networks are independent chains. The read-out predicts cells from the set encoder's code,
    so where there is one, the set encoder is generative too.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        assert self.settings.sampler is not None
        self.sampler, network = self.settings.sampler, self.objective.network
        readout = network.architecture.readout
        variational = ("posterior",) if readout else ("posterior", "code", "trunk")
        groups = [
            {"params": [weight], "prior_scale": self._prior_scale(name)}
            for name, weight in network.weights.items()
            if not name.startswith(variational)
        ]
        self.sghmc = SGHMC(
            groups,
            lr=self.sampler.step_size,
            friction=self.sampler.friction,
            n_rows=len(self.rows) * self._row_weight(network),
            generator=self.generator,
        )
        adam = self._adam([name for name in network.weights if name.startswith(variational)])
        self.steppers = [adam, self.sghmc]
        self.n_burn_in = min(round(self.sampler.burn_in * self.n_iterations), self.n_iterations - 1)
        self.n_steps = 0
        self.n_explored = 0.0

    @staticmethod
    def _row_weight(network: Network) -> float:
        """How many times a row counts in the read-out's loss; in the bound it counts once.

        That loss is an average over masks, but a row informs the conditional of each. Counted once,
        the posterior underfits. A target is weighted up in the loss already, a numeric one most.
        """
        layout = network.layout
        if not network.architecture.readout:
            return 1
        return 8 if not layout.n_targets else 1 if layout.marginals.ordered[-1] else 2

    def _objective(self, network: Network) -> Objective:
        full = self.settings.full_bound
        weight = 1 / self._row_weight(network) if full or not network.layout.n_targets else 0.1
        return Objective(network, self.generator, full_bound=full, dropout=0, bound_weight=weight)

    def _prior_scale(self, name: str) -> float | torch.Tensor:
        """Wide for the code, so that one answer among many columns can move a prediction.

        In an output layer it is narrow for the single bins of an ordered column: they are many, and
        their noise would drown the location and precision.
        """
        network, (part, layer, *_) = self.objective.network, name.split(".")
        code = 6 if network.layout.n_targets else 2
        factor = {"code": code, "readout": 0.5}.get(part, 1)
        scale = self.sampler.prior_scale * factor * network.parameters()[name].scale
        if part not in ("readout", "decoder") or not layer.isdigit():
            return scale
        block = network.layout.blocks[int(layer)]
        shape = block.freedom.new_full(
            (len(block.columns), block.n_outputs), 2 if part == "readout" else 8
        )
        ordered = network.layout.ordered[block.columns, None]
        shape[:, : block.width] = torch.where(ordered, 0.3, 1 if part == "readout" else 3)
        return scale * shape.flatten()

    def _warm_up(self, step: int) -> None:
        """The KL term comes in gradually, or z would go unused; so does the noise, for speed."""
        self.n_steps += 1
        done = self.n_steps / max(1, self.n_burn_in * STEPS_PER_ITERATION)
        self.objective.kl_weight = min(1, 2 * done)
        self.sghmc.temperature = float(np.clip(4 * done - 1.4, 0, 1))

    def _collect(self, n_iterations: int, n_each: int, after: float = 0) -> Network:
        total = n_iterations * STEPS_PER_ITERATION
        snapshots = Snapshots(np.ceil(np.linspace(after * total, total, n_each + 1)[1:]).tolist())
        self._run(self.steppers, n_iterations, snapshots, BeforeEachStep(self._warm_up))
        return self.objective.network.with_weights(snapshots.stacked())

    def explore(self, share: float) -> None:
        before = self.n_explored
        self.n_explored += share * self.n_burn_in
        if n_iterations := round(self.n_explored) - round(before):
            self.held_out = self._collect(n_iterations, 4, after=0.5)

    def _sample(self, n_iterations: int) -> Network:
        self.sghmc.adapting = False
        wanted = self.sampler.n_weight_samples
        network = self._collect(n_iterations, math.ceil(wanted / len(self.objective.network)))
        return network.select(slice(-wanted, None))

    def _finish(self) -> Network:
        return self._sample(self.n_iterations - self.n_burn_in)

    def resume(self, n_rows_seen: int) -> Network:
        """The chunk stands in for all the rows so far, as a batch does for the table."""
        self.rows.holding_out = False
        self.n_burn_in = 0
        self.sghmc.n_rows *= 1 + n_rows_seen / len(self.rows)
        n_iterations = self._resumed_length()
        self._run(self.steppers, n_iterations)
        return self._sample(n_iterations)


def _new_run(
    settings: Settings, network: Network, values: np.ndarray, generator: torch.Generator
) -> Run:
    kind = AdamRun if settings.sampler is None else SamplerRun
    return kind(settings, network, values, generator)


def start(
    settings: Settings, values: np.ndarray, n_levels: list[int], n_targets: int, seed: int
) -> Run:
    """A run on (rows, columns) floats, of which the last `n_targets` columns are targets."""
    generator = torch.Generator().manual_seed(seed)
    marginals = Marginals.fit(values, n_levels, n_targets)
    layout = Layout(marginals, n_targets, n_targets, torch.float32, torch.device(settings.device))
    architecture = settings.architecture(len(values), n_levels, n_targets)
    network = Network.initial(architecture, layout, settings.n_networks, generator)
    return _new_run(settings, network, values, generator)


def resume(
    settings: Settings, model: JointModel, values: np.ndarray, n_rows_seen: int, seed: int
) -> tuple[JointModel, list[list[float]]]:
    """The model after more training on `values`, and the new part of its loss curve."""
    device = model.layout.device
    latest = torch.arange(-settings.n_networks, 0) % len(model.network)  # of each chain
    network = model.network.select(latest).to(torch.float32, device)
    with _new_run(settings, network, values, torch.Generator().manual_seed(seed)) as run:
        network = run.resume(n_rows_seen).to(torch.float64, device)
    z = model.layout.standardise(run.rows.values[:FINAL_ROWS])
    gaussians = [gaussian.updated(z) for gaussian in model.gaussians]
    return replace(model, network=network, gaussians=gaussians), run.curve
