"""A selector's targets. Their entries are predicted as they stand, so none is read another way."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from skeddi._table.columns import distinct_entries
from skeddi._table.review import numbers, text
from skeddi._table.review.declarations import TARGET, Declarations
from skeddi._table.review.findings import Finding, Reading
from skeddi._utils.messages import listing


def review_target(targets: Sequence[pd.Series], declared: Declarations) -> Iterator[Finding]:
    for series in () if TARGET in declared.as_is else targets:
        gaps: Sequence[object]
        if series.dtype.kind in "iuf":
            values = series.to_numpy(float, na_value=np.nan)
            gaps = numbers.find_codes(*np.unique(values[np.isfinite(values)], return_counts=True))
            groups = []
        else:
            index, entries = distinct_entries(series, "y")
            gaps = text.placeholders(entries)
            counts = np.bincount(index[index >= 0], minlength=len(entries))
            groups = text.spellings_of_levels(entries, counts)
        if gaps:
            yield Finding(
                f"y holds {listing(gaps)}, like a code for a gap.",
                Reading("The target is unknown in those rows. Fit without them."),
                Reading.as_is("It is a real value.", TARGET),
            )
        if groups:
            yield Finding(
                "y has classes that differ only by case or spaces, or by a final period: "
                f"{listing(groups[0])}.",
                Reading(
                    "They are one class. Make them alike, as with .str.strip(' .').str.lower()."
                ),
                Reading.as_is("They are distinct.", TARGET),
            )
