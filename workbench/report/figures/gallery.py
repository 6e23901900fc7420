"""Which figures a run has, by kind. The page and the exports both get theirs here.

A figure is first listed as a `_Drawing`, and drawn only if its kind is wanted. One that fails is withheld alone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from workbench.common.errors import Faults
from workbench.report.figures import (
    computation_figures,
    estimate_figures,
    fit_figures,
    group_figures,
    imputation_figures,
    kaplan_meier_figure,
    meta_figures,
    regression_figures,
    subgroup_forest,
    survival_figures,
    weight_figures,
)
from workbench.report.figures.canvas import POSTERIOR, WALD, Panel
from workbench.report.figures.curve_figures import ratio_curve
from workbench.report.findings.disagreement import differences
from workbench.report.names.formula_words import column_words, formula_words
from workbench.report.names.meta_words import main_meta_analyses
from workbench.report.names.quantity_names import coordinate_names, group_effect_name, scale_words, short_name
from workbench.report.names.sample_words import of_the_sample
from workbench.results.main_models import describing_models, pictured_models
from workbench.results.records.base import updated
from workbench.results.records.descriptions import MEASURES
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import EffectCurve, ModelReportData, ReportData, SurvivalCurve, SurvivalPlot
from workbench.results.records.run_results import Results

# The panels of one kind are shared out among the models, and each model gets a few at least.
_MOST_PANELS = 48
_LEAST_PANELS_FOR_A_MODEL = 3


class _Drawing(NamedTuple):
    kind: str
    draw: Callable[[], Panel | list[Panel] | None]


def figures_of(results: Results, report_data: ReportData, faults: Faults, *kinds: str) -> dict[str, list[Panel]]:
    """Draw a run's figures, within `canvas.house_style`.

    Parameters
    ----------
    faults
        Gets a message for each figure that could not be drawn.
    *kinds
        The kinds to draw, such as "forest". With none, all are drawn.

    Returns
    -------
    dict
        The panels of each kind. Looking up a kind that the run lacks gives an empty list.
    """
    figures: dict[str, list[Panel]] = defaultdict(list)
    for kind, draw in _drawings(results, report_data):
        if kinds and kind not in kinds:
            continue
        drawn = faults.attempt("a figure", draw)
        if isinstance(drawn, Panel):
            figures[kind].append(drawn)
        elif drawn:
            figures[kind] += drawn
    return figures


def _drawings(results: Results, report_data: ReportData) -> Iterator[_Drawing]:
    yield _Drawing("answer", partial(estimate_figures.answer_figures, results))
    yield _Drawing("subgroups", partial(subgroup_forest.subgroup_forests, results))
    described = next((model.regression for model in describing_models(results) if model.regression), None)
    if described and described.propensity:
        yield _Drawing("weights", partial(weight_figures.overlap, described, described.propensity))
        yield _Drawing("weights", partial(weight_figures.balance, described, described.propensity))
    yield from _of_imputation(results, report_data)
    metas = main_meta_analyses(results)
    for meta in [meta for meta in metas if meta.record.is_pooled] or metas:
        yield _Drawing("studies", partial(meta_figures.forest_plot, meta, results.level))
        yield _Drawing("funnel", partial(meta_figures.funnel_plot, meta, results.level))
    if len(results.models) > 1 or not results.models[0].regression:
        yield _Drawing("forest", partial(estimate_figures.forest, results))
    explained = [difference for difference in differences(results) if difference.is_explained]
    main_names = {model.name for model in describing_models(results)}
    pictured = pictured_models(results)
    for model, data in zip(results.models, report_data.models, strict=True):
        if model.name not in pictured:
            continue
        if shifts := [difference for difference in explained if difference.model is model]:
            yield _Drawing("shifts", partial(estimate_figures.shifts, model.name, shifts))
        yield from _ModelGallery(results, model, data, len(pictured), is_main=model.name in main_names).drawings()


def _of_imputation(results: Results, report_data: ReportData) -> Iterator[_Drawing]:
    imputation = results.imputation
    if imputation is None:
        return
    yield _Drawing("patterns", partial(imputation_figures.patterns, results, imputation))
    for column in sorted(imputation.columns, key=lambda column: -column.missing)[: imputation_figures.MOST_COLUMNS]:
        name = column_words(results.models[0], column.name)
        yield _Drawing("imputed", partial(imputation_figures.distributions, name, column))
        if traces := report_data.sweeps.get(column.name):
            yield _Drawing("sweeps", partial(imputation_figures.sweeps, name, traces, column.has_labels))


class _ModelGallery:
    """The figures of one model, among `model_count` that are pictured."""

    def __init__(
        self, results: Results, model: ModelResult, data: ModelReportData, model_count: int, is_main: bool
    ) -> None:
        self.model = model
        self.results = results
        self.level = results.level
        self.is_main = is_main
        self.parameter_labels = [curves.label for curves in data.curves]  # as saved, before they are put in words
        self.data = _in_words(model, data)
        self.name = "The model" if model.label and model_count == 1 else model.name
        self.title_suffix = f" in {self.name}" if model_count > 1 else ""
        self.most_panels = max(_LEAST_PANELS_FOR_A_MODEL, _MOST_PANELS // model_count)

    def drawings(self) -> Iterator[_Drawing]:
        yield from self._of_estimates()
        yield from self._of_fit()
        yield from self._of_computation()

    def _of_estimates(self) -> Iterator[_Drawing]:
        for curves, label in zip(self.data.curves[: self.most_panels], self.parameter_labels, strict=False):
            title = curves.label + self.title_suffix
            yield _Drawing("curves", partial(estimate_figures.parameter_curves, title, curves, self._scale_of(label)))
        for curve in self.data.effects[: self.most_panels]:
            # A main model's curve has no row in the main table, so its figure stands beside that table.
            kind = "fitted_curves" if self.is_main and self._is_curved(curve.predictor) else "effects"
            named = updated(curve, predictor=column_words(self.model, curve.predictor))
            title = named.predictor + self.title_suffix
            yield _Drawing(kind, partial(regression_figures.fitted_mean, title, named, self._outcome_of(curve)))
        if regression := self.model.regression:
            for ratios in self.data.ratio_curves[: self.most_panels]:
                yield _Drawing("ratio_curves", partial(ratio_curve, regression, ratios, self.title_suffix))
        for variable, effects in list((self.model.groups or {}).items())[: self.most_panels]:
            title = group_effect_name(self.model, variable) + self.title_suffix
            yield _Drawing("effects_of_groups", partial(group_figures.group_effects, title, effects))

    def _of_fit(self) -> Iterator[_Drawing]:
        data, name = self.data, self.name
        band_colour = POSTERIOR if self.model.posterior else WALD
        for frequencies in data.frequencies:
            yield _Drawing("frequencies", partial(fit_figures.rootogram, name, frequencies, band_colour))
        for groups in data.groups:
            yield _Drawing("groups", partial(fit_figures.by_fitted_value, name, groups, band_colour))
        for drift in data.drifts[: self.most_panels]:
            title = drift.curve.predictor + self.title_suffix
            yield _Drawing("drifts", partial(survival_figures.hazard_ratio_over_time, title, drift))
        if data.residuals:
            yield _Drawing("residuals", partial(fit_figures.residual_quantiles, name, data.residuals))
        if data.survival:
            yield from self._of_survival(data.survival)
        if data.discrimination:
            yield _Drawing("discrimination", partial(fit_figures.discrimination, name, data.discrimination))
        if data.separation:
            yield _Drawing("separation", partial(fit_figures.separation, name, data.separation))

    def _of_survival(self, plot: SurvivalPlot) -> Iterator[_Drawing]:
        regression = self.model.regression
        if self.is_main:  # the observed curves are the same for every model of the outcome
            notes = list(of_the_sample(self.results, "The curves are"))
            yield _Drawing(
                "survival", partial(kaplan_meier_figure.observed_curves, plot, regression, self.level, notes)
            )
        title = f"{self.name}, by {column_words(self.model, plot.by)}" if plot.by else self.name
        time_label = kaplan_meier_figure.time_label(plot, regression)
        yield _Drawing("fitted_survival", partial(survival_figures.fitted_curves, title, plot, time_label))

    def _of_computation(self) -> Iterator[_Drawing]:
        if self.data.search:
            yield _Drawing("search", partial(computation_figures.search_paths, self.name, self.data.search))
        # A mixture's draws are shuffled, so they would always look mixed.
        if (posterior := self.model.posterior) and not self.model.is_imputed:
            curves = self.data.curves[: self.most_panels]
            yield _Drawing("traces", partial(computation_figures.traces, self.name, curves, len(posterior.parameters)))

    def _scale_of(self, label: str) -> str:
        """Return the label of a parameter's axis, such as "Log-odds coefficient"."""
        parameter = self.model.regression.parameters.get(label) if self.model.regression else None
        if parameter is None or parameter.role != "coefficient":
            return "Value"
        return f"{scale_words(parameter.scale)} coefficient".strip().capitalize()

    def _is_curved(self, name: str) -> bool:
        predictor = self.model.regression.predictors.get(name) if self.model.regression else None
        return predictor is not None and predictor.is_curve

    def _outcome_of(self, curve: EffectCurve) -> str:
        """Return what a curve's fitted mean is called. One that leaves 0 to 1 is no risk."""
        if curve.outcome is not None:
            return f"Chance of {curve.outcome}"
        regression = self.model.regression
        if regression is None or MEASURES[regression.described_outcome.scale].mean != "risk":
            return "Mean outcome"
        if not (min(curve.mean) >= 0 and max(curve.mean) <= 1):
            return "Mean outcome"
        return "Risk" if regression.time is None else f"Risk by {formula_words(regression).time(regression.time)}"


