"""Which figures a run has, by kind. The page and the exports both draw from here."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from workbench.common.faults import Faults
from workbench.report.figures import estimate_figures, fit_figures, regression_figures, survival_figures
from workbench.report.figures.canvas import LIKELIHOOD, POSTERIOR, WALD, Panel
from workbench.report.figures.estimate_figures import MOST_STRIPS, Bar, interval_strip
from workbench.report.findings.disagreement import differences
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import coordinate_names, group_effect_name, scale_words, short_name
from workbench.report.figures import group_figures
from workbench.report.tables.answer import Block, answering, blocks_of
from workbench.results.main_models import pictured_models
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import MEASURES
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import ModelResult, Results

_MOST_CURVES = 48
_MOST_ANSWERS = 6  # panels

type Drawing = tuple[str, Callable[[], Any]]  # a kind, and a way to a panel, some panels or None


def figures_of(results: Results, exhibits: ReportData, faults: Faults, *kinds: str) -> dict[str, list[Panel]]:
    """Those kinds, or all."""
    found: dict[str, list[Panel]] = defaultdict(list)
    for kind, drawing in _drawings(results, exhibits):
        if kind in kinds or not kinds:
            drawn = faults.attempt("a figure", drawing)
            found[kind] += filter(None, drawn if isinstance(drawn, list) else [drawn])
    return found


def _drawings(results: Results, exhibits: ReportData) -> Iterator[Drawing]:
    yield "answer", partial(_answer, results)
    if len(results.models) > 1 or not results.models[0].regression:
        yield "forest", partial(estimate_figures.forest, results)
    shifts, leaders = differences(results), {model.name for model in answering(results)}
    pictured = pictured_models(results)
    for model, shown in zip(results.models, exhibits.models, strict=True):
        if model.name not in pictured:
            continue
        if own := [shift for shift in shifts if shift.model is model and shift.is_explained]:
            yield "shifts", partial(estimate_figures.shifts, model.name, own)
        yield from _of_model(model, shown, len(pictured), model.name in leaders)


def _of_model(model: ModelResult, shown: ModelReportData, count: int, answers: bool) -> Iterator[Drawing]:
    name = "The model" if model.label and count == 1 else model.name
    band, each = POSTERIOR if model.posterior else WALD, max(3, _MOST_CURVES // count)
    within, regression = f" in {name}" * (count > 1), model.regression
    labels, shown = [curve.label for curve in shown.curves], _with_captions(model, shown)
    for item, label in zip(shown.curves[:each], labels, strict=False):
        parameter = regression.parameters.get(label) if regression else None
        is_coefficient = parameter and parameter.role == "coefficient"
        scale = f"{scale_words(parameter.scale)} coefficient".strip() if parameter and is_coefficient else "value"
        yield "curves", partial(estimate_figures.curves, item.label + within, item, scale.capitalize())
    for curve in shown.effects[:each]:
        is_risk = (
            regression
            and MEASURES[regression.described_outcome.scale].mean == "risk"
            and max(curve.mean) <= 1
            and min(curve.mean) >= 0
        )
        outcome = "Risk" if is_risk else "Mean outcome"
        outcome = outcome if curve.outcome is None else f"Chance of {curve.outcome}"
        predictor = regression.predictors.get(curve.predictor) if regression else None
        kind = "fitted_curves" if answers and predictor and predictor.is_curve else "effects"
        yield kind, partial(regression_figures.effect_figure, curve.predictor + within, curve, outcome)
    yield from (("frequencies", partial(fit_figures.rootogram, name, bars, band)) for bars in shown.frequencies)
    yield from (("groups", partial(fit_figures.by_fitted_value, name, bars, band)) for bars in shown.groups)
    for drift in shown.drifts[:each]:
        yield "drifts", partial(survival_figures.drift, drift.curve.predictor + within, drift)
    for variable, effects in list((model.groups or {}).items())[:each]:
        yield (
            "effects_of_groups",
            partial(group_figures.effects_figure, group_effect_name(model, variable) + within, effects),
        )
    single: list[tuple[str, Callable[..., Any], Any]] = [
        ("residuals", fit_figures.residual_quantiles, shown.residuals),
        ("survival", survival_figures.survival_curves, shown.survival),
        ("discrimination", fit_figures.discrimination, shown.discrimination),
        ("separation", fit_figures.separation, shown.separation),
        ("search", fit_figures.search_paths, shown.search),
    ]
    yield from ((kind, partial(figure, name, item)) for kind, figure, item in single if item)
    if model.posterior:
        yield "traces", partial(fit_figures.traces, name, shown.curves[:each], len(model.posterior.parameters))


def _with_captions(model: ModelResult, shown: ModelReportData) -> ModelReportData:
    """With the text that the figures print put in a reader's words."""
    if model.regression is None:
        return shown
    if model.regression.described_outcome.competing is not None:  # an earlier format has drawn its risks
        shown = updated(shown, survival=None, effects=())
    words, axes = formula_words(model.regression), coordinate_names(model)
    search, survival = shown.search, shown.survival
    if search and (surface := search.surface):
        search = extended(search, surface=updated(surface, labels=tuple(axes.get(own, own) for own in surface.labels)))
    return extended(
        shown,
        curves=tuple(extended(curve, label=short_name(model, curve.label)) for curve in shown.curves),
        frequencies=tuple(extended(bars, outcome=words.variable(bars.outcome)) for bars in shown.frequencies),
        groups=tuple(extended(bars, outcome=words.variable(bars.outcome)) for bars in shown.groups),
        drifts=(
            tuple(
                updated(drift, curve=updated(drift.curve, predictor=short_name(model, drift.curve.predictor)))
                for drift in shown.drifts
            )
        ),
        search=search,
        survival=survival and extended(survival, time=words.variable(survival.time)),
    )


def _answer(results: Results) -> list[Panel | None]:
    found: list[Panel | None] = []
    for model in answering(results):
        blocks = blocks_of(model)
        own: list[Panel | None] = [*regression_figures.effect_forests(model)]
        own += [_strip(block) for block in blocks if block.axis]
        alone = (Block(row.label, [row], block.subject) for block in blocks if not block.axis for row in block.rows)
        found += own if any(own) else map(_strip, alone)
    return found[:_MOST_ANSWERS]


def _strip(block: Block) -> Panel | None:
    rows = [row for row in block.rows if row.figures][:MOST_STRIPS]
    bars: list[Bar] = [
        (shift - i, figure.value, figure.ends, colour)
        for i, row in enumerate(rows)
        for figure, shift, colour in zip(row.figures or (), (0.13, -0.13), (LIKELIHOOD, POSTERIOR), strict=True)
    ]
    names, axis = [row.label for row in rows if block.axis], (block.axis or "") + " (log axis)" * block.is_ratio
    return interval_strip(block.title, bars, names, len(rows), block.is_ratio, axis, bool(block.axis))
