"""A flowchart as a form: the one description from which each survey tool's file is written.

A form has its questions in one order, and shows each where the answers so far lead to it. It cannot
tell an empty field from a skipped one, so both are no answer.
"""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skeddi._flowchart import verdicts
from skeddi._flowchart.chart import Chart, Split
from skeddi._flowchart.ordering import in_order
from skeddi._flowchart.worded import Worded
from skeddi._forms.fields import Field
from skeddi._forms.outcomes import Outcome, digest
from skeddi._forms.phrasing import number
from skeddi._forms.words import ENGLISH

MAX_SLUG = 40


class Step(NamedTuple):
    """A branch: which answers to a question take it."""

    node: int  # where its path first asked that question
    choices: list[int] | None  # positions among the field's
    operator: str  # for a typed answer, "<=" or ">" the `limit`; or empty for any
    limit: Any  # as `Field.limit` gives it
    answers: bool  # whether any answer takes it
    blank: bool  # whether no answer does


Path = list[Step]


@dataclass(frozen=True)
class Question:
    """A place in the form. Where a variable has several, at most one of them is shown."""

    name: str  # that of the variable, if it has no other place
    variable: str
    field: Field
    paths: list[Path]  # any of which leads to it

    @property
    def hint(self) -> str:
        field = self.field
        if field.choices:
            return field.hint
        low, high = (shown(field.limit(end)) for end in field.form.usual)
        usual = ENGLISH["usual_one" if low == high else "usual"]
        sentences = [
            field.hint,
            usual.format(value=low, low=low, high=high),
            field.zone and ENGLISH["zone"].format(zone=field.zone),
            "Leave it empty if there is no answer.",
        ]
        return " ".join(filter(None, sentences))

    @property
    def label(self) -> str:
        field = self.field
        return f"{field.prompt} ({field.unit})" if field.unit else field.prompt


@dataclass(frozen=True)
class Ending:
    node: int
    path: Path
    headline: str
    explanation: str
    decision: int | None  # a position in the form's `outcomes`
    numbers: dict[str, float]  # by the name of the field that stores each


@dataclass(frozen=True)
class Form:
    title: str
    id: str  # the same for every chart of one target, so that a new chart is a new version
    questions: list[Question]
    asked_at: dict[int, Question]  # by `Step.node`
    outcomes: list[Outcome]  # empty for a number
    endings: list[Ending]

    @property
    def variables(self) -> dict[str, list[Question]]:
        """Each one's places, in the order of the first."""
        found: dict[str, list[Question]] = {}
        for question in self.questions:
            found.setdefault(question.variable, []).append(question)
        return found

    @property
    def predictions(self) -> dict[int, Any]:
        """The class or action of each ending."""
        return {
            ending.node: self.outcomes[ending.decision].value
            for ending in self.endings
            if ending.decision is not None
        }

    @property
    def numbers(self) -> dict[str, dict[int, float]]:
        """Each result that is a number, at each ending that has it."""
        found: dict[str, dict[int, float]] = {}
        for ending in self.endings:
            for name, value in ending.numbers.items():
                found.setdefault(name, {})[ending.node] = value
        return found


def describe(chart: Chart, labels: Any) -> Form:
    worded = Worded.of(chart, labels, ENGLISH)
    asking, ending = _paths(worded)
    asked_at = _questions(worded, asking)
    target = worded.target
    return Form(
        title=target.label or ENGLISH["result"],
        id=_form_id(chart),
        questions=list({question.name: question for question in asked_at.values()}.values()),
        asked_at=asked_at,
        outcomes=target.actions or target.classes,
        endings=[_ending(worded, k, path) for k, path in ending.items()],
    )


def bounds(field: Field) -> dict[str, Any]:
    """The user's, by the operator that an answer must satisfy."""
    ends = {">=": field.column.lower, "<=": field.column.upper}
    return {operator: field.limit(end) for operator, end in ends.items() if abs(end) < float("inf")}


