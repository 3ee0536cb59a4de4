"""What a batch of agents see and pay. Both wrappers are thin shells around it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from skeddi._utils.checks import check_number, check_option
from skeddi.rl._actions import joint_actions
from skeddi.rl._groups import Groups

INFO_KEYS = ("task_reward", "acquisition_cost", "acquired")
LARGEST = float(np.finfo(np.float32).max)


class Reading(NamedTuple):
    """The latest step of each environment. Only collection may look at hidden values."""

    values: np.ndarray  # (batch, features), hidden ones included
    observed: np.ndarray  # (batch, features)
    actions: np.ndarray  # (batch, numbers) that led here; zeros at the start of an episode
    first: np.ndarray  # (batch,) at the start of an episode
    task_reward: np.ndarray  # (batch,)
    cost: np.ndarray  # (batch,)
    serial: np.ndarray  # (batch,) the number of readings so far, by which a missed one shows


class Sensors:
    reading: Reading
    n_readings: int | np.ndarray = 0  # of each environment

    def __init__(
        self,
        observations: Space,
        controls: Any,
        *,
        costs: Any,
        feature_groups: Any,
        known_features: Any,
        fill_value: float,
        observe_first: bool,
        discrete_action: bool,
        keep_info: Iterable[str],
    ) -> None:
        if not isinstance(observations, spaces.Box):
            raise TypeError(
                f"The observation space must be a Box; got {observations}. "
                "gymnasium.wrappers.FlattenObservation makes one."
            )
        check_number("fill_value", fill_value, -LARGEST, LARGEST)
        check_option("observe_first", observe_first, (False, True))
        check_option("discrete_action", discrete_action, (False, True))
        self.keep_info = [keep_info] if isinstance(keep_info, str) else list(keep_info)
        self.shape, self.fill_value, self.observe_first = (
            observations.shape,
            np.float32(fill_value),
            observe_first,
        )
        self.groups = Groups.build(self.shape, costs, feature_groups, known_features)
        self.actions = joint_actions(controls, len(self.groups.names), discrete_action)
        self.resting = np.zeros((1, *controls.shape), controls.dtype) + getattr(
            controls, "start", 0
        )
        self.n_action_features = self.actions.features(self.resting).size + len(self.groups.names)
        low, high = (_single(bound.ravel()) for bound in (observations.low, observations.high))
        self.space = spaces.Box(
            np.r_[np.minimum(low, self.fill_value), np.zeros_like(low)],
            np.r_[np.maximum(high, self.fill_value), np.ones_like(high)],
        )

    @property
    def known(self) -> np.ndarray:
        """A mask of the known features, in the shape of an observation."""
        return np.reshape(self.groups.of_feature == len(self.groups.names), self.shape)

    def start(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        n = len(values)
        chosen = np.zeros((n, len(self.groups.names)), bool)
        return self.read(values, self.resting.repeat(n, 0), chosen, np.zeros(n), np.ones(n, bool))

    def restart(
        self, values: np.ndarray, resetting: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Start the marked environments again. The others keep their reading, and report zeros."""
        earlier = self.reading
        _, entries = self.start(values)
        merged = Reading(*map(np.copy, self.reading))
        for field, before in zip(merged, earlier, strict=True):
            field[~resetting] = before[~resetting]
        for entry in entries.values():
            entry[~resetting] = 0
        self.reading = merged
        self.n_readings = merged.serial
        return self._shown(), entries

    def read(
        self,
        values: np.ndarray,
        controls: np.ndarray,
        chosen: np.ndarray,
        rewards: np.ndarray,
        first: np.ndarray,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The observations and the entries of `info`. Where `first`, the action does not count."""
        values, chosen = values.reshape(len(values), -1), chosen & ~first[:, None]
        actions = np.hstack([self.actions.features(controls) * ~first[:, None], chosen])
        acquired = chosen | (first[:, None] & self.observe_first)
        with_known = np.column_stack([acquired, np.ones(len(values), bool)])
        observed = with_known.take(self.groups.of_feature, axis=1)
        if values.dtype.kind == "f":
            observed &= ~np.isnan(values)
        rewards, cost = np.array(rewards, float), chosen @ self.groups.costs
        serial = self.n_readings + np.ones(len(values), int)
        self.n_readings = serial
        self.reading = Reading(
            values, observed, actions.astype(np.float32), first, rewards, cost, serial
        )
        entries = rewards.copy(), cost.copy(), acquired
        return self._shown(), dict(zip(INFO_KEYS, entries, strict=True))

    def _shown(self) -> np.ndarray:
        """The latest reading as the agent sees it: the values, and then the mask."""
        values = self.reading.values
        observed = self.reading.observed
        shown = np.empty((len(values), 2, values.shape[1]), np.float32)
        shown[:, 0], shown[:, 1] = self.fill_value, observed.view(np.uint8)
        np.copyto(shown[:, 0], _single(values), where=observed)
        return shown.reshape(len(values), -1)


def _single(values: np.ndarray) -> np.ndarray:
    """As float32. What is too large for that becomes its largest number, not infinity."""
    if values.dtype.kind == "f" and values.itemsize > 4:
        values = np.where(np.isinf(values), values, values.clip(-LARGEST, LARGEST))
    return values.astype(np.float32, copy=False)
