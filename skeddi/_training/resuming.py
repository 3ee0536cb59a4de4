"""Go on training a fitted model on a new chunk of rows, for `partial_fit`."""

import math
from dataclasses import replace

import numpy as np
import torch

from skeddi._model.joint import JointModel
from skeddi._model.opinions import OTHERS
from skeddi._training import em
from skeddi._training.base import Run
from skeddi._training.completion import drawn
from skeddi._training.data import Data
from skeddi._training.jumps import with_jumps
from skeddi._training.plan import TrainingPlan
from skeddi._training.replay import ReplayRows, differs, share_of_chunk

REPLAY_ENTRIES = 200_000  # drawn from the model, to stand in for earlier chunks
FADING = 3  # a bag's weight falls as this power of the share of the rows that it has seen


def resume(
    plan: TrainingPlan,
    model: JointModel,
    data: Data,
    n_new: int,
    n_seen: int,
    seed: int,
    verbose: bool,
) -> tuple[JointModel, list[list[float]]]:
    """The model after more training on `data`, and the new part of its loss curve.

    No earlier row is kept. Rows drawn from the model stand in for them, in their true proportion,
    or a chunk unlike the earlier ones would undo what those taught.
    """
    generator = torch.Generator().manual_seed(seed)
    stand_ins = _stand_ins(model, generator)
    new = data.values[torch.randperm(len(data.values), generator=generator).numpy()]
    share = share_of_chunk(new[:n_new], model.layout.marginals, n_new / (n_new + n_seen))

    # The rows to train on: `share` of them are new, and each part is repeated to its size.
    size = min(plan.max_rows, max(n_new + n_seen, 2 * len(stand_ins)))
    n_real = max(1, round(share * size))
    real = new[np.arange(n_real) % len(new)]
    replayed = stand_ins[np.arange(size - n_real) % len(stand_ins)]
    rows = _shuffled(real, replayed, model, plan, generator)

    with Run(model.network.to(torch.float32), rows, verbose) as run:
        network = run.networks.resume(n_new, n_seen, share).to(torch.float64)
    model = _with_experts_updated(replace(model, network=network), new[:n_new], n_new, n_seen)
    if model.jumps.height.any():
        model = with_jumps(model, rows)
    last_of_each_chain = np.arange(-plan.n_networks, 0) % len(network)
    return model, np.array(run.curve)[:, last_of_each_chain].tolist()


def _stand_ins(model: JointModel, generator: torch.Generator) -> np.ndarray:
    """Whole rows, drawn from the model without its bounds."""
    n_columns = model.layout.n_columns
    n_rows = int(np.clip(REPLAY_ENTRIES // n_columns, 1000, 10_000))
    unbounded = model.bounded(np.tile([-np.inf, np.inf], (n_columns, 1)))
    return drawn(unbounded, np.full((n_rows, n_columns), np.nan), generator)


def _shuffled(
    real: np.ndarray,
    replayed: np.ndarray,
    model: JointModel,
    plan: TrainingPlan,
    generator: torch.Generator,
) -> ReplayRows:
    """Both kinds of row together. None is held out."""
    teacher = model.network.to(torch.float32)
    plan = replace(plan, n_networks=len(teacher))  # a sampler keeps several of each chain
    size = len(real) + len(replayed)
    order = torch.randperm(size, generator=generator).numpy()
    values = model.layout.marginals.without_errors(np.vstack([real, replayed])[order])
    rows = ReplayRows(values, np.arange(size), teacher.layout, plan, generator)
    rows.teacher = teacher
    rows.replayed = model.layout.tensor(order >= len(real))
    rows.holding_out = False
    return rows


def _with_experts_updated(
    model: JointModel, chunk: np.ndarray, n_new: int, n_seen: int
) -> JointModel:
    """All but the networks, after the `chunk`."""
    layout = model.layout
    z = layout.standardise(layout.tensor(layout.marginals.without_errors(chunk[: em.MAX_ROWS])))
    gaussians = [gaussian.updated(z) for gaussian in model.gaussians]

    # The error that a column's draws share shrinks as the rows grow.
    shared_error = model.calibration.doubt * n_seen / (n_seen + n_new)

    # Mixtures cannot follow. They fade as rows come, and go once a chunk is unlike their own rows.
    log_weights = model.calibration.log_weights.clone()
    log_weights[:, OTHERS] += FADING * math.log(n_seen / (n_seen + n_new))
    calibration = replace(model.calibration, doubt=shared_error, log_weights=log_weights)
    model = replace(model, gaussians=gaussians, calibration=calibration)
    return model.without_bags if model.bags and differs(chunk, layout.marginals) else model
