"""How well each column is predicted on held-out entries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skeddi._model.distribution import PredictiveDistribution
from skeddi._training.calibration import HeldOut
from skeddi._training.masks import TrainingRows
from skeddi._utils.state import State, array

N_POINTS = 10
STATED = np.r_[np.arange(1, N_POINTS) / N_POINTS, 0.95]  # the coverages that are checked


@dataclass(frozen=True)
class ColumnScores:
    """The curves are (columns, N_POINTS). They are of intervals or of the levels' probabilities."""

    n_entries: np.ndarray  # (columns,)
    skill: np.ndarray  # (columns,)
    stated: np.ndarray
    observed: np.ndarray
    counts: np.ndarray  # what each point rests on

    @classmethod
    def from_state(cls, state: State, n: int) -> Self:
        curves = (array(state, key, (n, N_POINTS)) for key in ("stated", "observed", "counts"))
        return cls(array(state, "n_entries", (n,)), array(state, "skill", (n,)), *curves)

    @classmethod
    def of(cls, held_out: HeldOut, rows: TrainingRows) -> Self:
        layout = rows.layout
        n = layout.n_columns
        losses = np.zeros((2, n))  # the model's, and that of knowing nothing about the row
        curves = np.zeros((3, n, N_POINTS))  # the totals of `stated` and `observed`, and `counts`
        for found, truth in held_out.of_columns(layout.ordered):
            _add_numbers(losses, curves, found, truth)
        for found, truth in held_out.of_columns(~layout.ordered):
            _add_levels(losses, curves, found, truth)
        stated, observed, counts = curves
        skill = 1 - np.divide(losses[0], losses[1], out=np.ones(n), where=losses[1] > 0)
        return cls(
            held_out.n_entries.cpu().numpy(),
            skill,
            stated / counts.clip(min=1),
            observed / counts.clip(min=1),
            counts,
        )


def _add_numbers(
    losses: np.ndarray, curves: np.ndarray, found: PredictiveDistribution, truth: Tensor
) -> None:
    """The squared error, and whether the central intervals hold the truth."""
    columns = found.columns.cpu().numpy()
    n = losses.shape[1]
    for k, guess in enumerate((found.mean(), found.gaps.value_of(0 * truth))):
        losses[k] += np.bincount(columns, (guess - truth).square().cpu(), n)
    below = found.cdf(truth, inclusive=False)
    up_to = found.cdf(truth, inclusive=True)
    needed = (2 * below - 1).maximum(1 - 2 * up_to).cpu().numpy()
    n_scored = np.bincount(columns, minlength=n)[:, None]
    curves[0] += n_scored * STATED
    for k, coverage in enumerate(STATED):
        curves[1, :, k] += np.bincount(columns, needed <= coverage, n)
    curves[2] += n_scored


def _add_levels(
    losses: np.ndarray, curves: np.ndarray, found: PredictiveDistribution, truth: Tensor
) -> None:
    """The Brier score, and how often a level with a given probability is the true one."""
    geometry = found.gaps.geometry
    slots = found.gaps.slots
    n = losses.shape[1]
    p = found.histogram
    hits = torch.nn.functional.one_hot(truth.long(), geometry.block.width)
    for k, guess in enumerate((p, geometry.block.log_prior.T[slots].exp())):
        losses[k] += np.bincount(found.columns.cpu(), (guess - hits).square().sum(1).cpu(), n)
    real = geometry.real[slots]
    points = found.columns[:, None] * N_POINTS + (p * N_POINTS).long().clamp(max=N_POINTS - 1)
    for k, amount in enumerate((p, hits, real)):
        totals = np.bincount(points[real].cpu(), amount[real].double().cpu(), n * N_POINTS)
        curves[k] += totals.reshape(n, N_POINTS)
