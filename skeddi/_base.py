"""What the estimators share: seeds, parallel row chunks, all-or-nothing fits, and pickling."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skeddi._storage.versions import FORMAT_VERSION, upgraded
from skeddi._table.containers import Table, as_table
from skeddi._table.messages import listing
from skeddi._table.schema import Schema

T = TypeVar("T")
ROWS_A_TASK = 4096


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
    if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
        raise InvalidType(f"{name} must be {wanted}; got {value!r}.")
    if not (low < float(value) < high if strict else low <= float(value) <= high):
        raise ValueError(f"{name} must be {wanted}; got {value!r}.")


class InvalidType(ValueError, TypeError):
    """Both, as in scikit-learn, so that either `except` catches a bad parameter."""


def check_option(name: str, value: Any, options: Sequence[Any]) -> None:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}; got {value!r}.")


def check_common(estimator: Any) -> None:
    """Check the parameters that every estimator has."""
    if not isinstance(estimator.verbose, bool | np.bool_):
        check_number("verbose", estimator.verbose, 0, whole=True)
    if estimator.n_jobs is not None:
        check_number("n_jobs", estimator.n_jobs, -np.inf, whole=True)
        if estimator.n_jobs == 0:
            raise ValueError(
                "n_jobs must not be 0. Use None or 1 for one job, or -1 for all cores."
            )


def row_chunks(n_rows: int, size: int) -> list[slice]:
    return [slice(start, min(n_rows, start + size)) for start in range(0, n_rows, size)]


def run_tasks(
    function: Callable[..., T], shared: Any, tasks: Sequence[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[T]:
    """`function(shared, *task)` for each task, in order.

    The tasks do not depend on `n_jobs`, so neither does the result. They go to joblib in bundles,
    so that a worker unpickles `shared` a few times and not once a task.
    """
    n_workers = effective_n_jobs(n_jobs) if len(tasks) > 1 else 1
    if n_workers == 1:
        yield from (function(shared, *task) for task in tasks)
        return
    bundles = row_chunks(len(tasks), max(1, len(tasks) // (2 * n_workers)))
    calls = (delayed(_run_bundle)(function, shared, tasks[bundle]) for bundle in bundles)
    results = Parallel(n_jobs)(calls)
    while results:
        yield from results.pop(0)


def _run_bundle(function: Callable[..., T], shared: Any, tasks: Sequence[Any]) -> list[T]:
    return [function(shared, *task) for task in tasks]


class TableEstimator(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """All that `fit` learns is one object, `_fitted`, which is set last and at once.

    So a failed fit leaves the estimator as it was, and the fitted attributes are views of it.
    """

    _fitted: Any

    @property
    def _schema(self) -> Schema:
        """The columns of X."""
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        return self._fitted.schema

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _adopt(self, fitted: Any) -> None:
        attributes = self._describe(fitted)
        for name in [name for name in vars(self) if _is_learned(name)]:
            delattr(self, name)
        self.__dict__.update(attributes, _fitted=fitted)

    def _describe(self, fitted: Any) -> dict[str, Any]:
        """The public fitted attributes."""
        schema = fitted.schema
        attributes: dict[str, Any] = {
            "n_features_in_": len(schema.columns),
            "column_kinds_": {column.name: column.kind for column in schema.columns},
        }
        if all(isinstance(name, str) for name in schema.names):
            attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
        return attributes

    def _read(self, X: Any) -> tuple[Table, np.ndarray, np.ndarray]:
        """The table, its modelled columns as floats, and its gaps."""
        schema, table = self._schema, as_table(X)
        schema.check(table, type(self).__name__)
        if not schema.named and table.names not in (None, schema.names):
            table = as_table(np.asarray(X))  # its names are not those of get_feature_names_out
        return table, *schema.encode(table)

    def _fitted_state(self) -> dict[str, Any]:
        """`_fitted` as dicts, lists, plain values and arrays."""
        raise NotImplementedError

    def _from_state(self, state: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        return {
            "format": FORMAT_VERSION,
            "class": next(c.__name__ for c in type(self).__mro__ if c.__module__ == "skeddi"),
            "params": params,
            "fitted": self._fitted_state() if hasattr(self, "_fitted") else None,
            # What scikit-learn or the user attached, such as the choice made by set_output.
            "attached": {
                name: value
                for name, value in vars(self).items()
                if name not in params and name != "_fitted" and not self._is_described(name)
            },
        }

    def _is_described(self, name: str) -> bool:
        return hasattr(self, "_fitted") and _is_learned(name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded(state)
        type(self).__init__(self, **state["params"])  # a parameter added since gets its default
        self.__dict__.update(state["attached"])
        if state["fitted"] is not None:
            self._adopt(self._from_state(state["fitted"]))


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def resolve_device(device: Any) -> torch.device:
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<index>'; got {device!r}.")
    if not device_is_present(resolved):
        raise ValueError(
            f"device is {device!r}, but torch finds {torch.cuda.device_count()} CUDA devices here. "
            "Use device='cpu', or install a CUDA build of torch on a machine with a GPU."
        )
    return resolved


def device_is_present(device: torch.device) -> bool:
    return device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()
