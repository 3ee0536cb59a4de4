"""The Gaussian model's exact look-ahead, for any number of numeric targets.

Given what is known, the unknown entries are jointly normal. An answer x then lowers the targets'
covariance C by u u', where u = cov(y, x) / sd(x), whatever its value is. So it tells

    I(x; y) = -log(1 - u' inverse(C) u) / 2

about all the targets together (Cover and Thomas, 2006, chapter 8), and what they share counts once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skeddi._model.gaussian import Gaussian
from skeddi._model.layout import Layout
from skeddi._predictors.base import ExactExpert, Outcomes

# They are part of the stored format.
RESOLUTION = 1e-4  # a variance that is added to each target's, so that no gain is infinite
# Plain information would value a scale's last items most, since they make that scale exact, though
# other scales are far less certain. So C is evened out first. That changes nothing for one target.
EVENING = 0.5  # the share of the way by which each target's variance is raised to the largest
DECORRELATION = 0.1  # the share by which their correlations are lowered

MIN_VARIANCE = 1e-9
ENTRY_WORK = 1000  # multiplications that take as long as one covariance of a target and a feature


@dataclass(frozen=True)
class GaussianExpert(ExactExpert):
    layout: Layout
    gaussian: Gaussian  # it has the targets

    @cached_property
    def _slots(self) -> dict[int, int]:
        return {column: k for k, column in enumerate(self.gaussian.columns.tolist())}

    @cached_property
    def _target_slots(self) -> list[int]:
        return [slot for column, slot in self._slots.items() if column in self.layout.targets]

    @property
    def targets(self) -> list[int]:
        columns = self.gaussian.columns[self._target_slots]
        return (columns - self.layout.targets.start).tolist()

    @property
    def work(self) -> int:
        return ENTRY_WORK * len(self.targets) * len(self._slots)

    def covers(self, features: np.ndarray) -> bool:
        return len(features) > 0 and all(j in self._slots for j in features.tolist())

    def steps(
        self, values: Tensor, questions: Sequence[np.ndarray]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The targets' (rows, targets) mean, their covariance C, and each question's u.

        That is (rows, questions, targets, features): a group has a u for each of its features, once
        those are made independent. It is 0 for what is known, and as padding.
        """
        z = self.layout.standardise(values)
        prior = self.gaussian.covariance
        targets = self._target_slots
        mean, explained = self.gaussian.given(z)
        with_targets = prior[targets] - explained[..., targets].mT @ explained
        unknown = z[:, self.gaussian.columns].isnan()
        links = with_targets * unknown[:, None]

        variance = (prior.diag() - explained.square().sum(1)).clamp(min=MIN_VARIANCE)
        first = [self._slots[int(features[0])] for features in questions]
        steps = z.new_zeros(len(z), len(questions), len(targets), max(map(len, questions)))
        steps[..., 0] = (links / variance.sqrt()[:, None])[..., first].mT
        for q, features in enumerate(questions):
            if len(features) > 1:
                slots = [self._slots[j] for j in features.tolist()]
                among = prior[slots][:, slots] - explained[..., slots].mT @ explained[..., slots]
                among += (~unknown[:, slots] + MIN_VARIANCE).diag_embed()
                root = torch.linalg.cholesky_ex(among).L
                whitened = torch.linalg.solve_triangular(root, links[..., slots].mT, upper=False)
                steps[:, q, :, : len(slots)] = whitened.mT
        return mean[:, targets], with_targets[..., targets], steps

    def gains(self, values: Tensor, questions: Sequence[np.ndarray]) -> Tensor:
        patterns, pattern = _patterns(values)
        _, covariance, steps = self.steps(patterns, questions)
        root = torch.linalg.cholesky_ex(_evened(covariance)).L

        # The squared canonical correlations of a question's features with the targets.
        by_target = steps.transpose(1, 2)
        whitened = torch.linalg.solve_triangular(root, by_target.flatten(2), upper=False)
        whitened = whitened.view(by_target.shape).transpose(1, 2)
        if steps.shape[3] == 1:
            squared = whitened.square().sum(2)
        else:
            squared = torch.linalg.svdvals(whitened).square()
        return -(1 - squared).clamp(min=RESOLUTION).log().sum(2)[pattern] / 2

    def outcomes(self, values: Tensor, questions: Sequence[np.ndarray]) -> list[Outcomes]:
        """One answer stands for all, since the variance that is left does not depend on it."""
        patterns, pattern = _patterns(values)
        _, covariance, steps = self.steps(patterns, questions)
        variances = covariance.diagonal(dim1=1, dim2=2)[:, None] + RESOLUTION
        left = (1 - steps.square().sum(3) / variances).clamp(min=0)[pattern]
        chance = torch.ones_like(left[..., :1])
        return [Outcomes(chance, share[..., None, None]) for share in left.unbind(2)]


def _evened(covariance: Tensor) -> Tensor:
    """Of (rows, targets, targets)."""
    identity = torch.eye(covariance.shape[1]).to(covariance)
    covariance = covariance + RESOLUTION * identity
    variances = covariance.diagonal(dim1=1, dim2=2)
    stretch = (variances.lerp(variances.amax(1, keepdim=True), EVENING) / variances).sqrt()
    stretched = covariance * stretch[:, None] * stretch[..., None]
    return stretched.lerp(stretched * identity, DECORRELATION)


def _patterns(values: Tensor) -> tuple[Tensor, Tensor]:
    """One row for each set of known entries, and each row's place among those.

    A covariance depends only on which entries are known.
    """
    known = np.packbits(~values.isnan().cpu().numpy(), 1)
    _, first, place = np.unique(known.view(f"V{known.shape[1]}")[:, 0], True, True)
    return values[first], torch.as_tensor(place, device=values.device)
