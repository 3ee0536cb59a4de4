"""Drawn tables: curves and interactions, the model's own uncertainty, `shift`, and diagnostics."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from skeddi import BayesianPartialVAEImputer, ImputationDisplay, PartialVAEImputer, pool
from skeddi._impute.diagnostics import split_r_hat
from skeddi._model.binning import Marginals
from skeddi._model.equations import Chain, Equation
from skeddi._model.regressions import Inputs, Logit, Normal, Parameters, _curvature
from skeddi._model.sampling import _leaning
from tests.helpers import clinic, correlated, hide, quick_imputer


def parabola(y, n_rows):
    """A chain for x in y = x + x^2 + 0.3 * noise, with standard normal x."""
    rng = np.random.default_rng(0)
    given = [0, 0], [14, 14], np.tile([-99, 99], (2, 1)), np.ones(2), np.ones(200, bool)
    marginals = Marginals.fit(stats.zscore(rng.normal(size=(200, 2))), *given)
    members = [
        Equation(1, np.array([[0, 0], [1, 0], [1, 1]]), True),
        Equation(0, np.zeros((1, 2), int), False),
    ]
    values, gaps = np.tile([0.5, y], (n_rows, 1)), np.tile([True, False], (n_rows, 1))
    inputs = Inputs(np.array([-1, 0, 1]), np.full(3, -1))
    chain = Chain(inputs, members, marginals, marginals.limits, values, gaps, rng)
    chain.parameters = [
        Parameters(np.c_[[0, 1, 1.0]], np.array([0.3, 1])),
        Parameters(np.zeros((1, 1)), np.ones(2)),
    ]
    return chain


@pytest.mark.parametrize("y", [-0.5, 2, 7])
def test_the_chain_draws_the_posterior_that_a_grid_gives(y):
    grid = np.linspace(-5, 5, 4001)
    density = stats.norm.pdf(grid) * stats.norm.pdf(y, grid + grid**2, 0.3)
    chain = parabola(y, 1500)
    own = np.log(np.interp(0.5, grid, density) / np.trapezoid(density, grid))
    assert np.median(chain.predictions(1, np.arange(200))[0]) == pytest.approx(own, abs=0.1)
    for _ in range(12):
        chain.sweep(24)
    assert (
        stats.kstest(
            chain.values[:, 0], lambda x: np.interp(x, grid, density.cumsum() / density.sum())
        ).pvalue
        > 0.01
    )


def test_the_regressions_give_the_usual_estimates_and_errors():
    rng = np.random.default_rng(0)
    terms = np.c_[np.ones(800), rng.normal(size=(800, 2))]
    y = terms @ [0.2, 1, -0.5] + rng.normal(size=800)
    draws = np.array(
        [Normal(0, 1, False).fit(terms, y, 1, None, rng).slopes[:, 0] for _ in range(400)]
    )
    np.testing.assert_allclose(draws.mean(0), np.linalg.lstsq(terms, y)[0], atol=0.01)
    np.testing.assert_allclose(draws.std(0), 800**-0.5, rtol=0.15)
    assert Normal(1, 1, True).fit(terms, np.exp(y / 2), 1, None, None).shape[1] == 0
    found = Logit(np.arange(2.0), np.c_[[0.0, 1]]).fit(terms, 1.0 * (y > 0), 1, None, None)
    expected = LogisticRegression(C=1 / 0.16).fit(terms[:, 1:], y > 0).coef_[0]
    np.testing.assert_allclose(found.slopes[1:, 0], expected, rtol=0.01)


def test_leaning_keeps_each_row_uniform_and_moves_a_table_by_its_sampling_error():
    generator, n = torch.Generator().manual_seed(0), 50
    inputs, doubt = torch.randn(2000, 2, generator=generator), torch.tensor(1 / n)
    tables = torch.stack(
        [
            _leaning(
                torch.rand(2000, generator=generator),
                inputs,
                torch.randn(3, generator=generator),
                doubt,
            )
            for _ in range(400)
        ]
    )
    assert stats.kstest(tables[:, inputs.norm(dim=1).argmax()], "uniform").pvalue > 0.01
    assert torch.special.ndtri(tables).mean(1).std() == pytest.approx(n**-0.5, rel=0.12)


def trial(kind, n_rows, seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n_rows))
    group = rng.integers(2, size=n_rows)
    x = np.exp(x / 2) if kind == "skewed" else x
    term = (lambda X: X["x"] ** 2) if kind == "curve" else (lambda X: X["x"] * (X["group"] == "b"))
    X = pd.DataFrame(
        {"x": x, "group": np.array(["a", "b"])[group], "other": rng.normal(size=n_rows)}
    )
    y = X["x"] + group + 2 * term(X) + noise
    gappy = "group" if kind == "level" else "y" if kind == "outcome" else "x"
    X["y"] = y
    X.loc[rng.random(n_rows) < expit(stats.zscore(x if gappy == "y" else y) - 0.5), gappy] = None
    if kind == "banded":
        X["band"] = pd.cut(X["x"], [-99, -0.5, 0.5, 99], labels=list("lmh"))
    return X, term


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["curve", "interaction", "skewed", "level", "outcome", "banded"])
def test_draws_keep_a_term_that_nobody_named(kind):
    X, term = trial(kind, 1000, 0)
    imputer, estimates, variances = PartialVAEImputer(random_state=0).fit(X), [], []
    assert imputer.plan_.equations == ["y ~ x^2" if kind == "curve" else "y ~ x * group"]
    for table in imputer.sample(X, 20, random_state=0):
        design = np.c_[np.ones(len(X)), table["x"], table["group"] == "b", term(table)]
        assert "band" not in table or ((table["x"] > 0.5) == (table["band"] == "h")).all()
        slopes, left = np.linalg.lstsq(design, table["y"])[:2]
        estimates.append(slopes[-1])
        variances.append(left[0] / len(X) * np.linalg.inv(design.T @ design)[-1, -1])
    pooled = pool(estimates, variances, coverage=0.99)
    assert pooled.lower < 2 < pooled.upper and pooled.std_error < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_sharp_curve_is_found_though_the_networks_blur_it(seed):
    X = trial("curve", 1000, seed)[0]
    assert PartialVAEImputer(random_state=1).fit(X).plan_.equations == ["y ~ x^2"]


def test_equations_are_stored_and_a_linear_table_has_none():
    X = trial("curve", 300, 0)[0]
    imputer = quick_imputer().fit(X)
    assert imputer.plan_.equations == ["y ~ x^2"]
    pd.testing.assert_frame_equal(
        *(m.sample(X, random_state=0)[0] for m in (imputer, pickle.loads(pickle.dumps(imputer))))
    )
    assert quick_imputer().fit(hide(correlated())).plan_.equations == []


def test_a_long_tail_does_not_carry_a_weakly_related_column_out_of_its_range():
    rng = np.random.default_rng(0)
    wealth = np.r_[rng.lognormal(0, 1, 2997), 45, 50, 55]
    age = (40 + 3 * np.log(wealth) + rng.uniform(-20, 20, 3000)).clip(18, 70)
    X = pd.DataFrame({"wealth": wealth, "age": np.where(wealth > 40, np.nan, age)})
    assert quick_imputer().fit(X).transform(X)["age"].max() < 75


@pytest.fixture(scope="module")
def fitted():
    X = clinic(1500)[0].astype({"pain": float, "age": float, "fever": "boolean"})
    X = hide(X.assign(seen=pd.date_range("2020-01-01", periods=len(X))), 0.4)
    return quick_imputer(max_iter=4, max_value={"lactate": 9}).fit(X), X


def test_a_shift_moves_the_drawn_values_and_what_follows_them(fitted):
    imputer, X = fitted
    shift, gaps = {"sodium": 5, "pain": 0.25, "seen": pd.Timedelta(days=3)}, X.isna()
    before, after = (imputer.sample(X, random_state=0, shift=s)[0] for s in (None, shift))
    np.testing.assert_allclose(after["sodium"] - before["sodium"], 5 * gaps["sodium"], atol=1e-9)
    assert ((after["seen"] - before["seen"]).dt.days == 3 * gaps["seen"]).all()
    assert set(after["pain"]) == {1, 2, 3, 4, 5, 6}
    assert (after["pain"] - before["pain"])[
        gaps["pain"] & (before["pain"] < 6)
    ].mean() == pytest.approx(0.25, abs=0.05)
    assert (after["lactate"] / before["lactate"])[gaps["lactate"] & gaps["sodium"]].median() > 1.1
    pd.testing.assert_frame_equal(imputer.sample(X, random_state=0, shift={"sodium": 0})[0], before)
    assert set(imputer.sample(X, shift={"lactate": 50})[0]["lactate"][gaps["lactate"]]) == {9}


def test_a_shift_of_a_level_adds_to_its_log_odds(fitted):
    imputer, X = fitted
    rows = X.dropna()[:1].assign(smoker=None).iloc[np.zeros(6000, int)]
    shares = [
        (imputer.sample(rows, random_state=0, shift=s)[0]["smoker"] == "yes").mean()
        for s in (None, {"smoker": {"yes": 0.7}})
    ]
    assert np.diff(logit(shares))[0] == pytest.approx(0.7, abs=0.1)


def test_a_shift_obeys_the_rules():
    X = pd.DataFrame(np.random.default_rng(0).gamma(9, size=(200, 2)), columns=["a", "b"])
    X = hide(X.assign(total=X["a"] + X["b"]), 0.3)
    drawn = quick_imputer(max_iter=1).fit(X).sample(X, shift={"a": 4, "total": -3})[0]
    np.testing.assert_allclose(drawn["a"] + drawn["b"], drawn["total"])


@pytest.mark.parametrize(
    ("shift", "message"),
    [
        (5, "must be a dict"),
        ({"sodum": 1}, "Did you mean 'sodium'"),
        ({"sodium": np.nan}, "finite number"),
        ({"sodium": {140: 1}}, "categorical_features"),
        ({"smoker": 1}, "log odds"),
        ({"smoker": {"Yes": 1}}, "Did you mean 'yes'"),
        ({"seen": 3}, "a duration"),
    ],
)
def test_a_bad_shift_is_refused(fitted, shift, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fitted[0].sample(fitted[1], shift=shift)


def test_column_scores_match_what_is_known_of_the_table():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(correlated(2000, 2, rho=0.9), columns=["a", "b"])
    X = X.assign(noise=rng.normal(size=2000), dice=rng.choice(list("pqrs"), 2000), id=0)
    X["c"] = rng.normal(size=2000)
    X["third"] = pd.qcut(X["c"] + 0.3 * rng.normal(size=2000), 3, labels=list("lmh"))
    scores = quick_imputer(max_iter=8, column_kinds={"id": "passthrough"}).fit(X).column_scores_
    assert scores.loc["b", "skill"] == pytest.approx(
        0.8 * 0.81, abs=0.05
    )  # a is shown 4 times in 5
    assert scores.loc["third", "skill"] > 0.3
    np.testing.assert_allclose(scores.loc[["noise", "dice"], "skill"], 0, atol=0.03)
    np.testing.assert_allclose(scores.loc[["a", "b", "noise"], "coverage"], 0.9, atol=0.03)
    assert (
        scores.loc[["dice", "id"], "coverage"].isna().all() and scores.loc["id", "n_entries"] == 0
    )


def test_the_display_shows_the_draws_and_the_calibration(fitted):
    imputer, X = fitted
    display = ImputationDisplay.from_estimator(imputer, X[:300], n_draws=2)
    display.figure_.canvas.draw()
    assert display.axes_.shape == (X.shape[1], 2)
    ward = display.comparisons["ward"]
    np.testing.assert_allclose(
        ward.observed, X["ward"][:300].value_counts(normalize=True, sort=False)
    )
    np.testing.assert_allclose(ward.drawn.sum(1), [1, 1])
    line = ImputationDisplay.from_estimator(imputer, X[:50], columns="sodium").axes_[0, 1].lines[1]
    assert (
        line.get_ydata()[line.get_xdata().round(3) == 0.9]
        == imputer.column_scores_["coverage"]["sodium"]
    )
    pyplot.close("all")


@pytest.mark.slow
def test_the_trace_is_level_across_the_end_of_the_burn_in_and_r_hat_tells_a_short_run():
    X = hide(correlated(300, 6))
    settled = BayesianPartialVAEImputer(random_state=0).fit(X)
    trace, end = settled.trace_.mean(1), round(settled.n_iter_ / 2)
    assert trace[end : end + 2].mean() == pytest.approx(trace[end - 2 : end].mean(), rel=0.03)
    hasty = BayesianPartialVAEImputer(max_iter=8, burn_in=0.1, random_state=0).fit(X)
    assert settled.r_hat_ < 1.1 < hasty.r_hat_


@pytest.mark.slow
@pytest.mark.parametrize("params", [{}, {"readout": False, "n_networks": 1}])
def test_r_hat_tells_a_sampler_that_is_stuck_though_its_loss_is_level(params):
    stuck = BayesianPartialVAEImputer(step_size=1e-8, max_iter=8, random_state=0, **params)
    assert stuck.fit(hide(correlated(60, 4))).r_hat_ > 1.1


def test_r_hat_is_finite_for_a_table_of_one_column():
    imputer = BayesianPartialVAEImputer(max_iter=8, n_hidden=8, random_state=0)
    assert np.isfinite(imputer.fit(correlated(40, 3)[:, :1]).r_hat_)


def test_split_r_hat_has_its_textbook_value():
    draws = np.array([[0.0, 1], [2, 3], [4, 1], [6, 3]])[..., None]
    # The halves have the means 1, 2, 5 and 2, whose variance is 3, and each has the variance 2.
    assert split_r_hat(draws) == pytest.approx(np.sqrt(1 / 2 + 3 / 2))


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_curvature_of_a_logit_is_its_hessian(n_outputs):
    rng = np.random.default_rng(0)
    terms, scores = rng.normal(size=(20, 5)), rng.normal(size=(4, n_outputs))

    def logits(flat):
        return flat[:4] + torch.tensor(terms) @ flat[4:].view(5, -1) @ torch.tensor(scores).T

    flat = torch.tensor(rng.normal(size=4 + 5 * n_outputs))
    expected = torch.autograd.functional.hessian(lambda x: logits(x).logsumexp(1).sum(), flat)
    found = _curvature(logits(flat).softmax(1).numpy(), np.c_[np.eye(4), scores], terms)
    np.testing.assert_allclose(found, expected, atol=1e-10)
