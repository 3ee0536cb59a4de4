"""`by`: the subgroups of a table's rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.containers import as_table
from skeddi._utils.messages import locate, plain

Subgroups = list[tuple[Hashable, np.ndarray]]  # each one's name, and the positions of its rows


def read_subgroups(X: Any, by: Any) -> Subgroups:
    """One for each level, and one for the gaps. None has no subgroups."""
    if by is None:
        return []
    table = as_table(X)
    if isinstance(by, tuple) or np.ndim(by) == 0:
        levels = table.column(locate(by, table.names or range(table.shape[1]), "by"))
    elif np.shape(by) == (table.shape[0],):
        both_indexed = isinstance(by, pd.Series) and isinstance(X, pd.DataFrame)
        if both_indexed and not by.index.equals(X.index):
            raise ValueError("by has another index than X. Align it, or pass by.to_numpy().")
        levels = by if isinstance(by, pd.Series) else pd.Series(list(by))
    else:
        raise ValueError(
            f"by must name a column of X, or have one entry for each of its {table.shape[0]} "
            f"rows; got the shape {np.shape(by)}."
        )
    codes, names = pd.factorize(levels, sort=True)
    groups: Subgroups = [
        (plain(name), np.flatnonzero(codes == k)) for k, name in enumerate(names.tolist())
    ]
    if (codes < 0).any():
        groups.append(("missing", np.flatnonzero(codes < 0)))
    return groups
