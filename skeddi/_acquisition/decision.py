"""What each question is worth to the decision, in the units of its price.

Often no single answer can change the decision where several can. So a question is valued together
with its best follow-up (`follow_ups.py`). The question's own answers are looked ahead to exactly,
and the follow-up is summed up as one piece of normal evidence (`risk.py`). With

    p, p_a     the belief about the target now, and after the answer a, which has the chance P(a)
    R(p)       the expected cost of the best decision under a belief: `Risk.expected`
    S(p, f)    how much the follow-up f is expected to lower R: `Risk.saving`
    c(f)       the price of f

a row expects to save, over deciding now,

    by asking    = R(p) + sum over a of P(a) max over f of [S(p_a, f) - c(f) - R(p_a)]
    by skipping  = max over f of [S(p, f) - c(f)]

and the question has

    profit = by asking - its price
    value  = max(0, by asking - by skipping)

With several targets, R and S are sums over them. In the shapes below, "listed" is the questions of
the shortlist, and a number's bins stand for its "classes".
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from skeddi._acquisition.base import Step
from skeddi._acquisition.beliefs import Belief, beliefs_at
from skeddi._acquisition.follow_ups import HORIZON, FollowUps
from skeddi._acquisition.outcomes import outcomes
from skeddi._acquisition.risk import Risk, SquaredRisk
from skeddi._acquisition.shortlist import Shortlist
from skeddi._utils.chunks import row_chunks

# They are part of the stored format.
SHORTLIST = 8
LONG_SHORTLIST = 24  # where a gain may be about the wrong classes, or the wrong target
MARGIN = 0.05  # of a price, by which profit must overrule the rate
MIN_POWER = 0.4  # on the likelihoods of the answers; 1 leaves them as they are
MAX_POWER = 1.4

CHUNK_FLOATS = 8_000_000
USUAL_ANSWERS = 16  # of a question, to size the chunks
LARGEST = 1e30  # fits in float32, as the rate of a free question would not


class Appraisal(NamedTuple):
    """(rows, questions), and 0 outside the shortlist."""

    value: np.ndarray  # how much the answer lowers the expected total cost from here on
    profit: np.ndarray  # of asking it and going on at will, over deciding now, less all prices
    rank: np.ndarray  # the highest is asked


class _Evidence(NamedTuple):
    """What the listed questions tell about one target.

    A question's *indirect* evidence is that of its unmet prerequisites, and what planning expects
    to follow it. It is known only by its amount, and is not looked ahead to.
    """

    risk: Risk
    prior: np.ndarray  # (rows, listed, classes) p
    posterior: np.ndarray  # (rows, listed, answers, classes) p_a
    uncertainty_removed: np.ndarray  # (rows, listed) by the answer and the indirect evidence
    strength: np.ndarray  # (rows, listed) of both
    indirect_strength: np.ndarray  # (rows, listed)


def appraisal(step: Step) -> Appraisal:
    """The step keeps it, since both a stopping rule and the strategy ask for it."""
    return Appraisal(*np.moveaxis(step.now(_appraise_shortlist), 1, 0))


def values(step: Step) -> np.ndarray:
    """`value` for every question that is allowed, not for the shortlist alone."""
    n_questions = step.allowed.shape[1]
    return _appraise_best(step, n_questions)[:, 0]


def _appraise_shortlist(step: Step) -> np.ndarray:
    (risk, p), *other_targets = beliefs_at(step)
    is_simple = not other_targets and (p.shape[1] == 2 or isinstance(risk, SquaredRisk))
    n_questions = step.allowed.shape[1]
    return _appraise_best(step, min(n_questions, SHORTLIST if is_simple else LONG_SHORTLIST))


def _appraise_best(step: Step, n_listed: int) -> np.ndarray:
    """(rows, 3, questions): the fields of an `Appraisal`, as one array that a step can keep."""
    floats_per_answer = sum(3 * p.shape[1] + 6 * HORIZON for _, p in beliefs_at(step))
    floats_per_row = n_listed * USUAL_ANSWERS * floats_per_answer
    chunks = row_chunks(len(step.rows), max(1, CHUNK_FLOATS // floats_per_row))
    if len(chunks) > 1:
        return np.concatenate([_appraise_best(step.subset(rows), n_listed) for rows in chunks])

    shortlist = Shortlist.of(step, n_listed)
    of_listed = np.stack(_appraise(step, shortlist), 1) * shortlist.allowed[:, None]
    n_rows, n_questions = step.allowed.shape
    of_all = np.zeros((n_rows, len(Appraisal._fields), n_questions))
    np.put_along_axis(of_all, shortlist.questions[:, None], _rounded(of_listed), 2)
    return of_all


def _appraise(step: Step, shortlist: Shortlist) -> Appraisal:
    """The formulas at the top of this file, as (rows, listed) arrays."""
    chance, targets = _look_ahead(step, shortlist)
    prices = shortlist.take(step.prices)
    rates = _rates(targets, prices) * shortlist.allowed

    follow_ups = FollowUps.of(shortlist, rates)
    follow_up_prices = follow_ups.prices(step, shortlist)
    by_asking = _saved_by_asking(chance, targets, follow_ups, follow_up_prices)
    by_skipping = _saved_by_skipping(targets, follow_ups, follow_up_prices)

    value = (by_asking - by_skipping).clip(min=0)
    profit = by_asking - prices
    rank = _rank(_rounded(rates), np.where(shortlist.allowed, profit, -np.inf), prices)
    return Appraisal(value, profit, rank)


def _look_ahead(step: Step, shortlist: Shortlist) -> tuple[np.ndarray, list[_Evidence]]:
    """The (rows, listed, answers) chances P(a), and what the answers tell about each target."""
    beliefs = beliefs_at(step)
    chance, posteriors = outcomes(step.policy, step.values, shortlist.questions, shortlist.allowed)
    gains = shortlist.take(step.gains)
    if len(beliefs) == 1:  # the gains of several targets are known only as a sum
        trusted_gains = gains * step.policy.realised
        chance, posterior = _aligned(chance, posteriors[0], beliefs[0], trusted_gains)
        posteriors = [posterior]
    indirect_gains = (shortlist.take(step.promise) - gains) / len(beliefs)
    targets = [
        _evidence(belief.risk, chance, posterior, indirect_gains, shortlist.allowed)
        for belief, posterior in zip(beliefs, posteriors, strict=True)
    ]
    return chance, targets


def _aligned(
    chance: np.ndarray, posterior: np.ndarray, belief: Belief, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The networks' chances and posteriors, made to agree with the selector's `belief`.

    Their likelihoods P(a | y) update that belief by Bayes' rule. They are first sharpened or
    softened to give about these `gains`, which are steadier than the networks' own. Weak evidence
    grows with the square of a power on its likelihood.
    """
    prior = _prior(chance, posterior)
    prior_entropy = entr(prior).sum(-1)
    posterior_entropy = (chance * entr(posterior).sum(-1)).sum(2)
    information = (prior_entropy - posterior_entropy).clip(min=0)
    power = np.sqrt((gains + 1e-6) / (information + 1e-6)).clip(MIN_POWER, MAX_POWER)

    # (rows, listed, answers, classes). P(a | y) = P(a) p_a(y) / p(y).
    ratios = (posterior + 1e-30) / (prior[:, :, None] + 1e-30)
    likelihood = chance[..., None] * ratios ** power[..., None, None]
    likelihood = likelihood / likelihood.sum(2, keepdims=True)
    joint = likelihood * belief.p[:, None, None]

    new_chance = joint.sum(3)
    new_posterior = joint / (new_chance[..., None] + 1e-300)
    return new_chance, new_posterior


