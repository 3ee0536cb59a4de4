"""Say so where extreme values are left out of training."""

import numpy as np

from skeddi._model.binning import Marginals
from skeddi._table.schema import Schema
from skeddi._utils.messages import listing, warn

SLIPS = 0.0025  # the share of a column that is put down to slips of the hand, without a word


def warn_of_extremes(schema: Schema, marginals: Marginals, values: np.ndarray) -> None:
    outside = (values < marginals.fences[:, 0]) | (values > marginals.fences[:, 1])
    many = outside.sum(0) > np.maximum(1, SLIPS * (~np.isnan(values)).sum(0))
    for slot in np.flatnonzero(many):
        column, own = schema.columns[schema.modelled[slot]], values[outside[:, slot], slot]
        warn(
            f"Column {column.name!r} has {len(own)} values far beyond all its others, such as "
            f"{listing(column.decode(own[:3]))}, and no other column explains them. They stay in "
            "the output, but are not trained on. If they stand for gaps, name them in "
            "missing_values. If they are real, take the column's logarithm."
        )
