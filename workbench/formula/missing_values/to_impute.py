"""Choose what --impute completes, and refuse what it cannot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.common.errors import InputError
from workbench.formula.chosen_rows import ChosenRows
from workbench.formula.design.column_types import Use, columns_used, uses_in_fit
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Variables
from workbench.formula.missing_values.imputation_model import imputation_model
from workbench.formula.missing_values.trial_rows import MOST_REDRAWS, rows_to_blame
from workbench.formula.question import Question
from workbench.formula.regression import Regression
from workbench.likelihood.sampling_units import Clusters
from workbench.size_limits import MAX_IMPUTED_LEVELS


@dataclass(frozen=True, eq=False)
class ToImpute:
    """A table with gaps, and the model under which they are to be filled.

    Attributes
    ----------
    count
        How many completed tables are wanted.
    observed
        The rows that are fitted, as they were read.
    incomplete
        Its columns that are to be imputed.
    labels
        Those that hold labels, or codes that are used as labels.
    auxiliary
        Those that only help to impute.
    model
        The imputation model, on a table whose gaps are filled by `with_stand_ins`.
    clusters, has_frailties
        Those of --cluster, and whether they have frailties beside that model.
    """

    count: int
    observed: pd.DataFrame
    incomplete: tuple[str, ...]
    labels: frozenset[str]
    auxiliary: tuple[str, ...]
    model: Regression
    clusters: Clusters | None
    has_frailties: bool


def to_impute(
    count: int, rows: ChosenRows, gaps: list[str], formulas: Sequence[Formula], regressions: Sequence[Regression]
) -> ToImpute:
    """Return the task of filling these columns' gaps. `formulas` are the regressions', and any of auxiliary terms."""
    observed = rows.to_fit.variables.frame
    analysed = uses_in_fit(rows.needs.formulas, None) + regressions[0].question.uses
    auxiliary = tuple(name for name in observed if name not in columns_used(analysed))
    labels = _label_columns(observed, rows.needs.uses)
    return ToImpute(count, observed, tuple(gaps), labels, auxiliary, *imputation_model(formulas, regressions))


def imputable_columns(formulas: Sequence[Formula], question: Question) -> list[str]:
    """Return the predictors and subgroups that may be imputed. An outcome, an offset and a row's groups may not."""
    parts = [part for formula in formulas for part in formula.parts.values()]
    fixed = [*(formula.outcome for formula in formulas), *(node for part in parts for node in part.offsets)]
    fixed += [node for formula in formulas for node in formula.groups]
    needed = {*columns_of(tuple(fixed)), *columns_used(question.design_uses)}
    if question.propensity:
        formulas = [*formulas, question.propensity]
    predictors = columns_of(tuple(node for formula in formulas for node in formula.predictors))
    return [name for name in dict.fromkeys([*predictors, *question.by]) if name not in needed]


def _label_columns(frame: pd.DataFrame, uses: Sequence[Use]) -> frozenset[str]:
    """Return the columns of labels, and of numbers that are used only as labels."""
    as_amounts = {use.column for use in uses if use.role in ("plain", "amount", "as.numeric")}
    numbers = {name for name in frame.select_dtypes("number") if name in as_amounts}
    return frozenset(frame.columns) - numbers


def gaps_in(rows: ChosenRows, imputable: Sequence[str]) -> list[str]:
    """Return those of the columns that have gaps, and refuse one whose observed values cannot show how to fill them."""
    observed = rows.to_fit.variables.frame
    labels = _label_columns(observed, rows.needs.uses)
    incomplete = [name for name in imputable if observed[name].hasnans]
    for name in incomplete:
        distinct = observed[name].nunique()
        if distinct == 0:
            raise InputError(f"{name} has no value in any row that is used, so it cannot be imputed. Leave it out.")
        if distinct == 1:
            raise InputError(
                f"{name} is {observed[name].dropna().iloc[0]} wherever it has a value, so nothing shows what else it "
                "could be. If an empty cell means no or none, fill those in. Otherwise leave it out."
            )
        if name in labels and distinct > MAX_IMPUTED_LEVELS:
            raise InputError(
                f"{name} has missing values and {distinct:,} levels, and the limit for imputing is "
                f"{MAX_IMPUTED_LEVELS}. Merge its levels, or make it a random effect, whose gaps are left out."
            )
    return incomplete


def with_stand_ins(rows: Variables, incomplete: Sequence[str], formulas: Sequence[Formula]) -> Variables:
    """Return the rows with each gap filled by an observed value, so that a design can be learnt from them.

    The stand-ins are evenly spaced among the ordered values, so knots, centres and quartiles are those observed.
    """
    if not incomplete:
        return rows
    rng = np.random.default_rng(0)
    is_missing = rows.frame[list(incomplete)].isna().to_numpy()
    sources = np.repeat(np.arange(len(is_missing))[:, None], len(incomplete), axis=1)
    for j, name in enumerate(incomplete):
        in_order = rows.frame[name].reset_index(drop=True).dropna().sort_values(kind="stable").index.to_numpy()
        gaps = is_missing[:, j].sum()
        sources[is_missing[:, j], j] = rng.permutation(
            in_order[((np.arange(gaps) + 0.5) / gaps * len(in_order)).astype(int)]
        )

    variables = [node for formula in formulas for node in formula.predictors]
    for _ in range(MOST_REDRAWS):
        frame = rows.frame.copy(deep=False)
        for j, name in enumerate(incomplete):
            frame[name] = frame[name].array.take(sources[:, j])
        blamed = rows_to_blame(frame, rows.memory, variables)
        is_redrawn = is_missing & np.column_stack([blamed[name] for name in incomplete])
        if not is_redrawn.any():
            return Variables(frame, rows.memory, rows.where, learning=True)
        for j in range(len(incomplete)):
            sources[is_redrawn[:, j], j] = rng.choice(np.flatnonzero(~is_missing[:, j]), is_redrawn[:, j].sum())

    row, column = np.argwhere(is_redrawn)[0]
    raise InputError(
        f"{incomplete[column]} is missing in {rows.where(row)}, and none of its observed values would give "
        "the formula a value there. Check that row's other values."
    )
