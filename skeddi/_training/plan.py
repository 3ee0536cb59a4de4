"""The choices that steer a fit, made in one place from the table's shape and the parameters."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from skeddi._model.encoders import Architecture

STEPS_PER_ITERATION = 25
_SHOWN = (
    *("n_rows", "n_networks", "max_iter", "n_iter", "gaussian_weights", "gaussian_alone"),
    *("mixtures_kept", "equations", "ensemble", "predictor_weights", "planning"),
)


@dataclass(frozen=True)
class Sampler:
    n_weight_samples: int
    step_size: float
    friction: float
    prior_scale: float
    burn_in: float


@dataclass(frozen=True, repr=False)
class TrainingPlan:
    """What a fit does. Inference reads none of it, so changing it changes no stored model.

    The fields without a default depend on the table or on the estimator's parameters.
    """

    architecture: Architecture
    sampler: Sampler | None  # None trains by Adam, or is not known in a selector of format 1
    n_networks: int
    batch_size: int
    learning_rate: float
    n_rows: int  # that are no copies of others
    max_rows: int  # a larger table is sampled
    max_iter: int
    gaussian: bool  # a Gaussian model joins the networks
    gaussian_exit: bool  # training may stop early, if that model proves enough
    mixtures: bool  # bags of them may join the means
    gain_head: bool
    head_width: int
    trajectories: bool  # the later masks follow the policy's own questions
    ensemble: bool  # other predictors may join the networks in predicting a target
    ensemble_copies: int  # of each row, under different masks, that they learn from
    max_trees: int
    tree_leaves: int
    look_ahead: str  # the predictor whose gains the policy learns; see `Policy`
    compute_fraction: float  # of the usual work on mixtures, trees and the policy, for a short fit
    full_bound: bool  # Eq. 9 has only the bound to go on, so early stopping watches it
    bound_weight: float
    bound_period: int  # it is taken on one batch in so many...
    bound_share: float  # ...on this share of its rows
    feature_period: int  # likewise for the read-out of features
    feature_share: float
    whole_rows: bool  # half of those rows are shown whole, and not just with their targets
    row_weight: float  # how many times the sampler counts a row
    step_gain: float  # on the sampler's `step_size`
    weight_decay: float

    # What came of it. `plan_` has these; a plan in use does not.
    n_iter: int | None = None
    gaussian_weights: Mapping[Hashable, float] | None = None  # in each column's distribution
    gaussian_alone: bool | None = None  # the exit was taken, and that model gives all the means
    mixtures_kept: Mapping[str, int] | None = None  # how many of each kind join the means
    equations: Sequence[str] | None = None  # the curves and interactions that draws follow
    predictor_weights: Sequence[Mapping[str, float]] | None = None  # for each target
    planning: bool | None = None

    # Adam
    n_folds: int = 8
    warm_up_steps: int = 20
    kl_warm_up_steps: int = 200
    n_validations: int = 12
    patience: int = 4  # in validations
    annealing: float = 0.3  # the share of iterations that see all rows, at a falling rate
    gaussian_trial: float = 0.4  # the share of the others after which the exit is tried
    partial_fit_passes: int = 8
    replay_entries: int = 200_000  # drawn from the model, to stand in for earlier chunks

    # Weights of the squared error of an ordered entry's mean, beside the cross-entropy of its bins
    feature_squared: float = 0.5
    target_squared: float = 16.0
    held_out_squared: float = 5.0

    # The Gaussian model, and calibration
    gaussian_group: int = 72  # columns; a row costs the cube of this
    gaussian_quick_rows: int = 1200  # EM starts on these; with more, its fit is not optimistic
    gaussian_rows: int = 40_000
    em_work: int = 2_000_000  # entries that EM may read, in all its steps on a larger table
    regression_passes: int = 8  # over the rows, for the columns that get steps of their own
    frontier_work: int = 10_000_000  # pairs of entries that the search for frontiers may compare
    jump_entries: int = 400_000  # that the search for jumps reads, in a table of 1,000 rows or more
    calibration_entries: int = 60_000
    coverage_prior: int = 30  # how many held-out entries it takes to outweigh the nominal coverage
    equation_rows: int = 10_000  # on which curves and interactions are fitted; 0 for none

    # Mixtures
    mixture_rows: int = 8000
    mixture_steps: int = 4  # of EM, before one on the rows outside a fold and one on all rows
    min_class_rows: float = 2.5
    n_gaussian: int = 3  # at most, for each fold
    mixture_work: float = 1.6e6  # for each fold's Gaussian mixtures, in rows times squared columns
    gaussian_class_rows: int = 14  # on average, at the start
    max_gaussian_classes: int = 64
    class_shrinkage: float = 0.5  # rows for each column, that the pooled covariance counts for
    class_blur: float = 0.03  # the share of the table's covariance that is added to the pooled one
    n_binned: int = 2  # for each fold
    binned_class_rows: int = 5
    binned_entries: int = 250_000  # in one mixture's tables
    class_quantiles: int = 4

    # The ensemble of predictors
    max_classes: int = 32
    max_indicators: int = 512  # levels that the trees and the gain head tell apart
    ensemble_folds: int = 3
    ensemble_examples: int = 16_000
    ensemble_entries: int = 2_000_000
    min_weight: float = 0.04
    shrinkage_rows: int = 72  # how many rows the classes' shares count for, beside a sampler
    tree_patience: int = 12
    tree_rate: float = 0.12
    tree_rows: int = 3000
    tree_depth: int = 8
    leaf_rows: int = 15
    leaf_ridge: float = 2.0
    log_odds_variance: float = 15.0  # of the logistic regression's prior, over all coefficients

    # The policy
    before_trajectories: float = 0.45  # the share of the validated iterations
    before_planning: float = 0.8  # that share with an effect modifier, which is learnt late
    trajectory_rows: int = 6000
    exploration: float = 0.2  # the scale of the Gumbel noise on log gains, along trajectories
    n_teachers: int = 1  # networks that label a state for the gain head
    max_states: int = 4000
    look_ahead_passes: float = 2.5e6  # what labelling them may cost, in network passes
    trajectory_length: int = 12  # or a quarter of the questions, if that is more
    head_stride: int = 3  # the gain head reads every third network
    head_batch_size: int = 192
    head_steps: int = 500
    head_rate: float = 0.012
    modifier_rate: float = 0.6  # the share of random masks to which an effect modifier is added
    planning_trial: bool = True  # held-out rows may choose planning, where there is a modifier
    planning_states: int = 2400  # in each round of value iteration
    trial_states: int = 6000  # in each of the trial's, where noise would refuse planning for good
    trial_rows: int = 500  # of each fold, on which a policy is tried
    planning_z: float = 2.5  # standard errors by which planning must beat the greedy order
    rehearsal_rows: int = 2000  # on which spending is measured

    @classmethod
    def for_table(
        cls,
        params: Mapping[str, Any],
        n_rows: int,
        n_levels: Sequence[int],
        n_targets: int = 0,
        reward: str | None = None,
    ) -> "TrainingPlan":
        """From an imputer's checked `params`. `n_levels` is 0 for an ordered column."""
        sampler = None
        if "step_size" in params:
            sampler = Sampler(*(field.type(params[field.name]) for field in fields(Sampler)))  # type: ignore[operator]
        readout, auto = bool(params["readout"]), params["max_iter"] == "auto"
        classifies, full_bound = bool(n_targets and n_levels[-1]), reward == "latent"
        few_labels = classifies and readout and not sampler
        architecture = _architecture(params, n_rows, len(n_levels), n_targets, few_labels)
        n_rows = min(n_rows, max_rows := max(20_000, 6_000_000 // len(n_levels)))
        plain, binary = readout and not (sampler or full_bound), classifies and n_levels[-1] == 2
        aside = plain and bool(n_targets)  # all but the targets need not be in every step
        # A target, or z alone, takes longer to learn than the read-out. A chain never stops early.
        length = 2.5 if not readout else 1.15 if not n_targets else 1.5 if sampler else 2.5
        wide = plain and not n_targets and len(n_levels) > 40  # a step has more to learn from
        max_iter = _iterations(n_rows, 0.85 if wide else length)
        if aside:  # trees do part of the work, the more so for two classes
            max_iter = min(max_iter, round((5.2 if binary else 6.4) * n_rows**0.255))
        max_iter = max_iter if auto else int(params["max_iter"])
        trajectories = reward == "predictive" and readout and max_iter >= 6
        # The read-out's loss is an average over masks, but a row informs the conditional of each,
        # and counted once the posterior underfits. A target is weighted up in the loss already.
        # The bound underfits too: its gap grows with the weights' noise, which closes z.
        row_weight = 1 if not sampler else 1 + classifies if readout and n_targets else 8
        step_gain = np.clip(2e-3 / sampler.step_size, 1, 4) if sampler and not readout else 1
        memorises = classifies and readout and not full_bound
        return cls(
            architecture,
            sampler,
            int(params["n_networks"]),
            int(params["batch_size"]),
            float(params["learning_rate"]),
            n_rows,
            max_rows,
            max_iter,
            gaussian=readout,
            gaussian_exit=readout and auto and n_rows >= 20_000 and not (n_targets or sampler),
            mixtures=readout and 40 <= n_rows < 20_000 and max_iter >= 6 and not classifies,
            gain_head=reward == "predictive",
            head_width=64 if n_targets == 1 and binary else 128,
            trajectories=trajectories,
            # With under 100 rows, the held-out ones say too little about the weights.
            ensemble=trajectories and n_rows >= 100 and n_targets <= 8,
            ensemble_copies=8 if classifies else 20,  # a number has more to tell than a class
            max_trees=100 if classifies else 240,
            tree_leaves=16 if classifies else 32,
            look_ahead="ensemble",
            compute_fraction=1.0 if auto and n_rows >= 40 else min(1.0, max_iter / 30),
            full_bound=full_bound,
            bound_weight=1 / row_weight if full_bound or (sampler and not n_targets) else 0.1,
            bound_period=5 if aside else 1,
            bound_share=1 if not readout else 1 / 2 if full_bound else 3 / 8 if aside else 1 / 8,
            feature_period=2 if aside else 1,
            feature_share=1 if not n_targets else 1 / 2 if aside else 1 / 4,
            whole_rows=bool(sampler and n_targets) and not readout,  # an imputer's masks show most
            row_weight=row_weight,
            step_gain=float(step_gain),
            weight_decay=float(np.clip(550 / n_rows, 0.05, 0.4)) if memorises else 0.05,
        )

    def __repr__(self) -> str:
        shown = [name for name in _SHOWN if getattr(self, name) is not None]
        return "TrainingPlan(\n" + "".join(f"    {n}={getattr(self, n)!r},\n" for n in shown) + ")"


def _iterations(n_rows: int, length: float) -> int:
    return round(length * min(5 * n_rows**0.21, 2 * n_rows**0.5, 40))


def _architecture(
    params: Mapping[str, Any], n_rows: int, n_columns: int, n_targets: int, few_labels: bool
) -> Architecture:
    """Wide tables get fewer functions a column, and small ones get smoother functions."""
    detail = min(1.0, (n_rows / 150) ** 0.5)
    sixteens = round(1.1 * (n_columns * (2 if n_targets else 1)) ** 0.5)
    if few_labels:  # a narrower network learns them as well, in much less time
        sixteens = min(sixteens, max(4, round(n_rows**0.5 / 4.8)))
    width = (
        16 * np.clip(sixteens, 3, 8 if n_targets else 6)
        if params["n_hidden"] == "auto"
        else params["n_hidden"]
    )
    budget, most = (400, 40) if n_targets else (250, 24)
    return Architecture(
        str(params["encoder"]),
        bool(params["readout"]),
        int(params["n_components"]),
        int(width),
        n_segments=int(np.clip(budget // n_columns, 4, most)),
        segment_scale=2.5 * detail,
        n_cosines=0 if n_targets else int(np.clip(300 // n_columns, 2, 8)),
        cosine_scale=1.2 * detail,
    )
