"""Fills obey the relations that `fit` finds, and the rules that the user declares."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import skeddi
from skeddi import PartialVAEImputer
from skeddi._table.containers import as_table
from skeddi._table.review.table import review
from skeddi._table.rules.base import Domain
from skeddi._table.rules.book import RuleBook
from skeddi._table.rules.finding import find_relations
from skeddi._table.rules.formulas import Sum
from tests.helpers import (
    clinic,
    correlated,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    slowly,
)

CITIES = dict(zip("pqrstu", ["north"] * 3 + ["south"] * 2 + ["west"], strict=True))
MOVED = {"age_at_move": {"moved": ["yes"]}}


def band(age):
    return pd.cut(age, [-np.inf, 30, 45, 65, np.inf], right=False, labels=list("ABCD")).astype(str)


def people(n=500, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.gamma(3, 5, (n, 3)).round(2), columns=list("abc"))
    X["total"] = X.sum(axis=1)
    X["height"] = rng.normal(1.7, 0.1, n).round(2)
    X["weight"] = (X["height"] ** 2 * rng.lognormal(3.2, 0.15, n)).round(1)
    X["bmi"] = (X["weight"] / X["height"] ** 2).round(1)
    X["age"] = rng.integers(18, 85, n).astype(float)
    X["band"], X["city"] = band(X["age"]), rng.choice(list(CITIES), n)
    X["region"] = X["city"].map(CITIES)
    colour = pd.Categorical.from_codes(rng.integers(3, size=n), ["blue", "green", "red"])
    return X.join(pd.get_dummies(colour).astype("boolean"))


def assert_obeys(X):
    assert X.notna().all(axis=None)
    np.testing.assert_allclose(X["a"] + X["b"] + X["c"], X["total"], atol=1e-8)
    assert (X[["a", "b", "c"]] >= 0).all(axis=None)
    np.testing.assert_allclose(X["weight"] / X["height"] ** 2, X["bmi"], atol=0.0501)
    assert (band(X["age"]) == X["band"]).all()
    assert (X["city"].map(CITIES) == X["region"]).all()
    assert (X[["red", "green", "blue"]].sum(axis=1) == 1).all()


def relations(X):
    """With means as the model's guesses, which spares a fit."""
    schema = review(table := as_table(X), quick_imputer(as_is=True).get_params())
    values = schema.encode(table)[0]
    guessed = np.where(np.isnan(values), np.nanmean(values, 0), values)
    return RuleBook(find_relations(schema.columns, values, guessed, RuleBook())).describe(schema)


@pytest.fixture(scope="module")
def imputer():
    return quick_imputer().fit(hide(people(), 0.15))


def test_the_relations_are_listed_in_readable_form(imputer):
    assert sorted(imputer.relations_) == [
        "age fixes band: 'A' from 18 to 29, 'B' from 30 to 44, 'C' from 45 to 64, "
        "'D' from 65 to 84",
        "bmi = weight / height^2",
        "city fixes region",
        "exactly one of blue, green, red is true",
        "total = a + b + c",
    ]


@pytest.mark.slow
@given(st.integers(1, 1000), st.sampled_from([0.1, 0.5, 0.9, 1]))
def test_estimates_and_draws_obey_them(imputer, seed, rate):
    X = hide(people(12, seed), rate, seed)
    for filled in (imputer.transform(X), *imputer.sample(X, random_state=seed)):
        assert_obeys(filled)
        assert (filled.astype(object) == X.astype(object).fillna(filled)).all(axis=None)


def test_a_row_gets_the_same_alone_and_after_storing(imputer, tmp_path):
    X = hide(people(30, 1), 0.4)
    skeddi.save(imputer, tmp_path / "model")
    whole = imputer.transform(X)
    for copy in (skeddi.load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer))):
        assert copy.relations_ == imputer.relations_
        pd.testing.assert_frame_equal(copy.transform(X), whole)
        pd.testing.assert_frame_equal(copy.column_scores_, imputer.column_scores_)
    pd.testing.assert_frame_equal(
        pd.concat(imputer.transform(X[k : k + 1]) for k in range(5)), whole[:5]
    )


