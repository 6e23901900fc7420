"""Whether a family can take all that a formula and its options ask of it."""

from dataclasses import replace

import numpy as np

from workbench.common.errors import InputError, suggestion
from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.regression import Regression
from workbench.size_limits import MAX_CONDITIONAL_LOGIT_STEPS, MAX_PARTIAL_DESIGN_CELLS

_NO_RANDOM_EFFECTS = {
    Kind.COX: "Use --family weibull or another parametric one, or put the group in strata() or --cluster.",
    Kind.MATCHED: "The sets already allow for whatever their rows share. Take it out, or use --cluster.",
    Kind.LABELS: "Use --cluster or, if the levels have an order, --family cumulative.",
}


def as_fitted(formula: Formula, name: str, notes: list[str]) -> Formula:
    """The formula as that family takes it."""
    family = FAMILIES[name]
    for part in formula.parts.keys() - {"", *family.further}:
        has = f"It has {listing(family.further)}." if family.further else "It has only the one that the first gives."
        raise InputError(
            f"The {name} family has no parameter {part} to take a formula.{suggestion(part, family.further)} {has}"
        )
    if formula.random and family.kind in _NO_RANDOM_EFFECTS:
        raise InputError(f"The {name} family takes no random effect. {_NO_RANDOM_EFFECTS[family.kind]}")
    if formula.offsets and family.kind is Kind.LABELS:
        raise InputError("The categorical family takes no offset. Make it a predictor.")
    if formula.is_timed and len(times := surv_arguments(formula.outcome).times) == 1:
        for column in (name for node in formula.predictors for name in node.columns if [name] == times[0].columns):
            raise InputError(
                f"{column} is the outcome, so it cannot predict itself. For an effect that changes with time, split "
                "the follow-up into periods, and write Surv(start, stop, event) ~ x:factor(period)."
            )
    if not formula.strata or family.kind in (Kind.COX, Kind.MATCHED):
        return formula
    strata = Node("call", "strata", formula.strata)
    if formula.is_timed and not family.further:
        raise InputError(f"The {name} family has no shape to differ by {strata}. Use weibull, or make it a predictor.")
    if not formula.is_timed or formula.further:
        raise InputError(
            f"{strata} is for a time to an event with a shape that is otherwise constant, or for matched yes/no "
            f"outcomes, one to a row. Here make it a predictor, or a random effect as in (1 | {formula.strata[0]})."
        )
    (shape,) = family.further
    notes.append(f"With --family {name}, {strata} gives each stratum its own {shape}, as in survreg.")
    own = Formula(f"{shape} ~ {strata}", Node("column", shape), ((), (strata,)), (), (), ())
    return replace(formula, strata=(), further=(own,))


def check_regression(regression: Regression) -> None:
    family, question, text = FAMILIES[regression.family], regression.question, regression.formula.text
    for grouping in regression.groupings if family.is_binary else ():
        if "Intercept" in grouping.effects.labels and np.bincount(grouping.factor.codes, regression.sizes).max() <= 1:
            raise InputError(
                f"Each {grouping.name} has a single yes/no outcome, which cannot show how much they differ. "
                "Take that random effect out."
            )
    if (
        question.case_control
        and family.kind is not Kind.MATCHED
        and not (family.is_binary and regression.link == "logit")
    ):
        raise InputError(
            f"--case-control needs a logit, since only an odds ratio is the same in such a sample as in the "
            f"population. “{text}” is {regression.family}, with the {regression.link} link."
        )
    if follow_up := regression.follow_up:
        if not follow_up.events:
            raise InputError(f"No row of “{text}” has an event, so there is nothing to fit. Check how it is coded.")
        if question.effects and question.time is None:
            raise InputError(
                "For a time to an event, --effect compares the risks by some time. Add one, as --time 365."
            )
    cells = regression.design.length * len(regression.coefficients)
    if family.kind in (Kind.COX, Kind.MATCHED) and cells > MAX_PARTIAL_DESIGN_CELLS:
        raise InputError(
            f"The design would have {cells:,} cells, and the limit is {MAX_PARTIAL_DESIGN_CELLS:,}. "
            "Put a factor of many levels in "
            "strata()."
        )
    if family.kind is Kind.MATCHED and (strata := regression.strata):
        repeats = np.ones(regression.design.length) if regression.weights_count_sets else regression.sizes
        sizes, cases = (np.bincount(strata.codes, repeats * own) for own in (1, regression.response.values))
        if not ((cases > 0) & (cases < sizes)).any():
            raise InputError(f"No set of “{text}” has both a case and a control. Check the column in strata().")
        if sizes @ cases * (1 + len(regression.coefficients)) ** 2 > MAX_CONDITIONAL_LOGIT_STEPS:
            raise InputError(
                f"The sets of “{text}” are too large for an exact conditional likelihood: one has {cases.max():,.0f} "
                "cases. Sets so large need none. Write factor() in place of strata()."
            )
