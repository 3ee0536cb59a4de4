"""The discriminant against its closed forms, and what it does for a Bayesian selector."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from scipy.stats import dirichlet_multinomial, multivariate_t
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skeddi import BayesianPartialVAEImputer, EDDISelector
from skeddi._io.models import policy_state, read_policy
from skeddi._predictors.discriminant import DiscriminantPredictor, _bounded, fit_normals
from skeddi._predictors.level_shares import PRIOR_ROWS, LevelShares, posterior_shares
from skeddi._utils.state import ModelFileError
from tests.helpers import clinic, correlated, hide, quick_bayesian, quick_imputer, quick_selector


def fitted(u, labels, n_copies=1):
    weights = np.tile(np.eye(labels.max() + 1)[labels], (n_copies, 1)) / n_copies
    first = torch.arange(len(weights)) < len(u)
    rows = torch.tensor(np.tile(u, (n_copies, 1)))
    return fit_normals(torch.arange(u.shape[1]), rows, torch.tensor(weights), first)


def posterior(normals, u):
    return normals.log_likelihood(torch.as_tensor(u)).softmax(1).numpy()


def classes(n_rows, n_columns, separation, seed=0):
    """Three classes, whose means have the standard deviation `separation`, in noise of 0.1."""
    labels = np.arange(n_rows) % 3
    means = np.random.default_rng(seed).normal(0, separation, (3, n_columns))
    return means[labels] + 0.1 * np.random.default_rng(9).normal(size=(n_rows, n_columns)), labels


def test_the_prediction_is_bayes_rule_for_students_t_on_the_known_features():
    labels = np.arange(31) % 3
    model = fitted(0.2 * correlated(31, 4) + 0.2 * labels[:, None], labels)
    z = hide(correlated(20, 4, seed=1), 0.5)
    z[0] = np.nan
    means = (model.within.mean + model.offsets).numpy()
    expected = np.zeros((len(z), 3))
    for i, u in enumerate(z):
        known = ~np.isnan(u)
        for k in range(3 * known.any()):
            shape = model.within.covariance.numpy()[known][:, known] * float(model.widening[k])
            expected[i, k] += multivariate_t(means[k, known], shape, 31 - 3 + 2).logpdf(u[known])
    np.testing.assert_allclose(posterior(model, z), softmax(expected, 1))


@pytest.mark.parametrize("separation", [0.02, 0.05, 0.2])
def test_class_means_are_shrunk_about_as_much_as_the_true_prior_would(separation):
    u, labels = classes(30, 2000, separation)
    model = fitted(u, labels)
    sample_means = np.array([u[labels == k].mean(0) for k in range(3)]) - u.mean(0)
    share = model.offsets.numpy() / sample_means[:, model.within.columns]
    np.testing.assert_allclose(share, separation**2 / (separation**2 + 0.1**2 / 10), atol=0.1)


def test_copies_of_the_rows_add_no_evidence():
    u, labels = classes(30, 4, 0.1)
    z = torch.tensor(hide(correlated(10, 4), 0.3))
    once = posterior(fitted(u, labels), z)
    np.testing.assert_allclose(posterior(fitted(u, labels, 3), z), once, atol=1e-9)


def test_a_wide_table_keeps_the_columns_that_separate_the_classes():
    u, labels = classes(30, 200, 0)
    u[:, 150] += labels
    assert 150 in fitted(u, labels).within.columns


def test_a_column_that_is_constant_in_the_rows_is_no_evidence():
    u, labels = classes(30, 3, 0.2)
    z = torch.tensor(correlated(10, 5))
    padded = np.column_stack([u, np.full(30, 0.3), np.full(30, np.nan)])
    expected = posterior(fitted(u, labels), z)
    np.testing.assert_allclose(posterior(fitted(padded, labels), z), expected)
    assert fitted(padded[:, 3:], labels) is None


def test_gaps_do_not_weaken_the_correlations():
    u = 0.2 * correlated(3000, 3, 0.8)
    covariance = fitted(hide(u, 0.4), np.arange(3000) % 2).within.covariance
    np.testing.assert_allclose(covariance, np.cov(u.T), rtol=0.12)


def test_the_shares_of_levels_are_the_posterior_mean_over_the_priors_strengths():
    counts = np.array([[5, 1, 0], [1, 2, 4]])
    overall = np.array([6.5, 3.5, 4.5]) / 14.5
    priors = PRIOR_ROWS[:, None] * overall
    evidence = [sum(dirichlet_multinomial.logpmf(c, a, c.sum()) for c in counts) for a in priors]
    means = [(counts + a) / (counts + a).sum(1, keepdims=True) for a in priors]
    expected = np.average(means, 0, softmax(evidence))
    np.testing.assert_allclose(posterior_shares(torch.tensor(counts).double()), expected)


@pytest.mark.parametrize("shift", [0.8, 3])
def test_the_real_share_of_one_columns_difference_is_its_rows_over_those_plus_kappa(shift):
    labels = np.arange(40) % 2
    x = np.random.default_rng(0).normal(shift * labels)[:, None]
    layout = quick_imputer().fit(x)._fitted.model.layout
    values = torch.tensor(x)
    normals = fitted(_bounded(layout, values).numpy(), labels)
    no_levels = LevelShares(layout, torch.zeros(2, 0))
    predictor = DiscriminantPredictor(layout, torch.zeros(2), normals, no_levels)
    rows_plus_kappa = 1 / (float(normals.widening[0]) - 1)
    found = predictor.reliability(values, torch.tensor(labels))
    assert found == pytest.approx(20 / rows_plus_kappa)


def test_a_table_of_text_alone_gets_one_too():
    X, y = clinic(40)
    X = X[["ward", "smoker"]]
    selector = quick_selector(imputer=quick_bayesian()).fit(X, y)
    assert selector.plan_.predictor_weights[0]["discriminant"] == 0.5
    opened = pickle.loads(pickle.dumps(selector))
    np.testing.assert_array_equal(opened.predict_proba(X), selector.predict_proba(X))


@pytest.mark.slow
def test_the_evidence_of_a_text_column_is_neither_halved_nor_overstated():
    def table(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = np.arange(n_rows) % 3
        told = np.where(rng.random(n_rows) < 0.95, y, (y + 1) % 3)
        X = pd.DataFrame(
            {"kind": np.array(["a", "b", "c"])[told], "noise": rng.normal(size=n_rows)}
        )
        return X, y

    selector = EDDISelector(imputer=BayesianPartialVAEImputer(), random_state=0).fit(*table(60, 0))
    X, y = table(600, 1)
    p = selector.predict_proba(X)
    assert p.max(1).mean() > 0.88
    assert log_loss(y, p) < 0.3  # the true model has 0.2


@pytest.fixture(scope="module")
def selector():
    return quick_selector(imputer=quick_bayesian()).fit(*clinic(40))


def test_on_few_rows_it_has_half_the_weight_and_is_stored_whole(selector):
    assert selector.plan_.predictor_weights == [{"networks": 0.5, "discriminant": 0.5}]
    X = hide(clinic(20, seed=1)[0], 0.3)
    together = selector.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(selector)).predict_proba(X), together)
    np.testing.assert_allclose(selector.predict_proba(X[3:4]), together[3:4], atol=1e-10)


def test_a_damaged_one_is_refused(selector):
    state = policy_state(selector._fitted.policy)
    state["members"][0][-1]["normals"]["widening"] = np.zeros(2)
    with pytest.raises(ModelFileError, match="discriminant"):
        read_policy(state, selector._fitted.model)


@pytest.mark.slow
def test_a_bayesian_selector_on_twenty_easy_rows_is_as_confident_as_it_is_right():
    X, y = load_wine(return_X_y=True)
    shortfalls, losses = [], []
    for seed in range(3):
        parts = train_test_split(X, y, train_size=20, stratify=y, random_state=seed)
        selector = EDDISelector(imputer=BayesianPartialVAEImputer(), random_state=seed)
        p = selector.fit(parts[0], parts[2]).predict_proba(parts[1])
        shortfalls.append((p.argmax(1) == parts[3]).mean() - p.max(1).mean())
        losses.append(log_loss(parts[3], p))
    assert abs(np.mean(shortfalls)) < 0.1
    assert np.mean(losses) < 0.25
