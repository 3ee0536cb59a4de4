"""The tables that trials, sensors and schools produce: dropout, cycles, clusters and ties."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skeddi import LongitudinalImputer, ModelFileError, PartialVAEImputer, load, save
from tests.helpers import hide_measures, quick_imputer, rmse, slowly, ward

same = pd.testing.assert_frame_equal
EITHER_DIRECTION = pytest.mark.parametrize("direction", ["both", slowly("past")])


def quick(rows=None, **params):
    keys = {"subject": "id", "time": "week"}
    return LongitudinalImputer(quick_imputer(**rows or {}), **keys | params)


def panel(**columns):
    """From (subjects, visits) arrays, or ones that broadcast to that."""
    shape = np.broadcast_shapes(*(np.shape(x) for x in columns.values()))
    columns = dict(zip(("id", "week"), np.indices(shape), strict=True)) | columns
    return pd.DataFrame({name: np.broadcast_to(x, shape).ravel() for name, x in columns.items()})


def completions(imputer, X, n_draws=3, **arguments):
    return [imputer.transform(X), *imputer.sample(X, n_draws, 0, **arguments)]


def reopened(imputer):
    return pickle.loads(pickle.dumps(imputer))


# Dropout


def trial(n, seed=0):
    """Subjects with their own slopes, who leave after a low score. Also the ideal fills."""
    rng = np.random.default_rng(seed)
    week = np.arange(6)
    arm = np.arange(n)[:, None] % 2
    trend = 50 + (arm - 1) * week
    covariance = 25 + 4 * np.outer(week, week) + 9 * np.eye(6)
    y = trend + rng.normal(size=(n, 6)) @ np.linalg.cholesky(covariance).T
    leaves = rng.random((n, 6)) < expit((39 - y) / 2)
    gone = leaves.cumsum(1) > leaves
    ideal = y.copy()
    for k in range(1, 6):
        own = gone.argmax(1) == k
        weights = np.linalg.solve(covariance[:k, :k], covariance[:k, k:])
        ideal[own, k:] = trend[own, k:] + (y - trend)[own, :k] @ weights
    return panel(arm=arm, y=y), gone.ravel(), ideal.ravel()


@pytest.mark.slow
@pytest.mark.parametrize("beside", ["nothing", slowly("other columns")])
def test_dropout_on_the_last_value_biases_neither_fills_nor_draws(beside):
    whole, gone, ideal = trial(1000)
    X = whole.assign(y=whole["y"].mask(gone))
    imputer = quick()
    if beside == "other columns":
        rng = np.random.default_rng(1)
        X["age"] = rng.normal(50, 9, 1000).repeat(6)
        X["other"] = X["y"] / 2 + rng.normal(0, 3, 1000).repeat(6) + rng.normal(0, 2, 6000)
        imputer.set_params(imputer=PartialVAEImputer(max_iter=10, random_state=0))
    last = gone & (whole["week"] == 5)
    assert 0.3 < last.sum() / 1000 < 0.5
    filled, *drawn = (table["y"] for table in completions(imputer.fit(X), X, 10))
    assert abs((filled - ideal)[last].mean()) < 0.8
    assert abs((np.mean(drawn, 0) - filled)[last].mean()) < 0.5
    assert rmse(filled[gone], whole["y"][gone]) < 1.02 * rmse(ideal[gone], whole["y"][gone])
    lower, upper = (end["y"] for end in imputer.impute_interval(X))
    assert 0.86 < whole["y"].between(lower, upper)[gone].mean() < 0.94
    # One distribution: the draws lie in the intervals as often as those say.
    assert np.mean([y.between(lower, upper)[gone] for y in drawn]) == pytest.approx(0.9, abs=0.02)


@pytest.mark.slow
def test_the_last_visit_is_as_unbiased_as_in_a_linear_mixed_model():
    formulas = pytest.importorskip("statsmodels.formula.api")
    whole, gone, _ = trial(500, seed=1)
    X = whole.assign(y=whole["y"].mask(gone))
    mixed = formulas.mixedlm("y ~ arm * week", X[~gone], groups="id", re_formula="~week").fit()
    last = X[gone & (X["week"] == 5)]
    intercept, slope = np.transpose([mixed.random_effects[k] for k in last["id"]])
    expected = (mixed.predict(last) + intercept + 5 * slope).mean()
    filled, *drawn = (table["y"][last.index] for table in completions(quick().fit(X), X, 20))
    assert filled.mean() == pytest.approx(expected, abs=0.5)
    assert np.mean(drawn) == pytest.approx(expected, abs=0.5)


@pytest.mark.slow
def test_dropout_on_a_yes_or_no_does_not_bias_its_rate():
    rng = np.random.default_rng(0)
    ill = rng.normal(size=(1500, 1)) + rng.normal(size=(1500, 6)) + np.arange(6) / 8 > 0.5
    leaves = rng.random(ill.shape) < np.where(ill, 0.3, 0.02)
    gone = (leaves.cumsum(1) > leaves).ravel()
    whole = panel(ill=np.where(ill, "yes", "no"))
    X = whole.assign(ill=whole["ill"].mask(gone))
    drawn = quick({"max_iter": 10}).fit(X).sample(X, 5, 0)
    rate = np.mean([(table["ill"] == "yes")[gone] for table in drawn])
    assert rate == pytest.approx(ill.ravel()[gone].mean(), abs=0.04)


# Cycles


def long_gaps(shape, length, n_gaps, rng):
    starts = rng.integers(0, shape[1] - length, (shape[0], n_gaps, 1))
    place = np.arange(shape[1]) - starts
    return ((place >= 0) & (place < length)).any(1)


def cyclic_table(kind, rng):
    """Times, values, gaps, and each time's phase."""
    if kind == "weekdays":
        times = pd.date_range("2024-01-01", periods=140)
        y = rng.normal(50, 8, (6, 1)) + rng.normal(0, 4, (6, 7))[:, times.day_of_week]
        return times, y, rng.random(y.shape) < 0.25, times.day_of_week
    if kind == "seasons":
        times = pd.date_range("2010-01-01", periods=96, freq="MS")
        y = rng.normal(10, 3, (6, 1)) + rng.normal(0, 3, 12)[times.month - 1]
        return times, y, long_gaps(y.shape, 6, 3, rng), times.month
    zone = "Europe/Oslo" if kind == "summer time" else None
    times = pd.date_range("2024-03-18", periods=48 * 28, freq="30min", tz=zone)
    hour = np.asarray(times.hour + times.minute / 60)
    y = np.tile(20 + 5 * np.sin(2 * np.pi * hour / 24), (2, 1))
    phase = hour
    if kind == "own hours":
        y[1] = np.roll(y[1], 20) / 2
    elif kind == "summer time":
        y += 6 * (hour >= 8) * (hour < 17)
    elif kind == "weekends":
        y *= np.where(times.day_of_week > 4, 0.7, 1)
        phase = hour + 24 * (times.day_of_week > 4)
    elif kind == "numbers":
        times = np.arange(len(times))
    return times, y, long_gaps(y.shape, 36, 6, rng), phase


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("daily", "1 day"),
        ("weekdays", "7 days"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("seasons", "365.2 days"),
                ("own hours", "1 day"),
                ("summer time", "1 day"),
                ("weekends", "1 day and 7 days"),
                ("numbers", "48"),
            ]
        ),
    ],
)
def test_a_cycle_is_filled_as_well_as_by_the_mean_at_its_phase(kind, words):
    rng = np.random.default_rng(0)
    times, y, blank, phase = cyclic_table(kind, rng)
    whole = panel(y=y + rng.normal(0, 0.5, y.shape), phase=np.asarray(phase))
    blank = blank.ravel()
    X = whole.assign(week=times.take(whole["week"]), y=whole["y"].mask(blank))
    peer = X.groupby(["id", X.pop("phase")])["y"].transform("mean")
    imputer = reopened(quick().fit(X))
    assert imputer.column_readings_["y"] == f"numbers; has a cycle of {words}"
    filled, drawn = (rmse(t["y"][blank], whole["y"][blank]) for t in completions(imputer, X, 1))
    bound = 1.2 if kind == "weekends" else 1.1  # there the peer is told which days are alike
    assert filled < bound * rmse(peer[blank], whole["y"][blank])
    assert drawn == pytest.approx(np.sqrt(2) * filled, rel=0.15)


