"""A logistic regression, averaged over what is unknown."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from skeddi._model.gaussian import CHUNK_ROWS, Gaussian
from skeddi._model.joint import JointModel
from skeddi._model.layout import Layout
from skeddi._predictors.base import MAX_EXAMPLES, Examples, Member
from skeddi._utils.state import State, as_state, require

LOG_ODDS_VARIANCE = 15.0  # of the prior, over all coefficients


def averaged_probabilities(mean: Tensor, variance: Tensor) -> Tensor:
    """Of two classes along a new last dimension, given normal log odds: MacKay's approximation."""
    odds = mean / (1 + math.pi / 8 * variance).sqrt()
    return torch.stack([-odds, odds]).sigmoid().movedim(0, -1)


@dataclass(frozen=True)
class LogisticPredictor(Member):
    layout: Layout
    gaussian: Gaussian  # of some features and, in the target's place at its end, the log odds

    max_loss_ratio = 1.25  # one that knows nothing still gets a weight: it softens the logits
    min_look_ahead_weight = math.inf  # it has an exact gain of its own

    def predict_proba(self, values: Tensor) -> list[Tensor]:
        z, column = self.layout.standardise(values), int(self.gaussian.columns[-1])
        return [averaged_probabilities(*self.gaussian.of_column(z, column))]

    def predict_proba_after(self, values: Tensor, columns: Tensor, answers: Tensor) -> list[Tensor]:
        z, answers = self.layout.standardise(values), self.layout.standardise(answers, columns)
        moments = self.gaussian.after(z, columns, answers, int(self.gaussian.columns[-1]))
        return [averaged_probabilities(*moments)]

    @classmethod
    def fit(cls, examples: Examples) -> tuple[Self, list[Self]] | None:
        z, folds = examples.model.layout.standardise(examples.rows.values), examples.rows.held_out
        pairs = zip(examples.fold_models, folds, strict=False)
        fits = [_fit(examples.model, z, examples), *(_fit(m, z[~f], examples) for m, f in pairs)]
        whole, *parts = (cls(examples.model.layout, fit) for fit in fits)  # type: ignore[arg-type]
        return (whole, parts) if all(fits) else None

    def state(self) -> State:
        return as_state(self.gaussian)

    @classmethod
    def from_state(cls, state: State, layout: Layout, column: int) -> Self:
        gaussian = Gaussian.from_state(state, layout)
        fits = layout.marginals.n_bins[column] == 2 and gaussian.columns[-1:].tolist() == [column]
        require(fits, "the logistic regression")
        return cls(layout, gaussian)


def _fit(model: JointModel, z: Tensor, examples: Examples) -> Gaussian | None:
    """None unless a Gaussian has the target and a feature, and the rows have both classes."""
    column = examples.column
    gaussian = next((g for g in model.gaussians if column in g.columns), None)
    z = z[:MAX_EXAMPLES]
    y = (z[:, column] > 0).cpu().numpy()
    if gaussian is None or y.all() or not y.any():
        return None
    if not (kept := gaussian.columns < model.layout.targets.start).any():
        return None
    parts = gaussian.columns[kept], gaussian.mean[kept], gaussian.covariance[kept][:, kept]
    features = Gaussian(*parts, gaussian.n_rows, gaussian.n_complete)
    filled = torch.cat([features.condition(part)[0] for part in z.split(CHUNK_ROWS)]).cpu().numpy()
    strength = LOG_ODDS_VARIANCE / filled.shape[1] * examples.rows.worth
    fitted = LogisticRegression(C=strength, max_iter=1000).fit(filled, y)
    extend = z.new_tensor(np.vstack([np.eye(filled.shape[1]), fitted.coef_]))
    mean, covariance = extend @ features.mean, extend @ features.covariance @ extend.T
    mean[-1] += fitted.intercept_[0]
    covariance[-1, -1] += 1e-3  # keeps it invertible
    columns = torch.cat([features.columns, features.columns.new_tensor([column])])
    return replace(features, columns=columns, mean=mean, covariance=covariance)
