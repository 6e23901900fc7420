"""A factor R of a field's covariance, R·Rᵀ = H⁻¹, as numbers that vary smoothly with the hyperparameters.

H is minus the Hessian of the joint log density in the latents. R·z is worked out in four steps:

1. Each z is multiplied by a scale.
2. The latents that are eliminated last get a dense matrix times theirs. If they are few, that is the unit triangle of
   their Cholesky factor. If not, it is a fixed basis in which their precision is diagonal at two values of the
   hyperparameters. It then is so at every value if the precision is a·A + b·B, as a prior's and the data's are.
3. The others follow by back substitution, through the stages of `likelihood.marginal.sparse_cholesky`.
4. Each update of rank one, such as an ICAR's constraint, shrinks the result along one direction.

Whatever the numbers, R is invertible, and its determinant is a constant times the product of the scales and the
shrinkages. So an error in interpolating them costs only efficiency.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.marginal.laplace import Mode
from workbench.likelihood.marginal.sparse_cholesky import Pattern, Updated
from workbench.posterior.samplers.coordinates import FactorBlock, LatentFactor
from workbench.posterior.samplers.interpolation import Table

_MOST_TRIANGULAR = 64  # latents that are eliminated last, beyond which they get a fixed basis
_FEW_FOR_BASIS = 450  # for which a product with that basis is quicker than stages that fill the matrix in
_DENSE_SHARE = 0.05  # of a matrix's entries, above which a dense product is the quicker
_CHEAP_LINKS = 2.5  # for each latent of a stage, as in a chain
_SPREAD_DRAWS = 8  # which give each latent's standard deviation roughly


class FactorNumbers[T](NamedTuple):
    """The numbers that make up the factor, or something for each of them."""

    log_scales: T
    triangle: T  # empty if there is a fixed basis
    multipliers: T  # of all the stages, the last first
    directions: T  # a row for each update
    log_shrinkages: T


class _StageLayout(NamedTuple):
    """Where a stage's multipliers stand: each ties one of its latents to one that is eliminated later."""

    latents: Array
    rows: Array
    columns: Array


class FactorLayout(NamedTuple):
    """What does not vary with the hyperparameters."""

    basis: Array | None
    stages: tuple[_StageLayout, ...]  # the last to be eliminated first
    order: Array  # where each latent is among the values, which come block by block
    updates: Array  # the vector v of each

    def correlate(self, tables: FactorNumbers[Table], weights: Any, z: Any) -> tuple[Any, Any]:
        """Return R·z and log det R up to a constant, where the nodes of the tables have these weights."""
        xp = z.__array_namespace__()
        log_scales, triangle, multipliers, directions, log_shrinkages = (table.at(weights) for table in tables)
        blocks = []
        for latents, rows, columns in self.stages:
            blocks.append(FactorBlock(np.ones(len(latents)), multipliers[: len(rows)], (rows, columns)))
            multipliers = multipliers[len(rows) :]
        dense_factor = self.basis
        if dense_factor is None:
            dense_factor = xp.triu(triangle, k=1) + np.eye(len(triangle))
        values = LatentFactor(dense_factor, tuple(blocks), self.order).correlate(z * xp.exp(log_scales))
        for vector, direction, log_shrinkage in zip(self.updates, directions, log_shrinkages, strict=True):
            values = values + direction * (xp.expm1(log_shrinkage) * (vector @ values) / (vector @ direction))
        return values, log_scales.sum() + log_shrinkages.sum()


