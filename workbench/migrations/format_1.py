"""Format 1 lacks the findings, and most of the facts behind them."""

import re

import numpy as np

from workbench.inference.irregular.collinearity import collinear_pairs
from workbench.results.records.base import extended, updated
from workbench.results.records.regression_results import Contrast, Predictor, RegressionResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import MISFIT_P, OVERDISPERSED, Checks, Data, Missing, ModelResult, Results
from workbench.results.records.saved_fits import SavedFit, SavedFits
from workbench.results.reporting_rule import preferred_interval, with_reported_test

_TEST = {"statistic", "df", "p", "p_exact"}


def from_format_1(results: Results, exhibits: ReportData, fits: SavedFits | None) -> Results:
    pairs = zip(results.models, exhibits.models, strict=True)
    models = tuple(_model(model, shown, fits, results.level) for model, shown in pairs)
    return extended(results, models=models, data=results.data and _data(results.data))


def _data(data: Data) -> Data:
    counts = (re.match(r"Left out[ a-z]*: ([\d,]+) rows? \(", note) for note in data.notes)
    lost = next((int(found[1].replace(",", "")) for found in counts if found), 0)
    return extended(data, missing=Missing(lost=lost, total=data.rows_read) if lost else None)


def _model(model: ModelResult, shown: ModelReportData, fits: SavedFits | None, level: float) -> ModelResult:
    fit, regression = fits.models.get(model.name) if fits else None, model.regression
    if regression and regression.terms and fit and fit.formula:
        model = extended(model, regression=updated(regression, predictors=_predictors(model, regression, fit, level)))
    return extended(model, checks=model.checks and _checks(model.checks, shown))


def _checks(checks: Checks, shown: ModelReportData) -> Checks:
    is_binary = any(bars.labels[:2] == ("0", "1") and not any(bars.observed[2:]) for bars in shown.frequencies)
    is_large = (
        (checks.dispersion or 0) > OVERDISPERSED and checks.dispersion_p is not None and checks.dispersion_p < MISFIT_P
    )
    return updated(checks, overdispersed=is_large and not is_binary)


def _predictors(model: ModelResult, regression: RegressionResult, fit: SavedFit, level: float) -> dict[str, Predictor]:
    """A column that stands in one term has that term's test, and its coefficients as its effects."""
    # The formula's reader brings pandas, which a run of the present format opens without.
    from workbench.formula.language.terms import read_formula, term_label
    from workbench.formula.language.usage import plain_name, usages_of

    assert fit.formula
    formula, found = read_formula(regression.formula, fit.formula.dot), {}
    tests, labels = {test.term: test for test in regression.terms or ()}, fit.formula.parameters
    for name, usage in usages_of(formula).items():
        terms = tuple(map(term_label, usage.terms))
        test = tests.get(terms[0]) if len(terms) == 1 and not usage.modifiers else None
        stands_for_intercept = () not in formula.terms and any(
            label.startswith(f"{terms[0]}[") and "[T." not in label for label in model.mle.parameters
        )
        may_be_masked = test and not test.is_clear(level) and _is_collinear(terms[0], labels, fit)
        if test and test.p is not None and not stands_for_intercept and not may_be_masked:
            fields = test.model_dump(include=_TEST, exclude_unset=True)
        else:
            fields = {"statistic": None, "df": None, "p": None, "untested": "not_saved"}
        is_simple = len(terms) == 1 and not usage.is_curve and not usage.modifiers
        contrasts = _contrasts(model, regression, terms[0], plain_name(usage.variables[0])) if is_simple else ()
        predictor = Predictor(
            **fields, terms=terms, is_curve=usage.is_curve, varies_by=usage.varies_by, contrasts=contrasts
        )
        found[name] = with_reported_test(predictor, model.mle.sandwich)
    return found


def _is_collinear(term: str, labels: tuple[str, ...], fit: SavedFit) -> bool:
    root = fit.arrays()[1]
    is_own = np.array([label in (term, f"`{term}`") or label.startswith(f"{term}[") for label in labels])
    blocks = [
        np.flatnonzero(is_own),
        np.flatnonzero(~is_own & ~np.isin(labels, ("Intercept", "psi")) & root.any(axis=1)),
    ]
    return all(map(len, blocks)) and bool(collinear_pairs(root, blocks))


def _contrasts(model: ModelResult, regression: RegressionResult, term: str, variable: str) -> tuple[Contrast, ...]:
    parameters, found = model.mle.parameters, []
    own = f"`{term}`" if f"`{term}`" in parameters else term  # a column called sigma
    for label, estimate in parameters.items():
        if label == own or label.startswith(f"{term}[T."):
            kind, ends = preferred_interval(estimate) or (None, None)
            contrast = Contrast(variable=variable, estimate=estimate.estimate, interval=ends, interval_kind=kind)
            level = None if label == own else label.removeprefix(f"{term}[T.").removesuffix("]")
            found.append(extended(contrast, level=level, reference=regression.references.get(term)))
    return tuple(found)
