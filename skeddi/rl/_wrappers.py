"""The wrappers that make observations cost something."""

import copy
from collections.abc import Hashable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from skeddi._base import PUBLIC
from skeddi.rl._access import Access, Priced, layers, require_next_step
from skeddi.rl._recording import has_numbered_groups, plain_arguments
from skeddi.rl._sensors import Reading, Sensors
from skeddi.rl._tasks import TaskVectorEnv, read_reset_mask


class ActiveFeatureAcquisition(Priced, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Hide an environment's observation, and let the agent buy parts of it.

    An action is a control and a subset of groups. The subset is revealed in the next observation,
    and its cost is taken off that step's reward, on the last step too.

    The observation is a flat float32 vector: the values, with `fill_value` where hidden, and then
    a mask that is 1 where observed. A NaN from the environment counts as not observed.
    `info` holds ``task_reward``, ``acquisition_cost``, and ``acquired``, a mask over the groups.

    Over `gymnasium.wrappers.Autoreset`, the step that resets ignores its action and costs nothing.

    Parameters
    ----------
    env : gymnasium.Env
        With a Box observation of any shape. For discrete controls an action is
        ``MultiDiscrete([n, 2, ..., 2])``. For a Box it is the control's entries and then one in
        [-1, 1] for each group, which is acquired if that is above 0.
    costs : float, list or dict
        In units of reward: one price for all groups, one for each in order, or one for each name.
        A dict that names most groups must name them all. If it names half or fewer, the others
        cost 1, with a warning. `set_costs` changes them.
    feature_groups : dict or list, optional
        Features that are bought together. A group is a list of positions in the flattened
        observation, or a boolean mask over its leading axes. Each other feature is a group of its
        own, named by its position; those come after the given groups.
    known_features : list or mask, optional
        Features or groups that are always observed, for free.
    fill_value : float, default=0.0
        What stands in for a hidden value.
    observe_first : bool, default=False
        Whether `reset` shows everything, for free. Otherwise it shows the known features alone.
    discrete_action : bool, default=False
        Whether to number the joint actions as one `Discrete`, in the order of
        `numpy.ravel_multi_index`.
    keep_info : list of str, default=()
        Keys of the environment's own `info` to pass on. The rest is dropped, since it may hold
        hidden values.

    Attributes
    ----------
    group_names : tuple
        In the order of the action's entries, and of ``info["acquired"]``.

    Examples
    --------
    >>> import gymnasium as gym
    >>> env = ActiveFeatureAcquisition(gym.make("CartPole-v1"), costs=0.25)
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step([1, 0, 0, 1, 0])
    >>> observation[4:].tolist(), reward
    ([0.0, 0.0, 1.0, 0.0], 0.75)
    """

    def __init__(
        self,
        env: gym.Env,
        *,
        costs: Any,
        feature_groups: Any = None,
        known_features: Any = None,
        fill_value: float = 0.0,
        observe_first: bool = False,
        discrete_action: bool = False,
        keep_info: Iterable[str] = (),
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"env must be a gymnasium.Env; got {env!r}. For a vector environment, use "
                "VectorActiveFeatureAcquisition."
            )
        options: dict[str, Any] = {
            "costs": costs,
            "feature_groups": feature_groups,
            "known_features": known_features,
            "fill_value": fill_value,
            "observe_first": observe_first,
            "discrete_action": discrete_action,
            "keep_info": keep_info,
        }
        options = plain_arguments(options)
        self._sensors = Sensors(env.observation_space, env.action_space, **options)
        if known_features is not None and has_numbered_groups(feature_groups):
            options["known_features"] = self._sensors.known.tolist()
        self.__module__ = PUBLIC.get(type(self), self.__module__)  # which a stored spec names
        gym.utils.RecordConstructorArgs.__init__(self, **options)
        gym.Wrapper.__init__(self, env)
        self.observation_space, self.action_space = self._sensors.space, self._sensors.actions.space
        self.group_names: tuple[Hashable, ...] = self._sensors.groups.names
        self._access = Access(self)
        self._autoresets = [w for w in layers(env) if isinstance(w, gym.wrappers.Autoreset)]

    def _reading(self) -> Reading:
        """A vector environment asks its members for this by name."""
        return self._sensors.reading

    def _info(self, inner: dict[str, Any], own: dict[str, np.ndarray]) -> dict[str, Any]:
        kept = {key: inner[key] for key in self._sensors.keep_info if key in inner}
        return kept | {key: v[0] if v.ndim > 1 else float(v[0]) for key, v in own.items()}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed, options
            Passed to the environment's `reset`.

        Returns
        -------
        observation : float32 ndarray of shape (2 * n_features,)
        info : dict
        """
        values, inner = self.env.reset(seed=seed, options=options)
        shown, own = self._sensors.start(np.asarray(values)[None])
        return shown[0], self._info(inner, own)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Apply the control, and reveal the chosen groups of the observation that follows.

        Parameters
        ----------
        action : member of `action_space`

        Returns
        -------
        observation : float32 ndarray of shape (2 * n_features,)
        reward : float
        terminated, truncated : bool
        info : dict
        """
        actions = self._sensors.actions
        controls, chosen = actions.split(actions.checked([action], 1))
        first = np.full(1, any(wrapper.autoreset for wrapper in self._autoresets))
        values, reward, terminated, truncated, inner = self.env.step(controls[0])
        shown, own = self._sensors.read(
            np.asarray(values)[None], controls, chosen, np.full(1, reward), first
        )
        info = self._info(inner, own)
        return shown[0], info["task_reward"] - info["acquisition_cost"], terminated, truncated, info


class VectorActiveFeatureAcquisition(Priced, VectorWrapper):
    """`ActiveFeatureAcquisition` for a whole vector environment, with the same parameters.

    The environment must reset on the next step, as is Gymnasium's default. That step ignores its
    action and costs nothing.

    Examples
    --------
    >>> import gymnasium as gym
    >>> env = VectorActiveFeatureAcquisition(gym.make_vec("CartPole-v1", 2), costs=0.25)
    >>> observations, info = env.reset(seed=0)
    >>> env.step([[1, 0, 0, 0, 0], [1, 1, 1, 0, 0]])[1]
    array([1. , 0.5])
    """

    def __init__(
        self,
        env: VectorEnv,
        *,
        costs: Any,
        feature_groups: Any = None,
        known_features: Any = None,
        fill_value: float = 0.0,
        observe_first: bool = False,
        discrete_action: bool = False,
        keep_info: Iterable[str] = (),
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise TypeError(f"env must be a gymnasium.vector.VectorEnv; got {env!r}.")
        require_next_step(
            env, "For another mode, wrap each of its environments in ActiveFeatureAcquisition."
        )
        super().__init__(env)
        self.metadata = env.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._sensors = Sensors(
            env.single_observation_space,
            env.single_action_space,
            costs=costs,
            feature_groups=feature_groups,
            known_features=known_features,
            fill_value=fill_value,
            observe_first=observe_first,
            discrete_action=discrete_action,
            keep_info=keep_info,
        )
        self.single_observation_space = self._sensors.space
        self.single_action_space = self._sensors.actions.space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.group_names: tuple[Hashable, ...] = self._sensors.groups.names
        self._access = Access(self)
        self._ended = np.zeros(self.num_envs, bool)

    def _info(
        self, inner: dict[str, Any], own: dict[str, np.ndarray], reporting: np.ndarray
    ) -> dict[str, Any]:
        """Gymnasium marks which environments have a key under that key with an underscore."""
        keys = [prefix + key for key in self._sensors.keep_info for prefix in ("", "_")]
        kept = {key: inner[key] for key in keys if key in inner}
        return kept | own | {f"_{key}": reporting.copy() for key in own}

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode in every environment, or in some.

        Parameters
        ----------
        seed, options
            Passed to the environment's `reset`. With the option ``reset_mask``, the environments
            that it leaves out show their last observation again.

        Returns
        -------
        observation : float32 ndarray of shape (n_envs, 2 * n_features)
        info : dict
        """
        resetting = read_reset_mask(options, self.num_envs)
        if not resetting.all():
            self._require_partial_reset()
        # A copy, since Gymnasium's vectors take the mask out of the dict.
        values, inner = self.env.reset(seed=seed, options=copy.copy(options))
        self._ended = self._ended & ~resetting
        if resetting.all():
            shown, own = self._sensors.start(np.asarray(values))
        else:
            shown, own = self._sensors.restart(np.asarray(values), resetting)
        return shown, self._info(inner, own, resetting)

    def _require_partial_reset(self) -> None:
        # Other vectors, such as Gymnasium's own CartPole, ignore the mask and reset everything.
        if not isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv | TaskVectorEnv):
            raise ValueError(
                f"{type(self.unwrapped).__name__} is not known to obey reset_mask. Build the "
                "environment with vectorization_mode='sync' or 'async'."
            )
        if not hasattr(self._sensors, "reading"):
            raise gym.error.ResetNeeded("Reset all the environments before using reset_mask.")

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take one joint action in each environment.

        Parameters
        ----------
        actions : member of `action_space`

        Returns
        -------
        observation : float32 ndarray of shape (n_envs, 2 * n_features)
        reward, terminated, truncated : ndarray of shape (n_envs,)
        info : dict
        """
        joint = self._sensors.actions
        controls, chosen = joint.split(joint.checked(actions, self.num_envs))
        values, rewards, terminated, truncated, inner = self.env.step(controls)
        shown, own = self._sensors.read(np.asarray(values), controls, chosen, rewards, self._ended)
        self._ended = np.logical_or(terminated, truncated)
        net = own["task_reward"] - own["acquisition_cost"]
        info = self._info(inner, own, np.ones(self.num_envs, bool))
        return shown, net, terminated, truncated, info
