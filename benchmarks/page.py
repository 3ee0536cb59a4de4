"""Write `docs/benchmarks.md` and its pictures from saved results and `page.md`."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import acquisition, paper
from benchmarks.runs import frame, read
from benchmarks.tables import FILES

DOCS = Path(__file__).parents[1] / "docs"
Reports = Mapping[str, Callable[[Path], str]]


def text(out: Path, reports: Reports) -> str:
    def section(match: re.Match[str]) -> str:
        name = match[1]
        if name == "machine":
            machine = json.loads((out / "machine.json").read_text())
            return ", ".join(f"{key} {value}" for key, value in machine.items())
        if name == "sources":
            return "\n".join(f"- `{table}.csv`: {source}" for table, (_, source) in FILES.items())
        return reports[name](out) if read(out / f"{name}.jsonl") else "Not measured."

    return re.sub(r"\{\{(\w+)\}\}", section, Path(__file__).with_name("page.md").read_text())


def _band(ax: Any, x: Any, runs: np.ndarray, label: str) -> None:
    """The mean of (splits, points) runs, with one standard error."""
    mean, error = runs.mean(0), runs.std(0) / np.sqrt(max(1, len(runs) - 1))
    ax.fill_between(x, mean - error, mean + error, alpha=0.2, linewidth=0)
    ax.plot(x, mean, marker=".", label=label)


def _acquisition(out: Path, figure: Any) -> None:
    lines = frame(out, "acquisition").set_index(["table", "method"]).sort_index()
    names = [name for name in acquisition.BUDGETS if (name, "forward") in lines.index]
    curves = {"adaptive": "loss", "static": "static_loss", "random": "random_loss"}
    for ax, name in zip(figure.subplots(2, 4).flat, names, strict=False):
        series = {label: lines.loc[[(name, "skeddi")], field] for label, field in curves.items()}
        for label, runs in (series | {"forward": lines.loc[[(name, "forward")], "loss"]}).items():
            _band(ax, np.arange(acquisition.BUDGETS[name]) + 1, np.array(runs.tolist()), label)
        regression = FILES.get(name, ("",))[0] == "regression"
        ax.set(title=name, xlabel="Features", ylabel="Squared error" if regression else "Log loss")


def _boston(out: Path, figure: Any) -> None:
    found = list(paper.boston_curves(out))
    for axes, configuration in zip(figure.subplots(2, 3), ("paper's", "default"), strict=True):
        for system in ("BEDDI", "EDDI", "RAND"):
            curves = {size: c for name, size, s, c in found if (name, s) == (configuration, system)}
            n_splits = min(map(len, curves.values()))
            areas = np.column_stack([c[:n_splits, 1:].sum(1) for c in curves.values()])
            _band(axes[0], list(curves), areas, system)
            for ax, size in zip(axes[1:], (min(curves), max(curves)), strict=True):
                _band(ax, np.arange(curves[size].shape[1]), curves[size], system)
                ax.set(
                    title=f"{configuration}, {size:,} values", xlabel="Features", ylabel="Log loss"
                )
        axes[0].set(title=configuration, xscale="log", xlabel="Training values", ylabel="AUIC")


def _icu(out: Path, figure: Any) -> None:
    lines = frame(out, "icu")
    for ax, method in zip(figure.subplots(1, 2, sharey=True), ("pnp", "default"), strict=True):
        for strategy in paper.STRATEGIES:
            runs = np.array(lines.loc[lines["method"] == method, strategy].tolist())
            _band(ax, np.arange(runs.shape[1]) + 1, runs, strategy)
        ax.set(title=method, xlabel="Features", ylabel="Log loss")


def write_page(out: Path, reports: Reports) -> None:
    from matplotlib.figure import Figure

    (DOCS / "benchmarks.md").write_text(text(out, reports))
    pictures = {"acquisition": (_acquisition, 5.5), "boston": (_boston, 6), "icu": (_icu, 3.5)}
    for name, (draw, height) in pictures.items():
        if read(out / f"{name}.jsonl"):
            draw(out, figure := Figure((11, height), layout="constrained"))
            figure.axes[0].legend()
            figure.savefig(DOCS / "images" / f"{name}.png", dpi=85)
