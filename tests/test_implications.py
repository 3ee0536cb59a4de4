"""Where some values of one column hold another to one value, or bar some of its levels."""

import warnings

import numpy as np
import pandas as pd
import pytest

import skeddi
from skeddi import LongitudinalImputer
from tests.helpers import correlated, hide, quick_imputer, quick_selector, slowly
from tests.test_rules import relations

NO_JOB = "where job is 'none', hours is 0"
OWNER = "where home is 'own', rent is 0"
CHILD = "where age is at most 17, degree is 'none'"


def households(n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"job": rng.choice(["none", "office", "shop"], n)})
    X["hours"] = rng.normal(35, 7, n).round(1) * (X["job"] != "none")
    X["home"] = rng.choice(["own", "rent"], n)
    X["rent"] = rng.lognormal(6.5, 0.3, n).round() * (X["home"] != "own")
    return X.assign(commute=rng.normal(size=n))


def pupils(n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("noise")
    X["age"] = rng.integers(1, 80, n).astype(float)
    degree = rng.choice(["none", "bachelor", "master"], n, p=[0.2, 0.5, 0.3])
    return X.assign(degree=np.where(X["age"] < 18, "none", degree))


def completions(imputer, X):
    return imputer.transform(X), *imputer.sample(X, 3, random_state=0)


def assert_zeros(filled):
    assert filled.notna().all(axis=None)
    assert (filled["hours"][filled["job"] == "none"] == 0).all()
    assert (filled["rent"][filled["home"] == "own"] == 0).all()


def assert_intervals_at_zero(imputer, X):
    gaps = (X["job"] == "none") & X["hours"].isna()
    assert gaps.sum() > 5
    for end in imputer.impute_interval(X):
        assert (end["hours"][gaps] == 0).all()


@pytest.fixture(scope="module")
def imputer():
    return quick_imputer().fit(hide(households(), 0.15))


def test_a_structural_zero_is_exact_both_ways(imputer):
    assert imputer.relations_ == [NO_JOB, OWNER]
    X = hide(households(300, 1), 0.4)
    for filled in completions(imputer, X):
        assert_zeros(filled)
    assert_intervals_at_zero(imputer, X)


def test_fewer_hours_than_any_seen_still_rule_out_no_job(imputer):
    for filled in completions(imputer, households(50, 1).assign(job=None, hours=0.5)):
        assert set(filled["job"]) <= {"office", "shop"}


def test_an_estimate_of_the_result_does_not_decide_the_key():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=800), "smoked": 1.0 * (rng.random(800) < 0.4)})
    X.insert(0, "quit", X["smoked"] * (rng.random(800) < 0.4))
    imputer = quick_imputer().fit(X)
    assert len(imputer.relations_) == 1
    filled = imputer.transform(X.assign(smoked=np.nan, quit=np.nan))
    np.testing.assert_allclose(filled.mean(), X.mean(), atol=0.1)


def test_a_row_that_breaks_one_is_left_as_it_is(imputer):
    X = households(3, 1).assign(job="none", hours=12.0, commute=np.nan)
    for filled in completions(imputer, X):
        pd.testing.assert_frame_equal(filled.drop(columns="commute"), X.drop(columns="commute"))


def test_they_are_stored(imputer, tmp_path):
    skeddi.save(imputer, tmp_path / "model")
    loaded = skeddi.load(tmp_path / "model")
    X = hide(households(50, 1), 0.4)
    assert loaded.relations_ == imputer.relations_
    pd.testing.assert_frame_equal(loaded.transform(X), imputer.transform(X))


@pytest.mark.parametrize("sign", [1, slowly(-1)])
def test_no_child_gets_a_degree(sign, tmp_path):
    X = hide(pupils(), 0.15)
    X["age"] *= sign
    skeddi.save(quick_imputer().fit(X), tmp_path / "model")
    imputer = skeddi.load(tmp_path / "model")
    assert imputer.relations_ == [CHILD.replace("at most ", "at least -") if sign < 0 else CHILD]
    for filled in completions(imputer, hide(X, 0.3, seed=1)):
        assert set(filled["degree"][sign * filled["age"] <= 17]) == {"none"}
    graduates = X[X["degree"] == "master"].assign(age=np.nan)
    for end in imputer.impute_interval(graduates, 0.99):
        assert (sign * end["age"] >= 18).all()


def test_a_code_between_others_and_a_zero_between_gains_and_losses():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"firm": rng.integers(1, 4, 500), "x": rng.normal(size=500)})
    X["profit"] = rng.normal(size=500) * (X["firm"] != 2) + 0.0
    imputer = quick_imputer().fit(hide(X, 0.15))
    assert imputer.relations_ == ["where firm is 2, profit is 0"]
    for filled in completions(imputer, hide(X, 0.4)):
        assert set(filled["profit"][filled["firm"] == 2]) == {0}
    for filled in completions(imputer, X[X["firm"] != 2].assign(firm=np.nan)):
        assert set(filled["firm"]) <= {1, 3}


