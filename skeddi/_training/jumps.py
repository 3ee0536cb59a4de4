"""Find jumps in what a trained model gets wrong."""

from dataclasses import replace

import torch
from torch import Tensor

from skeddi._model.joint import JointModel
from skeddi._model.jumps import Jumps
from skeddi._training.masks import TrainingRows

MIN_ROWS = 1000  # a smaller table is not searched
MAX_ENTRIES = 400_000  # that the search reads
TAIL = 0.05  # the largest share of the rows that may lie beyond a jump's threshold
N_MASKS = 4  # each entry is hidden by one of them
MIN_Z = 4.5  # standard errors by which a jump must stand out


def with_jumps(model: JointModel, rows: TrainingRows) -> JointModel:
    """Give each column without point masses its clearest jump, if it is large and no chance."""
    layout = model.layout
    model = replace(model, jumps=Jumps.none(layout))
    smooth = torch.zeros_like(layout.ordered)
    for geometry in model.geometry:
        smooth[geometry.block.columns] = geometry.smooth
    values = rows.values[rows.first][: MAX_ENTRIES // layout.n_columns]
    if len(values) < MIN_ROWS or not smooth.any():
        return model
    n_masks = min(N_MASKS, MAX_ENTRIES // values.numel())
    turn = (rows.uniform(*values.shape) * N_MASKS).long()  # the mask that hides each entry
    errors = _errors(model.without_bags, values, smooth, n_masks, turn)
    z = layout.standardise(values)
    jumps = model.jumps
    best = torch.full_like(layout.center, MIN_Z)
    can_cause = layout.tensor(layout.marginals.ordered | (layout.marginals.n_bins == 2))
    for k in can_cause.nonzero()[:, 0]:
        for side in (1, -1):
            x, order = (side * z[:, k]).nan_to_num(-torch.inf).topk(int(TAIL * len(z)) + 1)
            # Where the cause was hidden too, an error shows only that it matters, and no jump.
            tail = order[:-1]
            cause_is_shown = turn[tail] != turn[tail, k, None]
            total, squares, variance, count = (errors[:, tail] * cause_is_shown).cumsum(1)
            score = (total.abs() / squares.maximum(variance).sqrt()).nan_to_num()
            score *= (2 * total.square() > count * variance) & (
                (x[:-1] > x[1:]) & x[1:].isfinite()
            )[:, None]
            score[:, k] = 0
            score, cut = score.max(0)
            for j in (score > best).nonzero()[:, 0]:
                best[j] = score[j]
                jumps.cause[j] = k
                jumps.side[j] = side
                jumps.threshold[j] = x[cut[j] : cut[j] + 2].mean()
                jumps.height[j] = total[cut[j], j] / count[cut[j], j] * layout.scale[j]
    return model


@torch.no_grad()
def _errors(
    model: JointModel, values: Tensor, smooth: Tensor, n_masks: int, turn: Tensor
) -> Tensor:
    """(4, rows, columns) for hidden entries: the error, its square, its expected square, and 1."""
    found = values.new_zeros(4, *values.shape)
    for mask in range(n_masks):
        for part in torch.arange(len(values), device=values.device).split(model.network.chunk_rows):
            hidden = (turn[part] == mask) & ~values[part].isnan()
            shown = values[part].masked_fill(hidden, torch.nan)
            for predicted in model.distributions(shown, hidden & smooth):
                entries = part[predicted.rows], predicted.columns
                error = (values[entries] - predicted.mean()) / model.layout.scale[predicted.columns]
                variance = predicted.opinions.gaussian_variance.lerp(
                    predicted.opinions.network_variance, 1 - predicted.stack.density_share
                )
                found[:, *entries] = torch.stack(
                    [error, error.square(), variance, torch.ones_like(error)]
                )
    return found
