"""The way into training. `start` lays out a table, and sets up a run on it."""

import numpy as np
import torch

from skeddi._model.binning import Marginals
from skeddi._model.encoders import Architecture
from skeddi._model.layout import Layout
from skeddi._model.partial_vae import PartialVAE
from skeddi._training.base import Run
from skeddi._training.completion import drawn
from skeddi._training.data import Data
from skeddi._training.extremes import find_fences
from skeddi._training.levels import level_scales
from skeddi._training.masks import TrainingRows
from skeddi._training.plan import TrainingPlan
from skeddi._training.resuming import resume
from skeddi._training.sums import Sums

__all__ = ["Data", "drawn", "resume", "start"]


def start(plan: TrainingPlan, data: Data, device: torch.device, seed: int, verbose: bool) -> Run:
    """A run with untrained networks, on at most `plan.max_rows` rows in a random order."""
    generator = torch.Generator().manual_seed(seed)
    layout = _layout(data, plan.architecture, device)
    sums = Sums.find(layout, data.undrawn) if plan.gaussian and data.n_targets else Sums.none()
    if not np.isnan(extremes := sums.extremes(layout)).all():
        layout = _layout(data, plan.architecture, device, extremes)
    network = PartialVAE.initial(plan.architecture, layout, plan.n_networks, generator)
    chosen = torch.randperm(len(data.values), generator=generator)[: plan.max_rows].numpy()
    values = layout.marginals.without_errors(data.values[chosen])
    groups = None if data.groups is None else data.groups[chosen]
    rows = TrainingRows(values, data.originals[chosen], layout, plan, generator, groups)
    return Run(network, rows, verbose, sums)


def _layout(
    data: Data, architecture: Architecture, device: torch.device, extremes: np.ndarray | None = None
) -> Layout:
    """Each column's bins and scale. Those reach to any (2, columns) `extremes`.

    Fences and the scales of levels ignore the copies of a row.
    """
    n_targets = data.n_targets
    n_features = len(data.n_levels) - n_targets
    max_bins = [architecture.feature_bins] * n_features + [architecture.target_bins] * n_targets
    distinct = data.values if data.first.all() else data.values[data.first]
    fences = find_fences(distinct, data.n_levels, n_targets)
    scales = level_scales(distinct, data.n_levels, n_targets)
    values = data.values if extremes is None else np.vstack([data.values, extremes])
    first = np.pad(data.first, (0, len(values) - len(data.values)), constant_values=True)
    marginals = Marginals.fit(values, data.n_levels, max_bins, fences, scales, first)
    return Layout(marginals, n_targets, n_targets, architecture.feature_bins, torch.float32, device)
