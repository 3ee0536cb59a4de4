"""The tables of the reinforcement-learning benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rl_presets import METHODS, USUAL_COST
from benchmarks.runs import frame, markdown

# By cost: the net return, share discharged and observations of policies that know the simulator and
# keep exact beliefs, over 50,000 episodes. Planning at a cost of 0 is the exact optimum.
EXACT_BELIEFS = {
    0.0: {"planning": (0.428, 0.510, np.nan), "myopic": (0.430, 0.511, 14.9)},
    0.01: {"planning": (0.316, 0.491, 9.0), "myopic": (0.219, 0.375, 7.1)},
    0.025: {"planning": (0.210, 0.402, 5.5), "myopic": (-0.016, 0.126, 0.9)},
}


def _listed(values: pd.Series) -> str:
    return ", ".join(f"{value:.3f}" for value in values)


def _agents(lines: pd.DataFrame, won: str) -> dict[str, object]:
    """One row: the means over the seeds. `won` names an episode with a positive return."""
    return {
        "net return": lines["net"].mean(),
        "net return by seed": _listed(lines.sort_values("seed")["net"]),
        "task return": lines["task"].mean(),
        won: lines["won"].mean(),
        "observations": f"{lines['count'].mean():.2f}",
        "free steps, millions": f"{lines['free_steps'].mean() / 1e6:.1f}",
    }


def _by_method(lines: pd.DataFrame, won: str) -> dict[str, dict[str, object]]:
    methods = [method for method in METHODS if method in set(lines["method"])]
    return {method: _agents(lines[lines["method"] == method], won) for method in methods}


def _table(rows: dict[str, dict[str, object]], title: str) -> str:
    return markdown(pd.DataFrame.from_dict(rows, orient="index").rename_axis(title))


def _beliefs(out: Path, task: str) -> str:
    lines = frame(out, f"{task}_beliefs")
    lines.index = pd.Index(lines["method"] + ", " + lines["preset"], name="model, preset")
    table = lines[["loss", "squared"]].set_axis(
        ["negative log-likelihood", "squared error"], axis=1
    )
    return f"Imputation error per unobserved feature, for the first seed:\n\n{markdown(table, 4)}"


def _by_cost(lines: pd.DataFrame) -> str:
    rows = {}
    for cost, own in lines.groupby("cost"):
        for method, row in _by_method(own, "share discharged").items():
            rows[f"{cost:g}, {method}"] = row
        for name, (net, discharged, count) in EXACT_BELIEFS[cost].items():
            rows[f"{cost:g}, *exact beliefs, {name}*"] = {
                "net return": net,
                "share discharged": discharged,
                "observations": "–" if np.isnan(count) else f"{count:.2f}",
            }
    return _table(rows, "cost, method")


def _departures(lines: pd.DataFrame) -> str:
    rows = {}
    for preset, own in lines.groupby("preset"):
        for method, row in _by_method(own, "share discharged").items():
            rows[f"`{preset}`, {method}"] = row
    return _table(rows, "preset, method")


def _error(lines: pd.DataFrame) -> str:
    return f"The standard error of one agent's net return is at most {lines['error'].max():.3f}."


def report_sepsis(out: Path) -> str:
    lines = frame(out, "sepsis")
    sections = [_error(lines)]
    is_default = lines["preset"] == "default"
    if is_default.any():
        sections += ["The `default` preset:", _by_cost(lines[is_default])]
    if not is_default.all():
        title = f"The `paper` and `paper+` presets, at a cost of {USUAL_COST}:"
        sections += [title, _departures(lines[~is_default])]
    return "\n\n".join([*sections, _beliefs(out, "sepsis")])


def report_ball(out: Path) -> str:
    lines = frame(out, "ball")
    sections = [_error(lines)]
    for preset, own in lines.groupby("preset"):
        sections += [f"The `{preset}` preset:", _table(_by_method(own, "success rate"), "method")]
    return "\n\n".join([*sections, _beliefs(out, "ball")])
