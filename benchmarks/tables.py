"""The public tables, where they come from, and how they are split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

# name: (task, public source). A file is `<name>.csv`, with the target as its last column.
FILES = {
    "boston": ("regression", "Harrison & Rubinfeld 1978; `Boston` in the R package MASS"),
    "concrete": ("regression", "Yeh 1998; UCI Concrete Compressive Strength"),
    "energy": ("regression", "Tsanas & Xifara 2012; UCI Energy Efficiency"),
    "wine_red": ("regression", "Cortez et al. 2009; UCI Wine Quality"),
    "spambase": ("classification", "Hopkins, Reeber, Forman & Suermondt 1999; UCI Spambase"),
    "icu_mortality": ("classification", "Silva et al.; PhysioNet/CinC Challenge 2012"),
    "bfi": ("classification", "Revelle, SAPA project; `bfi` in the R package psych"),
    "credit": ("classification", "Sanchez; `credit_data` in the R package modeldata"),
}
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
    y: pd.Series

    @classmethod
    def from_csv(cls, path: Path, task: str) -> "Table":
        frame = pd.read_csv(path)
        return cls(path.stem, task, frame.iloc[:, :-1], frame.iloc[:, -1])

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
        task, source = FILES[name]
        if data_dir is not None and (path := data_dir / f"{name}.csv").exists():
            yield Table.from_csv(path, task)
        else:
            print(f"Skipping {name}: no {name}.csv in --data-dir. Public source: {source}.")
