"""Ordinary tables whose signal is easily lost."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

from skeddi import BayesianPartialVAEImputer, EDDISelector, PartialVAEImputer
from skeddi._training.levels import level_scales
from tests.helpers import correlated, hide, quick_imputer, quick_selector, rmse, slowly

BOTH = pytest.mark.parametrize("kind", [PartialVAEImputer, slowly(BayesianPartialVAEImputer)])
pytestmark = pytest.mark.filterwarnings("error")


def claims(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "flag": np.arange(n_rows) % 125 == 0})
    return X, 100 + 10 * X["x"] + 5000 * X["flag"] + rng.normal(size=n_rows)


def test_rare_large_values_that_another_column_explains_are_learnt():
    (X, y), (new, truth) = claims(1000, 0), claims(1000, 1)
    assert quick_selector(task="regression").fit(X, y).score(new, truth) > 0.99
    filled = quick_imputer().fit(X.assign(y=y)).transform(new.assign(y=np.nan))["y"]
    assert rmse(filled, truth) < 0.1 * truth.std()


@pytest.mark.slow
def test_unexplained_extremes_count_in_a_target_and_are_announced_in_a_feature():
    """Without them the mean is 100. One fit's mean swings by 8 with its seed, so this takes 12."""
    X, y = claims(1000, 0)
    imputers = (quick_imputer(batch_size=256, random_state=seed) for seed in range(12))
    selectors = (quick_selector(task="regression", imputer=imputer) for imputer in imputers)
    predicted = [selector.fit(X[["x"]], y).predict(X[["x"]]) for selector in selectors]
    assert np.mean(predicted) == pytest.approx(y.mean(), abs=10)
    with pytest.warns(UserWarning, match="'y' has 8 values far beyond"):
        quick_imputer().fit(X[["x"]].assign(y=y))


@BOTH
@pytest.mark.parametrize("n_rows", [3000, slowly(30_000)])
@pytest.mark.slow
def test_an_assay_on_a_few_rows_is_filled_as_by_a_regression(kind, n_rows):
    rng = np.random.default_rng(0)
    others = rng.normal(size=(n_rows, 8))
    y, seen = others.sum(1) / 8**0.5 + 0.1 * rng.normal(size=n_rows), np.arange(n_rows) < 90
    X = np.column_stack([np.where(seen, y, np.nan), others])
    imputer = kind(random_state=0).fit(X)
    line = LinearRegression().fit(others[seen], y[seen]).predict(others[~seen])
    assert rmse(imputer.transform(X)[~seen, 0], y[~seen]) < 1.15 * rmse(line, y[~seen])
    (drawn,) = imputer.sample(X, random_state=0)
    assert np.polyfit(y, drawn[:, 0], 1)[0] == pytest.approx(1, abs=0.12)


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("n_columns", [3, 10])
def test_a_jump_in_the_top_hundredth_of_a_large_table_is_found(kind, n_columns):
    def table(seed):
        X = correlated(20_000, n_columns, 0.6, seed)
        X[:, 0] += 1.5 * (X[:, 1] > 2.326)
        return X

    X, new = table(0), table(1)
    new = new[new[:, 1] > 2.326]
    peer = HistGradientBoostingRegressor(random_state=0).fit(X[:, 1:], X[:, 0]).predict(new[:, 1:])
    imputer = kind(random_state=0).fit(hide(X, 0.1))
    filled = imputer.transform(np.where(np.arange(n_columns) == 0, np.nan, new))[:, 0]
    assert rmse(filled, new[:, 0]) < 1.5 * rmse(peer, new[:, 0])


