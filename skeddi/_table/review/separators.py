"""A file that was read with the wrong separator. Nothing else can be said of such a table."""

import re

from skeddi._table.containers import Table
from skeddi._utils.messages import listing

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars"}
_FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*\w*\s*")


def refuse_unsplit_file(table: Table) -> None:
    """`read_csv` leaves a file with another separator in one column, or cuts it at its decimals."""
    texts = [name for name in table.names or () if isinstance(name, str)]
    if texts and texts[0].startswith("sep="):
        raise ValueError(
            f"X's header is {texts[0]!r}, the line by which a spreadsheet names a file's "
            "separator. Skip it: pandas.read_csv(path, skiprows=1), with that separator as sep."
        )
    if texts and _FENCE.fullmatch(texts[0]):
        raise ValueError(
            f"X's header is {texts[0]!r}, the line that opens a block of code in Markdown. Remove "
            "it from the file, with the line that closes the block."
        )
    for separator, noun in _SEPARATORS.items():
        joined = [
            name
            for j, name in enumerate(table.names or ())
            if isinstance(name, str) and separator in name and _is_joined(table, j, separator)
        ]
        if len(joined) < table.shape[1] and table.shape[1] <= 50 and table.numbers() is None:
            digits = rf"\d{re.escape(separator)}+-?\d"  # as in a file without a header
            firsts = (table.column(j).head(20).astype(str) for j in range(table.shape[1]))
            joined += [c.iloc[0] for c in firsts if c.str.contains(digits).mean() > 0.8]
        if len(joined) > table.shape[1] / 2:
            raise ValueError(
                f"X has {listing(joined, 1)} in one column, so its file seems to be separated by "
                f"{noun}. Read it with that separator: pandas.read_csv(path, sep={separator!r}), "
                "and decimal=',' if its numbers have decimal commas."
            )


def _is_joined(table: Table, j: int, separator: str) -> bool:
    """A name like "TP53|7157" says nothing alone. A line's surplus fields become its index."""
    entries, index = table.column(j).head(20), getattr(table.native, "index", ())[:20]
    fields = [part for key in index for part in (key if isinstance(key, tuple) else [key])]
    return any(separator in str(entry) for entry in (*entries, *fields))
