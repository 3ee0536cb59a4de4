"""How one column is read, from its own entries and its name."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table import dates, quantities
from skeddi._table.codes import is_code, without_codes
from skeddi._table.columns import (
    Column,
    check_magnitude,
    distinct_entries,
    find_missing,
)
from skeddi._table.limits import MAX_LEVELS
from skeddi._table.reach import UNLIMITED, Reach
from skeddi._table.review import identifiers, numbers, text, ticks
from skeddi._table.review.findings import Finding
from skeddi._table.spelling import is_placeholder, text_to_numbers, texts_where, without_texts
from skeddi._utils.messages import listing, plain


@dataclass
class ColumnReview:
    """`run` gives the column under its likelier readings, and leaves the unclear in `findings`."""

    name: Hashable
    declared: str | None  # its kind, by the user's word
    codes: tuple[Any, ...]
    as_is: bool
    categorical: bool  # by its dtype
    streaming: bool  # more rows will follow, so all the levels of a categorical dtype count
    usual_gaps: float | None  # their share in the other columns. None if blanks have a stated cause
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def run(self, series: pd.Series) -> Column:
        if self.declared == "passthrough":
            return Column(self.name, "passthrough", missing_codes=self.codes)
        as_object = series.dtype == object
        if self.codes:
            self.notes.append(f"{listing(self.codes)}: a gap, as declared")
        unticked = self._unticked(series)
        series = Column(self.name, "empty", unticked=unticked).ticked(series)
        column = self._of_entries(without_codes(series, self.codes))
        return replace(
            column,
            as_object=as_object and column.kind != "passthrough",
            missing_codes=self.codes,
            literal=self.as_is or column.kind == "passthrough",
            unticked=unticked,
            notes=tuple(self.notes),
        )

    @property
    def _as_levels(self) -> bool:
        return self.declared == "categorical" or (self.categorical and self.declared is None)

    @property
    def _may_be_an_id(self) -> bool:
        return isinstance(self.name, str) and not (self.declared or self.as_is)

    def _unticked(self, series: pd.Series) -> Any:
        """What a blank stands for, if the column is a tick box."""
        if self.as_is or self.usual_gaps is None:
            return None
        blank = find_missing(series) | texts_where(series, lambda text: not text.strip())
        if not blank.any():
            return None
        marks = without_texts(without_codes(series[~blank], self.codes), is_placeholder)
        if len(distinct_entries(marks.dropna().head(50), self.name)[1]) > 4:
            return None
        entries, counts = _counted(marks, self.name)
        spare = sum(len(group) - 1 for group in text.spellings_of_levels(entries, counts))
        if len(entries) - spare != 1 or not isinstance(entries[0], str | int | float):
            return None
        verdict = ticks.review_mark(self.name, entries[0], blank, self.usual_gaps, self.streaming)
        if isinstance(verdict, Finding):
            self.findings.append(verdict)
        if not verdict:
            return None
        unticked = ticks.unticked_beside(entries[0])
        self.notes.append(f"a tick box, in which a blank is {unticked!r}")
        return unticked

    def _of_entries(self, series: pd.Series) -> Column:
        if find_missing(series).all():
            return Column(self.name, "empty")
        unit = quantities.unit_of_dtype(series.dtype)
        is_boolean = series.dtype.kind == "b" and not self.declared
        if unit is not None and not self._as_levels and not is_boolean:
            values = quantities.series_to_floats(series)
            return self._quantity(values, unit, series.dtype.kind in "iu", series.dropna().iloc[0])
        entries, counts = _counted(series, self.name)
        if not self.as_is and (gaps := text.placeholders(entries)):
            return self._of_entries(self._without(series, gaps))
        if self.declared in (None, "categorical") and all(isinstance(e, bool) for e in entries):
            levels = (False, True) if self.streaming else tuple(sorted(entries))
            return Column(self.name, "boolean", levels=levels)
        if self._as_levels:
            return self._levels(series, entries, counts)
        units = {quantities.unit_of_value(entry) for entry in entries}
        unit = "datetime" if units == {"date", "datetime"} else next(iter(units))
        if unit is not None and (len(units) == 1 or units == {"date", "datetime"}):
            values = Column(self.name, "temporal", unit).to_floats(series)[0]
            integers = unit == "number" and all(isinstance(entry, Integral) for entry in entries)
            return self._quantity(values, unit, integers, entries[0])
        return self._of_text(series, entries, counts)

    def _without(self, series: pd.Series, gaps: list[str]) -> pd.Series:
        self.notes.append(f"{listing(gaps)}: a gap")
        return without_texts(series, gaps.__contains__)

    def _of_text(self, series: pd.Series, entries: list[Any], counts: np.ndarray) -> Column:
        by_name = identifiers.kind_by_name(self.name, counts) if self._may_be_an_id else None
        if by_name == "passthrough":
            return self._passed_through("an ID")
        dated = text.holds_dates(entries)
        numeric = text.holds_quantities(entries, counts) and not text.holds_labels(entries)
        if not by_name and (dated or numeric or self.declared):
            gaps = [entry for entry in entries if is_placeholder(entry, among_quantities=True)]
            if gaps and not self.as_is:
                return self._of_entries(self._without(series, gaps))
            return self._of_dates(series, entries) if dated else self._of_numbers(series, entries)
        if identifiers.is_mostly_distinct(counts):
            return self._passed_through("an ID or free text")
        if self._may_be_an_id and identifiers.holds_remarks(self.name, counts.sum(), len(series)):
            return self._passed_through("remarks, which most rows lack")
        return self._levels(series, entries, counts)

    def _passed_through(self, reason: str) -> Column:
        self.notes = [reason]
        return Column(self.name, "passthrough")

    def _of_numbers(self, series: pd.Series, entries: list[Any]) -> Column:
        converted = text_to_numbers(series)
        if converted is not series:
            self.notes.append("written as text, and returned as numbers")
            return self._of_entries(without_codes(converted, self.codes))
        odd = text.not_numbers(entries)
        self.findings.append(text.text_among_quantities(self.name, odd or entries))
        return self._after_words(series, odd)

    def _after_words(self, series: pd.Series, odd: list[str]) -> Column:
        """Go on as if the odd text were gaps, if it can be."""
        if not odd or not text.are_words(odd):
            return Column(self.name, "passthrough")
        self.codes = (*self.codes, *odd)
        return self._of_entries(without_texts(series, odd.__contains__))

    def _of_dates(self, series: pd.Series, entries: list[Any]) -> Column:
        texts = [entry for entry in entries if isinstance(entry, str)]
        if odd := [entry for entry in texts if not dates.looks_like_a_date(entry)]:
            self.findings.append(text.text_among_quantities(self.name, odd, dated=True))
            return self._after_words(series, odd)
        formats = dates.formats_of(texts) if len(texts) == len(entries) else []
        if len(formats) != 1:
            self.findings.append(text.unclear_dates(self.name, entries, formats))
            return Column(self.name, "passthrough")
        self.notes.append(f"written as text in the format {formats[0]}, and returned so")
        parsed = without_codes(dates.parse(series, formats[0]), self.codes)
        return replace(self._of_entries(parsed), date_format=formats[0])

    def _quantity(self, values: np.ndarray, unit: str, integers: bool, example: Any) -> Column:
        if np.isinf(values).any():
            self.findings.append(numbers.infinite(self.name, values))
            self.codes = (*self.codes, -np.inf, np.inf)
            values = np.where(np.isinf(values), np.nan, values)
        check_magnitude(values, self.name)
        seen = values[~np.isnan(values)]
        if not len(seen):
            return Column(self.name, "empty")
        if unit == "number":
            return self._numeric(seen, integers)
        if self.declared:
            raise ValueError(
                f"column_kinds makes {self.name!r} {self.declared}, but it holds dates or times."
            )
        if unit in ("date", "datetime", "instant") and not self.as_is:
            seconds = seen * (quantities.DAY if unit == "date" else 1)
            if days := numbers.find_coded_days(seconds):
                n_cells = np.isin(seconds, np.array(days, "M8[s]").astype(float)).sum()
                self.findings.append(numbers.coded(self.name, days, int(n_cells)))
        return _temporal(self.name, seen, unit, example)

    def _numeric(self, seen: np.ndarray, integers: bool) -> Column:
        distinct, counts = np.unique(seen, return_counts=True)
        whole = not (distinct % 1).any()
        if whole and self._may_be_an_id and (column := self._identifier(seen, distinct, counts)):
            return column
        codes = [] if self.as_is else numbers.find_codes(distinct, counts)
        if identifiers.is_named_like_a_time(self.name) and distinct[0] >= 50:  # 99 is then 1999
            codes = [code for code in codes if code > 99]
        if codes:
            is_coded = np.isin(seen, codes)
            self.findings.append(numbers.coded(self.name, codes, int(is_coded.sum())))
            self.codes = (*self.codes, *codes)
            return self._numeric(seen[~is_coded], integers)
        return Column(
            self.name,
            self.declared or ("integer" if integers else "continuous"),
            whole=whole,
            constant=float(distinct[0]) if len(distinct) == 1 else None,
            reach=UNLIMITED if self.as_is else Reach.of(seen),
        )

    def _identifier(
        self, seen: np.ndarray, distinct: np.ndarray, counts: np.ndarray
    ) -> Column | None:
        by_name = identifiers.kind_by_name(self.name, counts)
        if identifiers.is_a_postal_code(self.name) and distinct[0] >= 0:  # else it may have a code
            too_many = identifiers.is_mostly_distinct(counts) or len(counts) > MAX_LEVELS
            by_name = "passthrough" if too_many else "categorical"
        if by_name == "categorical":
            self.notes.append("the IDs of groups")
            return Column(self.name, "categorical", levels=tuple(map(int, distinct)))
        if by_name:
            return self._passed_through("an ID")
        if not identifiers.counts_off_rows(self.name, distinct, counts):
            return None
        if not identifiers.is_clearly_a_counter(self.name, seen):
            self.findings.append(identifiers.unnamed_counter(self.name, counts))
        return self._passed_through("an ID")

    def _levels(self, series: pd.Series, entries: list[Any], counts: np.ndarray) -> Column:
        groups = [] if self.as_is else text.spellings_of_levels(entries, counts)
        if finding := text.case_may_matter(self.name, groups):
            self.findings.append(finding)
        self.notes += [f"{listing(group[1:])}: the level {group[0]!r}" for group in groups[:6]]
        respelt = {entry for group in groups for entry in group[1:]}
        levels = [level for level in self._in_order(series, entries) if level not in respelt]
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"Column {self.name!r} has {len(levels):,} levels; the limit is {MAX_LEVELS:,}. "
                "Merge the rare ones, or mark the column 'passthrough' in column_kinds."
            )
        check_magnitude(np.array([own for own in levels if isinstance(own, float)]), self.name)
        return Column(self.name, "categorical", levels=tuple(levels))

    def _in_order(self, series: pd.Series, entries: list[Any]) -> list[Any]:
        if not isinstance(series.dtype, pd.CategoricalDtype):
            try:
                return sorted(entries)
            except TypeError:
                return sorted(entries, key=repr)
        declared = [plain(level) for level in series.cat.categories]
        kept = set(entries)
        if self.streaming:
            gaps = [] if self.as_is else text.placeholders(declared)
            kept |= {own for own in declared if own not in gaps and not is_code(own, self.codes)}
        return [level for level in declared if level in kept]


def _counted(series: pd.Series, name: Hashable) -> tuple[list[Any], np.ndarray]:
    """The distinct entries, and how often each occurs."""
    index, entries = distinct_entries(series, name)
    counts = np.bincount(index[index >= 0], minlength=len(entries))
    return [entry for entry, count in zip(entries, counts, strict=True) if count], counts[
        counts > 0
    ]


def _temporal(name: Hashable, seen: np.ndarray, unit: str, example: Any) -> Column:
    """On the coarsest grid that all its values keep to: local days, days, minutes or seconds."""
    constant = float(seen[0]) if seen.min() == seen.max() else None
    column = Column(name, "temporal", unit, constant=constant, dated_intervals=True)
    if unit in ("datetime", "instant"):
        for zone in (quantities.zone_name(getattr(example, "tzinfo", None)), ""):
            times = quantities.on_clock(seen, zone) % quantities.DAY
            if (times == times[0]).all():
                phase = float(times[0])
                return replace(column, whole=True, step=quantities.DAY, zone=zone, phase=phase)
    steps = [quantities.DAY, 60.0, 1.0] if unit in quantities.IN_SECONDS else [1.0]
    step = next((step for step in steps if not (seen % step).any()), None)
    return replace(column, whole=step is not None, step=step or 1.0)
