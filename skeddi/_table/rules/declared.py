"""The rules that a user states: bounds by another column, and `applies_if`."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from numbers import Number
from typing import Any, TypeVar

import numpy as np

from skeddi._table.bounds import column_bounds
from skeddi._table.columns import Column
from skeddi._table.quantities import DESCRIPTIONS, conversion
from skeddi._table.rules.base import Domain, Rule, position, shown
from skeddi._table.schema import Schema
from skeddi._utils.messages import unknown_name

R = TypeVar("R", bound=Rule)
MAX_OPTIONS = 500  # values of a numeric column that a condition names


@dataclass(frozen=True, eq=False)
class AtMost(Rule):
    """The first column, times `factor` for its unit, is never above the second."""

    factor: float

    def restrict(self, domain: Domain) -> None:
        (low, high), none = self.columns, np.full(len(domain.values), np.nan)
        domain.narrow(high, domain.lower[:, low] * self.factor, none)
        domain.narrow(low, none, domain.upper[:, high] / self.factor)

    def describe(self, columns: Sequence[Column]) -> str:
        return " <= ".join(str(columns[j].name) for j in self.columns)


@dataclass(frozen=True, eq=False)
class AppliesIf(Rule):
    """The second column exists only where the first, of all its `values`, has a `listed` one."""

    values: np.ndarray
    listed: np.ndarray

    def options(self) -> dict[int, np.ndarray]:
        return {int(self.columns[0]): self.values}

    def holds(self, x: np.ndarray) -> np.ndarray:
        return position(self.listed, x) >= 0

    def restrict(self, domain: Domain) -> None:
        condition, column = self.columns
        listed = self.holds(domain.options[condition])
        present = domain.present[:, column]
        domain.allow(condition, listed, present)
        if (rows := present & domain.open[:, condition] & ~domain.present[:, condition]).any():
            domain.present[rows, condition] = True
            domain.changed.add(condition)
        possible = (domain.allowed[condition] & listed).any(1) & ~domain.absent[:, condition]
        domain.drop(column, ~possible)

    def describe(self, columns: Sequence[Column]) -> str:
        condition, column = (columns[j] for j in self.columns)
        listed = " or ".join(shown(condition, self.listed))
        return f"{column.name} applies if {condition.name} is {listed}"


def _in_order(rules: Sequence[R], schema: Schema, problem: str, link: str) -> list[R]:
    """Each after those that lead to its first column."""
    graph = TopologicalSorter[int]()
    for rule in rules:
        graph.add(*rule.columns[::-1].tolist())
    try:
        order = list(graph.static_order())
    except CycleError as error:
        cycle = f" {link} ".join(repr(schema.names[schema.modelled[j]]) for j in error.args[1])
        raise ValueError(f"{problem}: {cycle}. Remove one of those entries.") from None
    return sorted(rules, key=lambda rule: order.index(rule.columns[0]))


def _at_most(low: int, high: int, columns: Sequence[Column], where: str) -> AtMost:
    pair = columns[low], columns[high]
    factor = conversion(pair[0].unit, pair[1].unit)
    if factor is None or any(column.levels for column in pair):
        held = ("levels" if c.levels else DESCRIPTIONS.get(c.unit, c.unit) for c in pair)
        raise ValueError(
            f"{where} compares {pair[0].name!r} with {pair[1].name!r}, which hold "
            f"{' and '.join(held)}. Both must hold numbers, or the same kind of time."
        )
    return AtMost(np.array([low, high]), float(factor))


def read_orders(schema: Schema, min_value: Any, max_value: Any) -> list[AtMost]:
    found, columns = dict[tuple[int, int], AtMost](), schema.modelled_columns
    for parameter, given in (("min_value", min_value), ("max_value", max_value)):
        for j, name in column_bounds(given, parameter, schema.columns).items():
            where = f"{parameter}[{schema.names[j]!r}]"
            own, other = (
                schema.slot(schema.names[j], parameter),
                schema.slot(name, where),
            )
            pair = (own, other) if parameter == "max_value" else (other, own)
            found[pair] = _at_most(*pair, columns, where)
    rules = _in_order(
        [*found.values()], schema, "min_value and max_value go round in a circle", "<="
    )
    # Each column's highest lower bound, passed up the chain, and the column that it comes from.
    floors, sources = [column.lower for column in columns], list(schema.modelled)
    for rule in rules:
        low, high = rule.columns
        if floors[low] * rule.factor > floors[high]:
            floors[high], sources[high] = floors[low] * rule.factor, sources[low]
        if floors[high] > columns[high].upper:
            raise ValueError(
                f"The min_value of {schema.names[sources[high]]!r} is above the max_value of "
                f"{columns[high].name!r}, which must be at least as large."
            )
    return rules


def _listed(column: Column, given: Any, seen: np.ndarray, where: str) -> np.ndarray:
    """A number may be one that no row has, but not all of them."""
    entries = (
        [given]
        if isinstance(given, str | bytes | Number) or not np.iterable(given)
        else list(given)
    )
    if not entries:
        raise ValueError(f"{where} lists no value, so the column would never apply.")
    codes = [column.codes.get(e) if column.levels else column.read_quantity(e) for e in entries]
    if None in codes or not np.isin(codes, seen).any():  # type: ignore[arg-type]
        entry = entries[codes.index(None) if None in codes else 0]
        raise unknown_name(entry, column.decode(seen).tolist(), where, f"value of {column.name!r}")
    return np.unique(np.array(codes, float))


def read_applies_if(schema: Schema, applies_if: Any, values: np.ndarray) -> list[Rule]:
    """`values` are the training rows."""
    rules, given = list[Rule](), {} if applies_if is None else applies_if
    if not hasattr(given, "items") or not all(hasattr(own, "items") for _, own in given.items()):
        raise TypeError(
            'applies_if must be a dict like {"age_at_move": {"moved": ["yes"]}}; got '
            f"{applies_if!r:.80}."
        )
    for key, conditions in given.items():
        for other, entries in conditions.items():
            pair = [
                schema.slot(other, f"applies_if[{key!r}]"),
                schema.slot(key, "applies_if"),
            ]
            column, x = schema.columns[schema.modelled[pair[0]]], values[:, pair[0]]
            seen = (
                np.arange(len(column.levels), dtype=float)
                if column.levels
                else np.unique(x[~np.isnan(x)])
            )
            if not column.levels and len(seen) > MAX_OPTIONS:
                raise ValueError(
                    f"applies_if[{key!r}] depends on {column.name!r}, which has {len(seen):,} "
                    "distinct values. Add a column that says whether the condition holds."
                )
            listed = _listed(column, entries, seen, f"applies_if[{key!r}][{other!r}]")
            rules.append(AppliesIf(np.array(pair), np.union1d(seen, listed), listed))
    return _in_order(rules, schema, "applies_if has a cycle", "decides")
