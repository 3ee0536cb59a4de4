"""Answers that a user's function computes on demand."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd

from skeddi._acquisition.state import AcquisitionState
from skeddi._table.columns import NUMERIC_KINDS
from skeddi._table.containers import Table, as_table
from skeddi._table.schema import Schema
from skeddi._utils.messages import listing

Oracle = Callable[[np.ndarray, list[Hashable]], Any]


class OracleError(ValueError):
    """An oracle raised, or returned something unusable. Its own error is the `__cause__`.

    Attributes
    ----------
    X_known : frame or ndarray
        The table that was passed, with every answer that the oracle has given. To go on, call
        `acquire(error.X_known, oracle, resume=error)`.
    cost : ndarray of shape (n_samples,)
        What each row has spent.
    unavailable : bool ndarray of shape (n_samples, n_features)
        The entries for which the oracle had no answer.
    answer : object
        What the failing call returned, or None if it raised. It is not in `X_known`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skeddi import EDDISelector, PartialVAEImputer, OracleError
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> selector = EDDISelector(imputer=PartialVAEImputer(max_iter=2), budget=2).fit(X, y)
    >>> try:
    ...     selector.acquire(X[:3].mask(X > 0), oracle=lambda rows, features: 1 / 0)
    ... except OracleError as error:
    ...     print(error.cost)
    [0. 0. 0.]
    """

    X_known: Any
    cost: np.ndarray
    unavailable: np.ndarray
    answer: Any


def carry_over(error: Any, states: list[AcquisitionState], schema: Schema) -> None:
    """Give the chunks of a new run what the run that ended in `error` had spent and found out."""
    if not all(hasattr(error, name) for name in ("cost", "unavailable")):
        raise TypeError(f"resume must be the error that ended an oracle's run; got {error!r:.80}.")
    ends = np.cumsum([len(state.cost) for state in states])
    if error.unavailable.shape != (ends[-1], len(schema.columns)):
        raise ValueError(
            f"resume is from a table of shape {error.unavailable.shape}, but X has {ends[-1]} "
            "rows. Pass that error's X_known as X."
        )
    for state, end in zip(states, ends, strict=True):
        rows = slice(end - len(state.cost), end)
        state.cost[:] = error.cost[rows]
        state.unavailable[:] = error.unavailable[rows][:, schema.modelled] & ~state.acquired


class OracleSource:
    """Calls the oracle, checks what it returns, and keeps every answer as it was given."""

    def __init__(self, oracle: Oracle, schema: Schema, table: Table) -> None:
        if not callable(oracle):
            raise TypeError(f"oracle must be a function of (rows, features); got {oracle!r}.")
        self.oracle, self.schema, self.table = oracle, schema, table
        self.answer: Any = None
        self.index = table.native.index if isinstance(table.native, pd.DataFrame) else None
        if all(column.kind in NUMERIC_KINDS for column in schema.columns):
            self.entries = np.column_stack(
                [c.read(table.column(j))[0] for j, c in enumerate(schema.partly_asked.columns)]
            )
        else:
            columns = [table.column(j).to_numpy(object) for j in range(table.shape[1])]
            self.entries = np.column_stack(columns)

    def known(self) -> Any:
        if not self.schema.named:
            return self.entries
        frame = pd.DataFrame(self.entries, self.index).infer_objects()
        return self.table.like(frame.set_axis(self.schema.names, axis=1))

    def __call__(
        self, rows: np.ndarray, features: np.ndarray, *, offset: int
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, positions = rows + offset, self.schema.modelled[features]
        names = [self.schema.names[j] for j in positions]
        try:
            self.answer = None  # in case the oracle raises
            self.answer = self.oracle(rows.copy(), list(names))
            self._check_rows(self.answer, rows)
            columns = self._columns(self.answer, len(rows), names)
            values, missing = (np.empty((len(rows), len(names)), kind) for kind in (float, bool))
            for k, (j, series) in enumerate(zip(positions, columns, strict=True)):
                series = self.schema.columns[j].ticked(series)
                given, missing[:, k] = self.schema.columns[j].read(series)
                values[:, k], as_given = (
                    self.schema.columns[j].evidence(given),
                    self.entries.dtype == object,
                )
                self.entries[rows, j] = series.to_numpy(object) if as_given else given
        except Exception as error:
            raise OracleError(
                f"The oracle failed on {listing(names)} for {len(rows)} rows: "
                f"{type(error).__name__}: "
                f"{error} (The answers so far are in this error's X_known.)"
            ) from error
        return values, ~missing

    def _check_rows(self, answer: Any, rows: np.ndarray) -> None:
        """Refuse the right rows in another order, as a join or a sort leaves them.

        They are not put back, since the labels may be those of another table.
        """
        if self.index is None or not isinstance(answer, pd.DataFrame | pd.Series):
            return
        given, wanted = answer.index.tolist(), self.index[rows].tolist()
        if given not in (wanted, list(range(len(rows)))) and set(given) == set(wanted):
            raise ValueError(
                f"its result has the rows {listing(given, 3)}, in another order than "
                f"{listing(wanted, 3)}. Reorder them, or return an array if they are in order."
            )

    def _columns(self, answer: Any, n_rows: int, names: list[Hashable]) -> list[pd.Series]:
        """The result's columns in the order asked for: by name, where it has the table's names."""
        if isinstance(answer, pd.Series) and n_rows == 1 and len(names) > 1:
            answer = answer.to_frame().T.infer_objects()
        elif hasattr(answer, "to_frame") and len(names) == 1:
            answer = answer.to_frame()
        if not hasattr(answer, "columns"):
            answer = answer if isinstance(answer, np.ndarray) else np.array(answer, dtype=object)
            if (
                answer.ndim == 1
                and 1 in (n_rows, len(names))
                and answer.size == n_rows * len(names)
            ):
                answer = answer.reshape(n_rows, len(names))
        if tuple(answer.shape) != (n_rows, len(names)):
            raise ValueError(
                f"it must return the shape {(n_rows, len(names))}, not {answer.shape}."
            )
        table = as_table(answer)
        labels = table.names or []
        if set(labels) == set(names):
            return [table.column(labels.index(name)) for name in names]
        if any(isinstance(label, str) and label in self.schema.names for label in labels):
            raise ValueError(f"its result has the columns {listing(labels)}.")
        return [table.column(k) for k in range(len(names))]
