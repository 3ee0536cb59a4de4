"""Deciding at the least total cost: error costs, prerequisites, average budgets and planning."""

import copy
import functools
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import skeddi
from skeddi import EDDISelector, OracleError
from skeddi._acquisition import decision
from skeddi._acquisition.risk import ClassRisk, SquaredRisk
from skeddi._acquisition.state import AcquisitionState
from skeddi._table.error_costs import read_error_costs
from skeddi._training import runs
from tests.agreement import agreed, unknown
from tests.helpers import clinic, correlated, hide, quick_bayesian, quick_imputer, quick_selector

X, Y = clinic(600)
NEW, TRUTH = clinic(1500, seed=1)
STAKES = {"ill": 100, "well": 20}


@pytest.fixture(scope="module")
def fitted():
    return quick_selector(imputer=quick_imputer(max_iter=8)).fit(X, Y)


@pytest.fixture
def selector(fitted):
    return copy.copy(fitted)


def test_the_saving_from_normal_evidence_is_that_of_numerical_integration():
    risk, p, spread = ClassRisk(np.array([[0, 1.0], [7, 0]])), np.array([0.8, 0.2]), 1.3
    grid = np.linspace(-12, 12, 20_001)
    joint = p * stats.norm.pdf(grid[:, None], np.array([-1, 1]) * spread**2 / 2, spread)
    expected = risk.expected(p) - np.trapezoid(risk.expected(joint), grid)
    assert risk.saving(p, np.array([spread**2]))[0] == pytest.approx(expected, abs=1e-6)
    squared, variance = SquaredRisk(2.0), np.array([9.0])
    strength = squared.strength(variance, squared.share(variance, np.log(2)))  # half the deviation
    assert squared.saving(variance, strength[None])[0] == pytest.approx(2 * 9 * 0.75)


def test_the_decision_has_the_least_expected_cost_wherever_it_is_shown(selector):
    found = agreed(selector.set_params(error_costs=STAKES), NEW[:4])
    assert set(found.stop_reason) == {"settled"}
    rows, truth = NEW[:150].set_axis(range(500, 650)), TRUTH[:150].to_numpy()
    found = selector.acquire(rows)
    ill = found.predict_proba()[:, 0]
    decision = np.where(100 * ill > 20 * (1 - ill), "ill", "well")
    assert ((decision == "ill") & (ill < 0.5)).any()
    last, lines = found.to_frame().groupby("row").last(), found.summary()
    staged = list(selector.staged_predict(rows))[-1]
    for shown in (selector.predict(rows), staged, last["prediction"], lines["prediction"]):
        assert list(shown) == list(decision)
    np.testing.assert_allclose(last["confidence"], np.where(decision == "ill", ill, 1 - ill))
    assert lines.index.equals(rows.index)
    total = found.cost + (decision != truth) * np.where(truth == "ill", 100, 20)
    assert selector.total_cost(rows, truth) == pytest.approx(total.mean())
    assert selector.total_cost(rows, truth, truth == "ill") == pytest.approx(
        total[truth == "ill"].mean()
    )
    for budget in (0, 7):
        fixed = selector.set_params(error_costs=None, budget=budget).acquire(rows)
        ill = fixed.predict_proba()[:, 0]
        errors = np.where(5 * ill > 1 - ill, 20 * (truth == "well"), 100 * (truth == "ill"))
        assert total.mean() < (errors + fixed.cost).mean()


def test_a_matrix_a_frame_and_a_dict_say_the_same_in_any_unit(selector):
    matrix = [[0, 100], [20, 0]]
    frame = pd.DataFrame(matrix, ["ill", "well"], ["ill", "well"]).iloc[::-1, ::-1]
    expected = selector.set_params(error_costs=STAKES).acquire(NEW[:20]).order
    for errors, costs in ((matrix, 1), (frame, 1), ({"ill": 5, "well": 1}, 0.05)):
        found = selector.set_params(error_costs=errors, costs=costs).acquire(NEW[:20])
        np.testing.assert_array_equal(found.order, expected)


def test_a_row_that_buys_nothing_has_its_line(selector):
    lines = selector.set_params(error_costs={"ill": 0.5, "well": 1}).acquire(NEW[:3]).summary()
    assert lines.iloc[0].tolist()[:4] == [0, 0, "settled", "well"]


