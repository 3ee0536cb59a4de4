"""Search for the tree of least loss with a given number of leaves.

A greedy tree spends its first questions badly. So each node tries several splits, and each of them
is followed up greedily. All that is tried is kept in one graph of regions, from which dynamic
programming reads the best tree of every size.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from skeddi._flowchart.limits import Condition, Limits, Path
from skeddi._flowchart.losses import Loss
from skeddi._flowchart.splits import MIN_ROWS, Binned, Split

MAX_LEVELS_DEEP = 64  # splits on a path
N_CANDIDATES, N_PASSES, OVERGROWTH = 6, 2, 1.25
SHIFTS = (-8, -4, -2, -1, 1, 2, 4, 8)  # in bins


class Move(NamedTuple):
    worth: float
    split: Split


class Option(NamedTuple):
    price: float
    branches: tuple["Region", "Region"]


@dataclass(eq=False)
class Region:
    """The rows that meet some conditions, in whatever order those were asked."""

    conditions: frozenset[tuple[Split, bool]]
    rows: np.ndarray
    path: Path
    sums: np.ndarray
    loss: float  # as a leaf
    options: dict[Split, Option] = field(default_factory=dict)
    parents: list[frozenset[tuple[Split, bool]]] = field(default_factory=list)
    moves: list[Move] | None = None  # the greedy one first
    frontier: np.ndarray | None = None  # the least loss with 1, 2, ... leaves


class Tree(NamedTuple):
    region: Region
    n_leaves: int = 1
    split: Split | None = None
    branches: tuple["Tree", ...] = ()

    @property
    def loss(self) -> float:
        """Of its leaves, without the price of its questions."""
        return sum(branch.loss for branch in self.branches) if self.branches else self.region.loss


class Search:
    """A leaf must save `leaf_price`, in units of the loss."""

    def __init__(
        self, data: Binned, loss: Loss, limits: Limits, max_leaves: int, leaf_price: float
    ) -> None:
        self.data, self.loss, self.limits = data, loss, limits
        self.max_leaves, self.leaf_price = max_leaves, leaf_price
        self.n_candidates = int(np.clip(N_CANDIDATES * 64 // max_leaves, 1, N_CANDIDATES))
        self.regions: dict[frozenset[tuple[Split, bool]], Region] = {}

    def run(self) -> Tree:
        root = self._region(frozenset(), np.arange(len(self.data.bins), dtype=np.int32), Path())
        self._follow_up([root], self.max_leaves)
        for _ in range(N_PASSES):
            self._improve(root, self.max_leaves)
        return self._best(root, self.max_leaves)

    def _improve(self, region: Region, n_leaves: int) -> None:
        if n_leaves < 2:
            return
        for move in self._moves(region):
            self._follow_up(list(self._try(region, move.split).branches), n_leaves)
        for split in self._shifted(tree := self._best(region, n_leaves)):
            self._graft(region, tree._replace(split=split))
        for branch in self._best(region, n_leaves).branches:
            self._improve(branch.region, max(branch.n_leaves, 2))

    def _follow_up(self, regions: list[Region], n_leaves: int) -> None:
        """Grow best first, past `n_leaves`, since a weak split may lead to a strong one."""
        queue: list[tuple[float, int, Region]] = []
        arrival, n_splits = count(), int(OVERGROWTH * n_leaves) - len(regions)
        for _ in range(n_splits):
            for region in regions:
                if moves := self._moves(region):
                    heapq.heappush(queue, (-moves[0].worth, next(arrival), region))
            if not queue:
                return
            region = heapq.heappop(queue)[2]
            regions = list(self._try(region, self._moves(region)[0].split).branches)

    def _shifted(self, tree: Tree) -> Iterator[Split]:
        """The tree's first split, with its threshold moved or its blanks on the other side."""
        if tree.split is None or (first := tree.split.first)[:-1].all():
            return
        feature, cut = tree.split.feature, first[:-1].sum()
        yield Split(feature, np.r_[first[:-1], not first[-1]].tobytes())
        if not self.data.categorical[feature]:
            for shift in (shift for shift in SHIFTS if 0 < cut + shift < len(first) - 1):
                yield Split(
                    feature, np.r_[np.arange(len(first) - 1) < cut + shift, first[-1]].tobytes()
                )

    def _graft(self, region: Region, tree: Tree) -> None:
        """Try the splits of `tree` on other rows, as far as they are allowed and divide them."""
        if (split := tree.split) is None or len(region.conditions) >= MAX_LEVELS_DEEP:
            return
        if split not in region.options:
            offer = self.limits.offer(region.path)
            if not offer.allowed[split.feature] or offer.gate[split.feature] >= 0:
                return
            if self.limits.unmet(split.feature, region.rows):
                return
            bins = self.data.by_feature[split.feature].take(region.rows)
            weights = np.bincount(bins, self.data.labels[:, -1].take(region.rows), self.data.width)
            first, second = weights * split.first, weights * ~split.first
            gate = split.first[:-1].all()
            if not first[:-1].any() or first.sum() < MIN_ROWS:
                return
            if not gate and (not second[:-1].any() or second.sum() < MIN_ROWS):
                return
        for branch, old in zip(self._try(region, split).branches, tree.branches, strict=True):
            self._graft(branch, old)

    def _moves(self, region: Region) -> list[Move]:
        if region.moves is None:
            region.moves = self._find_moves(region)
        return region.moves

    def _find_moves(self, region: Region) -> list[Move]:
        offer, weight = self.limits.offer(region.path), region.sums[-1]
        features = np.flatnonzero(offer.allowed)
        if weight < 2 * MIN_ROWS or not len(features) or len(region.conditions) >= MAX_LEVELS_DEEP:
            return []
        scans = self.data.scans(region.rows, features, self.loss)
        rankings = [(scan, scan.gain - offer.price * weight) for scan in scans]
        costs = self.limits.questions.costs[self.limits.questions.of_feature]
        if self.limits.budget < np.inf and np.ptp(costs):  # several cheap ones may beat a dear one
            rankings.append((scans[0], scans[0].gain / np.maximum(costs, costs[costs > 0].min())))
        moves: dict[Split, Move] = {}
        for scan, worth in rankings:
            n_kept = self.n_candidates if not moves else (self.n_candidates + 1) // 2
            for feature in np.argsort(-worth, stable=True)[:n_kept]:
                if scan.gain[feature] > 1e-3 * self.leaf_price:
                    gate = offer.gate[feature]
                    split = scan.split(feature) if gate < 0 else self._gate(region, gate)
                    unmet = self.limits.unmet(feature, region.rows)
                    if unmet and offer.gate[unmet.feature] < 0:
                        split = self._condition(region, unmet)
                    if split is not None and offer.allowed[split.feature]:
                        moves.setdefault(split, Move(worth[feature], split))
        return list(moves.values())

    def _condition(self, region: Region, unmet: Condition) -> Split | None:
        """A step towards the examples that meet it. A number may need several thresholds."""
        bins, every = (
            self.data.by_feature[unmet.feature].take(region.rows),
            np.arange(self.data.width),
        )
        bad = np.isin(every, bins[~unmet.holds[region.rows]])
        if not (good := np.isin(every, bins) & ~bad).any():
            return None
        if not bad[:-1].any():
            good = every < every[-1]
        elif not self.data.categorical[unmet.feature]:
            cut = max(good.argmax(), bad.argmax())
            good = np.r_[every[:-1] < cut, bad.argmax() < cut]
        return Split(unmet.feature, good.tobytes())

    def _gate(self, region: Region, question: int) -> Split | None:
        """Whether a prerequisite has an answer, by its column that most often has one."""
        questions, data = self.limits.questions, self.data
        own = np.flatnonzero(questions.of_feature == question)
        own = own[questions.known[own] | (self.limits.offer(region.path).gate[own] < 0)]
        if not len(own):
            return None
        answers = data.histogram(region.rows, own)[:, :-1, -1].sum(1)
        sides = np.arange(data.width) < data.width - 1
        return Split(int(own[answers.argmax()]), sides.tobytes()) if answers.max() > 0 else None

    def _region(
        self, conditions: frozenset[tuple[Split, bool]], rows: np.ndarray, path: Path
    ) -> Region:
        sums = self.data.sums(rows)
        loss = float(self.loss.of(sums)) + self.leaf_price
        self.regions[conditions] = Region(conditions, rows, path, sums, loss)
        return self.regions[conditions]

    def _try(self, region: Region, split: Split) -> Option:
        if split in region.options:
            return region.options[split]
        data, branches = self.data, []
        first = data.takes_first(region.rows, split)
        for side in (True, False):
            conditions, taken = region.conditions | {(split, side)}, split.first == side
            if (branch := self.regions.get(conditions)) is None:
                gappy = taken[-1] and data.gappy[split.feature]
                takes = {"answers": taken[:-1].any(), "blanks": gappy or not taken[:-1].any()}
                path = self.limits.after(region.path, split.feature, **takes)
                branch = self._region(conditions, region.rows.compress(first == side), path)
            branch.parents.append(region.conditions)
            branches.append(branch)
        if price := self.limits.offer(region.path).price[split.feature]:
            paying = data.by_feature[split.feature].take(region.rows) < data.width - 1
            refunded = self.limits.refunded[split.feature]
            price *= data.sums(region.rows[paying])[-1] if refunded else region.sums[-1]
        region.options[split] = Option(price, (branches[0], branches[1]))
        self._forget(region)
        return region.options[split]

    def _forget(self, region: Region) -> None:
        if region.frontier is not None:
            region.frontier = None
            for parent in region.parents:
                self._forget(self.regions[parent])

    def _frontier(self, region: Region) -> np.ndarray:
        if region.frontier is None:
            best = np.full(self.max_leaves, np.inf)
            best[0], size = region.loss, 1
            for price, branches in region.options.values():
                short, long = sorted(map(self._frontier, branches), key=len)
                for k, loss in enumerate(short.tolist(), 1):
                    part = best[k : k + len(long)]
                    np.minimum(part, long[: len(part)] + (loss + price), out=part)
                size = max(size, len(short) + len(long))
            region.frontier = best[: best[:size].argmin() + 1]
        return region.frontier

    def _best(self, region: Region, n_leaves: int) -> Tree:
        """The best tree found so far with at most `n_leaves`."""
        if (n_leaves := int(self._frontier(region)[:n_leaves].argmin()) + 1) == 1:
            return Tree(region)
        ways: list[tuple[float, int, Split, int]] = []
        for split, (price, branches) in region.options.items():
            first, second = map(self._frontier, branches)
            for k in range(max(1, n_leaves - len(second)), min(len(first), n_leaves - 1) + 1):
                ways.append((price + first[k - 1] + second[n_leaves - k - 1], len(ways), split, k))
        *_, split, k = min(ways)
        sizes = zip(region.options[split].branches, (k, n_leaves - k), strict=True)
        trees = tuple(self._best(branch, size) for branch, size in sizes)
        return Tree(region, sum(tree.n_leaves for tree in trees), split, trees)
