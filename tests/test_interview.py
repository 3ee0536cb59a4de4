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
    with pytest.warns(UserWarning, match="letter case"):
        cased = quick_selector().fit(pd.DataFrame({"code": ["ab", "AB"] * 10}), [0, 1] * 10)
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
    assert questions["age"].ranges == {"age": (X["age"].min(), X["age"].max())}
    assert questions["blood"].ranges["lactate"] == (0, X["lactate"].max())
    assert questions["fever"].kinds == {"fever": "boolean"}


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
