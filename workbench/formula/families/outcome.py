"""Fit a formula and a family to each other: choose the default family, and refuse a pair that cannot go together."""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES, MATCHED
from workbench.formula.families.family import Family
from workbench.formula.families.response import Response, read_response
from workbench.formula.families.times import interval_ends, surv_arguments
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Factor, Variables

_FAMILY_BY_FUNCTION = {"cbind": "binomial", "Surv": "cox", "ordered": "cumulative"}


def default_family(formula: Formula, variables: Variables) -> str:
    """Return the family for a formula that was given none, judged by how its outcome is written and by its values."""
    node = formula.outcome
    if node.is_call(*_FAMILY_BY_FUNCTION):
        return _FAMILY_BY_FUNCTION[node.text]
    value = variables.evaluate(node)
    if isinstance(value, Factor) and len(value.levels) > 2:
        return "categorical"
    response = read_response(node, variables)
    if formula.offsets:
        raise InputError(
            f"“{formula.text}” has an offset, whose meaning depends on the family, so name one. For counts or deaths "
            "over an exposure such as person-time, add --family poisson (or negativebinomial)."
        )
    return "bernoulli" if response.event or _has_two_values(response.values) else "gaussian"


def _has_two_values(values: Array) -> bool:
    low, high = values.min(), values.max()
    return bool(low < high and np.isin(values, (low, high)).all())


def outcome_for(name: str, formula: Formula, variables: Variables) -> tuple[str, Response]:
    """Return the name of the family that is fitted when this one is asked for, and the outcome as it takes it.

    A binomial with one column is a Bernoulli, and with strata() a conditional logit.

    Raises
    ------
    InputError
        If the family cannot take the outcome, as it is written or with the values that it has.
    """
    family = FAMILIES[name]
    _check_form_of_outcome(family, formula)
    if family.is_binary:
        family = FAMILIES[_binary_family(formula)]
    return family.name, family.kind.read(family, formula, variables)


def _binary_family(formula: Formula) -> str:
    if formula.outcome.is_call("cbind"):
        return "binomial"
    return MATCHED if formula.strata else "bernoulli"


def _check_form_of_outcome(family: Family, formula: Formula) -> None:
    """Refuse Surv() or cbind() where the family does not take it, and its absence where the family needs it."""
    node, name = formula.outcome, family.name
    if formula.is_timed:
        if not family.is_timed:
            choices = listing((other.name for other in FAMILIES.values() if other.is_timed), last="or")
            raise InputError(f"{node} is a time to an event, which --family {name} does not take. Use {choices}.")
    elif family.kind.needs_baseline_hazard:
        raise InputError(f"The {name} family needs a time and an event, as in Surv({node}, died) ~ ...")
    elif node.is_call("cbind"):
        if not family.is_out_of_trials:
            raise InputError(
                f"{node} counts events and non-events, which --family {name} does not take. Use --family binomial."
            )
    elif family.is_out_of_trials and not family.is_binary:
        raise InputError(f"The {name} family takes counts out of a total, as in cbind(deaths, survivors) ~ ...")


def as_fitted(formula: Formula, name: str, notes: list[str]) -> Formula:
    """Return the formula as the named family takes it, and append to `notes` what the user should know of that.

    Only strata() is changed: for a parametric time it becomes a formula for the shape.

    Raises
    ------
    InputError
        If the formula has a part that the family cannot take.
    """
    family = FAMILIES[name]
    _check_further_parameters(family, formula)
    family.kind.check_formula(family, formula)
    if formula.is_timed:
        _check_time_is_no_predictor(formula)
    if formula.strata and not family.kind.is_partial:
        return _with_a_shape_for_each_stratum(family, formula, notes)
    return formula


def _check_further_parameters(family: Family, formula: Formula) -> None:
    for part in formula.further:
        parameter = part.outcome.text
        if parameter not in family.further:
            has = listing(family.further) if family.further else "only the one that the first gives"
            raise InputError(
                f"The {family.name} family has no parameter {parameter} to take a formula."
                f"{suggestion(parameter, family.further)} It has {has}."
            )


def _check_time_is_no_predictor(formula: Formula) -> None:
    """Refuse the time as a predictor. With a start and a stop, the period's times may well be one."""
    times = surv_arguments(formula.outcome).times
    if len(times) > 1 and not interval_ends(formula.outcome):
        return
    columns = [time.columns[0] for time in times if len(time.columns) == 1]
    if column := next((name for name in columns if name in columns_of(tuple(formula.predictors))), None):
        raise InputError(
            f"{column} is the outcome, so it cannot predict itself. For an effect that changes with time, split "
            "the follow-up into periods, and write Surv(start, stop, event) ~ x:factor(period)."
        )


def _with_a_shape_for_each_stratum(family: Family, formula: Formula, notes: list[str]) -> Formula:
    strata = Node("call", "strata", formula.strata)
    if formula.is_timed and not family.further:
        raise InputError(
            f"The {family.name} family has no shape to differ by {strata}. Use weibull, or make it a predictor."
        )
    if not formula.is_timed or formula.further:
        raise InputError(
            f"{strata} is for a time to an event with a shape that is otherwise constant, or for matched yes/no "
            f"outcomes, one to a row. Here make it a predictor, or a random effect as in (1 | {formula.strata[0]})."
        )
    (shape,) = family.further
    notes.append(f"With --family {family.name}, {strata} gives each stratum its own {shape}, as in survreg.")
    of_shape = Formula(f"{shape} ~ {strata}", Node("column", shape), ((), (strata,)), offsets=(), random=(), dot=())
    return replace(formula, strata=(), further=(of_shape,))
