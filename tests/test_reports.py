"""The figures of the reports against other libraries', and the pages."""

import re
import shutil
import warnings

import lxml.html
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy.special import logit
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from statsmodels.stats.proportion import proportion_confint

import skeddi
from skeddi import DecisionCurveDisplay, Flowchart, RuleOut, acquisition_report, write_report
from skeddi._reports import page, statistics
from tests.helpers import (
    clinic,
    correlated,
    hide,
    hide_measures,
    quick_imputer,
    quick_selector,
    slowly,
    ward,
)

HOSTILE = "<img src=x onerror=alert(1)> & $x^$ {{7*7}}"


def patients(n_rows, seed):
    X, y = clinic(n_rows, seed)
    kept = ((y == "well") | (X.index % 2 == 0)) & (X["age"] > 17)
    return X[kept].rename(columns={"lactate": HOSTILE}), y[kept]


X, Y = patients(500, 0)
NEW, TRUTH = patients(400, 1)
ILL = (TRUTH == "ill").to_numpy()


@pytest.fixture(scope="module")
def models():
    selector = quick_selector(budget=2).fit(X, Y)
    chart = Flowchart(FrozenEstimator(selector), max_leaves=6).fit(X, Y)
    rule = RuleOut(FrozenEstimator(chart), sensitivity=0.8).fit(*patients(600, 2))
    return {"selector": selector, "chart": chart, "rule": rule}


@pytest.fixture(params=["selector", "chart", "rule"])
def model(request, models):
    return models[request.param]


def axes():
    return Figure().subplots()


@pytest.mark.parametrize("weighted", [False, True])
def test_the_figures_are_scikit_learns_and_statsmodels(model, weighted):
    weights = np.random.default_rng(0).uniform(0.2, 3, len(NEW)) if weighted else np.ones(len(NEW))
    report = acquisition_report(model, NEW, TRUTH, sample_weight=weights if weighted else None)
    flagged = model.predict(NEW) == "ill"
    risk = model.predict_proba(NEW)[:, 0]
    given = {"sample_weight": weights}
    design = sm.add_constant(logit(risk))
    expected = {
        "score": metrics.accuracy_score(ILL, flagged, **given),
        "sensitivity": metrics.recall_score(ILL, flagged, **given),
        "specificity": metrics.recall_score(~ILL, ~flagged, **given),
        "ppv": metrics.precision_score(ILL, flagged, **given),
        "npv": metrics.precision_score(~ILL, ~flagged, **given),
        "auroc": metrics.roc_auc_score(ILL, risk, **given),
        "calibration_slope": sm.GLM(ILL, design, sm.families.Binomial(), var_weights=weights)
        .fit()
        .params[1],
        "observed_over_expected": weights @ ILL / (weights @ risk),
        "calibration": np.average(risk - ILL, weights=weights),
        "mean_cost": np.average(model.acquire(NEW).cost, weights=weights),
    }
    line = report.loc["all"]
    assert report.attrs["pos_label"] == "ill"
    assert line[list(expected)].tolist() == pytest.approx(list(expected.values()), rel=1e-5)
    for name in expected:
        assert line[f"{name}_lower"] - 1e-9 <= line[name] <= line[f"{name}_upper"] + 1e-9


def test_the_positive_class_stays_where_cases_were_collected_on_purpose(model):
    rows = np.r_[np.flatnonzero(ILL)[:40], np.flatnonzero(~ILL)[:38]]
    report = acquisition_report(model, NEW.iloc[rows], TRUTH.iloc[rows])
    found = (model.predict(NEW.iloc[rows[:40]]) == "ill").mean()
    assert report.attrs["pos_label"] == "ill"
    assert report.loc["all", "sensitivity"] == pytest.approx(found)


def test_the_intervals_are_the_textbooks(models):
    selector = models["selector"]
    line = acquisition_report(selector, NEW, TRUTH).loc["all"]
    n_found = (selector.predict(NEW)[ILL] == "ill").sum()
    exact = proportion_confint(n_found, ILL.sum(), method="beta")
    assert line[["sensitivity_lower", "sensitivity_upper"]].tolist() == pytest.approx(exact)
    design = sm.add_constant(logit(selector.predict_proba(NEW)[:, 0]))
    wald = sm.Logit(ILL, design).fit(disp=0).conf_int()[1]
    ends = line[["calibration_slope_lower", "calibration_slope_upper"]].tolist()
    assert ends == pytest.approx(wald, rel=0.15)
    perfect = statistics.proportion(np.ones(20, bool), np.full(20, 1000.0))
    assert perfect == pytest.approx((1, 0.025 ** (1 / 20), 1))


