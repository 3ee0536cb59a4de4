"""Columns that say which row or whose row it is, and nothing about it."""

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from skeddi._table.review.findings import Finding, Reading
from skeddi._utils.messages import listing

MIN_DISTINCT = 20
MIN_ROWS = 10  # of a column in which no value repeats
MANY_ROWS = 20  # for each value, from which the ID of a site or a product is a useful category
FEW_ROWS = 15  # for each value, up to which text may be a person's name
MIN_NAMES = 10

_SUBJECTS = {"subject", "subj", "patient", "pat", "participant", "respondent"}
_PEOPLE = _SUBJECTS | {"person", "customer", "cust", "individual", "user", "student", "pupil"}
_PEOPLE |= {"child", "employee", "member", "client"}
_COUNTERS = {"index", "idx", "row", "rownames", "record", "obs", "observation", "case", "sample"}
_COUNTERS |= {"serial", "seq", "level", "unnamed"}
_IDS = {"id", "ids", "identifier", "uuid", "key", "usubjid", "pid", "mrn", "seqn", "ssn"}
_NUMBERS = {"no", "nr", "num", "number", "code"}
_PLACES = {"postcode", "zip", "zipcode", "city", "town", "county", "district", "region", "state"}
_PLACES |= {"country", "site", "school", "hospital", "store", "shop"}
_THINGS = _PLACES | {"product", "sku", "brand", "model", "species", "team"}  # they name no person
_ADDRESSES = {"home", "work", "billing", "shipping", "address"}
_REMARKS = {"comment", "note", "remark"}
_INDEX = re.compile(r"Unnamed: [\d.]+|index|level_0|rownames|")  # as pandas and R name one
_TIMES = {"year", "yr", "quarter", "month", "week", "day", "date", "hour", "minute", "second"}
_TIMES |= {"time", "t", "step", "wave", "visit", "period", "season", "trial"}
_QUANTITIES = _TIMES | {"age", "rank", "order", "score", "dose", "count"}


def words_of(name: Hashable) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    joined = rf"(?<![a-z])({'|'.join(_PEOPLE | _COUNTERS)})(id|no|nr|num)(?![a-z])"  # as in PATNO
    return re.findall(r"[a-z]+", re.sub(joined, r"\1 \2", spaced.lower()))


def is_named_like_a_time(name: Hashable) -> bool:
    """As "wave" and "survey_year" are, but not "full_time" or "visit_type"."""
    words = {word.removesuffix("s") for word in words_of(name)}
    return bool(words & _TIMES) and words <= _TIMES | _NUMBERS | {"study", "survey", "of", "id"}


def is_an_index(name: Hashable) -> bool:
    return bool(_INDEX.fullmatch(str(name)))


def holds_remarks(name: Hashable, n_written: int, n_rows: int) -> bool:
    """For text: by its name, and since most rows have none. A blank there is nothing to say."""
    words = words_of(name)
    return bool(words) and words[-1].removesuffix("s") in _REMARKS and n_written < n_rows / 2


def is_a_postal_code(name: Hashable) -> bool:
    """As "Zip" and "home_postcode" are, but not "income_by_zip"."""
    words = [word for word in words_of(name) if word not in _PEOPLE | _ADDRESSES]
    return "".join(words) in {"zip", "zipcode", "postcode", "postalcode"}


def is_mostly_distinct(counts: np.ndarray) -> bool:
    """From how often each distinct value occurs."""
    if len(counts) == counts.sum():
        return len(counts) >= MIN_ROWS
    return bool(len(counts) >= MIN_DISTINCT and len(counts) > counts.sum() / 2)


def kind_by_name(name: Hashable, counts: np.ndarray) -> str | None:
    """For text or whole numbers that are named like an ID: "passthrough" or "categorical"."""
    words = words_of(name)
    never_repeats = len(counts) == counts.sum() >= MIN_ROWS
    if not (never_repeats or len(counts) >= MIN_DISTINCT):
        return None
    if is_an_index(name):
        return "passthrough" if counts.mean() <= 5 else None
    if not words:
        return None
    *owners, last = words
    of_people = not _PEOPLE.isdisjoint(owners)
    if last in _IDS or (words[0] == "id" and last in _PEOPLE | _NUMBERS):
        of_a_thing = last in _IDS and owners and not of_people
        return "categorical" if of_a_thing and counts.mean() >= MANY_ROWS else "passthrough"
    numbers_them = last in _NUMBERS and owners and (never_repeats or {*owners} <= _PEOPLE)
    return "passthrough" if numbers_them or (last in _SUBJECTS and not owners) else None


