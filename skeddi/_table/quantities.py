"""Entries that lie on a number line: numbers, dates, times and durations, to floats and back."""

import datetime as dt
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = dt.date(1970, 1, 1)
DAY = 86_400
IN_SECONDS = ("datetime", "instant", "duration", "time")  # the units that are counted in them

# Each unit is read as a float in seconds (days for "date"; periods for "period[...]").
DESCRIPTIONS = {
    "number": "numbers",
    "datetime": "dates or times without a time zone",
    "instant": "times with a time zone",
    "date": "dates",
    "duration": "durations",
    "time": "times of day",
}


def conversion(unit: str | None, to: str) -> float | None:
    """The factor from one unit to another, or None where they cannot be compared."""
    factors: dict[Any, float] = {("date", "datetime"): DAY, ("datetime", "date"): 1 / DAY}
    return 1 if unit == to else factors.get((unit, to))


def unit_of_value(value: Any) -> str | None:
    """The unit of one entry, or None where it is not a quantity."""
    if value is pd.NaT:
        return None
    if isinstance(value, dt.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, Real | Decimal | np.bool_):
        return "number"
    if isinstance(value, dt.datetime | np.datetime64):
        return "datetime" if getattr(value, "tzinfo", None) is None else "instant"
    if isinstance(value, dt.date):
        return "date"
    if isinstance(value, dt.time):
        return "time"
    return str(pd.PeriodDtype(value.freq)) if isinstance(value, pd.Period) else None


def unit_of_dtype(dtype: Any) -> str | None:
    """The unit that a dtype implies, or None where the entries must be looked at one by one."""
    if dtype.kind in "biuf":
        return "number"
    if isinstance(dtype, pd.ArrowDtype) and not str(dtype).startswith(("timestamp", "duration")):
        return None
    if dtype.kind == "M":
        return "datetime" if pd.Series([], dtype=dtype).dt.tz is None else "instant"
    return "duration" if dtype.kind == "m" else None


def value_to_float(value: Any) -> float:
    unit = unit_of_value(value)
    if unit in ("datetime", "instant"):
        stamp = pd.Timestamp(value)
        return float(stamp.asm8.astype("int64") / _TICKS_PER_SECOND[stamp.unit])
    if unit == "duration":
        span = pd.Timedelta(value)
        return float(span.asm8.astype("int64") / _TICKS_PER_SECOND[span.unit])
    if unit == "date":
        return float((value - _EPOCH).days)
    if unit == "time":
        return float(value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6)
    return float(value if unit == "number" else value.ordinal)


def series_to_floats(series: pd.Series) -> np.ndarray:
    """A series whose dtype has a unit, as floats with NaN in the gaps."""
    if series.dtype.kind in "biuf":
        return np.asarray(series.to_numpy(float, na_value=np.nan))
    unit = series.dt.unit
    if series.dtype.kind == "M" and series.dt.tz is not None:
        series = series.dt.tz_convert(None)
    ticks = series.to_numpy(f"{series.dtype.kind}8[{unit}]").astype("int64")
    return np.where(series.isna(), np.nan, ticks / _TICKS_PER_SECOND[unit])


def floats_to_series(values: np.ndarray, unit: str, dtype: Any = None) -> pd.Series:
    """Floats as entries of `dtype`, or of the unit's natural dtype."""
    if unit == "number":
        if dtype is not None and dtype.kind in "iu":
            limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
            values = np.rint(values).clip(limits.min, np.nextafter(limits.max + 1.0, 0))
            values = values.astype(limits.dtype)
        elif dtype is not None and dtype.kind == "b":
            values = values >= 0.5
        return pd.Series(values).astype(dtype or float)
    if unit in ("datetime", "instant", "duration"):
        tick = "us" if dtype is None else pd.Series([], dtype=dtype).dt.unit
        # A float of seconds since 1970 resolves microseconds and no finer.
        step = "us" if tick == "ns" and unit != "duration" else tick
        ticks = np.rint(values * _TICKS_PER_SECOND[step]).astype("int64")
        series = pd.Series(ticks.astype(f"{'m' if unit == 'duration' else 'M'}8[{step}]"))
        series = series.dt.tz_localize("UTC") if unit == "instant" else series
        return series if dtype is None else series.astype(dtype)
    if unit == "date":
        entries: list[Any] = [_EPOCH + dt.timedelta(days=round(value)) for value in values]
    elif unit == "time":
        entries = [(dt.datetime.min + dt.timedelta(seconds=value)).time() for value in values]
    else:
        frequency = pd.api.types.pandas_dtype(unit).freq
        entries = [pd.Period(ordinal=round(value), freq=frequency) for value in values]
    return pd.Series(entries, dtype=object)


def zone_name(zone: dt.tzinfo | None) -> str:
    """The name by which pandas finds this time zone again, or nothing if there is none."""
    try:
        return "" if zone is None or pd.Timestamp(0, tz=str(zone)) is pd.NaT else str(zone)
    except (KeyError, ValueError):
        return ""


def _moved(seconds: np.ndarray, zone: str, move: Any) -> np.ndarray:
    if not zone:
        return seconds
    moved, finite = seconds.copy(), np.isfinite(seconds)
    stamps = pd.DatetimeIndex(np.floor(seconds[finite]).astype("int64").astype("M8[s]"))
    moved[finite] += (move(stamps).tz_localize(None) - stamps).total_seconds().to_numpy()
    return moved


def on_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    """Instants as what the clocks of `zone` then show, both in seconds since 1970."""
    return _moved(seconds, zone, lambda stamps: stamps.tz_localize("UTC").tz_convert(zone))


def off_clock(seconds: np.ndarray, zone: str) -> np.ndarray:
    def in_utc(stamps: pd.DatetimeIndex) -> pd.DatetimeIndex:
        summer = np.ones(len(stamps), bool)
        return stamps.tz_localize(zone, summer, nonexistent="shift_forward").tz_convert("UTC")

    return _moved(seconds, zone, in_utc)


def like_examples(entries: pd.Series, examples: np.ndarray, *, whole: bool) -> list[Any]:
    """New entries for an object column, in the Python type of the entries that it already holds."""
    first = examples[0] if len(examples) else None
    if isinstance(first, Decimal):
        places = max(-min(Decimal(example).as_tuple().exponent, 0) for example in examples[:1000])  # type: ignore[operator]
        return [Decimal(f"{entry:.{places}f}") for entry in entries]
    if entries.dtype.kind == "f":
        all_whole = len(examples) > 0 and all(isinstance(e, Integral) for e in examples)
        return (
            [round(entry) for entry in entries]
            if whole and (all_whole or first is None)
            else list(entries)
        )
    if isinstance(first, dt.datetime):
        stamps = entries.dt.tz_convert(first.tzinfo) if first.tzinfo else pd.to_datetime(entries)
        return [s if isinstance(first, pd.Timestamp) else s.to_pydatetime() for s in stamps]
    if type(first) is dt.timedelta:
        return [entry.to_pytimedelta() for entry in entries]
    return list(entries)