# Clusters


def schools(names, seed=0):
    rng = np.random.default_rng(seed)
    school = np.arange(10 * len(names))[:, None] // 10
    size = rng.choice(np.arange(200, 900), len(names), replace=False).astype(float)[school]
    score = size / 100 + rng.normal(0, 3, school.shape) + rng.normal(size=(len(school), 3))
    return panel(school=np.array(names)[school], size=size, score=score)


@pytest.mark.filterwarnings("ignore:.*not seen at fit")
@pytest.mark.parametrize(
    ("key", "direction"),
    [
        ("text", "both"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("text", "past"), ("numbers", "both"), ("passed through", "both")]
        ),
    ],
)
def test_a_school_has_one_size(key, direction):
    names = list(range(100, 400, 13)) if key == "numbers" else [f"S{k}" for k in range(24)]
    rows = {"column_kinds": {"school": "passthrough"}} if key == "passed through" else {}
    X = schools(names[:20])
    unrecorded = X["school"] == names[3]
    X.loc[unrecorded, "size"] = np.nan
    imputer = reopened(quick(rows, direction=direction).fit(X))
    assert imputer.column_readings_["size"].endswith("has one value for each 'school'")
    tables = [*completions(imputer, X, shift={"size": 10.5}), *imputer.impute_interval(X)]
    sizes = [table["size"][unrecorded].unique() for table in tables]
    assert np.shape(sizes) == (6, 1)
    assert len(np.unique(sizes)) == 6

    # In a new school, one pupil's record holds for all, and otherwise all get the same.
    new = schools(names[20:], seed=1)
    given = new.assign(size=new["size"].where(new.index == 0)).sample(frac=1, random_state=0)
    for table in completions(imputer, given, 1):
        assert (table.groupby("school")["size"].nunique() == 1).all()
        assert (table["size"][table["school"] == names[20]] == new["size"][0]).all()