def test_intervals_obey_them_and_allow_for_rounding(imputer):
    truth = people(200, 1)
    lower, upper = imputer.impute_interval(truth.assign(total=np.nan, bmi=np.nan, age=np.nan))
    np.testing.assert_allclose([lower["total"], upper["total"]], [truth["total"]] * 2)
    assert truth["bmi"].between(lower["bmi"], upper["bmi"]).mean() > 0.9
    assert (upper["bmi"] - lower["bmi"]).max() < 0.25
    assert (band(lower["age"]) == truth["band"]).all() and (
        band(upper["age"]) == truth["band"]
    ).all()
    assert (
        imputer.impute_interval(truth.assign(a=np.nan, b=np.nan))[1]["a"]
        <= truth["total"] - truth["c"] + 1e-9
    ).all()


def test_a_row_that_breaks_one_is_left_as_it_is(imputer):
    X = people(3, 1).assign(total=-5.0, band="A", age=70.0, red=True, blue=True, weight=np.nan)
    for filled in (imputer.transform(X), *imputer.sample(X)):
        pd.testing.assert_frame_equal(filled.drop(columns="weight"), X.drop(columns="weight"))
        np.testing.assert_allclose(filled["weight"], X["bmi"] * X["height"] ** 2)


def test_what_the_observed_values_imply_outranks_the_usual_range(imputer):
    X = people(1, 1).assign(a=np.nan, b=10.0, c=10.0, total=15.0)
    assert imputer.transform(X)["a"][0] == pytest.approx(-5)


def test_a_new_level_is_bound_by_no_lookup(imputer):
    with pytest.warns(UserWarning, match="not seen at fit"):
        drawn = imputer.sample(people(60, 1).assign(city="new", region=None), random_state=0)[0]
    assert set(drawn["region"]) == {"north", "south", "west"}


def test_a_selectors_transform_obeys_them():
    X = people(400)
    selector = quick_selector(budget=3).fit(X, X["bmi"] + X["a"] > 40)
    assert_obeys(selector.transform(hide(people(50, 1))))


def numbers(n=300):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.lognormal(2, 0.5, (n, 4)).round(2), columns=list("wxyz"))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda X: X.assign(f=(1.8 * X.x + 32).round(1)), "f = 1.8 * x + 32"),
        (lambda X: X.assign(m=((X.x + X.y + X.z) / 3).round(2)), "m = 1/3 * x + 1/3 * y + 1/3 * z"),
        (lambda X: X.assign(net=X.x - X.y), "x = y + net"),
        (lambda X: X.assign(s=X.x + X.y).astype("float32"), "s = x + y"),
        (lambda X: X.assign(s=X.x + X.y + 50 * (X.index % 100 == 0)), "s = x + y"),
        (lambda X: X.assign(w=X.w * (X.index % 100 == 0), s=lambda X: X.w + X.x), "s = w + x"),
        (lambda X: X.assign(p=(100 * X.x / X.y).round(1)), "p = 100 * x / y"),
        (lambda X: X.assign(x=X.index % 7, y=X.y - 8, p=lambda X: X.x * X.y), "p = x * y"),
        (
            lambda X: X.assign(
                k=X.index % 6, price=lambda X: X.k.map(dict(enumerate([3, 9, 4, 1, 7, 2])))
            ),
            "k and price fix each other",
        ),
        (
            lambda X: X.join(pd.get_dummies(X.index % 4, "d", drop_first=True, dtype=float)),
            "at most one of d_1, d_2, d_3 is true",
        ),
    ],
)
def test_each_kind_is_found_and_obeyed(make, expected):
    X = make(numbers())
    imputer = quick_imputer(max_iter=1).fit(hide(X, 0.1))
    assert imputer.relations_ == [expected]
    drawn = imputer.sample(hide(X[1:100], 0.5), random_state=0)[0]
    (relation,) = imputer._fitted.rules.found
    values = drawn.to_numpy(float)
    assert not relation.breaks(values).any()
    assert relation.breaks(np.random.default_rng(0).permuted(values, axis=0)).any()


