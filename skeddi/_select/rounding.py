"""Numbers, dates and times that a person would write."""

import math

import numpy as np

from skeddi._table.columns import Column
from skeddi._table.quantities import DAY

_SECONDS = (DAY, 6 * 3600, 3600, 900, 300, 60, 10, 1)


def rounded_outwards(low: float, high: float, least_step: float) -> tuple[float, float]:
    """Both ends on a grid of 1, 2 or 5 times a power of ten, the finest of `least_step` or more."""
    exponent = max(math.floor(math.log10(least_step)), -300)
    digit = next(digit for digit in (1, 2, 5, 10, 20) if digit * 10.0**exponent >= least_step)
    step = digit * 10.0**exponent
    below = math.floor(low / step + 1e-9) * digit
    above = math.ceil(high / step - 1e-9) * digit
    return float(f"{below}e{exponent}"), float(f"{above}e{exponent}")


def roundest(column: Column, low: float, high: float) -> float:
    """The roundest value from `low` up to, but not including, `high`."""
    if column.unit == "number" and max(low, _typed(low)) < min(high, _typed(high)):
        low, high = max(low, _typed(low)), min(high, _typed(high))
    if column.unit in ("date", "datetime", "instant"):
        per_day = 1 if column.unit == "date" else DAY
        last_day = np.datetime64(math.ceil(high / per_day) - 1, "D")
        for period in "YM":
            start = last_day.astype(f"M8[{period}]").astype("M8[D]").astype(float) * per_day
            if start >= low:
                return float(start)
    if column.unit in ("datetime", "instant", "time", "duration"):
        for step in _SECONDS:
            if (found := _multiple(low, high, step, 0)) is not None:
                return found
    largest = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for exponent in range(largest, max(largest - 17, -300), -1):
        for step in (10, 5):
            if (found := _multiple(low, high, step, exponent - 1)) is not None:
                return found
    return low


def _typed(value: float) -> float:
    """What a person would type for a value that may be a float32: 0.2 for 0.20000000298."""
    single = np.float32(value) if abs(value) < 1e38 else np.nan
    return float(str(single)) if float(single) == value else value


def _multiple(low: float, high: float, step: int, exponent: int) -> float | None:
    """The multiple of step × 10^exponent nearest to the middle, as it would be typed."""
    nearest = round((low + high) / 2 / (step * 10.0**exponent))
    typed = (float(f"{k * step}e{exponent}") for k in (nearest, nearest - 1))
    return next((value for value in typed if low <= value < high), None)
