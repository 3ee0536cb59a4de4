"""The selector in batches, with an oracle, and as a meta-estimator."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skeddi import CostAwareScorer
from skeddi._training import runs
from tests.agreement import agreed, unknown
from tests.helpers import (
    clinic,
    correlated,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    slowly,
)

X, Y = clinic()
X_TEST, Y_TEST = clinic(300, seed=1)
PRICES = {"blood": 2.5, "pain": 0.1, "smoker": 0.2, "ward": 1, "fever": 1}
SHOP = {
    "feature_groups": {"blood": ["sodium", "lactate"]},
    "costs": PRICES,
    "known_features": ["age"],
}
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())
WARD_AND_LACTATE = make_column_transformer(
    (OneHotEncoder(), ["ward"]), (StandardScaler(), ["lactate"])
)
VARIANTS = {
    "network": {},
    "ensemble": {"imputer": quick_imputer(max_iter=6), "planning": True},
    "look-ahead": {"gain_head": False},
    "wrapped": {"estimator": LOGISTIC},
    "bayesian": {"imputer": quick_bayesian()},
    "paper": {"imputer": quick_imputer(encoder="pnp", readout=False), "reward": "latent"},
}
RULES = st.fixed_dictionaries(
    {
        "strategy": st.sampled_from(["adaptive", "static", "random"]),
        "budget": st.sampled_from([None, 0, 0.3, 1.2, 3, 3.8]),
        "min_gain": st.sampled_from([None, None, 0.02]),
        "confidence": st.sampled_from([None, None, 0.85]),
        "error_costs": st.sampled_from([None, None, {"ill": 40, "well": 10}]),
        "requires": st.sampled_from([None, None, {"blood": ["ward"], "ward": ["fever", "age"]}]),
    }
)
SEEDS = st.integers(0, 10_000)


@pytest.fixture(
    scope="module", params=[name if name == "ensemble" else slowly(name) for name in VARIANTS]
)
def shop(request):
    return quick_selector(**SHOP | VARIANTS[request.param]).fit(hide(X, 0.1), Y)


@pytest.fixture(scope="module")
def plain():
    return quick_selector(imputer=quick_imputer(max_iter=10)).fit(X, Y)


@pytest.fixture
def selector(plain):
    return plain.set_params(
        budget=None, min_gain=None, confidence=None, strategy="adaptive", unacquired="impute"
    )


def some_rows(seed, n_rows=4):
    return hide(X_TEST.sample(n_rows, random_state=seed), 0.2, seed)


@given(rules=RULES, seed=SEEDS)
def test_batch_oracle_and_interview_agree(shop, rules, seed):
    agreed(shop.set_params(**rules), some_rows(seed, 3))


@given(rules=RULES, seed=SEEDS)
def test_budgets_hold_groups_are_whole_and_nothing_is_asked_twice(shop, rules, seed):
    table = some_rows(seed, 12)
    found, available = shop.set_params(**rules).acquire(table), table.notna().to_numpy()
    assert rules["budget"] is None or (found.cost <= rules["budget"]).all()
    assert not (found.mask & ~available).any()
    np.testing.assert_array_equal(found.mask[:, 0], available[:, 0])
    for order, mask, cost, has in zip(found.order, found.mask, found.cost, available, strict=True):
        asked = [found.questions[q] for q in order if q >= 0]
        assert len(set(asked)) == len(asked)
        assert cost == pytest.approx(sum(PRICES[name] for name in asked))
        assert mask[-2:].tolist() == (has[-2:] & ("blood" in asked)).tolist()


@given(rules=RULES, seed=SEEDS)
def test_cells_that_were_not_acquired_and_other_rows_change_nothing(shop, rules, seed):
    table, other = some_rows(seed, 8), X_TEST.sample(8, random_state=seed + 1)
    found = shop.set_params(**rules).acquire(table)
    changed = table.where(found.mask | found.unavailable, other.set_axis(table.index))[::-1][:5]
    again = shop.acquire(changed)
    np.testing.assert_array_equal(again.mask, found.mask[::-1][:5])
    np.testing.assert_allclose(shop.predict_proba(changed), found.predict_proba()[::-1][:5])
    pd.testing.assert_frame_equal(
        shop.transform(changed), shop.transform(table)[::-1][:5], check_dtype=False
    )


def test_three_tenths_fit_a_budget_of_three_tenths():
    found = quick_selector(costs=[0.1] * 7, budget=0.3).fit(X, Y).acquire(X_TEST)
    assert set(found.cost) == {0.3}
    assert set(found.mask.sum(1)) == {3}


def test_one_price_for_all_and_a_list_of_groups_as_in_the_wrapper():
    selector = quick_selector(costs=0.5, feature_groups=[["age", "pain"], [5, 6]]).fit(X, Y)
    assert selector.questions_ == ["group_0", "smoker", "ward", "fever", "group_1"]
    assert set(selector.acquire(X_TEST).cost) == {2.5}


def test_each_rule_stops_for_its_reason(selector):
    assert set(selector.acquire(X_TEST).stop_reason) == {"exhausted"}
    assert set(selector.set_params(budget=2).acquire(X_TEST).stop_reason) == {"budget"}

    found = selector.set_params(budget=None, confidence=0.9).acquire(X_TEST)
    sure = found.stop_reason == "confidence"
    np.testing.assert_array_equal(selector.predict_proba(X_TEST).max(1) >= 0.9, sure)
    easy = abs(np.log(X_TEST["lactate"])) > 0.6
    assert found.cost[easy].mean() + 2 < found.cost[~easy].mean()

    found = selector.set_params(confidence=None, min_gain=0.02).acquire(X_TEST)
    assert np.nanmin(found.gain) >= 0.02
    assert selector.information_gain(found.X_known).max() < 0.02
    assert "min_gain" in found.stop_reason


def test_an_unavailable_cell_is_free_counted_and_replaced_by_the_next_best(selector):
    gains = selector.set_params(budget=1).information_gain(unknown(X[:1]))[0]
    best, second = np.argsort(-gains)[:2]
    assert X.columns[best] == "lactate"
    found = selector.acquire(X_TEST[:2].assign(lactate=[1.0, np.nan]))
    assert found.order.tolist() == [[best], [second]]
    assert (found.cost.tolist(), found.n_unavailable.tolist()) == ([1, 1], [0, 1])
    np.testing.assert_allclose(found.gain[:, 0], gains[[best, second]])


def test_stages_are_the_predictions_at_each_budget(selector):
    table = hide(X_TEST, 0.4)
    stages = list(selector.set_params(budget=4).staged_predict_proba(table))
    labels = list(selector.staged_predict(table))
    assert len(stages) == len(labels) == 4
    for budget in range(1, 5):
        selector.set_params(budget=budget)
        np.testing.assert_allclose(stages[budget - 1], selector.predict_proba(table))
        np.testing.assert_array_equal(labels[budget - 1], selector.predict(table))


def test_static_asks_one_order_and_random_many(selector):
    found = selector.set_params(strategy="static").acquire(X_TEST)
    assert {tuple(X.columns[order]) for order in found.order} == {tuple(selector.static_order_)}
    assert len(np.unique(selector.set_params(strategy="random").acquire(X_TEST).order, axis=0)) > 10


def test_transform_imputes_or_blanks_what_was_not_acquired(selector):
    mask = selector.set_params(budget=2).acquire(X_TEST).mask
    filled = selector.transform(X_TEST)
    assert filled.dtypes.equals(X_TEST.dtypes)
    pd.testing.assert_frame_equal(filled.where(mask), X_TEST.where(mask))
    joint = X_TEST.where(mask).assign(outcome=None)
    np.testing.assert_allclose(filled["sodium"], selector.imputer_.transform(joint)["sodium"])
    np.testing.assert_array_equal(
        selector.set_params(unacquired="nan").transform(X_TEST).notna(), mask
    )


def test_the_audit_trail(shop):
    shop.set_params(budget=None, min_gain=None, confidence=None, strategy="adaptive")
    shop.set_params(error_costs=None, requires=None)
    found = shop.acquire(X_TEST[:3])
    trail, stages = found.to_frame(), list(shop.staged_predict(X_TEST[:3]))
    assert list(trail)[:7] == ["row", "step", "question", "answer", "gain", "cost", "prediction"]
    assert len(trail) == 15
    np.testing.assert_allclose(trail.groupby("row")["cost"].sum(), found.cost)
    for line in trail.itertuples():
        row = X_TEST.iloc[line.row]
        blood = line.question == "blood"
        assert line.answer == (
            row[["sodium", "lactate"]].to_dict() if blood else row[line.question]
        )
        assert line.prediction == stages[line.step - 1][line.row]
    assert shop.set_params(budget=0).acquire(X_TEST).to_frame().empty


@pytest.mark.slow
@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 7], [0.0, 1.0], ["no", "yes"], pd.Categorical(["z", "a"], ["z", "a"])],
    ids=str,
)
def test_any_type_of_label(labels):
    y = pd.Series(labels).take((Y == "ill").astype(int))
    selector = quick_selector(budget=2).fit(X, y)
    assert selector.classes_.tolist() == sorted(labels)
    assert selector.score(X, y) == (selector.predict(X) == y.to_numpy()).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "takes_the_table"),
    [
        (LOGISTIC, False),
        (RidgeClassifier(), False),
        (HistGradientBoostingClassifier(max_iter=20), True),
        (make_pipeline(WARD_AND_LACTATE, LogisticRegression()), True),
    ],
)
def test_a_wrapped_classifier_makes_the_predictions(estimator, takes_the_table):
    selector = quick_selector(estimator, budget=2).fit(X, Y)
    assert selector.score(*clinic(3000, seed=5)) > 0.81
    assert hasattr(selector, "predict_proba") == hasattr(estimator, "predict_proba")
    if takes_the_table:
        expected = selector.estimator_.predict(
            selector.transform(X_TEST).astype({"smoker": "category"})
        )
        np.testing.assert_array_equal(selector.predict(X_TEST), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [None, Ridge(), RandomForestRegressor(10, min_samples_leaf=9, random_state=0)]
)
def test_regression_with_two_targets_and_intervals(estimator):
    train, test = correlated(800, 6), correlated(1500, 6, seed=1)
    selector = quick_selector(
        estimator, task="regression", budget=2, imputer=quick_imputer(max_iter=6)
    )
    selector.fit(train[:, :4], train[:, 4:])
    assert selector.score(test[:, :4], test[:, 4:]) > 0.62  # the best possible is 0.71
    lower, upper = selector.predict_interval(test[:, :4])
    assert ((lower <= test[:, 4:]) & (test[:, 4:] <= upper)).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_several_class_targets():
    y = pd.DataFrame({"outcome": Y, "high": (X["sodium"] > 140).astype(int)})
    selector = quick_selector(budget=3, imputer=quick_imputer(max_iter=6)).fit(X, y)
    assert [classes.tolist() for classes in selector.classes_] == [["ill", "well"], [0, 1]]
    assert [p.shape for p in selector.predict_proba(X)] == [(400, 2), (400, 2)]
    assert selector.score(X, y) > 0.75
    assert selector.acquire(X[:1]).to_frame()["prediction"].iloc[-1] == tuple(
        selector.predict(X[:1])[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("labels", [{"ill": "ill", "well": "well"}, {"ill": 1, "well": 0}])
def test_a_frozen_joint_imputer_is_used_as_it_is(labels, monkeypatch):
    y = Y.map(labels)
    joint = quick_imputer(max_iter=8).fit(X.assign(outcome=y))
    monkeypatch.delattr(runs, "start")
    selector = quick_selector(imputer=FrozenEstimator(joint), budget=2).fit(X, y)
    assert selector.score(X_TEST, Y_TEST.map(labels)) > 0.75
    assert selector.imputer_.loss_curve_ == joint.loss_curve_


def test_a_frozen_imputer_of_other_columns_is_refused():
    for table in (X, pd.concat([Y, X], axis=1), X.assign(outcome=X["sodium"])):
        with pytest.raises(ValueError, match=r"\[X \| y\]"):
            quick_selector(imputer=FrozenEstimator(quick_imputer().fit(table))).fit(X, Y)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, None])
def test_a_search_with_memory_trains_once_a_fold_and_can_charge_for_cost(
    seed, tmp_path, monkeypatch
):
    started, start = [], runs.start
    monkeypatch.setattr(runs, "start", lambda *args: started.append(1) or start(*args))
    selector = quick_selector(
        imputer=quick_imputer(random_state=seed), random_state=seed, memory=str(tmp_path)
    )
    scorer = CostAwareScorer("accuracy", cost_weight=0.06)
    search = GridSearchCV(selector, {"budget": [0, 1, 7]}, scoring=scorer, cv=2).fit(X, Y)
    assert len(started) == 3
    assert search.best_params_ == {"budget": 1}
    assert search.score(X, Y) == pytest.approx(search.best_estimator_.score(X, Y) - 0.06)


@pytest.mark.slow
def test_the_reward_and_its_samples_have_an_effect():
    options = [{}, {"reward": "latent"}, {"reward": "latent", "n_reward_samples": 9}]
    gains = {
        quick_selector(**o).fit(X, Y).information_gain(unknown(X[:1])).tobytes() for o in options
    }
    assert len(gains) == 3


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"budget": -1}, "budget must be.*got -1"),
        ({"budget": np.nan}, "budget must be.*got nan"),
        ({"confidence": 90}, "confidence must be"),
        ({"confidence": 0.9, "task": "regression"}, "use min_gain"),
        ({"costs": {"pain": -1}}, r"costs\['pain'\] is -1"),
        ({"costs": {"pain": np.nan}}, r"costs\['pain'\] is nan"),
        ({"costs": {"lactat": 1}}, "costs names 'lactat'.*Did you mean 'lactate'"),
        ({"costs": [1, 2]}, "2 entries for 7 questions"),
        (SHOP | {"costs": {"sodium": 1}}, "bought with the group 'blood'"),
        ({"feature_groups": {"g": ["Sodium"]}}, r"feature_groups\['g'\].*Did you mean 'sodium'"),
        ({"feature_groups": {"age": ["pain"]}}, "has the name of a column"),
        ({"known_features": ["agee"]}, "known_features names 'agee'.*Did you mean 'age'"),
        ({"strategy": "best"}, "strategy must be one of"),
        ({"estimator": Ridge(), "task": "classification"}, "estimator must be a classifier"),
        ({"imputer": SimpleImputer()}, "imputer must be a PartialVAEImputer"),
        ({"task": "regression"}, "Regression needs numbers"),
    ],
)
def test_a_bad_parameter_is_named(params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        quick_selector(**params).fit(X, Y)


def test_a_bad_rule_is_refused_after_fit_too(selector):
    with pytest.raises(ValueError, match="budget"):
        selector.set_params(budget=-1).predict(X)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y.mask(Y.index == 5), "missing in 1 rows, first in row 5"),
        (["a", "b", np.nan, "b"] * 100, "contains NaN"),
        (["ill"] * 400, "one class"),
        (X["sodium"], 'task="regression"'),
        (load_diabetes().target[:400].astype(int), 'task="regression"'),
        (Y[:10], "X has 400 rows, and y 10"),
    ],
)
def test_a_bad_target_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        quick_selector().fit(X, y)
