"""Repeated measures: what must not leak, and what every output keeps."""

import json
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skeddi import (
    ImputationDisplay,
    LongitudinalImputer,
    ModelFileError,
    PartialVAEImputer,
    load,
    save,
)
from skeddi._longitudinal import context
from skeddi._training import runs
from tests import golden
from tests.golden import held_out
from tests.helpers import hide_measures, quick_bayesian, quick_imputer, rmse, ward

FULL = ward()
X, NEW = hide_measures(FULL), hide_measures(ward(8, seed=1), 0.4)
MEASURES = ["sex", "height", "kg", "pulse", "fever", "unit"]
same = pd.testing.assert_frame_equal


def quick(direction="both", time="week", **params):
    return LongitudinalImputer(
        quick_imputer(**params), subject="id", time=time, direction=direction
    )


def thorough(time="week", **params):
    rows = PartialVAEImputer(random_state=0, **params)
    return LongitudinalImputer(rows, subject="id", time=time)


@pytest.fixture(scope="module")
def both():
    return quick().fit(X)


@pytest.fixture(scope="module")
def past():
    return quick("past").fit(X)


def outputs(imputer, table):
    tables = imputer.transform(table), *imputer.impute_interval(table), imputer.history(table)
    drawn = imputer.sample(table, random_state=0, shift={"pulse": 3, "height": 1})
    return [*tables, *drawn, pd.DataFrame(imputer.score_samples(table), table.index)]


def test_new_subjects_are_filled_from_their_own_visits(both):
    truth = ward(60, seed=2)
    gappy = hide_measures(truth)
    filled, hidden = both.transform(gappy), gappy["kg"].isna()
    own_mean = gappy.groupby("id")["kg"].transform("mean")
    hidden &= own_mean.notna()
    assert rmse(filled["kg"][hidden], truth["kg"][hidden]) < 0.6 * rmse(
        own_mean[hidden], truth["kg"][hidden]
    )
    assert (filled["unit"] == truth["unit"])[gappy["unit"].isna()].mean() > 0.7
    same(filled.mask(gappy.isna()), gappy, check_dtype=False)
    assert (filled.dtypes == gappy.dtypes).all()
    assert both.column_scores_.loc["kg", "skill"] > 0.95


