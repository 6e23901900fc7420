"""A sparse Cholesky factorisation, with the entries of the inverse that the gradient of a log-determinant needs.

Variables that share no entry have a diagonal block D, and so can be eliminated together, in one *stage*:

    ⎡ D   B ⎤   ⎡ I   0 ⎤ ⎡ D   0 ⎤ ⎡ I   M ⎤
    ⎣ Bᵀ  C ⎦ = ⎣ Mᵀ  I ⎦ ⎣ 0   S ⎦ ⎣ 0   I ⎦,     with the multipliers M = D⁻¹B, and S = C − BᵀM.

The Schur complement S is treated in the same way, until what is left is small or dense. Random intercepts take one
stage and slopes two, so the work is in proportion to the number of groups, and all of it is vectorised.

On a map, each stage would eliminate fewer variables and fill in more, so what is left there is factorised as a band.
A term in the sum of a whole field, such as an ICAR's constraint, would fill the matrix in. It is kept apart, as an
update c·vvᵀ of rank one, and applied by the formula of Sherman and Morrison (1950).

The variables of a stage are chosen as in Luby (1986), A simple parallel algorithm for the maximal independent set
problem. The inverse on the matrix's own pattern comes from the recursion of Takahashi, Fagan and Chin (1973).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.likelihood.marginal.banded_cholesky import Band
from workbench.size_limits import MAX_COUPLED_LATENTS

_DENSE_UP_TO = 40  # variables
_DENSE_SHARE = 0.05  # of the entries, from which a whole product is quicker than picking them
_LUBY_ROUNDS = 4
_MOST_FILL = 20_000_000  # the products that one stage may add to the Schur complement
_MOST_PER_ELIMINATED = 20  # a stage is worth its cost only if it eliminates more than one variable in so many
# A band is used for a set of more than so many variables, if it is wider than a chain's, on which stages are quicker,
# and no wider than a map's, which is a few times the square root of its size.
_BANDED_FROM = 100
_CHAIN_WIDTH = 5
_MOST_WIDTH_PER_ROOT = 4
_LEAF_SHARE = 0.25  # If more of the variables have a single neighbour, a stage takes them first, with no fill.
_LEAST_RATIO = 1e-11  # of the determinants after and before an update; less is a singular matrix, but for rounding
_MOST_UPDATED_AS_DENSE = 1500  # variables


def pairs_by_row(first: Array, second: Array) -> tuple[Array, Array]:
    """Return every pair of an entry of one CSR matrix with an entry in the same row of another.

    The arguments are the two matrices' row pointers. The results are positions in the first's data and in the second's.
    """
    partners = np.repeat(np.diff(second), np.diff(first))  # of each entry of the first
    left = np.repeat(np.arange(first[-1]), partners)
    within_row = np.arange(len(left)) - np.repeat(np.cumsum(partners) - partners, partners)
    return left, np.repeat(second[:-1], np.diff(first))[left] + within_row


class Pattern:
    """Where a symmetric matrix has entries. A matrix *on the pattern* is a vector of their values, in row-major order.

    Parameters
    ----------
    size : int
        The number of rows and columns.
    keys : array
        Row · size + column for each entry, in both triangles. The diagonal is always included.
    updates : array of shape (k, size), optional
        Vectors v, each of which adds some multiple c·vvᵀ to the matrix. The k multiples follow the entries' values.

    Attributes
    ----------
    rows, columns : arrays
        Those of each entry.
    diagonal : array
        The positions of the diagonal's entries. They leave out what the updates add.
    anchors : array
        For each update, the variable that has most weight in it.
    length : int
        The number of values in a matrix on the pattern.
    """

    def __init__(self, size: int, keys: Array, updates: Array | None = None) -> None:
        self.size = size
        self.keys = np.union1d(keys, np.arange(size) * (size + 1))
        self.rows, self.columns = np.divmod(self.keys, max(size, 1))
        self.diagonal = np.flatnonzero(self.rows == self.columns)
        self.updates = np.empty((0, size)) if updates is None else updates
        self.anchors = np.array([np.abs(vector).argmax() for vector in self.updates], int)
        self.length = len(self.keys) + len(self.updates)

    def positions(self, rows: Array, columns: Array) -> Array:
        """Return where those entries stand in a vector of values. They must be in the pattern."""
        return np.searchsorted(self.keys, rows.astype(np.int64) * self.size + columns)

    def matrix(self, values: Array) -> Matrix:
        """Return the sparse matrix that has these values. Any updates fill it in."""
        entries, multiples = np.split(values, [len(self.keys)])
        matrix = sparse.csr_array((entries, (self.rows, self.columns)), (self.size, self.size))
        if multiples.size:
            return matrix + sparse.csr_array((self.updates.T * multiples) @ self.updates)
        return matrix

    def of_outer_products(self, left: Array, right: Array) -> Array:
        """Return the slopes of Σ aᵀAb by the values of A, where a and b run through the columns of two matrices."""
        if len(self.keys) > _DENSE_SHARE * self.size**2:
            entries = np.dot(left, right.T)[self.rows, self.columns]
        else:
            entries = np.vecdot(left[self.rows], right[self.columns])
        return np.append(entries, np.vecdot(self.updates @ left, self.updates @ right))

    def neighbours(self) -> Matrix:
        """Return a graph that connects the same variables as the matrix does. An update ties its own to its anchor."""
        update, variables = np.nonzero(self.updates)
        ends = np.append(self.rows, self.anchors[update]), np.append(self.columns, variables)
        return sparse.csr_array((np.ones(len(ends[0])), ends), (self.size, self.size))

    @cached_property
    def variable_of_value(self) -> Array:
        """The row of each entry, and then the anchor of each update."""
        return np.append(self.rows, self.anchors)

    @cached_property
    def without_updates(self) -> "Pattern":
        """The pattern of the entries alone."""
        return Pattern(self.size, self.keys)

    @cached_property
    def band(self) -> Band | None:
        """The ordering into a band, or None if the matrix is better treated by stages or as dense."""
        if self.size <= _BANDED_FROM or np.mean(np.bincount(self.rows) <= 2) > _LEAF_SHARE:
            return None
        _, components = connected_components(self.neighbours(), directed=False)
        largest = np.bincount(components).max()
        if largest <= _BANDED_FROM:
            return None
        band = Band(self.size, self.rows, self.columns)
        return band if _CHAIN_WIDTH < band.width <= _MOST_WIDTH_PER_ROOT * np.sqrt(largest) else None

    @cached_property
    def first_stage(self) -> "_Stage | None":
        """The plan for eliminating some variables, or None if the matrix is better treated as dense.

        Raises InputError if it would have to be treated as dense, and is too large for that.
        """
        if self.size <= _DENSE_UP_TO:
            return None
        is_chosen = self._independent_variables()
        if is_chosen.sum() > self.size / _MOST_PER_ELIMINATED:
            return _Stage(self, is_chosen)
        if self.size > MAX_COUPLED_LATENTS:
            raise InputError(
                f"{self.size:,} latent variables are all tied to each other, and the limit is {MAX_COUPLED_LATENTS:,}. "
                "Drop or coarsen one of the crossed grouping factors."
            )
        return None

    @cached_property
    def dense_size(self) -> int:
        """The number of variables that are left to be treated as dense, at a cost that grows as its cube."""
        if len(self.updates):
            return self.without_updates.dense_size
        if self.band:
            return 0
        return self.first_stage.schur_pattern.dense_size if self.first_stage else self.size

    def _independent_variables(self) -> Array:
        """Mark variables of which no two share an entry, preferring those with few neighbours, which fill in least."""
        degrees = np.bincount(self.rows) - 1
        rank = degrees + np.random.default_rng(0).random(self.size)  # the random part breaks ties
        is_off_diagonal = self.rows != self.columns
        rows, columns = self.rows[is_off_diagonal], self.columns[is_off_diagonal]
        is_chosen = np.zeros(self.size, bool)
        is_open = np.ones(self.size, bool)
        for _ in range(_LUBY_ROUNDS):
            # An open variable is chosen if it ranks below all its open neighbours. That closes it, and them.
            is_beaten = np.bincount(rows, is_open[columns] & (rank[columns] < rank[rows]), self.size) > 0
            is_chosen |= is_open & ~is_beaten
            is_open &= ~is_chosen & (np.bincount(rows, is_chosen[columns], self.size) == 0)
        cheapest_first = np.flatnonzero(is_chosen)[np.argsort(rank[is_chosen])]
        fill = np.cumsum(degrees[cheapest_first] ** 2)
        is_chosen[cheapest_first[fill > _MOST_FILL]] = False
        return is_chosen


class _Stage:
    """The indices for one stage of elimination. They depend only on the pattern, and so are worked out once."""

    def __init__(self, pattern: Pattern, is_chosen: Array) -> None:
        rows, columns = pattern.rows, pattern.columns
        self.chosen = np.flatnonzero(is_chosen)
        self.rest = np.flatnonzero(~is_chosen)
        index_in_part = np.where(is_chosen, np.cumsum(is_chosen), np.cumsum(~is_chosen)) - 1

        # The entries of B: their positions in the pattern, those of Bᵀ's, and B's own layout as a CSR matrix.
        self.links = np.flatnonzero(is_chosen[rows] & ~is_chosen[columns])
        self.mirrored_links = pattern.positions(columns[self.links], rows[self.links])
        self.link_rows = index_in_part[rows[self.links]]
        self.link_columns = index_in_part[columns[self.links]]
        self.row_pointers = np.searchsorted(self.link_rows, np.arange(len(self.chosen) + 1))

        # S has the entries that are kept from C, and one is filled in for each pair of links in a row of B.
        size = len(self.rest)
        self.kept = np.flatnonzero(~is_chosen[rows] & ~is_chosen[columns])
        self.left, self.right = pairs_by_row(self.row_pointers, self.row_pointers)
        kept_keys = index_in_part[rows[self.kept]] * size + index_in_part[columns[self.kept]]
        fill_keys = self.link_columns[self.left] * size + self.link_columns[self.right]
        self.schur_pattern = Pattern(size, np.concatenate([kept_keys, fill_keys]))
        self.kept_in_schur = np.searchsorted(self.schur_pattern.keys, kept_keys)
        self.fill_in_schur = np.searchsorted(self.schur_pattern.keys, fill_keys)

    def eliminate(self, pattern: Pattern, values: Array) -> tuple[Array, Array, Array]:
        """Return the diagonal of D, the entries of M and those of S, for the matrix with these values."""
        pivots = values[pattern.diagonal[self.chosen]]
        links = values[self.links]
        multipliers = links / pivots[self.link_rows]
        fill = np.bincount(self.fill_in_schur, multipliers[self.left] * links[self.right], len(self.schur_pattern.keys))
        schur = (-fill).astype(float, copy=False)  # with nothing to add up, bincount gives integers
        schur[self.kept_in_schur] += values[self.kept]
        return pivots, multipliers, schur


@dataclass(frozen=True, eq=False)
class _Dense:
    """The factorisation UᵀU of a matrix that is treated as dense. Its methods are those of `Eliminated`."""

    pattern: Pattern
    upper: Array

    @property
    def log_pivots(self) -> Array:
        return np.asarray(2 * np.log(self.upper.diagonal()))

    def solve(self, b: Array) -> Array:
        return np.asarray(linalg.cho_solve((self.upper, False), b, check_finite=False))

    def correlate(self, z: Array) -> Array:
        return np.asarray(linalg.solve_triangular(self.upper, z, check_finite=False))

    @cached_property
    def inverse(self) -> Array:
        rows, columns = self.pattern.rows, self.pattern.columns
        if not rows.size:
            return np.empty(0)
        upper_triangle, _ = lapack.dpotri(self.upper)
        return np.asarray(upper_triangle[np.minimum(rows, columns), np.maximum(rows, columns)])


@dataclass(frozen=True, eq=False)
class _Banded:
    """The factorisation of a matrix as a band. Its methods are those of `Eliminated`."""

    pattern: Pattern
    band: Band
    lower: Array

    @property
    def log_pivots(self) -> Array:
        return np.asarray(2 * np.log(self.lower[self.band.places, 0]))

    def solve(self, b: Array) -> Array:
        return self.band.solve(self.lower, b)

    def correlate(self, z: Array) -> Array:
        return self.band.correlate(self.lower, z)

    @cached_property
    def inverse(self) -> Array:
        return self.band.inverse(self.lower)


@dataclass(frozen=True, eq=False)
class Eliminated:
    """The factorisation of a matrix A: one stage of elimination, and the factorisation of what is left."""

    pattern: Pattern
    stage: _Stage
    pivots: Array  # the diagonal of D
    multipliers: Matrix  # M
    rest: "Cholesky"  # of S

    @cached_property
    def _multipliers_transposed(self) -> Matrix:
        return self.multipliers.T

    def _joined(self, chosen: Array, rest: Array) -> Array:
        """Return the values for the eliminated variables and for the rest, in the variables' original order."""
        whole = np.empty((self.pattern.size, *chosen.shape[1:]))
        whole[self.stage.chosen] = chosen
        whole[self.stage.rest] = rest
        return whole

    @property
    def log_pivots(self) -> Array:
        """The log of each variable's pivot. Their sum over any independent set is that set's log-determinant."""
        return self._joined(np.log(self.pivots), self.rest.log_pivots)

    def solve(self, b: Array) -> Array:
        """Return A⁻¹b, for a vector or for each column of a matrix."""
        chosen = b[self.stage.chosen]
        rest = self.rest.solve(b[self.stage.rest] - self._multipliers_transposed @ chosen)
        return self._joined((chosen.T / self.pivots).T - self.multipliers @ rest, rest)

    def correlate(self, z: Array) -> Array:
        """Return R·z, where R·Rᵀ = A⁻¹. That turns standard normal draws into draws with the covariance A⁻¹."""
        rest = self.rest.correlate(z[self.stage.rest])
        return self._joined((z[self.stage.chosen].T / np.sqrt(self.pivots)).T - self.multipliers @ rest, rest)

    @cached_property
    def inverse(self) -> Array:
        """The entries of A⁻¹ on the pattern. Its blocks are D⁻¹ + M·S⁻¹·Mᵀ, −M·S⁻¹ and S⁻¹."""
        stage = self.stage
        multipliers = self.multipliers.data
        schur_inverse = self.rest.inverse
        products = multipliers[stage.right] * schur_inverse[stage.fill_in_schur]
        links = -np.bincount(stage.left, products, len(multipliers))
        diagonal = 1 / self.pivots - np.bincount(stage.link_rows, multipliers * links, len(self.pivots))
        inverse = np.empty(len(self.pattern.keys))
        inverse[stage.kept] = schur_inverse[stage.kept_in_schur]
        inverse[stage.links] = links
        inverse[stage.mirrored_links] = links
        inverse[self.pattern.diagonal[stage.chosen]] = diagonal
        return inverse


