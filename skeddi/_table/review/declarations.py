"""What the user has said about the columns, by position."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skeddi._table.codes import read_codes
from skeddi._utils.messages import as_keys, listing, locate, locate_all

KINDS = ("continuous", "integer", "categorical", "passthrough")
ROWS = "rows"  # in `as_is`, beside the names of columns
TARGET = "y"


@dataclass(frozen=True)
class Declarations:
    names: list[Hashable]
    kinds: dict[int, str]
    codes: list[tuple[Any, ...]]
    as_is: set[int | str]  # positions, ROWS and TARGET
    conditional: set[int]  # the columns that have an `applies_if`
    params: Mapping[str, Any]  # the imputer's

    @classmethod
    def read(cls, names: list[Hashable], params: Mapping[str, Any]) -> Self:
        kinds = _kinds(names, params["categorical_features"], params["column_kinds"] or {})
        codes = read_codes(params["missing_values"], names)
        applies_if = params["applies_if"] if hasattr(params["applies_if"], "items") else {}
        conditional = {locate(key, names, "applies_if") for key, _ in applies_if.items()}
        return cls(names, kinds, codes, _as_is(names, params["as_is"]), conditional, params)

    def arguments(self) -> dict[str, Any]:
        """Those that a refusal may add to, with each column under its name."""
        kinds = (self.params["column_kinds"] or {}).items()
        conditions = self.params["applies_if"].items() if self.conditional else ()
        as_is = [key if isinstance(key, str) else self.names[key] for key in self.as_is]
        return {
            "column_kinds": {self._name(key): kind for key, kind in kinds},
            "missing_values": {self.names[j]: [*own] for j, own in enumerate(self.codes) if own},
            "applies_if": {self._name(key): own for key, own in conditions},
            "as_is": sorted(as_is, key=str),
        }

    def _name(self, key: Any) -> Hashable:
        return self.names[locate(key, self.names, "")]


def _kinds(
    names: Sequence[Hashable], categorical_features: Any, column_kinds: Mapping[Any, str]
) -> dict[int, str]:
    declared = {}
    default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    if categorical_features is not None and not default:
        positions = locate_all(categorical_features, names, "categorical_features")
        declared = dict.fromkeys(positions, "categorical")
    for key, kind in column_kinds.items():
        if kind not in KINDS:
            raise ValueError(
                f"column_kinds[{key!r}] is {kind!r}; it must be one of {listing(KINDS)}."
            )
        if declared.setdefault(locate(key, names, "column_kinds"), kind) != kind:
            raise ValueError(f"{key!r} is in categorical_features, but column_kinds says {kind!r}.")
    return declared


def _as_is(names: Sequence[Hashable], given: Any) -> set[int | str]:
    if given is None or isinstance(given, bool | np.bool_):
        return {*range(len(names)), ROWS, TARGET} if given else set()
    found: set[int | str] = set()
    for key in as_keys(given, names, "as_is"):
        is_word = isinstance(key, str) and key in (ROWS, TARGET)
        if is_word:
            found.add(key)
        if not is_word or key in names:
            found.add(locate(key, names, "as_is"))
    return found