class Elimination:
    """The plan by which a field's factor is worked out, in the same way at any hyperparameters."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._patterns = [pattern.without_updates]  # before each stage, and after the last
        while _is_worth_a_stage(self._patterns[-1]):
            stage = self._patterns[-1].first_stage
            assert stage is not None
            self._patterns.append(stage.schur_pattern)
        self._stages: list[Any] = [pattern.first_stage for pattern in self._patterns[:-1]]
        self.dense_size = self._patterns[-1].size
        self.multiplier_count = sum(len(stage.links) for stage in self._stages)

    def layout(self, first: Mode, second: Mode) -> FactorLayout:
        """Return the factor's fixed part, given the latents' modes at two values of the hyperparameters."""
        basis = None
        if self.dense_size > _MOST_TRIANGULAR:
            _, basis = linalg.eigh(self._eliminated(second)[2].toarray(), self._eliminated(first)[2].toarray())
        order = np.arange(self.dense_size)
        stages = []
        for stage in reversed(self._stages):
            stages.append(_StageLayout(stage.chosen, stage.link_rows, order[stage.link_columns]))
            places = np.append(order, len(order) + np.arange(len(stage.chosen)))
            order = places[np.argsort(np.append(stage.rest, stage.chosen))]
        updates = np.reshape([step.vector for step in _updates(first)], (-1, self._pattern.size))
        return FactorLayout(basis, tuple(stages), order, updates)

    def numbers(self, layout: FactorLayout, mode: Mode) -> tuple[FactorNumbers[Array], FactorNumbers[Array]] | None:
        """Return the factor's numbers at a mode, and how many standard deviations a unit of error in each is worth."""
        updates = _updates(mode)
        if len(updates) != len(layout.updates):
            return None
        pivots, multipliers, rest = self._eliminated(mode)
        if layout.basis is None:
            inverse_factor = linalg.inv(np.linalg.cholesky(rest.toarray(), upper=True))
            scales = inverse_factor.diagonal()
            triangle = inverse_factor / scales
            of_triangle = np.outer(np.sqrt(rest.diagonal()), scales)
        else:
            precision = rest.toarray() if rest.nnz > _DENSE_SHARE * self.dense_size**2 else rest
            scales = (layout.basis * (precision @ layout.basis)).sum(axis=0) ** -0.5
            triangle = of_triangle = np.empty((0, 0))

        size = self._pattern.size
        spreads = np.empty(size)
        z = np.random.default_rng(0).standard_normal((size, _SPREAD_DRAWS))
        spreads[layout.order] = mode.factor.correlate(z).std(axis=1)
        of_multipliers = [
            np.sqrt(of_stage[stage.rows]) * spreads[stage.columns]
            for stage, of_stage in zip(layout.stages, pivots, strict=True)
        ]
        variances = np.array([step.vector @ step.solved for step in updates])  # of vᵀu, before each update
        shrinkages = np.array([step.ratio for step in updates]) ** -0.5
        precisions = mode.information[self._pattern.diagonal]

        numbers = FactorNumbers(
            log_scales=np.log(np.concatenate([scales, *(of_stage**-0.5 for of_stage in pivots)])),
            triangle=triangle,
            multipliers=np.concatenate([np.empty(0), *multipliers]),
            directions=np.reshape([step.solved for step in updates], (-1, size)) / variances[:, None],
            log_shrinkages=np.log(shrinkages),
        )
        return numbers, FactorNumbers(
            log_scales=np.ones(size),
            triangle=of_triangle,
            multipliers=np.concatenate([np.empty(0), *of_multipliers]),
            directions=np.sqrt(np.outer((1 - shrinkages) ** 2 * variances, np.abs(precisions))),
            log_shrinkages=np.ones(len(updates)),
        )

    def _eliminated(self, mode: Mode) -> tuple[list[Array], list[Array], Matrix]:
        """Return the stages' pivots and multipliers, the last stage's first, and the precision of what is left."""
        values = mode.information[: len(self._pattern.keys)].copy()
        values[self._pattern.diagonal[self._pattern.anchors]] *= 2  # as in the base of an `Updated` factorisation
        pivots, multipliers = [], []
        for pattern, stage in zip(self._patterns, self._stages, strict=False):
            of_chosen, of_links, values = stage.eliminate(pattern, values)
            pivots.append(of_chosen)
            multipliers.append(of_links)
        return pivots[::-1], multipliers[::-1], self._patterns[-1].matrix(values)


def _is_worth_a_stage(pattern: Pattern) -> bool:
    stage = pattern.first_stage
    if stage is None:
        return False
    return pattern.size > _FEW_FOR_BASIS or len(stage.links) <= _CHEAP_LINKS * len(stage.chosen)


def _updates(mode: Mode) -> tuple[Any, ...]:
    return mode.factor.steps if isinstance(mode.factor, Updated) else ()
