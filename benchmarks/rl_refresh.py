"""The manual's recipe on CartPole: refresh a belief model on its agent's own episodes."""

from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.runs import Results, Run, frame, markdown
from skeddi.rl import (
    ActiveFeatureAcquisition,
    BeliefObservation,
    SeqPOVAE,
    Trajectories,
    VectorActiveFeatureAcquisition,
    VectorBeliefObservation,
    collect_trajectories,
    policy_report,
)

SHOP: dict[str, Any] = {
    "feature_groups": {"cart": [0, 1], "spin": [3]},
    "known_features": [2],
    "costs": {"cart": 0.05, "spin": 0.2},
}
N_ROUNDS, ROUND_STEPS, N_EPISODES, HELD_OUT_SEED = 4, 8192, 100, 1_000_000
METHODS = ("fitted once", "refreshed")


def _error(filled: np.ndarray, data: Trajectories) -> float:
    """The root mean squared error of the cart's position, where it was hidden."""
    return float(np.sqrt(np.square(filled - data.values)[~data.observed[:, 0], 0].mean()))


def _measure(refresh: bool, seed: int) -> dict[str, Any]:
    from stable_baselines3 import PPO

    env = ActiveFeatureAcquisition(gym.make("CartPole-v1"), **SHOP)
    many = VectorActiveFeatureAcquisition(gym.make_vec("CartPole-v1", N_EPISODES), **SHOP)
    episodes = collect_trajectories(many, 3 * N_EPISODES, random_state=seed)
    model = SeqPOVAE(n_hidden=64, max_iter=10, random_state=seed).fit(episodes)
    agent = PPO("MlpPolicy", BeliefObservation(env, model), seed=seed, device="cpu")
    believing = VectorBeliefObservation(many, model)
    for _ in range(N_ROUNDS):
        agent.learn(ROUND_STEPS)
        if refresh:
            seed += 1000
            episodes += collect_trajectories(
                believing, N_EPISODES, policy=agent.predict, random_state=seed
            )
            model.partial_fit(episodes)
    random, own = (
        collect_trajectories(believing, N_EPISODES, policy=policy, random_state=HELD_OUT_SEED)
        for policy in (None, agent.predict)
    )
    report = policy_report(
        believing, agent.predict, n_episodes=N_EPISODES, random_state=HELD_OUT_SEED
    )
    return {
        "random": _error(model.impute(random), random),
        "own": _error(model.impute(own), own),
        "zero": _error(np.zeros(1), own),
        "hidden": 1 - own.observed[:, 0].mean(),
        "task": report.loc["policy", "task_return"],
        "net": report.loc["policy", "net_return"],
    }


def _run(run: Run) -> None:
    results = Results(run, "cartpole")
    for seed in run.splits(1):
        for method in METHODS:
            measure = partial(_measure, method == "refreshed", seed)
            results.measure(measure, seed=seed, method=method)


def _report(out: Path) -> str:
    names = {
        "random": "RMSE, random policy",
        "own": "RMSE, trained agent",
        "zero": "RMSE of a constant 0, trained agent",
        "hidden": "share hidden",
        "task": "task return",
        "net": "net return",
    }
    lines = frame(out, "cartpole").sort_values(["method", "seed"])
    lines.index = (lines["method"] + ", " + lines["seed"].astype(str)).rename("belief model, seed")
    return markdown(lines[list(names)].rename(columns=names))


PARTS = {"cartpole": (_run, _report)}
