"""The experiments of the EDDI paper, in its own configuration and in skeddi's default one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from benchmarks.paper_setting import staged_probabilities
from benchmarks.runs import Results, Run, frame, markdown, timed
from benchmarks.tables import Table
from benchmarks.uncertainty import IMPUTERS
from skeddi import EDDISelector, information_curve

SIZES = (50, 100, 250, 500, 1000, 2500)
ENCODERS = ("zi", "zi_mask", "pn", "pnp")
STRATEGIES = ("adaptive", "random", "static")
ICU_ROWS, ICU_STEPS, ICU_SAMPLES = 300, 15, 20


def make_selector(configuration: str, kind: str, seed: int, **params: Any) -> EDDISelector:
    """`configuration` is "default", or the encoder of the paper's system, which has one network."""
    if configuration == "default":
        return EDDISelector(imputer=IMPUTERS[kind](), random_state=seed, **params)
    imputer = IMPUTERS[kind](encoder=configuration, readout=False, n_networks=1)
    return EDDISelector(imputer=imputer, reward="latent", random_state=seed, **params)


def _boston(table: Table, split: int, size: int, configuration: str, kind: str) -> dict[str, Any]:
    """Train on the first `size` values, targets included: whole rows, and then part of one."""
    X, X_test, y, y_test = table.split(split)
    n_whole, rest = divmod(size, X.shape[1] + 1)
    X, y = X[: n_whole + (rest > 0)].astype(float), y[: n_whole + (rest > 0)]
    if rest:
        X.iloc[-1, np.random.default_rng(split).permutation(X.shape[1])[rest - 1 :]] = np.nan
    selector = make_selector(configuration, kind, split, task="regression")
    selector.set_params(imputer__as_is=True)  # so few rows can make a clean column look ambiguous
    result: dict[str, Any] = {"seconds": timed(lambda: selector.fit(X, y))[1]}
    for strategy in ("adaptive", "random")[: 1 + (kind == "plain")]:
        result[strategy] = information_curve(selector, X_test, y_test, strategy=strategy).log_loss
    return result


def run_boston(run: Run) -> None:
    results = Results(run, "boston")
    for table in run.tables(["boston"]):
        for split in run.splits(5):
            for configuration in ("default", "pnp"):
                for size in SIZES:
                    for kind in IMPUTERS:
                        measure = partial(_boston, table, split, size, configuration, kind)
                        results.measure(
                            measure,
                            configuration=configuration,
                            size=size,
                            split=split,
                            method=kind,
                        )


def boston_curves(out: Path) -> Iterator[tuple[str, int, str, np.ndarray]]:
    """The configuration, size and system, and its (splits, steps + 1) negative log-likelihoods."""
    systems = {
        "BEDDI": ("bayesian", "adaptive"),
        "EDDI": ("plain", "adaptive"),
        "RAND": ("plain", "random"),
    }
    for (configuration, size), lines in frame(out, "boston").groupby(["configuration", "size"]):
        for system, (kind, strategy) in systems.items():
            if len(own := lines[lines["method"] == kind]):
                name = "default" if configuration == "default" else "paper's"
                yield name, size, system, np.array(own[strategy].tolist())


def with_error(values: np.ndarray, digits: int = 2) -> str:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return f"{values.mean():.{digits}f} ± {error:.{digits}f}"


def report_boston(out: Path) -> str:
    cells: dict[str, dict[int, str]] = {}
    shares = []
    for configuration, size, system, curves in boston_curves(out):
        cells.setdefault(f"{system}, {configuration}", {})[size] = with_error(
            curves[:, 1:].sum(1), 1
        )
        if size == SIZES[-1] and system == "EDDI":
            curve = curves.mean(0)
            steps = int(np.argmax(curve <= curve[-1] + 0.05 * (curve[0] - curve[-1])))
            shares.append(
                f"{steps} of {len(curve) - 1} features ({steps / (len(curve) - 1):.0%}) in the "
                f"{configuration} configuration"
            )
    text = markdown(pd.DataFrame(cells).rename_axis("training values"))
    return (
        text
        + f"\n\nWith {SIZES[-1]:,} values, EDDI reaches 95% of the total reduction in log "
        + f"loss after {', and after '.join(shares)}."
    )


