"""Gradient boosting of scikit-learn's trees, on rows with missing values.

`HistGradientBoosting` has no public view of its trees, so a stored one could not be promised to
open under a later scikit-learn. Single trees have.
"""

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.tree import DecisionTreeRegressor

PATIENCE = 12  # trees that may fail to lower the held-out loss
LEARNING_RATE = 0.12
MAX_ROWS = 3000  # that one tree is grown on
MAX_DEPTH = 8
MIN_LEAF_ROWS = 15
LEAF_RIDGE = 2.0  # is added to the curvature of a leaf's Newton step

Tree = tuple[DecisionTreeRegressor, np.ndarray]  # with (nodes, outputs) values for its leaves


class Booster:
    """Learns from the rows outside `fold`, and keeps the totals of all rows."""

    def __init__(self, z: np.ndarray, truth: np.ndarray, fold: np.ndarray, seed: int) -> None:
        self.z = z
        self.truth = truth
        self.numeric = truth.shape[1] == 1
        self.max_leaves = 32 if self.numeric else 16  # a number has more to tell than a class
        self.rows = np.flatnonzero(~fold)
        self.fold = np.flatnonzero(fold)
        self.rng = np.random.RandomState(seed)
        mean = truth[self.rows].mean(0)
        self.start = mean if self.numeric else np.log(mean + 1 / len(self.rows))
        self.totals = np.tile(self.start, (len(z), 1))
        self.trees: list[Tree] = []

    def grow(self) -> list[float]:
        """The fold's loss after each of a few more trees."""
        return [self._add_tree() for _ in range(PATIENCE // 2)]

    def _add_tree(self) -> float:
        """It is fitted to some rows' slopes, and takes a Newton step in each leaf."""
        n_outputs = len(self.start)
        rows = self.rng.permutation(self.rows)[: min(MAX_ROWS, len(self.rows) // 2)]
        p = self.totals[rows] if self.numeric else softmax(self.totals[rows], 1)
        slope = self.truth[rows] - p
        curvature = np.ones_like(p) if self.numeric else p * (1 - p) * n_outputs / (n_outputs - 1)
        tree = DecisionTreeRegressor(
            max_depth=MAX_DEPTH,
            max_leaf_nodes=self.max_leaves,
            min_samples_leaf=MIN_LEAF_ROWS,
            max_features=0.5,
            random_state=self.rng,
        ).fit(self.z[rows], slope[:, 1:] if n_outputs == 2 else slope)  # two classes mirror
        leaves = tree.apply(self.z, check_input=False)
        inside = leaves[rows] == np.arange(tree.tree_.node_count)[:, None]
        value = LEARNING_RATE * (inside @ slope) / (inside @ curvature + LEAF_RIDGE)
        self.totals += value.take(leaves, 0)
        self.trees.append((tree, value))
        totals, truth = self.totals[self.fold], self.truth[self.fold]
        losses = np.square(totals - truth) if self.numeric else -log_softmax(totals, 1) * truth
        return float(losses.sum())
