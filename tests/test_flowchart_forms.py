"""The web page in a browser, and the XLSForm through pyxform, on names that look like markup."""

import datetime as dt
import re
import shutil
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from lxml import etree
from playwright.sync_api import sync_playwright
from pyxform.xls2xform import convert

from skeddi import Flowchart
from skeddi._flowchart import form, markup, wording
from skeddi._flowchart.chart import Node
from tests.helpers import hide, quick_imputer, quick_selector

pytestmark = pytest.mark.slow
SCRIPT, LEVELS = "</script><b>", ["=1+1", "${x}", 'it\'s "so"', "да"]
LABELS = {"体重 kg": "What is ${weight} *in* kg?"}
CLASSES = np.array(["=low 'risk'", '${y} "high"'])


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    u = rng.random((5, n_rows))
    columns = {
        SCRIPT: np.array(LEVELS)[(4 * u[0]).astype(int)],
        "体重 kg": u[1] * 1e-4,
        "pain": (1 + 5 * u[2]).astype(int),
        "seen on": pd.Timestamp("2024-01-01") + pd.to_timedelta((300 * u[3]).astype(int), "D"),
        "age": pd.array((20 + 60 * u[4]).astype(int), "Int64"),
    }
    return pd.DataFrame(columns), CLASSES[((u > 0.5).sum(0) > 2) * 1]


ROWS = hide(table(30, 1)[0], 0.15)


@pytest.fixture(scope="module", params=["classification", "regression"])
def chart(request):
    X, y = table(600, 0)
    imputer = quick_imputer(max_iter=6, min_value={"age": 18})
    selector = quick_selector(imputer=imputer, task=request.param, requires={"pain": ["age"]})
    y = y if request.param == "classification" else (y == CLASSES[1]) * 2.5
    chart = Flowchart(selector, max_leaves=24).fit(hide(X, 0.05).assign(pain=X["pain"]), y)
    assert chart.acquire(ROWS).mask.any(0).all()
    return chart


def typed(value):
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if isinstance(value, dt.time):
        return str(value)
    return value if isinstance(value, str) else np.format_float_positional(float(value), trim="-")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def page(browser, chart, tmp_path):
    chart.to_html(tmp_path / "page.html", LABELS)
    page, events = browser.new_page(viewport={"width": 320, "height": 640}), []
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    page.goto(url := (tmp_path / "page.html").as_uri())
    page.set_default_timeout(5000)
    yield page
    assert events == [url]
    page.close()


def asked(page):
    prompt = page.inner_text("#prompt")
    return {text: name for name, text in LABELS.items()}.get(prompt, prompt)


def answer(page, value):
    if pd.isna(value):
        return page.get_by_role("button", name="No answer").press("Enter")
    if page.get_by_role("radio").count():
        page.get_by_role("radio", name=typed(value), exact=True).press("Space")
    else:
        page.get_by_label(page.inner_text("#prompt"), exact=True).fill(typed(value))
    page.keyboard.press("Enter")


def test_the_page_ends_where_predict_does_by_keyboard(chart, page):
    lines = chart.acquire(ROWS).summary()
    for (_, row), (_, line) in zip(ROWS.iterrows(), lines.iterrows(), strict=True):
        n_asked = 0
        while page.is_visible("#question"):
            assert page.evaluate("document.documentElement.scrollWidth") <= 320
            answer(page, row[asked(page)])
            n_asked += 1
        shown = page.inner_text("#decision")
        if "confidence" in line:
            assert shown == line["prediction"]
            stated = float(re.search(r"\d+", page.inner_text("#verdict"))[0])
            assert stated == pytest.approx(100 * line["confidence"], abs=1)
        else:
            assert float(shown) == pytest.approx(line["prediction"], abs=0.006)
        assert page.locator("dd").count() == n_asked
        assert page.evaluate("document.activeElement.id") == "decision"
        page.get_by_role("button", name="Start again").press("Enter")


def test_the_page_explains_a_refusal_and_goes_back(chart, page):
    row = table(30, 1)[0][chart.acquire(table(30, 1)[0]).mask[:, 4]].iloc[0]
    while asked(page) != "age":
        answer(page, row[asked(page)])
    refusals = {"": "Enter an answer", "3,5": "not a number", "30.5": "whole", "7": "at least 18"}
    refusals |= {"440": "far from the usual", "441": "far from the usual"}
    for text, reason in refusals.items():
        answer(page, text)
        assert reason in page.get_by_role("alert").inner_text() and asked(page) == "age"
    answer(page, 44)
    page.get_by_role("button", name="Back").click()
    assert page.get_by_label("age", exact=True).input_value() == "44"
    for _ in range(2):  # an unusual entry is kept once it is confirmed
        answer(page, 440)
    page.get_by_role("button", name="Back").click()
    assert page.get_by_label("age", exact=True).input_value() == "440"


