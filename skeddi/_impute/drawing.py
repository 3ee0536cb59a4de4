"""One drawn table: parameters first, then the gaps, and any `shift` of a sensitivity analysis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from skeddi._impute.filling import Filler
from skeddi._model import sampling
from skeddi._model.equations import N_CANDIDATES, N_SWEEPS, Chain, Equations
from skeddi._table.columns import Column
from skeddi._table.quantities import DAY
from skeddi._table.schema import Schema
from skeddi._utils.devices import default_torch
from skeddi._utils.messages import listing, unknown_name


class Shift(NamedTuple):
    amounts: dict[int, float]  # for ordered columns, in their units
    tilts: dict[int, np.ndarray]  # for columns of levels, each level's log odds


def _finite(value: Any) -> bool:
    return (
        isinstance(value, Real)
        and not isinstance(value, bool | np.timedelta64)
        and math.isfinite(value)
    )


def _amount(column: Column, given: Any, where: str) -> float:
    timed = column.kind == "temporal" and not column.unit.startswith("period")
    if timed and isinstance(given, timedelta | np.timedelta64) and not pd.isna(given):
        return float(pd.Timedelta(given).total_seconds() / (DAY if column.unit == "date" else 1))
    if not timed and _finite(given):
        return float(given)
    wanted = "a duration, such as pd.Timedelta(days=3)" if timed else "a finite number"
    hint = " To shift log odds, list it in categorical_features." * hasattr(given, "items")
    raise ValueError(f"{where} is {given!r:.60}; for this column it must be {wanted}.{hint}")


def _tilt(column: Column, given: Any, where: str) -> np.ndarray:
    if not hasattr(given, "items") or not all(_finite(amount) for _, amount in given.items()):
        raise ValueError(
            f"{where} is {given!r:.60}. For a category it must be a dict from a level to what is "
            f"added to its log odds, such as {{{listing(column.levels[-1:])}: 0.7}}."
        )
    tilt = np.zeros(len(column.levels))
    for level, amount in given.items():
        if level not in column.codes:
            raise unknown_name(level, column.levels, where, f"level of {column.name!r}")
        tilt[column.codes[level]] = amount
    return tilt


def read_shift(shift: Any, schema: Schema) -> Shift:
    found = Shift({}, {})
    if shift is not None and not hasattr(shift, "items"):
        raise TypeError(f"shift must be a dict from a column to an amount; got {shift!r:.80}.")
    for key, given in () if shift is None else shift.items():
        slot, where = schema.slot(key, "shift"), f"shift[{key!r}]"
        column = schema.modelled_columns[slot]
        if not column.levels and (amount := _amount(column, given, where)):
            found.amounts[slot] = amount
        elif column.levels and (tilt := _tilt(column, given, where)).any():
            found.tilts[slot] = tilt
    return found


@dataclass(frozen=True)
class TableDraw:
    """What all the rows of one table share."""

    member: int  # of the networks
    equation_draw: int
    seed: int  # of the other parameters
    shift: Shift

    @default_torch()
    def complete(
        self,
        filler: Filler,
        equations: Equations | None,
        values: np.ndarray,
        gaps: np.ndarray,
        seed: int,
    ) -> np.ndarray:
        parameters, entries = (torch.Generator().manual_seed(s) for s in (self.seed, seed))
        model, shared = sampling.one_parameter_draw(filler.model, self.member, parameters)
        filler = replace(filler, model=model, drawn=True, tilts=self.shift.tilts)
        rng = np.random.default_rng(seed)

        def drawn(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
            filled = filler.draws(values, gaps, entries, shared)
            if equations is None:
                return filled
            free = filler.rules.free(np.isnan(values))
            given = model.layout.marginals, filler.limits, filled, free, rng
            chain = Chain(equations.inputs, equations.members, *given)
            chain.parameters, chain.tilts = list(equations.draws[self.equation_draw]), filler.tilts
            for _ in range(N_SWEEPS):
                chain.sweep(N_CANDIDATES)
            if not (results := filler.rules.results):
                return filled
            stale = gaps & np.isin(np.arange(gaps.shape[1]), results)
            for j in (member.column for member in equations.members):
                filled[free[:, j], j] = filler.columns[j].finish(filled[free[:, j], j], drawn=True)
            again = filler.draws(np.where(stale, np.nan, filled), stale, entries, shared)
            return np.where(stale, again, filled)

        filled = drawn(values, gaps)
        if len(rows := np.flatnonzero(gaps[:, list(self.shift.amounts)].any(1))):
            noise = rng.random((len(rows), values.shape[1]))
            moved = shifted(
                filler, values[rows], gaps[rows], filled[rows], self.shift.amounts, noise
            )
            filled[rows] = drawn(moved, gaps[rows] & np.isnan(moved))
        return filled


def shifted(
    filler: Filler,
    values: np.ndarray,
    gaps: np.ndarray,
    filled: np.ndarray,
    amounts: Mapping[int, float],
    noise: np.ndarray,
) -> np.ndarray:
    """`values` with the shifted columns' draws, moved. A row keeps the conditions that it drew."""
    domain, conditions = filler.start(values, gaps), filler.rules.condition_columns
    for j in (j for j in filler.order if j in amounts or j in conditions):
        column, rows = (
            filler.columns[j],
            np.flatnonzero(domain.open[:, j] & ~np.isnan(filled[:, j])),
        )
        x, amount = column.finish(filled[rows, j], drawn=True), np.array(amounts.get(j, 0.0))
        if column.whole:  # rounded at random, or a shift of under half a step would be lost
            amount = np.floor(amount / column.step + noise[rows, j]) * column.step
        filler.settle(domain, j, rows, (x + amount).clip(*filler.limits[j]))
    return domain.values
