"""One fitted column: its entries to floats, and floats back to entries."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from skeddi._table import dates, quantities
from skeddi._table.codes import without_codes
from skeddi._table.limits import MAX_MAGNITUDE
from skeddi._table.reach import UNLIMITED, Reach
from skeddi._table.spelling import (
    is_placeholder,
    level_spelling,
    may_hold_text,
    text_to_numbers,
    texts_where,
    without_texts,
)
from skeddi._utils.messages import listing, plain, warn

NUMERIC_KINDS = ("continuous", "integer")
ORDERED_KINDS = (*NUMERIC_KINDS, "temporal")
LEVEL_KINDS = ("categorical", "boolean")

_SCALARS = (str, bytes, UUID, pd.Interval)


def find_missing(series: pd.Series) -> np.ndarray:
    """Missing entries, including a NaN that a nullable float column holds as a value."""
    if series.dtype.kind == "f":
        return np.isnan(quantities.series_to_floats(series))
    return np.asarray(series.isna())


def distinct_entries(series: pd.Series, name: Hashable) -> tuple[np.ndarray, list[Any]]:
    """Each entry's index among the distinct values (-1 for a gap), and those values."""
    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError):
        codes, uniques = None, series.dropna().tolist()
    values = [plain(value) for value in uniques]
    for value in values:
        if isinstance(value, complex):
            raise ValueError(f"Complex data not supported: column {name!r} holds {value!r}.")
        if not isinstance(value, _SCALARS) and quantities.unit_of_value(value) is None:
            raise TypeError(
                f"Column {name!r} holds a {type(value).__name__}, {listing([value])}. Each cell of "
                "the argument must be a string, a number, a boolean, a date or a duration. Split "
                "the column, convert it to text, or drop it."
            )
    if codes is None:
        return distinct_entries(series.astype(object), name)
    return np.where(find_missing(series), -1, codes), values


def check_magnitude(values: np.ndarray, name: Hashable) -> None:
    if (too_large := np.abs(values) > MAX_MAGNITUDE).any():
        value = values[too_large][0]
        what = "infinity" if np.isinf(value) else f"a value past the limit of {MAX_MAGNITUDE:g}"
        raise ValueError(
            f"Column {name!r} holds {what} ({value}) in row {int(too_large.argmax())}. "
            "Replace it with a finite number, or with NaN if it is unknown."
        )


