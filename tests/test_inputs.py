"""Real tables go through all three estimators as they are, and bad ones are refused by name."""

import datetime as dt
import uuid
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal as assert_polars_equal
from scipy import sparse

from skeddi import load, save
from tests.helpers import (
    clinic,
    correlated,
    hide,
    quick_bayesian,
    quick_imputer,
    quick_selector,
    slowly,
)

MAKERS = [quick_imputer, slowly(quick_bayesian), slowly(quick_selector)]
ALL = pytest.mark.parametrize("make", MAKERS)
pytestmark = pytest.mark.filterwarnings("error")


def fit(make, X, **params):
    """`params` are the imputer's."""
    estimator = make(imputer=quick_imputer(**params)) if make is quick_selector else make(**params)
    return estimator.fit(X, np.arange(len(X)) % 2)


def stamps(*texts, **options):
    return [pd.Timestamp(text, **options) for text in texts]


DAYS = stamps("2024-01-01", "2024-01-03")
BERLIN = stamps("2024-01-01", "2024-01-03", tz="Europe/Berlin")
# name: (two values, dtype). Each column repeats its two values, so a gap has one right answer.
PANDAS = {
    "str": (["a", "b"], "str"),
    "string": (["a", "b"], "string"),
    "object text": (["a", "b"], object),
    "arrow text": (["a", "b"], "string[pyarrow]"),
    "arrow string": (["a", "b"], pd.ArrowDtype(pa.string())),
    "arrow dictionary": (["a", "b"], pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))),
    "category": (["a", "b"], "category"),
    "ordered": (["low", "high"], pd.CategoricalDtype(["low", "mid", "high"], ordered=True)),
    "numeric category": ([10, 20], pd.CategoricalDtype([10, 20])),
    "cut": ([pd.Interval(0, 1), pd.Interval(1, 2)], "category"),
    "boolean": ([True, False], "boolean"),
    "object boolean": ([True, False], object),
    "arrow boolean": ([True, False], "bool[pyarrow]"),
    "Int8": ([3, 4], "Int8"),
    "UInt64": ([3, 4], "UInt64"),
    "arrow integer": ([3, 4], "int32[pyarrow]"),
    "object integer": ([3, 4], object),
    "decimal": ([Decimal("1.1"), Decimal("1.2")], object),
    "arrow decimal": ([Decimal("1.1"), Decimal("1.2")], pd.ArrowDtype(pa.decimal128(4, 1))),
    "datetime": (DAYS, "datetime64[ns]"),
    "seconds": (DAYS, "datetime64[s]"),
    "zoned": (
        stamps("2024-01-01", "2024-01-01 00:01", tz="Asia/Tokyo"),
        "datetime64[us, Asia/Tokyo]",
    ),
    "arrow timestamp": (DAYS, "timestamp[ms][pyarrow]"),
    "arrow zoned": (stamps("2024-01-01", "2024-01-02", tz="UTC"), "timestamp[us, tz=UTC][pyarrow]"),
    "object datetime": ([day.to_pydatetime() for day in DAYS], object),
    "date": ([day.date() for day in DAYS], object),
    "arrow date": ([day.date() for day in DAYS], "date32[pyarrow]"),
    "time": ([dt.time(9, 30), dt.time(9, 31)], object),
    "duration": ([pd.Timedelta(days=1), pd.Timedelta(days=2)], "timedelta64[ns]"),
    "object duration": ([dt.timedelta(days=1), dt.timedelta(days=2)], object),
    "period": ([pd.Period("2024-01"), pd.Period("2024-02")], "period[M]"),
    "bytes": ([b"a", b"b"], object),
    "uuid": ([uuid.UUID(int=1), uuid.UUID(int=2)], object),
}
POLARS = {
    "text": (["a", "b"], pl.String),
    "categorical": (["a", "b"], pl.Categorical),
    "enum": (["b", "a"], pl.Enum(["b", "c", "a"])),
    "boolean": ([True, False], pl.Boolean),
    "int8": ([3, 4], pl.Int8),
    "uint64": ([3, 4], pl.UInt64),
    "decimal": ([Decimal("1.1"), Decimal("1.2")], pl.Decimal(4, 1)),
    "date": ([day.date() for day in DAYS], pl.Date),
    "datetime": ([day.to_pydatetime() for day in DAYS], pl.Datetime("ms")),
    "zoned": (
        [dt.datetime(2024, 1, d, tzinfo=dt.UTC) for d in (1, 2)],
        pl.Datetime("us", "Asia/Tokyo"),
    ),
    "time": ([dt.time(9, 30), dt.time(9, 31)], pl.Time),
    "duration": ([dt.timedelta(days=1), dt.timedelta(days=2)], pl.Duration("ns")),
    "binary": ([b"a", b"b"], pl.Binary),
}
FLOATS = {
    "pandas": ["float64", "float32", "Float64", "double[pyarrow]"],
    "polars": [pl.Float32, pl.Float64],
}