@pytest.mark.slow
def test_a_question_is_ranked_by_what_it_does_for_the_decision():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 1500, p=[0.42, 0.42, 0.16])
    table = np.column_stack([y == 0, y == 2]) + rng.normal(size=(1500, 2)) * [0.2, 0.5]
    selector = quick_selector(imputer=quick_imputer(max_iter=8), budget=1).fit(table, y)
    assert selector.interview().ask().name == 0
    selector.set_params(error_costs=[[0, 0, 50], [0, 0, 50], [200, 200, 0]], requires=None)
    assert selector.interview().ask().name == 1


@pytest.mark.parametrize(("cost", "bought"), [(0.1, []), (1, [0]), (10, [0, 1])])
@pytest.mark.slow
def test_a_regression_buys_what_explains_more_than_its_price(cost, bought):
    assert (
        sum_of_two().set_params(error_costs=cost).acquire([[0.3, 0.3, 0.3]]).order[0].tolist()
        == bought
    )


@functools.cache
def sum_of_two():
    table = np.random.default_rng(0).normal(size=(1500, 4))
    selector = quick_selector(imputer=quick_imputer(max_iter=12), task="regression")
    return selector.fit(table[:, :3], table @ [2, 0.6, 0, 0.3])


@pytest.mark.slow
def test_the_total_cost_is_close_to_that_of_dynamic_programming():
    positive = np.array([[0.3, 0.8], [0.15, 0.6], [0.5, 0.5], [0.03, 0.97]])  # by test and class
    prior, costs, errors = np.array([0.75, 0.25]), [1, 1.5, 2, 4], np.array([[0, 30], [100, 0]])

    def joint(answers):
        known = [
            (p if a else 1 - p) for p, a in zip(positive, answers, strict=True) if a is not None
        ]
        return prior * np.prod(known, 0)

    def least(answers):
        options = [(joint(answers) @ errors).min()]
        for q in range(3 + (answers[2] is not None)):
            if answers[q] is None:
                after = (least((*answers[:q], a, *answers[q + 1 :])) for a in (0, 1))
                options.append(costs[q] * joint(answers).sum() + sum(after))
        return min(options)

    rng = np.random.default_rng(0)
    y = (rng.random(6000) < prior[1]) * 1
    selector = EDDISelector(costs=costs, error_costs=errors, requires={3: [2]}, random_state=0)
    selector.fit((rng.random((6000, 4)) < positive.T[y]) * 1, y)
    every = np.array(list(itertools.product((0, 1), repeat=4)))
    weights = np.array([joint(answers) for answers in every]).ravel()
    total = selector.total_cost(every.repeat(2, 0), np.tile([0, 1], 16), weights)
    assert 1 - 1e-9 < total / least((None,) * 4) < 1.03
    assert selector.acquire(every).mask[:, 3].any()


@pytest.mark.slow
def test_prerequisites_come_first_and_are_bought_only_with_what_they_unlock():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"weak": NEW["age"], "scan": rng.normal(size=1500), "biopsy": NEW["lactate"]}
    )
    selector = quick_selector(imputer=quick_imputer(max_iter=6), requires={"biopsy": ["scan"]})
    selector.fit(table, TRUTH)
    rows = table[:3].assign(scan=[0.1, 0.2, None])
    for strategy in ("static", "adaptive"):
        found = agreed(selector.set_params(budget=2, strategy=strategy), rows)
        assert found.order.tolist() == [[1, 2], [1, 2], [0, -1]]
    assert selector.static_order_ == ["scan", "biopsy", "weak"]
    assert selector.set_params(budget=1).interview().ask().name == "weak"
    selector.set_params(budget=None, error_costs=30)
    assert selector.interview(skipped=["weak"]).ask().name == "scan"
    assert (
        selector.set_params(costs={"scan": 15}).interview(skipped=["weak"]).stop_reason == "settled"
    )


def test_a_prerequisite_that_is_answered_needs_none_of_its_own(selector):
    selector.set_params(requires={"lactate": "sodium", "sodium": ["age"]})
    assert selector.interview({"sodium": 140}).ask().name == "lactate"


