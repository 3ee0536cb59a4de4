"""The model's mathematics against known answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from skeddi import BayesianPartialVAEImputer, EDDISelector, PartialVAEImputer
from skeddi._model.encoders import ENCODERS
from skeddi._model.gaussian import Gaussian, conditionals
from skeddi._model.mixture import Mixture
from skeddi._model.partial_vae import gaussian_kl
from skeddi._training.em import EM
from skeddi._training.sghmc import SGHMC
from tests.helpers import clinic, correlated, hide, quick_imputer


@pytest.fixture(scope="module", params=ENCODERS)
def network_and_rows(request):
    X = hide(clinic(100)[0])
    imputer = quick_imputer(encoder=request.param, max_iter=1).fit(X)
    return imputer._fitted.model.network, torch.tensor(imputer._read(X)[1])


def test_encoders_ignore_hidden_values(network_and_rows):
    network, values = network_and_rows
    cells = network.layout.read_rows(values)
    hidden = ~cells.observed
    tampered = cells._replace(
        z=cells.z.masked_fill(hidden, 7.0),
        rank=cells.rank.masked_fill(hidden, 0.9),
        level=cells.level.masked_fill(hidden, 1),
    )
    torch.testing.assert_close(
        network.embed_rows(tampered), network.embed_rows(cells), rtol=0, atol=0
    )
    assert not torch.allclose(network.embed(values), network.embed(values.roll(1, 0)))


def test_an_embedding_is_the_sum_of_its_entries(network_and_rows):
    network, values = network_and_rows
    rows, columns = (~values.isnan()).nonzero().T
    empty = network.embed(torch.full_like(values, torch.nan))
    summed = empty.index_add(1, rows, network.embed_entries(columns, values[rows, columns]))
    torch.testing.assert_close(summed, network.embed(values))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_only_zero_imputation_confuses_the_mean_with_a_gap(encoder):
    X = correlated(50)
    imputer = quick_imputer(encoder=encoder, max_iter=1).fit(X)
    embeddings = imputer.encode([X.mean(0), [np.nan] * 4])
    assert np.allclose(*embeddings) == (encoder == "zi")


@pytest.mark.parametrize("encoder", ["pn", "pnp"])
def test_centring_leaves_a_tenth_of_a_columns_typical_features(encoder):
    X = pd.DataFrame({"x": correlated(50, 1)[:, 0], "kind": ["a"] * 10 + ["b"] * 40})
    network = quick_imputer(encoder=encoder, max_iter=1).fit(X)._fitted.model.network
    low, high = X["x"].mean() + 0.7 * X["x"].std(ddof=0) * np.array([-1, 1])
    entries = torch.tensor([0, 0, 1, 1]), torch.tensor([low, high, 0, 1])
    shares = torch.tensor([[0.5, 0.5, 0, 0], [0, 0, 0.2, 0.8]]).double()
    centred = shares @ network.embed_entries(*entries)
    network.encoder.centring = 0
    assert centred.abs().max() > 0.01
    torch.testing.assert_close(centred, shares @ network.embed_entries(*entries) / 10)


@pytest.mark.slow
def test_the_papers_bayesian_selector_first_asks_what_is_nearly_the_target():
    rng = np.random.default_rng(0)
    y = rng.normal(size=150)
    X = np.c_[y[:, None] + rng.normal(size=(150, 2)) * [0.1, 1], rng.normal(size=(150, 4))]
    imputer = BayesianPartialVAEImputer(encoder="pnp", readout=False, n_networks=1)
    selector = EDDISelector(imputer=imputer, task="regression", reward="latent", random_state=0)
    selector.fit(X, y)
    gains = np.asarray(selector.information_gain(np.full((1, 6), np.nan)))[0]
    assert gains[0] > max(gains[1], 0.2, 3 * gains[2:].max())


@pytest.mark.slow
def test_the_papers_bayesian_model_uses_its_latent_variable_on_few_rows():
    train, truth = correlated(60, 8), correlated(500, 8, seed=1)
    test = np.c_[np.full(500, np.nan), truth[:, 1:]]
    imputer = BayesianPartialVAEImputer(encoder="pnp", readout=False, n_networks=1, random_state=0)
    error = np.sqrt(np.mean((imputer.fit(train).transform(test) - truth)[:, 0] ** 2))
    best = np.sqrt(1 - 7 * 0.8**2 / (1 + 6 * 0.8))  # the mean alone has an error of 1
    assert error < 1.2 * best


def test_a_column_that_is_seldom_seen_with_another_is_no_frontier_of_it():
    X = correlated(600, 3)
    X[:300, 0], X[302:, 1] = np.nan, np.nan  # two rows have both
    assert not quick_imputer(max_iter=1).fit(X)._fitted.model.support.side.any()


def test_an_interval_takes_in_a_value_of_a_scale_that_it_nearly_reaches():
    X = np.c_[np.arange(100) % 20 / 4, correlated(100, 1)]
    marginals = quick_imputer(max_iter=1).fit(X)._fitted.model.layout.marginals
    ends = np.array([[1.01, 3.99], [1.1, 3.9], [0.99, 4.01], [-0.01, 4.76], [2, 2]])
    np.testing.assert_array_equal(marginals.reaching(0, ends), [[1, 4], *ends[1:]])
    np.testing.assert_array_equal(marginals.reaching(1, ends), ends)


def test_gaussian_kl_matches_torch():
    m1, v1, m2, v2 = torch.randn(4, 6, 3, generator=torch.Generator().manual_seed(0)).double()
    p, q = (torch.distributions.Normal(m, (v / 2).exp()) for m, v in ((m1, v1), (m2, v2)))
    expected = torch.distributions.kl_divergence(p, q).sum(-1)
    torch.testing.assert_close(gaussian_kl(m1, v1, m2, v2), expected)


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"encoder": "pnp", "readout": False, "n_networks": 1}])
def test_the_score_is_below_the_true_pseudo_likelihood_and_above_independence(params):
    train, test = 3 * correlated(1500), 3 * correlated(1500, seed=1)
    precision = np.linalg.inv(9 * (0.2 * np.eye(4) + 0.8))
    residuals = test @ precision / precision.diagonal()
    exact = stats.norm(0, precision.diagonal() ** -0.5).logpdf(residuals).sum(1).mean()
    independent = stats.norm(0, 3).logpdf(test).sum(1).mean()
    imputer = PartialVAEImputer(random_state=0, **params).fit(train)
    assert (independent + exact) / 2 < imputer.score(test) < exact + 0.01
    assert imputer.score(test) == imputer.score_samples(test).mean()


def test_the_predictive_density_integrates_to_one_and_quantiles_invert_the_cdf():
    X = np.exp(correlated(400) / 2)
    model = quick_imputer().fit(X)._fitted.model
    grid = torch.linspace(-10, 20, 6001, dtype=torch.float64)
    distribution = model.column_distribution(
        torch.tensor([[np.nan, 1.5, np.nan, 1.0]] * len(grid)).double(), 0
    )
    assert torch.trapezoid(distribution.log_density(grid).exp(), grid) == pytest.approx(1, abs=0.01)
    levels = torch.linspace(0.05, 0.95, len(grid), dtype=torch.float64)
    reached = distribution.cdf(distribution.quantile(levels), inclusive=True)
    torch.testing.assert_close(reached, levels, atol=1e-4, rtol=0)


@pytest.mark.parametrize("rate", [0.2, 0.8])  # the two ways to factorise
def test_gaussian_conditionals_match_the_closed_form(rate):
    rng = np.random.default_rng(0)
    root, mean = rng.normal(size=(6, 6)), rng.normal(size=6)
    S, z = root @ root.T, hide(rng.normal(size=(30, 6)), rate)
    gaussian = Gaussian(torch.arange(6), torch.tensor(mean), torch.tensor(S), 100, 100)
    means, variances = conditionals([gaussian], torch.tensor(z), torch.ones(6, dtype=torch.bool))
    for row, m, v in zip(z, means.numpy(), variances.numpy(), strict=True):
        u, o = np.isnan(row), ~np.isnan(row)
        slope = S[np.ix_(u, o)] @ np.linalg.inv(S[np.ix_(o, o)])
        np.testing.assert_allclose(m[u], mean[u] + slope @ (row - mean)[o], atol=1e-8)
        np.testing.assert_allclose(v[u], np.diag(S[np.ix_(u, u)] - slope @ S[np.ix_(o, u)]))


def test_em_is_unbiased_when_gaps_depend_on_another_column():
    z = correlated(5000, 2)
    z[(z[:, 1] > 0) & (np.arange(5000) % 5 > 0), 0] = np.nan
    (gaussian,) = EM(torch.tensor(z), torch.tensor([True, False]), 1).fit(torch.arange(2))
    np.testing.assert_allclose(gaussian.mean, 0, atol=0.05)
    np.testing.assert_allclose(gaussian.covariance, [[1, 0.8], [0.8, 1]], atol=0.06)


@pytest.mark.slow
def test_sghmc_recovers_the_posterior_of_a_linear_regression():
    generator = torch.Generator().manual_seed(0)
    X = torch.randn(40, 3, generator=generator).double()
    X[:, 1] += 0.7 * X[:, 0]
    y = X @ torch.tensor([1.0, -2.0, 0.5]).double() + torch.randn(40, generator=generator)
    covariance = torch.linalg.inv(X.T @ X + torch.eye(3) / 0.5**2)

    chains = torch.zeros(400, 3, dtype=torch.float64, requires_grad=True)
    groups = [{"params": [chains], "prior_scale": 0.5}]
    sampler = SGHMC(groups, lr=3e-4, friction=0.1, n_rows=40, generator=generator)
    samples = []
    for step in range(3000):
        sampler.adapting = step < 1500
        rows = torch.randint(40, (400, 20), generator=generator)
        sampler.zero_grad()
        (((X[rows] * chains[:, None]).sum(2) - y[rows]).square().mean(1) / 2).sum().backward()
        sampler.step()
        if step >= 1700 and step % 50 == 0:
            samples.append(chains.detach().clone())
    samples = torch.cat(samples)
    np.testing.assert_allclose(samples.mean(0), covariance @ X.T @ y, atol=0.015)
    np.testing.assert_allclose(samples.T.cov(), covariance, rtol=0.1, atol=0.001)


@pytest.mark.parametrize("share", [0.0, 1.0])
@pytest.mark.parametrize(("ruled", "mean"), [(False, stats.truncnorm.mean(-9, 1)), (True, 0)])
def test_a_rules_cut_keeps_the_mean_that_a_plain_cut_moves(share, ruled, mean):
    n = 2000
    values = torch.linspace(-5, 5, 201, dtype=torch.float64).repeat(n, 1)
    parts = (torch.full((n,), x, dtype=torch.float64) for x in (0, 1, share, -9, 1))
    mixture = Mixture(values, torch.special.ndtr(values), *parts, torch.full((n,), ruled))
    found = mixture.quantile((torch.arange(n, dtype=torch.float64) + 0.5) / n)
    assert found.max() <= 1
    assert found.mean().item() == pytest.approx(mean, abs=0.005)
