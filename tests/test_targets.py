"""How a selector reads `y`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score
from sklearn.tree import DecisionTreeClassifier

from tests.helpers import correlated, quick_selector, slowly

X = correlated(80)
EVENT = X[:, 0] > 0
TIME = np.exp(X[:, 1])


@pytest.mark.parametrize("estimator", [None, slowly(DecisionTreeClassifier())])
def test_a_boolean_and_an_integer_target_are_predicted_as_numbers(estimator):
    y = pd.DataFrame({"ill": EVENT, "grade": np.digitize(X[:, 1], [-0.5, 0.5])})
    selector = quick_selector(estimator).fit(X, y)
    predicted = selector.predict(X)
    assert predicted.dtype.kind == "i"
    assert accuracy_score(y["ill"], predicted[:, 0]) > 0.7
    assert selector.score(X, y) == (predicted == y).all(axis=1).mean()
    assert len(selector.acquire(X[:2]).summary()) == 2
    selector.set_params(error_costs=5, costs=0)
    wrong = (selector.predict(X) != y).sum(axis=1)
    assert selector.total_cost(X, y) == pytest.approx(5 * wrong.mean())


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize(
    "y",
    [
        np.array(list(zip(EVENT, TIME, strict=True)), [("a", bool), ("b", float)]),
        pd.DataFrame({"event": EVENT, "time": TIME}),
        pd.DataFrame({"futime": (100 * TIME).astype(int), "status": 1 + EVENT}),
        pd.DataFrame({"OS_MONTHS": TIME, "OS_STATUS": np.where(EVENT, "dead", "living")}),
        pd.DataFrame({"daysToDeath": TIME, "died": 1.0 * EVENT}),
    ],
)
def test_censored_times_are_refused(y, task):
    with pytest.raises(ValueError, match=r"censored times.*by a fixed time.*to_numpy"):
        quick_selector(task=task).fit(X, y)


def test_two_plain_targets_are_no_censored_times():
    y = pd.DataFrame({"died": 1.0 * EVENT, "days_in_hospital": TIME})
    for given in (y, y.set_axis(["event", "time"], axis=1).to_numpy()):
        assert quick_selector(task="regression").fit(X, given).predict(X).shape == (80, 2)


def test_gaps_in_y_come_with_the_risk_of_dropping_them():
    with pytest.raises(ValueError, match="biases an outcome that is censored"):
        quick_selector().fit(X, np.where(TIME > 1, np.nan, EVENT))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros((80, 6000)), "y has 6,000 columns"),
        (np.zeros((80, 0)), "y has no columns"),
        (pd.DataFrame(X[:, :2], columns=["a", "a"]), "y has duplicated column names"),
    ],
)
def test_a_fault_in_the_shape_of_y_is_not_blamed_on_x(y, message):
    with pytest.raises(ValueError, match=message):
        quick_selector().fit(X, y)
