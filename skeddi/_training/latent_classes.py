"""Fit a finite mixture by a few steps of EM, from a random start."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skeddi._model.latent_classes import (
    PRIOR_ROWS,
    BinnedClasses,
    Bins,
    GaussianClasses,
    LatentClasses,
    Warp,
)
from skeddi._training.masks import TrainingRows

BENDS = (1e-3, 0.1, 0.2, 0.35, 0.6, 1, 1.6, 2.5, 4, 6, 10)
MAX_ROWS = 8000  # that a mixture is fitted to
MAX_LEVELS = 32  # of a column, that a class counts: the commonest
N_QUANTILES = 4  # at which an ordered column is cut into bins
MIN_CLASS_ROWS = 2.5  # distinct ones; a smaller class is dropped

# Binned mixtures
N_BINNED = 2  # for each fold
BINNED_CLASS_ROWS = 5  # on average, at the start
BINNED_ENTRIES = 250_000  # in one mixture's tables

# Gaussian mixtures
N_GAUSSIAN = 3  # at most, for each fold
GAUSSIAN_WORK = 1.6e6  # for those of each fold, in rows times squared columns
GAUSSIAN_CLASS_ROWS = 14  # on average, at the start
MAX_GAUSSIAN_CLASSES = 64
MIN_MEMBERSHIP = 0.02  # the probability under which a row adds nothing to a class
CLASS_SHRINKAGE = 0.5  # rows for each column, that the pooled covariance counts for
CLASS_BLUR = 0.03  # the share of the table's covariance that is added to the pooled one


def fit_warp(z: Tensor, columns: Tensor) -> Warp:
    """Each column's bend is the one under which it is likeliest to be normal."""
    x, bends = z[:, columns], z.new_tensor([*BENDS, *(-bend for bend in BENDS)])[:, None]
    ends = x.nan_to_num(torch.inf).amin(0), x.nan_to_num(-torch.inf).amax(0)
    origins = torch.where(bends > 0, *ends).nan_to_num(0, 0, 0)
    logs = (bends[:, None] * (x - origins[:, None])).log1p()
    variance = (logs - logs.nanmean(1, keepdim=True)).square().nanmean(1) / bends.square()
    best = ((variance + 1e-12).log() / 2 + logs.nanmean(1)).nan_to_num().argmin(0)
    return Warp(columns, origins.gather(0, best[None])[0], bends[best, 0])


