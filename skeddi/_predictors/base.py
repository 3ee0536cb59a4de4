"""The protocol of a model that answers "what is y?"."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from skeddi._model.joint import JointModel
from skeddi._model.layout import Layout
from skeddi._model.partial_vae import PartialVAE
from skeddi._training.masks import TrainingRows
from skeddi._utils.chunks import row_chunks
from skeddi._utils.devices import default_torch
from skeddi._utils.state import State

MAX_EXAMPLES = 16_000  # that a member learns from


class TargetPredictor(ABC):
    """p(y | x_O), from (rows, columns) float64 values with NaN for what is unknown, y included.

    A result is a list with one tensor a target. The classes of a numeric target are its bins.
    """

    @abstractmethod
    def predict_proba(self, values: Tensor) -> list[Tensor]:
        """(rows, classes)."""

    def predict_proba_after(self, values: Tensor, columns: Tensor, answers: Tensor) -> list[Tensor]:
        """(rows, answers, classes), had a row's unknown `columns[k]` the value `answers[k]`.

        Override it where there is a quicker way than trying each.
        """
        rows = values[:, None].repeat(1, len(columns), 1)
        rows[:, torch.arange(len(columns)), columns] = answers
        return [p.unflatten(0, rows.shape[:2]) for p in self.predict_proba(rows.flatten(0, 1))]

    @default_torch()
    @torch.inference_mode()
    def probabilities(self, network: PartialVAE, features: np.ndarray) -> list[np.ndarray]:
        """`predict_proba` of any number of (rows, features) floats, in bounded memory."""
        chunks = (features[rows] for rows in row_chunks(len(features), network.chunk_rows))
        layout = network.layout
        parts = [self.predict_proba(layout.tensor(layout.with_targets(chunk))) for chunk in chunks]
        return [torch.cat(target).cpu().numpy() for target in zip(*parts, strict=True)]

    def confidence(self, network: PartialVAE, features: np.ndarray) -> np.ndarray:
        """The probability of the likeliest class, of the least certain target."""
        return np.asarray(np.min([p.max(1) for p in self.probabilities(network, features)], 0))


@dataclass(frozen=True)
class Examples:
    """What a member learns from: the training rows, under the masks that acquisition leaves."""

    values: Tensor  # (examples, columns)
    truth: np.ndarray  # (examples, classes) one-hot, or (examples, 1) z-scores of a number
    held_out: Tensor  # (folds, examples)
    column: int  # of the target
    rows: TrainingRows  # unmasked, with the layout, the plan and the random generator
    model: JointModel
    fold_models: list[JointModel]  # for each fold, the model as it is without those rows

    @property
    def numeric(self) -> bool:
        return bool(self.model.layout.ordered[self.column])


class Member(TargetPredictor):
    """A predictor of one target that can join the ensemble. Register it in `MEMBERS`."""

    max_loss_ratio = math.inf  # of its own loss to the best other's, beyond which it is left out
    min_look_ahead_weight = 0.2  # with less, it is not worth asking about every possible answer
    predicts_numbers = False  # then it has `predict_mean` too

    def predict_mean(self, values: Tensor) -> Tensor:
        """The (rows,) z-scores of a numeric target."""
        raise NotImplementedError

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples) -> tuple[Self, list[Self]] | None:
        """The member, and for each fold one that has not seen it. None where it does not apply."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, layout: Layout, column: int) -> Self: ...