def test_schools_whose_ids_differ_by_case_have_their_own_sizes():
    X = schools([f"{letter}{k}" for letter in "sS" for k in range(4)])
    given = X.assign(size=X["size"].where(X["id"] % 10 > 0))
    imputer = quick({"max_iter": 1, "column_kinds": {"school": "passthrough"}})
    same(imputer.fit_transform(given), X)


def test_a_column_that_is_passed_through_may_hold_anything():
    X = ward()[["id", "week", "kg"]].assign(tags=[[1]] * 200)
    same(quick({"max_iter": 1, "column_kinds": {"tags": "passthrough"}}).fit_transform(X), X)


@pytest.mark.slow
def test_a_pupil_who_moves_or_has_no_school_gets_the_size_of_the_school_in_its_row():
    X = schools([f"S{k}" for k in range(12)])
    X.loc[[2, 32], ["school", "size"]] = X.loc[[100, 101], ["school", "size"]].to_numpy()
    X.loc[[4, 5, 34, 35], ["school", "size"]] = X.loc[[100] * 4, ["school", "size"]].to_numpy()
    X.loc[X["school"] == "S3", "size"] = np.nan
    X.loc[X["id"] % 10 == 7, ["school", "size"]] = None
    for table in completions(quick({"as_is": ["school", "size"]}).fit(X), X, 5):
        assert (table.groupby("school")["size"].nunique() == 1).all()


# Constants