def _prior(chance: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """(rows, listed, classes): p = sum over a of P(a) p_a."""
    return np.asarray((chance[..., None] * posterior).sum(2))


def _evidence(
    risk: Risk,
    chance: np.ndarray,
    posterior: np.ndarray,
    indirect_gains: np.ndarray,
    allowed: np.ndarray,
) -> _Evidence:
    prior = _prior(chance, posterior)
    # (rows, listed)
    uncertainty = risk.uncertainty(prior)
    uncertainty_left = (chance * risk.uncertainty(posterior)).sum(2)
    direct_share = 1 - uncertainty_left / (uncertainty + 1e-300)
    indirect_share = risk.share(prior, indirect_gains)
    share = direct_share + indirect_share
    return _Evidence(
        risk,
        prior,
        posterior,
        uncertainty_removed=uncertainty * share.clip(0, 1) * allowed,
        strength=risk.strength(prior, share) * allowed,
        indirect_strength=risk.strength(prior, indirect_share) * allowed,
    )


def _rates(targets: list[_Evidence], prices: np.ndarray) -> np.ndarray:
    """(rows, listed): the uncertainty that a question removes, for each unit of its price."""
    removed = np.sum([target.uncertainty_removed for target in targets], 0)
    # A trace of worth puts a free question first, even if it removes nothing.
    removed = removed + 1e-15 * removed.max(1, keepdims=True) + 1e-300
    return np.asarray(removed / prices.clip(min=1e-100))


def _saved_by_asking(
    chance: np.ndarray,
    targets: list[_Evidence],
    follow_ups: FollowUps,
    follow_up_prices: np.ndarray,
) -> np.ndarray:
    """(rows, listed): R(p) + sum over a of P(a) max over f of [S(p_a, f) - c(f) - R(p_a)]."""
    cost_now = sum(target.risk.expected(target.prior) for target in targets)
    net = -follow_up_prices[:, :, None]  # (rows, listed, answers, follow-ups)
    for target in targets:
        # Indirect evidence comes with the question, whichever follow-up is chosen.
        strengths = follow_ups.strengths(target.strength) + target.indirect_strength[..., None]
        saving = target.risk.saving(target.posterior, strengths[:, :, None])
        cost_after = target.risk.expected(target.posterior)
        net = net + saving - cost_after[..., None]
    return np.asarray(cost_now + (chance * net.max(3)).sum(2))


def _saved_by_skipping(
    targets: list[_Evidence], follow_ups: FollowUps, follow_up_prices: np.ndarray
) -> np.ndarray:
    """(rows, listed): max over f of [S(p, f) - c(f)]."""
    net = -follow_up_prices  # (rows, listed, follow-ups)
    for target in targets:
        net = net + target.risk.saving(target.prior, follow_ups.strengths(target.strength))
    return np.asarray(net.max(2))


def _rank(rates: np.ndarray, profit: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """(rows, listed), from 1 for the worst. It goes by `rates`, which are steadier than `profit`.

    But a question at another price goes first if it clearly makes more profit than the leader, as
    when a cheap test would only precede a dear one that settles the matter.
    """
    n_listed = rates.shape[1]
    rank = rates.argsort(1, kind="stable").argsort(1) + 1.0

    # (rows, 1)
    leader = rates.argmax(1)[:, None]
    leader_price = np.take_along_axis(prices, leader, 1)
    profit_to_beat = np.take_along_axis(profit, leader, 1) + MARGIN * leader_price

    beats_leader = (prices != leader_price) & (profit > profit_to_beat) & (leader_price > 0)
    most_profitable = np.where(beats_leader, profit, -np.inf).argmax(1)[:, None]
    promoted = beats_leader & (np.arange(n_listed) == most_profitable)
    return np.asarray(rank + n_listed * promoted)


def _rounded(amounts: np.ndarray) -> np.ndarray:
    """Without the noise in the last bits, so that ties break alike in every batch."""
    return amounts.clip(-LARGEST, LARGEST).astype(np.float32)
