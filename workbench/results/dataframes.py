"""Lay a run's records out as the DataFrames that `Run` offers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.results.records.base import Record
from workbench.results.records.effect_results import Comparison, NamedEffect
from workbench.results.records.model_results import DiscreteLatent, ModelResult
from workbench.results.records.reported import ReportedTest
from workbench.results.records.run_results import LrTest, Results

type _Row = dict[str, Any]

_NESTED_RECORDS = ("reml", "reported")
_INTERVALS = ("wald", "profile", "exact", "adjusted", "robust", "interval")


class _EffectFigure(NamedTuple):
    """One figure of a named effect."""

    level: str
    subgroup: str
    measure: str
    label: str  # of the derived quantity that holds it


def estimate_frame(results: Results) -> pd.DataFrame:
    """Return a row for each parameter and each derived quantity of each model, with the posterior's columns too."""
    rows: list[_Row] = []
    for model in results.models:
        posterior = model.posterior
        rows += _estimate_rows(model, model.mle.parameters, posterior.parameters if posterior else {}, is_derived=False)
        rows += _estimate_rows(model, model.mle.derived, posterior.derived if posterior else {}, is_derived=True)
    index = ["model", "parameter"]
    return _frame(rows, index).set_index(index)


def _estimate_rows(
    model: ModelResult, estimates: Mapping[str, Record], summaries: Mapping[str, Record], is_derived: bool
) -> Iterator[_Row]:
    for label in dict.fromkeys([*estimates, *summaries]):
        row = {"model": model.name, "parameter": label, "derived": is_derived}
        yield row | _columns(estimates.get(label)) | _columns(summaries.get(label), "posterior_")


def effect_frame(results: Results) -> pd.DataFrame:
    """Return a row for each mean, difference and ratio of each named effect."""
    rows = []
    for model in results.models:
        summaries = model.posterior.derived if model.posterior else {}
        has_no_risks = model.regression is not None and model.regression.lacks_time
        for effect in () if has_no_risks else model.named_effects:
            for level, subgroup, measure, label in _figures_of(effect):
                row = {
                    "model": model.name,
                    "effect": effect.column,
                    "level": level,
                    "subgroup": subgroup,
                    "measure": measure,
                }
                rows.append(row | _columns(model.mle.derived.get(label)) | _columns(summaries.get(label), "posterior_"))
    index = ["model", "effect", "level", "subgroup", "measure"]
    # The reference's mean comes with every comparison.
    return _frame(rows, index).drop_duplicates(index).set_index(index)


def _figures_of(effect: NamedEffect) -> Iterator[_EffectFigure]:
    suffix = "" if effect.outcome is None else f"[{effect.outcome}]"
    for comparison in effect.comparisons:
        figures = (
            (effect.reference, "mean", comparison.reference_mean),
            (comparison.level, "mean", comparison.mean),
            (comparison.level, "difference", comparison.difference),
            (comparison.level, "ratio", comparison.ratio),
            (comparison.level, "odds_ratio", comparison.odds_ratio),
        )
        for level, measure, label in figures:
            if label:
                yield _EffectFigure(level, _subgroup_name(effect, comparison), measure + suffix, label)


def _subgroup_name(effect: NamedEffect, comparison: Comparison) -> str:
    """Return the subgroup's level or, where several columns make subgroups and may share levels, column=level."""
    if comparison.subgroup is None:
        return ""
    return comparison.subgroup if len(effect.subgroupings) == 1 else f"{comparison.by}={comparison.subgroup}"


def comparison_frame(results: Results) -> pd.DataFrame:
    """Return a row for each model, with the criteria by which models are compared."""
    return pd.DataFrame(map(_comparison_row, results.models)).set_index("model")


def _comparison_row(model: ModelResult) -> _Row:
    row: _Row = {
        "model": model.name,
        "status": model.mle.status,
        "n": model.n,
        "k": model.k,
        "loglik": model.mle.loglik,
        "aic": model.mle.aic,
        "bic": model.mle.bic,
    }
    if model.is_weighted:
        row["aic_design"] = model.mle.aic_design
    if posterior := model.posterior:
        row["elpd_loo"] = posterior.elpd_loo
        row["log_evidence"] = posterior.log_evidence
        if posterior.logo:
            row["elpd_logo"] = posterior.elpd_logo
    return row | _columns(model.rank)


def test_frame(results: Results) -> pd.DataFrame:
    """Return a row for each likelihood-ratio test between two models."""
    required = [name for name, field in LrTest.model_fields.items() if field.is_required()]
    reported = [f"reported_{name}" for name in ReportedTest.model_fields]
    return _frame([_columns(test) for test in results.lr_tests], [*required, *reported])


def class_frame(latents: Mapping[str, DiscreteLatent]) -> pd.DataFrame:
    """Return a row for each value of these discrete latent variables."""
    frames = []
    for latent in latents.values():
        parts = {
            ("mean",): latent.mean,
            tuple(f"p[{value}]" for value in latent.classes): latent.probabilities,
            ("posterior_mean",): latent.posterior_mean,
            tuple(f"posterior_p[{value}]" for value in latent.classes): latent.posterior_probabilities,
            ("posterior_low", "posterior_high"): latent.posterior_interval,
        }
        frame = pd.DataFrame(index=pd.Index(latent.units, name="unit"))
        for columns, values in parts.items():
            if values:
                frame[list(columns)] = np.array(values, float).reshape(len(frame), -1)
        frames.append(frame)
    return pd.concat(frames)


def _frame(rows: list[_Row], columns_if_empty: list[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=None if rows else columns_if_empty)


def _columns(record: Record | None, prefix: str = "") -> _Row:
    """Return the fields that a record has set, as columns. An interval becomes two, and None becomes NaN."""
    if record is None:
        return {}
    columns: _Row = {}
    for name, value in record.model_dump(exclude_unset=True).items():
        if name in _NESTED_RECORDS:
            columns |= _columns(getattr(record, name), f"{name}_")
        elif name in _INTERVALS:
            stem = prefix if name == "interval" else f"{prefix}{name}_"
            columns[f"{stem}low"], columns[f"{stem}high"] = value or (None, None)
        else:
            columns[prefix + name] = value
    return {name: np.nan if value is None else value for name, value in columns.items()}
