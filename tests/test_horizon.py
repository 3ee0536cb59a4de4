"""A censored `y`, by `horizon`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_score

import skeddi
from skeddi import Flowchart, RuleOut
from skeddi._table.columns import Column
from skeddi._table.follow_up import FollowUp, at_horizon
from skeddi._table.hazards import DEVIATION, chances_of_an_event, completed_labels
from tests.helpers import quick_imputer, quick_selector

HORIZON = 10
STAKES = {True: 40, False: 20}


def cohort(n_rows, seed):
    """X, the censored y, and y as it would be had nobody left."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    time = rng.exponential(25 * np.exp(-1.5 * X["a"] - 0.7 * X["b"]))
    last_seen = rng.uniform(0, 18, n_rows)
    y = pd.DataFrame({"died": time <= last_seen, "years": np.minimum(time, last_seen)})
    return X, y, pd.DataFrame({"died": True, "years": time})


X, Y, _ = cohort(600, 0)
NEW, Y_NEW, COMPLETE = cohort(3000, 1)
HAPPENED = (COMPLETE["years"] <= HORIZON).to_numpy()


def kaplan_meier_risk(y, horizon=HORIZON, weights=None):
    return 1 - KaplanMeierFitter().fit(y["years"], y["died"], weights=weights).predict(horizon)


@pytest.fixture(scope="module")
def models():
    selector = quick_selector(imputer=quick_imputer(max_iter=4), horizon=HORIZON, budget=2).fit(
        X, Y
    )
    return selector, Flowchart(FrozenEstimator(selector), max_leaves=8).fit(X, Y)


@pytest.fixture(params=[0, 1], ids=["selector", "flowchart"])
def model(request, models):
    return models[request.param]


@given(st.integers(0, 1000), st.integers(1, 6))
def test_the_weighted_share_of_events_is_kaplan_and_meiers_risk_also_with_ties(seed, horizon):
    rng = np.random.default_rng(seed)
    y = pd.DataFrame({"died": rng.random(40) < 0.5, "years": np.r_[7, rng.integers(0, 8, 39)]})
    counts = rng.integers(1, 4, 40)
    labels, weights = at_horizon(y, horizon, 40, counts)
    assert weights.sum() == pytest.approx(counts.sum())
    assert np.average(labels, weights=weights) == pytest.approx(
        kaplan_meier_risk(y, horizon, counts)
    )


def test_every_form_of_y_is_read_alike():
    labels, weights = at_horizon(Y, HORIZON, len(Y), None)
    structured = np.array(list(Y.itertuples(index=False)), [("event", bool), ("time", float)])
    for y in (structured, Y[["years", "died"]], Y.astype(float), Y.to_numpy(), pl.from_pandas(Y)):
        found = at_horizon(y, HORIZON, len(Y), None)
        np.testing.assert_array_equal(found[0], labels)
        np.testing.assert_array_equal(found[1], weights)


