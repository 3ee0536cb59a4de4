"""What each question is worth to the decision, in the units of its price.

The first answer is looked ahead to exactly. What may be bought after it is summed up as one piece
of normal evidence, since no single answer may be able to change the decision where several can.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from skeddi._acquisition.base import Rule, Step
from skeddi._acquisition.outcomes import outcomes
from skeddi._acquisition.risk import Risk, SquaredRisk
from skeddi._utils.chunks import row_chunks

# They are part of the stored format.
HORIZON = 8  # questions that may follow the first
SHORTLIST, LONG_SHORTLIST = 8, 24  # the latter where nats may be about the wrong classes or target
LATER_PRICE = 0.8  # the share of a later question's price that is paid, since a row may stop first
OVERLAP = 0.7  # what is left of a question's strength for each one before it, in `urgency`
MARGIN = 0.05  # of a price, by which profit must overrule the rate
CHUNK_FLOATS = 8_000_000


class Appraisal(NamedTuple):
    """(rows, questions), and 0 outside the shortlist."""

    value: np.ndarray  # how much the answer lowers the expected total cost from here on
    profit: np.ndarray  # of asking it and going on at will, over deciding now, less all prices
    rank: np.ndarray  # the highest is asked


class Decision(Rule):
    """It needs the parameter `risks`, with one `Risk` a target."""

    def _probabilities(self, step: Step) -> np.ndarray:
        return np.hstack(self.policy.predictor.probabilities(self.policy.network, step.values))

    def beliefs(self, step: Step) -> list[tuple[Risk, np.ndarray]]:
        risks = self.params["risks"]
        sizes = [len(r.means if isinstance(r, SquaredRisk) else r.costs) for r in risks]
        each = np.split(step.once(self._probabilities), np.cumsum(sizes)[:-1], axis=1)
        return list(zip(risks, each, strict=True))

    def urgency(self, step: Step) -> np.ndarray:
        """(rows,) the most that the next few questions save for each unit of their price.

        It goes by the gains alone, so it is quick.
        """
        best, is_open = _best(step, HORIZON)
        beliefs, discount = self.beliefs(step), OVERLAP ** np.arange(best.shape[1])
        nats = np.take_along_axis(step.promise, best, 1) * is_open / len(beliefs)
        saved, eased = np.zeros(best.shape), np.zeros(best.shape)
        for risk, p in beliefs:
            share = risk.share(p[:, None], nats)
            saved += risk.saving(p, (risk.strength(p[:, None], share) * discount).cumsum(1))
            eased += risk.doubt(p)[:, None] * share
        prices = np.take_along_axis(step.prices, best, 1)
        paid = LATER_PRICE * prices.cumsum(1) + (1 - LATER_PRICE) * prices[:, :1]
        return np.asarray(((saved + 1e-3 * eased) / paid.clip(min=1e-100)).max(1))

    def appraisal(self, step: Step) -> Appraisal:
        return Appraisal(*np.moveaxis(step.now(self._appraise), 1, 0))

    def _appraise(self, step: Step, *, every: bool = False) -> np.ndarray:
        beliefs, n_questions = self.beliefs(step), step.allowed.shape[1]
        simple = len(beliefs) == 1 and (
            beliefs[0][1].shape[1] == 2 or isinstance(beliefs[0][0], SquaredRisk)
        )
        size = min(n_questions, n_questions if every else SHORTLIST if simple else LONG_SHORTLIST)
        floats = size * 16 * sum(3 * p.shape[1] + 6 * HORIZON for _, p in beliefs)
        if len(chunks := row_chunks(len(step.rows), max(1, CHUNK_FLOATS // floats))) > 1:
            return np.concatenate(
                [self._appraise(step.subset(rows), every=every) for rows in chunks]
            )
        listed, is_open = _best(step, size)
        found = np.zeros((len(listed), 3, n_questions))
        parts = np.stack(self._appraise_listed(step, listed, is_open), 1) * is_open[:, None]
        # Without the noise in the last bits, so that ties break alike in every batch.
        np.put_along_axis(found, listed[:, None], parts.clip(-1e30, 1e30).astype(np.float32), 2)
        return found

    def values(self, step: Step) -> np.ndarray:
        """`value` for every question that is allowed, not for the shortlist alone."""
        return self._appraise(step, every=True)[:, 0]

    def _appraise_listed(self, step: Step, listed: np.ndarray, is_open: np.ndarray) -> Appraisal:
        """Arrays are (rows, listed, answers, options), less the axes that they do not need."""
        beliefs, (chance, answered) = (
            self.beliefs(step),
            outcomes(self.policy, step.values, listed, is_open),
        )
        gains, promise, prices = (
            np.take_along_axis(part, listed, 1) for part in (step.gains, step.promise, step.prices)
        )
        if len(beliefs) == 1:
            told = gains * self.policy.realised
            chance, answered[0] = _aligned(chance, answered[0], beliefs[0][1], told)
        targets, eased = list[Any](), np.zeros(listed.shape)
        for (risk, _), after in zip(beliefs, answered, strict=True):
            before = (chance[..., None] * after).sum(2)
            doubt = risk.doubt(before)
            share = 1 - (chance * risk.doubt(after)).sum(2) / (doubt + 1e-300)
            further = risk.share(before, (promise - gains) / len(beliefs))
            eased += doubt * (share + further).clip(0, 1) * is_open
            strengths = (risk.strength(before, s) * is_open for s in (share + further, further))
            targets.append((risk, before, after, *strengths))
        rate = (eased + 1e-15 * eased.max(1, keepdims=True) + 1e-300) / prices.clip(min=1e-100)
        later = np.argsort(-(rate * is_open), 1, kind="stable")[:, :HORIZON]
        others = later[:, None] != np.arange(listed.shape[1])[:, None]
        others &= np.take_along_axis(is_open, later, 1)[:, None]
        extra = _further_prices(step, listed, later, others)
        now, without, with_answer = 0.0, -extra, -extra[:, :, None]
        for risk, before, after, whole, further in targets:
            each = np.take_along_axis(whole, later, 1)[:, None] * others
            options = _options(each, each)
            now += risk.expected(before)
            without = without + risk.saving(before, options)
            saved = risk.saving(after, (options + further[..., None])[:, :, None])
            with_answer = with_answer + saved - risk.expected(after)[..., None]
        saving = now + (chance * with_answer.max(3)).sum(2)
        value, profit = (saving - without.max(2)).clip(min=0), saving - prices
        rank = _rank(
            (rate * is_open).clip(max=1e30).astype(np.float32),
            np.where(is_open, profit, -np.inf),
            prices,
        )
        return Appraisal(value, profit, rank)


def _best(step: Step, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, size) questions with the best gain for their price, and which are allowed."""
    best = np.argsort(-np.where(step.allowed, step.rates, -1), 1, kind="stable")[:, :size]
    return best, np.take_along_axis(step.allowed, best, 1)


