"""What a scikit-learn user would run in skeddi's place."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

IMPUTERS = ("mean", "knn", "iterative", "forest")
TITLES = {
    "knn": "`KNNImputer`",
    "iterative": "`IterativeImputer`",
    "forest": "missForest",
    "random_forest": "random forest",
}


def text_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]


def as_numbers(frame: pd.DataFrame, like: pd.DataFrame, *, one_hot: bool) -> list[np.ndarray]:
    """One float block a column, with text coded by the levels in `like`. Gaps stay NaN."""
    blocks, text = [], text_columns(like)
    for name in frame:
        if name in text:
            levels = pd.Index(sorted(like[name].dropna().unique()))
            codes = levels.get_indexer(frame[name])[:, None]
            block = codes == np.arange(len(levels)) if one_hot else codes
            blocks.append(np.where(codes < 0, np.nan, block))
        else:
            blocks.append(frame[[name]].to_numpy(float))
    return blocks


def make_imputer(name: str, shape: tuple[int, int], seed: int, n_jobs: int = 1) -> Any:
    if name == "forest":
        trees = ExtraTreesRegressor(
            50,
            max_features=0.33 if shape[1] > 20 else 0.6,
            min_samples_leaf=3 if shape[0] > 2000 else 1,
            random_state=seed,
            n_jobs=n_jobs,
        )
        return IterativeImputer(trees, max_iter=3 if shape[0] > 2000 else 4, random_state=seed)
    return {
        "mean": SimpleImputer(),
        "knn": KNNImputer(n_neighbors=10, weights="distance"),
        "iterative": IterativeImputer(random_state=seed),
        "posterior": IterativeImputer(sample_posterior=True, random_state=seed),
    }[name]


class PeerImputer:
    """A scikit-learn imputer on standardised input. It fills the numeric columns of a frame."""

    def __init__(self, name: str, seed: int, n_jobs: int = 1) -> None:
        self.name, self.seed, self.n_jobs = name, seed, n_jobs

    def _blocks(self, frame: pd.DataFrame) -> list[np.ndarray]:
        return as_numbers(frame, self.train, one_hot=self.name != "forest")

    def fit(self, train: pd.DataFrame) -> "PeerImputer":
        self.train = train
        self.scaler = StandardScaler()
        values = self.scaler.fit_transform(np.hstack(self._blocks(train)))
        self.imputer = make_imputer(self.name, train.shape, self.seed, self.n_jobs)
        self.imputer.set_params(keep_empty_features=True)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.imputer.fit(values)
        return self

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        blocks = self._blocks(frame)
        filled = self.imputer.transform(self.scaler.transform(np.hstack(blocks)))
        starts = np.cumsum([0] + [block.shape[1] for block in blocks[:-1]])
        result = pd.DataFrame(
            self.scaler.inverse_transform(filled)[:, starts], frame.index, frame.columns
        )
        return result.drop(columns=text_columns(self.train))


def forest_categories(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Predict each text column from the other columns, gaps and all, with a random forest."""
    predicted = {}
    for name in text_columns(train):
        fit, new = (
            np.hstack(as_numbers(part.drop(columns=name), train, one_hot=True))
            for part in (train, test)
        )
        known = train[name].notna().to_numpy()
        forest = RandomForestClassifier(200, min_samples_leaf=3, random_state=seed)
        predicted[name] = forest.fit(fit[known], train[name][known]).predict(new)
    return pd.DataFrame(predicted, index=test.index)


class ForwardSelection:
    """One greedy order, and for each prefix the better of a linear model and boosted trees.

    An order is searched with each of the two families on a 35% hold-out of the training rows, and
    the better order is kept. The search uses a small booster, for speed; the final one is tuned no
    further than scikit-learn's defaults with early stopping.
    """

    def __init__(self, task: str, budget: int, seed: int) -> None:
        self.classifies, self.budget, self.seed = task == "classification", budget, seed

    def _model(self, family: str) -> Any:
        if family == "linear":
            return LogisticRegression(max_iter=300) if self.classifies else Ridge()
        booster = (
            HistGradientBoostingClassifier if self.classifies else HistGradientBoostingRegressor
        )
        if family == "search":
            return booster(
                max_iter=15, learning_rate=0.3, max_leaf_nodes=8, l2_regularization=1, max_bins=32
            )
        return booster(early_stopping=self.classifies, random_state=self.seed)

    def _inputs(self, X: pd.DataFrame) -> dict[str, list[np.ndarray]]:
        raw = as_numbers(X, self.train, one_hot=True)
        scaled = [
            np.nan_to_num((block - np.nanmean(seen, 0)) / (np.nanstd(seen, 0) + 1e-12))
            for block, seen in zip(
                raw, as_numbers(self.train, self.train, one_hot=True), strict=True
            )
        ]
        return {"linear": scaled, "search": raw, "trees": raw}

    def _predict(self, model: Any, values: np.ndarray) -> np.ndarray:
        return model.predict_proba(values) if self.classifies else model.predict(values)

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "ForwardSelection":
        self.train = X
        inputs, target = self._inputs(X), y.to_numpy()
        fit, held = train_test_split(
            np.arange(len(X)),
            test_size=0.35,
            random_state=self.seed,
            stratify=target if self.classifies else None,
        )

        def predicted(family: str, columns: list[int]) -> np.ndarray:
            values = np.hstack([inputs[family][j] for j in columns])
            return self._predict(self._model(family).fit(values[fit], target[fit]), values[held])

        def loss(family: str, columns: list[int]) -> float:
            metric = log_loss if self.classifies else mean_squared_error
            return float(metric(target[held], predicted(family, columns)))

        plans = []
        for searcher in ("linear", "search"):
            order: list[int] = []
            steps = []
            for _ in range(self.budget):
                left = [j for j in range(X.shape[1]) if j not in order]
                order = [*order, min((loss(searcher, [*order, j]), j) for j in left)[1]]
                steps.append(min((loss(f, order), f, order) for f in ("linear", "trees")))
            plans.append(steps)
        best = min(plans, key=lambda plan: sum(step[0] for step in plan))
        self.held_out = [predicted(family, columns) for _, family, columns in best], target[held]
        self.stages = [
            (f, cols, self._model(f).fit(np.hstack([inputs[f][j] for j in cols]), target))
            for _, f, cols in best
        ]
        return self

    def staged(self, X: pd.DataFrame) -> Iterator[np.ndarray]:
        """Class probabilities, or predicted values, after each step."""
        inputs = self._inputs(X)
        for family, columns, model in self.stages:
            yield self._predict(model, np.hstack([inputs[family][j] for j in columns]))