@pytest.mark.slow
def test_an_interaction_is_not_left_to_the_gaussian_model():
    X = np.random.default_rng(0).normal(size=(20_000, 12))
    X[:, 0] += 0.15 * X[:, 5] * X[:, 9]
    assert not quick_imputer(max_iter="auto").fit(hide(X, 0.1)).plan_.gaussian_alone


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("order", ["by group", "by column", "a few rows"])
def test_later_chunks_do_not_undo_earlier_ones(kind, order):
    def table(n_rows, seed):
        rng = np.random.default_rng(seed)
        x, group = rng.normal(size=n_rows), rng.integers(4, size=n_rows)
        y = np.sin(2 * x) + np.array([-2, 1, 0, 2])[group] + 0.3 * rng.normal(size=n_rows)
        return pd.DataFrame({"x": x, "group": np.array(list("abcd"))[group], "y": y})

    new, later = table(2000, 0), table(4000, 2)
    asked = new.assign(y=np.nan)
    later = (
        later[:2]
        if order == "a few rows"
        else later.sort_values("x" if "column" in order else "group")
    )
    ratios = []
    for seed in range(3 if order == "by column" else 1):  # there, seeds differ by a tenth
        imputer = kind(random_state=seed).partial_fit(table(1000, 1))
        before = rmse(imputer.transform(asked)["y"], new["y"])
        for start in range(0, len(later), 1000):
            imputer.partial_fit(later[start : start + 1000])
        ratios.append(rmse(imputer.transform(asked)["y"], new["y"]) / before)
    assert np.mean(ratios) < 1.08
    lower, upper = imputer.impute_interval(asked)
    assert new["y"].between(lower["y"], upper["y"]).mean() > 0.85


def levels(rng, n_levels, n_rows):
    return np.char.add("v", rng.integers(n_levels, size=n_rows).astype(str))


@BOTH
@pytest.mark.slow
def test_unrelated_columns_of_many_levels_do_not_hide_a_rule(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({f"noise {k}": levels(rng, 30, 400) for k in range(4)})
    X["a"] = rng.choice(list("pqrst"), 400)
    X["b"] = np.where(X["a"] == "q", "yes", "no")
    filled = kind(random_state=0).fit(hide(X[:200], 0.1)).transform(X[:200].assign(b=None))
    assert (filled["b"] == X["b"][:200]).groupby(X["b"]).mean().min() > 0.9


@pytest.mark.slow
@BOTH
def test_postcodes_are_learnt_beside_unrelated_columns(kind):
    rng = np.random.default_rng(0)
    code, rates = rng.integers(300, size=2000), rng.normal(size=300)
    X = pd.DataFrame(
        {"postcode": code.astype(str), "state": np.array(list("abcdefghijkl"))[code % 12]}
    )
    X = X.assign(postcode="p" + X["postcode"], rate=rates[code])
    scores = []
    for table in (X, X.assign(shop=levels(rng, 300, 2000), agent=levels(rng, 200, 2000))):
        imputer = kind(random_state=0).fit(table.assign(**hide(table[["state", "rate"]], 0.1)))
        asked = table.assign(state=None, rate=np.nan)
        filled, (drawn,) = imputer.transform(asked), imputer.sample(asked, random_state=0)
        wrong = [(own["state"] != X["state"]).mean() for own in (filled, drawn)]
        scores.append([*wrong, rmse(filled["rate"], X["rate"])])
    assert scores[0][0] < 0.03
    np.testing.assert_array_less(scores[1], np.add(scores[0], 0.05))


def test_a_column_of_levels_is_doubted_only_where_it_is_related_to_nothing():
    rng = np.random.default_rng(0)
    by_number, by_level, switch, noise = rng.integers(30, size=(4, 500))
    x = rng.normal(size=500)
    y = x * np.where(switch % 2, 1, -1)
    columns = [
        by_number,
        rng.normal(size=30)[by_number],
        by_level,
        by_level % 3,
        switch,
        noise,
        x,
        y,
    ]
    scales = level_scales(np.column_stack(columns), [30, 0, 30, 3, 30, 30, 0, 0], 1)
    assert scales.tolist() == [1, 1, 1, 1, 1, 0, 1, 1]


@pytest.mark.slow
def test_a_known_level_says_which_question_matters_whatever_its_name():
    rng = np.random.default_rng(0)
    clinic, answers = rng.integers(40, size=4000), rng.normal(size=(4000, 2))
    matters = rng.permutation(40)[clinic] % 2
    X = pd.DataFrame(answers, columns=["a", "b"]).assign(
        clinic=np.char.add("c", clinic.astype(str))
    )
    selector = EDDISelector(budget=1, known_features=["clinic"], random_state=0)
    selector.fit(X, answers[np.arange(4000), matters] > 0)
    assert (selector.acquire(X).order[:, 0] == matters).mean() > 0.97
