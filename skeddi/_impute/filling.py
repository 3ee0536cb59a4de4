"""Fill the gaps of rows one column after another, each within what the rules still allow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from skeddi._impute.settling import Settler
from skeddi._model import outputs, sampling
from skeddi._model.distribution import PredictiveDistribution
from skeddi._table.columns import Column
from skeddi._table.rules.base import Domain
from skeddi._table.rules.lookups import OneHot
from skeddi._utils.chunks import row_chunks
from skeddi._utils.devices import default_torch
from skeddi._utils.messages import listing, warn

N_ATTEMPTS = 40  # bounds cannot foresee everything, such as a quotient that must be a whole number
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over (0, 1)


@dataclass(frozen=True)
class OpenEntries:
    """The open entries of one column."""

    domain: Domain
    column: int
    rows: np.ndarray
    distribution: PredictiveDistribution
    odds: np.ndarray  # (rows, conditions); see `RuleBook.log_odds`

    @property
    def ends(self) -> list[np.ndarray]:
        """The (rows, 1) lowest and highest values that the rules leave."""
        return [end[self.rows, self.column, None] for end in (self.domain.lower, self.domain.upper)]

    def interval(self, column: Column, whole: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        """The calibration holds for the whole distribution, unless a rule excludes its mean."""
        low, high = self.ends
        mean = self.distribution.mean().cpu().numpy()[:, None]
        ends = np.where((low < mean) & (mean < high), whole, truncated)
        return np.column_stack([column.finish(x, within=(low[:, 0], high[:, 0])) for x in ends.T])


@dataclass(frozen=True)
class Filler(Settler):
    """`tilts` has, for some columns of levels, what is added to each level's log odds."""

    tilts: Mapping[int, np.ndarray] = field(default_factory=dict)

    @property
    def draw_order(self) -> list[int]:
        """`order`, with the tilted columns right after the conditions."""
        early = {*self.tilts, *self.rules.condition_columns}
        return sorted(self.order, key=lambda column: column not in early)

    def _open(
        self, domain: Domain, column: int, given: np.ndarray, odds: np.ndarray
    ) -> OpenEntries | None:
        if not len(rows := np.flatnonzero(domain.open[:, column])):
            return None
        found = self.model.column_distribution(self.model.layout.tensor(given[rows]), column)
        return OpenEntries(domain, column, rows, found, odds[rows])

    def truncated(self, gaps: OpenEntries) -> PredictiveDistribution:
        """A whole number on a bound keeps all that rounds to it, so results must be clipped."""
        column, (low, high) = self.columns[gaps.column], gaps.ends
        half = column.whole * column.step / 2
        within = self.model.layout.tensor(self.limits[gaps.column].clip(low - half, high + half))
        return replace(gaps.distribution, within=within)

    def _shares(self, gaps: OpenEntries) -> tuple[np.ndarray, np.ndarray]:
        """The column's options, and the (rows, options) probability of each, given the rules."""
        column, n_levels = gaps.column, len(self.columns[gaps.column].levels)
        options = self.rules.options.get(column, np.arange(n_levels, dtype=float))
        shares = gaps.distribution.shares(self.model.layout.tensor(options)).cpu().numpy()
        logits = np.log(shares.clip(min=1e-300))
        if column in self.tilts:
            logits += self.tilts[column][options.astype(int)]
        for k, rule in enumerate(self.rules.conditions):
            if rule.columns[0] == column:
                logits += gaps.odds[:, k, None] * rule.holds(options)
        if column in gaps.domain.allowed:
            logits[~gaps.domain.allowed[column][gaps.rows]] = -1e9
        return options, softmax(logits, 1)

    def choose(self, gaps: OpenEntries, x: np.ndarray, level: np.ndarray | None) -> None:
        """Settle at `x`; or, where there are options, at their quantile `level` or the best."""
        has_levels = bool(self.columns[gaps.column].levels)
        if (
            listed := self.rules.takes_options(gaps.domain, gaps.column)[gaps.rows] | has_levels
        ).any():
            options, shares = self._shares(gaps)
            if level is not None:
                chosen = (shares.cumsum(1) <= level[:, None]).sum(1).clip(max=len(options) - 1)
            elif has_levels:
                chosen = shares.argmax(1)
            else:
                distance = abs(options - (shares @ options)[:, None])
                chosen = np.where(shares > 0, distance, np.inf).argmin(1)
            x = np.where(listed, options[chosen], x)
        self.settle(gaps.domain, gaps.column, gaps.rows, x)

    def draw(self, gaps: OpenEntries, noise: Tensor) -> None:
        self.choose(gaps, self.truncated(gaps).draw(*noise).cpu().numpy(), noise[1].cpu().numpy())

    @default_torch()
    @torch.inference_mode()
    def until_obeyed(
        self,
        fill: Callable[[Domain, np.ndarray, int], np.ndarray],
        values: np.ndarray,
        gaps: np.ndarray,
        about: np.ndarray,
    ) -> np.ndarray:
        """A row is filled again if it breaks a rule that its observed values do not break.

        `fill` gets the domain of some rows, their part of `about`, and the number of the attempt.
        """
        filled, unmet = values.copy(), set[int]()
        for chunk in row_chunks(len(values), self.model.network.chunk_rows):
            rows, found = np.arange(len(values))[chunk], values[chunk]
            for attempt in range(N_ATTEMPTS):
                domain = self.start(values[rows], gaps[rows], loosely=2 * attempt >= N_ATTEMPTS)
                hopeless = (domain.conflicts & ~self.rules.undecided(domain)).any(1)
                if attempt % 4 == 1:
                    self.solve(domain, found)
                found, done = fill(domain, about[rows], attempt), ~domain.broken | hopeless
                filled[rows[done | (not attempt)]] = found[done | (not attempt)]
                rows, found = rows[~done], found[~done]
                if not len(rows):
                    break
            else:
                unmet |= {*np.flatnonzero(domain.conflicts[~done].any(0)).tolist()}
        if unmet:
            names = listing(self.columns[j].name for j in sorted(unmet))
            warn(
                f"In some rows, no values of {names} were found that obey all the table's rules. "
                "Check those rows' observed values against relations_ and the declared rules."
            )
        return filled

    def _estimate(self, domain: Domain, odds: np.ndarray, attempt: int) -> np.ndarray:
        """Means are taken before any is settled: each is given the observed entries alone."""
        given, tensor = domain.values.copy(), self.model.layout.tensor
        filled = outputs.impute(self.model, tensor(given)).cpu().numpy()
        ruled = [j for j in self.order if j in self.rules.columns]
        every = {j: gaps for j in ruled if (gaps := self._open(domain, j, given, odds))}
        for column, gaps in every.items():
            filled[gaps.rows, column] = self.truncated(gaps).mean().cpu().numpy()
        for block in (rule for rule in self.rules.rules if isinstance(rule, OneHot)):
            self._choose_in(block, domain, every)
        for k, (column, gaps) in enumerate(every.items()):
            if (kept := domain.open[gaps.rows, column]).any():
                parts = gaps.rows[kept], gaps.distribution.subset(tensor(kept)), gaps.odds[kept]
                gaps = OpenEntries(domain, column, *parts)
                if attempt:  # quantiles, so that no row depends on another
                    self.draw(
                        gaps, tensor(np.full((2, kept.sum()), attempt * GOLDEN ** (k + 1) % 1))
                    )
                else:
                    self.choose(gaps, filled[gaps.rows, column], None)
        filled[:, ruled] = domain.values[:, ruled]
        return np.asarray(filled)

    def _choose_in(self, block: OneHot, domain: Domain, every: Mapping[int, OpenEntries]) -> None:
        """The likeliest of a block, where each alone may be more likely false than true."""
        shares = np.zeros((len(domain.values), len(block.columns)))
        for k, column in enumerate(block.columns.tolist()):
            if gaps := every.get(column):
                shares[gaps.rows, k] = self._shares(gaps)[1][:, 1]
        best = np.c_[(1 - shares.sum(1)) * (not block.exhaustive), shares].argmax(1) - 1
        for k, column in enumerate(block.columns.tolist()):
            usable = domain.open[:, column] & ~self.rules.undecided(domain)[:, column]
            if len(rows := np.flatnonzero(usable & (best == k))):
                self.settle(domain, column, rows, np.ones(len(rows)))

    def estimates(self, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Means and most probable levels. An entry that does not apply is NaN."""
        if not self.rules:
            return self.model.apply(outputs.impute, values)
        return self.until_obeyed(self._estimate, values, gaps, self.rules.log_odds(gaps))

    def rounding_intervals(
        self, values: np.ndarray, gaps: np.ndarray, domain: Domain
    ) -> np.ndarray:
        """(rows, columns, 2) for the entries that are settled in the `domain` of these rows.

        A computed entry is uncertain by the data's rounding, as far as the rules let it be.
        """
        ends = domain.values[..., None] + domain.slack[..., None] * [-1, 1]
        computed = (domain.slack > 0) & ~np.isnan(domain.values)
        if not computed.any():
            return np.asarray(ends)
        lower, upper = self.widest(values, gaps)
        # A bound that the observed entries have overruled does not hold.
        lower[domain.values < lower - domain.slack] = -np.inf
        upper[domain.values > upper + domain.slack] = np.inf
        for column in np.flatnonzero(computed.any(0)).tolist():
            rows = computed[:, column]
            within = lower[rows, column], upper[rows, column]
            for side in (0, 1):
                x = ends[rows, column, side]
                ends[rows, column, side] = self.columns[column].finish(x, within=within)
        return np.asarray(ends)

    @default_torch()
    @torch.inference_mode()
    def intervals(self, values: np.ndarray, gaps: np.ndarray, coverage: float) -> np.ndarray:
        """(rows, columns, 2), inside the rules, and widened where needed to hold the estimate."""
        plain = partial(outputs.intervals, coverage=coverage)
        if not self.rules:
            return self.model.apply(plain, values)
        domain, estimates = self.start(values, gaps), self.estimates(values, gaps)
        ends, odds = self.model.apply(plain, domain.values), self.rules.log_odds(gaps)
        settled = ~np.isnan(domain.values)
        ends[settled] = self.rounding_intervals(values, gaps, domain)[settled]
        for column in (j for j in self.rules.columns if not self.columns[j].levels):
            if own := self._open(domain, column, domain.values, odds):
                cut = torch.stack(self.truncated(own).interval(coverage), 1).cpu().numpy()
                ends[own.rows, column] = own.interval(
                    self.columns[column], ends[own.rows, column], cut
                )
            ends[:, column, 0] = np.minimum(ends[:, column, 0], estimates[:, column])
            ends[:, column, 1] = np.maximum(ends[:, column, 1], estimates[:, column])
        return ends

    def draws(
        self,
        values: np.ndarray,
        gaps: np.ndarray,
        generator: torch.Generator,
        shared: Tensor | None = None,
    ) -> np.ndarray:
        """From a model that has one network. See `sampling.draw`."""
        draw = partial(sampling.draw, generator=generator, shared=shared)
        if not self.rules and not self.tilts:
            return self.model.apply(draw, values)
        tensor, order = self.model.layout.tensor, self.draw_order

        def fill(domain: Domain, odds: np.ndarray, attempt: int) -> np.ndarray:
            def choose(
                found: PredictiveDistribution, column: int, rows: Tensor, noise: Tensor
            ) -> Tensor:
                if column not in self.rules.columns and column not in self.tilts:
                    return found.draw(*noise)
                own = rows.cpu().numpy()
                if (kept := domain.open[own, column]).any():
                    parts = own[kept], found.subset(tensor(kept)), odds[own[kept]]
                    self.draw(OpenEntries(domain, column, *parts), noise[:, tensor(kept)])
                return tensor(domain.values[own, column])

            filled = draw(self.model, tensor(domain.values), order=order, choose=choose)
            return np.asarray(filled.cpu().numpy())

        return self.until_obeyed(fill, values, gaps, self.rules.log_odds(gaps))
