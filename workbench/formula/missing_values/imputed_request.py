"""Read the terms of --auxiliary, and refuse by name what cannot rightly go with --impute or --imputed."""

from collections.abc import Sequence

from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.formula.language.terms import Formula, columns_named, read_formula
from workbench.formula.language.usage import columns_of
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
    if auxiliary.further or auxiliary.strata:
        raise InputError("--auxiliary takes terms and random effects. Write factor() in place of strata(), and no ;.")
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
