"""Weigh the Gaussian model against the networks, and calibrate intervals, on held-out entries."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skeddi._model.calibration import N_COVERAGES, Calibration
from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.gaussian import Gaussian
from skeddi._model.joint import JointModel
from skeddi._model.latent_classes import Bag
from skeddi._model.layout import Layout
from skeddi._model.stack import EXACT, NO_ODDS
from skeddi._training.masks import TrainingRows

MAX_SCORED_LEVELS = 200
CALIBRATION_ENTRIES = 60_000  # held out and scored; thrice that in a table without targets
COVERAGE_PRIOR = 30  # how many held-out entries it takes to outweigh the nominal coverage


class HeldOut(NamedTuple):
    distributions: list[PredictiveDistribution]  # uncalibrated at first
    truths: list[Tensor]
    n_entries: Tensor  # (columns,)
    folds: list[int]

    def trusting(self, calibration: Calibration, bags: Sequence[Bag] = ()) -> "HeldOut":
        """With the weights of this calibration, and of these bags if any are given."""
        weighed = []
        for found in self.distributions:
            columns = found.columns
            weights = {
                "gaussian_odds": calibration.mean_odds[columns],
                "density_share": calibration.density_share[columns],
            }
            if bags and found.stack.bag_odds is not None:
                weights["bag_odds"] = torch.stack([bag.odds[columns] for bag in bags], 1)
            weighed.append(found.with_weights(**weights))
        return self._replace(distributions=weighed)

    def of_columns(self, wanted: Tensor) -> list[tuple[PredictiveDistribution, Tensor]]:
        """The distributions and true values in the (columns,) that are `wanted`."""
        return [
            (found.subset(kept), x[kept])
            for found, x in zip(self.distributions, self.truths, strict=True)
            if (kept := wanted[found.columns]).any()
        ]


def held_out_entries(fold_models: Iterable[JointModel], rows: TrainingRows) -> HeldOut:
    """An entry counts only if the mask shows the column that its column's gaps depend on.

    Otherwise it is a selected value, which favours a model that has learnt the selection.
    """
    layout, distributions, truths, folds = rows.layout, [], [], []
    scored = layout.tensor(layout.marginals.n_bins <= MAX_SCORED_LEVELS)
    n_entries = torch.zeros_like(layout.center)
    n_wanted = CALIBRATION_ENTRIES * (1 if layout.n_targets else 3)
    size = int(np.clip(n_wanted // layout.n_columns, 200, max(4000, len(rows) // 2)))
    for k, model in enumerate(fold_models):
        index, shown = rows.held_out_rows(k, size // len(rows.held_out))
        if not len(index):
            continue
        n_entries += rows.entries.observed[index.unique()].sum(0) * rows.worth
        for part, mask in zip(
            index.split(model.network.chunk_rows),
            shown.split(model.network.chunk_rows),
            strict=True,
        ):
            values = rows.values[part]
            hidden, driver = ~values.isnan() & ~mask, model.support.driver
            selected = hidden[:, driver] & (
                driver != torch.arange(len(driver), device=driver.device)
            )
            wanted = hidden & ~selected & scored
            for distribution in model.distributions(values.masked_fill(~mask, math.nan), wanted):
                distributions.append(distribution)
                truths.append(values[distribution.rows, distribution.columns])
                folds.append(k)
    return HeldOut(distributions, truths, n_entries, folds)


def _calibrated_columns(layout: Layout) -> Tensor:
    return layout.ordered | layout.tensor(layout.marginals.n_bins == 2)


def _weights(columns: Tensor, n_entries: Tensor) -> tuple[Tensor, Tensor]:
    """Of each entry, and their totals by column: one hidden under several masks counts once."""
    n_scored = columns.bincount(minlength=len(n_entries))
    n_entries = n_entries.minimum(n_scored)
    return (n_entries / n_scored.clamp(min=1))[columns], n_entries


def calibrate(held_out: HeldOut, gaussians: list[Gaussian], rows: TrainingRows) -> Calibration:
    """All but the coverage of intervals, which depends on these weights."""
    layout, pairs = rows.layout, held_out.of_columns(_calibrated_columns(rows.layout))
    # The Gaussian model's share of a draw varies with that model's own drawn parameters.
    doubt = 1 / (rows.entries.observed.sum(0) * rows.worth).clamp(min=1).double()
    if not pairs:
        return replace(Calibration.neutral(layout), doubt=doubt)

    distributions, truths = (list(part) for part in zip(*pairs, strict=True))
    columns = torch.cat([distribution.columns for distribution in distributions])
    weight, n_entries = _weights(columns, held_out.n_entries)
    in_gaussian = torch.zeros_like(layout.ordered)
    for gaussian in gaussians:
        in_gaussian[gaussian.columns] = True
    mean_odds = _mean_odds(
        distributions,
        layout.standardise(torch.cat(truths), columns),
        columns,
        n_entries,
        in_gaussian,
    )
    missing = torch.cat(
        [torch.sub(*reversed(distribution.opinions.log_densities(x))) for distribution, x in pairs]
    )
    density_share = _density_share(missing, columns, weight, n_entries) * in_gaussian

    # Mixing helps one network more than the finished average of them, unless the rows are few.
    targets = slice(layout.n_columns - layout.n_targets, None)
    power = torch.where(layout.ordered, 1, 1 + 2 * n_entries / (n_entries + 60))
    density_share[targets] **= power[targets]

    return replace(
        Calibration.neutral(layout),
        mean_odds=mean_odds,
        density_share=density_share,
        doubt=doubt * (1 - density_share.square()),
    )


def with_coverage(calibration: Calibration, held_out: HeldOut, rows: TrainingRows) -> Calibration:
    """`held_out` has the weights that the model will have."""
    if not (pairs := held_out.of_columns(_calibrated_columns(rows.layout))):
        return calibration
    needed = torch.cat([found.needed_coverage(x) for found, x in pairs])
    columns = torch.cat([found.columns for found, _ in pairs])
    weight, n_entries = _weights(columns, held_out.n_entries)
    # An entry that the others fix is always covered, which must not narrow the other intervals.
    free = torch.cat([found.opinions.gaussian_variance for found, _ in pairs]) > 100 * EXACT
    n_free = column_totals(weight * free, columns, n_entries)
    scores, owners, counts = (t.cpu().numpy() for t in (needed[free], columns[free], n_free))
    nominal = nominal_coverages(scores, owners, counts, COVERAGE_PRIOR)
    return replace(calibration, nominal=rows.layout.tensor(nominal))


def column_totals(values: Tensor, columns: Tensor, like: Tensor) -> Tensor:
    return torch.zeros_like(like).index_add_(0, columns, values)


def _mean_odds(
    distributions: list[PredictiveDistribution],
    z: Tensor,
    columns: Tensor,
    n_entries: Tensor,
    in_gaussian: Tensor,
) -> Tensor:
    """Each column's posterior mean over a grid of log odds, given the blend's squared error.

    The prior is centred on what suits the whole table, which steadies a column with few entries.
    """
    network = torch.cat([distribution.opinions.network_mean for distribution in distributions])
    step = (
        torch.cat([distribution.opinions.gaussian_mean for distribution in distributions]) - network
    )
    sharpness = torch.cat(
        [distribution.opinions.log_precision_ratio for distribution in distributions]
    )
    grid = torch.linspace(-6, 6, 25, dtype=z.dtype, device=z.device)
    errors = [(z - network - step * (odds + sharpness).sigmoid()).square() for odds in grid]
    log_error = (torch.stack([column_totals(e, columns, n_entries) for e in errors]) + 1e-12).log()
    typical = grid[(log_error * in_gaussian).sum(1).argmin()]
    log_prior = -(((grid - typical) / 1.5).square() / 2)[:, None]
    # The finished networks, which see all rows and are averaged, beat those measured here.
    odds = grid @ (log_prior - n_entries / 2 * log_error).softmax(0) - 0.3
    return torch.where(in_gaussian, odds, NO_ODDS)


def _density_share(missing: Tensor, columns: Tensor, weight: Tensor, n_entries: Tensor) -> Tensor:
    """The mixture weight by EM, given each entry's log-likelihood ratio for the Gaussian model."""
    share = torch.full_like(n_entries, 0.5)
    for _ in range(30):
        credit = (missing + share.logit()[columns]).sigmoid()
        share = (column_totals(credit * weight, columns, n_entries) + 0.5) / (n_entries + 1)
    return share


def nominal_coverages(
    needed: np.ndarray, columns: np.ndarray, n_entries: np.ndarray, prior: int
) -> np.ndarray:
    """Held-out quantiles of the needed coverage, shrunk towards the nominal ones."""
    levels = np.linspace(0, 1, N_COVERAGES)
    order = np.lexsort((needed, columns))
    counts = np.bincount(columns, minlength=len(n_entries))
    table = np.tile(levels, (len(n_entries), 1))
    for j, scores in enumerate(np.split(needed[order], np.cumsum(counts)[:-1])):
        if n := float(n_entries[j]):
            grid = np.linspace(0, 1, 1001)
            reached = np.searchsorted(scores, grid, side="right") / len(scores)
            reached = (n * reached + prior * grid) / (n + prior)
            table[j] = np.interp(levels, reached, grid)
    return table
