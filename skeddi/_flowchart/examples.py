"""What a flowchart is grown on: the real rows, and variants of them that the selector labels.

A variant keeps part of a real row and its gaps, and has the rest drawn from the model. That is
closer to the table than a row drawn whole, and gives a deep node as many rows as it needs.
"""

from dataclasses import dataclass

import numpy as np
import torch

from skeddi._select.fitted import FittedSelector
from skeddi._training.runs import drawn

N_VARIANTS, MAX_REAL = 20_000, 50_000
REDRAWN = 0.5  # the share of a variant's entries, on average
REAL_SHARE = 0.2  # of the weight, in the search for splits


@dataclass(frozen=True)
class Examples:
    values: np.ndarray  # (examples, features)
    labels: np.ndarray  # (examples, classes) probabilities, or (examples, 1) expected values
    outcomes: np.ndarray  # (examples,) for a regression: the real value, or one that is likely
    weights: np.ndarray  # (examples,) 1 on average for a real row, and 1 for a variant
    real: np.ndarray  # (examples,)

    @property
    def search_weights(self) -> np.ndarray:
        """They add up to the number of real rows."""
        variant = (1 - REAL_SHARE) * self.real.sum() / (~self.real).sum()
        return np.asarray(self.weights * np.where(self.real, REAL_SHARE, variant))


def filled_and_with_random_gaps(
    fitted: FittedSelector, values: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row has its gaps drawn given the rest and its target, and then gets another row's.

    So "no answer" is still learnt, but says nothing. What does not apply stays blank.
    """
    generator = torch.Generator().manual_seed(fitted.policy.seed + 1)
    filled = _finished(fitted, drawn(fitted.model, np.c_[values, truth], generator))
    filled = np.where(blank := np.isnan(values), filled, values)
    moved = blank[torch.randperm(len(values), generator=generator).numpy()]
    for rule in fitted.filler.rules.conditions:
        first, then = rule.columns
        filled[blank[:, then] & ~rule.holds(filled[:, first]), then] = np.nan
        moved[:, [first, then]] = False
    return filled, np.where(moved, np.nan, filled)


def _finished(fitted: FittedSelector, draws: np.ndarray) -> np.ndarray:
    """Their features, as values that the columns can hold."""
    columns = (fitted.schema.columns[j] for j in fitted.schema.modelled)
    return np.column_stack([c.finish(draws[:, k], drawn=True) for k, c in enumerate(columns)])


def examples_of(
    fitted: FittedSelector, values: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> Examples:
    """`truth` has positions in the classes, or numbers."""
    generator, model = torch.Generator().manual_seed(fitted.policy.seed), fitted.model

    def uniform(*shape: int) -> np.ndarray:
        return torch.rand(shape, generator=generator, dtype=torch.float64).numpy()

    order = uniform(len(values)).argsort()[:MAX_REAL]
    values, truth, weights = values[order], truth[order], weights[order] / weights[order].mean()
    effort = (fitted.imputer.plan.compute_fraction or 1) * min(1, 30 / values.shape[1]) ** 0.5
    n = max(500, round(min(N_VARIANTS, 40 * len(values)) * effort))
    source = values[np.searchsorted(weights.cumsum(), (np.arange(n) + 0.5) / n * weights.sum())]
    kept = np.where(uniform(*source.shape) < 2 * REDRAWN * uniform(n, 1), np.nan, source)
    for rule in fitted.filler.rules.conditions:  # the row's gaps follow from these
        kept[:, rule.columns[0]] = source[:, rule.columns[0]]
    variants = _finished(fitted, drawn(model, model.layout.with_targets(kept), generator))
    variants[np.isnan(source)] = np.nan
    if fitted.classes:
        labels = np.vstack([np.eye(len(fitted.classes[0]))[truth], fitted.predict_proba(variants)])
        outcomes = np.zeros(len(labels))
    else:
        labels = np.r_[truth, fitted.predict(variants, None)][:, None]
        noise = torch.randn(n, generator=generator, dtype=torch.float64).numpy()
        likely = labels[-n:, 0] + noise * fitted.deviations(variants)[:, 0]
        outcomes = np.r_[truth, likely.clip(truth.min(), truth.max())]
    real = np.arange(len(labels)) < len(values)
    return Examples(
        np.vstack([values, variants]), labels, outcomes, np.r_[weights, np.ones(n)], real
    )
