"""One person's interview, with answers as people type them."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.helpers import clinic, correlated, quick_imputer, quick_selector

X, Y = clinic()
X = X.assign(admitted=pd.date_range("2024-01-01", periods=400), constant=1.0, copy=X["fever"])
X = X.assign(stay=pd.to_timedelta(np.arange(400) % 90, "h"), flag=["L", "N", "H", "N"] * 100)


@pytest.fixture(scope="module")
def selector():
    imputer = quick_imputer(min_value={"lactate": 0})
    groups = {"blood": ["sodium", "lactate"]}
    return quick_selector(imputer=imputer, feature_groups=groups, costs={"blood": 0.01}).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "typed", "meant"),
    [
        ("smoker", " Yes", "yes"),
        ("smoker", "n", "no"),
        ("smoker", True, "yes"),
        ("ward", "b", "B"),
        ("fever", "TRUE", True),
        ("fever", "no", False),
        ("lactate", " 3.5 ", 3.5),
        ("age", "61", 61),
        ("age", np.float32(61), 61),
        ("pain", "6.0", 6),
        ("stay", "1.5 days", pd.Timedelta(hours=36)),
        ("stay", "1 days 02:00:00", pd.Timedelta(hours=26)),
        ("stay", "P1DT2H", pd.Timedelta(hours=26)),
        ("admitted", "2024-03-01", pd.Timestamp("2024-03-01")),
    ],
)
def test_a_typed_answer_is_read_as_it_is_meant(selector, name, typed, meant):
    interview = selector.interview({name: typed})
    assert interview.answers == {name: meant}
    assert type(interview.answers[name]) is type(meant)
    row = pd.DataFrame([{column: meant if column == name else None for column in X}])
    np.testing.assert_allclose(interview.predict_proba(), selector.predict_proba(row)[0])


@pytest.mark.parametrize(
    ("name", "typed", "message"),
    [
        ("smoker", "maybe", "one of 'no', 'yes'"),
        ("ward", ["A"], "one of 'A', 'B', 'C'"),
        ("pain", 7, "one of 1, 2, 3, 4, 5, 6"),
        ("age", "61.5", "a whole number"),
        ("sodium", "1,400", "a number, such as"),
        ("sodium", "nan", "a number"),
        ("sodium", np.inf, "a number"),
        ("sodium", "", "a number"),
        *(("stay", text, "durations") for text in ("3,5 days", "2-3 days", "1 2 days", "3", "")),
        ("flag", "no", "one of 'H', 'L', 'N'"),
        ("age", True, "a whole number"),
        ("lactate", -1, "not possible"),
        ("admitted", "01/02/2024", "dates"),
        ("sodium", None, "use skip"),
        ("blood", 1, "is a group"),
        ("sodum", 1, "Did you mean 'sodium'"),
    ],
)
def test_an_impossible_answer_is_refused_and_changes_nothing(selector, name, typed, message):
    interview = selector.interview({"sodium": 140}, ["ward"])
    before = interview.answers, interview.skipped, interview.ask()
    with pytest.raises(ValueError, match=message):
        interview.tell(name, typed)
    assert (interview.answers, interview.skipped, interview.ask()) == before


def test_an_ambiguous_level_is_refused_and_a_far_number_warns(selector):
    codes = pd.DataFrame({"code": ["ab", "AB"] * 10})
    cased = quick_selector(imputer=quick_imputer(as_is=True)).fit(codes, [0, 1] * 10)
    assert cased.interview({"code": " AB"}).answers == {"code": "AB"}
    with pytest.raises(ValueError, match="ambiguous"):
        cased.interview({"code": "Ab"})
    with pytest.warns(UserWarning, match="'sodium'. Check its unit"):
        selector.interview({"sodium": 1400})


def test_each_question_comes_once_and_says_what_it_takes(selector):
    interview, questions = selector.interview(), {}
    assert interview.predict_proba() == pytest.approx([0.5, 0.5], abs=0.1)
    while question := interview.ask():
        assert interview.ask() == question
        assert question.name not in questions
        assert interview.stop_reason is None
        questions[question.name] = question
        interview.skip(question.name)
    assert (set(questions), interview.stop_reason) == (set(selector.questions_), "exhausted")
    assert interview.cost == 0
    assert questions["ward"].levels == {"ward": ["A", "B", "C"]}
    assert questions["pain"].levels == {"pain": [1, 2, 3, 4, 5, 6]}
    assert questions["age"].ranges == {"age": (20, 90)}
    assert questions["blood"].ranges["lactate"] == (0, 2.7)
    assert questions["fever"].kinds == {"fever": "boolean"}


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).lognormal(10, 1, 300),
        np.random.default_rng(0).lognormal(6, 1.5, 300).round(),
        np.random.default_rng(0).normal(0, 1e-4, 12),
        np.random.default_rng(0).permutation(100) + 18,
        np.r_[np.zeros(290), np.arange(10) * 17.3 + 1],
        pd.date_range("2024-01-01", periods=200, tz="Asia/Tokyo"),
        pd.date_range("2024-01-01 08:13", periods=60, freq="7min").time,
        pd.to_timedelta(np.arange(1, 90) * 47, "min"),
    ],
)
@pytest.mark.filterwarnings("ignore:Column 'x' (is|has|holds|looks)")
def test_a_range_holds_most_values_but_not_the_extremes_of_single_rows(values):
    x = pd.Series(values).sample(frac=1, random_state=0).reset_index(drop=True)
    interview = quick_selector().fit(x.to_frame("x"), np.arange(len(x)) % 2).interview()
    low, high = interview.ask().ranges["x"]
    assert x.min() < low < high < x.max() or (low == 0 < high < x.max())
    assert x.between(low, high).mean() >= (0.75 if len(x) > 20 else 0.4)
    with pytest.raises(ValueError, match="cannot be read") as refusal:
        interview.tell("x", "?!")
    assert str(x.max()) not in str(refusal.value)
    for extreme in (x.min(), x.max()):  # without a warning
        interview.tell("x", extreme)
        assert interview.answers == {"x": extreme}


@pytest.mark.filterwarnings("error")
def test_an_answer_in_a_unit_a_thousand_times_too_large_is_queried():
    x = pd.DataFrame({"d_dimer": np.random.default_rng(0).lognormal(6, 1, 300)})
    selector = quick_selector().fit(x, x["d_dimer"] > 500)
    selector.interview().tell("d_dimer", x["d_dimer"].min() / 2)
    with pytest.warns(UserWarning, match="Check its unit"):
        selector.interview().tell("d_dimer", 0.9)


@pytest.mark.filterwarnings("error")
def test_a_small_count_may_be_0_though_no_training_row_was():
    x = pd.DataFrame({"visits": np.random.default_rng(0).integers(1, 40, 300)})
    interview = quick_selector().fit(x, x["visits"] > 20).interview()
    interview.tell("visits", 0)
    assert interview.answers == {"visits": 0}


def test_a_group_is_paid_once_and_finished_first(selector):
    interview = selector.interview()
    assert (interview.ask().features, interview.ask().cost) == (["sodium", "lactate"], 0.01)
    interview.tell("sodium", 141)
    assert (interview.ask().name, interview.ask().features, interview.ask().cost) == (
        "blood",
        ["lactate"],
        0,
    )
    interview.skip("blood")
    assert (interview.cost, interview.answers) == (0.01, {"sodium": 141})
    assert interview.ask().name != "blood"


def test_answers_can_be_corrected_and_volunteered(selector):
    interview = selector.interview(skipped=["pain"])
    interview.tell("pain", 1)
    low = interview.predict_proba()
    interview.tell("pain", 6)
    assert (interview.answers, interview.skipped, interview.cost) == ({"pain": 6}, [], 1)
    assert interview.predict_proba()[0] > low[0]
    assert interview.predict() == "ill"
    with pytest.raises(ValueError, match="use tell"):
        interview.skip("pain")


def test_a_regression_on_an_array_is_rebuilt_from_json():
    table = correlated()
    selector = quick_selector(task="regression", budget=1).fit(table[:, :3], table[:, 3])
    interview = selector.interview()
    interview.tell(interview.ask().name, 1.0)
    rebuilt = selector.interview(json.loads(json.dumps(interview.answers)))
    assert (rebuilt.ask(), rebuilt.stop_reason) == (None, "budget")
    lower, upper = rebuilt.predict_interval()
    assert lower < rebuilt.predict() == interview.predict() < upper
    assert rebuilt.predict() == pytest.approx(0.8, abs=0.25)
