"""The survey forms, on every path, in the engines that run them."""

import datetime as dt
import html
import json
import re
import sys
from dataclasses import replace
from importlib.metadata import distribution

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree
from pyxform.xls2xform import convert

from skeddi import Flowchart
from skeddi._flowchart import form, markup, wording
from skeddi._flowchart.chart import Guarantee, Node, Split
from skeddi._flowchart.ordering import in_order
from skeddi._table.error_costs import ErrorCosts
from tests import charts
from tests.charts import LABELS, SCRIPT
from tests.engines import as_redcap_would, in_javarosa, in_surveyjs, plain, read_dictionary, visible
from tests.helpers import quick_imputer, quick_selector

pytestmark = pytest.mark.slow
PROMPTS = LABELS | {"waited": "waited (hours)"}
ENGINES = {
    "xlsform": ("form.xlsx", in_javarosa),
    "surveyjs": ("form.json", in_surveyjs),
    "redcap": ("form.csv", as_redcap_would),
}
LEAF = Node(9, (0.25, 0.75))
AGE = 4  # the feature
PAIN = 2


@pytest.fixture(scope="module", params=["classification", "regression", 0, 1])
def chart(request):
    if isinstance(request.param, str):
        return charts.grown(request.param)
    return charts.random_chart(request.param)


def filled_in(chart, tool, respondents, folder, labels=LABELS):
    name, engine = ENGINES[tool]
    getattr(chart, f"to_{tool}")(folder / name, labels)
    found = engine(folder / name, respondents)
    assert len(found) == len(respondents)
    return found


def respondent(row, tool):
    """An answer that is missing is left empty, or else given as such: by turns."""
    answers = {}
    for name, value in row.items():
        if pd.notna(value):
            answers[PROMPTS.get(name, name)] = charts.typed(name, value)
        elif row.name % 2 and name in (SCRIPT, "pain", "age"):
            answers[name] = "999" if name == "age" else "No answer"
    if tool == "xlsform":
        answers |= {name: f"{answers[name]}:00" for name in ("arrived", "woke") if name in answers}
    return answers


def path_of(chart, row):
    """The columns that the flowchart asks this row, in order."""
    interview = chart.interview()
    asked = []
    while question := interview.ask():
        asked.append(PROMPTS.get(question.name, question.name))
        if pd.isna(row[question.name]):
            interview.skip(question.name)
        else:
            interview.tell(question.name, row[question.name])
    return asked


@pytest.mark.parametrize("tool", ENGINES)
def test_every_path_asks_and_ends_as_the_flowchart_does(chart, tool, tmp_path):
    rows = charts.rows_for_every_path(chart)
    ends = chart._ends(rows)
    assert set(ends) == {ending.node for ending in form.describe(chart._fitted, None).endings}
    found = filled_in(chart, tool, [respondent(row, tool) for _, row in rows.iterrows()], tmp_path)
    summary = chart.acquire(rows).summary()
    for k, (asked, notes, valid, values) in enumerate(found):
        line = summary.iloc[k]
        arranged = sorted if tool == "redcap" else list  # which has one place for each column
        assert valid and arranged(asked) == arranged(path_of(chart, rows.iloc[k]))
        assert int(values["node"]) == ends[k]
        (note,) = [html.unescape(visible(note)) for note in notes if "has no answer" not in note]
        assert ("Incomplete" in note) == (chart._fitted.nodes[ends[k]].split is not None)
        if "confidence" in line:
            stored = values["prediction"]
            assert line["prediction"] == (
                chart.classes_[int(stored)] if tool == "redcap" else stored
            )
            assert f"Result: {line['prediction']}" in note
            assert float(values["probability"]) == line["confidence"]
        else:
            numbers = [float(values[name]) for name in ("prediction", "lower", "upper")]
            assert numbers == line[["prediction", "lower", "upper"]].tolist()


def asking(feature, threshold, first, second):
    return replace(LEAF, split=Split(feature, threshold, None, first, second, None))


