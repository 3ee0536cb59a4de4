"""Settings and surroundings that must change nothing, or take effect."""

import copy

import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

from skeddi import CostAwareScorer, information_curve, load, save
from tests.helpers import SURROUNDINGS, clinic, correlated, hide, quick_imputer, quick_selector

pytestmark = pytest.mark.filterwarnings("error")
X, y = clinic(200)
GROUPS = {"panel": ["sodium", "lactate"]}


@pytest.fixture(scope="module")
def fitted():
    return quick_selector(feature_groups=GROUPS, costs={"panel": 0.5}, budget=50).fit(X, y)


@pytest.fixture
def selector(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("strategy", ["adaptive", "static"])
def test_new_prices_take_effect_without_a_refit(selector, strategy, tmp_path):
    assert selector.set_params(strategy=strategy).static_order_[0] == "panel"
    selector.set_params(costs={"panel": 1000})
    save(selector, tmp_path / "repriced")
    for own in (selector, load(tmp_path / "repriced")):
        assert own.static_order_[-1] == "panel"
        np.testing.assert_array_equal(own.acquire(X).cost, 5)
        assert own.interview().ask().name != "panel"


@pytest.mark.parametrize("change", [{"known_features": ["age"]}, {"imputer__n_hidden": 8}])
def test_a_setting_that_needs_a_refit_says_so(selector, change):
    selector.set_params(**change)
    for call in (lambda: selector.predict(X), selector.interview):
        with pytest.warns(UserWarning, match=f"'{next(iter(change))}' changed.*refit"):
            call()


def test_a_metadata_request_is_saved(selector, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        save(selector.set_score_request(sample_weight="w"), tmp_path / "model")
        assert load(tmp_path / "model").get_metadata_routing().score.requests == {
            "sample_weight": "w"
        }


def test_a_wrapped_classifier_without_probabilities_is_scored_by_its_margins():
    selector = quick_selector(LinearSVC(), budget=3).fit(X[["pain", "lactate"]], y)
    assert get_scorer("roc_auc")(selector, X[["pain", "lactate"]], y) > 0.85


@pytest.mark.slow
def test_curves_and_scorers_find_a_frozen_selector_and_that_of_a_search(fitted):
    search = GridSearchCV(quick_selector(), {"budget": [2]}, cv=[(range(150), range(150, 200))])
    search.fit(X, y)
    for outer, inner in ((FrozenEstimator(fitted), fitted), (search, search.best_estimator_)):
        curves = (information_curve(own, X[:20], y[:20]) for own in (outer, inner))
        np.testing.assert_equal(*map(vars, curves))
        scorer = CostAwareScorer("accuracy", cost_weight=0.01)
        assert scorer(outer, X, y) == scorer(inner, X, y)


def test_a_polars_frame_with_text_keeps_its_floats_as_pandas_output():
    table = pl.DataFrame({"ward": X["smoker"].tolist(), "sodium": hide(X["sodium"].to_numpy())})
    filled = quick_imputer().set_output(transform="pandas").fit_transform(table.fill_nan(None))
    assert filled["sodium"].dtype == float and filled["sodium"].notna().all()


@pytest.mark.parametrize("surroundings", SURROUNDINGS)
@pytest.mark.slow
def test_torchs_global_settings_change_nothing(fitted, surroundings):
    def results(selector):
        drawn = selector.imputer_.sample(hide(X.assign(outcome=y)), random_state=0)[0]
        return selector.acquire(X).order, selector.predict_proba(X), drawn["sodium"]

    with surroundings():
        found = results(sklearn.clone(fitted).fit(X, y))
    for own, usual in zip(found, results(fitted), strict=True):
        np.testing.assert_array_equal(own, usual)


def test_a_score_does_not_hide_two_close_columns_together():
    table = correlated(1300, 7, 0.1)
    table[:, 5] = table[:, 0] + 0.05 * table[:, 5]
    orders = (table, table[:, [0, 5, 1, 2, 3, 4, 6]])
    first, second = (quick_imputer(max_iter=12).fit(own[:300]).score(own[300:]) for own in orders)
    assert first == pytest.approx(second, abs=0.2)