def _edges(x: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Between values: above the lowest, which is often a zero, and at quantiles of the rest."""
    distinct = np.unique(x := x[~np.isnan(x)])
    if len(distinct) < 2:
        return np.zeros(0)
    cuts = np.quantile(x[x > distinct[0]], levels, method="lower")
    above = np.unique(np.r_[1, np.searchsorted(distinct, cuts)])
    return np.asarray((distinct[above - 1] + distinct[above]) / 2)


class ClassEM(ABC):
    """`z` has the z-scores of the first of `rows`, and `filled` those with their gaps filled."""

    model: LatentClasses

    def __init__(self, rows: TrainingRows, z: Tensor, filled: Tensor, seed: int) -> None:
        self.layout = rows.layout
        self.worth = rows.worth
        self.values = rows.values[: len(z)]
        self.z = z
        self.filled = filled
        self.first = rows.first[: len(z), None].float()  # of its copies
        self.generator = torch.Generator().manual_seed(seed)

    @staticmethod
    @abstractmethod
    def n_members(rows: TrainingRows) -> int:
        """How many of these each fold can afford."""

    @abstractmethod
    def start(self, rows: Tensor) -> None:
        """Set `model` to a first guess, from some of the rows."""

    @abstractmethod
    def step(self, rows: Tensor) -> None: ...

    def result(self, rows: Tensor) -> LatentClasses:
        """After one more step, in float64."""
        self.step(rows)
        return self.model

    def _bin(self, columns: np.ndarray) -> None:
        marginals = self.layout.marginals
        parts = [np.zeros((0, 3))]
        offsets = torch.rand(len(columns), generator=self.generator).tolist()
        for j, offset in zip(columns, offsets, strict=True):
            if marginals.ordered[j]:
                levels = (np.arange(N_QUANTILES) + offset) / N_QUANTILES
                edges = _edges(self.values[:, j].cpu().numpy(), levels)
                low = np.r_[-1e300, edges]
                high = np.r_[edges, 1e300]
            else:
                common = np.argsort(-marginals.counts[marginals.bins(j)], kind="stable")
                low = common[:MAX_LEVELS] - 0.5
                high = common[:MAX_LEVELS] + 0.5
            parts.append(np.c_[np.full(len(low), j), low, high])
        column, low, high = np.vstack(parts).T
        self.bins = Bins(*map(self.layout.tensor, (column.astype(int), low, high)))
        self.indicators = self.bins.of(self.values).float()

    def _some(self, n: int, size: int) -> Tensor:
        return torch.randperm(n, generator=self.generator)[: max(1, size)].to(self.z.device)

    def _large(self, sizes: Tensor) -> Tensor:
        """By the number of distinct rows. A smaller class would give its rows away."""
        return (sizes >= MIN_CLASS_ROWS) | (sizes == sizes.max())


class BinnedEM(ClassEM):
    """Each class starts as one row. The steps are in float32."""

    @staticmethod
    def n_members(rows: TrainingRows) -> int:
        entries_per_column = BINNED_ENTRIES / rows.layout.n_columns
        return N_BINNED if entries_per_column >= 100 else 0

    def start(self, rows: Tensor) -> None:
        self._bin(np.arange(self.layout.n_columns))
        most = BINNED_ENTRIES // (len(self.bins.column) + 2 * self.layout.n_columns)
        n_classes = min(round(len(rows) * self.worth / BINNED_CLASS_ROWS), most)
        counts = self.indicators[rows[self._some(len(rows), n_classes)]]
        unset = counts[:, :0]
        self.model = BinnedClasses(counts.new_ones(len(counts)), self.bins, counts, unset, unset)

    def _totals(self, rows: Tensor, *tables: Tensor) -> list[Tensor]:
        """Each class's size, and its sum of each table's rows. Every row joins its likeliest."""
        classes = self.model.logits(self.indicators[rows]).max(1).indices
        classes = classes.unique(return_inverse=True)[1]
        sizes = classes.bincount().float()
        sums = (t.new_zeros(len(sizes), t.shape[1]).index_add_(0, classes, t[rows]) for t in tables)
        return [total * self.worth for total in (sizes, *sums)]

    def step(self, rows: Tensor) -> None:
        sizes, counts = self._totals(rows, self.indicators)
        self.model = replace(self.model, sizes=sizes, counts=counts)

    def result(self, rows: Tensor) -> LatentClasses:
        """The bins stand in for the values where these could be read back: for the mean of one
        entry, and for the variance of two."""
        z, observed, hits = self.z.float().nan_to_num(), (~self.z.isnan()).float(), self.indicators
        tables = self.first, observed * self.first, hits, observed, z, z.square()
        sizes, distinct, *totals = self._totals(rows, *tables)
        kept = self._large(distinct[:, 0] / self.worth)
        n_distinct, counts, n, first, second = (total[kept] for total in totals)
        rough, n_distinct = [], n_distinct / self.worth
        for x in (z, z.square()):
            means = (hits * x[:, self.bins.column]).sum(0) / hits.sum(0).clamp(min=1)
            rough.append(torch.zeros_like(n).index_add_(1, self.bins.column, counts * means))
        first = first.where(n_distinct > 1.5, rough[0])
        spread = (first.square() - rough[0].square()) / n.clamp(min=1e-9)
        second = second.where(n_distinct > 2.5, rough[1] + spread)
        parts = counts, first / (n + PRIOR_ROWS), (second + PRIOR_ROWS) / (n + PRIOR_ROWS)
        return BinnedClasses(sizes[kept].double(), self.bins, *(part.double() for part in parts))


class GaussianEM(ClassEM):
    """Stochastic EM: gaps are drawn. It starts from k-means, with random weights on the columns."""

    model: GaussianClasses

    @staticmethod
    def _columns(rows: TrainingRows) -> np.ndarray:
        return np.flatnonzero(rows.layout.marginals.ordered & (rows.layout.marginals.n_bins > 1))

    @classmethod
    def n_members(cls, rows: TrainingRows) -> int:
        n_columns = len(cls._columns(rows))
        if not n_columns:
            return 0
        work = min(len(rows), MAX_ROWS) * (n_columns**2 + 250)
        return min(N_GAUSSIAN, round(GAUSSIAN_WORK / work))

    def __init__(self, rows: TrainingRows, z: Tensor, filled: Tensor, seed: int) -> None:
        super().__init__(rows, z, filled, seed)
        self.warp = fit_warp(z[:2000], self.layout.tensor(self._columns(rows)))
        self.t = self.warp.of(z)

    def start(self, rows: Tensor) -> None:
        self._bin(np.flatnonzero(~self.layout.marginals.ordered))
        t = self.warp.of(self.filled[rows])
        self.usual = t.T.cov(correction=0).view(t.shape[1], -1)
        self.usual += (1e-4 * self.usual.diag() + 1e-8).diag()
        x = torch.cat([(t - t.mean(0)) / self.usual.diag().sqrt(), self.indicators[rows]], 1)
        x *= torch.empty(x.shape[1]).exponential_(generator=self.generator).sqrt().to(x)
        n_classes = round(len(rows) * self.worth / GAUSSIAN_CLASS_ROWS)
        centers = x[self._some(len(x), min(n_classes, MAX_GAUSSIAN_CLASSES))]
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
        kept = self._large(p @ self.first[rows, 0].double() / self.worth)
        scatter += prior * pooled * scale[:, None] * scale[..., None]
        counts = p @ self.indicators[rows].double()
        covariance = scatter / (n + prior)[..., None]
        self.model = GaussianClasses(
            n[kept, 0], self.bins, counts[kept], self.warp, mean[kept], covariance[kept]
        )