@EITHER_DIRECTION
@pytest.mark.parametrize("written", ["at each visit", slowly("once")])
def test_a_baseline_equals_the_first_visit(direction, written):
    whole = ward(60)[["id", "week", "kg", "unit"]]
    first = ~whole["id"].duplicated()
    at_entry = whole.groupby("id")[["kg", "unit"]].transform("first").add_suffix("_0")
    X = hide_measures(whole.join(at_entry if written == "at each visit" else at_entry[first]))
    X.loc[X["id"] < "p010", ["kg_0", "unit_0"]] = None
    X.loc[first & (X["id"] < "p005"), ["kg", "unit"]] = None
    imputer = reopened(quick(direction=direction).fit(X))
    assert imputer.column_readings_["kg_0"] == "numbers; equals 'kg' at the first visit"
    for table in (*completions(imputer, X), *imputer.sample(X, 1, 0, shift={"kg": 2})):
        assert (table["kg_0"] == table["kg"])[first & (X["kg_0"].isna() | X["kg"].isna())].all()
        assert (table["unit_0"] == table["unit"])[first].all()
        assert direction == "past" or (table.groupby("id")["kg_0"].nunique() == 1).all()
    for end in imputer.impute_interval(X):
        assert (end["kg_0"] == end["kg"])[first].all()
    if direction == "both":  # the later visits tell it
        assert rmse(imputer.transform(X)["kg_0"][:25], at_entry["kg_0"][:25]) < 1


