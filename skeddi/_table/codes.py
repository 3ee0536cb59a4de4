"""`missing_values`: entries such as 999 or "?" that stand for a gap."""

import re
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skeddi._table.containers import with_missing
from skeddi._utils.messages import locate, plain

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def read_codes(given: Any, names: Sequence[Hashable]) -> list[tuple[Any, ...]]:
    """Each column's codes, from a code, a list of them, or a mapping from column to either."""
    if not hasattr(given, "items"):
        return [_listed(given)] * len(names)
    found = {locate(key, names, "missing_values"): _listed(own) for key, own in given.items()}
    return [found.get(j, ()) for j in range(len(names))]


def _listed(given: Any) -> tuple[Any, ...]:
    codes = list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(map(pd.api.types.is_scalar, codes)):
        raise TypeError(
            "missing_values must be a code, a list of codes, or a dict from column to either; got "
            f"{given!r:.80}."
        )
    return tuple(plain(code) for code in codes if not pd.isna(code))


def without_codes(series: pd.Series, codes: tuple[Any, ...]) -> pd.Series:
    """`series` with gaps for its codes. The code 999 matches the text "999", and the reverse."""
    if not codes:
        return series
    index, entries = pd.factorize(series)
    spellings = {spelling for code in codes for spelling in _spellings(code)}
    coded = np.array([*(_key(plain(entry)) in spellings for entry in entries), False])[index]
    return with_missing(series, coded) if coded.any() else series


def is_code(entry: Any, codes: tuple[Any, ...]) -> bool:
    hashable = pd.api.types.is_hashable(entry)
    return hashable and any(_key(plain(entry)) in set(_spellings(code)) for code in codes)


def numeric_codes(codes: tuple[Any, ...]) -> list[float]:
    """The numbers that stand for a gap."""
    spellings = (spelling for code in codes for spelling in _spellings(code))
    return sorted({float(s) for s in spellings if isinstance(s, Real) and np.isfinite(float(s))})


def _key(entry: Any) -> Any:
    """False is not the code 0."""
    return ("bool", entry) if isinstance(entry, bool) else entry


def _spellings(code: Any) -> list[Any]:
    if isinstance(code, str) and _ISO_DAY.fullmatch(code):
        day = pd.to_datetime(code, errors="coerce")
        return [code] if pd.isna(day) else [code, day, day.tz_localize("UTC"), day.date()]
    if isinstance(code, str):
        number = pd.to_numeric(code, errors="coerce")
        return [code] if pd.isna(number) else [code, number]
    if isinstance(code, Real) and not isinstance(code, bool):
        with np.errstate(over="ignore"):
            return [code, f"{float(code):.15g}", float(np.float32(float(code)))]
    return [_key(code)]
