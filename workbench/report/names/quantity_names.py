"""This module names a model's parameters, quantities and events, from their saved descriptions."""

import re
from collections.abc import Mapping

from workbench.common.words import listing, quoted
from workbench.report.names.formula_words import formula_words
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import (
    Component,
    Event,
    LinkScale,
    ParameterDescription,
    QuantityDescription,
    Term,
)
from workbench.results.records.equations import Equation, Math
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_QUANTITIES = {"geometric_mean": "geometric mean", "odds": "odds", "restricted_mean": "restricted mean time"}


def scale_words(scale: LinkScale | None) -> str:
    """Return a scale's name, such as "log-odds", or nothing if it is the outcome's own."""
    return "" if scale in (None, "identity") else str(scale).replace("_", "-")


def event_words(regression: RegressionResult) -> str | None:
    """Return the event in words, such as "died = 1", or None if the outcome is not an event."""
    outcome = regression.described_outcome
    if outcome.event is None:
        return "the event" if outcome.scale in ("time", "probability_by_time") else None
    return _words_of_event(regression, outcome.event)


def competing_event_words(regression: RegressionResult) -> str | None:
    """Return the competing event in words, or None if the formula names none."""
    event = regression.described_outcome.competing_event
    return _words_of_event(regression, event) if event else None


def _words_of_event(regression: RegressionResult, event: Event) -> str:
    words = formula_words(regression)
    variable = words.variable(event.variable)
    # The value of a yes/no column is always its yes, which a label says by itself.
    is_enough = event.value is None or words.is_named(event.variable)
    return variable if is_enough else f"{variable} = {event.value}"


def short_name(model: ModelResult, label: str) -> str:
    """Return a parameter's or a quantity's name for a table or a figure.

    The names in a hand-written model, and those given to --derive, are the user's own and are kept.
    """
    return _name(model, label, in_prose=False)


def prose_name(model: ModelResult, label: str) -> str:
    """Return a parameter's or a quantity's name for a sentence.

    A coefficient's name says its scale, since the sentences around it quote ratios.
    """
    return _name(model, label, in_prose=True)


def _name(model: ModelResult, label: str, in_prose: bool) -> str:
    regression = model.regression
    if regression is None or label in model.asked:
        return label
    if quantity := regression.quantities.get(label):
        return _quantity_words(regression, quantity)
    parameter = regression.parameters.get(label)
    if parameter and parameter.role == "coefficient":
        return _coefficient_words(regression, parameter, in_prose)
    words = _other_words(regression, parameter) if parameter else _correlation_within_groups(regression, label)
    if words is None:
        return label
    return f"the {words}" if in_prose else words


def _owner(parameter: ParameterDescription) -> str | None:
    """Return the outcome's level or the further formula that a coefficient belongs to, if any."""
    return listing(parameter.outcome_levels) or parameter.part


def _coefficient_words(regression: RegressionResult, parameter: ParameterDescription, in_prose: bool) -> str:
    term = term_name(regression, parameter.term)
    owner = _owner(parameter)
    if not in_prose:
        name = term or "Intercept"
        return f"{owner}: {name}" if owner else name
    words = f"coefficient of {term}" if term else "intercept"
    if scale := scale_words(parameter.scale):
        words = f"{scale} {words}"
    return f"the {words} for {owner}" if owner else f"the {words}"


def term_name(regression: RegressionResult, term: Term, with_reference: bool = True) -> str:
    """Return a term's name, or nothing for an intercept. A level names its reference only outside an interaction."""
    return " × ".join(_component_words(regression, part, with_reference and len(term) == 1) for part in term)


def _component_words(regression: RegressionResult, component: Component, with_reference: bool) -> str:
    words = formula_words(regression)
    if component.basis is not None:
        return words.basis(component.variable, component.basis)
    if component.level is None:
        return words.variable(component.variable)
    level = " ".join(words.level(component.variable, component.level))
    if with_reference and component.reference is not None:
        return f"{level} against {words.level(component.variable, component.reference)[1]}"
    return level


def _other_words(regression: RegressionResult, parameter: ParameterDescription) -> str | None:
    """Return the name of a threshold, a spread or a correlation, and None for a family's own parameter."""
    if parameter.role == "threshold":
        return f"threshold between {listing(parameter.outcome_levels)}"
    if parameter.grouping is None:
        return None
    by = formula_words(regression).term(parameter.grouping)
    if parameter.role == "spread":
        return f"SD of {_varying(regression, parameter.term)} by {by}"
    effects = listing(_varying(regression, term) for term in (parameter.term, parameter.other_term))
    return f"{'partial correlation' if parameter.is_partial else 'correlation'} of {effects} by {by}"


def _varying(regression: RegressionResult, term: Term) -> str:
    return f"slopes of {term_name(regression, term)}" if term else "intercepts"


