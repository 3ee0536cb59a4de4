"""Warn where the training rows contradict a declared rule."""

import numpy as np

from skeddi._table.rules.book import RuleBook, share_broken
from skeddi._table.schema import Schema
from skeddi._utils.messages import warn

MAX_BROKEN = 0.05


def warn_of_broken_rules(schema: Schema, values: np.ndarray, rules: RuleBook) -> None:
    for rule in rules.rules:
        if (share := share_broken(rule, values)) > MAX_BROKEN:
            warn(
                f"You declared that {rule.describe(schema.modelled_columns)}, "
                f"but {share:.0%} of the rows that have both columns break that. They stay as they "
                "are, and fills obey the rule. Check that it is the right way round."
            )
