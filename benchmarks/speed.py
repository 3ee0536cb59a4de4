"""Speed and memory as ratios to peers that are timed in the same run."""

import gc
import multiprocessing
import resource
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from benchmarks import acquisition, imputation, interviews, peers, synthetic
from benchmarks.runs import Results, Run, frame, markdown, timed
from benchmarks.tables import Table
from skeddi import EDDISelector, PartialVAEImputer

SELECTOR_TABLES = [name for name in acquisition.BUDGETS if name != "wine_red"]
GROUP_SIZE = 4


def _seconds(action: Callable[[], Any], repeats: int = 1) -> float:
    """The median processor time, which other jobs disturb less than the clock's."""
    times = timeit.repeat(action, gc.enable, time.process_time, repeats, number=1)
    return float(np.median(times))


def _warm_up() -> None:
    """torch imports its optimisers' code on first use."""
    PartialVAEImputer(max_iter=1).fit_transform(synthetic.linear_gaussian(50, 0)[0])


def _large_table(make: Callable[[int, int], tuple[np.ndarray, np.ndarray]]) -> dict[str, Any]:
    X, truth = make(100_000, 0)
    result = {}
    imputers = {
        "ours": PartialVAEImputer(random_state=0),
        "peer": peers.make_imputer("iterative", (100_000, 30), 0),
    }
    if make is synthetic.nonlinear:
        imputers["thorough"] = PartialVAEImputer(max_iter=50, random_state=0)
    for name, imputer in imputers.items():
        started = time.process_time()
        filled = imputer.fit_transform(X)
        result[name] = time.process_time() - started
        result[f"{name}_error"] = np.sqrt(((filled - truth)[np.isnan(X)] ** 2).mean())
        result[f"{name}_row"] = _seconds(partial(imputer.transform, X[:1]), 100)
    return result


def _imputer_fit(table: Table) -> dict[str, Any]:
    task = imputation.make_task(table, 0)
    ours = PartialVAEImputer(random_state=0)
    peer = peers.PeerImputer("forest", 0)
    return {
        "ours": _seconds(lambda: ours.fit(task.train).transform(task.test)),
        "peer": _seconds(lambda: peer.fit(task.train).transform(task.test)),
    }


def _selector_fit(table: Table) -> dict[str, Any]:
    X, _, y, _ = table.split(0)
    budget = acquisition.BUDGETS[table.name]
    ours = EDDISelector(task=table.task, budget=budget, random_state=0)
    peer = peers.ForwardSelection(table.task, budget, 0)
    return {"ours": _seconds(partial(ours.fit, X, y)), "peer": _seconds(partial(peer.fit, X, y))}


def long_interview(table: Table) -> dict[str, Any]:
    """Seconds to fit, and for each row and step."""
    X, X_test, y, _ = interviews.parts(table)
    budget = interviews.BUDGETS[table.name]
    selector = EDDISelector(task=table.task, budget=budget, random_state=0)
    fit = _seconds(partial(selector.fit, X, y))
    return {"fit": fit, "step": _seconds(partial(selector.acquire, X_test)) / len(X_test) / budget}


def panels(table: Table) -> dict[str, Any]:
    """Seconds a row, where neighbouring columns are bought together and errors have a price."""
    X, X_test, y, _ = table.split(0)
    groups = [list(X.columns[j : j + GROUP_SIZE]) for j in range(0, X.shape[1], GROUP_SIZE)]
    error_costs = dict.fromkeys(y.unique(), 1) | {y.value_counts().idxmin(): 5}
    selector = EDDISelector(
        feature_groups=groups, costs=0.02, error_costs=error_costs, random_state=0
    ).fit(X, y)
    return {"row": _seconds(partial(selector.acquire, X_test[:300])) / 300}


