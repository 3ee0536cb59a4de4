"""A stored selector keeps the settings that it was fitted with."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from skeddi import EDDISelector, load
from skeddi._io import format2_stack
from tests import golden
from tests.helpers import clinic, quick_selector

X, Y = clinic(60)


def reopened(selector, **params):
    """As if format 2 had stored it with these parameters."""
    state = selector.__getstate__()
    opened = EDDISelector.__new__(EDDISelector)
    with mock.patch.object(format2_stack, "upgrade", dict):  # its fitted parts are today's already
        opened.__setstate__(state | {"format": 2, "params": state["params"] | params})
    return opened


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_gaps_stay_informative(folder):
    assert load(golden.FOLDER / folder / "selector.skeddi").informative_gaps is True


def test_partial_costs_are_completed_with_ones():
    selector = load(golden.FOLDER / "format2" / "partly_priced.skeddi")
    assert selector.costs["lactate"] == 1
    assert selector.error_costs == {"ill": 4, "well": 1}
    by_position = dict.fromkeys(range(7), 2)
    assert reopened(selector, costs=by_position).costs == by_position | {"admitted": 1}
    assert reopened(selector, costs={"age": 2}).costs == {"age": 2}


def test_an_unfitted_selector_opens_as_it_was():
    opened = reopened(EDDISelector(informative_gaps=True), error_costs={"ill": 4})
    assert opened.informative_gaps is True
    assert opened.error_costs == {"ill": 4}


def test_several_targets_keep_their_error_costs():
    y = pd.DataFrame({"outcome": Y, "smoker": X["smoker"]})
    selector = quick_selector().fit(X.drop(columns="smoker"), y)
    for given in (
        {"ill": 4},
        {"outcome": {"ill": 4}},
        {0: {"ill": 4}},
        [pd.Series({"ill": 4}), {}],
    ):
        found = reopened(selector, error_costs=given)._error_costs
        np.testing.assert_array_equal(found, [[[0, 4], [1, 0]], [[0, 1], [1, 0]]])
