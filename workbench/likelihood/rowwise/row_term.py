"""A term whose rows depend on x only through a few linear predictors, ηₐ = offsetₐ + Xₐ·x.

If row i has the value f(η₁ᵢ, …, ηₖᵢ; dataᵢ) and the weight wᵢ, the weighted sum has

    gradient = Σₐ Xₐᵀ (w · ∂f/∂ηₐ),        Hessian = Σₐ Σᵦ Xₐᵀ diag(w · ∂²f/∂ηₐ∂ηᵦ) Xᵦ.

With one predictor, that is the XᵀWX of a generalised linear model (McCullagh and Nelder, 1989). A kernel gives the
derivatives of f in each row, and BLAS does the rest. A long table is cut into chunks, which threads share. Their
results are added in a fixed order, so that no digit depends on the number of cores.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, reduce
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import cores, in_parallel
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.expression import ZERO, Expr
from workbench.likelihood.rowwise.kernel import Kernel, branches, conditions_on, fixed_value, kernel, specialised
from workbench.likelihood.rowwise.linear_predictor import Design, dense
from workbench.likelihood.term import ABSENT, Point, added, weighted

CHUNK = 32_768  # the values to work on at a time, so that the temporaries stay in the processor's cache
_TILE_ROWS = 1024  # the rows to work on at a time, when there are many points too

# Sorting the rows by their branches pays from this many rows at one point, or this many rows × points.
_SORT_FROM_ROWS = 16_384
_SORT_FROM_VALUES = 200_000
_SPECIALISE_FROM_ROWS = 1000
_MOST_SORTED_CELLS = 30_000_000  # of the designs; a sorted copy of more costs more than it saves

# A partial derivative, named by the indices of the predictors to differentiate by, in ascending order.
type Partial = tuple[int, ...]
VALUE_ONLY: tuple[Partial, ...] = ((),)  # the empty partial is the value itself


@lru_cache(maxsize=512)
def partials_to(expr: Expr, order: int) -> tuple[Partial, ...]:
    """Return the value's partial, (), and then those up to this order whose derivatives are not identically zero."""
    partials: list[Partial] = [()]
    for count in range(1, order + 1):
        for partial in combinations_with_replacement(sorted(expr.predictors), count):
            if reduce(derivative, partial, expr) is not ZERO:
                partials.append(partial)
    return tuple(partials)


@lru_cache(maxsize=512)
def _kernel(expr: Expr, partials: tuple[Partial, ...], zero_absorbs: bool) -> Kernel:
    return kernel(tuple(reduce(derivative, partial, expr) for partial in partials), zero_absorbs)


class _Piece[Rows: slice | Array](NamedTuple):
    """Some rows of a term, as a term of their own."""

    rows: Rows
    term: "RowTerm"

    def select(self, weights: Array | None) -> Array | None:
        """Return the weights of these rows, given those of all rows."""
        return None if weights is None else weights[self.rows]


