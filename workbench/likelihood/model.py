"""A model once its graph has been read: everything that the inference needs, and nothing of PyMC.

A model's parameters in terms: sets that a change of reference level or of origin mixes among themselves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.term import Objective, Quantity, Term


class ModelTerm(NamedTuple):
    """Such a change also adds to a term some multiples of the terms that contain it, as `a:b` contains `a`."""

    labels: tuple[str, ...]  # of its parameters
    containing: tuple[str, ...] = ()  # likewise, of those terms


type Range = tuple[float, float]

_SERIES = ("autoregressive", "randomwalk", "garch11", "eulermaruyama")


class Transform(Enum):
    """How a variable's declared values come from its unconstrained coordinates."""

    IDENTITY = auto()
    ELEMENTWISE = auto()  # each value from its own coordinate, as exp does
    SIMPLEX = auto()
    CIRCULAR = auto()  # an angle
    MIXING = auto()  # an ordering, a sum to zero, or any Deterministic


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    labels: tuple[str, ...]  # one for each element
    shape: tuple[int, ...]
    axes: dict[str, list[Any]]  # each dimension's name and coordinate values
    values: Quantity
    transform: Transform
    coordinates: range = range(0)
    prior: str = ""  # as it is written in a message
    is_correlation: bool = False
    uses_latents: bool = False  # or predictions. It is no function of the parameters, and has a posterior alone
    is_by_row: bool = False  # a Deterministic with a value for each row
    ranges: tuple[Range, ...] = ()  # of each element, where the transform mixes them and they are known
    unbounded: tuple[int, ...] = ()  # coordinates that the transform leaves as they are
    declared: "Variable | None" = None  # PyMC's own, where other values are reported: a Cholesky factor
    is_asked: bool = False  # by --derive
    has_steps: bool = False  # so that its slope says nothing of how uncertain it is

    @classmethod
    def scalar(cls, label: str, values: Quantity, limits: Range | None = None, **details: Any) -> "Variable":
        """A quantity that was asked for, and is no part of the graph."""
        transform = Transform.IDENTITY if values.is_linear else Transform.MIXING
        return cls(label, (label,), (), {}, values, transform, ranges=(limits,) if limits else (), **details)

    def rebased(self, basis: Array) -> "Variable":
        return replace(self, values=self.values.rebased(basis), declared=self.declared and self.declared.rebased(basis))


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str
    family: str
    values: Array
    is_mass: Array  # in each row, whether the likelihood is a probability rather than a density
    trials: Array | None
    mean: Term | None
    variance: Term | None
    has_common_limits: bool = True  # if it is censored: at the same values in every row
    given: int = 0  # values that have no distribution, as the first of a series with a Flat start
    cuts: tuple[Term, ...] = ()  # of ordered levels: each rises with the chance of being at or below its own
    limits: Array | None = None  # of times: when each row's follow-up ends, if it has had no event
    entries: Array | None = None  # and when it began, if not at 0

    def with_values(self, values: Array) -> "Outcome":
        return replace(self, values=values, is_mass=self.is_mass if self.limits is None else values >= self.limits)

    def rebased(self, basis: Array) -> "Outcome":
        mean, variance = (moment and moment.rebased(basis) for moment in (self.mean, self.variance))
        return replace(self, mean=mean, variance=variance, cuts=tuple(cut.rebased(basis) for cut in self.cuts))

    @property
    def observations(self) -> int:
        """A series is one row of the likelihood, and each of its values an observation."""
        if self.trials is not None:
            return int(self.trials.sum())
        return self.values.size if self.is_mass.size == 1 or self.family in _SERIES else self.is_mass.size

    @property
    def is_count(self) -> bool:
        return self.values.dtype.kind in "iub" and self.values.size == self.is_mass.size

    @property
    def is_binary(self) -> bool:
        """Each row is one or more yes/no trials."""
        return self.family in ("bernoulli", "binomial")


class Unnormalised(NamedTuple):
    """Why a density has no known total."""

    reason: str
    is_improper: bool = False


class Clusters(NamedTuple):
    """Sets of rows that may be alike in ways that the model does not say."""

    name: str
    codes: Array  # of each row of the likelihood, from 0

    @property
    def number(self) -> int:
        return int(self.codes.max()) + 1


