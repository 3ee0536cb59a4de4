"""Long interviews, with many classes or many scales, beside the textbook models."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.acquisition import step_scores
from benchmarks.runs import Results, Run, frame, markdown
from benchmarks.simple_models import NaiveBayes, fixed_form
from benchmarks.tables import INVENTORIES, Table
from skeddi import EDDISelector

BUDGETS = {
    "symcat": 25,
    "autopsy_child": 20,
    "soybean": 8,
    "digits": 16,
    "spambase": 10,
    "spi_5": 20,
    "spi_27": 40,
}
TEST_ROWS = {"symcat": 800, "spi_5": 500, "spi_27": 500}
GDFS = {"spambase": 0.285, "digits": 0.512}  # log loss on split 0, from a run of the authors' code
N_SEEDS = 3
N_BISECTIONS = 4


def parts(table: Table, split: int = 0) -> tuple[Any, Any, Any, Any]:
    X, X_test, y, y_test = table.split(split)
    n_rows = TEST_ROWS.get(table.name, 1200)
    return X, X_test[:n_rows], y, y_test[:n_rows]


def scores(table: Table, stages: Iterable[np.ndarray], split: int = 0) -> dict[str, list[float]]:
    """The loss after each step, and an error: the share of wrong classes, or the same again."""
    _, _, y, y_test = parts(table, split)
    if table.name in INVENTORIES:
        errors = [(((p - y_test) ** 2).mean() ** 0.5 / table.y.std()).mean() for p in stages]
        return {"loss": errors, "error": errors}
    found = step_scores(table.task, stages, y_test, y)
    return {"loss": found["loss"], "error": [1 - accuracy for accuracy in found["accuracy"]]}


def staged_scores(selector: EDDISelector, table: Table, split: int = 0) -> dict[str, list[float]]:
    staged = selector.staged_predict if table.name in INVENTORIES else selector.staged_predict_proba
    return scores(table, staged(parts(table, split)[1]), split)


def _peer(table: Table) -> dict[str, Any]:
    X, X_test, y, _ = parts(table)
    budget = BUDGETS[table.name]
    if table.name in INVENTORIES:
        found = scores(table, fixed_form(X, y, X_test, budget))
        return found | {"fixed_error": found["error"][-1]}
    model = NaiveBayes().fit(X, y)
    fixed = scores(table, model.staged_in_one_order(X_test, budget))
    return scores(table, model.staged(X_test, budget)) | {"fixed_error": fixed["error"][-1]}


def _questions_needed(
    selector: EDDISelector, table: Table, errors: list[float], goal: float
) -> Any:
    """The least `budget`, and the least mean spending under `mean_budget`, that reach the goal."""
    reached = np.flatnonzero(np.array(errors) <= goal)
    needed = reached[0] + 1 if len(reached) else np.nan
    low, high = 0.0, float(min(needed, len(errors)) if len(reached) else 1.25 * len(errors))
    spent = [np.nan]
    for _ in range(N_BISECTIONS):
        middle = (low + high) / 2 if len(reached) else (high + max(low, 0.75 * len(errors))) / 2
        found = selector.set_params(budget=None, mean_budget=middle).acquire(parts(table)[1])
        predicted = found.predict() if table.name in INVENTORIES else found.predict_proba()
        if scores(table, [predicted])["error"][0] <= goal:
            spent.append(found.cost.mean())
            high = middle
        else:
            low = middle
    return {"needed": needed, "mean_needed": min(spent[1:], default=np.nan)}


def _skeddi(run: Run, table: Table, seed: int) -> dict[str, Any]:
    selector, seconds = run.selector(table, 0, budget=BUDGETS[table.name], random_state=seed)
    static = staged_scores(selector.set_params(strategy="static"), table)
    found: dict[str, Any] = staged_scores(selector.set_params(strategy="adaptive"), table)
    found |= {"static_loss": static["loss"], "fixed_error": static["error"][-1], "seconds": seconds}
    if not seed:
        goal = min(found["fixed_error"], _peer(table)["fixed_error"])
        found |= _questions_needed(selector, table, found["error"], goal) | {"goal": goal}
    return found


def _informative(table: Table, seed: int) -> dict[str, Any]:
    """The test rows lack answers for the same reasons as the training rows, so this is fair too."""
    X, _, y, _ = parts(table)
    selector = EDDISelector(budget=BUDGETS[table.name], informative_gaps=True, random_state=seed)
    return staged_scores(selector.fit(X, y), table)


def run_interviews(run: Run) -> None:
    results = Results(run, "interviews")
    for seed in range(N_SEEDS):
        for table in run.tables(list(BUDGETS)):
            results.measure(partial(_peer, table), table=table.name, method="peer")
            measure = partial(_skeddi, run, table, seed)
            results.measure(measure, table=table.name, method="skeddi", seed=seed)
            if table.X.isna().any(axis=None):
                measure = partial(_informative, table, seed)
                results.measure(measure, table=table.name, method="informative", seed=seed)


def report_interviews(out: Path) -> str:
    classes, scales, needed = {}, {}, {}
    for name, lines in frame(out, "interviews").groupby("table", sort=False):
        peer = lines[lines["method"] == "peer"].iloc[0]
        ours = lines[lines["method"] == "skeddi"].sort_values("seed")
        if ours.empty:
            continue
        loss = np.array(ours["loss"].tolist())
        static = np.array(ours["static_loss"].tolist())
        if name in INVENTORIES:
            for label, steps in (("mean over steps", slice(None)), ("last step", slice(-1, None))):
                form = np.mean(peer["loss"][steps])
                scales[f"{name}, {label}"] = {
                    "fixed form": form,
                    "static": static[:, steps].mean(),
                    "adaptive": loss[:, steps].mean(),
                    "adaptive / fixed form": loss[:, steps].mean() / form,
                }
        else:
            informative = lines.loc[lines["method"] == "informative", "loss"]
            classes[name] = {
                "naive Bayes": np.mean(peer["loss"]),
                "GDFS": GDFS.get(name, np.nan),
                "static": static.mean(),
                "adaptive": loss.mean(),
                "adaptive, worst seed": loss.mean(1).max(),
                "`informative_gaps=True`": informative.map(np.mean).mean(),
                "accuracy, adaptive": 1 - np.mean(ours["error"].tolist()),
                "accuracy, naive Bayes": 1 - np.mean(peer["error"]),
            }
        first = ours.iloc[0]
        needed[name] = {
            "questions, fixed order": str(BUDGETS[name]),
            "error, fixed order": first["goal"],
            "questions, `budget`": _count(first["needed"], 0),
            "mean questions, `mean_budget`": _count(first["mean_needed"], 1),
        }
    sections = {
        "Log loss and accuracy, as means over the steps:": classes,
        "Normalised RMSE (a scale's RMSE divided by its SD), as a mean over the scales:": scales,
        "**Questions needed** to reach the final error of the better fixed order:": needed,
    }
    return "\n\n".join(
        f"{title}\n\n{markdown(pd.DataFrame(rows).T.rename_axis('table'))}"
        for title, rows in sections.items()
        if rows
    )


def _count(questions: float | None, digits: int) -> str:
    return "not reached" if pd.isna(questions) else f"{questions:.{digits}f}"


PARTS = {"interviews": (run_interviews, report_interviews)}