def test_a_constant_is_copied_or_drawn_once(both):
    assert both.constant_columns_ == ["sex", "height"]
    table = NEW.copy()
    table.loc[table["id"] < "p004", ["sex", "height"]] = None
    tables = [both.transform(table), *both.impute_interval(table)]
    tables += both.sample(table, 3, 0, shift={"height": 2})
    for found in tables:
        assert (found.groupby(table["id"])[["sex", "height"]].nunique() <= 1).all(axis=None)
    assert len({found["height"].iloc[0] for found in tables}) == len(tables)
    with pytest.warns(UserWarning, match=r"'height' never changed.*rows 1\."):
        both.transform(FULL[:2].assign(height=[170.0, 171]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_constants_new_level_is_copied_too(both, past, frame):
    table = frame(FULL[:7].assign(sex=[None, "x", None, None, None, "f", None]))
    with pytest.warns(UserWarning, match="not seen at fit"):
        found = both.transform(table), both.sample(table)[0], past.transform(table)
    assert ["".join(own["sex"]) for own in found[:2]] == ["xxxxxff"] * 2
    assert "".join(found[2]["sex"]) in ("fxxxxff", "mxxxxff")


def test_a_subjects_results_ignore_other_subjects_and_the_order_of_rows(both, monkeypatch):
    table = NEW.set_axis(NEW.index * 3)
    whole = outputs(both, table)
    monkeypatch.setattr(context, "FLOATS_PER_CHUNK", 2000)
    part = table[table["id"].isin(["p002", "p005", "p006"])].sample(frac=1, random_state=0)
    for found, expected in zip(outputs(both, part), whole, strict=True):
        same(found, expected.loc[part.index], rtol=1e-9)


@pytest.fixture(scope="module")
def before(past):
    return outputs(past, NEW)


@settings(max_examples=6)
@given(st.floats(0, 6), st.integers(2, 10_000), st.floats(0, 1))
def test_with_direction_past_later_visits_change_nothing(past, before, week, seed, rate):
    later = hide_measures(ward(8, seed=seed), rate, seed).sample(frac=0.8, random_state=seed)
    early = NEW[NEW["week"] <= week]
    table = pd.concat([later[later["week"] > week].rename(lambda row: row + 1000), early])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*never changed")
        after = outputs(past, table)
    for found, expected in zip(after, before, strict=True):
        same(found.loc[early.index], expected.loc[early.index], rtol=1e-9)


def test_later_visits_count_only_with_direction_both(both, past):
    table = FULL[:3].assign(kg=[70, np.nan, 72], sex=[None, None, "f"])
    other = table.assign(kg=[70, np.nan, 76], sex=[None, None, "m"])
    same(past.transform(table)[:2], past.transform(other)[:2])
    assert both.transform(other)["kg"][1] > both.transform(table)["kg"][1] + 0.5
    assert list(both.transform(other)["sex"]) == ["m"] * 3


def test_history_holds_only_earlier_visits(both):
    table = FULL[:4].assign(week=[0, 1, 3, 7], kg=[70, 71, np.nan, 99], unit=[None, "B", "C", None])
    found = both.history(table[::-1])[::-1]
    np.testing.assert_array_equal(found["last_kg"], [np.nan, 70, 71, 71])
    np.testing.assert_array_equal(found["time_since_kg"], [np.nan, 1, 2, 6])
    assert found["last_unit"].fillna("").tolist() == ["", "", "B", "C"]
    assert found.iloc[0].isna().all()
    assert 71 < found["expected_kg"][2] < found["expected_kg"][3] < 85
    assert not {"time_since_sex", "expected_unit", "last_week", "last_id"} & set(found)


@pytest.mark.filterwarnings("ignore:.*never changed")
@pytest.mark.parametrize("visit", [0, 2])
def test_history_ignores_the_visit_itself_and_later_ones(both, visit):
    rank, other = NEW.groupby("id").cumcount(), NEW.copy()
    other.loc[rank >= visit, MEASURES] = X[MEASURES]
    same(both.history(other)[rank <= visit], both.history(NEW)[rank <= visit])


@pytest.mark.parametrize("method", ["fit", "transform", "sample", "impute_interval", "history"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"id": ["a", None, "a", " "]},
            r"'id', is missing in 2 .*\n  row 1 \(index 'x'\).*\n  row 3",
        ),
        ({"week": [0, 1, np.nan, 3]}, r"'week', is missing in 1 .*\n  row 2 .*id=p000, week=nan"),
        ({"week": [4, 1, 2, 4]}, r"2 rows share.*\n  row 0 .*week=4\n  row 3 .*week=4\nMerge"),
    ],
)
def test_a_row_that_has_no_place_is_shown(both, method, change, message):
    with pytest.raises(ValueError, match=message):
        getattr(quick() if method == "fit" else both, method)(
            X[:4].assign(**change).set_axis(list("wxyz"))
        )


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"subject": "ID"}, ValueError, "subject names 'ID'.*Did you mean 'id'"),
        ({"subject": ["id", "sex"]}, TypeError, "one column"),
        ({"time": "id"}, ValueError, "both name"),
        ({"time": "unit"}, ValueError, "have no order"),
        ({"direction": "future"}, ValueError, "direction must be"),
        ({"direction": "past", "time": None}, ValueError, "needs time"),
        ({"imputer": Ridge()}, TypeError, "imputer must be"),
        ({"imputer__n_networks": 0}, ValueError, "n_networks"),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=message):
        quick().set_params(**params).fit(X)


@pytest.mark.parametrize("method", ["transform", "sample", "history", "score", "encode"])
def test_not_fitted(method):
    with pytest.raises(NotFittedError):
        getattr(quick(), method)(X)


def test_polars_and_set_output(both):
    table = pl.from_pandas(NEW)
    filled = both.transform(table)
    assert filled.schema == table.schema
    np.testing.assert_allclose(filled["kg"], both.transform(NEW)["kg"])
    np.testing.assert_allclose(both.history(table)["last_kg"], both.history(NEW)["last_kg"])
    assert both.history(table[:1]).schema == both.history(table).schema
    framed = pickle.loads(pickle.dumps(both)).set_output(transform="pandas")
    np.testing.assert_allclose(framed.transform(table).loc[:, "kg"], filled["kg"])


