"""What a model gives for whole rows. Each function suits `JointModel.apply`."""

import math

import torch
from torch import Tensor

from skeddi._model.gaussian import conditionals
from skeddi._model.joint import JointModel


def impute(model: JointModel, values: Tensor) -> Tensor:
    """The conditional mean of each gap, or its most probable level."""
    layout = model.layout
    filled = values.clone()
    missing = values.isnan()
    if not missing.any():
        return filled
    if model.means_are_gaussian:
        z = conditionals(model.gaussians, layout.standardise(values), ~layout.ordered)[0]
        means = (layout.center + layout.scale * z).clamp(*model.support.limits.T)
        return torch.where(missing, means, values)
    for distribution in model.distributions(values, missing):
        point = distribution.mean()
        ordered = layout.ordered[distribution.columns]
        if not ordered.all():
            point = torch.where(ordered, point, distribution.stack.histogram.argmax(1))
        filled[distribution.rows, distribution.columns] = point
    return filled


def intervals(model: JointModel, values: Tensor, coverage: float) -> Tensor:
    """(rows, columns, 2) bounds. An observed entry is its own interval."""
    result = torch.stack([values, values], -1)
    for distribution in model.distributions(values, values.isnan() & model.layout.ordered):
        ends = distribution.interval(coverage)
        result[distribution.rows, distribution.columns] = torch.stack(ends, -1)
    return result


def latent_means(model: JointModel, values: Tensor) -> Tensor:
    """The first network's posterior mean: each network has a latent space of its own."""
    first = model.network.select(slice(1))
    return first.posterior(first.hidden(first.embed(values)))[0][0]


def pseudo_likelihood(model: JointModel, values: Tensor) -> Tensor:
    """The sum over a row of log p(entry | the rest), hiding one group of columns at a time."""
    total = values.new_zeros(len(values))
    group = model.calibration.score_group
    for hidden_group in group.unique():
        wanted = ~values.isnan() & (group == hidden_group)
        rest = values.masked_fill(wanted, math.nan)
        for distribution in model.distributions(rest, wanted):
            log_p = distribution.log_density(values[distribution.rows, distribution.columns])
            total.index_add_(0, distribution.rows, log_p)
    return total