def shown(limit: Any) -> str:
    return limit.replace("T", " ") if isinstance(limit, str) else number(float(f"{limit:.10g}"))


def _paths(worded: Worded) -> tuple[dict[int, Path], dict[int, Path]]:
    """By node: the way to each place where a feature is first asked, and to each ending."""
    asking: dict[int, Path] = {}
    ending: dict[int, Path] = {}

    def visit(k: int, path: Path, first_asked: dict[int, int]) -> None:
        split = worded.chart.nodes[k].split
        if split is None:
            ending[k] = path
            return
        if split.feature not in first_asked:
            first_asked = first_asked | {split.feature: k}
            asking[k] = path
        steps = _steps(split, worded.fields[split.feature], first_asked[split.feature])
        if split.feature in worded.chart.answered[k]:
            steps.pop(None, None)
        for child, step in steps.items():
            if child is None:
                ending[k] = [*path, step]
            else:
                visit(child, [*path, step], first_asked)

    visit(0, [], {})
    return asking, ending


def _steps(split: Split, field: Field, node: int) -> dict[int | None, Step]:
    """By the child that each leads to. None ends at the split."""
    steps: dict[int | None, Step] = {}
    for child, operator in ((split.first, "<="), (split.second, ">")):
        if child is None:
            continue
        step = Step(node, None, "", None, answers=True, blank=child == split.no_answer)
        if field.choices:
            on_first = split.takes_first(np.array(field.values))
            step = step._replace(choices=np.flatnonzero(on_first == (operator == "<=")).tolist())
            step = step._replace(answers=bool(step.choices))
        elif split.threshold is not None:
            step = step._replace(operator=operator, limit=field.limit(split.threshold))
        steps[child] = step
    steps.setdefault(split.no_answer, Step(node, None, "", None, answers=False, blank=True))
    return steps


def _questions(worded: Worded, asking: dict[int, Path]) -> dict[int, Question]:
    """By the node that asks, in the order of the form."""
    splits = {k: node.split for k, node in enumerate(worded.chart.nodes) if node.split}
    feature_of = {k: splits[k].feature for k in asking}
    earlier = {k: {step.node for step in path} for k, path in asking.items()}
    places = in_order(feature_of, earlier)
    asked_at: dict[int, Question] = {}
    for nodes in places:
        feature = feature_of[nodes[0]]
        field = worded.fields[feature]
        own_places = [place for place in places if feature_of[place[0]] == feature]
        variable = f"q{min(map(min, own_places))}_{_slug(field.column.name)}".rstrip("_")
        name = variable if len(own_places) == 1 else f"ask{own_places.index(nodes) + 1}_{variable}"
        question = Question(name, variable, field, [asking[k] for k in nodes])
        asked_at |= dict.fromkeys(nodes, question)
    return asked_at


def _ending(worded: Worded, k: int, path: Path) -> Ending:
    chart = worded.chart
    estimate = chart.nodes[k].estimate
    decision = None
    if chart.classes:
        decision = int(chart.decisions[k])
        if chart.actions is not None or chart.nodes[k].unsupported:
            numbers = {}
        elif chart.condition is not None:
            numbers = {"risk": estimate[chart.condition]}
        else:
            numbers = {"probability": estimate[decision]}
    else:
        numbers = {"prediction": estimate[0], "lower": estimate[2], "upper": estimate[3]}
    texts = verdicts.headline(worded, k), verdicts.explanation(worded, k)
    return Ending(k, path, *texts, decision, numbers)


def _slug(name: Any) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", str(name)))[:MAX_SLUG]


def _form_id(chart: Chart) -> str:
    target = chart.target_names[0]
    if not isinstance(target, str) or not target:  # then its classes tell what it is
        return f"flowchart_{digest([[str(label) for label in own] for own in chart.classes])}"
    if _slug(target) == target:
        return f"flowchart_{target}"
    return "_".join(filter(None, ["flowchart", _slug(target), digest(target)]))
