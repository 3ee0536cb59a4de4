"""Answers that a user's function computes on demand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skeddi import OracleError
from tests.helpers import clinic, quick_selector

X, Y = clinic()
X_TEST = clinic(300, seed=1)[0]


def unknown(table):
    return pd.DataFrame(np.nan, table.index, table.columns)


@pytest.fixture(scope="module")
def fitted():
    return quick_selector().fit(X, Y)


@pytest.fixture
def selector(fitted):
    return fitted.set_params(budget=None, strategy="adaptive")


def test_the_oracle_is_called_once_a_question_and_known_cells_are_free(selector):
    calls = []

    def oracle(rows, features):
        calls.append((features, len(rows)))
        return X_TEST[features[0]].to_numpy()[rows]

    known = unknown(X_TEST).assign(lactate=X_TEST["lactate"])
    found = selector.set_params(budget=2, strategy="static").acquire(known, oracle)
    assert calls == [([name], 300) for name in selector.static_order_[1:3]]
    assert (set(found.cost), set(found.mask.sum(1))) == ({2}, {3})


@pytest.mark.parametrize("fault", ["raises", "shape", "value", "interrupt"])
def test_answers_that_were_paid_for_survive_a_failing_oracle(selector, fault):
    calls = []

    def oracle(rows, features):
        calls.append(features[0])
        if len(calls) < 3:
            return X_TEST.iloc[rows][features]
        if fault in ("raises", "interrupt"):
            raise ConnectionError("lab is down") if fault == "raises" else KeyboardInterrupt
        return np.zeros((2, 2)) if fault == "shape" else [[[1]]] * len(rows)

    with pytest.raises(KeyboardInterrupt if fault == "interrupt" else OracleError) as caught:
        selector.set_params(strategy="static").acquire(unknown(X_TEST), oracle)
    known = caught.value.X_known
    assert known[calls[:2]].to_numpy().tolist() == X_TEST[calls[:2]].to_numpy().tolist()
    assert known.drop(columns=calls[:2]).isna().all().all()
    assert set(caught.value.cost) == {2}
    resumed = selector.acquire(known, lambda rows, features: X_TEST.iloc[rows][features])
    np.testing.assert_allclose(resumed.predict_proba(), selector.predict_proba(X_TEST))


@pytest.mark.parametrize(
    ("oracle", "message"),
    [
        (lambda rows, names: X_TEST.iloc[rows[::-1]][names], "another order"),
        (lambda rows, names: X_TEST.iloc[rows]["pain"], "has the columns 'pain'"),
        (lambda rows, names: ["<0.1"] * len(rows), "<0.1"),
    ],
)
def test_a_result_that_does_not_fit_is_refused_and_kept(selector, oracle, message):
    known = X_TEST.assign(lactate=np.nan)
    with pytest.raises(OracleError, match=message) as caught:
        selector.acquire(known, oracle)
    assert caught.value.X_known["lactate"].isna().all()
    assert len(caught.value.answer) == len(known)


def test_one_row_of_a_group_is_matched_by_name():
    selector = quick_selector(feature_groups={"blood": ["sodium", "lactate"]}).fit(X, Y)
    row = X_TEST[:1]
    found = selector.acquire(unknown(row), lambda rows, names: row.iloc[0][names[::-1]])
    assert found.X_known.to_numpy().tolist() == row.to_numpy().tolist()


def test_a_polars_frame_stays_one(selector):
    nothing = pl.DataFrame({name: [None] * 300 for name in X})
    found = selector.set_params(budget=3).acquire(nothing, lambda r, f: X_TEST.iloc[r][f])
    assert isinstance(found.X_known, pl.DataFrame)
    np.testing.assert_array_equal(~found.X_known.to_pandas().isna(), found.mask)
    np.testing.assert_allclose(selector.predict_proba(found.X_known), found.predict_proba())
