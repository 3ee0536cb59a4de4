"""`quotas`: at least so many answers from each set of questions."""

import copy
import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.frozen import FrozenEstimator

from skeddi import Flowchart, acquisition_report, information_curve, load, save
from skeddi._select import fit, rehearsal
from skeddi._table.cover import Cover
from tests.agreement import agreed
from tests.helpers import hide, quick_imputer, quick_selector

pytestmark = pytest.mark.filterwarnings("error")
A = ["a1", "a2", "a3", "a4"]
B = ["b1", "b2"]
C = ["c1", "c2"]
ITEMS = [*A, *B, *C]
SCALES = {"A": (A, 1), "B": (B, 1), "C": (C, 1)}
SEEDS = st.integers(0, 2**32 - 1)


def survey(n_rows=400, seed=0):
    """Only the items of A tell anything about the label."""
    rng = np.random.default_rng(seed)
    trait = rng.normal(size=n_rows)
    items = pd.DataFrame(rng.normal(size=(n_rows, len(ITEMS))), columns=ITEMS)
    items[A] = trait[:, None] + items[A] * [1.0, 0.9, 0.7, 0.4]
    return items, pd.Series(trait > 0, name="high")


X, Y = survey()
ROWS = survey(6, seed=1)[0]


@pytest.fixture(scope="module")
def fitted():
    return quick_selector().fit(X, Y)


@pytest.fixture
def selector(fitted):
    return copy.copy(fitted)


def n_answers(found, names):
    return found.mask[:, [ITEMS.index(name) for name in names]].sum(1)


def asked(found):
    return [[found.questions[q] for q in order if q >= 0] for order in found.order]


@pytest.mark.parametrize("strategy", ["adaptive", "static", "random"])
def test_the_budget_keeps_room(selector, strategy):
    selector.set_params(budget=4, strategy=strategy)
    assert not n_answers(selector.acquire(X), C).all()
    selector.set_params(quotas=SCALES)
    found = selector.acquire(X)
    assert all(n_answers(found, names).all() for names in (A, B, C))
    assert set(found.cost) == {4}
    assert set(agreed(selector, hide(ROWS, 0.3)).stop_reason) <= {"budget", "exhausted"}


def test_quotas_that_do_not_bind_change_nothing(selector):
    free = selector.set_params(budget=3).acquire(X)
    bound = selector.set_params(quotas={"length": (ITEMS, 3), "none": (C, 0)}).acquire(X)
    np.testing.assert_array_equal(free.order, bound.order)
    assert selector.set_params(budget=None).acquire(ROWS).mask.all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"confidence": 0}, "confidence"),
        ({"min_gain": 9}, "min_gain"),
        ({"error_costs": 0.01}, "settled"),
        ({"mean_budget": 4}, "mean_budget"),
    ],
)
def test_no_rule_stops_a_row_early_and_it_then_asks_only_what_is_owed(selector, rule, reason):
    selector.set_params(quotas=SCALES | {"length": (ITEMS, 4)}, **rule)
    found = agreed(selector, ROWS)
    assert all(n_answers(found, names).all() for names in (A, B, C))
    assert set(found.cost) == {4}
    assert set(found.stop_reason) == {reason}


def test_max_std_waits_too():
    selector = quick_selector(task="regression", max_std=99, quotas={"B": (B, 2)})
    found = selector.fit(X[ITEMS[1:]], X["a1"]).acquire(ROWS[ITEMS[1:]])
    assert all(sorted(names) == B for names in asked(found))
    assert set(found.stop_reason) == {"max_std"}


def test_a_row_below_min_gain_still_asks_its_best_question(selector):
    best = selector.interview().ask().name
    selector.set_params(min_gain=9, quotas={"length": (ITEMS, 1)})
    assert selector.interview().ask().name == best != ITEMS[0]


