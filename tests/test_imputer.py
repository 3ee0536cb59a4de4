"""What both imputers promise."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skeddi import BayesianPartialVAEImputer, PartialVAEImputer
from skeddi._model.encoders import ENCODERS
from skeddi._training.losses import Objective
from tests.helpers import (
    clinic,
    correlated,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    slowly,
)

BOTH = pytest.mark.parametrize("make", [quick_imputer, quick_bayesian])
ALL = pytest.mark.parametrize("make", [quick_imputer, quick_bayesian, quick_selector])
X_MIXED, Y = clinic(200)
SEEDS = st.integers(0, 10_000)


@pytest.fixture(scope="module", params=[quick_imputer, quick_bayesian])
def fitted(request):
    return request.param().fit(hide(X_MIXED))


@pytest.fixture(scope="module", params=[PartialVAEImputer, slowly(BayesianPartialVAEImputer)])
def gaussian(request):
    return request.param(random_state=0).fit(hide(correlated(800)))


@given(seed=SEEDS, rate=st.floats(0, 1))
def test_observed_cells_are_unchanged_and_no_gap_is_left(fitted, seed, rate):
    X = hide(X_MIXED[:20], rate, seed)
    for filled in (fitted.transform(X), *fitted.sample(X, random_state=seed)):
        assert not filled.isna().any().any()
        assert ((filled.astype(object) == X.astype(object)) | X.isna()).all().all()


@pytest.mark.slow
@given(seed=SEEDS)
def test_a_row_does_not_depend_on_its_batch(fitted, seed):
    X = hide(X_MIXED[:30], 0.5, seed)
    rows = np.random.default_rng(seed).permutation(30)[: 1 + seed % 7]
    pd.testing.assert_frame_equal(
        fitted.transform(X.iloc[rows]),
        fitted.transform(X).iloc[rows],
        rtol=1e-10,
        check_dtype=False,
    )
    for method in (fitted.encode, fitted.score_samples, lambda X: fitted.impute_interval(X)[0]):
        np.testing.assert_allclose(method(X.iloc[rows]), np.asarray(method(X))[rows], atol=1e-9)


@ALL
@pytest.mark.slow
def test_one_random_state_gives_one_result_and_global_state_is_left_alone(make):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch_state = torch.get_rng_state().tolist(), torch.get_num_threads()
        return numpy_state[1].tolist(), numpy_state[2], torch_state, random.getstate()

    before, X = state(), hide(X_MIXED)
    a, b, c, _ = (make(random_state=seed).fit(X, Y).transform(X) for seed in (1, 1, 2, None))
    pd.testing.assert_frame_equal(a, b, check_exact=True)
    assert not a.equals(c)
    assert state() == before


def test_draws_follow_their_seed(fitted):
    X = hide(X_MIXED[:20])
    a, b = (fitted.sample(X, 2, random_state=3) for _ in range(2))
    assert a[0].equals(b[0])
    assert a[1].equals(b[1])
    assert not a[0].equals(a[1])
    assert not fitted.sample(X)[0].equals(fitted.sample(X)[0])


def test_imputations_are_the_conditional_mean(gaussian):
    X = correlated(300, seed=1)
    X[:, 0] = np.nan
    exact = X[:, 1:].sum(1) * 0.8 / (1 + 2 * 0.8)
    assert np.sqrt(np.mean((gaussian.transform(X)[:, 0] - exact) ** 2)) < 0.12


@pytest.mark.slow
def test_draws_keep_the_correlation_of_two_missing_cells(gaussian):
    drawn = np.vstack(gaussian.sample(np.full((500, 4), np.nan), 6, random_state=0))
    np.testing.assert_allclose(np.cov(drawn.T), 0.2 * np.eye(4) + 0.8, atol=0.17)
    assert np.corrcoef(drawn.T)[0, 1] == pytest.approx(0.8, abs=0.06)


@pytest.mark.slow
def test_draws_keep_a_nonlinear_relation_of_two_missing_cells():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    imputer = PartialVAEImputer(random_state=0).fit(np.c_[x, x**2 + 0.05 * rng.normal(size=1000)])
    (drawn,) = imputer.sample(np.full((1000, 2), np.nan), random_state=0)
    assert np.corrcoef(drawn[:, 0] ** 2, drawn[:, 1])[0, 1] > 0.9


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover(gaussian, coverage):
    truth = correlated(2000, seed=1)
    X = hide(truth, seed=1)
    lower, upper = gaussian.impute_interval(X, coverage)
    gaps, point = np.isnan(X), gaussian.transform(X)
    assert ((lower <= truth) & (truth <= upper))[gaps].mean() == pytest.approx(coverage, abs=0.05)
    assert ((lower <= point) & (point <= upper)).all()
    np.testing.assert_array_equal(lower[~gaps], X[~gaps])
    np.testing.assert_array_equal(upper[~gaps], X[~gaps])


def test_intervals_are_shaped_like_the_table(fitted):
    X = hide(X_MIXED).set_axis(range(200, 0, -1))
    for bound in fitted.impute_interval(X):
        assert bound.index.equals(X.index)
        assert bound.columns[bound.isna().all()].tolist() == ["smoker", "ward", "fever"]
        assert bound[["age", "pain", "sodium", "lactate"]].notna().all().all()


def test_scores_prefer_rows_like_the_training_rows(gaussian):
    like, unlike = correlated(200, seed=1), correlated(200, rho=0, seed=1)
    assert gaussian.score(like) > gaussian.score(unlike) + 1
    assert gaussian.score_samples(like).mean() > gaussian.score_samples(unlike).mean() + 1
    assert gaussian.encode(like).shape == (200, 10)


def test_the_trace_shows_settled_chains(gaussian):
    assert len(gaussian.loss_curve_) == gaussian.n_iter_
    assert gaussian.loss_curve_[-1] < gaussian.loss_curve_[0]
    if isinstance(gaussian, BayesianPartialVAEImputer):
        assert gaussian.trace_.shape == (gaussian.n_iter_, 3)
        assert np.ptp(gaussian.trace_[gaussian.n_iter_ // 2 :].mean(0)) < 0.2
        weights = gaussian._fitted.model.network.weights["decoder.hidden.weight"]
        assert len(weights.unique(dim=0)) == gaussian.n_weight_samples


@pytest.mark.slow
@pytest.mark.parametrize("readout", [True, False])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_beats_the_mean(encoder, readout):
    truth = correlated(400, rho=0.9)
    X = hide(truth)
    imputer = quick_imputer(
        encoder=encoder, readout=readout, max_iter=12, n_networks=1, n_hidden=32
    )
    assert np.sqrt(np.mean((imputer.fit_transform(X) - truth)[np.isnan(X)] ** 2)) < 0.7


@pytest.mark.slow
def test_the_papers_bayesian_model_beats_the_mean():
    truth = correlated(400, rho=0.9)
    X = hide(truth)
    imputer = quick_bayesian(
        encoder="pnp", readout=False, max_iter=30, n_networks=1, n_hidden=32, step_size=5e-3
    )
    assert np.sqrt(np.mean((imputer.fit_transform(X) - truth)[np.isnan(X)] ** 2)) < 0.7
    assert np.corrcoef(imputer.sample(np.full((500, 4), np.nan), random_state=0)[0].T)[0, 1] > 0.4


@BOTH
def test_indicators_have_a_fixed_width(make):
    X = X_MIXED.assign(sodium=hide(X_MIXED[["sodium"]]))
    imputer, later = make(add_indicator=True).fit(X), hide(X_MIXED, seed=5)
    result = imputer.transform(later)
    assert result.columns.tolist() == [*X, "missingindicator_sodium"]
    assert result.columns.tolist() == imputer.get_feature_names_out().tolist()
    assert result.iloc[:, -1].tolist() == later["sodium"].isna().tolist()
    assert not result.isna().any().any()


@pytest.mark.parametrize(
    ("low", "high"), [(-0.1, 0.2), ([-0.1] * 4, np.full(4, 0.2)), ({0: -0.1}, {0: 0.2})]
)
def test_bounds_hold_imputed_cells_only(low, high):
    X = hide(correlated())
    imputer, gaps = quick_imputer(min_value=low, max_value=high).fit(X), np.isnan(X[:, 0])
    for result in (imputer.transform(X), *imputer.sample(X), *imputer.impute_interval(X)):
        assert -0.1 < result[gaps, 0].min() < result[gaps, 0].max() < 0.2  # truncated, not clipped
        np.testing.assert_array_equal(result[~gaps, 0], X[~gaps, 0])


SHARED_CHANGES = {
    "encoder": "pn",
    "readout": False,
    "n_components": 3,
    "n_hidden": 8,
    "n_networks": 1,
    "max_iter": 3,
    "batch_size": 16,
    "learning_rate": 0.03,
    "categorical_features": ["pain"],
    "column_kinds": {"age": "integer"},
    "missing_values": {"pain": 3},
    "as_is": ["smoker"],
    "min_value": {"sodium": 141},
    "max_value": {"sodium": 139},
    "applies_if": {"sodium": {"smoker": ["yes"]}},
    "add_indicator": True,
    "random_state": 1,
}
SAMPLER_CHANGES = {
    "n_weight_samples": 3,
    "step_size": 1e-4,
    "friction": 0.3,
    "prior_scale": 0.5,
    "burn_in": 0.1,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "changes"),
    [(quick_imputer, SHARED_CHANGES), (quick_bayesian, SHARED_CHANGES | SAMPLER_CHANGES)],
)
def test_every_parameter_has_an_effect(make, changes):
    elsewhere = {"device", "n_jobs", "verbose", "frequency_weights"}  # below, and with the weights
    assert set(make().get_params()) - set(changes) == elsewhere

    def result(**params):
        imputer = make(**params).fit(X)
        return imputer.transform(X).to_json(), imputer.encode(X).tolist()

    X = hide(X_MIXED.assign(smoker=X_MIXED["smoker"].mask(X_MIXED.index % 9 == 0, "?")))
    usual = result()
    assert [name for name, value in changes.items() if result(**{name: value}) == usual] == []


@pytest.mark.slow
@ALL
def test_verbose_shows_a_progress_bar(make, capsys):
    make().fit(X_MIXED, Y)
    assert capsys.readouterr() == ("", "")
    make(verbose=1).fit(X_MIXED, Y)
    assert "loss=" in capsys.readouterr().err


@pytest.mark.parametrize(
    "params",
    [
        {"encoder": "transformer"},
        {"readout": "no"},
        {"max_iter": 0},
        {"max_iter": "long"},
        {"n_hidden": 2.5},
        {"learning_rate": np.nan},
        {"device": "abacus"},
        {"device": "cuda:99"},
        {"n_jobs": 0},
        {"random_state": "seed"},
        {"friction": 1},
        {"n_weight_samples": 0},
        {"column_kinds": {"age": "text"}},
        {"categorical_features": ["nope"]},
        {"min_value": [0, 1]},
        {"min_value": {"smoker": 0}},
        {"min_value": 1, "max_value": 0},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick_bayesian(**params).fit(X_MIXED)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@BOTH
def test_a_gpu_trains_and_infers(make):
    X = hide(X_MIXED)
    selector = quick_selector(imputer=make(device="cuda"), budget=3).fit(X, Y)
    assert selector._fitted.model.network.noise.is_cuda
    assert selector.score(X, Y) > 0.7
    assert not make(device="cuda").fit(X).sample(X)[0].isna().any().any()


@pytest.mark.slow
@ALL
@pytest.mark.parametrize("fault", [KeyboardInterrupt, FloatingPointError])
def test_an_interrupted_or_diverged_fit_raises_and_changes_nothing(make, fault, monkeypatch):
    X, forward = hide(X_MIXED), Objective.forward
    fresh, earlier = make(), make().fit(X, Y)
    expected = earlier.transform(X)

    def faulty(self, batch):
        if fault is KeyboardInterrupt:
            raise KeyboardInterrupt
        return forward(self, batch) * torch.nan

    monkeypatch.setattr(Objective, "forward", faulty)
    for estimator in (fresh, earlier):
        with pytest.raises(fault):
            estimator.fit(X[["age", "pain"]], Y)
    assert vars(fresh).keys() == vars(clone(fresh)).keys()
    with pytest.raises(NotFittedError):
        fresh.transform(X)
    pd.testing.assert_frame_equal(earlier.transform(X), expected)


def test_one_model_serves_many_threads(fitted):
    tables = [hide(X_MIXED, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(fitted.transform, tables))
    for table, result in zip(tables, results, strict=True):
        pd.testing.assert_frame_equal(result, fitted.transform(table))


def test_torchs_global_modes_change_nothing():
    X = hide(correlated())
    expected = quick_imputer().fit_transform(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            np.testing.assert_allclose(quick_imputer().fit_transform(X), expected)
    finally:
        torch.set_default_dtype(torch.float32)
