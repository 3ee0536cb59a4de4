"""The review of a table at `fit`: each misleading column gets its right value, or one refusal."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skeddi import Flowchart, LongitudinalImputer, load, save
from tests.agreement import agreed
from tests.helpers import (
    clinic,
    correlated,
    hide,
    hide_measures,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    rmse,
    ward,
)

pytestmark = pytest.mark.filterwarnings("error")
N = 400


def people(seed=0, n_rows=N):
    """Ages, and a pressure that follows them."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, n_rows).astype(float)
    return pd.DataFrame({"age": age, "pressure": 90 + age + rng.normal(0, 8, n_rows)})


def every(k, n_rows=N):
    return np.arange(n_rows) % k == 0


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(**options)))


def refusal(X, y=None, **params):
    """The message, and the arguments that it offers for its two readings."""
    imputer = quick_imputer(**params)
    with pytest.raises(ValueError, match="more than one way") as caught:
        imputer.fit(X) if y is None else quick_selector(imputer=imputer).fit(X, y)
    lines = [line[4:] for line in str(caught.value).splitlines()[-2:]]
    return str(caught.value), *(eval(f"dict({line})") if "=" in line else None for line in lines)


def items(rate=0.03):
    truth = pd.DataFrame((3 + correlated(N, 6, rho=0.6)).round().clip(1, 5), columns=list("abcdef"))
    return truth, hide(truth, rate)


COMPUTED = {
    "sum": lambda X: X.sum(axis=1),
    "mean": lambda X: X.mean(axis=1),
    "rounded mean": lambda X: X.mean(axis=1).round(2),
    "prorated": lambda X: 6 * X.mean(axis=1),
    "reversed": lambda X: X.assign(b=6 - X["b"]).sum(axis=1),
    "some": lambda X: X[["a", "c", "d"]].sum(axis=1),
    "highest": lambda X: X.max(axis=1),
}


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.03, 0.15])
@pytest.mark.parametrize("how", COMPUTED)
def test_a_column_computed_around_gaps_is_no_evidence_for_them(how, rate):
    truth, X = items(rate)
    gaps = X.isna().to_numpy()
    X.insert(0 if rate < 0.1 else 6, "total", COMPUTED[how](X))
    imputer = quick_imputer().fit(X)
    assert "computed around the gaps" in imputer.column_readings_["total"]
    filled = imputer.transform(X)
    pd.testing.assert_series_equal(filled["total"], X["total"])
    assert rmse(filled[truth.columns].to_numpy()[gaps], truth.to_numpy()[gaps]) < 0.85
    lower, upper = imputer.impute_interval(X)
    inside = truth.ge(lower[truth.columns]) & truth.le(upper[truth.columns])
    assert inside.to_numpy()[gaps].mean() > 0.8
    pd.testing.assert_series_equal(lower["total"], X["total"])


def test_a_selector_never_asks_a_total_computed_around_gaps():
    truth, X = items()
    X["total"] = X.sum(axis=1)
    selector = quick_selector(budget=2, costs={"total": 0.1}).fit(X, truth.sum(axis=1) > 18)
    assert selector.column_readings_["total"].startswith("passed through; computed around")
    assert not agreed(selector, X[X.isna().any(axis=1)][:3]).mask[:, -1].any()


def test_an_interview_reads_a_blank_tick_box_and_a_date_as_the_table_does():
    X = people().assign(seen=pd.date_range("2024", periods=N).strftime("%d/%m/%Y"))
    X["diabetes"] = np.where(every(4), "x", None)
    selector = quick_selector().fit(X, every(4))
    interview = selector.interview()
    for name, value in X.iloc[41].items():
        interview.tell(name, value)
    np.testing.assert_allclose(interview.predict_proba(), selector.predict_proba(X[41:42])[0])


