"""What may be bought after a first question, and what that costs.

A *follow-up* is a set of other questions of the shortlist. There are too many sets to try, so only
the best few questions are *later* ones, and the follow-ups are, in this order:

- nothing,
- the best later question, the best two, and so on,
- each later question alone.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skeddi._acquisition.base import Step
from skeddi._acquisition.shortlist import Shortlist

# They are part of the stored format.
OVERLAP = 0.7  # what is left of a question's strength for each one before it, as answers repeat
HORIZON = 8  # questions that may follow the first
LATER_PRICE = 0.8  # the share of a later question's price that is paid, since a row may stop first


@dataclass(frozen=True)
class FollowUps:
    """Those of each listed question, if it is asked first."""

    later: np.ndarray  # (rows, later) positions in the shortlist, the best first
    may_follow: np.ndarray  # (rows, listed, later) it is allowed, and is not the first itself

    @classmethod
    def of(cls, shortlist: Shortlist, rates: np.ndarray) -> Self:
        """The later questions are those with the highest (rows, listed) `rates`."""
        later = np.argsort(-rates, 1, kind="stable")[:, :HORIZON]
        first = np.arange(rates.shape[1])
        is_another = later[:, None] != first[:, None]
        allowed = np.take_along_axis(shortlist.allowed, later, 1)
        return cls(later, is_another & allowed[:, None])

    def strengths(self, of_questions: np.ndarray) -> np.ndarray:
        """(rows, listed, follow-ups), from (rows, listed), as they add up."""
        each = self._of_later(of_questions)
        n_before = (self.may_follow.cumsum(2) - 1).clip(min=0)
        return _by_follow_up(in_turn=each * OVERLAP**n_before, alone=each)

    def prices(self, step: Step, shortlist: Shortlist) -> np.ndarray:
        """(rows, listed, follow-ups): what each adds to the price of the first question.

        Questions may share a prerequisite, which is paid once. So prerequisites are counted apart.
        """
        costs = step.policy.questions.costs
        prerequisites = sorted({q for earlier in step.requires.values() for q in earlier})
        is_prerequisite = np.isin(shortlist.questions, prerequisites)
        # (rows, listed, later)
        plain_costs = self._of_later(np.where(is_prerequisite, 0, costs[shortlist.questions]))

        # (rows, listed, later, prerequisites)
        added = self._added(_bought_with(step, shortlist, prerequisites))
        added_so_far = np.logical_or.accumulate(added, 2)

        # (rows, listed, later)
        alone = plain_costs + added @ costs[prerequisites]
        running_total = plain_costs.cumsum(2) + added_so_far @ costs[prerequisites]
        share_paid = np.where(self.may_follow.cumsum(2) > 1, LATER_PRICE, 1)
        in_turn = np.diff(running_total, prepend=0) * share_paid
        return _by_follow_up(in_turn, alone)

    def _of_later(self, amounts: np.ndarray) -> np.ndarray:
        """From (rows, listed) to (rows, listed, later), with 0 for what may not follow."""
        return np.asarray(np.take_along_axis(amounts, self.later, 1)[:, None] * self.may_follow)

    def _added(self, bought: np.ndarray) -> np.ndarray:
        """The prerequisites that a later question buys, and that the first one has not bought."""
        by_later = np.take_along_axis(bought, self.later[..., None], 1)[:, None]
        by_first = bought[:, :, None]
        return np.asarray(by_later & ~by_first & self.may_follow[..., None])


def _bought_with(step: Step, shortlist: Shortlist, prerequisites: list[int]) -> np.ndarray:
    """(rows, listed, prerequisites): the question is that prerequisite, or still waits for it."""
    listed = shortlist.questions[..., None]
    bought = listed == np.array(prerequisites, int)
    for question, unmet in step.unmet.items():
        bought |= (listed == question) & unmet[:, None, prerequisites]
    return np.asarray(bought)


def _by_follow_up(in_turn: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """The total of each follow-up, from what a later question adds after the better ones, or alone.

    From (rows, listed, later) to (rows, listed, follow-ups).
    """
    nothing = np.zeros((*alone.shape[:2], 1))
    return np.concatenate([nothing, in_turn.cumsum(2), alone], 2)
