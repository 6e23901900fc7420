"""The supremum of the log-likelihood of many small data sets at once, by Newton-Raphson with step halving.

With the gradient g and the information I, the step is I⁻¹g, and it is halved until the log-likelihood does not fall.
The climb ends when the Newton decrement gᵀI⁻¹g, which is about twice the gain that is left, is negligible.

Only the value is wanted. Under separation it flattens out while the coefficients grow, so the same rule ends the climb,
and separation need not be detected.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.partial.ranking import Ranking
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import weighted

_MOST_STEPS = 70
_CONVERGED_DECREMENT = 1e-6
_LEAST_CURVATURE = 1e-10
_LONGEST_FIRST_STEP = 4.0  # on the link's scale
_DIFFERENCE = 1e-6  # a step on the link's scale, for differencing scores

# From the positions of some data sets and a point z for each, to their values, gradients and information matrices.
type Derivatives = Callable[[Array, Array], tuple[Array, Array, Array]]


class Subspace(NamedTuple):
    """The points origin + axes·z. A unit of z moves the linear predictors by about 1."""

    origin: Array
    axes: Array

    @property
    def dimensions(self) -> int:
        return int(self.axes.shape[1])


class Suprema(NamedTuple):
    """Where the climbs ended, with a row for each data set."""

    value: Array
    z: Array
    is_reached: Array  # elsewhere the value is only a lower bound


def suprema(derivatives: Derivatives, dimensions: int, enough: Array, is_concave: bool) -> Suprema:
    """Climb from z = 0 in each data set.

    Parameters
    ----------
    enough
        For each data set, a value at which its climb may stop short of the supremum.
    is_concave
        Whether the log-likelihood is known to be, which saves an eigendecomposition at each step.
    """
    count = len(enough)
    z = np.zeros((count, dimensions))
    steps = np.zeros((count, dimensions))
    best = np.full(count, -np.inf)
    is_reached = np.zeros(count, bool)
    active = np.arange(count)
    for _ in range(_MOST_STEPS):
        value, gradient, information = derivatives(active, z[active] + steps[active])
        is_finite = np.isfinite(value + gradient.sum(axis=1) + information.sum(axis=(1, 2)))
        has_gained = is_finite & (value >= best[active])
        steps[active[~has_gained]] /= 2

        moved = active[has_gained]
        z[moved] += steps[moved]
        best[moved] = value[has_gained]
        full_steps = _newton_steps(gradient[has_gained], information[has_gained], is_concave)
        is_reached[moved] = np.abs(np.vecdot(full_steps, gradient[has_gained])) < _CONVERGED_DECREMENT
        # The limit grows with the distance, since a narrow separation flattens out only very far away.
        longest = _LONGEST_FIRST_STEP + np.linalg.norm(z[moved], axis=1)
        steps[moved] = full_steps / np.maximum(np.linalg.norm(full_steps, axis=1) / longest, 1.0)[:, None]

        active = np.flatnonzero(~is_reached & (best < enough))
        if not active.size:
            break
    return Suprema(best, z, is_reached)


def _newton_steps(gradient: Array, information: Array, is_concave: bool) -> Array:
    """Return each data set's Newton step, turned uphill along any direction in which the surface curves upward."""
    if is_concave:
        ridge = _LEAST_CURVATURE * (1 + np.abs(np.trace(information, axis1=1, axis2=2)))
        padded = information + ridge[:, None, None] * np.eye(gradient.shape[1])
        return np.asarray(np.linalg.solve(padded, gradient[..., None])[..., 0])
    curvatures, directions = np.linalg.eigh(information)
    slopes = np.einsum("bi,bij->bj", gradient, directions)
    return np.asarray(np.einsum("bij,bj->bi", directions, slopes / (np.abs(curvatures) + _LEAST_CURVATURE)))


def dense_designs(term: RowTerm, size: int) -> list[Array]:
    """Return the matrix of each linear predictor, with every row, and a column for each of `size` coordinates."""
    return [np.broadcast_to(design.on(np.arange(size)), (term.length, size)) for design in term.designs]


def rowwise_derivatives(
    term: RowTerm, space: Subspace, *, weights: Array | None = None, outcomes: Array | None = None
) -> Derivatives:
    """Return the derivatives of data sets that differ in `weights` or `outcomes`, which have a row for each."""
    partials = partials_to(term.expr, 2)
    dimensions = space.dimensions
    designs = [design @ space.axes for design in dense_designs(term, len(space.origin))]
    multipliers = [_multiplier(designs, predictors) for predictors in partials[1:]]

    def derivatives(active: Array, z: Array) -> tuple[Array, Array, Array]:
        rows = term if outcomes is None else term.with_outcome(outcomes[active])
        row_weights = None if weights is None else weights[active]
        logliks, *by_predictors = (
            np.broadcast_to(weighted(values, row_weights), (len(z), term.length))
            for values in rows.differentiate(rows.predictors(space.origin + z @ space.axes.T), partials)
        )
        gradient = np.zeros(z.shape)
        hessian = np.zeros((len(z), dimensions**2))
        for predictors, values, multiplier in zip(partials[1:], by_predictors, multipliers, strict=True):
            if len(predictors) == 1:
                gradient += values @ multiplier
            else:
                hessian += values @ multiplier
        return logliks.sum(axis=1), gradient, -hessian.reshape(len(z), dimensions, dimensions)

    return derivatives


def _multiplier(designs: list[Array], predictors: tuple[int, ...]) -> Array:
    """Return the matrix that sums the rows' derivatives by these predictors into a gradient or a flattened Hessian.

    With it, the sums over the rows of all the data sets are one matrix product.
    """
    if len(predictors) == 1:
        return designs[predictors[0]]
    first, second = predictors
    products = designs[first][:, :, None] * designs[second][:, None, :]
    if first != second:
        products = products + products.transpose(0, 2, 1)
    rows, dimensions = designs[first].shape
    return np.asarray(products.reshape(rows, dimensions**2))


def ranking_derivatives(
    stacked: Callable[[Array, Array], Ranking], design: Array, offset: Array, space: Subspace
) -> Derivatives:
    """Return the derivatives of data sets that have a partial likelihood, and share this design and offset.

    `stacked(active, matrix)` gives a ranking that holds those data sets one after another, in separate strata. Each has
    coefficients of its own, so its predictor goes in as a last column, whose coefficient is 1. A ranking gives each
    row's score but only the total information, so each data set's information comes from differences of its scores.
    """
    columns = design @ space.axes
    at_origin = design @ space.origin + offset
    dimensions = space.dimensions
    here = np.eye(dimensions + 1)[-1]
    neighbours = here + _DIFFERENCE * np.eye(dimensions, dimensions + 1)

    def derivatives(active: Array, z: Array) -> tuple[Array, Array, Array]:
        count = len(z)
        predictors = at_origin + z @ columns.T
        predictors -= predictors.max(axis=1, keepdims=True)  # or one data set's risks would swamp the others'
        ranking = stacked(active, np.column_stack([np.tile(columns, (count, 1)), predictors.ravel()]))
        rows_each = ranking.length // count

        def scores(point: Array) -> Array:
            return np.asarray(np.ones(rows_each) @ ranking.jacobian(point).reshape(count, rows_each, -1))[:, :-1]

        gradient = scores(here)
        information = np.zeros((count, dimensions, dimensions))
        for axis, point in enumerate(neighbours):
            information[:, axis] = (gradient - scores(point)) / _DIFFERENCE
        logliks = ranking.rows(here).reshape(count, rows_each).sum(axis=1)
        return logliks, gradient, (information + information.transpose(0, 2, 1)) / 2

    return derivatives