def test_nothing_is_claimed_from_chance_or_from_few_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    tables = [
        people(15),
        numbers().assign(tax=lambda X: (X.x / 5).clip(upper=X.x.quantile(0.99) / 5)),
        people(12)[["age", "height"]].assign(arm=[0, 1] * 6).iloc[np.arange(144) % 12],
        clinic(500)[0],
        pd.DataFrame(correlated(300, 6, rho=0.999)),
        pd.DataFrame(rng.normal(size=(25, 40))),
        pd.DataFrame((correlated(500, 8, rho=0.95) + 3).round().clip(1, 5)),
        pd.DataFrame(rng.random((500, 40)) < 0.03),
        pd.DataFrame(
            rng.exponential(size=(500, 30)) * (rng.random((500, 30)) < 0.01) + np.eye(500, 30)
        ),
        pd.DataFrame({"x": x, "noisy": x + 0.1 * rng.normal(size=500) > 0}),
        pd.DataFrame({"kg": x + 20 * (np.arange(500) % 2), "dog": np.arange(500) % 2 == 1}),
    ]
    with warnings.catch_warnings(action="ignore"):
        assert [relations(table) for table in tables] == [[]] * len(tables)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_is_no_term_because_its_gaps_hide_the_exceptions(seed):
    rng = np.random.default_rng(seed)
    odd, (a, extra, other) = rng.random(600) < 0.04, rng.exponential(size=(3, 600))
    other = np.where(odd & (rng.random(600) < 0.7), np.nan, other + 3 * odd)
    assert relations(pd.DataFrame({"a": a, "other": other, "b": a + odd * extra}).round(2)) == []


def test_a_sum_outlives_such_a_column():
    rng = np.random.default_rng(2)
    odd, (a, b, extra, other) = rng.random(1000) < 0.015, rng.exponential(size=(4, 1000)).round(2)
    other = np.where(odd & (rng.random(1000) < 0.7), np.nan, other + 3 * odd)
    X = pd.DataFrame({"a": a, "b": b, "other": other, "t": a + b + odd * extra})
    assert relations(X.round(2)) == ["t = a + b"]


def test_an_outlier_that_meets_a_slip_makes_no_term():
    a, other = np.random.default_rng(0).exponential(size=(2, 300)).round(2)
    X = pd.DataFrame({"a": a, "other": other, "b": a})
    X.loc[0, ["other", "b"]] = 9999, a[0] + 1
    assert relations(X) == ["b = a"]


def test_a_term_within_the_rounding_stays_if_it_makes_the_sum_exact():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(0, 18, 100), "c": rng.integers(0, 2, 100)})
    assert relations(X.assign(t=X["a"] + X["c"])) == ["t = a + c"]


def test_a_few_rounded_values_make_a_lookup_and_no_formula():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"side": rng.integers(60, 72, 500) * 9.0, "other": rng.integers(2, 6, 500)})
    assert relations(X.assign(slim=(900 / X["side"] ** 1.1).round(2))) == [
        "side and slim fix each other"
    ]


def test_whole_numbers_stay_whole_and_exact():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(1, 7, 300), "each": rng.integers(2, 60, 300)})
    X = X.assign(paid=X["n"] * X["each"], tip=rng.integers(0, 30, 300))
    X = hide(X.assign(bill=X["paid"] + X["tip"]).astype("Int64"), 0.2)
    imputer = quick_imputer().fit(X)
    for filled in (imputer.transform(X), *imputer.sample(X, 2, random_state=0)):
        assert (filled.dtypes == "Int64").all()
        assert (filled["n"] * filled["each"] == filled["paid"]).all()
        assert (filled["paid"] + filled["tip"] == filled["bill"]).all()


