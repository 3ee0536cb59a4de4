"""Dates that are written as text, as `read_csv` leaves them."""

import re
import warnings
from collections.abc import Sequence

import pandas as pd
from pandas.tseries.api import guess_datetime_format

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-(0\d|1[0-2])"
_NAMED_DAY = rf"(\d\d?[- ]?{_MONTH}|{_MONTH} \d\d?)[-, ]*(\d\d){{1,2}}"
_WRITTEN_DATE = re.compile(rf"(\w+,? )?({_DAY}|{_NAMED_DAY})([T ,]+\d\d?:\d\d.*)?", re.IGNORECASE)
_MONTH_FORMATS = ("%b %Y", "%B %Y")  # which pandas does not guess


def looks_like_a_date(text: str) -> bool:
    return bool(_WRITTEN_DATE.fullmatch(text.strip()[:60]))


def has_zone(date_format: str) -> bool:
    return "%z" in date_format.lower()


def parse(texts: pd.Series, date_format: str) -> pd.Series:
    """NaT for text in another format. ISO 8601 may leave out the time, or a part of it."""
    is_iso = date_format.startswith("%Y-%m-%d")
    stripped = texts.astype(object).str.strip()
    # A time without a zone must not be taken for UTC, nor the reverse.
    zoned = stripped.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$", na=False)
    return pd.to_datetime(
        stripped.where(zoned == has_zone(date_format)),
        format="ISO8601" if is_iso and "%Z" not in date_format else date_format,
        errors="coerce",
        utc=has_zone(date_format),
    )


def formats_of(texts: Sequence[str]) -> list[str]:
    """The formats that read all of these texts. Of those that give the same dates, one is kept."""
    longest = sorted((text.strip() for text in texts if looks_like_a_date(text)), key=len)[-5:]
    with warnings.catch_warnings(action="ignore"):  # pandas warns where it overrules `dayfirst`
        guesses = [
            guess_datetime_format(text, dayfirst=dayfirst and not re.match(r"\d{4}", text))
            for text in reversed(longest)
            for dayfirst in (False, True)
        ]
    parsed: dict[str, pd.Series] = {}
    for guess in filter(None, dict.fromkeys([*guesses, *_MONTH_FORMATS])):
        dates = parse(pd.Series(texts), guess)
        if dates.notna().all() and not any(dates.equals(other) for other in parsed.values()):
            parsed[guess] = dates
    return list(parsed)
