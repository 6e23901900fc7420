"""The supremum of the log-likelihood of many small data sets at once, by Newton-Raphson with step halving.

Only the value is wanted. Under separation it levels off while the coefficients grow, so no verdict is needed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.partial.ranking import Ranking
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import weighted

_ITERATIONS = 70
_LEVEL = 1e-6  # a Newton decrement, which is about the gain that is left
_LEAST_CURVATURE = 1e-10
_FIRST_STEP = 4.0  # the longest, on the link's scale
_DIFFERENCE = 1e-6  # a step on the link's scale, for differencing scores

# From the positions of some data sets and a point for each, to their values, gradients and information.
type Derivatives = Callable[[Array, Array], tuple[Array, Array, Array]]


class Subspace(NamedTuple):
    """The points origin + axes·z. A unit of z moves the linear predictors by about 1."""

    origin: Array
    axes: Array


class Suprema(NamedTuple):
    value: Array
    z: Array
    is_reached: Array  # elsewhere the value is only a lower bound


def suprema(derivatives: Derivatives, dimensions: int, enough: Array, is_concave: bool) -> Suprema:
    """Climbs from z = 0 for each data set, and stops early where its value has got to `enough`."""
    count = len(enough)
    z, steps = np.zeros((2, count, dimensions))
    best, is_reached = np.full(count, -np.inf), np.zeros(count, bool)
    active = np.arange(count)
    for _ in range(_ITERATIONS):
        value, gradient, information = derivatives(active, z[active] + steps[active])
        is_finite = np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
        has_gained = is_finite & (value >= best[active])
        steps[active[~has_gained]] /= 2

        moved = active[has_gained]
        z[moved] += steps[moved]
        best[moved] = value[has_gained]
        full_steps = _newton_steps(gradient[has_gained], information[has_gained], is_concave)
        is_reached[moved] = np.abs(np.vecdot(full_steps, gradient[has_gained])) < _LEVEL
        # The limit grows with the distance, since a narrow separation levels off only very far out.
        longest = _FIRST_STEP + np.linalg.norm(z[moved], axis=1)
        steps[moved] = full_steps / np.maximum(np.linalg.norm(full_steps, axis=1) / longest, 1.0)[:, None]

        active = np.flatnonzero(~is_reached & (best < enough))
        if not active.size:
            break
    return Suprema(best, z, is_reached)


def _newton_steps(gradient: Array, information: Array, is_concave: bool) -> Array:
    """Turned uphill where the surface curves upward."""
    if is_concave:
        ridge = _LEAST_CURVATURE * (1 + np.abs(np.trace(information, axis1=1, axis2=2)))
        padded = information + ridge[:, None, None] * np.eye(gradient.shape[1])
        return np.asarray(np.linalg.solve(padded, gradient[..., None])[..., 0])
    curvatures, directions = np.linalg.eigh(information)
    slopes = np.einsum("bi,bij->bj", gradient, directions)
    return np.asarray(np.einsum("bij,bj->bi", directions, slopes / (np.abs(curvatures) + _LEAST_CURVATURE)))


def dense_designs(term: RowTerm, size: int) -> list[Array]:
    """The matrix of each linear predictor, with every row and every coordinate."""
    return [np.broadcast_to(design.on(np.arange(size)), (term.length, size)) for design in term.designs]


def of_rows(
    term: RowTerm, space: Subspace, *, weights: Array | None = None, outcomes: Array | None = None
) -> Derivatives:
    """For data sets that differ in their rows' weights or outcomes, which have a row for each data set."""
    partials, dimensions = partials_to(term.expr, 2), space.axes.shape[1]
    designs = [design @ space.axes for design in dense_designs(term, len(space.origin))]
    # With these, the sums over the rows of all the data sets are one matrix product.
    multipliers = []
    for partial in partials[1:]:
        if len(partial) == 1:
            multipliers.append(designs[partial[0]])
            continue
        products = designs[partial[0]][:, :, None] * designs[partial[1]][:, None, :]
        if partial[0] != partial[1]:
            products = products + products.transpose(0, 2, 1)
        multipliers.append(products.reshape(term.length, dimensions**2))

    def derivatives(which: Array, z: Array) -> tuple[Array, Array, Array]:
        rows = term if outcomes is None else term.with_outcome(outcomes[which])
        row_weights = None if weights is None else weights[which]
        values, *slopes = (
            np.broadcast_to(weighted(values, row_weights), (len(z), term.length))
            for values in rows.differentiate(rows.predictors(space.origin + z @ space.axes.T), partials)
        )
        gradient, hessian = np.zeros(z.shape), np.zeros((len(z), dimensions**2))
        for partial, slope, multiplier in zip(partials[1:], slopes, multipliers, strict=True):
            total = gradient if len(partial) == 1 else hessian
            total += slope @ multiplier
        return values.sum(axis=1), gradient, -hessian.reshape(len(z), dimensions, dimensions)

    return derivatives


def of_rankings(
    stacked: Callable[[Array, Array], Ranking], design: Array, offset: Array, space: Subspace
) -> Derivatives:
    """For a partial likelihood. `stacked(which, matrix)` holds those data sets one after another, in separate strata.

    Each has coefficients of its own, so its predictor goes in as a last column, whose coefficient is 1. A ranking
    gives each row's score but only the total information, so each data set's comes from differences of its scores.
    """
    columns, at_origin = design @ space.axes, design @ space.origin + offset
    dimensions = columns.shape[1]
    here = np.eye(dimensions + 1)[-1]
    nearby = here + _DIFFERENCE * np.eye(dimensions, dimensions + 1)

    def derivatives(which: Array, z: Array) -> tuple[Array, Array, Array]:
        predictors = at_origin + z @ columns.T
        predictors -= predictors.max(axis=1, keepdims=True)  # or one data set's risks would swamp the others'
        ranking = stacked(which, np.column_stack([np.tile(columns, (len(z), 1)), predictors.ravel()]))
        row_count = ranking.length // len(z)

        def scores(point: Array) -> Array:
            return np.asarray(np.ones(row_count) @ ranking.jacobian(point).reshape(len(z), row_count, -1))[:, :-1]

        gradient, information = scores(here), np.zeros((len(z), dimensions, dimensions))
        for axis, point in enumerate(nearby):
            information[:, axis] = (gradient - scores(point)) / _DIFFERENCE
        values = ranking.rows(here).reshape(len(z), row_count).sum(axis=1)
        return values, gradient, (information + information.transpose(0, 2, 1)) / 2

    return derivatives
