"""The golden files use the parts of a model that few tables need, which a migration must carry."""

import datetime as dt
import json
import pickle
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

import skeddi
from skeddi import load, rl, save
from skeddi._flowchart import json_format as flowchart_format
from skeddi._io import archive, values
from skeddi._model import outputs
from skeddi._model.encoders import ENCODERS
from skeddi._predictors.ensemble import MEMBERS
from skeddi._questionnaire import json_format as questionnaire_format
from skeddi._table.columns import LEVEL_KINDS, ORDERED_KINDS
from skeddi._table.quantities import DESCRIPTIONS
from skeddi._table.rules.book import RULES
from skeddi._utils.state import FORMAT_VERSION
from tests import golden
from tests.golden import FOLDER, ROWS

NEWEST = FOLDER / f"format{FORMAT_VERSION}"


@pytest.fixture(params=range(2, FORMAT_VERSION + 1), ids="format{}".format)
def folder(request):
    return FOLDER / f"format{request.param}"


@pytest.fixture
def opened(folder):
    return lambda name: load(folder / f"{name}.skeddi")


def stored(path):
    with path.with_suffix(".skeddi").open("rb") as file:
        return archive.read(file)


def under(key, tree):
    """Whatever has this key, at any depth."""
    if isinstance(tree, dict) and key in tree:
        yield tree[key]
    if isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from under(key, part)


MEASURED = ROWS[["age", "sodium", "lactate"]]


def test_a_jump_lifts_the_fill_in_the_tail(opened):
    imputer = opened("jump")
    model = imputer._fitted.model
    level = replace(model.jumps, height=0 * model.jumps.height)
    filled = imputer.transform(MEASURED)
    imputer._adopt(replace(imputer._fitted, model=replace(model, jumps=level)))
    assert filled["sodium"][2] - imputer.transform(MEASURED)["sodium"][2] > 3


def test_a_frontier_lies_below_a_golden_row(opened):
    model = opened("frontier")._fitted.model
    assert (model.support.driver[2], model.support.side[2]) == (0, 1)
    assert model.layout.center[0] + model.layout.scale[0] * model.support.frontier[2] < 70


def test_the_bounds_bite(opened):
    imputer = opened("bounded")
    unbounded = imputer._fitted.model.bounded(np.tile([-np.inf, np.inf], (3, 1)))
    free = unbounded.apply(outputs.impute, MEASURED.to_numpy(float))
    filled = imputer.transform(MEASURED)
    assert free[1, 1] < 138 < filled["sodium"][1]
    assert free[0, 2] > 1.2 > filled["lactate"][0]


def test_the_gaussian_model_gives_the_means_alone(opened):
    assert opened("gaussian_exit").plan_.gaussian_alone


def test_a_logistic_regression_has_a_weight(opened):
    assert opened("logistic").plan_.predictor_weights[0]["logistic"] > 0.1


def test_every_kind_of_relation_that_format_2_knew_is_there(folder):
    kinds = set(under("kind", stored(folder / "relations")["fitted"]["rules"]))
    assert kinds >= {"sum", "product", "lookup", "one_hot", "at_most"}


def test_a_bayesian_selector_of_format_2_is_still_shrunk():
    path = FOLDER / "format2" / "bayesian_selector.skeddi"
    selector = load(path)
    rows = ROWS[selector.feature_names_in_]
    shrunk = selector.predict_proba(rows)
    recorded = json.loads(path.with_suffix(".json").read_text())["numbers"][-shrunk.size :]
    np.testing.assert_allclose(shrunk.ravel(), recorded, rtol=1e-6)

    state = selector.__getstate__()
    state["fitted"]["policy"]["shrinkage"] = 0
    selector.__setstate__(state)
    assert selector.predict_proba(rows).max(1).mean() > shrunk.max(1).mean() + 0.02


def test_a_bayesian_selector_on_few_rows_has_a_discriminant():
    (weights,) = load(NEWEST / "bayesian_selector.skeddi").plan_.predictor_weights
    assert weights["discriminant"] > 0.1


def test_a_flowchart_of_format_2_keeps_the_fit_of_its_frozen_selector():
    chart = load(FOLDER / "format2" / "flowchart_frozen.skeddi")
    assert chart.selector.estimator.predict(ROWS).tolist() == ["ill", "well", "ill"]


