"""The tables that only a formula's model has."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from workbench.common.words import listing
from workbench.report.names.effect_numbers import Figure
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import conditioning, measure_of
from workbench.report.names.numbers import ABSENT, brief, figure, fixed, interval, level_text, p_value, span
from workbench.report.names.quantity_names import event_words, short_name
from workbench.report.tables.model_tables import LEADING_P_COLUMNS, TextTable, leading_p_cells, marked, table
from workbench.results.records.base import Interval
from workbench.results.records.regression_results import Contrast, Measure, Predictor, RegressionResult, Test
from workbench.results.records.run_results import ModelResult, Results

IF_CASE_CONTROL = " If the rows were chosen by their outcome, add --case-control."
SHARE_OF_EVENTS = "These risks assume that the sample's share of events is the population's." + IF_CASE_CONTROL


def _regressions(results: Results) -> list[tuple[list[list[str]], RegressionResult]]:
    """Each with the heading row that it needs, if any."""
    return [([[m.name]] * (len(results.models) > 1), m.regression) for m in results.models if m.regression]


def interval_heading(results: Results) -> str:
    is_robust = all(e.robust for model in results.models for e in model.mle.parameters.values())
    return f"{level_text(results.level)} {'sandwich ' * is_robust}interval"


def ratio_text(value: float | None, effect: Measure) -> str:
    """With enough digits to tell the interval's ends apart, as a ratio per dollar needs."""
    low, high = effect.interval or (None, None)
    narrow = low is not None and high is not None and math.isfinite(high) and high < 1.1 * low
    return figure(value, 10 * (high - low)) if narrow and high and low else brief(value)


def ratio_interval(ends: tuple[float | None, float | None] | None, effect: Measure) -> str:
    return span(ends, lambda end: ratio_text(end, effect))


def contrast_sides(regression: RegressionResult, contrast: Contrast) -> tuple[str, str, str]:
    """The variable, the level and the reference, in words. The last two are empty for a change of one unit."""
    words = formula_words(regression)
    if contrast.level is None or contrast.reference is None:
        return words.variable(contrast.variable), "", ""
    return *words.level(contrast.variable, contrast.level), words.level(contrast.variable, contrast.reference)[1]


def _subgroup(regression: RegressionResult, contrast: Contrast) -> list[tuple[str, str]]:
    return [formula_words(regression).level(variable, level) for variable, level in contrast.within.items()]


def contrast_subject(regression: RegressionResult, contrast: Contrast) -> str:
    """For a sentence."""
    variable, level, reference = contrast_sides(regression, contrast)
    subject = f"per unit of {variable}" if contrast.level is None else f"for {variable} {level} against {reference}"
    if contrast.outcome:
        subject = f"of the outcome {contrast.outcome}, {subject}"
    within = listing(map(" is ".join, _subgroup(regression, contrast)))
    return f"{subject} where {within}" if within else subject


def contrast_label(regression: RegressionResult, contrast: Contrast) -> str:
    """For a row of a table."""
    variable, level, reference = contrast_sides(regression, contrast)
    label = f"{variable}, per unit" if contrast.level is None else f"{variable} {level} vs {reference}"
    label = ", ".join([label, *map(" ".join, _subgroup(regression, contrast))])
    owner = contrast.outcome or contrast.part
    return f"{owner}: {label}" if owner else label


def whole_label(name: str, predictor: Predictor) -> str:
    """For the row that has the test of all a column's terms."""
    label = f"{name}, {'as a curve' if predictor.is_curve else 'overall'}"
    return f"{label} (with {listing(predictor.acts_on)})" if predictor.acts_on else label


def predictors_with_rows(predictors: Iterable[tuple[str, Predictor]]) -> Iterator[tuple[str, Predictor]]:
    """Those with an effect of their own in the first formula. Two that share one, as in I(weight / height), get one."""
    seen = set[tuple[str, ...]]()
    for name, predictor in predictors:
        is_repeated = predictor.contrasts and predictor.coefficients in seen
        if not is_repeated and not predictor.is_only_further and not predictor.only_modifies:
            seen.add(predictor.coefficients)
            yield name, predictor


def has_one_row(predictor: Predictor) -> bool:
    """Whether its test is of its one contrast. Beside any other, a p-value would be misread as that contrast's."""
    return len(predictor.contrasts) == 1 and not predictor.acts_on