def test_candidates_say_what_each_question_is_worth_and_why_it_is_barred(selector):
    selector.set_params(
        error_costs=STAKES, requires={"lactate": ["age"]}, costs={"ward": 9}, budget=5
    )
    interview = selector.interview({"smoker": "no"}, ["fever"])
    lines = interview.candidates()
    assert lines.index[0] == interview.ask().name
    assert set(lines.index) == set(X) - {"smoker"}
    barred = {"ward": "budget", "fever": "skipped", "lactate": "requires age"}
    assert lines["barred"].dropna().to_dict() == barred
    assert lines["value"].idxmax() == lines["gain"].idxmax() == "lactate"
    assert lines["cost"]["ward"] == 9
    assert f"1 answered, 1 skipped, cost 1, prediction 'ill', next {lines.index[0]!r}" in repr(
        interview
    )


@pytest.mark.parametrize(
    "others",
    [{}, {"budget": 3}, {"costs": {"sodium": 2, "pain": 0.5}}, {"requires": {"pain": "age"}}],
)
@pytest.mark.slow
def test_an_average_budget_is_met_on_new_rows_after_any_change(selector, others):
    found = selector.set_params(mean_budget=2, **others).acquire(NEW)
    assert found.cost.mean() == pytest.approx(2, rel=0.07)
    assert "mean_budget" in found.stop_reason
    assert 2 < found.cost.max() <= others.get("budget", 99)
    np.testing.assert_array_equal(agreed(selector, NEW[5:8]).mask, found.mask[5:8])
    np.testing.assert_allclose(selector.feature_importances_, found.mask.mean(0), atol=0.1)


def test_an_average_budget_goes_to_the_hard_rows(selector):
    fixed = selector.set_params(budget=2).score(NEW, TRUTH)
    assert selector.set_params(budget=None, mean_budget=2).score(NEW, TRUTH) > fixed
    with pytest.warns(UserWarning, match="will spend about 0% of mean_budget"):
        assert selector.set_params(mean_budget=0.8).acquire(NEW).cost.mean() == 0  # all ask or none
    assert selector.set_params(mean_budget=0).acquire(NEW[:9]).cost.max() == 0
    assert selector.set_params(mean_budget=8).acquire(NEW[:9]).mask.all()


@pytest.mark.slow
def test_intervals_shrink_with_the_error_and_max_std_stops_at_it():
    def items(n_rows, seed):
        parts = [correlated(n_rows, 4, 0.4, seed + k) for k in range(2)]
        table = pd.DataFrame((3 + 1.3 * np.hstack(parts)).round().clip(1, 5))
        return table, pd.DataFrame(
            {"calm": table.iloc[:, :4].mean(axis=1), "warm": table.iloc[:, 4:].mean(axis=1)}
        )

    selector, (new, truth) = EDDISelector(task="regression", random_state=0), items(1000, 5)
    lower, upper = selector.fit(*items(1500, 0)).predict_interval(new)
    assert (upper - lower).max() < 0.05
    assert selector.predict_interval(new[:1] * 0 + 1)[0].tolist() == [[1, 1]]
    for length in (0, 2, 4):
        lower, upper = selector.set_params(budget=length).predict_interval(new)
        inside, fixed = ((lower <= truth) & (truth <= upper)).to_numpy(), upper - lower < 0.05
        assert inside[fixed].all() and 0.87 < inside[~fixed].mean() < 0.94
    lines = selector.set_params(budget=None, max_std={"warm": 0.45}).acquire(new).summary()
    assert set(lines["stop_reason"]) == {"max_std"} and lines["warm_std"].max() <= 0.45
    error = np.square(lines["warm_prediction"] - truth["warm"]).mean() ** 0.5
    assert error == pytest.approx(np.square(lines["warm_std"]).mean() ** 0.5, rel=0.1)
    assert selector.interview(new.iloc[0].to_dict()).summary()["calm_prediction"] == pytest.approx(
        truth["calm"][0], abs=0.01
    )


@pytest.mark.slow
def test_planning_asks_first_for_a_context_that_says_nothing_itself():
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.integers(3, size=3000), rng.normal(size=(3000, 3))])
    y = table[np.arange(3000), 1 + table[:, 0].astype(int)] > 0
    selector = EDDISelector(budget=2, random_state=0).fit(table, y)
    assert selector.plan_.planning and selector.interview().ask().name == 0
    assert selector.score(table, y) > 0.95
    assert selector.set_params(budget=1).interview().ask().name != 0  # nothing could follow