@dataclass(frozen=True)
class Column:
    """How one column is read.

    `kind` is "continuous", "integer", "temporal", "categorical" or "boolean" for a modelled
    column, and "passthrough" or "empty" for one that is not. A level is coded by its position in
    `levels`; anything else by its value in `unit`. `lower` and `upper` are the user's bounds.
    """

    name: Hashable
    kind: str
    unit: str = "number"
    levels: tuple[Any, ...] = ()
    whole: bool = False  # every value seen was a whole number of `step`
    step: float = 1.0
    lower: float = -np.inf
    upper: float = np.inf
    as_object: bool = False  # the dtype was `object`
    missing_codes: tuple[Any, ...] = ()
    constant: float | None = None  # the only value seen; any other is no evidence
    zone: str = ""  # whose clock the steps follow
    phase: float = 0.0  # where the steps start: the time of day that every value had
    dated_intervals: bool = False  # its intervals are dates or times, and not NaN
    literal: bool = True  # "?" is no gap, and "Yes" is not "yes"
    unticked: Any = None  # what a blank stands for, in a tick box
    date_format: str = ""  # of dates that are written as text
    reach: Reach = UNLIMITED
    computed_from: tuple[int, ...] = ()  # where one of these columns has a gap, it is no evidence
    notes: tuple[str, ...] = ()  # what the review decided, in words

    @property
    def modelled(self) -> bool:
        return self.kind in ORDERED_KINDS + LEVEL_KINDS

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _codes_by_spelling(self) -> dict[str, int]:
        return {level_spelling(level): code for code, level in enumerate(self.levels)}

    def code_of(self, entry: Any) -> int | None:
        """The position of an entry among the levels, if it is one."""
        if entry in self.codes or self.literal:
            return self.codes.get(entry)
        return self._codes_by_spelling.get(level_spelling(entry))

    def ticked(self, series: pd.Series) -> pd.Series:
        """A tick box with its blanks written out. Any other column is returned as it is."""
        if self.unticked is None:
            return series
        blank = find_missing(series) | texts_where(series, lambda text: not text.strip())
        if blank.all():  # then its dtype is an accident
            return pd.Series([self.unticked] * len(series))
        return _write(series, blank, [self.unticked] * int(blank.sum()))

    def with_gaps(self, series: pd.Series) -> pd.Series:
        """`series` with a gap for all that stands for one, and no other gap."""
        series = without_codes(self.ticked(series), self.missing_codes)
        return series if self.literal else without_texts(series, self._stands_for_a_gap)

    def _stands_for_a_gap(self, text: str) -> bool:
        is_gap = is_placeholder(text, among_quantities=self.kind in ORDERED_KINDS)
        return is_gap and self.code_of(text) is None

    def cleaned(self, series: pd.Series) -> pd.Series:
        """`with_gaps`, and with the numbers and dates that were written as text parsed."""
        series = self.with_gaps(series)
        if self.kind in NUMERIC_KINDS:
            numbers = text_to_numbers(series)  # "999.0" is the code 999 only once it is parsed
            return series if numbers is series else without_codes(numbers, self.missing_codes)
        if not (self.date_format and texts_where(series, bool).any()):
            return series
        parsed = dates.parse(series, self.date_format)
        if (unread := parsed.isna() & series.notna()).any():
            raise ValueError(
                f"Column {self.name!r} held dates in the format {self.date_format} at fit, but now "
                f"holds {listing(series[unread].unique())}. Parse it, with pandas.to_datetime."
            )
        return without_codes(parsed, self.missing_codes)

    def changes(self, series: pd.Series) -> bool:
        """Whether the output differs from `series` even where no gap is filled."""
        has_text = self.kind in NUMERIC_KINDS and may_hold_text(series)
        return self.unticked is not None or bool(has_text and texts_where(series, bool).any())

    def encode(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The column as floats, and its gaps. An entry that is no evidence is NaN but no gap."""
        values, missing = self.read(series)
        return self.evidence(values), missing

    def evidence(self, values: np.ndarray) -> np.ndarray:
        """`values`, with NaN for those that the model could only misread."""
        return self._within_reach(values) if self.constant is None else self._only_constant(values)

    def _within_reach(self, values: np.ndarray) -> np.ndarray:
        """The model caps what lies far outside, which suits a slip but not a change of units."""
        if codes := self.reach.codes(values):
            warn(
                f"Column {self.name!r} holds {listing(codes)}, which looks like a code and is far "
                "from the values at fit. It is kept, but not used as evidence. To have it filled, "
                "name it in missing_values."
            )
            values = np.where(np.isin(values, codes), np.nan, values)
        if len(far := self.reach.suspects(values)):
            raise ValueError(
                f"Column {self.name!r} has {len(far):,} values far outside those at fit, such as "
                f"{listing(far[:3])}. If its units have changed, convert it. If the values are "
                f"right, fit on such rows too, or give the imputer as_is=[{self.name!r}] and fit "
                "again."
            )
        return values

    def _only_constant(self, values: np.ndarray) -> np.ndarray:
        """A model that saw one value knows only whether it is there, and would read 0 as 1."""
        assert self.constant is not None
        rounding = 1e-6 * abs(self.constant) * (self.unit == "number")
        other = abs(values - self.constant) > rounding
        # A sparse count is often all zeros at fit, and its rare other values are no news.
        if other.sum() > (self.constant == 0) * 0.02 * (~np.isnan(values)).sum():
            only, *others = self.decode(np.r_[self.constant, np.unique(values[other])])
            warn(
                f"Column {self.name!r} held only {listing([only])} at fit, but now holds "
                f"{listing(others)}. Those are kept, but not used as evidence. If its gaps at fit "
                "stood for another value, fill them in and fit again."
            )
        return np.where(other, np.nan, values)

    def read(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        values, missing = self.to_floats(self.cleaned(series))
        check_magnitude(values, self.name)
        return values, missing

    def to_floats(self, series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Of a cleaned series, with its gaps."""
        if not self.modelled:
            return np.full(len(series), np.nan), find_missing(series)
        if self.kind in ORDERED_KINDS and quantities.unit_of_dtype(series.dtype) == self.unit:
            values = quantities.series_to_floats(series)
            return values, np.isnan(values)
        index, entries = distinct_entries(series, self.name)
        read = self._read_levels if self.kind in LEVEL_KINDS else self._read_quantities
        values = np.array([*read(entries), np.nan])[index]
        return values, index < 0

    def _read_levels(self, entries: list[Any]) -> list[float]:
        codes = [self.code_of(entry) for entry in entries]
        if unseen := [entry for entry, code in zip(entries, codes, strict=True) if code is None]:
            warn(
                f"Column {self.name!r} holds levels not seen at fit: {listing(unseen)}. They are "
                f"kept, but not used as evidence. The known levels are {listing(self.levels)}."
            )
        return [np.nan if code is None else code for code in codes]

    def _read_quantities(self, entries: list[Any]) -> list[float]:
        values = [self.read_quantity(entry) for entry in entries]
        if odd := [entry for entry, value in zip(entries, values, strict=True) if value is None]:
            expected = quantities.DESCRIPTIONS.get(self.unit, self.unit)
            raise ValueError(
                f"Column {self.name!r} held {expected} at fit, but now holds {listing(odd)}. "
                "Convert those cells, or replace them with NaN if they are unknown."
            )
        return values  # type: ignore[return-value]

    def read_quantity(self, entry: Any) -> float | None:
        """One entry in this column's unit, or None where it is something else."""
        factor = quantities.conversion(quantities.unit_of_value(entry), self.unit)
        return None if factor is None else quantities.value_to_float(entry) * factor

    def _on_grid(self, *, drawn: bool) -> bool:
        return self.kind == "integer" or (self.whole and (drawn or self.kind == "temporal"))

    def adjusts(self, *, drawn: bool) -> bool:
        """Whether `finish` can change an estimate."""
        return self._on_grid(drawn=drawn) or self.lower > -np.inf or self.upper < np.inf

    def finish(
        self, values: np.ndarray, *, drawn: bool = False, within: tuple[Any, Any] | None = None
    ) -> np.ndarray:
        """Bring estimates inside the bounds, and onto the column's grid where it has one there."""
        lower, upper = within or (np.array([self.lower]), np.array([self.upper]))
        if not self._on_grid(drawn=drawn):
            return np.asarray(values.clip(lower, upper))
        low, high, steps = (
            (quantities.on_clock(part, self.zone) - self.phase) / self.step
            for part in (lower, upper, values)
        )
        low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9)
        rounded = quantities.off_clock(
            np.rint(steps).clip(low, high) * self.step + self.phase, self.zone
        )
        return np.where(low <= high, rounded, values.clip(lower, upper))

    def decode(self, values: np.ndarray) -> pd.Series:
        """Floats with no gap, as entries in the column's natural dtype."""
        if self.kind in LEVEL_KINDS:
            return pd.Series(self.levels).take(values.astype(int)).reset_index(drop=True)
        dtype = np.dtype("int64") if self.kind == "integer" else None
        return quantities.floats_to_series(values, self.unit, dtype)

    def fill(self, series: pd.Series, where: np.ndarray, values: np.ndarray) -> pd.Series:
        """`series` with `values` in the entries `where`, in its own dtype if that can be."""
        series = self.ticked(series)
        if self.date_format and (texts_where(series, bool).any() or self._is_untyped(series)):
            texts = self.decode(values).dt.strftime(self.date_format).tolist()
            return _write(series, where, texts)
        if self.kind in ORDERED_KINDS and quantities.unit_of_dtype(series.dtype) is None:
            series = self.cleaned(series)
        blank = bool(find_missing(series).all())
        if self.kind in ORDERED_KINDS and quantities.unit_of_dtype(series.dtype) == self.unit:
            entries = quantities.floats_to_series(values, self.unit, series.dtype)
            return _write(series, where, entries.array)
        entries = self.decode(values)
        if blank and not self._fits(series.dtype):  # the dtype of an all-gap column is an accident
            return entries
        if self.kind in LEVEL_KINDS:
            return _write(series, where, [self.levels[int(code)] for code in values], self.levels)
        examples = series[~find_missing(series)].to_numpy(object)
        if self.kind == "integer":
            entries = entries.astype(float)
        whole = self.kind == "integer"
        return _write(series, where, quantities.like_examples(entries, examples, whole=whole))

    def _is_untyped(self, series: pd.Series) -> bool:
        return series.dtype.kind != "M" and bool(find_missing(series).all())

    def _fits(self, dtype: Any) -> bool:
        if isinstance(dtype, np.dtype):
            numbers = self.kind == "categorical" and pd.Series(self.levels).dtype.kind in "iuf"
            return self.as_object if dtype.kind == "O" else numbers and dtype.kind == "f"
        if isinstance(dtype, pd.CategoricalDtype):
            return self.kind in LEVEL_KINDS
        try:
            example = self.decode(np.zeros(1)).tolist()
            return bool(pd.Series(example, dtype=dtype).tolist() == example)
        except (TypeError, ValueError, NotImplementedError):
            return False


def _write(
    series: pd.Series, where: np.ndarray, entries: Any, levels: tuple[Any, ...] = ()
) -> pd.Series:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        declared = list(dtype.categories)
        if added := [entry for entry in dict.fromkeys(entries) if entry not in dtype.categories]:
            in_fitted_order = [level for level in levels if level in declared + added]
            if len(in_fitted_order) < len(declared + added):
                in_fitted_order = declared + added
            series = series.cat.set_categories(in_fitted_order)
    elif isinstance(entries, list):
        if isinstance(dtype, pd.ArrowDtype):
            return _write(series.astype(object).where(series.notna(), None), where, entries).astype(
                dtype
            )
        try:
            entries = pd.array(entries, dtype=dtype)
        except (TypeError, ValueError):
            series = series.astype(object)
    result = series.array.copy()
    result[where] = entries
    return pd.Series(result, dtype=series.dtype, copy=False)
