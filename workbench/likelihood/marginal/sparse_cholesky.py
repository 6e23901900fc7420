"""A sparse Cholesky factorisation, with the entries of the inverse that the gradient of a log-determinant needs.

Variables that share no entry have a diagonal block D, and so can be eliminated together, in one *stage*:

    ⎡ D   B ⎤   ⎡ I   0 ⎤ ⎡ D   0 ⎤ ⎡ I   M ⎤
    ⎣ Bᵀ  C ⎦ = ⎣ Mᵀ  I ⎦ ⎣ 0   S ⎦ ⎣ 0   I ⎦,     with the multipliers M = D⁻¹B, and S = C − BᵀM.

The Schur complement S is treated in the same way, until what is left is small or dense. Random intercepts take one
stage and slopes two, so the work is in proportion to the number of groups, and all of it is vectorised.

The variables of a stage are chosen as in Luby (1986), A simple parallel algorithm for the maximal independent set
problem. The inverse on the matrix's own pattern comes from the recursion of Takahashi, Fagan and Chin (1973).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.size_limits import MAX_COUPLED_LATENTS

_DENSE_UP_TO = 40  # variables
_LUBY_ROUNDS = 4
_MOST_FILL = 20_000_000  # the products that one stage may add to the Schur complement
_MOST_PER_ELIMINATED = 20  # a stage is worth its cost only if it eliminates more than one variable in so many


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

    Attributes
    ----------
    rows, columns : arrays
        Those of each entry.
    diagonal : array
        The positions of the diagonal's entries.
    """

    def __init__(self, size: int, keys: Array) -> None:
        self.size = size
        self.keys = np.union1d(keys, np.arange(size) * (size + 1))
        self.rows, self.columns = np.divmod(self.keys, max(size, 1))
        self.diagonal = np.flatnonzero(self.rows == self.columns)

    def positions(self, rows: Array, columns: Array) -> Array:
        """Return where those entries stand in a vector of values. They must be in the pattern."""
        return np.searchsorted(self.keys, rows.astype(np.int64) * self.size + columns)

    def matrix(self, values: Array) -> Matrix:
        """Return the sparse matrix that has these values."""
        return sparse.csr_array((values, (self.rows, self.columns)), (self.size, self.size))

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
        return self.solve(np.eye(self.pattern.size))[self.pattern.rows, self.pattern.columns]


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


type Cholesky = _Dense | Eliminated


def factorised(pattern: Pattern, values: Array) -> Cholesky | None:
    """Return the factorisation of the matrix with these values on the pattern, or None unless it is positive definite.

    Raises
    ------
    InputError
        If more than `MAX_COUPLED_LATENTS` variables would have to be treated as dense.
    """
    stage = pattern.first_stage
    if stage is None:
        return _factorised_as_dense(pattern, values)
    pivots = values[pattern.diagonal[stage.chosen]]
    if not (pivots > 0).all():
        return None
    links = values[stage.links]
    multipliers = links / pivots[stage.link_rows]
    fill = np.bincount(stage.fill_in_schur, multipliers[stage.left] * links[stage.right], len(stage.schur_pattern.keys))
    schur = (-fill).astype(float, copy=False)  # with nothing to add up, bincount gives integers
    schur[stage.kept_in_schur] += values[stage.kept]
    rest = factorised(stage.schur_pattern, schur)
    if rest is None:
        return None
    matrix = sparse.csr_array((multipliers, stage.link_columns, stage.row_pointers), (len(pivots), len(stage.rest)))
    return Eliminated(pattern, stage, pivots, matrix, rest)


def _factorised_as_dense(pattern: Pattern, values: Array) -> _Dense | None:
    matrix = np.zeros((pattern.size, pattern.size))
    matrix[pattern.rows, pattern.columns] = values
    try:
        return _Dense(pattern, np.linalg.cholesky(matrix, upper=True))
    except np.linalg.LinAlgError:
        return None