def test_a_selector_with_quotas_finds_the_spending_that_it_measured():
    selector = load(NEWEST / "quotas.skeddi")
    selector.acquire(ROWS[selector.feature_names_in_])
    levels = selector.__getstate__()["fitted"]["rehearsal"]["levels"]
    assert levels == stored(NEWEST / "quotas")["fitted"]["rehearsal"]["levels"] != {}


def test_the_newest_format_has_a_file_for_every_name_that_can_be_stored():
    trees = [stored(path) for path in NEWEST.glob("*.skeddi")]
    public = [getattr(package, name) for package in (skeddi, rl) for name in package.__all__]
    estimators = {thing.__name__ for thing in public if hasattr(thing, "fit")}
    assert {tree["class"] for tree in trees} == estimators

    fitted = [tree["fitted"] for tree in trees]
    members = [member for policy in under("policy", fitted) for member in policy["members"]]
    assert {name for name, _, weight, _ in members if weight > 0.01} == set(MEMBERS)
    assert set(under("encoder", fitted)) == set(ENCODERS)
    assert set(under("kind", [*under("rules", fitted)])) == set(RULES)

    schemas = list(under("schema", fitted))
    assert set(under("kind", schemas)) == {*ORDERED_KINDS, *LEVEL_KINDS, "passthrough", "empty"}
    assert set(under("unit", schemas)) == {*DESCRIPTIONS, "period[M]"}


def key_paths(tree, path=()):
    """Of the keys at every depth, but not within a plan, which is only a record."""
    if isinstance(tree, list):
        return {found for part in tree for found in key_paths(part, path)}
    if not isinstance(tree, dict) or path[-1:] in (("plan",), ("params",)):
        return {path}
    return {path}.union(*(key_paths(part, (*path, key)) for key, part in tree.items()))


@pytest.mark.parametrize("path", sorted(NEWEST.glob("*.skeddi")), ids=lambda path: path.stem)
def test_no_key_is_stored_that_the_newest_golden_files_lack(path, tmp_path):
    again = tmp_path / path.name
    save(load(path), again)
    assert key_paths(stored(again)["fitted"]) == key_paths(stored(path)["fitted"])


@pytest.mark.parametrize(
    ("kind", "module"),
    [(skeddi.Flowchart, flowchart_format), (skeddi.Questionnaire, questionnaire_format)],
    ids=["flowchart", "questionnaire"],
)
def test_each_version_of_the_json_is_in_a_golden_file_that_from_json_reads(kind, module):
    versions = set()
    for path in FOLDER.glob("format*/*.skeddi"):
        tree = stored(path)
        if tree["class"] != kind.__name__:
            continue
        versions.add(tree["fitted"]["version"])
        found = golden.outputs(kind.from_json(json.dumps(tree["fitted"])))
        recorded = json.loads(path.with_suffix(".json").read_text())
        assert found["exact"] == recorded["exact"]
        np.testing.assert_allclose(found["numbers"], recorded["numbers"], rtol=1e-6, atol=1e-8)
    assert versions == set(range(1, module.VERSION + 1))


# For each golden model, the keys of its fitted state that must hold something.
IN_USE = {
    "actions_chart": ["actions", "error_costs"],
    "bayesian_selector": ["shrinkage"],
    "decisions": ["planning_head"],
    "flowchart_number": ["known", "lower", "upper"],
    "horizon_chart": ["horizon"],
    "jump": ["equations"],
    "longitudinal": ["changes", "persistence", "trait_column", "n_groups", "n_offsets"],
    "loose_relations": ["absent_is_zero", "loose", "total"],
    "mixtures": ["warp", "classes"],
    "new_site": ["horizon", "recalibration"],
    "panels": ["shared", "known", "weighted"],
    "past_visits": ["floor"],
    "questionnaire": ["excess"],
    "questionnaire_actions": ["horizon", "actions", "settled_rate"],
    "questionnaire_rules": ["confidence", "min_gain", "rationed_rate", "requires", "static_order"],
    "readings": ["computed_from", "constant", "missing_codes", "phase", "zone"],
    "regression": ["calibration"],
    "relations": ["key_options", "result_options"],
    "reviewed": ["date_format", "notes"],
    "rule_out": ["safeguard"],
    "rule_out_chart": ["guarantee", "unsupported"],
    "rules": ["odds"],
    "seq_filled": ["fill_value"],
    "tied_visits": ["clusters", "baselines", "one_ways", "periods", "cycles"],
}


def holds_something(part):
    return part.any() if isinstance(part, np.ndarray) else bool(part) and part != ["tuple", []]