def frame_of(library, columns, picks):
    """`picks` is (rows, columns): which of its values each cell has, or -1 for a gap."""
    cells = {
        name: ([None if k < 0 else values[k] for k in picks[:, j]], dtype)
        for j, (name, (values, dtype)) in enumerate(columns.items())
    }
    if library == "polars":
        return pl.DataFrame([pl.Series(name, c, dtype) for name, (c, dtype) in cells.items()])
    return pd.DataFrame({name: pd.Series(c, dtype=dtype) for name, (c, dtype) in cells.items()})


@ALL
@pytest.mark.parametrize(("library", "columns"), [("pandas", PANDAS), ("polars", POLARS)])
def test_every_dtype_is_imputed_in_its_own_dtype(make, library, columns, tmp_path):
    picks = np.tile(np.arange(120)[:, None] % 2, len(columns))
    gapped = np.where(np.random.default_rng(0).random(picks.shape) < 0.15, -1, picks)
    X, truth = frame_of(library, columns, gapped), frame_of(library, columns, picks)
    estimator = fit(make, X, max_iter=5)
    save(estimator, tmp_path / "model")
    same = assert_polars_equal if library == "polars" else pd.testing.assert_frame_equal
    same(estimator.transform(X), truth)
    same(load(tmp_path / "model").transform(X), truth)
    same(X, frame_of(library, columns, gapped))
    if make is quick_selector:
        blanked = estimator.set_params(budget=2, unacquired="nan").transform(X)
        assert np.array_equal(estimator._read(blanked)[2], ~estimator.acquire(X).mask)
        assert len(estimator.acquire(X).to_frame()) == 2 * len(X)


@pytest.mark.parametrize(("library", "columns"), [("pandas", PANDAS), ("polars", POLARS)])
def test_an_empty_column_of_any_dtype_stays_blank_in_that_dtype(library, columns):
    picks = np.full((4, len(columns)), -1)
    picks[:, 0] = 0
    X = frame_of(library, columns, picks)
    with pytest.warns(UserWarning, match="has no value"):
        result = fit(quick_imputer, X, max_iter=1).transform(X)
    assert list(map(str, result.dtypes)) == list(map(str, X.dtypes))
    assert all(pd.isna(result[name][0]) for name in [*columns][1:])


@st.composite
def mixed_frames(draw):
    library = draw(st.sampled_from(["pandas", "polars"]))
    numbers = st.lists(st.floats(width=32, allow_nan=False), min_size=2, max_size=2)
    floats = st.tuples(numbers, st.sampled_from(FLOATS[library]))
    texts = st.tuples(
        st.lists(st.text(max_size=3), min_size=2, max_size=2),
        st.just(object if library == "pandas" else pl.String),
    )
    others = st.sampled_from(list((PANDAS if library == "pandas" else POLARS).values()))
    columns = draw(st.lists(st.one_of(floats, texts, others, others), min_size=1, max_size=5))
    row = st.lists(st.sampled_from([0, 1, -1]), min_size=len(columns), max_size=len(columns))
    picks = np.array(draw(st.lists(row, min_size=2, max_size=10)))
    frame = frame_of(library, {f"c{j}": column for j, column in enumerate(columns)}, picks)
    if library == "pandas":
        frame.index = draw(st.lists(st.integers(0, 3), min_size=len(frame), max_size=len(frame)))
    return frame, picks < 0


