"""The kinds of likelihood: how a model's rows make up the function that is maximised.

    RowwiseKind    log L(θ) = Σᵢ wᵢ log p(yᵢ | θ)
    PartialKind    log L(θ) = Σᵢ wᵢ log P(row i has its event | the rows that it is compared with, θ)
    MarginalKind   log L(θ) = log ∫ Πᵢ p(yᵢ | θ, u)^wᵢ p(u | θ) du, over the latent variables u (see `integration`)
    SummedKind     log L(θ) = log Σ Πᵢ p(yᵢ | θ, z)^wᵢ p(z | θ), over the discrete latents z (see `summation`)

A job that each kind does in its own way is a method here, and a fact on which a caller's work depends is a flag. The
numerical code asks these. It reads `model.latents` where it works with those variables themselves, or names them.

These flags are separate questions, though some agree in most kinds. With random effects beside its discrete latents, a
`SummedKind` has those of a `MarginalKind`.

                          rowwise, partial   marginal   summed
    sums_rows             yes                no         no
    rows_have_latents     no                 yes        yes
    has_random_effects    no                 yes        no
    is_costly             no                 yes        no

Another kind is one more class, and a line in `ModelGraph._kind_of` that chooses it. Whatever asks `sums_rows` is left
out for such a kind, or done in a slower, general way, until it is given a method here.

Apart from `PartitionedKind`, a kind holds no data, and so it serves every changed copy of a model.
 `CompiledModel` forwards the commonest calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.sampling_units import ClusterCount, IndependentScores, SamplingUnits
from workbench.likelihood.term import Objective, weighted

if TYPE_CHECKING:
    from workbench.likelihood.marginal.laplace import Marginal
    from workbench.likelihood.marginal.quadrature import Integration
    from workbench.likelihood.model import CompiledModel


class RowValues(Protocol):
    """Something that has a value for each row of the likelihood."""

    def rows(self, x: Array) -> Array:
        """Return the values at one point or, if `x` is a matrix of points, a row of values for each."""


class Completed(NamedTuple):
    """Draws of all of a model's coordinates."""

    points: Array
    are_sums_settled: bool  # whether every sum and integral over the latents passed its check


class SumsOfChecks(NamedTuple):
    """What the checks of fit need of rows that are not in memory, at their maximum. Either may be empty."""

    dispersion: Array  # as `dispersion_sums` gives them
    by_risk: Array  # in narrow bins of the fitted risk: the expected events, the events, and the non-events


