"""Choose the experts' weights in a logarithmic pool, by its loss on held-out entries.

That serves a table's columns and a selector's targets alike. The weights are the posterior's mode.
Their prior is a weak Dirichlet distribution. Where several columns are weighed together, each one's
weights stay near the table's unless it has many entries.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from skeddi._model.stack import NO_WEIGHT

# From (columns, experts) log weights, each column's mean loss in nats.
Loss = Callable[[Tensor], Tensor]

CONCENTRATION = 0.4  # of the Dirichlet prior on the table's weights
COLUMN_SCALE = 1.2  # the prior's standard deviation of a column's log weight about the table's
MAX_STEPS = 40
# An optional expert is dropped if it has under MIN_WEIGHT, or clearly earns under MIN_GAIN.
MIN_WEIGHT = 0.02
MIN_GAIN = 0.001  # in nats an entry
CHANCE_GAIN = 3  # in nats over all entries: what chance may hide of a gain


def fit_weights(loss: Loss, n_entries: Tensor, usable: Tensor, n_required: int) -> Tensor:
    """(columns, experts) log weights, of which the first `n_required` experts are never dropped.

    `usable` marks the experts that have an opinion of each column. The others get `NO_WEIGHT`.
    """
    usable = usable.clone()
    log_weights = _mode(loss, n_entries, usable)
    n_total = n_entries.sum().clamp(min=1e-9)
    for expert in range(n_required, usable.shape[1]):
        without = log_weights.clone()
        without[:, expert] = NO_WEIGHT
        gain = n_entries @ (loss(without) - loss(log_weights))
        weight = n_entries @ log_weights[:, expert].exp() / n_total
        if weight < MIN_WEIGHT or gain + CHANCE_GAIN < MIN_GAIN * n_total:
            usable[:, expert] = False
            log_weights = _mode(loss, n_entries, usable)
    return log_weights


@torch.enable_grad()
def _mode(loss: Loss, n_entries: Tensor, usable: Tensor) -> Tensor:
    common = n_entries.new_zeros(usable.shape[1], requires_grad=True)
    departures = n_entries.new_zeros(usable.shape, requires_grad=True)
    is_scored = n_entries > 0
    in_use = usable[is_scored].any(0)
    # Scaled by roughly their standard errors, so that all the directions are about as steep.
    common_scale = (1 + n_entries.sum() / 100).rsqrt()
    departure_scale = (1 + n_entries[:, None] / 100).rsqrt()

    def by_column() -> Tensor:
        scaled = departures * departure_scale
        return (scaled - scaled[is_scored].mean(0).nan_to_num()) * is_scored[:, None]

    def log_weights() -> Tensor:
        logits = (common * common_scale + by_column()).masked_fill(~usable, NO_WEIGHT)
        return logits.log_softmax(1).masked_fill(~usable, NO_WEIGHT)

    def negative_log_posterior() -> Tensor:
        optimizer.zero_grad()
        log_prior = CONCENTRATION * (common * common_scale)[in_use].log_softmax(0).sum()
        log_prior = log_prior - (by_column() / COLUMN_SCALE).square().sum() / 2
        total = n_entries @ loss(log_weights()) - log_prior
        total.backward()
        return total

    optimizer = torch.optim.LBFGS(
        [common, departures],
        max_iter=MAX_STEPS,
        tolerance_change=1e-3,
        line_search_fn="strong_wolfe",
    )
    optimizer.step(negative_log_posterior)
    return log_weights().detach()


def squared_loss(errors: Tensor, log_precisions: Tensor, columns: Tensor) -> Loss:
    """Of the pooled mean, from each expert's (entries, experts) errors and log precisions.

    Half the log of the mean squared error is the log loss of normal errors, up to a constant.
    """
    errors = errors.T.contiguous()
    log_precisions = log_precisions.T.contiguous()

    def loss(log_weights: Tensor) -> Tensor:
        shares = (log_weights.T.index_select(1, columns) + log_precisions).softmax(0)
        squared = (shares * errors).sum(0).square()
        totals = squared.new_zeros(len(log_weights)).index_add(0, columns, squared)
        counts = columns.bincount(minlength=len(log_weights)).clamp(min=1)
        return (totals / counts + 1e-12).log() / 2

    return loss


def log_loss(log_p: Tensor, truth: Tensor) -> Loss:
    """Of one column's pooled classes, from (experts, entries, classes) log probabilities."""

    def loss(log_weights: Tensor) -> Tensor:
        logits = torch.tensordot(log_weights[0].softmax(0), log_p, 1)
        return torch.nn.functional.cross_entropy(logits, truth)[None]

    return loss
