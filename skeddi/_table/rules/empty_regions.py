"""Whether an outcome's absence from some values of a key is a rule.

Three things must not pass for one. Chance is met by Fisher's exact test. Under a correlation the
outcome fades out, so its rate must fall in one step. And groups that stand apart only happen not
to overlap, so a tail must be cut out of a continuum.

A row is a hit if it has the outcome, and a slip if it has it inside the region. The hits that a
region would have at the rate outside it are those that it missed.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri
from scipy.stats import binom, hypergeom, rankdata

MIN_ROWS = 20  # in the region, and of hits: fewer could easily hide one exception in ten
MIN_SURPRISE = 10.0  # nats, beyond the number of pairs searched: one table in 20,000
FADED = 0.25  # a strong correlation would leave some levels this share of the others' rate
MIN_GAIN = 5.0  # nats by which a step must beat a smooth trend, beyond the number of columns
MIN_RATE = 0.1  # a rarer outcome is absent from much of any table, and is seldom filled in
MIN_TAIL_RATE = 0.25  # hits that lie further apart show no edge
MIN_MISSED_IN_LEVEL = 10  # so that a small level does not join a rule on the others' evidence
SLIPS = 0.01  # as a share of the hits outside the region, and of those that it missed
WINDOW_HITS = 12  # the rows beside a tail are as many as should have this many hits
MIN_STEP = 0.55  # the rate beside a region, as a share of that further out
N_STEPS = 6  # between distinct values on each side of an edge, that say how dense they are there
MAX_MEAN_STEP = 3.0  # of those, in usual steps; a valley between two groups has longer ones
MAX_STEP = 7.0  # across the edge itself, in usual steps, as for bands


def beyond_chance(inside: np.ndarray, hit: np.ndarray, n_columns: int) -> bool:
    """Whether there are too few slips for unrelated columns, among all pairs of the columns."""
    counts = np.arange((inside & hit).sum() + 1)
    log_p = np.logaddexp.reduce(hypergeom.logpmf(counts, len(hit), hit.sum(), inside.sum()))
    return bool(-log_p >= MIN_SURPRISE + 2 * np.log(n_columns))


def empty_levels(sizes: np.ndarray, hits: np.ndarray, n_searched: int) -> np.ndarray:
    """Which levels of a key bar the outcome, from each one's rows and hits.

    `n_searched` counts the pairs of a level and an outcome that chance could have chosen from.
    """
    rates = hits / sizes.clip(min=1)
    showing = rates > SLIPS * rates.max()
    rate = hits[showing].sum() / max(1, sizes[showing].sum())
    missed = sizes * rate
    empty = ~showing & (missed >= MIN_MISSED_IN_LEVEL) & (hits <= SLIPS * missed)
    n_rows = sizes[empty].sum()
    n_slips = hits[empty].sum()
    if min(n_rows, hits.sum()) < MIN_ROWS or rate < MIN_RATE or n_slips > SLIPS * hits.sum():
        return np.zeros_like(empty)
    surprise_if_faded = -binom.logcdf(n_slips, n_rows, FADED * rate)
    return np.asarray(empty & (surprise_if_faded >= np.log(n_searched)))


def fades_over_levels(sizes: np.ndarray, hits: np.ndarray, empty: np.ndarray) -> bool:
    """Whether some level lies between the `empty` ones and the rest, as on a rating scale."""
    showing = np.flatnonzero(~empty & (hits > 0))
    rates = hits[showing] / sizes[showing]
    rest = np.delete(showing, rates.argmin())
    return bool(rates.min() * sizes[rest].sum() < MIN_STEP * hits[rest].sum())


def empty_tail(x: np.ndarray, hit: np.ndarray, n_columns: int) -> int:
    """How many of the first rows, in the order of `x`, bar the outcome. 0 if there is no rule."""
    cuts = np.flatnonzero(np.diff(x)) + 1
    slips = hit.cumsum()[cuts - 1]
    rates = (hit.sum() - slips) / (len(x) - cuts)
    missed = cuts * rates
    usable = slips <= SLIPS * np.minimum(missed, hit.sum())
    if not usable.any():
        return 0
    # The log likelihood ratio of Poisson counts, at the rate of slips and at the rate outside.
    evidence = missed + slips * np.log(SLIPS)
    best = np.where(usable, evidence, -np.inf).argmax()
    cut = int(cuts[best])
    if min(cut, hit.sum()) < MIN_ROWS or rates[best] < MIN_TAIL_RATE:
        return 0
    is_edge = _is_sharp(x, hit, cut, rates[best]) and _is_dense(x, cut)
    return cut if is_edge and _beats_a_trend(x, hit, cut, n_columns) else 0


def _probit_loss(scores: np.ndarray, hit: np.ndarray) -> float:
    """The least negative log likelihood of P(hit) = Phi(a + b * score)."""
    signs = np.where(hit, 1, -1)

    def loss(line: np.ndarray) -> float:
        return float(-log_ndtr(signs * (line[0] + line[1] * scores)).sum())

    return float(minimize(loss, np.zeros(2)).fun)


def _beats_a_trend(x: np.ndarray, hit: np.ndarray, cut: int, n_columns: int) -> bool:
    """Whether a trend past the cut, and no hits before it, fit better than a trend throughout.

    That trend is what a correlation of two normal variables gives, whatever their scales.
    """
    if hit[cut:].all():  # the steepest trend is itself a step
        return True
    scores = ndtri(rankdata(x) / (len(x) + 1))
    kept = ~hit | (np.arange(len(x)) >= cut)  # no trend explains a slip
    gain = _probit_loss(scores[kept], hit[kept]) - _probit_loss(scores[cut:], hit[cut:])
    return bool(gain >= MIN_GAIN + np.log(n_columns))


def _is_sharp(x: np.ndarray, hit: np.ndarray, cut: int, rate: float) -> bool:
    """Whether the outcome is at once about as common as its `rate` in all the rows past the cut."""
    width = int(np.ceil(WINDOW_HITS / rate))
    last = x[min(cut + width, len(x) - 1)]
    beside = hit[cut : x.searchsorted(last, "right")]
    # The cut was put before a row that has the outcome, so that row is no evidence.
    near_rate = (beside.sum() - 1) / max(1, len(beside) - 1)
    # Slips lie anywhere. At the edge, they are the foot of a slope.
    at_the_edge = x[cut - 1] > x[0] and hit[max(0, cut - width) : cut].any()
    return bool(near_rate >= MIN_STEP * rate and not at_the_edge)


def _is_dense(x: np.ndarray, cut: int) -> bool:
    """Whether the cut lies in no valley between two groups. One value, such as 0, is no group."""
    inside = np.unique(x[:cut])
    outside = np.unique(x[cut:])
    if len(inside) == 1 or len(outside) == 1:
        return True
    around = np.r_[inside[-N_STEPS:], outside[:N_STEPS]]
    usual = max(_usual_step(inside), _usual_step(outside))
    in_valley = np.diff(around).mean() > MAX_MEAN_STEP * usual
    return not in_valley and outside[0] - inside[-1] <= MAX_STEP * usual


def _usual_step(distinct: np.ndarray) -> float:
    """The mean distance between neighbours, in the middle half of sorted values."""
    steps = np.diff(distinct)
    quarter = len(steps) // 4
    return float(steps[quarter : len(steps) - quarter].mean())