def names_in(chart, tool, folder):
    """Of the fields that take an answer, and of those that store one."""
    path = folder / ENGINES[tool][0]
    getattr(chart, f"to_{tool}")(path)
    if tool == "redcap":
        names = [row[0] for row in read_dictionary(path) if row[0].startswith("q")]
        return names, names
    if tool == "surveyjs":
        elements = json.loads(path.read_text())["pages"][0]["elements"]
        stored = dict.fromkeys(own.get("valueName", own["name"]) for own in elements)
        return [own["name"] for own in elements], list(stored)
    rows = list(openpyxl.load_workbook(path)["survey"].values)[1:]
    asked = [name for kind, name, *_ in rows if kind not in ("calculate", "note")]
    return asked, [name for _, name, *_ in rows if name.startswith("q")]


@pytest.mark.parametrize("tool", ENGINES)
def test_a_column_that_two_branches_ask_has_one_field(tool, tmp_path):
    nodes = [asking(1, 5e-5, 1, 4), asking(AGE, 30, 2, 3), LEAF, LEAF, asking(PAIN, 2, 5, 6), LEAF]
    nodes += [asking(AGE, 50, 7, 8), LEAF, LEAF]
    expected = ["q0_kg", "q4_pain", "q1_age"]
    assert names_in(charts.with_nodes(nodes), tool, tmp_path) == (expected, expected)


@pytest.mark.parametrize("tool", ENGINES)
def test_columns_that_are_asked_in_opposite_orders_are_still_stored_once(tool, tmp_path):
    nodes = [asking(1, 5e-5, 1, 6), asking(AGE, 30, 2, 3), LEAF, asking(PAIN, 2, 4, 5), LEAF, LEAF]
    nodes += [asking(PAIN, 3, 7, 8), LEAF, asking(AGE, 50, 9, 10), LEAF, LEAF]
    chart = charts.with_nodes(nodes)
    asked, stored = names_in(chart, tool, tmp_path)
    assert sorted(stored) == ["q0_kg", "q1_age", "q3_pain"]
    assert len(asked) == (3 if tool == "redcap" else 4)
    people = [{"体重 kg": weight, "age": "60", "pain": "4"} for weight in ("0.00001", "0.00009")]
    for found in filled_in(chart, tool, people, tmp_path, None):
        assert (float(found.values["q1_age"]), found.values["q3_pain"]) == (60, "c3")


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, unique=True), min_size=1, max_size=5))
def test_a_column_has_two_places_only_if_paths_disagree_on_the_order(paths):
    for paths in ([sorted(path) for path in paths], paths):  # noqa: B020
        nodes = [(p, k) for p, path in enumerate(paths) for k in range(len(path))]
        feature_of = {n: paths[p][k] for n, (p, k) in enumerate(nodes)}
        earlier = {n: set(range(n - k, n)) for n, (_, k) in enumerate(nodes)}
        places = in_order(feature_of, earlier)
        place_of = {node: k for k, place in enumerate(places) for node in place}
        assert all(place_of[other] < place_of[n] for n in feature_of for other in earlier[n])
        assert all(len({feature_of[node] for node in place}) == 1 for place in places)
        if all(path == sorted(path) for path in paths):
            assert len(places) == len(set(feature_of.values()))


@pytest.mark.parametrize("tool", ["xlsform", "surveyjs"])
def test_an_impossible_answer_is_refused_and_a_code_is_not(tool, tmp_path):
    chart = charts.with_nodes([asking(AGE, 30, 1, 2), LEAF, LEAF])
    ages = ["17", "18", "999", *["30.5"] * (tool == "surveyjs")]
    found = filled_in(chart, tool, [{"age": age} for age in ages], tmp_path)
    assert [own.valid for own in found] == [False, True, True, False][: len(ages)]


@pytest.mark.parametrize("tool", ENGINES)
def test_a_chart_of_one_leaf_is_a_form_with_only_its_result(tool, tmp_path):
    (found,) = filled_in(charts.with_nodes([LEAF]), tool, [{}], tmp_path)
    assert (found.asked, len(found.notes), float(found.values["probability"])) == ([], 1, 0.75)