def test_planning_is_off_where_it_does_not_pay_unless_forced(fitted):
    assert fitted.plan_.planning is False
    assert quick_selector(planning=True).fit(X[:50], Y[:50]).plan_.planning is True


@pytest.mark.parametrize(
    "kind",
    [
        {},
        pytest.param({"imputer": quick_bayesian()}, marks=pytest.mark.slow),
        pytest.param({"estimator": LogisticRegression(max_iter=999)}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_every_setting_survives_a_clone_and_storage(kind, tmp_path):
    rules = {"error_costs": np.array([[0, 90], [20, 0]]), "requires": {"blood": ["age"]}}
    rules |= {"feature_groups": {"blood": ["sodium", "lactate"]}, "planning": True}
    selector = clone(quick_selector(mean_budget=2.5, **rules | kind)).fit(X[:200], Y[:200])
    copies = [pickle.loads(pickle.dumps(selector))]
    if "estimator" not in kind:
        skeddi.save(selector, tmp_path / "model")
        copies.append(skeddi.load(tmp_path / "model"))
    agreed(selector, hide(NEW[:2], 0.2))
    for other in copies:
        pd.testing.assert_frame_equal(*(s.acquire(NEW[:9]).to_frame() for s in (selector, other)))
        np.testing.assert_array_equal(other.feature_importances_, selector.feature_importances_)


@pytest.mark.slow
def test_several_class_targets_have_their_own_error_costs_and_names():
    y = pd.DataFrame({"outcome": Y, "ward": X["ward"].astype(str)})
    error_costs = {"outcome": {"ill": 1, "well": 0}, "ward": {"A": 1, "B": 50, "C": 1}}
    selector = quick_selector(error_costs=error_costs)
    found = selector.fit(table := X.drop(columns="ward"), y).acquire(table[:20]).summary()
    assert selector.target_names_ == ["outcome", "ward"]
    assert set(found["outcome_prediction"]) == {"ill"} and set(found["ward_prediction"]) == {"B"}
    expected = (found["cost"] + (y["ward"][:20] != "B")).mean()
    assert selector.total_cost(table[:20], y[:20].iloc[:, ::-1]) == pytest.approx(expected)


@pytest.mark.slow
def test_a_search_over_the_settings_trains_once_a_fold(tmp_path, monkeypatch):
    started, start = [], runs.start
    monkeypatch.setattr(runs, "start", lambda *given: started.append(1) or start(*given))
    grid = {"error_costs": [STAKES, 5], "mean_budget": [1, None], "planning": [True, False]}
    grid = [grid, {"requires": [{"pain": ["age"]}], "error_costs": [STAKES]}]
    search = GridSearchCV(quick_selector(memory=str(tmp_path)), grid, cv=2, refit=False)
    search.set_params(scoring=lambda own, X, y: -own.total_cost(X, y), error_score="raise")
    assert search.fit(X[:120], Y[:120]).best_params_["error_costs"] == 5
    assert len(started) == 2


def test_a_resumed_oracle_run_ends_as_an_unbroken_one_does(selector):
    table, calls = hide(NEW[:30], 0.3), []

    def oracle(rows, features):
        calls.append([(row, name) for row in rows for name in features])
        if len(calls) == 5:
            calls[-1] = []
            raise ConnectionError
        return table.iloc[rows][features]

    with pytest.raises(OracleError) as caught:
        selector.set_params(budget=3).acquire(unknown(table), oracle)
    error, whole = pickle.loads(pickle.dumps(caught.value)), selector.acquire(table)
    assert error.cost.any() and error.unavailable.any()
    found = selector.acquire(error.X_known, oracle, resume=error)
    for field in ("cost", "mask", "unavailable", "stop_reason"):
        np.testing.assert_array_equal(getattr(found, field), getattr(whole, field))
    cells = list(itertools.chain(*calls))
    assert len(cells) == len(set(cells))
    with pytest.raises(ValueError, match=r"resume is from a table of shape \(30, 7\)"):
        selector.acquire(error.X_known[:5], oracle, resume=error)


@pytest.mark.slow
def test_the_report_and_the_curve_agree_with_the_selector(selector):
    rows, truth = NEW[:120].assign(ward=hide(NEW[["ward"]], 0.2)), TRUTH[:120]
    report = skeddi.acquisition_report(
        selector.set_params(error_costs=STAKES), rows, truth, by="ward"
    )
    assert report.index.tolist() == ["all", "A", "B", "C", "missing"]
    own, line = rows["ward"] == "B", report.loc["B"]
    assert line["rows"] == own.sum()
    assert line["score"] == pytest.approx(selector.score(rows[own], truth[own]))
    assert line["total_cost"] == pytest.approx(selector.total_cost(rows[own], truth[own]))
    cost = selector.acquire(rows).cost
    ends = report.loc["all", ["mean_cost_lower", "mean_cost_upper"]]
    np.testing.assert_allclose(
        ends, stats.norm.interval(0.95, cost.mean(), stats.sem(cost)), atol=0.06
    )
    display = skeddi.InformationCurveDisplay.from_estimator(
        selector, rows, truth, strategies="adaptive", budgets=[0, 2], total_cost=True
    )
    expected = [selector.set_params(budget=b).total_cost(rows, truth) for b in (0, 2)]
    np.testing.assert_allclose(display.lines_[0].get_ydata(), expected)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"error_costs": {"sick": 3}}, "It names 'sick', but the classes are 'ill'"),
        ({"error_costs": {"ill": 5000}}, r"lacks 'well'.*error_costs=\{'ill': 5000, 'well': 1\}$"),
        ({"error_costs": pd.Series({"well": 0.1})}, "must name every class, but lacks 'ill'"),
        ({"costs": dict.fromkeys(X.columns[:-1], 0.5)}, r"not 'lactate'.*0.5, 'lactate': 1\}$"),
        ({"costs": dict.fromkeys(range(4), 2)}, "most questions, but not 'fever', 'sodium'"),
        ({"error_costs": {"ill": -3}}, r"error_costs\['ill'\] must be a number of at least 0"),
        ({"error_costs": [[0, 1], [np.nan, 0]]}, r"error_costs\[1, 0\] must be"),
        ({"error_costs": np.ones((3, 2))}, r"shape \(3, 2\).*2 by 2"),
        ({"requires": {"age": ["pain"], "pain": ["age"]}}, "cycle: '(age|pain)' before '"),
        ({"requires": {"age": ["age"]}}, "cycle: 'age' before 'age'"),
        ({"requires": {"age": ["pian"]}}, r"requires\['age'\] names 'pian'.*'pain'"),
        ({"requires": ["age"]}, "requires must be a dict"),
        ({"max_std": 1}, "max_std is the standard deviation of a numeric target"),
        ({"mean_budget": 3, "budget": 2}, r"mean_budget \(3\) is above budget \(2\)"),
        ({"mean_budget": -1}, "mean_budget must be a number of at least 0"),
    ],
)
def test_a_bad_setting_is_named_before_training_and_after(selector, params, message, monkeypatch):
    monkeypatch.delattr(runs, "start")
    with pytest.raises((ValueError, TypeError), match=message):
        quick_selector(**params).fit(X, Y)
    with pytest.raises((ValueError, TypeError), match=message):
        selector.set_params(**params).predict(X[:1])