def _correlation_within_groups(regression: RegressionResult, label: str) -> str | None:
    for parameter in regression.parameters.values():
        if parameter.grouping and label == f"icc[{parameter.grouping}]":
            return f"intraclass correlation of {formula_words(regression).term(parameter.grouping)}"
    return None


def group_effect_name(model: ModelResult, variable: str) -> str:
    """Return the name of a key of `model.groups`, such as "intercepts by clinic"."""
    regression = model.regression
    spread = regression.parameters.get(f"{variable}_sigma") if regression else None
    if not regression or not spread or spread.grouping is None:
        return variable
    return f"{_varying(regression, spread.term)} by {formula_words(regression).term(spread.grouping)}"


def _quantity_words(regression: RegressionResult, quantity: QuantityDescription) -> str:
    words = formula_words(regression)
    measure = _QUANTITIES.get(quantity.scale, quantity.scale)
    where = "".join(f" where {words.variable(by)} is {level}" for by, level in quantity.subgroup.items())
    if quantity.outcome_level is not None:
        where += f" in the outcome {quantity.outcome_level}"
    if quantity.contrast == "value":
        return f"the {measure} at {words.variable(quantity.column)} {quantity.level}{where}"
    contrast = "odds ratio" if quantity.scale == "odds" else f"{quantity.contrast} of {measure}s"
    if quantity.contrast == "difference" and quantity.scale == "risk":
        contrast += " (as a share of 1)"
    return f"the {contrast} for {words.variable(quantity.column)} {quantity.level} against {quantity.reference}{where}"


def coordinate_names(model: ModelResult) -> dict[str, str]:
    """Return the names of the search's axes, which are the parameters or their unconstrained forms."""
    names = {label: short_name(model, label) for label in model.mle.parameters}
    return names | {f"{label}, unconstrained": f"{name}, unconstrained" for label, name in names.items()}


def equation_in_words(model: ModelResult, equation: Equation) -> Equation:
    """Return an equation with a formula's columns and parameters under the names that the tables give them."""
    regression = model.regression
    if regression is None:
        return equation
    coefficients = {
        f"beta_{label}": parameter
        for label, parameter in regression.parameters.items()
        if parameter.role == "coefficient"
    }

    def in_words(math: Math, multiplied_by: ParameterDescription | None = None) -> Math:
        if math.kind == "column" and multiplied_by:
            return updated(math, text=term_name(regression, multiplied_by.term, with_reference=False))
        if math.kind == "column":
            return updated(math, text=formula_words(regression).variable(math.text))
        if math.kind == "name" and math.text in coefficients:
            return updated(math, text=_coefficient_symbol(regression, coefficients[math.text]))
        if math.kind == "name" and math.text in regression.parameters:
            return updated(math, text=short_name(model, math.text))
        coefficient = coefficients.get(math.args[0].text) if math.text == "·" else None
        return extended(math, args=tuple(in_words(arg, coefficient) for arg in math.args))

    return updated(equation, left=in_words(equation.left), right=in_words(equation.right))


def _coefficient_symbol(regression: RegressionResult, parameter: ParameterDescription) -> str:
    subscript = term_name(regression, parameter.term, with_reference=False) or "Intercept"
    owner = _owner(parameter)
    return f"beta_{owner}: {subscript}" if owner else f"beta_{subscript}"


def replacing(replacements: Mapping[str, str], text: str) -> str:
    """Return a text with each whole occurrence of a key replaced. Where keys overlap, the longest is taken."""
    present = sorted((name for name in replacements if name in text), key=len, reverse=True)
    if not present:
        return text
    any_name = "|".join(map(re.escape, present))
    return re.sub(rf"(?<!\w)(?:{any_name})(?![\w\[])", lambda match: replacements[match[0]], text)


def message_in_words(model: ModelResult, message: str) -> str:
    """Return a fit's message with the parameters' keys replaced by their names.

    A key that is a plain word stays, since the sentence may be using that word for itself.
    """
    labels = (
        label for label in (*model.mle.parameters, *model.mle.derived) if label in message and not label.isalnum()
    )
    return replacing({label: prose_name(model, label) for label in labels}, message)


def scale_notes(results: Results) -> list[str]:
    """Return the footnotes that say which scale a table's coefficients are on."""
    models_by_scale: dict[str, list[str]] = {}
    for model in results.models:
        if model.regression:
            scale = scale_words(model.regression.described_outcome.link_scale)
            models_by_scale.setdefault(f"{scale} scale" if scale else "scale of the outcome", []).append(model.name)
    notes = []
    for scale, names in models_by_scale.items():
        whose = f" of {listing(map(quoted, names))}" if len(models_by_scale) > 1 else ""
        notes.append(f"The coefficients{whose} and their intervals are on the {scale}.")
    return notes