def _with_reference_first(plot: SurvivalPlot, model: ModelResult) -> SurvivalPlot:
    references = {effect.reference for effect in model.named_effects if effect.column == plot.by}

    def in_order(curves: tuple[SurvivalCurve, ...]) -> tuple[SurvivalCurve, ...]:
        positions = {group.label: position for position, group in enumerate(plot.groups)}
        return tuple(sorted(curves, key=lambda curve: (curve.label not in references, positions[curve.label])))

    return updated(plot, groups=in_order(plot.groups), competing=in_order(plot.competing))


def _in_words(model: ModelResult, data: ModelReportData) -> ModelReportData:
    """Return a model's report data with the names that its figures print put in a reader's words."""
    if model.regression is None:
        return data
    if model.regression.described_outcome.competing is not None:  # an earlier format saved risks that are now withheld
        data = updated(data, survival=None, effects=())
    words = formula_words(model.regression)
    if data.survival:
        data = updated(data, survival=_with_reference_first(data.survival, model))
    if data.search and data.search.surface:
        names = coordinate_names(model)
        labels = tuple(names.get(label, label) for label in data.search.surface.labels)
        data = updated(data, search=updated(data.search, surface=updated(data.search.surface, labels=labels)))
    return updated(
        data,
        curves=tuple(updated(curves, label=short_name(model, curves.label)) for curves in data.curves),
        frequencies=tuple(updated(bins, outcome=words.variable(bins.outcome)) for bins in data.frequencies),
        groups=tuple(updated(groups, outcome=words.variable(groups.outcome)) for groups in data.groups),
        drifts=tuple(
            updated(drift, curve=updated(drift.curve, predictor=short_name(model, drift.curve.predictor)))
            for drift in data.drifts
        ),
    )