def test_subtotals_and_their_total_are_all_found():
    _, X = items()
    X = X.assign(all=X.sum(axis=1), one=X.iloc[:, :3].sum(axis=1), two=X.iloc[:, 3:].mean(axis=1))
    readings = quick_imputer(max_iter=1).fit(X).column_readings_
    assert [name for name in X if "computed" in readings[name]] == ["all", "one", "two"]


@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_true_total_still_gives_back_a_gap_and_a_later_partial_one_does_not(how):
    truth, X = items()
    one_gap = X.isna().to_numpy() & (X.isna().sum(axis=1).to_numpy() == 1)[:, None]
    honest = X.assign(total=COMPUTED[how](truth))
    imputer = quick_imputer().fit(honest)
    filled = imputer.transform(honest)[truth.columns].to_numpy()
    np.testing.assert_allclose(filled[one_gap], truth.to_numpy()[one_gap])
    filled = imputer.transform(X.assign(total=COMPUTED[how](X)))
    expected = imputer.transform(X.assign(total=COMPUTED[how](X).mask(X.isna().any(axis=1))))
    pd.testing.assert_frame_equal(filled[truth.columns], expected[truth.columns])


@pytest.mark.parametrize(
    "band", [lambda age: np.where(age < 65, "adult", "senior"), lambda age: (age >= 40).astype(int)]
)
def test_a_band_made_from_a_column_with_gaps_is_no_evidence_for_them(band):
    truth = people()
    X = truth.assign(age=truth["age"].mask(every(7)))
    filled = quick_imputer(max_iter=4).fit_transform(X.assign(group=band(X["age"])))
    assert rmse(filled["age"][every(7)], truth["age"][every(7)]) < 9
    honest = quick_imputer(max_iter=1).fit(X.assign(group=band(truth["age"])))
    assert "computed" not in honest.column_readings_["group"]


@pytest.mark.parametrize("code", [999, -9, 99, -1, 888, -999.25])
def test_a_code_is_refused_until_it_is_declared_a_gap_or_a_value(code):
    truth = people()
    X = truth.assign(age=truth["age"].mask(every(12), code))
    message, as_gap, as_value = refusal(X)
    assert f"'age' holds {code} in 34 cells" in message
    assert as_gap == {"missing_values": {"age": [code]}}
    assert rmse(quick_imputer(**as_gap).fit_transform(X)["age"], truth["age"]) < 3
    pd.testing.assert_frame_equal(quick_imputer(**as_value).fit_transform(X), X)


@pytest.mark.parametrize(
    ("top", "codes"),
    [
        (5, [9]),
        (5, [-99]),
        (5, [-9999]),
        (7, [9]),
        (5, [-2, -1, 98, 99]),
        (5, [96, 97, 98, 99]),
        (5, [7, 8, 9]),
        (5, [-9, -8, -7, -2, -1]),
    ],
)
def test_codes_beside_a_rating_scale_are_refused(top, codes):
    scale = np.resize(np.arange(1, top + 1), N)
    scale[:40] = np.resize(codes, 40)
    assert refusal(people().assign(q=scale))[1] == {"missing_values": {"q": codes}}


@pytest.mark.parametrize("code", [999, -9])
@pytest.mark.parametrize("n_rows", [1, 100])
def test_a_code_in_a_later_table_is_no_evidence(code, n_rows):
    imputer = quick_imputer().fit(people())
    later = people(1, n_rows).assign(pressure=np.nan)
    coded = later.assign(age=later["age"].mask(every(3, n_rows), code))
    with pytest.warns(UserWarning, match=f"'age' holds {code}.*not used as evidence"):
        filled = imputer.transform(coded)
    expected = imputer.transform(later.assign(age=later["age"].mask(every(3, n_rows))))
    pd.testing.assert_frame_equal(filled, expected.assign(age=coded["age"]))


