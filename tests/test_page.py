"""The web page, as a person meets it in a browser. A flowchart stands for both protocols."""

import json
import re
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium
from skeddi._flowchart.chart import Guarantee, Node, Split
from skeddi._select.answers import AnswerForm
from skeddi._select.ranges import plausible_range
from skeddi._table.columns import Column
from skeddi._table.error_costs import ErrorCosts
from skeddi._table.schema import Schema
from tests import charts
from tests.browser import Person

pytestmark = pytest.mark.slow
AMOUNT, PAIN, SEEN_ON, AGE = 1, 2, 3, 4  # features
GOOD = Node(1200, (0.04, 0.96))
BAD = Node(0, (0.7, 0.3))
GERMAN = {"lang": "de", "Next": "Weiter", "skip": "Keine Antwort", "keep": "{value} übernehmen"}


def loan(nodes=None, usual=(100, 5000), plausible=(-2000, 30_000), **changes):
    """It asks the amount, then pain or else the date, and then the age on either branch."""

    def asking(feature, threshold, first, second):
        return Node(4454, (0.28, 0.72), Split(feature, threshold, None, first, second, None))

    nodes = nodes or [
        *(asking(AMOUNT, 1000, 1, 6), asking(PAIN, 3, 2, 5), asking(AGE, 30, 3, 4), BAD, GOOD, BAD),
        *(asking(SEEN_ON, 1.71e9, 7, 8), BAD, asking(AGE, 50, 9, 10), BAD, GOOD),
    ]
    chart = charts.with_nodes(nodes)._fitted
    columns = list(chart.schema.columns)
    columns[AMOUNT] = Column("amount", "continuous")
    forms = chart.forms | {AMOUNT: AnswerForm(columns[AMOUNT], usual, plausible, ())}
    named = {"target_names": ["loan"], "classes": [np.array(["bad", "good"])]}
    schema = Schema(tuple(columns), True)
    return charts.with_nodes(nodes, schema=schema, forms=forms, **named, **changes)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Open a chart's page. Unless it is served, it must reach nothing else."""
    people = []

    def opened(chart=None, labels=None, *, url=None, options=None, **settings):
        (chart or loan()).to_html(tmp_path / "page.html", labels, **settings)
        person = Person(browser, url or (tmp_path / "page.html").as_uri(), **options or {})
        people.append((person, url))
        return person

    yield opened
    for person, url in people:
        assert person.errors == []
        assert url or set(person.requests) == {(tmp_path / "page.html").as_uri()}
        person.context.close()


