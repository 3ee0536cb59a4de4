"""What can be read in two ways, and the one error that lists it all."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from skeddi._table.review.declarations import Declarations

MAX_LISTED = 40  # findings in words. The arguments cover all of them


@dataclass(frozen=True)
class Reading:
    """In words, and as arguments of the imputer. It has none if the table itself must change."""

    words: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def as_is(cls, words: str, name: Hashable) -> Self:
        return cls(words, {"as_is": [name]})

    @classmethod
    def of_kind(cls, words: str, name: Hashable, kind: str) -> Self:
        return cls(words, {"column_kinds": {name: kind}})

    @classmethod
    def as_gaps(cls, words: str, name: Hashable, codes: Sequence[Any]) -> Self:
        return cls(words, {"missing_values": {name: list(codes)}})


@dataclass(frozen=True)
class Finding:
    seen: str
    likelier: Reading
    other: Reading


def refusal(findings: Sequence[Finding], declared: Declarations, undone: str) -> ValueError:
    lines = [f"The table can be read in more than one way, so nothing was {undone}.", ""]
    for number, finding in enumerate(findings[:MAX_LISTED], 1):
        lines.append(f"{number}. {finding.seen}")
        lines.append(f"   (a) {finding.likelier.words}")
        lines.append(f"   (b) {finding.other.words}")
    if len(findings) > MAX_LISTED:
        lines.append(f"... and {len(findings) - MAX_LISTED:,} more.")
    lines.append("")
    lines.append(
        "Give these arguments to the imputer; for a selector, as imputer=PartialVAEImputer(...). "
        "The two lines can be mixed, column by column."
    )
    likelier = _pasted((finding.likelier for finding in findings), declared)
    other = _pasted((finding.other for finding in findings), declared)
    lines.append(f"(a) {likelier or 'needs no argument: change the table as said above'}")
    lines.append(f"(b) {other}")
    return ValueError("\n".join(lines))


def _pasted(readings: Iterable[Reading], declared: Declarations) -> str:
    """The arguments that these readings need, with what the user gave for them already."""
    given = declared.arguments()
    needed: dict[str, Any] = {}
    for reading in readings:
        for parameter, value in reading.arguments.items():
            needed[parameter] = _merged(needed.get(parameter, given[parameter]), value)
    return ", ".join(f"{parameter}={_literal(value)}" for parameter, value in needed.items())


def _merged(old: Any, new: Any) -> Any:
    if isinstance(new, list):
        return list(dict.fromkeys([*old, *new]))
    if isinstance(new, dict):
        return old | {
            key: _merged(old[key], own) if key in old else own for key, own in new.items()
        }
    return new


def _literal(value: Any) -> str:
    """`repr`, which Python can read back also where the value holds an infinity."""
    return re.sub(r"(?<=[\[ ])(-?inf)(?=[,\]])", r"float('\1')", repr(value))