def test_an_array_with_codes_and_parameters_by_position():
    array = np.c_[FULL["id"].str[1:].astype(int) - 9, FULL["week"], X["kg"].fillna(-9)]
    rows = quick_imputer(missing_values=-9, max_value=[None, None, 80], add_indicator=True)
    imputer = LongitudinalImputer(rows.set_params(categorical_features=[0]), subject=0, time=1)
    filled, hidden = imputer.fit_transform(array), X["kg"].isna()
    np.testing.assert_array_equal(filled[:, :2], array[:, :2])
    assert 30 < filled[hidden, 2].min() < 79 < filled[hidden, 2].max() <= 80
    assert list(imputer.get_feature_names_out()) == ["x0", "x1", "x2", "missingindicator_x2"]
    np.testing.assert_array_equal(filled[:, 3], hidden)
    assert imputer.history(array).shape == (len(array), 3)
    drawn = imputer.sample(array, random_state=0)[0][hidden & (FULL["kg"] < 81), 2]
    assert drawn.max() < 80  # truncated, and not gathered at the bound


@pytest.mark.slow
def test_dates_are_times_too():
    table = X[["id", "week", "kg"]]
    dated = table.assign(week=pd.Timestamp("2024-01-01") + pd.to_timedelta(table["week"], "W"))
    imputer, numeric = quick().fit(dated), quick().fit(table)
    assert rmse(imputer.transform(dated)["kg"], numeric.transform(table)["kg"]) < 0.1
    np.testing.assert_allclose(
        imputer.history(dated)["time_since_kg"],
        7 * numeric.history(table)["time_since_kg"],
        atol=1e-6,
    )


def test_clusters_without_a_time_shrink_towards_everyone():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(1200) // 4})
    table["y"] = rng.normal(size=300).repeat(4) + rng.normal(size=1200)
    imputer = quick(time=None, max_iter=4).fit(table)
    new = pd.DataFrame({"id": [1, 1, 2, 2, 2, 2, 3], "y": [2, None, 2, None, 2, 2, None]})
    np.testing.assert_allclose(imputer.transform(new)["y"][[1, 3, 6]], [1, 1.5, 0], atol=0.25)
    with pytest.raises(ValueError, match="history needs time"):
        imputer.history(new)


@pytest.mark.parametrize(
    "gappy", [X, FULL.assign(kg=FULL["kg"].mask(FULL.index % 3 == 0)).groupby("id").head(4)]
)
def test_without_a_time_the_order_of_a_clusters_rows_does_not_matter(gappy):
    imputer = quick(time=None).fit(gappy)
    same(imputer.transform(gappy[::-1])[::-1], imputer.transform(gappy), atol=1e-4)


def test_the_row_imputers_rules_hold():
    table = FULL.assign(
        load=FULL["kg"] + FULL["pulse"], cap=FULL["kg"] + np.arange(len(FULL)) % 7 / 9
    )
    table = hide_measures(table.assign(births=(FULL["height"] % 3).where(FULL["sex"] == "f")))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        imputer = quick(applies_if={"births": {"sex": ["f"]}}, max_value={"kg": "cap"}).fit(table)
    assert imputer.relations_ == ["load = kg + pulse"]
    for found in (imputer.transform(table), *imputer.sample(table, 1, 0, shift={"kg": 1})):
        np.testing.assert_allclose(found["load"], found["kg"] + found["pulse"], atol=1e-3)
        assert (found["kg"] <= found["cap"]).all()
        assert (found["births"].notna() == (found["sex"] == "f")).all()
        assert (found.groupby("id")[["sex", "births"]].nunique() <= 1).all(axis=None)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column")
def test_a_subject_may_lie_beyond_the_range_of_a_product():
    table = ward(80)[["id", "week", "kg", "pulse"]]
    imputer = quick().fit(table.assign(work=table["kg"] * table["pulse"]))
    assert len(imputer.relations_) == 1
    new = table[:3].assign(kg=[200, None, 202], pulse=[70, None, 70], work=[14_000, None, 14_140])
    assert imputer.transform(new)["kg"][1] > 180


