"""Tick boxes: columns that hold one mark, and are blank otherwise."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import numpy as np

from skeddi._table.review.findings import Finding, Reading
from skeddi._table.spelling import spelling
from skeddi._utils.messages import listing

MIN_ROWS = 20
MIN_CELLS = 3  # marked, and blank
CLEARLY_BLANK = 0.3  # the least share of blanks in a clear tick box
MOSTLY_BLANK = 0.5  # that share in a first chunk
_ONLY_TICKS = {"x", "✓", "✔", "☑", "checked", "ticked", "selected"}
_AFFIRMATIONS = {"yes", "y", "true", "on", "1"}  # a constant column may hold these too


def unticked_beside(mark: Any) -> Any:
    """What a blank stands for."""
    if isinstance(mark, str):
        return "0" if mark.strip() == "1" else "no"
    return False if isinstance(mark, bool) else 0


def review_mark(
    name: Hashable, mark: Any, blank: np.ndarray, usual_share: float, streaming: bool
) -> bool | Finding:
    """Whether a column with one value is a tick box, or the finding if that is unclear.

    `usual_share` is that of the gaps in the table's other columns. With `streaming`, the next
    chunk may have another value, as in a file that is sorted by site.
    """
    if len(blank) < MIN_ROWS or blank.sum() < MIN_CELLS:
        return False
    text = spelling(mark)
    if text in _ONLY_TICKS:
        return True
    standard_error = np.sqrt(usual_share * (1 - usual_share) / len(blank))
    often_blank = blank.mean() > usual_share + max(0.05, 3 * standard_error)
    affirms = text in _AFFIRMATIONS or (isinstance(mark, Real) and mark == 1)
    repeats_the_name = isinstance(mark, str) and len(text) > 2 and text in spelling(name)
    is_clear = often_blank and blank.mean() > (MOSTLY_BLANK if streaming else CLEARLY_BLANK)
    if is_clear and (affirms or repeats_the_name):
        return True
    could_be_a_choice = isinstance(mark, str) or (isinstance(mark, Real) and mark in range(2, 30))
    is_unclear = often_blank and could_be_a_choice and (~blank).sum() >= MIN_CELLS
    if not (is_unclear or (affirms and (often_blank or blank.mean() > 2 * usual_share))):
        return False
    return Finding(
        f"Column {name!r} holds only {listing([mark])}, and is blank in {blank.mean():.0%} of the "
        "rows.",
        Reading(f"It is a tick box. Fill its blanks, with .fillna({unticked_beside(mark)!r})."),
        Reading.as_is(f"Its blanks are gaps, and all of them are {listing([mark])}.", name),
    )
