"""The ball against its test vectors and reference policies."""

import gymnasium as gym
import numpy as np
import pytest

from skeddi.rl._ball import BouncingBall

VECTORS = [
    ((10, 10, 4, 0), 1, (14.5, 10, 4.5, 0), 0),
    ((10, 10, 4.5, 0), 1, (15, 10, 5, 0), 0),
    ((10, 10, 4.8, 0), 1, (14.8, 10, 4.8, 0), 0),
    ((3, 10, -4, 0), 0, (5.5, 10, 4.5, 0), 0),
    ((29, 29, 2.4, 3.2), 2, (28.6, 27.3, -2.4, -3.7), 0),
    ((6, 20, 0, 4), 4, (6, 24, 0, 4), 1),
    ((5, 23, 0, 4), 4, (5, 27, 0, 4), 0),
]


def picture(x, y):
    return gym.make("skeddi/BouncingBall-v0").reset(options={"state": [x, y, 0, 0]})[0]


@pytest.mark.parametrize(("state", "control", "after", "reward"), VECTORS)
def test_a_step(state, control, after, reward):
    found = BouncingBall().step(np.array([state], float), np.array([control]), None)[0]
    np.testing.assert_allclose(found[0], after, atol=1e-9)
    env = gym.make("skeddi/BouncingBall-v0")
    env.reset(options={"state": state})
    image, *rest = env.step(control)
    assert rest == [reward, bool(reward), False, {}]
    np.testing.assert_array_equal(image, picture(*after[:2]))


def test_drawing():
    assert picture(16, 16).reshape(2, 16, 2, 16).sum((1, 3)).tolist() == [[3, 3], [3, 3]]
    assert picture(5, 25).sum() == picture(5, 25)[23:27, 3:7].sum() == 12
    assert picture(10.5, 10.5).sum() == 13


def test_a_quadrant_shows_its_own_pixels():
    env = gym.make("skeddi/BouncingBallAcquisition-v0")
    env.reset(options={"state": [16, 16, 0, 0]})
    values, mask = env.step([4, 0, 1, 0, 0])[0].reshape(2, 32, 32)
    assert mask[:16, 16:].all()
    assert mask.sum() == 256
    assert values[:16, 16:].sum() == 3
    assert (values[mask == 0] == 0.5).all()


def steer(states):
    wanted = (0.3 * ([5, 25] - states[:, :2])).clip(-2, 2) - states[:, 2:]
    across = np.abs(wanted[:, 0]) >= np.abs(wanted[:, 1])
    push = np.where(across, wanted[:, 0] > 0, 2 + (wanted[:, 1] < 0))
    return np.where(np.abs(wanted).max(1) < 0.25, 4, push)


@pytest.mark.parametrize(
    ("policy", "success", "length"),
    [
        (steer, pytest.approx(1, abs=0), 17.6),
        (lambda states: np.zeros(len(states), int), pytest.approx(0.314, abs=0.01), 41.5),
        (lambda states: np.full(len(states), 4), pytest.approx(0.219, abs=0.01), 44.7),
    ],
)
def test_reference_policies(policy, success, length):
    ball, n = BouncingBall(), 20_000
    states, n_steps = ball.start(n, np.random.default_rng(0)), 0
    for _ in range(50):
        n_steps += len(states)
        states, rewards = ball.step(states, policy(states), None)
        states = states[rewards == 0]
    assert 1 - len(states) / n == success
    assert n_steps / n == pytest.approx(length, abs=0.3)
