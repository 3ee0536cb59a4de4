"""Answers that a user's function computes on demand."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.columns import NUMERIC_KINDS
from skeddi._table.containers import Table, as_table
from skeddi._table.messages import listing
from skeddi._table.schema import Schema

Oracle = Callable[[np.ndarray, list[Hashable]], Any]


class OracleError(ValueError):
    """An oracle raised, or returned something unusable. Its own error is the `__cause__`.

    Attributes
    ----------
    X_known : pandas DataFrame or ndarray
        The table that was passed, with every answer that the oracle has given. Pass it to `acquire`
        to go on without asking for them again.
    cost : ndarray of shape (n_samples,)
        What each row has spent.
    """

    X_known: Any
    cost: np.ndarray


class OracleSource:
    """Calls the oracle, checks what it returns, and keeps every answer as it was given."""

    def __init__(self, oracle: Oracle, schema: Schema, table: Table, values: np.ndarray) -> None:
        if not callable(oracle):
            raise TypeError(f"oracle must be a function of (rows, features); got {oracle!r}.")
        self.oracle, self.schema = oracle, schema
        self.index = table.native.index if isinstance(table.native, pd.DataFrame) else None
        if all(column.kind in NUMERIC_KINDS for column in schema.columns):
            self.cells = values.copy()
        else:
            columns = [table.column(j).to_numpy(object) for j in range(table.shape[1])]
            self.cells = np.column_stack(columns)

    def known(self) -> Any:
        if not self.schema.named:
            return self.cells
        frame = pd.DataFrame(self.cells, self.index).infer_objects()
        return frame.set_axis(self.schema.names, axis=1)

    def __call__(
        self, rows: np.ndarray, features: np.ndarray, *, offset: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, positions = rows + offset, self.schema.modelled[features]
        names = [self.schema.names[j] for j in positions]
        try:
            answers = _shaped(self.oracle(rows.copy(), list(names)), len(rows), names)
            values, gaps = np.empty(answers[0].shape), np.empty(answers[0].shape, bool)
            for k, (j, series) in enumerate(zip(positions, answers[1], strict=True)):
                values[:, k], gaps[:, k] = self.schema.columns[j].encode(series)
                self.cells[rows, j] = (
                    series.to_numpy(object) if self.cells.dtype == object else values[:, k]
                )
        except Exception as error:
            raise OracleError(
                f"The oracle failed on {listing(names)} for {len(rows)} rows: "
                f"{type(error).__name__}: "
                f"{error} (The answers so far are in this error's X_known.)"
            ) from error
        return values, ~gaps


def _shaped(answer: Any, n_rows: int, names: list[Hashable]) -> tuple[Table, list[pd.Series]]:
    """The oracle's result as a table, and its columns in the order that was asked for."""
    if hasattr(answer, "to_frame") and len(names) == 1:
        answer = answer.to_frame()
    if not hasattr(answer, "columns"):
        answer = answer if isinstance(answer, np.ndarray) else np.array(answer, dtype=object)
        if answer.ndim == 1 and 1 in (n_rows, len(names)) and len(answer) == n_rows * len(names):
            answer = answer.reshape(n_rows, len(names))
    if tuple(answer.shape) != (n_rows, len(names)):
        raise ValueError(f"it must return the shape {(n_rows, len(names))}, not {answer.shape}.")
    table = as_table(answer)
    by_name = table.names is not None and set(table.names) == set(names)
    order = [table.names.index(n) for n in names] if table.names and by_name else range(len(names))
    return table, [table.column(k) for k in order]
