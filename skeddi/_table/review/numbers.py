"""Numbers that are no measurements: codes for a gap, and infinity."""

from collections.abc import Hashable, Sequence

import numpy as np

from skeddi._table.reach import looks_like_a_code
from skeddi._table.review.findings import Finding, Reading
from skeddi._utils.messages import listing

MAX_CODES = 9  # at one end of a column, as in 97, 98 and 99
NEIGHBOURS = 5  # the nearest real values, which show how dense the column is at that end
MIN_ABSENT = 8  # values that a gap must lack, to be no chance
_USUAL_CODES = (999, 9999, 99999, 999999, -99, -999, -9999)  # one cell of these is enough
_CODED_DAYS = np.array(
    [
        *("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1901-01-01"),
        *("1970-01-01", "2099-12-31", "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
    ],
    "M8[D]",
)
_CODED_SECONDS = _CODED_DAYS.astype("M8[s]").astype(float)


def find_codes(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """Values like 999 and -1 at an end of a column, where no real value is near.

    `distinct` is sorted, and `counts` says how often each occurs.
    """
    found = [*_codes_at_start(distinct, counts), *_codes_at_start(distinct[::-1], counts[::-1])]
    return [int(code) if code.is_integer() else code for code in sorted(found)]


def _codes_at_start(values: np.ndarray, counts: np.ndarray) -> list[float]:
    found: list[float] = []
    if len(values) and np.array_equal(values, -values[::-1]):  # a scale such as -2, -1, 1, 2
        return found
    for k in range(1, min(MAX_CODES + 1, len(values) - 1)):
        # As in 7, 8 and 9 after a scale; or in 7 and 9 after yes and no.
        in_a_run = values[k - 1] == 10 - k or values[k] <= 2
        precedes_nine = values[0] == 9 and values[k - 1] in (7, 8) and in_a_run
        if not (looks_like_a_code(values[k - 1]) or precedes_nine):
            break
        recurs = counts[:k].sum() >= 3 or (values[k - 1] in _USUAL_CODES and counts.sum() >= 20)
        if recurs and _stands_apart(values[k - 1], counts[:k].sum(), values[k:], counts[k:]):
            found = values[:k].tolist()
    return found


def _stands_apart(code: float, count: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """`rest` starts with the value nearest to the code."""
    is_far_code = [looks_like_a_code(value) and abs(value) > 50 for value in rest[::-1][:MAX_CODES]]
    n_far_codes = [*is_far_code, False].index(False)
    rest = rest[: max(2, len(rest) - n_far_codes)]  # those of the column's other end
    gap = abs(rest[0] - code)
    if gap >= max(np.ptp(rest), 4):
        return True
    step = np.median(abs(np.diff(rest[: NEIGHBOURS + 1])))
    least = 3 if code == -1 or code <= -7 else MIN_ABSENT  # a thin tail may well end in -3
    is_lone_negative = code < 0 <= rest.min() and gap >= 1 and count >= least
    if is_lone_negative and (gap > 2 * step or (len(rest) > 10 and count > 3 * counts[0] + 5)):
        return True
    density = np.median(counts[:NEIGHBOURS])
    n_absent = (gap / step - 1) * density  # the values that the gap would hold at that density
    if n_absent < MIN_ABSENT:
        return False
    is_spike = count >= max(5, 2 * density)  # as 99 among ages
    is_scale = len(rest) > 3 and (abs(np.diff(rest)) == 1).all()  # as 9 after 1 to 7
    return bool(is_spike or (is_scale and min(count, counts[0]) >= MIN_ABSENT))


def find_coded_days(seconds: np.ndarray) -> list[str]:
    """The days that databases write for no date, where they lie far from the other `seconds`."""
    is_coded = np.isin(seconds, _CODED_SECONDS)
    if is_coded.all() or not is_coded.any():
        return []
    rest = seconds[~is_coded]
    distance = np.maximum(rest.min() - _CODED_SECONDS, _CODED_SECONDS - rest.max())
    is_far = distance > np.ptp(rest) / 4
    return [str(day) for day in _CODED_DAYS[np.isin(_CODED_SECONDS, seconds) & is_far]]


def coded(name: Hashable, codes: Sequence[object], n_cells: int) -> Finding:
    return Finding(
        f"Column {name!r} holds {listing(codes)} in {n_cells:,} cells, apart from the rest.",
        Reading.as_gaps("That is a code for a gap.", name, codes),
        Reading.as_is("It is a real value.", name),
    )


def infinite(name: Hashable, values: np.ndarray) -> Finding:
    row = int(np.isinf(values).argmax())
    return Finding(
        f"Column {name!r} holds infinity ({values[row]}) in row {row}.",
        Reading.as_gaps("It stands for a gap.", name, np.unique(values[np.isinf(values)]).tolist()),
        Reading.of_kind(
            "It is meant. Replace it with a finite number, or pass the column through.",
            name,
            "passthrough",
        ),
    )
