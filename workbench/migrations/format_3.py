"""Up to format 3, a run does not say what its numbers mean. Only here are descriptions read back from their names."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.scales import describe_outcome, further_scale, ratio_name
from workbench.formula.language.syntax import unwrapped
from workbench.formula.language.terms import Formula, read_formula
from workbench.results.records.base import Interval, extended, updated
from workbench.results.records.descriptions import (
    Component,
    Event,
    ParameterDescription,
    PriorDescription,
    Term,
    competing_events,
)
from workbench.results.records.equations import Math
from workbench.results.records.regression_results import (
    Contrast,
    Observed,
    ObservedFigure,
    RegressionResult,
    describe_quantities,
)
from workbench.results.records.report_data import Characteristics, ModelReportData
from workbench.results.records.run_results import ModelResult, Results
from workbench.results.records.saved_fits import SavedFit
from workbench.results.reporting_rule import preferred_interval

_SPREAD = re.compile(r"(.+)\|(.+)_(sigma|corr)( given .+)?", re.DOTALL)
_THRESHOLD = re.compile(r"threshold\[(.*)\|(.*)\]", re.DOTALL)
_AT_THE_MEANS = " at the means"
# With one factor and no offset, these families' fitted means are the groups' own.
_REPRODUCE_MEANS = ("bernoulli", "binomial", "gaussian", "poisson", "negativebinomial", "gamma", "categorical")


def from_format_3(
    model: ModelResult, shown: ModelReportData, fit: SavedFit | None, described: Characteristics | None
) -> ModelResult:
    if (regression := model.regression) is None:
        return model
    dot = fit.formula.dot if fit and fit.formula else tuple(regression.predictors)
    formula, event = read_formula(regression.formula, dot), _event(regression)
    outcome = describe_outcome(formula, regression.family, regression.link, event, regression.time is not None)
    competing = _column_with_other_fates(formula, described)
    regression = extended(regression, dot=dot, outcome=extended(outcome, competing=competing))
    if competing and regression.effects and not regression.withheld:
        regression = extended(regression, withheld=competing_events(competing))
    if FAMILIES[regression.family].kind is Kind.TIME:
        regression = extended(regression, ratio_name=ratio_name(formula, regression.family, regression.link, outcome))
    # The saved ratio of a logged outcome is one of mean logs, which has no meaning.
    quantities = {label: own for label, own in describe_quantities(regression).items() if own.scale != "geometric_mean"}
    regression = extended(
        updated(regression, parameters=_parameters(model, regression, formula, shown)),
        quantities=quantities,
        observed=_observed(regression, shown, quantities),
    )
    return _with_posterior_contrasts(extended(model, regression=regression))


def without_misstatements(results: Results) -> Results:
    """What may be passed on of an upgraded run: no sentence as it was saved, and no figure that has no meaning."""
    fields = {name: getattr(results, name) for name in results.model_fields_set - {"findings", "models"}}
    return Results(**fields, models=tuple(map(_with_meaningful_figures, results.models)))


def _with_meaningful_figures(model: ModelResult) -> ModelResult:
    if not (regression := model.regression) or not regression.effects:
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


def _column_with_other_fates(formula: Formula, described: Characteristics | None) -> str | None:
    """That of an event such as status == 2, if the table of characteristics shows it to have over two values."""
    event = unwrapped(formula.outcome.args[-1]) if formula.is_timed else None
    if described is None or event is None or not event.is_operator("=="):
        return None
    of_event = (column for column in described.columns if [column.name] == event.columns)
    return next((column.name for column in of_event if column.statistics or len(column.levels) > 2), None)


def _event(regression: RegressionResult) -> Event | None:
    text = regression.event
    if text is None and not FAMILIES[regression.family].is_timed:  # a yes/no outcome in a family for counts or amounts
        text = next((effect.event for effect in regression.effects if effect.outcome is None), None)
    if text is None and regression.ratio_name == "risk ratio":
        return Event(variable=read_formula(regression.formula, ()).outcome.label)
    if text in (None, "the event"):
        return None
    variable, equals, value = str(text).rpartition(" = ")
    return Event(variable=variable, value=value) if equals else Event(variable=value)


def _observed(regression: RegressionResult, shown: ModelReportData, meaningful: Collection[str]) -> Observed | None:
    """The crude effects that a model of one predictor gave, where those are the data's own."""
    if regression.family not in _REPRODUCE_MEANS or regression.has_groups or regression.offsets:
        return None
    figures = {}
    for effect in (effect for effect in regression.effects if not effect.is_amount and effect.column in shown.crude):
        for label, estimate in shown.crude[effect.column].derived.items():
            _, ends = preferred_interval(estimate) or (None, None)
            if label in meaningful:
                figures[label] = ObservedFigure(estimate=estimate.estimate, se=estimate.se, interval=ends)
    return Observed(figures=figures) if figures else None


