"""What flowcharts, questionnaires and `RuleOut` say of themselves must be true of them."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator

from skeddi import Flowchart, Questionnaire, RuleOut, write_report
from skeddi._questionnaire import comparison
from skeddi._select import rehearsal
from tests.helpers import correlated, quick_selector

pytestmark = pytest.mark.slow
ROWS = pd.DataFrame(correlated(900, 7, rho=0.6)).add_prefix("q")
X = ROWS.iloc[:, :6]
SCORE = X.mean(axis=1).rename("calm")
DIED = (ROWS["q6"] > 0.5).astype(int).rename("died")
N = 300  # the training rows come first


@pytest.fixture(scope="module")
def classifier():
    return quick_selector().fit(X[:N], DIED[:N])


@pytest.fixture(scope="module")
def regressor():
    return quick_selector(task="regression").fit(X[:N], SCORE[:N])


def frozen(selector, **settings):
    return FrozenEstimator(copy.copy(selector).set_params(**settings))


@pytest.fixture(scope="module")
def chart(classifier):
    return Flowchart(frozen(classifier), max_leaves=1).fit(X[:N], DIED[:N])


@pytest.mark.parametrize(
    ("names", "classes", "horizon", "text"),
    [
        (["died"], [0, 1], None, "died = 0 (88%"),
        (["died"], [False, True], None, "died = no (88%"),
        (["PE"], ["No", "Yes"], None, "PE = No (88%"),
        ([0], [0, 1], None, "0 (88%"),
        (["relapse"], [False, True], 5.0, "no relapse by time 5 (12% risk of relapse by time 5"),
        ([0], [False, True], 2.5, "no event by time 2.5 (12% risk of event by time 2.5"),
    ],
)
def test_a_leaf_says_what_it_predicts(chart, names, classes, horizon, text):
    leaf = replace(chart._fitted.nodes[0], estimate=(0.88, 0.12))
    changes = {"target_names": names, "classes": [np.array(classes)], "horizon": horizon}
    changed = Flowchart()
    changed._adopt(replace(chart._fitted, nodes=[leaf], **changes))
    assert changed.to_text() == f"{text}; 300 rows)"


def test_too_few_positives_are_counted_in_y_too():
    with pytest.raises(ValueError, match=r"166 in y .* there are 35 \(y has 100\)"):
        RuleOut(Flowchart()).fit(X, np.arange(len(X)) < 100)


def test_a_chart_that_flags_everyone_says_why_and_claims_no_threshold(chart, tmp_path):
    y = pd.Series(np.arange(200) < 60, name="died").astype(int)
    with pytest.warns(UserWarning, match="miss none of the 60 positive .* max_leaves than 1,"):
        rule = RuleOut(FrozenEstimator(chart)).fit(X[N : N + 200], y)
    write_report(tmp_path / "report.html", rule, X[-100:], DIED[-100:])
    assert "rules out below" not in (tmp_path / "report.html").read_text("utf-8")


def test_rule_out_warns_of_the_spending_of_the_kept_protocol_alone(classifier, monkeypatch):
    """Every trial is made to fall short, each by a share of its own."""
    closest = rehearsal._closest
    shares = {}

    def falling_short(self, rules, plain, rows):
        costs = rules.params["error_costs"][0].tobytes()
        shares[costs] = len(shares) + 1
        return closest(np.array([200.0, shares[costs]]), 100)

    monkeypatch.setattr(rehearsal.Rehearsal, "_level", falling_short)
    selector = frozen(copy.deepcopy(classifier), mean_budget=2, error_costs={1: 200, 0: 30})
    with pytest.warns(UserWarning, match="Rows will spend") as caught:
        rule = RuleOut(selector, sensitivity=0.8).fit(X[N:500], DIED[N:500])
    kept = shares[rule.estimator_._error_costs[0].tobytes()]
    assert len(shares) > 3
    assert [str(own.message).split(" of")[0] for own in caught] == [
        f"Rows will spend about {kept}%"
    ]


def test_a_flowchart_does_not_warn_of_what_its_selector_would_spend():
    with pytest.warns(UserWarning, match="Rows will spend"):
        quick_selector(mean_budget=0.5).fit(X[:100], DIED[:100])
    with warnings.catch_warnings(action="error"):
        Flowchart(quick_selector(mean_budget=0.5), max_leaves=2).fit(X[:100], DIED[:100])


def test_a_questionnaire_that_stops_sooner_is_not_called_worse(regressor):
    protocol = Questionnaire(frozen(regressor, max_std=0.5)).fit(X[:N], SCORE[:N])._fitted
    thorough = frozen(regressor, max_std=0.15).estimator
    truth = SCORE[N:].to_numpy()[:, None]
    found = comparison.compare(thorough, protocol, X[N:], truth, np.ones(len(truth)))
    assert found["cost"] < found["selector_cost"] - 1
    assert found["loss"] - found["selector_loss"] > 0.1
    assert abs(found["excess"]) < 0.03


def test_a_questionnaire_that_needs_more_items_is_called_worse():
    """It asks a useless item first, and makes up for that with one more."""
    table = X.assign(q0=np.random.default_rng(1).normal(size=len(X)))
    score = table.iloc[:, 1:].mean(axis=1)
    selector = quick_selector(task="regression", max_std=0.4).fit(table[:N], score[:N])
    protocol = Questionnaire(FrozenEstimator(selector)).fit(table[:N], score[:N])._fitted
    wasteful = replace(protocol, rules=replace(protocol.rules, static_order=tuple(range(6))))
    truth = score[N:].to_numpy()[:, None]
    found = comparison.compare(selector, wasteful, table[N:], truth, np.ones(len(truth)))
    assert found["cost"] > found["selector_cost"]
    with pytest.warns(UserWarning, match="keeps less .* for the same spending"):
        comparison.warn_of_a_loss(found | {"held_out": True})


@pytest.mark.filterwarnings("ignore:The questionnaire keeps less")
def test_a_questionnaires_report_has_its_methods(classifier, regressor, tmp_path):
    cases = [
        (frozen(regressor, max_std=0.4), SCORE, ["multivariate normal", "at most 0.4 for calm."]),
        (frozen(classifier, budget=2, strategy="static"), DIED, ["latent class", "one order"]),
    ]
    for selector, y, phrases in cases:
        questionnaire = Questionnaire(selector).fit(X[:N], y[:N])
        write_report(tmp_path / "report.html", questionnaire, X[-100:], y[-100:])
        methods = (tmp_path / "report.html").read_text("utf-8").split("<h2>Methods")[1]
        assert all(phrase in methods for phrase in ["of 6 candidate questions", *phrases])
    assert "Its limits are budget 2." in methods
