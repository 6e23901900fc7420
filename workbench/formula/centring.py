"""The centred design, on which the default priors are set.

Each column is taken less its regression on the columns that it would mix with if an origin moved: a number on the
constant, its square on those two, an interaction on its margins. What is left does not depend on any origin.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from scipy import sparse

from workbench.arrays import Array
from workbench.density.design import QR_ROWS, dense, triangle
from workbench.formula.bases import mean_and_sd
from workbench.formula.matrix import DesignMatrix, Piece
from workbench.formula.powers import Powers, powers_of
from workbench.formula.syntax import Node

_ALIASED = 1e-10


@dataclass(frozen=True, eq=False)
class Centring:
    design: DesignMatrix
    weights: Array | None

    @cached_property
    def constant(self) -> Array:
        """The columns that add up to one: the intercept or, without it, a factor that has all its levels."""
        whole = [p for p in self.design.pieces if not p.numeric and (p.cells is None or p.cells.min() >= 0)]
        return self.design.columns_of(whole[:1])

    @cached_property
    def means(self) -> Array:
        weights = np.ones(self.design.length) if self.weights is None else self.weights
        return np.asarray(weights @ self.design.whole / weights.sum())

    @cached_property
    def _kinds(self) -> list[tuple[Powers, list[int]]]:
        """The columns, gathered by their powers."""
        columns: dict[frozenset[tuple[object, int]], list[int]] = {}
        parts = ((piece, own) for piece in self.design.pieces for own in piece.parts)
        for j, (piece, own) in enumerate(parts):
            powers = Counter[object]() if j in self.constant else _powers(piece, own)
            columns.setdefault(frozenset(powers.items()), []).append(j)
        return [(Counter(dict(powers)), found) for powers, found in columns.items()]

    @cached_property
    def _root(self) -> Array:
        """R, with RᵀR the mean of the rows' products: a regression among its columns is one among the design's."""
        whole, length = self.design.whole, self.design.length
        shares = np.full(length, 1 / length) if self.weights is None else self.weights / self.weights.sum()
        if not sparse.issparse(whole):
            blocks = (slice(start, start + QR_ROWS) for start in range(0, length, QR_ROWS))
            return triangle((whole[rows] * np.sqrt(shares[rows, None]) for rows in blocks), whole.shape[1])
        products = dense(whole.T @ (whole * shares[:, None]))
        lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
        return np.asarray(np.sqrt(np.where(values > 1e-14, values, 0.0))[:, None] * vectors.T * lengths)

    @cached_property
    def from_centred(self) -> Array:
        """T, with X·T the centred design. It takes that design's coefficients to the reported ones."""
        found = np.eye(len(self.design.labels))
        for powers, columns in self._kinds:
            margins = [j for lower, others in self._kinds if lower < powers for j in others]
            if len(margins) == len(self.constant) == 1:
                found[margins[0], columns] = -self.means[columns]
            elif margins:
                lengths = np.linalg.norm(self._root[:, margins], axis=0)
                lengths[lengths == 0] = 1.0
                slopes = np.linalg.lstsq(self._root[:, margins] / lengths, self._root[:, columns], 1e-13)[0]
                found[np.ix_(margins, columns)] = -slopes / lengths[:, None]
        return found

    @cached_property
    def to_centred(self) -> Array:
        """T's inverse. No column is its own margin, so the series ends, and its zeros are exact."""
        term = lifts = sparse.csr_array(np.eye(len(self.from_centred)) - self.from_centred)
        total = np.eye(len(self.from_centred))
        while term.count_nonzero():
            total, term = total + term, term @ lifts
        return np.asarray(total)

    @cached_property
    def spreads(self) -> Array:
        """Of each column: the product of its numbers' spreads. A factor's level counts one."""
        parts = [(piece, own) for piece in self.design.pieces for own in piece.parts]
        of_number: dict[tuple[Node, int], float] = {}
        for j, (piece, own) in sorted(enumerate(parts), key=lambda item: len(item[1][1])):
            for node, index in (part for part in own if part[0] in piece.numeric and part not in of_number):
                values = piece.numeric[node]
                spread = _spread(values if values.ndim == 1 else values[:, index], self.weights)
                is_power = len(own) == 1 and powers_of(node, index).total() > 1
                left = float(np.linalg.norm(self._root @ self.from_centred[:, j])) if is_power else 0.0
                of_number[node, index] = min(left, spread) if left > _ALIASED * spread else spread
        return np.array(
            [prod(of_number[part] for part in own if part[0] in piece.numeric) for piece, own in parts], float
        )


def _powers(piece: Piece, parts: list[tuple[Node, int]]) -> Powers:
    each = (powers_of(node, index) if node in piece.numeric else Counter[object]([node]) for node, index in parts)
    return sum(each, Counter())


def _spread(values: Array, weights: Array | None) -> float:
    """The SD or, of at most two values, the gap between them."""
    low, high = values.min(), values.max()
    if ((values == low) | (values == high)).all():
        return float((high - low) or abs(high) or 1.0)
    return mean_and_sd(values, weights)[1]
