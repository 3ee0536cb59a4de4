"""Rubin's rules and the joint test, against a calculation by hand and against R's mice."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

from skeddi import PooledEstimate, pool

ESTIMATES, VARIANCES = [1.0, 1.2, 0.8, 1.4, 0.6], [0.25, 0.3, 0.2, 0.28, 0.22]


def test_a_worked_example():
    # within 0.25, between 0.1, total 0.25 + 1.2 * 0.1 = 0.37, and lambda = 12 / 37.
    large, small = pool(ESTIMATES, VARIANCES), pool(ESTIMATES, VARIANCES, dof_complete=20)
    assert (large.estimate, large.within, large.between) == pytest.approx((1, 0.25, 0.1))
    assert (large.variance, large.std_error) == pytest.approx((0.37, 0.608276))
    assert large.dof == pytest.approx(38.02778)  # 4 / lambda ** 2
    assert large.fraction_missing == pytest.approx((0.48 + 2 / 41.02778) / 1.48)
    assert small.dof == pytest.approx(1 / (1 / 38.02778 + 1 / 12.33843))  # 21 / 23 * 20 * 25 / 37
    expected = stats.t.interval(0.95, small.dof, 1, 0.37**0.5)
    assert (small.lower, small.upper) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:The estimates are the same")
def test_without_gaps_it_is_the_usual_interval():
    pooled = pool([2, 2, 2], [4, 4, 4], coverage=0.9)
    assert (pooled.dof, pooled.fraction_missing) == (np.inf, 0)
    assert pooled.upper == pytest.approx(2 + 2 * 1.644854)


def test_several_parameters_by_position_by_label_or_with_covariances():
    q, u = np.c_[ESTIMATES, np.arange(5)], np.c_[VARIANCES, np.ones(5)]
    expected = [pool(q[:, j], u[:, j]).lower for j in range(2)]
    np.testing.assert_allclose(pool(q, u).lower, expected)
    np.testing.assert_allclose(
        pool(q, [np.diag(row) + 0.1 * np.eye(2)[::-1] for row in u]).lower, expected
    )
    labelled = pool(
        [pd.Series(row, ["a", "b"]) for row in q], [pd.Series(row, ["a", "b"])[::-1] for row in u]
    )
    assert labelled.lower.to_dict() == pytest.approx(dict(zip("ab", expected, strict=True)))


@pytest.mark.parametrize(
    ("estimates", "variances", "message"),
    [
        ([1], [1], "at least 2"),
        ([1, 2], [1, 1, 1], "must match"),
        ([1, np.nan], [1, 1], "estimates holds NaN"),
        ([1, 2], [1, -1], "negative"),
    ],
)
def test_bad_input_is_refused(estimates, variances, message):
    with pytest.raises(ValueError, match=message):
        pool(estimates, variances)


@pytest.mark.filterwarnings("ignore:The estimates are the same")
def test_equal_estimates_without_variance_pool_to_a_point():
    pooled = pool([0.7] * 20, [0.0] * 20, dof_complete=200)
    assert (pooled.lower, pooled.upper) == pytest.approx((0.7, 0.7))


def completed(d):
    """A table from formulas alone, so that R makes the same one."""
    i = np.arange(1, 61)
    x = np.sin(i) + (i % 3 == 0) * np.cos(d * i**2)
    z = np.cos(2 * i) + (i % 4 == 0) * np.sin(d * i)
    y = 0.5 * np.sin(i) + 0.3 * np.cos(2 * i) + np.sin(i**2)
    k = np.array(list("abc"))[np.digitize(y + np.cos(i**3), [-0.4, 0.5])]
    return pd.DataFrame({"x": x, "z": z, "y": y, "high": 1.0 * (y > 0), "k": k, "group": i % 6})


def multinomial(table, columns=("x",), convert=lambda values: values):
    design = sm.add_constant(table[list(columns)])
    return sm.MNLogit(convert(table["k"]), convert(design)).fit(disp=0)


TABLES = [completed(d) for d in range(1, 6)]
OLS = [smf.ols("y ~ x + z", table).fit() for table in TABLES]
MULTINOMIAL = [multinomial(table) for table in TABLES]

# summary(pool(as.mira(fits)), "all", conf.int = TRUE) in mice 3.19.0, for lm, glm and multinom.
MICE_COLUMNS = ["estimate", "std_error", "dof", "p_value", "lower", "fraction_missing"]
MICE_OLS = [
    [-0.03875192, 0.0929218, 45.32617, 0.6786193, -0.2258689, 0.1289934],
    [0.395386, 0.1101516, 52.36307, 0.000729869, 0.1743871, 0.06944541],
    [-0.05216591, 0.1232851, 38.44586, 0.6745563, -0.3016485, 0.1815737],
]
MICE_LOGISTIC = [
    [-0.09260888, 0.2749422, 52.78816, 0.7375803, -0.6441247, 0.06501343],
    [0.6279486, 0.3563703, 48.3019, 0.08438547, -0.08846621, 0.1056232],
    [-0.4549208, 0.3701297, 46.7345, 0.2251927, -1.199637, 0.118092],
]
MICE_MULTINOMIAL = [
    [-0.07551088, 0.3182731, 53.4911, 0.8133677, -0.713749, 0.04502086],
    [0.4903087, 0.4393276, 30.59077, 0.2730938, -0.4061919, 0.2445816],
    [-0.2093333, 0.3362494, 51.56161, 0.5363216, -0.8842038, 0.06864609],
    [0.6160375, 0.4659385, 26.90351, 0.1972519, -0.3401498, 0.281116],
]


@pytest.mark.parametrize(
    ("fit", "dof", "expected"),
    [
        (lambda t: smf.ols("y ~ x + z", t).fit(), 57, MICE_OLS),
        (lambda t: smf.logit("high ~ x + z", t).fit(disp=0), 57, MICE_LOGISTIC),
        (
            lambda t: smf.glm("high ~ x + z", t, family=sm.families.Binomial()).fit(),
            57,
            MICE_LOGISTIC,
        ),
        (multinomial, 56, MICE_MULTINOMIAL),
        (lambda t: multinomial(t, convert=np.asarray), 56, MICE_MULTINOMIAL),
    ],
)
def test_fits_pool_as_in_mice(fit, dof, expected):
    pooled = pool((fit(table) for table in TABLES), dof_complete=dof)
    np.testing.assert_allclose(pooled.to_frame()[MICE_COLUMNS], expected, rtol=1e-5)


# mice's D1. It gives NaN for dfcom = Inf, so the last three are from mitml 0.4.5, which it calls.
@pytest.mark.parametrize(
    ("names", "n_draws", "dof", "expected"),
    [
        (["x", "z"], 5, 57, (6.17172, 45.10023, 0.004273736)),
        ([2, "x"], 5, 20, (6.17172, 16.30907, 0.01009979)),
        (("x", "z"), 5, np.inf, (6.17172, 297.1554, 0.002364993)),
        (np.array([1, 2]), 3, np.inf, (6.27345, 215.1303, 0.002248877)),
        ("z", 5, np.inf, (0.179041, 203.856, 0.6726447)),
    ],
)
def test_the_joint_test_is_mice_s(names, n_draws, dof, expected):
    test = pool(OLS[:n_draws], dof_complete=dof).wald_test(names)
    assert (test.statistic, test.dof, test.p_value) == pytest.approx(expected, rel=1e-5)


def test_the_joint_test_where_reiter_s_formula_has_no_answer():
    for n_draws in (2, 3, 5):
        pooled = pool(OLS[:n_draws], dof_complete=57)
        test = pooled.wald_test("x")
        assert (test.dof, test.p_value) == pytest.approx((pooled.dof["x"], pooled.p_value["x"]))
    for n_draws, dof in [(2, 57), (3, 57), (5, 1), (5, 5), (5, 7)]:
        assert 0 < pool(OLS[:n_draws], dof_complete=dof).wald_test(["x", "z"]).dof < dof


@pytest.mark.filterwarnings("ignore:The estimates are the same")
def test_without_gaps_the_joint_test_is_the_usual_one():
    usual = OLS[0].wald_test("x = 0, z = 0", use_f=False, scalar=True)
    test = pool([OLS[0]] * 4, dof_complete=np.inf).wald_test(["x", "z"])
    assert test.dof == np.inf
    assert (2 * test.statistic, test.p_value) == pytest.approx((usual.statistic, usual.pvalue))


def test_the_joint_test_does_not_depend_on_units():
    fits = [smf.ols("y ~ x + z", t.assign(x=t["x"] * 1e8)).fit() for t in TABLES]
    assert pool(fits).wald_test(["x", "z"]).statistic == pytest.approx(6.17172, rel=1e-5)


def test_the_covariance_is_whole_or_says_what_is_unknown():
    covariance = pool(OLS).covariance
    assert covariance.loc["z"].to_dict() == pytest.approx(
        {"Intercept": -0.0007620428, "x": 0.0005254098, "z": 0.01519921}
    )
    diagonal = pool([f.params for f in OLS], [f.bse**2 for f in OLS])
    pd.testing.assert_frame_equal(diagonal.covariance, covariance.where(np.eye(3, dtype=bool)))
    assert diagonal.wald_test("x").p_value == pytest.approx(diagonal.p_value["x"])
    with pytest.raises(ValueError, match="given only variances"):
        diagonal.wald_test(["x", "z"])


def test_terms_are_matched_by_label():
    expected = pool(OLS)
    fits = [*OLS[:4], smf.ols("y ~ z + x", TABLES[4]).fit()]
    pd.testing.assert_frame_equal(pool(fits).covariance, expected.covariance)
    bare = pool([f.params for f in fits], [f.cov_params().to_numpy() for f in fits])
    pd.testing.assert_frame_equal(bare.covariance, expected.covariance)
    params = [f.params[["z", "x"]] for f in fits]
    some = pool(params, [f.cov_params() for f in fits], dof_complete=57)
    pd.testing.assert_frame_equal(some.to_frame(), expected.to_frame().loc[["z", "x"]])


def test_a_coefficient_table_in_every_form():
    fits = [multinomial(table, ["x", "z"]) for table in TABLES]
    expected, params = pool(fits), [f.params for f in fits]
    pd.testing.assert_frame_equal(expected.estimate, sum(params) / 5)
    assert expected.to_frame().loc[("c", "x"), "p_value"] == expected.p_value.loc["x", 1]
    assert list(expected.covariance) == list(fits[0].cov_params())
    for variances in (
        [f.cov_params() for f in fits],
        [f.cov_params().to_numpy() for f in fits],
        [f.bse**2 for f in fits],
        [f.bse.iloc[::-1, ::-1] ** 2 for f in fits],
        np.array([f.bse**2 for f in fits]),
    ):
        pd.testing.assert_frame_equal(pool(params, variances).lower, expected.lower)
    turned = TABLES[4].assign(k=pd.Categorical(TABLES[4]["k"], list("acb")))
    reordered = pool([*fits[:4], multinomial(turned, ["z", "x"])])
    pd.testing.assert_frame_equal(reordered.covariance, expected.covariance)
    test = expected.wald_test("x")
    assert test == expected.wald_test([("b", "x"), ("c", "x")]) == expected.wald_test([1, 4])
    assert expected.wald_test(("c", "x")) == expected.wald_test(4)


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
@pytest.mark.filterwarnings("ignore:The estimates are the same")
def test_a_table_whose_covariance_runs_row_by_row(convert):
    fit = sm.tsa.VAR(convert(TABLES[0][["x", "y"]])).fit(1)
    np.testing.assert_allclose(pool([fit, fit]).std_error, fit.bse)


def test_a_mixed_model():
    tables = [table.assign(y=table["y"] + table["group"]) for table in TABLES[:2]]
    fits = [smf.mixedlm("y ~ x", table, groups="group").fit() for table in tables]
    fixed = pool([f.fe_params for f in fits], [f.cov_params() for f in fits])
    pd.testing.assert_frame_equal(pool(tuple(fits)).to_frame(), fixed.to_frame())


PARAMS, COVARIANCE = OLS[0].params, OLS[0].cov_params()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[OLS[0], smf.ols("y ~ x + high", TABLES[1]).fit()]], "0 has 'z' and only .*1 has 'high'"),
        (
            [[MULTINOMIAL[0], multinomial(TABLES[1].replace({"k": {"c": "d"}}))]],
            r"only table 1 has \('d', 'const'\)",
        ),
        ([[PARAMS.rename({"z": "x"})] * 2, np.ones((2, 3))], "estimates repeats 'x'"),
        ([[PARAMS[:2]] * 2, [COVARIANCE.rename({"z": "x"})] * 2], "variances repeats 'x'"),
        ([[PARAMS] * 2, [COVARIANCE, COVARIANCE[:2]]], "table 1 lacks 'z'"),
        ([[PARAMS] * 2, [COVARIANCE, OLS[0].bse]], "mixes covariance matrices"),
        ([[PARAMS, PARAMS.mask(PARAMS > 0)], [COVARIANCE] * 2], "NaN.* table 1, at 'x'"),
        ([[[1, 2], [1]], [[1, 1], [1]]], r"table 1 has shape \(1,\)"),
        ([[PARAMS] * 2], "Without variances.* Series"),
        ([[fit.model for fit in OLS]], r"fit\(\) returns"),
        ([OLS, [COVARIANCE] * 5], "Leave variances out"),
        ([OLS[0]], "at least 2"),
        ([["a", "b"], [1, 1]], "not numeric"),
        ([[PARAMS, PARAMS.astype(str) + "*"], [COVARIANCE] * 2], "table 1 is not numeric"),
    ],
)
def test_analyses_that_do_not_go_together_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        pool(*arguments)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["x", "intercept"], "not a term. Did you mean 'Intercept'"),
        (["x", 1], "repeats 'x'"),
        ([3], "from 0 to 2"),
        ([], "empty"),
        ([False, True, True], "names or positions"),
        (np.eye(3), "names or positions"),
    ],
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message):
        pool(OLS).wald_test(names)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [([[1, 2], [2, 4]], "singular"), ([[1, 0], [0, 0]], "singular"), ([[1, 1], [0, 1]], "symm")],
)
def test_a_covariance_that_allows_no_test_is_refused(covariance, message):
    with pytest.raises(ValueError, match=message):
        pool([[1, 2], [2, 1]], [covariance] * 2).wald_test([0, 1])


def test_the_repr_is_short():
    assert repr(pool(ESTIMATES, VARIANCES)) == (
        "PooledEstimate(estimate=1, std_error=0.6083, lower=-0.2314, upper=2.231, p_value=0.1084)"
    )
    assert "Intercept" in repr(pool(OLS))
    assert len(repr(pool(np.eye(3, 50_000), np.ones((3, 50_000))))) < 1000


def test_the_result_is_still_a_dataclass_of_nine_fields():
    pooled = pool(OLS)
    assert pd.DataFrame(vars(pooled)).shape == (3, 9)
    assert pickle.loads(pickle.dumps(pooled)).wald_test([1, 2]) == pooled.wald_test([1, 2])
    rebuilt = PooledEstimate(*dataclasses.astuple(pooled))
    pd.testing.assert_frame_equal(rebuilt.to_frame(), pooled.to_frame())
    with pytest.raises(ValueError, match="Call pool again"):
        rebuilt.wald_test([1, 2])
    with pytest.raises(dataclasses.FrozenInstanceError):
        pooled.estimate = 0


def test_a_pickle_of_the_first_release_opens():
    stored = pickle.loads(
        b"ccopy_reg\n_reconstructor\n(cskeddi\nPooledEstimate\nc__builtin__\nobject\nNtR(d"
        b"Vestimate\nF2.0\nsVstd_error\nF1.5275252316519465\nsVvariance\nF2.333333333333333\ns"
        b"Vwithin\nF1.0\nsVbetween\nF1.0\nsVdof\nF6.124999999999998\ns"
        b"Vlower\nF-1.7193067603900425\nsVupper\nF5.719306760390042\ns"
        b"Vfraction_missing\nF0.665362035225049\nsb."
    )
    fresh = pool([1, 2, 3], [1, 1, 1])
    pd.testing.assert_frame_equal(stored.to_frame(), fresh.to_frame())
    assert repr(stored) == repr(fresh)


def test_a_factors_name_stands_for_its_levels_and_not_for_their_interactions():
    terms = ["x", "C(g)[T.b]", "C(g)[T.c]", "C(g)[T.b]:h[T.1]"]
    estimates = [pd.Series(row, terms) for row in np.random.default_rng(0).normal(size=(5, 4))]
    pooled = pool(estimates, [np.eye(4)] * 5)
    assert pooled.wald_test("C(g)") == pooled.wald_test(terms[1:3])


def test_tables_that_do_not_differ_are_announced():
    with pytest.warns(UserWarning, match="same in every table.*`sample`"):
        pool([1.5] * 3, [1.0] * 3)