def _rank(rate: np.ndarray, profit: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """By `rate`, which is the steadier. But a question at another price goes first if it clearly
    makes more profit, as when a cheap test would only precede a dear one that settles the matter.
    """
    rows, first = np.arange(len(rate))[:, None], rate.argmax(1)[:, None]
    margin = profit[rows, first] + MARGIN * prices[rows, first]
    better = (prices != prices[rows, first]) & (profit > margin) & (prices[rows, first] > 0)
    best = np.where(better, profit, -np.inf).argmax(1)[:, None]
    rank = rate.argsort(1, kind="stable").argsort(1) + 1.0
    return rank + rate.shape[1] * (better & (np.arange(rate.shape[1]) == best))


def _aligned(
    chance: np.ndarray, after: np.ndarray, p: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply the networks' likelihoods of the answers to the selector's own belief `p`.

    They are sharpened or softened to give about these `gains`, which are steadier than their own.
    """
    before = (chance[..., None] * after).sum(2)
    own = entr(before).sum(-1) - (chance * entr(after).sum(-1)).sum(2)
    power = np.sqrt((gains + 1e-6) / (own.clip(min=0) + 1e-6)).clip(0.4, 1.4)
    ratios = (after + 1e-30) / (before[:, :, None] + 1e-30)
    likelihood = chance[..., None] * ratios ** power[..., None, None]
    joint = likelihood / likelihood.sum(2, keepdims=True) * p[:, None, None]
    return joint.sum(3), joint / (joint.sum(3, keepdims=True) + 1e-300)


def _options(in_turn: np.ndarray, alone: np.ndarray) -> np.ndarray:
    """After a question comes nothing, the best few of the others, or any one of them."""
    return np.concatenate([0 * alone[..., :1], in_turn.cumsum(2), alone], 2)


def _further_prices(
    step: Step, listed: np.ndarray, later: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """What each of the `_options` adds to the price. A shared prerequisite is paid once."""
    costs, rows = step.rules.questions.costs, np.arange(len(listed))[:, None]
    shared = sorted({q for earlier in step.rules.requires.values() for q in earlier})
    bought = listed[..., None] == np.array(shared, int)
    for question, unmet in step.unmet.items():
        bought |= (listed == question)[..., None] & unmet[:, None, shared]
    own = np.where(np.isin(listed, shared), 0, costs[listed])[rows, later][:, None] * others
    added = bought[rows, later][:, None] & ~bought[:, :, None] & others[..., None]
    total = own.cumsum(2) + np.logical_or.accumulate(added, 2) @ costs[shared]
    prices = np.diff(total, prepend=0) * np.where(others.cumsum(2) > 1, LATER_PRICE, 1)
    return _options(prices, own + added @ costs[shared])
