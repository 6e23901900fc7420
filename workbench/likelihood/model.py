"""A model once its graph has been read: everything that the inference needs, and nothing of PyMC.

`workbench.graph.reading` builds a `CompiledModel`, and every later stage works on that. It is immutable: a resample,
a simulated data set or a change of coordinates is a changed copy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.likelihood_kinds import LikelihoodKind
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.sampling_units import ClusterCount, Clusters, SamplingUnits
from workbench.likelihood.term import Objective, Quantity, Term
from workbench.likelihood.weighting import Weighting

if TYPE_CHECKING:
    from workbench.likelihood.discrete.latent_sets import DiscreteLatents
    from workbench.likelihood.marginal.laplace import Marginal


type Range = tuple[float, float]

_SERIES_FAMILIES = ("autoregressive", "randomwalk", "garch11", "eulermaruyama")


class ModelTerm(NamedTuple):
    """A term of a formula: parameters that a change of reference level or of origin mixes among themselves.

    Such a change also adds to a term some multiples of the terms that contain it, as `a:b` contains `a`.
    """

    labels: tuple[str, ...]  # of its parameters
    containing: tuple[str, ...] = ()  # the labels of the parameters of the terms that contain it


class Transform(Enum):
    """How a variable's declared values come from its unconstrained coordinates."""

    IDENTITY = auto()
    ELEMENTWISE = auto()  # each value from its own coordinate, as exp does
    SIMPLEX = auto()
    CIRCULAR = auto()  # an angle
    MIXING = auto()  # an ordering, a sum to zero, or any Deterministic


@dataclass(frozen=True, eq=False)
class Variable:
    """A named array that is a function of the coordinates: a parameter, a latent variable or a derived quantity."""

    name: str
    labels: tuple[str, ...]  # one for each element
    shape: tuple[int, ...]
    axes: dict[str, list[Any]]  # each dimension's name and coordinate values
    values: Quantity
    transform: Transform
    coordinates: range = range(0)  # its own positions in x; a derived quantity has none
    prior: str = ""  # as it is written in a message
    is_correlation: bool = False
    uses_latents: bool = False  # or predictions; it is then no function of the parameters, and has only a posterior
    is_by_row: bool = False  # a Deterministic with a value for each row
    ranges: tuple[Range, ...] = ()  # of each element, where the transform mixes them and they are known
    unbounded: tuple[int, ...] = ()  # coordinates that the transform leaves as they are
    declared: "Variable | None" = None  # PyMC's own, such as a Cholesky factor, where other values are reported
    is_asked: bool = False  # by --derive
    has_steps: bool = False  # so that its slope says nothing of how uncertain it is
    is_costly: bool = False  # to evaluate, so that it gets a profile only where Wald's interval will not do

    @classmethod
    def scalar(
        cls,
        label: str,
        values: Quantity,
        limits: Range | None = None,
        *,
        uses_latents: bool = False,
        has_steps: bool = False,
        is_asked: bool = False,
    ) -> "Variable":
        """Return a single quantity that was asked for, and is no part of the graph."""
        return cls(
            name=label,
            labels=(label,),
            shape=(),
            axes={},
            values=values,
            transform=Transform.IDENTITY if values.is_linear else Transform.MIXING,
            ranges=(limits,) if limits else (),
            uses_latents=uses_latents,
            has_steps=has_steps,
            is_asked=is_asked,
        )

    def rebased(self, basis: Array) -> "Variable":
        """Return the same variable as a function of z, where x = basis·z."""
        declared = None if self.declared is None else self.declared.rebased(basis)
        return replace(self, values=self.values.rebased(basis), declared=declared)


