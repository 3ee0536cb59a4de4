"""A flowchart as JSON. `docs/flowcharts.md` describes the format."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from skeddi._flowchart.chart import MAX_DEPTH, Chart, Guarantee, Node, Split
from skeddi._io.schemas import read_schema, schema_state
from skeddi._io.values import decode, encode
from skeddi._select.answers import AnswerForm
from skeddi._select.ranges import plausible_range, rounded_inwards
from skeddi._table.columns import Column
from skeddi._table.error_costs import ErrorCosts, read_error_costs
from skeddi._table.questions import Questions
from skeddi._table.schema import Schema
from skeddi._utils.state import ModelFileError, State, require

NAME, VERSION = "skeddi-flowchart", 2
_NUMBERS = ("prediction", "std", "lower", "upper")
_OUTER_KEYS = ("name", "kind", "levels")  # of a column, beside its "reading"


def chart_state(chart: Chart) -> State:
    chart = chart.without_unasked()  # one that was read from version 1 knows every column
    table = schema_state(chart.schema)
    questions = chart.questions
    columns = [
        {"name": own["name"], "kind": own["kind"], "levels": own["levels"][1], "reading": {}}
        for own in table["columns"]
    ]
    for feature, j in enumerate(chart.schema.modelled):
        columns[j]["question"] = int(questions.of_feature[feature])
        columns[j]["known"] = bool(questions.known[feature])
        if form := chart.forms.get(feature):
            stated = table["columns"][j].items()
            columns[j]["reading"] = {key: part for key, part in stated if key not in _OUTER_KEYS}
            columns[j]["range"] = list(form.usual)
            columns[j]["plausible"] = list(form.plausible)
            columns[j]["scale"] = list(form.scale)
    prices = zip(questions.names, questions.costs.tolist(), strict=True)
    target = {"name": encode(chart.target_names[0]), "classes": None, "dtype": None}
    if chart.classes:
        own = chart.classes[0]
        target |= {"classes": [encode(label) for label in own.tolist()], "dtype": own.dtype.str}
    return {
        "format": NAME,
        "version": VERSION,
        "target": target,
        "error_costs": chart.error_costs and np.asarray(chart.error_costs[0]).tolist(),
        "actions": None if chart.actions is None else [*map(encode, chart.actions.tolist())],
        "horizon": chart.horizon,
        "guarantee": chart.guarantee and dict(vars(chart.guarantee)),
        "named": table["named"],
        "columns": columns,
        "questions": [{"name": encode(name), "cost": cost} for name, cost in prices],
        "nodes": [_node_state(chart, k) for k in range(len(chart.nodes))],
    }


def _node_state(chart: Chart, k: int) -> State:
    node, state = chart.nodes[k], dict[str, Any](rows=chart.nodes[k].rows)
    if chart.classes:
        state |= {"prediction": int(chart.decisions[k]), "probabilities": list(node.estimate)}
    else:
        state |= dict(zip(_NUMBERS, node.estimate, strict=True))
    if node.unsupported:
        state["unsupported"] = True
    if split := node.split:
        state |= {"column": int(chart.schema.modelled[split.feature]), **vars(split)}
        state["levels"] = None if split.levels is None else list(split.levels)
        del state["feature"]
    return state


def from_text(text: str | bytes) -> Chart:
    if not isinstance(text, str | bytes):
        raise TypeError(f"from_json takes the text of a file; got {text!r:.80}.")
    try:
        state = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"The flowchart is truncated, or is not JSON: {error}") from error
    return read_chart(state)


def read_chart(state: Any) -> Chart:
    if not isinstance(state, dict) or state.get("format") != NAME:
        raise ModelFileError(f'This is not a flowchart: its "format" is not "{NAME}".')
    require(type(version := state.get("version")) is int and version > 0, "the version")
    if state["version"] > VERSION:
        raise ModelFileError(
            f"The flowchart has format version {version}, which is newer than this skeddi reads "
            f"(up to {VERSION}). Upgrade skeddi."
        )
    try:
        return _chart(state)
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # any key may be missing, or of any type
        raise ModelFileError(f"The flowchart is corrupt: {error!r:.200}") from error


def _chart(state: State) -> Chart:
    columns = [
        c["reading"] | {"name": c["name"], "kind": c["kind"], "levels": ["tuple", c["levels"]]}
        for c in state["columns"]
    ]
    schema, target = read_schema({"columns": columns, "named": state["named"]}), state["target"]
    features, asked = [state["columns"][j] for j in schema.modelled], state["questions"]
    forms = {
        feature: _form(own, schema.columns[schema.modelled[feature]], state["version"])
        for feature, own in enumerate(features)
        if "range" in own
    }
    questions = Questions(
        tuple(decode(question["name"]) for question in asked),
        np.array([_number(question["cost"]) for question in asked]),
        np.array([_index(c["question"], len(asked), "a column's question") for c in features]),
        np.array([c["known"] for c in features], bool),
    )
    names = [decode(target["name"])]
    classes = []
    if target["classes"] is not None:
        dtype = np.dtype(target["dtype"])
        labels = [decode(label) for label in target["classes"]]
        classes = [np.array(labels, dtype.kind if dtype.kind in "SUV" else dtype)]
    costs = _error_costs(state, names, classes)
    nodes = [_node(own, schema, classes) for own in state["nodes"]]
    _check_tree(nodes)
    horizon = None if state.get("horizon") is None else _number(state["horizon"])
    guarantee = _guarantee(state.get("guarantee"), classes)
    chart = Chart(schema, questions, forms, names, classes, costs, nodes, horizon, guarantee)
    stated = [node["prediction"] for node in state["nodes"]]
    require(chart.decisions.tolist() == stated, "a node's prediction")
    require(chart.asked <= set(forms), "a column that is asked")
    return chart


def _error_costs(state: State, names: list[Any], classes: list[np.ndarray]) -> ErrorCosts | None:
    costs = state["error_costs"]
    if state.get("actions") is not None:
        actions = pd.Index([decode(action) for action in state["actions"]], object)
        costs = pd.DataFrame(costs, classes[0], actions)
    return None if costs is None else read_error_costs(costs, names, classes)


def _guarantee(state: State | None, classes: list[np.ndarray]) -> Guarantee | None:
    if state is None:
        return None
    require([*map(len, classes)] == [2], "the guarantee")
    numbers = (_number(state[name]) for name in ("threshold", "sensitivity", "confidence"))
    return Guarantee(_index(state["positive"], 2, "the positive class"), *numbers)


def _form(state: State, column: Column, version: int) -> AnswerForm:
    low, high = map(_number, state["range"])
    scale = tuple(state["scale"])
    if version > 1:
        least, most = map(_number, state["plausible"])
        return AnswerForm(column, (low, high), (least, most), scale)
    # Version 1 has the training minimum and maximum, and no quantiles.
    inset = (high - low) / 20
    on_list = scale or column.levels
    usual = (low, high) if on_list else rounded_inwards(column, low + inset, high - inset)
    return AnswerForm(column, usual, plausible_range(column, low, high), scale)


def _number(value: Any) -> float:
    require(type(value) in (int, float) and math.isfinite(value), f"the number {value!r:.40}")
    return float(value)


def _index(value: Any, size: float, what: str) -> int:
    require(type(value) is int and 0 <= value < size, what)
    return int(value)


def _node(state: State, schema: Schema, classes: list[np.ndarray]) -> Node:
    rows = _index(state["rows"], math.inf, "a count of rows")
    estimate = tuple(map(_number, state["probabilities"] if classes else map(state.get, _NUMBERS)))
    if classes:
        whole = len(estimate) == len(classes[0]) and abs(sum(estimate) - 1) < 1e-6
        require(whole and min(estimate) >= 0, "a node's list of probabilities")
    unsupported = state.get("unsupported") is True
    if "column" not in state:
        return Node(rows, estimate, None, unsupported)
    j = _index(state["column"], len(schema.columns), "a node's column")
    n_levels, threshold, levels = len(schema.columns[j].levels), state["threshold"], state["levels"]
    require((threshold if n_levels else levels) is None, "the kind of a node's test")
    require((threshold is None and levels is None) == (state["second"] is None), "a second branch")
    levels = None if levels is None else tuple(_index(k, n_levels, "a level") for k in levels)
    test = None if threshold is None else _number(threshold), levels
    branches = _index(state["first"], math.inf, "a branch"), state["second"], state["no_answer"]
    split = Split(schema.modelled.tolist().index(j), *test, *branches)
    return Node(rows, estimate, split, unsupported)


def _check_tree(nodes: list[Node]) -> None:
    require(nodes, "the list of nodes")
    depths = {0: 0}
    for k, node in enumerate(nodes):
        for child in node.split.children if node.split else ():
            if _index(child, len(nodes), f"a branch of node {k}") <= k or child in depths:
                raise ModelFileError(
                    f"The flowchart is not a tree: node {k} leads to node {child}, which makes a "
                    "cycle or has another parent."
                )
            depths[child] = depths.get(k, 0) + 1
            if depths[child] > MAX_DEPTH:
                raise ModelFileError(f"The flowchart is too deep: the limit is {MAX_DEPTH} splits.")
    require(len(depths) == len(nodes), "a node that no branch leads to")
