"""Declared codes for a gap, the grid of dates, and files that were read in the wrong way."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skeddi import save
from tests.agreement import agreed
from tests.helpers import clinic, correlated, hide, quick_bayesian, quick_imputer, quick_selector

pytestmark = pytest.mark.filterwarnings("error")


def survey(code):
    X = pd.DataFrame((3 + correlated(200, 3)).round().clip(1, 5), columns=list("abc"))
    coded = np.arange(200) % 16 == 0
    return X.assign(a=X["a"].mask(coded, code)), X.assign(a=X["a"].mask(coded))


@pytest.mark.parametrize(
    ("make", "codes"),
    [(quick_imputer, 999), (quick_imputer, {"a": [-1, 999]}), (quick_bayesian, [999])],
)
def test_missing_values_are_gaps(make, codes):
    coded, blank = survey(999)
    imputer, plain = make(missing_values=codes).fit(coded), make().fit(blank)
    pd.testing.assert_frame_equal(imputer.transform(coded), plain.transform(blank))
    pd.testing.assert_frame_equal(
        imputer.impute_interval(coded)[1], plain.impute_interval(blank)[1]
    )


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_code_in_words_leaves_a_column_of_numbers(read):
    _, blank = survey(999)
    X = read(io.StringIO(blank.to_csv(index=False, na_rep="refused")))
    filled = quick_imputer(missing_values="refused").fit_transform(X)
    np.testing.assert_allclose(filled["a"].to_numpy(), quick_imputer().fit_transform(blank)["a"])


def test_a_selector_takes_a_code_for_an_answer_that_cannot_be_had():
    (coded, blank), y = survey(999), correlated(200, 3)[:, 0] > 0
    selector = quick_selector(imputer=quick_imputer(missing_values=999), budget=2).fit(coded, y)
    found = agreed(selector, coded[:3]).predict_proba()
    np.testing.assert_allclose(found, selector.predict_proba(blank[:3]))


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "America/Los_Angeles", "Asia/Kolkata"])
def test_dates_are_filled_with_local_midnights_and_get_intervals(zone):
    days = pd.Series(pd.date_range("2021-01-01", periods=300, tz=zone))
    X = pd.DataFrame({"day": days, "x": np.arange(300) + 20 * correlated(300, 1)[:, 0]})
    X["day"] = X["day"].mask(np.arange(300) % 4 == 1)
    imputer = quick_imputer().fit(X)
    lower, upper = (end["day"] for end in imputer.impute_interval(X))
    for found in (imputer.transform(X)["day"], imputer.sample(X)[0]["day"], lower, upper):
        assert found.dtype == days.dtype
        assert (found == found.dt.normalize()).all()
    assert days.between(lower, upper)[X["day"].isna()].mean() > 0.75
    width = (upper - lower)[X["day"].isna()].mean() / pd.Timedelta(days=1)
    assert width == pytest.approx(2 * 1.645 * 20, rel=0.2)


@pytest.mark.parametrize(("sep", "decimal"), [(";", ","), (";", "."), ("\t", "."), ("|", ".")])
def test_a_file_read_with_the_wrong_separator_is_refused(sep, decimal):
    X, y = clinic(60)
    misread = pd.read_csv(io.StringIO(X.to_csv(index=False, sep=sep, decimal=decimal)))
    for estimator in (quick_imputer(), quick_selector()):
        with pytest.raises(ValueError, match="separated by") as caught:
            estimator.fit(misread, y)
        assert f"sep={sep!r}" in str(caught.value)


@pytest.mark.parametrize("names", [["TP53|7157", "MYC|4609"], ["k__Bacteria;p__Firmicutes"]])
def test_a_separator_in_the_names_alone_is_no_sign_of_a_misread_file(names):
    X = pd.DataFrame(hide(correlated(60, len(names))), columns=names)
    assert quick_imputer(max_iter=1).fit_transform(X).notna().all(axis=None)


@pytest.mark.parametrize("sep", [";", "\t", "|"])
@pytest.mark.parametrize("line", ["61;2,5", "6,1;2,5;0,25"])
def test_a_file_whose_first_fields_became_the_index_is_refused(line, sep):
    header = ";".join("abc"[: 1 + line.count(";")])
    misread = pd.read_csv(io.StringIO("\n".join([header] + [line] * 20).replace(";", sep)))
    with pytest.raises(ValueError, match="separated by"):
        quick_imputer().fit(misread)


@pytest.mark.parametrize("whole", [1, 100])
def test_a_table_of_shares_alone_is_filled_within_its_limits(whole):
    X = hide(np.random.default_rng(0).uniform(0, whole, (200, 3)), 0.1)
    filled = quick_imputer(max_iter=1).fit_transform(X)
    assert ((filled >= 0) & (filled <= whole)).all()


@pytest.mark.filterwarnings("error")
def test_the_centre_of_a_factorial_design_is_no_line_of_totals():
    corners = [[a, b] for a in (-1.0, 1.0) for b in (-1.0, 1.0)] * 5
    assert quick_imputer(max_iter=1).fit(np.array([*corners, [0, 0]])).n_features_in_ == 2


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_spreadsheets_separator_line_is_not_taken_for_the_header(separator):
    text = f"sep={separator}\n" + clinic(30)[0].to_csv(index=False, sep=separator)
    with pytest.raises(ValueError, match="skiprows=1"):
        quick_imputer().fit(pd.read_csv(io.StringIO(text)))


def test_a_path_is_not_taken_for_a_table_or_for_a_model(tmp_path):
    with pytest.raises(ValueError, match="read_csv"):
        quick_imputer().fit("patients.csv")
    with pytest.raises(TypeError, match="estimator first"):
        save(tmp_path / "model", quick_imputer())