def test_only_what_can_be_asked_needs_a_price():
    table = X[:60].assign(note="a")
    imputer = quick_imputer(column_kinds={"note": "passthrough"})
    costs = dict.fromkeys(X.columns[1:], 2)
    selector = quick_selector(imputer=imputer, costs=costs, known_features=["age"])
    assert set(selector.fit(table, Y[:60]).acquire(table).cost) == {12}
    assert set(selector.set_params(costs=dict.fromkeys(X.columns[1:4], 2)).acquire(table).cost) == {
        9
    }


CLASSES = ["dead", "ill", "well"]


@pytest.mark.parametrize(
    ("error_costs", "expected"),
    [
        (STAKES | {"dead": 900}, (900 + 20) / 3),
        (pd.DataFrame([[0, 700, 900], [1, 0, 100], [1, 20, 0]], CLASSES, CLASSES), (700 + 20) / 3),
    ],
)
def test_a_class_that_fit_did_not_see_is_charged_as_missed(selector, error_costs, expected):
    selector.set_params(error_costs=error_costs, budget=0)  # so all are called ill
    assert selector.total_cost(X[:3], CLASSES) == pytest.approx(expected)
    report = skeddi.acquisition_report(selector, X[:3], CLASSES)
    assert report["total_cost"]["all"] == pytest.approx(expected)
    curve = skeddi.information_curve(selector, X[:3], CLASSES, budgets=[0])
    assert curve.total_cost[0] == pytest.approx(expected)


