"""This module has the linear algebra and the linear programmes that decide separation. It knows nothing of models.

Each row aᵢ of a matrix has a sign sᵢ. A direction d does no harm if

    sᵢ·aᵢᵀd ≥ 0 where sᵢ = ±1,    and    aᵢᵀd = 0 where sᵢ = 0.

Those directions form a cone. The margin of a row is sᵢ·aᵢᵀd, and the row is separated if some d in the cone makes it
positive. The equalities are removed by working in their null space. Linear programmes then maximise the mean margin of
the rows that are not yet separated, until no more are found. See Konis (2007) for the case of logistic regression.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, dense, qr_triangle
from workbench.optimize.convergence import TINY, ZERO_ENTRY

LEAST_MARGIN = 1e-7  # that separates a row of unit length

_EMPTY_COLUMN = 1e-150  # a root mean square
_SINGULAR = 1e-10  # a singular value that counts as zero, as a share of the largest
_SUSPECT = 1e-2  # likewise, one that the cross-products cannot rule out
_FEW_COLUMNS = 100  # of which a QR decomposition is quick
_ZERO_LENGTH = 1e-9  # of a row of margins
_FEASIBLE = 1e-10  # the linear programme's own tolerance
_VIOLATED = 1e-9  # how far below zero a margin must be for its row to join the programme
_ROWS_AT_A_TIME = 300  # that join the programme


class Cone(NamedTuple):
    """The directions that separate some rows of a matrix. `Separation` explains the fields that it shares."""

    is_separated: Array  # for each row of the matrix
    direction: Array
    space: Array
    margins: Array
    aliased: Array


def separating_cone(matrix: Matrix, signs: Array, axes: Array) -> Cone | None:
    """Return the cone of separating directions, or None if no row can be separated.

    Parameters
    ----------
    matrix
        A sparse matrix with the rows aᵢ.
    signs
        The way in which each row's value must go, or 0 if it must not change.
    axes
        A column for each of the matrix's columns: its direction in the coordinates that the result is to have.
    """
    norms = np.maximum(np.sqrt(dense(matrix.power(2).mean(axis=0))), TINY)
    norms[norms < _EMPTY_COLUMN] = 1.0
    matrix = (matrix / norms).tocsr()

    def margins_of(rows: Array, space: Array) -> Array:
        return unit_rows(matrix[rows] @ space * signs[rows, None])

    candidates = np.flatnonzero(signs)
    harmless = null_space_of(matrix[signs == 0])
    is_separable, direction = separable_rows(margins_of(candidates, harmless))
    if not is_separable.any():
        return None
    separated = candidates[is_separable]
    is_separated = np.isin(np.arange(len(signs)), separated)

    # Project the direction so that it leaves every other row exactly alone, and scale its least margin to 1.
    space = null_space_of(matrix[np.flatnonzero(~is_separated)])
    direction = space @ (harmless @ direction @ space)
    direction /= (matrix[separated] @ direction * signs[separated]).min()

    unscale = axes / norms
    aliased = unscale @ null_space_of(matrix)
    return Cone(is_separated, unscale @ direction, unscale @ space, margins_of(separated, space), aliased)


def separable_rows(margins: Array) -> tuple[Array, Array]:
    """Return which rows some d with margins·d ≥ 0 makes positive, and one d that does so for them all."""
    is_separated = np.zeros(len(margins), bool)
    direction = np.zeros(margins.shape[1])
    while margins.size and not is_separated.all():
        corner = furthest_in_cone(margins, margins[~is_separated].mean(axis=0))
        is_new = (margins @ corner > LEAST_MARGIN) & ~is_separated
        if not is_new.any():
            break
        is_separated |= is_new
        direction += corner
    return is_separated, direction


def furthest_in_cone(margins: Array, goal: Array) -> Array:
    """Return the d that maximises goal·d, subject to margins·d ≥ 0 and −1 ≤ d ≤ 1.

    Few constraints bind. So the programme begins with a sample of the rows, and others join it as they are violated.
    """
    active = np.arange(0, len(margins), max(1, len(margins) // _ROWS_AT_A_TIME))
    options = {"primal_feasibility_tolerance": _FEASIBLE, "dual_feasibility_tolerance": _FEASIBLE}
    goal = goal / max(np.abs(goal).max(), _ZERO_LENGTH)
    while True:
        solution = linprog(-goal, -margins[active], np.zeros(len(active)), bounds=(-1, 1), options=options)
        direction = np.zeros(len(goal)) if solution.x is None else np.asarray(solution.x)
        slack = margins @ direction
        violated = np.setdiff1d(np.flatnonzero(slack < -_VIOLATED), active)
        if not violated.size:
            return direction
        worst = violated[np.argsort(slack[violated])[:_ROWS_AT_A_TIME]]
        active = np.union1d(active, worst)


def null_space_of(matrix: Matrix) -> Array:
    """Return orthonormal columns that span a tall matrix's null space. Only a block of rows is dense at a time."""
    width = matrix.shape[1]
    blocks = (matrix[start : start + QR_ROWS] for start in range(0, matrix.shape[0], QR_ROWS))
    if width <= _FEW_COLUMNS:
        space = _null_directions(qr_triangle(map(dense, blocks), width), 1.0)
    else:
        # The cross-products have too few digits to find the null space, but they cheaply rule out most directions.
        squares, axes = np.linalg.eigh(dense(matrix.T @ matrix))
        largest = max(np.sqrt(squares[-1]), 1.0)
        suspects = axes[:, squares <= (_SUSPECT * largest) ** 2]
        upper = qr_triangle((block @ suspects for block in blocks), suspects.shape[1])
        space = suspects @ _null_directions(upper, largest)
    return np.where(np.abs(space) < ZERO_ENTRY, 0.0, space)


def _null_directions(upper: Array, least_scale: float) -> Array:
    """Return a square matrix's null space, judged beside its largest singular value or this scale, if that is more."""
    _, singular_values, directions = np.linalg.svd(upper)
    return np.asarray(directions[singular_values <= _SINGULAR * singular_values.max(initial=least_scale)].T)


def unit_rows(matrix: Array) -> Array:
    """Return the matrix with each row scaled to unit length, or set to zero if it is negligible."""
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return np.where(lengths > _ZERO_LENGTH, matrix / lengths, 0.0)
