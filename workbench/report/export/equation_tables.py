"""This module sets out a model's full equation and its baseline survival, so that a reader can make its predictions."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.family import Family
from workbench.formula.language.syntax import unwrapped
from workbench.report.export.blocks import Table
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.report.names.numbers import ABSENT
from workbench.report.names.quantity_names import event_words, short_name
from workbench.report.tables.text_table import Cells, TextTable
from workbench.results.records.descriptions import MEASURES
from workbench.results.records.fitted_equations import BaselineSurvival, FittedEquation, LinearEquation, Multiplier
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult

_DIGITS = 7
_MOST_NAMED = 200
_EXPONENTS = {1: "", 2: "²", 3: "³"}
_INVERSE_LINKS = {
    "identity": "{}",
    "log": "exp({})",
    "logit": "1 / (1 + exp(−{}))",
    "probit": "Φ({})",
    "cloglog": "1 − exp(−exp({}))",
}


def equation_tables(model: ModelResult, equation: FittedEquation, of_model: str) -> Iterator[Table]:
    """Yield the table of coefficients and, for a Cox model, that of its baseline. `of_model` ends their captions."""
    regression = model.regression
    assert regression
    rows = [row for linear in equation.predictors for row in _rows(regression, equation, linear)]
    rows += _other_parameters(model, regression)
    notes = [*_how_to_predict(regression, equation), *_how_to_read(regression, equation)]
    yield Table(f"The full equation{of_model}", TextTable(["Term", "Coefficient"], rows, notes=(" ".join(notes),)))
    if equation.baseline:
        yield Table(f"The baseline survival, S₀(t){of_model}", _baseline_table(regression, equation.baseline))


def _number(value: float | None, digits: int = _DIGITS) -> str:
    return ABSENT if value is None else f"{value:.{digits}g}".replace("-", "−")


def _name_of(linear: LinearEquation) -> str:
    owner = linear.outcome_level or linear.part
    return f"LP[{owner}]" if owner else "LP"


def _rows(regression: RegressionResult, equation: FittedEquation, linear: LinearEquation) -> Iterator[Cells]:
    words = formula_words(regression)
    if len(equation.predictors) > 1:
        yield [_name_of(linear)]
    constant = "Intercept" if FAMILIES[regression.family].has_intercept or linear.part else "Constant"
    for term in linear.terms:
        is_product = len(term.multipliers) > 1
        factors = (_multiplier_words(words, item, equation.digits, is_product) for item in term.multipliers)
        name = " × ".join(factors) or constant
        yield [name, _number(term.coefficient, equation.digits)]
    formula = words.formula.parts.get(linear.part)
    for offset in formula.offsets if formula else ():
        yield [words.of(offset), "1"]


def _multiplier_words(words: FormulaWords, item: Multiplier, digits: int, is_in_product: bool) -> str:
    if item.level is not None:
        return "[{} is {}]".format(*words.level(item.variable, item.level))
    name = words.variable(item.variable)
    node = unwrapped(words.node(item.variable), ("I", "as.numeric"))
    # Without brackets, "log dose × age" could be the log of the product.
    is_plain_call = node.kind == "call" and item.power == 1 and not item.origin and not is_in_product
    if node.kind != "column" and not is_plain_call:
        name = f"({name})"
    exponent = _EXPONENTS.get(item.power, f"^{item.power}")
    shifted = f"{name} {'+' if item.origin < 0 else '−'} {_number(abs(item.origin), digits)}"
    if item.is_truncated and not item.power:
        return f"[{name} is at least {_number(item.origin, digits)}]"
    if item.is_truncated:
        return f"max({shifted}, 0){exponent}"
    return f"({shifted}){exponent}" if item.origin else name + exponent


def _other_parameters(model: ModelResult, regression: RegressionResult) -> list[Cells]:
    labels = [label for label, parameter in regression.parameters.items() if parameter.role != "coefficient"]
    rows = [[short_name(model, label), _number(model.mle.parameters[label].estimate)] for label in labels]
    return [["Other parameters, which are no part of the sum"], *rows] if rows else []


def _how_to_predict(regression: RegressionResult, equation: FittedEquation) -> Iterator[str]:
    family = FAMILIES[regression.family]
    method = "pooled" if regression.imputed else "maximum likelihood"
    yield f"The linear predictor, LP, is the sum of each term times its {method} coefficient."
    for linear in equation.predictors:
        if linear.part:
            link = family.further[linear.part].links[0]
            yield f"The parameter {linear.part} is {_INVERSE_LINKS[link].format(_name_of(linear))}."
    yield _prediction(regression, family, equation)
    links = {regression.link, family.law}
    if "probit" in links:
        yield "Φ is the standard normal distribution function."
    if regression.has_groups:
        yield "That is for a group whose random effects are 0."
        if regression.link != "identity":
            yield "It is not the average over groups."


def _prediction(regression: RegressionResult, family: Family, equation: FittedEquation) -> str:
    """Return the sentence that takes the linear predictor to a risk or a mean."""
    words = formula_words(regression)
    inverse = _INVERSE_LINKS[regression.link]
    event = event_words(regression) or words.outcome
    if equation.baseline:
        return f"The risk of {event} by time t is 1 − S₀(t)^exp(LP), with S₀(t) from the next table."
    if family.is_timed:
        risk = _INVERSE_LINKS[family.law].format("z")
        unit = f", with t in {words.time_unit}" if words.time_unit else ""
        is_a_bare_time = not words.formula.outcome.is_call("Surv")
        subject = f"chance that {words.outcome} is at most t" if is_a_bare_time else f"risk of {event} by time t"
        return f"The {subject} is {risk}, where z = {_standardised_time(family)}{unit}."
    if family.kind.has_reference_level:
        return (
            "The chance of an outcome is exp(LP[that outcome]), divided by the sum of the same over all the outcomes. "
            f"LP is 0 for {regression.levels[0]}."
        )
    if regression.levels:
        order = listing(regression.levels, _MOST_NAMED)
        return (
            f"In the order {order}, the chance of an outcome below a threshold is {inverse.format('(threshold − LP)')}."
        )
    mean = inverse.format("LP")
    if not family.is_proportional:
        mean = f"psi × {mean} / (1 − P₀), where P₀ is the chance of 0 for a count whose mean is {mean}"
    elif family.further_in_mean:
        mean = f"psi × {mean}"
    is_risk = MEASURES[regression.described_outcome.scale].mean == "risk"
    return f"The risk of {event} is {mean}." if is_risk else f"The mean of {words.outcome} is {mean}."


def _standardised_time(family: Family) -> str:
    if not family.further:
        return "log t − LP"
    (name,) = family.further
    is_a_factor = family.shape(2.0) == 2.0  # a shape multiplies, and a spread divides
    return f"{name} × (log t − LP)" if is_a_factor else f"(log t − LP) / {name}"


def _how_to_read(regression: RegressionResult, equation: FittedEquation) -> Iterator[str]:
    words = formula_words(regression)
    multipliers = [item for linear in equation.predictors for term in linear.terms for item in term.multipliers]
    if any(item.level is not None or not item.power for item in multipliers):
        yield "A statement in square brackets is 1 where it is true, and otherwise 0."
    for label, (centre, divisor) in equation.scalings.items():
        subject = words.of(words.node(label).args[0])
        yield (
            f"The {words.variable(label)} is {subject} less {_number(centre, equation.digits)}, divided by "
            f"{_number(divisor, equation.digits)}."
        )
    if any(node.is_call("log") for variable in words.formula.predictors for node in variable.walk()):
        yield "A log with no base is the natural logarithm."


def _baseline_table(regression: RegressionResult, baseline: BaselineSurvival) -> TextTable:
    words = formula_words(regression)
    strata = listing(map(words.of, words.formula.strata))
    rows: list[Cells] = []
    for stratum, survival in baseline.by_stratum.items():
        if stratum:
            rows.append([f"{strata}: {stratum}"])
        rows += [[f"{time:g}", _number(value)] for time, value in zip(baseline.times, survival, strict=True)]
    pattern = listing((f"{words.variable(name)} is {value}" for name, value in baseline.pattern.items()), _MOST_NAMED)
    offset = ", with an offset of 0" if words.formula.offsets else ""
    note = (
        f"S₀(t) is the chance of no event by time t where LP is 0, as it is where {pattern}{offset}. It is from "
        "Breslow's estimate of the cumulative hazard, with Efron's method for ties."
    )
    if any(value is None for survival in baseline.by_stratum.values() for value in survival):
        note += " There is none before the first event, or after the last follow-up."
    return TextTable([f"t, in {words.time_unit}" if words.time_unit else "t", "S₀(t)"], rows, notes=(note,))