@pytest.mark.slow
@pytest.mark.parametrize("factor", [90, 1 / 1000, 1 / 2.2])
def test_a_later_table_in_other_units_is_refused_unless_taken_as_it_is(factor):
    X, y = clinic(200)
    later = X.assign(sodium=X["sodium"] * factor, lactate=np.nan)
    flowchart = Flowchart(quick_selector(), max_leaves=2).fit(X[["sodium"]], y)
    for predict in (quick_imputer().fit(X).transform, quick_selector().fit(X, y).predict):
        with pytest.raises(ValueError, match=r"'sodium' has 200 values far.*as_is=\['sodium'\]"):
            predict(later)
    with pytest.raises(ValueError, match="'sodium' has 200 values far"):
        flowchart.predict(later[["sodium"]])
    with pytest.warns(UserWarning, match="count as less extreme"):
        assert quick_imputer(as_is=["sodium"]).fit(X).transform(later).notna().all(axis=None)


def test_a_few_far_values_in_a_later_table_are_not_refused():
    later = people(1).assign(pressure=lambda X: X["pressure"].mask(every(50), 1500.0))
    pd.testing.assert_frame_equal(quick_imputer().fit(people()).transform(later), later)


def test_the_index_of_a_file_sorted_by_class_is_never_asked():
    X, y = clinic()
    order = y.argsort(stable=True)
    X, y = through_csv(X.iloc[order].reset_index(drop=True)), y.iloc[order]
    selector = quick_selector(budget=1).fit(X, y)
    assert selector.column_readings_["Unnamed: 0"] == "passed through; an ID"
    assert selector.score(X.assign(**{"Unnamed: 0": range(N)[::-1]}), y) > 0.8


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("patient_id", pd.array(np.random.default_rng(0).permutation(10**5)[:N], "Int64")),
        ("record", 1000 + np.arange(N)[::-1]),
        ("person", np.arange(N) // 5),
        ("litter", np.arange(N) // 5),
        ("PATNO", np.arange(N) // 4 * 37),
        ("nhs_number", np.arange(N) * 991),
        ("Unnamed: 0.1", np.r_[np.arange(300), np.arange(100)]),
        ("PassengerId", np.arange(N) * 7.0),
        ("subject", [f"s{k // 10}" for k in range(N)]),
    ],
)
def test_an_id_is_passed_through_and_its_gaps_stay_blank(name, numbers):
    X = people().assign(**{name: pd.Series(numbers).mask(every(40))})
    pd.testing.assert_series_equal(quick_imputer(max_iter=1).fit_transform(X)[name], X[name])


@pytest.mark.parametrize("name", ["Zip", "home_zip_code", "PostalCode", "postcode"])
def test_a_postal_code_is_imputed_as_one_that_exists(name):
    codes = [2139, 10001, 60601, 94105]
    X = people().assign(**{name: pd.Series(codes * (N // 4)).mask(every(7))})
    assert set(quick_imputer(max_iter=1).fit_transform(X)[name]) == set(codes)


def test_a_quantity_that_is_named_after_a_postal_code_stays_one():
    X = people().rename(columns={"age": "median_age_by_zip"})
    assert quick_imputer(max_iter=1).fit(X).column_kinds_["median_age_by_zip"] == "continuous"


def test_the_refusal_of_amounts_names_the_symbol_to_remove():
    X = people().assign(salary=[f"${amount:,}" for amount in range(30_000, 30_000 + N)])
    with pytest.raises(ValueError, match=r"Remove '\$' and any thousands"):
        quick_imputer().fit(X)


def test_counters_that_are_no_ids():
    X = people().assign(day=np.arange(N), site_id=np.arange(N) % 20)
    X = X.rename(columns={"age": "age_of_patient"})
    kinds = quick_imputer(max_iter=1).fit(X).column_kinds_
    assert kinds["age_of_patient"] == "continuous"
    assert "'kelvin' counts off" in refusal(X.assign(kelvin=np.arange(N) + 273))[0]
    assert (kinds["day"], kinds["site_id"]) == ("integer", "categorical")
    X = X.assign(wealth=np.random.default_rng(0).permutation(N))
    for arguments, kind in zip(refusal(X)[1:], ["passthrough", "integer"], strict=True):
        assert quick_imputer(max_iter=1, **arguments).fit(X).column_kinds_["wealth"] == kind


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(("mark", "unticked"), [(1, 0), ("x", "no"), (True, False)])
def test_a_blank_in_a_tick_box_is_no_tick(mark, unticked, read):
    X = people().assign(diabetes=lambda X: np.where(X["age"] > 81, np.array(mark, object), None))
    ticked = X["diabetes"].notna()
    X = read(io.StringIO(X.to_csv(index=False)))
    imputer = quick_imputer().fit(X)
    expected = [mark if own else unticked for own in ticked]
    assert list(imputer.transform(X)["diabetes"]) == expected
    assert list(imputer.sample(X)[0]["diabetes"]) == expected
    assert list(imputer.transform(X[:1])["diabetes"]) == expected[:1]


def test_a_table_that_is_mostly_tick_boxes():
    ticked = np.random.default_rng(0).random((N, 6)) < np.linspace(0.1, 0.5, 6)
    X = people().join(pd.DataFrame(np.where(ticked, 1, np.nan), columns=list("uvwxyz")))
    np.testing.assert_array_equal(quick_imputer().fit_transform(X)[list("uvwxyz")], ticked)


def test_a_column_that_rose_at_fit_may_go_on():
    X = pd.DataFrame({"output": np.exp(np.arange(300) / 60), "x": correlated(300, 1)[:, 0]})
    with pytest.warns(UserWarning, match="count as less extreme"):
        filled = quick_imputer().fit(X[:100]).transform(X[100:])
    pd.testing.assert_frame_equal(filled, X[100:])


def test_a_band_that_was_complete_at_fit_is_no_evidence_for_later_gaps():
    def banded(X):
        return X.assign(group=np.where(X["age"] < 65, "adult", "senior"))

    truth = people(1)
    later = banded(truth.assign(age=truth["age"].mask(every(7))))
    filled = quick_imputer(max_iter=4).fit(banded(people())).transform(later)
    assert rmse(filled["age"][every(7)], truth["age"][every(7)]) < 9


@pytest.mark.parametrize("parse", [str, pd.Timestamp])
@pytest.mark.parametrize("code", ["2099-12-31", "1900-01-01"])
def test_a_date_that_stands_for_none_is_refused(code, parse):
    days = pd.Series(pd.date_range("2021", periods=N).strftime("%Y-%m-%d"))
    X = people().assign(left=days.mask(every(12), code).map(parse))
    as_gap = refusal(X)[1]
    assert as_gap == {"missing_values": {"left": [code]}}
    assert (
        pd.to_datetime(quick_imputer(**as_gap).fit_transform(X)["left"])
        .dt.year.between(2020, 2023)
        .all()
    )


def test_a_skip_is_found_despite_a_few_slips_and_a_name_like_a_time():
    X = people().assign(full_time=np.where(every(2), "no", "yes"))
    X["pressure"] = X["pressure"].mask(every(2) & ~every(150))
    assert refusal(X)[1] == {"applies_if": {"pressure": {"full_time": ["yes"]}}}


def test_a_selector_learns_from_a_tick_box_and_asks_an_oracle_for_it():
    y = every(4)
    X = people().assign(ventilated=np.where(y, 1, np.nan))
    selector = quick_selector(imputer=quick_imputer(max_iter=4), budget=1).fit(X, y)
    assert selector.score(X, y) == 1
    asked = selector.acquire(X * np.nan, lambda rows, names: X.iloc[rows][names])
    assert (asked.predict() == y).all()
    assert (asked.cost == 1).all()
    assert (selector.information_gain(X[:2] * np.nan)[:, 2] > 0.1).all()


def test_one_value_beside_blanks_that_may_be_gaps_is_refused():
    X = people().assign(country=np.where(every(3), "Peru", None))
    message, ticked, constant = refusal(X)
    assert (".fillna('no')" in message, ticked) == (True, None)
    assert set(quick_imputer(**constant).fit_transform(X)["country"]) == {"Peru"}
    assert set(quick_imputer().fit_transform(hide(people().assign(one=1.0)))["one"]) == {1}


@pytest.mark.parametrize("levels", [["never", "former", "current"], [0, 1, 2]])
def test_a_column_that_is_blank_for_whole_levels_is_refused_until_declared(levels):
    smoker = np.resize(levels, N)
    X = people().assign(smoker=smoker, cigarettes=np.where(smoker == levels[2], 14.0, np.nan))
    X["cigarettes"] += X["age"] / 10
    X = hide(X, 0.1)
    _, skipped, unmeasured = refusal(X)
    assert skipped == {"applies_if": {"cigarettes": {"smoker": levels[2:]}}}
    filled = quick_imputer(**skipped).fit_transform(X)
    assert (filled["cigarettes"].notna() == (filled["smoker"] == levels[2])).all()
    assert quick_imputer(**unmeasured).fit_transform(X).notna().all(axis=None)


def test_what_was_not_measured_in_one_wave_is_filled():
    X = people().assign(wave=np.arange(N) % 3)
    X["pressure"] = X["pressure"].mask(X["wave"] == 0)
    assert rmse(quick_imputer().fit_transform(X)["pressure"], people()["pressure"]) < 6


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("placeholder", ["?", "", "  ", "N/A", "."])
def test_a_placeholder_is_a_gap_at_fit_and_later(placeholder, dtype):
    X = clinic(100)[0].astype({"smoker": object, "sodium": object})
    where = every(3, 100)
    blank = X.assign(smoker=X["smoker"].mask(where), sodium=X["sodium"].mask(where).astype(float))
    typed = X.assign(
        smoker=X["smoker"].mask(where, placeholder).astype(dtype),
        sodium=X["sodium"].map(repr).mask(where, placeholder),
    )
    expected = quick_imputer().fit(blank).transform(blank).astype({"smoker": object})
    for training in (typed, blank):
        filled = quick_imputer().fit(training).transform(typed).astype({"smoker": object})
        pd.testing.assert_frame_equal(filled, expected)


def test_a_selector_does_not_pay_for_a_placeholder():
    X, y = clinic(100)
    X = X[["smoker"]].assign(smoker=X["smoker"].mask(every(2, 100), "?"))
    assert (quick_selector().fit(X, y).acquire(X).cost == ~every(2, 100)).all()


@pytest.mark.parametrize(
    ("levels", "params"),
    [
        (["+", "-"], {}),
        (["AF", "AS", "EU", "NA"], {}),
        (["NA", "EU"], {}),
        (["Na", "K"], {}),
        (["-", "++", "+++"], {}),
        (["2009-10", "2010-11"], {}),
        (["<1", "2", "5+"], {}),
        (["02134", "10001"], {}),
        (["?", "Yes", "yes"], {"as_is": "level"}),
    ],
)
def test_levels_that_resemble_gaps_or_numbers(levels, params):
    X = pd.DataFrame({"level": levels * 40, "x": [*range(len(levels))] * 40})
    filled = quick_imputer(max_iter=6, **params).fit(X).transform(X.assign(level=None))
    assert filled["level"].tolist() == levels * 40


@pytest.mark.slow
def test_spellings_of_a_level_are_one_level_at_fit_and_later():
    X, y = clinic(200)
    X["town"] = np.where(X["fever"], "Z\u00fcrich", "Bern")
    typed = X.copy()
    typed.loc[every(5, 200), "smoker"] = X["smoker"].str.title()
    typed.loc[every(7, 200), "smoker"] = X["smoker"] + " "
    typed.loc[every(9, 200) & X["fever"], "town"] = "Zu\u0308rich"
    expected = quick_selector().fit(X, y).predict_proba(X)
    for training in (X, typed):
        np.testing.assert_array_equal(
            quick_selector().fit(training, y).predict_proba(typed), expected
        )
    flowchart = Flowchart(quick_selector(), max_leaves=2).fit(X[["smoker"]], y)
    assert (flowchart.predict(typed[["smoker"]]) == flowchart.predict(X[["smoker"]])).all()
    assert (
        "'Yes': the level 'yes'" in quick_imputer(max_iter=1).fit(typed).column_readings_["smoker"]
    )


def test_short_codes_that_differ_by_case_are_refused():
    X = people().assign(gene=np.resize(["AA", "Aa", "aa"], N))
    distinct = refusal(X)[2]
    assert quick_imputer(max_iter=1, **distinct).fit(X).column_readings_["gene"] == "3 levels"


@pytest.mark.slow
@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%S%z"])
def test_dates_as_text_are_dates_and_come_back_as_text(form, read, tmp_path):
    days = pd.Series(pd.date_range("2021-01-01", periods=200, tz="UTC" if "z" in form else None))
    X = hide(pd.DataFrame({"day": days, "x": np.arange(200) + 5 * correlated(200, 1)[:, 0]}), 0.2)
    expected = quick_imputer().fit_transform(X)
    written = read(io.StringIO(X.to_csv(index=False, date_format=form, float_format="%.17g")))
    save(quick_imputer().fit(written), tmp_path / "model")
    imputer = load(tmp_path / "model")
    filled = imputer.transform(written)
    assert list(filled["day"]) == expected["day"].dt.strftime(form).tolist()
    np.testing.assert_allclose(filled["x"], expected["x"], atol=1e-3)
    assert isinstance(imputer.impute_interval(written)[0]["day"][0], str)
    pd.testing.assert_series_equal(imputer.transform(X)["day"], expected["day"])


@pytest.mark.slow
def test_dates_as_text_in_an_interview_and_as_the_time_of_visits():
    X, y = clinic(60)
    X["seen"] = pd.date_range("2024-01-01", periods=60).strftime("%Y-%m-%d")
    assert agreed(quick_selector().fit(X, y), X[:2]).mask.all()
    visits = hide_measures(ward())
    visits["week"] = pd.Timestamp("2024") + pd.to_timedelta((7 * visits["week"]).round(), "D")
    written = visits.assign(week=visits["week"].dt.strftime("%Y-%m-%d"))
    imputer = LongitudinalImputer(quick_imputer(), subject="id", time="week")
    expected = imputer.fit_transform(visits).assign(week=written["week"])
    pd.testing.assert_frame_equal(imputer.fit_transform(written), expected)


def test_dates_in_no_clear_order_or_in_a_new_format_are_refused():
    X = people().assign(day=np.resize(["01/02/2024", "03/04/2024"], N))
    assert "'%m/%d/%Y' or '%d/%m/%Y'" in refusal(X)[0]
    imputer = quick_imputer(max_iter=1).fit(
        X.assign(day=np.resize(["2024-02-01", "2024-03-04"], N))
    )
    with pytest.raises(ValueError, match=r"'day' held dates in the format %Y-%m-%d.*'01/02/2024'"):
        imputer.transform(X)


@pytest.mark.parametrize("place", ["last", "first"])
def test_a_line_of_totals_is_refused(place):
    X = people(n_rows=60)
    total = X.sum().to_frame().T
    X = pd.concat([X, total] if place == "last" else [total, X], ignore_index=True)
    message, _, kept = refusal(X)
    assert f"Row {60 * (place == 'last')} is the sum" in message
    with pytest.raises(ValueError, match="is the sum"):
        quick_selector(task="regression").fit(X[["age"]], X["pressure"])
    assert quick_imputer(max_iter=1, **kept).fit(X).n_features_in_ == 2


def test_a_labelled_line_of_means_is_refused():
    X = people(n_rows=60).assign(ward=np.resize(["A", "B"], 60))
    X.loc[60] = [X["age"].mean().round(1), X["pressure"].mean().round(1), "Average"]
    assert "Row 60 is the mean" in refusal(X)[0]
    X.loc[61] = X.loc[60]
    X.loc[60] = [*X.iloc[:60, :2].sum(), "Total:"]
    assert "Row 60 is the sum" in refusal(X)[0]


def test_blank_lines_below_the_data_are_refused_at_fit_and_later():
    X = hide(people().assign(seen="x"), 0.1)
    padded = pd.read_csv(io.StringIO(X.to_csv(index=False) + ",,\n" * 50))
    message, _, kept = refusal(padded)
    assert "ends in 50 rows without any value" in message
    assert "ends in 50 rows" in refusal(through_csv(padded))[0]
    assert "has 50 rows without any value" in refusal(padded.sample(frac=1, random_state=0))[0]
    with pytest.raises(ValueError, match="ends in 50 rows"):
        quick_imputer().fit(X).transform(padded)
    assert quick_imputer(**kept).fit_transform(padded).notna().all(axis=None)


def named_people():
    rng = np.random.default_rng(0)
    person = np.arange(320) // 4
    columns = {"name": [f"Person {k}" for k in person], "income": rng.lognormal(10, 1, 80)[person]}
    return pd.DataFrame(columns | {"pulse": rng.normal(70, 9, 320)}), person % 2


@pytest.mark.parametrize("name", ["name", "who"])
def test_text_that_identifies_a_few_rows_is_refused_until_declared(name):
    X, y = named_people()
    X = X.rename(columns={"name": name})
    assert "fixes its rows' 'y'" in refusal(X.drop(columns="income"), y)[0]
    _, passed, category = refusal(X)
    assert b"Person" not in pickle.dumps(quick_imputer(**passed).fit(X))
    assert quick_imputer(**category).fit(X).column_kinds_[name] == "categorical"


def test_names_that_arrive_in_a_later_chunk_are_refused():
    X = named_people()[0]
    with pytest.raises(ValueError, match="'name' has 72 values"):
        quick_imputer().partial_fit(X[:32]).partial_fit(X[32:])


def test_another_name_for_the_subject_is_passed_through():
    X = hide_measures(ward().assign(name=lambda X: "Person " + X["id"]))
    imputer = LongitudinalImputer(quick_imputer(), subject="id", time="week").fit(X)
    assert b"Person" not in pickle.dumps(imputer)
    pd.testing.assert_series_equal(imputer.transform(X)["name"], X["name"])


def test_a_target_with_a_code_or_two_spellings_is_refused():
    X, y = clinic(100)
    assert "y holds '?'" in refusal(X, y.mask(every(9, 100), "?"))[0]
    assert "y holds 999" in refusal(X, X["pain"].mask(every(9, 100), 999))[0]
    respelt = y.mask(every(9, 100), y.str.title())
    distinct = refusal(X, respelt)[2]
    assert len(quick_selector(imputer=quick_imputer(**distinct)).fit(X, respelt).classes_) == 4


def test_one_error_lists_all_and_either_line_of_arguments_gets_through():
    X = people()
    X["sex"] = np.resize(["f", "m", "?"], N)
    X["births"] = np.where(X["sex"] == "m", -9, np.arange(N) % 4)
    X["age"] = X["age"].mask(every(12), 999).astype(str).mask(every(31), "refused")
    X["ratio"] = (X["pressure"] / 7).mask(every(50), np.inf)
    X["ward"] = np.resize(["A", "B", "no reply"], N)
    given = {"missing_values": {"ward": "no reply"}}
    message, likelier, other = refusal(through_csv(X), **given)
    for part in ("'refused'", "999", "-9", "infinity", "'births' is blank wherever 'sex' is 'm'"):
        assert part in message
    filled = quick_bayesian(**given | likelier).fit_transform(through_csv(X))
    assert filled["age"].between(10, 100).all()
    assert set(filled["ward"]) == {"A", "B"}
    assert filled["births"][X["sex"] == "m"].isna().all()
    assert quick_imputer(**given | other).fit(through_csv(X)).n_features_in_ == 7


DRAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(3, 1.5, n).round(),
    "counts": lambda rng, n: rng.poisson(2, n),
    "scale": lambda rng, n: rng.integers(1, 10, n),
    "sparse": lambda rng, n: rng.random(n) < 0.05,
    "signed": lambda rng, n: rng.integers(-3, 4, n),
    "position": lambda rng, n: np.arange(n),
}


@pytest.mark.slow
@given(
    st.lists(st.sampled_from([*DRAWS]), min_size=2, max_size=8), st.integers(5, 300), st.randoms()
)
def test_arrays_of_plain_numbers_are_read_as_they_are(kinds, n_rows, random):
    rng = np.random.default_rng(random.getrandbits(32))
    X = np.column_stack([DRAWS[kind](rng, n_rows) for kind in kinds]).astype(float)
    X[1:] = hide(X[1:], 0.15)
    assert set(quick_imputer(max_iter=1).fit(X).column_readings_.values()) == {"numbers"}


def lines_of_a_file():
    X, y = clinic(120)
    return X[["smoker", "age", "sodium"]].assign(outcome=y).to_csv(index=False).splitlines()


def from_lines(lines):
    return pd.read_csv(io.StringIO("\n".join(lines)))


@pytest.mark.parametrize("fence", ["```csv", "```", "~~~ text"])
def test_a_file_in_a_markdown_fence_is_refused(fence):
    with pytest.raises(ValueError, match="opens a block of code in Markdown"):
        quick_imputer().fit(from_lines([fence, *lines_of_a_file(), fence[:3]]))


def test_a_header_below_a_title_is_refused():
    X = from_lines(["Patients in 2024", *lines_of_a_file()])
    message, _, other = refusal(X)
    assert "looks like a header: 'smoker', 'age', 'sodium', 'outcome'" in message
    quick_imputer(**other).fit(X)
    quick_imputer().fit(X[1:])


def test_a_line_of_units_without_words_is_refused():
    header, *lines = lines_of_a_file()
    X = from_lines([header, ",-,-,", *lines])
    message, _, other = refusal(X)
    assert "line of units" in message
    quick_imputer(**other).fit(X)
    quick_imputer().fit(from_lines([header, ",-,-,", *lines, "no,-,140,ill"]))
    quick_imputer().fit(from_lines([header, "no,-,-,", *lines]))
    quick_imputer().fit(from_lines([header, ",,,", *lines]))


@pytest.mark.slow
@pytest.mark.parametrize("end", [".", ". ", "\0", "\u200b", "\ufeff"])
@pytest.mark.parametrize("levels", [("ill", "well"), ("NY", "TX")])
def test_a_final_period_or_an_invisible_character_makes_no_level(levels, end):
    clean = people().assign(state=np.where(every(2), *levels))
    X = clean.copy()
    X.loc[0, "state"] += end
    imputer = quick_imputer().fit(X)
    assert imputer.column_readings_["state"].startswith("2 levels")
    later = X[:1].assign(age=np.nan)
    filled = quick_imputer().fit(clean).transform(later)
    pd.testing.assert_frame_equal(filled, imputer.transform(later))
    assert filled["state"][0] == levels[0] + end


def test_a_period_may_tell_levels_apart():
    X = people().assign(code=np.resize(["A", "A.", "Nat.", "etc", "etc..."], N))
    assert quick_imputer().fit(X).column_readings_["code"] == "5 levels"
    X = people().assign(state=np.where(every(2), "well", "well."))
    assert quick_imputer(as_is=["state"]).fit(X).column_readings_["state"] == "2 levels"
