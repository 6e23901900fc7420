"""Whether a few outlying rows decide a result.

`inference.checks.outlying_rows` finds such rows and refits without them. This module judges whether that refit differs
enough to report, and names the rows as the user knows them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.clusters import rows_holding
from workbench.fitting.fit import Fit
from workbench.formula.builder import declare
from workbench.formula.language.usage import usages_of
from workbench.formula.regression import Regression
from workbench.inference.checks.outlying_rows import without_gross_rows
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.likelihood.model import Transform
from workbench.results.records.check_results import Influence, Shift

_MOST_NAMED = 50  # rows
_LARGE_SHIFT = 3.0  # standard errors
_LARGE_SHIFT_ACROSS_ZERO = 1.5  # where it also changes whether the interval holds zero


class _Change(NamedTuple):
    """One estimate, with all the rows and without the outlying ones."""

    full: PointEstimate
    without: PointEstimate

    @property
    def shift(self) -> float:
        """Return how far the estimate moves, in standard errors."""
        return abs(self.full.value - self.without.value) / self.without.se

    def alters_conclusion(self, z: float) -> bool:
        """Return whether just one of the two intervals holds zero, and not by a mere slip across the line."""
        full, without = self
        if (abs(full.value) > z * full.se) == (abs(without.value) > z * without.se):
            return False
        has_similar_precision = 0.5 < full.se / without.se < 2
        return self.shift >= _LARGE_SHIFT_ACROSS_ZERO or not has_similar_precision


def influence_of(whole: Fit) -> Influence | None:
    """Return the few outlying rows that decide an estimate, with the estimates without them. None if there are none.

    After imputation they are sought in one table, and the estimates without them are pooled over all.
    """
    fit = whole.representative
    if fit.mle.maximum is None or fit.model.weighting:  # the search judges shifts by the model's own errors
        return None
    outlying = without_gross_rows(fit.mle.maximum, fit.options.seed)
    if not outlying:
        return None
    rows, refit = outlying
    refitted = {
        estimate.label: estimate for variable in refit.model.parameters for estimate in estimates_of(variable, refit)
    }
    z = critical_z(fit.options.level)
    in_curves = _coefficients_of_curves(fit.regression) if fit.regression else set()
    changes = []
    for estimate in _estimates_of_interest(fit):
        change = _Change(estimate, refitted[estimate.label])
        if estimate.state is not State.REGULAR or change.without.state is not State.REGULAR:
            continue
        if change.shift >= _LARGE_SHIFT or (estimate.label not in in_curves and change.alters_conclusion(z)):
            changes.append(change)
    if not changes:
        return None
    changes.sort(key=lambda change: -change.shift)
    shifts = {without.label: Shift(estimate=without.value, se=without.se) for _, without in changes}
    if fit is not whole:
        shifts = _pooled_without(whole, rows, list(shifts))
    if not shifts:
        return None
    names = tuple(_row_name(fit, int(row)) for row in rows[:_MOST_NAMED])
    return Influence(rows=names, count=len(rows), without=shifts)


def _pooled_without(pooled: Fit, rows: Array, labels: list[str]) -> dict[str, Shift]:
    """Return these parameters' pooled estimates, as far as they have any, once those rows are out of every table."""
    regression = pooled.regression
    assert regression
    kept = regression.of_rows(np.setdiff1d(np.arange(regression.design.length), rows))
    kept = replace(kept, question=replace(kept.question, effects={}, by=()))
    options = replace(pooled.options, sample=False, profile=False, derive=())
    estimates = pooled.alike(declare(pooled.name, kept), options, None).mle.record.parameters
    shifts = {}
    for label in labels:
        estimate = estimates.get(label)
        if estimate and estimate.estimate is not None and estimate.se is not None:
            shifts[label] = Shift(estimate=estimate.estimate, se=estimate.se)
    return shifts


def _row_name(fit: Fit, row: int) -> str:
    """Name a row of the likelihood as the spreadsheet counts it, wherever it can be traced there."""
    if fit.regression:
        return fit.regression.variables.where(row)
    outcomes, terms = fit.model.outcomes, fit.model.likelihood.terms
    ends = np.cumsum([term.length for term in terms])
    position = int(np.searchsorted(ends, row, "right"))
    row_in_term = row - (int(ends[position]) - terms[position].length)
    if position >= len(outcomes):
        return f"element {row_in_term + 1} of the Potential"
    table = fit.graph.declaration.table
    if table and table.used is not None:
        table_rows = rows_holding(outcomes[position].values, table.used)
        if table_rows is not None:
            return table.row_name(int(table_rows[row_in_term]))
    return f"value {row_in_term + 1} of {outcomes[position].name}"


def _estimates_of_interest(fit: Fit) -> list[PointEstimate]:
    """Return a regression's slopes, or another model's parameters of the mean.

    A spread moves with every outlier, so it counts only where there is nothing else.
    """
    model = fit.model
    estimates = [estimate for estimate in fit.mle.estimates if estimate.se > 0]
    if regression := fit.regression:
        labels = _slopes(regression) or regression.coefficients
        return [estimate for estimate in estimates if estimate.label in labels]
    in_mean = np.zeros(model.size, bool)
    if len(model.outcomes) == 1 and (mean := model.outcomes[0].mean) is not None:
        # A little away from the start, where a factor of zero could hide a parameter.
        in_mean = mean.evaluate(model.start + 0.1, 1).gradient[: model.size] != 0

    def is_location(estimate: PointEstimate) -> bool:
        if estimate.variable.transform is Transform.IDENTITY:
            return True
        return bool(in_mean.any() and estimate.gradient[in_mean].any())

    return list(filter(is_location, estimates)) or estimates


def _slopes(regression: Regression) -> list[str]:
    intercepts = {
        linear.start + column
        for linear in regression.linear
        for column in linear.constant[:1]
        if () in linear.formula.terms
    }
    return [label for position, label in enumerate(regression.coefficients) if position not in intercepts]


def _coefficients_of_curves(regression: Regression) -> set[str]:
    """Return those for which zero means nothing: a curve's, and those of whatever it is multiplied by."""
    curves = [usage for usage in usages_of(regression.formula).values() if usage.is_curve]
    nodes = {node for usage in curves for node in (*usage.variables, *usage.modifiers)}
    pieces = [piece for piece in regression.design.pieces if piece.term and nodes.issuperset(piece.term)]
    return {regression.coefficients[column] for column in regression.design.columns_of(pieces)}
