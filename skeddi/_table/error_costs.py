"""`error_costs` and `max_std`: what a wrong prediction costs, and how close is close enough."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skeddi._utils.checks import InvalidParameter, check_number
from skeddi._utils.messages import completed, listing, locate, plain


def read_error_costs(
    given: Any, targets: Sequence[Hashable], classes: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each target, a [true, predicted] matrix, or the cost of a unit of squared error."""
    if not classes:
        return list(read_by_target("error_costs", given, targets, default=0))
    specs, where = [given] * len(targets), ["error_costs"] * len(targets)
    labels = {label for own in classes for label in own.tolist()}
    if len(targets) > 1 and (own := _one_for_each(given, targets, labels)) is not None:
        specs, where = own, [f"error_costs[{target!r}]" for target in targets]
    return [_matrix(*parts) for parts in zip(specs, classes, where, strict=True)]


def cost_of_errors(error_costs: Sequence[Any] | None, truth: np.ndarray, found: np.ndarray) -> Any:
    """(rows,) from (rows, targets) numbers, or positions among the classes."""
    if error_costs is None:
        raise ValueError("A total cost needs error_costs: what a wrong prediction costs. Set it.")
    return sum(
        costs[true, own] if np.ndim(costs) else costs * (true - own) ** 2
        for costs, true, own in zip(error_costs, truth.T, found.T, strict=True)
    )


def read_by_target(name: str, given: Any, targets: Sequence[Hashable], default: float) -> Any:
    """(targets,) numbers from one for all, one for each, or a mapping that may leave some out."""
    if hasattr(given, "items"):
        entries = {}
        for key, value in given.items():
            if key not in targets and not isinstance(key, int):
                raise ValueError(f"{name} names {key!r}, but the targets are {listing(targets)}.")
            entries[locate(key, targets, name)] = value
    elif np.ndim(given) == 0:
        entries = dict.fromkeys(range(len(targets)), given)
    elif np.shape(given) == (len(targets),):
        entries = dict(enumerate(given))
    else:
        raise ValueError(
            f"{name} has the shape {np.shape(given)}. For a regression it is a number, or one for "
            f"each of the targets {listing(targets)}."
        )
    numbers = np.full(len(targets), float(default))
    for k, value in entries.items():
        numbers[k] = _amount(value, name if np.isscalar(given) else f"{name}[{targets[k]!r}]")
    return numbers


def _one_for_each(given: Any, targets: Sequence[Hashable], labels: set[Any]) -> list[Any] | None:
    """The entries of a mapping by target or a list by target; None for one entry that all share."""
    if isinstance(given, dict) and given:
        return None if _is_by_class(given, targets, labels) else _by_target(given, targets)
    if isinstance(given, list | tuple) and len(given) == len(targets):
        rows_of_a_matrix = any(not hasattr(own, "items") and np.ndim(own) == 1 for own in given)
        return None if rows_of_a_matrix else list(given)
    return None


def _is_by_class(given: dict[Any, Any], targets: Sequence[Hashable], labels: set[Any]) -> bool:
    keys = set(given)
    if not all(map(np.isscalar, given.values())) or not keys & labels:
        return False
    if keys <= labels and keys <= set(targets):
        raise ValueError(
            f"error_costs names {listing(given)}, which are both targets and classes. Give a "
            "list with an entry for each target."
        )
    return keys <= labels or not keys <= {*targets, *range(len(targets))}


def _by_target(given: dict[Any, Any], targets: Sequence[Hashable]) -> list[Any]:
    entries = {locate(key, targets, "error_costs"): own for key, own in given.items()}
    if unnamed := [target for k, target in enumerate(targets) if k not in entries]:
        raise ValueError(
            f"error_costs must name every target, but lacks {listing(unnamed)}. Give the cost of "
            "a wrong class in place of the 1: "
            f"error_costs={completed(given, unnamed, 'error_costs')}"
        )
    return [entries[k] for k in range(len(targets))]


def _misses(given: Any, labels: list[Any], where: str) -> np.ndarray:
    """The cost of missing each class. `given` may name others, which a fold can lack."""
    named = {plain(label): cost for label, cost in given.items()}
    costs = {label: _amount(cost, f"{where}[{label!r}]") for label, cost in named.items()}
    if unnamed := [label for label in labels if label not in named]:
        known = {label: cost for label, cost in named.items() if label in labels}
        others = [label for label in named if label not in known]
        hint = f" It names {listing(others)}, but the classes are {listing(labels)}."
        raise ValueError(
            f"{where} must name every class, but lacks {listing(unnamed)}.{hint if others else ''} "
            "Give the cost of missing such a row, in the units of costs, in place of the 1: "
            f"{where}={completed(named, unnamed, where)}"
        )
    return np.array([costs[label] for label in labels])


def _matrix(given: Any, classes: np.ndarray, where: str) -> np.ndarray:
    labels, n = classes.tolist(), len(classes)
    if isinstance(given, pd.DataFrame):
        if not {*labels} <= {*given.index} & {*given.columns}:
            raise ValueError(f"The index and columns of {where} must both have {listing(labels)}.")
        given = given.iloc[[*map(list(given.index).index, labels)]]
        given = given.iloc[:, [*map(list(given.columns).index, labels)]].to_numpy()
    if hasattr(given, "items"):
        return np.asarray(_misses(given, labels, where)[:, None] * (1 - np.eye(n)))
    if isinstance(given, Real):
        return np.asarray(_amount(given, where) * (1 - np.eye(n)))
    if (entries := np.array(given, dtype=object)).shape != (n, n):
        raise ValueError(
            f"{where} has the shape {entries.shape}. It must be a dict from a class to the cost of "
            f"missing it, or a {n} by {n} matrix [true, predicted] for {listing(labels)}. "
            "Where a fold may lack a class, give the matrix as a frame, labelled by the classes."
        )
    costs = [_amount(cost, f"{where}{list(index)}") for index, cost in np.ndenumerate(entries)]
    return np.reshape(costs, (n, n))


def _amount(value: Any, where: str) -> float:
    check_number(where, plain(value), 0)
    if value == np.inf:
        raise InvalidParameter(f"{where} must be finite; got inf.")
    return float(value)
