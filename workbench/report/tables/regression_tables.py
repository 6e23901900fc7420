"""The tables that only a formula's model has: ratios, subgroups, average risks, tests of terms and median times."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.report.names.contrast_words import (
    contrast_label,
    contrast_subject,
    contrast_texts,
    from_link_scale,
    ratio_interval,
    ratio_text,
)
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import conditioning, measure_of
from workbench.report.names.method_names import statistic_cells, statistic_name
from workbench.report.names.model_labels import prefixed
from workbench.report.names.numbers import ABSENT, interval, level_text, p_value, precise
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.comparison_tables import (
    MODEL_BASED_TEST_COLUMNS,
    NO_VALID_P,
    refined_p_cells,
    refined_p_columns,
)
from workbench.report.tables.text_table import Cells, TextTable, compact_table, mark_model_based, model_heading
from workbench.results.records.base import Interval
from workbench.results.records.model_results import ModelResult
from workbench.results.records.p_value_results import Test
from workbench.results.records.predictor_results import Contrast, Measure, RiskEffect
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

IF_CASE_CONTROL = " If the rows were chosen by their outcome, add --case-control."
SHARE_OF_EVENTS = "These risks assume that the sample's share of events is the population's." + IF_CASE_CONTROL


def _regressions(results: Results) -> list[tuple[ModelResult, RegressionResult]]:
    return [(model, model.regression) for model in results.models if model.regression]


def share_of_events(results: Results) -> list[str]:
    """Return the note that risks rest on the sample's share of events, or none in a survey, whose weights set that."""
    return [] if any(regression.survey for _, regression in _regressions(results)) else [SHARE_OF_EVENTS]


def _interval_heading(results: Results) -> str:
    if all(estimate.is_robust for model in results.models for estimate in model.mle.parameters.values()):
        return f"{level_text(results.level)} robust interval"
    return f"{level_text(results.level)} interval"


def subgroup_table(results: Results) -> TextTable:
    """Return the effect of each predictor that is in an interaction, at each value of its modifiers."""
    rows = []
    for model, regression in _regressions(results):
        model_rows = [
            [contrast_subject(regression, contrast), *contrast_texts(regression, contrast)]
            for predictor in regression.predictors.values()
            for contrast in predictor.contrasts
            if contrast.within
        ]
        if model_rows:
            rows += [[prefixed(results, model.name, measure_of(regression))], *model_rows]
    return compact_table(["Effect", "Estimate", _interval_heading(results)], rows)


class _ModelRatios(NamedTuple):
    """One model's part of a table of ratios."""

    model_name: str
    measure: str  # such as "odds ratio"
    ratios: dict[str, Measure]  # by the label of their row
    conditioning: str | None


def ratio_table(results: Results, most_rows: int) -> TextTable:
    """Return each coefficient as a ratio of odds, rates, hazards or times."""
    parts = []
    for model, regression in _regressions(results):
        ratios = _labelled_ratios(model, regression, regression.ratios, _as_ratio)
        parts.append(_ModelRatios(model.name, regression.ratio_name or "", ratios, conditioning(regression)))
    return _ratio_table(results, parts, most_rows)


def hazard_ratio_table(results: Results, most_rows: int) -> TextTable:
    """Return the hazard ratios of the models whose coefficients give ratios of times."""
    parts = []
    for model, regression in _regressions(results):
        ratios = _labelled_ratios(model, regression, regression.hazard_ratios, lambda contrast: contrast.hazard_ratio)
        parts.append(_ModelRatios(model.name, "hazard ratio", ratios, conditioning(regression)))
    return _ratio_table(results, parts, most_rows)


def _as_ratio(contrast: Contrast) -> Measure:
    mle = from_link_scale(contrast.estimate, contrast.interval, is_ratio=True)
    posterior = from_link_scale(contrast.posterior_estimate, contrast.posterior_interval, is_ratio=True)
    return Measure(
        estimate=mle.value, interval=mle.ends, posterior_median=posterior.value, posterior_interval=posterior.ends
    )


def _labelled_ratios(
    model: ModelResult,
    regression: RegressionResult,
    by_coefficient: dict[str, Measure] | None,
    ratio_of: Callable[[Contrast], Measure | None],
) -> dict[str, Measure]:
    """Return a model's ratios by the label of their row.

    Where a named effect has another reference level than the coefficients, its contrasts take their place.
    """
    if not by_coefficient:
        return {}
    relevelled = regression.effect_references
    columns = {column for variable in relevelled for column in formula_words(regression).node(variable).columns}
    ratios = {}
    for name, predictor in regression.predictors.items():
        if name not in columns:
            continue
        for contrast in predictor.contrasts:
            ratio = None if contrast.within else ratio_of(contrast)
            if ratio:
                ratios[contrast_label(regression, contrast)] = ratio
    for label, ratio in by_coefficient.items():
        if not any(component.variable in relevelled for component in regression.parameters[label].term):
            ratios[short_name(model, label)] = ratio
    return ratios


