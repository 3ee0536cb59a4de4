"""Start a training run, or resume one on new rows."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from skeddi._model import sampling
from skeddi._model.binning import Marginals
from skeddi._model.joint import JointModel
from skeddi._model.layout import Layout
from skeddi._model.partial_vae import PartialVAE
from skeddi._training.adam import AdamRun
from skeddi._training.base import Run
from skeddi._training.copies import find_originals
from skeddi._training.extremes import find_fences
from skeddi._training.jumps import with_jumps
from skeddi._training.levels import level_scales
from skeddi._training.masks import TrainingRows
from skeddi._training.plan import TrainingPlan
from skeddi._training.replay import ReplayRows, differs, share_of_chunk
from skeddi._training.sampler_run import SamplerRun
from skeddi._training.weights import copies_of


class Data(NamedTuple):
    values: np.ndarray  # (rows, columns) floats
    originals: np.ndarray  # (rows,) the position of the first row that each is a copy of
    n_levels: list[int]  # 0 for an ordered column
    n_targets: int  # the last columns
    copies: np.ndarray | None = None  # how often each of the table's rows is here, for its weight
    groups: np.ndarray | None = None  # (rows,) those with the same number stay in one fold

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        weights: np.ndarray | None,
        n_levels: list[int],
        n_targets: int = 0,
        *,
        counts: bool = False,
    ) -> "Data":
        """With `counts`, each copy that a weight makes is evidence of its own."""
        originals = find_originals(values, n_levels)
        if weights is None:
            return cls(values, originals, n_levels, n_targets)
        copies = copies_of(weights, values, counts=counts)
        _, first, same = np.unique(originals.repeat(copies), return_index=True, return_inverse=True)
        originals = np.arange(len(same)) if counts else first[same]
        return cls(values.repeat(copies, 0), originals, n_levels, n_targets, copies)

    def grouped(self, groups: np.ndarray) -> "Data":
        """From a group for each of the table's rows. A copy follows its original."""
        groups = groups if self.copies is None else groups.repeat(self.copies)
        return self._replace(groups=groups[self.originals])

    @property
    def first(self) -> np.ndarray:
        return np.asarray(self.originals == np.arange(len(self.values)))

    @property
    def shape(self) -> tuple[int, list[int], int]:
        """As `TrainingPlan.for_table` takes it."""
        return int(self.first.sum()), self.n_levels, self.n_targets


def _new_run(network: PartialVAE, rows: TrainingRows, verbose: bool) -> Run:
    return (AdamRun if rows.plan.sampler is None else SamplerRun)(network, rows, verbose)


def start(plan: TrainingPlan, data: Data, device: torch.device, seed: int, verbose: bool) -> Run:
    generator, design = torch.Generator().manual_seed(seed), plan.architecture
    values, n_levels, n_targets = data.values, data.n_levels, data.n_targets
    max_bins = [design.feature_bins] * (len(n_levels) - n_targets)
    max_bins += [design.target_bins] * n_targets
    distinct = values if data.first.all() else values[data.first], n_levels, n_targets
    found = find_fences(*distinct), level_scales(*distinct), data.first
    marginals = Marginals.fit(values, n_levels, max_bins, *found)
    layout = Layout(marginals, n_targets, n_targets, design.feature_bins, torch.float32, device)
    network = PartialVAE.initial(design, layout, plan.n_networks, generator)
    chosen = torch.randperm(len(values), generator=generator)[: plan.max_rows].numpy()
    some = marginals.without_errors(values[chosen]), data.originals[chosen]
    groups = None if data.groups is None else data.groups[chosen]
    return _new_run(network, TrainingRows(*some, layout, plan, generator, groups), verbose)


def drawn(model: JointModel, values: np.ndarray, generator: torch.Generator) -> np.ndarray:
    """The rows completed once, each by one of the networks."""
    completed, n_networks = values.copy(), len(model.network)
    for k in range(min(n_networks, len(values))):
        one = replace(model, network=model.network.select(slice(k, k + 1)))
        draw = partial(sampling.draw, generator=generator)
        completed[k::n_networks] = one.apply(draw, values[k::n_networks])
    return completed


def resume(
    plan: TrainingPlan,
    model: JointModel,
    data: Data,
    n_new: int,
    n_seen: int,
    seed: int,
    verbose: bool,
) -> tuple[JointModel, list[list[float]]]:
    """The model after more training on `data`, and the new part of its loss curve.

    No earlier row is kept. Rows drawn from the model stand in for them, in their true proportion,
    or a chunk unlike the earlier ones would undo what those taught.
    """
    generator, layout = torch.Generator().manual_seed(seed), model.layout
    most = int(np.clip(plan.replay_entries // layout.n_columns, 1000, 10_000))
    unbounded = model.bounded(np.tile([-np.inf, np.inf], (layout.n_columns, 1)))
    earlier = drawn(unbounded, np.full((most, layout.n_columns), np.nan), generator)
    new = data.values[torch.randperm(len(data.values), generator=generator).numpy()]
    share = share_of_chunk(new[:n_new], layout.marginals, n_new / (n_new + n_seen))
    size = min(plan.max_rows, max(n_new + n_seen, 2 * most))
    n_own = max(1, round(share * size))
    parts = new[np.arange(n_own) % len(new)], earlier[np.arange(size - n_own) % most]
    network, n_chains = model.network.to(torch.float32), plan.n_networks
    plan = replace(plan, n_networks=len(network))  # a sampler keeps several of each chain
    order = torch.randperm(size, generator=generator).numpy()
    mixed = layout.marginals.without_errors(np.vstack(parts)[order])
    rows = ReplayRows(mixed, np.arange(size), network.layout, plan, generator)
    rows.teacher, rows.replayed = model.network.to(torch.float32), layout.tensor(order >= n_own)
    rows.holding_out = False
    with _new_run(network, rows, verbose) as run:
        network = run.resume(n_new, n_seen, share).to(torch.float64)
    z = layout.standardise(
        layout.tensor(layout.marginals.without_errors(new[: min(n_new, plan.gaussian_rows)]))
    )
    gaussians = [gaussian.updated(z) for gaussian in model.gaussians]
    calibration = replace(
        model.calibration, doubt=model.calibration.doubt * n_seen / (n_seen + n_new)
    )
    # Mixtures cannot follow. They fade as rows come, and go once a chunk is unlike their own rows.
    bags = [replace(b, odds=b.odds + 3 * math.log(n_seen / (n_seen + n_new))) for b in model.bags]
    if bags and differs(new[:n_new], layout.marginals):
        bags = []
    model = replace(model, network=network, gaussians=gaussians, calibration=calibration, bags=bags)
    curve = np.array(run.curve)[:, np.arange(-n_chains, 0) % len(network)].tolist()
    return with_jumps(model, run.rows) if model.jumps.height.any() else model, curve
