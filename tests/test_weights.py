"""`sample_weight`."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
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


@pytest.mark.parametrize(
    "container", [pd.DataFrame, slowly(pl.from_pandas), slowly(pa.Table.from_pandas)]
)
def test_a_zero_weight_is_a_dropped_row(container):
    X, y = clinic(90)
    X, weights = hide(X, 0.1).astype({"fever": float}), np.arange(90) % 3 * 0.7
    X.loc[0, "smoker"], y[0], kept = "a level that goes with its row", "dead", weights > 0
    for make, method in ((quick_imputer, "transform"), (quick_selector, "predict_proba")):
        whole = make().fit(container(X), y, weights)
        part = make().fit(container(X[kept].reset_index(drop=True)), y[kept], weights[kept])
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


def test_copies_are_within_one_of_their_due():
    weights = np.random.default_rng(0).lognormal(size=500)
    copies = copies_of(weights, correlated(500, 2))
    assert abs(copies - weights / weights.sum() * copies.sum()).max() <= 1


@pytest.mark.parametrize("counts", [[30, 5, 8, 57], [3000, 500, 800, 5700], [25, 25, 25, 25]])
def test_weights_are_evidence_only_where_they_are_declared_counts(counts):
    cells = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    for declared, n_rows in ((False, 4), (True, sum(counts))):
        imputer = quick_imputer(frequency_weights=declared, max_iter=1)
        assert imputer.fit(cells, sample_weight=counts).plan_.n_rows == n_rows


@pytest.mark.slow
def test_a_selector_reads_counts_as_its_imputer_does():
    selector = quick_selector(imputer=quick_imputer(frequency_weights=True, max_iter=12))
    selector.fit([[0], [0], [1], [1]], [0, 1, 0, 1], sample_weight=[300, 100, 100, 300])
    np.testing.assert_allclose(selector.predict_proba([[0], [1]])[:, 1], [0.25, 0.75], atol=0.04)


def test_counts_are_whole():
    with pytest.raises(ValueError, match=r"0\.5 in row 1, but frequency_weights=True"):
        quick_imputer(frequency_weights=True).fit(np.eye(3), sample_weight=[1, 0.5, 2])


@pytest.mark.slow
def test_whole_survey_weights_make_a_selector_no_surer_of_a_coin():
    rng = np.random.default_rng(0)
    cells = np.array(list(itertools.product([0, 1], repeat=6)))
    X = cells[rng.permutation(64)[:40]]
    y = rng.permutation(40) % 2
    sureness = []
    for weights in (None, rng.integers(900, 1100, 40)):
        selector = quick_selector(imputer=quick_imputer(max_iter=6)).fit(X, y, weights)
        sureness.append(selector.predict_proba(cells).max(1).mean())
    assert sureness[1] < sureness[0] + 0.03


def test_a_router_passes_weights_where_they_are_requested():
    X, y, weights = hide(correlated(60)), np.arange(60) % 2, 1.0 + np.arange(60) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        last = LogisticRegression().set_fit_request(sample_weight=True)
        with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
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


def test_light_rows_stay_unless_the_weights_are_very_uneven():
    assert copies_of(np.tile([0.01, 0.99], 150), correlated(300)).all()
    for n_rows in (300, 20_000):
        with pytest.warns(UserWarning, match="light rows are left out"):
            copies_of(np.tile([1e-5, 1], n_rows // 2), correlated(n_rows))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_frozen_imputer_must_have_had_the_weights(task):
    X, y = clinic(200)
    weights = np.where(y == "ill", 1, 9)
    y = y if task == "classification" else X.pop("lactate")
    joint = X.assign(outcome=y)
    selector = quick_selector(imputer=FrozenEstimator(quick_imputer().fit(joint)), task=task)
    with pytest.raises(ValueError, match="Fit that imputer with the same weights"):
        selector.fit(X, y, weights)
    selector.set_params(imputer=FrozenEstimator(quick_imputer().fit(joint, sample_weight=weights)))
    selector.set_params(budget=0).fit(X, y, weights)
    if task == "classification":
        assert selector.predict_proba(X[:1])[0, 0] == pytest.approx(0.1, abs=0.07)
    else:
        assert selector.predict(X[:1])[0] == pytest.approx(np.average(y, weights=weights), abs=0.1)