def test_an_unseen_class_needs_a_cost(selector):
    assert selector.set_params(error_costs=7, budget=0).total_cost(X[:1], ["dead"]) == 7
    with pytest.raises(ValueError, match="classes not seen at fit: 0"):
        selector.total_cost(X[:1], [0])
    with pytest.raises(ValueError, match="lacks 'dead'"):
        selector.set_params(error_costs=STAKES).total_cost(X[:3], CLASSES)


def test_several_targets_name_every_target_and_may_name_more_classes():
    classes = [np.array([0, 1]), np.array([1, 2])]
    first, second = read_error_costs({0: 3, 1: 4, 2: 5, 3: 6}, ["a", "b"], classes)
    assert first.tolist() == [[0, 3], [4, 0]]
    assert second.tolist() == [[0, 4], [5, 0]]
    with pytest.raises(ValueError, match=r"error_costs=\{'a': 50, 'b': 1\}$"):
        read_error_costs({"a": 50}, ["a", "b"], classes)


def test_every_question_has_a_value_however_the_rows_are_chunked(selector, monkeypatch):
    rules = selector.set_params(error_costs=STAKES)._rules()
    state = AcquisitionState.knowing(np.full((2, 7), np.nan), np.zeros((2, 7), bool))
    monkeypatch.setattr(decision, "SHORTLIST", 2)
    whole = decision.values(rules.step(state, np.arange(2), {}))
    monkeypatch.setattr(decision, "CHUNK_FLOATS", 1)
    chunked = decision.values(rules.step(state, np.arange(2), {}))
    assert (whole > 0).sum(1).min() > 2
    np.testing.assert_allclose(chunked, whole, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("frozen", [False, True])
def test_an_average_budget_is_met_on_complete_rows_after_training_on_gaps(frozen):
    table = correlated(3000, 11, 0.4)
    complete = table[:, :10]
    y = table[:, 10] > 0
    gappy = hide(complete[:1000], 0.5)
    imputer = quick_imputer(max_iter=6)
    if frozen:
        imputer = FrozenEstimator(imputer.fit(np.c_[gappy, y[:1000]]))
    selector = quick_selector(imputer=imputer, mean_budget=3).fit(gappy, y[:1000])
    assert selector.acquire(complete[1000:]).cost.mean() == pytest.approx(3, rel=0.1)
    selector.set_params(mean_budget=2, budget=6)
    assert selector.acquire(complete[1000:]).cost.mean() == pytest.approx(2, rel=0.1)


def test_a_total_cost_needs_error_costs(selector):
    with pytest.raises(ValueError, match="needs error_costs"):
        selector.total_cost(X[:2], Y[:2])


@pytest.mark.parametrize("rule", [{"error_costs": 0.5}, {"mean_budget": 0}])
def test_a_free_question_does_not_lead_a_random_order_to_paid_ones(selector, rule):
    found = selector.set_params(strategy="random", costs={"smoker": 0}, **rule).acquire(NEW[:20])
    assert found.order.tolist() == [[1]] * 20


def test_free_questions_are_asked_best_first_with_error_costs_too(selector):
    first = selector.set_params(costs=0).interview().ask().name
    assert selector.set_params(error_costs=STAKES).interview().ask().name == first == "lactate"


def test_the_deviation_is_that_of_a_wrapped_regressors_own_error():
    table = correlated(400, 2, 0.99)
    selector = quick_selector(DummyRegressor(), max_std=0.5).fit(table[:, :1], table[:, 1])
    lines = selector.acquire(table[:, :1]).summary()
    assert np.square(lines["std"]).mean() == pytest.approx(table[:, 1].var(), rel=0.15)


@pytest.mark.parametrize("given", [[50, 10], {"a": 50, "b": 10}, [{0: 50, 1: 50}, 10]])
def test_each_class_target_may_have_a_number(given):
    first, second = read_error_costs(given, ["a", "b"], [np.arange(2)] * 2)
    assert (first.tolist(), second.tolist()) == ([[0, 50], [50, 0]], [[0, 10], [10, 0]])
    with pytest.raises(ValueError, match="both targets and classes"):
        read_error_costs({0: 50, 1: 10}, [0, 1], [np.arange(2)] * 2)
