"""The cheapest questions that give each of some sets the answers that it needs.

    minimise  costs @ x   over x in {0, 1}
    so that   members @ x >= needs,  and x[q] <= x[p] wherever q waits for p

This is weighted set multicover. Where any two sets are nested or apart and nothing waits, the
questions left out are independent in a laminar matroid, and a greedy choice is exact. Elsewhere
greedy choices bound the cost from both sides, and an integer program decides what lies between.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

ROUNDING = 1e-12  # the share by which two sums of the same costs may differ


class _Costs(NamedTuple):
    least: np.ndarray  # (rows,) of meeting the needs
    with_each: np.ndarray  # (rows, questions) of meeting them, and buying that question too


@dataclass(frozen=True)
class Cover:
    """For some rows. No set needs more answers than it has unanswered questions."""

    members: np.ndarray  # (sets, questions)
    costs: np.ndarray  # (questions,)
    needs: np.ndarray  # (rows, sets)
    unanswered: np.ndarray  # (rows, questions) that can still be asked
    waits: dict[int, np.ndarray]  # by question, the (rows, questions) that must come before it
    solved: dict[Any, np.ndarray] = field(default_factory=dict)  # for speed alone

    def subset(self, rows: np.ndarray) -> Self:
        waits = {question: earlier[rows] for question, earlier in self.waits.items()}
        return replace(self, needs=self.needs[rows], unanswered=self.unanswered[rows], waits=waits)

    def n_served(self) -> np.ndarray:
        """(rows, questions): how many of the sets in need an answer would count for."""
        return np.asarray(((self.needs > 0) @ self.members.astype(float)) * self.unanswered)

    def least_cost(self) -> np.ndarray:
        """(rows,) of meeting all the needs."""
        least = self._upper.least.copy()
        for row in np.flatnonzero(self._lower.least * (1 + ROUNDING) < least).tolist():
            least[row] = self.costs @ self._cheapest(row)
        return least

    def fits(self, limits: np.ndarray, asked_about: np.ndarray) -> np.ndarray:
        """Which (rows, questions) `asked_about` can be bought, with the needs, within `limits`."""
        fits = asked_about & (self._upper.with_each <= limits[:, None])
        undecided = asked_about & ~fits & (self._lower.with_each <= limits[:, None])
        for row in np.flatnonzero(undecided.any(1)).tolist():
            while undecided[row].any():
                bought = self._cheapest(row, one_of=undecided[row])
                if self.costs @ bought > limits[row]:
                    break
                fits[row] |= bought & asked_about[row]
                undecided[row] &= ~bought
        return np.asarray(fits)

    @cached_property
    def _upper(self) -> _Costs:
        """A real way to meet the needs: with questions that wait for nothing."""
        ready = self.unanswered.copy()
        for question, earlier in self.waits.items():
            ready[:, question] &= ~earlier.any(1)
        return self._bound(np.argsort(self.members.sum(1), stable=True), ready)

    @cached_property
    def _lower(self) -> _Costs:
        """An easier problem: without the sets that cross others, and without waiting."""
        nested = _nested(self.members)
        if len(nested) == len(self.members) and not self.waits:
            return self._upper
        return self._bound(nested, self.unanswered)

    def _bound(self, sets: np.ndarray, pool: np.ndarray) -> _Costs:
        """The greedy costs for these `sets`. A question that waits brings its prerequisites."""
        members = self.members[sets]
        needs = self.needs[:, sets]
        found = _greedy(members, self.costs, needs, pool)
        for question, earlier in self.waits.items():
            rows = np.flatnonzero(earlier.any(1))
            bought = earlier[rows]
            bought[:, question] = True
            served = (bought & self.unanswered[rows]) @ members.T.astype(float)
            rest = _greedy(members, self.costs, needs[rows] - served, pool[rows] & ~bought)
            found.with_each[rows, question] = bought @ self.costs + rest.least
        return found

    def _cheapest(self, row: int, one_of: np.ndarray | None = None) -> np.ndarray:
        """(questions,) the exact solution for a row, which buys `one_of` some questions too."""
        weights = self.members & self.unanswered[row]
        needs = self.needs[row]
        if one_of is not None:
            weights = np.vstack([weights, one_of])
            needs = np.append(needs, 1)
        weights = weights[needs > 0]
        needs = needs[needs > 0]
        pairs = [(q, p) for q, earlier in self.waits.items() for p in np.flatnonzero(earlier[row])]
        key = (np.packbits(weights).tobytes(), needs.tobytes(), tuple(pairs))
        if key not in self.solved:
            self.solved[key] = _solve(self.costs, weights, needs, pairs)
        return self.solved[key]


def _nested(members: np.ndarray) -> np.ndarray:
    """Sets of which any two are nested or apart, from the smallest."""
    sizes = members.sum(1)
    shared = members @ members.T.astype(float)
    crosses = (shared > 0) & (shared < np.minimum.outer(sizes, sizes))
    kept: list[int] = []
    for k in np.argsort(sizes, stable=True):
        if not crosses[k, kept].any():
            kept.append(k)
    return np.array(kept)


def _greedy(members: np.ndarray, costs: np.ndarray, needs: np.ndarray, pool: np.ndarray) -> _Costs:
    """Each set in turn takes the cheapest of the (rows, questions) `pool` that it still needs."""
    by_cost = np.argsort(costs, stable=True)
    taken = np.zeros(pool.shape, bool)
    for k, member in enumerate(members):
        questions = by_cost[member[by_cost]]
        lacking = needs[:, k] - taken[:, questions].sum(1)
        left = pool[:, questions] & ~taken[:, questions]
        taken[:, questions] |= left & (left.cumsum(1) <= lacking[:, None])
    spare = taken @ members.T.astype(float) - needs
    least = np.where((spare >= 0).all(1), taken @ costs, np.inf)

    # Another question may replace a taken one, if it is in all of its sets that have none to spare.
    tight = spare == 0
    n_tight = tight @ members.astype(float)
    refund = np.zeros(pool.shape)
    for k, member in enumerate(members):
        around = members[:, member].all(1)  # this set, and those that hold it
        n_around = tight[:, around].sum(1, keepdims=True)
        replaceable = taken[:, member] & tight[:, [k]] & (n_tight[:, member] == n_around)
        dearest = (replaceable * costs[member]).max(1, keepdims=True)
        refund[:, member] = np.maximum(refund[:, member], dearest)
    extra = np.where(taken, 0, costs - refund * pool)
    return _Costs(least, least[:, None] + extra)


def _solve(
    costs: np.ndarray, weights: np.ndarray, needs: np.ndarray, pairs: list[tuple[int, Any]]
) -> np.ndarray:
    order = np.zeros((len(pairs), len(costs)))
    for k, (question, earlier) in enumerate(pairs):
        order[k, earlier] = 1
        order[k, question] = -1
    constraint = LinearConstraint(np.vstack([weights, order]), np.r_[needs, np.zeros(len(pairs))])
    unit = costs[costs > 0].min(initial=np.inf)  # the solver's tolerances are absolute
    result = milp(
        costs / unit,
        constraints=constraint,
        integrality=np.ones(len(costs)),
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0},
    )
    return np.asarray(result.x > 0.5)