def with_arm(visit, levels=("drug", "placebo")):
    """A table whose arm is written only at that visit, or for None at each; and the whole arm."""
    X = ward(60)[["id", "week", "kg"]]
    arm = pd.Series(np.array(levels)[X.index // 5 % len(levels)])
    return X.assign(arm=arm if visit is None else arm.where(X.index % 5 == visit)), arm


@pytest.mark.parametrize(("visit", "levels"), [(1, ("drug", "placebo")), (0, (0, 1))])
def test_an_arm_that_is_written_once_is_constant(visit, levels):
    X, arm = with_arm(visit, levels)
    for table in completions(quick().fit(X), X, 1):
        assert (table["arm"] == arm).all()


def test_an_outcome_at_the_second_of_two_visits_is_not_constant():
    rng = np.random.default_rng(0)
    kg = rng.normal(80, 9, (60, 1)) + rng.normal(size=(60, 2))
    X = panel(kg=kg, pain=rng.normal(size=(60, 1)), cured=rng.choice(["yes", "no"], (60, 1)))
    X.loc[X["week"] == 0, ["pain", "cured"]] = None
    assert quick({"max_iter": 1}).fit(X).constant_columns_ == []


def test_a_level_that_is_written_once_at_a_later_visit_can_be_declared_to_change():
    X = with_arm(0)[0].assign(biopsy=with_arm(2, ("clear", "mild", "severe"))[0]["arm"])
    imputer = quick({"max_iter": 1, "as_is": ["arm", "biopsy"]}).fit(X)
    assert imputer.constant_columns_ == ["arm"]


@pytest.mark.parametrize("visit", [0, None])
def test_a_slip_in_an_arm_is_refused_by_name(visit):
    X, _ = with_arm(visit)
    X.loc[37, "arm"] = "drug"
    with pytest.raises(ValueError, match=r"'arm' would be constant.*'p007', at the rows 37.*as_is"):
        quick({"max_iter": 1}).fit(X)
    if visit is None:
        with pytest.raises(ValueError, match=r"in constant_columns, but changes.*'p007'"):
            quick({"max_iter": 1}, constant_columns=["arm"]).fit(X)
        assert quick({"max_iter": 1, "as_is": ["arm"]}).fit(X).constant_columns_ == []


def test_a_number_that_is_recorded_once_is_refused_until_it_is_declared():
    whole = ward()[["id", "week", "height", "pulse"]]
    X = whole.assign(height=whole["height"].mask(whole["id"].duplicated()))
    with pytest.raises(ValueError, match=r"recorded once.*constant_columns=\['height'\].*as_is"):
        quick({"max_iter": 1}).fit(X)
    same(quick(constant_columns="height").fit_transform(X), whole)
    lower, upper = quick({"as_is": ["height"]}).fit(X).impute_interval(X)
    assert (upper["height"] - lower["height"])[X["height"].isna()].min() > 5


@pytest.mark.parametrize(("columns", "message"), [(["tall"], "'tall'"), (["week"], "the time")])
def test_bad_constant_columns(columns, message):
    with pytest.raises(ValueError, match=f"constant_columns names {message}"):
        quick(constant_columns=columns).fit(ward())


# Subjects


@pytest.fixture(scope="module")
def weights():
    return quick().fit(hide_measures(ward()[["id", "week", "kg"]]))


@pytest.mark.parametrize("ids", [("P7", "P7 ", " P7\u200b"), (7, "7", 7.0), ("7", 7, "7.0")])
def test_the_spellings_of_an_id_are_one_subject(weights, ids):
    X = pd.DataFrame({"id": pd.Series(ids, dtype=object), "week": [0, 1, 2], "kg": [95, None, 97]})
    tidy = X.assign(id=ids[0])
    for found, expected in zip(completions(weights, X), completions(weights, tidy), strict=True):
        same(found, expected.assign(id=X["id"]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ids", [("ab", "AB"), ("07", "007"), ("007", 7)])
def test_ids_that_differ_by_case_or_leading_zeros_are_two_subjects(weights, ids):
    assert "case and leading zeros count" in weights.column_readings_["id"]
    X = pd.DataFrame({"id": pd.Series(ids).repeat(2).array, "kg": [95, None, 55, None]})
    X.insert(1, "week", [0, 1, 0, 1])  # one subject cannot have two rows for a time
    np.testing.assert_allclose(weights.transform(X)["kg"], [95, 96, 55, 56], atol=1)
    with pytest.warns(UserWarning, match=rf"'{ids[0]}', '{ids[1]}' in 'id' differ only by.*as_is"):
        filled = weights.transform(X.assign(week=[0, 1, 2, 3]))
    np.testing.assert_allclose(filled["kg"], [95, 96, 55, 56], atol=1)


def test_ids_that_differ_only_by_spaces_can_be_kept_apart():
    X = ward()[["id", "week", "kg"]]
    X["id"] = X["id"].replace("p001", "p000 ")
    with pytest.raises(ValueError, match=r"are one subject.*as_is=\['id'\]"):
        quick().fit(X)
    imputer = reopened(quick({"as_is": ["id"], "max_iter": 1}).fit(X))
    assert imputer.history(X)["last_kg"].isna().sum() == 40
    assert imputer.column_readings_["id"].endswith("each ID as it is written")


# Columns that go one way


def progress(n=150):
    rng = np.random.default_rng(0)
    falls = rng.poisson(rng.gamma(2, 0.6, (n, 1)), (n, 8)).cumsum(1)
    stage = (rng.random((n, 8)) < 0.15).cumsum(1).clip(max=2)
    return panel(
        falls=falls.astype(float),
        stock=100 - rng.exponential(2, (n, 8)).cumsum(1),
        diabetes=np.where((rng.random((n, 8)) < 0.08).cumsum(1) > 0, "yes", "no"),
        stage=np.array(["mild", "moderate", "bad"])[stage],
    )


def as_numbers(table):
    """Each column as one that never falls."""
    stage = table["stage"].map({"mild": 0, "moderate": 1, "bad": 2})
    parts = [table["falls"], -table["stock"], table["diabetes"] == "yes", stage]
    return pd.concat(parts, axis=1).astype(float)


@EITHER_DIRECTION
def test_what_never_goes_back_does_not_in_fills_or_draws(direction):
    whole = progress()
    X = hide_measures(whole, 0.3)
    X.loc[(X["id"] % 3 == 0) & (X["week"] > 3), "falls":] = None
    imputer = reopened(quick({"max_iter": 4}, direction=direction).fit(X))
    assert imputer.column_readings_["stock"] == "numbers; never rises"
    assert imputer.column_readings_["diabetes"] == "2 levels; never goes from 'yes' to 'no'"
    gaps = X.loc[:, "falls":].isna()
    tables = completions(imputer, X)
    for table in (*tables, *imputer.sample(X, 1, 0, shift={"falls": -1, "stock": 3})):
        goes_back = as_numbers(table).groupby(X["id"]).diff() < 0
        # Without the later visits, a gap may overshoot the next record.
        assert not (goes_back if direction == "both" else goes_back & gaps).any(axis=None)
    drawn = sum(as_numbers(table) for table in tables[1:]) / 3
    bias = (drawn - as_numbers(whole))[gaps].mean() / as_numbers(whole).std()
    assert abs(bias[["falls", "stock", "diabetes"]]).max() < 0.15
    lower = imputer.impute_interval(X)[0]["falls"]
    assert not (lower < X.groupby("id")["falls"].ffill()).any()


def test_as_is_switches_off_a_rule_between_visits():
    X = progress(60).assign(stock_0=lambda X: X.groupby("id")["stock"].transform("first"))
    assert "first visit" in quick({"max_iter": 1}).fit(X).column_readings_["stock_0"]
    imputer = quick({"max_iter": 1, "as_is": ["stock", "diabetes", "stock_0"]}).fit(X)
    readings = imputer.column_readings_
    assert readings["stock"] == readings["stock_0"] == "numbers"
    assert readings["diabetes"] == "2 levels"
    assert readings["falls"] == "numbers; never falls"
    asked = X.assign(stock=X["stock"].where(X["week"] != 3))
    moved = imputer.sample(asked, 1, 0, shift={"stock": 30})[0]
    assert (moved["stock"].diff()[X["week"] == 3] > 0).mean() > 0.9


# Chunks


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(not seen|held only|no value to learn)")
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("unit", lambda X: X["unit"].replace("C", "D")),
        ("fever", lambda X: X["fever"].replace("no", "mild")),
        ("kg", lambda X: X["kg"] + 25),
        ("week", lambda X: X["week"] + 52),
        ("dose", lambda X: X["id"].str[1:].astype(float) % 3),
        ("crp", lambda X: X["pulse"] / 9 + X.index % 7),
    ],
    ids=["level", "third level", "range", "time", "second value", "first value"],
)
def test_a_chunk_that_outgrows_the_first_is_taken_with_a_warning(column, change):
    first = hide_measures(ward()).assign(dose=1.0, crp=np.nan)
    later = hide_measures(ward(seed=1)).assign(dose=1.0, crp=np.nan)
    later[column] = change(later)
    imputer = quick({"max_iter": 1}).partial_fit(first)
    with pytest.warns(UserWarning, match=f"values of .*'{column}'.* the first did not prepare"):
        imputer = reopened(imputer.partial_fit(later))
    filled = imputer.transform(later)
    same(filled.mask(later.isna()), later, check_dtype=False)
    truth = ward(seed=1)["kg"] + 25 * (column == "kg")
    informed = later["kg"].isna() & (later.groupby("id")["kg"].transform("count") > 1)
    assert rmse(filled["kg"][informed], truth[informed]) < 2


def test_a_chunk_in_which_a_constant_changes_warns():
    X = ward()[["id", "week", "height", "kg"]]
    imputer = quick({"max_iter": 1}).partial_fit(X)
    with pytest.warns(UserWarning, match="'height' never changed within a subject"):
        imputer.partial_fit(X.assign(height=X["height"] + X["week"] / 10))


@pytest.mark.slow
def test_a_chunk_that_breaks_a_tie_ends_it_and_a_damaged_one_is_refused(tmp_path):
    X = progress(60)
    imputer = quick().partial_fit(X)
    later = X.assign(stock=X["stock"].to_numpy()[::-1])
    save(imputer.partial_fit(later), tmp_path / "model")
    readings = load(tmp_path / "model").column_readings_
    assert (readings["stock"], readings["falls"]) == ("numbers", "numbers; never falls")
    state = imputer.__getstate__()
    state["fitted"]["ties"]["one_ways"][0]["column"] = 99
    with pytest.raises(ModelFileError, match="a tie's column"):
        quick().__setstate__(state)
