"""A flowchart's questions, branches and results in a few words, for its outline and picture."""

import numpy as np

from skeddi._flowchart.chart import COVERAGE, Chart
from skeddi._forms.phrasing import (
    column_name,
    decimal_places,
    is_whole_days,
    level,
    number,
    percentage,
    quantity,
)

NO_ANSWER, MAX_LISTED = "no answer", 8
MAX_ALTERNATIVES = 3
YES_OR_NO = ({"yes", "no"}, {"y", "n"}, {"true", "false"})
UNSUPPORTED = "cannot be ruled out without an answer"


def prompts(chart: Chart) -> list[str]:
    """For each feature, its column's name."""
    schema = chart.schema
    return [column_name(schema, schema.names[j]) for j in schema.modelled.tolist()]


def _possible_levels(chart: Chart, k: int, feature: int) -> set[int]:
    """Those that the earlier splits on the way to a node have left."""
    possible = set(range(len(chart.forms[feature].column.levels)))
    for node in reversed(range(k)):  # a parent comes before its child
        split = chart.nodes[node].split
        if split is None or k not in split.children:
            continue
        if split.feature == feature and split.levels is not None:
            on_first = set(split.levels)
            possible &= on_first if k == split.first else possible - on_first
        k = node
    return possible


def branches(chart: Chart, k: int) -> list[tuple[str, int | None]]:
    """Each way out of a question, and the node that it leads to; None if it ends there."""
    split = chart.nodes[k].split
    assert split is not None
    column = chart.forms[split.feature].column
    ways: dict[int | None, str] = {}
    if split.levels is not None:
        possible = sorted(_possible_levels(chart, k, split.feature))
        sides = [
            [level(column.levels[code]) for code in possible if (code in split.levels) == inside]
            for inside in (True, False)
        ]
        longer = max(sides, key=len)
        for child, own in zip((split.first, split.second), sides, strict=True):
            ways[child] = "any other" if own is longer and len(own) > MAX_LISTED else ", ".join(own)
    elif split.threshold is not None:
        limit = quantity(column, split.threshold)
        if column.unit == "instant" and not is_whole_days(column):
            limit += f" {column.zone or 'UTC'}"
        ways = {split.first: f"≤ {limit}", split.second: f"> {limit}"}
    else:
        only = column.constant
        ways = {split.first: "any answer" if only is None else quantity(column, only)}
    if split.feature in chart.answered[k]:
        return [(text, child) for child, text in ways.items()]
    shared = f"{ways[split.no_answer]} or " if ways.get(split.no_answer) else ""
    return [(text, child) for child, text in (ways | {split.no_answer: shared + NO_ANSWER}).items()]


def class_names(chart: Chart) -> list[str]:
    """A class such as 1 or "yes" says nothing without its target, nor an event without a time."""
    labels = chart.classes[0].tolist()
    name = chart.target_names[0]
    if chart.horizon is not None:
        event = f"{name if isinstance(name, str) else 'event'} by time {number(chart.horizon)}"
        return [event if label else f"no {event}" for label in labels]
    is_yes_or_no = {str(label).casefold() for label in labels} in YES_OR_NO
    if isinstance(name, str) and (set(labels) == {0, 1} or is_yes_or_no):
        return [f"{name} = {level(label)}" for label in labels]
    return [level(label) for label in labels]


def decision(chart: Chart, k: int) -> str:
    if chart.actions is not None:
        return level(chart.actions.tolist()[chart.decisions[k]])
    if chart.classes:
        return class_names(chart)[chart.decisions[k]]
    return rounded(chart, chart.decisions[k])


def certainty(chart: Chart, k: int) -> str:
    if not chart.classes:
        lower, upper = (rounded(chart, end) for end in chart.estimates[k, 2:])
        return f"{COVERAGE:.0%} interval {lower} to {upper}"
    if chart.nodes[k].unsupported:
        return UNSUPPORTED
    if chart.condition is not None or chart.actions is not None:
        return risks(chart, k)
    p = chart.estimates[k, chart.decisions[k]]
    if p > 0.99 and len(chart.classes[0]) > 1:
        return f"{percentage(1 - p)} risk of {alternatives(chart, k)}"
    return percentage(p)


def risks(chart: Chart, k: int) -> str:
    """That of the positive class, of the event, or else of the rarer classes."""
    names = class_names(chart)
    shown = np.argsort(-chart.estimates[0], stable=True)[1 : 1 + MAX_ALTERNATIVES].tolist()
    if chart.condition is not None:
        shown = [chart.condition]
    return ", ".join(f"{percentage(chart.estimates[k, c])} risk of {names[c]}" for c in shown)


def alternatives(chart: Chart, k: int) -> str:
    """The classes other than the decision."""
    others = [name for c, name in enumerate(class_names(chart)) if c != chart.decisions[k]]
    return " or ".join(others) if len(others) <= MAX_ALTERNATIVES else "any other"


def is_cautious(chart: Chart, k: int) -> bool:
    """Whether `error_costs` overrule the likeliest class."""
    if not chart.classes or chart.actions is not None:
        return False
    return chart.estimates[k].max() > chart.estimates[k, chart.decisions[k]]


def result(chart: Chart, k: int) -> str:
    if chart.nodes[k].unsupported:
        return f"{decision(chart, k)} ({UNSUPPORTED})"
    rows = chart.nodes[k].rows
    return f"{decision(chart, k)} ({certainty(chart, k)}; {rows:,} row{'s' * (rows != 1)})"


def places(chart: Chart) -> int:
    """For a number: two digits of the narrowest interval that matters."""
    return decimal_places(max(chart.estimates[:, 1].min(), chart.estimates[0, 1] / 100))


def rounded(chart: Chart, value: float) -> str:
    return number(round(float(value), places(chart)))


def outline(chart: Chart) -> str:
    names, lines = prompts(chart), list[str]()

    def write(k: int, start: str, indent: str) -> None:
        if (split := chart.nodes[k].split) is None:
            lines.append(f"{start}{result(chart, k)}")
            return
        lines.append(f"{start}{names[split.feature]}?")
        for n, (text, child) in enumerate(ways := branches(chart, k), 1):
            fork, below = ("└─", "   ") if n == len(ways) else ("├─", "│  ")
            if child is None:
                lines.append(f"{indent}{fork} {text} → {result(chart, k)}")
            else:
                write(child, f"{indent}{fork} {text} → ", indent + below)

    write(0, "", "")
    return "\n".join(" ".join(line.splitlines()) for line in lines)