def test_a_quota_that_cannot_be_met_asks_what_it_can(selector):
    selector.set_params(confidence=0, quotas={"B": (B, 2), "C": (C, 1)})
    found = agreed(selector, ROWS.assign(b1=np.nan, c1=np.nan, c2=np.nan))
    assert asked(found) == [["b2"]] * len(ROWS)
    assert set(found.stop_reason) == {"confidence"}
    selector.set_params(confidence=None, budget=3)
    assert set(agreed(selector, ROWS.assign(b1=np.nan, b2=np.nan)).cost) == {3}


def test_what_volunteered_answers_leave_goes_to_the_quotas(selector):
    selector.set_params(budget=5, quotas=SCALES | {"length": (ITEMS, 5)})
    interview = selector.interview(dict.fromkeys(A, 0.0))
    assert interview.ask().name in B + C
    interview.tell(interview.ask().name, 0.0)
    assert interview.stop_reason == "budget"


def test_room_is_kept_for_prerequisites(selector):
    selector.set_params(budget=3, requires={"b1": "c1", "b2": "b1"}, quotas={"last": ("b2", 1)})
    assert asked(agreed(selector, ROWS)) == [["c1", "b1", "b2"]] * len(ROWS)
    with pytest.raises(ValueError, match="cost 3, with their prerequisites, but budget is 2"):
        selector.set_params(budget=2).predict(ROWS)


@pytest.mark.slow
def test_groups_known_features_ids_and_questions_that_do_not_apply():
    table = X.assign(b1=X["b1"] > 0, b2=X["b2"].where(X["b1"] > 0), user_id=np.arange(len(X)))
    selector = quick_selector(
        imputer=quick_imputer(applies_if={"b2": {"b1": [True]}}),
        feature_groups={"C": C},
        known_features=["a1"],
        confidence=0,
        budget=3,
        quotas={"A": (A, 1), "rest": (["b2", "C", "user_id"], 2)},
    )
    rows = table[:8].astype({"b1": object, "user_id": object})
    found = agreed(selector.fit(table, Y), rows)
    expected = [["C", "b1", "b2"] if applies else ["C", "b1"] for applies in rows["b1"]]
    assert [sorted(names) for names in asked(found)] == expected
    without_known = agreed(selector.set_params(budget=4), rows.assign(a1=np.nan))
    assert set(n_answers(without_known, A)) == {1}
    with pytest.raises(ValueError, match="'c1', which is bought with its group"):
        selector.set_params(quotas={"C": (C, 1)}).predict(rows)
    with pytest.raises(ValueError, match="has 1 question, besides 'user_id'"):
        selector.set_params(quotas={"rest": (["C", "user_id"], 2)}).predict(rows)


def test_candidates_say_what_the_quotas_bar_and_need(selector):
    assert "quotas" not in selector.interview().candidates()
    selector.set_params(budget=3, quotas=SCALES | {"length": (ITEMS, 3)})
    table = selector.interview({"a1": 0.0}).candidates()
    assert set(table.index[:4]) == {*B, *C}
    assert table["barred"].fillna("").tolist() == [""] * 4 + ["quotas"] * 3
    assert table.loc[["b1", "a2"], "quotas"].tolist() == ["B, length", "length"]


@pytest.mark.slow
@pytest.mark.parametrize("refit", [False, True])
def test_mean_budget_is_met(selector, refit):
    selector.set_params(mean_budget=3.5, quotas={"B": (B, 1), "C": (C, 1)})
    found = (selector.fit(X, Y) if refit else selector).acquire(X)
    assert n_answers(found, B).all()
    assert n_answers(found, C).all()
    assert found.cost.mean() == pytest.approx(3.5, rel=0.07)


def test_mean_budget_is_refused_where_gaps_make_the_quotas_dearer():
    table = X.assign(b1=X["b1"].mask(X.index % 2 == 0))
    selector = quick_selector(
        informative_gaps=True, costs={"b2": 9}, mean_budget=2, quotas={"B": (B, 1)}
    )
    with pytest.raises(
        ValueError, match=r"quotas alone cost [45]\.?\d* on average.*mean_budget is 2"
    ):
        selector.fit(table, Y)


