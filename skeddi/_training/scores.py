"""How well each column is predicted on held-out entries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from skeddi._model.calibration import N_COVERAGES
from skeddi._training.calibration import COVERAGE_PRIOR, HeldOut, nominal_coverages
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
        """An interval is calibrated on the other folds, so its coverage is a fair check."""
        layout, n = rows.layout, rows.layout.n_columns
        losses, curves, needs = np.zeros((2, n)), np.zeros((3, n * N_POINTS)), []
        for found, truth, fold in zip(
            held_out.distributions, held_out.truths, held_out.folds, strict=True
        ):
            ordered = layout.ordered[found.columns]
            if ordered.any():
                own, x = found.subset(ordered), truth[ordered]
                for k, guess in enumerate((own.mean(), layout.center[own.columns])):
                    losses[k] += np.bincount(own.columns.cpu(), (guess - x).square().cpu(), n)
                needs.append(
                    np.c_[own.columns.cpu(), own.needed_coverage(x).cpu(), np.full(len(x), fold)]
                )
            if not ordered.all():
                own, block = found.subset(~ordered), found.gaps.geometry.block
                hits = torch.nn.functional.one_hot(truth[~ordered].long(), block.width)
                for k, p in enumerate(
                    (own.stack.histogram, block.log_prior.T[own.gaps.slots].exp())
                ):
                    losses[k] += np.bincount(own.columns.cpu(), (p - hits).square().sum(1).cpu(), n)
                real, p = own.gaps.geometry.real[own.gaps.slots], own.stack.histogram
                point = (
                    own.columns[:, None] * N_POINTS + (p * N_POINTS).long().clamp(max=N_POINTS - 1)
                )[real]
                for k, amount in enumerate((p[real], hits[real], real[real])):
                    curves[k] += np.bincount(point.cpu(), amount.double().cpu(), n * N_POINTS)
        stated, observed, counts = curves.reshape(3, n, N_POINTS)
        columns, needed, folds = np.vstack([np.zeros((0, 3)), *needs]).T
        columns, n_entries = columns.astype(int), held_out.n_entries.cpu().numpy()
        n_scored = np.bincount(columns, minlength=n)
        for fold in np.unique(folds):
            own = folds == fold
            n_others = (
                np.minimum(n_entries, n_scored)
                * np.bincount(columns[~own], minlength=n)
                / n_scored.clip(min=1)
            )
            table = nominal_coverages(needed[~own], columns[~own], n_others, COVERAGE_PRIOR)
            reach = table[:, np.rint(STATED * (N_COVERAGES - 1)).astype(int)]
            np.add.at(observed, columns[own], needed[own, None] <= reach[columns[own]])
        counts += n_scored[:, None]
        stated += n_scored[:, None] * STATED
        skill = 1 - np.divide(losses[0], losses[1], out=np.ones(n), where=losses[1] > 0)
        return cls(
            n_entries, skill, stated / counts.clip(min=1), observed / counts.clip(min=1), counts
        )
