"""Each column's own distribution, summarised as histogram bins and a rank scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

KNOTS = 5  # quantiles kept inside each bin
MAX_SCALE = 14  # values of a column that is a point mass at each
GRID = 64  # points of the piecewise-linear map from a value to its rank


@dataclass(frozen=True)
class Marginals:
    """The bins of all columns, end to end. A level of a categorical column is one bin.

    A point mass is a bin of one exact value: a level, an answer on a short scale, or a value
    that a good share of the rows have, such as a zero amount.
    """

    n_bins: np.ndarray  # (columns,)
    ordered: np.ndarray  # (columns,) False for a categorical column
    center: np.ndarray  # (columns,)
    scale: np.ndarray  # (columns,)
    repeats: np.ndarray  # (columns,) the share of entries whose value an earlier entry has
    fences: np.ndarray  # (columns, 2) a training value outside them is taken for an entry error
    limits: np.ndarray  # (columns, 2) what the column's nature allows, such as no negative amount
    reach: np.ndarray  # (columns, 2) as evidence, a value counts as no further out than this
    level_scale: np.ndarray  # (columns,) from 0 to 1: how freely each level is learnt
    grid: np.ndarray  # (columns, GRID) values...
    ranks: np.ndarray  # (columns, GRID) ...and their ranks, in (0, 1)
    n_embedded: np.ndarray  # (columns,)
    embedded_values: np.ndarray  # values with a vector of their own. Only format 1 has any
    counts: np.ndarray  # (bins,) training entries
    means: np.ndarray  # (bins,)
    point_mass: np.ndarray  # (bins,)
    knots: np.ndarray  # (bins, KNOTS) evenly spaced quantiles, from one end of the bin to the other

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        n_levels: Sequence[int],
        max_bins: Sequence[int],
        fences: np.ndarray,
        level_scale: np.ndarray,
        first: np.ndarray,
    ) -> "Marginals":
        """Summarise (rows, columns) floats. `n_levels` is 0 for an ordered column.

        `first` marks one row of each set of copies, since a copied value is no point mass.
        """
        parts = []
        for j, (levels, most) in enumerate(zip(n_levels, max_bins, strict=True)):
            x = values[:, j]
            counted = (x >= fences[j, 0]) & (x <= fences[j, 1])
            seen = x[counted if levels or not (counted & first).any() else counted & first]
            part = _of_levels(seen, levels) if levels else _of_numbers(seen, most)
            if not first.all() and counted.any():  # but copies may stand for weights
                edges = (part["knots"][:-1, -1] + part["knots"][1:, 0]) / 2
                counts = np.bincount(edges.searchsorted(x[counted]), minlength=len(edges) + 1)
                part["counts"] = np.rint(counts * first.mean()).astype(int)
            parts.append(part | {"n_embedded": np.zeros(1, int), "embedded_values": np.zeros(0)})
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return cls(fences=fences, level_scale=level_scale, **joined)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.n_bins)])

    def reaching(self, column: int, ends: np.ndarray) -> np.ndarray:
        """(rows, 2) intervals, each limit moved out to a value of a scale that lies just beyond it.

        An end of 3.99 would shut out all the rows that score 4.
        """
        scale = np.unique(self.grid[column])
        is_short = self.grid[column, -1] == self.grid[column, -2]  # then the grid has every value
        if not (is_short and len(scale) > 1 and self.repeats[column] > 0.5):
            return ends
        above = scale.searchsorted(ends).clip(1, len(scale) - 1)
        low, high = scale[above - 1], scale[above]
        outer = np.c_[low[:, 0], high[:, 1]]
        shortfall = (outer - ends) * [-1, 1]
        return np.where((shortfall > 0) & (shortfall < (high - low) / 8), outer, ends)

    @cached_property
    def lowest(self) -> np.ndarray:
        return self.knots[self.starts[:-1], 0]

    @cached_property
    def highest(self) -> np.ndarray:
        return self.knots[self.starts[1:] - 1, -1]

    def bins(self, column: int) -> slice:
        return slice(int(self.starts[column]), int(self.starts[column + 1]))

    def edges(self, column: int) -> np.ndarray:
        """Between a column's bins."""
        knots = self.knots[self.bins(column)]
        return np.asarray((knots[:-1, -1] + knots[1:, 0]) / 2)

    def bin_of(self, values: np.ndarray) -> np.ndarray:
        """The bin within its column of each of (rows, columns) values. A gap gets the last."""
        index = np.empty(values.shape, np.int16)
        for j in range(values.shape[1]):
            index[:, j] = np.searchsorted(self.edges(j), values[:, j])
        return index

    def without_errors(self, values: np.ndarray) -> np.ndarray:
        """A copy of training values, with what lies outside the fences made missing."""
        outside = (values < self.fences[:, 0]) | (values > self.fences[:, 1])
        return np.where(outside, np.nan, values)


def _column(**fields: object) -> dict[str, np.ndarray]:
    per_bin = ("counts", "means", "point_mass", "knots")
    return {name: np.asarray(v if name in per_bin else [v]) for name, v in fields.items()}


