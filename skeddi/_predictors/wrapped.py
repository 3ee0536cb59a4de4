"""A scikit-learn estimator that predicts from rows whose unknown entries are imputed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from torch import Tensor

from skeddi._model import outputs
from skeddi._model.joint import JointModel
from skeddi._model.partial_vae import PartialVAE
from skeddi._predictors.base import TargetPredictor
from skeddi._table.columns import Column
from skeddi._table.schema import Schema


@dataclass(frozen=True)
class WrappedPredictor(TargetPredictor):
    estimator: Any
    model: JointModel
    schema: Schema  # of the features
    own: TargetPredictor  # gives the probabilities of an estimator that has none
    numeric_input: bool = False  # the estimator gets one-hot levels, and dates as numbers

    def fit(self, features: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Self:
        """It gets the table's own columns. If it refuses text or dates, it gets them as numbers."""
        given = {} if weights is None else {weight_parameter(self.estimator): weights}
        try:
            estimator = clone(self.estimator).fit(self._input(features), y, **given)
            return replace(self, estimator=estimator)
        except (TypeError, ValueError):
            only_numbers = not any(c.levels or c.kind == "temporal" for c in self.schema.columns)
            if only_numbers or self.numeric_input:
                raise
            return replace(self, numeric_input=True).fit(features, y, weights)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self.estimator.predict(self._input(features)))

    def decision_function(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self.estimator.decision_function(self._input(features)))

    def predict_proba(self, values: Tensor) -> list[Tensor]:
        layout = self.model.layout
        features = values[:, : layout.targets.start].cpu().numpy()
        return [layout.tensor(p) for p in self.probabilities(self.model.network, features)]

    def probabilities(self, network: PartialVAE, features: np.ndarray) -> list[np.ndarray]:
        """In one call, and outside torch's inference mode, which the estimator may not bear."""
        if not hasattr(self.estimator, "predict_proba"):
            return self.own.probabilities(network, features)
        found = self.estimator.predict_proba(self._input(features))
        if isinstance(found, list):
            return found
        several = network.layout.n_targets > 1  # then it has one column for each binary target
        return [np.c_[1 - p, p] for p in found.T] if several else [found]

    def _input(self, features: np.ndarray) -> Any:
        """The modelled columns, imputed. It is built from the floats alone, so it cannot peek."""
        filled = self.model.apply(outputs.impute, self.model.layout.with_targets(features))
        columns = self.schema.modelled_columns
        filled = np.column_stack([c.finish(filled[:, k]) for k, c in enumerate(columns)])
        if self.numeric_input:
            return np.hstack([_numbers(c, filled[:, [k]]) for k, c in enumerate(columns)])
        if not self.schema.named and not any(column.levels for column in columns):
            return filled
        return pd.DataFrame({c.name: _entries(c, filled[:, k]) for k, c in enumerate(columns)})


def weight_parameter(estimator: Any) -> str:
    """The name under which an estimator's `fit` takes weights."""
    if get_config()["enable_metadata_routing"] or has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{weight_parameter(estimator[-1])}"
    if hasattr(estimator, "refit"):  # a search
        return weight_parameter(estimator.estimator)
    raise TypeError(
        f"sample_weight was given, but the wrapped {type(estimator).__name__} takes none. Wrap an "
        "estimator that does."
    )


def _entries(column: Column, values: np.ndarray) -> Any:
    if column.kind != "categorical":
        return column.decode(values)
    return pd.Categorical.from_codes(values.astype(int), list(column.levels))


def _numbers(column: Column, values: np.ndarray) -> np.ndarray:
    return (values == np.arange(len(column.levels))).astype(float) if column.levels else values
