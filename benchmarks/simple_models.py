"""The textbook models of a long interview: naive Bayes, and a fixed short form."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import entr, softmax
from sklearn.linear_model import Ridge

N_BINS = 8
PRIOR_ROWS = 2
ORDER_ROWS = 300  # on which one order for all rows is chosen


class NaiveBayes:
    """Numbers are cut at quantiles. A class's histogram is smoothed by its column's own."""

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "NaiveBayes":
        self.train = X
        classes, labels = np.unique(y, return_inverse=True)
        self.log_prior = np.log(np.bincount(labels) / len(labels))
        codes = self._codes(X)
        counts = np.zeros((len(classes), X.shape[1], codes.max() + 1))
        rows, columns = np.nonzero(codes >= 0)
        np.add.at(counts, (labels[rows], columns, codes[rows, columns]), 1)
        usual = counts.sum(0) + 1e-6
        smoothed = counts + PRIOR_ROWS * usual / usual.sum(1, keepdims=True)
        self.shares = smoothed / smoothed.sum(2, keepdims=True)  # (classes, columns, bins)
        return self

    def _codes(self, X: pd.DataFrame) -> np.ndarray:
        """(rows, columns) bins, and -1 for a gap."""
        codes = []
        for name in X:
            seen = self.train[name].dropna()
            if pd.api.types.is_numeric_dtype(seen) and seen.nunique() > N_BINS:
                edges = np.unique(seen.quantile(np.arange(1, N_BINS) / N_BINS))
                codes.append(
                    np.where(X[name].isna(), -1, edges[edges < seen.max()].searchsorted(X[name]))
                )
            else:
                codes.append(pd.Index(seen.unique()).get_indexer(X[name]))
        return np.column_stack(codes)

    def _gains(self, p: np.ndarray) -> np.ndarray:
        return entr(np.tensordot(p, self.shares, 1)).sum(2) - p @ entr(self.shares).sum(2)

    def _evidence(self, codes: np.ndarray, asked: np.ndarray) -> np.ndarray:
        answers = codes[np.arange(len(codes)), asked]
        return np.log(self.shares[:, asked, answers].T) * (answers >= 0)[:, None]

    def staged(self, X: pd.DataFrame, budget: int) -> Iterator[np.ndarray]:
        """Each row is asked the question with the highest information gain that it can answer."""
        codes = self._codes(X)
        logits = np.tile(self.log_prior, (len(X), 1))
        for _ in range(budget):
            asked = np.where(codes >= 0, self._gains(softmax(logits, 1)), -1).argmax(1)
            logits += self._evidence(codes, asked)
            codes[np.arange(len(X)), asked] = -1
            yield softmax(logits, 1)

    def staged_in_one_order(self, X: pd.DataFrame, budget: int) -> Iterator[np.ndarray]:
        """All are asked the question with the highest mean gain on some training rows."""
        codes = self._codes(pd.concat([self.train[:ORDER_ROWS], X]))
        training = slice(len(codes) - len(X))
        logits = np.tile(self.log_prior, (len(codes), 1))
        for _ in range(budget):
            gains = self._gains(softmax(logits[training], 1)) * (codes[training] >= 0)
            asked = np.full(len(codes), gains.mean(0).argmax())
            logits += self._evidence(codes, asked)
            codes[:, asked[0]] = -1
            yield softmax(logits[training.stop :], 1)


def fixed_form(
    X: pd.DataFrame, y: pd.DataFrame, new: pd.DataFrame, budget: int
) -> Iterator[np.ndarray]:
    """One greedy order, by the fall in the standardised scales' summed variance, and a ridge."""
    n_items = X.shape[1]
    covariance = np.cov(np.c_[X, y / y.std()].T)
    order: list[int] = []
    for _ in range(budget):
        fall = np.square(covariance[n_items:, :n_items]).sum(0)
        fall /= covariance.diagonal()[:n_items].clip(min=1e-9)
        fall[order] = -1
        order.append(best := int(fall.argmax()))
        covariance = (
            covariance - np.outer(covariance[best], covariance[best]) / covariance[best, best]
        )
        yield Ridge().fit(X.iloc[:, order], y).predict(new.iloc[:, order])
