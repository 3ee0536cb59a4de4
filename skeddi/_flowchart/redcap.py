"""A form as a REDCap data dictionary.

Branching logic may refer to a later field, so every variable has one. A path that asks two columns
in the opposite order to the form's then shows the second above the first, and a line beside the
result names any field that is shown and has no answer.
"""

import csv
import io
from typing import Any

from skeddi._flowchart import markup
from skeddi._flowchart.form import Form, Question, bounds, shown
from skeddi._flowchart.logic import NO_CHOICE, Logic, choice_name
from skeddi._forms.fields import Field
from skeddi._forms.phrasing import number
from skeddi._forms.words import ENGLISH

HEADERS = {
    "name": "Variable / Field Name",
    "form": "Form Name",
    "section": "Section Header",
    "type": "Field Type",
    "label": "Field Label",
    "choices": "Choices, Calculations, OR Slider Labels",
    "note": "Field Note",
    "validation": "Text Validation Type OR Show Slider Number",
    "min": "Text Validation Min",
    "max": "Text Validation Max",
    "identifier": "Identifier?",
    "branching": "Branching Logic (Show field only if...)",
    "required": "Required Field?",
    "alignment": "Custom Alignment",
    "number": "Question Number (surveys only)",
    "matrix": "Matrix Group Name",
    "ranking": "Matrix Ranking?",
    "annotation": "Field Annotation",
}
LABELS = {"probability": "probability of the predicted class", "risk": "risk of the condition"}
VALIDATIONS = {
    "integer": "integer",
    "decimal": "number",
    "date": "date_ymd",
    "datetime": "datetime_seconds_ymd",
    "time": "time",  # hours and minutes
}
MAX_RADIOS = 12
MAX_FORM_NAME = 50
Row = dict[str, str]


class Branching(Logic):
    true = "1 = 1"
    differs = "<>"

    def answer(self, question: Question) -> str:
        return f"[{question.variable.lower()}]"

    def compared(self, question: Question, operator: str, limit: Any) -> str:
        answer = self.answer(question)
        if not isinstance(limit, str):
            return f"{answer} {operator} {number(limit)}"
        # With `true`, datediff is its second argument less its first.
        return f"datediff('{_typed(question.field, limit)}', {answer}, 's', true) {operator} 0"


def _typed(field: Field, limit: Any) -> str:
    return limit[: len("hh:mm")] if field.control == "time" else shown(limit)


def _field(places: list[Question], logic: Branching) -> Row:
    question = places[0]
    field = question.field
    row = {
        "name": question.variable.lower(),
        "label": markup.in_redcap(question.label),
        "note": markup.in_redcap(question.hint),
        "branching": logic.any_of([path for place in places for path in place.paths]),
    }
    if field.choices:
        texts = {choice_name(k): text for k, text in enumerate(field.choices)}
        texts[NO_CHOICE] = ENGLISH["skip"]
        row["choices"] = " | ".join(
            f"{name}, {markup.in_redcap(text).replace('|', '¦')}" for name, text in texts.items()
        )
        row["type"] = "radio" if field.is_scale or len(field.choices) <= MAX_RADIOS else "dropdown"
        return row | {"alignment": "RH" if field.is_scale else ""}

    # REDCap queries a value beyond these, and does not refuse it.
    limits = bounds(field)
    if field.takes_numbers:
        low, high = (field.limit(end) for end in field.plausible)
        if field.control == "integer":
            low, high = int(low), int(high)
        limits = {">=": low, "<=": high} | limits
    for key, operator in (("min", ">="), ("max", "<=")):
        row[key] = _typed(field, limits[operator]) if operator in limits else ""
    return row | {"type": "text", "validation": VALIDATIONS[field.control]}


def _calculations(form: Form, logic: Branching) -> list[Row]:
    def by_node(values: dict[int, Any]) -> str:
        total = " + ".join(f"if([node] = {k}, {number(value)}, 0)" for k, value in values.items())
        lacking = [f"[node] = {end.node}" for end in form.endings if end.node not in values]
        return f"if({' or '.join(lacking)}, '', {total})" if lacking else total

    ends = (f"if({logic.followed(ending.path)}, {ending.node}, 0)" for ending in form.endings)
    rows = [{"name": "node", "label": "node", "choices": " + ".join(ends)}]
    if form.outcomes:
        key = "; ".join(f"{k} = {outcome.value}" for k, outcome in enumerate(form.outcomes))
        decisions = by_node({ending.node: ending.decision for ending in form.endings})
        label = markup.in_redcap(f"prediction ({key})")
        rows.append({"name": "prediction", "label": label, "choices": decisions})
    for name, values in form.numbers.items():
        rows.append({"name": name, "label": LABELS.get(name, name), "choices": by_node(values)})
    return [row | {"type": "calc", "annotation": "@HIDDEN"} for row in rows]


def _descriptions(form: Form, logic: Branching) -> list[Row]:
    rows = []
    for variable, places in form.variables.items():
        question = places[0]
        is_shown = logic.any_of([path for place in places for path in place.paths])
        text = f"“{question.label}” has no answer. {ENGLISH['could_change']}"
        row = {
            "name": f"lacks_{variable.lower()}",
            "label": markup.in_redcap(text),
            "branching": " and ".join(filter(None, [is_shown, logic.has_no_answer(question)])),
        }
        rows.append(row)
    for ending in form.endings:
        headline, explanation = map(markup.in_redcap, (ending.headline, ending.explanation))
        row = {
            "name": f"result_{ending.node}",
            "label": f"{headline}<br>{explanation}",
            "branching": f"[node] = {ending.node}",
        }
        rows.append(row)
    return [row | {"type": "descriptive"} for row in rows]


def dictionary(form: Form) -> str:
    """The text of the CSV file."""
    logic = Branching(form)
    rows = [{"name": "record_id", "type": "text", "label": "Record ID"}]
    rows += [_field(places, logic) for places in form.variables.values()]
    rows += _calculations(form, logic)
    rows += _descriptions(form, logic)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(HEADERS))
    writer.writerow(HEADERS)
    instrument = form.id.lower()[:MAX_FORM_NAME].rstrip("_")
    writer.writerows(row | {"form": instrument} for row in rows)
    return text.getvalue()
