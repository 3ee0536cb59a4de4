"""Review a whole table: each column alone, then the rows, then the columns against one another."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.bounds import with_bounds
from skeddi._table.columns import NUMERIC_KINDS, Column, find_missing
from skeddi._table.containers import Table
from skeddi._table.limits import MAX_TOTAL_LEVELS
from skeddi._table.review import identifiers, rows
from skeddi._table.review.column import ColumnReview
from skeddi._table.review.computed import find_computed
from skeddi._table.review.declarations import ROWS, Declarations
from skeddi._table.review.findings import Finding, refusal
from skeddi._table.review.separators import refuse_unsplit_file
from skeddi._table.review.skips import find_skips
from skeddi._table.review.target import review_target
from skeddi._table.rules.declared import read_applies_if, read_orders
from skeddi._table.schema import Schema
from skeddi._utils.messages import listing, warn

MAX_ENTRIES = 2_000_000  # that the search between columns reads
MIN_SAMPLE = 2000  # rows


def review(
    table: Table,
    params: Mapping[str, Any],
    *,
    targets: Sequence[pd.Series] = (),
    time: int | None = None,
    repeated: bool = False,
    streaming: bool = False,
) -> Schema:
    """The table's reading under an imputer's `params`, or one error with all that is unclear.

    `targets` are a selector's, and `time` is the position of the time of `repeated` measures.
    With `streaming`, more rows will follow.
    """
    declared = Declarations.read(table.names or list(range(table.shape[1])), params)
    refuse_unsplit_file(table)
    if ROWS not in declared.as_is and (header := rows.header_line(table)):
        raise refusal([header], declared, "fitted")  # nothing else can be said of such a table
    columns, findings = review_columns(table, declared, range(table.shape[1]), time, streaming)
    schema = Schema(tuple(columns), table.names is not None)
    if len(schema.modelled):
        values, missing = schema.encode(table)
        if not findings:  # a mistake in a declared rule comes before the skips that it leaves
            bounded = with_bounds(columns, params["min_value"], params["max_value"])
            schema = Schema(bounded, schema.named)
            read_applies_if(schema, params["applies_if"], values)
            read_orders(schema, params["min_value"], params["max_value"])
        findings += _of_rows(table, schema, values, missing, declared, targets)
        sample = _sample(values)
        findings += find_names(table, schema, values, declared, targets)
        findings += _of_skips(schema, sample, declared, time, repeated)
        schema = _with_computed(schema, sample, declared, time, asks=bool(targets))
    findings += review_target(targets, declared)
    if findings:
        raise refusal(findings, declared, "fitted")
    check_size(schema)
    _warn_of_empty_columns(schema)
    return schema


def review_columns(
    table: Table,
    declared: Declarations,
    positions: Sequence[int],
    time: int | None = None,
    streaming: bool = False,
) -> tuple[list[Column], list[Finding]]:
    if not positions:
        return [], []
    usual_gaps = _usual_gaps(table)
    columns: list[Column] = []
    findings: list[Finding] = []
    for j in positions:
        own = ColumnReview(
            declared.names[j],
            declared.kinds.get(j),
            declared.codes[j],
            as_is=j in declared.as_is or j == time,
            categorical=table.is_categorical(j),
            streaming=streaming,
            usual_gaps=None if j in declared.conditional else usual_gaps,
        )
        columns.append(own.run(table.column(j)))
        findings += own.findings
    return columns, findings


def _usual_gaps(table: Table) -> float:
    """Their median share in the columns that have several values, and so are no tick boxes."""
    shares = []
    for j in range(table.shape[1]):
        series = table.column(j)
        missing = find_missing(series)
        some = series[~missing].iloc[:: 1 + len(series) // 200]
        if some.astype(str).str.strip().replace("", None).nunique() > 1:
            shares.append(missing.mean())
    return float(np.median(shares)) if shares else 0.0


def _sample(values: np.ndarray) -> np.ndarray:
    most = max(MIN_SAMPLE, min(20_000, MAX_ENTRIES // values.shape[1]))
    if len(values) <= most:
        return values
    return values[np.random.default_rng(0).choice(len(values), most, replace=False)]


def _of_rows(
    table: Table,
    schema: Schema,
    values: np.ndarray,
    missing: np.ndarray,
    declared: Declarations,
    targets: Sequence[pd.Series],
) -> Iterator[Finding]:
    if ROWS in declared.as_is:
        return
    numeric = [column.kind in NUMERIC_KINDS for column in schema.modelled_columns]
    amounts = [values[:, slot] for slot in np.flatnonzero(numeric)]
    amounts += [y.to_numpy(float, na_value=np.nan) for y in targets if y.dtype.kind in "iuf"]
    if finding := rows.summary_line(table, amounts):
        yield finding
    if targets:  # they have no gaps, so no row is blank
        return
    blank = schema.as_written(table, missing)
    measured = [c.modelled or not identifiers.is_an_index(c.name) for c in schema.columns]
    if schema.named and (finding := rows.units_line(table, blank[:, measured])):
        yield finding
    if n_lines := rows.n_blank_lines(blank[:, measured], least=1 if schema.named else 3):
        yield rows.blank_lines(n_lines)
    elif schema.named and (n_lines := rows.n_scattered_blank_lines(blank[:, measured])):
        yield rows.blank_lines(n_lines, last=False)


def find_names(
    table: Table,
    schema: Schema,
    values: np.ndarray,
    declared: Declarations,
    targets: Sequence[pd.Series],
) -> Iterator[Finding]:
    names: list[Hashable] = [column.name for column in schema.modelled_columns]
    for slot, j in enumerate(schema.modelled.tolist()):
        column = schema.columns[j]
        is_declared = j in declared.kinds or j in declared.as_is or table.is_categorical(j)
        if is_declared or len(column.levels) < identifiers.MIN_NAMES:
            continue
        others = {name: values[:, k] for k, name in enumerate(names) if k != slot}
        labels = [pd.factorize(y)[0].astype(float) for y in targets]
        if finding := identifiers.personal_names(column.name, values[:, slot], others, labels):
            yield finding


def _gappy(schema: Schema, values: np.ndarray, excused: set[Any]) -> np.ndarray:
    """The modelled columns that have gaps, but for those whose positions are `excused`."""
    return np.flatnonzero(np.isnan(values).any(0) & [j not in excused for j in schema.modelled])


def _of_skips(
    schema: Schema, values: np.ndarray, declared: Declarations, time: int | None, repeated: bool
) -> Iterator[Finding]:
    columns = schema.modelled_columns
    gappy = _gappy(schema, values, declared.conditional | declared.as_is)
    is_time = [identifiers.is_named_like_a_time(column.name) for column in columns]
    return find_skips(columns, values, gappy, (schema.modelled == time) | is_time, repeated)


def _with_computed(
    schema: Schema, values: np.ndarray, declared: Declarations, time: int | None, *, asks: bool
) -> Schema:
    """Whoever `asks` for such a column cannot know whether its sources have gaps."""
    columns = list(schema.columns)
    gappy = _gappy(schema, values, declared.conditional)
    for slot, sources in find_computed(schema.modelled_columns, values, gappy).items():
        j = int(schema.modelled[slot])
        if j in declared.as_is or j == time:
            continue
        positions = tuple(schema.modelled[sources].tolist())
        cause = f"computed around the gaps of {listing(schema.names[k] for k in positions)}"
        if asks:
            columns[j] = Column(schema.names[j], "passthrough", notes=(cause,))
        else:
            notes = (*columns[j].notes, f"{cause}, so no evidence in the rows that have such a gap")
            columns[j] = replace(columns[j], computed_from=positions, notes=notes)
    return Schema(tuple(columns), schema.named)


def check_size(schema: Schema) -> None:
    if not len(schema.modelled):
        raise ValueError(
            f"X has nothing to learn from: each of {listing(schema.names)} is empty or is "
            "passed through. If it came from a file, check the separator and the header row."
        )
    if (total := sum(schema.n_levels)) > MAX_TOTAL_LEVELS:
        widest = max(schema.columns, key=lambda column: len(column.levels))
        raise ValueError(
            f"The categorical columns have {total:,} levels in all, most in {widest.name!r}; "
            f"the limit is {MAX_TOTAL_LEVELS:,}. Merge rare levels, or drop a column."
        )


def _warn_of_empty_columns(schema: Schema) -> None:
    if empty := [column.name for column in schema.columns if column.kind == "empty"]:
        warn(
            f"Column {listing(empty)} has no value to learn from, so its gaps stay blank. If a "
            "later step of a Pipeline takes no gaps, drop the column, or fill it with a "
            "constant."
        )