@ALL
@given(case=mixed_frames())
@pytest.mark.slow
def test_a_mixed_frame_comes_back_whole_or_the_error_names_a_column(make, case):
    X, gaps = case
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column 'c")
        try:
            estimator = fit(make, X, max_iter=1, as_is=True)
        except ValueError as error:
            assert any(repr(name) in str(error) for name in X.columns)
            return
    result = estimator.transform(X)
    assert (type(result), result.shape, list(result.columns)) == (type(X), X.shape, list(X.columns))
    assert getattr(result, "index", pd.Index([])).equals(getattr(X, "index", pd.Index([])))
    for j, (name, kind) in enumerate(estimator.column_kinds_.items()):
        cells = list(zip(X[name].to_list(), result[name].to_list(), gaps[:, j], strict=True))
        assert all(before == after for before, after, gap in cells if not gap)
        assert result[name].dtype == X[name].dtype
        assert all(pd.isna(after) == (kind == "empty") for _, after, _ in cells)


@ALL
def test_arrays_lists_and_every_spelling_of_a_gap(make):
    rows = [["cat", 4, True], ["dog", 5, False]] * 40
    estimator = fit(make, rows, max_iter=5)
    gapped = [[None, 4, True], ["dog", pd.NA, False], ["cat", 4, np.nan], [pd.NaT, 5, False]]
    for X in (gapped, np.array(gapped, dtype=object)):
        assert estimator.transform(X).tolist() == rows[:4]

    numbers = np.array([[1, 7], [2, 8]] * 40)
    masked = np.ma.masked_array(numbers, np.eye(80, 2), copy=True)
    masked.data[0, 0] = 99
    result = fit(make, masked, max_iter=5).transform(masked)
    assert (type(result), result.dtype, result.tolist()) == (np.ndarray, int, numbers.tolist())

    text = np.array([["a", "x"], ["bbb", "y"]] * 40)
    masked = np.ma.masked_array(text[:2], [[0, 1], [1, 0]], dtype="U1")
    assert fit(make, text, max_iter=5).transform(masked).tolist() == text[:2].tolist()


@ALL
def test_nan_and_null_are_both_gaps_in_polars_and_arrow(make):
    X = pl.DataFrame({"a": [1.0, 2.0, None, np.nan] * 5, "b": [1, None, 3, 4] * 5})
    estimator = fit(make, X, as_is="a")
    result = estimator.transform(X)
    assert result["a"].is_between(1, 2).sum() == 20
    assert_polars_equal(pl.from_arrow(estimator.transform(X.to_arrow())), result)