@given(st.integers(0, 1000))
def test_overlapping_sums_leave_the_range_that_a_linear_program_finds(seed):
    rng = np.random.default_rng(seed)
    weights, row = rng.integers(-2, 3, (3, 6)).astype(float), rng.random(6)
    weights[:, :3] = np.eye(3)
    weights[:, 3] += weights[:, 3] == 0
    book = RuleBook(
        [Sum(np.flatnonzero(w), w[w != 0], w @ row, 0.0, False, False) for w in weights]
    )
    domain = Domain.of(np.full((1, 6), np.nan), np.ones((1, 6), bool), np.array([0.0, 1.0]), {})
    book.propagate(domain, lambda column, x: x)
    for j in book.columns:
        ends = [
            s * linprog(s * np.eye(6)[j], A_eq=weights, b_eq=weights @ row, bounds=(0, 1)).fun
            for s in (1, -1)
        ]
        assert [domain.lower[0, j], domain.upper[0, j]] == pytest.approx(ends, abs=1e-7)


def test_a_later_chunk_that_breaks_a_relation_ends_it():
    X = numbers().assign(s=lambda X: X.x + X.y)
    imputer = quick_imputer(max_iter=1).partial_fit(X)
    assert imputer.partial_fit(X).relations_ == ["s = x + y"]
    assert imputer.partial_fit(X.assign(s=(X.s + X.w / 10)[:12])).relations_ == []


def test_a_sum_and_a_ratio_that_overlap_are_met_together():
    X = numbers(400).assign(total=lambda X: X.x + X.y + X.z, ratio=lambda X: X.x / X.y)
    imputer, asked = quick_imputer().fit(X), X[:60].assign(x=np.nan, y=np.nan)
    for filled in (imputer.transform(asked), *imputer.sample(asked, random_state=0)):
        np.testing.assert_allclose(filled, X[:60], rtol=1e-6)


def test_a_level_that_never_showed_its_result_is_still_imputed():
    X = people(400)[["city", "region", "a"]]
    X = pd.concat([X, X[:100].assign(city="abroad", region=None, a=X["a"] + 60)])
    imputer = quick_imputer(max_iter=4, as_is="region").fit(X)
    asked = X[-20:].assign(city=None)
    assert set(imputer.transform(asked)["city"]) == {"abroad"}
    assert "abroad" in set(imputer.sample(asked, shift={"city": {"p": 1}})[0]["city"])


@pytest.mark.parametrize("blank", ["size", "price"])
def test_a_value_that_was_never_paired_may_lead_to_a_new_one(blank):
    step = np.arange(600) % 9
    X = pd.DataFrame({"size": 10 + 2.5 * step, "price": (10.0 + step) ** 2 + step % 2})
    X.loc[step > 6, blank] = np.nan
    imputer = quick_imputer(max_iter=4).fit(X)
    assert imputer.relations_ == ["size and price fix each other"]
    assert imputer.transform(X)[blank][step == 8].min() > X[blank].max()


def test_a_new_result_frees_a_key_from_its_other_lookups():
    kind = np.arange(600) % 8
    X = pd.DataFrame(
        {"wall": np.array([3.1, 4.7, 5.2, 6.9])[kind % 4], "roof": 1.5 + 9.3 * (kind // 2)}
    )
    X["area"] = X["wall"] + 2 * X["roof"]
    gappy = X.assign(area=X["area"].where(kind < 6))
    imputer = quick_imputer().fit(gappy)
    assert "area fixes wall" in imputer.relations_
    np.testing.assert_allclose(imputer.transform(gappy), X)


def test_whole_numbers_that_were_rounded_apart_keep_their_misses():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"born": rng.integers(1940, 2000, 500) * 1.0})
    X["age"] = 2020 - X["born"] - (rng.random(500) < 0.6)
    drawn = quick_imputer().fit(X).sample(X.assign(age=np.nan), random_state=0)[0].sum(axis=1)
    assert set(drawn) == {2019, 2020} and (drawn == 2019).mean() == pytest.approx(0.6, abs=0.12)