def _questions(table: Table) -> dict[str, Any]:
    """Times are seconds a row and step."""
    X, X_test, y, _ = table.split(0)
    n = X.shape[1]
    selector = EDDISelector(budget=10, random_state=0).fit(X, y)
    step = _seconds(lambda: selector.acquire(X_test), 5) / len(X_test) / 10

    layers = [torch.nn.Linear(2 * n, 128), torch.nn.Linear(128, 128), torch.nn.Linear(128, n)]
    bare = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    with torch.no_grad():
        one_pass = _seconds(partial(bare, torch.rand(len(X_test), 2 * n)), 30) / len(X_test)

    def tell_and_ask(interview: Any, name: str) -> None:
        interview.tell(name, X_test[name].iloc[0])
        interview.ask()

    interview = selector.interview(X_test.iloc[0][selector.static_order_[:4]])
    turn = _seconds(partial(tell_and_ask, interview, selector.static_order_[4]), 100)
    booster = HistGradientBoostingClassifier(random_state=0).fit(X, y)
    boosted = _seconds(partial(booster.predict_proba, X_test[:1]), 100)

    partly_known = X_test[:100].mask(np.random.default_rng(0).random((100, n)) < 0.9)
    selector.set_params(gain_head=False)
    look_ahead = _seconds(lambda: selector.information_gain(partly_known), 3) / 100
    selector.set_params(reward="latent", imputer=PartialVAEImputer(max_iter=1)).fit(X, y)
    latent = _seconds(lambda: selector.information_gain(partly_known), 3) / 100
    return {
        "step": step,
        "bare": one_pass,
        "look_ahead": look_ahead,
        "latent": latent,
        "turn": turn,
        "boosted": boosted,
    }


def peak_bytes() -> int:
    """On Linux, VmHWM starts afresh in a new program, but ru_maxrss is inherited."""
    status = Path("/proc/self/status")
    if status.exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _in_a_new_process(n_rows: int) -> tuple[float, float]:
    """Seconds, and peak memory above the imports over the size of the input, which it includes."""
    torch.set_num_threads(1)
    _warm_up()
    before = peak_bytes()
    piece, X = synthetic.linear_gaussian(10_000, 0)[0], np.empty((n_rows, 30))
    rng = np.random.default_rng(0)
    for start in range(0, n_rows, len(piece)):
        X[start : start + len(piece)] = piece + rng.normal(0, 0.3, piece.shape)
    seconds = _seconds(lambda: PartialVAEImputer(random_state=0).fit_transform(X))
    return seconds, (peak_bytes() - before) / X.nbytes


def _growth() -> dict[str, Any]:
    measured = []
    for n_rows in (100_000, 1_000_000):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            measured.append(process.submit(_in_a_new_process, n_rows).result())
    return {"small": measured[0][0], "large": measured[1][0], "memory": measured[1][1]}


def run_one_thread(run: Run) -> None:
    results = Results(run, "speed")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        _warm_up()
        for make in (synthetic.nonlinear, synthetic.linear_gaussian):
            results.measure(partial(_large_table, make), method=make.__name__)
        by_table = [
            ("imputer_fits", _imputer_fit, imputation.TABLES),
            ("questions", _questions, ["spambase"]),
            ("selector_fits", _selector_fit, SELECTOR_TABLES),
            ("long_interviews", long_interview, ["symcat", "spi_27"]),
            ("panels", panels, ["spambase"]),
        ]
        for method, measure, names in by_table:
            for table in run.tables(names):
                results.measure(partial(measure, table), method=method, table=table.name)
        results.measure(_growth, method="growth")
    torch.set_num_threads(before)


# title: (measurement, numerator, denominator)
RATIOS = {
    "Fit and transform, nine tables: missForest / skeddi": ("imputer_fits", "peer", "ours"),
    "Nonlinear, `fit_transform`: `IterativeImputer` / skeddi": ("nonlinear", "peer", "ours"),
    "Nonlinear, RMSE: skeddi / `IterativeImputer`": ("nonlinear", "ours_error", "peer_error"),
    "Nonlinear, one row: `IterativeImputer` / skeddi": ("nonlinear", "peer_row", "ours_row"),
    "Nonlinear, `fit_transform`: `IterativeImputer` / skeddi with `max_iter=50`": (
        "nonlinear",
        "peer",
        "thorough",
    ),
    "Nonlinear, RMSE: skeddi with `max_iter=50` / `IterativeImputer`": (
        "nonlinear",
        "thorough_error",
        "peer_error",
    ),
    "Gaussian, `fit_transform`: `IterativeImputer` / skeddi": ("linear_gaussian", "peer", "ours"),
    "Gaussian, RMSE: skeddi / `IterativeImputer`": ("linear_gaussian", "ours_error", "peer_error"),
    "`fit_transform`: 1,000,000 rows / 100,000 rows": ("growth", "large", "small"),
    "Selector fits, eight tables: skeddi / forward selection": ("selector_fits", "ours", "peer"),
    "A step: skeddi / one pass of a network of 2 × 128 units": ("questions", "step", "bare"),
    "A step: `gain_head=False` / the default": ("questions", "look_ahead", "step"),
    'A step: `reward="latent"` / the default': ("questions", "latent", "step"),
    "`tell` and `ask` / one prediction of `HistGradientBoosting`": ("questions", "turn", "boosted"),
}