@dataclass(frozen=True)
class LikelihoodKind(ABC):
    """What the inference may ask of any likelihood.

    Attributes
    ----------
    name
        As the results give it.
    sums_rows
        Whether the objective is `model.likelihood` itself, with every row at hand. Code may then take the objective
        apart: drop rows, reweight them, or hold some at their limit.
    rows_have_latents
        Whether a row's term needs values of latent variables beside the parameters. It is then not that row's fitted
        distribution, and its shape in the parameters is not the objective's. Unlike `sums_rows`, this is about what a
        row means, and not about how the rows are added up.
    has_random_effects
        Whether those latents are continuous effects that rows may share. The precision then rests on the number of
        groups, which may be small however many rows there are. A discrete label for each row is no such effect.
    is_costly
        Whether one evaluation is slow, so that searches should be few and start well. It is about time alone.
    is_conditional
        Whether it takes the number of events as given. A row's term then depends on other rows, and no parameter is
        left for a baseline or a matched set.
    is_approximate
        Whether its values have an error that nothing bounds, as those of Laplace's method have.
    corrects_laplace
        Whether it removes an error that Laplace's method would make in this model. Its values are then not to be
        compared with approximate ones.
    is_gaussian_integral
        Whether it integrates over latents that are exactly gaussian given the data, as in a linear mixed model.
    is_partitioned
        Whether it is the sum over a table that stays in its files, of which the model's rows are a weighted sample.
    """

    name: str
    sums_rows: ClassVar[bool]
    rows_have_latents: ClassVar[bool]
    has_random_effects: ClassVar[bool]
    is_costly: ClassVar[bool]
    is_conditional: ClassVar[bool]
    is_approximate: ClassVar[bool] = False
    corrects_laplace: ClassVar[bool] = False
    is_gaussian_integral: ClassVar[bool] = False
    is_partitioned: ClassVar[bool] = False

    @property
    def sums_of_checks(self) -> SumsOfChecks | None:
        """Return those of a table that stays in its files, or None if its rows are at hand."""
        return None

    def independent_scores(self, model: "CompiledModel", x: Array, directions: Array) -> Iterator[IndependentScores]:
        """Yield each independent unit's derivatives along these directions, for its share of the information."""
        return model.scored_units.independent_scores(model.unit_scores(x, directions), directions.shape[1])

    def rows_at_hand(self, model: "CompiledModel") -> Density | None:
        """Return a plain sum over the model's rows that is its likelihood or stands for it, if there is one."""
        return model.likelihood if self.sums_rows else None

    @property
    def scale(self) -> str:
        """Return, in a message's words, what it is a likelihood of. Maxima are compared only on the same scale."""
        return "a likelihood of all the observations"

    @property
    def can_subsample(self) -> bool:
        """Return whether a sample of the rows has a likelihood with much the same maximum as the whole."""
        return self.sums_rows and not self.is_conditional

    @property
    def can_simulate(self) -> bool:
        """Return whether it describes the outcomes fully enough for new ones to be drawn."""
        return not self.is_conditional

    # The function that is maximised.

    @abstractmethod
    def objective(self, model: "CompiledModel") -> Objective:
        """Return the log-likelihood as a function of the parameters."""

    def summed_model(self, model: "CompiledModel") -> "CompiledModel":
        """Return the model of the continuous coordinates alone, in which any discrete latents are summed out."""
        return model

    def most_exact(self, model: "CompiledModel") -> "LikelihoodKind":
        """Return the kind with the most exact integral that is feasible, or this one if there is none better."""
        return self

    def with_summed_latents(self, model: "CompiledModel", points: Array, rng: np.random.Generator) -> "Completed":
        """Return draws of the summed model's coordinates, each followed by a draw of the latents that it lacks."""
        return Completed(points, are_sums_settled=True)

    def rounding_at(self, model: "CompiledModel", objective: Objective, x: Array) -> float:
        """Return how far rounding may move the objective at x, where terms cancel that are far larger than it."""
        return 0.0

    def why_inexact(self, model: "CompiledModel", x: Array) -> str | None:
        """Return why the objective cannot be relied on at these parameters, if its own checks cannot show that."""
        return None

    def guide(self, objective: Objective, x: Array) -> Objective:
        """Return a function that equals the objective near x, and may be rougher but cheaper far from it."""
        return objective

    def closed_form(self, model: "CompiledModel") -> Density | None:
        """Return the exact log-likelihood of the parameters as a density, or None if it has no such form.

        A density scores thousands of points at once, as the quick sampler, importance sampling and a scan need.
        """
        return None

    def audited_part(self, model: "CompiledModel", objective: Objective) -> Objective:
        """Return as much of the objective as must be checked to show that its derivatives are right."""
        return objective

    def quadrature_at(self, objective: Objective, x: Array) -> "Integration | None":
        """Return the rule by which the objective is integrated at x, with its error, or None if it uses none."""
        return None

    def laplace(self, model: "CompiledModel") -> "Marginal | None":
        """Return Laplace's approximation over the continuous latent variables, or None if there are none."""
        return None

    def with_latents(self, model: "CompiledModel", objective: Objective, x: Array) -> Array:
        """Return all the model's coordinates: these parameters, then any latents at their mode given the data."""
        return np.append(x, model.start[model.size :])

    def at_population(self, model: "CompiledModel", points: Array) -> Array:
        """Return each row of parameters followed by any latents at their mode given no data, as for a new group."""
        return points

    def rows_given_others(self, model: "CompiledModel") -> RowValues:
        """Return each row's log density given the other rows and the continuous coordinates, as LOO needs it."""
        return model.likelihood

    def with_weights(self, model: "CompiledModel", weights: Array | None) -> Density:
        """Return the likelihood's rows as they would be if the data had these weights."""
        return model.likelihood.with_weights(weights)

    # Counts.

    def observations(self, model: "CompiledModel") -> int | None:
        """Return n, in which a repeat, a trial or a Potential's row counts one. None if a Potential has summed them."""
        if model.potential_rows is None:
            return None
        if model.outcomes and model.units.has_frequencies:
            observed = model.units.count(np.concatenate([outcome.trials_by_row for outcome in model.outcomes]))
        else:
            observed = sum(outcome.observations for outcome in model.outcomes)
        return observed + model.potential_rows

    def cluster_count(self, model: "CompiledModel") -> ClusterCount | None:
        """Return how many clusters the scored units are in, or None if those have no clusters."""
        clusters = self.scored_units(model).clusters
        if clusters is None:
            return None
        sizes = model.units.counts_by(clusters.codes[self.unit_of_row(model)])
        return ClusterCount(len(sizes), float(sizes.sum() ** 2 / (sizes @ sizes)))

    # Scores, for the sandwich covariance.

    @abstractmethod
    def scored_units(self, model: "CompiledModel") -> SamplingUnits:
        """Return the smallest units that have scores of their own."""

    @abstractmethod
    def unit_of_row(self, model: "CompiledModel") -> Array:
        """Return, for each row of the likelihood, which of the scored units it is in."""

    @abstractmethod
    def unit_scores(self, model: "CompiledModel", x: Array, directions: Array) -> Iterator[ScoreBlock]:
        """Yield the scored units' derivatives along each column of `directions`, a block of units at a time."""

    # The bootstrap.

    @abstractmethod
    def resampled_units(self, model: "CompiledModel") -> SamplingUnits:
        """Return the units that a bootstrap resample gives new weights."""

    @abstractmethod
    def resampled(self, model: "CompiledModel", weights: Array) -> "CompiledModel":
        """Return the model of a resample, given a weight for each of those units."""

    @abstractmethod
    def resampled_row_weights(self, model: "CompiledModel", weights: Array) -> Array:
        """Return the rows' weights in each resample. Both matrices have a row for each resample."""

    @abstractmethod
    def resampled_logliks(self, model: "CompiledModel", points: Array, weightings: list[Array]) -> list[Array]:
        """Return, for each matrix of units' weights, the log-likelihood of each point under the matching row."""


