"""Complete rows by one draw from a model."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from skeddi._model import sampling
from skeddi._model.joint import JointModel


def drawn(model: JointModel, values: np.ndarray, generator: torch.Generator) -> np.ndarray:
    """The rows completed once, each by one of the networks, and for speed by no mixture."""
    model = model.without_bags
    completed = values.copy()
    n_networks = len(model.network)
    draw = partial(sampling.draw, generator=generator)
    for k in range(min(n_networks, len(values))):
        member = replace(model, network=model.network.select(slice(k, k + 1)))
        completed[k::n_networks] = member.apply(draw, values[k::n_networks])
    return completed
