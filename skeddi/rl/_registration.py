"""The ids of the tasks, fully observed and ready-wrapped, and what builds them.

A stored `EnvSpec` names `single` and `vector` here, so they must not move.
"""

from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from skeddi.rl._ball import BouncingBall, quadrants
from skeddi.rl._sepsis import VITALS, Sepsis
from skeddi.rl._tasks import METADATA, NO_LIMIT, Task, TaskEnv, TaskVectorEnv
from skeddi.rl._wrappers import ActiveFeatureAcquisition, VectorActiveFeatureAcquisition

HORIZONS = {"Sepsis": 30, "BouncingBall": 50}


def _parts(task: str, wrapped: bool, options: dict[str, Any]) -> tuple[Task, dict[str, Any]]:
    """The dynamics, and the wrapper's arguments: the paper's, unless `options` say otherwise."""
    built: Task
    if task == "Sepsis":
        built = Sepsis(options.pop("dynamics", "original"))
        groups = {name: [k] for k, name in enumerate(VITALS)}
        paper = {"feature_groups": groups, "known_features": [4, 5, 6, 7], "fill_value": -10.0}
    else:
        built, paper = BouncingBall(), {"feature_groups": quadrants(), "fill_value": 0.5}
    if options and not wrapped:
        raise TypeError(f"skeddi/{task}-v0 has no option {next(iter(options))!r}.")
    return built, {"costs": 0.01} | paper | options


def single(task: str, wrapped: bool, render_mode: str | None = None, **options: Any) -> gym.Env:
    built, arguments = _parts(task, wrapped, options)
    env = TaskEnv(built, render_mode)
    return ActiveFeatureAcquisition(env, **arguments) if wrapped else env


# From this gymnasium.make learns that it can build "human" and "rgb_array_list" on "rgb_array".
single.metadata = METADATA  # type: ignore[attr-defined]


def vector(
    task: str,
    wrapped: bool,
    num_envs: int,
    max_episode_steps: int | None = NO_LIMIT,
    render_mode: str | None = None,
    **options: Any,
) -> VectorEnv:
    built, arguments = _parts(task, wrapped, options)
    if max_episode_steps is None:  # the registered limit, as in gymnasium.make
        max_episode_steps = HORIZONS[task]
    env = TaskVectorEnv(built, render_mode, num_envs, max_episode_steps)
    return VectorActiveFeatureAcquisition(env, **arguments) if wrapped else env


def register_tasks() -> None:
    for task, horizon in HORIZONS.items():
        for suffix in ("", "Acquisition"):
            gym.register(
                f"skeddi/{task}{suffix}-v0",
                entry_point=f"{__name__}:single",
                vector_entry_point=f"{__name__}:vector",
                max_episode_steps=horizon,
                kwargs={"task": task, "wrapped": bool(suffix)},
            )
