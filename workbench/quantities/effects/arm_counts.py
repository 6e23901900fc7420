"""Count what was observed in each arm of a subgroup, for a forest plot to set beside the effect."""

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.regression import Regression
from workbench.quantities.counts import events_of
from workbench.results.records.base import extended
from workbench.results.records.subgroup_results import ArmCounts


def arm_counts(
    regression: Regression, exposure: Exposure, level: str, by: str | None, rows: Array
) -> tuple[ArmCounts, ...]:
    """Return the counts of a subgroup's rows at a level and at the reference. An amount has no arms, so has one count.

    A row is not counted if its outcome, its arm, or its value of the column `by` was imputed.
    """
    is_observed = regression.has_observed_outcome & regression.is_observed([by] if by else [])
    rows = rows[is_observed[rows]]
    if exposure.is_amount:
        return (_counts(regression, rows),)
    rows = rows[regression.is_observed([exposure.column])[rows]]
    column = regression.variables.frame[exposure.column].iloc[rows]
    arms = {label: rows[(column == exposure.values[label]).to_numpy(bool)] for label in (level, exposure.reference)}
    return tuple(extended(_counts(regression, rows_of_arm), level=label) for label, rows_of_arm in arms.items())


def _counts(regression: Regression, rows: Array) -> ArmCounts:
    sizes = regression.sizes[rows]
    values = regression.response.values[rows]
    counts = ArmCounts(n=round(sizes.sum()))
    if (exposures := regression.exposures) is not None:
        return extended(counts, events=float(sizes @ values), person_time=float(sizes @ exposures[rows]))
    if (events := events_of(regression)) is not None:
        return extended(counts, events=float(events[rows].sum()), person_time=_time_in_pieces(regression, rows))
    has_plain_mean = not regression.response.levels and not regression.kind.has_known_errors
    if not has_plain_mean or not len(rows):
        return counts
    return extended(counts, mean=float(np.average(values, weights=regression.population_sizes[rows])))


def _time_in_pieces(regression: Regression, rows: Array) -> float | None:
    """Return the time at risk, where a row may be a piece of a person's follow-up and so cannot be counted as one."""
    follow_up = regression.follow_up
    if not follow_up or not follow_up.has_late_entry or regression.question.has_one_row_each:
        return None
    assert follow_up.start is not None
    return float(regression.sizes[rows] @ (follow_up.stop - follow_up.start)[rows])