@pytest.mark.parametrize("tool", ENGINES)
def test_labels_word_the_questions_choices_and_result_of_every_form(tool, tmp_path):
    labels = {
        "age": {"label": "How old?", "unit": "years", "hint": "At the last birthday."},
        "pain": {"label": "Pain?", "choices": {1: "none, at all", 5: "worst"}},
        charts.CLASSES[0]: {"label": "Low", "hint": "Go home."},
    }
    nodes = [asking(AGE, 30, 1, 2), LEAF, asking(PAIN, 2, 3, 4), LEAF, LEAF]
    person = {"How old? (years)": "40", "Pain?": "none, at all"}
    chart = charts.with_nodes(nodes)
    (found,) = filled_in(chart, tool, [person], tmp_path, labels)
    assert found.asked == list(person) and int(found.values["node"]) == 3
    assert chart.classes_[1] == charts.CLASSES[0] and "Result: Low" in found.notes[0]
    described = form.describe(chart._fitted, labels)
    assert described.questions[0].hint.startswith("At the last birthday. Usually from")
    assert "Go home. Probability of Low: 75%" in described.endings[0].explanation


@pytest.mark.parametrize("tool", ENGINES)
def test_an_action_and_an_ending_that_must_not_rule_out_have_no_probability(tool, tmp_path):
    costs = ErrorCosts([np.array([[9, 2, 0], [0, 1, 9]])], [np.array(["home", "watch", "admit"])])
    (found,) = filled_in(charts.with_nodes([LEAF], error_costs=costs), tool, [{}], tmp_path)
    assert found.values["prediction"] == (1 if tool == "redcap" else "watch")
    assert "probability" not in found.values

    root = replace(LEAF, split=Split(AGE, 30, None, 1, 2, 3))
    nodes = [root, LEAF, LEAF, replace(LEAF, unsupported=True)]
    chart = charts.with_nodes(nodes, guarantee=Guarantee(0, 0.5, 0.95, 0.95))
    answered, lacking = filled_in(chart, tool, [{"age": "40"}, {}], tmp_path)
    assert answered.values["prediction"] != lacking.values["prediction"]
    assert float(answered.values["risk"]) == 0.25 and not lacking.values.get("risk")
    assert "Incomplete" in lacking.notes[-1]
    assert "%" not in form.describe(chart._fitted, None).endings[-1].explanation


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="linkml-redcap does not install there")
def test_the_data_dictionary_follows_the_published_schema(chart, tmp_path):
    source = "linkml_redcap/data_dictionary/schema/redcap_data_dictionary.yaml"
    schema = yaml.safe_load(distribution("linkml-redcap").locate_file(source).read_text("utf-8"))
    attributes = list(schema["classes"]["Field"]["attributes"].values())
    code = schema["classes"]["Choice"]["attributes"]["raw_value"]["pattern"]
    chart.to_redcap(tmp_path / "form.csv", LABELS)
    header, *rows = read_dictionary(tmp_path / "form.csv")
    assert len(header) == len(attributes) == 18
    names = [row[0] for row in rows]
    assert rows[0][0] == "record_id" and rows[0][3] == "text"
    assert len(set(names)) == len(names) and len({row[1] for row in rows}) == 1
    for row in rows:
        for cell, attribute in zip(row, attributes, strict=True):
            assert cell or not attribute["required"]
            assert not cell or re.fullmatch(attribute.get("pattern", "(?s).*"), cell)
            if cell and attribute["range"] != "string":
                assert cell in schema["enums"][attribute["range"]]["permissible_values"]
        if row[3] in ("radio", "dropdown"):
            assert all(re.fullmatch(code, own.split(",")[0].strip()) for own in row[5].split("|"))
        logic = row[11] + (row[5] if row[3] == "calc" else "")
        assert set(re.findall(r"\[(\w+)\]", logic)) <= set(names)
        assert not re.search(r"^[=+@-]|<(?!br>)[a-z/]|[\[{]\w", row[4] + " " + row[6])