def _ratio_table(results: Results, parts: list[_ModelRatios], most_rows: int) -> TextTable:
    parts = [part for part in parts if part.ratios]
    measures = {part.measure for part in parts}
    rows = []
    for part in parts:
        if len(results.models) > 1:
            rows.append([f"{part.model_name}: {part.measure}" if len(measures) > 1 else part.model_name])
        rows += [_ratio_row(label, ratio) for label, ratio in list(part.ratios.items())[:most_rows]]
    notes = dict.fromkeys(
        f"With random effects, a ratio is {part.conditioning}." for part in parts if part.conditioning
    )
    if any(model.mle.unprofiled_levels for model in results.models):
        notes["The finite levels of a large factor have no profile intervals, and most often have Wald's."] = None
    columns = [
        "Coefficient",
        measures.pop().capitalize() if len(measures) == 1 else "Ratio",
        _interval_heading(results),
        "Post. median",
        f"Posterior {level_text(results.level)}",
    ]
    return mark_model_based(compact_table(columns, rows, notes=notes), results, "Posterior")


def _ratio_row(label: str, ratio: Measure) -> Cells:
    """Return a ratio by both methods, all with the digits that the MLE's interval needs."""
    return [
        label,
        ratio_text(ratio.estimate, ratio.interval),
        ratio_interval(ratio.interval, ratio.interval),
        ratio_text(ratio.posterior_median, ratio.interval),
        ratio_interval(ratio.posterior_interval, ratio.interval),
    ]


def term_table(results: Results) -> TextTable:
    """Return the test of dropping each term, and the joint tests of several terms."""
    rows = []
    for model, regression in _regressions(results):
        if regression.terms:
            rows += model_heading(results, model)
        rows += [_test_row(results, label, test) for label, test in _term_tests(regression)]
    columns = ["Term dropped", statistic_name(results), "df", *refined_p_columns(results), "Simulated p", "p"]
    return mark_model_based(compact_table(columns, rows), results, *MODEL_BASED_TEST_COLUMNS)


def _term_tests(regression: RegressionResult) -> Iterator[tuple[str, Test]]:
    words = formula_words(regression)
    for test in regression.terms or ():
        term = words.term(test.term)
        yield f"{term} †" if test.without else term, test
    for name, predictor in regression.predictors.items():
        if len(predictor.terms) > 1 and predictor.is_made:
            yield f"{words.variable(name)}: all its terms", predictor
        if predictor.equal_levels:
            yield f"{words.variable(name)}: its levels made equal", predictor.equal_levels
    for overlap in regression.overlaps:
        yield f"{words.variables(overlap.predictors)} together", overlap


def _test_row(results: Results, label: str, test: Test) -> Cells:
    simulated = NO_VALID_P if test.is_simulated and test.p_simulated is None else p_value(test.p_simulated)
    if test.is_least_p:
        simulated = f"≤ {simulated}"
    return [label, *statistic_cells(results, test), *refined_p_cells(test), simulated, p_value(test.p)]


def risk_table(results: Results) -> TextTable:
    """Return each predictor's average risk difference and risk ratio. A named effect has a table of its own."""
    rows = []
    for model, regression in _regressions(results):
        named = {effect.column for effect in regression.effects}
        model_rows = [_risk_row(regression, risk) for risk in regression.risks or () if risk.predictor not in named]
        if any(set(row[1:]) != {ABSENT} for row in model_rows):
            rows += [*model_heading(results, model), *model_rows]
    columns = ["Change", "Risk difference, % points", "Risk ratio", "Posterior difference", "Posterior ratio"]
    return mark_model_based(compact_table(columns, rows, notes=share_of_events(results)), results, "Posterior")


def _risk_row(regression: RegressionResult, risk: RiskEffect) -> Cells:
    difference, ratio = risk.difference, risk.ratio
    return [
        f"{formula_words(regression).variable(risk.predictor)}: {risk.change}",
        _in_percentage_points(difference.estimate, difference.interval),
        _risk_ratio_cell(ratio.estimate, ratio.interval, digits_from=ratio.interval),
        _in_percentage_points(difference.posterior_median, difference.posterior_interval),
        _risk_ratio_cell(ratio.posterior_median, ratio.posterior_interval, digits_from=ratio.interval),
    ]


def _in_percentage_points(value: float | None, ends: Interval | None) -> str:
    low, high = ends or (None, None)
    if value is None or low is None or high is None:
        return ABSENT
    width = 100 * (high - low)
    precision = 5 * width
    return f"{precise(100 * value, precision)} ({interval((100 * low, 100 * high), precision)})"


def _risk_ratio_cell(value: float | None, ends: Interval | None, digits_from: Interval | None) -> str:
    if value is None:
        return ABSENT
    return f"{ratio_text(value, digits_from)} ({ratio_interval(ends, digits_from)})"