def counts_off_rows(name: Hashable, distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Whether whole numbers run on, each in one row or in as many as the others, and are no time.

    A measurement's counts would vary at least as much as a Poisson's.
    """
    words = {word.removesuffix("s") for word in words_of(name)}
    is_a_variable = re.fullmatch(r"[a-z]\d*", str(name))  # R's index column is "X"
    if len(distinct) < MIN_DISTINCT or words & _QUANTITIES or is_a_variable:
        return False
    consecutive = np.ptp(distinct) < 1.5 * len(distinct)
    if len(counts) == counts.sum():
        return bool(consecutive)
    even = counts.var() < 0.35 * counts.mean() and 1.5 < counts.mean() < len(distinct) / 2
    return bool(consecutive and even and len(distinct) >= 30)


def is_clearly_a_counter(name: Hashable, seen: np.ndarray) -> bool:
    """Of numbers that count off rows: by their name, or since they rise from near 0."""
    words = words_of(name)
    if not words or words[-1].endswith("id") or {*words} & (_COUNTERS | _NUMBERS | _PEOPLE):
        return True
    return bool((np.diff(seen) >= 0).all() and 0 <= seen[0] <= 1 + len(np.unique(seen)) / 10)


def unnamed_counter(name: Hashable, counts: np.ndarray) -> Finding:
    rows = "the rows" if counts.max() == 1 else f"{len(counts):,} groups of rows"
    return Finding(
        f"Column {name!r} counts off {rows}, like an ID.",
        Reading.of_kind("It is an ID, and is passed through.", name, "passthrough"),
        Reading.as_is("It is a quantity, such as a time or a rank.", name),
    )


def personal_names(
    name: Hashable,
    codes: np.ndarray,
    others: Mapping[Hashable, np.ndarray],
    targets: Sequence[np.ndarray],
) -> Finding | None:
    """Text whose levels, the `codes`, have a few rows each and fix other columns or a target.

    A model would learn those values by heart, and give them back to whoever knows the name.
    """
    counts = np.unique(codes[~np.isnan(codes)], return_counts=True)[1]
    words = words_of(name)
    if not _THINGS.isdisjoint(words) and _PEOPLE.isdisjoint(words):
        return None
    is_named_so = "name" in words or not _PEOPLE.isdisjoint(words[-1:])
    if len(counts) < MIN_NAMES or np.median(counts) > (4 * FEW_ROWS if is_named_so else FEW_ROWS):
        return None
    fixed = [other for other, values in others.items() if _fixes(codes, values)]
    # A class that fixes only a broader one says nothing of one person.
    is_personal = any(len(np.unique(others[other])) > len(counts) / 2 for other in fixed)
    fixes_most = len(counts) >= MIN_DISTINCT and len(fixed) > max(1, len(others) / 2)
    if any(_fixes(codes, labels) for labels in targets):
        fixed.append("y")
    elif not (fixed and (is_personal or is_named_so or fixes_most)):
        return None
    return Finding(
        f"Column {name!r} has {len(counts):,} values of about {np.median(counts):.0f} rows each, "
        f"and each fixes its rows' {listing(fixed, 3)}, as a person's name would.",
        Reading.of_kind("It identifies them, and is passed through.", name, "passthrough"),
        Reading.of_kind("It is a category, which the model may store.", name, "categorical"),
    )


def _fixes(codes: np.ndarray, values: np.ndarray) -> bool:
    """Whether rows with the same code nearly always agree in `values`, as others seldom do."""
    rows = np.flatnonzero(~np.isnan(codes) & ~np.isnan(values))
    rows = rows[codes[rows].argsort(stable=True)]
    same_code = np.diff(codes[rows]) == 0
    if same_code.sum() < MIN_ROWS:
        return False
    shares = np.unique(values[rows], return_counts=True)[1] / len(rows)
    differing = (np.diff(values[rows]) != 0)[same_code]
    by_chance = len(differing) * (1 - shares @ shares)
    return bool(by_chance >= 5 and differing.sum() <= 0.05 * by_chance)
