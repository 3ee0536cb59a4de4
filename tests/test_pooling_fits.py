"""What `pool` reads from each family of statsmodels' results."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.miscmodels.ordinal_model import OrderedModel

from skeddi import pool


def completed(draw, n_rows=120):
    """The tables share everything but a third of x."""
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, n_rows))
    group = np.arange(n_rows) % 12
    table = pd.DataFrame({"x": x, "z": z, "group": group})
    table["y"] = 5 * x + 2 * group + 4 * noise
    table["time"] = rng.exponential(np.exp(-x))
    table["count"] = rng.negative_binomial(2, 0.4, n_rows)
    table["k"] = np.digitize(x + rng.logistic(size=n_rows), [-0.7, 0.7])
    table["high"] = 1 * (table["k"] == 2)
    table.loc[::3, "x"] += np.random.default_rng(draw).normal(0, 0.3, len(table[::3]))
    return table


TABLES = [completed(draw) for draw in (1, 2, 3)]


def design(table, terms):
    return sm.add_constant(table[terms.split(" + ")])


def clustered(fit, table):
    return fit.get_robustcov_results("cluster", groups=table["group"])


GAMMA = sm.families.Gamma(sm.families.links.Log())
# How to fit each family, and its degrees of freedom without gaps.
FAMILIES = {
    "ols": (lambda t, terms: smf.ols(f"y ~ {terms}", t).fit(), 117),
    "wls": (lambda t, terms: smf.wls(f"y ~ {terms}", t, weights=t["group"] + 1).fit(), 117),
    "hc3": (lambda t, terms: smf.ols(f"y ~ {terms}", t).fit(cov_type="HC3"), 117),
    "robust": (lambda t, terms: smf.ols(f"y ~ {terms}", t).fit().get_robustcov_results(), 117),
    "cluster": (lambda t, terms: clustered(sm.OLS(t["y"], design(t, terms)).fit(), t), 11),
    "quantile": (lambda t, terms: smf.quantreg(f"y ~ {terms}", t).fit(), 117),
    "rlm": (lambda t, terms: smf.rlm(f"y ~ {terms}", t).fit(), 117),
    "gaussian": (lambda t, terms: smf.glm(f"y ~ {terms}", t).fit(), 117),
    "gamma": (lambda t, terms: smf.glm(f"time ~ {terms}", t, family=GAMMA).fit(), 117),
    "logit": (lambda t, terms: smf.logit(f"high ~ {terms}", t).fit(disp=0), np.inf),
    "negative binomial": (
        lambda t, terms: smf.negativebinomial(f"count ~ {terms}", t).fit(disp=0),
        np.inf,
    ),
    "ordered": (
        lambda t, terms: OrderedModel(t["k"], t[terms.split(" + ")]).fit(method="newton", disp=0),
        np.inf,
    ),
    "gee": (lambda t, terms: smf.gee(f"y ~ {terms}", "group", t).fit(), np.inf),
    "cox": (lambda t, terms: smf.phreg(f"time ~ {terms}", t).fit(), np.inf),
    "cox on a frame": (lambda t, terms: sm.PHReg(t["time"], t[terms.split(" + ")]).fit(), np.inf),
    "mixed": (lambda t, terms: smf.mixedlm(f"y ~ {terms}", t, groups="group").fit(), np.inf),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_term_is_found_by_its_name_and_has_the_fit_s_degrees_of_freedom(family):
    fit, dof = FAMILIES[family]
    fits = [fit(t, terms) for t, terms in zip(TABLES, ["x + z", "z + x", "x + z"], strict=True)]
    at = [f.model.exog_names.index("x") for f in fits]
    slopes = [np.asarray(f.params)[j] for f, j in zip(fits, at, strict=True)]
    variances = [np.asarray(f.bse)[j] ** 2 for f, j in zip(fits, at, strict=True)]
    expected = pool(slopes, variances, dof_complete=dof).to_frame().iloc[0]
    pooled = pool(fits)
    np.testing.assert_allclose(pooled.to_frame().loc["x"], expected, rtol=1e-6)
    assert pooled.wald_test("x").statistic == pytest.approx(
        (expected["estimate"] / expected["std_error"]) ** 2
    )


def test_cox_models_of_different_terms_are_refused():
    with pytest.raises(ValueError, match="only table 0 has 'x' and only table 1 has 'z'"):
        pool([smf.phreg(f"time ~ {term}", TABLES[0]).fit() for term in "xz"])


def test_fits_on_arrays_give_arrays_and_match_their_constants():
    def fit(table, prepend=True):
        columns = sm.add_constant(table[["x", "z"]].to_numpy(), prepend=prepend)
        return sm.OLS(table["y"].to_numpy(), columns).fit()

    expected = pool([smf.ols("y ~ x + z", table).fit() for table in TABLES])
    pooled = pool(map(fit, TABLES))
    assert isinstance(pooled.lower, np.ndarray)
    np.testing.assert_allclose(pooled.lower, expected.lower)
    np.testing.assert_allclose(pool(map(fit, TABLES, [True, False, True])).lower, expected.lower)


def test_least_squares_on_ten_rows_is_no_narrower_than_without_gaps():
    table = TABLES[0][:10]
    whole = smf.ols("y ~ x", table).fit()
    fits = [smf.ols("y ~ x", table.assign(y=table["y"] + d * table["x"])).fit() for d in (0, 1e-6)]
    pooled = pool(fits)
    assert pooled.dof["x"] == pytest.approx(8 * 9 / 11)  # Barnard and Rubin, as lambda goes to 0
    assert (pooled.lower < whole.conf_int()[0]).all()
    assert pool(fits, dof_complete=np.inf).dof["x"] > 1e6
    assert pool(fits, dof_complete=97).dof["x"] == pytest.approx(97 * 98 / 100)


@pytest.mark.parametrize("convert", [lambda values: values, np.asarray])
def test_a_mixed_model_gives_its_fixed_effects_whatever_its_variances(convert):
    fits = [
        sm.MixedLM(convert(t["y"]), convert(design(t, "x")), convert(t["group"])).fit()
        for t in TABLES
    ]
    covariance = fits[1].cov_params() * np.array([1, 1, -1])  # as when a variance ends near 0
    fits[1].cov_params = lambda: covariance
    pooled = pool(fits)
    np.testing.assert_allclose(pooled.estimate, np.mean([f.fe_params for f in fits], axis=0))
    np.testing.assert_allclose(pooled.within, np.mean([f.bse_fe**2 for f in fits], axis=0))


def multinomial(first_outcome=0, formula="k ~ x + z"):
    tables = [table.assign(k=table["k"] + first_outcome) for table in TABLES]
    return pool([smf.mnlogit(formula, table).fit(disp=0) for table in tables])


def test_a_pair_names_an_outcome_by_its_value():
    pooled = multinomial()
    row = pooled.to_frame().loc[("2", "x")]
    for names in [(2, "x"), (2.0, "x"), (np.int64(2), "x"), ("2", "x"), [(2, "x")]]:
        test = pooled.wald_test(names)
        assert test.n_terms == 1
        assert test.statistic == pytest.approx((row["estimate"] / row["std_error"]) ** 2)
    assert pooled.wald_test(((2, "x"), (2, "z"))) == pooled.wald_test([4, 5])
    assert pooled.wald_test(("x", "z")) == pooled.wald_test([1, 4, 2, 5])
    assert multinomial(1).wald_test((2, "x")) == pooled.wald_test(("1", "x"))


def test_a_pair_can_name_a_factor():
    pooled = multinomial(formula="k ~ x + C(group % 3)")
    levels = [("2", f"C(group % 3)[T.{level}]") for level in (1, 2)]
    assert pooled.wald_test((2, "C(group % 3)")) == pooled.wald_test(levels)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ((1, "x"), r"Give \('1', 'x'\) or \('2', 'x'\)"),
        ((0, "x"), "not a pair"),
        ((3, "x"), "not a pair"),
        ((2, 1), "not a pair"),
        ((2, "w"), "not a pair"),
        ([2, "x"], "a position or an outcome"),
    ],
)
def test_a_pair_that_is_absent_or_ambiguous_is_refused(names, message):
    with pytest.raises(ValueError, match=message):
        multinomial().wald_test(names)


def test_a_pair_outside_a_table_without_labels_is_not_two_positions():
    arrays = [(t["k"].to_numpy(), design(t, "x + z").to_numpy()) for t in TABLES]
    pooled = pool([sm.MNLogit(*pair).fit(disp=0) for pair in arrays])
    assert pooled.wald_test((1, 1)) == pooled.wald_test(4)
    with pytest.raises(ValueError, match="not a pair"):
        pooled.wald_test((2, 1))