def _icu(table: Table, split: int, configuration: str) -> dict[str, Any]:
    X, X_test, y, y_test = table.split(split)
    selector = make_selector(
        configuration, "plain", split, budget=ICU_STEPS, n_reward_samples=ICU_SAMPLES
    )
    truth = np.searchsorted(selector.fit(X, y).classes_, y_test[:ICU_ROWS])
    result: dict[str, Any] = {}
    for strategy in STRATEGIES:
        stages = selector.set_params(strategy=strategy).staged_predict_proba(X_test[:ICU_ROWS])
        losses = -np.log([p[np.arange(len(p)), truth] for p in stages])
        result |= {strategy: losses.mean(1), f"{strategy}_rows": losses.sum(0)}
    return result


def _icu_setting(table: Table, split: int, encoder: str) -> dict[str, Any]:
    X, X_test, y, y_test = table.split(split)
    second, result = np.unique(y)[1], dict[str, Any]()
    parts = X, np.asarray(y == second), X_test[:ICU_ROWS]
    for strategy, p in staged_probabilities(encoder, parts, ICU_STEPS, ICU_SAMPLES, split).items():
        losses = -np.log(np.where(y_test[:ICU_ROWS] == second, p, 1 - p))
        result[strategy] = losses[1:].mean(1)  # as in `_icu`, from the first answer on
    return result


def run_icu(run: Run, part: str) -> None:
    results = Results(run, part)
    measure, methods = (_icu, (*ENCODERS, "default")) if part == "icu" else (_icu_setting, ENCODERS)
    own = [Table.from_csv(run.icu_table, "classification")] if run.icu_table else None
    for table in own or run.tables(["icu_mortality"]):
        for split in run.splits(3):
            for method in methods:
                results.measure(partial(measure, table, split, method), split=split, method=method)


def report_icu(out: Path) -> str:
    lines = frame(out, "icu").set_index(["method", "split"]).sort_index()
    names = {"adaptive": "EDDI", "random": "RAND", "static": "SING"}
    methods = [method for method in (*ENCODERS, "default") if method in lines.index]
    rows = {
        (m, s): np.array(lines.loc[m, f"{s}_rows"].tolist()) for m in methods for s in STRATEGIES
    }
    ranked = [key for key in rows if key[0] != "default"]
    ranks = dict(zip(ranked, rankdata([rows[key] for key in ranked], axis=0), strict=True))
    table = {
        f"{title}, {names[s]}": {
            m: with_error(values[m, s].mean(1)) if (m, s) in values else "–" for m in methods
        }
        for title, values in (("rank", ranks), ("AUIC", rows))
        for s in STRATEGIES
    }
    return f"{markdown(pd.DataFrame(table).rename_axis('encoder'))}\n\n{report_pairs(out, 'icu')}"


def report_pairs(out: Path, part: str) -> str:
    """Differences in AUIC on the same test rows, whose errors are far smaller than a mean's."""
    lines, table = frame(out, part).set_index(["method", "split"]).sort_index(), {}
    methods = [method for method in (*ENCODERS, "default") if method in lines.index]
    eddi, rand = (
        {m: np.array(lines.loc[m, s].tolist()).sum(1) for m in methods}
        for s in ("adaptive", "random")
    )
    for m in methods:
        table[m] = {"AUIC, EDDI": f"{eddi[m].mean():.2f}"}
        table[m]["EDDI − RAND"] = with_error(eddi[m] - rand[m])
        if "pnp" in methods:
            table[m]["EDDI − pnp's EDDI"] = "–" if m == "pnp" else with_error(eddi[m] - eddi["pnp"])
    return markdown(pd.DataFrame(table).T.rename_axis("encoder"))


PARTS = {
    "boston": (run_boston, report_boston),
    "icu": (partial(run_icu, part="icu"), report_icu),
    "icu_setting": (
        partial(run_icu, part="icu_setting"),
        partial(report_pairs, part="icu_setting"),
    ),
}
