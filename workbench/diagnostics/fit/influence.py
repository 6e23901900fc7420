"""Whether a few rows decide a result."""

from collections.abc import Callable

import numpy as np

from workbench.common.confidence import critical_z
from workbench.fitting.clusters import rows_holding
from workbench.fitting.declarations import study_table_of
from workbench.fitting.fit import Fit
from workbench.formula.language.usage import usages_of
from workbench.inference.checks.outlying_rows import without_gross_rows
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.likelihood.model import Transform
from workbench.results.records.run_results import Influence, Shift

_MOST_NAMED = 50
_MOVES = 3.0  # standard errors
_MOVES_ACROSS = 1.5  # where that also changes whether the interval holds zero


def influence_of(fit: Fit) -> Influence | None:
    """Return the few gross rows that decide an estimate, with the estimates without them, or None if there are none."""
    options = fit.options
    found = fit.mle.maximum and without_gross_rows(fit.mle.maximum, options.seed)
    if not found:
        return None
    (rows, refit), z = found, critical_z(options.level)
    without = {e.label: e for variable in refit.model.parameters for e in estimates_of(variable, refit)}
    pairs = [(e, without[e.label]) for e in _results(fit) if e.state is without[e.label].state is State.REGULAR]
    unsigned = _parts_of_curves(fit)
    decided = [
        (e, new) for e, new in pairs if _move(e, new) >= _MOVES or (e.label not in unsigned and _cross(e, new, z))
    ]
    decided.sort(key=lambda pair: -_move(*pair))
    if not decided:
        return None
    row_name = _row_namer(fit)
    return Influence(
        rows=tuple(row_name(int(row)) for row in rows[:_MOST_NAMED]),
        count=len(rows),
        without={e.label: Shift(estimate=e.value, se=e.se) for _, e in decided},
    )


def _row_namer(fit: Fit) -> Callable[[int], str]:
    """As the spreadsheet counts its rows, wherever the model's can be traced to them."""
    if fit.regression:
        return fit.regression.variables.where
    outcomes, terms = fit.model.outcomes, fit.model.likelihood.terms
    table = study_table_of(fit.graph.declaration)

    def named(row: int) -> str:
        ends = np.cumsum([term.length for term in terms])
        position = int(np.searchsorted(ends, row, "right"))
        row -= int(ends[position]) - terms[position].length
        if position >= len(outcomes):
            return f"element {row + 1} of the Potential"
        if table and table.used is not None:
            rows = rows_holding(outcomes[position].values, table.used)
            if rows is not None:
                return table.row_name(int(rows[row]))
        return f"value {row + 1} of {outcomes[position].name}"

    return named


def _results(fit: Fit) -> list[PointEstimate]:
    """A regression's slopes if it has any. A spread moves with every outlier, so it counts only where it is all."""
    estimates = [e for e in fit.mle.estimates if e.se > 0]
    if regression := fit.regression:
        constants = {own.start + j for own in regression.linear for j in own.constant[:1] if () in own.formula.terms}
        slopes = [
            label for j, label in enumerate(regression.coefficients) if j not in constants
        ] or regression.coefficients
        return [e for e in estimates if e.label in slopes]
    outcomes, x = fit.model.outcomes, fit.model.start + 0.1
    if not outcomes or (mean := outcomes[0].mean) is None or len(outcomes) > 1:
        return [e for e in estimates if e.variable.transform is Transform.IDENTITY] or estimates
    in_mean = mean.evaluate(x, 1).gradient[: fit.model.size] != 0
    return [
        e for e in estimates if e.variable.transform is Transform.IDENTITY or e.gradient[in_mean].any()
    ] or estimates


def _move(full: PointEstimate, without: PointEstimate) -> float:
    return abs(full.value - without.value) / without.se


def _cross(full: PointEstimate, without: PointEstimate, z: float) -> bool:
    verdict_changes = (abs(full.value) > z * full.se) != (abs(without.value) > z * without.se)
    precision_changes = not 0.5 < full.se / without.se < 2
    return verdict_changes and (_move(full, without) >= _MOVES_ACROSS or precision_changes)


def _parts_of_curves(fit: Fit) -> set[str]:
    """Coefficients for which zero means nothing: a curve's, and those of whatever it is multiplied by."""
    if not (regression := fit.regression):
        return set()
    curves = [usage for usage in usages_of(regression.formula).values() if usage.is_curve]
    nodes = {node for usage in curves for node in (*usage.variables, *usage.modifiers)}
    pieces = [piece for piece in regression.design.pieces if piece.term and nodes.issuperset(piece.term)]
    return {regression.coefficients[j] for j in regression.design.columns_of(pieces)}