class _RankOne(NamedTuple):
    """The step from a matrix B to B + c·vvᵀ."""

    vector: Array  # v
    multiple: float  # c
    solved: Array  # w = B⁻¹v
    ratio: float  # of the determinants, which is 1 + c·vᵀw
    anchor: int


@dataclass(frozen=True, eq=False)
class Updated:
    """The factorisation of a sparse matrix after some updates of rank one. Its methods are those of `Eliminated`."""

    pattern: Pattern
    base: "Cholesky"
    steps: tuple[_RankOne, ...]

    @property
    def log_pivots(self) -> Array:
        log_pivots = self.base.log_pivots.copy()
        for step in self.steps:
            log_pivots[step.anchor] += np.log(step.ratio)
        return log_pivots

    def solve(self, b: Array) -> Array:
        solution = self.base.solve(b)
        for step in self.steps:
            solution -= np.multiply.outer(step.solved, step.multiple / step.ratio * (step.vector @ solution))
        return solution

    def correlate(self, z: Array) -> Array:
        # Each step divides the variance of vᵀu by its ratio, and moves u by its regression on vᵀu.
        draws = self.base.correlate(z)
        for step in self.steps:
            shrinkage = step.multiple / (step.ratio + np.sqrt(step.ratio))
            draws -= np.multiply.outer(step.solved, shrinkage * (step.vector @ draws))
        return draws

    @cached_property
    def inverse(self) -> Array:
        """The entries of A⁻¹ on the pattern, and then vᵀA⁻¹v for each update: the slopes of log det A by its values."""
        pattern = self.pattern
        entries = self.base.inverse.copy()
        for step in self.steps:
            entries -= step.multiple / step.ratio * step.solved[pattern.rows] * step.solved[pattern.columns]
        return np.append(entries, np.vecdot(pattern.updates, self.solve(pattern.updates.T).T))