@dataclass(frozen=True, eq=False)
class Outcome:
    """An observed variable: its data, and what is known of its distribution beside the log-likelihood."""

    name: str
    family: str
    values: Array
    is_mass: Array  # in each row, whether the likelihood is a probability rather than a density
    trials: Array | None
    mean: Term | None
    variance: Term | None
    has_common_limits: bool = True  # if it is censored, whether that is at the same values in every row
    given: int = 0  # how many values have no distribution, as the first of a series with a Flat start has none
    cuts: tuple[Term, ...] = ()  # of ordered levels: each rises with the chance of being at or below its own
    limits: Array | None = None  # of times: when each row's follow-up ends, if it has had no event
    entries: Array | None = None  # of times: when each row's follow-up began, if not at 0
    widths: Array | None = None  # of times that are known only within intervals: each one's, or 0 if it has no end

    @property
    def observations(self) -> int:
        """Return their number. A trial is one, and so is each value of a series, though the series is one row."""
        if self.trials is not None:
            return int(self.trials.sum())
        if self.is_mass.size == 1 or self.family in _SERIES_FAMILIES:
            return self.values.size
        return self.is_mass.size

    @property
    def trials_by_row(self) -> Array:
        """Return each row's number of trials, which is 1 for a distribution that has none."""
        return np.ones(self.is_mass.size) if self.trials is None else self.trials

    @property
    def is_count(self) -> bool:
        """Return whether each row is one whole number."""
        return self.values.dtype.kind in "iub" and self.values.size == self.is_mass.size

    @property
    def is_binary(self) -> bool:
        """Return whether each row is one or more yes/no trials."""
        return self.family == "bernoulli" or (self.family == "binomial" and self.trials is not None)

    def with_values(self, values: Array) -> "Outcome":
        """Return the outcome with other data. A time that has reached its limit is censored."""
        is_mass = self.is_mass if self.limits is None else values >= self.limits
        return replace(self, values=values, is_mass=is_mass)

    def rebased(self, basis: Array) -> "Outcome":
        """Return the same outcome with its terms as functions of z, where x = basis·z."""
        return replace(
            self,
            mean=None if self.mean is None else self.mean.rebased(basis),
            variance=None if self.variance is None else self.variance.rebased(basis),
            cuts=tuple(cut.rebased(basis) for cut in self.cuts),
        )


