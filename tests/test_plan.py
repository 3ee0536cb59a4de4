"""`plan_` says what a fit chose."""

import dataclasses

import pytest
from sklearn.linear_model import Ridge

from skeddi import load, save
from skeddi._training.plan import TrainingPlan
from tests.helpers import clinic, hide, quick_bayesian, quick_imputer, quick_selector

X, Y = clinic(200)
# Constants of the predictors and of the policy, which are no part of the plan's own count.
FOREIGN = """
max_classes max_indicators ensemble_folds ensemble_examples ensemble_entries min_weight
shrinkage_rows tree_patience tree_rate tree_rows tree_depth leaf_rows leaf_ridge log_odds_variance
before_trajectories before_planning trajectory_rows exploration n_teachers max_states
look_ahead_passes trajectory_length head_stride head_batch_size head_steps head_rate modifier_rate
planning_trial planning_states trial_states trial_rows planning_z rehearsal_rows
"""


def test_it_has_at_most_50_fields():
    names = {field.name for field in dataclasses.fields(TrainingPlan)}
    assert len(names - set(FOREIGN.split())) <= 50


@pytest.mark.slow
def test_it_shows_that_a_short_fit_has_no_ensemble():
    short, long = (quick_selector(imputer=quick_imputer(max_iter=n)).fit(X, Y) for n in (5, 6))
    assert "ensemble=False" in repr(short.plan_)
    assert short.plan_.predictor_weights == [{"networks": 1}]
    assert "ensemble=True" in repr(long.plan_)
    (weights,) = long.plan_.predictor_weights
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
