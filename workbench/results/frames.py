"""Results as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.results.base import Record
from workbench.results.records import LrTest, Results


def _flat(record: Record | None, prefix: str = "") -> dict[str, Any]:
    """An interval becomes two columns."""
    columns: dict[str, Any] = {}
    for key, value in (record.model_dump(exclude_unset=True) if record else {}).items():
        if key in ("wald", "profile", "exact", "interval"):
            stem = prefix if key == "interval" else f"{key}_"
            columns[f"{stem}low"], columns[f"{stem}high"] = value or (None, None)
        else:
            columns[prefix + key] = value
    return {key: np.nan if value is None else value for key, value in columns.items()}


def estimate_frame(results: Results) -> pd.DataFrame:
    rows = []
    for model in results.models:
        for kind in ("parameters", "derived"):
            mle, posterior = getattr(model.mle, kind), getattr(model.posterior, kind, {})
            rows += [
                {"model": model.name, "parameter": label, "derived": kind == "derived"}
                | _flat(mle.get(label))
                | _flat(posterior.get(label), "posterior_")
                for label in mle | posterior
            ]
    return pd.DataFrame(rows, columns=None if rows else ["model", "parameter"]).set_index(["model", "parameter"])


def comparison_frame(results: Results) -> pd.DataFrame:
    rows = (
        {
            "model": m.name,
            "status": m.mle.status,
            "n": m.n,
            "k": m.k,
            "loglik": m.mle.loglik,
            "aic": m.mle.aic,
            "bic": m.mle.bic,
        }
        | ({"elpd_loo": m.posterior.elpd_loo, "log_evidence": m.posterior.log_evidence} if m.posterior else {})
        | _flat(m.rank)
        for m in results.models
    )
    return pd.DataFrame(rows).set_index("model")


def test_frame(results: Results) -> pd.DataFrame:
    required = [name for name, field in LrTest.model_fields.items() if field.is_required()]
    return pd.DataFrame(map(_flat, results.lr_tests), columns=None if results.lr_tests else required)
