"""The public tables, where they come from, and how they are split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

# name: (task, public source). A file is `<name>.csv` or `<name>.csv.gz`, with the target last.
FILES = {
    "boston": ("regression", "Harrison & Rubinfeld 1978; `Boston` in the R package MASS"),
    "concrete": ("regression", "Yeh 1998; UCI Concrete Compressive Strength"),
    "energy": ("regression", "Tsanas & Xifara 2012; UCI Energy Efficiency"),
    "wine_red": ("regression", "Cortez et al. 2009; UCI Wine Quality"),
    "spambase": ("classification", "Hopkins, Reeber, Forman & Suermondt 1999; UCI Spambase"),
    "icu_mortality": ("classification", "Silva et al.; PhysioNet/CinC Challenge 2012"),
    "bfi": ("classification", "Revelle, SAPA project; `bfi` in the R package psych"),
    "credit": ("classification", "Sanchez; `credit_data` in the R package modeldata"),
    "symcat": (
        "classification",
        "Liao et al. 2020; 16,000 rows of SymCat-SD-90, simulated from SymCAT",
    ),
    "autopsy_child": (
        "classification",
        "PHMRC gold-standard verbal autopsies; IHME's SmartVA-Analyze",
    ),
    "soybean": ("classification", "Michalski & Chilausky 1980; `Soybean` in the R package mlbench"),
    "spi": (
        "regression",
        "Condon, SAPA project; `spi` in the R package psychTools, with `spi_keys.csv`",
    ),
}
# The tables that are made of spi's items and scales, and the `set` of those in `spi_keys.csv`.
INVENTORIES = {"spi_5": "big five", "spi_27": "facets"}
BUNDLED = {
    "breast_cancer": ("classification", datasets.load_breast_cancer),
    "digits": ("classification", datasets.load_digits),
    "diabetes": ("regression", datasets.load_diabetes),
    "wine": ("classification", datasets.load_wine),
}


@dataclass(frozen=True)
class Table:
    name: str
    task: str
    X: pd.DataFrame
    y: pd.Series | pd.DataFrame

    @classmethod
    def from_csv(cls, path: Path, task: str) -> "Table":
        frame = pd.read_csv(path)
        return cls(path.name.split(".")[0], task, frame.iloc[:, :-1], frame.iloc[:, -1])

    def split(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]:
        """Split 75/25, stratified for classes."""
        strata = self.y if self.task == "classification" else None
        return tuple(train_test_split(self.X, self.y, random_state=seed, stratify=strata))


def load_tables(names: Sequence[str], data_dir: Path | None) -> Iterator[Table]:
    """Yield each table that is at hand, and say where to get the others."""
    for name in names:
        if name in BUNDLED:
            task, loader = BUNDLED[name]
            yield Table(name, task, *loader(return_X_y=True, as_frame=True))
            continue
        file = "spi" if name in INVENTORIES else name
        task, source = FILES[file]
        paths = sorted(data_dir.glob(f"{file}.csv*")) if data_dir else []
        if not paths:
            print(f"Skipping {name}: no {file}.csv in --data-dir. Public source: {source}.")
        elif name in INVENTORIES:
            yield _inventory(name, paths[0])
        else:
            yield Table.from_csv(paths[0], task)


def _inventory(name: str, path: Path) -> Table:
    """A scale is the mean of its items, of which some are reversed."""
    answers = pd.read_csv(path)
    keys = pd.read_csv(path.with_name("spi_keys.csv"))
    keys = keys[keys["set"] == INVENTORIES[name]]
    scales = {}
    for scale, own in keys.groupby("scale", sort=False):
        items = answers[own["item"]].to_numpy()
        scales[scale] = np.where(own["sign"] > 0, items, 7 - items).mean(1)
    return Table(name, "regression", answers[keys["item"].unique()], pd.DataFrame(scales))
