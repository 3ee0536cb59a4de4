"""The golden files use the parts of a model that few tables need, which a migration must carry."""

from dataclasses import replace

import numpy as np
import pytest

from skeddi import load
from skeddi._model import outputs
from tests.golden import FOLDER, ROWS


@pytest.fixture(params=["format2"])
def opened(request):
    return lambda name: load(FOLDER / request.param / f"{name}.skeddi")


MEASURED = ROWS[["age", "sodium", "lactate"]]


def test_a_jump_lifts_the_fill_in_the_tail(opened):
    imputer = opened("jump")
    model = imputer._fitted.model
    level = replace(model.jumps, height=0 * model.jumps.height)
    filled = imputer.transform(MEASURED)
    imputer._adopt(replace(imputer._fitted, model=replace(model, jumps=level)))
    assert filled["sodium"][2] - imputer.transform(MEASURED)["sodium"][2] > 3


def test_a_frontier_lies_below_a_golden_row(opened):
    model = opened("frontier")._fitted.model
    assert (model.support.driver[2], model.support.side[2]) == (0, 1)
    assert model.layout.center[0] + model.layout.scale[0] * model.support.frontier[2] < 70


def test_the_bounds_bite(opened):
    imputer = opened("bounded")
    unbounded = imputer._fitted.model.bounded(np.tile([-np.inf, np.inf], (3, 1)))
    free = unbounded.apply(outputs.impute, MEASURED.to_numpy(float))
    filled = imputer.transform(MEASURED)
    assert free[1, 1] < 138 < filled["sodium"][1]
    assert free[0, 2] > 1.2 > filled["lactate"][0]


def test_the_gaussian_model_gives_the_means_alone(opened):
    assert opened("gaussian_exit").plan_.gaussian_alone


def test_a_logistic_regression_has_a_weight(opened):
    assert opened("logistic").plan_.predictor_weights[0]["logistic"] > 0.1