@dataclass(frozen=True)
class RowwiseKind(LikelihoodKind):
    """The plain sum of the rows' log-likelihoods, in which each row is a unit."""

    name: str = "exact"
    sums_rows: ClassVar[bool] = True
    rows_have_latents: ClassVar[bool] = False
    has_random_effects: ClassVar[bool] = False
    is_costly: ClassVar[bool] = False
    is_conditional: ClassVar[bool] = False

    def objective(self, model: "CompiledModel") -> Objective:
        return model.likelihood

    def closed_form(self, model: "CompiledModel") -> Density:
        return model.likelihood

    def audited_part(self, model: "CompiledModel", objective: Objective) -> Objective:
        """Return the first rows, which show a wrong derivative as well as all of them would."""
        return model.likelihood.first_chunks

    def scored_units(self, model: "CompiledModel") -> SamplingUnits:
        return model.units

    def unit_of_row(self, model: "CompiledModel") -> Array:
        return np.arange(model.likelihood.length)

    def unit_scores(self, model: "CompiledModel", x: Array, directions: Array) -> Iterator[ScoreBlock]:
        return model.likelihood.along(x, directions)

    def resampled_units(self, model: "CompiledModel") -> SamplingUnits:
        return model.units

    def resampled(self, model: "CompiledModel", weights: Array) -> "CompiledModel":
        return model.with_weights(weights)

    def resampled_row_weights(self, model: "CompiledModel", weights: Array) -> Array:
        return weights

    def resampled_logliks(self, model: "CompiledModel", points: Array, weightings: list[Array]) -> list[Array]:
        logliks = model.likelihood.rows(points)
        return [weighted(logliks, weights).sum(axis=1) for weights in weightings]


@dataclass(frozen=True)
class PartialKind(RowwiseKind):
    """Cox's partial likelihood or a conditional logit's: still a sum of rows, but of rows that are compared."""

    name: str
    is_conditional: ClassVar[bool] = True

    @property
    def scale(self) -> str:
        return f"a {self.name}"

    def with_weights(self, model: "CompiledModel", weights: Array | None) -> Density:
        """Return the rows with the weights inside the risk sets too, and not only on each row's own term."""
        term = model.likelihood.partial
        assert term is not None
        return Density((replace(term, ranking=term.ranking.with_frequencies(weights)),), weights)
