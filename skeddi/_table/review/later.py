"""The review of a table that comes after `fit`. Its entries are left to each `Column`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skeddi._table.bounds import with_bounds
from skeddi._table.columns import Column, distinct_entries
from skeddi._table.containers import Table
from skeddi._table.reach import UNLIMITED, Reach
from skeddi._table.review import rows
from skeddi._table.review.computed import piles_up
from skeddi._table.review.declarations import ROWS, Declarations
from skeddi._table.review.findings import refusal
from skeddi._table.review.table import check_size, find_names, review_columns
from skeddi._table.rules.base import PRECISION, Rule
from skeddi._table.rules.formulas import Sum
from skeddi._table.rules.lookups import Bands, Lookup
from skeddi._table.schema import Schema

MIN_BLANK_LINES = 3  # a user may well add one empty row, to see what it gets
MIN_ROWS = 8  # that all agree with a total or a mean of what they have


def refuse_blank_lines(
    schema: Schema, table: Table, missing: np.ndarray, params: Mapping[str, Any]
) -> None:
    """They would come back as made-up rows."""
    if len(missing) <= MIN_BLANK_LINES or missing.shape[1] < 2:
        return
    if n_lines := rows.n_blank_lines(schema.as_written(table, missing), MIN_BLANK_LINES):
        declared = Declarations.read(schema.names, params)
        if ROWS not in declared.as_is:
            raise refusal([rows.blank_lines(n_lines)], declared, "filled")


def without_partial_totals(
    values: np.ndarray, rules: Sequence[Rule], is_never_zero: np.ndarray, is_seldom_zero: np.ndarray
) -> np.ndarray:
    """`values` without the totals and means that were computed around gaps, which `fit` lacked.

    The two masks say how often each column was 0 at `fit`.
    """
    for rule in rules:
        if type(rule) is not Sum or rule.total or np.ptp(rule.weights[:-1]) > PRECISION:
            continue
        sources, result = rule.columns[:-1], rule.columns[-1]
        blank = np.isnan(values[:, sources])
        gappy = blank.any(1) & ~np.isnan(values[:, result])
        if rule.absent_is_zero or not gappy.any():
            continue
        weight = -rule.weights[0] / rule.weights[-1]
        total = weight * np.nansum(values[:, sources], 1)
        prorated = total * len(sources) / (~blank).sum(1).clip(min=1)
        room = 2 * rule.slack + PRECISION * abs(values[:, result])
        is_total = abs(total - values[:, result]) <= room
        is_prorated = abs(prorated - values[:, result]) <= room
        stale = gappy & is_total & (blank & is_never_zero[sources]).any(1)
        telling = gappy & (blank & is_seldom_zero[sources]).any(1)
        for agrees in (is_total, is_prorated):
            if telling.sum() >= MIN_ROWS and agrees[telling].mean() >= 0.95:
                stale |= gappy & agrees
        if stale.any():
            values = values.copy()
            values[stale, result] = np.nan
    return values


def without_default_bands(values: np.ndarray, rules: Sequence[Rule]) -> np.ndarray:
    """`values` without the one band that all the gaps of a column were put in."""
    for rule in rules:
        if isinstance(rule, Bands | Lookup):
            key, result = rule.columns
            blank = np.isnan(values[:, key])
            if blank.sum() >= MIN_ROWS and piles_up(values[:, result], blank[:, None])[0]:
                values = values.copy()
                values[blank, result] = np.nan
    return values


def widened(
    schema: Schema, table: Table, params: Mapping[str, Any], few_values: np.ndarray
) -> Schema:
    """The schema with room for one more chunk: its new levels, values and columns.

    `few_values` marks the columns whose numbers may be codes, and so may go on anywhere.
    """
    declared = Declarations.read(schema.names, params)
    empty = [j for j, column in enumerate(schema.columns) if column.kind == "empty"]
    arrivals, findings = review_columns(table, declared, empty, streaming=True)
    if findings:
        raise refusal(findings, declared, "fitted")
    columns = list(schema.columns)
    for j, column in zip(empty, arrivals, strict=True):
        columns[j] = column if column.modelled else columns[j]
    of_levels = [j for j in schema.modelled.tolist() if columns[j].levels]
    for j in of_levels:
        columns[j] = _with_levels(columns[j], table, j)
    for j in np.flatnonzero(few_values).tolist():
        if j not in of_levels:
            columns[j] = _with_values(columns[j], table, j, may_go_anywhere=True)
    # Rows of a new group, such as the next site of a sorted file, may lie anywhere.
    has_new_group = any(
        (now.levels, now.constant) != (before.levels, before.constant) or _gave_way(before, now)
        for before, now in zip(schema.columns, columns, strict=True)
    )
    for j in schema.modelled.tolist():
        if j not in of_levels and not few_values[j]:
            anywhere = has_new_group or j in declared.as_is
            columns[j] = _with_values(columns[j], table, j, may_go_anywhere=anywhere)
    if any(column.modelled for column in arrivals):
        columns = [*with_bounds(columns, params["min_value"], params["max_value"])]
    check_size(wider := Schema(tuple(columns), schema.named))
    if names := list(find_names(table, wider, wider.encode(table)[0], declared, ())):
        raise refusal(names, declared, "fitted")
    return wider


def _gave_way(before: Column, now: Column) -> bool:
    return before.reach != UNLIMITED and now.reach == UNLIMITED


def _with_levels(column: Column, table: Table, j: int) -> Column:
    for entry in distinct_entries(column.cleaned(table.column(j)), column.name)[1]:
        if column.code_of(entry) is None:
            column = replace(column, kind="categorical", levels=(*column.levels, entry))
    return column


def _with_values(column: Column, table: Table, j: int, *, may_go_anywhere: bool) -> Column:
    values = column.read(table.column(j))[0]
    values = values[~np.isnan(values) & ~np.isin(values, column.reach.codes(values))]
    if column.unit == "number" and (values % 1).any() and column.kind != "integer":
        column = replace(column, whole=False)
    if column.constant is not None and (values != column.constant).any():
        return replace(column, constant=None)
    if len(column.reach.suspects(values)):  # reading refuses them, unless the reach gives way
        return replace(column, reach=UNLIMITED) if may_go_anywhere else column
    if column.reach == UNLIMITED or (own := Reach.of(values)) == UNLIMITED:
        return column
    return replace(column, reach=column.reach.joined(own))