def test_redcap_names_a_question_that_is_shown_and_has_no_answer(tmp_path):
    chart = charts.with_nodes([asking(AGE, 30, 1, 2), LEAF, LEAF])
    without, answered = filled_in(chart, "redcap", [{}, {"age": "40"}], tmp_path)
    assert without.notes[0].startswith("“age” has no answer") and len(answered.notes) == 1


def test_no_cell_of_an_xlsform_is_a_formula_and_no_label_a_reference(tmp_path):
    charts.grown("classification").to_xlsform(path := tmp_path / "form.xlsx", LABELS)
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}
    assert (
        etree.fromstring(convert(path, validate=True).xform.encode()).find(".//{*}output") is None
    )


def test_the_outline_lists_only_the_levels_that_its_path_has_left():
    levels = charts.with_nodes([LEAF])._fitted.forms[0].column.levels
    root = Split(0, None, (0, 1), 1, 4, None)
    again = Split(0, None, (0, 3), 2, 3, None)
    nodes = [replace(LEAF, split=root), replace(LEAF, split=again), LEAF, LEAF, LEAF]
    lines = charts.with_nodes(nodes).to_text().splitlines()
    answers = [re.search("─ (.*?) →", line)[1] for line in lines[1:]]
    both = [", ".join(levels[:2]), ", ".join(levels[2:])]
    assert answers == [both[0], levels[0], levels[1], both[1], "no answer"]


def small_chart(x, y, target="outcome", **imputer):
    selector = quick_selector(imputer=quick_imputer(**imputer))
    return Flowchart(selector, max_leaves=2).fit(pd.DataFrame({"x": x}), pd.Series(y, name=target))


def converted(chart, path, labels=None):
    chart.to_xlsform(path / "form.xlsx", labels)
    return etree.fromstring(convert(path / "form.xlsx").xform.encode())


def test_a_time_of_day_takes_both_branches_to_classes_with_curly_quotes(tmp_path):
    classes = ["Don\u2019t refer", "\u201cRefer\u201d \u2018now\u2019 pulldata('a', 'b')"]
    chart = small_chart([dt.time(8), dt.time(17)] * 30, classes * 30, min_value={"x": dt.time(6)})
    people = [{"x": "12:00:00"}, {"x": "12:00:01"}]
    found = [
        own.values["prediction"] for own in filled_in(chart, "xlsform", people, tmp_path, None)
    ]
    assert found == ["Don't refer", "\"Refer\" 'now' pulldata('a', 'b')"]
    xform = converted(chart, tmp_path)
    constraint = xform.find(".//{*}bind[@type='time']").get("constraint")
    assert constraint == "(round(decimal-time(.) * 86400) >= 21600)"  # which Enketo runs too
    assert len(xform.findall(".//{*}instance")) == 1
    people = [{"x": "05:59"}, {"x": "06:00"}]
    assert [own.valid for own in filled_in(chart, "surveyjs", people, tmp_path, None)] == [0, 1]


@pytest.mark.parametrize(
    "classes", [["a\\b", "{b} 'c'"], ["007", "1.50"], ["'x'", "true"], [-1, 2]]
)
def test_surveyjs_stores_a_class_as_it_is(classes, tmp_path):
    chart = small_chart([1.5, 7.5] * 30, classes * 30)
    found = filled_in(chart, "surveyjs", [{"x": "1"}, {"x": "8"}], tmp_path, None)
    assert [own.values["prediction"] for own in found] == classes


def test_surveyjs_refuses_a_class_that_its_expressions_cannot_spell(tmp_path):
    with pytest.raises(ValueError, match="ends in a backslash"):
        small_chart([1.5, 7.5] * 30, ["a\\", "b"] * 30).to_surveyjs(tmp_path / "form.json")


