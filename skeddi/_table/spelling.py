"""Text as people type it: the spellings of one level, and of a gap."""

import re
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from skeddi._table.containers import with_missing
from skeddi._utils.messages import plain

# What forms, spreadsheets, R and SAS write for no value.
_PLACEHOLDERS = frozenset(
    [
        *("", "?", "??", "???", ".", "..", "-", "--", "–", "—", "0000-00-00"),
        *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null"),
    ]
)
_REAL_WORDS = frozenset(["Na", "Nan", "Nat"])  # sodium, and two names
# Among numbers or dates these are gaps too. Among levels they may be an answer.
_WORDS_FOR_A_GAP = frozenset(["missing", "unknown"])
# Control codes other than spaces, soft hyphens, spaces of no width and marks of direction.
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_PERIOD_AFTER_A_WORD = re.compile(r"(?<=[^\W\d_]{2})\.$")  # "1." and "A." may be codes


def spelling(entry: Any) -> str:
    """What is left of an entry without its case, its spare spaces and its Unicode form."""
    return " ".join(normalize("NFKC", _visible(entry)).casefold().split())


def level_spelling(entry: Any) -> str:
    """`spelling`, in which "well." is "well"."""
    return _PERIOD_AFTER_A_WORD.sub("", spelling(entry))


def trimmed(entry: Any) -> str:
    """An entry in its own case, without what cannot be seen and without a final period."""
    return _PERIOD_AFTER_A_WORD.sub("", _visible(entry).strip())


def _visible(entry: Any) -> str:
    return _INVISIBLE.sub("", str(entry))


def is_placeholder(entry: Any, *, among_quantities: bool = False) -> bool:
    if not isinstance(entry, str) or trimmed(entry) in _REAL_WORDS:
        return False
    text = spelling(entry)
    return text in _PLACEHOLDERS or (among_quantities and text in _WORDS_FOR_A_GAP)


def may_hold_text(series: pd.Series) -> bool:
    return series.dtype.kind in "OUS"


def texts_where(series: pd.Series, test: Callable[[str], bool]) -> np.ndarray:
    """The cells that hold text which passes the test."""
    if not may_hold_text(series):
        return np.zeros(len(series), bool)
    try:
        index, entries = pd.factorize(series)
    except (TypeError, NotImplementedError):  # lists in cells, which reading refuses by name
        return np.zeros(len(series), bool)
    passes = [isinstance(entry, str) and test(plain(entry)) for entry in entries]
    return np.array([*passes, False])[index]


def without_texts(series: pd.Series, test: Callable[[str], bool]) -> pd.Series:
    """`series` with gaps for the text that passes the test."""
    found = texts_where(series, test)
    return with_missing(series, found) if found.any() else series


def text_to_numbers(series: pd.Series) -> pd.Series:
    """Floats, if the series holds text and all of it is plain numbers. Otherwise the series."""
    if not texts_where(series, bool).any():
        return series
    numbers = pd.to_numeric(series.astype(object), errors="coerce").astype(float)
    return numbers if (numbers.isna() == series.isna()).all() else series
