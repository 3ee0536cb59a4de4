"""How each column is read, in words: `column_readings_`."""

from skeddi._table.columns import Column
from skeddi._table.quantities import DESCRIPTIONS

_KINDS = {
    "continuous": "numbers",
    "integer": "whole numbers",
    "boolean": "true or false",
    "passthrough": "passed through",
    "empty": "no value at fit, so passed through",
}


def reading_of(column: Column) -> str:
    if column.kind == "categorical":
        kind = f"{len(column.levels):,} level{'s' * (len(column.levels) != 1)}"
    elif column.kind == "temporal":
        kind = DESCRIPTIONS.get(column.unit, "periods")
    else:
        kind = _KINDS[column.kind]
    return "; ".join([kind, *column.notes])
