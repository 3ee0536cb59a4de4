"""Complete rows by one draw from a model."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from skeddi._model import sampling
from skeddi._model.joint import JointModel


def drawn(model: JointModel, values: np.ndarray, generator: torch.Generator) -> np.ndarray:
    """The rows completed once, each by one of the networks, and for speed by no mixture.

    Such rows are often empty. The normal's weight was fitted on nearly whole ones, and would blur a
    column with several peaks, so here it has only the weight that the Gaussian model has earned.
    """
    model = model.without_bags
    calibration = replace(model.calibration, normal_share=model.calibration.density_share)
    model = replace(model, calibration=calibration)
    completed = values.copy()
    n_networks = len(model.network)
    draw = partial(sampling.draw, generator=generator)
    for k in range(min(n_networks, len(values))):
        member = replace(model, network=model.network.select(slice(k, k + 1)))
        completed[k::n_networks] = member.apply(draw, values[k::n_networks])
    return completed
