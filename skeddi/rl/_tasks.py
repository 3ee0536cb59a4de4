"""One environment and a vector of them, around the same batched dynamics."""

from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from skeddi._utils.checks import check_number, check_option

METADATA = {"render_modes": ["rgb_array"], "render_fps": 4}
NO_LIMIT = -1  # as max_episode_steps, in gymnasium.make


class Task(Protocol):
    """States are (batch, numbers), each within `state_space`."""

    state_space: Any
    observation_space: Any
    action_space: spaces.Discrete

    def start(self, n: int, rng: np.random.Generator) -> np.ndarray: ...

    def step(
        self, states: np.ndarray, controls: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states and their rewards. A reward other than 0 ends an episode."""

    def observe(self, states: np.ndarray) -> np.ndarray: ...

    def draw(self, state: np.ndarray) -> np.ndarray: ...


def _start(task: Task, n: int, rng: np.random.Generator, options: Any) -> np.ndarray:
    if unknown := set(options or ()) - {"state"}:
        raise ValueError(f"The only option of reset is 'state'; got {sorted(unknown)}.")
    if not options:
        return task.start(n, rng)
    given, space = np.asarray(options["state"], float), task.state_space
    fits = given.shape in (space.shape, (n, *space.shape))
    if not fits or not ((space.low <= given) & (given <= space.high)).all():
        raise ValueError(f"The option 'state' must be in {space}; got {options['state']!r}.")
    if (given.astype(space.dtype) != given).any():
        raise ValueError(f"The option 'state' must hold whole numbers; got {options['state']!r}.")
    return np.broadcast_to(given, (n, *space.shape)).astype(space.dtype)


def read_reset_mask(options: Any, n_envs: int) -> np.ndarray:
    """The environments that a vector's `reset` starts again."""
    if not options or "reset_mask" not in options:
        return np.ones(n_envs, bool)
    mask = np.array(options["reset_mask"])
    if mask.dtype != bool or mask.shape != (n_envs,) or not mask.any():
        raise ValueError(
            f"The option 'reset_mask' must hold a boolean for each of the {n_envs} environments, "
            f"and at least one True; got {options['reset_mask']!r:.80}."
        )
    return mask


def _seeds(seeds: Any, n_envs: int) -> tuple[np.ndarray, list[int]]:
    """A mask of the seeds that are None, and the others."""
    if len(seeds) != n_envs:
        raise ValueError(
            f"A list of seeds must have one for each of the {n_envs} environments; got "
            f"{len(seeds)}."
        )
    given = [seed for seed in seeds if seed is not None]
    for seed in given:
        check_number("A seed", seed, 0, whole=True)
    return np.array([seed is None for seed in seeds]), given


def _controls(task: Task, given: Any, shape: tuple[int, ...]) -> np.ndarray:
    controls = np.asarray(given)
    sound = controls.shape == shape and controls.dtype.kind in "iu"
    if not sound or controls.min() < 0 or controls.max() >= task.action_space.n:
        raise ValueError(f"A control must be in {task.action_space}; got {given!r:.80}.")
    return controls.ravel()


class TaskEnv(gym.Env):
    metadata = METADATA

    def __init__(self, task: Task, render_mode: str | None) -> None:
        check_option("render_mode", render_mode, (None, "rgb_array"))
        self.metadata = dict(METADATA)  # older versions of Gymnasium write to it
        self._task, self.render_mode = task, render_mode
        self.observation_space, self.action_space = task.observation_space, task.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._states = _start(self._task, 1, self.np_random, options)
        return self._task.observe(self._states)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        controls = _controls(self._task, action, ())
        self._states, (reward,) = self._task.step(self._states, controls, self.np_random)
        return self._task.observe(self._states)[0], float(reward), bool(reward), False, {}

    def render(self) -> Any:
        return self._task.draw(self._states[0]) if self.render_mode else None


class TaskVectorEnv(VectorEnv):
    def __init__(
        self, task: Task, render_mode: str | None, num_envs: int, max_episode_steps: int
    ) -> None:
        check_option("render_mode", render_mode, (None, "rgb_array"))
        check_number("num_envs", num_envs, 1, whole=True)
        if max_episode_steps != NO_LIMIT:
            check_number("max_episode_steps", max_episode_steps, 1, whole=True)
        self.metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._task = task
        self._horizon = np.inf if max_episode_steps == NO_LIMIT else max_episode_steps
        self.render_mode, self.num_envs = render_mode, num_envs
        self.single_observation_space = task.observation_space
        self.single_action_space = task.action_space
        self.observation_space = batch_space(task.observation_space, num_envs)
        self.action_space = batch_space(task.action_space, num_envs)
        self._steps = np.zeros(num_envs, int)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The environments share one generator, which a list of seeds seeds jointly.

        One whose seed in the list is None draws its start from the generator as it was.
        With the option "reset_mask", the environments that it leaves out go on as they were.
        """
        resetting = read_reset_mask(options, self.num_envs)
        if not resetting.all() and not hasattr(self, "_states"):
            raise gym.error.ResetNeeded("Reset all the environments before using reset_mask.")
        options = {key: value for key, value in (options or {}).items() if key != "reset_mask"}
        earlier, unseeded = self.np_random, np.zeros(self.num_envs, bool)
        if isinstance(seed, list | tuple) or np.ndim(seed):
            unseeded, given = _seeds(seed, self.num_envs)
            self.np_random, seed = np.random.default_rng(given) if given else earlier, None
        super().reset(seed=seed)
        states = _start(self._task, self.num_envs, self.np_random, options)
        if unseeded.any() and not unseeded.all():
            states[unseeded] = _start(self._task, self.num_envs, earlier, options)[unseeded]
        if not resetting.all():
            states[~resetting] = self._states[~resetting]
        self._states: np.ndarray = states
        self._steps[resetting] = 0
        self._ended[resetting] = False
        return self._task.observe(self._states), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if not hasattr(self, "_states"):
            raise gym.error.ResetNeeded("Call reset before step.")
        controls, ended = _controls(self._task, actions, (self.num_envs,)), self._ended
        rewards, going = np.zeros(self.num_envs), ~ended
        self._states[going], rewards[going] = self._task.step(
            self._states[going], controls[going], self.np_random
        )
        if ended.any():
            self._states[ended] = self._task.start(int(ended.sum()), self.np_random)
        self._steps = np.where(ended, 0, self._steps + 1)
        terminated, truncated = rewards != 0, self._steps >= self._horizon
        self._ended = terminated | truncated
        return self._task.observe(self._states), rewards, terminated, truncated, {}

    def render(self) -> Any:
        return tuple(map(self._task.draw, self._states)) if self.render_mode else None
