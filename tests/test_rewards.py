"""The rewards against closed forms and brute force."""

import functools
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.synthetic import cube
from skeddi import EDDISelector, PartialVAEImputer
from skeddi._predictors.ensemble import MEMBERS
from tests.helpers import clinic, quick_selector

CORRELATIONS = np.array([0.5, 0.9, 0.0, 0.75])
REWARDS = pytest.mark.parametrize(
    ("reward", "gain_head"), [("predictive", True), ("predictive", False), ("latent", False)]
)


def short_fit(X, y, max_iter=20, **params):
    imputer = PartialVAEImputer(max_iter=max_iter, n_networks=2)
    return EDDISelector(imputer=imputer, random_state=0, **params).fit(X, y)


@functools.cache
def gaussian_fit(reward, columns):
    """The features are noisy views of the target."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    X = y[:, None] * CORRELATIONS + np.sqrt(1 - CORRELATIONS**2) * rng.normal(size=(3000, 4))
    return short_fit(X[:, columns], y, 30, task="regression", reward=reward)


@pytest.mark.slow
@REWARDS
def test_rewards_rank_features_as_the_closed_form_does(reward, gain_head):
    selector = gaussian_fit(reward, (0, 1, 2, 3)).set_params(gain_head=gain_head)
    exact = -np.log(1 - CORRELATIONS**2) / 2
    gains = selector.information_gain(np.full((1, 4), np.nan))[0]
    assert gains.argsort().tolist() == exact.argsort().tolist()
    if reward == "predictive":
        np.testing.assert_allclose(gains, exact, rtol=0.25, atol=0.02)


@pytest.mark.slow
@REWARDS
def test_a_copy_of_a_known_feature_gains_almost_nothing(reward, gain_head):
    selector = gaussian_fit(reward, (3, 3, 1)).set_params(gain_head=gain_head)
    known = np.full((21, 3), np.nan)
    known[1:, 0] = np.linspace(-1.5, 1.5, 20)
    gains = selector.information_gain(known)
    assert (gains >= 0).all()
    assert (gains[1:, 0] == 0).all()
    copy, other = gains[1:, 1:].mean(0)
    assert copy < min(0.03, other / 3)
    # Eq. 9 sees only what z holds, and here the copied feature takes its one dimension in use.
    assert other > (0.09 if reward == "predictive" else 0.03)


def test_the_look_ahead_is_the_expected_kl_by_brute_force():
    X, y = clinic()
    X = X[["smoker", "ward"]]
    with mock.patch.dict(MEMBERS, clear=True):  # the sum below is the networks' alone
        selector = quick_selector(gain_head=False).fit(X, y)
    model = selector._fitted.model

    def network_says(ward, column):
        values = model.layout.tensor(np.array([[1.0, ward, np.nan]]))
        return model.column_distribution(values, column).opinions.network_bins[0].numpy()

    chances = network_says(np.nan, 1)
    ahead = np.array([network_says(ward, 2) for ward in range(3)])
    expected = chances @ [stats.entropy(p, chances @ ahead) for p in ahead]
    gains = selector.information_gain(pd.DataFrame({"smoker": ["yes"], "ward": [None]}))
    np.testing.assert_allclose(gains, [[0, expected]], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("gain_head", [True, False])
def test_a_group_gains_jointly(gain_head):
    """Two bits say nothing alone about their XOR, and two copies say no more than one."""
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 2000)) < 0.5
    hint = (a ^ b) ^ (rng.random(2000) < 0.2)
    X = pd.DataFrame({"a": a, "b": b, "hint": hint, "copy": hint})
    groups = {"bits": ["a", "b"], "hints": ["hint", "copy"]}
    selector = short_fit(X, a ^ b, feature_groups=groups, gain_head=gain_head)
    gains = selector.information_gain(X[:1].mask(np.ones((1, 4), bool)))[0]
    np.testing.assert_allclose(gains, [np.log(2), np.log(2) - stats.entropy([0.2, 0.8])], atol=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "first"), [(0.7, "exact"), (1.4, "noisy")])
def test_the_choice_flips_where_gain_per_cost_says(factor, first):
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.5
    X = pd.DataFrame({"noisy": y ^ (rng.random(4000) < 0.2), "exact": y})
    even = np.log(2) / (np.log(2) - stats.entropy([0.2, 0.8]))
    selector = short_fit(X, y, 12, costs={"exact": factor * even})
    assert selector.interview().ask().name == first == selector.static_order_[0]


@pytest.fixture(scope="module")
def on_cube():
    return short_fit(*cube(4000, 0), 30, budget=5), *cube(10_000, 1)


@pytest.mark.slow
def test_on_cube_adaptive_beats_static_and_static_beats_random(on_cube):
    selector, X, y = on_cube
    random, static, adaptive = (
        selector.set_params(strategy=strategy).score(X, y)
        for strategy in ("random", "static", "adaptive")
    )
    assert adaptive > static + 0.03 > random + 0.15


@pytest.mark.slow
def test_the_gain_head_chooses_almost_as_the_look_ahead_does(on_cube):
    selector, X, _ = on_cube
    known = selector.set_params(strategy="adaptive", budget=2).acquire(X[:200]).X_known
    exact = selector.set_params(gain_head=False).information_gain(known)
    head = selector.set_params(gain_head=True, budget=5).information_gain(known)
    assert np.corrcoef(exact.ravel(), head.ravel())[0, 1] > 0.9
    assert exact[np.arange(200), head.argmax(1)].sum() > 0.9 * exact.max(1).sum()


@pytest.mark.slow
def test_exact_values_that_mark_clusters_are_learned_as_categories():
    rng = np.random.default_rng(0)
    town = rng.integers(150, size=1200)
    rate, effect = rng.normal(size=(2, 150))
    X = np.column_stack([rate[town], rng.normal(size=1200).round(1)])
    imputer = PartialVAEImputer(categorical_features=[0], max_iter=20)
    selector = EDDISelector(imputer=imputer, task="regression", random_state=0)
    assert selector.fit(X[:1000], effect[town[:1000]]).score(X[1000:], effect[town[1000:]]) > 0.8