def test_curves_and_reports(selector):
    selector.set_params(budget=4, quotas=SCALES)
    curve = information_curve(selector, X, Y)
    assert curve.mean_cost.tolist() == [0, 1, 2, 3, 4]
    assert curve.score[3] == copy.copy(selector).set_params(budget=3).score(X, Y)
    assert acquisition_report(selector, X, Y).loc["all", "score"] == curve.score[4]
    assert selector.feature_importances_[-2:].sum() >= 1
    assert selector.set_params(quotas=None).feature_importances_[-2:].sum() < 1


def test_a_flowchart_refuses_them(selector):
    with pytest.raises(ValueError, match=r"cannot follow the selector's 'quotas'.*quotas=None"):
        Flowchart(FrozenEstimator(selector.set_params(quotas=SCALES))).fit(X, Y)


def test_they_are_stored(selector, tmp_path):
    selector.set_params(budget=3, quotas=SCALES)
    save(selector, tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(selector))):
        assert again.quotas == SCALES
        assert asked(again.acquire(ROWS)) == asked(selector.acquire(ROWS))
    selector.set_params(quotas=json.loads(json.dumps(SCALES)))
    assert asked(again.acquire(ROWS)) == asked(selector.acquire(ROWS))


def test_an_earlier_model_has_none_and_finds_its_rehearsal():
    stored = load(Path(__file__).parent / "golden" / "format2" / "selector.skeddi")
    assert stored.quotas is None
    keys = set(stored._fitted.rehearsal.bought)
    assert rehearsal._key(stored._rules()) in keys
    assert rehearsal._key(stored._rules(quotas={})) in keys


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"quotas": [(A, 1)]}, "quotas must be a dict"),
        ({"quotas": {"A": 1}}, r"quotas\['A'\] must be a pair"),
        ({"quotas": {"A": A}}, r"quotas\['A'\] must be a pair"),
        ({"quotas": {"B": B}}, "the count must be an integer of at least 0; got 'b2'"),
        ({"quotas": {"A": (A, 0.5)}}, "the count must be an integer"),
        ({"quotas": {"A": (A, -1)}}, "the count must be an integer"),
        ({"quotas": {"A": (["A1"], 1)}}, "names 'A1'.*Did you mean 'a1'"),
        ({"quotas": {"A": (None, 1)}}, r"quotas\['A'\] names None"),
        ({"quotas": {"A": (["a1", 0], 1)}}, "names 'a1' twice"),
        ({"quotas": {"A": ([], 1)}}, "asks for 1 answer, but its set has 0 questions"),
        ({"quotas": {"B": (B, 3)}}, "asks for 3 answers, but its set has 2 questions"),
        ({"quotas": SCALES, "budget": 2}, "'A', 'B', 'C' cost 3, but budget is 2"),
        ({"quotas": SCALES, "mean_budget": 5, "costs": 2}, "cost 6, but mean_budget is 5"),
    ],
)
def test_mistakes_are_named_before_training_and_after(selector, monkeypatch, params, message):
    monkeypatch.setattr(fit, "train_with_imputer", None)
    with pytest.raises(ValueError, match=message):
        quick_selector(**params).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        selector.set_params(**params).predict(ROWS)


