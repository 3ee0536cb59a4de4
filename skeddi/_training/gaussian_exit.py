"""Whether a table is so nearly Gaussian that the networks have nothing to add."""

from dataclasses import replace

import torch
from torch import Tensor

from skeddi._model.gaussian import CHUNK_ROWS, Gaussian
from skeddi._model.joint import JointModel
from skeddi._model.layout import Layout
from skeddi._model.opinions import GAUSSIAN
from skeddi._model.stack import NO_WEIGHT
from skeddi._training.calibration import HeldOut, column_totals
from skeddi._training.experts import TableExperts

TRIAL_SHARE = 0.4  # of the validated iterations, after which the exit is tried
MAX_ROWS = 20_000  # whose residuals are examined
MAX_Z = 5.5  # standard errors, beyond which a pattern in them is no chance
TAILS = (0.002, 0.005, 0.01, 0.03, 0.1, 0.3)  # shares of a column, in which a jump is looked for


def is_worth_trying(experts: TableExperts) -> bool:
    """The plan allows it, and one Gaussian model covers the table and leaves plain residuals."""
    rows = experts.rows
    if not rows.plan.gaussian_exit or rows.layout.marginals.point_mass.any():
        return False
    return len(experts.gaussians) == 1 and residuals_are_plain(experts.gaussians[0], experts.em.z)


def with_gaussian_means(model: JointModel) -> JointModel:
    """The model after the exit, in which the networks have no say in any mean."""
    log_weights = torch.full_like(model.calibration.log_weights, NO_WEIGHT)
    log_weights[:, GAUSSIAN] = 0
    return replace(model, calibration=replace(model.calibration, log_weights=log_weights))


def residuals_are_plain(gaussian: Gaussian, z: Tensor) -> bool:
    """No residual follows the product of two other columns, or jumps in the tail of one.

    Half-trained networks have not found such patterns yet, so they cannot vouch for that.
    """
    z = z[:MAX_ROWS]
    filled = (
        torch.cat([gaussian.condition(part)[0] for part in z.split(CHUNK_ROWS)]) - gaussian.mean
    )
    residual, x = (filled @ gaussian.precision).float(), z[:, gaussian.columns].float()
    levels = x.new_tensor([*TAILS, *(1 - tail for tail in TAILS)])
    edges, observed, filled = x.nanquantile(levels, dim=0), ~x.isnan(), x.nan_to_num()
    squares, others = residual.square(), ~torch.eye(x.shape[1], dtype=torch.bool, device=x.device)
    for k in range(x.shape[1]):
        tails = torch.where(levels < 0.5, x[:, k, None] < edges[:, k], x[:, k, None] > edges[:, k])
        terms = torch.cat([filled[:, k, None] * filled[:, k:], tails], 1) * observed[:, k, None]
        scores = (residual.T @ terms).abs() / (squares.T @ terms.square()).sqrt().clamp(min=1e-20)
        scores[:, : x.shape[1] - k] *= others[:, k:]
        if (scores[others[k]] > MAX_Z).any():
            return False
    return True


def networks_add_nothing(held_out: HeldOut, layout: Layout) -> bool:
    """In any column, to its held-out means or densities."""
    distributions, truths, like = held_out
    parts = []
    for distribution, x in zip(distributions, truths, strict=True):
        error = layout.standardise(x, distribution.columns) - distribution.opinions.gaussian_mean
        step = distribution.opinions.network_mean - distribution.opinions.gaussian_mean
        ratio = torch.sub(*distribution.opinions.log_densities(x))
        parts.append(torch.stack([error * step, (error * step).square(), ratio]))
    if not parts:
        return False
    columns = torch.cat([distribution.columns for distribution in distributions])
    agreement, spread, ratio = (
        column_totals(terms, columns, like) for terms in torch.cat(parts, 1)
    )
    enough = columns.bincount(minlength=layout.n_columns) >= 200
    return bool((enough & (agreement < 3.5 * spread.sqrt()) & (ratio < 0)).all())