def _parameters(
    model: ModelResult, regression: RegressionResult, formula: Formula, shown: ModelReportData
) -> dict[str, ParameterDescription]:
    reader, priors, described = _NameReader(regression, formula), _priors(shown), {}
    for label in dict.fromkeys([*model.mle.parameters, *(model.posterior.parameters if model.posterior else ())]):
        prior = priors.get(label)
        is_chosen = label in (regression.chosen_priors or ()) or not model.default_priors
        described[label] = extended(reader.parameter(label), prior=prior and updated(prior, is_chosen=is_chosen))
    return described


def _priors(shown: ModelReportData) -> dict[str, PriorDescription]:
    """A centred one is about a sum of coefficients, of which its own is the first."""

    def first(math: Math) -> Math:
        return first(math.args[0]) if math.args else math

    priors = {}
    for equation in (equation for equation in shown.equations if equation.part == "prior"):
        symbol = first(equation.left).text
        label = "Intercept" if symbol == "beta_0" else symbol.removeprefix("beta_").removesuffix(_AT_THE_MEANS)
        is_centred = bool(equation.left.args) or symbol.endswith(_AT_THE_MEANS)
        priors[label] = PriorDescription(distribution=str(equation.right), is_centred=is_centred)
    return priors


class _NameReader:
    """Names are read against the formula, since a column's name or a level may hold any sign."""

    def __init__(self, regression: RegressionResult, formula: Formula) -> None:
        self.regression = regression
        self.variables = {node.label for node in formula.predictors}
        if formula.strata:
            self.variables.add(f"strata({', '.join(map(str, formula.strata))})")
        self.outcomes = regression.levels if regression.family == "categorical" else ()

    def parameter(self, label: str) -> ParameterDescription:
        if label in FAMILIES[self.regression.family].further:
            return ParameterDescription(role="constant", part=label)
        if coefficient := self._coefficient(label.strip("`")):
            return coefficient
        if match := _THRESHOLD.fullmatch(label):
            return ParameterDescription(role="threshold", outcome_levels=match.groups())
        if (match := _SPREAD.fullmatch(label)) is None:
            return ParameterDescription(role="constant")
        if match[3] == "sigma":
            return ParameterDescription(role="spread", term=self._varying(match[1]), grouping=match[2])
        term, _, other = match[1].partition(",")
        correlation = ParameterDescription(role="correlation", grouping=match[2], is_partial=bool(match[4]))
        return updated(correlation, term=self._varying(term), other_term=self._varying(other))

    def _varying(self, text: str) -> Term:
        return () if text == "1" else next(self._terms(text), (Component(variable=text),))

    def _coefficient(self, label: str) -> ParameterDescription | None:
        regression = self.regression
        for owner in (*self.outcomes, "", *regression.meanings):
            prefix = f"{owner}_" if owner else ""
            text = label.removeprefix(prefix)
            term = () if text == "Intercept" else next(self._terms(text), None)
            if not label.startswith(prefix) or term is None:
                continue
            if owner in regression.meanings:
                scale = further_scale(regression.family, owner)
                return ParameterDescription(role="coefficient", term=term, part=owner, scale=scale)
            scale, levels = regression.described_outcome.link_scale, (owner,) if owner else ()
            return ParameterDescription(role="coefficient", term=term, scale=scale, outcome_levels=levels)
        return None

    def _terms(self, text: str) -> Iterator[Term]:
        """Every way to read it."""
        if text in self.variables:
            yield (Component(variable=text),)
        for cut in (match.start() for match in re.finditer(r"[\[:]", text) if text[: match.start()] in self.variables):
            if text[cut] == ":":
                yield from ((Component(variable=text[:cut]), *rest) for rest in self._terms(text[cut + 1 :]))
                continue
            for end in (cut + match.start() for match in re.finditer(r"\](?=:|$)", text[cut:])):
                component = self._component(text[:cut], text[cut + 1 : end])
                yield from ((component, *rest) for rest in (self._terms(text[end + 2 :]) if text[end + 1 :] else [()]))

    def _component(self, variable: str, index: str) -> Component:
        if index.startswith("T."):
            return Component(variable=variable, level=index[2:], reference=self.regression.references.get(variable))
        if variable.startswith(("poly(", "bs(", "ns(", "rcs(")) and index.isdecimal():
            return Component(variable=variable, basis=int(index))
        return Component(variable=variable, level=index)


def _with_posterior_contrasts(model: ModelResult) -> ModelResult:
    """A contrast that is one coefficient has that one's posterior. Format 1 has a median only for a ratio."""
    if not (regression := model.regression) or not regression.predictors or not (posterior := model.posterior):
        return model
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
        name: extended(own, contrasts=tuple(map(completed, own.contrasts)))
        for name, own in regression.predictors.items()
    }
    return extended(model, regression=updated(regression, predictors=predictors))