@pytest.mark.slow
def test_a_relation_must_hold_across_subjects():
    table = ward(100)[["id", "week", "sex", "height", "unit"]]
    table["bed"] = np.array(list("abcdefgh"))[(table["height"] * 1000).astype(int) % 8]
    table["wing"] = table["unit"].map({"A": "east", "B": "east", "C": "west"})
    assert quick().fit(table).relations_ == ["unit fixes wing"]


def test_a_shift_moves_each_drawn_value_once(both):
    plain, moved = (both.sample(NEW, 1, 0, shift=shift)[0] for shift in (None, {"kg": 5}))
    np.testing.assert_allclose(moved["kg"] - plain["kg"], 5 * NEW["kg"].isna(), atol=1e-9)
    tilted = both.sample(NEW, 1, 0, shift={"unit": {"C": 30}})[0]
    assert set(tilted["unit"][NEW["unit"].isna()]) == {"C"}


def test_folds_hold_out_whole_subjects_and_rows_of_weight_zero_are_left_out(monkeypatch):
    started, start = [], runs.start
    monkeypatch.setattr(runs, "start", lambda *a: started.append(start(*a)) or started[-1])
    table = FULL[["id", "week", "height", "kg"]]
    weights = (np.arange(len(table)) // 5 % 3).astype(float)
    weighted = quick().fit(table, sample_weight=weights)
    assert len(started) == 2
    for rows in (run.rows for run in started):
        subject, held_out = rows.values[:, 1].numpy(), rows.held_out.numpy()
        assert all(own.any() and not {*subject[own]} & {*subject[~own]} for own in held_out)
    kept = quick().fit(table[weights > 0], sample_weight=weights[weights > 0])
    same(weighted.transform(X[table.columns]), kept.transform(X[table.columns]))


@pytest.mark.slow
def test_weights_choose_whose_trend_is_learnt():
    table = ward(120)[["id", "week", "kg"]]
    falls = table.index < 300
    table["kg"] -= 2 * table["week"] * falls
    new = pd.DataFrame({"id": 0, "week": [0, 4], "kg": [70, None]})
    for heavy, expected in ((falls, 66), (~falls, 74)):
        imputer = quick(max_iter=4).fit(table, sample_weight=np.where(heavy, 20, 1))
        assert imputer.transform(new)["kg"][1] == pytest.approx(expected, abs=1)


def test_storing(past, before, tmp_path):
    save(past, tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(past))):
        same(copy.transform(NEW), before[0])
        same(copy.column_scores_, past.column_scores_)
    assert b"p001" not in pickle.dumps(past)
    state = past.__getstate__()
    state["fitted"]["processes"][0]["kernel"]["noise"] *= -1
    with pytest.raises(ModelFileError, match="a process"):
        clone(past).__setstate__(state)


def test_a_model_of_format_2_keeps_its_processes_and_learns_on(tmp_path):
    path = golden.FOLDER / "format2" / "longitudinal.skeddi"
    imputer = load(path)
    recorded = np.load(path.with_name("held_out.npz"))["longitudinal"]
    assert abs(held_out.results("longitudinal", imputer)[0] - recorded).mean() < 0.002
    forecasts = json.loads(path.with_suffix(".json").read_text())["numbers"][-2:]
    np.testing.assert_allclose(imputer.history(golden.VISITS)["expected_kg"][1:3], forecasts)
    save(imputer.partial_fit(X), tmp_path / "model")
    same(load(tmp_path / "model").transform(NEW), imputer.transform(NEW))


def test_a_changed_parameter_warns(both):
    with pytest.warns(UserWarning, match="'direction' changed after fit"):
        pickle.loads(pickle.dumps(both)).set_params(direction="past").transform(NEW)


def test_an_odd_visit_has_the_lowest_score(both):
    table = FULL[:5].copy()
    table.loc[2, "kg"] += 10
    assert both.score_samples(table).argmin() == 2
    assert both.score(table) < both.score(FULL[:5])
    assert both.encode(NEW).shape == (len(NEW), 10)


