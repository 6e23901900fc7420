"""Up to format 3, a run does not say what its numbers mean. This recovers that from its formula and its names."""

from collections.abc import Collection

import numpy as np

from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.scales import describe_outcome, ratio_name
from workbench.formula.language.syntax import unwrapped
from workbench.formula.language.terms import Formula, read_formula
from workbench.migrations.parameter_names import NameReader
from workbench.results.records.base import Interval, extended, updated
from workbench.results.records.descriptions import (
    Event,
    ParameterDescription,
    PriorDescription,
    competing_events,
)
from workbench.results.records.effect_results import Observed
from workbench.results.records.equations import Math
from workbench.results.records.model_results import ModelResult
from workbench.results.records.observed_results import ObservedFigure
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult, describe_quantities
from workbench.results.records.report_data import Characteristics, ModelReportData
from workbench.results.records.run_results import Results
from workbench.results.records.saved_fits import SavedFit
from workbench.results.reporting_rule import preferred_interval

_AT_THE_MEANS = " at the means"
# With one factor and no offset, these families' fitted means are the groups' own.
_REPRODUCE_MEANS = ("bernoulli", "binomial", "gaussian", "poisson", "negativebinomial", "gamma", "categorical")


def from_format_3(
    model: ModelResult, model_data: ModelReportData, fit: SavedFit | None, characteristics: Characteristics | None
) -> ModelResult:
    """Return a formula's model with descriptions of its outcome, its parameters and its derived quantities."""
    regression = model.regression
    if regression is None:
        return model
    dot = fit.formula.dot if fit and fit.formula else tuple(regression.predictors)
    formula = read_formula(regression.formula, dot)
    event = _event(regression)
    outcome = describe_outcome(formula, regression.family, regression.link, event, regression.time is not None)
    competing = _column_with_other_fates(formula, characteristics)
    regression = extended(regression, dot=dot, outcome=extended(outcome, competing=competing))
    if competing and regression.effects and not regression.withheld:
        regression = extended(regression, withheld=competing_events(competing))
    if FAMILIES[regression.family].kind.predictor_is_log_time:
        regression = extended(regression, ratio_name=ratio_name(formula, regression.family, regression.link, outcome))
    # The saved ratio of a logged outcome is one of mean logs, which has no meaning.
    quantities = {
        label: quantity
        for label, quantity in describe_quantities(regression).items()
        if quantity.scale != "geometric_mean"
    }
    regression = extended(
        updated(regression, parameters=_parameters(model, regression, formula, model_data)),
        quantities=quantities,
        observed=_observed(regression, model_data, quantities),
    )
    return _with_posterior_contrasts(extended(model, regression=regression))


def without_misstatements(results: Results) -> Results:
    """Return what may be passed on of an upgraded run: no saved finding, and no figure that has no meaning."""
    fields = {name: getattr(results, name) for name in results.model_fields_set - {"findings", "models"}}
    return Results(**fields, models=tuple(map(_with_meaningful_figures, results.models)))


def _with_meaningful_figures(model: ModelResult) -> ModelResult:
    """Drop each number needed to treat that is not the inverse of a difference between risks."""
    regression = model.regression
    if not regression or not regression.effects:
        return model
    effects = []
    for effect in regression.effects:
        difference = regression.quantities.get(effect.comparisons[0].difference)
        if regression.withheld or (difference and difference.scale != "risk"):
            comparisons = tuple(
                updated(comparison, number_needed=None, posterior_number_needed=None)
                for comparison in effect.comparisons
            )
            effect = updated(effect, event=None, comparisons=comparisons)
        effects.append(effect)
    return extended(model, regression=updated(regression, effects=tuple(effects))).with_withheld_effects()


def _column_with_other_fates(formula: Formula, characteristics: Characteristics | None) -> str | None:
    """Return the column of an event such as status == 2, if Table 1 shows it to have more than two values."""
    event = unwrapped(formula.outcome.args[-1]) if formula.is_timed else None
    if characteristics is None or event is None or not event.is_operator("=="):
        return None
    of_event = (column for column in characteristics.columns if [column.name] == event.columns)
    return next((column.name for column in of_event if column.statistics or len(column.levels) > 2), None)


