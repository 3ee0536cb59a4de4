"""Read the estimates, covariances and degrees of freedom of fits, such as statsmodels'."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Fits(NamedTuple):
    """The lists have an item for each completed table."""

    estimates: list[Any]
    covariances: list[Any]
    dof_complete: float  # infinite for a large sample


def is_fit(value: Any) -> bool:
    return hasattr(value, "params") and callable(getattr(value, "cov_params", None))


def read_fits(fits: list[Any]) -> Fits:
    for i, fit in enumerate(fits):
        if not is_fit(fit):
            raise ValueError(
                "Without variances, each item must be a fitted result with params and "
                f"cov_params(), but item {i} has the type {type(fit).__name__}. Give what the "
                "model's fit() returns, or give the squared standard errors as variances."
            )
    estimates = []
    covariances = []
    for fit in fits:
        estimate, covariance = _coefficients(fit)
        estimates.append(estimate)
        covariances.append(covariance)
    # Tables differ in their rows where the analysis selects by an imputed value.
    dof_complete = min(_residual_dof(fit) for fit in fits)
    return Fits(_with_names(estimates, fits), covariances, dof_complete)


def _coefficients(fit: Any) -> tuple[Any, Any]:
    covariance = fit.cov_params()
    if hasattr(fit, "fe_params"):
        # After its fixed effects, a mixed model lists its variances over the residual variance.
        # Their covariance is that of those ratios, and is often not positive near a variance of 0.
        n_fixed = len(fit.fe_params)
        return fit.fe_params, np.asarray(covariance)[:n_fixed, :n_fixed]
    if np.ndim(fit.params) == 2 and isinstance(covariance, np.ndarray) and hasattr(fit, "bse"):
        return fit.params, _column_by_column(covariance, np.asarray(fit.bse))
    return fit.params, covariance


def _column_by_column(covariance: np.ndarray, std_errors: np.ndarray) -> np.ndarray:
    """A vector autoregression lists its table row by row, and without labels only `bse` tells."""
    if covariance.shape != (std_errors.size, std_errors.size):
        return covariance
    by_row = np.arange(std_errors.size).reshape(std_errors.shape).ravel(order="F")
    diagonal = covariance.diagonal()
    expected = std_errors.ravel(order="F") ** 2
    if abs(diagonal[by_row] - expected).sum() < abs(diagonal - expected).sum():
        return covariance[np.ix_(by_row, by_row)]
    return covariance


def _with_names(estimates: list[Any], fits: list[Any]) -> list[Any]:
    """Cox models and `get_robustcov_results` give bare arrays, and leave the names in the model.

    Fits on arrays have made-up names, such as "x1". Where those agree, the estimates stay arrays.
    """
    models = [getattr(fit, "model", None) for fit in fits]
    names = [list(getattr(model, "exog_names", None) or ()) for model in models]
    if not any(map(_was_given_labels, models)) and all(each == names[0] for each in names):
        return estimates
    named = []
    for estimate, terms in zip(estimates, names, strict=True):
        is_bare = not isinstance(estimate, pd.Series) and np.shape(estimate) == (len(terms),)
        named.append(pd.Series(estimate, terms) if is_bare else estimate)
    return named


def _was_given_labels(model: Any) -> bool:
    design = getattr(getattr(model, "data", None), "orig_exog", None)
    return isinstance(design, pd.Series | pd.DataFrame)


def _residual_dof(fit: Any) -> float:
    """Finite where the fit's tests are t tests, or it estimates the scale of independent rows.

    Elsewhere the analysis without gaps is a large-sample one, and in grouped data (GEE and mixed
    models) rows minus parameters would overstate the degrees of freedom anyway.
    """
    is_grouped = getattr(getattr(fit, "model", None), "groups", None) is not None
    estimates_scale = bool(np.any(getattr(fit, "scale", 1) != 1))
    if not getattr(fit, "use_t", False) and (is_grouped or not estimates_scale):
        return np.inf
    # With a cluster-robust covariance, the first is the number of clusters less 1.
    for name in ("df_resid_inference", "df_resid"):
        dof = getattr(fit, name, None)
        if dof is not None and dof > 0:
            return float(dof)
    return np.inf
