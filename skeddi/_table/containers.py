"""One view of pandas frames, other frames and arrays, and the way back to each."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skeddi._table.limits import MAX_COLUMNS
from skeddi._utils.messages import listing, plain


class Table(ABC):
    """A user's table. Columns are read as pandas series, whatever holds them."""

    native: Any
    names: list[Hashable] | None  # None for an array
    shape: tuple[int, int]

    @abstractmethod
    def column(self, position: int) -> pd.Series:
        """One column, on a default index."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Table":
        """The rows at these positions."""

    @abstractmethod
    def rebuild(self, changed: Mapping[int, pd.Series]) -> Any:
        """A copy in the user's container, with some columns replaced."""

    @abstractmethod
    def from_numbers(self, values: np.ndarray) -> Any:
        """A table like this one that holds `values`, in their dtype."""

    @abstractmethod
    def append(self, native: Any, flags: np.ndarray, names: Sequence[str]) -> Any:
        """`native`, which `rebuild` made, with boolean columns added on the right."""

    def numbers(self) -> np.ndarray | None:
        """The whole table, where all of it has one NumPy float dtype. It may be a view."""
        return None

    def like(self, frame: pd.DataFrame) -> Any:
        """A pandas frame of any dtypes, as this table's kind of frame."""
        return frame

    def to_pandas(self) -> pd.DataFrame:
        columns = {name: self.column(j).infer_objects() for j, name in enumerate(self.names or ())}
        return pd.DataFrame(columns)

    def is_categorical(self, position: int) -> bool:
        """Whether a column's dtype declares that it holds levels."""
        dtype = self.column(position).dtype
        return isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")


class ArrayTable(Table):
    def __init__(self, array: np.ndarray) -> None:
        self.native, self.names, self.shape = array, None, (array.shape[0], array.shape[1])
        self.data = np.asarray(np.ma.getdata(array))
        self.masked = np.ma.getmaskarray(array) if np.ma.is_masked(array) else None

    def numbers(self) -> np.ndarray | None:
        if self.data.dtype.kind != "f":
            return None
        return self.data if self.masked is None else np.where(self.masked, np.nan, self.data)

    def column(self, position: int) -> pd.Series:
        entries = self.data[:, position]
        if entries.dtype.kind in "OUST":
            series = pd.Series(entries.astype(object), dtype=object)
        else:
            series = pd.Series(entries.astype(entries.dtype.newbyteorder("=")))
        if self.masked is None:
            return series
        return with_missing(series, self.masked[:, position])

    def take(self, rows: np.ndarray) -> Table:
        return ArrayTable(self.native[rows])

    def rebuild(self, changed: Mapping[int, pd.Series]) -> np.ndarray:
        kind, dtype = self.data.dtype.kind, self.data.dtype
        columns = changed.values()
        numeric = all(pd.api.types.is_numeric_dtype(column) for column in columns)
        if kind in "OUST" or (kind in "biuf" and not numeric):
            dtype = np.dtype(object)
        elif kind in "biu" and any(column.hasnans for column in columns):
            dtype = np.dtype(float)
        result = self.data.astype(dtype)
        for position, column in changed.items():
            blank = {"na_value": np.nan} if column.hasnans and dtype.kind in "fO" else {}
            result[:, position] = column.to_numpy(dtype, **blank)
        if kind in "US" and not any(column.hasnans for column in columns):
            return result.astype(kind)
        return result

    def from_numbers(self, values: np.ndarray) -> np.ndarray:
        return values

    def append(self, native: np.ndarray, flags: np.ndarray, names: Sequence[str]) -> np.ndarray:
        numeric = native.dtype.kind in "biuf"
        return np.hstack([native if numeric else native.astype(object), flags])


