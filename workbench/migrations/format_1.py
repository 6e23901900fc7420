"""Format 1 lacks the findings, and most of the facts behind them."""

import re
from typing import TYPE_CHECKING

import numpy as np

from workbench.inference.irregular.collinearity import collinear_pairs
from workbench.results.records.base import extended, updated
from workbench.results.records.check_results import MISFIT_P, OVERDISPERSED, Checks
from workbench.results.records.model_results import Missing, ModelResult
from workbench.results.records.predictor_results import Contrast, Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Data, Results
from workbench.results.records.saved_fits import SavedFit, SavedFits
from workbench.results.reporting_rule import preferred_interval, with_reported_test

if TYPE_CHECKING:
    from workbench.formula.language.terms import Formula

_TEST_FIELDS = {"statistic", "df", "p", "p_exact"}
_LEFT_OUT = re.compile(r"Left out[ a-z]*: ([\d,]+) rows? \(")


def from_format_1(results: Results, report_data: ReportData, fits: SavedFits | None) -> Results:
    """Return the results with those facts that can be recovered from the run's notes, tests and estimates."""
    saved = fits.models if fits else {}
    models = tuple(
        _model(model, model_data, saved.get(model.name), results.level)
        for model, model_data in zip(results.models, report_data.models, strict=True)
    )
    return extended(results, models=models, data=_with_missing_rows(results.data) if results.data else None)


def _with_missing_rows(data: Data) -> Data:
    """Read the number of rows that were left out from the note that says so."""
    matches = filter(None, map(_LEFT_OUT.match, data.notes))
    lost = next((int(match[1].replace(",", "")) for match in matches), 0)
    return extended(data, missing=Missing(lost=lost, total=data.rows_read) if lost else None)


def _model(
    model: ModelResult, model_data: ModelReportData, fit: SavedFit | None, confidence_level: float
) -> ModelResult:
    regression = model.regression
    if regression and regression.terms and fit and fit.formula:
        predictors = _predictors(model, regression, fit, confidence_level)
        model = extended(model, regression=updated(regression, predictors=predictors))
    return extended(model, checks=_with_overdispersion(model.checks, model_data) if model.checks else None)


def _with_overdispersion(checks: Checks, model_data: ModelReportData) -> Checks:
    """Judge the saved dispersion. Outcomes of only 0 and 1 cannot be overdispersed."""
    is_binary = any(bars.labels[:2] == ("0", "1") and not any(bars.observed[2:]) for bars in model_data.frequencies)
    is_large = (checks.dispersion or 0) > OVERDISPERSED
    is_significant = checks.dispersion_p is not None and checks.dispersion_p < MISFIT_P
    return updated(checks, overdispersed=is_large and is_significant and not is_binary)


def _predictors(
    model: ModelResult, regression: RegressionResult, fit: SavedFit, confidence_level: float
) -> dict[str, Predictor]:
    """Return a record for each column. One that is in a single term has that term's test and coefficients."""
    # The formula's reader brings pandas, which a run of the present format opens without.
    from workbench.formula.language.terms import read_formula, term_label
    from workbench.formula.language.usage import plain_name, usages_of

    assert fit.formula
    formula = read_formula(regression.formula, fit.formula.dot)
    tests = {test.term: test for test in regression.terms or ()}
    predictors = {}
    for name, usage in usages_of(formula).items():
        terms = tuple(map(term_label, usage.terms))
        is_one_term = len(terms) == 1 and not usage.modifiers
        test = tests.get(terms[0]) if is_one_term else None
        if test and not test.is_clear(confidence_level) and _is_collinear(terms[0], fit):
            test = None  # another column may mask it
        if test and test.p is not None and not _stands_for_intercept(terms[0], formula, model):
            fields = test.model_dump(include=_TEST_FIELDS, exclude_unset=True)
        else:
            fields = {"statistic": None, "df": None, "p": None, "untested": "not_saved"}
        contrasts: tuple[Contrast, ...] = ()
        if is_one_term and not usage.is_curve:
            contrasts = _contrasts(model, regression, terms[0], plain_name(usage.variables[0]))
        predictor = Predictor(
            **fields, terms=terms, is_curve=usage.is_curve, varies_by=usage.varies_by, contrasts=contrasts
        )
        predictors[name] = with_reported_test(predictor, model.mle.sandwich)
    return predictors


def _stands_for_intercept(term: str, formula: "Formula", model: ModelResult) -> bool:
    """Return whether a factor has a coefficient for every level, so that its test is not one of their differences."""
    has_no_reference = any(label.startswith(f"{term}[") and "[T." not in label for label in model.mle.parameters)
    return () not in formula.terms and has_no_reference


def _is_collinear(term: str, fit: SavedFit) -> bool:
    """Return whether a term's coefficients are nearly collinear with the other slopes."""
    assert fit.formula
    labels = fit.formula.parameters
    _, factor, _ = fit.arrays()
    is_in_term = np.array([label in (term, f"`{term}`") or label.startswith(f"{term}[") for label in labels])
    is_other_slope = ~is_in_term & ~np.isin(labels, ("Intercept", "psi")) & factor.any(axis=1)
    if not is_in_term.any() or not is_other_slope.any():
        return False
    return bool(collinear_pairs(factor, [np.flatnonzero(is_in_term), np.flatnonzero(is_other_slope)]))


def _contrasts(model: ModelResult, regression: RegressionResult, term: str, variable: str) -> tuple[Contrast, ...]:
    """Return a term's slope, or each level's difference from the reference."""
    parameters = model.mle.parameters
    slope = f"`{term}`" if f"`{term}`" in parameters else term  # a column called sigma has backticks
    contrasts = []
    for label, estimate in parameters.items():
        if label == slope or label.startswith(f"{term}[T."):
            kind, ends = preferred_interval(estimate) or (None, None)
            contrast = Contrast(variable=variable, estimate=estimate.estimate, interval=ends, interval_kind=kind)
            level = None if label == slope else label.removeprefix(f"{term}[T.").removesuffix("]")
            contrasts.append(extended(contrast, level=level, reference=regression.references.get(term)))
    return tuple(contrasts)
