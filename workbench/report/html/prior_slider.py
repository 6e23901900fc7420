"""The data for templates/prior.js: the parameters whose prior the reader can drag, and how each is described."""

import math
from typing import Any, NamedTuple

from workbench.common.confidence import critical_z
from workbench.common.words import listing, terminal_safe
from workbench.formula.language.syntax import Node
from workbench.report.names.formula_words import formula_words
from workbench.report.names.meta_words import MetaWords
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.results.main_models import answering_models
from workbench.results.numbering import is_numbered_name
from workbench.results.records.base import updated
from workbench.results.records.descriptions import ParameterDescription
from workbench.results.records.model_results import ModelResult
from workbench.results.records.prior_curves import LivePrior
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ModelReportData, ReportData
from workbench.results.records.run_results import Results

_SIGNS = {"lower": -1, "higher": 1}


class _Description(NamedTuple):
    """What the tool says of a parameter."""

    name: str  # in the menu
    measure: str  # on the axis
    has_null: bool  # whether zero means no effect
    is_ratio: bool = False  # whether it is shown exponentiated
    benefit: int = 0  # the sign of a value that is a benefit, if --better says


class _Refit(NamedTuple):
    """How to fit the model again with the reader's prior."""

    name: str  # of the parameter, as --prior or PyMC takes it
    first_step: str = ""  # what else must be changed


def live_prior_data(results: Results, report_data: ReportData) -> dict[str, Any] | None:
    """Return the tool's data as JSON values, with the main models' parameters first, or None if it would offer none.

    The records must be as they were saved, since the tool shows the --prior option that would refit the model.
    """
    main_names = {model.name for model in answering_models(results)}
    models = list(zip(results.models, report_data.models, strict=True))
    main = [(model, data) for model, data in models if model.name in main_names]
    others = [(model, data) for model, data in models if model.name not in main_names]
    never_zero = {column.name for column in report_data.columns if (column.least or 0) > 0 or (column.most or 0) < 0}
    parameters = []
    for model, data in (*main, *others):
        for prior in data.live_priors:
            description = _describe(model, prior, never_zero)
            if description is None:
                continue
            if len(models) > 1:
                description = description._replace(name=f"{description.name} in {model.label or model.name}")
            parameters.append(_as_json(model, data, prior, description))
    if not parameters:
        return None
    return {"level": results.level, "z": critical_z(results.level), "parameters": parameters}


def _as_json(model: ModelResult, data: ModelReportData, prior: LivePrior, description: _Description) -> dict[str, Any]:
    profile = None
    if prior.likelihood is None and prior.less is None:
        profile = next((curves.profile for curves in data.curves if curves.label == prior.label), None)
    refit = _refit(model.regression, prior)
    return prior.model_dump(mode="json", exclude={"less"}) | {
        "label": terminal_safe(refit.name),
        "firstStep": terminal_safe(refit.first_step),
        "name": terminal_safe(description.name),
        "measure": terminal_safe(description.measure),
        "isRatio": description.is_ratio,
        "hasNull": description.has_null,
        "isFormula": model.regression is not None,
        "benefit": description.benefit,
        "profile": profile.model_dump(mode="json") if profile else None,
    }


def _refit(regression: RegressionResult | None, prior: LivePrior) -> _Refit:
    """Return how to refit. A difference between two levels is a coefficient only once one of them is the reference."""
    if regression and is_numbered_name(prior.label):
        return _Refit(prior.label, "in place of the number after #, write its label from the run's private.json")
    if regression is None or prior.less is None:
        return _Refit(prior.label)
    (component,) = regression.parameters[prior.label].term
    variable = formula_words(regression).node(component.variable)
    relevelled = Node("call", "relevel", (variable, Node("text", regression.effect_references[component.variable])))
    owner = prior.label.removesuffix(f"{component.variable}[T.{component.level}]")
    return _Refit(f"{owner}{relevelled}[T.{component.level}]", f"write {relevelled} for {variable} in the formula")


