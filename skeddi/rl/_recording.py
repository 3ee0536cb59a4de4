"""The acquisition wrapper's arguments, in a form that survives `EnvSpec.to_json`.

JSON has lists, but no tuples or arrays, and its keys are text. `gymnasium.make` refuses a stored
spec whose arguments differ from those that the rebuilt wrapper records.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from skeddi._utils.messages import plain


def plain_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """The same arguments, made of dicts, lists and Python's own numbers."""
    converted = {name: _plain(value) for name, value in arguments.items()}
    costs = arguments["costs"]
    if hasattr(costs, "items"):  # a Series of prices is read by its labels
        converted["costs"] = _plain(dict(costs.items()))
    return converted


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {plain(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str) or not np.iterable(value):
        return value
    # A tuple within a list may be the name of a group.
    return [item if isinstance(item, tuple) else _plain(item) for item in value]


def has_numbered_groups(feature_groups: Any) -> bool:
    """JSON renames such a group 2 to "2", after which a 2 in `known_features` is a position."""
    if not isinstance(feature_groups, Mapping):
        return False
    return any(isinstance(plain(name), int) for name in feature_groups)


def with_integer_keys(costs: Any, names: Sequence[Hashable]) -> Any:
    """Read the key "2" as the name 2, which JSON writes that way, unless "2" is a name too."""
    if not isinstance(costs, Mapping):
        return costs
    taken = {name for name in names if isinstance(name, str)}
    restored = {
        str(name): name
        for name in names
        if isinstance(name, int) and name not in costs and str(name) not in taken
    }
    return {restored.get(key, key): price for key, price in costs.items()}