@pytest.mark.parametrize("name", IN_USE)
def test_a_part_that_may_be_empty_is_in_use(name):
    fitted = stored(NEWEST / name)["fitted"]
    assert [key for key in IN_USE[name] if not any(map(holds_something, under(key, fitted)))] == []


def test_each_switch_is_also_stored_in_its_rarer_position():
    past, clusters, array, panels, reviewed = (
        stored(NEWEST / name)["fitted"]
        for name in ("past_visits", "clusters", "pn", "panels", "reviewed")
    )
    assert (past["ahead"], past["literal"]) == (False, True)
    assert clusters["clock"] is None
    assert array["schema"]["named"] is False
    assert panels["imputer"]["model"]["n_targets"] == 2
    assert set(under("unticked", reviewed)) == {None, False}
    assert list(under("exhaustive", stored(NEWEST / "loose_relations"))) == [False]
    assert list(load(NEWEST / "rule_out.skeddi").certificate_.index) == ["all", "north", "south"]


def test_what_was_set_after_the_fit_comes_back():
    imputer = load(NEWEST / "settings.skeddi")
    assert imputer.get_metadata_routing().fit.requests == {"sample_weight": "survey"}
    with pytest.warns(UserWarning, match="'n_hidden' changed after fit"):
        filled = imputer.transform(pl.from_pandas(MEASURED))
    assert isinstance(filled, pd.DataFrame)


def test_a_wrapped_estimator_is_still_given_numbers():
    selector = pickle.loads((NEWEST / "wrapped.pickle").read_bytes())
    assert selector.plan_.predictor_weights == [{"estimator": 1}]
    assert selector.estimator_.means_.shape == (2, 5)  # two of the five are the levels of smoker


TWISTER = ["MT19937", ["array", ["<u4", ["list", list(range(624))]]], 624, 0, 0.0]
PCG = {"bit_generator": "PCG64", "state": {"state": 5, "inc": 7}, "has_uint32": 0, "uinteger": 0}
# tag: (a payload as it is stored, its value)
TAGGED = {
    "float": ("-inf", -np.inf),
    "list": ([1, "a"], [1, "a"]),
    "tuple": ([1, "a"], (1, "a")),
    "set": ([1, 2], {1, 2}),
    "dict": ([["tuple", [1, "a"]]], {1: "a"}),
    "series": ([["tuple", ["a", 1.5]]], pd.Series({"a": 1.5})),
    "frame": (
        [["array", ["<f8", ["list", [["list", [1.5]]]]]], ["index", ["a"]], ["index", ["b"]]],
        pd.DataFrame([[1.5]], ["a"], ["b"]),
    ),
    "index": (["a", "b"], pd.Index(["a", "b"])),
    "array": (["<i2", ["list", [1, 2]]], np.array([1, 2], np.int16)),
    "bytes": ("61", b"a"),
    "decimal": ("1.10", Decimal("1.10")),
    "fraction": ([1, 3], Fraction(1, 3)),
    "uuid": ("00000000-0000-0000-0000-000000000001", UUID(int=1)),
    "path": ("cache", Path("cache")),
    "timestamp": (
        ["2024-03-01T09:00:00+01:00", "Europe/Berlin"],
        pd.Timestamp("2024-03-01 09:00", tz="Europe/Berlin"),
    ),
    "datetime": (["2024-03-01T09:00:00", None], dt.datetime(2024, 3, 1, 9)),
    "date": ("2024-03-01", dt.date(2024, 3, 1)),
    "time": ("09:30:00", dt.time(9, 30)),
    "duration": ("1 days 02:00:00", pd.Timedelta(hours=26)),
    "period": ([650, "M"], pd.Period("2024-03")),
    "interval": ([0, 1, "left"], pd.Interval(0, 1, "left")),
}


@pytest.mark.parametrize("tag", sorted(values._CODECS.keys() - {"random_state", "generator"}))
def test_a_tagged_value_is_read_and_written_as_before(tag):
    payload, value = TAGGED[tag]
    assert repr(values.decode([tag, payload])) == repr(value)
    assert values.encode(value) == [tag, payload]


def test_a_stored_random_generator_goes_on_from_its_state():
    twister = values.decode(["random_state", ["tuple", TWISTER]])
    assert twister.get_state()[1].tolist() == list(range(624))
    assert values.decode(["generator", values.encode(PCG)]).bit_generator.state == PCG
