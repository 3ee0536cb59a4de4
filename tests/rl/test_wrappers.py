"""The acquisition wrappers, on any environment."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO

from skeddi.rl import ActiveFeatureAcquisition, VectorActiveFeatureAcquisition
from tests.rl.helpers import Noise

CONTROLS = [
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3]], start=[[1, 0]]),
    spaces.MultiBinary(2),
    spaces.Box(-2, 3, (2, 1)),
]
SHOP = {"feature_groups": {"pair": [3, 0]}, "known_features": [1], "costs": {2: 0.5, "pair": 0.125}}


@given(pair=st.booleans(), single=st.booleans(), seed=st.integers(0, 99))
def test_a_step_shows_and_charges_what_was_chosen(pair, single, seed):
    env = ActiveFeatureAcquisition(Noise(length=1), fill_value=-7, **SHOP)
    assert env.group_names == ("pair", 2)
    first, info = env.reset(seed=seed)
    assert first.tolist() == [-7, env.unwrapped.values[1], -7, -7, 0, 1, 0, 0]
    assert (info["acquisition_cost"], info["acquired"].any()) == (0, False)
    shown, reward, terminated, _, info = env.step([2, pair, single])
    mask, cost = [pair, True, single, pair], 0.125 * pair + 0.5 * single
    assert shown.tolist() == [*np.where(mask, env.unwrapped.values, -7), *mask]
    assert shown in env.observation_space
    assert (reward, terminated, env.unwrapped.control) == (1 - cost, True, 2)
    expected = {"task_reward": 1.0, "acquisition_cost": cost, "acquired": np.array([pair, single])}
    assert data_equivalence(info, expected, exact=True)


def test_options_show_the_first_observation_and_keep_some_info():
    env = ActiveFeatureAcquisition(Noise(), costs=1, observe_first=True, keep_info=["note"])
    first, info = env.reset(seed=0)
    assert first.tolist() == [*env.unwrapped.values, 1, 1, 1, 1]
    assert (info["acquisition_cost"], info["note"], "secret" in info) == (0, 1, False)
    assert not env.step([0, 0, 0, 0, 0])[0].any()


def test_a_nan_is_not_observed_and_a_huge_value_stays_finite():
    inner = Noise(spaces.Box(-np.inf, np.inf, (3,), np.float64))
    inner.draw = lambda: setattr(inner, "values", np.array([np.nan, 1e300, 2])) or inner.values
    env = ActiveFeatureAcquisition(inner, costs=0, observe_first=True)
    assert env.reset()[0].tolist() == [0, np.finfo(np.float32).max, 2, 0, 1, 1]


def test_a_mask_over_the_pixels_of_a_colour_image_takes_all_their_colours():
    top = np.arange(6).reshape(2, 3) < 3
    inner = Noise(spaces.Box(1, 255, (2, 3, 3), np.uint8))
    env = ActiveFeatureAcquisition(inner, costs=[1, 2], feature_groups=[top, ~top])
    env.reset(seed=0)
    shown, reward, *_ = env.step([0, 0, 1])
    np.testing.assert_array_equal(shown[:18].reshape(2, 3, 3), inner.values * ~top[..., None])
    assert reward == -1


def test_a_continuous_action_is_thresholded_at_zero():
    env = ActiveFeatureAcquisition(Noise(controls=CONTROLS[3]), costs=0)
    assert env.action_space.low.tolist() == [-2, -2, -1, -1, -1, -1]
    env.reset(seed=0)
    assert env.step([2.5, -1, 0.01, 0, -0.5, 1])[0][4:].tolist() == [1, 0, 0, 1]
    assert env.unwrapped.control.tolist() == [[2.5], [-1]]


def test_one_discrete_action_numbers_every_joint_action():
    env = ActiveFeatureAcquisition(Noise(controls=CONTROLS[0]), discrete_action=True, **SHOP)
    assert env.action_space == spaces.Discrete(12)
    for number in range(12):
        env.reset(seed=0)
        acquired = env.step(number)[4]["acquired"]
        assert (env.unwrapped.control + 1, *acquired) == np.unravel_index(number, (3, 2, 2))


@pytest.mark.parametrize("controls", CONTROLS, ids=str)
@pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")
def test_check_env_passes_and_the_vector_wrapper_agrees(controls):
    def inner():
        return Noise(controls=controls)

    options = SHOP | {"keep_info": ["note"], "observe_first": True}
    check_env(ActiveFeatureAcquisition(inner(), **options))
    whole = VectorActiveFeatureAcquisition(SyncVectorEnv([inner] * 3), **options)
    each = SyncVectorEnv([lambda: ActiveFeatureAcquisition(inner(), **options)] * 3)
    assert data_equivalence(whole.reset(seed=0), each.reset(seed=0), exact=True)
    whole.action_space.seed(0)
    for _ in range(20):
        actions = whole.action_space.sample()
        assert data_equivalence(whole.step(actions), each.step(actions), exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": -1}, r"costs\[0\] is -1; it must be a finite number of at least 0"),
        ({"costs": np.nan}, "costs"),
        ({"costs": np.inf}, "is inf; it must be a finite"),
        ({"costs": "1"}, "is '1'; it must be a finite number"),
        ({"costs": [1, 2]}, "2 entries for 4 questions"),
        (SHOP | {"costs": {"pairs": 1}}, "Did you mean 'pair'"),
        ({"feature_groups": {"a": [0], "b": [0]}}, "0 is in both 'a' and 'b'"),
        ({"feature_groups": {"a": []}}, "is empty"),
        ({"feature_groups": {"a": [4]}}, "positions run from 0 to 3"),
        ({"feature_groups": {"a": [0.5]}}, "names 0.5, but the positions"),
        ({"feature_groups": {1: [0]}}, "has the name of a column"),
        ({"known_features": [True]}, "mask of shape"),
        ({"known_features": [0, 0, 1, 0]}, "make it boolean"),
        ({"fill_value": np.nan}, "fill_value"),
        ({"env": Noise(spaces.Discrete(2))}, "observation space must be a Box"),
        ({"env": Noise(controls=spaces.Box(0, 3, (1,), int))}, "action space must be"),
        ({"env": Noise(controls=CONTROLS[3]), "discrete_action": True}, "needs discrete controls"),
        ({"env": Noise(spaces.Box(0, 1, (70,))), "discrete_action": True}, "fewer feature_groups"),
        ({"env": SyncVectorEnv([Noise])}, "VectorActiveFeatureAcquisition"),
    ],
)
def test_what_is_unsupported_is_refused_when_the_wrapper_is_built(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ActiveFeatureAcquisition(**{"env": Noise(), "costs": 1} | options)


def test_a_feature_without_a_price_costs_one_as_in_the_selector():
    with pytest.warns(UserWarning, match="no price for 1, 2, 3"):
        env = ActiveFeatureAcquisition(Noise(), costs={0: 0.25})
    env.reset(seed=0)
    assert env.step([0, 1, 1, 0, 0])[4]["acquisition_cost"] == 1.25


def test_costs_that_name_most_groups_must_name_them_all():
    with pytest.raises(ValueError, match="names most groups, but not 3"):
        ActiveFeatureAcquisition(Noise(), costs={0: 0.1, 1: 0.1, 2: 0.1})
    vitals = {"heart_rate": 0.1, "oxygen": 0.1, "glucose": 0.1}
    with pytest.raises(ValueError, match="but not 'blood_pressure'"):
        gym.make_vec("skeddi/SepsisAcquisition-v0", 2, costs=vitals)
    env = ActiveFeatureAcquisition(Noise(), costs={0: 0.1, 1: 0.2, 2: 0.3}, known_features=[3])
    env.set_costs({0: 0.5, 1: 0.5})
    assert env.costs.tolist() == [0.5, 0.5, 0.3]


def test_a_vector_that_resets_on_the_same_step_is_refused():
    inner = SyncVectorEnv([Noise], autoreset_mode=AutoresetMode.SAME_STEP)
    with pytest.raises(ValueError, match="NEXT_STEP"):
        VectorActiveFeatureAcquisition(inner, costs=1)


@pytest.mark.parametrize("action", [1, [0, 1], [3, 0, 0], [0, 2, 0], [0, 0.5, 0], [0, np.nan, 0]])
def test_a_bad_action_is_refused_before_the_environment_moves(action):
    env = ActiveFeatureAcquisition(Noise(), **SHOP)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert env.unwrapped.n_steps == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1"])
def test_ppo_trains_on_the_wrapper_and_learns_to_stop_paying(name):
    env = ActiveFeatureAcquisition(gym.make(name, max_episode_steps=8), costs=10)
    agent = PPO("MlpPolicy", env, learning_rate=0.003, n_steps=256, gamma=0.5, seed=0, device="cpu")
    agent.learn(1536)
    shown, _ = env.reset(seed=0)
    acquired = [
        env.step(agent.predict(shown, deterministic=True)[0])[4]["acquired"] for _ in range(8)
    ]
    assert not np.any(acquired)


def test_dqn_takes_the_discrete_form():
    env = gym.make("skeddi/SepsisAcquisition-v0", discrete_action=True)
    agent = DQN("MlpPolicy", env, buffer_size=300, seed=0, device="cpu").learn(200)
    assert agent.predict(env.reset(seed=0)[0])[0] in spaces.Discrete(128)
