"""The centred design, on which the default priors are set.

Each column is taken less its regression on the columns that it would mix with if an origin moved: a number on the
constant, its square on those two, an interaction on its margins. What is left does not depend on any origin.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import prod

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.formula.design.matrix import DesignMatrix, Piece
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import Powers, powers_of
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, dense, triangle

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
        unit = np.eye(len(self.design.labels))
        found = unit.copy()
        for powers, columns in self._kinds:
            own = [j for lower, others in self._kinds if lower < powers for j in others]
            sums = [
                total for lower, total in self._sums if lower < powers and self._degree(lower) < self._degree(powers)
            ]
            if len(own) == len(self.constant) == 1 and not sums:
                found[own[0], columns] = -self.means[columns]
            elif own or sums:
                margins = np.column_stack([unit[:, own], *sums])
                root = self._root @ margins
                lengths = np.linalg.norm(root, axis=0)
                lengths[lengths == 0] = 1.0
                slopes = np.linalg.lstsq(root / lengths, self._root[:, columns], 1e-13)[0]
                found[:, columns] -= margins @ (slopes / lengths[:, None])
        return found

    @cached_property
    def _sums(self) -> list[tuple[Powers, Array]]:
        """Margins that have no column of their own, and are a sum of columns: in y ~ sex/x, x is sex:x's."""
        totals: dict[tuple[Piece, tuple[tuple[Node, int], ...]], Array] = {}
        for piece in (piece for piece in self.design.pieces if piece.numeric):
            subsets = [s for size in range(len(piece.full)) for s in combinations(piece.full, size + 1)]
            for (column, parts), summed in product(
                zip(self.design.columns_of([piece]), piece.parts, strict=True), subsets
            ):
                kept = tuple(part for part in parts if part[0] not in summed)
                totals.setdefault((piece, kept), np.zeros(len(self.design.labels)))[column] = 1.0
        return [(_powers(piece, list(kept)), total) for (piece, kept), total in totals.items()]

    def _degree(self, powers: Powers) -> int:
        """In the numbers alone. Since a sum serves only higher degrees, no column becomes its own margin."""
        return sum(power for base, power in powers.items() if base not in self._factors)

    @cached_property
    def _factors(self) -> set[Node]:
        return {node for piece in self.design.pieces for node in piece.term if node not in piece.numeric}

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
                is_power = len(piece.numeric) == 1 and powers_of(node, index).total() > 1
                left = self._left_of_power(piece, j) if is_power else 0.0
                of_number[node, index] = min(left, spread) if left > _ALIASED * spread else spread
        return np.array(
            [prod(of_number[part] for part in own if part[0] in piece.numeric) for piece, own in parts], float
        )

    def _left_of_power(self, piece: Piece, column: int) -> float:
        """The spread that the lower powers do not explain, among the rows of this piece's cells."""
        first = column - (column - self.design.columns_of([piece])[0]) % piece.cell_count
        left = self._root @ self.from_centred[:, first : first + piece.cell_count]
        share = 1.0 if piece.cells is None else np.average(piece.cells >= 0, weights=self.weights)
        return float(np.linalg.norm(left) / np.sqrt(share)) if share else 0.0


def _powers(piece: Piece, parts: list[tuple[Node, int]]) -> Powers:
    each = (powers_of(node, index) if node in piece.numeric else Counter[object]([node]) for node, index in parts)
    return sum(each, Counter())


def _spread(values: Array, weights: Array | None) -> float:
    """The SD or, of at most two values, the gap between them."""
    low, high = values.min(), values.max()
    if ((values == low) | (values == high)).all():
        return float((high - low) or abs(high) or 1.0)
    return mean_and_sd(values, weights)[1]
