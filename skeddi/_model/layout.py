"""The columns of a table as tensors: what the encoders and the likelihoods look up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from skeddi._model.binning import Marginals

MAX_INDICATORS = 512  # levels that the trees and the gain head tell apart
IMPOSSIBLE = -30.0  # the log prior of a padding bin; lower values make slow subnormal numbers


class Entries(NamedTuple):
    """Values as the encoders read them. Every field is finite, also where `observed` is False."""

    z: Tensor  # the z-score, held near the training range
    rank: Tensor  # in (0, 1)
    level: Tensor  # the row of the level embedding; in an ordered column, of its value's, or -1
    observed: Tensor


@dataclass(frozen=True)
class Block:
    """Columns whose likelihoods are computed together, padded to one number of bins.

    The tables are (bins, columns of the block).
    """

    index: int
    columns: Tensor
    log_prior: Tensor
    normal_score: Tensor  # of each bin's middle; 0 in a categorical column
    z: Tensor  # of each bin's mean
    freedom: Tensor  # (columns,) the scale of a bin's own logit; less keeps a histogram smooth
    any_ordered: bool

    @property
    def width(self) -> int:
        return len(self.log_prior)

    @property
    def n_outputs(self) -> int:
        """Network outputs a column: a logit for each bin, then a location and a log precision."""
        return self.width + 2 * self.any_ordered


class Layout:
    """The last `n_targets` columns are targets, and the last `n_apart` have a block each.

    The two differ where a network was trained before it was known which columns are targets.
    """

    def __init__(
        self,
        marginals: Marginals,
        n_targets: int,
        n_apart: int,
        feature_bins: int,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.marginals, self.dtype = marginals, dtype
        self.device = torch.empty(0, device=device).device  # "cuda" alone differs between threads
        self.n_columns, self.n_targets, self.n_apart = len(marginals.n_bins), n_targets, n_apart
        self.ordered = self.tensor(marginals.ordered)
        self.ordered_columns = self.ordered.nonzero()[:, 0]
        self.level_columns = (~self.ordered).nonzero()[:, 0]
        self.slot = (self.ordered.cumsum(0) - 1).clamp(min=0)  # among the ordered columns
        n_levels = np.where(marginals.ordered, 0, marginals.n_bins)
        self.n_levels = int(n_levels.sum())
        self.first_level = self.tensor(np.cumsum(n_levels) - n_levels)
        self.center, self.scale = self.tensor(marginals.center), self.tensor(marginals.scale)
        self.lowest, self.highest = self.tensor(marginals.lowest), self.tensor(marginals.highest)
        self.floor, self.ceiling = self.tensor(marginals.reach.T)
        self.level_scale = self.tensor(marginals.level_scale.repeat(n_levels)).to(dtype)
        self.grid, self.ranks = self.tensor(marginals.grid), self.tensor(marginals.ranks)
        self.embedded_values = self.tensor(marginals.embedded_values)
        self.embedded_column = self.tensor(
            np.repeat(range(self.n_columns), marginals.n_embedded)
        ).long()
        keys = self.embedded_column + self._ranks(self.embedded_column, self.embedded_values)
        most = 1e-4 * self.scale[self.embedded_column]
        self.embedded_tolerance = (1.2e-7 * self.embedded_values.abs()).minimum(most)
        self.embedded_edges = (keys[1:] + keys[:-1]) / 2

        narrow = marginals.n_bins[: self.n_columns - n_apart] <= feature_bins
        alone = [*np.flatnonzero(~narrow), *range(self.n_columns - n_apart, self.n_columns)]
        groups = [np.flatnonzero(narrow)] * bool(narrow.any()) + [np.array([j]) for j in alone]
        self.blocks = [self._block(index, columns) for index, columns in enumerate(groups)]
        self.place = {
            int(column): (block, slot)
            for block, columns in zip(self.blocks, groups, strict=True)
            for slot, column in enumerate(columns)
        }

    @property
    def targets(self) -> range:
        return range(self.n_columns - self.n_targets, self.n_columns)

    @property
    def nominal(self) -> np.ndarray:
        """The features whose codes are in no order: those of three or more levels."""
        return (~self.marginals.ordered & (self.marginals.n_bins > 2))[: self.targets.start]

    def common_levels(self, most: int = MAX_INDICATORS) -> np.ndarray:
        """(levels, 2): the column and the code of the commonest levels of `nominal` features."""
        marginals = self.marginals
        columns = np.repeat(range(self.n_columns), marginals.n_bins)
        learnt = np.flatnonzero(self.nominal & (marginals.level_scale[: self.targets.start] > 0))
        bins = np.flatnonzero(np.isin(columns, learnt))
        bins = bins[np.argsort(-marginals.counts[bins], kind="stable")[:most]]
        return np.column_stack([columns[bins], bins - marginals.starts[columns[bins]]])

    def with_targets(self, features: np.ndarray) -> np.ndarray:
        """(rows, features) floats as rows of the whole table, whose targets are unknown."""
        return np.hstack([features, np.full((len(features), self.n_targets), np.nan)])

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(np.asarray(array, order="C"), device=self.device)

    def _block(self, index: int, columns: np.ndarray) -> Block:
        marginals = self.marginals
        shape = (marginals.n_bins[columns].max(), len(columns))
        log_prior, score, z = np.full(shape, IMPOSSIBLE), np.zeros(shape), np.zeros(shape)
        for slot, j in enumerate(columns):
            counts = marginals.counts[marginals.bins(j)].clip(min=0.5)
            mass, n = counts / counts.sum(), len(counts)
            log_prior[:n, slot] = np.log(mass)
            z[:n, slot] = (
                marginals.means[marginals.bins(j)] - marginals.center[j]
            ) / marginals.scale[j]
            if marginals.ordered[j]:
                score[:n, slot] = ndtri(np.cumsum(mass) - mass / 2)
        ordered = marginals.ordered[columns]
        discrete = np.array([marginals.point_mass[marginals.bins(j)].all() for j in columns])
        freedom = np.where(discrete, 1.0, 0.4) * marginals.level_scale[columns]

        def table(array: np.ndarray) -> Tensor:
            return self.tensor(array).to(self.dtype)

        return Block(
            index,
            self.tensor(columns),
            table(log_prior),
            table(score),
            table(z),
            table(freedom),
            any_ordered=bool(ordered.any()),
        )

    def standardise(self, values: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
        """Float64 z-scores, with NaN kept."""
        held = values.clamp(self.floor[columns], self.ceiling[columns])
        return (held - self.center[columns]) / self.scale[columns]

    def read_rows(self, values: Tensor) -> Entries:
        """Read (rows, columns) float64 values, with NaN for what is not observed."""
        rank = interpolate(values.T.nan_to_num().contiguous(), self.grid, self.ranks).T
        return self._entries(values, rank, slice(None))

    def read_entries(self, columns: Tensor, values: Tensor) -> Entries:
        """Read (entries,) float64 values, each of its own column."""
        return self._entries(values, self._ranks(columns, values), columns)

    def _ranks(self, columns: Tensor, values: Tensor) -> Tensor:
        x = values.nan_to_num()[:, None]
        return interpolate(x, self.grid[columns], self.ranks[columns])[:, 0]

    def _embedded_index(
        self, values: Tensor, rank: Tensor, columns: Tensor | slice
    ) -> Tensor | int:
        """Each value's position in `embedded_values`, or -1. Its float32 copy matches too."""
        if not len(self.embedded_values):
            return -1
        own = torch.arange(self.n_columns, device=self.device)[columns]
        nearest = torch.searchsorted(self.embedded_edges, (own + rank).contiguous())
        same = (values - self.embedded_values[nearest]).abs() <= self.embedded_tolerance[nearest]
        return torch.where(same & (self.embedded_column[nearest] == own), nearest, -1)

    def _entries(self, values: Tensor, rank: Tensor, columns: Tensor | slice) -> Entries:
        z = self.standardise(values, columns).nan_to_num()
        level = torch.where(
            self.ordered[columns],
            self._embedded_index(values, rank, columns),
            values.nan_to_num() + self.first_level[columns],
        )
        return Entries(
            z.to(self.dtype), rank.to(self.dtype).contiguous(), level.int(), ~values.isnan()
        )


def interpolate(x: Tensor, xs: Tensor, ys: Tensor, *, right: bool = False) -> Tensor:
    """Row by row, the piecewise-linear function through (xs, ys) at x, flat beyond its ends.

    At a repeated value of `xs` it is the limit from the left, or with `right` from the right.
    """
    above = torch.searchsorted(xs, x, right=right)
    upper, lower = above.clamp(max=xs.shape[1] - 1), (above - 1).clamp(min=0)
    x0, y0 = xs.gather(1, lower), ys.gather(1, lower)
    share = ((x - x0) / (xs.gather(1, upper) - x0)).nan_to_num().clamp(0, 1)
    return torch.lerp(y0, ys.gather(1, upper), share)