def fill_in(xform, row):
    """Go through the converted form as a client does, and return its values."""
    functions = {
        (None, "if"): lambda _, test, yes, no: yes if test else no,
        (None, "format-date-time"): lambda _, nodes, pattern: (  # as in Enketo, not of a time
            pd.Timestamp(nodes[0].text).strftime(pattern) if "-" in (nodes[0].text or "") else ""
        ),
        (None, "decimal-time"): lambda _, nodes: (
            pd.Timedelta(nodes[0].text).total_seconds() / 86400
        ),
    }
    data, labels = etree.Element("data"), []

    def evaluate(expression):
        return data.xpath(expression, extensions=functions)

    for bind in xform.iterfind(".//{*}bind"):
        path = bind.get("nodeset")
        if path.count("/") > 2:
            continue
        node = etree.SubElement(data, path.split("/")[-1])
        if not evaluate(f"boolean({bind.get('relevant', 'true()')})"):
            continue
        if bind.get("calculate"):
            node.text = evaluate(f"string({bind.get('calculate')})")
            continue
        control = xform.find(f".//{{*}}body/*[@ref='{path}']")
        if node.tag.startswith("result"):
            labels.append(plain(control.find("{*}label").text))
            continue
        prompt = plain(control.find("{*}label").text)
        if pd.notna(value := row[{text: n for n, text in LABELS.items()}.get(prompt, prompt)]):
            node.text = typed(value)
            if (itemset := control.find("{*}itemset")) is not None:
                name = re.search(r"'(.*)'", itemset.get("nodeset"))[1]
                items = xform.iterfind(f".//{{*}}instance[@id='{name}']//{{*}}item")
                choices = {plain(i.find("{*}label").text): i.find("{*}name").text for i in items}
                node.text = choices[typed(value)]
    return {node.tag: node.text for node in data}, labels


def plain(label):
    return re.sub(r"\\(.)", r"\1", label.replace("\u2060", ""))


def test_the_xlsform_is_valid_and_calculates_what_predict_does(chart, tmp_path):
    chart.to_xlsform(path := tmp_path / "form.xlsx", LABELS)
    cells = [cell for sheet in openpyxl.load_workbook(path) for row in sheet for cell in row]
    assert "=1+1" in [cell.value for cell in cells]
    assert "f" not in {cell.data_type for cell in cells}
    xform = etree.fromstring(convert(path, validate=True).xform.encode())
    assert xform.find(".//{*}output") is None
    for (_, row), line in zip(
        ROWS.iterrows(), chart.acquire(ROWS).summary().itertuples(), strict=True
    ):
        values, (note,) = fill_in(xform, row)
        if hasattr(line, "confidence"):
            assert (values["prediction"], note) == (line.prediction, f"Result: {line.prediction}")
            assert float(values["probability"]) == line.confidence
        else:
            found = [float(values[name]) for name in ("prediction", "lower", "upper")]
            assert found == [line.prediction, line.lower, line.upper]


def test_a_label_of_no_column_is_refused(chart, tmp_path):
    with pytest.raises(ValueError, match="labels names 'pian'"):
        chart.to_html(tmp_path / "page.html", {"pian": "Does it hurt?"})


def small_chart(x, y, target="outcome", **imputer):
    selector = quick_selector(imputer=quick_imputer(**imputer))
    return Flowchart(selector, max_leaves=2).fit(pd.DataFrame({"x": x}), pd.Series(y, name=target))


def converted(chart, path, labels=None, *, validate=True):
    chart.to_xlsform(path / "form.xlsx", labels)
    return etree.fromstring(convert(path / "form.xlsx", validate=validate).xform.encode())


def test_a_time_of_day_takes_both_branches_to_classes_with_curly_quotes(tmp_path):
    classes = ["Don\u2019t refer", "\u201cRefer\u201d \u2018now\u2019 pulldata('a', 'b')"]
    chart = small_chart([dt.time(8), dt.time(17)] * 30, classes * 30, min_value={"x": dt.time(6)})
    xform = converted(chart, tmp_path)
    found = [fill_in(xform, {"x": dt.time(12, 0, second)})[0]["prediction"] for second in (0, 1)]
    assert found == ["Don't refer", "\"Refer\" 'now' pulldata('a', 'b')"]
    constraint = xform.find(".//{*}bind[@type='time']").get("constraint")
    assert constraint == "(round(decimal-time(.) * 86400) >= 21600)"
    assert len(xform.findall(".//{*}instance")) == 1


@pytest.mark.parametrize(("unit", "kind"), [(7, "int"), (10**8, "decimal"), (-(10**7), "decimal")])
def test_a_whole_number_gets_a_field_that_holds_it(unit, kind, tmp_path):
    x = np.random.default_rng(0).integers(10, 40, 120)
    xform = converted(small_chart(x * unit, x > 25), tmp_path)
    bind = xform.find(".//{*}bind[@nodeset='/data/q0_x']")
    assert bind.get("type") == kind
    assert bind.get("constraint") == ("(. mod 1 = 0)" if kind == "decimal" else None)
    assert fill_in(xform, {"x": 39 * unit})[0]["prediction"] == "True"


def test_a_form_has_the_id_of_its_target_and_the_version_of_its_content(tmp_path):
    def identity(chart, labels=None):
        data = converted(chart, tmp_path, labels, validate=False).find(".//{*}instance/{*}data")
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
    assert form.verdict(leaf, 0).startswith(f"Probability of {verdict}")
    assert wording.result(leaf, 0) == result
