"""A term whose rows depend on x only through a few linear predictors.

The derivatives by the predictors are taken row by row, and BLAS does the rest: the Hessian is XᵀWX.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, reduce
from itertools import combinations_with_replacement, product
from typing import Any, Self

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.threads import cores, in_parallel
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.expression import ZERO, Expr
from workbench.likelihood.rowwise.kernel import Kernel, branches, fixed_value, kernel
from workbench.likelihood.rowwise.linear_predictor import Design, dense
from workbench.likelihood.term import ABSENT, Point, added, weighted

CHUNK = 32_768  # values at a time: the temporaries stay in the cache
_MANY_ROWS, _MANY_VALUES = 16_384, 200_000  # from which it pays to sort the rows by their branches
_MOST_COPIED = 30_000_000  # cells of the designs, beyond which a sorted copy costs more than it saves

type Partial = tuple[int, ...]  # the predictors by which to differentiate; () is the value


@lru_cache(maxsize=512)
def partials_to(expr: Expr, order: int) -> tuple[Partial, ...]:
    """The partial derivatives up to this order that are not identically zero."""
    every = (p for n in range(1, order + 1) for p in combinations_with_replacement(sorted(expr.predictors), n))
    return ((), *(partial for partial in every if reduce(derivative, partial, expr) is not ZERO))


@lru_cache(maxsize=512)
def _kernel(expr: Expr, partials: tuple[Partial, ...], zero_absorbs: bool) -> Kernel:
    return kernel(tuple(reduce(derivative, partial, expr) for partial in partials), zero_absorbs)


@dataclass(frozen=True, eq=False)
class RowTerm:
    expr: Expr
    designs: tuple[Design, ...]
    data: tuple[Array, ...]  # the outcome first
    length: int
    precision: type = np.float64  # in which the rows are worked out
    _fixed: dict[Expr, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowTerm, tuple(getattr(self, f.name) for f in fields(self) if f.init)

    @property
    def is_linear(self) -> bool:
        return all(len(partial) < 2 for partial in partials_to(self.expr, 2))

    def predictors(self, x: Array) -> list[Any]:
        return [design(x) for design in self.designs]

    def differentiate(self, predictors: list[Any], partials: tuple[Partial, ...]) -> tuple[Any, ...]:
        """Those partial derivatives in each row. One that is the same in all rows may be a single number."""
        found = self._run(_kernel(self.expr, partials, False), predictors)
        if math.isfinite(sum(values.sum() for partial, values in zip(partials, found, strict=True) if partial)):
            return found
        return tuple(map(self._mended, partials, found, self._run(_kernel(self.expr, partials, True), predictors)))

    def _mended(self, partial: Partial, plain: Any, absorbing: Any) -> Any:
        """At a dose of zero or an infinite bound the chain rule meets 0·∞, where the row is in fact constant."""
        if not partial:
            return plain
        values = np.where(np.isfinite(plain), plain, absorbing)
        for design in (self.designs[index] for index in partial if not self.designs[index].shared):
            values = np.where(design.idle_rows, 0.0, values)
        return values

    def _run(self, code: Kernel, predictors: list[Any]) -> tuple[Any, ...]:
        run, fixed = code
        for expr in fixed:
            if expr not in self._fixed:
                values = fixed_value(expr, self.data)
                # A condition that holds in all rows or in none, as most checks do, then costs no pass over them.
                is_uniform = values.dtype == bool and values.size and (values.all() or not values.any())
                is_narrowed = self.precision is np.float32 and values.dtype != bool
                values = values.astype(np.float32) if is_narrowed else values
                self._fixed[expr] = values.flat[0] if is_uniform else values
        found = run(predictors, [self._fixed[expr] for expr in fixed])
        return tuple(values.astype(float) for values in found) if self.precision is np.longdouble else found

    def take(self, rows: Array | slice) -> Self:
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        designs = tuple(design.take(rows, length) for design in self.designs)
        data = tuple(values[..., rows] if values.size > 1 else values for values in self.data)
        return replace(self, designs=designs, data=data, length=length)

    def with_outcome(self, outcome: Array) -> Self:
        return replace(self, data=(outcome, *self.data[1:]))

    def shifted(self, move: Array) -> Self:
        """The term at x + move."""
        return replace(self, designs=tuple(replace(d, offset=np.atleast_1d(d(move))) for d in self.designs))

    def held(self, index: int, rows: Array, values: Array) -> Self:
        """With that predictor at these values in the marked rows, whatever x is."""
        design = self.designs[index]
        matrix = design.as_sparse(self.length, design.columns.max() + 1)[:, design.columns] * ~rows[:, None]
        fixed = replace(Design.of(design.columns, matrix.tocsr()), offset=np.where(rows, values, design.offset))
        return replace(self, designs=(*self.designs[:index], fixed.compacted(), *self.designs[index + 1 :]))

    def rebased(self, basis: Array) -> Self:
        return replace(self, designs=tuple(design.rebased(basis) for design in self.designs))

    @cached_property
    def _chunks(self) -> list[tuple[slice, "RowTerm"]]:
        slices = [slice(start, start + CHUNK) for start in range(0, self.length, CHUNK)]
        return [(rows, self.take(rows)) for rows in slices]

    @cached_property
    def _branches(self) -> list[tuple[Array, "RowTerm"]]:
        cells = sum(block.matrix.size for design in self.designs for block in design.blocks)
        if cells > _MOST_COPIED:
            return []
        found = branches(self.expr, self.data, self.length)
        return [(rows, replace(self.take(rows), expr=expr)) for rows, expr in found]

    @cached_property
    def _summands(self) -> list[tuple[Any, "RowTerm"]]:
        """Parts to work out side by side, where the order of the rows is no matter. None if it is short."""
        if self.length >= _MANY_ROWS and self._branches:
            return [(rows[some], chunk) for rows, branch in self._branches for some, chunk in branch._chunks]
        return self._chunks if self.length > CHUNK else []

    @property
    def first_chunk(self) -> "RowTerm":
        """Rows that take the very steps that all the rows take."""
        return self._chunks[0][1] if self.length > CHUNK else self

    def rows(self, x: Array) -> Array:
        if x.ndim == 2 and len(x) * self.length >= _MANY_VALUES and self._branches:
            found = np.empty((len(x), self.length))
            for rows, branch in self._branches:
                found[:, rows] = branch.rows(x)
            return found
        if self.length > CHUNK:
            return np.concatenate(list(in_parallel(lambda chunk: chunk[1].rows(x), self._chunks)), axis=-1)
        (values,) = self.differentiate(self.predictors(x), ((),))
        return np.broadcast_to(values, (*x.shape[:-1], self.length))

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        if len(points) * self.length >= _MANY_VALUES and self._branches:
            parts = (part.totals(points, None if weights is None else weights[rows]) for rows, part in self._branches)
            return sum(parts, np.zeros(len(points)))
        height = min(self.length, 1024)
        step = 2 * CHUNK // max(height, 1)

        def of_rows(task: tuple[int, Array]) -> Array:
            rows, some = slice(task[0], task[0] + height), task[1]
            part, part_weights = self.take(rows), None if weights is None else weights[rows]
            blocks = (part.rows(some[first : first + step]) for first in range(0, len(some), step))
            return np.concatenate([weighted(block, part_weights).sum(axis=1) for block in blocks])

        # With one block of rows, two cores share the points.
        is_shared = self.length == height and len(points) > 4 * step
        starts, halves = range(0, self.length, max(height, 1)), np.array_split(points, 1 + is_shared)
        found = in_parallel(of_rows, list(product(starts, halves)))
        return np.concatenate(list(found)) if is_shared else sum(found, np.zeros(len(points)))

    def _row_partials(self, x: Array, order: int) -> Iterator[tuple[Partial, Array]]:
        partials = partials_to(self.expr, order)
        for partial, values in zip(partials, self.differentiate(self.predictors(x), partials), strict=True):
            yield partial, values if values.ndim else np.full(self.length, values)

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        if self._summands:
            parts = in_parallel(
                lambda chunk: chunk[1].evaluate(x, order, None if weights is None else weights[chunk[0]]),
                self._summands,
            )
            return reduce(lambda a, b: added(x, [a, b], order), parts)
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
        first, second = (self.designs[index].blocks for index in pair)
        is_square = pair[0] == pair[1]
        for (i, a), (j, b) in product(enumerate(first), enumerate(second)):
            if is_square and j < i:
                continue
            cross = a.cross(b, weights)
            total[a.columns[:, None], b.columns] += cross
            if not is_square or i != j:
                total[b.columns[:, None], a.columns] += cross.T

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        total = np.zeros((len(x), len(x)))
        if self._summands:
            parts = in_parallel(
                lambda chunk: chunk[1].score_products(x, None if weights is None else weights[chunk[0]]), self._summands
            )
            return sum(parts, total)
        scores = [(partial[0], values) for partial, values in self._row_partials(x, 1) if partial]
        for (i, a), (j, b) in combinations_with_replacement(scores, 2):
            self._add_cross(total, (i, j), weighted(a * b, weights))
        return total

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        chunks = self._chunks if self.length > CHUNK else [(slice(0, self.length), self)]
        for first in range(0, len(chunks), cores()):  # a few at a time, since each result is as large as its rows
            some = chunks[first : first + cores()]
            yield from in_parallel(lambda chunk: (chunk[0], *chunk[1]._along(x, directions)), some)

    def _along(self, x: Array, directions: Array) -> tuple[Array, Array]:
        moves = [replace(design, offset=np.zeros(1))(directions.T) for design in self.designs]
        slopes, curvatures = np.zeros((2, directions.shape[1], self.length))
        for partial, values in self._row_partials(x, 2):
            if len(partial) == 1:
                slopes += values * moves[partial[0]]
            elif partial:
                curvatures -= (values * (1 + (partial[0] != partial[1]))) * moves[partial[0]] * moves[partial[1]]
        return slopes, curvatures

    def jacobian(self, x: Array) -> Array:
        total = np.zeros((self.length, len(x)))
        for partial, values in self._row_partials(x, 1):
            if partial:
                for columns, matrix in self.designs[partial[0]].blocks:
                    total[:, columns] += values[:, None] * dense(matrix)
        return total

    def sparse_jacobian(self, x: Array) -> Matrix:
        parts = (
            self.designs[p[0]].as_sparse(self.length, len(x)) * v[:, None] for p, v in self._row_partials(x, 1) if p
        )
        return sum(parts, sparse.csr_array((self.length, len(x)))).tocsr()
