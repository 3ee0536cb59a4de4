"""What the page about an imputer shows. `imputer.html` has its words."""

from typing import Any

import numpy as np

from skeddi._impute import diagnostics
from skeddi._inspection.imputation import COLUMNS_ACROSS, MAX_COLUMNS, ImputationDisplay
from skeddi._longitudinal.estimator import LongitudinalImputer
from skeddi._reports.page import picture
from skeddi._table.subgroups import Subgroups

N_DRAWS = 5
PANEL = (2.8, 4.8)  # inches, for one column


def content(imputer: Any, X: Any, groups: Subgroups) -> dict[str, Any]:
    _, values, missing = imputer._read(X)
    schema = imputer._schema
    is_longitudinal = isinstance(imputer, LongitudinalImputer)
    fitted = imputer._rows._fitted if is_longitudinal else imputer._fitted
    inapplicable = fitted.rules.inapplicable(values, ~missing[:, schema.modelled])
    inapplicable = schema.widen(inapplicable, False)
    gaps = missing & ~inapplicable
    scores = imputer.column_scores_.to_dict("records")
    columns = [
        {
            "name": name,
            "reading": imputer.column_readings_[name],
            "n_gaps": int(gaps[:, j].sum()),
            "n_inapplicable": int(inapplicable[:, j].sum()),
            "by_group": [gaps[rows, j].mean() for _, rows in groups],
            **scores[j],
        }
        for j, name in enumerate(schema.names)
    ]

    imputed = gaps[:, schema.modelled]
    n_gappy = int(imputed.any(0).sum())
    n_panels = min(MAX_COLUMNS, n_gappy or len(schema.modelled))
    across = min(COLUMNS_ACROSS, n_panels)
    size = PANEL[0] * across + 0.5, PANEL[1] * np.ceil(n_panels / across)

    def draw(ax: Any) -> None:
        ImputationDisplay.from_estimator(imputer, X, n_draws=N_DRAWS, ax=ax)

    return {
        "n_rows": len(gaps),
        "n_fitted": fitted.n_rows,
        "n_complete": int((~imputed.any(1)).sum()),
        "n_modelled": len(schema.modelled),
        "share_missing": imputed.mean(),
        "columns": columns,
        "groups": [(name, len(rows)) for name, rows in groups],
        "n_gappy": n_gappy,
        "n_panels": n_panels,
        "n_draws": N_DRAWS,
        "picture": picture(draw, size),
        "relations": imputer.relations_,
        "equations": diagnostics.equations(fitted),
        "is_longitudinal": is_longitudinal,
        "is_bayesian": fitted.plan.sampler is not None,
        "has_gaussian": bool(fitted.model.gaussians),
        "has_mixtures": bool(fitted.model.bags),
    }
