"""Read one typed answer as a person means it."""

import datetime as dt
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from skeddi._model.binning import Marginals
from skeddi._select.ranges import plausible_range, usual_range
from skeddi._table import dates, quantities
from skeddi._table.columns import LEVEL_KINDS, NUMERIC_KINDS, Column
from skeddi._table.limits import MAX_MAGNITUDE
from skeddi._utils.messages import listing, plain, warn

_TRUTH = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
# Amounts with units, then perhaps h:mm:ss; or ISO 8601. pandas reads "2-3 days" as -23 days.
_DURATION = re.compile(
    r"-?(\d+(\.\d+)? ?[a-z]+,? ?)*(\+?\d+:\d\d:\d\d(\.\d+)?)?|-?P(\d+[WD])*(T(\d+[HMS])+)?"
)


@dataclass(frozen=True)
class AnswerForm:
    """What one column accepts.

    `scale` lists the answers of a rating scale: consecutive whole numbers whose ends are common, so
    that a number beyond them is a slip and no rare case. Most entries at fit lay in `usual`,
    and all of them well inside `plausible`. Both are rounded, and mean nothing for levels.
    """

    column: Column
    usual: tuple[float, float]
    plausible: tuple[float, float]
    scale: tuple[int, ...]

    @classmethod
    def of(cls, column: Column, marginals: Marginals, feature: int) -> "AnswerForm":
        bins = marginals.bins(feature)
        lowest, highest = float(marginals.lowest[feature]), float(marginals.highest[feature])
        counts = marginals.counts[bins]
        is_scale = (
            column.kind in NUMERIC_KINDS
            and column.whole
            and marginals.point_mass[bins].all()
            and 2 <= len(counts) == highest - lowest + 1 <= 11
            and min(counts[0], counts[-1]) >= max(5, 0.01 * counts.sum())
        )
        start = lowest if math.isinf(column.lower) else math.ceil(column.lower)
        end = highest if math.isinf(column.upper) else math.floor(column.upper)
        scale = range(int(start), int(end) + 1) if is_scale and end - start <= 100 else ()
        on_list = is_scale or column.kind in LEVEL_KINDS
        usual = (lowest, highest) if on_list else usual_range(column, marginals, feature)
        return cls(column, usual, plausible_range(column, lowest, highest), tuple(scale))

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.column.levels or self.scale

    @property
    def range(self) -> tuple[Any, Any] | None:
        """The user's bounds, or else the usual range, in the column's own type."""
        column = self.column
        if column.kind in LEVEL_KINDS:
            return None
        lowest = self.usual[0] if math.isinf(column.lower) else column.lower
        highest = self.usual[1] if math.isinf(column.upper) else column.upper
        if column.kind == "continuous":
            return lowest, highest
        low, high = column.decode(np.array([lowest, highest])).tolist()
        return low, high

    def _refusal(self, answer: Any, problem: str) -> ValueError:
        column = self.column
        if self.levels:
            allowed = f"one of {listing(self.levels, 30)}"
        else:
            noun = {"continuous": "a number", "integer": "a whole number"}.get(column.kind)
            low, high = self.range or (None, None)
            noun = noun or f"one of the {quantities.DESCRIPTIONS.get(column.unit, 'periods')}"
            allowed = f"{noun}, such as {low}" + f" to {high}" * (low != high)
        return ValueError(
            f"{answer!r} {problem} for {column.name!r}. The answer must be {allowed}."
        )

    def read(self, answer: Any) -> tuple[Any, float]:
        """The answer as an entry of the column, and as the float that the model reads."""
        answer, column = plain(answer), self.column
        if column.kind in LEVEL_KINDS:
            code = self._level(answer)
            return column.levels[code], float(code)
        entry = self._parse(answer) if isinstance(answer, str) else answer
        value = column.read_quantity(entry)
        low, high = self.plausible
        misplaced = isinstance(entry, bool) and not (low >= 0 and high < 2)
        if value is None or misplaced or not abs(value) <= MAX_MAGNITUDE:
            raise self._refusal(answer, "cannot be read")
        impossible = (column.kind == "integer" and value % 1) or (
            self.scale and value not in self.scale
        )
        if impossible or not column.lower <= value <= column.upper:
            raise self._refusal(answer, "is not possible")
        margin = (high - low) / 2
        least = low - margin
        if low > 0 and column.unit == "number":
            least = max(least, low / 2)
        if column.constant is None and not least <= value <= high + margin:
            warn(
                f"{answer!r} is far outside the range {self.range} of {column.name!r}. Check its "
                "unit."
            )
        if column.unit == "number":
            entry = int(value) if column.kind == "integer" or self.scale else value
        return entry, float(column.evidence(np.array([value]))[0])

    def _level(self, answer: Any) -> int:
        levels = self.column.levels
        if pd.api.types.is_hashable(answer) and answer in self.column.codes:
            return self.column.codes[answer]
        text, truths = str(answer).strip(), {_truth(level) for level in levels}
        yes_or_no = {True, False} <= truths or None not in truths
        readings = (
            lambda level: str(level).strip() == text,
            lambda level: str(level).strip().casefold() == text.casefold(),
            lambda level: (
                bool(_PLAIN_NUMBER.fullmatch(text)) and level in (float(text), Decimal(text))
            ),
            lambda level: yes_or_no and _truth(level) is _TRUTH.get(text.casefold(), "neither"),
        )
        for matches in readings:
            found = [code for code, level in enumerate(levels) if matches(level)]
            if len(found) == 1:
                return found[0]
            if found:
                raise self._refusal(answer, "is ambiguous")
        raise self._refusal(answer, "is not a known level")

    def _parse(self, text: str) -> Any:
        """Only forms with one meaning, or the column's own: 1,200 has two, and gives None."""
        text, unit = text.strip().replace("−", "-"), self.column.unit
        try:
            if unit == "number":
                if self.scale == (0, 1) and text.casefold() in _TRUTH:
                    return int(_TRUTH[text.casefold()])
                return float(text) if _PLAIN_NUMBER.fullmatch(text) else None
            if unit == "duration":
                return pd.Timedelta(text) if text and _DURATION.fullmatch(text) else None
            if unit == "time":
                return dt.time.fromisoformat(text.zfill(5)) if ":" in text else None
            if unit in ("date", "datetime", "instant") and _ISO_DATE.fullmatch(text):
                return pd.Timestamp(text)
            if self.column.date_format:
                date = dates.parse(pd.Series([text]), self.column.date_format)[0]
                return None if pd.isna(date) else date
            if unit in ("date", "datetime", "instant"):
                return None
            frequency = pd.api.types.pandas_dtype(unit).freq
            return pd.Period(text, frequency) if re.match(r"\d{4}", text) else None
        except ValueError:
            return None


def _truth(level: Any) -> bool | None:
    if isinstance(level, bool):
        return level
    return (
        _TRUTH.get(level.strip().casefold())
        if isinstance(level, str) and not level.isdigit()
        else None
    )
