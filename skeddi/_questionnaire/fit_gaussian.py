"""Fit a questionnaire's Gaussian: the scores' covariance, and a ridge regression on them.

A covariance is a sum over rows. But where one row alone has a level or a far value, that score's
covariances are that row's values. So such an entry is replaced by its column's median first.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import RidgeCV

from skeddi._model.binning import Marginals
from skeddi._questionnaire.gaussian import Gaussian, Score, scores_of
from skeddi._select.answers import AnswerForm
from skeddi._select.ranges import coarse_range
from skeddi._select.rounding import rounded_outwards, roundest

MAX_SCORES = 600  # with more, those that tell most on their own are kept
MAX_ROW_SHARE = 0.25  # of a column's sum of squares
N_PIECES = 4  # of a number's range, where pieces predict better than one line
MIN_IMPROVEMENT = 0.03  # in the squared error, for which pieces are worth their size
PENALTIES = np.logspace(-2, 4, 13)
JITTER = 1e-4  # on the diagonal, so that the covariance stays positive definite once it is rounded
DECIMALS = 6


def fit_gaussian(
    values: np.ndarray,
    truth: np.ndarray,
    copies: np.ndarray,
    forms: Sequence[AnswerForm],
    marginals: Marginals,
) -> Gaussian:
    """From (rows, features) and (rows, targets) numbers. `marginals` has the targets last.

    `copies` lists the rows in proportion to their weights.
    """
    values = values[copies]
    targets = np.column_stack([_without_loners(column, copies) for column in truth[copies].T])
    center = targets.mean(0)
    scale = _deviations(targets)
    targets = (targets - center) / scale

    straight = _Regression(_scores(values, forms, 1), values, targets, copies)
    in_pieces = _Regression(_scores(values, forms, N_PIECES), values, targets, copies)
    bends = in_pieces.error < (1 - MIN_IMPROVEMENT) * straight.error - JITTER
    best = in_pieces if bends else straight
    limits = [_limits(marginals, len(forms) + k) for k in range(truth.shape[1])]
    return Gaussian(best.scores, best.covariance, center, scale, np.array(limits))


class _Regression:
    """The joint covariance of some scores and the standardised targets."""

    def __init__(
        self, scores: list[Score], values: np.ndarray, targets: np.ndarray, copies: np.ndarray
    ) -> None:
        self.scores, design = _standardised(scores, values, targets, copies)
        if not self.scores:
            self.error = 1.0
            self.covariance = _rounded(targets.T @ targets / len(targets))
            return
        ridge = RidgeCV(PENALTIES, alpha_per_target=True, store_cv_results=True)
        ridge.fit(design, targets)
        slopes = ridge.coef_.reshape(targets.shape[1], -1).T  # (scores, targets)

        # The residuals' correlations, at the size of the leave-one-out errors.
        errors = ridge.cv_results_.reshape(*targets.shape, -1).mean(0).min(1)
        residuals = targets - design @ slopes
        residuals *= np.sqrt(errors) / _deviations(residuals)
        unexplained = residuals.T @ residuals / len(residuals)

        among = ledoit_wolf(design, assume_centered=True)[0]
        links = among @ slopes
        self.error = float(errors.mean())
        blocks = [[among, links], [links.T, slopes.T @ links + unexplained]]
        self.covariance = _rounded(np.block(blocks))


def _rounded(covariance: np.ndarray) -> np.ndarray:
    symmetric = (covariance + covariance.T) / 2
    return np.asarray((symmetric + JITTER * np.eye(len(covariance))).round(DECIMALS))


def _deviations(columns: np.ndarray) -> np.ndarray:
    deviations = columns.std(0)
    return np.where(deviations > 0, deviations, 1.0)


def _scores(values: np.ndarray, forms: Sequence[AnswerForm], n_pieces: int) -> list[Score]:
    """An indicator for each level but the commonest, and a ramp for each piece of a number."""
    scores = []
    for feature, form in enumerate(forms):
        seen = values[~np.isnan(values[:, feature]), feature]
        if form.column.levels:
            counts = np.bincount(seen.astype(int), minlength=len(form.column.levels))
            for code in np.delete(np.arange(len(counts)), counts.argmax()).tolist():
                scores.append(Score(feature, (code - 1.0, code + 0.0, code + 1.0), (0, 1, 0)))
        elif len(seen):
            knots = _knots(form, seen, n_pieces)
            scores += [Score(feature, ends, (0, 1)) for ends in pairwise(knots)]
    return scores


def _knots(form: AnswerForm, seen: np.ndarray, n_pieces: int) -> list[float]:
    """The plausible ends, and round numbers near some quantiles."""
    inner = set()
    for level in np.arange(1, n_pieces) / n_pieces:
        low, high = np.quantile(seen, [level - 0.04, level + 0.04]).tolist()
        knot = roundest(form.column, low, high) if low < high else low
        if seen.min() < knot < seen.max():
            inner.add(knot)
    return sorted({*form.plausible, *inner})


def _standardised(
    scores: list[Score], values: np.ndarray, targets: np.ndarray, copies: np.ndarray
) -> tuple[list[Score], np.ndarray]:
    """Those that vary, at a mean of 0 and a deviation of 1, and the (rows, scores) table."""
    kept = []
    columns = []
    for score in scores:
        column = scores_of([score], values)[:, 0]
        is_seen = ~np.isnan(column)
        seen = _without_loners(column[is_seen], copies[is_seen])
        if len(seen) and np.ptp(seen) > 0:
            heights = (np.array(score.heights) - seen.mean()) / seen.std()
            kept.append(score._replace(heights=tuple(float(f"{h:.7g}") for h in heights)))
            column = np.zeros(len(values))  # what does not apply stays at the mean
            column[is_seen] = (seen - seen.mean()) / seen.std()
            columns.append(column)
    design = np.reshape(columns, (len(kept), len(values))).T
    relevance = np.square(design.T @ targets).sum(1)
    best = np.sort(np.argsort(-relevance, stable=True)[:MAX_SCORES])
    return [kept[k] for k in best], design[:, best]


def _without_loners(column: np.ndarray, row: np.ndarray) -> np.ndarray:
    """With the median in place of each `row` whose copies make up much of the spread."""
    column = column.copy()
    median = np.median(column) if len(column) else 0.0
    squares = np.bincount(row, np.square(column - median), minlength=1)
    while squares.max() > MAX_ROW_SHARE * squares.sum():
        column[row == squares.argmax()] = median
        squares[squares.argmax()] = 0
    return column


def _limits(marginals: Marginals, column: int) -> tuple[float, float]:
    """What a target's nature allows, such as the ends of a scale. They are round numbers."""
    lowest = float(marginals.lowest[column])
    highest = float(marginals.highest[column])
    span = (highest - lowest) or 1.0
    low, high = coarse_range(lowest - span, highest + span)
    natural = marginals.limits[column]
    return rounded_outwards(max(low, natural[0]), min(high, natural[1]), span / 10)
