"""Which family an outcome gets, and the outcome as that family takes it."""

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES, MATCHED, Kind
from workbench.formula.families.response import Response, check_support, is_yes_or_no, read_event, read_response
from workbench.formula.families.times import read_times
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Factor, Variables
from workbench.size_limits import MAX_CATEGORICAL_LEVELS, MAX_ORDERED_LEVELS

MOST_LEVELS = {Kind.ORDERED: MAX_ORDERED_LEVELS, Kind.LABELS: MAX_CATEGORICAL_LEVELS}


def default_family(formula: Formula, variables: Variables) -> str:
    node = formula.outcome
    if node.kind == "call" and (named := {"cbind": "binomial", "Surv": "cox", "ordered": "cumulative"}.get(node.text)):
        return named
    if isinstance(value := variables.evaluate(node), Factor) and len(value.levels) > 2:
        return "categorical"
    response = read_response(node, variables)
    if formula.offsets:
        raise InputError(
            f"“{formula.text}” has an offset, whose meaning depends on the family, so name one. For counts or deaths "
            "over an exposure such as person-time, add --family poisson (or negativebinomial)."
        )
    return "bernoulli" if response.event or _has_two_values(response.values) else "gaussian"


def _has_two_values(values: Array) -> bool:
    return bool(values.min() < values.max() and np.isin(values, (values.min(), values.max())).all())


def outcome_for(name: str, formula: Formula, variables: Variables) -> tuple[str, Response]:
    """The family as it is fitted: binomial with one column is bernoulli, and with strata() a conditional logit."""
    node, family = formula.outcome, FAMILIES[name]
    if formula.is_timed:
        if not family.is_timed:
            choices = listing((other for other, own in FAMILIES.items() if own.is_timed), last="or")
            raise InputError(f"{node} is a time to an event, which --family {name} does not take. Use {choices}.")
        return name, read_times(node, variables, name)
    if family.kind is Kind.COX:
        raise InputError(f"The cox family needs a time and an event, as in Surv({node}, died) ~ ...")
    if (node.kind, node.text) == ("call", "cbind"):
        if name not in ("binomial", "bernoulli", "betabinomial"):
            raise InputError(
                f"{node} counts events and non-events, which --family {name} does not take. Use --family binomial."
            )
        return "binomial" if family.is_binary else name, read_response(node, variables)
    if name == "betabinomial":
        raise InputError("The betabinomial family takes counts out of a total, as in cbind(deaths, survivors) ~ ...")
    if family.kind in MOST_LEVELS:
        return name, _levels(node, variables, family.kind)
    if family.is_binary or family.kind is Kind.MATCHED:
        return MATCHED if formula.strata else "bernoulli", read_event(node, variables)
    response = read_response(node, variables)
    check_support(str(node), response.values, name, family.support, variables)
    return name, response


def _levels(node: Node, variables: Variables, kind: Kind) -> Response:
    factor = variables.labels(node)
    if not 1 < len(factor.levels) <= MOST_LEVELS[kind]:
        advice = "Merge some, or fit it as numbers." if factor.levels[1:] else "There is nothing to explain."
        raise InputError(
            f"The outcome {node} has {len(factor.levels):,} different values, and this family takes 2 to "
            f"{MOST_LEVELS[kind]}. {advice}"
        )
    if kind is Kind.ORDERED and not _has_an_order(node, variables) and not is_yes_or_no(factor):
        column, listed = listing(node.columns[:1]), ", ".join(f'"{level}"' for level in factor.levels)
        raise InputError(
            f"{column} holds labels, and the alphabet need not be their order. State it, from the lowest: "
            f"ordered({column}, levels = c({listed})) ~ ... If they have none, use --family categorical."
        )
    return Response(listing(node.columns) or node.label, factor.codes * 1.0, levels=tuple(factor.levels))


def _has_an_order(node: Node, variables: Variables) -> bool:
    if node.kind == "call" and node.text != "relevel" and node.args[1:]:
        return True
    kinds = (variables.frame[name] for name in node.columns)
    return all(pd.api.types.is_numeric_dtype(column) or _was_put_in_order(column) for column in kinds)


def _was_put_in_order(column: pd.Series) -> bool:
    """By its codes or its maker. pandas gives any labels the alphabet's order, unasked."""
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(
        column.cat.ordered or not column.cat.categories.is_monotonic_increasing
    )
