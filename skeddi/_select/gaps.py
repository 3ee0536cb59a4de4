"""Keep the gaps of the training rows from becoming evidence.

Where a test was ordered for the ill, that it has a value is evidence of illness. A selector that
learns this takes its own asking for evidence. So it learns from rows whose gaps are drawn.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from skeddi._model.joint import JointModel
from skeddi._table.rules.book import RuleBook
from skeddi._training import runs
from skeddi._training.plan import TrainingPlan

MAX_DRAWS = 4
MAX_ROWS = 8000  # a table gets no more draws than fit in these
MAX_LOST_EFFICIENCY = 0.1
FULL_EFFORT_SHARE = 0.4  # of gaps in a column, from which their model is trained in full
MIN_ITERATIONS = 4


class Filling(NamedTuple):
    plan: TrainingPlan  # of an imputer of [X | y]
    gaps: np.ndarray  # (rows, columns)
    n_draws: int


def find_gaps(values: np.ndarray, rules: RuleBook) -> np.ndarray:
    """The blank entries, but for those that do not apply."""
    blank = np.isnan(values)
    return np.asarray(blank & ~rules.inapplicable(values, ~blank))


def plan_filling(params: Mapping[str, Any], data: runs.Data, rules: RuleBook) -> Filling | None:
    """None if there is nothing to fill. The fewer the gaps, the less their draws matter."""
    gaps = find_gaps(data.values, rules)
    if not gaps.any():
        return None
    share = gaps.mean(0).max()
    plan = TrainingPlan.for_table(params, *data.shape[:2])
    shortened = math.ceil(plan.max_iter * math.sqrt(share / FULL_EFFORT_SHARE))
    max_iter = min(plan.max_iter, max(MIN_ITERATIONS, shortened))
    # With m draws, Rubin's relative efficiency is 1 / (1 + share / m).
    n_draws = min(math.ceil(share / MAX_LOST_EFFICIENCY), MAX_DRAWS, MAX_ROWS // len(gaps))
    return Filling(replace(plan, max_iter=max_iter, mixtures=False), gaps, max(1, n_draws))


def drawn(
    model: JointModel, values: np.ndarray, gaps: np.ndarray, generator: torch.Generator
) -> np.ndarray:
    """The rows with their `gaps` drawn given the rest of the row, which includes `y`."""
    return np.where(gaps, runs.drawn(model, values, generator), values)


def filled(filling: Filling, data: runs.Data, device: torch.device, seed: int) -> runs.Data:
    """A few copies of the table, each with its own draws."""
    with runs.start(filling.plan, data._replace(n_targets=0), device, seed, False) as run:
        model = run.complete()
    generator = run.rows.generator
    draws = [drawn(model, data.values, filling.gaps, generator) for _ in range(filling.n_draws)]
    originals = np.tile(data.originals, filling.n_draws)
    were_gaps = np.tile(filling.gaps, (filling.n_draws, 1))
    return data._replace(values=np.vstack(draws), originals=originals, drawn=were_gaps)
