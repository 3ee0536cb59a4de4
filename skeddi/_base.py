"""What the estimators share: all-or-nothing fits, pickling, and reading tables."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skeddi._storage.versions import FORMAT_VERSION, upgraded
from skeddi._table.containers import Table, as_table
from skeddi._table.schema import Schema

PUBLIC_MODULES = ("skeddi", "skeddi.rl")


class StoredEstimator(BaseEstimator):
    """All that `fit` learns is one object, `_fitted`, which is set last and at once.

    So a failed fit leaves the estimator as it was, and the fitted attributes are views of it.
    """

    _fitted: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def _adopt(self, fitted: Any) -> None:
        attributes = self._describe(fitted)
        for name in [name for name in vars(self) if _is_learned(name)]:
            delattr(self, name)
        self.__dict__.update(attributes, _fitted=fitted)

    def _describe(self, fitted: Any) -> dict[str, Any]:
        """The public fitted attributes."""
        raise NotImplementedError

    def _fitted_state(self) -> dict[str, Any]:
        """`_fitted` as dicts, lists, plain values and arrays."""
        raise NotImplementedError

    def _from_state(self, state: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        params = self.get_params(deep=False)
        return {
            "format": FORMAT_VERSION,
            "class": next(c.__name__ for c in type(self).__mro__ if c.__module__ in PUBLIC_MODULES),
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


class TableEstimator(OneToOneFeatureMixin, TransformerMixin, StoredEstimator):
    """An estimator whose `_fitted` has a `schema`."""

    @property
    def _schema(self) -> Schema:
        """The columns of X."""
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        return self._fitted.schema

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _describe(self, fitted: Any) -> dict[str, Any]:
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
