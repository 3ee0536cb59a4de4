"""What the implications leave open of a subject's unknown constants, over all its visits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skeddi._impute.settling import Settler
from skeddi._longitudinal.context import Dynamics
from skeddi._longitudinal.roles import Role
from skeddi._longitudinal.visits import Visits
from skeddi._table.rules.base import Domain
from skeddi._table.rules.implications import Implication


@dataclass(frozen=True)
class Implied:
    """A constant is settled at the first visit, but hours at a later one rule out "no job" too."""

    settler: Settler
    ends: dict[int, np.ndarray]  # (rows, 2) for the constants that have no options
    allowed: dict[int, np.ndarray]  # (rows, options) for the others

    @classmethod
    def of(
        cls,
        settler: Settler,
        dynamics: Dynamics,
        visits: Visits,
        values: np.ndarray,
        gaps: np.ndarray,
    ) -> Self:
        found = cls(settler, {}, {})
        rules = [rule for rule in settler.rules.rules if isinstance(rule, Implication)]
        ruled = {j for rule in rules for j in rule.columns.tolist()}
        columns = [j for j in sorted(ruled) if dynamics.roles[j] == Role.CONSTANT]
        if not (dynamics.ahead and gaps[:, columns].any()):
            return found
        domain = settler.start(values, gaps)
        for j in columns:
            if j in domain.allowed:
                allowed = np.logical_and.reduceat(domain.allowed[j], visits.starts)
                found.allowed[j] = allowed[visits.subject]
            else:
                lower = np.maximum.reduceat(domain.lower[:, j], visits.starts)
                upper = np.minimum.reduceat(domain.upper[:, j], visits.starts)
                found.ends[j] = np.column_stack([lower, upper])[visits.subject]
        return found

    def take(self, rows: np.ndarray) -> Self:
        ends = {j: own[rows] for j, own in self.ends.items()}
        return replace(self, ends=ends, allowed={j: own[rows] for j, own in self.allowed.items()})

    def impose(self, domain: Domain) -> None:
        """Except on a subject whose visits contradict one another."""
        for j, allowed in self.allowed.items():
            domain.allow(j, allowed, np.asarray(allowed.any(1)))
        for j, ends in self.ends.items():
            lower, upper = np.where(ends[:, 0] <= ends[:, 1], ends.T, np.nan)
            domain.narrow(j, lower, upper)
        if self.allowed or self.ends:
            self.settler.propagate(domain)