@dataclass(frozen=True, eq=False)
class RowTerm:
    """An expression with the designs and the data that it refers to. `Term` describes the methods that it shares."""

    expr: Expr
    designs: tuple[Design, ...]  # `predictor(i)` in the expression stands for designs[i]
    data: tuple[Array, ...]  # `column(i)` stands for data[i]; the outcome comes first
    length: int  # the number of rows
    precision: type = np.float64  # the floating-point type in which the rows are worked out
    is_field: bool = False  # whether the rows are the summands of a field's density, such as an ICAR's differences
    _fixed_values: dict[Expr, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # The caches are left behind.
        return type(self), tuple(getattr(self, member.name) for member in fields(self) if member.init)

    @property
    def is_linear(self) -> bool:
        return all(len(partial) < 2 for partial in partials_to(self.expr, 2))

    # Each row's derivatives by its predictors

    def predictors(self, x: Array) -> list[Any]:
        """Return the value of each linear predictor, at one point or at each row of `x`."""
        return [design(x) for design in self.designs]

    def differentiate(self, predictors: list[Any], partials: tuple[Partial, ...]) -> tuple[Any, ...]:
        """Return those partial derivatives of the expression in each row.

        Parameters
        ----------
        predictors : list of arrays
            The value of each linear predictor, with the rows on the last axis.
        partials : tuple of tuples of int
            For example, ((), (0,), (0, 1)) asks for f, ∂f/∂η₀ and ∂²f/∂η₀∂η₁.

        Returns
        -------
        tuple of arrays
            One for each partial. One that is the same in all rows may be a single number.
        """
        expr = self._expr_at(predictors)
        plain = self._run(_kernel(expr, partials, False), predictors)
        if math.isfinite(sum(values.sum() for partial, values in zip(partials, plain, strict=True) if partial)):
            return plain
        absorbing = self._run(_kernel(expr, partials, True), predictors)
        return tuple(map(self._repaired, partials, plain, absorbing))

    def _expr_at(self, predictors: list[Any]) -> Expr:
        """Return the expression without the branches that all rows pass over here, such as a dispersion's limit."""
        if self.length < _SPECIALISE_FROM_ROWS:
            return self.expr
        shared = frozenset(index for index, values in enumerate(predictors) if np.ndim(values) == 0)
        conditions = tuple(each for each in conditions_on(self.expr, shared) if each.predictors)
        if not conditions:
            return self.expr
        truths = zip(conditions, self._run(kernel(conditions), predictors), strict=True)
        settled = {condition: bool(truth) for condition, truth in truths if np.ndim(truth) == 0}
        return specialised(self.expr, tuple(settled), sum(truth << bit for bit, truth in enumerate(settled.values())))

    def _repaired(self, partial: Partial, plain: Any, absorbing: Any) -> Any:
        """Return a derivative without the NaNs that come from 0·∞.

        The chain rule meets that product at a dose of zero or at an infinite bound, where the row is in fact constant.
        """
        if not partial:
            return plain
        values = np.where(np.isfinite(plain), plain, absorbing)
        for index in partial:
            design = self.designs[index]
            if not design.shared:
                values = np.where(design.constant_rows, 0.0, values)
        return values

    def _run(self, code: Kernel, predictors: list[Any]) -> tuple[Any, ...]:
        for expr in code.fixed:
            if expr not in self._fixed_values:
                self._fixed_values[expr] = self._fixed_value(expr)
        outputs = code.run(predictors, [self._fixed_values[expr] for expr in code.fixed])
        if self.precision is np.longdouble:
            return tuple(values.astype(float) for values in outputs)
        return outputs

    def _fixed_value(self, expr: Expr) -> Any:
        """Return the value of a subexpression of the data alone, in the form that is quickest to use."""
        values = fixed_value(expr, self.data)
        if values.dtype != bool:
            return values.astype(np.float32) if self.precision is np.float32 else values
        # Most checks hold in all rows or in none. As a single truth value, such a condition costs no pass over them.
        is_uniform = values.size and (values.all() or not values.any())
        return values.flat[0] if is_uniform else values

    def _row_partials(self, x: Array, order: int, with_value: bool = True) -> Iterator[tuple[Partial, Array]]:
        """Yield each partial up to that order, with its value in every row."""
        partials = partials_to(self.expr, order)[0 if with_value else 1 :]
        for partial, values in zip(partials, self.differentiate(self.predictors(x), partials), strict=True):
            yield partial, values if values.ndim else np.full(self.length, values)

    def _row_slopes(self, x: Array) -> Iterator[tuple[int, Array]]:
        """Yield the index of each predictor that matters, with the first derivative by it in every row."""
        for partial, values in self._row_partials(x, 1, with_value=False):
            yield partial[0], values

    # Altered copies

    def take(self, rows: Array | slice) -> Self:
        """Return the term for those rows, given as indices or as a slice."""
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        designs = tuple(design.take(rows, length) for design in self.designs)
        data = tuple(values[..., rows] if values.size > 1 else values for values in self.data)
        return replace(self, designs=designs, data=data, length=length)

    def with_outcome(self, outcome: Array) -> Self:
        return replace(self, data=(outcome, *self.data[1:]))

    def shifted(self, move: Array) -> Self:
        """Return the term whose value at x is this one's at x + move."""
        designs = tuple(replace(design, offset=np.atleast_1d(design(move))) for design in self.designs)
        return replace(self, designs=designs)

    def held(self, index: int, rows: Array, values: Array) -> Self:
        """Return the term with predictor `index` held at `values`, whatever x is, in the rows that `rows` marks."""
        design = self.designs[index]
        matrix = design.as_sparse(self.length, design.columns.max() + 1)[:, design.columns] * ~rows[:, None]
        held = replace(Design.of(design.columns, matrix.tocsr()), offset=np.where(rows, values, design.offset))
        return replace(self, designs=(*self.designs[:index], held.compacted(), *self.designs[index + 1 :]))

    def confined(self, index: int) -> Self:
        """Return the same term, with a shared predictor's design made sparse, and empty in the rows that ignore it."""
        is_used = np.ones(self.length)
        for rows, expr in branches(self.expr, self.data, self.length):
            is_used[rows] = index in expr.predictors
        design = self.designs[index]
        matrix = sparse.csr_array(is_used[:, None]) @ sparse.csr_array(design.on(design.columns))
        confined = replace(Design.of(design.columns, matrix), offset=design.offset)
        return replace(self, designs=(*self.designs[:index], confined, *self.designs[index + 1 :]))

    def rebased(self, basis: Array) -> Self:
        return replace(self, designs=tuple(design.rebased(basis) for design in self.designs))

    # Ways to divide the rows

    @cached_property
    def _chunks(self) -> list[_Piece[slice]]:
        """Runs of consecutive rows."""
        slices = [slice(start, start + CHUNK) for start in range(0, self.length, CHUNK)]
        return [_Piece(rows, self.take(rows)) for rows in slices]

    @cached_property
    def _branches(self) -> list[_Piece[Array]]:
        """Groups of rows that take the same branches, each with its simpler expression. Empty if that gains nothing."""
        cells = sum(block.matrix.size for design in self.designs for block in design.blocks)
        if cells > _MOST_SORTED_CELLS:
            return []
        groups = branches(self.expr, self.data, self.length)
        return [_Piece(rows, replace(self.take(rows), expr=expr)) for rows, expr in groups]

    @cached_property
    def _summands(self) -> list[_Piece[slice | Array]]:
        """Pieces to work out side by side for a sum, where the rows' order does not matter. Empty if it is short."""
        if self.length >= _SORT_FROM_ROWS and self._branches:
            return [
                _Piece(branch.rows[chunk.rows], chunk.term)
                for branch in self._branches
                for chunk in branch.term._chunks
            ]
        if self.length > CHUNK:
            return [_Piece(chunk.rows, chunk.term) for chunk in self._chunks]
        return []

    @property
    def first_chunk(self) -> "RowTerm":
        """The term for the first rows, which go through the very same operations as they do in the whole term."""
        return self._chunks[0].term if self.length > CHUNK else self

    # Values

    def rows(self, x: Array) -> Array:
        if x.ndim == 2 and len(x) * self.length >= _SORT_FROM_VALUES and self._branches:
            values = np.empty((len(x), self.length))
            for branch in self._branches:
                values[:, branch.rows] = branch.term.rows(x)
            return values
        if self.length > CHUNK:
            return np.concatenate(list(in_parallel(lambda chunk: chunk.term.rows(x), self._chunks)), axis=-1)
        (values,) = self.differentiate(self.predictors(x), VALUE_ONLY)
        return np.broadcast_to(values, (*x.shape[:-1], self.length))

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        if len(points) * self.length >= _SORT_FROM_VALUES and self._branches:
            by_branch = (branch.term.totals(points, branch.select(weights)) for branch in self._branches)
            return sum(by_branch, np.zeros(len(points)))
        tile_rows = max(min(self.length, max(_TILE_ROWS, 2 * CHUNK // max(len(points), 2))), 1)
        tile_points = 2 * CHUNK // tile_rows

        def block_totals(first_row: int, at: Array) -> Array:
            rows = slice(first_row, first_row + tile_rows)
            term = self.take(rows)
            row_weights = None if weights is None else weights[rows]
            tiles = (term.rows(at[first : first + tile_points]) for first in range(0, len(at), tile_points))
            return np.concatenate([weighted(tile, row_weights).sum(axis=1) for tile in tiles])

        if self.length == tile_rows and len(points) > 4 * tile_points:
            # There is only one block of rows, so two threads share the points instead.
            halves = np.array_split(points, 2)
            return np.concatenate(list(in_parallel(lambda half: block_totals(0, half), halves)))
        by_block = in_parallel(lambda first_row: block_totals(first_row, points), range(0, self.length, tile_rows))
        return sum(by_block, np.zeros(len(points)))

    # Derivatives by x

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        if self._summands:
            parts = in_parallel(lambda piece: piece.term.evaluate(x, order, piece.select(weights)), self._summands)
            return reduce(lambda total, part: added(x, [total, part], order), parts)
        value = 0.0
        gradient = np.zeros(len(x)) if order > 0 else ABSENT
        hessian = np.zeros((len(x), len(x))) if order > 1 else ABSENT
        for partial, unweighted in self._row_partials(x, order):
            values = weighted(unweighted, weights)
            if not partial:
                value = float(values.sum())
            elif len(partial) == 1:
                for block in self.designs[partial[0]].blocks:
                    gradient[block.columns] += block.weighted_sum(values)
            else:
                self._add_cross(hessian, partial, values)
        return Point(x, value, gradient, hessian)

    def _add_cross(self, total: Array, pair: Partial, weights: Array) -> None:
        """Add XₐᵀWXᵦ to `total` for that pair of predictors, and its transpose too if they differ."""
        a, b = pair
        for (i, left), (j, right) in product(enumerate(self.designs[a].blocks), enumerate(self.designs[b].blocks)):
            if a == b and j < i:
                continue  # it was added as the transpose of blocks (j, i)
            cross = left.cross(right, weights)
            total[left.columns[:, None], right.columns] += cross
            if a != b or i != j:
                total[right.columns[:, None], left.columns] += cross.T

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        total = np.zeros((len(x), len(x)))
        if self._summands:
            parts = in_parallel(lambda piece: piece.term.score_products(x, piece.select(weights)), self._summands)
            return sum(parts, total)
        for (a, slopes_a), (b, slopes_b) in combinations_with_replacement(self._row_slopes(x), 2):
            self._add_cross(total, (a, b), weighted(slopes_a * slopes_b, weights))
        return total

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        chunks = self._chunks if self.length > CHUNK else [_Piece(slice(0, self.length), self)]
        for first in range(0, len(chunks), cores()):  # a few at a time, since each result is as large as its rows
            batch = chunks[first : first + cores()]
            yield from in_parallel(lambda chunk: (chunk.rows, *chunk.term._along(x, directions)), batch)

    def _along(self, x: Array, directions: Array) -> tuple[Array, Array]:
        """Return the slopes, and minus the second derivatives, by direction and row."""
        moves = [replace(design, offset=np.zeros(1))(directions.T) for design in self.designs]
        slopes, curvatures = np.zeros((2, directions.shape[1], self.length))
        for partial, values in self._row_partials(x, 2, with_value=False):
            if len(partial) == 1:
                slopes += values * moves[partial[0]]
            else:
                a, b = partial
                orderings = 1 if a == b else 2
                curvatures -= (values * orderings) * moves[a] * moves[b]
        return slopes, curvatures

    def jacobian(self, x: Array) -> Array:
        total = np.zeros((self.length, len(x)))
        for index, slopes in self._row_slopes(x):
            for columns, matrix in self.designs[index].blocks:
                total[:, columns] += slopes[:, None] * dense(matrix)
        return total

    def sparse_jacobian(self, x: Array) -> Matrix:
        total = sparse.csr_array((self.length, len(x)))
        for index, slopes in self._row_slopes(x):
            total = total + self.designs[index].as_sparse(self.length, len(x)) * slopes[:, None]
        return total.tocsr()
