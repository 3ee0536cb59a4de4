"""Small stored models of each format, with the outputs that they must keep giving.

`python -m tests.golden` writes those that the current format lacks. It never replaces a file: those
of a released format stay as they are.
"""

import datetime as dt
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import randint

from skeddi import EDDISelector, Flowchart, LongitudinalImputer, Questionnaire, RuleOut
from skeddi.rl import NonSeqZI, SeqPOVAE, Trajectories

FOLDER = Path(__file__).parent
# `save` refuses a wrapped estimator. A pickle of a metadata request or of a frozen estimator is
# scikit-learn's own.
ONE_FORM = {
    "wrapped": [".pickle"],
    "settings": [".skeddi"],
    "quotas": [".skeddi"],
    "flowchart_frozen": [".skeddi"],
}
ROWS = pd.DataFrame(
    {
        "age": [70, None, 41],
        "smoker": [None, "no", "yes"],
        "pain": [5, 2, None],
        "ward": ["C", None, "A"],
        "fever": [None, False, True],
        "sodium": [143.5, None, None],
        "lactate": [None, 0.6, 1.1],
        "admitted": pd.to_datetime(["2024-02-01", None, "2024-03-05"]),
    }
)
# The columns of the models of `tables.py`.
WIDE_ROWS = ROWS.assign(
    salts=[None, 141.6, None],
    load=[84, None, None],
    wing=[None, "west", None],
    day=[None, False, None],
    evening=[True, False, None],
    night=[None, None, None],
    peak=[None, None, 137],
    packs=[12.5, None, None],
    pension=[None, "full", None],
    born=[dt.date(1954, 1, 20), None, None],
    woke=[None, dt.time(7, 30), None],
    stay=pd.to_timedelta([None, None, "30h"]),
    seen=pd.DatetimeIndex([None, "2024-04-02 09:00", None], tz="Europe/Berlin"),
    month=pd.PeriodIndex([None, None, "2024-03"], freq="M"),
    falls=[999, 1, None],
    dose=[None, 5, None],
    notes=["a", "b", "c"],
    total=[143.5, 0.6, 1.1],
    bill=[None, 66, 55.5],
    work=[30, None, None],
    rest=[45, 50, None],
    play=[None, None, 20],
)
VISITS = pd.DataFrame(
    {
        "id": ["a", "a", "a", "b", "b"],
        "week": [0, 1.5, 4, 0, 12],
        "sex": [None, "f", None, None, None],
        "height": [160, None, None, None, None],
        "kg": [61, None, 64.5, 80, None],
        "pulse": [None, 72, None, None, None],
        "fever": ["no", None, None, "yes", None],
        "unit": ["A", None, "B", None, "C"],
    }
)


class NearestMean(ClassifierMixin, BaseEstimator):
    """For a selector to wrap. A library's estimator would tie the pickle to that library's version.

    It refuses text, so it is given numbers.
    """

    def fit(self, X, y):
        X = np.asarray(X, float)
        self.classes_ = np.unique(y)
        self.scale_ = X.std(0)
        self.means_ = np.array([X[y == label].mean(0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        distances = (np.asarray(X, float)[:, None] - self.means_) / self.scale_
        return softmax(-np.square(distances).mean(2), 1)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(1)]


def episodes(shape):
    """Two episodes of two levels for an image, and of many values for a vector."""
    count = np.arange(7 * np.prod(shape)).reshape(7, *shape)
    values = count**2 % 5 % 2 if len(shape) > 1 else np.sin(count)
    return Trajectories(values, count % 7 < 4, np.eye(3)[np.arange(7) % 3], [4, 3])


def forms(name):
    return ONE_FORM.get(name, [".skeddi", ".pickle"])


def outputs(estimator):
    if isinstance(estimator, RuleOut):
        found = estimator.acquire(ROWS)
        return {
            "exact": [found.order.tolist(), found.predict().tolist()],
            "numbers": _flat([found.predict_proba(), estimator.certificate_]),
        }
    if isinstance(estimator, Flowchart | Questionnaire):
        found = estimator.acquire(ROWS)
        classifies = hasattr(estimator, "classes_")
        estimates = (
            estimator.predict_proba(ROWS) if classifies else estimator.predict_interval(ROWS)
        )
        return {"exact": found.order.tolist(), "numbers": _flat([found.cost, estimates])}
    if isinstance(estimator, SeqPOVAE | NonSeqZI):
        data = episodes(estimator.observation_shape_)
        numbers = [estimator.encode(data), estimator.impute(data)[-1], estimator.score(data)]
        return {"exact": estimator.likelihood_, "numbers": _flat(numbers)}
    if isinstance(estimator, LongitudinalImputer):
        tables = [estimator.transform(VISITS), estimator.sample(VISITS, random_state=0)[0]]
        exact = [table[["sex", "fever", "unit"]].to_numpy().tolist() for table in tables]
        tables += estimator.impute_interval(VISITS)
        numbers = [table[["height", "kg", "pulse"]] for table in tables]
        numbers += [estimator.score_samples(VISITS)]
        if estimator.time is not None:
            numbers += [estimator.history(VISITS)["expected_kg"][1:3]]
        return {"exact": exact, "numbers": _flat(numbers)}
    if not hasattr(estimator, "feature_names_in_"):
        rows = ROWS[["age", "sodium", "lactate"]].to_numpy()
        return {"exact": [], "numbers": _flat([estimator.transform(rows), estimator.encode(rows)])}
    return _table_outputs(estimator, WIDE_ROWS[estimator.feature_names_in_])


def _table_outputs(estimator, rows):
    filled = estimator.transform(rows)
    texts = filled.drop(columns=["sodium", "lactate"]).astype(str)
    exact = texts.fillna("nan").to_numpy().tolist()  # as pandas 2 writes a blank
    numbers = [filled[["sodium", "lactate"]]]
    positions = {}
    if isinstance(estimator, EDDISelector):
        found = estimator.acquire(rows)
        exact += [found.order.tolist(), estimator.static_order_, estimator.interview().ask().name]
        numbers += [found.cost, estimator.information_gain(rows)]
        classifies = hasattr(estimator, "classes_")
        numbers += [found.predict_proba()] if classifies else estimator.predict_interval(rows)
        if not classifies and estimator.plan_.ensemble:
            numbers += [found.predict()]
    else:
        numbers += [estimator.encode(rows)]
        numbers += [estimator.score_samples(rows), estimator.score(rows)]
        positions["intervals"] = [len(_flat(numbers)) + k for k in range(2 * len(rows))]
        numbers += [bound["sodium"] for bound in estimator.impute_interval(rows)]
        if estimator.plan_.equations:
            with mock.patch("torch.randint", _randint):
                numbers += [estimator.sample(rows, random_state=0)[0][["sodium", "lactate"]]]
    return {"exact": exact, "numbers": _flat(numbers), "positions": positions}


def _randint(high, size, generator):
    """What torch 2.13 gives under 2**31. Older versions use 32 bits there, and so other seeds."""
    return randint(2**62, size, generator=generator) % high


def _flat(numbers):
    return np.concatenate([np.ravel(n) for n in numbers]).tolist()
