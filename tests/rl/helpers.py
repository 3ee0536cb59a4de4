import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Noise(gym.Env):
    """Random observations, which it also leaks in `info`. It remembers the last control."""

    def __init__(self, observations=None, controls=None, length=6):
        self.observation_space = observations or spaces.Box(1, 2, (4,))
        self.action_space, self.length = controls or spaces.Discrete(3), length

    def draw(self):
        space = self.observation_space
        self.values = self.np_random.uniform(space.low, space.high).astype(space.dtype)
        return self.values

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.n_steps = 0
        return self.draw(), {"secret": self.values, "note": 1}

    def step(self, action):
        assert action in self.action_space
        self.control, self.n_steps = action, self.n_steps + 1
        ended = self.n_steps == self.length
        return self.draw(), 1.0, ended, False, {"secret": self.values, "note": 2}


class Constant(Noise):
    """The observation is drawn once an episode, so that memory pays."""

    def draw(self):
        return np.array(self.values) if self.n_steps else super().draw()