def test_some_levels_may_bar_one_level():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ward": rng.choice(list("ABCDE"), 600), "x": rng.normal(size=600)})
    anywhere = rng.choice(["birth", "heart", "lung"], 600)
    X["reason"] = np.where(X["ward"] < "C", rng.choice(["heart", "lung"], 600), anywhere)
    imputer = quick_imputer().fit(X)
    assert imputer.relations_ == ["where ward is 'A' or 'B', reason is not 'birth'"]
    for filled in completions(imputer, hide(X, 0.5)):
        assert set(filled["reason"][filled["ward"] < "C"]) == {"heart", "lung"}


def test_each_level_may_have_an_age_of_its_own():
    X = pupils(2000)
    X.loc[X["age"].between(18, 29) & (X["degree"] == "master"), "degree"] = "bachelor"
    assert relations(X) == [CHILD, "where age is at most 29, degree is not 'master'"]


def test_the_only_child_of_an_age_may_have_the_gap():
    X = pupils()
    X = X.drop(X.index[X["age"] == 17][1:])
    assert relations(X.assign(degree=X["degree"].mask(X["age"] == 17))) == [CHILD]


def test_a_slip_is_allowed_for_and_exceptions_are_not():
    X = households(1500)
    jobless = X.index[X["job"] == "none"]
    X.loc[jobless[:2], "hours"] = 35.0
    assert NO_JOB in relations(X)
    X.loc[jobless[:15], "hours"] = 35.0
    assert NO_JOB not in relations(X)
    X = pupils(1500)
    X.loc[X.index[X["age"] == 5][0], "degree"] = "master"
    assert relations(X) == [CHILD]


@pytest.mark.parametrize("seed", range(3))
def test_chance_and_strong_correlation_make_none(seed):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 1000))
    ratings = (correlated(1000, 8, rho=0.9, seed=seed) + 3).round().clip(1, 5)
    tables = [
        households(25, seed),
        pd.DataFrame(rng.choice(list("abcd"), (300, 60), p=[0.6, 0.25, 0.1, 0.05])),
        pd.DataFrame(rng.exponential(size=(300, 60)) * (rng.random((300, 60)) < 0.3)),
        pd.DataFrame({"x": x, "grade": np.array(list("abc"))[np.digitize(x + noise / 3, [-1, 1])]}),
        pd.DataFrame({"x": x, "spent": (x + noise / 3).clip(min=0)}),
        pd.DataFrame(np.array(list("_abcde"))[ratings.astype(int)]),
    ]
    with warnings.catch_warnings(action="ignore"):
        assert [relations(table) for table in tables] == [[]] * len(tables)


def test_a_later_chunk_ends_only_the_one_that_it_breaks():
    imputer = quick_imputer().partial_fit(households()).partial_fit(households(seed=1))
    assert imputer.relations_ == [NO_JOB, OWNER]
    # They are a third of the jobless, though under 2% of the chunk.
    X = households(1000, 2)
    jobless = X.index[X["job"] == "none"]
    X.loc[jobless[:10], "hours"] = 35.0
    assert imputer.partial_fit(X.drop(jobless[30:])).relations_ == [OWNER]


@pytest.mark.slow
def test_a_selectors_transform_obeys_them():
    X = households()
    selector = quick_selector(budget=2).fit(hide(X, 0.1), X["hours"] + X["rent"] / 30 > 40)
    assert_zeros(selector.transform(X[:100]))


def waves(n_subjects, n_visits):
    """Each subject keeps a job and a home."""
    X = households(n_subjects).iloc[np.arange(n_subjects).repeat(n_visits)]
    X = X.rename_axis("id").reset_index()
    rng = np.random.default_rng(1)
    X[["hours", "rent", "commute"]] *= rng.uniform(0.8, 1.2, (len(X), 3))
    keys = {"id": X["id"], "wave": np.arange(len(X)) % n_visits}
    return hide(X, 0.2).assign(**keys)


def panel_imputer():
    return LongitudinalImputer(quick_imputer(), subject="id", time="wave")


@pytest.mark.slow
def test_repeated_measures_obey_them():
    X = waves(80, 5)
    imputer = panel_imputer().fit(X)
    assert imputer.relations_ == [NO_JOB, OWNER]
    for filled in completions(imputer, X):
        assert_zeros(filled)
    assert_intervals_at_zero(imputer, X)
    only_later_hours = X.assign(job=None, hours=X["hours"].mask(X["wave"] == 0))
    for filled in completions(imputer, only_later_hours):
        assert_zeros(filled)


@pytest.mark.slow
def test_the_many_visits_of_a_few_subjects_make_none():
    X = waves(12, 30)
    assert NO_JOB in relations(X.drop(columns="id"))
    assert panel_imputer().fit(X).relations_ == []


@pytest.mark.parametrize("seed", range(12))
def test_items_on_one_scale_of_words_imply_nothing(seed):
    words = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
    answers = np.digitize(correlated(300, 10, seed=seed), [-1.5, -0.5, 0.5, 1.5])
    assert relations(hide(pd.DataFrame(words[answers]), 0.1)) == []
