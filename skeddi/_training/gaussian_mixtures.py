"""Fit a Gaussian mixture by a few steps of stochastic EM, in which the gaps are drawn."""

import numpy as np
import torch
from torch import Tensor

from skeddi._model.gaussian_mixtures import GaussianMixture, Warp
from skeddi._model.latent_classes import LatentClasses
from skeddi._training.latent_classes import (
    LIGHT_SMOOTHING,
    MAX_ROWS,
    MIN_CLASS_ROWS,
    random_bins,
)
from skeddi._training.masks import TrainingRows

BENDS = (1e-3, 0.1, 0.2, 0.35, 0.6, 1, 1.6, 2.5, 4, 6, 10)
N_STEPS = 5  # on the rows outside a fold, before one on all rows
MAX_MEMBERS = 3  # for each fold
WORK = 1.6e6  # for those of each fold, in rows times squared columns
CLASS_ROWS = 14  # on average, at the start
MAX_CLASSES = 64
MIN_MEMBERSHIP = 0.02  # the probability under which a row adds nothing to a class
CLASS_SHRINKAGE = 0.5  # rows for each column, that the pooled covariance counts for
CLASS_BLUR = 0.03  # the share of the table's covariance that is added to the pooled one


def _numeric_columns(rows: TrainingRows) -> np.ndarray:
    return np.flatnonzero(rows.layout.marginals.ordered & (rows.layout.marginals.n_bins > 1))


def n_members(rows: TrainingRows) -> int:
    """How many mixtures each fold can afford."""
    n_columns = len(_numeric_columns(rows))
    if not n_columns:
        return 0
    work = min(len(rows), MAX_ROWS) * (n_columns**2 + 250)
    return min(MAX_MEMBERS, round(WORK / work))


def fit_member(
    rows: TrainingRows, filled: Tensor, seen: Tensor, generator: torch.Generator
) -> tuple[GaussianMixture, GaussianMixture]:
    """A mixture of the `seen` rows, and the same after a step on all that are `filled`."""
    em = _EM(rows, filled, generator)
    em.start(seen)
    for _ in range(N_STEPS):
        em.step(seen)
    before = em.model
    em.step(torch.arange(len(filled), device=filled.device))
    return before, em.model


def fit_warp(z: Tensor, columns: Tensor) -> Warp:
    """Each column's bend is the one under which it is likeliest to be normal."""
    x, bends = z[:, columns], z.new_tensor([*BENDS, *(-bend for bend in BENDS)])[:, None]
    ends = x.nan_to_num(torch.inf).amin(0), x.nan_to_num(-torch.inf).amax(0)
    origins = torch.where(bends > 0, *ends).nan_to_num(0, 0, 0)
    logs = (bends[:, None] * (x - origins[:, None])).log1p()
    variance = (logs - logs.nanmean(1, keepdim=True)).square().nanmean(1) / bends.square()
    best = ((variance + 1e-12).log() / 2 + logs.nanmean(1)).nan_to_num().argmin(0)
    return Warp(columns, origins.gather(0, best[None])[0], bends[best, 0])


class _EM:
    """`filled` has the z-scores of the first of `rows`, with their gaps filled."""

    model: GaussianMixture

    def __init__(self, rows: TrainingRows, filled: Tensor, generator: torch.Generator) -> None:
        layout = rows.layout
        values = rows.values[: len(filled)]
        z = layout.standardise(values)
        self.worth = rows.worth
        self.filled = filled
        self.first = rows.first[: len(z)].double()  # of its copies
        self.generator = generator
        self.warp = fit_warp(z[:2000], layout.tensor(_numeric_columns(rows)))
        self.t = self.warp.of(z)
        self.bins = random_bins(rows, np.flatnonzero(~layout.marginals.ordered), generator)
        self.indicators = self.bins.of(values).float()

    def start(self, rows: Tensor) -> None:
        """From k-means, with random weights on the columns."""
        t = self.warp.of(self.filled[rows])
        self.usual = t.T.cov(correction=0).view(t.shape[1], -1)
        self.usual += (1e-4 * self.usual.diag() + 1e-8).diag()
        x = torch.cat([(t - t.mean(0)) / self.usual.diag().sqrt(), self.indicators[rows]], 1)
        x *= torch.empty(x.shape[1]).exponential_(generator=self.generator).sqrt().to(x)
        n_classes = round(len(rows) * self.worth / CLASS_ROWS)
        order = torch.randperm(len(x), generator=self.generator).to(x.device)
        centers = x[order[: int(np.clip(n_classes, 1, MAX_CLASSES))]]
        for _ in range(3):
            nearest = torch.cdist(x, centers).argmin(1)
            sizes = nearest.bincount(minlength=len(centers)).clamp(min=1)[:, None]
            centers = torch.zeros_like(centers).index_add_(0, nearest, x) / sizes
        self._maximise(rows, nearest, torch.ones_like(t[:, 0]), t)

    def step(self, rows: Tensor) -> None:
        found = self.model.memberships(self.indicators[rows], self.t[rows], 0, spread=False)
        kept = found.probability > MIN_MEMBERSHIP
        rows, classes = rows[found.rows[kept]], found.classes[kept]
        noise = torch.randn(len(rows), self.t.shape[1], 1, generator=self.generator).to(self.t)
        noise = (torch.linalg.cholesky(self.model.covariance)[classes] @ noise)[..., 0]
        # Matheron's rule: a draw of all columns, corrected by the regression on the known ones.
        drawn = noise + self.model.condition(self.t[rows] - noise, classes, spread=False)[1]
        self._maximise(rows, classes, found.probability[kept], drawn)

    def _maximise(self, rows: Tensor, classes: Tensor, weights: Tensor, t: Tensor) -> None:
        """Each covariance is shrunk towards the pooled one, stretched to the class's own spread."""
        size = t.shape[1]
        weights = weights * self.worth
        p = t.new_zeros(int(classes.max()) + 1, len(t))  # (classes, rows) memberships
        p[classes, torch.arange(len(t), device=t.device)] = weights
        n = p.sum(1, keepdim=True) + 1e-9
        mean = p @ t / n
        errors = ((t - mean[classes]) * weights[:, None].sqrt())[classes.argsort(stable=True)]
        scatter = torch.stack([e.T @ e for e in errors.split(classes.bincount().tolist())])
        pooled = scatter.sum(0) / n.sum() + CLASS_BLUR * self.usual
        pooled += (size / (2 * n.sum()) / torch.linalg.inv(self.usual).diag()).diag()
        scale = ((scatter.diagonal(dim1=1, dim2=2) / pooled.diag() + 1) / (n + 1)).sqrt()
        prior = size * CLASS_SHRINKAGE
        n_distinct = p @ self.first[rows] / self.worth
        kept = (n_distinct >= MIN_CLASS_ROWS) | (n_distinct == n_distinct.max())
        scatter += prior * pooled * scale[:, None] * scale[..., None]
        counts = p @ self.indicators[rows].double()
        covariance = scatter / (n + prior)[..., None]
        sizes = n[kept, 0]
        labels = torch.zeros_like(sizes, dtype=torch.long)
        levels = LatentClasses(sizes, labels, self.bins, counts[kept], LIGHT_SMOOTHING)
        self.model = GaussianMixture(levels, self.warp, mean[kept], covariance[kept])