def test_an_id_that_never_repeats_warns():
    with pytest.warns(UserWarning, match="subject='id' is in one row only"):
        quick().fit(FULL[["id", "week", "kg"]].assign(id=FULL.index))


@pytest.mark.slow
def test_the_display_shows_the_skill_with_other_visits(both):
    display = ImputationDisplay.from_estimator(both, X, columns=["kg"], n_draws=1)
    titles = [ax.get_title() for ax in display.figure_.axes]
    assert any(f"skill {both.column_scores_.loc['kg', 'skill']:.2f}" in title for title in titles)


@pytest.mark.slow
def test_a_pipeline_under_group_k_fold():
    drop = make_column_transformer(("drop", ["id"]), remainder="passthrough")
    pipeline, table = make_pipeline(quick(), drop, Ridge()), X[["id", "week", "kg"]]
    scores = cross_val_score(pipeline, table, FULL["kg"], groups=X["id"], cv=GroupKFold(3))
    assert scores.min() > 0.9


@pytest.mark.slow
def test_chunks_the_bayesian_imputer_and_workers():
    imputer = LongitudinalImputer(quick_bayesian(), subject="id", time="week")
    first = imputer.partial_fit(X).transform(NEW)
    second = imputer.partial_fit(hide_measures(ward(seed=3))).transform(NEW)
    assert 0 < rmse(first["kg"], second["kg"]) < 2
    alone = imputer.sample(NEW, 2, 0)
    for found, expected in zip(
        imputer.set_params(imputer__n_jobs=2).sample(NEW, 2, 0), alone, strict=True
    ):
        same(found, expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Column", "ignore:Each value of subject")
@pytest.mark.parametrize("direction", ["both", "past"])
@pytest.mark.parametrize(
    "table",
    [
        X.drop_duplicates("id"),
        X.assign(id="only", week=np.arange(len(X))),
        X[:7],
        X[["id", "week"]],
        X[["id", "week", "unit"]],
        X.assign(kg=np.nan, pulse=60.0),
        X.assign(week=pd.Categorical.from_codes(X.groupby("id").cumcount(), list("edcba"), True)),
        X.assign(seen=pd.to_datetime(X["kg"], unit="D"), pulse=X["pulse"].round().astype("Int64")),
    ],
    ids=["one visit", "one subject", "tiny", "keys", "category", "empty", "named times", "dtypes"],
)
def test_odd_tables_are_filled(table, direction):
    imputer = pickle.loads(pickle.dumps(quick(direction).fit(table)))
    for found in (imputer.transform(table), *imputer.sample(table, 1, 0)):
        assert (found.notna() == table.notna().any()).all(axis=None)  # an empty column stays so
        assert (found.dtypes == table.dtypes).all()
    assert np.isfinite(imputer.score(table))
    assert len(imputer.history(table)) == len(imputer.impute_interval(table)[0]) == len(table)


@pytest.mark.slow
def test_draws_keep_the_correlation_over_time_and_intervals_cover():
    rng, n = np.random.default_rng(0), 600
    y = rng.normal(size=(n, 8))
    for k in range(1, 8):
        y[:, k] = 0.8 * y[:, k - 1] + 0.6 * y[:, k]
    truth = pd.DataFrame(
        {"id": np.arange(8 * n) // 8, "week": np.arange(8 * n) % 8, "y": y.ravel()}
    )
    truth["high"] = np.where(truth["y"] > 0, "yes", "no")[
        rng.permutation(n).repeat(8) * 8 + truth["week"]
    ]
    imputer = thorough().fit(hide_measures(truth[: 4 * n]))
    new = truth[4 * n :].copy()
    new.loc[new["week"] > 2, ["y", "high"]] = None
    lower, upper = (end["y"].to_numpy().reshape(-1, 8) for end in imputer.impute_interval(new))
    assert 0.86 < ((lower < y[n // 2 :]) & (y[n // 2 :] < upper))[:, 3:].mean() < 0.94
    drawn = pd.concat(imputer.sample(new, 5, 0))
    correlation = np.corrcoef(drawn["y"].to_numpy().reshape(-1, 8).T)
    np.testing.assert_allclose(correlation[5, 2:], 0.8 ** abs(np.arange(-3, 3)), atol=0.08)
    switches = [(t["high"] != t["high"].shift())[t["week"] > 3].mean() for t in (drawn, truth)]
    assert switches[0] == pytest.approx(switches[1], abs=0.05)


@pytest.mark.slow
def test_the_rows_other_columns_count_with_and_without_other_visits():
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"id": np.arange(1500) // 5, "week": np.arange(1500) % 5})
    truth["a"] = rng.normal(size=300).repeat(5) + rng.normal(size=1500)
    truth["b"] = truth["a"] + rng.normal(size=300).repeat(5) + rng.normal(0, 0.2, 1500)
    imputer, new = thorough().fit(hide_measures(truth[:1000])), truth[1000:]
    last = new["week"] == 4
    filled = imputer.transform(gappy := new.assign(b=new["b"].mask(last)))
    assert rmse(filled["b"][last], new["b"][last]) < 0.35  # the best is 0.22; other visits give 1.1
    assert rmse(imputer.transform(gappy[last])["b"], new["b"][last]) < 1.15  # the best is 1.02


def test_an_unknown_arm_is_read_from_the_slope():
    rng = np.random.default_rng(0)
    arm, week = np.arange(120).repeat(4) % 2, np.tile(np.arange(4), 120)
    y = rng.normal(50, 10, 120).repeat(4) + 3 * arm * week + rng.normal(size=480)
    whole = pd.DataFrame(
        {"id": np.arange(480) // 4, "week": week, "arm": np.array(["a", "b"])[arm], "y": y}
    )
    table = whole.assign(arm=whole["arm"].where(whole["id"] >= 40))
    imputer = quick().fit(table)
    for filled in (imputer.transform(table), *imputer.sample(table, random_state=0)):
        assert (filled["arm"] == whole["arm"])[:160].mean() > 0.9
        assert (filled.groupby("id")["arm"].nunique() == 1).all()


def test_a_rounded_formula_does_not_make_a_constant_vary():
    whole = ward(60)[["id", "week", "height", "kg"]].round({"height": 0, "kg": 1})
    whole["bmi"] = (1e4 * whole["kg"] / whole["height"] ** 2).round(1)
    imputer = quick().fit(whole)
    assert imputer.relations_
    later = whole.groupby("id").cumcount() > 0
    same(
        imputer.transform(
            whole.assign(height=whole["height"].where(later | ~whole["id"].duplicated(keep=False)))
        ),
        whole,
    )
    assert (
        imputer.transform(whole.assign(height=np.nan)).groupby("id")["height"].nunique() == 1
    ).all()


@pytest.mark.parametrize("direction", ["both", "past"])
def test_a_constant_is_bounded_by_each_visit(direction):
    table = FULL[["id", "week", "kg"]].assign(peak=FULL.groupby("id")["kg"].transform("max") + 0.1)
    imputer, asked = (
        quick(direction, min_value={"peak": "kg"}).fit(table),
        table.assign(peak=np.nan),
    )
    for filled in (
        imputer.transform(asked),
        *imputer.sample(asked),
        *imputer.impute_interval(asked),
    ):
        assert (filled["peak"] >= table["kg"]).all()
        assert direction == "past" or (filled["peak"].groupby(table["id"]).nunique() == 1).all()


def test_what_only_looks_constant_is_not_copied_and_a_slip_is_pointed_out():
    table = ward(60)[["id", "week", "height", "kg"]].reset_index(drop=True)
    table["outcome"] = table["kg"].where(~table["id"].duplicated(keep="last"))
    table.loc[2:4, "height"] += 1  # it lasts, so it may be real
    with pytest.warns(UserWarning, match="'height' changes only within the subject 'p000'"):
        imputer = quick(max_iter=1).fit(table.assign(site="Oslo"))
    assert imputer.constant_columns_ == []
    new = table[table["id"] == table["id"].mode()[0]][:3].assign(site=["Bergen", None, None])
    with pytest.warns(UserWarning, match="not seen at fit"):
        assert set(imputer.transform(new)["site"]) == {"Bergen"}
