"""Planning: tasks on which a greedy order is known to fail, and what it does on the real tables."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import acquisition, synthetic
from benchmarks.runs import Results, Run, frame, markdown
from benchmarks.tables import Table
from skeddi import EDDISelector, PartialVAEImputer

TABLES = [name for name in acquisition.BUDGETS if name != "wine_red"]


def _context(seed: int, memory: Any, planning: bool | str) -> dict[str, Any]:
    X, y = synthetic.cube_with_context(10_000, 2 * seed)
    X_test, y_test = synthetic.cube_with_context(2000, 2 * seed + 1)
    imputer = PartialVAEImputer(categorical_features=[0])
    selector = EDDISelector(imputer=imputer, budget=10, planning=planning, memory=memory)
    found = selector.set_params(random_state=seed).fit(X, y).acquire(X_test)
    first = (found.order[:, 0] == 0).mean()
    return {"context_first": first, "accuracy": (found.predict() == y_test).mean()}


def _syn(number: int, memory: Any, planning: bool | str) -> dict[str, Any]:
    (X, y, _), (X_test, _, relevant) = (
        synthetic.syn(number, n, s) for n, s in ((60_000, 0), (2000, 1))
    )
    selector = EDDISelector(planning=planning, memory=memory, random_state=0)
    order = selector.fit(X, y).acquire(X_test).order
    steps = ((order.argsort(1) + 1) * relevant).max(1).mean()
    return {"steps": steps, "optimum": relevant.sum(1).mean()}


def run_synthetic(run: Run) -> None:
    results, memory = Results(run, "synthetic"), run.cache and str(run.cache)
    tasks = [(f"Syn{number}", partial(_syn, number)) for number in (1, 2, 3)]
    tasks += [(f"CUBE-NM, seed {seed}", partial(_context, seed)) for seed in run.splits(5)]
    for name, task in tasks:
        for method, planning in (("auto", "auto"), ("False", False)):
            results.measure(partial(task, memory, planning), table=name, method=method)


def report_synthetic(out: Path) -> str:
    lines = frame(out, "synthetic").set_index("table")
    auto, greedy = (lines[lines["method"] == method] for method in ("auto", "False"))
    steps = {
        "questions, with planning": auto["steps"],
        "questions, without": greedy["steps"],
    }
    cube = {"share of rows asked the context first": auto["context_first"]}
    cube["accuracy after 10 questions, with planning"] = auto["accuracy"]
    cube["accuracy, without"] = greedy["accuracy"]
    tables = pd.DataFrame(steps | {"optimum": auto["optimum"]}), pd.DataFrame(cube)
    return "\n\n".join(
        markdown(t.dropna(), digits) for t, digits in zip(tables, (2, 3), strict=True)
    )


def _real(run: Run, table: Table, split: int, planning: bool | str) -> dict[str, Any]:
    selector = run.selector(
        table, split, budget=acquisition.BUDGETS[table.name], planning=planning
    )[0]
    loss = acquisition.mean_scores(selector, table, split)["loss"]
    return {"loss": loss, "plans": selector.plan_.planning}


def run_real(run: Run) -> None:
    results = Results(run, "planning")
    for table in run.tables(TABLES):
        for split in run.splits(1):
            for planning in (False, "auto", True):
                key = {"table": table.name, "split": split, "method": str(planning)}
                results.measure(partial(_real, run, table, split, planning), **key)


def report_real(out: Path) -> str:
    lines = frame(out, "planning")
    loss = lines.pivot_table("loss", "table", "method", sort=False)
    plans = lines[lines["method"] == "auto"].groupby("table")["plans"].max()
    ratios = {f"{name} / False": loss[name] / loss["False"] for name in ("auto", "True")}
    table = pd.DataFrame(ratios).assign(**{"auto uses planning": plans.map({0: "no", 1: "yes"})})
    return markdown(table)


PARTS = {"planning": (run_real, report_real), "synthetic": (run_synthetic, report_synthetic)}
