"""The examples and the manual's code run. Training is cut short, so no figure is checked here."""

import itertools
import re
from unittest import mock

import pytest
from matplotlib import pyplot

from docs.refresh import BLOCK, PAGES, ROOT, run
from skeddi._acquisition.rules import STRATEGIES
from skeddi._base import PUBLIC
from skeddi._training import sizes

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "docs" / "examples"
# What each script prints, and the files that it writes.
EXPECTED = {
    "demo": (
        r"it spends \d+ each.*A clear case.*A hard case.*by the flowchart: \d+.*truth +filled",
        ["demo.html", "demo.png"],
    ),
    "dropout": (r"skeddi +\d\.\d+\nlast value +\d\.\d+", ["dropout.png"]),
    "intervals": (r"intervals hold \d+% of", ["intervals.png"]),
    "lab_panels": (r"budget   0: mean cost   0\.0.*budget 160", ["lab_curve.png", "lab_order.png"]),
    "lazy_features": (r"Accuracy 0\.\d+.*rank +computed for", ["lazy_features.png"]),
    "questionnaire": (r"The answer must be.*Probably: (lark|owl)", ["questionnaire.png"]),
    "short_form": (r"of 40 items on average.*warm +0\.\d+ +0\.\d+", ["short_form.png"]),
    "symptom_checker": (r"adaptive accuracy.*static.*90% sure", ["symptom_checker.png"]),
}


@pytest.fixture(autouse=True)
def quickly_and_elsewhere(monkeypatch, tmp_path):
    monkeypatch.setattr(sizes, "_iterations", lambda *args: 2)
    monkeypatch.chdir(tmp_path)
    pyplot.close("all")  # or another test's figure would count as a page's
    with mock.patch.dict(STRATEGIES):  # a page registers one
        yield
    pyplot.close("all")


def printed_by(page):
    """Run it from top to bottom. It must show an output and a picture where a block makes one."""
    names, outputs = {}, []
    for block, printed, figures, images in run(page, names):
        assert bool(block["output"]) == bool(printed), f"Run `make refresh`:\n{block[0]}"
        assert len(images) == len(figures), block[0]
        assert all(image.is_file() for image in images)
        outputs.append(printed)
    assert any((v if isinstance(v, type) else type(v)) in PUBLIC for v in names.values())
    return "".join(outputs)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example(name, monkeypatch, tmp_path):
    typed = itertools.cycle(["nonsense", "", " Yes", "4", "night"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    printed, files = EXPECTED[name]
    assert re.search(printed, printed_by(EXAMPLES / f"{name}.md"), re.DOTALL)
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    assert f"(examples/{name}.md)" in (ROOT / "docs" / "gallery.md").read_text("utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if p.parent != EXAMPLES], ids=lambda p: p.name)
def test_a_pages_code_runs_from_top_to_bottom(page):
    printed_by(page)


def test_no_block_of_code_is_passed_over():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        text = page.read_text("utf-8")
        n_blocks = text.count("```python") + text.count("```{literalinclude}")
        assert len(BLOCK.findall(text)) == n_blocks, page
