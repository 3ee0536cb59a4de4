"""Text that holds numbers or dates, and levels that are spelt in several ways."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table import dates, quantities
from skeddi._table.review.findings import Finding, Reading
from skeddi._table.spelling import is_placeholder, level_spelling, trimmed
from skeddi._utils.messages import listing

MAX_BANDS = 15  # levels such as "<1", "2" and "5+"
MAX_WORDS = 8  # for a gap, in one column
# A number as people write one: 3,5 and 1 200 and $12.50 and 40% and <0.1 and (12) and 1e-3.
_WRITTEN_NUMBER = re.compile(
    r"[<>(]?\s*[-+−]?[$€£]?\s*[-+−]?[.,]?\d[\d\s.,']*(e[-+]?\d+)?\s*[-%$€£)]?", re.IGNORECASE
)
_BAND = re.compile(r"[<>≤≥].*\d.*|.*\d\s*(\+|-|(-|–|to|or|and)\s*\S.*)", re.IGNORECASE)
_SHORT_ANSWERS = {"y", "n", "no", "m", "f", "t", "x", "ok"}


def placeholders(entries: Sequence[Any]) -> list[str]:
    """Those among a column's distinct entries. "-" beside "+" is none, nor is "NA" beside "EU"."""
    texts = [entry.strip() for entry in entries if isinstance(entry, str)]
    others = [text for text in texts if not is_placeholder(text)]
    levels = {"-", "--", "–"} if any(re.fullmatch(r"\++", text) for text in others) else set()
    n_region_codes = sum(bool(re.fullmatch("[A-Z]{2}", text)) for text in others)
    if n_region_codes > 0.8 * len(others) and "NO" not in others:
        levels.add("NA")
    return [entry for entry in entries if is_placeholder(entry) and entry.strip() not in levels]


def _is_written_quantity(entry: Any) -> bool:
    if isinstance(entry, str):
        return len(entry.strip()) < 40 and bool(_WRITTEN_NUMBER.fullmatch(entry.strip()))
    return quantities.unit_of_value(entry) is not None and not isinstance(entry, bool)


def _is_plain_number(text: str) -> bool:
    return bool(pd.notna(pd.to_numeric(text, errors="coerce")))


def holds_dates(entries: Sequence[Any]) -> bool:
    some = [entry for entry in entries[:200] if not is_placeholder(entry, among_quantities=True)]
    n_dates = sum(isinstance(entry, str) and dates.looks_like_a_date(entry) for entry in some)
    return n_dates > len(some) / 2 and not all(map(_is_a_school_year, some))


def _is_a_school_year(entry: Any) -> bool:
    """Such as 2009-10, which is no October."""
    years = re.fullmatch(r"\d\d(\d\d)-(\d\d)", str(entry))
    return years is not None and (int(years[1]) + 1) % 100 == int(years[2])


def holds_quantities(entries: Sequence[Any], counts: np.ndarray) -> bool:
    """Whether most of a column is numbers, or real dates, though some of it is text."""
    written = np.array([_is_written_quantity(entry) for entry in entries])
    most_cells = counts[written].sum() > counts.sum() / 2
    return bool(most_cells or written.sum() > max(4, 0.8 * len(entries)))


def holds_labels(entries: Sequence[Any]) -> bool:
    """Whether text of digits is levels: a few bands, or codes with a leading zero."""
    texts = [entry.strip() for entry in entries if isinstance(entry, str)]
    if len(entries) <= MAX_BANDS and any(_BAND.fullmatch(text) for text in texts):
        return True
    is_digits = all(text.isdigit() for text in texts) and len(texts) == len(entries)
    return is_digits and any(re.match(r"0\d", text) for text in texts)


def not_numbers(entries: Sequence[Any]) -> list[str]:
    return [entry for entry in entries if isinstance(entry, str) and not _is_plain_number(entry)]


def are_words(texts: Sequence[str]) -> bool:
    """Whether they could be codes for a gap, as "refused" could and "3,5" could not."""
    return len(texts) <= MAX_WORDS and not any(re.search(r"\d", text) for text in texts)


def text_among_quantities(name: Hashable, odd: Sequence[Any], *, dated: bool = False) -> Finding:
    noun = "dates" if dated else "numbers"
    if all(isinstance(entry, str) for entry in odd) and are_words(odd):
        likelier = Reading.as_gaps(
            "That text stands for a gap. (If it is a second header line, use read_csv's skiprows.)",
            name,
            odd,
        )
    elif dated:
        likelier = Reading("They are dates. Parse them, with pandas.to_datetime and their format.")
    elif symbols := sorted(set("".join(map(str, odd))) & set("$€£%")):
        likelier = Reading(
            f"They are numbers. Remove {listing(symbols)} and any thousands separator, as with "
            f".str.replace({symbols[0]!r}, ''), and make a decimal comma a point. Then convert "
            "them, with pandas.to_numeric."
        )
    else:
        likelier = Reading(
            "They are numbers. Convert them, with pandas.to_numeric or read_csv's decimal and "
            "thousands. For a title or a second header line in a file, see its skiprows."
        )
    return Finding(
        f"Column {name!r} looks like {noun}, but has text among them: {listing(odd)}.",
        likelier,
        Reading.of_kind("They are labels.", name, "categorical"),
    )


def unclear_dates(name: Hashable, entries: Sequence[Any], formats: Sequence[str]) -> Finding:
    choice = f"format={' or '.join(map(repr, formats))}" if formats else "their format"
    return Finding(
        f"Column {name!r} holds dates as text, such as {listing(entries[:2])}, but no format "
        "reads all of them, or more than one does.",
        Reading(f"They are dates. Parse them, with pandas.to_datetime and {choice}."),
        Reading.of_kind("They are labels.", name, "categorical"),
    )


def spellings_of_levels(entries: Sequence[Any], counts: np.ndarray) -> list[list[Any]]:
    """The groups of entries that spell one level, each with its commonest spelling first."""
    groups: dict[str, list[Any]] = {}
    for k in np.argsort(-counts, stable=True):
        groups.setdefault(level_spelling(entries[k]), []).append(entries[k])
    return [group for group in groups.values() if len(group) > 1]


def case_may_matter(name: Hashable, groups: Sequence[Sequence[Any]]) -> Finding | None:
    """A code of one or two letters may differ by case alone, as the genotypes AA, Aa and aa do."""
    for group in groups:
        text = level_spelling(group[0])
        is_short = len(text) <= 2 and text.isascii() and text not in _SHORT_ANSWERS
        if is_short and len({trimmed(entry) for entry in group}) > 1:
            return Finding(
                f"Column {name!r} has short levels that differ only by case: {listing(group)}.",
                Reading("They are one level. Make them alike, with .str.upper()."),
                Reading.as_is("They are distinct.", name),
            )
    return None
