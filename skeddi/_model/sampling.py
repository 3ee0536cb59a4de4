"""Joint draws of a row's gaps."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from skeddi._model.distribution import PredictiveDistribution
from skeddi._model.joint import JointModel
from skeddi._model.opinions import GAUSSIAN

# From a column's distributions in some rows, and (2, rows) uniform numbers, its values or NaN.
Chooser = Callable[[PredictiveDistribution, int, Tensor, Tensor], Tensor]


def one_parameter_draw(
    model: JointModel, member: int, generator: torch.Generator
) -> tuple[JointModel, Tensor]:
    """The model with one network and one draw of the Gaussian model, and `shared` for `draw`."""
    gaussians = [gaussian.perturbed(generator) for gaussian in model.gaussians]
    size = model.layout.n_columns, 1 + max((len(g.columns) for g in gaussians), default=0)
    shared = torch.randn(size, generator=generator, dtype=torch.float64).to(model.layout.device)
    network = model.network.select(slice(member, member + 1))
    return replace(model, network=network, gaussians=gaussians), shared


def _leaning(level: Tensor, inputs: Tensor, slopes: Tensor, doubt: Tensor) -> Tensor:
    """Uniform numbers, correlated through a regression on `inputs` with random `slopes`.

    Networks that learnt from the same rows share those rows' sampling error, so their spread
    misses it. This gives drawn tables that error, and leaves each row's own distribution as it is.
    """
    lean = doubt.sqrt() * (slopes[0] + inputs @ slopes[1 : 1 + inputs.shape[1]])
    variance = 1 + doubt * (1 + inputs.square().sum(1))
    return torch.as_tensor(ndtr((ndtri(level) + lean) / variance.sqrt()))


def draw(
    model: JointModel,
    values: Tensor,
    generator: torch.Generator,
    shared: Tensor | None = None,
    order: Sequence[int] | None = None,
    choose: Chooser = lambda found, column, rows, noise: found.draw(*noise),
) -> Tensor:
    """Complete each row once, from a model that has one network.

    Without the read-out, z is drawn from q(z | x_O) and the entries given z (Eq. 3). With it, the
    entries are drawn one after another, each given those before it.
    """
    network, layout, values = model.network, model.layout, values.clone()

    def noise(sampler: Callable[..., Tensor], *shape: int) -> Tensor:
        return sampler(shape, generator=generator, dtype=values.dtype).to(values.device)

    embedding, decoded = network.embed(values), None
    if not network.architecture.readout:
        mean, log_var = network.posterior(network.hidden(embedding))
        decoded = network.decode(mean + (log_var / 2).exp() * noise(torch.randn, *mean.shape))

    # With the precision L L', a gap's mean and variance given the later gaps are in L's column.
    z, position = layout.standardise(values), model.calibration.draw_position
    if order is not None:
        position = layout.tensor(np.argsort(order[::-1]))
    conditioned: dict[int, tuple[int, Tensor, Tensor, Tensor, Tensor, Tensor]] = {}
    inputs = values[:, :0]
    for gaussian in (gaussian.in_order(position) for gaussian in model.gaussians):
        expected, index, factor = gaussian.condition(z)
        inputs = (expected - gaussian.mean) @ torch.linalg.cholesky(gaussian.precision)
        state = expected, index, factor, torch.zeros_like(factor[:, 0]), inputs
        conditioned |= {column: (k, *state) for k, column in enumerate(gaussian.columns.tolist())}

    turns = position.argsort(descending=True)
    for column in turns[values.isnan().any(0)[turns]].tolist():
        rows = values[:, column].isnan().nonzero()[:, 0]
        if decoded is None:
            logits = network.column_logits("readout", network.hidden(embedding[:, rows]), column)
        else:
            logits = network.column_logits("decoder", decoded[:, rows], column)
        mean, variance = values.new_zeros(len(rows)), values.new_ones(len(rows))
        if column in conditioned:
            k, expected, index, factor, residual, inputs = conditioned[column]
            place = (index[rows] < k).sum(1)
            pivot = factor[rows, place, place]
            mean = expected[rows, k] - (factor[rows, :, place] * residual[rows]).sum(1) / pivot
            variance = pivot**-2
        block, slot = layout.place[column]
        slots, p = torch.full_like(rows, slot), logits[0].softmax(0).T
        is_number = layout.ordered[column].expand(len(rows))
        bags = model.bag_moments(values[rows], z[rows], is_number)[:, column]
        geometry = model.geometry[block.index]
        distribution = model.distribution(geometry, z, rows, slots, p, (mean, variance), bags)
        uniform = noise(torch.rand, 2, len(rows))
        if shared is not None and model.calibration.doubt[column] > 0:
            # The Gaussian model's share of a mean varies with that model's own drawn parameters.
            stack = distribution.stack
            share = torch.where(is_number, stack.shares[:, GAUSSIAN], stack.density_share)
            doubt = model.calibration.doubt[column] * (1 - share.square())
            uniform[1] = _leaning(uniform[1], inputs[rows], shared[column], doubt)
        values[rows, column] = drawn = choose(distribution, column, rows, uniform)
        z[rows, column] = own = layout.standardise(drawn, distribution.columns)
        if column in conditioned:
            if own.isnan().any():  # an entry that does not apply is integrated out
                own = own.where(
                    ~own.isnan(), mean + variance.sqrt() * noise(torch.randn, len(rows))
                )
            residual[rows, place] = own - expected[rows, k]
        if decoded is None:
            embedding[:, rows] += network.embed_entries(distribution.columns, drawn)
    return values
