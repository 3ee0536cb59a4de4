"""What a frozen imputer must be like, since a selector cannot train it."""

import numpy as np
from scipy import sparse, stats

from skeddi._impute.fitted import FittedImputer
from skeddi._select.gaps import find_gaps
from skeddi._table.containers import Table
from skeddi._table.schema import Schema
from skeddi._table.targets import Targets
from skeddi._training import runs
from skeddi._utils.messages import listing

N_QUANTILES = 5  # the groups into which a numeric target is cut
MIN_EXPLAINED = 0.01  # the share of the variance of a column's gaps that the target explains
MIN_DIFFERENCE = 0.2  # or, since a rare class explains little, between two groups' shares of gaps
MIN_GROUP = 20
GAPS_SIGNIFICANCE = 0.005
WEIGHTS_SIGNIFICANCE = 0.05


def check_columns(joint: Schema, table: Table, n_targets: int) -> None:
    n_columns = table.shape[1]
    misnamed = joint.named and table.names not in (None, joint.names[:n_columns])
    if misnamed or [column.modelled for column in joint.columns[n_columns:]] != [True] * n_targets:
        raise ValueError(
            f"A frozen imputer must have been fitted on [X | y]: the {n_columns} columns of X, "
            f"then the {n_targets} of y. This one has {len(joint.columns)} columns, ending in "
            f"{listing(joint.names[-3:])}."
        )


def find_class_bins(imputer: FittedImputer, targets: Targets) -> list[np.ndarray]:
    """For each target, the imputer's bin of each class. It must have a bin for every one."""
    layout = imputer.model.layout
    marginals = layout.marginals
    n_targets = len(targets.columns)
    point_masses = []
    for column in range(layout.n_columns - n_targets, layout.n_columns):
        bins = marginals.bins(column)
        is_discrete = marginals.point_mass[bins].all()
        point_masses.append(marginals.means[bins].tolist() if is_discrete else [])
    return targets.check_fit(imputer.schema.columns[-n_targets:], point_masses)


def check_gaps(imputer: FittedImputer, data: runs.Data) -> None:
    """Refuse an imputer that has learnt to take the presence of an answer for evidence."""
    values = data.values[data.first]
    modelled = imputer.schema.modelled
    gaps = find_gaps(values, imputer.rules) & imputer.had_missing[modelled]
    telling = np.zeros(len(modelled), bool)
    for j in range(len(modelled) - data.n_targets, len(modelled)):
        groups = values[:, j]
        if not data.n_levels[j]:
            groups = stats.rankdata(groups, nan_policy="omit") * N_QUANTILES // (len(groups) + 1)
        telling |= _differ_by_group(gaps, groups)
    if telling.any():
        raise ValueError(
            f"The gaps in {listing(imputer.schema.names[j] for j in modelled[telling])} predict "
            "y, and the frozen imputer has learnt that, so merely asking would move the "
            "prediction. If anything can be asked in use, pass the imputer without "
            "FrozenEstimator. If answers will be missing for the same reasons, pass "
            "informative_gaps=True."
        )


def _differ_by_group(gaps: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(columns,) by Pearson's chi-squared test with Bonferroni's correction, and by enough."""
    n_rows = len(gaps)
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    centred = gaps - gaps.mean(0, dtype=np.float32)
    sums = sparse.csr_array((np.ones(n_rows), (group, np.arange(n_rows)))) @ centred
    explained = (sums**2).T @ (1 / sizes) / np.square(centred).sum(0).clip(min=1e-9)
    p_values = stats.chi2.sf(explained * n_rows, max(1, len(sizes) - 1))
    significant = p_values * gaps.any(0).sum() < GAPS_SIGNIFICANCE
    shares = (sums / sizes[:, None])[sizes >= min(MIN_GROUP, sizes.max())]
    large = (explained > MIN_EXPLAINED) | (np.ptp(shares, axis=0) > MIN_DIFFERENCE)
    return np.asarray(significant & large)


def check_weights(
    imputer: FittedImputer, values: np.ndarray, weights: np.ndarray, n_targets: int
) -> None:
    """Refuse an imputer whose targets are those of the sample, not of the weighted population."""
    marginals = imputer.model.layout.marginals
    bins = marginals.bin_of(values)
    effective_rows = weights.sum() ** 2 / np.square(weights).sum()  # Kish's
    for j in range(values.shape[1] - n_targets, values.shape[1]):
        learnt = marginals.counts[marginals.bins(j)]
        weighted = _hellinger(learnt, np.bincount(bins[:, j], weights, len(learnt)))
        unweighted = _hellinger(learnt, np.bincount(bins[:, j], None, len(learnt)))
        # The Freeman-Tukey test of the weighted rows against what was learnt.
        p_value = stats.chi2.sf(4 * effective_rows * weighted, max(1, len(learnt) - 1))
        if weighted > unweighted and p_value < WEIGHTS_SIGNIFICANCE:
            raise ValueError(
                "The frozen imputer makes the predictions, and it has learnt y as it is without "
                "sample_weight. Fit that imputer with the same weights, or pass it without "
                "FrozenEstimator. To predict for the unweighted rows, pass sample_weight=None."
            )


def _hellinger(first: np.ndarray, second: np.ndarray) -> float:
    """Twice the squared Hellinger distance between two histograms."""
    return float(np.square(np.sqrt(first / first.sum()) - np.sqrt(second / second.sum())).sum())
