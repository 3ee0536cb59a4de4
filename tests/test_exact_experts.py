"""Latent classes and the Gaussian model as experts on the targets, against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB

from skeddi._model.gaussian import Gaussian
from skeddi._model.latent_classes import Bins
from skeddi._predictors import gaussian, latent_classes
from skeddi._predictors.gaussian import GaussianExpert
from tests.helpers import StandardLayout, clinic, correlated, hide, quick_imputer, quick_selector

NAN = np.nan


def questions(*features):
    return [np.array(own) for own in features]


def symptoms(n_rows, n_diseases, seed=0):
    """Each disease has its own chance of each of 30 independent symptoms."""
    chances = np.random.default_rng(9).beta(0.2, 1, (n_diseases, 30))
    rng = np.random.default_rng(seed)
    y = rng.integers(n_diseases, size=n_rows)
    return (rng.random((n_rows, 30)) < chances[y]) * 1.0, y


def inventory(n_rows, n_scales, seed=0):
    """Three items for each scale, which is their mean with the last one reversed."""
    parts = [correlated(n_rows, 3, 0.5, 100 * seed + k) for k in range(n_scales)]
    items = (3.5 + 1.3 * np.stack(parts, 1)).round().clip(1, 6)
    scales = items.mean(2)
    items[..., 2] = 7 - items[..., 2]
    return items.reshape(n_rows, -1), scales


@pytest.mark.parametrize("class_rows", [5, np.inf])
def test_latent_classes_look_ahead_as_a_sum_over_all_rows_does(class_rows, monkeypatch):
    monkeypatch.setattr(latent_classes, "CLASS_ROWS", (class_rows,))
    X, _ = clinic(300)
    selector = quick_selector(imputer=quick_imputer(max_iter=6))
    selector.fit(X[["smoker", "pain", "fever"]], X["ward"])
    members = selector._fitted.policy.ensemble.members
    (expert,) = (member.predictor for member in members if member.name == "latent_classes")
    classes = expert.classes
    assert (len(classes.sizes) == 3) == (class_rows == np.inf)

    # p(smoker, pain, fever, ward), and then given the second level of smoker.
    smoker, pain, fever = (classes.shares[:, classes.bins.column == j].numpy() for j in range(3))
    labels = np.eye(3)[classes.labels]
    joint = np.einsum("k,ka,kb,kc,ky->abcy", classes.sizes, smoker, pain, fever, labels)[1]
    joint /= joint.sum()
    values = torch.tensor([[1, NAN, NAN, NAN]]).double()
    prior = classes.sizes.numpy() @ labels / float(classes.sizes.sum())
    expected = 0.99 * joint.sum((0, 1)) + 0.01 * prior
    np.testing.assert_allclose(expert.predict_proba(values)[0][0], expected)

    tables = joint.sum(1), joint.sum(0)
    independent = (np.outer(table.sum(1), table.sum(0)) for table in tables)
    information = [
        stats.entropy(t.ravel(), i.ravel()) for t, i in zip(tables, independent, strict=True)
    ]
    gains = expert.gains(values, questions([0], [1], [2]))
    np.testing.assert_allclose(gains, [[0, *information]], atol=1e-12)
    ((chance, after),) = expert.outcomes(values, questions([1], [2]))
    found = (chance[..., None] * after)[0].numpy()
    np.testing.assert_allclose(found[0], tables[0])
    np.testing.assert_allclose(found[1], np.pad(tables[1], [(0, 4), (0, 0)]))


def test_counts_spread_along_a_scale_but_not_between_levels_or_two_values():
    low = [-1e300, 1, 2, -0.5, 0.5, 1.5, -1e300, 0.5]
    bins = Bins(torch.tensor([0, 0, 0, 1, 1, 1, 2, 2]), *torch.tensor([low, low]).double())
    counts = torch.tensor([[7.0, 0, 0, 7, 0, 0, 7, 0]])
    np.testing.assert_allclose(bins.blurred(counts, 0.5), [[4, 2, 1, 7, 0, 0, 7, 0]])


def test_a_latent_class_of_a_selector_is_no_one_or_two_rows():
    X, y = symptoms(300, 4)
    y[:3] = [4, 5, 5]
    members = quick_selector().fit(X, y)._fitted.policy.ensemble.members
    (classes,) = (member.predictor.classes for member in members if member.name == "latent_classes")
    is_small = classes.sizes < 3
    assert classes.labels[is_small].unique().tolist() == [4, 5]
    assert not classes.counts[is_small].any()


def test_the_rarer_levels_of_a_column_count_as_the_commoner_do():
    code = np.random.default_rng(0).choice(45, 1500, p=np.linspace(3, 1, 45) / 90)
    X = pd.DataFrame({"job": pd.Categorical(code)})
    p = quick_selector().fit(X, code % 2).predict_proba(X)[np.arange(1500), code % 2]
    assert p[code >= 35].mean() > 0.9


def test_gaussian_gains_are_the_mutual_information_of_all_the_targets(monkeypatch):
    monkeypatch.setattr(gaussian, "EVENING", 0)
    monkeypatch.setattr(gaussian, "DECORRELATION", 0)
    root = np.random.default_rng(0).normal(size=(7, 12))
    covariance = root @ root.T
    joint = Gaussian(torch.arange(7), torch.zeros(7).double(), torch.tensor(covariance), 1, 1)
    expert = GaussianExpert(StandardLayout(4, 3), joint)

    def left(known):
        slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, 4:])
        return covariance[4:, 4:] - covariance[4:, known] @ slopes

    asked = [[0], [1], [0, 2], [1, 2, 3]]
    values = torch.tensor(
        [[0.3, *[NAN] * 6], [*[NAN] * 3, 1, *[NAN] * 3], [2, *[NAN] * 6]]
    ).double()
    gains = expert.gains(values, questions(*asked))
    outcomes = expert.outcomes(values, questions(*asked))
    for (row, known), (q, features) in itertools.product(enumerate([0, 3, 0]), enumerate(asked)):
        before, after = left([known]), left(sorted({known, *features}))
        expected = np.log(np.linalg.det(before) / np.linalg.det(after)) / 2
        assert gains[row, q] == pytest.approx(expected, abs=1e-4)
        shares = [float(target.after[row, q]) for target in outcomes]
        np.testing.assert_allclose(shares, after.diagonal() / before.diagonal(), atol=1e-4)


@pytest.mark.slow
def test_what_two_targets_share_counts_once():
    table = correlated(600, 4, 0.5)
    gains = []
    for y in (table[:, 3], np.c_[table[:, 3], table[:, 3] + 1e-3 * table[::-1, 0]]):
        selector = quick_selector(task="regression").fit(table[:, :3], y)
        ((expert, _),) = selector._fitted.policy.ensemble.exact_experts
        unknown = torch.full((1, expert.layout.n_columns), NAN).double()
        gains.append(expert.gains(unknown, questions([0], [1], [2])))
    np.testing.assert_allclose(gains[0], -np.log(1 - 0.5**2) / 2, rtol=0.3)
    np.testing.assert_allclose(gains[1], gains[0], rtol=0.15)


@pytest.fixture(scope="module")
def short_form():
    return quick_selector(task="regression").fit(*inventory(150, 10))


def test_a_sum_of_columns_is_computed_from_them(short_form):
    items, scales = inventory(50, 10, seed=1)
    np.testing.assert_allclose(short_form.predict(items), scales, atol=1e-3)
    np.testing.assert_allclose(
        short_form.predict([[6, 6, 1] * 10, [1, 1, 6] * 10]).T, [[6, 1]] * 10, atol=1e-3
    )
    first_scale = pd.Series(items[0, :3]).to_dict()
    summary = short_form.interview(first_scale).summary()
    assert summary["0_prediction"] == pytest.approx(scales[0, 0], abs=1e-3)
    assert summary["0_std"] < 0.01 < 0.5 < summary["1_std"]


@pytest.mark.slow
@pytest.mark.parametrize("informative_gaps", [False, True])
def test_a_sum_is_found_though_some_items_were_skipped(informative_gaps):
    gappy = hide(inventory(400, 10)[0], 0.1).reshape(400, 10, 3)
    gappy[..., 0] = inventory(400, 10)[0][:, ::3]
    prorated = np.nanmean(gappy * [1, 1, -1] + [0, 0, 7], 2)
    selector = quick_selector(task="regression", informative_gaps=informative_gaps)
    selector.fit(gappy.reshape(400, 30), prorated)
    items, scales = inventory(50, 10, seed=1)
    np.testing.assert_allclose(selector.predict(items), scales, atol=1e-3)


def test_a_capped_sum_is_not_taken_for_a_sum():
    items = inventory(300, 1)[0]
    selector = quick_selector(task="regression").fit(items, items.sum(1).clip(max=13))
    assert selector.acquire(items).summary()["std"].median() > 0.05


def test_ten_scales_get_an_item_each_before_any_gets_a_second(short_form, monkeypatch):
    monkeypatch.setattr(short_form, "budget", 10)
    order = short_form.acquire(inventory(3, 10, seed=1)[0]).order
    assert (np.sort(order // 3) == np.arange(10)).all()


@pytest.mark.slow
def test_forty_classes_are_predicted_as_well_as_by_naive_bayes():
    (X, y), (new, truth) = symptoms(1500, 40), symptoms(500, 40, seed=1)
    selector = quick_selector().fit(X, y)
    peer = log_loss(truth, BernoulliNB().fit(X, y).predict_proba(new), labels=range(40))
    assert log_loss(truth, selector.predict_proba(new), labels=range(40)) < 1.02 * peer
    adaptive = selector.set_params(budget=6).score(new, truth)
    assert adaptive > 1.1 * selector.set_params(strategy="static").score(new, truth)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [{"mean_budget": 8}, {"error_costs": 40}])
def test_a_row_that_could_be_any_of_many_classes_has_much_at_stake(rule):
    chances = 0.8 * (np.random.default_rng(9).random((60, 80)) < 0.05) + 0.005
    y = np.arange(3000) % 60
    X = np.random.default_rng(0).random((3000, 80)) < chances[y]
    found = quick_selector(**rule).fit(X[:2700], y[:2700]).acquire(X[2700:])
    if "mean_budget" in rule:
        assert found.cost.mean() == pytest.approx(8, rel=0.15)
    else:
        assert 40 * (found.predict() != y[2700:]).mean() + found.cost.mean() < 0.9 * 40 * 59 / 60


def test_a_table_with_too_many_bins_keeps_the_columns_that_tell(monkeypatch):
    monkeypatch.setattr(latent_classes, "MAX_BINS", 30)
    X = np.random.default_rng(0).normal(size=(300, 12))
    selector = quick_selector().fit(X, X[:, 3] ** 2 + X[:, 8] ** 2 > 1.4)
    members = selector._fitted.policy.ensemble.members
    (expert,) = (member.predictor for member in members if member.name == "latent_classes")
    assert expert.classes.bins.column.unique().tolist() == [3, 8]
    assert set(selector.set_params(budget=2).acquire(X[:20]).order[:, 0]) <= {3, 8}
