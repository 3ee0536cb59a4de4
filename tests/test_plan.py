"""`plan_` says what a fit chose."""

import dataclasses

import pytest
from sklearn.linear_model import Ridge

from skeddi import load, save
from tests.helpers import clinic, hide, quick_bayesian, quick_imputer, quick_selector

X, Y = clinic(200)


@pytest.mark.slow
@pytest.mark.parametrize("max_iter", [1, 2, 6])
def test_a_short_fit_is_the_same_kind_of_model(max_iter):
    assert quick_imputer(max_iter=max_iter).fit(X).plan_.mixtures
    selector = quick_selector(imputer=quick_imputer(max_iter=max_iter)).fit(X, Y)
    assert "ensemble=True" in repr(selector.plan_)
    (weights,) = selector.plan_.predictor_weights
    assert len(weights) > 1
    assert sum(weights.values()) == pytest.approx(1)


def test_it_names_a_wrapped_estimator():
    selector = quick_selector(Ridge()).fit(X[["age", "pain"]], X["sodium"])
    assert selector.plan_.predictor_weights == [{"estimator": 1}]


@pytest.mark.parametrize("make", [quick_imputer, quick_bayesian, quick_selector])
def test_it_is_frozen_and_is_stored(make, tmp_path):
    estimator = make().fit(hide(X), Y)
    plan = estimator.plan_
    assert plan.n_iter == getattr(estimator, "imputer_", estimator).n_iter_
    assert plan.gaussian_weights["ward"] == 0 < plan.gaussian_weights["sodium"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.max_iter = 1
    save(estimator, tmp_path / "model")
    assert load(tmp_path / "model").plan_ == plan
