"""Run the examples of the README and the manual, and rewrite their outputs and pictures.

    python -m docs.refresh [PAGE ...]

A page's blocks of code run in order, and share their names. Directly after a block stand a text
block with what it printed, if anything, and then an image for each figure that it drew.

`tests/test_docs.py` runs the same blocks, and checks that each still prints what its page shows:
the same text, and numbers within a tolerance. It compares them only under the versions in
`outputs.json`, which a refresh of all the pages writes. Training magnifies the rounding in which
processors differ, and can then break a near tie the other way. So a comment before a block may
widen the tolerance, or limit the check to the first lines:

    <!-- check: tolerance=0.2 lines=3 -->
"""

import contextlib
import io
import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pandas as pd
from matplotlib import pyplot

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"(?:^<!-- check:(?: tolerance=(?P<tolerance>[\d.]+))?(?: lines=(?P<lines>\d+))? -->\n+)?"
    r"^```(?:python\n(?P<code>(?s:.*?))|\{literalinclude\} (?P<file>.+)\n)^```\n"
    r"(?P<output>(?:\n```text\n(?s:.*?)^```\n)?)"
    r"(?P<images>(?:\n!\[.*\]\(.+\)\n)*)",
    re.MULTILINE,
)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text("utf-8"))
]
NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
TOLERANCE = 0.05
WRITTEN_ON = ROOT / "docs" / "outputs.json"
# What is typed into the questionnaire, by a word of the question.
TYPED = {"sleep": "9", "alarm": "Yes", "work": "Night", "getting up": "3", "breakfast": "no"}


class Result(NamedTuple):
    block: re.Match
    printed: str
    figures: list
    images: list[Path]  # where the page expects the figures


def run(page: Path, names: dict) -> Iterator[Result]:
    """Each block's figures stay open until the next block is asked for."""
    for block in BLOCK.finditer(page.read_text("utf-8")):
        code = (page.parent / block["file"]).read_text("utf-8") if block["file"] else block["code"]
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            pd.option_context("display.width", 100, "display.max_columns", 20),
            mock.patch("builtins.input", typed),
        ):
            exec(compile(code, f"<{block['file'] or page.name}>", "exec"), names)
        figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
        images = [page.parent / path for path in re.findall(r"\]\((.+)\)", block["images"])]
        yield Result(block, printed.getvalue(), figures, images)
        pyplot.close("all")


def differences(block: re.Match, printed: str) -> list[tuple[str, str]]:
    """Each line of the block's output that no longer holds, beside what was printed there."""
    shown_lines = block["output"].splitlines()[2:-1]
    printed_lines = printed.splitlines()
    pairs = list(itertools.zip_longest(shown_lines, printed_lines, fillvalue=""))
    if block["lines"] and shown_lines and printed_lines:
        pairs = pairs[: int(block["lines"])]
    tolerance = float(block["tolerance"] or TOLERANCE)
    return [(shown, found) for shown, found in pairs if not agree(shown, found, tolerance)]


def agree(shown: str, found: str, tolerance: float) -> bool:
    """Spaces do not count, since a table's columns are as wide as their numbers."""
    shown_parts = NUMBER.split(shown)  # text and numbers, by turns
    found_parts = NUMBER.split(found)
    if [part.split() for part in shown_parts[::2]] != [part.split() for part in found_parts[::2]]:
        return False
    numbers = zip(shown_parts[1::2], found_parts[1::2], strict=True)
    return all(is_close(*pair, tolerance) for pair in numbers)


def is_close(shown: str, found: str, tolerance: float) -> bool:
    """The tolerance is relative, but at least 0.05 in all. The last decimal may also round apart.

    A whole number has no decimal, so a small one, which may be a class or a count, must be equal.
    """
    decimals = re.search(r"\.(\d+)", shown)
    rounding = 10.0 ** -len(decimals[1]) if decimals else 0
    allowed = max(tolerance * abs(float(shown)), TOLERANCE)
    return abs(float(found) - float(shown)) < allowed + rounding


def refresh(page: Path) -> None:
    text, parts, end = page.read_text("utf-8"), [], 0
    for block, printed, figures, images in run(page, {}):
        lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
        parts += [text[end : block.start("output")], lines and f"\n```text\n{lines}```\n"]
        end = block.end("output")
        if len(figures) != len(images):
            sys.exit(f"{page}: a block drew {len(figures)} figures, but {len(images)} follow it.")
        for figure, image in zip(figures, images, strict=True):
            figure.savefig(image, dpi=120, metadata={"Software": None})
    page.write_text("".join(parts) + text[end:], "utf-8")


def setting() -> dict[str, str]:
    """What the random numbers and the printing of tables depend on."""
    return {name: version(name) for name in ("torch", "pandas")}


def typed(prompt: str) -> str:
    answer = next(answer for word, answer in TYPED.items() if word in prompt)
    print(prompt + answer)
    return answer


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        start = time.process_time()
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            refresh(page)
        print(f"{page.relative_to(ROOT)}: {time.process_time() - start:.0f} CPU s", flush=True)
    if not sys.argv[1:]:
        WRITTEN_ON.write_text(json.dumps(setting(), indent=1) + "\n")
