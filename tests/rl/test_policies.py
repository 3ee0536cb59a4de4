"""Playing a user's policy: to collect its episodes, and to evaluate it."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import PPO

from skeddi.rl import (
    ActiveFeatureAcquisition,
    VectorActiveFeatureAcquisition,
    collect_trajectories,
    policy_report,
)
from tests.rl.helpers import Noise

SEPSIS = "skeddi/SepsisAcquisition-v0"


def cartpole(mode):
    wrap = partial(ActiveFeatureAcquisition, costs=0.1)
    if mode == "single":
        return wrap(gym.make("CartPole-v1"))
    if mode == "whole":
        return VectorActiveFeatureAcquisition(gym.make_vec("CartPole-v1", 3, "sync"), costs=0.1)
    return gym.make_vec("CartPole-v1", 3, mode, wrappers=[wrap])


def assert_same(found, expected):
    for name, array in vars(expected).items():
        np.testing.assert_array_equal(getattr(found, name), array)


@pytest.mark.parametrize("mode", ["single", "whole", "sync"])
def test_an_agents_predict_is_taken_as_it_is(mode):
    agent, env = PPO("MlpPolicy", cartpole("single"), seed=0, device="cpu"), cartpole(mode)
    greedy, collect = partial(agent.predict, deterministic=True), collect_trajectories
    expected = collect(env, 4, policy=lambda shown, _: greedy(shown)[0], random_state=0)
    assert_same(collect(env, 4, policy=greedy, random_state=0), expected)
    assert [len(collect(env, 4, policy=policy)) for policy in (agent, agent.predict)] == [4, 4]


def test_a_recurrent_agent_gets_its_state_back_within_an_episode():
    calls = []

    def predict(observation, state=None, episode_start=None, deterministic=False):
        calls.append((state, episode_start.tolist()))
        return [0] * 5, (state or 0) + 1

    collect_trajectories(ActiveFeatureAcquisition(Noise(length=3), costs=0), 2, policy=predict)
    assert calls == [(None, [True]), (1, [False]), (2, [False])] * 2


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_a_vector_of_wrapped_members_gives_what_a_wrapped_vector_gives(mode):
    members = cartpole(mode)
    found, expected = (
        collect_trajectories(env, 7, random_state=0) for env in (members, cartpole("whole"))
    )
    members.close()
    assert_same(found, expected)


def test_a_vector_of_unwrapped_members_and_a_policy_that_is_none_are_refused():
    with pytest.raises(TypeError, match="must be wrapped"):
        collect_trajectories(SyncVectorEnv([Noise]), 1)
    with pytest.raises(TypeError, match="policy must be a function"):
        policy_report(cartpole("single"), None)


def test_the_usual_slips_with_a_stable_baselines_agent_are_named():
    agent = PPO("MlpPolicy", env := cartpole("single"), seed=0, device="cpu")
    with pytest.raises(TypeError, match="In place of a VecEnv"):
        policy_report(agent.get_env(), agent.predict)
    with pytest.raises(ValueError, match=r"the \(action, state\) of an agent's predict"):
        collect_trajectories(env, 1, policy=lambda shown, _: agent.predict(shown))


@pytest.mark.parametrize(
    ("controls", "options", "action"),
    [
        (spaces.Discrete(3), {}, [2, 0, 1, 0, 0]),
        (spaces.Discrete(3), {"discrete_action": True, "observe_first": True}, 2 * 16 + 4),
        (spaces.Box(0, 3, (1,)), {}, [2, -1, 1, -1, -1]),
    ],
)
def test_the_report_counts_what_is_earned_paid_and_bought(controls, options, action):
    env = ActiveFeatureAcquisition(Noise(controls=controls), costs=[1, 2, 3, 4], **options)
    report = policy_report(env, lambda *_: action, n_episodes=2)
    assert report.T.to_dict("list") == {
        "policy": [-6, 6, 12, 6, 6, 0],
        "always buy": [-54, 6, 60, 24, 6, 0],
        "never buy": [6, 6, 0, 0, 6, 0],
    }
    assert env.unwrapped.control == 2


def test_the_report_agrees_with_the_exact_values_of_a_blind_treatment():
    env, actions = gym.make_vec(SEPSIS, 3000), np.tile([4, 1, 0, 0, 0], (3000, 1))
    report = policy_report(env, lambda *_: actions, n_episodes=4000, random_state=0)
    own = report.loc["policy"]
    assert own["task_return"] == pytest.approx(-0.439985, abs=0.03)
    assert own["steps"] == own["observations"] == pytest.approx(20.466569, abs=0.8)
    assert report["task_return"].nunique() == 1  # the rows have the same seeds
    deviation = np.sqrt(0.44 * 0.56)
    assert report.loc["never buy", "net_return_se"] == pytest.approx(deviation / 4000**0.5, 0.05)


@pytest.mark.slow
def test_the_report_refuses_episodes_that_do_not_end():
    env = ActiveFeatureAcquisition(Noise(length=-1), costs=0)
    with pytest.raises(ValueError, match="had not ended after 10,000 steps"):
        policy_report(env, lambda *_: [0] * 5, n_episodes=1)


def test_the_report_warns_of_episodes_that_it_cut_off():
    env = ActiveFeatureAcquisition(Noise(), costs=0)
    with pytest.warns(UserWarning, match="6 episodes were cut off at max_steps=2"):
        policy_report(env, lambda *_: [0] * 5, n_episodes=2, max_steps=2)
