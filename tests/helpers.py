"""Small tables with known structure, and estimators that fit them quickly."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import torch

from skeddi import BayesianPartialVAEImputer, EDDISelector, PartialVAEImputer

QUICK = {"max_iter": 2, "n_hidden": 16, "n_networks": 2, "batch_size": 32, "random_state": 0}


def slowly(value):
    """A case that is left to `make test-all`."""
    return pytest.param(value, marks=pytest.mark.slow)


def quick_imputer(**params):
    return PartialVAEImputer(**QUICK | params)


def quick_bayesian(**params):
    return BayesianPartialVAEImputer(**QUICK | {"n_weight_samples": 4} | params)


def quick_selector(estimator=None, **params):
    return EDDISelector(estimator, **{"imputer": quick_imputer(), "random_state": 0} | params)


def hide(table, rate=0.25, seed=0):
    gaps = np.random.default_rng(seed).random(table.shape) < rate
    return table.mask(gaps) if isinstance(table, pd.DataFrame) else np.where(gaps, np.nan, table)


def rmse(found, truth):
    return float(np.sqrt(np.mean(np.square(np.subtract(found, truth)))))


def correlated(n_rows=300, n_columns=4, rho=0.8, seed=0):
    """Standard normal columns, each pair correlated at `rho`."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(n_rows, 1))
    return rho**0.5 * shared + (1 - rho) ** 0.5 * rng.normal(size=(n_rows, n_columns))


def clinic(n_rows=400, seed=0):
    """A mixed frame and a text label. Every column tells something about the label."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=n_rows)

    def noisy(spread):
        return risk + spread * rng.normal(size=n_rows)

    frame = pd.DataFrame(
        {
            "age": (55 + 10 * noisy(1.5)).round().astype(int),
            "smoker": np.where(noisy(1) > 0, "yes", "no"),
            "pain": (3.5 + noisy(0.8)).round().clip(1, 6).astype(int),
            "ward": pd.Categorical.from_codes(np.digitize(noisy(1), [-0.6, 0.6]), list("ABC")),
            "fever": noisy(1) > 0.5,
            "sodium": 140 + 3 * noisy(0.7),
            "lactate": np.exp(noisy(0.4) / 2),
        }
    )
    return frame, pd.Series(np.where(noisy(0.3) > 0, "ill", "well"), name="outcome")


def ward(n_subjects=40, seed=0):
    """Five uneven visits of each subject. `sex` and `height` are constant, and `kg` grows."""
    rng, shape = np.random.default_rng(seed), (n_subjects, 5)
    week = (rng.uniform(0.5, 2.5, shape) * (np.arange(5) > 0)).cumsum(1).round(2)
    level, wobble = rng.normal(size=(5, n_subjects, 1)), rng.normal(size=(4, *shape))
    columns = {
        "id": np.array([[f"p{k:03}"] for k in range(n_subjects)]),
        "week": week,
        "sex": np.where(level[0] > 0, "f", "m"),
        "height": (170 + 8 * level[1]).round(3),
        "kg": 70 + 10 * level[2] + week + 0.4 * wobble[0],
        "pulse": 70 + 5 * level[3] + 4 * wobble[1],
        "fever": np.where(level[3] + wobble[2] > 0.5, "yes", "no"),
        "unit": np.array(list("ABC"))[np.digitize(level[4] + 0.15 * wobble[3], [-0.4, 0.4])],
    }
    return pd.DataFrame({name: np.broadcast_to(x, shape).ravel() for name, x in columns.items()})


def hide_measures(table, rate=0.25, seed=0):
    return hide(table, rate, seed).assign(id=table["id"], week=table["week"])


class StandardLayout:
    """What an exact expert needs of a layout, for columns that are z-scores already."""

    def __init__(self, n_features, n_targets):
        self.targets = range(n_features, n_features + n_targets)

    def standardise(self, values):
        return values


@contextlib.contextmanager
def doubles():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SURROUNDINGS = [doubles, torch.inference_mode, torch.no_grad, lambda: torch.device("meta")]
