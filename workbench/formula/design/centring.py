"""The centred design, on which the default priors are set.

Each column is taken less its least-squares regression on its margins, which are the columns that it would mix with if
an origin moved: a number on the constant, its square on those two, an interaction on its lower terms. What is left does
not depend on any origin.

With X the design, the centred design is X·T. No column is its own margin, so T is the identity less a nilpotent matrix,
and its determinant is one. Coefficients γ of the centred design are the reported coefficients β = T·γ.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.formula.design.matrix import DesignMatrix, Part, Piece
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.language.usage import Powers, powers_of
from workbench.likelihood.rowwise.linear_predictor import QR_ROWS, dense, qr_triangle

_ALIASED = 1e-10  # a power that keeps less of its spread than this is a combination of the lower ones
_ZERO_EIGENVALUE = 1e-14  # of the cross-products of columns of length one
_ZERO_SINGULAR_VALUE = 1e-13  # of some margins, as a share of their largest


@dataclass(frozen=True, eq=False)
class Centring:
    """The centres and scales of a design's columns, as they were learnt from one table."""

    means: Array
    spreads: Array  # the product of the spreads of a column's numbers, in which a factor's level counts one
    from_centred: Array  # T
    to_centred: Array  # its inverse


def centring_of(design: DesignMatrix, weights: Array | None) -> Centring:
    """Learn the centring of a design whose rows have these frequencies."""
    margins = _Margins(design, weights)
    from_centred = margins.from_centred()
    return Centring(margins.means, margins.spreads(from_centred), from_centred, _inverse(from_centred))


class _Column(NamedTuple):
    piece: Piece
    parts: list[Part]


class _SummedMargin(NamedTuple):
    """A margin that has no column of its own, and is a sum of columns. In y ~ sex/x, x is the sum of sex:x's."""

    powers: Powers
    indicator: Array  # one at each column of the sum


