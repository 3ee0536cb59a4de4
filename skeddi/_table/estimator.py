"""The base of the estimators that read tables."""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skeddi._base import StoredEstimator
from skeddi._table.containers import NarwhalsTable, Table, as_table
from skeddi._table.review.wording import reading_of
from skeddi._table.schema import Schema
from skeddi._utils.messages import listing, warn


def describe_columns(schema: Schema) -> dict[str, Any]:
    attributes: dict[str, Any] = {
        "n_features_in_": len(schema.columns),
        "column_kinds_": {column.name: column.kind for column in schema.columns},
        "column_readings_": {column.name: reading_of(column) for column in schema.columns},
    }
    if all(isinstance(name, str) for name in schema.names):
        attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
    return attributes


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
        return describe_columns(fitted.schema)

    def _output(self, result: Any) -> Any:
        """scikit-learn would turn another frame into a pandas one through an array of objects."""
        own = vars(self).get("_sklearn_output_config", {})
        if own.get("transform", get_config()["transform_output"]) != "pandas":
            return result
        table = as_table(result)
        return table.to_pandas() if isinstance(table, NarwhalsTable) else result

    def _checked_table(self, table: Table) -> Table:
        schema = self._schema
        self._warn_of_changed_parameters()
        schema.check(table, type(self).__name__)
        if not schema.named and table.names not in (None, schema.names):
            return as_table(np.asarray(table.native))  # get_feature_names_out has other names
        return table

    def _read(self, X: Any, *, partly_asked: bool = False) -> tuple[Table, np.ndarray, np.ndarray]:
        """The table, its modelled columns as floats, and its gaps.

        With `partly_asked`, it holds what is known so far, and its gaps may still be asked.
        """
        schema = self._schema.partly_asked if partly_asked else self._schema
        table = self._checked_table(as_table(X))
        values, missing = schema.encode(table)
        self._check_evidence(values)
        return table, values, missing

    def _check_evidence(self, values: np.ndarray) -> None:
        """Say where evidence is capped, in a column that is not refused for lying so far out."""
        lowest, highest = self._fitted.model.layout.marginals.reach[: values.shape[1]].T
        outside, schema = (values < lowest) | (values > highest), self._schema
        for slot in np.flatnonzero(outside.sum(0) > 2 + 0.1 * (~np.isnan(values)).sum(0)):
            column, own = schema.columns[schema.modelled[slot]], values[outside[:, slot], slot]
            warn(
                f"Column {column.name!r} has {len(own):,} values far outside those at fit, such as "
                f"{listing(column.decode(own[:3]))}. As evidence, they count as less extreme. "
                "Check its units, name any code for a gap in missing_values, or fit on such rows."
            )
