"""One run of a benchmark: its options, and results that are saved as they come."""

import json
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn
import torch

from benchmarks.tables import Table, load_tables
from skeddi import EDDISelector


@dataclass(frozen=True)
class Run:
    out: Path
    data_dir: Path | None = None
    only_tables: Sequence[str] | None = None
    only_methods: Sequence[str] | None = None
    n_splits: int | None = None
    resume: bool = False
    icu_table: Path | None = None
    preset: str = "default"
    cache: Path | None = None

    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        chosen = [name for name in names if name in (self.only_tables or names)]
        return load_tables(chosen, self.data_dir)

    def splits(self, default: int) -> range:
        return range(self.n_splits or default)

    def selector(self, table: Table, split: int, **params: Any) -> tuple[EDDISelector, float]:
        """Fitted on the split's training rows, and the seconds that this takes without `cache`."""
        X, _, y, _ = table.split(split)
        memory = self.cache and str(self.cache)
        selector = EDDISelector(task=table.task, memory=memory, random_state=split).set_params(
            **params
        )
        seconds = timed(lambda: selector.fit(X, y))[1]
        if self.cache is None:
            return selector, seconds
        if not (first := self.cache / f"{table.name}_{split}_{selector.random_state}").exists():
            first.write_text(str(seconds))
        return selector, float(first.read_text())


class Results:
    """The lines of `<out>/<part>.jsonl`: one JSON object for each measurement."""

    def __init__(self, run: Run, part: str) -> None:
        self.run, self.path = run, run.out / f"{part}.jsonl"
        run.out.mkdir(parents=True, exist_ok=True)
        if not run.resume:
            self.path.unlink(missing_ok=True)
        (run.out / "machine.json").write_text(json.dumps(machine(), indent=1) + "\n")

    def measure(self, compute: Callable[[], dict[str, Any]], **key: Any) -> None:
        """Save what `compute` returns beside `key`, unless that is saved already or not wanted."""
        if key["method"] not in (self.run.only_methods or [key["method"]]):
            return
        if any(key.items() <= line.items() for line in read(self.path)):
            return
        started = time.perf_counter()
        values = {name: _rounded(value) for name, value in compute().items()}
        with self.path.open("a") as file:
            file.write(json.dumps(key | values) + "\n")
        print(*key.values(), f"({time.perf_counter() - started:.1f} s)", flush=True)


def _rounded(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_rounded(item) for item in value]
    return None if value is None or np.isnan(value) else float(f"{value:.5g}")


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def frame(out: Path, part: str) -> pd.DataFrame:
    return pd.DataFrame(read(out / f"{part}.jsonl"))


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return action(), time.perf_counter() - started


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.log(np.asarray(values, float)).mean()))


def means_of(n_splits: int) -> str:
    return "One split." if n_splits == 1 else f"Means of {n_splits} splits."


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    def cell(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        return "–" if np.isnan(value) else f"{value:.{digits if abs(value) < 100 else 0}f}"

    header = [str(table.index.name or ""), *map(str, table.columns)]
    rows = [[str(name), *map(cell, row)] for name, *row in table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor(),
        "cores": os.cpu_count(),
        "Python": platform.python_version(),
        "torch": torch.__version__,
        "scikit-learn": sklearn.__version__,
    }