class _Margins:
    """Regresses the columns of one design on their margins."""

    def __init__(self, design: DesignMatrix, weights: Array | None) -> None:
        self.design = design
        self.weights = weights
        self.constant = design.constant
        self.columns = [_Column(piece, parts) for piece in design.pieces for parts in piece.parts]
        self.factors = {node for piece in design.pieces for node in piece.term if node not in piece.numeric}
        frequencies = np.ones(design.length) if weights is None else weights
        self.means = np.asarray(frequencies @ design.whole / frequencies.sum())

    def from_centred(self) -> Array:
        """Return T."""
        identity = np.eye(len(self.columns))
        transform = identity.copy()
        groups = self._columns_by_powers()
        summed_margins = self._summed_margins()
        for powers, columns in groups:
            lower = [j for other_powers, others in groups if other_powers < powers for j in others]
            # A sum serves only higher degrees, so that no column becomes its own margin.
            sums = [
                margin.indicator
                for margin in summed_margins
                if margin.powers < powers and self._degree(margin.powers) < self._degree(powers)
            ]
            if len(lower) == len(self.constant) == 1 and not sums:  # a regression on the intercept is the mean
                transform[lower[0], columns] = -self.means[columns]
            elif lower or sums:
                margins = np.column_stack([identity[:, lower], *sums])
                transform[:, columns] -= margins @ self._slopes(margins, columns)
        return transform

    def _slopes(self, margins: Array, columns: list[int]) -> Array:
        """Return the slopes of these columns on X·margins."""
        predictors = self._gram_factor @ margins
        lengths = np.linalg.norm(predictors, axis=0)
        lengths[lengths == 0] = 1.0
        slopes = np.linalg.lstsq(predictors / lengths, self._gram_factor[:, columns], _ZERO_SINGULAR_VALUE)[0]
        return np.asarray(slopes / lengths[:, None])

    @cached_property
    def _gram_factor(self) -> Array:
        """R, with RᵀR the mean of the rows' outer products. A regression among its columns is one among X's."""
        whole, length = self.design.whole, self.design.length
        shares = np.full(length, 1 / length) if self.weights is None else self.weights / self.weights.sum()
        if not sparse.issparse(whole):
            blocks = (slice(start, start + QR_ROWS) for start in range(0, length, QR_ROWS))
            return qr_triangle((whole[rows] * np.sqrt(shares[rows, None]) for rows in blocks), whole.shape[1])
        products = dense(whole.T @ (whole * shares[:, None]))
        lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
        return np.asarray(np.sqrt(np.where(values > _ZERO_EIGENVALUE, values, 0.0))[:, None] * vectors.T * lengths)

    def _columns_by_powers(self) -> list[tuple[Powers, list[int]]]:
        """Return the columns in groups that have the same powers, and so the same margins."""
        groups: dict[frozenset[tuple[object, int]], list[int]] = {}
        for j, column in enumerate(self.columns):
            powers = Counter[object]() if j in self.constant else _powers(column.piece, column.parts)
            groups.setdefault(frozenset(powers.items()), []).append(j)
        return [(Counter(dict(powers)), columns) for powers, columns in groups.items()]

    def _summed_margins(self) -> list[_SummedMargin]:
        """Return the sums, over any of its fully coded factors, of each piece that has numbers."""
        indicators: dict[tuple[Piece, tuple[Part, ...]], Array] = {}
        for piece in self.design.pieces:
            if not piece.numeric:
                continue
            subsets = [subset for size in range(len(piece.full)) for subset in combinations(piece.full, size + 1)]
            columns = zip(self.design.columns_of([piece]), piece.parts, strict=True)
            for (column, parts), summed_over in product(columns, subsets):
                kept = tuple(part for part in parts if part.variable not in summed_over)
                indicators.setdefault((piece, kept), np.zeros(len(self.columns)))[column] = 1.0
        return [_SummedMargin(_powers(piece, kept), indicator) for (piece, kept), indicator in indicators.items()]

    def _degree(self, powers: Powers) -> int:
        """Return the degree in the numbers alone."""
        return sum(power for base, power in powers.items() if base not in self.factors)

    def spreads(self, from_centred: Array) -> Array:
        """Return each column's spread. That of each number is judged in the simplest column that holds it."""
        of_number: dict[Part, float] = {}
        simplest_first = sorted(range(len(self.columns)), key=lambda j: len(self.columns[j].parts))
        for j in simplest_first:
            for part in _numeric_parts(self.columns[j]):
                if part not in of_number:
                    of_number[part] = self._spread_of_number(part, j, from_centred)
        return np.array([prod(of_number[part] for part in _numeric_parts(column)) for column in self.columns], float)

    def _spread_of_number(self, part: Part, column: int, from_centred: Array) -> float:
        """Return a number's spread or, of a power, the spread that the lower powers do not explain."""
        piece = self.columns[column].piece
        values = piece.numeric[part.variable]
        spread = _spread(values if values.ndim == 1 else values[:, part.position], self.weights)
        is_power = len(piece.numeric) == 1 and powers_of(part.variable, part.position).total() > 1
        if not is_power:
            return spread
        unexplained = self._unexplained_spread(piece, column, from_centred)
        return min(unexplained, spread) if unexplained > _ALIASED * spread else spread

    def _unexplained_spread(self, piece: Piece, column: int, from_centred: Array) -> float:
        """Return the root mean square of a centred number, among the rows in any of this piece's cells."""
        first = column - (column - self.design.columns_of([piece])[0]) % piece.cell_count
        residuals = self._gram_factor @ from_centred[:, first : first + piece.cell_count]
        share = 1.0 if piece.cells is None else np.average(piece.cells >= 0, weights=self.weights)
        return float(np.linalg.norm(residuals) / np.sqrt(share)) if share else 0.0


def _inverse(transform: Array) -> Array:
    """Return the inverse of I − N as I + N + N² + …. N is nilpotent, so the series ends, and its zeros are exact."""
    total = np.eye(len(transform))
    nilpotent = sparse.csr_array(total - transform)
    power = nilpotent
    while power.count_nonzero():
        total = total + power
        power = power @ nilpotent
    return np.asarray(total)


def _numeric_parts(column: _Column) -> list[Part]:
    return [part for part in column.parts if part.variable in column.piece.numeric]


def _powers(piece: Piece, parts: Iterable[Part]) -> Powers:
    """Return the powers of a product of parts, in which a factor counts as a base of its own."""
    powers = Counter[object]()
    for variable, position in parts:
        powers += powers_of(variable, position) if variable in piece.numeric else Counter([variable])
    return powers


def _spread(values: Array, weights: Array | None) -> float:
    """Return the SD or, of at most two values, the gap between them. It is never zero."""
    low, high = values.min(), values.max()
    if ((values == low) | (values == high)).all():
        return float((high - low) or abs(high) or 1.0)
    _, sd = mean_and_sd(values, weights)
    return sd