class Criterion(Protocol):
    """What is maximised. It is chosen once, when the graph is read."""

    name: str  # as the results give it
    scale: str  # maxima are compared only with others on the same one
    sums_rows: bool  # then each row has a score of its own, and rows can be left out or thinned

    def objective(self, model: "CompiledModel") -> Objective: ...

    def units(self, model: "CompiledModel") -> Array:
        """Of each row of the likelihood, the number of the independent unit that it is in."""

    def unit_scores(self, model: "CompiledModel", x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        """A block at a time: some units, their slopes along each direction, and their shares of its curvature."""


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """The coordinates x hold the parameters first, then the latent variables.

    A term that depends on the parameters alone takes an x that ends after them, too.
    """

    name: str
    criterion: Criterion
    likelihood: Density  # the observed variables, then the Potentials that count as likelihood
    latent_density: Density  # of the latent coordinates, given the parameters: a term for each, then Jacobians
    prior: Density  # of the parameters, on their declared scale
    log_jacobian: Density  # of the parameters' transforms
    parameters: tuple[Variable, ...]
    latents: tuple[Variable, ...]
    derived: tuple[Variable, ...]
    effects: tuple[Variable, ...]  # of groups: Deterministics of the latents or, lacking those, the latents
    outcomes: tuple[Outcome, ...]
    start: Array
    basis: Array  # PyMC's own unconstrained parameters are basis·x
    draw: Callable[[Array, int], list[Array]] | None  # outcomes, from PyMC's unconstrained parameters and a seed
    obstacle: tuple[str, str] | None = None  # the status and the reason, where the graph can have no MLE
    is_differentiable: bool = True
    potential_rows: int | None = 0  # observations in Potentials; None where one has summed its rows
    designed: Density | None = None  # the likelihood with the latents held, where only that goes row by row
    unnormalised_prior: Unnormalised | None = None
    unnormalised_latents: Unnormalised | None = None
    unnormalised_outcome: Unnormalised | None = None  # known only once it is fitted
    chained_terms: Callable[[list[Array]], tuple[Term, ...]] | None = None  # where one outcome feeds another
    is_concave: bool = False  # known to be, in the parameters, though its rows have several predictors or none
    clusters: Clusters | None = None
    terms: tuple[ModelTerm, ...] = ()  # of a formula
    group_weights: Array | None = None  # of the independent sets of latents, when those are resampled

    @property
    def size(self) -> int:
        return len(self.basis)

    @property
    def sources(self) -> dict[str, tuple[Variable, int]]:
        """Every value that has a name, by its label."""
        variables = (*self.latents, *self.effects, *self.derived, *self.parameters)
        return {label: (variable, i) for variable in variables for i, label in enumerate(variable.labels)}

    def objective(self) -> Objective:
        """The function of the parameters that is maximised."""
        return self.criterion.objective(self)

    @property
    def unnormalised_likelihood(self) -> Unnormalised | None:
        return self.unnormalised_latents or self.unnormalised_outcome

    @property
    def bounded(self) -> Array:
        """Which parameter coordinates reach the edge of a range as they go to infinity."""
        mask = np.zeros(self.size, bool)
        for variable in self.parameters:
            mask[variable.coordinates] = variable.transform is not Transform.IDENTITY
            mask[list(variable.unbounded)] = False
        return mask

    @property
    def posterior(self) -> Density:
        return self.likelihood + self.latent_density + self.prior + self.log_jacobian

    @property
    def observations(self) -> int | None:
        """n: a frequency weight, a trial or a Potential's row counts one. Unknown if a Potential has summed them."""
        return None if self.potential_rows is None else self._observed() + self.potential_rows

    def _observed(self) -> int:
        weights = self.likelihood.weights
        if weights is None or not self.outcomes:
            return sum(outcome.observations for outcome in self.outcomes)
        sizes = np.concatenate([np.ones(o.is_mass.size) if o.trials is None else o.trials for o in self.outcomes])
        return round(float(sizes @ weights[: len(sizes)]))

    @property
    def has_rows(self) -> bool:
        """Whether there are independent units to leave out or to resample."""
        return self.observations is not None and self.likelihood.total_weight > 1

    def to_pymc(self, x: Array) -> Array:
        return np.concatenate([x[..., : self.size] @ self.basis.T, x[..., self.size :]], axis=-1)

    def from_pymc(self, x: Array) -> Array:
        return np.concatenate([np.linalg.solve(self.basis, x[..., : self.size].T).T, x[..., self.size :]], axis=-1)

    def simulate(self, x: Array, rng: np.random.Generator) -> list[Array]:
        """New outcomes, with new latent variables behind them."""
        assert self.draw is not None
        return self.draw(self.basis @ x[: self.size], int(rng.integers(2**62)))

    def with_weights(self, weights: Array | None) -> Self:
        return replace(self, likelihood=self.likelihood.resampled(weights))

    def without_rows(self, rows: Array) -> Self:
        weights = self.likelihood.frequencies.copy()
        weights[rows] = 0.0
        return self.with_weights(weights)

    def with_outcomes(self, values: list[Array]) -> Self:
        outcomes = tuple(outcome.with_values(new) for outcome, new in zip(self.outcomes, values, strict=True))
        if self.chained_terms is None:
            designed = self.designed and self.designed.with_outcomes(values)
            return replace(self, likelihood=self.likelihood.with_outcomes(values), designed=designed, outcomes=outcomes)
        terms = tuple(term.rebased(self.basis) for term in self.chained_terms(values))
        likelihood = replace(self.likelihood, terms=(*terms, *self.likelihood.terms[len(terms) :]))
        return replace(self, likelihood=likelihood, designed=None, outcomes=outcomes)

    def rebased(self, basis: Array) -> Self:
        def moved(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
            return tuple(variable.rebased(basis) for variable in variables)

        return replace(
            self,
            likelihood=self.likelihood.rebased(basis),
            designed=self.designed and self.designed.rebased(basis),
            latent_density=self.latent_density.rebased(basis),
            prior=self.prior.rebased(basis),
            log_jacobian=self.log_jacobian.rebased(basis),
            parameters=moved(self.parameters),
            latents=moved(self.latents),
            derived=moved(self.derived),
            effects=moved(self.effects),
            outcomes=tuple(outcome.rebased(basis) for outcome in self.outcomes),
            start=np.concatenate([np.linalg.solve(basis, self.start[: self.size]), self.start[self.size :]]),
            basis=self.basis @ basis,
        )
