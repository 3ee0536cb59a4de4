"""The manual's code runs at full length, and prints what its pages show."""

import itertools
import json
import re
import runpy
from unittest import mock

import pytest
from matplotlib import pyplot

from docs.refresh import BLOCK, PAGES, ROOT, WRITTEN_ON, differences, run, setting
from skeddi._acquisition.rules import STRATEGIES
from skeddi._training import sizes

EXAMPLES = ROOT / "docs" / "examples"
FILES_WRITTEN = {
    "demo": ["demo.html", "demo.png"],
    "dropout": ["dropout.png"],
    "intervals": ["intervals.png"],
    "lab_panels": ["lab_curve.png", "lab_order.png"],
    "lazy_features": ["lazy_features.png"],
    "questionnaire": ["questionnaire.png"],
    "short_form": ["short_form.png"],
    "symptom_checker": ["symptom_checker.png"],
}


@pytest.fixture
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    pyplot.close("all")  # or another test's figure would count as a page's
    with mock.patch.dict(STRATEGIES):  # a page registers one
        yield
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_shows_what_its_code_prints_and_draws(page, elsewhere, tmp_path):
    changed = []
    for block, printed, figures, images in run(page, {}):
        assert bool(block["output"]) == bool(printed), f"Run `make refresh`:\n{block[0]}"
        assert len(images) == len(figures), block[0]
        assert all(image.is_file() for image in images)
        changed += [f"- {shown}\n+ {found}" for shown, found in differences(block, printed)]
    if page.parent == EXAMPLES:
        assert sorted(path.name for path in tmp_path.iterdir()) == FILES_WRITTEN[page.stem]
    if setting() != json.loads(WRITTEN_ON.read_text()):
        pytest.skip("It ran, but its outputs were written under other versions of torch or pandas.")
    assert not changed, "\n".join(["If this is as it should be, run `make refresh`.", *changed])


@pytest.mark.slow
def test_the_questionnaire_asks_again_after_an_impossible_answer(elsewhere, monkeypatch, capsys):
    typed = itertools.cycle(["nonsense", "", " Yes", "4", "night"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    monkeypatch.setattr(sizes, "_iterations", lambda *args: 2)
    runpy.run_path(str(EXAMPLES / "questionnaire.py"))
    assert re.search(r"(?s)The answer must be.*Probably: (lark|owl)", capsys.readouterr().out)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_an_example_has_a_page_in_the_gallery(name):
    assert EXAMPLES / f"{name}.md" in PAGES
    assert f"(examples/{name}.md)" in (ROOT / "docs" / "gallery.md").read_text("utf-8")


def test_no_block_of_code_and_no_comment_on_its_check_is_passed_over():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        text = page.read_text("utf-8")
        blocks = list(BLOCK.finditer(text))
        assert len(blocks) == text.count("```python") + text.count("```{literalinclude}"), page
        n_comments = len(re.findall(r"^<!-- *check", text, re.MULTILINE))
        assert sum(block[0].startswith("<!--") for block in blocks) == n_comments, page


def holds(shown, printed, check=""):
    comment = check and f"<!-- check: {check} -->\n"
    block = BLOCK.fullmatch(f"{comment}```python\npass\n```\n\n```text\n{shown}\n```\n")
    return not differences(block, printed and f"{printed}\n")


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("Accuracy 0.96.", "Accuracy 0.93.", True),
        ("Accuracy 0.96.", "Accuracy 0.86.", False),
        ("cost 90.4", "cost 94.0", True),
        ("cost 90.4", "cost 99.0", False),
        ("Accuracy 96%", "Accuracy 93%", True),
        ("0.4 kW", "0.5 kW", True),
        ("0.4 kW", "0.6 kW", False),
        ("[ 0.    0.34]", "[-0.01  0.3 ]", True),
        ("effect -0.37", "effect  0.37", False),
        ("p = 6e-24", "p = 2.5e-21", True),
        ("class 1", "class 2", False),
        ("od280 0.5", "od281 0.5", False),
        ("benign 0.9", "malignant 0.9", False),
        ("score 0.5", "score nan", False),
        ("a 1", "a 1 1", False),
        ("a\nb", "a", False),
        ("a", "a\nb", False),
    ],
)
def test_an_output_holds_if_its_text_is_the_same_and_its_numbers_are_close(
    shown, printed, expected
):
    assert holds(shown, printed) == expected


def test_a_block_may_widen_its_tolerance_or_limit_the_lines():
    assert holds("cost 50", "cost 58", "tolerance=0.2")
    assert not holds("cost 50", "cost 62", "tolerance=0.2")
    assert not holds("gain 0.25", "gain 0.05", "tolerance=0.2")
    assert holds("cost 50\nage", "cost 58\npain\nage", "tolerance=0.2 lines=1")
    assert not holds("cost 50\nage", "cost 58\nage", "lines=1")
    assert not holds("age", "", "lines=0")