def test_the_mean_risk_is_kaplan_and_meiers(model):
    assert model.classes_.tolist() == [False, True]
    expected = kaplan_meier_risk(Y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(expected, abs=0.025)
    known = Y[Y["died"] | (Y["years"] > HORIZON)]
    assert (known["years"] <= HORIZON).mean() > expected + 0.08  # were the censored rows dropped


def test_what_predicts_censoring_is_not_taken_for_a_risk():
    rng = np.random.default_rng(0)
    late = rng.random(4000) < 0.4  # enrolled too late to reach the horizon
    x = rng.normal(size=(4000, 2))
    rates = np.where(x[:, 0] * x[:, 1] > 0, 0.1, 0.02)  # which no Cox model of x can tell
    time = rng.exponential(1 / rates)
    last_seen = np.where(late, rng.uniform(2, 8, 4000), 12)
    follow_up = FollowUp("died", time <= last_seen, np.minimum(time, last_seen), HORIZON)
    columns = [Column(name, "continuous") for name in ("a", "b", "late")]
    labels = completed_labels(follow_up, np.c_[x, late], columns, None)
    np.testing.assert_array_equal(
        labels[~follow_up.censored], (time <= HORIZON)[~follow_up.censored]
    )
    for rate in (0.1, 0.02):
        assert labels[late & (rates == rate)].mean() == pytest.approx(
            -np.expm1(-10 * rate), abs=0.06
        )


def test_the_chance_of_an_unseen_event_is_a_cox_models():
    y = Y[:250]
    follow_up = FollowUp.read(y, HORIZON, len(y))
    design = X[:250].to_numpy()
    until_horizon = pd.DataFrame(
        {"died": follow_up.happened, "years": y["years"].clip(upper=HORIZON)}
    )
    penalty = design.std(0, ddof=1) ** -2 / DEVIATION**2 / len(y)  # lifelines standardises
    cox = CoxPHFitter(penalizer=penalty).fit(X[:250].join(until_horizon), "years", "died")
    survival = cox.predict_survival_function(X[:250])
    rows = np.flatnonzero(follow_up.censored)
    expected = [1 - survival[i].iloc[-1] / survival[i][y["years"][i]] for i in rows]
    found = chances_of_an_event(follow_up, design, np.ones(len(y)))[rows]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
def test_scores_and_reports_estimate_what_full_follow_up_would_show(model):
    assert model.score(NEW, Y_NEW) == pytest.approx(
        np.mean(model.predict(NEW) == HAPPENED), abs=0.02
    )
    found, expected = (
        skeddi.acquisition_report(model, NEW, y).loc["all"] for y in (Y_NEW, COMPLETE)
    )
    for name in ("sensitivity", "specificity", "ppv", "npv", "auroc", "observed_over_expected"):
        assert found[f"{name}_lower"] < expected[name] < found[f"{name}_upper"], name
    risk = model.predict_proba(NEW)[:, 1].mean()
    assert found["observed_over_expected"] == pytest.approx(kaplan_meier_risk(Y_NEW) / risk)
    assert found["calibration"] == pytest.approx(risk - kaplan_meier_risk(Y_NEW))


def test_the_total_cost_and_the_curves_allow_for_censoring(models):
    selector = pickle.loads(pickle.dumps(models[0])).set_params(error_costs=STAKES)
    chart = Flowchart(FrozenEstimator(selector), max_leaves=4).fit(X, Y)
    assert chart.total_cost(NEW, Y_NEW) == pytest.approx(chart.total_cost(NEW, COMPLETE), rel=0.07)
    selector.set_params(budget=0)
    risk = kaplan_meier_risk(Y)
    expected = 20 * (1 - risk) if selector.predict(X[:1])[0] else 40 * risk
    assert selector.total_cost(X, Y) == pytest.approx(expected)
    curve = skeddi.information_curve(selector, X, Y, budgets=[0])
    assert [curve.total_cost[0], curve.score[0]] == pytest.approx([expected, selector.score(X, Y)])
    assert skeddi.CostAwareScorer("accuracy", cost_weight=1)(selector, X, Y) == curve.score[0]
    display = skeddi.DecisionCurveDisplay.from_estimator(chart, X, Y, thresholds=[0.2])
    assert display.net_benefit.loc[0.2, "all"] == pytest.approx(risk - (1 - risk) / 4)


def test_it_is_certified_and_recalibrated(model):
    rule = RuleOut(FrozenEstimator(model), sensitivity=0.9).fit(NEW[:1500], Y_NEW[:1500])
    assert rule.pos_label_ is True
    assert 0.9 < rule.predict(NEW[1500:][HAPPENED[1500:]]).mean() < 0.99
    with pytest.raises(ValueError, match="which censoring makes worth"):
        RuleOut(FrozenEstimator(model)).fit(NEW[:300], Y_NEW[:300])
    slower = Y_NEW.assign(years=1.6 * Y_NEW["years"])
    risk = skeddi.recalibrated(model, NEW, slower).predict_proba(NEW)[:, 1].mean()
    assert risk == pytest.approx(kaplan_meier_risk(slower), abs=0.015)


def test_the_horizon_is_stored(models, tmp_path):
    selector, chart = models
    skeddi.save(selector, tmp_path / "selector")
    assert skeddi.load(tmp_path / "selector").score(X, Y) == selector.score(X, Y)
    assert Flowchart.from_json(chart.to_json()).score(X, Y) == chart.score(X, Y)


def test_a_group_that_was_not_followed_long_enough_gets_no_figure(models):
    late = (~Y["died"] & (Y["years"] < 5)) | (Y["years"] < 1)
    with pytest.warns(UserWarning, match="No row of True was followed until the horizon"):
        report = skeddi.acquisition_report(models[1], X, Y, by=late)
    assert report["sensitivity"].isna().tolist() == [False, False, True]


@pytest.mark.slow
def test_a_structured_y_goes_through_cross_validation_and_a_whole_protocol():
    y = Y.to_records(index=False)
    selector = quick_selector(horizon=HORIZON, budget=2)
    scores = cross_val_score(selector, X, y, cv=KFold(2))
    assert scores.min() > 0.7
    np.testing.assert_array_equal(cross_val_score(selector, X, Y, cv=2), scores)
    chart = Flowchart(quick_selector(horizon=HORIZON), max_leaves=6)
    rule = RuleOut(chart, sensitivity=0.8, random_state=0).fit(X, y)
    assert 0.8 < rule.predict(NEW[HAPPENED]).mean() < 1


@pytest.mark.parametrize(
    ("y", "params", "message"),
    [
        (Y["died"], {}, "must be a frame or a structured array of two columns"),
        (Y.assign(died=1 + Y["died"]), {}, "neither is like the event"),
        (Y.rename(columns={"died": "censored"}), {}, "the name says the opposite"),
        (Y.assign(years=Y["years"].mask(Y.index == 3)), {}, "contains NaN, in 'years'"),
        (Y.assign(years=Y["years"] - 1), {}, "negative time"),
        (Y.assign(years=pd.to_timedelta(Y["years"], "D")), {}, "has the type timedelta"),
        (Y, {"horizon": 3650}, "No row of y was followed until horizon=3650"),
        (Y, {"horizon": 1e-9}, "No event in y happens by"),
        (Y, {"horizon": "1y"}, "horizon must be a number"),
        (Y, {"task": "regression"}, "which is a classification"),
        (Y, {"imputer": quick_imputer(frequency_weights=True)}, "cannot stand for several"),
        (Y, {"horizon": None}, "Give the selector a horizon"),
    ],
)
def test_bad_input_is_named(y, params, message):
    selector = quick_selector(**{"horizon": HORIZON} | params)
    for estimator in (selector, Flowchart(selector)):
        with pytest.raises(ValueError, match=message):
            estimator.fit(X, y)