def _describe(model: ModelResult, prior: LivePrior, never_zero: set[str]) -> _Description | None:
    """Return a parameter's description, or None if the tool should not offer it.

    In `arm * age`, the coefficient of arm is its effect at an age of 0. Where the ages do not reach 0, that is an
    extrapolation, about which nobody has a prior opinion. `never_zero` has the columns whose ranges leave out 0.
    """
    regression = model.regression
    is_unbounded = prior.scale == "identity"
    if regression is None:
        return _Description(prior.label, prior.label, has_null=is_unbounded)
    parameter = regression.parameters[prior.label]
    name = short_name(model, prior.label)
    if parameter.role != "coefficient":
        return _Description(name, name, has_null=False)

    meta = MetaWords.of(model)
    if meta and meta.record.is_pooled and not parameter.part:
        return _pooled_effect(meta, is_unbounded)

    conditions = _conditions(regression, parameter)
    if any(level is None and variable in never_zero for variable, level in conditions.items()):
        return None
    is_ratio = is_unbounded and prior.label in (regression.ratios or {})
    return _Description(
        name=_compared_name(model, regression, prior) + _where(regression, conditions),
        measure=_measure(regression, parameter, is_ratio),
        has_null=is_unbounded and bool(parameter.term),
        is_ratio=is_ratio,
        benefit=_sign_of_benefit(regression, parameter),
    )


def _pooled_effect(meta: MetaWords, is_unbounded: bool) -> _Description:
    """Return the description of a meta-analysis's intercept, which is its effect."""
    is_ratio = is_unbounded and meta.log_base is not None and math.isclose(meta.log_base, math.e)
    name = f"pooled {meta.measure if is_ratio else meta.words.outcome}"
    benefit = _SIGNS[meta.regression.better] if meta.regression.better else 0
    return _Description(name, name, has_null=is_unbounded, is_ratio=is_ratio, benefit=benefit)


def _compared_name(model: ModelResult, regression: RegressionResult, prior: LivePrior) -> str:
    """Return the name of what a coefficient compares, once it is turned to the reference that the sentences use."""
    parameter = regression.parameters[prior.label]
    if len(parameter.term) != 1 or parameter.term[0].basis is not None:
        return short_name(model, prior.label)
    (component,) = parameter.term
    if component.level is None:
        predictor = regression.predictors.get(component.variable)
        for contrast in predictor.contrasts if predictor else ():
            if contrast.coefficient == prior.label and contrast.level is not None:  # a column of 0 and 1
                return f"{short_name(model, prior.label)} {contrast.level} against {contrast.reference}"
        return short_name(model, prior.label) + (", per unit less" if prior.is_reversed else ", per unit")
    if prior.is_reversed:
        component = updated(component, level=component.reference, reference=component.level)
    elif prior.less:
        component = updated(component, reference=regression.effect_references[component.variable])
    turned = updated(regression, parameters={prior.label: updated(parameter, term=(component,))})
    return short_name(updated(model, regression=turned), prior.label)


def _sign_of_benefit(regression: RegressionResult, parameter: ParameterDescription) -> int:
    """Return the sign of a coefficient that is a benefit, or 0 unless it is a named effect and --better says."""
    if regression.better is None or len(parameter.term) != 1 or parameter.part or parameter.outcome_levels:
        return 0
    (component,) = parameter.term
    columns = [component.variable]  # a function of a number, such as 1 / dose, may fall as the number rises
    if component.level is not None:
        columns = formula_words(regression).node(component.variable).columns
    if not any(columns == [effect.column] for effect in regression.effects):
        return 0
    rises_with_outcome = regression.described_outcome.link_scale != "log_time"  # a longer time is a lower risk
    return _SIGNS[regression.better] * (1 if rises_with_outcome else -1)


def _conditions(regression: RegressionResult, parameter: ParameterDescription) -> dict[str, str | None]:
    """Return where a coefficient is the effect: each variable that it interacts with, at its reference level.

    A number has no level, and is held at zero.
    """
    variables = {component.variable for component in parameter.term}
    conditions: dict[str, str | None] = {}
    if not variables:
        return conditions
    for other in regression.parameters.values():
        if other.role != "coefficient" or other.part != parameter.part:
            continue
        in_other = [component.variable for component in other.term]
        if variables < set(in_other):
            conditions |= {name: regression.references.get(name) for name in in_other if name not in variables}
    return conditions


def _where(regression: RegressionResult, conditions: dict[str, str | None]) -> str:
    """Return the words that follow a coefficient's name under an interaction, such as ", where sex is female"."""
    words = formula_words(regression)
    clauses = [" is ".join(words.level(variable, level or "0")) for variable, level in conditions.items()]
    return f", where {listing(clauses)}" if clauses else ""


def _measure(regression: RegressionResult, parameter: ParameterDescription, is_ratio: bool) -> str:
    if not is_ratio or not regression.ratio_name:
        return f"{scale_words(parameter.scale)} coefficient".strip()
    return f"ratio of {regression.ratio_name}s" if len(parameter.term) > 1 else regression.ratio_name
