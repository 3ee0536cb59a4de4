"""Find the levels and tails of a column in which another has one value, or lacks some levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skeddi._table.rules.base import Rule
from skeddi._table.rules.empty_regions import (
    MIN_RATE,
    MIN_ROWS,
    SLIPS,
    beyond_chance,
    empty_levels,
    empty_tail,
    fades_over_levels,
)
from skeddi._table.rules.find_lookups import MAX_ROWS
from skeddi._table.rules.implications import Implication

MAX_CODES = 10  # a numeric key with no more values may be a coded category, and is searched as one
MAX_LEVELS = 50  # beyond this, most pairs of levels are absent from any sample
LEVEL_SURPRISE = 2.0  # nats, beyond the number of levels, that each barred level's absence must be
TRIAL_HITS = 6  # a region is worth a search if it should show an outcome this often
MAX_UNPAIRED = 5  # rows without the result, over which a tail's edge may move up to its neighbour
NO_OPTIONS = np.zeros(0)


@dataclass(frozen=True)
class _Column:
    position: int
    x: np.ndarray
    n_levels: int

    @cached_property
    def seen(self) -> np.ndarray:
        return ~np.isnan(self.x)

    @cached_property
    def distinct(self) -> np.ndarray:
        if self.n_levels:
            return np.arange(self.n_levels, dtype=float)
        return np.unique(self.x[self.seen])

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's position in `distinct`, where it is `seen`."""
        return np.asarray(self.distinct.searchsorted(self.x))

    @property
    def has_options(self) -> bool:
        return len(self.distinct) <= (MAX_LEVELS if self.n_levels else MAX_CODES)

    @cached_property
    def piles(self) -> np.ndarray:
        """The commonest values of an ordered column, of those that could fill a whole region."""
        counts = np.bincount(self.codes[self.seen])
        commonest = np.argsort(-counts, stable=True)[:MAX_CODES]
        return np.asarray(self.distinct[commonest[counts[commonest] >= MIN_ROWS]])

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(rows, outcomes) that a rule might bar: each level, or all values but one pile's."""
        if not self.n_levels:
            return np.asarray((self.x[:, None] != self.piles) & self.seen[:, None])
        levels = self.distinct if self.has_options else NO_OPTIONS
        return np.asarray(self.x[:, None] == levels)

    @property
    def min_missed(self) -> float:
        """The hits that a region must miss of one outcome, or its rarity would explain them."""
        return float(LEVEL_SURPRISE + np.log(self.outcomes.shape[1]))

    def consequence(self, barred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last two fields of an `Implication`, from a mask of the `outcomes`."""
        if self.n_levels:
            return self.distinct, self.distinct[~barred]
        return NO_OPTIONS, self.piles[barred]


class _Screen:
    """A quick look at all results together, since few of them deserve a search."""

    def __init__(self, columns: Sequence[_Column]) -> None:
        sizes = [column.outcomes.shape[1] for column in columns]
        self.owners = np.repeat(np.arange(len(columns)), sizes)
        self.hit = np.hstack([column.outcomes for column in columns])
        self.seen = np.column_stack([column.seen for column in columns])
        self.n_hits = self.hit.sum(0)

    def of_levels(self, key: _Column) -> list[int]:
        """The columns with an outcome that is common in one level, and all but absent from one."""
        levels = [key.x == level for level in key.distinct]
        # (levels, outcomes)
        sizes = np.array([self.seen[rows].sum(0) for rows in levels])[:, self.owners]
        hits = np.array([self.hit[rows].sum(0) for rows in levels])
        highest = (hits / sizes.clip(min=1)).max(0)
        n_empty = (sizes * (hits <= SLIPS * highest * sizes)).sum(0)
        promising = (highest >= MIN_RATE) & (n_empty >= MIN_ROWS)
        promising &= n_empty * highest >= TRIAL_HITS
        return list(np.unique(self.owners[promising]).tolist())

    def of_tail(self, order: np.ndarray) -> list[int]:
        """The columns with an outcome that at most one of the first rows in `order` has."""
        lengths = np.ceil(TRIAL_HITS * len(self.hit) / self.n_hits.clip(min=1)).astype(int)
        tried = np.flatnonzero(lengths < len(order))
        first = order[: lengths[tried].max(initial=0)]
        early = np.arange(len(first))[:, None] < lengths[tried]
        n_hits = (self.hit[first][:, tried] & early).sum(0)
        return list(np.unique(self.owners[tried[n_hits <= 1]]).tolist())


def find_implications(
    values: np.ndarray, n_levels: Sequence[int], others: Sequence[Rule], skipped: np.ndarray
) -> list[Rule]:
    """Between the columns that share none of the `others`, and are no (columns, columns) `skipped`.

    Each pair is taken one way round.
    """
    columns = [_Column(j, x, n_levels[j]) for j, x in enumerate(values[:MAX_ROWS].T)]
    screen = _Screen(columns)
    related = np.eye(len(columns), dtype=bool) | skipped
    for rule in others:
        related[np.ix_(rule.columns, rule.columns)] = True
    found = list[Rule]()
    # "No job, so 0 hours" says more than its converse, so keys with options come first.
    for key in sorted(columns, key=lambda column: not column.has_options):
        own = list(_of_key(key, columns, screen, related[key.position]))
        for rule in own:
            related[np.ix_(rule.columns, rule.columns)] = True
        found += own
    return found


def _of_key(
    key: _Column, columns: Sequence[_Column], screen: _Screen, related: np.ndarray
) -> Iterator[Implication]:
    if key.has_options:
        for result in screen.of_levels(key):
            if not related[result]:
                yield from _in_levels(key, columns[result], len(columns))
    elif not key.n_levels:
        for sign in (1, -1):
            order = np.argsort(sign * key.x, stable=True)[: key.seen.sum()]
            for result in screen.of_tail(order):
                if not related[result]:
                    yield from _in_tail(key, sign, order, columns[result], len(columns))


def _in_levels(key: _Column, result: _Column, n_columns: int) -> Iterator[Implication]:
    both = key.seen & result.seen
    codes = key.codes[both]
    outcomes = result.outcomes[both]
    sizes = np.bincount(codes, minlength=len(key.distinct))
    # (levels, outcomes)
    counts = np.column_stack([np.bincount(codes, hit, len(sizes)) for hit in outcomes.T])
    if result.n_levels:
        elsewhere = (counts.sum(0) - counts) / (len(codes) - sizes[:, None]).clip(min=1)
        missed = sizes[:, None] * elsewhere
        absent = (counts <= SLIPS * missed) & (missed >= result.min_missed)
        candidates = sorted(np.unique(absent, axis=0), key=np.count_nonzero, reverse=True)
    else:
        candidates = list(np.eye(counts.shape[1], dtype=bool))
    # Categories beside an amount are no pair of scales: that a few of the retired work says
    # nothing of those with no job.
    may_be_scales = bool(result.n_levels) or not key.n_levels
    covered = np.zeros(counts.shape, bool)
    for barred in candidates:
        hits = counts[:, barred].sum(1)
        empty = empty_levels(sizes, hits, counts.size * n_columns**2)
        if covered[np.ix_(empty, barred)].all():
            continue
        if may_be_scales and fades_over_levels(sizes, hits, empty):
            continue
        if beyond_chance(empty[codes], outcomes[:, barred].any(1), n_columns):
            covered[np.ix_(empty, barred)] = True
            pair = np.array([key.position, result.position])
            yield Implication(pair, key.distinct, key.distinct[empty], *result.consequence(barred))


def _latest_levels(outcomes: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of all levels but the first to appear in these rows, all but the first two, and so on.

    A level's first few rows may be slips.
    """
    totals = outcomes.sum(0)
    arrivals = (outcomes.cumsum(0) > np.ceil(SLIPS * totals)).argmax(0)
    ranks = arrivals.argsort().argsort()
    return (ranks >= first for first in range(1, len(ranks)))


def _in_tail(
    key: _Column, sign: int, order: np.ndarray, result: _Column, n_columns: int
) -> Iterator[Implication]:
    """`order` has the rows that have the key, by `sign` times its value."""
    rows = order[result.seen[order]]
    outcomes = result.outcomes[rows]
    candidates = _latest_levels(outcomes) if result.n_levels else np.eye(outcomes.shape[1]) == 1
    for candidate in candidates:
        x = sign * key.x[rows]
        cut = empty_tail(x, outcomes[:, candidate].any(1), n_columns)
        if not cut:
            continue
        barred = candidate & (cut * outcomes[cut:].mean(0) >= result.min_missed)
        if beyond_chance(np.arange(len(x)) < cut, outcomes[:, barred].any(1), n_columns):
            edge = _edge(sign * key.x, x[cut - 1], x[cut])
            tail = sign * np.array([edge, x[cut]])
            pair = np.array([key.position, result.position])
            yield Implication(pair, NO_OPTIONS, tail, *result.consequence(barred))
            if not result.n_levels:
                return
            # A longer tail that bars fewer levels must be borne out by the rows that it adds.
            rows = rows[cut:]
            outcomes = outcomes[cut:]


def _edge(x: np.ndarray, last: float, neighbour: float) -> float:
    """Where a lower tail ends. The only row aged 17 may be one whose result is a gap."""
    between = x[(last < x) & (x < neighbour)]
    return float(between.max(initial=last)) if len(between) <= MAX_UNPAIRED else last
