"""Read the terms of --propensity, and refuse by name what cannot rightly be done under either kind of weights."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.common.errors import InputError
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, read_formula
from workbench.formula.learning.model_frame import ModelFrame
from workbench.formula.question import Question
from workbench.options import Request


def weighting_flag(asked: Request | Question) -> str | None:
    """Return the option that weights the rows, as a message names it, or None if none does."""
    if asked.sampling_weights is not None:
        return "--sampling-weights"
    if asked.sampling_strata is not None:
        return "--sampling-strata"
    return None if asked.propensity is None else "--propensity"


def check_weighted_request(request: Request) -> None:
    """Refuse the options that cannot go with a survey's design or with propensity weights."""
    flag = weighting_flag(request)
    if flag is None:
        return
    if request.propensity is not None and flag != "--propensity":
        raise InputError(
            f"--propensity cannot go with {flag}. In a survey, put the confounders in the formula: --effect then "
            "averages over the population."
        )
    if request.weights is not None:
        raise InputError(
            f"--weights cannot go with {flag}, which needs a row for each observation. --weights is for rows that "
            "occur several times: repeat such rows, or leave it out."
        )
    if request.se is not None:
        raise InputError(f"--se cannot go with {flag}. A study's weight follows from its standard error.")
    if request.case_control and flag == "--propensity":
        raise InputError(
            "--case-control cannot go with --propensity, since a sample by outcome distorts the chance of exposure. "
            "Put the confounders in the formula instead."
        )
    if request.case_control:
        raise InputError(
            f"--case-control cannot go with {flag}. Weights that undo the sampling of cases and controls give the "
            "population's risks, so with those leave --case-control out."
        )


def read_propensity(
    text: str, effects: Sequence[str], formulas: Sequence[Formula], dot_columns: Sequence[str]
) -> Formula:
    """Return the formula of the exposure, which is the one column among `effects`."""
    if len(effects) != 1:
        raise InputError(
            "--propensity needs one --effect, the column whose groups it balances, as in --effect treated "
            f'--propensity "age + sex". There are {len(effects)}.'
        )
    (exposure,) = effects
    if "~" in text:
        raise InputError(f'--propensity takes only the terms that predict {exposure}, with no ~, as in "age + sex".')
    outcomes = {name for formula in formulas for name in formula.outcome.columns}
    try:
        formula = read_formula(f"`{exposure}` ~ {text}", [name for name in dot_columns if name not in outcomes])
    except InputError as error:
        raise InputError(f"--propensity: {error}") from None
    if formula.random or formula.strata or formula.offsets or formula.further:
        raise InputError(
            "--propensity takes plain terms, with no random effect, strata(), offset() or second formula. For a "
            "column of groups, write factor()."
        )
    columns = [name for node in formula.predictors for name in node.columns]
    if not columns:
        raise InputError(f'--propensity needs a column that predicts {exposure}, as in "age + sex".')
    for name in columns:
        if name == exposure or name in outcomes:
            role = "the exposure itself" if name == exposure else "part of the outcome"
            raise InputError(f"--propensity has {name}, which is {role}. Give it only what came before the exposure.")
    return replace(formula, outcome=Node("column", exposure))


def check_weighted_frame(frame: ModelFrame, question: Question) -> None:
    """Refuse a model whose rows cannot each be given a weight."""
    flag, text = weighting_flag(question), frame.formula.text
    if flag is None:
        return
    if frame.groupings:
        raise InputError(
            f"Random effects cannot go with {flag}, since the groups would need weights of their own. Take them out "
            f"of “{text}”, and name the groups with --cluster."
        )
    if frame.kind.strata_are_matched_sets:
        raise InputError(
            f"Matched sets cannot go with {flag}, since a conditional likelihood has no term for each row. Take "
            f"strata() out of “{text}”, or leave {flag} out."
        )
    if question.propensity is None:
        return
    if frame.response.trials is not None:
        raise InputError(f"--propensity needs a row for each person, and {frame.formula.outcome} counts several.")
    if frame.follow_up and frame.follow_up.has_late_entry and not question.has_one_row_each:
        raise InputError(
            "--propensity needs a row for each person, and those of Surv(start, stop, event) may be pieces of one "
            "person's follow-up. If each row is a person, show that by naming their ID with --cluster."
        )
