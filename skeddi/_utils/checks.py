"""Checks of parameters."""

from collections.abc import Collection
from contextlib import suppress
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skeddi._utils.messages import listing


def seed_from(random_state: Any) -> int:
    """One integer for torch's private generator. None leaves NumPy's global state alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    check_number("random_state", random_state, 0, 2**32 - 1, whole=True)
    return int(random_state)


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = np.inf,
    *,
    whole: bool = False,
    strict: bool = False,
) -> None:
    """Refuse what is not a number from `low` to `high`, or with `strict` between them."""
    kind = "an integer" if whole else "a number"
    if strict:
        wanted = f"{kind} above {low}" + (f" and below {high}" if high < np.inf else "")
    else:
        wanted = f"{kind} from {low} to {high}" if high < np.inf else f"{kind} of at least {low}"
    ends, kinds = "neither" if strict else "both", Integral if whole else Real
    with suppress(TypeError, ValueError):
        check_scalar(value, name, kinds, min_val=low, max_val=high, include_boundaries=ends)
        if value == value and not isinstance(value, bool):  # it lets NaN and True through
            return
    raise InvalidParameter(f"{name} must be {wanted}; got {value!r}.")


class InvalidParameter(ValueError, TypeError):
    """Both, as in scikit-learn, so that either `except` catches a bad parameter."""


def check_option(name: str, value: Any, options: Collection[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}; got {value!r}.")


def check_verbose(verbose: Any) -> None:
    if not isinstance(verbose, bool | np.bool_):
        check_number("verbose", verbose, 0, whole=True)


def check_common(estimator: Any) -> None:
    """Check the parameters that every table estimator has."""
    ours = next(kind for kind in type(estimator).__mro__ if kind.__module__.startswith("skeddi"))
    if lacking := signature(ours).parameters.keys() - estimator.get_params(deep=False).keys():
        raise TypeError(
            f"The constructor of {type(estimator).__name__} must list all the parameters of "
            f"{ours.__name__}, as scikit-learn requires. It lacks {listing(sorted(lacking))}."
        )
    check_verbose(estimator.verbose)
    if estimator.n_jobs is not None:
        check_number("n_jobs", estimator.n_jobs, -np.inf, whole=True)
        if estimator.n_jobs == 0:
            raise ValueError(
                "n_jobs must not be 0. Use None or 1 for one job, or -1 for all cores."
            )