class PandasTable(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.native, self.shape = frame, frame.shape
        self.names = [plain(name) for name in frame.columns]
        self.dtypes = list(frame.dtypes)
        for name, dtype in zip(self.names, self.dtypes, strict=True):
            if isinstance(dtype, pd.SparseDtype):
                raise TypeError(f"Column {name!r} is sparse. Convert it with .sparse.to_dense().")

    def numbers(self) -> np.ndarray | None:
        first = self.dtypes[0]
        if isinstance(first, np.dtype) and first.kind == "f" and len(set(self.dtypes)) == 1:
            return np.asarray(self.native.to_numpy())
        return None

    def column(self, position: int) -> pd.Series:
        dtype = self.dtypes[position]
        return pd.Series(self.native.iloc[:, position].array, dtype=dtype, copy=False)

    def take(self, rows: np.ndarray) -> Table:
        return PandasTable(self.native.take(rows))

    def rebuild(self, changed: Mapping[int, pd.Series]) -> pd.DataFrame:
        columns = {j: changed[j] if j in changed else self.column(j) for j in range(self.shape[1])}
        return self._labelled(pd.DataFrame(columns, copy=True))

    def from_numbers(self, values: np.ndarray) -> pd.DataFrame:
        return self._labelled(pd.DataFrame(values, copy=False))

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.index, frame.columns = self.native.index, self.native.columns
        frame.attrs = dict(self.native.attrs)
        return frame

    def append(self, native: pd.DataFrame, flags: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
        return pd.concat([native, pd.DataFrame(flags, native.index, list(names))], axis=1)


class NarwhalsTable(Table):
    """polars frames and pyarrow tables. Neither conversion needs pyarrow to be installed."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.native, self.frame, self.shape = frame.to_native(), frame, frame.shape
        self.names = list(frame.columns)

    def is_categorical(self, position: int) -> bool:
        return self.frame[:, position].dtype in (nw.Categorical, nw.Enum)

    def column(self, position: int) -> pd.Series:
        series = self.frame[:, position]
        dtype = series.dtype
        if dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128):
            whole = series.fill_null(0).to_numpy()
            return pd.Series(pd.arrays.IntegerArray(whole, series.is_null().to_numpy().copy()))
        if dtype.is_float() or dtype == nw.Duration:
            return pd.Series(series.to_numpy())
        if isinstance(dtype, nw.Datetime):
            if dtype.time_zone is None:
                return pd.Series(series.to_numpy())
            utc = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
            return pd.Series(utc.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
        if isinstance(dtype, nw.Enum):
            return pd.Series(pd.Categorical(series.to_list(), dtype.categories, ordered=True))
        return pd.Series(series.to_list(), dtype=object)

    def take(self, rows: np.ndarray) -> Table:
        return NarwhalsTable(self.frame[rows.tolist()])

    def _series(self, position: int, column: pd.Series) -> nw.Series[Any]:
        old = self.frame[:, position]
        dtype: Any = old.dtype
        backend = self.frame.implementation
        if column.dtype.kind in "mM":
            zone = getattr(column.dtype, "tz", None)
            ticks = (column.dt.tz_convert(None) if zone else column).dt.as_unit(
                getattr(dtype, "time_unit", "us")
            )
            new = nw.new_series(old.name, ticks.to_numpy(), backend=backend)
            if zone:
                return new.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
            return new
        if column.dtype.kind == "f":
            values = column.to_numpy()
            return nw.new_series(old.name, values, backend=backend).fill_nan(None)
        entries = column.astype(object).where(column.notna(), None).tolist()
        if dtype == nw.Enum:
            wider = nw.Enum(list(column.cat.categories))
            return nw.new_series(old.name, entries, wider, backend=backend)
        new = nw.new_series(old.name, entries, backend=backend)
        if old.null_count() == len(old) and dtype != new.dtype and not dtype.is_integer():
            retyped = dtype not in (nw.Categorical, nw.Decimal) and new.null_count() < len(new)
            if retyped or dtype == nw.Unknown:
                return new
        return new if dtype in (nw.Unknown, nw.Object) else new.cast(dtype)

    def rebuild(self, changed: Mapping[int, pd.Series]) -> Any:
        new = [self._series(position, column) for position, column in changed.items()]
        return (self.frame.with_columns(new) if new else self.frame.clone()).to_native()

    def like(self, frame: pd.DataFrame) -> Any:
        entries = frame.astype(object).where(frame.notna(), None).to_dict("list")
        try:
            return nw.from_dict(entries, backend=self.frame.implementation).to_native()
        except (TypeError, ValueError):  # a column of mixed types, which only pandas can hold
            return frame

    def from_numbers(self, values: np.ndarray) -> Any:
        frame = nw.from_numpy(values, self.frame.columns, backend=self.frame.implementation)
        return frame.to_native()

    def append(self, native: Any, flags: np.ndarray, names: Sequence[str]) -> Any:
        backend = self.frame.implementation
        added = [nw.new_series(n, flags[:, j], backend=backend) for j, n in enumerate(names)]
        return nw.from_native(native, eager_only=True).with_columns(added).to_native()


def with_missing(series: pd.Series, missing: np.ndarray) -> pd.Series:
    """`series` with some entries made missing. Integers and booleans become nullable, not float."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu":
        series = series.convert_dtypes()
    return series.mask(missing)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return X
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    entries = np.array(X, dtype=object)
    if entries.ndim == 1 and len(entries) and np.ndim(entries[0]) == 1:
        lengths = sorted({np.size(row) for row in entries})
        raise ValueError(f"The rows of X differ in length: {listing(lengths)}.")
    present = entries[~pd.isna(entries)]
    if not all(isinstance(entry, Real) and not isinstance(entry, bool) for entry in present):
        return entries
    return np.where(pd.isna(entries), np.nan, entries).astype(float)


def as_table(X: Any, name: str = "X") -> Table:
    """Wrap `X`, refusing what is not a dense two-dimensional table. Errors call it `name`."""
    table: Table
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: a zero is not a gap. Pass X.toarray().")
    if isinstance(X, pd.DataFrame):
        table = PandasTable(X)
    elif nw.dependencies.is_polars_dataframe(X) or nw.dependencies.is_pyarrow_table(X):
        table = NarwhalsTable(nw.from_native(X, eager_only=True))
    elif nw.dependencies.is_polars_lazyframe(X) or nw.dependencies.is_dask_dataframe(X):
        raise TypeError(f"{name} is a lazy frame. Collect it, or pass one partition at a time.")
    else:
        array = _as_array(X)
        if array.dtype.names:
            raise TypeError("X is a structured array. Pass pandas.DataFrame(X).")
        if isinstance(X, str | PathLike):
            raise ValueError(f"Expected a 2D table, got {X!r:.80}. Read a file by pandas.read_csv.")
        if array.ndim != 2:
            raise ValueError(
                f"Expected a 2D table, got a {type(X).__name__} of shape {array.shape}. Reshape "
                "your data: X.reshape(1, -1) is one row, X.reshape(-1, 1) is one column, and "
                "pandas.DataFrame([record]) is one row from a dict."
            )
        table = ArrayTable(array)
    for size, noun in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has no {'rows' if noun == 'sample' else 'columns'}: found 0 {noun}(s) "
                f"(shape={table.shape}) while a minimum of 1 is required."
            )
    if table.shape[1] > MAX_COLUMNS:
        raise ValueError(f"{name} has {table.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}.")
    if repeated := [key for key, count in Counter(table.names or ()).items() if count > 1]:
        raise ValueError(f"{name} has duplicated column names: {listing(repeated)}. Rename them.")
    return table
