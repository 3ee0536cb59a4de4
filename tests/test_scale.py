"""Tables in chunks, rows over workers, and a Dask cluster."""

import os
from pathlib import Path

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV

from skeddi._utils.chunks import run_tasks
from tests.helpers import clinic, correlated, hide, quick_bayesian, quick_imputer, quick_selector

X, Y = clinic(9000)
X = hide(X)
BOTH = pytest.mark.parametrize("make", [quick_imputer, quick_bayesian])


@pytest.mark.slow
@BOTH
def test_partial_fit_learns_from_later_chunks(make):
    def chunk(n_rows, seed):
        x = np.random.default_rng(seed).uniform(-1, 1, n_rows)
        return np.column_stack([x, np.cos(5 * x)])

    def error():
        return np.sqrt(np.mean((imputer.transform(test * [1, np.nan]) - test)[:, 1] ** 2))

    test, imputer = chunk(300, 0), make(max_iter=1).partial_fit(chunk(300, 1))
    first, n_iterations = error(), imputer.n_iter_
    for seed in range(2, 7):
        imputer.set_params(max_iter=3).partial_fit(chunk(300, seed))
    assert error() < first / 2
    assert imputer.n_iter_ > n_iterations


def test_partial_fit_weighs_the_gaussian_model_over_all_chunks():
    imputer = quick_imputer(max_iter=1).partial_fit(correlated(300, 2, rho=0.5))
    imputer.partial_fit(correlated(900, 2, rho=0.9))
    covariance = imputer._fitted.model.gaussians[0].covariance
    assert covariance[0, 1] / covariance.diag().prod().sqrt() == pytest.approx(0.8, abs=0.04)


@pytest.mark.slow
@BOTH
def test_a_level_or_range_that_first_appears_in_a_later_chunk(make):
    first = pd.DataFrame({"kind": ["a", "b"] * 100, "x": [0.0, 2.0] * 100})
    later = pd.DataFrame({"kind": ["a", "b", "c"] * 100, "x": [0.0, 2.0, 1.0] * 100})
    asked = pd.DataFrame({"kind": [None], "x": [1.0]})
    imputer = make(max_iter=4).partial_fit(first).partial_fit(later)
    assert imputer.transform(asked)["kind"][0] == "c"
    imputer.partial_fit(first.assign(x=first["x"] + 10))
    assert imputer.sample(first.assign(x=np.nan), random_state=0)[0]["x"].max() == 12

    declared = make(max_iter=10).partial_fit(
        first.astype({"kind": pd.CategoricalDtype(list("abc"))})
    )
    for _ in range(4):
        declared.partial_fit(pd.concat([later] * 3))
    assert declared.transform(asked)["kind"][0] == "c"


@pytest.fixture(scope="module")
def fitted():
    imputer = quick_imputer().fit(X)
    selector = quick_selector(budget=2, confidence=0.95).fit(X, Y)
    return imputer, selector, results(imputer, selector, None)


def results(imputer, selector, n_jobs):
    imputer.set_params(n_jobs=n_jobs)
    found = selector.set_params(n_jobs=n_jobs).acquire(X)
    tables = [imputer.transform(X), *imputer.sample(X, 2, random_state=0)]
    return [*tables, pd.DataFrame(found.order), pd.DataFrame(found.predict_proba())]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(a, b, rtol=1e-10)


@pytest.mark.slow
def test_n_jobs_gives_the_serial_result(fitted):
    imputer, selector, serial = fitted
    assert_same(results(imputer, selector, 2), serial)


def where(_):
    return os.getpid(), torch.get_num_threads()


@pytest.mark.slow
def test_workers_are_other_processes_and_share_out_the_cores():
    found = set(run_tasks(where, None, [()] * 4, 2))
    assert os.getpid() not in {pid for pid, _ in found}
    assert {threads for _, threads in found} == {
        int(os.getenv("OMP_NUM_THREADS", max(1, joblib.cpu_count() // 2)))
    }


@pytest.mark.slow
def test_a_wide_table_and_a_column_of_many_levels():
    wide = hide(correlated(60, 1000))
    filled = quick_imputer(max_iter=1).fit_transform(wide)
    assert np.corrcoef(filled[np.isnan(wide)], correlated(60, 1000)[np.isnan(wide)])[0, 1] > 0.7

    codes = np.arange(12_000) % 5000
    many = pd.DataFrame({"code": [f"c{code}" for code in codes], "x": codes / 100})
    imputer = quick_imputer(max_iter=1, categorical_features=["code"]).fit(many)
    assert imputer.column_kinds_["code"] == "categorical"
    assert set(imputer.transform(hide(many[:200]))["code"]) <= set(many["code"])


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.slow
def test_a_dask_cluster_gives_the_serial_result_and_runs_a_search(fitted, cluster):
    imputer, selector, serial = fitted
    with joblib.parallel_config("dask"):
        workers = {pid for pid, _ in run_tasks(where, None, [()] * 8, 2)}
        assert workers <= set(cluster.run(os.getpid).values())
        assert_same(results(imputer, selector, 2), serial)
        search = GridSearchCV(quick_selector(), {"budget": [0, 2]}, cv=2, n_jobs=2)
        assert search.fit(X[:300], Y[:300]).best_params_ == {"budget": 2}


@pytest.mark.slow
def test_map_partitions_over_parquet(fitted, cluster, tmp_path):
    imputer, _, (expected, *_) = fitted
    table = X.astype({"fever": "boolean"})
    dd.from_pandas(table, npartitions=3).to_parquet(tmp_path)
    parts = dd.read_parquet(tmp_path)
    filled = parts.map_partitions(imputer.set_params(n_jobs=None).transform, meta=parts).compute()
    pd.testing.assert_frame_equal(filled.astype(object), expected.astype(object))


def lose_one_worker(marker):
    """In each worker, make the first imputation anywhere end its process."""
    from skeddi._model.joint import JointModel

    distributions = JointModel.distributions

    def once(*args):
        try:
            Path(marker).touch(exist_ok=False)
        except FileExistsError:
            return distributions(*args)
        os._exit(1)

    JointModel.distributions = once


@pytest.mark.slow
def test_losing_a_worker_loses_no_rows(fitted, cluster, tmp_path):
    imputer, _, (expected, *_) = fitted
    cluster.run(lose_one_worker, str(tmp_path / "lost"))
    with joblib.parallel_config("dask"):
        assert_same([imputer.set_params(n_jobs=2).transform(X)], [expected])
    assert (tmp_path / "lost").exists()


@pytest.mark.slow
@pytest.mark.parametrize("curve", [0, 0.5])
def test_only_a_large_gaussian_table_is_left_to_the_gaussian_model(curve):
    X = correlated(20_000, 3)
    X[:, 0] += curve * X[:, 1] ** 2
    imputer = quick_imputer(max_iter="auto").fit(hide(X, 0.1))
    model, rows = imputer._fitted.model, np.array([[np.nan, 1.5, 1], [np.nan, 0, 0]])
    assert model.means_are_gaussian == (not curve)
    expected = rows[:, 1:].sum(1) * 0.8 / 1.8 + curve * rows[:, 1] ** 2
    np.testing.assert_allclose(imputer.transform(rows)[:, 0], expected, atol=0.05 + curve / 2)
    values = model.layout.tensor(rows)
    np.testing.assert_allclose(
        imputer.transform(rows)[:, 0], model.column_distribution(values, 0).mean()
    )
