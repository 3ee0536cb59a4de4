"""Tables for the golden models of relations, and of the rarer kinds of column."""

import numpy as np
import pandas as pd

from tests.helpers import clinic, hide


def related(n_rows, seed=0):
    """A sum, a product, a lookup, a one-hot block, a bound and two implications."""
    X = clinic(n_rows, seed)[0][["age", "smoker", "ward", "sodium", "lactate"]]
    rng = np.random.default_rng(seed + 100)
    shift = rng.choice(["day", "evening", "night"], n_rows)
    return X.assign(
        salts=X["sodium"] + X["lactate"],
        load=X["age"] * X["lactate"],
        wing=np.where(X["ward"] == "C", "west", "east"),
        **{name: pd.array(shift == name) for name in ("day", "evening", "night")},
        peak=X["sodium"] + rng.exponential(2, n_rows),
        packs=rng.gamma(9, 2, n_rows) * (X["smoker"] == "yes"),
        pension=np.where(X["age"] < 50, "none", rng.choice(["none", "part", "full"], n_rows)),
    )


def loosely_related(n_rows):
    """A sum with a term that may not apply, rounded percentages, and a block without one level."""
    X = related(n_rows)[["age", "smoker", "sodium", "lactate", "day", "evening", "packs"]]
    percentages = (100 * np.random.default_rng(200).dirichlet([6, 9, 5], n_rows)).round()
    return X.assign(
        packs=X["packs"].where(X["smoker"] == "yes"),
        bill=X["age"] + X["packs"],
        **dict(zip(("work", "rest", "play"), percentages.T, strict=True)),
    )


def readings(n_rows):
    """Each unit of time, a code for a gap, and a constant, an empty and a computed column."""
    X = clinic(n_rows)[0][["age", "sodium", "lactate"]]
    rng = np.random.default_rng(100)
    days = pd.date_range("2024-01-01 09:00", periods=n_rows, tz="Europe/Berlin")
    X = X.assign(
        born=(pd.Timestamp("2024") - pd.to_timedelta(365 * X["age"], "D")).dt.date,
        woke=pd.to_datetime(rng.integers(300, 600, n_rows), unit="m").time,
        stay=pd.to_timedelta(rng.integers(1, 90, n_rows), "h"),
        seen=days[rng.permutation(n_rows)],
        month=pd.period_range("2023-01", periods=24, freq="M")[rng.integers(24, size=n_rows)],
        falls=rng.choice([0, 1, 2, 3, 999], n_rows),
        dose=5.0,
    )
    X = hide(X.drop(columns="age"), 0.1)
    return X.assign(notes=np.nan, total=X[["sodium", "lactate"]].sum(axis=1))