def test_a_share_of_all_weighted_rows_is_exactly_1():
    rng = np.random.default_rng(0)
    for _ in range(30):
        hits = rng.random(500) < 0.5
        share, _, upper = statistics.proportion(hits, rng.random(500) * hits)
        assert share == upper == 1


@pytest.mark.parametrize(("risks", "expected"), [([0.1, 0.9], np.inf), ([0.5, 0.5], np.nan)])
def test_a_slope_that_has_no_finite_estimate_says_so(risks, expected):
    slope = statistics.calibration_slope(np.array([False, True]), np.array(risks))
    np.testing.assert_equal(slope(np.ones(2)), expected)


def test_calibration_is_above_0_where_risks_are_too_high_whatever_is_decided(model):
    report = acquisition_report(model, NEW, TRUTH, sample_weight=np.where(ILL, 0.1, 1))
    assert report.loc["all", "calibration_lower"] > 0
    assert report.loc["all", "observed_over_expected_upper"] < 1


def test_a_group_of_one_class_has_the_figures_that_it_can_have(models):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report = acquisition_report(models["chart"], NEW, TRUTH, by=TRUTH)
    assert report.loc["ill", "sensitivity"] == report.loc["all", "sensitivity"]
    assert report.loc["ill", ["specificity", "auroc", "calibration_slope"]].isna().all()


def test_it_says_when_its_figures_depend_on_the_gaps(model):
    rows = hide(NEW, 0.3)
    with pytest.warns(UserWarning, match="hold only where the same tests are missing"):
        report = acquisition_report(model, rows, TRUTH)
    assert report.loc["all", "unavailable"] == np.mean(model.acquire(rows).n_unavailable > 0)


def test_a_protocol_is_found_in_a_pipeline(models):
    pipeline = make_pipeline(FunctionTransformer(), FrozenEstimator(models["rule"]))
    found = acquisition_report(pipeline, NEW, TRUTH)
    pd.testing.assert_frame_equal(found, acquisition_report(models["rule"], NEW, TRUTH))
    with pytest.raises(TypeError, match="Expected a selector, a flowchart or a RuleOut"):
        acquisition_report(quick_imputer(), NEW, TRUTH)


@pytest.mark.skipif(pd.__version__ == "2.2.2", reason="dcurves needs a later pandas")
def test_the_decision_curve_is_dcurves(model):
    import dcurves

    thresholds = [0.05, 0.2, 0.4]
    display = DecisionCurveDisplay.from_estimator(
        model, NEW, TRUTH, miss_cost=50, thresholds=thresholds, ax=axes()
    )
    harm = model.acquire(NEW).cost.mean() / 50
    columns = {"risk": model.predict_proba(NEW)[:, 0], "decision": model.predict(NEW) == "ill"}
    data = pd.DataFrame(columns | {"ill": ILL}, dtype=float)
    expected = dcurves.dca(data, "ill", list(columns), thresholds, dict.fromkeys(columns, harm))
    by_name = dict([*expected.groupby("model")["net_benefit"]])
    for line, name in zip(display.lines_, display.net_benefit, strict=True):
        np.testing.assert_allclose(line.get_ydata(), by_name[name])


def test_the_tests_are_charged_by_error_costs_or_it_says_that_they_are_not(models):
    selector = skeddi.recalibrated(models["selector"], X, Y)
    display = DecisionCurveDisplay.from_estimator(selector, NEW, TRUTH, ax=axes())
    assert display.test_harm is None
    assert "not charged" in display.ax_.get_ylabel()
    selector.set_params(error_costs={"ill": 80, "well": 20})
    display = DecisionCurveDisplay.from_estimator(selector, NEW, TRUTH, ax=axes())
    assert display.test_harm == pytest.approx(selector.acquire(NEW).cost.mean() / 80)


def read_page(path):
    """Its text, once it is seen to run nothing and to fetch nothing."""
    root = lxml.html.parse(path).getroot()
    assert not root.xpath("//script | //link | //iframe | //*[@onerror] | //*[@href]")
    assert all(source.startswith("data:image/svg+xml;") for source in root.xpath("//@src"))
    return " ".join(root.body.text_content().split()), root.xpath("//h2/text()")


@pytest.mark.parametrize("kind", ["rule", slowly("chart"), slowly("selector")])
def test_a_protocols_page_has_its_figures_and_users_text_stays_text(models, kind, tmp_path):
    model = models[kind]
    by = np.where(NEW["age"] < 50, HOSTILE, "older")
    write_report(tmp_path / "report.html", model, NEW, TRUTH, by=by)
    text, headings = read_page(tmp_path / "report.html")
    assert {"Performance", "Calibration and net benefit", "Subgroups", "Methods"} <= set(headings)
    assert ("Guarantee" in headings) == isinstance(model, RuleOut)
    assert text.count(HOSTILE) >= 2
    assert not re.search(r"\.[A-Z]", text.split("Methods")[1])  # sentences stand apart
    report = acquisition_report(model, NEW, TRUTH, by=by)
    for name in ("sensitivity", "npv_lower"):
        assert all(page.percent(value) in text for value in report[name])


