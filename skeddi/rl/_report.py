"""What a policy earns, pays and observes."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium.vector import VectorEnv

from skeddi._utils.checks import seed_from
from skeddi._utils.messages import warn
from skeddi.rl._playing import Player, Policy

LONGEST_EPISODE = 10_000  # steps, after which an episode is taken never to end


def episode_totals(player: Player, policy: Policy, seed: int) -> pd.DataFrame:
    """A row for each episode."""
    totals, n_groups = np.zeros((player.n_episodes, 4)), player.sensors.actions.n_groups
    for episodes, going, reading in player.play(policy, np.random.default_rng(seed)):
        bought = reading.actions[:, reading.actions.shape[1] - n_groups :].sum(1)
        step = np.column_stack([reading.task_reward, reading.cost, bought, ~reading.first])
        totals[episodes] += step[going]
    table = pd.DataFrame(totals, columns=["task_return", "cost", "observations", "steps"])
    table.insert(0, "net_return", table["task_return"] - table["cost"])
    return table


def _buying(player: Player, policy: Policy, everything: bool, shown: Any, first: Any) -> np.ndarray:
    joint = player.sensors.actions
    controls, chosen = joint.split(joint.checked(policy(shown, first), player.n_envs))
    return joint.join(controls, np.full_like(chosen, everything))


def policy_report(
    env: gym.Env | VectorEnv,
    policy: Any,
    *,
    n_episodes: int = 100,
    max_steps: int = LONGEST_EPISODE,
    random_state: Any = None,
) -> pd.DataFrame:
    """Evaluate a policy, beside the same policy made to buy everything, and nothing.

    All three rows start from the same seeds. In the last two the policy still picks the controls,
    from what it then sees; an agent that was trained that way may do better.

    Parameters
    ----------
    env : gymnasium.Env or gymnasium.vector.VectorEnv
        As for `collect_trajectories`. Rewards are read at the acquisition wrapper, so a wrapper
        above it that scales them changes nothing.
    policy : callable
        ``policy(observation, first)``, or a Stable-Baselines3 agent's `predict`, as for
        `collect_trajectories`.
    n_episodes : int, default=100
        How many to play for each row.
    max_steps : int, default=10000
        At the default, an episode that lasts longer is refused. Any other value scores that many
        steps of each episode, with a warning if it cuts one off.
    random_state : int, RandomState or Generator, optional
        Seeds the environment, but not a policy that draws its actions.

    Returns
    -------
    pandas.DataFrame
        The rows are "policy", "always buy" and "never buy". The columns are means over episodes:
        ``net_return``, which is ``task_return`` less ``cost``; ``observations``, the number of
        groups bought; and ``steps``. ``net_return_se`` is the standard error of the first.

    Examples
    --------
    >>> import gymnasium as gym
    >>> from skeddi.rl import ActiveFeatureAcquisition
    >>> env = ActiveFeatureAcquisition(gym.make("CartPole-v1", max_episode_steps=5), costs=0.1)
    >>> policy_report(env, lambda observation, first: [0, 0, 0, 1, 0], n_episodes=3).round(2)
                net_return  task_return  cost  observations  steps  net_return_se
    policy             4.5          5.0   0.5           5.0    5.0            0.0
    always buy         3.0          5.0   2.0          20.0    5.0            0.0
    never buy          5.0          5.0   0.0           0.0    5.0            0.0
    """
    player = Player(env, n_episodes, max_steps)
    seed = seed_from(random_state)
    player.require_own_actions("what they buy cannot be set. Move that wrapper below it.")
    act, rows, n_cut_off = player.batched(policy), {}, 0
    policies: dict[str, Policy] = {
        "policy": act,
        "always buy": partial(_buying, player, act, True),
        "never buy": partial(_buying, player, act, False),
    }
    for name, each in policies.items():
        totals = episode_totals(player, each, seed)
        if player.n_cut_off and max_steps == LONGEST_EPISODE:
            raise ValueError(
                f"Episodes of {name!r} had not ended after {LONGEST_EPISODE:,} steps, so their "
                "returns are unknown. Give another max_steps, to score that many steps of each "
                "episode, or give the environment a time limit."
            )
        rows[name] = dict(totals.mean()) | {"net_return_se": totals["net_return"].sem()}
        n_cut_off += player.n_cut_off
    if n_cut_off:
        warn(
            f"{n_cut_off} episodes were cut off at max_steps={max_steps}, so their returns are "
            "those of that many steps. For whole episodes, raise max_steps."
        )
    return pd.DataFrame.from_dict(rows, orient="index")
