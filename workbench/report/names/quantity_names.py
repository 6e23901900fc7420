"""What a model's parameters, quantities and events are called, from their saved descriptions."""

import re
from collections.abc import Mapping

from workbench.common.words import listing, quoted
from workbench.report.names.formula_words import basis_words, formula_words
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import Component, LinkScale, ParameterDescription, QuantityDescription, Term
from workbench.results.records.equations import Equation, Math
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import ModelResult, Results

_QUANTITIES = {"geometric_mean": "geometric mean", "odds": "odds"}


def scale_words(scale: LinkScale | None) -> str:
    """Such as log-odds. Empty where the scale is the outcome's own."""
    return "" if scale in (None, "identity") else str(scale).replace("_", "-")


def event_words(regression: RegressionResult) -> str | None:
    outcome, words = regression.described_outcome, formula_words(regression)
    if outcome.event is None:
        return "the event" if outcome.scale in ("time", "probability_by_time") else None
    variable = words.variable(outcome.event.variable)
    return variable if outcome.event.value is None else f"{variable} = {outcome.event.value}"


def short_name(model: ModelResult, label: str) -> str:
    """For a table or a figure. A hand-written model's names, and those of --derive, are the user's own."""
    return _name(model, label, in_prose=False)


def prose_name(model: ModelResult, label: str) -> str:
    """For a sentence. A coefficient's says its scale, since the sentences around it quote ratios."""
    return _name(model, label, in_prose=True)


def _name(model: ModelResult, label: str, in_prose: bool) -> str:
    if (regression := model.regression) is None or label in model.asked:
        return label
    if quantity := regression.quantities.get(label):
        return _quantity_words(quantity)
    parameter = regression.parameters.get(label)
    if parameter and parameter.role == "coefficient":
        return _coefficient_words(regression, parameter, in_prose)
    words = _other_words(regression, parameter) if parameter else _correlation_within_groups(regression, label)
    if words is None:
        return label
    return f"the {words}" if in_prose else words


def _coefficient_words(regression: RegressionResult, parameter: ParameterDescription, in_prose: bool) -> str:
    term, owner = term_name(regression, parameter.term), listing(parameter.outcome_levels) or parameter.part
    if not in_prose:
        return f"{owner}: {term or 'Intercept'}" if owner else term or "Intercept"
    subject = f"coefficient of {term}" if term else "intercept"
    return " ".join(filter(None, ["the", scale_words(parameter.scale), subject, owner and f"for {owner}"]))


def term_name(regression: RegressionResult, term: Term, with_reference: bool = True) -> str:
    """Empty for an intercept. A level names its reference only where it stands alone."""
    return " × ".join(_component_words(regression, part, with_reference and len(term) == 1) for part in term)


def _component_words(regression: RegressionResult, component: Component, with_reference: bool) -> str:
    words = formula_words(regression)
    if component.basis is not None:
        return basis_words(words.node(component.variable), component.basis)
    if component.level is None:
        return words.variable(component.variable)
    level = " ".join(words.level(component.variable, component.level))
    if with_reference and component.reference is not None:
        return f"{level} against {words.level(component.variable, component.reference)[1]}"
    return level


def _other_words(regression: RegressionResult, parameter: ParameterDescription) -> str | None:
    """None for a family's own parameter, which keeps its name."""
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
    groupings = {f"icc[{own.grouping}]": own.grouping for own in regression.parameters.values() if own.grouping}
    if label not in groupings:
        return None
    return f"intraclass correlation of {formula_words(regression).term(groupings[label])}"


def group_effect_name(model: ModelResult, variable: str) -> str:
    """Of a key of `groups`."""
    regression = model.regression
    spread = regression.parameters.get(f"{variable}_sigma") if regression else None
    if not regression or not spread or spread.grouping is None:
        return variable
    return f"{_varying(regression, spread.term)} by {formula_words(regression).term(spread.grouping)}"


def _quantity_words(quantity: QuantityDescription) -> str:
    measure = _QUANTITIES.get(quantity.scale, quantity.scale)
    where = "".join(f" where {by} is {level}" for by, level in quantity.subgroup.items())
    if quantity.outcome_level is not None:
        where += f" in the outcome {quantity.outcome_level}"
    if quantity.contrast == "value":
        return f"the {measure} at {quantity.column} {quantity.level}{where}"
    contrast = "odds ratio" if quantity.scale == "odds" else f"{quantity.contrast} of {measure}s"
    if (quantity.contrast, quantity.scale) == ("difference", "risk"):
        contrast += " (as a share of 1)"
    return f"the {contrast} for {quantity.column} {quantity.level} against {quantity.reference}{where}"


def coordinate_names(model: ModelResult) -> dict[str, str]:
    """For the axes of the search, which are the parameters or their unconstrained forms."""
    names = {label: short_name(model, label) for label in model.mle.parameters}
    return names | {f"{label}, unconstrained": f"{name}, unconstrained" for label, name in names.items()}


def equation_in_words(model: ModelResult, equation: Equation) -> Equation:
    if (regression := model.regression) is None:
        return equation
    words = formula_words(regression)

    def in_words(math: Math, label: str | None = None) -> Math:
        """`label` is that of the coefficient which multiplies it."""
        if math.kind == "column" and label:
            return updated(math, text=term_name(regression, regression.parameters[label].term, with_reference=False))
        if math.kind == "column":
            return updated(math, text=words.variable(math.text))
        if math.kind == "name" and math.text in symbols:
            parameter = regression.parameters[symbols[math.text]]
            owner = listing(parameter.outcome_levels) or parameter.part
            subscript = term_name(regression, parameter.term, with_reference=False) or "Intercept"
            return updated(math, text=f"beta_{owner}: {subscript}" if owner else f"beta_{subscript}")
        if math.kind == "name" and math.text in regression.parameters:
            return updated(math, text=short_name(model, math.text))
        factor = symbols.get(math.args[0].text) if math.text == "·" else None
        return extended(math, args=tuple(in_words(arg, factor) for arg in math.args))

    symbols = {f"beta_{label}": label for label, own in regression.parameters.items() if own.role == "coefficient"}
    return updated(equation, left=in_words(equation.left), right=in_words(equation.right))


def replacing(names: Mapping[str, str], text: str) -> str:
    """With each whole occurrence of a key replaced, the longest first."""
    if not (present := sorted((name for name in names if name in text), key=len, reverse=True)):
        return text
    return re.sub(rf"(?<!\w)(?:{'|'.join(map(re.escape, present))})(?![\w\[])", lambda found: names[found[0]], text)


def message_in_words(model: ModelResult, message: str) -> str:
    """A verdict names parameters by their keys. One that is a plain word stays, since it may be the sentence's own."""
    labels = (
        label for label in (*model.mle.parameters, *model.mle.derived) if label in message and not label.isalnum()
    )
    return replacing({label: prose_name(model, label) for label in labels}, message)


def scale_notes(results: Results) -> list[str]:
    """For a table of coefficients."""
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
