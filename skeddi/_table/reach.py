"""How far a column's later values may lie from those at `fit`, and the codes that lie further."""

import math
import re
from typing import NamedTuple, Self

import numpy as np

MIN_VALUES = 20  # fewer say too little of a column's range
FAR_SHARE = 0.1
_CODE = re.compile(r"-\d|-?(9[6-9]?|99+\d|8{2,}|7{2,}|6{3,})(\.9+)?")


def looks_like_a_code(value: float) -> bool:
    """Such as 9, 98, 999, 888, 99.9 or -1."""
    return bool(_CODE.fullmatch(f"{value:.12g}"))


class Reach(NamedTuple):
    """All three are rounded outwards, so that they give away no row's value."""

    lower: float = -np.inf
    upper: float = np.inf
    floor: float = -np.inf  # of a column without negative values, a tenth of the least

    @classmethod
    def of(cls, seen: np.ndarray) -> Self:
        least = float(seen.min())
        most = float(seen.max())
        spread = most - least
        if len(seen) < MIN_VALUES or spread < 1e-300:
            return cls()
        deviation = ((seen - least) / spread).std() * spread
        margin = np.clip(4 * deviation, spread / 4, spread)  # as far as evidence is taken in full
        step = 10.0 ** math.floor(math.log10(spread / 3))
        lower = math.floor((least - margin) / step) * step
        upper = math.ceil((most + margin) / step) * step
        if least <= 0:
            return cls(lower, upper, 0.0 if least == 0 else -np.inf)
        return cls(lower, upper, float(f"{least / 10:.0e}"))

    @property
    def ordinary(self) -> tuple[float, float]:
        """Values from the one to the other are neither far nor codes."""
        lower = max(np.nextafter(self.lower, np.inf), self.floor)
        return float(lower), float(np.nextafter(self.upper, -np.inf))

    def is_far(self, values: np.ndarray) -> np.ndarray:
        """Kilograms in place of grams are not far in grams, but are near 0 in proportion."""
        shrunk = (values > 0) & (values < self.floor)
        return np.asarray((values < self.lower) | (values > self.upper) | shrunk)

    def is_exceeded_by(self, values: np.ndarray) -> bool:
        """Whether too many values are far for slips, or for a long tail."""
        return bool(self.is_far(values).sum() > 2 + FAR_SHARE * (~np.isnan(values)).sum())

    def joined(self, other: Self) -> Self:
        lower = min(self.lower, other.lower)
        return type(self)(lower, max(self.upper, other.upper), min(self.floor, other.floor))

    def codes(self, values: np.ndarray) -> list[float]:
        """The distinct values that look like a code, and that the column could hardly have."""
        negative = (values < 0) & (self.floor >= 0)
        unusual = (values <= self.lower) | (values >= self.upper) | negative
        return [value for value in np.unique(values[unusual]).tolist() if looks_like_a_code(value)]


UNLIMITED = Reach()
