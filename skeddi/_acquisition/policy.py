"""What a selector has learned about questions, and what it believes about some rows."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from skeddi._acquisition import gain_head
from skeddi._acquisition.questions import Questions
from skeddi._acquisition.rewards import Noise, latent_gain, predictive_gain
from skeddi._model.encoders import Weights
from skeddi._model.network import Network


@dataclass(frozen=True)
class Policy:
    network: Network
    questions: Questions
    reward: str
    noise: Noise
    head: Weights | None  # None computes the reward itself
    static_order: np.ndarray  # every question, best first
    salt: int  # of the random strategy


class Beliefs:
    """The answers so far of some rows, with their codes: an answer is one vector addition."""

    def __init__(self, policy: Policy, n_rows: int) -> None:
        self.policy, layout = policy, policy.network.layout
        self.table = layout.center.new_full((n_rows, layout.n_columns), math.nan)
        self.code = policy.network.weights["code.bias"].repeat(1, n_rows, 1)

    def reveal(self, rows: np.ndarray, features: np.ndarray, values: np.ndarray) -> None:
        """Add cells that were not known before. A NaN is no evidence."""
        if len(rows):
            network = self.policy.network
            r, j, x = (network.layout.tensor(part) for part in (rows, features, values))
            self.table[r, j] = x
            self.code.index_add_(1, r, network.cell_codes(j, x))

    def gains(self, rows: np.ndarray) -> np.ndarray:
        """(rows, questions) in nats."""
        policy, code, table = self.policy, self.code, self.table
        if len(rows) < len(table):
            index = policy.network.layout.tensor(rows)
            code, table = code.index_select(1, index), table[index]
        if policy.head is not None:
            gains = gain_head.predict(policy.head, policy.network, code, table)
        else:
            # Rows that know the same, as all do before the first question, are scored once.
            _, first, inverse = np.unique(
                np.ascontiguousarray(table.cpu().numpy()).view(f"V{8 * table.shape[1]}")[:, 0],
                return_index=True,
                return_inverse=True,
            )
            reward = predictive_gain if policy.reward == "predictive" else latent_gain
            observed = ~table[first].isnan()
            gains = reward(
                policy.network, code[:, first], observed, policy.questions.features, policy.noise
            )
            gains = gains[inverse]
        # Rounding noise of the last bits away makes ties break alike in every batch.
        return np.asarray(gains.to(torch.float64).round(decimals=10).cpu().numpy())
