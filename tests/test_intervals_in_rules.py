"""Both ends of an interval are values that the rules allow."""

import numpy as np
import pandas as pd
import pytest

from skeddi import LongitudinalImputer
from tests.helpers import hide, quick_imputer, slowly

N_ROWS = 400
EITHER = pytest.mark.parametrize("repeated", [False, slowly(True)])


def intervals(X, repeated, **params):
    """The table with gaps, its relations, and the ends of its intervals."""
    imputer = quick_imputer(**params)
    gappy = hide(X, 0.2)
    if repeated:
        imputer = LongitudinalImputer(imputer, subject="id", time="wave")
        gappy = gappy.assign(id=np.arange(N_ROWS) // 4, wave=np.arange(N_ROWS) % 4)
    lower, upper = imputer.fit(gappy).impute_interval(gappy)
    return gappy, imputer.relations_, lower[X.columns], upper[X.columns]


@EITHER
def test_rounded_shares_stay_between_0_and_100(repeated):
    shares = np.random.default_rng(0).dirichlet([0.2, 0.3, 0.4, 0.2], N_ROWS)
    X = pd.DataFrame(100 * shares, columns=list("abcd")).round(1)
    _, relations, lower, upper = intervals(X, repeated)
    assert len(relations) == 1
    assert lower.min(axis=None) == 0
    assert upper.max(axis=None) == pytest.approx(100)


@EITHER
def test_a_computed_entry_stays_under_the_column_that_bounds_it(repeated):
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.gamma(3, 5, (N_ROWS, 2)), columns=["a", "b"])
    X = parts.assign(total=parts.sum(axis=1)).round(1)
    X["cap"] = X["total"] + rng.exponential(5, N_ROWS).round(1) * (rng.random(N_ROWS) < 0.7)
    gappy, relations, lower, upper = intervals(X, repeated, max_value={"total": "cap"})
    assert len(relations) == 1
    computed = gappy["total"].isna() & gappy[["a", "b", "cap"]].notna().all(axis=1)
    assert (upper["total"] > lower["total"])[computed].any()
    assert not (upper["total"] > gappy["cap"] + 1e-9).any()


@EITHER
def test_a_whole_number_is_not_rounded_past_its_bound(repeated):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(1, 8, N_ROWS).round(2)})
    X["years"] = np.floor(X["age"] * rng.uniform(0.7, 1, N_ROWS)).astype("Int64")
    gappy, _, _, upper = intervals(X, repeated, max_value={"years": "age"})
    assert not (upper["years"] > gappy["age"]).any()
