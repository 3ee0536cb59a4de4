"""Less usual programs that worked with the first release."""

import pickle
import threading
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
import torch
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

import skeddi
from skeddi.rl import ActiveFeatureAcquisition
from tests.helpers import clinic, quick_imputer, quick_selector

X, Y = clinic(60)


class Capped(skeddi.EDDISelector):
    budget = property(lambda self: Fraction(5, 2), lambda self, value: None)


class Differentiating(DummyClassifier):
    def predict_proba(self, X):
        torch.ones(1, requires_grad=True).sum().backward()
        return super().predict_proba(X)


def test_subclasses_with_properties_and_attributes_of_their_own():
    selector = Capped(imputer=quick_imputer()).fit(X, Y)
    selector.lock = threading.Lock()
    assert set(selector.acquire(X).cost) == {2}
    assert pickle.loads(pickle.dumps(selector.interview())).ask() == selector.interview().ask()


def test_a_subclass_that_omits_parameters_is_told_which():
    class Short(skeddi.PartialVAEImputer):
        def __init__(self, max_iter=2):
            super().__init__(max_iter=max_iter)

    with pytest.raises(TypeError, match=r"Short must list all .* It lacks 'add_indicator'"):
        Short().fit(X)


def test_a_frozen_imputer_from_a_gpu_is_used_where_there_is_none():
    joint = quick_imputer().fit(X.assign(y=Y))
    expected = quick_selector(imputer=FrozenEstimator(joint)).fit(X, Y).predict_proba(X)
    from_a_gpu = pickle.loads(pickle.dumps(joint.set_params(device="cuda:99")))
    selector = quick_selector(imputer=FrozenEstimator(from_a_gpu)).fit(X, Y)
    np.testing.assert_allclose(selector.predict_proba(X), expected)


def test_a_wrapped_estimator_may_use_autograd():
    p = quick_selector(Differentiating()).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(p[:, 0], (Y == "ill").mean())


def test_specs_errors_and_functions_are_stored_under_public_names(without_dask):
    spec = gym.make(ActiveFeatureAcquisition(gym.make("CartPole-v1"), costs=1).spec).spec
    assert spec.additional_wrappers[0].entry_point == "skeddi.rl:ActiveFeatureAcquisition"
    error = skeddi.OracleError("no power")
    error.cost = 3
    data = pickle.dumps([error, skeddi.pool], protocol=0)
    assert data.count(b"skeddi._") == data.count(b"skeddi._base")
    assert (str(copy := pickle.loads(data)[0]), copy.cost) == ("no power", 3)


def test_a_tensor_is_read_as_a_mask():
    known = torch.tensor([True, False, True, False])
    env = ActiveFeatureAcquisition(gym.make("CartPole-v1"), costs=1, known_features=known)
    assert env.group_names == (1, 3)