def test_a_product_is_met_without_a_zero_that_no_row_has():
    X = numbers()[["x"]].assign(n=np.arange(300.0) % 5, paid=lambda X: X.x * X.n)
    imputer, asked = quick_imputer().fit(X), X[::5].assign(x=np.nan, n=np.nan)
    for filled in (imputer.transform(asked), *imputer.sample(asked)):
        assert set(filled["n"]) == {0} and filled["x"].min() > 1


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_one_hot_block_has_its_rare_levels_too(drop_first):
    shares = np.array([40, 25, 15, 10, 6, 3, 0.6, 0.4]) / 100
    codes = np.random.default_rng(0).choice(8, (2, 1000), p=shares)
    X = pd.get_dummies(pd.DataFrame(codes.T, columns=["a", "b"]).astype(str), drop_first=drop_first)
    found = relations(hide(X.astype(float), 0.2))
    assert [text.count("_") for text in found] == [8 - drop_first] * 2


def test_a_column_bound_does_not_move_fills_that_obey_it_already():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"low": rng.normal(50, 10, 800)})
    truth["high"] = truth["low"] + rng.exponential(3, 800)
    X = hide(truth, 0.3)
    imputer, n_gaps = (
        quick_imputer(min_value={"high": "low"}, max_iter=4).fit(X),
        X.isna().sum(axis=1),
    )
    assert imputer.transform(X).diff(axis=1)["high"][n_gaps == 2].mean() == pytest.approx(
        3, abs=1.2
    )
    drawn = pd.concat(table[n_gaps == 1] for table in imputer.sample(X, 5, random_state=0))
    assert drawn.diff(axis=1)["high"].mean() == pytest.approx(3, abs=0.4)
    lower, upper = imputer.impute_interval(X)
    assert ((lower <= truth) & (truth <= upper)).to_numpy()[X.isna()].mean() > 0.85
    with pytest.warns(UserWarning, match="high <= low, but 100% of the rows"):
        quick_imputer(max_value={"high": "low"}, max_iter=1).fit(X)


def under_a_bound(kind):
    """Five visits of 400 subjects, in which `part` is close to `whole`, and never above it."""
    rng, subject = np.random.default_rng(0), np.arange(400).repeat(5)
    if kind == "counts":
        whole = rng.poisson(rng.gamma(6, 1.5, 400)[subject]) + 1.0
        part = rng.binomial(whole.astype(int), rng.beta(8, 1.5, 400)[subject]).astype(float)
    else:
        whole = np.exp(rng.normal(4, 0.8, 400)[subject] + rng.normal(0, 0.25, 2000))
        part = whole * rng.beta(5, 1, 2000)
    return pd.DataFrame({"whole": whole, "part": part}), subject


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["counts", "skewed"])
@pytest.mark.parametrize("repeated", [False, True])
def test_a_column_bound_neither_repels_draws_nor_narrows_intervals(kind, repeated):
    truth, subject = under_a_bound(kind)
    X, imputer = hide(truth, 0.25), PartialVAEImputer(max_value={"part": "whole"}, random_state=0)
    gaps = X.isna()
    if repeated:
        X, imputer = X.assign(id=subject), skeddi.LongitudinalImputer(imputer, subject="id")
    one = gaps.sum(axis=1) == 1
    drawn = pd.concat(table[one] for table in imputer.fit(X).sample(X, 4, random_state=0))
    found, real = (table["whole"] - table["part"] for table in (drawn, truth[one]))
    assert found.min() >= 0
    assert found.mean() == pytest.approx(real.mean(), rel=0.2)
    assert (found == 0).mean() == pytest.approx((real == 0).mean(), abs=0.08)

    def coverage(model):
        lower, upper = (end[truth.columns] for end in model.impute_interval(X))
        return ((lower <= truth) & (truth <= upper)).to_numpy()[gaps].mean()

    free = clone(imputer).set_params(**{"imputer__" * repeated + "max_value": None}).fit(X)
    assert 0.87 < coverage(imputer) == pytest.approx(coverage(free), abs=0.01)


def stays(n=400):
    rng = np.random.default_rng(0)
    admitted = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D")
    days = pd.to_timedelta(rng.integers(1, 11, n), "D")
    return pd.DataFrame(
        {"admitted": admitted, "discharged": admitted + days, "age": rng.normal(60, 9, n)}
    )


