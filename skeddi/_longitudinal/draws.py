"""One drawn table, visit by visit: each draw is evidence for the subject's later ones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from skeddi._impute.drawing import Shift, shifted
from skeddi._longitudinal import subjects
from skeddi._longitudinal.constants import Bounds, with_traits
from skeddi._longitudinal.context import Sweep
from skeddi._longitudinal.filling import VisitFiller
from skeddi._longitudinal.forecasts import Forecaster
from skeddi._longitudinal.roles import Role
from skeddi._longitudinal.visits import Visits
from skeddi._model.sampling import one_parameter_draw


@dataclass(frozen=True)
class PanelDraw:
    """What all the subjects of one table share."""

    member: int  # of the networks
    seed: int
    shift: Shift

    def _with_drawn_parameters(self, filler: VisitFiller) -> VisitFiller:
        generator, old = torch.Generator().manual_seed(self.seed), filler.forecaster
        of_rows = one_parameter_draw(old.of_rows, self.member, generator)[0]
        of_changes = (
            old.of_changes and one_parameter_draw(old.of_changes, self.member, generator)[0]
        )
        processes = old.dynamics.processes.perturbed(np.random.default_rng([self.seed, 0]))
        forecaster = Forecaster(replace(old.dynamics, processes=processes), of_rows, of_changes)
        return filler.for_draws(forecaster, self.shift.tilts)

    def _noise(self, visits: Visits, n_columns: int) -> np.ndarray:
        """(rows, columns, 3) uniform numbers, each a hash of the seed, the subject and the place.

        From one stream, an entry's numbers would depend on other subjects and on later visits.
        """
        salts = np.random.default_rng([self.seed, 1]).integers(2**63, size=3 * n_columns)
        places = pd.util.hash_array(visits.key + visits.rank.astype(np.uint64))
        bits = pd.util.hash_array((places[:, None] ^ salts.astype(np.uint64)).ravel())
        return np.asarray(((bits >> 12) + 0.5) / 2**52).reshape(len(visits), n_columns, 3)

    def __call__(
        self, filler: VisitFiller, visits: Visits, values: np.ndarray, gaps: np.ndarray
    ) -> np.ndarray:
        """A shifted amount is not carried on, or a run of gaps would be shifted more and more."""
        filler, amounts = self._with_drawn_parameters(filler), self.shift.amounts
        dynamics, noise = filler.forecaster.dynamics, self._noise(visits, values.shape[1])
        values, gaps = subjects.known(filler, visits, values, gaps)
        unshifted = gaps & ~np.isin(np.arange(gaps.shape[1]), list(amounts))
        values = with_traits(filler, visits, values, unshifted, noise[..., 1])[0]
        bounds = Bounds(filler, visits, values, gaps := gaps & np.isnan(values))
        implied = filler.implied(visits, values, gaps)
        trend, constant = dynamics.trend(visits, values), dynamics.roles == Role.CONSTANT
        sweep = Sweep(dynamics, visits, subjects.evidence(filler, values, gaps), trend)
        plain, moved = values.copy(), values.copy()

        def begun(table: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            drawn_before = gaps[rows] & constant & (visits.rank[rows, None] > 0)
            own = np.where(drawn_before, bounds.held(table[rows - 1], rows), values[rows])
            return own, gaps[rows] & np.isnan(own)

        for rows in visits.steps:
            context, uniform = sweep.predict(rows), noise[rows, :, :2]
            drawn = filler.fill(*begun(plain, rows), context, uniform, implied.take(rows))
            plain[rows] = bounds.held(drawn, rows)
            sweep.update(rows, plain[rows])
            if amounts:
                given = *begun(moved, rows), plain[rows], amounts, noise[rows, :, 2]
                own = shifted(filler.filler, *given)
                own = filler.fill(
                    own, gaps[rows] & np.isnan(own), context, uniform, implied.take(rows)
                )
                moved[rows] = bounds.held(own, rows)
        return moved if amounts else plain
