"""Results as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.results.records.base import Record
from workbench.results.records.run_results import LrTest, Results


def _flat(record: Record | None, prefix: str = "") -> dict[str, Any]:
    """An interval becomes two columns."""
    columns: dict[str, Any] = {}
    for key, value in (record.model_dump(exclude_unset=True) if record else {}).items():
        if key in ("reml", "reported"):
            columns |= _flat(getattr(record, key), f"{key}_")
        elif key in ("wald", "profile", "exact", "adjusted", "robust", "interval"):
            stem = prefix if key == "interval" else f"{prefix}{key}_"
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


def effect_frame(results: Results) -> pd.DataFrame:
    keys, rows = ["model", "effect", "level", "subgroup", "measure"], []
    for model in results.models:
        summaries = model.posterior.derived if model.posterior else {}
        for effect in model.named_effects:
            of_level = "" if effect.outcome is None else f"[{effect.outcome}]"
            for c in effect.comparisons:
                labels = {"mean": c.mean, "difference": c.difference, "ratio": c.ratio, "odds_ratio": c.odds_ratio}
                entries = [(effect.reference, "mean", c.reference_mean), *((c.level, *item) for item in labels.items())]
                rows += [
                    dict(
                        zip(keys, (model.name, effect.column, level, c.subgroup or "", measure + of_level), strict=True)
                    )
                    | _flat(model.mle.derived.get(label))
                    | _flat(summaries.get(label), "posterior_")
                    for level, measure, label in entries
                    if label
                ]
    return pd.DataFrame(rows, columns=None if rows else keys).drop_duplicates(keys).set_index(keys)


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
        | ({"elpd_logo": m.posterior.elpd_logo} if m.posterior and m.posterior.logo else {})
        | _flat(m.rank)
        for m in results.models
    )
    return pd.DataFrame(rows).set_index("model")


def test_frame(results: Results) -> pd.DataFrame:
    required = [name for name, field in LrTest.model_fields.items() if field.is_required()]
    return pd.DataFrame(map(_flat, results.lr_tests), columns=None if results.lr_tests else required)
