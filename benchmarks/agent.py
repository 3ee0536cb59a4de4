"""The recurrent actor-critic of Yin et al., trained by a synchronous, batched form of A3C."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.nn import functional

Reader = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Training:
    n_steps: int
    n_dense: int = 64
    n_recurrent: int = 64
    n_envs: int = 256
    n_unrolled: int = 8
    learning_rate: float = 4e-3
    discount: float = 1.0
    trace_decay: float = 0.7  # lambda, of generalised advantage estimation
    control_entropy: float = 0.05  # at the start; both fall to 0
    acquisition_entropy: float = 0.005
    cost_ramp: tuple[float, float] = (0.15, 0.4)  # the shares of training between which costs rise


class Heads(NamedTuple):
    value: Tensor  # (envs,)
    control: Tensor  # (envs, controls) log probabilities
    acquisition: Tensor  # (envs, groups) logits of independent Bernoullis


class Agent(nn.Module):
    """Beside its observation it reads its last action, and the time, since the horizon counts."""

    def __init__(self, env: VectorEnv, reader: Reader, horizon: int, training: Training) -> None:
        super().__init__()
        self.n_controls, *bits = env.single_action_space.nvec.tolist()  # type: ignore[attr-defined]
        self.n_groups, self.reader, self.horizon = len(bits), reader, horizon
        n_inputs = reader(torch.as_tensor(env.observation_space.sample())).shape[1]
        self.dense = nn.Linear(n_inputs + self.n_controls + self.n_groups + 1, training.n_dense)
        self.cell = nn.LSTMCell(training.n_dense, training.n_recurrent)
        self.heads = nn.Linear(
            training.n_dense + training.n_recurrent, 1 + self.n_controls + self.n_groups
        )
        with torch.no_grad():
            self.heads.weight *= 0.1
        self.forget(env.num_envs)

    def forget(self, n_envs: int) -> None:
        self.memory = (torch.zeros(n_envs, self.cell.hidden_size),) * 2
        self.context = torch.zeros(n_envs, self.n_controls + self.n_groups + 1)

    def forward(self, observations: np.ndarray, first: np.ndarray) -> Heads:
        going = torch.as_tensor(~first)[:, None].float()
        self.context = self.context * going
        x = torch.cat([self.reader(torch.as_tensor(observations)), self.context], 1)
        x = self.dense(x).relu()
        self.memory = self.cell(x, (self.memory[0] * going, self.memory[1] * going))
        outputs = self.heads(torch.cat([x, self.memory[0]], 1))
        value, control, acquisition = outputs.split([1, self.n_controls, self.n_groups], 1)
        return Heads(value[:, 0], control.log_softmax(1), acquisition)

    @torch.no_grad()
    def choose(self, heads: Heads, *, greedy: bool) -> Tensor:
        if greedy:
            control, bits = heads.control.argmax(1), heads.acquisition > 0
        else:
            reached = heads.control.exp().cumsum(1)[:, :-1]
            control = (torch.rand(len(reached), 1) > reached).sum(1)
            bits = torch.rand_like(heads.acquisition) < heads.acquisition.sigmoid()
        time = self.context[:, -1:] + 2 / self.horizon
        self.context = torch.cat([functional.one_hot(control, self.n_controls), bits, time], 1)
        return torch.cat([control[:, None], bits], 1)

    @torch.no_grad()
    def act(self, observations: np.ndarray, first: np.ndarray, greedy: bool = False) -> np.ndarray:
        """A policy, as `collect_trajectories` takes one."""
        if first.all():
            self.forget(len(first))
        return self.choose(self(observations, first), greedy=greedy).numpy()


def advantages(
    rewards: Tensor, values: Tensor, ended: Tensor, discount: float, trace_decay: float
) -> Tensor:
    """Generalised advantage estimates of (time, envs) steps. `values` has one more row."""
    going = discount * (~ended)
    result = rewards + going * values[1:] - values[:-1]
    for t in reversed(range(len(rewards) - 1)):
        result[t] += trace_decay * going[t] * result[t + 1]
    return result


def _loss(
    heads: Heads, actions: Tensor, advantage: Tensor, training: Training, exploration: float
) -> Tensor:
    """Of each (time, envs) step."""
    bits, logits = actions[..., 1:].float(), heads.acquisition
    surprise = functional.binary_cross_entropy_with_logits(logits, bits, reduction="none").sum(-1)
    surprise = surprise - heads.control.gather(-1, actions[..., :1])[..., 0]
    control_entropy = -(heads.control.exp() * heads.control).sum(-1)
    acquisition_entropy = (functional.softplus(logits) - logits * logits.sigmoid()).sum(-1)
    entropy = (
        training.control_entropy * control_entropy
        + training.acquisition_entropy * acquisition_entropy
    )
    value_error = (heads.value - (heads.value.detach() + advantage)).square()
    return surprise * advantage + value_error / 2 - exploration * entropy


def train(agent: Agent, env: VectorEnv, training: Training, seed: int) -> Iterator[dict[str, Any]]:
    """Yields the means of the training episodes after each twentieth of the steps.

    Costs start at 0: an agent that pays before it can use what it sees learns to stay blind.
    """
    adam = torch.optim.Adam(agent.parameters(), betas=(0.9, 0.99), eps=1e-6, fused=True)
    observations, _ = env.reset(seed=seed)
    agent.forget(env.num_envs)
    first, resetting = np.ones(env.num_envs, bool), np.zeros(env.num_envs, bool)
    n_updates, totals = (
        max(1, training.n_steps // (env.num_envs * training.n_unrolled)),
        np.zeros(4),
    )
    for update in range(n_updates):
        done, steps = update / n_updates, []
        cost_share = np.interp(done, training.cost_ramp, (0, 1))
        for _ in range(training.n_unrolled):
            heads = agent(observations, first)
            actions = agent.choose(heads, greedy=False)
            observations, _, terminated, truncated, info = env.step(actions.numpy())
            ended, task, cost = (
                terminated | truncated,
                info["task_reward"],
                info["acquisition_cost"],
            )
            arrays = (task - cost_share * cost).astype(np.float32), ended, ~resetting
            steps.append((*heads, actions, *map(torch.as_tensor, arrays)))
            totals += ended.sum(), task.sum(), cost.sum(), info["acquired"].sum()
            first, resetting = resetting, ended
        value, control, acquisition, actions, rewards, ends, counted = map(
            torch.stack, zip(*steps, strict=True)
        )
        with torch.no_grad():
            kept = (agent.memory[0].detach(), agent.memory[1].detach()), agent.context
            values = torch.cat([value, agent(observations, first).value[None]])
            agent.memory, agent.context = kept
            advantage = advantages(rewards, values, ends, training.discount, training.trace_decay)
        exploration = max(0.0, 1 - done / 0.9) ** 2
        loss = _loss(Heads(value, control, acquisition), actions, advantage, training, exploration)
        adam.param_groups[0]["lr"] = training.learning_rate * min(1, 2 * (1 - done))
        adam.zero_grad()
        (loss * counted).mean().backward()
        nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
        adam.step()
        if 20 * (update + 1) // n_updates > 20 * update // n_updates and totals[0]:
            task, cost, count = totals[1:] / totals[0]
            taken = (update + 1) * env.num_envs * training.n_unrolled
            yield {"steps": taken, "net": task - cost, "task": task, "count": count}
            totals[:] = 0


def evaluate(agent: Agent, env: VectorEnv, n_episodes: int, seed: int) -> dict[str, Any]:
    """Means over fresh episodes, with the most probable actions. Each one is played to its end."""
    rounds = []
    for k in range(-(-n_episodes // env.num_envs)):
        observations, _ = env.reset(seed=seed + k)
        first, going = np.ones(env.num_envs, bool), np.ones(env.num_envs, bool)
        totals = np.zeros((3, env.num_envs))
        while going.any():
            actions = agent.act(observations, first, greedy=True)
            observations, net, terminated, truncated, info = env.step(actions)
            totals += going * np.array([net, info["task_reward"], info["acquired"].sum(1)])
            first, going = np.zeros_like(first), going & ~(terminated | truncated)
        rounds.append(totals)
    net, task, count = np.hstack(rounds)[:, :n_episodes]
    error = net.std() / np.sqrt(n_episodes)
    return {"net": net.mean(), "error": error, "task": task.mean(), "count": count.mean()}
