"""The columns of a table to and from plain state."""

from dataclasses import fields, replace

from skeddi._io.values import decode, encode
from skeddi._table.columns import LEVEL_KINDS, ORDERED_KINDS, Column
from skeddi._table.reach import Reach
from skeddi._table.schema import Schema
from skeddi._utils.state import State, require


def schema_state(schema: Schema) -> State:
    columns = [{f.name: encode(getattr(c, f.name)) for f in fields(c)} for c in schema.columns]
    return {"columns": columns, "named": schema.named}


def read_schema(state: State) -> Schema:
    columns = [Column(**{key: decode(part) for key, part in c.items()}) for c in state["columns"]]
    columns = [replace(column, reach=Reach(*column.reach)) for column in columns]
    sources = {j for column in columns for j in column.computed_from}
    require(sources <= set(range(len(columns))), "the sources of a computed column")
    kinds = (*ORDERED_KINDS, *LEVEL_KINDS, "passthrough", "empty")
    require(all(column.kind in kinds for column in columns), "a column's kind")
    return Schema(tuple(columns), bool(state["named"]))
