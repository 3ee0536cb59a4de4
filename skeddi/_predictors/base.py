"""The protocols of the experts on a selector's targets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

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

    predicts_numbers = False  # then it has `predict_mean` too

    def predict_mean(self, values: Tensor) -> Tensor:
        """The (rows,) z-scores of a numeric target."""
        raise NotImplementedError

    def to(self, dtype: torch.dtype) -> Self:
        """In float32, where that makes its look-ahead quicker while a policy is learnt."""
        return self

    @classmethod
    @abstractmethod
    def fit(cls, examples: Examples) -> tuple[Self, list[Self]] | None:
        """The member, and for each fold one that has not seen it. None where it does not apply."""

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, layout: Layout, column: int) -> Self: ...


class Outcomes(NamedTuple):
    """What some questions may bring, for one target."""

    chance: Tensor  # (rows, questions, answers)
    # (rows, questions, answers, classes) probabilities. For a number the last axis has one entry:
    # its variance, which an expert gives as a share of that before the answer.
    after: Tensor


class ExactExpert(ABC):
    """An expert whose look-ahead has a closed form, and so needs no network and no gain head.

    A question is given as its features.
    """

    @property
    @abstractmethod
    def targets(self) -> list[int]:
        """The positions of those that it predicts."""

    @property
    def work(self) -> int:
        """Roughly the multiplications that one row's gains take, if that is much."""
        return 0

    @abstractmethod
    def covers(self, features: np.ndarray) -> bool:
        """Whether it can look ahead to this question. It is asked about no other."""

    @abstractmethod
    def outcomes(self, values: Tensor, questions: Sequence[np.ndarray]) -> list[Outcomes]:
        """One for each of `targets`."""

    @abstractmethod
    def gains(self, values: Tensor, questions: Sequence[np.ndarray]) -> Tensor:
        """(rows, questions): the mutual information of the answer and `targets`, in nats."""
