"""The distribution of a smooth column's departure, seen in the column's own units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skeddi._longitudinal.process import stretch, unwarp, warp
from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.support import Support

MAX_SKEW = 0.5  # in logarithms: a wide lognormal's mean rests on a tail that no data has shown


@dataclass(frozen=True)
class Departure:
    """It has what `Filler` needs of a `PredictiveDistribution`. Arrays are (entries,)."""

    standard: PredictiveDistribution
    center: np.ndarray  # warped, like `scale` and `span`
    scale: np.ndarray
    floor: float
    span: float
    column: int
    support: Support  # of the columns themselves
    within: Tensor | None = None  # (entries, 2) the interval that the table's rules leave

    def subset(self, kept: Tensor) -> "Departure":
        own = kept.cpu().numpy()
        parts = self.standard.subset(kept), self.center[own], self.scale[own]
        return Departure(*parts, self.floor, self.span, self.column, self.support)

    def _tensor(self, x: np.ndarray) -> Tensor:
        return torch.as_tensor(x, device=self.standard.rows.device)

    def _standardised(self, x: Tensor) -> Tensor:
        return self._tensor((warp(x.cpu().numpy(), self.floor) - self.center) / self.scale)

    def _restored(self, standard: Tensor, skew: np.ndarray | float = 0) -> Tensor:
        # A jump of many deviations between close visits is not as many between distant ones.
        reach = np.maximum(self.span, 4 * self.scale)
        moved = self.center + (self.scale * standard.cpu().numpy()).clip(-reach, reach) + skew
        return self._tensor(unwarp(moved, self.floor)).clamp(*self._limits.T)

    @cached_property
    def _limits(self) -> Tensor:
        usual = self.support.limits[self.column].expand(len(self.center), 2)
        return usual if self.within is None else self.within

    @cached_property
    def _truncated(self) -> PredictiveDistribution:
        ruled = self._limits != self.support.limits[self.column]
        cuts = torch.where(ruled, self._limits, self.support.cuts[self.column].clamp(-1e150, 1e150))
        ends = self._standardised(cuts.T).T.clamp(*self.standard.gaps.support.limits[self.column])
        return replace(self.standard, within=ends)

    def mean(self) -> Tensor:
        if not self.floor:
            return self._restored(self._truncated.mean())
        deviation = self.scale * self._truncated.deviation().cpu().numpy()
        return self._restored(self._truncated.mean(), np.minimum(deviation**2 / 2, MAX_SKEW))

    def deviation(self) -> Tensor:
        slope = stretch(unwarp(self.center, self.floor), self.floor)
        return self.standard.deviation() * self._tensor(self.scale * slope)

    def interval(self, coverage: float) -> tuple[Tensor, ...]:
        return tuple(map(self._restored, self._truncated.interval(coverage)))

    def draw(self, component: Tensor, level: Tensor) -> Tensor:
        return self._restored(self._truncated.draw(component, level))

    def shares(self, options: Tensor) -> Tensor:
        ones, middles = torch.ones_like(self.standard.gaps.jump), (options[1:] + options[:-1]) / 2
        reached = (self.standard.cdf(self._standardised(x), inclusive=True) for x in middles)
        return torch.stack([0 * ones, *reached, ones], 1).diff()

    def log_density(self, x: Tensor) -> Tensor:
        slope = self._tensor(self.scale * stretch(x.cpu().numpy(), self.floor))
        return self.standard.log_density(self._standardised(x)) - slope.log()
