"""The Cholesky factorisation of a matrix that can be ordered into a band, as that of a field on a map can.

The reverse Cuthill–McKee ordering gives a map of n districts a band about √n wide. LAPACK factorises that as A = L·Lᵀ
in about n² operations, and nothing outside the band is filled in.

For the inverse, L is cut into square blocks as wide as the band, with Dₖ on the diagonal and Bₖ below it. Then, from
the last block to the first, and with Gₖ = Bₖ·Dₖ⁻¹,

    Σₖ₊₁,ₖ = −Σₖ₊₁,ₖ₊₁·Gₖ,        Σₖₖ = Dₖ⁻ᵀ·Dₖ⁻¹ − Gₖᵀ·Σₖ₊₁,ₖ.

See Rue and Held (2005), Gaussian Markov Random Fields, chapter 2, and Takahashi, Fagan and Chin (1973).
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee

from workbench.common.arrays import Array


class Band:
    """An ordering of a symmetric matrix's variables that keeps its entries, at `rows` and `columns`, in a narrow band.

    A factor is stored with a row for each column of L, from its diagonal entry downwards.

    Attributes
    ----------
    order : array
        The variable in each place.
    places : array
        The place of each variable.
    width : int
        How far from the diagonal the furthest entry lies.
    """

    def __init__(self, size: int, rows: Array, columns: Array) -> None:
        self.size = size
        graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (size, size))
        self.order = reverse_cuthill_mckee(graph, symmetric_mode=True).astype(int)
        self.places = np.argsort(self.order)
        # Each entry is taken in the lower triangle.
        self._rows = np.maximum(self.places[rows], self.places[columns])
        self._columns = np.minimum(self.places[rows], self.places[columns])
        self.width = int((self._rows - self._columns).max())
        self._in_storage = self._columns * (self.width + 1) + self._rows - self._columns

    def factorised(self, values: Array) -> Array | None:
        """Return the factor of the matrix with these entries, or None unless it is positive definite."""
        stored = np.zeros(self.size * (self.width + 1))
        stored[self._in_storage] = values
        lower, failure = lapack.dpbtrf(stored.reshape(self.size, -1).T, lower=True, overwrite_ab=True)
        return None if failure or np.isnan(lower[0]).any() else np.asarray(lower.T)

    def solve(self, factor: Array, b: Array) -> Array:
        """Return A⁻¹b, for a vector or for each column of a matrix."""
        solution, _ = lapack.dpbtrs(factor.T, b[self.order], lower=True)
        return np.asarray(solution[self.places])

    def correlate(self, factor: Array, z: Array) -> Array:
        """Return L⁻ᵀz, in the variables' original order."""
        solution, _ = lapack.dtbtrs(factor.T, z[self.order], uplo="L", trans="T")
        return np.asarray(solution[self.places])

    def inverse(self, factor: Array) -> Array:
        """Return the entries of A⁻¹ at the matrix's own rows and columns."""
        width = self.width
        panels = self._panels(factor)
        below = np.zeros((width, width))  # the next diagonal block of the inverse
        for panel in panels[::-1]:  # each is overwritten by the inverse's entries in the same places
            inverse_diagonal, _ = lapack.dtrtri(panel[:, :width].T, lower=True)
            gain = panel[:, width:].T @ inverse_diagonal
            across = -below @ gain
            below = inverse_diagonal.T @ inverse_diagonal - gain.T @ across
            panel[:, :width] = below
            panel[:, width:] = across.T
        return np.asarray(panels.ravel()[self._in_panels])

    def _panels(self, factor: Array) -> Array:
        """Return Dₖᵀ and Bₖᵀ side by side for each block. The last is filled out with the identity."""
        width = self.width
        count = -(-self.size // width)
        columns = np.zeros((count * width, width + 1))
        columns[: self.size] = factor
        columns[self.size :, 0] = 1.0
        # Rows that are written one place longer than they are read each start one place further to the right.
        skewed = np.zeros((count, width, 2 * width + 1))
        skewed[:, :, : width + 1] = columns.reshape(count, width, -1)
        return np.ascontiguousarray(skewed.reshape(count, -1)[:, :-width]).reshape(count, width, 2 * width)

    @cached_property
    def _in_panels(self) -> Array:
        first_row_of_panel = self._columns // self.width * self.width
        return np.asarray(self._columns * 2 * self.width + self._rows - first_row_of_panel)
