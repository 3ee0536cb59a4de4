"""Plain state, which is what models are stored as: dicts, lists, JSON values and NumPy arrays."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

State = dict[str, Any]

FORMAT_VERSION = 3

# UPGRADES[v] turns an estimator's state of format v into format v + 1. `_io` fills it.
UPGRADES: dict[int, Callable[[State], State]] = {}


class ModelFileError(ValueError):
    """A stored model is truncated, corrupt, too large, or of a newer format than this skeddi's.

    Examples
    --------
    >>> import skeddi
    >>> skeddi.load(skeddi.__file__)  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    ModelFileError: The file is corrupt, or is not one that skeddi.save wrote. ...
    """


def check_version(version: Any) -> None:
    if type(version) is not int or version < 1:
        raise ModelFileError(f"The stored model is corrupt: its format version is {version!r}.")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"The stored model has format version {version}, which is newer than this skeddi "
            f"reads (up to {FORMAT_VERSION}). Upgrade skeddi."
        )


def upgraded(state: State) -> State:
    check_version(state.get("format"))
    for version in range(state["format"], FORMAT_VERSION):
        state = {**UPGRADES[version](state), "format": version + 1}
    return state


def as_state(part: Any) -> Any:
    """Dataclasses as dicts, and tensors as arrays. So the names of their fields are stored."""
    if is_dataclass(part):
        part = {field.name: getattr(part, field.name) for field in fields(part)}
    if isinstance(part, dict):
        return {key: as_state(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [as_state(value) for value in part]
    return part.cpu().numpy() if hasattr(part, "cpu") else part


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ModelFileError(f"The stored model is corrupt: {what} does not fit the rest.")


def array(state: State, key: str, shape: tuple[int | None, ...], kind: str = "f") -> np.ndarray:
    """A checked copy, so that a damaged state never computes. None in `shape` is any length."""
    found = state[key]
    require(isinstance(found, np.ndarray) and found.dtype.kind == kind, f"the type of {key!r}")
    sizes = zip(shape, found.shape, strict=False)
    fits = found.ndim == len(shape) and all(n in (None, m) for n, m in sizes)
    require(fits, f"the shape of {key!r}")
    require(np.isfinite(found).all(), f"a value of {key!r}")
    return np.array(found, dtype={"f": float, "i": np.int64, "b": bool}[kind])
