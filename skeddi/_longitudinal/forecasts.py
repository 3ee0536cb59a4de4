"""Each gap's distribution: from the model that sees other visits, or from the row's alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from skeddi._longitudinal.context import Context, Dynamics
from skeddi._longitudinal.departure import Departure
from skeddi._longitudinal.roles import Role
from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.joint import JointModel

# The row alone must be this much sharper to be preferred, as it is where a formula nearly holds.
ROW_MARGIN = 0.5


class Forecast(NamedTuple):
    """Some entries of one column."""

    rows: np.ndarray
    found: Any  # a `PredictiveDistribution` or a `Departure`
    model: JointModel

    def subset(self, kept: np.ndarray) -> "Forecast":
        own = self.found.subset(self.model.layout.tensor(kept))
        return Forecast(self.rows[kept], own, self.model)

    def width(self) -> np.ndarray:
        """Half that of a 90% interval, were the distribution normal."""
        return np.asarray(self.found.deviation().cpu().numpy() * ndtri(0.95))

    def bounds(self, coverage: float) -> np.ndarray:
        return torch.stack(self.found.interval(coverage), 1).cpu().numpy()


@dataclass(frozen=True)
class Forecaster:
    dynamics: Dynamics
    of_rows: JointModel
    of_changes: JointModel | None  # of `Dynamics.table`; None where no column changes

    @property
    def chunk_rows(self) -> int:
        return min(model.network.chunk_rows for model in (self.of_rows, self.of_changes) if model)

    def __call__(
        self, values: np.ndarray, context: Context, wanted: np.ndarray
    ) -> dict[int, list[Forecast]]:
        """By column. The `wanted` entries must be NaN in `values`."""
        informed = self.dynamics.informed(context)
        ordered = self.of_rows.layout.marginals.ordered
        alone = dict(_by_column(self.of_rows, values, wanted & (ordered | ~informed)))
        found = {column: [forecast] for column, forecast in alone.items()}
        if self.of_changes is None or not (wanted & informed).any():
            return found
        table = self.dynamics.table(values, context)
        measured = ~np.isnan(values[:, self.dynamics.roles > Role.CONSTANT]).all(1)
        asked = np.pad(wanted & informed, [(0, 0), (0, table.shape[1] - values.shape[1])])
        for column, own in _by_column(self.of_changes, table, asked):
            if self.dynamics.roles[column] == Role.SMOOTH:
                own = own._replace(found=self._departure(own, column, context))
            elif column in self.dynamics.categories:
                own = own._replace(found=self._category(own, column, context, table[own.rows]))
            if ordered[column]:
                rival, shared = alone[column], informed[alone[column].rows, column]
                loses = shared.copy()
                loses[shared] = ~(_outdoes(rival, shared, own) & measured[own.rows])
                both = rival.subset(~loses), own.subset(loses[shared])
                found[column] = [forecast for forecast in both if len(forecast.rows)]
            else:
                found.setdefault(column, []).append(own)
        return found

    def _category(
        self, forecast: Forecast, column: int, context: Context, table: np.ndarray
    ) -> PredictiveDistribution:
        """The other visits' shares, times the networks' odds with this visit's entries to without.

        From few rows, a network would not learn for each of many levels that it tends to stay.
        """
        model, found = forecast.model, forecast.found
        table[:, np.flatnonzero(self.dynamics.roles > Role.CONSTANT)] = np.nan
        without = model.column_distribution(
            model.layout.tensor(table), column
        ).opinions.network_bins
        shares = context.shares[forecast.rows, self.dynamics.categories[column]]
        shares = np.pad(shares, [(0, 0), (0, without.shape[1] - shares.shape[1])])
        p = model.layout.tensor(shares) * (found.opinions.network_bins + 1e-9) / (without + 1e-9)
        return found.with_opinions(network_bins=p / p.sum(1, keepdim=True))

    def _departure(self, forecast: Forecast, column: int, context: Context) -> Departure:
        processes = self.dynamics.processes
        k = int(np.searchsorted(self.dynamics.series, column))
        place = context.mean[forecast.rows, k], context.deviation[forecast.rows, k]
        shape = float(processes.floor[k]), float(processes.span[k])
        return Departure(forecast.found, *place, *shape, column, self.of_rows.support)


def _outdoes(rival: Forecast, shared: np.ndarray, own: Forecast) -> np.ndarray:
    """For a subject unlike all at fit, the row alone is sure and wrong. So it must also agree."""
    width = own.width()
    if (sharper := rival.width()[shared] < ROW_MARGIN * width).any():
        means = [forecast.found.mean().cpu().numpy() for forecast in (rival, own)]
        sharper &= abs(means[0][shared] - means[1]) < 2 * width
    return np.asarray(sharper)


def _by_column(
    model: JointModel, values: np.ndarray, wanted: np.ndarray
) -> Iterator[tuple[int, Forecast]]:
    rows, tensor = np.flatnonzero(wanted.any(1)), model.layout.tensor
    blocks: Iterator[PredictiveDistribution] = iter(())
    if len(rows):
        blocks = model.distributions(tensor(values[rows]), tensor(wanted[rows]))
    for block in blocks:
        for column in block.columns.unique().tolist():
            own = block.subset(block.columns == column)
            yield column, Forecast(rows[own.rows.cpu().numpy()], own, model)