@pytest.fixture
def server(tmp_path):
    """It serves the test's folder, and answers a POST with its `status`."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path)

        def do_POST(self):
            record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if running.status == 200:
                running.received.append(record)
            self.send_response(running.status)
            self.send_header("Location", "/page.html")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.status = 200
        running.received = []
        running.origin = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize("chart", ["classification", "regression", 1])
def test_the_page_ends_where_predict_does_by_keyboard(chart, visit):
    chart = charts.grown(chart) if isinstance(chart, str) else charts.random_chart(chart, depth=3)
    rows = charts.rows_for_every_path(chart)
    rows = rows[:: 1 + len(rows) // 8]
    person = visit(chart, charts.LABELS)
    column_of = {text: name for name, text in charts.LABELS.items()}
    lines = chart.acquire(rows).summary()
    for (_, row), (_, line) in zip(rows.iterrows(), lines.iterrows(), strict=True):
        n_asked = 0
        while question := person.question:
            name = column_of.get(question, question)
            person.answer(None if pd.isna(row[name]) else charts.typed(name, row[name]))
            n_asked += 1
        (result,) = person.records[-1]["results"]
        assert result["prediction"] == line["prediction"]
        shown = re.search("Outcome: (.*)", person.result)[1]
        if "confidence" in line:
            assert shown == line["prediction"]
            stated = re.search(rf"{re.escape(shown)}: ([\d.]+)%", person.result)[1]
            assert float(stated) == pytest.approx(100 * line["confidence"], abs=0.51)
        else:
            assert float(shown) == pytest.approx(line["prediction"], abs=0.006)
        assert len(person.answers) == n_asked
        assert person.page.evaluate("document.activeElement.id") == "heading"
        person.press("Start again")


@pytest.mark.parametrize(
    ("lang", "typed", "meanings"),
    [
        ("en", "25.000", [25, 25_000]),
        ("en", "2,000", [2000, 2]),
        ("de", "25.000", [25_000, 25]),
        ("de", "2,000", [2, 2000]),
    ],
)
def test_a_number_with_two_meanings_is_queried_and_listed_as_read(lang, typed, meanings, visit):
    person = visit(words={"lang": lang})
    person.answer(typed)
    assert "two ways" in person.problem and person.question == "amount"
    texts = [str(x).replace("25000", "25\u202f000") for x in meanings]
    assert person.page.locator("#readings button").all_inner_texts() == [f"Use {x}" for x in texts]
    person.page.press("#readings button >> nth=1", "Enter")
    assert person.answers == [texts[1]]
    assert person.question == ("pain" if meanings[1] <= 1000 else "seen on")


@pytest.mark.parametrize(
    ("usual", "typed", "is_queried"),
    [
        ((100, 5000), "25.000", True),
        ((100, 5000), "25.125", True),
        ((0, 5000), "25.000", True),
        ((0, 5000), "25.125", False),
    ],
)
def test_thousands_beyond_the_training_values_are_not_read_as_decimals(
    usual, typed, is_queried, visit
):
    person = visit(
        loan(usual=usual, plausible=plausible_range(Column("amount", "continuous"), *usual))
    )
    person.answer(typed)
    assert ("two ways" in person.problem) == is_queried
    assert person.answers == ([] if is_queried else [typed])


def test_each_way_to_write_a_number_has_its_meanings(visit):
    meanings = {
        **{"3,5": [3.5], "3.5": [3.5], "0.125": [0.125], ",5": [0.5], "1234.567": [1234.567]},
        **{"1,234.5": [1234.5], "1.234,5": [1234.5], "1 234": [1234], "1.234.567": [1_234_567]},
        **{
            "1,00,000": [100_000],
            "−7": [-7],
            "1e3": [1000],
            "\u0663\u066b\u0665": [3.5],
            "12.": [12],
        },
        **{text: [] for text in ("1.2.3", "1,2,3", "12 kg", "1 2", "-", ".", "0x10", "1e999")},
    }
    found = visit().page.evaluate("(texts) => texts.map(meaningsOf)", list(meanings))
    assert dict(zip(meanings, found, strict=True)) == meanings


def test_words_translate_the_page_and_its_numbers_follow_the_language(visit):
    person = visit(words=GERMAN)
    assert person.page.get_attribute("html", "lang") == "de"
    assert person.page.get_attribute("#entry", "inputmode") is None  # it may be negative
    person.page.fill("#entry", "512,5")
    person.press("Weiter")
    person.press("Back")
    assert person.answers == ["512,5"] and person.page.input_value("#entry") == "512,5"
    person.answer("512,5", "2")
    assert person.page.get_attribute("#entry", "inputmode") == "decimal"
    person.answer("40")
    assert "bad: 4\xa0%" in person.result and person.records[0]["answers"]["amount"] == 512.5


def test_an_unusual_entry_needs_a_button_of_its_own(visit):
    person = visit()
    assert "Usually from 100 to 5000" in person.page.inner_text("#hint")
    for _ in range(3):  # a second Enter confirms nothing
        person.answer("-1100")
        assert "far from the usual" in person.problem and person.question == "amount"
    person.answer("4000", "0024-03-01")
    assert "March 1, 24 is far from the usual" in person.problem
    person.answer("2024-09-01")
    refusals = {"": "Enter an answer", "x": "not a number", "30,5": "whole", "7": "at least 18"}
    for typed, reason in refusals.items():
        person.answer(typed)
        assert reason in person.problem and person.page.locator("#readings button").count() == 0
    person.answer("440")
    person.press("Use 440")
    assert person.answers == ["4000", "September 1, 2024", "440"]
    person.press("Back")
    person.page.keyboard.press("Enter")  # what was confirmed is not queried again
    assert person.question is None
    person.press("Back")
    person.answer("999")  # the code for a gap
    assert person.answers[-1] == "No answer"


def test_a_reload_keeps_the_case_and_back_is_the_last_question(visit):
    person = visit()
    person.answer("500", "2")
    person.page.reload()
    assert person.question == "age" and person.answers == ["500", "2"]
    person.answer("40")
    for question in ("age", "pain", "amount"):
        person.page.go_back()
        expect(person.page.locator("#prompt")).to_have_text(question)
        assert person.question == question and person.answers == ["500", "2", "40"]
    person.page.go_forward()
    expect(person.button("2")).to_have_attribute("aria-pressed", "true")
    person.answer("2")
    assert person.question is None and len(person.records) == 1  # the same result is not new
    person.open(person.page.url)  # another tab has another case
    assert person.answers == []


def test_a_double_tap_or_a_second_enter_answers_only_one_question(visit):
    twins = [replace(GOOD, split=Split(PAIN, 3, None, 1, 4, None)), BAD, BAD, GOOD, GOOD]
    twins[1] = replace(GOOD, split=Split(0, None, (0,), 2, 3, None))
    person = visit(loan(twins), options={"has_touch": True})
    person.page.clock.install()
    person.page.clock.pause_at(person.page.evaluate("Date.now()") / 1000 + 60)
    box = person.button("2").bounding_box()
    for _ in range(2):
        person.page.touchscreen.tap(box["x"] + 10, box["y"] + 10)
    assert person.answers == ["2"] and person.question == charts.SCRIPT
    person.page.clock.run_for(1000)
    person.page.touchscreen.tap(box["x"] + 10, box["y"] + 10)
    assert person.question is None  # so a button was there

    person.press("Start again")
    person.press("2")
    person.page.keyboard.press("Enter")
    assert person.answers == ["2"]


def test_starting_again_can_be_undone_until_the_next_answer(visit):
    person = visit()
    person.answer("500", "2")
    person.press("Start again")
    assert person.answers == [] and person.question == "amount"
    person.page.reload()
    person.press("Undo")
    assert person.answers == ["500", "2"] and person.question == "age"
    person.press("Start again")
    person.answer("700")
    assert person.button("Undo").count() == 0
    assert person.page.evaluate("JSON.parse(Object.values(sessionStorage)).cleared") is None


def test_the_next_person_does_not_get_the_reference_from_the_address(visit, server):
    person = visit(url=f"{server.origin}/page.html?case=P7")
    stored = "JSON.parse(Object.values(sessionStorage)).reference"
    person.answer("500")
    assert person.page.evaluate(stored) == "P7"
    person.press("Start again")
    person.answer("700")
    assert person.page.evaluate(stored) == ""


def test_a_correction_keeps_the_later_answers_that_still_apply(visit):
    person = visit()
    person.answer("500", "2", "40")
    person.press("Change: amount")
    person.answer("600")
    assert person.answers == ["600", "2", "40"] and "loan: good" in person.result
    person.press("Change: amount")
    person.answer("4000", "2024-09-01")
    assert person.answers == ["4000", "September 1, 2024", "40"] and "loan: bad" in person.result
    assert person.records[-1]["answers"] == {"amount": 4000, "seen on": "2024-09-01", "age": 40}
    assert [record["revision"] for record in person.records] == [1, 2, 3]


def test_a_result_says_what_it_lacks_and_what_it_rests_on(visit):
    person = visit()
    person.answer(None)
    for phrase in ("Incomplete", "lack of an answer to “amount”", "average of everyone"):
        assert phrase in person.result
    assert "could change" in person.result and person.page.locator(".decision").count() == 0
    assert not person.records[0]["complete"] and person.records[0]["skipped"] == ["amount"]
    person.press("Answer it now")
    person.answer("500", "5")
    assert person.page.inner_text(".decision") == "loan: bad"
    assert re.search(r"Probability of each outcome.*\s+bad: 70%\s+good: 30%", person.result)
    assert "No earlier case got this far" in person.result and "rows" not in person.result


def test_the_branch_for_no_answer_is_not_called_the_average_of_everyone(visit):
    root = Node(4454, (0.28, 0.72), Split(AMOUNT, 1000, None, 1, 2, 1))
    person = visit(loan([root, GOOD, BAD]))
    person.answer(None)
    assert "good: 96%" in person.result and "could change" in person.result
    assert "average" not in person.result


def test_an_action_a_horizon_and_an_ending_that_must_not_rule_out(visit):
    costs = ErrorCosts([np.array([[9, 2, 0], [0, 1, 9]])], [np.array(["lend", "check", "refuse"])])
    person = visit(loan(error_costs=costs, horizon=365.0), {"check": "Check by hand"})
    person.answer("500", "5")
    assert "loan: Check by hand" in person.result and "bad: 70%" in person.result
    assert "by time 365" in person.result and "likeliest" not in person.result

    root = replace(GOOD, split=Split(AMOUNT, 1000, None, 1, 2, 3))
    nodes = [root, GOOD, BAD, replace(GOOD, unsupported=True)]
    person = visit(loan(nodes, guarantee=Guarantee(0, 0.1, 0.95, 0.95)))
    person.answer(None)
    assert "Nothing can be ruled out" in person.result and "loan: bad" in person.result
    assert "%" not in person.result and "1200" not in person.result
    assert person.records[0]["results"][0]["probabilities"] is None


def test_a_result_can_be_copied_printed_and_downloaded(visit):
    person = visit(options={"permissions": ["clipboard-read", "clipboard-write"]})
    person.answer("500", "2", "40")
    person.page.fill("#reference", "Case 17")
    person.press("Copy")
    expect(person.page.locator("#kept")).to_have_text("Copied.")
    copied = person.page.evaluate("navigator.clipboard.readText()")
    record = person.records[-1]
    year = record["date"][:4]
    for part in ("loan\n", year, record["version"], "Case: Case 17", "loan: good", "amount: 500"):
        assert part in copied
    with person.page.expect_download() as download:
        person.press("Download")
    assert download.value.path().read_text("utf-8") == copied
    assert download.value.suggested_filename.startswith(f"loan Case 17 {year}")

    person.page.evaluate("addEventListener('beforeprint', () => (window.printed = true))")
    person.press("Print")
    person.page.wait_for_function("() => window.printed")
    person.page.emulate_media(media="print")
    printed = person.page.inner_text("main")
    assert "Case 17" in printed and "500" in printed and "Download" not in printed


def test_the_version_changes_with_the_protocol_and_its_wording(tmp_path):
    def version(chart, labels=None, **settings):
        chart.to_html(tmp_path / "page.html", labels, **settings)
        return re.search(r'"version":"([0-9a-f]+)"', (tmp_path / "page.html").read_text("utf-8"))[1]

    assert version(loan()) == version(loan(), submit_url="/results")
    assert len({version(loan()), version(loan([GOOD])), version(loan(), {"age": "Age?"})}) == 3


@pytest.mark.parametrize("is_stated", [True, False])
def test_only_the_stated_origin_gets_the_result_from_a_frame(is_stated, visit, server, tmp_path):
    outer = "<script>got = []; onmessage = (event) => got.push(event.data)</script>"
    (tmp_path / "outer.html").write_text(f'{outer}<iframe src="page.html?case=P7"></iframe>')
    origin = server.origin if is_stated else server.origin.replace("http", "https")
    person = visit(url=f"{server.origin}/outer.html", parent_origin=origin)
    frame = person.page.frames[1]
    frame.press("#skip", "Enter")
    frame.wait_for_function("() => window.records")
    frame.evaluate("parent.postMessage('last', '*')")
    person.page.wait_for_function("() => got.includes('last')")
    received = person.page.evaluate("got")[:-1]
    assert [record["reference"] for record in received] == ["P7"] * is_stated


def test_a_sandboxed_frame_works_without_storage(visit, server, tmp_path):
    frame = '<iframe sandbox="allow-scripts" src="page.html"></iframe>'
    (tmp_path / "outer.html").write_text(frame)
    frame = visit(url=f"{server.origin}/outer.html").page.frames[1]
    frame.fill("#entry", "500")
    frame.press("#entry", "Enter")
    expect(frame.locator("#prompt")).to_have_text("pain")


@pytest.mark.parametrize("status", [503, 302])
def test_a_result_is_posted_and_kept_until_the_server_takes_it(status, visit, server):
    url = f"{server.origin}/page.html"
    person = visit(url=url, submit_url=f"{server.origin}/results")
    server.status = status
    for count, amount in enumerate(("500", "600"), 1):
        person.answer(amount, "5")
        expect(person.page.locator("#sending")).to_contain_text(f"not sent yet: {count}")
        person.press("Start again")
    person.page.close()
    person.open(url)
    expect(person.page.locator("#sending")).to_contain_text("not sent yet: 2")
    server.status = 200
    person.press("Send again")
    expect(person.page.locator("#sending")).to_have_text("Sent.")
    assert [record["answers"]["amount"] for record in server.received] == [500, 600]

    person.answer("700", "5")
    expect(person.page.locator("#sending")).to_have_text("Sent.")
    person.page.reload()
    assert person.records is None and len(server.received) == 3
    assert len({record["id"] for record in server.received}) == 3


def test_labels_word_the_page_and_every_screen_meets_wcag_aa(visit):
    labels = {
        "amount": {"label": "How much?", "hint": "Before tax.", "unit": "€"},
        "pain": {"label": "Pain", "choices": {1: "none", 5: "the worst"}},
        "loan": {"label": "Repayment", "choices": {"good": "On time"}},
        "bad": {"label": "Late", "hint": "Ask for a guarantor."},
    }
    person = visit(labels=labels)
    assert person.page.title() == "Repayment"
    assert person.page.inner_text("#hint") == "Before tax. Usually from 100 to 5000 €."
    assert person.page.get_by_role("textbox", name="How much? €").count() == 1
    violations = person.violations()
    person.answer("2.000")
    violations += person.violations()
    person.answer("500")
    violations += person.violations()
    assert len({own.bounding_box()["y"] for own in person.page.locator(".scale button").all()}) == 1
    person.answer("5: the worst")
    violations += person.violations()
    assert person.answers == ["500 €", "the worst"]
    for part in ("Repayment: Late", "Ask for a guarantor.", "On time: 30%"):
        assert part in person.result
    person.press("Start again")
    violations += person.violations()
    person.answer(None)
    assert violations + person.violations() == []


def test_the_focus_ring_stands_out(visit):
    """axe-core does not measure it. WCAG asks for a contrast of 3."""

    def luminance(colour):
        channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        return ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    page = visit().page
    page.keyboard.press("Tab")
    ring = page.evaluate("getComputedStyle(document.activeElement).outline")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert "solid 3px" in ring and (luminance(background) + 0.05) / (luminance(ring) + 0.05) > 3