def _of_levels(seen: np.ndarray, n_levels: int) -> dict[str, np.ndarray]:
    embeddings = np.arange(n_levels, dtype=float)
    return _column(
        n_bins=n_levels,
        ordered=False,
        center=seen.mean(),
        scale=seen.std() or 1.0,
        repeats=1.0,
        limits=[0.0, n_levels - 1.0],
        reach=[0.0, n_levels - 1.0],
        grid=np.zeros(GRID),
        ranks=np.full(GRID, 0.5),
        counts=np.bincount(seen.astype(int), minlength=n_levels),
        means=embeddings,
        point_mass=np.ones(n_levels, bool),
        knots=np.repeat(embeddings[:, None], KNOTS, axis=1),
    )


def _of_numbers(seen: np.ndarray, max_bins: int) -> dict[str, np.ndarray]:
    distinct, counts = np.unique(seen, return_counts=True)
    ordered = np.repeat(distinct, counts)
    spread = distinct[-1] - distinct[0]

    # Half by row and half by distinct value, so that the few non-zeros of a sparse column spread.
    by_value = (np.arange(len(distinct)) + 0.5) / len(distinct)
    ranks = (_mid_ranks(counts) + by_value) / 2
    if len(distinct) <= GRID:
        chosen = np.arange(GRID).clip(max=len(distinct) - 1)
    else:
        chosen = np.searchsorted(ranks, np.linspace(ranks[0], ranks[-1], GRID))

    first, point_mass = _split(distinct, counts, max_bins)
    entries = np.split(ordered, np.cumsum(counts)[first[1:] - 1])
    knots = np.array([np.quantile(entry, np.linspace(0, 1, KNOTS)) for entry in entries])
    apart = knots[1:, 0] - knots[:-1, -1] > spread / 2
    touching = np.flatnonzero(~point_mass[:-1] & ~point_mass[1:] & ~apart)
    knots[touching, -1] = knots[touching + 1, 0] = (
        knots[touching, -1] + knots[touching + 1, 0]
    ) / 2
    scale = ((ordered - distinct[0]) / spread).std() * spread if spread else 1.0
    margin = np.clip(4 * scale, spread / 4, spread)
    return _column(
        n_bins=len(entries),
        ordered=True,
        center=ordered.mean() if spread else distinct[0],
        scale=scale,
        repeats=1 - len(distinct) / len(ordered),
        limits=_limits(distinct, counts),
        reach=[distinct[0] - margin, distinct[-1] + margin],
        grid=distinct[chosen],
        ranks=ranks[chosen],
        counts=[len(entry) for entry in entries],
        means=[entry.mean().clip(entry[0], entry[-1]) for entry in entries],
        point_mass=point_mass,
        knots=knots,
    )


def _mid_ranks(counts: np.ndarray) -> np.ndarray:
    return np.asarray((np.cumsum(counts) - counts / 2) / counts.sum())


def _limits(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """An end is closed where values pile up, at zero, and just above a share or a percentage."""
    low, high = distinct[[0, -1]]
    limits = [low - 100 * (high - low), high + 100 * (high - low)]
    limits = [
        max(limits[0], 0.0) if low >= 0 else limits[0],
        min(limits[1], 0.0) if high <= 0 else limits[1],
    ]
    for whole in (1.0, 100.0):
        if low >= 0 and 0.99 * whole <= high <= whole:
            limits[1] = whole
    steps = np.diff(distinct) / np.diff(distinct).min(initial=np.inf)
    even = len(distinct) <= min(100, counts.sum() / 2) and np.allclose(steps, steps.round())
    if len(distinct) <= 2 or (even and high - low <= 10 and low % 1 == high % 1 == 0):
        return [low, high]  # a rating scale, or the mean of several
    for end, inner in ((0, counts[1:6]), (-1, counts[-6:-1])):
        if counts[end] >= max(3, 0.01 * counts.sum(), 3 * inner.max()):
            limits[end] = distinct[end]
    return limits


def _split(distinct: np.ndarray, counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The first distinct value of each bin, and which bins are point masses."""
    total = counts.sum()
    if len(distinct) == 1 or (len(distinct) <= min(most, MAX_SCALE) and total >= 2 * len(distinct)):
        return np.arange(len(distinct)), np.ones(len(distinct), bool)
    point_mass = (counts > 2) & (counts >= total * np.where(distinct == 0, 0.02, 0.15))
    rest = np.where(point_mass, 0, counts)
    wanted = np.ceil((most - point_mass.sum()) * np.sqrt(rest.sum() / total))
    n_bins = int(max(1, min(wanted, max(2, rest.sum() // 4))))
    while True:
        # Even steps of the normal score make the bins finer in the tails.
        reach = min(2.2, 0.3 * n_bins - 0.6)
        label = np.searchsorted(ndtr(np.linspace(-reach, reach, n_bins - 1)), _mid_ranks(rest))
        cut = (np.diff(label) != 0) | (np.diff(distinct) > np.ptp(distinct) / 2)
        first = np.flatnonzero(np.r_[True, cut | point_mass[1:] | point_mass[:-1]])
        if len(first) <= most or n_bins == 1:
            return first, point_mass[first]
        n_bins -= 1