@pytest.mark.parametrize(("unit", "kind"), [(7, "int"), (10**8, "decimal"), (-(10**7), "decimal")])
def test_a_whole_number_gets_a_field_that_holds_it(unit, kind, tmp_path):
    x = np.random.default_rng(0).integers(10, 40, 120)
    chart = small_chart(x * unit, x > 25)
    bind = converted(chart, tmp_path).find(".//{*}bind[@nodeset='/data/q0_x']")
    assert bind.get("type") == kind
    assert bind.get("constraint") == ("(. mod 1 = 0)" if kind == "decimal" else None)
    (found,) = filled_in(chart, "xlsform", [{"x": str(39 * unit)}], tmp_path, None)
    assert found.values["prediction"] == "True"


def test_a_form_has_the_id_of_its_target_and_the_version_of_its_content(tmp_path):
    def identity(chart, labels=None):
        data = converted(chart, tmp_path, labels).find(".//{*}instance/{*}data")
        return data.get("id"), data.get("version")

    x, y = [1.5, 7.5] * 30, [0, 1] * 30
    chart = small_chart(x, y)
    assert identity(chart) == identity(Flowchart.from_json(chart.to_json()))
    versions = {identity(chart), identity(chart, {"x": "X?"}), identity(small_chart(x, y[::-1]))}
    assert [name for name, _ in versions] == ["flowchart_outcome"] * 3
    targets = ["体重", "身長", "a b", "a-b", "a_b", None]
    names = {identity(small_chart(x, y, target))[0] for target in targets}
    assert len(names) == len(targets)
    assert all(re.fullmatch(r"[a-z]\w+", name, re.ASCII) for name in names)


# What the Markdown of Collect and Enketo takes for emphasis, a heading, a list or a link.
MARKDOWN = r"(?m)([*_])\S.*\1|^\s*#|^[-+*] |^\d+\. |\]\("


@pytest.mark.parametrize(
    "text",
    ["x_y_z", "__a__", "2*3*4", "- a", "+ a", "* a", " # a", "a\n1. b", r"C:\\_a\b", "[a](b)"],
)
def test_text_shows_as_given_whether_or_not_markdown_is_read(text):
    choice = markup.choice(text)
    assert re.sub("[\u2060\u200a]", "", choice) == text
    assert not re.search(MARKDOWN, choice) and not re.search(r"\\[\\*_#]", choice)
    label = markup.label(text)
    assert plain(label) == text
    assert not re.search(MARKDOWN, re.sub(r"\\.", "x", label))


def test_a_form_has_no_escapes_in_its_choices_and_no_bullet_in_its_label(tmp_path):
    xform = converted(small_chart(["x_y_z", "w"] * 30, [0, 1] * 30), tmp_path, {"x": "- Which?"})
    choices = [item.find("{*}label").text for item in xform.iterfind(".//{*}item")]
    assert choices == ["w", "x_\u200ay_z", "No answer"]
    assert xform.find(".//{*}select1/{*}label").text == "\u2060- Which?"


@pytest.mark.parametrize(
    ("risk", "verdict", "result"),
    [
        (0.0003, "well: 99.97%; of ill: 0.03%.", "well (0.03% risk of ill; 9 rows)"),
        (0.0071, "well: 99.29%; of ill: 0.71%.", "well (0.71% risk of ill; 9 rows)"),
        (0.014, "well: 98.6%; of ill: 1.4%.", "well (98.6%; 9 rows)"),
        (0.63, "ill: 63%; of well: 37%.", "ill (63%; 9 rows)"),
    ],
)
def test_rare_risks_are_told_apart_and_named(risk, verdict, result):
    grown = small_chart([1.5, 7.5] * 30, ["ill", "well"] * 30)._fitted
    leaf = replace(grown, nodes=[Node(9, (risk, 1 - risk))])
    (ending,) = form.describe(leaf, None).endings
    assert ending.explanation.startswith(f"Probability of {verdict}")
    assert wording.result(leaf, 0) == result