@ALL
@pytest.mark.parametrize(
    "names", [[30, 10, 20], ["region", 2023, 2024], [("a", 1), ("a", 2), ("b", 1)]]
)
def test_indexes_and_names_are_kept(make, names):
    index = pd.MultiIndex.from_arrays([np.arange(60)[::-1] // 2, ["x"] * 60], names=["id", "arm"])
    values = hide(correlated(60, 3))
    X = pd.DataFrame(values, index, pd.Index(names))
    expected = pd.DataFrame(fit(make, values).transform(values), index, X.columns)
    pd.testing.assert_frame_equal(fit(make, X).transform(X), expected)
    with pytest.raises(ValueError, match="same order"):
        fit(make, X).transform(X.iloc[:, ::-1])


@ALL
@pytest.mark.parametrize("library", [pd, pl])
def test_one_row_from_a_dict_is_read_by_the_fitted_schema(make, library):
    X = clinic(100)[0].assign(seen=pd.date_range("2024", periods=100))
    estimator, batch = fit(make, X), hide(X, 0.5)[:12]
    expected = estimator.transform(batch)
    for i in range(12):
        record = {k: None if pd.isna(v) else v for k, v in batch.iloc[i].items()}
        result = estimator.transform(library.DataFrame([record]))
        for name in X:
            value = expected[name][i]
            assert result[name][0] == (pytest.approx(value) if isinstance(value, float) else value)


@ALL
def test_categories_are_matched_by_value(make):
    """The size fixes the selector's label, since one that cannot be learnt ends training early."""
    sizes = pd.Categorical(list("SMLM") * 40, list("SML"), True)
    X = pd.DataFrame({"size": sizes, "cm": sizes.codes + 1.0})
    estimator = fit(make, X, max_iter=14, batch_size=128, n_hidden=48)
    later = pd.DataFrame(
        {"size": pd.Categorical(["L", "S", None], ["L", "S"]), "cm": [None, None, 2]}
    )
    result = estimator.transform(later)
    assert result["size"].tolist() == ["L", "S", "M"]
    np.testing.assert_allclose(result["cm"], [3, 1, 2], atol=0.1)
    narrow = pl.DataFrame({"size": pl.Series(["L", None], dtype=pl.Enum(["L"])), "cm": [3.0, 2.0]})
    assert estimator.transform(narrow)["size"].to_list() == ["L", "M"]


@ALL
@pytest.mark.parametrize("shape", [(8, 2), (30, 1), (6, 40), (2, 3)])
def test_tiny_tables_stay_inside_each_columns_range(make, shape):
    X = correlated(*shape)
    filled = fit(make, X).transform(np.full((1, shape[1]), np.nan))
    assert ((X.min(0) <= filled) & (filled <= X.max(0))).all()
    np.testing.assert_allclose(filled[0], X.mean(0), atol=0.7 * X.std(0).max())


@ALL
def test_constant_columns_one_value_and_an_empty_row(make):
    X = clinic()[0].assign(constant=0.1, once=[2.5] + [np.nan] * 399, text="same")
    row = fit(make, X, max_iter=4).transform(X[:1].mask(np.ones((1, 10), bool))).iloc[0]
    assert (row["constant"], row["once"], row["text"]) == (0.1, 2.5, "same")
    assert row["sodium"] == pytest.approx(X["sodium"].mean(), abs=0.2 * X["sodium"].std())
    assert row["age"] == round(row["age"]) == pytest.approx(X["age"].mean(), abs=4)


@pytest.mark.slow
@ALL
@pytest.mark.parametrize("change", ["offset", "scaled", "tiny", "counts", "entry error"])
def test_accuracy_does_not_depend_on_units_or_one_error(make, change):
    truth = correlated(400, rho=0.9) + 5
    forward, back = {
        "offset": (lambda x: x + 1e9, lambda x: x - 1e9),
        "scaled": (lambda x: x * 1e6, lambda x: x / 1e6),
        "tiny": (lambda x: x * 1e-200, lambda x: x * 1e200),
        "counts": (lambda x: (x * 3e4).round(), lambda x: x / 3e4),
    }.get(change, (lambda x: x, lambda x: x))
    X = hide(truth)
    changed = np.column_stack([forward(X[:, 0]), X[:, 1:]])
    if change == "entry error":
        changed[np.flatnonzero(~np.isnan(X).any(1))[0], 0] *= 100
    clean, result = (fit(make, table).transform(table) for table in (X, changed))
    result[:, 0] = back(result[:, 0])
    errors = [np.sqrt(np.mean((filled - truth)[np.isnan(X)] ** 2)) for filled in (clean, result)]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


@ALL
def test_a_nearly_collinear_pair_is_imputed_almost_exactly(make):
    truth = np.column_stack([correlated(400, 2, rho=0.9998), correlated(400, 2, seed=1)])
    X = hide(truth)
    cells = np.isnan(X[:, :2]) & ~np.isnan(X[:, 1::-1])
    filled = fit(make, X).transform(X).clip(truth.min(), truth.max())
    inside = cells & (abs(truth[:, :2]) < 2)
    assert np.sqrt(np.mean((filled - truth)[:, :2][inside] ** 2)) < 0.03  # the best possible: 0.02


@pytest.mark.parametrize("make", MAKERS[:2])
def test_draws_keep_exact_zeros_and_rating_scales(make):
    z = correlated(1000, 3)
    money = np.where(z[:, 0] < 0.25, 0, np.exp(3 + z[:, 0]))
    X = hide(np.column_stack([money, (3.5 + 1.5 * z[:, 1]).round().clip(1, 6), z[:, 2]]), 0.4)
    imputer, gaps = make(max_iter=8).fit(X), np.isnan(X[:, 0])
    drawn = np.vstack([table[gaps] for table in imputer.sample(X, 4, random_state=0)])
    assert min(drawn[:, 0].min(), imputer.transform(X)[:, 0].min()) == 0
    assert (drawn[:, 0] == 0).mean() == pytest.approx((money[gaps] == 0).mean(), abs=0.06)
    assert set(drawn[:, 1]) == {1, 2, 3, 4, 5, 6}


@ALL
def test_a_read_only_memory_map_works(make, tmp_path):
    X = hide(correlated())
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    np.testing.assert_array_equal(fit(make, mapped).transform(mapped), fit(make, X).transform(X))


def one_warning(action, text):
    with pytest.warns(UserWarning, match=text) as caught:
        result = action()
    assert len(caught) == 1
    return result


@ALL
def test_a_column_with_no_value_at_fit(make):
    X = clinic(60)[0].assign(late=np.nan)
    estimator = one_warning(lambda: fit(make, X), "'late' has no value.*Pipeline.*a constant")
    for late in ([7.5, None], ["x", None], [DAYS[0], None]):
        later = X[:2].assign(late=late)
        pd.testing.assert_series_equal(estimator.transform(later)["late"], later["late"])


@ALL
def test_an_unseen_level_is_kept_and_is_no_evidence(make):
    X = clinic(100)[0]
    estimator, row = fit(make, X), X[:1].assign(sodium=np.nan)
    result = one_warning(lambda: estimator.transform(row.assign(smoker="pipe")), "'smoker'.*'pipe'")
    assert result["smoker"][0] == "pipe"
    assert result["sodium"][0] == estimator.transform(row.assign(smoker=None))["sodium"][0]


@ALL
def test_ids_pass_through(make):
    X = clinic(100)[0].assign(id=[None] + [f"patient {i}" for i in range(99)])
    estimator = fit(make, X)
    pd.testing.assert_series_equal(estimator.transform(X)["id"], X["id"])
    assert estimator.column_kinds_["id"] == "passthrough"
    if make is quick_selector:
        assert estimator.acquire(X).mask.all(0).tolist() == [True] * 7 + [False]


@ALL
def test_levels_that_look_alike_can_be_declared_distinct(make):
    X = pd.DataFrame({"answer": ["yes", "Yes ", "no"] * 30, "x": [1.0, 2, 3] * 30})
    estimator = fit(make, X, max_iter=6, as_is=["answer"])
    assert estimator.transform(X[:3].assign(answer=None))["answer"].tolist() == [
        "yes",
        "Yes ",
        "no",
    ]


@ALL
def test_the_reading_of_each_column_is_shown_and_can_be_overridden(make):
    X = clinic(100)[0].assign(zip=["02134", "10001"] * 50)
    kinds = {"age": "continuous", "sodium": "integer", "lactate": "passthrough"}
    estimator = fit(make, X, column_kinds=kinds, categorical_features=["zip", 2])
    assert estimator.column_kinds_ == kinds | {"fever": "boolean"} | dict.fromkeys(
        ["smoker", "pain", "ward", "zip"], "categorical"
    )
    result = estimator.transform(X[:1].assign(sodium=np.nan, lactate=np.nan, pain=np.nan))
    assert result["sodium"][0] % 1 == result["pain"][0] % 1 == 0
    assert np.isnan(result["lactate"][0])


GOOD = pd.DataFrame({"a": np.arange(6.0), "b": list("xyxyxy")})


@ALL
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (
            GOOD.assign(a=["1", "2", "?", "3,5", "1 200", "7"]),
            "(?s)'a'.*'3,5', '1 200'.*'categorical'",
        ),
        (GOOD.assign(a=[1, 2.5, "refused", 4, 5, 6]), "'a'.*'refused'"),
        (GOOD.assign(a=["$1.50", "$2", "$3", "$1,000", "4%", "$2"]), "'a' looks like numbers"),
        (GOOD.assign(a=[dt.date(2024, 1, 1)] * 5 + ["pending"]), "'a'.*'pending'"),
        (GOOD.assign(a=[1, 2, -np.inf, 4, 5, 6]), r"'a' holds infinity \(-inf\) in row 2"),
        (GOOD.assign(a=1e300), "'a' holds a value past the limit"),
        (GOOD.assign(a=[[1]] * 6), r"'a' holds a list, \[1\]"),
        (GOOD.assign(a=[{"k": 1}] * 6), "'a' holds a dict"),
        (pl.DataFrame({"a": [[1], [2]]}), "'a' holds a list"),
        (GOOD.assign(a=1j), "Complex data.*'a'"),
        (GOOD.astype({"a": "Sparse[float]"}), "'a' is sparse"),
        (sparse.csr_array(np.eye(3)), "Sparse input"),
        (GOOD[:0], "no rows"),
        (GOOD.set_axis(["a", "a"], axis=1), "duplicated column names: 'a'"),
        (GOOD["a"], "Expected a 2D table"),
        ([[1, 2], [3]], "differ in length"),
        (np.zeros((2, 5001)), "5,001 columns; the limit is 5,000"),
        (pd.DataFrame({"a": pd.Categorical(range(20_001))}), "'a' has 20,001 levels"),
    ],
)
def test_a_bad_table_is_refused_at_fit(make, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make().fit(X, np.arange(X.shape[0] if hasattr(X, "shape") else len(X)) % 2)


@ALL
def test_a_bad_table_is_refused_at_transform(make):
    estimator = fit(make, GOOD)
    for X, message in [
        (GOOD.assign(a=[1, 2, "three", 4, 5, 6]), "'a' held numbers at fit, but now holds 'three'"),
        (GOOD.assign(a=DAYS[0]), "'a' held numbers"),
        (GOOD.assign(a=np.inf), "'a' holds infinity"),
        (GOOD[["a"]], "missing:\n- b"),
        (GOOD.assign(c=1), "unseen at fit time:\n- c"),
        (GOOD[["b", "a"]], "Out of place: 'b', 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator.transform(X)


def test_times_with_and_without_a_zone_are_not_mixed():
    estimator = fit(quick_imputer, pd.DataFrame({"t": BERLIN * 5, "x": [0.0, 1] * 5}))
    X = pd.DataFrame({"t": BERLIN, "x": np.nan})
    elsewhere = X.assign(t=X["t"].dt.tz_convert("Asia/Tokyo"))
    assert estimator.transform(X)["x"].tolist() == estimator.transform(elsewhere)["x"].tolist()
    with pytest.raises(ValueError, match="'t' held times with a time zone"):
        estimator.transform(X.assign(t=DAYS))


def test_integers_beyond_the_precision_of_a_float_come_back_bit_for_bit():
    X = pd.DataFrame({"big": pd.array([2**63 - 1, 2**63 - 3, None] * 4, "Int64"), "x": 1.0})
    result = fit(quick_imputer, X).transform(X)["big"]
    assert result[:2].tolist() == [2**63 - 1, 2**63 - 3]
    assert result[2] > 2**63 - 2000
