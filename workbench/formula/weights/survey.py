"""Read a survey's design from the columns of its weights, strata and sampling units.

The design is that of the whole table. A row that is excluded or incomplete keeps its unit in it, since the number of
such rows in each unit is itself a matter of chance. Only a row whose stratum or unit is unknown has no place there.
"""

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data import Table
from workbench.data.cells.column import level_name
from workbench.formula.design.column_types import read_for
from workbench.formula.design.complete_rows import sampling_weights
from workbench.formula.question import Question
from workbench.likelihood.weighting import SurveyDesign

_MOST_NAMED = 4  # strata, in a message


def survey_design(table: Table, question: Question, analysed: Array) -> SurveyDesign:
    """Return the design of a whole table, of which the rows at the positions `analysed` are fitted.

    Raises
    ------
    InputError
        If a stratum has only one sampling unit, or the analysed rows leave no degrees of freedom.
    """
    labels = [name for name in dict.fromkeys([question.sampling_strata, question.cluster]) if name is not None]
    table = read_for(table, [use for use in question.design_uses if use.column in labels])
    is_placed = table.frame[labels].notna().all(axis=1).to_numpy()
    sample = table.frame[labels][is_placed]

    strata = np.zeros(len(sample), int)
    if question.sampling_strata is not None:
        strata, _ = pd.factorize(sample[question.sampling_strata])
    units = np.arange(len(sample))
    if question.cluster is not None:  # surveys number the units afresh in each stratum
        within_strata, distinct = pd.factorize(sample[question.cluster])
        units, _ = pd.factorize(strata.astype(np.int64) * len(distinct) + within_strata)
    stratum_of_unit = np.zeros(units.max() + 1, int)
    stratum_of_unit[units] = strata
    _check_strata(sample, question, np.bincount(stratum_of_unit)[strata] == 1)

    weights = np.ones(len(is_placed))
    if question.sampling_weights is not None:
        weights = sampling_weights(table, question.sampling_weights, np.zeros(len(is_placed), bool))
    rows = np.cumsum(is_placed)[analysed] - 1
    design = SurveyDesign(weights[is_placed], rows, units, stratum_of_unit, is_clustered=question.cluster is not None)
    if design.degrees_of_freedom < 1:
        raise InputError(
            "No stratum has rows to analyse in more than one sampling unit, which leaves the design no degrees of "
            "freedom. Widen --subset, or take out the columns that lose most rows."
        )
    return design


def _check_strata(sample: pd.DataFrame, question: Question, is_alone: Array) -> None:
    """Refuse strata that have one sampling unit, whose rows are marked. A variance needs two units to compare."""
    if not is_alone.any():
        return
    name = question.sampling_strata
    if name is None:
        raise InputError(
            "The table has only one sampling unit, and a survey's standard errors come from the differences between "
            "units. Check the column of --cluster."
        )
    lone = [level_name(value) for value in sample[name][is_alone].unique()]
    unit = "row" if question.cluster is None else f"cluster of {question.cluster}"
    raise InputError(
        f"{counted(len(lone), 'stratum', 'strata')} of {name} ({listing(lone, _MOST_NAMED)}) "
        f"{'has' if len(lone) == 1 else 'have'} only one {unit}, so the variance there cannot be estimated. If rows "
        "were taken out of the file, give the whole file and choose the rows with --subset. Otherwise merge each such "
        "stratum with a similar one, or leave out --sampling-strata, which usually widens the intervals."
    )
