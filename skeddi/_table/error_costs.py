"""`error_costs` and `max_std`: what a wrong prediction costs, and how close is close enough."""

from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skeddi._utils.checks import InvalidParameter, check_number
from skeddi._utils.messages import listing, locate, plain, warn


def read_error_costs(
    given: Any, targets: Sequence[Hashable], classes: Sequence[np.ndarray], prices: Any = ()
) -> list[np.ndarray]:
    """For each target, a [true, predicted] matrix, or the cost of a unit of squared error."""
    if not classes:
        return list(read_by_target("error_costs", given, targets, default=0))
    specs, where = [given] * len(targets), ["error_costs"] * len(targets)
    labels = {label for own in classes for label in own.tolist()}
    if len(targets) > 1 and (own := _one_for_each(given, targets, labels)) is not None:
        specs, where = own, [f"error_costs[{target!r}]" for target in targets]
    matrices = [_matrix(*parts) for parts in zip(specs, classes, where, strict=True)]
    for parts in zip(specs, classes, where, strict=True):
        _warn_of_unnamed(*parts, min((price for price in prices if price), default=0))
    return matrices


def _warn_of_unnamed(given: Any, classes: np.ndarray, where: str, cheapest: float) -> None:
    """Where prices are in money, the default cost of 1 makes an error cheaper than any question."""
    if isinstance(given, pd.DataFrame) or not hasattr(given, "items") or not len(given):
        return
    named = [plain(label) for label, _ in given.items()]
    unnamed = [label for label in classes.tolist() if label not in named]
    if unnamed and cheapest >= 1:
        warn(
            f"{where} does not name {listing(unnamed)}, so missing such a row costs 1, and no "
            "question is cheaper than that. Name every class, in the units of costs."
        )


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
        by_class = all(map(np.isscalar, given.values())) and set(given) <= labels
        if by_class and set(given) <= set(targets):
            raise ValueError(
                f"error_costs names {listing(given)}, which are both targets and classes. Give a "
                "list with an entry for each target."
            )
        own = {} if by_class else {locate(k, targets, "error_costs"): v for k, v in given.items()}
        return None if by_class else [own.get(k, {}) for k in range(len(targets))]
    if isinstance(given, list | tuple) and len(given) == len(targets):
        rows_of_a_matrix = any(not hasattr(own, "items") and np.ndim(own) == 1 for own in given)
        return None if rows_of_a_matrix else list(given)
    return None


def _matrix(given: Any, classes: np.ndarray, where: str) -> np.ndarray:
    labels, n = classes.tolist(), len(classes)
    if isinstance(given, pd.DataFrame) and {*given.index} == {*given.columns} == {*labels}:
        given = given.iloc[[*map(list(given.index).index, labels)]]
        given = given.iloc[:, [*map(list(given.columns).index, labels)]].to_numpy()
    elif isinstance(given, pd.DataFrame):
        raise ValueError(f"The index and columns of {where} must both be {listing(labels)}.")
    if hasattr(given, "items"):
        misses = np.ones(n)
        for label, cost in given.items():
            if plain(label) not in labels:
                raise ValueError(
                    f"{where} names {plain(label)!r}, but the classes are {listing(labels)}."
                )
            misses[labels.index(plain(label))] = _amount(cost, f"{where}[{plain(label)!r}]")
        return np.asarray(misses[:, None] * (1 - np.eye(n)))
    if isinstance(given, Real):
        return np.asarray(_amount(given, where) * (1 - np.eye(n)))
    if (entries := np.array(given, dtype=object)).shape != (n, n):
        raise ValueError(
            f"{where} has the shape {entries.shape}. It must be a dict from a class to the cost of "
            f"missing it, or a {n} by {n} matrix [true, predicted] for {listing(labels)}."
        )
    costs = [_amount(cost, f"{where}{list(index)}") for index, cost in np.ndenumerate(entries)]
    return np.reshape(costs, (n, n))


def _amount(value: Any, where: str) -> float:
    check_number(where, plain(value), 0)
    if value == np.inf:
        raise InvalidParameter(f"{where} must be finite; got inf.")
    return float(value)