type Cholesky = _Dense | _Banded | Eliminated | Updated


def factorised(pattern: Pattern, values: Array) -> Cholesky | None:
    """Return the factorisation of the matrix with these values on the pattern, or None unless it is positive definite.

    Raises
    ------
    InputError
        If more than `MAX_COUPLED_LATENTS` variables would have to be treated as dense.
    """
    if len(pattern.updates):
        return _factorised_with_updates(pattern, values)
    if pattern.band:
        lower = pattern.band.factorised(values)
        return None if lower is None else _Banded(pattern, pattern.band, lower)
    stage = pattern.first_stage
    if stage is None:
        return _factorised_as_dense(pattern, values)
    if not (values[pattern.diagonal[stage.chosen]] > 0).all():
        return None
    pivots, multipliers, schur = stage.eliminate(pattern, values)
    rest = factorised(stage.schur_pattern, schur)
    if rest is None:
        return None
    matrix = sparse.csr_array((multipliers, stage.link_columns, stage.row_pointers), (len(pivots), len(stage.rest)))
    return Eliminated(pattern, stage, pivots, matrix, rest)


def _factorised_with_updates(pattern: Pattern, values: Array) -> Cholesky | None:
    """Return the factorisation of a matrix whose pattern has updates, or None unless it is positive definite.

    The entries alone may be singular, as an ICAR's are without its constraint. So each anchor's diagonal entry is
    doubled first, and a last update takes that away again. Updates that add come before those that subtract, so every
    matrix on the way is positive definite if the last is.
    """
    entries, multiples = np.split(values.copy(), [len(pattern.keys)])
    updates = list(zip(multiples, pattern.updates, pattern.anchors, strict=True))
    for anchor in np.unique(pattern.anchors):
        added = abs(entries[pattern.diagonal[anchor]])
        entries[pattern.diagonal[anchor]] += added
        updates.append((-added, np.eye(1, pattern.size, anchor)[0], anchor))

    base = factorised(pattern.without_updates, entries)
    if base is None:
        return _updated_as_dense(pattern, values)
    factor = Updated(pattern, base, ())
    for multiple, vector, anchor in sorted(updates, key=lambda update: update[0] < 0):
        solved = factor.solve(vector)
        ratio = 1 + multiple * (vector @ solved)
        if not ratio > _LEAST_RATIO:
            return None
        factor = Updated(pattern, base, (*factor.steps, _RankOne(vector, multiple, solved, ratio, anchor)))
    return factor


def _updated_as_dense(pattern: Pattern, values: Array) -> Updated | None:
    """Factorise the whole matrix, which the updates may make positive definite although the entries alone are not."""
    if pattern.size > _MOST_UPDATED_AS_DENSE:
        return None
    whole = _dense_cholesky(pattern, pattern.matrix(values).toarray())
    return None if whole is None else Updated(pattern, whole, ())


def _factorised_as_dense(pattern: Pattern, values: Array) -> _Dense | None:
    matrix = np.zeros((pattern.size, pattern.size))
    matrix[pattern.rows, pattern.columns] = values
    return _dense_cholesky(pattern, matrix)


def _dense_cholesky(pattern: Pattern, matrix: Array) -> _Dense | None:
    # The transpose is in LAPACK's own order, so that neither this nor any later solve makes a copy.
    upper, failure = lapack.dpotrf(matrix.T, overwrite_a=True)
    return None if failure else _Dense(pattern, upper)