def report_one_thread(out: Path) -> str:
    lines = frame(out, "speed")
    totals = lines.groupby("method").sum(numeric_only=True, min_count=1)
    ratios: dict[str, list[Any]] = {}
    for title, (method, top, bottom) in RATIOS.items():
        if method in totals.index:
            a, b = totals.loc[method, [top, bottom]]
            ratios[title] = [f"{a:.3g} / {b:.3g}", a / b]
    if "growth" in totals.index:
        memory = totals.loc["growth", "memory"]
        ratios["Peak memory at 1,000,000 rows / the input's size"] = ["", memory]
    sections = [
        markdown(pd.DataFrame(ratios, ["seconds, or RMSE", "ratio"]).T.rename_axis("comparison"), 2)
    ]
    for line in lines.itertuples():
        if line.method == "selector_fits" and line.table == "digits":
            rest = totals.loc["selector_fits", ["ours", "peer"]] - [line.ours, line.peer]
            sections.append(
                f"Forward selection is very slow on digits. Without that table, skeddi's fits take "
                f"{rest['ours'] / rest['peer']:.1f} times as long as forward selection."
            )
        if line.method == "long_interviews":
            sections.append(
                f"On {line.table}, a fit takes {line.fit:.0f} s, and a step "
                f"{1000 * line.step:.2f} ms."
            )
        if line.method == "panels":
            sections.append(
                f"With `error_costs` and groups of {GROUP_SIZE} columns, all the steps of one row "
                f"of {line.table} take {1000 * line.row:.0f} ms."
            )
    return sections[0] + "\n\n" + " ".join(sections[1:])


def _on_one_and_two(action: Callable[[], Any]) -> dict[str, Any]:
    """Seconds by the clock."""
    before = torch.get_num_threads()
    seconds = {}
    for name, n_threads in (("one", 1), ("two", 2)):
        torch.set_num_threads(n_threads)
        with threadpool_limits(n_threads):
            seconds[name] = timed(action)[1]
    torch.set_num_threads(before)
    return seconds


def run_two_threads(run: Run) -> None:
    results = Results(run, "threads")
    _warm_up()
    large = synthetic.nonlinear(100_000, 0)[0]
    imputer = PartialVAEImputer(random_state=0)
    jobs = {
        "An imputer's fit on the nonlinear table": partial(imputer.fit, large),
        "`transform` of that table": partial(imputer.transform, large),
    }
    for table in run.tables(["boston", "spambase"]):
        X, _, y, _ = table.split(0)
        selector = EDDISelector(task=table.task, budget=10, random_state=0)
        gappy = imputation.make_task(table, 0).train
        jobs[f"An imputer's fit on {table.name}"] = partial(imputer.fit, gappy)
        jobs[f"A selector's fit on {table.name}"] = partial(selector.fit, X, y)
    for title, job in jobs.items():
        results.measure(partial(_on_one_and_two, job), method=title)


def report_two_threads(out: Path) -> str:
    lines = frame(out, "threads").set_index("method").rename_axis("seconds")
    lines["speed-up"] = lines["one"] / lines["two"]
    return markdown(lines.rename(columns={"one": "one thread", "two": "two threads"}), 2)


PARTS = {
    "speed": (run_one_thread, report_one_thread),
    "threads": (run_two_threads, report_two_threads),
}
