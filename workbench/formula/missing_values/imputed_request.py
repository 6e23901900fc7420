"""Read the terms of --auxiliary, and refuse by name what cannot rightly go with --impute or --imputed."""

from collections.abc import Sequence

import pandas as pd

from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.formula.language.terms import Formula, columns_named, read_formula
from workbench.formula.language.usage import columns_of
from workbench.formula.missing_values.stacked_tables import Stack
from workbench.formula.question import Question
from workbench.formula.regression import Regression
from workbench.options import Request
from workbench.size_limits import MAX_POOLED_CELLS

_FORM_OF_AUXILIARY = '--auxiliary takes the right side of a formula, as in "sex + log(income)".'


def check_imputation_request(request: Request) -> None:
    """Refuse the options that cannot go with completed tables."""
    if request.auxiliary and not request.impute:
        raise InputError("--auxiliary adds terms that help to impute, so it needs --impute. Add --impute 40.")
    if request.impute and request.imputed:
        raise InputError("--impute draws the completed tables, and --imputed takes them from the file. Give one.")
    if request.impute and request.weights:
        raise InputError(
            "--impute cannot go with --weights, since the observations that a row stands for would all get one value. "
            "Repeat each row as often as its weight says, and leave --weights out."
        )
    if request.se and (request.impute or request.imputed):
        raise InputError(
            f"{'--impute' if request.impute else '--imputed'} cannot go with --se: the intervals of a meta-analysis "
            "are for few studies, and have no rule for pooling. Analyse the studies that have every value."
        )


def could_add_impute(request: Request, formulas: Sequence[Formula]) -> bool:
    """Return whether a request has no imputation, and nothing that would be refused beside --impute."""
    has_one_outcome = len({str(formula.outcome) for formula in formulas}) == 1
    return has_one_outcome and not (request.impute or request.imputed or request.weights or request.se)


def auxiliary_columns(text: str) -> list[str]:
    """Return the columns that the text of --auxiliary names."""
    try:
        return columns_named(_right_side(text))
    except InputError as error:
        raise InputError(f"{_FORM_OF_AUXILIARY} {error}") from None


def _right_side(text: str) -> str:
    return text.strip().removeprefix("~")


def read_auxiliary(text: str, formulas: Sequence[Formula], dot_columns: Sequence[str]) -> Formula:
    """Return the terms of --auxiliary, as a formula of the models' outcome."""
    outcome = formulas[0].outcome
    try:
        auxiliary = read_formula(f"{outcome} ~ {_right_side(text)}", dot_columns)
    except InputError as error:
        raise InputError(f"{_FORM_OF_AUXILIARY} {error}") from None
    if of_outcome := [name for name in columns_of(tuple(auxiliary.predictors)) if name in outcome.columns]:
        raise InputError(f"The outcome is always used to impute. Take {listing(of_outcome)} out of --auxiliary.")
    if auxiliary.further or auxiliary.strata or auxiliary.offsets:
        raise InputError(
            "--auxiliary takes terms and random effects, with no offset() and no semicolon. Write factor() in place of "
            "strata()."
        )
    return auxiliary


def check_one_outcome(formulas: Sequence[Formula]) -> None:
    """Refuse models of different outcomes, since the imputed values can agree with only one."""
    outcomes = dict.fromkeys(str(formula.outcome) for formula in formulas)
    if len(outcomes) > 1:
        raise InputError(
            f"--impute draws values that agree with one outcome, and these models have {listing(outcomes)}. Give each "
            "outcome a run of its own."
        )


def check_pooled_size(count: int, regressions: Sequence[Regression]) -> None:
    """Refuse more completed tables than can be held."""
    cells = count * sum(each.design.length * (1 + each.design.narrow.shape[1]) for each in regressions)
    if cells > MAX_POOLED_CELLS:
        raise InputError(
            f"The designs of {count} completed tables would have {cells:,} cells, and the limit is "
            f"{MAX_POOLED_CELLS:,}. Use fewer imputations, or fewer models."
        )


def check_auxiliary_groups(auxiliary: Formula, formulas: Sequence[Formula], frame: pd.DataFrame) -> None:
    """Refuse gaps in a grouping that only helps to impute, since they would cost the models those rows."""
    needed = columns_of(tuple(node for formula in formulas for node in formula.groups))
    for name in columns_of(tuple(auxiliary.groups)):
        if name not in needed and (gaps := int(frame[name].isna().sum())):
            raise InputError(
                f"{name} makes groups in --auxiliary, and is missing in {counted(gaps, 'row')}. Give those rows a "
                "label of their own, such as unknown, or leave it out."
            )


def check_shared_design(stack: Stack, question: Question, weights: str | None) -> None:
    """Refuse a stack whose tables differ in their weights, or in a survey's design."""
    names = [*filter(None, [weights]), *(use.column for use in question.design_uses if question.is_survey)]
    first, *others = (table.whole.frame[names].reset_index(drop=True) for table in stack.tables)
    if differing := [name for name in names if not all(first[name].equals(other[name]) for other in others)]:
        raise InputError(
            f"The tables of --imputed differ in {listing(differing)}, and they must share their weights and their "
            "sampling design. For weights from a propensity in each table, use --propensity."
        )
