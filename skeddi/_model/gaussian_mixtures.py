"""A Gaussian mixture, in which a trend can differ between clusters of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from skeddi._model.latent_classes import LatentClasses

# They are part of the stored format.
MIN_SHORTLIST = 3
SHORTLIST_WORK = 1200
MIN_LOG_SHARE = -9.0

CHUNK_FLOATS = 300_000


@dataclass(frozen=True)
class Warp:
    """t = log(1 + bend (z - origin)) / bend, which makes a skewed column nearly symmetric."""

    columns: Tensor
    origin: Tensor
    bend: Tensor

    def of(self, z: Tensor) -> Tensor:
        return (self.bend * (z[:, self.columns] - self.origin)).clamp(min=-0.7).log1p() / self.bend

    def moments(self, mean: Tensor, variance: Tensor) -> Tensor:
        """The first two of z where t is normal: those of a log-normal, with its tail held in."""
        spread = (self.bend.square() * variance).clamp(max=2)
        rise = (self.bend * mean + spread / 2).clamp(max=20).expm1()
        z = self.origin + rise / self.bend
        return torch.stack([z, z.square() + spread.expm1() * ((1 + rise) / self.bend).square()])


class Memberships(NamedTuple):
    """Pairs of a row and a class that it may belong to."""

    rows: Tensor
    classes: Tensor
    probability: Tensor
    gaps: list[Tensor]  # the (pairs, warped columns) means, and their variances if asked for


@dataclass(frozen=True)
class GaussianMixture:
    """The warped numeric columns are normal within a class, and independent of its levels."""

    levels: LatentClasses  # of the categorical columns
    warp: Warp
    mean: Tensor  # (classes, warped columns)
    covariance: Tensor

    @cached_property
    def _variance(self) -> Tensor:
        return self.covariance.diagonal(dim1=1, dim2=2).contiguous()

    def _rough_log_density(self, t: Tensor) -> Tensor:
        """(rows, classes), as if the columns were independent within a class."""
        x, variance = t.nan_to_num(), self._variance
        terms = [self.mean.square() / variance + variance.log(), -2 * self.mean / variance]
        features = torch.cat([(~t.isnan()).to(t.dtype), x, x.square()], 1)
        return features @ torch.cat([*terms, 1 / variance], 1).T / -2

    def condition(self, t: Tensor, classes: Tensor, *, spread: bool) -> list[Tensor]:
        """For rows that have a class each: the log density, and the gaps' mean and variance."""
        observed, parts = ~t.isnan(), []
        order = observed.sum(1).argsort(stable=True)  # so that little is padding
        for some in order.split(max(1, CHUNK_FLOATS // t.shape[1] ** 2)):
            own, width = classes[some], max(1, int(observed[some[-1]].sum()))
            real, index = observed[some].to(t.dtype).sort(dim=1, descending=True, stable=True)
            real, index = real[:, :width], index[:, :width]
            rows = (own[:, None] * t.shape[1] + index).flatten()
            links = self.covariance.flatten(0, 1).index_select(0, rows).view(len(own), width, -1)
            known = links.mul_(real[..., None]).gather(2, index[:, None].expand(-1, width, -1))
            known.mul_(real[:, None]).diagonal(dim1=1, dim2=2).add_(1 - real)
            factor, mean = torch.linalg.cholesky_ex(known.mT).L, self.mean[own]
            residual = (t[some] - mean).nan_to_num().gather(1, index)[..., None]
            weights = torch.cholesky_solve(residual, factor)
            density = (weights * residual).sum((1, 2)) / -2
            density -= factor.diagonal(dim1=1, dim2=2).log().sum(1)
            parts.append([density, mean + (weights * links).sum(1)])
            if spread:
                explained = torch.linalg.solve_triangular(factor, links, upper=False).square_()
                parts[-1].append((self._variance[own] - explained.sum(1)).clamp(min=0))
        return [torch.cat(part)[order.argsort()] for part in zip(*parts, strict=True)]

    def memberships(self, indicators: Tensor, t: Tensor, work: int, *, spread: bool) -> Memberships:
        """A density costs the cube of the entries known. So a row tries only the classes that a
        rough density favours, and the more it knows, the fewer."""
        logits = self.levels.logits(indicators)
        most = (work // ((~t.isnan()).sum(1, keepdim=True) + 4) ** 2).clamp(min=MIN_SHORTLIST)
        rough, order = (logits + self._rough_log_density(t)).sort(descending=True, stable=True)
        place = torch.arange(order.shape[1], device=t.device)
        likely = (rough - rough[:, :1] > MIN_LOG_SHARE) | (place < MIN_SHORTLIST)
        rows, place = (likely & (place < most)).nonzero().T
        density, *gaps = self.condition(t[rows], own := order[rows, place], spread=spread)
        exact = torch.full_like(logits, -torch.inf)
        exact[rows, own] = logits[rows, own] + density
        return Memberships(rows, own, exact.softmax(1)[rows, own], gaps)

    def moments(self, values: Tensor, z: Tensor) -> Tensor:
        """(2, rows, columns): the expectation of each gap's z-score, and of its square."""
        indicators = self.levels.bins.of(values)
        found = self.memberships(indicators, self.warp.of(z), SHORTLIST_WORK, spread=True)
        terms = self.warp.moments(*found.gaps) * found.probability[:, None]
        totals, moments = z.new_zeros(2, len(z), terms.shape[2]), z.new_zeros(2, *z.shape)
        moments[..., self.warp.columns] = totals.index_add_(1, found.rows, terms)
        return moments