@pytest.mark.slow
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_page_without_a_positive_class(task, tmp_path):
    target = "sodium" if task == "regression" else "ward"
    selector = quick_selector(task=task, budget=2).fit(X.drop(columns=target), X[target])
    write_report(tmp_path / "report.html", selector, NEW.drop(columns=target), NEW[target])
    text, headings = read_page(tmp_path / "report.html")
    assert headings == ["The protocol", "Performance", "Methods"]
    assert ("R²" if task == "regression" else "Accuracy") in text


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rows", "visits"])
def test_an_imputers_page(kind, tmp_path):
    table = hide(X)
    imputer = quick_imputer()
    if kind == "visits":
        table = hide_measures(ward()).rename(columns={"kg": HOSTILE})
        imputer = skeddi.LongitudinalImputer(imputer, subject="id", time="week")
    write_report(tmp_path / "report.html", imputer.fit(table), table, by="fever")
    text, headings = read_page(tmp_path / "report.html")
    assert len(headings) == 4
    assert (
        f"{HOSTILE}{table[HOSTILE].isna().sum()}{page.percent(table[HOSTILE].isna().mean())}"
        in text
    )
    assert page.percent(imputer.column_scores_.loc[HOSTILE, "skill"]) in text
    assert imputer.column_readings_["fever"] in text


@pytest.mark.slow
def test_an_imputers_methods_count_no_gaps_in_a_column_that_is_not_imputed(tmp_path):
    table = pd.DataFrame(correlated(60, 2), columns=["a", "b"])
    table.loc[:4, "a"] = np.nan
    table["Comments"] = ["late"] * 3 + ["ill"] * 3 + [None] * 54
    write_report(tmp_path / "report.html", quick_imputer().fit(table), table)
    text = read_page(tmp_path / "report.html")[0]
    assert "Of 60 rows, 5 had a missing value in at least one of 2 variables" in text


def test_a_failed_report_leaves_the_earlier_one(models, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ValueError, match="needs y"):
        write_report(path, models["chart"], NEW)
    with pytest.raises(TypeError, match="the path first"):
        write_report(models["chart"], path, NEW, TRUTH)
    assert path.read_text() == "earlier"


@pytest.mark.slow
def test_a_page_fits_a_phone_and_asks_for_nothing(models, tmp_path):
    from playwright.sync_api import sync_playwright

    write_report(path := tmp_path / "report.html", models["rule"], NEW, TRUTH, by="ward")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 375, "height": 700})
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        assert tab.evaluate("[...document.images].map(i => i.naturalWidth > 0)")[-2:] == [True] * 2
        assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_a_share_is_never_rounded_to_certainty():
    shares = [0, 0.00004, 0.953, 0.99996, 1]
    assert [page.percent(p) for p in shares] == ["0%", "0.004%", "95.3%", "99.996%", "100%"]


def _fits(fit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    time = rng.exponential(np.exp(-x))
    tables = (pd.DataFrame({"x": x + 0.1 * rng.normal(size=200), "t": time}) for _ in range(3))
    return [fit(table.assign(y=1 * (time < 1))) for table in tables]


BINOMIAL = sm.families.Binomial
PROBIT = sm.families.links.Probit()


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (lambda table: smf.logit("y ~ x", table).fit(disp=0), "odds_ratio"),
        (lambda table: smf.glm("y ~ x", table, family=BINOMIAL()).fit(), "odds_ratio"),
        (lambda table: smf.phreg("t ~ x", table).fit(), "hazard_ratio"),
        (lambda table: smf.glm("y ~ x", table, family=BINOMIAL(PROBIT)).fit(), "ratio"),
        (lambda table: smf.ols("y ~ x", table).fit(), "ratio"),
    ],
)
def test_pooled_fits_have_the_ratio_that_their_model_has(fit, name):
    pooled = skeddi.pool(_fits(fit))
    table = pooled.to_frame(exponentiate=True)
    ratios = table[[name, f"{name}_lower", f"{name}_upper"]]
    np.testing.assert_allclose(ratios, np.exp(table[["estimate", "lower", "upper"]]))
    assert (name in repr(pooled)) == (name != "ratio")
    assert name not in pooled.to_frame()
