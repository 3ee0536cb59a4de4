"""Ordinary tables on which a model is easily sure, and wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from skeddi import BayesianPartialVAEImputer, EDDISelector, Flowchart, PartialVAEImputer
from skeddi._training.copies import find_originals
from tests.agreement import agreed
from tests.helpers import clinic, correlated, hide, quick_imputer, quick_selector, rmse, slowly

BOTH = pytest.mark.parametrize("kind", [PartialVAEImputer, slowly(BayesianPartialVAEImputer)])
pytestmark = pytest.mark.filterwarnings("error")


def covered(imputer, X, truth):
    lower, upper = imputer.impute_interval(X)
    return ((lower <= truth) & (truth <= upper))[np.isnan(X)].mean()


@BOTH
@pytest.mark.parametrize("case", ["rising", slowly("falling"), slowly("skewed"), slowly("others")])
@pytest.mark.slow
def test_a_trend_goes_on_where_a_column_is_never_seen(kind, case):
    rng = np.random.default_rng(0)
    x = np.exp(1 + rng.normal(size=600) / 2) if case == "skewed" else rng.uniform(0, 10, 600)
    others = rng.normal(size=(600, 3 * (case == "others")))
    y = (-2 if case == "falling" else 2) * x + 2 * others.sum(1) + 0.5 * rng.normal(size=600)
    truth, blank = np.column_stack([y, x, others]), x > np.quantile(x, 0.7)
    X = truth.copy()
    X[blank, 0] = np.nan
    imputer = kind(random_state=0).fit(X)
    line = LinearRegression().fit(X[~blank, 1:], X[~blank, 0]).predict(X[blank, 1:])
    assert rmse(imputer.transform(X)[blank, 0], truth[blank, 0]) < 1.2 * rmse(line, truth[blank, 0])
    assert covered(imputer, X, truth) > 0.8
    width = np.subtract(*imputer.impute_interval(X)[::-1])[blank, 0]
    assert stats.spearmanr(x[blank], width).statistic > 0.5
    slopes = [np.polyfit(x, table[:, 0], 1)[0] for table in imputer.sample(X, 10, random_state=0)]
    assert np.mean(slopes) == pytest.approx(np.polyfit(x, y, 1)[0], abs=0.08)


def test_a_trend_stops_at_the_end_of_a_scale_and_at_no_money():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(0, 10, 500), rng.normal(size=(3, 500))
    truth = pd.DataFrame(
        {
            "rating": (0.7 * x + 0.5 * noise[0]).round().clip(1, 5),
            "savings": 800 - 100 * x + 20 * noise[1],
            "visits": (30 - 4 * x + 0.5 * noise[2]).round(),
        }
    )
    X = truth[x < 7].reindex(truth.index).assign(x=x)
    imputer = quick_imputer(max_iter=8).fit(X)
    for table in (imputer.transform(X), *imputer.sample(X), *imputer.impute_interval(X)):
        assert table["rating"].between(1, 5).all()
        assert table[["savings", "visits"]].min().min() >= 0
    assert imputer.transform(X)["savings"][x > 9].max() < 20


@pytest.mark.slow
def test_a_selectors_prediction_follows_the_trend_past_its_training_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 7, (500, 1))
    selector = EDDISelector(task="regression", random_state=0)
    selector.fit(x, 2 * x[:, 0] + 0.5 * rng.normal(size=500))
    np.testing.assert_allclose(selector.predict([[9.0], [11.0]]), [18, 22], atol=0.4)
    lower, upper = selector.predict_interval([[9.0], [11.0]])
    assert (lower < [17.3, 21.3]).all() and (upper > [18.7, 22.7]).all()


@BOTH
def test_values_under_a_limit_of_detection_are_spread_inside_their_bounds(kind):
    truth = np.exp(np.random.default_rng(0).normal(size=(400, 1)))
    X, blank = np.where(truth < 0.5, np.nan, truth), truth < 0.5
    imputer = kind(min_value=0, max_value=0.5, max_iter=8, random_state=0).fit(X)
    drawn = np.concatenate([table[blank] for table in imputer.sample(X, 5, random_state=0)])
    assert 0 < drawn.min() < 0.1 and 0.45 < drawn.max() < 0.5
    assert imputer.transform(X)[blank].mean() == pytest.approx(drawn.mean(), abs=0.03)
    assert drawn.mean() == pytest.approx(truth[blank].mean(), abs=0.08)
    assert covered(imputer, X, truth) > 0.8


def test_a_bound_inside_the_range_truncates_the_conditional_distribution():
    imputer = quick_imputer(min_value={0: 0.5}, max_iter=8).fit(correlated(3000, 2))
    rows = np.array([[np.nan, 0.0], [np.nan, 1.0]])
    exact = stats.truncnorm((0.5 - 0.8 * rows[:, 1]) / 0.6, np.inf, 0.8 * rows[:, 1], 0.6)
    np.testing.assert_allclose(imputer.transform(rows)[:, 0], exact.mean(), atol=0.08)
    for end, level in zip(imputer.impute_interval(rows), (0.05, 0.95), strict=True):
        np.testing.assert_allclose(end[:, 0], exact.ppf(level), atol=0.2)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("gaps_first", [True, False])
def test_copies_of_rows_do_not_narrow_the_intervals(kind, gaps_first):
    rows, truth = correlated(100, 6, 0.5), correlated(2000, 6, 0.5, seed=1)
    X = hide(rows, 0.1).repeat(5, axis=0) if gaps_first else hide(rows.repeat(5, axis=0), 0.1)
    imputer = kind(random_state=0).fit(X)
    assert imputer.plan_.n_rows == pytest.approx(100, abs=3)
    assert covered(imputer, hide(truth, seed=2), truth) > 0.85


def test_copies_are_told_from_chance_repeats():
    rng = np.random.default_rng(0)
    picked = rng.integers(200, size=200)
    for rows in (correlated(200, 2), (3 + correlated(200, 25, 0.3)).round()):
        found = find_originals(rows[picked], [0] * rows.shape[1])
        np.testing.assert_array_equal(found[:, None] == found, picked[:, None] == picked)
    postcode = rng.integers(300, size=2000)
    lookup = np.column_stack([postcode, postcode % 12, rng.normal(size=300)[postcode]])
    discrete = [(correlated(2000, n) > 0) * 1.0 for n in (3, 10, 20)]
    cases = [(lookup, [300, 12, 0]), (correlated(2000, 3).round(1), [0] * 3)]
    for table, n_levels in cases + [(table, [2] * table.shape[1]) for table in discrete]:
        np.testing.assert_array_equal(find_originals(table, n_levels), range(2000))


def test_a_wrapped_search_is_not_misled_by_copies():
    rng = np.random.default_rng(0)
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]})
    selector = quick_selector(search).fit(rng.normal(size=(400, 4)), rng.random(400) < 0.5)
    assert selector.estimator_.best_score_ == pytest.approx(0.5, abs=0.07)


@pytest.mark.slow
@BOTH
def test_dropout_that_depends_on_the_wave_before_leaves_the_mean_as_maximum_likelihood_does(kind):
    rng, waves = np.random.default_rng(0), [np.random.default_rng(1).normal(size=2000)]
    for _ in range(7):
        waves.append(0.9 * waves[-1] + 0.19**0.5 * rng.normal(size=2000))
    X = np.column_stack(waves)
    gone = np.maximum.accumulate(rng.random((2000, 7)) < expit(2 * X[:, :-1] - 2), axis=1)
    X[:, 1:][gone], expected = np.nan, X.copy()
    for k in range(1, 8):  # for such a pattern, these regressions are maximum likelihood
        stay = ~gone[:, k - 1]
        line = LinearRegression().fit(X[stay, :k], X[stay, k])
        expected[~stay, k] = line.predict(expected[~stay, :k])
    imputer = kind(random_state=0).fit(X)
    drawn = np.mean([table[:, -1] for table in imputer.sample(X, 20, random_state=0)])
    assert drawn == pytest.approx(expected[:, -1].mean(), abs=0.05)


def ordered_for_the_ill(n_rows, seed, rates=(0.9, 0.1)):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < 0.25
    X = pd.DataFrame({"sign": 0.8 * y + rng.normal(size=n_rows), "test": rng.normal(size=n_rows)})
    return X, X.assign(test=X["test"].where(rng.random(n_rows) < np.where(y, *rates))), y


@pytest.mark.slow
@pytest.mark.parametrize("rates", [(0.9, 0.1), (0.6, 0.35)])
def test_a_frozen_imputer_that_has_learnt_from_gaps_is_refused(rates):
    complete, X, y = ordered_for_the_ill(500, 0, rates)
    frozen = FrozenEstimator(quick_imputer().fit(X.assign(y=y.astype(int))))
    for task in ("classification", "regression"):
        with pytest.raises(ValueError, match=r"gaps in 'test' predict y.*informative_gaps=True"):
            quick_selector(imputer=frozen, task=task).fit(X, y.astype(int))
    assert quick_selector(imputer=frozen, informative_gaps=True).fit(X, 1 * y).score(X, 1 * y) > 0.7
    frozen = FrozenEstimator(quick_imputer().fit(complete.assign(y=y)))
    p = quick_selector(imputer=frozen).fit(X, y).predict_proba(complete)[:, 1]
    assert p.mean() == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("rates", [(0.6, 0.35), (1, 0.85)])
def test_a_mild_link_between_gaps_and_the_target_is_no_evidence_either(rates):
    _, X, y = ordered_for_the_ill(1500, 0, rates)
    selector = quick_selector(imputer=quick_imputer(max_iter=8)).fit(X, y)
    p = selector.predict_proba(ordered_for_the_ill(3000, 1)[0])[:, 1]
    assert p.mean() == pytest.approx(0.25, abs=0.03)


def test_informative_gaps_are_evidence():
    _, X, y = ordered_for_the_ill(1500, 0)
    selector = quick_selector(imputer=quick_imputer(max_iter=8), informative_gaps=True).fit(X, y)
    assert selector.predict(pd.DataFrame({"sign": 0.4, "test": [0, None]})).tolist() == [1, 0]


@pytest.mark.parametrize("estimator", [None, slowly(KNeighborsClassifier(50))])
@pytest.mark.slow
def test_uninformative_gaps_give_calibrated_predictions_when_all_is_answered(estimator):
    (_, X, y), (complete, _, new) = ordered_for_the_ill(1500, 0), ordered_for_the_ill(3000, 1)
    selector = quick_selector(estimator, imputer=quick_imputer(max_iter=8))
    p = selector.fit(X, y).predict_proba(complete)[:, 1]
    assert p.mean() == pytest.approx(0.25, abs=0.03)
    assert ((p > 0.5) == new).mean() > 0.74
    chart = Flowchart(FrozenEstimator(selector), max_leaves=4).fit(X, y)
    assert chart.predict_proba(complete)[:, 1].mean() == pytest.approx(0.25, abs=0.03)


def test_a_column_that_had_one_value_is_never_read_as_its_opposite():
    X, y = clinic(200)
    X = X[["sodium", "lactate"]].assign(ventilated=np.where(X["lactate"] > 1, 1, np.nan))
    selector = quick_selector(imputer=quick_imputer(as_is="ventilated")).fit(X, y)
    imputer, row = quick_imputer(as_is="ventilated").fit(X), X[:1].assign(lactate=np.nan)
    no, unknown = row.assign(ventilated=0.0), row.assign(ventilated=np.nan)
    with pytest.warns(UserWarning, match="'ventilated' held only 1.0 at fit, but now holds 0.0"):
        found = agreed(selector, no).predict_proba()
        filled, (lower, _) = imputer.transform(no), imputer.impute_interval(no)
    np.testing.assert_allclose(found, selector.predict_proba(unknown))
    assert filled["ventilated"][0] == lower["ventilated"][0] == 0
    assert filled["lactate"][0] == imputer.transform(unknown)["lactate"][0]


@pytest.mark.slow
def test_a_bayesian_selector_on_thirty_noisy_rows_is_as_right_as_it_is_confident():
    def table(n_rows, seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n_rows, 12))
        return X, rng.random(n_rows) < expit(1.2 + 0.6 * X[:, :4].sum(1))

    new, right = table(3000, 99)[0], []
    chance = expit(1.2 + 0.6 * new[:, :4].sum(1))  # drawn labels would add noise of their own
    for seed in range(12):
        selector = EDDISelector(imputer=BayesianPartialVAEImputer(), confidence=0.9)
        found = selector.set_params(random_state=seed).fit(*table(30, seed)).acquire(new)
        own = np.where(found.predict(), chance, 1 - chance)
        right += own[found.stop_reason == "confidence"].tolist()
    assert len(right) > 200
    assert np.mean(right) > 0.87
