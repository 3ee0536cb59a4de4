"""All the rules of a table, and what they leave open in a row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skeddi._table.rules.base import Domain, Finish, Rule, position
from skeddi._table.rules.declared import AppliesIf, AtMost
from skeddi._table.rules.find_formulas import SLIPS
from skeddi._table.rules.formulas import Product, Sum, with_implied
from skeddi._table.rules.implications import Implication
from skeddi._table.rules.lookups import Bands, Lookup, OneHot
from skeddi._table.schema import Schema

# A new kind of rule is registered here, under the name that is stored.
RULES: dict[str, type[Rule]] = {
    "applies_if": AppliesIf,
    "at_most": AtMost,
    "one_hot": OneHot,
    "sum": Sum,
    "product": Product,
    "lookup": Lookup,
    "bands": Bands,
    "implication": Implication,
}
MAX_ROUNDS = 12


def share_broken(rule: Rule, values: np.ndarray) -> float:
    """Among the rows that put it to the test. One such row alone is put down to a slip."""
    rows = values[~np.isnan(values[:, rule.columns]).any(1)]
    return max(0, int(rule.breaks(rows).sum()) - 1) / max(1, rule.n_tested(rows))


@dataclass(frozen=True)
class RuleBook:
    """Where rules conflict in a row, the earlier one wins: so the declared ones come first.

    `odds` has, for each of `first_conditions`, what is added to the log odds that the condition
    holds in a row where all that follows from it is blank.
    """

    rules: Sequence[Rule] = ()
    odds: dict[int, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def found(self) -> list[Rule]:
        return [rule for rule in self.rules if not isinstance(rule, AppliesIf | AtMost)]

    @cached_property
    def conditions(self) -> list[AppliesIf]:
        return [rule for rule in self.rules if isinstance(rule, AppliesIf)]

    @cached_property
    def condition_columns(self) -> list[int]:
        """Each after those that decide whether it applies."""
        return list(dict.fromkeys(int(rule.columns[0]) for rule in self.conditions))

    @cached_property
    def first_conditions(self) -> list[int]:
        """The position of the first rule that has each condition."""
        return [
            k for k, rule in enumerate(self.conditions) if self.siblings(rule)[0] == rule.columns[1]
        ]

    def log_odds(self, blank: np.ndarray) -> np.ndarray:
        """(rows, conditions): `odds`, where it applies."""
        found = np.zeros((len(blank), len(self.conditions)))
        for k, odds in self.odds.items():
            found[:, k] = odds * blank[:, self.siblings(self.conditions[k])].all(1)
        return found

    def describe(self, schema: Schema) -> list[str]:
        return [rule.describe(schema.modelled_columns) for rule in self.found]

    def among(self, n_columns: int) -> "RuleBook":
        """Those of the first columns alone, for rows of which a blank entry was not asked."""
        book = RuleBook([rule for rule in self.rules if rule.columns.max() < n_columns])
        return RuleBook(book.rules, dict.fromkeys(book.first_conditions, 0.0))

    def obeyed_by(self, values: np.ndarray) -> "RuleBook":
        """Without the found rules that these rows break, or that would bar their new values."""

        def holds(rule: Rule) -> bool:
            seen = ((own, values[~np.isnan(values[:, j]), j]) for j, own in rule.options().items())
            nothing_new = all((position(own, x) >= 0).all() for own, x in seen)
            return nothing_new and share_broken(rule, values) <= 2 * SLIPS

        return RuleBook([r for r in self.rules if r not in self.found or holds(r)], self.odds)

    @cached_property
    def computed(self) -> list[Rule]:
        """The formulas and bands whose last column can follow any values of their others."""
        loose: list[Rule] = [rule for rule in self.rules if isinstance(rule, Sum | Bands)]
        while True:
            bound = {j for rule in self.rules if rule not in loose for j in rule.columns.tolist()}
            results = [rule.columns[-1] for rule in loose]
            kept = [
                r for r in loose if r.columns[-1] not in bound and results.count(r.columns[-1]) == 1
            ]
            if len(kept) == len(loose):
                return kept
            loose = kept

    @cached_property
    def results(self) -> list[int]:
        return [int(rule.columns[-1]) for rule in self.computed]

    def free(self, gaps: np.ndarray) -> np.ndarray:
        """The gaps that may take any value, if the `results` are then computed again."""
        free = gaps.copy()
        for rule in (rule for rule in self.rules if rule not in self.computed):
            free[:, rule.columns] = False
        for rule in self.computed * len(self.computed):
            free[:, rule.columns[:-1]] &= free[:, rule.columns[-1:]]
        free[:, self.results] = False
        return free

    def takes_options(self, domain: Domain, column: int) -> np.ndarray:
        rows = np.zeros(len(domain.values), bool)
        for rule in self.rules:
            rows |= rule.binds(domain, column)
        return rows & domain.allowed[column].any(1) if column in domain.allowed else rows

    @cached_property
    def columns(self) -> set[int]:
        return {j for rule in self.rules for j in rule.columns.tolist()}

    @cached_property
    def options(self) -> dict[int, np.ndarray]:
        found: dict[int, np.ndarray] = {}
        for rule in self.rules:
            for column, own in rule.options().items():
                found[column] = np.union1d(found.get(column, own), own)
        return found

    @cached_property
    def depths(self) -> Counter[int]:
        """For each column, the length of the longest chain of implications that leads to it."""
        pairs = [rule.columns.tolist() for rule in self.rules if isinstance(rule, Implication)]
        depths = Counter[int]()
        for _ in range(MAX_ROUNDS):  # a chain may go round in a circle
            for key, result in pairs:
                depths[result] = max(depths[result], depths[key] + 1)
        return depths

    @cached_property
    def _all(self) -> list[Rule]:
        formulas = [rule for rule in self.rules if isinstance(rule, Sum)]
        return [*self.rules, *with_implied(formulas)[len(formulas) :]]

    def siblings(self, rule: AppliesIf) -> list[int]:
        """The columns that have the same condition."""
        same = (
            r
            for r in self.conditions
            if r.columns[0] == rule.columns[0] and np.array_equal(r.listed, rule.listed)
        )
        return [int(other.columns[1]) for other in same]

    def inapplicable(self, values: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The entries that the `known` ones show not to apply."""
        found = np.zeros(values.shape, bool)
        for rule in self.conditions:
            condition, column = rule.columns
            unmet = np.where(
                known[:, condition], ~rule.holds(values[:, condition]), found[:, condition]
            )
            found[:, column] |= unmet
        return found

    def undecided(self, domain: Domain) -> np.ndarray:
        """The gaps that may yet turn out not to apply."""
        found = np.zeros_like(domain.open)
        for rule in self.conditions:
            condition, column = rule.columns
            listed, allowed = rule.holds(self.options[condition]), domain.allowed[condition]
            unsure = (allowed & ~listed).any(1) | ~allowed.any(1) | domain.absent[:, condition]
            found[:, column] |= (unsure | found[:, condition]) & ~domain.present[:, column]
        return found

    def propagate(self, domain: Domain, finish: Finish) -> None:
        """Apply the rules until nothing more follows. An entry with one value left is settled."""
        for _ in range(MAX_ROUNDS):
            changed, domain.changed = domain.changed, set()
            for rule in self._all:
                if changed.isdisjoint(rule.columns.tolist()):
                    continue
                if (domain.open[:, rule.columns] | domain.absent[:, rule.columns]).any():
                    rule.restrict(domain)
            determined = domain.open & (domain.lower == domain.upper) & ~self.undecided(domain)
            for column in np.flatnonzero(determined.any(0)).tolist():
                rows = determined[:, column]
                domain.settle(column, rows, domain.lower[rows, column], finish)
            if not domain.changed:
                return
