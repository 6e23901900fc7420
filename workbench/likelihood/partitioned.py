"""The likelihood of a table that stays in its files, of which a weighted sample is in memory.

Each exact evaluation is a pass over the files. But the whole table's log-likelihood ℓ and the sample's s differ by a
function that is very nearly quadratic across a posterior. So near an *anchor* a, where ℓ has been worked out,

    ℓ(x) ≈ s(x) + (ℓ − s)(a) + ∇(ℓ − s)(a)·d + ½ dᵀ∇²(ℓ − s)(a) d,        with d = x − a.

The value, the gradient and the Hessian at the anchor are those of every row, and only the higher derivatives are
estimated. This is the difference estimator of survey sampling. See Quiroz, Kohn, Villani and Tran (2019), "Speeding up
MCMC by efficient data subsampling".
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NoReturn, Protocol, Self, override

import numpy as np

from workbench.common.arrays import Array, Matrix
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.likelihood_kinds import RowwiseKind, SumsOfChecks
from workbench.likelihood.sampling_units import ClusterCount, IndependentScores, SamplingUnits
from workbench.likelihood.term import Point, Term, added

if TYPE_CHECKING:
    from workbench.likelihood.model import CompiledModel


class Totals(Protocol):
    """A function that can be evaluated at many points at once."""

    def totals(self, points: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Anchored:
    """A sample's log-likelihood, corrected so that it has the whole table's value and derivatives at one point."""

    sample: Density
    difference: Point  # the whole's, less the sample's

    @classmethod
    def at(cls, whole: Point, sample: Density) -> "Anchored":
        """Return the function whose anchor is this point of the whole table, which has its Hessian."""
        own = sample.evaluate(whole.x, 2)
        return cls(
            sample, Point(whole.x, whole.value - own.value, whole.gradient - own.gradient, whole.hessian - own.hessian)
        )

    def corrections(self, points: Array) -> Array:
        """Return what is added to the sample's value at a point, or at each of a matrix of points."""
        anchor, value, gradient, hessian, _ = self.difference
        moves = points - anchor
        return np.asarray(value + np.vecdot(moves, gradient + moves @ hessian / 2))

    def evaluate(self, x: Array, order: int) -> Point:
        anchor, _, gradient, hessian, _ = self.difference
        correction = Point(x, float(self.corrections(x)), gradient + hessian @ (x - anchor), hessian)
        return added(x, [self.sample.evaluate(x, order), correction], order)

    def totals(self, points: Array) -> Array:
        """Return the value at each row of `points`."""
        return np.asarray(self.sample.totals(points) + self.corrections(points))


@dataclass(frozen=True, eq=False)
class WholeTerm:
    """A `Term` whose sums are the anchored function's, whatever weights are given, and whose rows are the sample's.

    Far from the anchor its sums are rough. They may guide a search there, but nothing that is reported rests on them.
    """

    anchored: Anchored
    quick_sample: Totals  # the sample's log-likelihood, in the form that is quickest at a sampler's proposals
    is_linear: ClassVar[bool] = False

    @property
    def _sample(self) -> Term:
        (term,) = self.anchored.sample.terms
        return term

    @property
    def length(self) -> int:
        return self._sample.length

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        return self.anchored.evaluate(x, order)

    def totals(self, points: Array, weights: Array | None = None) -> Array:
        return np.asarray(self.quick_sample.totals(points) + self.anchored.corrections(points))

    def rows(self, x: Array) -> Array:
        return self._sample.rows(x)

    def jacobian(self, x: Array) -> Array:
        return self._sample.jacobian(x)

    def sparse_jacobian(self, x: Array) -> Matrix:
        return self._sample.sparse_jacobian(x)

    def along(self, x: Array, directions: Array) -> Iterator[tuple[slice, Array, Array]]:
        return self._sample.along(x, directions)

    def score_products(self, x: Array, weights: Array | None = None) -> Array:
        raise NotImplementedError("The whole table's are kept in `WholeUnits`.")

    def with_outcome(self, outcome: Array) -> Self:
        """Return the term with other outcomes in the sample. Only its rows then have a meaning."""
        return replace(self, anchored=replace(self.anchored, sample=self.anchored.sample.with_outcomes([outcome])))

    def rebased(self, basis: Array) -> Self:
        raise NotImplementedError("The partitions are read in one set of coordinates.")


@dataclass(frozen=True, eq=False, kw_only=True)
class WholeUnits(SamplingUnits):
    """The independent units of a whole table, as they were at its maximum.

    Attributes
    ----------
    count_of_units
        The clusters or, without those, the observations.
    score_products
        The sum over the units of each one's score times its transpose.
    sampled_scores
        Those of some clusters, one to a row, where there are clusters.
    """

    count_of_units: float
    score_products: Array
    sampled_scores: Array | None = None

    @property
    @override
    def independent_count(self) -> float:
        return self.count_of_units

    @property
    @override
    def degrees_of_freedom(self) -> float:
        return self.count_of_units - 1 if self.clusters else np.inf

    @override
    def meat(self, likelihood: Density, x: Array, directions: Array, scores: Iterable[ScoreBlock]) -> Array:
        correction = self.independent_count / self.degrees_of_freedom if self.clusters else 1.0
        return np.asarray(directions.T @ self.score_products @ directions * correction)


@dataclass(frozen=True, eq=False)
class PartitionedKind(RowwiseKind):
    """The plain sum of rows that are not in memory. Unlike other kinds, it is of one table and one fit."""

    units: WholeUnits = field(kw_only=True)
    observation_count: int = field(kw_only=True)
    clusters: ClusterCount | None = field(kw_only=True)
    checks: SumsOfChecks = field(kw_only=True)

    sums_rows: ClassVar[bool] = False
    is_costly: ClassVar[bool] = True
    is_partitioned: ClassVar[bool] = True

    @property
    @override
    def can_simulate(self) -> bool:
        return False

    @property
    @override
    def sums_of_checks(self) -> SumsOfChecks:
        return self.checks

    @override
    def rows_at_hand(self, model: "CompiledModel") -> Density:
        (term,) = model.likelihood.terms
        assert isinstance(term, WholeTerm)
        return term.anchored.sample

    @override
    def observations(self, model: "CompiledModel") -> int:
        return self.observation_count

    @override
    def cluster_count(self, model: "CompiledModel") -> ClusterCount | None:
        return self.clusters

    @override
    def scored_units(self, model: "CompiledModel") -> SamplingUnits:
        return self.units

    @override
    def independent_scores(self, model: "CompiledModel", x: Array, directions: Array) -> Iterator[IndependentScores]:
        """Yield the sampled rows' derivatives or, with clusters, some clusters' own slopes and the sample's curvatures.

        The sample takes the rows that few others are like, so it shows well where a few clusters hold the information.
        """
        units, size = self.units, directions.shape[1]
        by_row = model.unit_scores(x, directions)
        if units.sampled_scores is None or units.clusters is None:
            yield from units.independent_scores(by_row, size)
            return
        slopes = (units.sampled_scores @ directions).T
        count = slopes.shape[1]
        yield IndependentScores(slopes, np.zeros_like(slopes), np.full(count, units.count_of_units / count))
        for clusters in units.independent_scores(by_row, size):
            yield clusters._replace(slopes=np.zeros_like(clusters.slopes))

    @override
    def with_weights(self, model: "CompiledModel", weights: Array | None) -> NoReturn:
        raise NotImplementedError("The rows that are not in memory cannot be given other weights.")
