"""Give a quantity that has many rows, such as a fitted mean, a Wald interval or a posterior interval in each row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.common.threads import in_parallel
from workbench.inference.mle.estimates import wald_ends
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range
from workbench.likelihood.rowwise.row_term import VALUE_ONLY, RowTerm
from workbench.likelihood.term import Term

_CELLS = 500_000  # rows × draws at a time

# Single precision
_MANY_CELLS = 20_000_000  # from which it is tried
_CHECKED_DRAWS = 16
_ROUNDING = 1e-4  # the most that is allowed, as a share of the interval. The Monte Carlo error is 100 times that


def wald_band(
    term: Term, uncertainty: Uncertainty, confidence_level: float, limits: Range | None, is_monotone: bool = True
) -> Array:
    """Return a term's values with their Wald intervals.

    The widths and the ends are the summariser's own, `half_widths` and `wald_ends`. A band stands apart from it because
    it may have a million rows, which need one sparse Jacobian and no record each, and because a saved run must give one
    without the model. A row also has what a lone quantity lacks: a linear predictor, on whose scale the normal
    approximation is best.

    Parameters
    ----------
    limits
        The range of the term's values, within which the intervals stay.
    is_monotone
        Whether a term that has just one linear predictor is monotone in it. The interval is then that of the linear
        predictor, transformed. Any other is by the delta method.

    Returns
    -------
    Array
        The values, the lower ends and the upper ends, as three rows. All are NaN where the data do not fix the value.
    """
    x = uncertainty.point
    if uncertainty.limit and isinstance(term, RowTerm):
        term = uncertainty.limit.applied_to(term, x)
    values = term.rows(x)
    if isinstance(term, RowTerm) and len(term.designs) == 1 and is_monotone:
        (design,) = term.designs
        gradients = design.as_matrix(term.length, len(x))
        ends_of_predictor = wald_ends(design(x), uncertainty.half_widths(gradients, confidence_level), None)
        ends = np.broadcast_to(term.differentiate([ends_of_predictor], ((),))[0], ends_of_predictor.shape)
    else:
        gradients = term.sparse_jacobian(x)
        ends = wald_ends(values, uncertainty.half_widths(gradients, confidence_level), limits)
    return np.where(uncertainty.determines(gradients), [values, *np.sort(ends, axis=0)], np.nan)


def posterior_band(term_on: Callable[[slice], Term], count: int, points: Array, confidence_level: float) -> Array:
    """Return a term's posterior means with their equal-tailed intervals.

    Parameters
    ----------
    term_on
        Returns the term on some of its rows, so that all the draws of all the rows are never held at once.
    count
        The number of rows.
    points
        The posterior's draws, one in each row.

    Returns
    -------
    Array
        The means, the lower ends and the upper ends, as three rows.
    """
    step = max(1, _CELLS // len(points))
    slices = [slice(start, start + step) for start in range(0, count, step)]

    def summarise(term: Term) -> Array:
        if isinstance(term, RowTerm) and count * len(points) > _MANY_CELLS:
            summary = _in_single_precision(term, points, confidence_level)
            if summary is not None:
                return summary
        return _mean_and_ends(term.rows(points), confidence_level)

    if count and not isinstance(term_on(slices[0]), RowTerm):  # a graph is not for two threads at once
        return np.hstack([summarise(term_on(rows)) for rows in slices])
    return np.hstack([np.empty((3, 0)), *in_parallel(summarise, [term_on(rows) for rows in slices])])


def _in_single_precision(term: RowTerm, points: Array, confidence_level: float) -> Array | None:
    """Return `_mean_and_ends` in half the time, or None if some draws show that the rounding would matter."""
    # Each block of a design would be a pass over all the rows' draws.
    predictors = [design.compacted()(points).astype(np.float32) for design in term.designs]
    (values,) = replace(term, precision=np.float32).differentiate(predictors, VALUE_ONLY)
    draws = np.broadcast_to(values, (len(points), term.length))
    errors = np.abs(draws[:_CHECKED_DRAWS] - term.rows(points[:_CHECKED_DRAWS])).max(axis=0)
    summary = _mean_and_ends(draws, confidence_level).astype(float)
    _, lower, upper = summary
    is_precise = np.isfinite(summary).all() and (errors < _ROUNDING * (upper - lower)).all() and lower.all()
    return summary if is_precise else None


def _mean_and_ends(by_draw: Array, confidence_level: float) -> Array:
    draws = np.array(by_draw.T, order="C")
    means = draws.mean(axis=1)
    return np.vstack([means, *(_quantile(draws, share) for share in equal_tails(confidence_level))])


def _quantile(draws: Array, share: float) -> Array:
    """Return each row's quantile, or NaN if it has a NaN. The rows are reordered in place.

    A partition at one rank is vectorised, and so is several times as quick as np.quantile's, which is at two.
    """
    last = draws.shape[1] - 1
    rank, fraction = divmod(share * last, 1)
    draws.partition(int(rank))
    below = draws[:, int(rank)]
    above = draws[:, min(int(rank) + 1, last) :].min(axis=1)  # a NaN is placed last, and so spreads here
    # Two infinite neighbours have no difference to interpolate along.
    return np.where(below == above, below, below + fraction * (above - below))