@pytest.mark.parametrize(
    "bound", [{"min_value": {"discharged": "admitted"}}, {"max_value": {"admitted": "discharged"}}]
)
def test_a_bound_may_name_a_column(bound):
    X = hide(stays(), 0.3)
    imputer = quick_imputer(**bound).fit(X)
    for filled in (imputer.transform(X), *imputer.sample(X, 3, random_state=0)):
        days = (filled["discharged"] - filled["admitted"]).dt.days
        assert days.min() >= 0 and days.median() < 10
    known = X["admitted"].notna()
    assert (imputer.impute_interval(X, 0.999)[0]["discharged"] >= X["admitted"])[known].all()


def movers(n=600, seed=0):
    rng = np.random.default_rng(seed)
    moved, age = rng.random(n) < 0.4, rng.integers(20, 80, n)
    X = pd.DataFrame(
        {"age": age, "moved": np.where(moved, "yes", "no"), "noise": rng.normal(size=n)}
    )
    X["age_at_move"] = pd.Series((age * rng.random(n)).round()).where(moved).astype("Int64")
    X["reason"] = pd.Series(rng.choice(["work", "family"], n)).where(moved)
    X["commute"] = pd.Series(rng.gamma(3, 9, n)).where(X["reason"] == "work")
    return X


NESTED = MOVED | {"reason": {"moved": "yes"}, "commute": {"reason": ["work"]}}


@pytest.mark.parametrize("make", [quick_imputer, slowly(quick_bayesian)])
def test_a_column_stays_blank_where_it_does_not_apply(make):
    X = hide(movers(), 0.3)
    imputer = make(applies_if=NESTED, max_value={"age_at_move": "age"}).fit(X)
    estimates = imputer.transform(X)
    for filled in (estimates, *imputer.sample(X, 3, random_state=0)):
        assert (filled.dtypes == X.dtypes).all()
        assert (filled["age_at_move"].notna() == (filled["moved"] == "yes")).all()
        assert (filled["reason"].notna() == (filled["moved"] == "yes")).all()
        assert (filled["commute"].notna() == (filled["reason"] == "work")).all()
        assert (filled["age_at_move"] <= filled["age"]).all()
    for end in imputer.impute_interval(X):
        assert (end["commute"].notna() == estimates["commute"].notna()).all()


@pytest.mark.parametrize("skips_what_follows", [False, True])
def test_a_blank_is_evidence_only_as_far_as_the_rows_show(skips_what_follows):
    X = movers(2000)[["age", "moved", "age_at_move"]]
    truth, gaps = (X["moved"] == "yes"), np.arange(len(X)) % 3 == 0
    X.loc[gaps, ["moved", "age_at_move"][: 1 + skips_what_follows]] = None
    drawn = quick_imputer(applies_if=MOVED, max_iter=4).fit(X).sample(X, 3, random_state=0)
    share = np.mean([(table["moved"] == "yes")[gaps] for table in drawn])
    assert share == pytest.approx(truth[gaps].mean(), abs=0.05)


def test_a_term_that_does_not_apply_counts_as_zero_where_the_rows_say_so():
    X = numbers(400)[["x", "y"]].assign(works=np.arange(400) % 2 == 0)
    X = X.assign(x=X["x"].where(X["works"]), total=X["x"] * X["works"] + X["y"])
    X = hide(X.astype({"works": "boolean"}), 0.2)
    imputer = quick_imputer(applies_if={"x": {"works": [True]}}).fit(X)
    for filled in (imputer.transform(X), *imputer.sample(X, random_state=0)):
        np.testing.assert_allclose(filled["x"].fillna(0) + filled["y"], filled["total"])


def test_a_condition_is_not_drawn_where_its_column_has_no_possible_value():
    bounds = {"min_value": {"age_at_move": 25}, "max_value": {"age_at_move": "age"}}
    X = movers()[["age", "moved", "age_at_move"]].astype({"age": float})
    imputer = quick_imputer(applies_if=MOVED, **bounds).fit(hide(X, 0.4))
    drawn = imputer.sample(X[:50].assign(age=22.0, moved=None, age_at_move=None), random_state=0)
    assert set(drawn[0]["moved"]) == {"no"}


