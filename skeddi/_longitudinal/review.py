"""What the review of a table needs to know, and to refuse, for repeated measures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skeddi._impute.base import BaseImputer
from skeddi._longitudinal.fitted import FittedPanel
from skeddi._longitudinal.keys import Keys
from skeddi._longitudinal.visits import Visits
from skeddi._table.containers import Table
from skeddi._table.review.declarations import Declarations
from skeddi._table.schema import Schema
from skeddi._table.spelling import texts_where
from skeddi._utils.messages import locate, locate_all


def refuse_outgrown(
    fitted: FittedPanel, imputer: BaseImputer, schema: Schema, outgrown: list[int]
) -> None:
    """Beyond its bins, a column of quantities still learns a straight trend. A level does not."""
    allowed = Declarations.read(schema.names, imputer.get_params(deep=False)).as_is | {
        fitted.keys.time
    }
    for j in outgrown:
        before, now = fitted.schema.columns[j], schema.columns[j]
        if now.levels or before.constant is not None or not before.modelled:
            advice = "If they are levels, a categorical dtype can declare them all in that chunk."
        elif j not in allowed:
            advice = f"Or give the imputer as_is=[{now.name!r}], to learn a straight trend there."
        else:
            continue
        raise ValueError(
            f"Column {now.name!r} has values that the first chunk did not prepare for. Start again "
            f"with a first chunk that is a random sample of the subjects. {advice}"
        )


def _names_the_subject(table: Table, j: int, subjects: np.ndarray) -> bool:
    """Whether a column of text has one value for each subject, as a name beside an ID has."""
    if not texts_where(table.column(j), bool).any():
        return False
    codes = pd.factorize(table.column(j).astype(str).where(table.column(j).notna()))[0]
    pairs = np.unique(np.c_[subjects, codes][codes >= 0], axis=0)
    n_subjects, n_values = (len(np.unique(own)) for own in pairs.T)
    return n_values >= 5 and min(n_subjects, n_values) >= 0.9 * len(pairs)


def pass_through(imputer: BaseImputer, table: Table, keys: Keys, visits: Visits) -> None:
    """Keep the subject's ID and other names from the row imputer, even an ID that is a category."""
    names, listed = table.names or list(range(table.shape[1])), imputer.categorical_features
    given: Mapping[Any, str] = imputer.column_kinds or {}
    kinds = {names[locate(key, names, "column_kinds")]: kind for key, kind in given.items()}
    declared = Declarations.read(names, imputer.get_params(deep=False))
    subjects = visits.in_table_order(visits.subject)
    undeclared = set(range(len(names))) - {*declared.kinds, *declared.as_is, keys.time}
    aliases = [j for j in sorted(undeclared) if _names_the_subject(table, j, subjects)]
    imputer.column_kinds = kinds | {names[j]: "passthrough" for j in (keys.subject, *aliases)}
    if listed is not None and not (isinstance(listed, str) and listed == "from_dtype"):
        chosen = set(locate_all(listed, names, "categorical_features")) - {keys.subject}
        imputer.categorical_features = [j in chosen for j in range(len(names))]