class Unnormalised(NamedTuple):
    """Why a density has no known total."""

    reason: str
    is_improper: bool = False
    has_pole: bool = False  # at zero in a spread that multiplies an improper variable, unless its prior cancels that


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """A model's densities and variables, as functions of unconstrained coordinates x.

    The coordinates hold the parameters first, and then the latent variables, with the discrete ones last. A term that
    depends on the parameters alone also accepts an x that ends after them.

    Ask `kind` what the likelihood can do, and `units` what its rows stand for. `latents` is for naming variables.
    """

    name: str
    kind: LikelihoodKind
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
    is_differentiable: bool = True  # once any discrete latents are summed out
    potential_rows: int | None = 0  # observations in Potentials; None where one has summed its rows
    designed: Density | None = None  # the likelihood with the latents held, where only that goes row by row
    unnormalised_prior: Unnormalised | None = None
    unnormalised_latents: Unnormalised | None = None
    unnormalised_outcome: Unnormalised | None = None  # known only once it is fitted
    chained_terms: Callable[[list[Array]], tuple[Term, ...]] | None = None  # where one outcome feeds another
    is_concave: bool = False  # known to be, in the parameters, though its rows have several predictors or none
    clusters: Clusters | None = None  # read them through `units`
    weighting: Weighting | None = None  # where the likelihood's weights are no frequencies
    terms: tuple[ModelTerm, ...] = ()  # of a formula
    has_known_errors: bool = False  # its rows are estimates with their standard errors, as in a meta-analysis
    group_weights: Array | None = None  # of the independent sets of latents, when those are resampled
    discrete: "DiscreteLatents | None" = None  # the discrete latents, if they can be summed out

    # Coordinates and variables.

    @property
    def size(self) -> int:
        """Return the number of the parameters' coordinates."""
        return len(self.basis)

    @property
    def bounded(self) -> Array:
        """Return which of the parameters' coordinates reach the boundary of a range as they go to infinity."""
        mask = np.zeros(self.size, bool)
        for variable in self.parameters:
            mask[variable.coordinates] = variable.transform is not Transform.IDENTITY
            mask[list(variable.unbounded)] = False
        return mask

    @property
    def sources(self) -> dict[str, tuple[Variable, int]]:
        """Return, for each label, its variable and its position in that variable."""
        variables = (*self.latents, *self.effects, *self.derived, *self.parameters)
        return {label: (variable, index) for variable in variables for index, label in enumerate(variable.labels)}

    def to_pymc(self, x: Array) -> Array:
        """Return a point, or each row of points, in PyMC's own unconstrained coordinates."""
        return np.concatenate([x[..., : self.size] @ self.basis.T, x[..., self.size :]], axis=-1)

    def from_pymc(self, x: Array) -> Array:
        """Return a point, or each row of points, in this model's coordinates."""
        return np.concatenate([np.linalg.solve(self.basis, x[..., : self.size].T).T, x[..., self.size :]], axis=-1)

    # The likelihood and the posterior.

    def objective(self) -> Objective:
        """Return the function of the parameters that is maximised."""
        return self.kind.objective(self)

    @property
    def summed_model(self) -> "CompiledModel":
        """Return the model with its discrete latents summed out, or itself if it has none. Its x ends before them."""
        return self.kind.summed_model(self)

    @property
    def objective_terms(self) -> list[RowTerm]:
        """Return the terms whose rows add up to the objective, or an empty list unless it goes row by row."""
        return self.likelihood.row_terms if self.kind.sums_rows else []

    def laplace(self) -> "Marginal | None":
        """Return Laplace's approximation over the continuous latent variables, or None if there are none."""
        return self.kind.laplace(self)

    @property
    def posterior(self) -> Density:
        """Return the joint log density of all the coordinates and the data."""
        return self.likelihood + self.latent_density + self.prior + self.log_jacobian

    @property
    def unnormalised_likelihood(self) -> Unnormalised | None:
        """Return why the log-likelihood lacks a constant, if it does."""
        return self.unnormalised_latents or self.unnormalised_outcome

    def log_chance_of_zero(self) -> Term:
        """Return the term that gives each row's log probability that the first outcome is 0."""
        length = 1 if self.likelihood.is_rowwise else len(self.outcomes[0].values)  # a rowwise term broadcasts
        return self.likelihood.terms[0].with_outcome(np.zeros(length))

    # The sampling units.

    @property
    def units(self) -> SamplingUnits:
        """Return what the rows of the likelihood stand for."""
        return SamplingUnits(self.likelihood.length, self.likelihood.weights, self.clusters, self.weighting)

    @property
    def observations(self) -> int | None:
        """Return n, or None if a Potential has summed its rows."""
        return self.kind.observations(self)

    @property
    def has_rows(self) -> bool:
        """Return whether there are separate observations to leave out or to resample."""
        return self.observations is not None and self.units.sample_size > 1

    @property
    def scored_units(self) -> SamplingUnits:
        """Return the smallest units that have scores of their own: the rows, or groups that latents tie together."""
        return self.kind.scored_units(self)

    def unit_scores(self, x: Array, directions: Array) -> Iterator[ScoreBlock]:
        """Yield those units' derivatives along each column of `directions`, a block of units at a time."""
        return self.kind.unit_scores(self, x, directions)

    @property
    def cluster_count(self) -> ClusterCount | None:
        """Return how many clusters the scored units are in, or None if those have no clusters."""
        return self.kind.cluster_count(self)

    # Other data, and other coordinates.

    def simulate(self, x: Array, rng: np.random.Generator) -> list[Array]:
        """Return new values of each outcome, drawn at these parameters with new latent variables behind them.

        Raises
        ------
        NotImplementedError, ValueError
            If a custom distribution has no way to draw.
        """
        assert self.draw is not None
        return self.draw(self.basis @ x[: self.size], int(rng.integers(2**62)))

    def with_weights(self, weights: Array | None) -> Self:
        """Return the model of the same rows, as if the data had these weights."""
        return replace(self, likelihood=self.kind.with_weights(self, weights))

    def without_rows(self, rows: Array) -> Self:
        """Return the model with these rows left out. They keep their places, with a weight of 0."""
        return self.with_weights(self.units.weights_without_rows(rows))

    def with_outcomes(self, values: list[Array]) -> Self:
        """Return the model of other data, given new values for each outcome."""
        outcomes = tuple(outcome.with_values(new) for outcome, new in zip(self.outcomes, values, strict=True))
        if self.chained_terms is None:
            designed = None if self.designed is None else self.designed.with_outcomes(values)
            return replace(self, likelihood=self.likelihood.with_outcomes(values), designed=designed, outcomes=outcomes)
        # An outcome is also a predictor of another, so their terms are built afresh.
        observed = tuple(term.rebased(self.basis) for term in self.chained_terms(values))
        likelihood = replace(self.likelihood, terms=(*observed, *self.likelihood.terms[len(observed) :]))
        return replace(self, likelihood=likelihood, designed=None, outcomes=outcomes)

    def rebased(self, basis: Array) -> Self:
        """Return the same model as a function of z, where x = basis·z in the parameters' coordinates."""

        def each_rebased(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
            return tuple(variable.rebased(basis) for variable in variables)

        return replace(
            self,
            likelihood=self.likelihood.rebased(basis),
            designed=None if self.designed is None else self.designed.rebased(basis),
            latent_density=self.latent_density.rebased(basis),
            prior=self.prior.rebased(basis),
            log_jacobian=self.log_jacobian.rebased(basis),
            parameters=each_rebased(self.parameters),
            latents=each_rebased(self.latents),
            derived=each_rebased(self.derived),
            effects=each_rebased(self.effects),
            outcomes=tuple(outcome.rebased(basis) for outcome in self.outcomes),
            start=np.concatenate([np.linalg.solve(basis, self.start[: self.size]), self.start[self.size :]]),
            basis=self.basis @ basis,
        )
