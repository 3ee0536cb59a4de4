"""Fill the gaps of some visits, given their context, within the row imputer's rules."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skeddi._impute.filling import GOLDEN, Filler, OpenEntries
from skeddi._longitudinal.context import Context
from skeddi._longitudinal.forecasts import Forecaster
from skeddi._longitudinal.implied import Implied
from skeddi._longitudinal.visits import Visits
from skeddi._table.rules.base import Domain
from skeddi._utils.chunks import row_chunks


class RuleFiller(Filler):
    @cached_property
    def limits(self) -> np.ndarray:
        """A product's columns are not held near their range at fit: a subject may lie beyond it."""
        return np.asarray(self.model.support.limits.cpu().numpy())


@dataclass(frozen=True)
class VisitFiller:
    """Methods take (rows, columns) floats, and their gaps. They need torch's inference mode."""

    filler: RuleFiller
    forecaster: Forecaster

    def fill(
        self,
        values: np.ndarray,
        gaps: np.ndarray,
        context: Context,
        noise: np.ndarray | None = None,
        implied: Implied | None = None,
    ) -> np.ndarray:
        """Estimates, or with (rows, columns, 2) uniform `noise`, a draw."""
        filled, odds = values.copy(), self.filler.rules.log_odds(gaps)

        def fill(domain: Domain, rows: np.ndarray, attempt: int) -> np.ndarray:
            own = None if noise is None else noise[rows]
            if attempt:  # the last one left a rule no value to take
                moves = attempt * GOLDEN ** np.arange(1, values.shape[1] + 1)[:, None]
                own = ((np.zeros((len(rows), 1, 2)) if own is None else own) + moves) % 1
            if implied is not None:
                implied.take(rows).impose(domain)
            self._settle(domain, context.take(rows), odds[rows], own, drawn=noise is not None)
            return domain.values

        for rows in self._chunks(gaps):
            filled[rows] = self.filler.until_obeyed(fill, values[rows], gaps[rows], rows)
        return filled

    def implied(self, visits: Visits, values: np.ndarray, gaps: np.ndarray) -> Implied:
        return Implied.of(self.filler, self.forecaster.dynamics, visits, values, gaps)

    def _chunks(self, wanted: np.ndarray) -> list[np.ndarray]:
        rows = np.flatnonzero(wanted.any(1))
        return [rows[part] for part in row_chunks(len(rows), self.forecaster.chunk_rows)]

    def _settle(
        self,
        domain: Domain,
        context: Context,
        odds: np.ndarray,
        noise: np.ndarray | None,
        *,
        drawn: bool,
    ) -> None:
        """A draw is given the draws before it; an estimate, only what was known at the start."""
        filler, tensor = self.filler, self.filler.model.layout.tensor
        forecasts = {} if drawn else self.forecaster(domain.values, context, domain.open)
        for column in filler.draw_order:
            if drawn and domain.open[:, column].any():
                wanted = domain.open & (np.arange(len(filler.columns)) == column)
                forecasts = self.forecaster(domain.values, context, wanted)
            for forecast in forecasts.get(column, ()):
                if (kept := domain.open[forecast.rows, column]).any():
                    rows, found, _ = forecast.subset(kept)
                    own = OpenEntries(domain, column, rows, found, odds[rows])
                    if noise is not None and (drawn or column in filler.rules.columns):
                        filler.draw(own, tensor(noise[rows, column].T))
                    else:
                        filler.choose(own, filler.truncated(own).mean().cpu().numpy(), None)

    def intervals(
        self,
        values: np.ndarray,
        gaps: np.ndarray,
        context: Context,
        implied: Implied,
        coverage: float,
    ) -> np.ndarray:
        """(rows, columns, 2). A computed entry is uncertain only by the data's rounding."""
        filler, domain = self.filler, self.filler.start(values, gaps)
        implied.impose(domain)
        ends = filler.rounding_intervals(values, gaps, domain)
        wanted = domain.open & filler.model.layout.marginals.ordered
        for chunk in self._chunks(wanted):
            forecasts = self.forecaster(domain.values[chunk], context.take(chunk), wanted[chunk])
            for column, forecast in ((j, f) for j, own in forecasts.items() for f in own):
                own = OpenEntries(domain, column, chunk[forecast.rows], forecast.found, np.zeros(0))
                cut = forecast._replace(found=filler.truncated(own)).bounds(coverage)
                ends[own.rows, column] = own.interval(
                    filler.columns[column], forecast.bounds(coverage), cut
                )
        return np.asarray(ends)

    def log_densities(self, values: np.ndarray, scored: np.ndarray, context: Context) -> np.ndarray:
        """(rows,): the sum over the `scored` entries of log p(entry | all else)."""
        total, tensor = np.zeros(len(values)), self.filler.model.layout.tensor
        for column in range(values.shape[1]):
            wanted = scored & (np.arange(values.shape[1]) == column)
            for chunk in self._chunks(wanted):
                shown = np.where(wanted[chunk], np.nan, values[chunk])
                forecasts = self.forecaster(shown, context.take(chunk), wanted[chunk])
                for rows, found, _ in forecasts[column]:
                    x = tensor(values[chunk[rows], column])
                    total[chunk[rows]] += found.log_density(x).cpu().numpy()
        return total

    def for_draws(self, forecaster: Forecaster, tilts: dict[int, np.ndarray]) -> "VisitFiller":
        return VisitFiller(replace(self.filler, drawn=True, tilts=tilts), forecaster)
