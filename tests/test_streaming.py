"""`partial_fit` on chunks that bring what the first one lacked."""

import numpy as np
import pandas as pd
import pytest

from skeddi import LongitudinalImputer, PartialVAEImputer
from tests.helpers import hide_measures, quick_imputer, rmse, slowly, ward

pytestmark = pytest.mark.filterwarnings("error")
MEANS = [0, 8, -6, 3]


def chunk(k, sites, seed=0):
    x, noise = np.random.default_rng([k, seed]).normal(size=(2, 300))
    return pd.DataFrame({"site": sites[k], "x": x, "y": MEANS[k] + x + noise})


@pytest.mark.parametrize("sites", [list("ABCD"), [1, 2, 3, 40]])
@pytest.mark.parametrize("n_sites", [2, slowly(4)])
def test_a_file_sorted_by_site_is_learnt(sites, n_sites):
    imputer = quick_imputer() if n_sites == 2 else PartialVAEImputer(random_state=0)
    for k in range(n_sites):
        imputer.partial_fit(chunk(k, sites))
    for k in range(n_sites):
        new = chunk(k, sites, seed=1)
        assert rmse(imputer.transform(new.assign(y=np.nan))["y"], new["y"]) < 1.35  # the best: 1


def test_a_new_site_may_lie_anywhere_and_a_chunk_may_lack_a_column():
    far = chunk(1, "AB").assign(y=lambda X: X["y"] + 30)
    imputer = quick_imputer().partial_fit(chunk(0, "AB")).partial_fit(far)
    imputer.partial_fit(far[:1].assign(x=np.nan))
    assert rmse(imputer.transform(far.assign(y=np.nan))["y"], far["y"]) < 1.35


def test_the_first_site_of_a_sorted_file_is_not_taken_for_a_tick_box():
    X = chunk(0, [1.0])
    with pytest.raises(ValueError, match=r"'site' holds only 1\.0"):
        quick_imputer().partial_fit(X.assign(site=X["site"].mask(X.index % 3 == 0)))


def test_a_column_that_the_first_chunk_lacked_is_learnt():
    with pytest.warns(UserWarning, match="'y' has no value"):
        imputer = quick_imputer().partial_fit(chunk(0, "A").assign(y=np.nan))
    new = chunk(0, "A", seed=2)
    filled = imputer.partial_fit(chunk(0, "A", seed=1)).transform(new.assign(y=np.nan))
    assert rmse(filled["y"], new["y"]) < 1.1


def test_a_chunk_in_other_units_is_refused_and_one_that_goes_on_is_learnt():
    first = chunk(0, "A")
    further = first.assign(x=first["x"] + 20, y=first["y"] - 5)
    imputer = quick_imputer(max_iter=8).partial_fit(first)
    with pytest.raises(ValueError, match=r"'x' has 300 values far outside.*as_is"):
        imputer.partial_fit(further)
    imputer.set_params(as_is=["x", "y"]).partial_fit(further)
    assert rmse(imputer.transform(further.assign(y=np.nan))["y"], further["y"]) < 1.25


@pytest.mark.slow
def test_repeated_measures_learn_a_later_level_only_if_the_first_chunk_declared_it():
    first, later = hide_measures(ward()), hide_measures(ward(seed=1)).replace({"unit": {"C": "D"}})
    imputer = LongitudinalImputer(quick_imputer(), subject="id", time="week")
    with (
        pytest.warns(UserWarning, match="not seen at fit: 'D'"),
        pytest.warns(UserWarning, match=r"'unit' that the first.*categorical dtype"),
    ):
        imputer.partial_fit(first).partial_fit(later)
    units = {"unit": pd.CategoricalDtype(list("ABCD"))}
    imputer = LongitudinalImputer(quick_imputer(), subject="id", time="week")
    filled = imputer.partial_fit(first.astype(units)).partial_fit(later).transform(later)
    assert "D" in set(filled["unit"][later["unit"].isna()])