def figure_of(value: float | None, ends: Interval | None, is_ratio: bool) -> Figure:
    """From the link's scale."""
    return Figure(_exp(value), ends and (_exp(ends[0]), _exp(ends[1]))) if is_ratio else Figure(value, ends)


def ratio_cell(ratio: Figure) -> str:
    own = Measure(estimate=ratio.value, interval=ratio.ends)
    return (
        ABSENT
        if ratio.value is None
        else ratio_text(ratio.value, own) + f" ({ratio_interval(ratio.ends, own)})" * bool(ratio.ends)
    )


def contrast_figures(contrast: Contrast, regression: RegressionResult) -> tuple[str, str]:
    """The estimate and its interval, in the model's own measure."""
    if regression.ratio_name is None:
        return brief(contrast.estimate, contrast.interval), interval(contrast.interval)
    ends = contrast.interval and (_exp(contrast.interval[0]), _exp(contrast.interval[1]))
    ratio = Measure(estimate=_exp(contrast.estimate), interval=ends)
    return ratio_text(ratio.estimate, ratio), ratio_interval(ratio.interval, ratio)


def _exp(value: float | None) -> float | None:
    return None if value is None else math.exp(value) if value < 700 else math.inf


def subgroup_table(results: Results) -> TextTable:
    rows = []
    for model in results.models:
        if regression := model.regression:
            contrasts = [c for predictor in regression.predictors.values() for c in predictor.contrasts if c.within]
            own = [[contrast_subject(regression, c), *contrast_figures(c, regression)] for c in contrasts]
            heading = f"{model.name}: " * (len(results.models) > 1) + measure_of(regression)
            rows += [[heading], *own] if own else []
    return table(["Effect", "Estimate", interval_heading(results)], rows)


def ratio_table(results: Results, most: int) -> TextTable:
    def ratios_of(model: ModelResult, regression: RegressionResult) -> dict[str, Measure]:
        return _named_ratios(model, regression, regression.ratios or {}, _as_ratio)

    return _ratio_table(results, most, lambda regression: regression.ratio_name, ratios_of)


def hazard_ratio_table(results: Results, most: int) -> TextTable:
    """Of the models whose coefficients give ratios of times."""

    def ratios_of(model: ModelResult, regression: RegressionResult) -> dict[str, Measure]:
        return _named_ratios(model, regression, regression.hazard_ratios or {}, lambda contrast: contrast.hazard_ratio)

    return _ratio_table(results, most, lambda regression: "hazard ratio", ratios_of)


def _as_ratio(contrast: Contrast) -> Measure:
    mle = figure_of(contrast.estimate, contrast.interval, True)
    posterior = figure_of(contrast.posterior_estimate, contrast.posterior_interval, True)
    return Measure(
        estimate=mle.value, interval=mle.ends, posterior_median=posterior.value, posterior_interval=posterior.ends
    )


def _named_ratios(
    model: ModelResult,
    regression: RegressionResult,
    by_coefficient: dict[str, Measure],
    of_contrast: Callable[[Contrast], Measure | None],
) -> dict[str, Measure]:
    """Where a named effect has another reference than the coefficients, its contrasts take their place."""
    ratios, turned = {}, regression.effect_references
    columns = {column for variable in turned for column in formula_words(regression).node(variable).columns}
    for name, predictor in regression.predictors.items():
        for contrast in predictor.contrasts if by_coefficient and name in columns else ():
            if not contrast.within and (ratio := of_contrast(contrast)):
                ratios[contrast_label(regression, contrast)] = ratio
    for label, ratio in by_coefficient.items():
        if not any(component.variable in turned for component in regression.parameters[label].term):
            ratios[short_name(model, label)] = ratio
    return ratios