def _event(regression: RegressionResult) -> Event | None:
    """Return the event, which was saved only as words such as "status = 2"."""
    text = regression.event
    if text is None and not FAMILIES[regression.family].is_timed:  # a yes/no outcome in a family for counts or amounts
        text = next((effect.event for effect in regression.effects if effect.outcome is None), None)
    if text is None and regression.ratio_name == "risk ratio":
        return Event(variable=read_formula(regression.formula, ()).outcome.label)
    if text in (None, "the event"):
        return None
    variable, equals, value = str(text).rpartition(" = ")
    return Event(variable=variable, value=value) if equals else Event(variable=value)


def _observed(
    regression: RegressionResult, model_data: ModelReportData, meaningful: Collection[str]
) -> Observed | None:
    """Return the crude effects that a model of one predictor gave, where those are the data's own."""
    if regression.family not in _REPRODUCE_MEANS or regression.has_groups or regression.offsets:
        return None
    figures = {}
    for effect in regression.effects:
        if effect.is_amount or effect.column not in model_data.crude:
            continue
        for label, estimate in model_data.crude[effect.column].derived.items():
            _, ends = preferred_interval(estimate) or (None, None)
            if label in meaningful:
                figures[label] = ObservedFigure(estimate=estimate.estimate, se=estimate.se, interval=ends)
    return Observed(figures=figures) if figures else None


def _parameters(
    model: ModelResult, regression: RegressionResult, formula: Formula, model_data: ModelReportData
) -> dict[str, ParameterDescription]:
    reader = NameReader(regression, formula)
    priors = _priors(model_data)
    descriptions = {}
    for label in dict.fromkeys([*model.mle.parameters, *(model.posterior.parameters if model.posterior else ())]):
        description = reader.parameter(label)
        if prior := priors.get(label):
            is_chosen = label in (regression.chosen_priors or ()) or not model.default_priors
            description = updated(description, prior=updated(prior, is_chosen=is_chosen))
        descriptions[label] = description
    return descriptions


def _priors(model_data: ModelReportData) -> dict[str, PriorDescription]:
    """Return the priors by label, from the model's equations.

    A centred prior is about a sum of coefficients, of which its own is the first.
    """

    def first_symbol(math: Math) -> Math:
        return first_symbol(math.args[0]) if math.args else math

    priors = {}
    for equation in model_data.equations:
        if equation.part != "prior":
            continue
        symbol = first_symbol(equation.left).text
        label = "Intercept" if symbol == "beta_0" else symbol.removeprefix("beta_").removesuffix(_AT_THE_MEANS)
        is_centred = bool(equation.left.args) or symbol.endswith(_AT_THE_MEANS)
        priors[label] = PriorDescription(distribution=str(equation.right), is_centred=is_centred)
    return priors


def _with_posterior_contrasts(model: ModelResult) -> ModelResult:
    """Give each contrast that is one coefficient that one's posterior. Format 1 has a median only for a ratio."""
    regression, posterior = model.regression, model.posterior
    if not regression or not regression.predictors or not posterior:
        return model
    # A contrast does not name its coefficient, but has the very same estimate and interval.
    labels: dict[tuple[float | None, Interval], str] = {
        (estimate.reported.estimate, estimate.reported.interval): label
        for label, estimate in model.mle.parameters.items()
        if estimate.reported
    }

    def completed(contrast: Contrast) -> Contrast:
        if contrast.posterior_interval or not contrast.interval:
            return contrast
        label = labels.get((contrast.estimate, contrast.interval), "")
        if not (summary := posterior.parameters.get(label)):
            return contrast
        ratio = (regression.ratios or {}).get(label)
        centre = float(np.log(ratio.posterior_median)) if ratio and ratio.posterior_median else summary.centre
        ends = summary.reported_interval
        return extended(contrast, coefficient=label, posterior_estimate=centre, posterior_interval=ends)

    predictors = {
        name: extended(predictor, contrasts=tuple(map(completed, predictor.contrasts)))
        for name, predictor in regression.predictors.items()
    }
    return extended(model, regression=updated(regression, predictors=predictors))
