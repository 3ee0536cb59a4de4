"""Algorithm 1 of Yin et al.: fit a belief model, freeze it, and train an agent on its beliefs."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from benchmarks import agent as actor_critic
from benchmarks.agent import Agent, Reader, Training
from benchmarks.runs import Results, Run, frame, markdown, timed
from skeddi import load, save
from skeddi.rl import (
    NonSeqZI,
    SeqPOVAE,
    Trajectories,
    VectorBeliefObservation,
    collect_trajectories,
)
from skeddi.rl._networks import Cosines

END_TO_END = "End-to-End"
MODELS = {
    "Seq-PO-VAE": SeqPOVAE(),
    "NonSeq-ZI (full)": NonSeqZI(),
    "NonSeq-ZI (partial)": NonSeqZI(loss="partial"),
}
METHODS = (*MODELS, END_TO_END)
IDS = {"sepsis": "skeddi/SepsisAcquisition-v0", "ball": "skeddi/BouncingBallAcquisition-v0"}
COSTS_AND_SEEDS = {
    "sepsis": [(0.01, 0), (0.0, 0), (0.01, 1), (0.01, 2), (0.025, 0)],
    "ball": [(0.01, 0)],
}
N_EPISODES, N_HELD_OUT, HELD_OUT_SEED = 10_000, 2_000, 1_000_000


@dataclass(frozen=True)
class Preset:
    n_trajectories: int
    model: dict[str, Any]  # NonSeq-ZI takes those that it has
    training: Training
    collector_cost: float | None = None  # at which an End-to-End agent plays half the trajectories


_SEPSIS = Training(n_steps=9_000_000)
_BALL = Training(
    n_steps=5_000_000,
    n_envs=128,
    n_unrolled=16,
    discount=0.98,
    trace_decay=0.9,
    control_entropy=0.01,
    acquisition_entropy=0.001,
)
_AS_PUBLISHED = {"fusion_layers": (64, 32), "n_hidden": 32, "n_steps_ahead": 0}
PRESETS = {
    "default": {
        "sepsis": Preset(20_000, {"n_hidden": 64, "max_iter": 40, "batch_size": 64}, _SEPSIS),
        "ball": Preset(6_000, {"n_components": 32, "max_iter": 120, "batch_size": 16}, _BALL),
    },
    # 2,500 iterations are the paper's 1,000 epochs over 2,000 trajectories.
    "paper": {
        "sepsis": Preset(
            2_000,
            _AS_PUBLISHED
            | {"encoder_layers": (32, 16, 10), "n_components": 10, "decoder_layers": (64, 64, 32)}
            | {"likelihood": "gaussian", "beta": 0.01, "learning_rate": 1e-3, "max_iter": 2_500},
            replace(_SEPSIS, n_dense=256, n_recurrent=256, learning_rate=1e-3),
            collector_cost=0.0,
        ),
        "ball": Preset(
            2_000,
            _AS_PUBLISHED
            | {"encoder_layers": (32,), "n_components": 32, "decoder_layers": (256,)}
            | {
                "image_layers": "convolutional",
                "beta": 1,
                "learning_rate": 5e-4,
                "max_iter": 5_000,
            },
            replace(_BALL, n_dense=1024, n_recurrent=1024, learning_rate=5e-4),
            collector_cost=0.01,
        ),
    },
}


def _raw_reader(task: str) -> Reader:
    """End-to-End gets the same fixed features of an observation as the belief models."""
    cosines = Cosines(32, 32, inverse=False)

    def read(observations: Tensor) -> Tensor:
        values, mask = observations.chunk(2, 1)
        if task == "ball":
            return cosines(torch.stack([values * mask, mask / 16], 1).view(-1, 2, 32, 32)).flatten(
                1
            )
        return torch.cat([mask, *(values > level for level in range(4))], 1)

    return read


class Experiment:
    """Belief models are kept in `<out>/models`, for the other costs and for a resumed run."""

    def __init__(self, run: Run, task: str) -> None:
        self.run, self.task, self.preset = run, task, PRESETS[run.preset][task]
        self.fresh: set[Path] = set()

    def env(self, n_envs: int, cost: float = 0, model: Any = None) -> VectorEnv:
        env = gym.make_vec(IDS[self.task], n_envs, costs=cost)
        return env if model is None else VectorBeliefObservation(env, model)

    def explored(self, n_episodes: int, seed: int) -> Trajectories:
        return collect_trajectories(self.env(min(500, n_episodes)), n_episodes, random_state=seed)

    def _training_data(self, seed: int) -> Trajectories:
        n, cost = self.preset.n_trajectories, self.preset.collector_cost
        if cost is None:
            return self.explored(n, seed)
        player = self.trained(None, cost, seed)[0]
        env = self.env(min(500, n // 2))
        played = collect_trajectories(env, n // 2, policy=player.act, random_state=seed)
        return played + self.explored(n // 2, seed)

    def model(self, method: str, seed: int) -> Any:
        """With `seconds`, the time of its collection and fit."""
        path = self.run.out / "models" / f"{self.run.preset}-{self.task}-{method}-{seed}.skeddi"
        if path not in self.fresh and not (self.run.resume and path.exists()):
            params = MODELS[method].get_params()
            params |= {key: value for key, value in self.preset.model.items() if key in params}
            model: Any = type(MODELS[method])(**params | {"random_state": seed})
            model.seconds = timed(lambda: model.fit(self._training_data(seed)))[1]
            path.parent.mkdir(exist_ok=True)
            save(model, path)
            self.fresh.add(path)
        return load(path)

    def trained(self, model: Any, cost: float, seed: int) -> tuple[Agent, list[dict[str, Any]]]:
        torch.manual_seed(seed)
        reader, training = _raw_reader(self.task), self.preset.training
        if model is not None:
            beliefs = torch.as_tensor(
                model.encode(self.explored(min(200, self.preset.n_trajectories), seed))
            )
            center, scale = beliefs.mean(0), beliefs.std(0).mean()
            reader = lambda belief: (belief - center) / scale  # noqa: E731
        env, horizon = self.env(training.n_envs, cost, model), gym.spec(IDS[self.task])
        agent = Agent(env, reader, horizon.max_episode_steps or 1, training)
        return agent, list(actor_critic.train(agent, env, training, seed))

    def play(self, method: str, cost: float, seed: int) -> dict[str, Any]:
        model = None if method == END_TO_END else self.model(method, seed)
        (agent, curve), seconds = timed(lambda: self.trained(model, cost, seed))
        env = self.env(min(1000, N_EPISODES), cost, model)
        result = actor_critic.evaluate(agent, env, N_EPISODES, HELD_OUT_SEED)
        result["seconds"] = seconds + getattr(model, "seconds", 0)
        return result | {f"curve_{key}": [point[key] for point in curve] for key in curve[0]}

    def impute(self, method: str) -> dict[str, Any]:
        """It also saves the start of the first long episode, for the picture."""
        model, data = self.model(method, 0), self.explored(N_HELD_OUT, HELD_OUT_SEED)
        filled, starts = model.impute(data), data.lengths.cumsum() - data.lengths
        shares = np.add.reduceat(data.observed.reshape(len(filled), -1)[:, 0], starts, dtype=int)
        typical = (data.lengths > 20) & (abs(shares / data.lengths - 0.4) < 0.1)
        shown = slice(start := starts[typical.argmax()], start + 20)
        np.savez_compressed(
            example_path(self.run.out, self.task, method),
            values=data.values[shown],
            observed=data.observed[shown],
            filled=filled[shown].round(2).astype(np.float16),
        )
        squared = ((filled - data.values)[~data.observed] ** 2).mean(dtype=float)
        return {"loss": -model.score(data), "squared": squared}


def example_path(out: Path, task: str, method: str) -> Path:
    return out / f"{task}_example_{METHODS.index(method)}.npz"


def _run(run: Run, task: str) -> None:
    experiment = Experiment(run, task)
    agents, beliefs = Results(run, task), Results(run, f"{task}_beliefs")
    for method in MODELS:
        beliefs.measure(partial(experiment.impute, method), preset=run.preset, method=method)
    for cost, seed in COSTS_AND_SEEDS[task]:
        for method in METHODS:
            play = partial(experiment.play, method, cost, seed)
            agents.measure(play, preset=run.preset, cost=cost, seed=seed, method=method)


def _report(out: Path, task: str) -> str:
    sections = []
    for preset, lines in frame(out, task).groupby("preset"):
        groups = lines.groupby(["cost", "method"])
        order = [key for cost in sorted(set(lines["cost"])) for key in ((cost, m) for m in METHODS)]
        table = pd.DataFrame(
            {
                "net return": groups["net"].mean(),
                "of each seed": groups["net"].agg(lambda nets: ", ".join(f"{n:.3f}" for n in nets)),
                "success" if task == "ball" else "task return": groups["task"].mean(),
                "observations": groups["count"].mean().map("{:.2f}".format),
                "minutes": (groups["seconds"].max() / 60).map("{:.1f}".format),
            }
        ).loc[[key for key in order if key in groups.groups]]
        table.index = pd.Index([f"{cost:g}, {m}" for cost, m in table.index], name="cost, method")
        if groups.size().max() == 1:
            table = table.drop(columns="of each seed")
        beliefs = frame(out, f"{task}_beliefs").set_index(["preset", "method"]).loc[preset]
        beliefs.columns = ["negative log-likelihood", "squared error"]
        sections += [
            markdown(table),
            f"The {preset} preset. The standard error of one agent's net return is at most "
            f"{lines['error'].max():.3f}. Imputation of an unobserved feature:",
            markdown(beliefs, 4),
        ]
    return "\n\n".join(sections)


PARTS = {task: (partial(_run, task=task), partial(_report, task=task)) for task in IDS}
