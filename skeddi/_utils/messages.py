"""Wording shared by errors and warnings."""

import difflib
import inspect
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = str(Path(__file__).parents[1])


def plain(value: Any) -> Any:
    """The Python value behind a NumPy number or string."""
    simple = isinstance(value, np.generic) and value.dtype.kind not in "mM"
    return value.item() if simple else value


def listing(values: Iterable[Any], most: int = 6) -> str:
    """The first few values, as they would be typed."""
    items = list(values)
    shown = ", ".join(repr(plain(item))[:60] for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def completed(given: Mapping[Any, Any], unnamed: Iterable[Any], name: str) -> str:
    """Code for the dict `given`, with 1 for each key that it lacks. A long one goes by `name`."""
    added = [f"{plain(key)!r}: 1" for key in unnamed]
    kept = [f"{plain(key)!r}: {plain(value)!r}" for key, value in given.items()]
    return "{" + ", ".join([*(kept if len(kept) <= 50 else [f"**{name}"]), *added]) + "}"


def warn(message: str) -> None:
    """Warn from the first caller outside the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def unknown_name(key: Any, names: Sequence[Hashable], where: str, noun: str) -> ValueError:
    spelled = {str(name).casefold(): name for name in names}
    nearest = difflib.get_close_matches(str(key).casefold(), spelled, n=1, cutoff=0)
    hint = f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""
    return ValueError(f"{where} names {plain(key)!r}, which is not a {noun}.{hint}")


def locate(key: Any, names: Sequence[Hashable], where: str) -> int:
    """The position of a column given by name or by position.

    Where any column is named by an integer, an integer is always a name.
    """
    if isinstance(key, Hashable) and not isinstance(key, bool | np.bool_):
        if key in names:
            return names.index(key)
        by_position = not any(isinstance(name, Integral) for name in names)
        if by_position and isinstance(key, Integral) and 0 <= int(key) < len(names):
            return int(key)
    if not isinstance(key, str) and list(names) == list(range(len(names))):
        raise ValueError(
            f"{where} names {plain(key)!r}, but the positions run from 0 to {len(names) - 1}."
        )
    raise unknown_name(key, names, where, "column")


def as_keys(
    given: Any, names: Sequence[Hashable], where: str, shape: tuple[int, ...] = ()
) -> list[Any]:
    """One key, a collection of them or a mask, as a list. A mask covers leading axes of `shape`."""
    given = np.asarray(given) if hasattr(given, "__dlpack__") else given  # such as a tensor
    keys = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    shape = shape or (len(names),)
    if keys and (isinstance(keys[0], bool | np.bool_) or np.ndim(keys[0])):
        mask = np.asarray(keys, object)
        if all(isinstance(flag, bool | np.bool_) for flag in mask.flat):
            if mask.shape != shape[: mask.ndim]:
                raise ValueError(
                    f"{where} is a mask of shape {mask.shape}, but a row's is {shape}."
                )
            return [names[j] for j in np.flatnonzero(mask.repeat(len(names) // mask.size)).tolist()]
    keys = [key.item() if isinstance(key, np.ndarray) and not key.ndim else key for key in keys]
    # [0, 0, 1, 0] is meant as a mask, but would be read as the positions 0 and 1.
    if all(isinstance(k, Integral) and k in (0, 1) for k in keys) and len({*keys}) < len(keys):
        raise ValueError(
            f"{where} repeats a position in {listing(keys)}. If it is a mask, make it boolean."
        )
    return [plain(key) for key in keys]


def locate_all(
    keys: Any, names: Sequence[Hashable], where: str, shape: tuple[int, ...] = ()
) -> list[int]:
    """The positions of columns given as one name, a list of names or positions, or a mask."""
    return [locate(key, names, where) for key in as_keys(keys, names, where, shape)]
