"""Fit the members of an ensemble, and weigh them on held-out rows."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.special import log_softmax, softmax
from torch import Tensor

from skeddi._model.joint import JointModel
from skeddi._predictors.base import MAX_EXAMPLES, Examples
from skeddi._predictors.ensemble import MEMBERS, Weighted, log, log_shares
from skeddi._predictors.network import NetworkPredictor
from skeddi._training.base import Run
from skeddi._utils.threads import thread_map

MAX_CLASSES = 32  # of a target that gets members
MAX_ENTRIES = 2_000_000  # in all the examples
COPIES_FOR_CLASSES = 8  # of each row, under different masks
COPIES_FOR_A_NUMBER = 20  # which has more to tell than a class
N_FOLDS = 3
MIN_WEIGHT = 0.04
SHRINKAGE_ROWS = 72  # how many rows the classes' shares count for, beside a sampler


def shrinkage(model: JointModel, run: Run) -> float:
    """A sampler never stops early, so it is too sure where rows are few and the signal is weak."""
    rows, layout, loss, blind = run.rows, model.layout, 0.0, 1e-9
    if run.plan.sampler is None or layout.ordered[layout.targets].any():
        return 0.0
    for k, fold in enumerate(run.fold_models(model.calibration)):
        index, shown = rows.held_out_rows(k, 200)
        if len(index):
            values = rows.values[index].masked_fill(~shown, math.nan)
            for target, p in enumerate(NetworkPredictor(fold.network, fold).predict_proba(values)):
                truth = rows.bins[index, layout.targets[target]].long()
                loss -= float(log(p.gather(1, truth[:, None])).sum())
                blind -= float(log_shares(layout, target)[truth].sum())
    n_held_out = float(rows.held_out.sum()) * rows.worth  # a few may be right by luck
    prior_rows = SHRINKAGE_ROWS * ((n_held_out * min(1, loss / blind) + 4) / (n_held_out + 4)) ** 2
    return prior_rows / (prior_rows + run.plan.n_rows)


def fit_members(model: JointModel, run: Run) -> list[Weighted]:
    layout, rows, plan, members = model.layout, run.rows, run.plan, list[Weighted]()
    most = min(MAX_EXAMPLES, max(1000, MAX_ENTRIES // layout.n_columns))
    copies = COPIES_FOR_A_NUMBER if layout.ordered[-1] else COPIES_FOR_CLASSES
    index = torch.arange(min(max(len(rows), copies * plan.n_rows), most), device=layout.device)
    index %= len(rows)
    masked = rows.values[index].masked_fill(~rows.masks(index, on_trajectories=0.9), math.nan)
    models = list(itertools.islice(run.fold_models(model.calibration), N_FOLDS))
    folds = rows.held_out[: len(models), index]
    for column in layout.targets:
        if layout.ordered[column]:
            truth = layout.standardise(rows.values)[index, column, None].cpu().numpy()
        elif (n_classes := layout.marginals.n_bins[column]) <= MAX_CLASSES:
            truth = np.eye(n_classes)[rows.bins[index, column].cpu().numpy()]
        else:
            continue
        if layout.marginals.n_bins[column] > 1:
            examples = Examples(masked, truth, folds, column, rows, model, models)
            members += _weigh(examples, round(len(index[folds.any(0)].unique()) * rows.worth))
    return members


def _weigh(examples: Examples, n_rows: int) -> Iterator[Weighted]:
    """Fit every member, and keep those that the held-out examples give a weight."""
    target = examples.model.layout.targets.index(examples.column)
    kinds = {
        n: kind for n, kind in MEMBERS.items() if kind.predicts_numbers or not examples.numeric
    }
    fits = {name: fit for name, kind in kinds.items() if (fit := kind.fit(examples))}

    def predict(k: int) -> Tensor:
        """A fold's (1 + members, examples, outputs): the networks alone, then each member."""
        model, members = examples.fold_models[k], [folds[k] for _, folds in fits.values()]
        networks, parts = NetworkPredictor(model.network, model), []
        for values in examples.values[examples.held_out[k]].split(model.network.chunk_rows):
            if examples.numeric:
                found = model.column_distribution(values, examples.column)
                networks_mean = found.opinions.network_mean
                means = [networks_mean, *(member.predict_mean(values) for member in members)]
                shifted = (found.with_opinions(tree_shift=mean - networks_mean) for mean in means)
                own = [found.gaps.z_of(each.mean())[:, None] for each in shifted]
            else:
                each = (member.predict_proba(values)[0] for member in members)
                own = [log(p) for p in (networks.predict_proba(values)[target], *each)]
            parts.append(torch.stack(own))
        return torch.cat(parts, 1)

    found = torch.cat(list(thread_map(predict, range(len(examples.held_out)))), 1).cpu().numpy()
    truth = examples.truth[examples.held_out.nonzero()[:, 1].cpu().numpy()]
    weights, alone = ensemble_weights(found, truth, n_rows), _log_loss(found, truth)
    for k, (name, (member, _)) in enumerate(fits.items(), 1):
        useful = examples.numeric or alone[k] < member.max_loss_ratio * np.delete(alone, k).min()
        if useful and weights[k] >= MIN_WEIGHT:
            yield Weighted(name, target, float(weights[k]), member)


def _log_loss(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of logits; or, up to a constant, of a number's mean with normal errors."""
    if truth.shape[1] == 1:
        return np.asarray(np.log(np.square(found - truth).mean((-2, -1)) + 1e-12) / 2)
    return np.asarray(-(log_softmax(found, -1) * truth).sum(-1).mean(-1))


def ensemble_weights(found: np.ndarray, truth: np.ndarray, n_rows: int) -> np.ndarray:
    """The posterior mean weights of (models, examples, classes) logits, made from `n_rows` rows.

    The prior leans to the first model: the finished networks beat the single ones measured here.
    """
    cuts = itertools.combinations_with_replacement(range(21), len(found) - 1)
    grid = np.diff([(0, *cut, 20) for cut in cuts]) / 20
    loss = np.array([_log_loss(np.tensordot(weights, found, 1), truth) for weights in grid])
    return np.asarray(softmax(grid[:, 0] - n_rows * loss) @ grid)
