"""A fitted model of a table: it asks its experts about some gaps, and stacks their opinions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skeddi._model.calibration import Calibration
from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.gaps import Gaps
from skeddi._model.gaussian import Gaussian, conditionals
from skeddi._model.geometry import BinGeometry
from skeddi._model.jumps import Jumps
from skeddi._model.latent_classes import Bag
from skeddi._model.layout import Layout
from skeddi._model.opinions import Opinions
from skeddi._model.partial_vae import PartialVAE
from skeddi._model.stack import ALL_ODDS, Stack
from skeddi._model.support import Support
from skeddi._utils.chunks import row_chunks
from skeddi._utils.devices import default_torch


@dataclass(frozen=True)
class JointModel:
    """Every method takes (rows, columns) float64 values, with NaN for what is not observed.

    Inference is in float64, so that a row's result does not depend on its batch.
    """

    network: PartialVAE
    gaussians: list[Gaussian]
    calibration: Calibration
    support: Support
    jumps: Jumps
    bags: Sequence[Bag] = ()  # they give means, and no density

    @property
    def layout(self) -> Layout:
        return self.network.layout

    @cached_property
    def without_bags(self) -> "JointModel":
        """A quicker model, whose means are a little less close."""
        return replace(self, bags=()) if self.bags else self

    @cached_property
    def geometry(self) -> list[BinGeometry]:
        return [BinGeometry(self.layout, block) for block in self.layout.blocks]

    @cached_property
    def means_are_gaussian(self) -> bool:
        """Then the networks have no weight in any mean, and need not be run for one."""
        alone = self.layout.ordered & (self.calibration.mean_odds == ALL_ODDS)
        return bool((alone & ~self.support.informative & (self.jumps.height == 0)).all())

    def bounded(self, bounds: np.ndarray) -> "JointModel":
        return replace(self, support=self.support.bounded(self.layout, bounds))

    @default_torch()
    @torch.inference_mode()
    def apply(
        self, function: Callable[["JointModel", Tensor], Tensor], values: np.ndarray
    ) -> np.ndarray:
        """A function of the model and of rows, on any number of those, in bounded memory."""
        chunks = row_chunks(len(values), self.network.chunk_rows)
        results = [function(self, self.layout.tensor(values[rows])) for rows in chunks]
        return torch.cat(results).cpu().numpy()

    def distributions(self, values: Tensor, wanted: Tensor) -> Iterator[PredictiveDistribution]:
        """The distributions of the `wanted` entries, which must be gaps, block by block."""
        z = self.layout.standardise(values)
        hidden = self.network.hidden(self.network.embed(values))
        asked = wanted.any(0)
        gaussians = [gaussian for gaussian in self.gaussians if asked[gaussian.columns].any()]
        mean, variance = conditionals(gaussians, z, asked)
        bags = self._bag_moments(values, z, wanted)
        for geometry in self.geometry:
            rows, slots = wanted[:, geometry.block.columns].nonzero().T
            if not len(rows):
                continue
            columns = geometry.block.columns[slots]
            p = self.network.probabilities(hidden, geometry.block, rows, slots).T
            found = self.distribution(
                geometry, z, rows, slots, p, mean[rows, columns], variance[rows, columns]
            )
            if bags is not None:
                bag_means, bag_variances = bags[rows, columns].unbind(2)
                odds = torch.stack([bag.odds[columns] for bag in self.bags], 1)
                found = found.with_opinions(bag_means=bag_means, bag_variances=bag_variances)
                found = found.with_weights(bag_odds=odds)
            yield found

    def column_distribution(self, values: Tensor, column: int) -> PredictiveDistribution:
        wanted = torch.zeros_like(values, dtype=torch.bool)
        wanted[:, column] = True
        return next(self.distributions(values, wanted))

    def _bag_moments(self, values: Tensor, z: Tensor, wanted: Tensor) -> Tensor | None:
        """(rows, columns, bags, 2) means and variances, in the rows that want a number."""
        rows = (wanted & self.layout.ordered).any(1)
        if not self.bags or not rows.any():
            return None
        moments = z.new_ones(*z.shape, len(self.bags), 2)
        for k, bag in enumerate(self.bags):
            moments[rows, :, k] = bag.predict(values[rows], z[rows])
        return moments

    def distribution(
        self,
        geometry: BinGeometry,
        z: Tensor,
        rows: Tensor,
        slots: Tensor,
        p: Tensor,
        mean: Tensor,
        variance: Tensor,
    ) -> PredictiveDistribution:
        """From the networks' (gaps, bins) probabilities, and the Gaussian model's moments."""
        columns = geometry.block.columns[slots]
        beyond = self.support.beyond(z, rows, columns)
        gaps = Gaps(geometry, self.support, rows, slots, beyond, self.jumps.at(z, rows, columns))
        if self.support.trend_scale:
            mean = self._held_in(mean, variance, z, gaps)
        stack = Stack(
            Opinions(gaps, p, mean, variance),
            gaussian_odds=self.calibration.mean_odds[columns],
            density_share=self.calibration.density_share[columns],
        )
        return PredictiveDistribution(stack)

    def _held_in(self, mean: Tensor, variance: Tensor, z: Tensor, gaps: Gaps) -> Tensor:
        """In a row like the training rows, only a close fit may lead far out of a column's range.

        A weak slope on the long tail of another column would make a rich customer 150 years old.
        """
        layout = self.layout
        low, high = layout.standardise(torch.stack([layout.lowest, layout.highest]))
        signal_to_noise = (1 - variance) / variance
        room = 2 * signal_to_noise.clamp(min=0.1)
        held = mean.clamp(low[gaps.columns] - room, high[gaps.columns] + room)
        far = ((held != mean) & (gaps.beyond == 0)).nonzero()[:, 0]
        if not len(far):
            return mean
        evidence = z[gaps.rows[far]]
        in_usual_rows = far[~((evidence < low) | (evidence > high)).any(1)]
        return mean.index_copy(0, in_usual_rows, held[in_usual_rows])
