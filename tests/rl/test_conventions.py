"""Gymnasium's conventions: specs as JSON, no time limit, and resetting some environments."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv

from skeddi.rl import (
    ActiveFeatureAcquisition,
    NonSeqZI,
    SeqPOVAE,
    VectorActiveFeatureAcquisition,
    VectorBeliefObservation,
    collect_trajectories,
)
from tests.rl.helpers import Noise

SEPSIS = "skeddi/SepsisAcquisition-v0"
BALL = "skeddi/BouncingBall-v0"
MASK = np.array([True, False, True])
PRICES = {3: 0.4, 0: 0.1, 1: 0.2, 2: 0.3}


def cart_pole(**options):
    return ActiveFeatureAcquisition(gym.make("CartPole-v1"), **options)


@pytest.mark.parametrize(
    "build",
    [
        lambda: gym.make(SEPSIS),
        lambda: gym.make("skeddi/BouncingBallAcquisition-v0"),
        lambda: gym.make(SEPSIS, feature_groups=None, costs=PRICES, known_features=(4, 5, 6, 7)),
        lambda: cart_pole(costs=PRICES),
        lambda: cart_pole(costs=pd.Series(PRICES)),
        lambda: cart_pole(costs=np.arange(3), known_features=np.arange(4) == 1),
        lambda: cart_pole(costs={"a": 1, np.int64(3): 2}, feature_groups={"a": range(3)}),
        lambda: cart_pole(costs={"3": 1, "0": 2}, feature_groups={"3": [0, 1], "0": [2, 3]}),
        lambda: cart_pole(costs=1, feature_groups={0: [2, 3], 1: [0, 1]}, known_features=[0]),
    ],
)
def test_a_spec_survives_json(build):
    env = build()
    for spec in (env.spec, EnvSpec.from_json(env.spec.to_json())):
        again = gym.make(spec)
        assert again.get_wrapper_attr("costs").tolist() == env.get_wrapper_attr("costs").tolist()
        assert data_equivalence(again.reset(seed=1), env.reset(seed=1), exact=True)
        action = np.ones(env.action_space.shape, int)
        assert data_equivalence(again.step(action), env.step(action), exact=True)


def test_a_vector_s_spec_survives_json():
    env = gym.make_vec(SEPSIS, 2, feature_groups=None, costs=PRICES)
    again = gym.make_vec(EnvSpec.from_json(env.spec.to_json()))
    assert again.num_envs == 2
    assert again.costs.tolist() == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: gym.make_vec(BALL, max_episode_steps=-1), []),
        (lambda: gym.make_vec(gym.make(BALL, max_episode_steps=-1).spec), []),
        (lambda: gym.make_vec(BALL, max_episode_steps=None), [50]),
    ],
)
def test_minus_one_lifts_the_time_limit(build, expected):
    env = build()
    env.reset(seed=0, options={"state": [10, 10, 0, 0]})
    assert [step for step in range(1, 61) if env.step([4])[3][0]] == expected


def test_a_task_resets_only_the_marked_environments():
    env = gym.make_vec(BALL, 3, max_episode_steps=2)
    start, _ = env.reset(options={"state": [10, 10, 4, 0]})
    moved = env.step([4] * 3)[0]
    shown, _ = env.reset(options={"reset_mask": MASK, "state": [10, 10, 4, 0]})
    np.testing.assert_array_equal(shown, [start[0], moved[1], start[2]])
    assert env.step([4] * 3)[3].tolist() == [False, True, False]
    env.reset(options={"reset_mask": ~MASK})  # in place of its reset on the next step
    env.step([4] * 3)
    assert env.step([4] * 3)[3].tolist() == [False, True, False]


def test_a_wrapped_task_shows_the_others_what_they_bought():
    env = gym.make_vec(SEPSIS, 3)
    env.reset(seed=0)
    bought = env.step(np.ones((3, 5), int))[0]
    shown, info = env.reset(options={"reset_mask": MASK})
    np.testing.assert_array_equal(shown[1], bought[1])
    assert (shown[MASK, :4] == -10).all()
    assert info["_acquired"].tolist() == MASK.tolist()


def member():
    return ActiveFeatureAcquisition(Noise(length=3), costs=0.5, observe_first=True)


def whole():
    inner = SyncVectorEnv([lambda: Noise(length=3)] * 3)
    return VectorActiveFeatureAcquisition(inner, costs=0.5, observe_first=True)


def test_the_vector_wrapper_resets_some_as_a_vector_of_wrappers_does():
    env = whole()
    each = SyncVectorEnv([member] * 3)
    env.reset(seed=0)
    each.reset(seed=0)
    env.action_space.seed(0)
    for step in range(20):
        actions = env.action_space.sample()
        assert data_equivalence(env.step(actions), each.step(actions), exact=True)
        if step % 3 == 2:
            mask = np.roll(MASK, step // 3)
            results = [vector.reset(options={"reset_mask": mask}) for vector in (env, each)]
            assert data_equivalence(*results, exact=True)


@pytest.mark.parametrize("kind", [SeqPOVAE, NonSeqZI])
@pytest.mark.parametrize("build", [whole, lambda: SyncVectorEnv([member] * 3)])
def test_a_belief_is_untouched_by_the_others_reset(kind, build):
    episodes = collect_trajectories(member(), 4, random_state=0)
    model = kind(max_iter=1, n_components=3, random_state=0).fit(episodes)
    env = VectorBeliefObservation(build(), model)
    actions = np.ones((3, 5), int)
    start = env.reset(seed=0)[0]
    first = env.step(actions)[0]
    second = env.step(actions)[0]
    env.reset(seed=0)
    env.step(actions)
    beliefs = env.reset(seed=0, options={"reset_mask": MASK})[0]
    np.testing.assert_allclose(beliefs, np.where(MASK[:, None], start, first), atol=1e-6)
    beliefs = env.step(actions)[0]
    np.testing.assert_allclose(beliefs, np.where(MASK[:, None], first, second), atol=1e-6)


@pytest.mark.parametrize("name", [BALL, SEPSIS])
def test_a_bad_or_early_mask_is_refused(name):
    env = gym.make_vec(name, 3)
    with pytest.raises(gym.error.ResetNeeded, match="Reset all"):
        env.reset(options={"reset_mask": MASK})
    for mask in (MASK[:2], [0, 1, 0], [False] * 3):
        with pytest.raises(ValueError, match="a boolean for each of the 3"):
            env.reset(options={"reset_mask": mask})


def test_a_vector_that_would_ignore_the_mask_is_refused():
    env = VectorActiveFeatureAcquisition(gym.make_vec("CartPole-v1", 3), costs=0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="not known to obey reset_mask"):
        env.reset(options={"reset_mask": MASK})