def random_problem(rng, n_questions):
    """Sets that may cross, costs that may be 0, and prerequisites that may form chains."""
    members = rng.random((rng.integers(1, 5), n_questions)) < 0.4
    if rng.random() < 0.5:
        scales = rng.integers(0, 3, n_questions) == np.arange(3)[:, None]
        members = np.vstack([scales, scales[0] | scales[1], np.ones(n_questions, bool)])
    members = members[members.any(1)] if members.any() else np.ones((1, n_questions), bool)
    counts = rng.integers(1, members.sum(1).clip(max=4) + 1)
    costs = rng.choice([0, 0.1, 0.2, 0.3, 1], n_questions)
    before = np.tril(rng.random((n_questions, n_questions)) < rng.choice([0, 0.2]), -1)
    for question in range(n_questions):
        before[question] |= before[before[question]].any(0)
    return members, counts, costs, before


def ways(members, counts, before):
    """Every set of questions that has its prerequisites and meets the quotas."""
    sets = np.array(list(itertools.product([False, True], repeat=len(before))))
    is_closed = ~((sets @ before) & ~sets).any(1)
    return sets[is_closed & (sets @ members.T.astype(int) >= counts).all(1)]


def as_params(members, counts, costs, before):
    names = np.array(ITEMS)
    return {
        "quotas": {k: (names[members[k]], counts[k]) for k in range(len(counts))},
        "costs": costs,
        "requires": {name: list(names[row]) for name, row in zip(ITEMS, before, strict=True)},
    }


@settings(max_examples=200)
@given(SEEDS)
def test_room_is_what_brute_force_finds(seed):
    rng = np.random.default_rng(seed)
    members, counts, costs, before = random_problem(rng, 8)
    sets = ways(members, counts, before)
    totals = sets @ costs
    limits = totals.min() + np.array([-0.05, 0.05, 0.15, 0.35])
    everything = np.ones((len(limits), 8), bool)
    waits = {q: everything & before[q] for q in np.flatnonzero(before.any(1))}
    cover = Cover(members, costs, np.tile(counts, (len(limits), 1)), everything, waits)
    np.testing.assert_allclose(cover.least_cost(), totals.min())
    expected = [sets[totals <= limit].any(0) for limit in limits]
    np.testing.assert_array_equal(cover.fits(limits, everything), expected)


@pytest.mark.slow
@given(SEEDS)
def test_an_interview_bars_just_what_leaves_no_room(fitted, seed):
    rng = np.random.default_rng(seed)
    members, counts, costs, before = random_problem(rng, len(ITEMS))
    sets = ways(members, counts, before)
    budget = (sets @ costs).min() + rng.choice([0, 0.1, 0.3])
    sets = sets[sets @ costs <= budget + 1e-9]
    params = as_params(members, counts, costs, before)
    interview = copy.copy(fitted).set_params(budget=budget, strategy="random", **params).interview()
    while question := interview.ask():
        answered = np.isin(ITEMS, list(interview.answers))
        is_ready = ~answered & ~(before & ~answered).any(1)
        fits = sets[sets[:, answered].all(1)].any(0) & is_ready
        table = interview.candidates()
        assert set(table.index[table["barred"].isna()]) == set(np.array(ITEMS)[fits])
        interview.tell(question.name, rng.normal())
    assert (sets == np.isin(ITEMS, list(interview.answers))).all(1).any()


@pytest.mark.slow
@given(
    SEEDS,
    st.sampled_from(["adaptive", "static", "random"]),
    st.sampled_from([{}, {"confidence": 0.7}, {"min_gain": 0.05}, {"error_costs": 2}]),
)
def test_any_quotas_are_met_within_the_budget_in_every_mode(fitted, seed, strategy, rule):
    rng = np.random.default_rng(seed)
    members, counts, costs, before = random_problem(rng, len(ITEMS))
    budget = (ways(members, counts, before) @ costs).min() + rng.choice([0, 0.2, 1])
    params = as_params(members, counts, costs, before) | rule
    selector = copy.copy(fitted).set_params(budget=budget, strategy=strategy, **params)
    found = agreed(selector, pd.concat([ROWS[:1], hide(ROWS[1:3], 0.3, seed)]))
    assert (found.cost <= budget).all()
    assert (members @ found.mask[0].astype(int) >= counts).all()
