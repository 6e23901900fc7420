"""The kinds of likelihood: how a model's rows make up the function that is maximised.

    RowwiseKind    log L(θ) = Σᵢ wᵢ log p(yᵢ | θ)
    PartialKind    log L(θ) = Σᵢ wᵢ log P(row i has its event | the rows that it is compared with, θ)
    MarginalKind   log L(θ) = log ∫ Πᵢ p(yᵢ | θ, u)^wᵢ p(u | θ) du, over the latent variables u (see `integration`)

A job that each kind does in its own way is a method here, and what only some kinds allow is a flag here. So the
inference never asks whether a model has latent variables, and another kind of likelihood is one more class.

A kind holds no data, and so it serves every changed copy of a model. `CompiledModel` forwards the commonest calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import Objective, weighted

if TYPE_CHECKING:
    from workbench.likelihood.marginal.laplace import Marginal
    from workbench.likelihood.model import CompiledModel


@dataclass(frozen=True)
class LikelihoodKind(ABC):
    """What the inference may ask of any likelihood.

    Attributes
    ----------
    name
        As the results give it.
    sums_rows
        Whether the objective is `model.likelihood` itself. A row's term then tells of that row's fit, and the
        likelihood plus the prior is the posterior of the parameters.
    is_costly
        Whether each evaluation solves a problem of its own, so that searches should be few and start well.
    is_conditional
        Whether it takes the number of events as given. A row's term then depends on other rows, and no parameter is
        left for a baseline or a matched set.
    """

    name: str
    sums_rows: ClassVar[bool]
    is_costly: ClassVar[bool]
    is_conditional: ClassVar[bool]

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

    def guide(self, objective: Objective, x: Array) -> Objective:
        """Return a function that equals the objective near x, and may be rougher but cheaper far from it."""
        return objective

    def laplace(self, model: "CompiledModel") -> "Marginal | None":
        """Return Laplace's approximation over the continuous latent variables, or None if there are none."""
        return None

    def with_latents(self, model: "CompiledModel", objective: Objective, x: Array) -> Array:
        """Return all the model's coordinates: these parameters, then any latents at their mode given the data."""
        return np.append(x, model.start[model.size :])

    def at_population(self, model: "CompiledModel", points: Array) -> Array:
        """Return each row of parameters followed by any latents at their mode given no data, as for a new group."""
        return points

    def with_weights(self, model: "CompiledModel", weights: Array | None) -> Density:
        """Return the likelihood's rows as they would be if the data had these weights."""
        return model.likelihood.with_weights(weights)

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
    is_costly: ClassVar[bool] = False
    is_conditional: ClassVar[bool] = False

    def objective(self, model: "CompiledModel") -> Objective:
        return model.likelihood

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
