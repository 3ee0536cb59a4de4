"""`sample_weight`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skeddi._training.weights import copies_of
from tests.helpers import (
    clinic,
    correlated,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    slowly,
)


@pytest.mark.parametrize("container", [pd.DataFrame, slowly(pl.from_pandas)])
def test_a_zero_weight_is_a_dropped_row(container):
    X, y = clinic(90)
    X, weights = hide(X, 0.1).astype({"fever": float}), np.arange(90) % 3 * 0.7
    X.loc[0, "smoker"], y[0], kept = "a level that goes with its row", "dead", weights > 0
    for make, method in ((quick_imputer, "transform"), (quick_selector, "predict_proba")):
        whole = make().fit(container(X), y, weights)
        part = make().fit(container(X[kept]), y[kept], weights[kept])
        found, expected = (getattr(own, method)(X[kept]) for own in (whole, part))
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))


@pytest.mark.parametrize("make", [quick_imputer, slowly(quick_bayesian)])
@pytest.mark.slow
def test_weights_undo_an_uneven_sample(make):
    population = correlated(8000, 2)
    chance = np.where(population[:, 0] > 0, 0.3, 0.04)
    drawn = np.random.default_rng(0).random(8000) < chance
    imputer = make(max_iter=6).fit(population[drawn], sample_weight=1 / chance[drawn])
    filled = imputer.transform([[np.nan, np.nan], [np.nan, 0.0], [np.nan, -1.0]])[:, 0]
    np.testing.assert_allclose(filled, [0, 0, -0.8], atol=0.13)


@pytest.mark.parametrize(
    "estimator", [None, slowly(make_pipeline(StandardScaler(), LogisticRegression()))]
)
@pytest.mark.slow
def test_weights_give_a_case_control_study_the_populations_risks(estimator):
    y = np.arange(1200) % 2
    X = y[:, None] + np.random.default_rng(0).normal(size=(1200, 1))
    selector = quick_selector(estimator, imputer=quick_imputer(max_iter=6))
    selector.fit(X, y, sample_weight=np.where(y, 100, 900))
    np.testing.assert_allclose(selector.predict_proba([[np.nan], [0.5]])[:, 1], 0.1, atol=0.03)


def test_copies_are_within_one_of_their_due_and_counts_are_evidence():
    weights, values = np.random.default_rng(0).lognormal(size=500), correlated(500, 2)
    copies, counted = copies_of(weights, values)
    assert abs(copies - weights / weights.sum() * copies.sum()).max() <= 1 and not counted
    copies, counted = copies_of(
        np.array([30.0, 5, 8, 57]), np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    )
    assert copies.tolist() == [30, 5, 8, 57] and counted


def test_whole_weights_on_one_measurement_and_a_class_are_no_counts():
    y = np.arange(200) % 2
    values = np.c_[np.random.default_rng(0).normal(size=200), y]
    assert not copies_of(np.where(y, 100.0, 900.0), values)[1]
    values[::3, 0] = np.nan
    assert not copies_of(np.where(y, 100.0, 900.0), values)[1]


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        ([[0], [1], [2], [3], [4]], [109, 65, 22, 3, 1]),
        ([[0, 0], [1, 0], [2, 0], [2, 1], [3, 1], [4, 1]], [50, 50, 25, 25, 50, 50]),
        ([[0, 0], [0, 1], [1, 0], [1, 1], [np.nan, 0], [np.nan, 1]], [30, 5, 8, 57, 4, 9]),
    ],
)
def test_one_way_sparse_and_gappy_tables_of_counts_are_counts(cells, counts):
    assert copies_of(np.array(counts, float), np.array(cells, float))[1]


def test_a_router_passes_weights_where_they_are_requested():
    X, y, weights = hide(correlated(60)), np.arange(60) % 2, 1.0 + np.arange(60) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        last = LogisticRegression().set_fit_request(sample_weight=True)
        with pytest.warns(UserWarning, match="sample_weight"):  # as written for the first release
            make_pipeline(quick_imputer(), last).fit(X, y, sample_weight=weights)
        pipeline = make_pipeline(quick_imputer().set_fit_request(sample_weight=True), last)
        found = pipeline.fit(X, y, sample_weight=weights)[0].transform(X)
    np.testing.assert_array_equal(found, quick_imputer().fit_transform(X, sample_weight=weights))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], r"shape \(2,\)"),
        ([1, 1, -1, 1], "-1.0 in row 2"),
        ([1, None, 1, 1], "nan in row 1"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(ValueError, match=message):
        quick_imputer().fit(np.eye(4), sample_weight=weights)


def test_a_wrapped_estimator_that_takes_no_weights_is_refused():
    with pytest.raises(TypeError, match="KNeighborsClassifier takes none"):
        quick_selector(KNeighborsClassifier()).fit(np.eye(4), [0, 1, 0, 1], [1, 2, 3, 4])


def test_a_surveys_whole_weights_are_no_counts_and_light_rows_stay():
    rng = np.random.default_rng(0)
    for n_items in (2, 6):
        assert not copies_of(
            1.0 * rng.integers(500, 1500, 300), rng.integers(5, size=(300, n_items))
        )[1]
    assert copies_of(np.tile([0.01, 0.99], 150), correlated(300))[0].all()
    for n_rows in (300, 20_000):
        with pytest.warns(UserWarning, match="light rows are left out"):
            copies_of(np.tile([1e-5, 1], n_rows // 2), correlated(n_rows))


def test_weights_that_cannot_reach_a_frozen_imputer_are_announced():
    X, y = clinic(60)
    frozen = FrozenEstimator(quick_imputer().fit(X.assign(outcome=y)))
    with pytest.warns(UserWarning, match="sample_weight cannot change it"):
        quick_selector(imputer=frozen, reward="latent").fit(X, y, 1 + (y == "ill"))