def test_skipped_columns_are_refused_with_their_nested_conditions():
    with pytest.raises(ValueError, match=r"'age_at_move': {'moved': \['yes'\]}") as caught:
        quick_imputer(max_iter=1).fit(hide(movers(), 0.1))
    assert "'reason': ['work']" in str(caught.value)
    with warnings.catch_warnings(action="error"):
        quick_imputer(max_iter=1, applies_if=NESTED).fit(hide(movers(), 0.1))


@pytest.fixture(scope="module")
def selector():
    X = movers()
    y = (X["age_at_move"].fillna(30) > 25) ^ (X["noise"] > 1.5)
    return quick_selector(imputer=quick_imputer(applies_if=NESTED)).fit(X, y.astype(bool))


def test_the_selector_never_asks_what_does_not_apply(selector):
    X, asked = movers(80, 1), []

    def oracle(rows, features):
        asked.append(X.loc[rows, features])
        return asked[-1]

    selector.acquire(X.mask(np.ones(X.shape, bool)), oracle)
    assert all(part.notna().all(axis=None) for part in asked)
    assert sum(part.size for part in asked) == X.notna().sum(axis=None).sum()
    pd.testing.assert_frame_equal(selector.transform(X), X)
    interview = selector.interview({"moved": "no"})
    assert set(interview.candidates()["barred"].dropna().items()) == {
        (name, "not applicable") for name in NESTED
    }
    assert selector.interview().candidates()["barred"]["age_at_move"] == "requires moved"
    assert (
        selector.interview(skipped=["moved"]).candidates()["barred"]["reason"] == "requires moved"
    )
    gains = selector.information_gain(
        X[:1].assign(moved="no", age_at_move=None, reason=None, commute=None)
    )
    assert not gains.any()
    with pytest.raises(ValueError, match="List that in known_features too"):
        quick_selector(imputer=quick_imputer(applies_if=NESTED), known_features="reason").fit(
            X, X["age"] > 50
        )


def test_nor_does_its_flowchart(selector):
    X = movers()
    y = (X["age_at_move"].fillna(30) > 25).astype(bool)
    chart = skeddi.Flowchart(FrozenEstimator(selector), max_leaves=8).fit(X, y)
    assert "age_at_move" in chart.to_text()
    for _, row in X[:40].iterrows():
        interview = chart.interview()
        while question := interview.ask():
            interview.tell(question.name, row[question.name])  # refuses a blank


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"applies_if": {"age_at_mov": {"moved": ["yes"]}}},
            "'age_at_mov'.*Did you mean 'age_at_move'",
        ),
        ({"applies_if": {"reason": {"move": ["yes"]}}}, "'move'.*Did you mean 'moved'"),
        ({"applies_if": {"reason": {"moved": ["Yes"]}}}, "'Yes'.*Did you mean 'yes'"),
        ({"applies_if": {"reason": {"age": [7]}}}, "7, which is not a value of 'age'"),
        ({"applies_if": {"reason": {"moved": []}}}, "never apply"),
        ({"applies_if": {"reason": "moved"}}, "must be a dict like"),
        (
            {"applies_if": {"reason": {"moved": "yes"}, "moved": {"reason": "work"}}},
            "cycle.*'reason'",
        ),
        ({"min_value": {"age": "agee"}}, "'agee'.*Did you mean 'age'"),
        ({"min_value": {"age": "moved"}}, "compares 'moved' with 'age'"),
        ({"min_value": {"age": "noise", "noise": "age"}}, "circle.*'noise'"),
        (
            {"min_value": {"age": "noise", "noise": 5}, "max_value": {"age": 4}},
            "'noise' is above the max_value of 'age'",
        ),
    ],
)
def test_contradictory_rules_are_refused(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        PartialVAEImputer(**params).fit(movers(60))