def _ratio_table(
    results: Results,
    most: int,
    name_of: Callable[[RegressionResult], str | None],
    ratios_of: Callable[[ModelResult, RegressionResult], dict[str, Measure]],
) -> TextTable:
    rows, notes, level = [], [], level_text(results.level)
    each = [
        (m, m.regression, ratios) for m in results.models if m.regression and (ratios := ratios_of(m, m.regression))
    ]
    names = {name_of(regression) or "" for _, regression, _ in each}
    for model, regression, ratios in each:
        if len(results.models) > 1:
            rows.append([f"{model.name}: {name_of(regression)}" if len(names) > 1 else model.name])
        for label, e in list(ratios.items())[:most]:
            mle = ratio_text(e.estimate, e), ratio_interval(e.interval, e)
            rows.append([label, *mle, ratio_text(e.posterior_median, e), ratio_interval(e.posterior_interval, e)])
        if given := conditioning(regression):
            notes.append(f"With random effects, a ratio is {given}.")
    title = names.pop().capitalize() if len(names) == 1 else "Ratio"
    found = table(["Coefficient", title, interval_heading(results), "Post. median", f"Posterior {level}"], rows)
    return marked(replace(found, notes=tuple(dict.fromkeys(notes))), results, "Posterior")


def term_table(results: Results) -> TextTable:
    rows = []
    for heading, regression in _regressions(results):
        rows += heading if regression.terms else []
        for test in regression.terms or ():
            term = formula_words(regression).term(test.term)
            rows.append(_test_row(f"{term} †" if test.without else term, test))
        for name, predictor in regression.predictors.items():
            rows += [_test_row(f"{name}: all its terms", predictor)] * (
                len(predictor.terms) > 1 and predictor.p is not None
            )
            rows += (
                [_test_row(f"{name}: its levels made equal", predictor.equal_levels)] if predictor.equal_levels else []
            )
        rows += [_test_row(f"{listing(overlap.predictors)} together", overlap) for overlap in regression.overlaps]
    return marked(
        table(["Term dropped", "G", "df", *LEADING_P_COLUMNS, "Simulated p", "p"], rows),
        results,
        "G",
        "REML",
        "Exact",
        "Few-groups",
        "p",
    )


def _test_row(label: str, test: Test) -> list[str]:
    simulated = "none holds" if test.is_simulated and test.p_simulated is None else p_value(test.p_simulated)
    if test.is_least_p:
        simulated = f"≤ {simulated}"
    return [label, fixed(test.statistic), figure(test.df), *leading_p_cells(test), simulated, p_value(test.p)]


def _points(effect: Measure, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    if value is None or ends is None or ends[0] is None or ends[1] is None:
        return ABSENT
    width = 100 * (ends[1] - ends[0])
    return f"{figure(100 * value, 5 * width)} ({interval((100 * ends[0], 100 * ends[1]), 5 * width)})"


def _times(effect: Measure, posterior: bool = False) -> str:
    value, ends = (
        (effect.posterior_median, effect.posterior_interval) if posterior else (effect.estimate, effect.interval)
    )
    return ABSENT if value is None else f"{ratio_text(value, effect)} ({ratio_interval(ends, effect)})"


def risk_table(results: Results) -> TextTable:
    rows = []
    for heading, regression in _regressions(results):
        own = [
            [
                f"{r.predictor}: {r.change}",
                _points(r.difference),
                _times(r.ratio),
                _points(r.difference, True),
                _times(r.ratio, True),
            ]
            for r in regression.risks or ()
            if all(effect.column != r.predictor for effect in regression.effects)
        ]
        rows += [*heading, *own] if any(set(row[1:]) != {ABSENT} for row in own) else []
    columns = ["Change", "Risk difference, % points", "Risk ratio", "Posterior difference", "Posterior ratio"]
    return marked(replace(table(columns, rows), notes=(SHARE_OF_EVENTS,)), results, "Posterior")


def reference_levels(regression: RegressionResult) -> list[str]:
    """Such as "white for race". That of a comparison goes without saying."""
    words = formula_words(regression)
    references = regression.reported_references.items()
    return [
        f"{level} for {words.variable(variable)}" for variable, level in references if level not in ("False", "True")
    ]


def coding(results: Results) -> list[str]:
    """Which outcome is the event, and which levels are the references."""
    regressions = [regression for _, regression in _regressions(results)]
    sentences = [f"The event is {event_words(r)}." for r in regressions if r.described_outcome.event]
    sentences += [
        f"Each level of the outcome stands against {r.levels[0]}." for r in regressions if r.family == "categorical"
    ]
    if references := dict.fromkeys(words for regression in regressions for words in reference_levels(regression)):
        sentences.append(f"Reference levels: {', '.join(references)}.")
    return list(dict.fromkeys(sentences))
