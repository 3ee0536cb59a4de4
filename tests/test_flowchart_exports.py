"""What an export gives away, and the JSON of earlier releases."""

import json
import pickle
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import skeddi
from skeddi import Flowchart
from skeddi._flowchart.thresholds import round_thresholds
from skeddi._table.columns import Column
from tests.agreement import interviewed
from tests.golden import FOLDER, ROWS
from tests.helpers import clinic, hide, quick_imputer, quick_selector

X, Y = clinic(320)
X = hide(X, 0.1).assign(
    person=[f"Patient {k // 4}" for k in range(320)],
    site=["Northgate", "Southgate"] * 160,
    income=np.random.default_rng(0).uniform(10_000, 98_000, 320).round(2),
    batch=4711.25,
    tube=["Lavender", "Lavender", "Crimson", "Crimson"] * 80,
)
DEAR = dict.fromkeys(["person", "income", "batch", "age", "smoker", "ward", "fever"], 9)
EXTREMES = [
    f"{end:.6f}"[:6] for c in ("income", "sodium", "lactate") for end in X[c].agg(["min", "max"])
]
SECRETS = ["Patient", "Northgate", "4711", *EXTREMES]


@pytest.fixture(scope="module")
def chart():
    imputer = quick_imputer(categorical_features=["person"], missing_values={"income": -777})
    selector = quick_selector(
        imputer=imputer,
        feature_groups={"blood": ["sodium", "lactate", "tube"]},
        known_features=["site"],
        costs=DEAR | {"blood": 1, "pain": 1, "site": 0},
        budget=2,
    )
    return Flowchart(FrozenEstimator(selector.fit(X, Y)), max_leaves=4).fit(X, Y)


def test_the_json_page_and_form_hold_only_what_is_asked(chart, tmp_path):
    chart.to_html(tmp_path / "page.html")
    chart.to_xlsform(tmp_path / "form.xlsx")
    cells = [list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "form.xlsx")]
    for text in (chart.to_json(), (tmp_path / "page.html").read_text("utf-8"), str(cells)):
        assert "lactate" in text
        assert not [s for s in [*SECRETS, "-777"] if re.search(rf"(?<![\d.]){re.escape(s)}", text)]
    assert "Lavender" in chart.to_json()  # it is bought with its group


def test_a_stored_flowchart_leaves_out_what_its_frozen_selector_learnt(chart, tmp_path):
    skeddi.save(chart, tmp_path / "chart")
    with zipfile.ZipFile(tmp_path / "chart") as archive:
        assert archive.namelist() == ["model.json"]
        saved = archive.read("model.json")
    for stored in (saved, pickle.dumps(chart)):
        assert b"Patient" not in stored and b"Northgate" not in stored
    loaded = skeddi.load(tmp_path / "chart")
    assert loaded.selector.budget == 2 and not hasattr(loaded.selector, "classes_")
    assert loaded.fit(X, Y).to_json() == chart.to_json()
    for frozen in (chart.selector, pickle.loads(pickle.dumps(clone(chart))).selector):
        assert frozen.classes_.tolist() == ["ill", "well"]


def test_a_copy_without_the_unasked_columns_asks_and_charges_alike(chart):
    copy = Flowchart.from_json(chart.to_json())
    found, expected = copy.acquire(X), chart.acquire(X)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.X_known["person"].isna().all() and found.X_known["site"].notna().all()
    assert copy.column_kinds_ == chart.selector.column_kinds_
    for i in range(10):
        interview, _ = interviewed(copy, X.iloc[i], ["site"])
        assert interview.cost == found.cost[i]
        np.testing.assert_array_equal(interview.predict_proba(), chart.predict_proba(X)[i])
    volunteered = copy.interview({"person": "Patient 3", "site": "Northgate"})
    assert (volunteered.cost, volunteered.ask().name) == (9, copy.interview().ask().name)


def test_no_threshold_brackets_the_least_or_greatest_value():
    values = np.r_[18, 19, np.repeat([30, 40, 50], 5), 96, 97].astype(float)
    assert round_thresholds(Column("age", "integer"), values, 36).tolist() == [30, 40]


@pytest.mark.slow
def test_no_interval_ends_at_a_rows_own_outcome():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 1))
    y = 30_000 * np.exp(x[:, 0] + 0.1 * rng.normal(size=120))
    for outcomes in (y, (y / 1000).round()):
        chart = Flowchart(quick_selector(task="regression"), max_leaves=12).fit(x, outcomes)
        nodes = json.loads(chart.to_json())["nodes"]
        ends = [node[end] for node in nodes for end in ("lower", "upper")]
        assert not np.isin(ends, y).any() and outcomes.max() not in ends


@pytest.mark.parametrize("name", ["classes", "number"])
def test_version_1_gives_its_recorded_outputs_and_is_written_without_unasked_columns(name):
    text = (FOLDER / "flowchart1" / f"{name}.json").read_text()
    expected = json.loads((FOLDER / "flowchart1" / f"{name}.outputs.json").read_text())
    old = Flowchart.from_json(text)
    for chart in (old, Flowchart.from_json(old.to_json())):
        found = chart.acquire(ROWS)
        estimates = chart.predict_proba(ROWS) if name == "classes" else chart.predict_interval(ROWS)
        assert chart.predict(ROWS).tolist() == expected["predict"]
        assert np.asarray(estimates).tolist() == expected["estimates"]
        for field in ("order", "cost", "mask"):
            assert getattr(found, field).tolist() == expected[field]
    before, after = json.loads(text), json.loads(old.to_json())
    assert (before["version"], after["version"]) == (1, 2)
    for was, now in zip(before["columns"], after["columns"], strict=True):
        if now["name"] in ("sodium", "lactate"):
            ends = [now["plausible"][0], was["range"][0], *now["range"], was["range"][1]]
            assert (np.diff([*ends, now["plausible"][1]]) > 0).all()
        elif now["name"] != "pain":
            assert not (now["levels"] or now["reading"] or "range" in now)
