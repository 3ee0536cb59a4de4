"""Fit bags of mixtures, and weigh them against the rest of the model on held-out entries."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.gaussian import Gaussian, conditionals
from skeddi._model.latent_classes import Bag, LatentClasses
from skeddi._model.layout import Layout
from skeddi._model.stack import NO_ODDS
from skeddi._training.calibration import HeldOut, column_totals
from skeddi._training.latent_classes import MAX_ROWS, BinnedEM, ClassEM, GaussianEM
from skeddi._training.masks import TrainingRows
from skeddi._utils.threads import thread_map

KINDS: dict[str, type[ClassEM]] = {"gaussian": GaussianEM, "binned": BinnedEM}
N_STEPS = 4  # of EM, before one on the rows outside a fold and one on all rows
ODDS = (-8.0, -4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0)
ODDS_SCALE = 2.0  # of their prior
MIN_GAIN = 0.002  # that earns a bag its place, in the log of a column's squared error
LEAD = 0.5  # a whole bag gains more over a few of its members than the networks do over one


class FittedBag(NamedTuple):
    whole: Bag
    folds: list[Bag]  # for each fold, some of its members as they were before they saw that fold


def fit_bags(rows: TrainingRows, gaussians: list[Gaussian], seed: int) -> list[FittedBag]:
    if not rows.plan.mixtures:
        return []
    layout = rows.layout
    n_folds = len(rows.held_out)
    z = layout.standardise(rows.values[:MAX_ROWS])
    filled = z.where(~z.isnan(), conditionals(gaussians, z, layout.ordered & False)[0])
    every = torch.arange(len(z), device=z.device)
    odds = torch.zeros_like(z[0])

    def member(kind: type[ClassEM], k: int) -> tuple[LatentClasses, LatentClasses]:
        """Mixture k, before and after it sees the rows of its fold."""
        em = kind(rows, z, filled, seed + k + 1)
        seen = every[~rows.held_out[k % n_folds, : len(z)]]
        em.start(seen)
        for _ in range(N_STEPS):
            em.step(seen)
        return em.result(seen), em.result(every)

    def bag(kind: type[ClassEM]) -> FittedBag:
        per_fold = math.ceil(kind.n_members(rows) * rows.plan.compute_fraction)
        members = list(thread_map(partial(member, kind), range(n_folds * per_fold)))
        unseen = [before for before, _ in members]
        whole = [after for _, after in members]
        return FittedBag(Bag(whole, odds), [Bag(unseen[k::n_folds], odds) for k in range(n_folds)])

    return [bag(kind) for kind in KINDS.values() if kind.n_members(rows)]


def weighed(bags: Sequence[Bag], held_out: HeldOut, layout: Layout) -> list[Bag]:
    """Each column's odds are their posterior mean over a grid, given the blend's squared error.

    The prior is centred on what suits the whole table. A bag that gains too little gets no weight.
    """
    pairs = held_out.of_columns(layout.ordered)
    odds = torch.full_like(layout.center, NO_ODDS).repeat(len(bags), 1)
    if bags and pairs:
        grid = odds.new_tensor(list(itertools.product(ODDS, repeat=len(bags))))
        log_error, n_entries = _log_errors(pairs, grid, held_out.n_entries)
        scored = n_entries > 0
        typical = grid[log_error.sum(1).argmin()]
        log_prior = -(grid - typical).square().sum(1, keepdim=True) / (2 * ODDS_SCALE**2)
        posterior = (log_prior - n_entries / 2 * log_error).softmax(0)
        for k in range(len(bags)):
            without = log_error[grid[:, k] == ODDS[0]].amin(0)
            gain = (without - (posterior * log_error).sum(0))[scored].mean()
            if gain > MIN_GAIN:
                odds[k, scored] = (grid[:, k] @ posterior)[scored] + LEAD
    return [replace(bag, odds=by_column) for bag, by_column in zip(bags, odds, strict=True)]


def _log_errors(
    pairs: list[tuple[PredictiveDistribution, Tensor]], grid: Tensor, n_entries: Tensor
) -> tuple[Tensor, Tensor]:
    """The (grid, columns) logs of the squared error, and how many entries each rests on."""
    columns = torch.cat([found.columns for found, _ in pairs])
    errors = torch.cat([found.stack.means - found.gaps.z_of(x)[:, None] for found, x in pairs])
    logits = torch.cat([found.stack.log_weights for found, _ in pairs]).T.contiguous()
    totals, errors = [], errors.T.contiguous()
    for odds in torch.nn.functional.pad(grid, (1, 0)):
        error = ((logits + odds[:, None]).softmax(0) * errors).sum(0)
        totals.append(column_totals(error.square(), columns, n_entries))
    n_scored = columns.bincount(minlength=len(n_entries))
    return (torch.stack(totals) + 1e-12).log(), (n_entries.minimum(n_scored))
