"""The likelihood in which the discrete latent variables z are summed out:

    L(θ) = Σ_z p(y | θ, z) p(z | θ),    or with random effects u too,    L(θ) = ∫ Σ_z p(y | θ, u, z) p(u, z | θ) du.

The sums, from `discrete`, are the likelihood of a *summed model*. That has no discrete latent, and its rows are the
sets of them. It is an ordinary model, with a kind of its own, and the kinds here hand each job on to that.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.words import listing
from workbench.likelihood.density import Density, ScoreBlock
from workbench.likelihood.discrete.conditional import (
    Marginals,
    RowsGivenOthers,
    drawn_values,
    likeliest_values,
    marginals,
)
from workbench.likelihood.discrete.grid import IntegratedTerm
from workbench.likelihood.discrete.latent_sets import DiscreteLatents
from workbench.likelihood.discrete.summed_term import SummedTerm
from workbench.likelihood.integration import BY_LAPLACE, BY_QUADRATURE, independent_set_of_row
from workbench.likelihood.likelihood_kinds import Completed, LikelihoodKind, RowValues, RowwiseKind
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.quadrature import Integration
from workbench.likelihood.marginal.second_peaks import has_second_peak
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import Gathered
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import EPSILON, ROUGH_PRECISION, Objective, Term

_DRAWS_OF_EFFECTS = 400
_MOST_CELLS_ON_GRID = 300_000  # rows × states, each of which is evaluated at some fifty nodes

# The summed terms, by the likelihood that they sum. Each is built once, and copied for every use.
_terms: WeakKeyDictionary[Density, SummedTerm] = WeakKeyDictionary()
_integrated_terms: WeakKeyDictionary[Density, IntegratedTerm | None] = WeakKeyDictionary()
# What is left of each latent density. It stays one object, so that its structure too is found only once.
_remainders: WeakKeyDictionary[Density, Density] = WeakKeyDictionary()


def _discrete(model: CompiledModel) -> DiscreteLatents:
    assert model.discrete is not None
    return model.discrete


def summed_term(model: CompiledModel) -> SummedTerm:
    """Return the term whose rows are the log-likelihoods of the model's sets of discrete latents."""
    if model.likelihood not in _terms:
        discrete = _discrete(model)
        summed = model.likelihood + Density(tuple(compress(model.latent_density.terms, discrete.is_summed)))
        _terms[model.likelihood] = SummedTerm(summed, model.likelihood.length, discrete)
    return copy(_terms[model.likelihood])


def _remainder(model: CompiledModel) -> Density:
    density = model.latent_density
    if density not in _remainders:
        is_left = [not is_summed for is_summed in _discrete(model).is_summed]
        _remainders[density] = Density(tuple(compress(density.terms, is_left)))
    return _remainders[density]


def integrated_term(model: CompiledModel) -> IntegratedTerm | None:
    """Return the term whose rows are the groups' integrals of those sums, or None unless each has a single effect."""
    if model.likelihood not in _integrated_terms:
        discrete, sums, remainder = _discrete(model), summed_term(model), _remainder(model)
        term = None
        is_cheap = discrete.are_ranges_short and discrete.cells <= _MOST_CELLS_ON_GRID
        if is_cheap and all(isinstance(term, RowTerm) for term in remainder.terms):
            joint = SummedTerm(sums.summed + remainder, sums.data_rows, discrete.with_lone_rows(remainder.length))
            of_effects = Density(model.latent_density.terms[: len(_continuous_latents(model))])
            term = IntegratedTerm.of(joint, of_effects, model.start[model.size : discrete.first])
        _integrated_terms[model.likelihood] = term
    return copy(_integrated_terms[model.likelihood])


def _continuous_latents(model: CompiledModel) -> tuple[Variable, ...]:
    return tuple(variable for variable in model.latents if variable.coordinates.start < _discrete(model).first)


def _without_outcomes(model: CompiledModel) -> CompiledModel:
    """Return the model without all that refers to its rows, which a summed model lacks."""
    return replace(model, discrete=None, outcomes=(), draw=None, designed=None, chained_terms=None, clusters=None)


@dataclass(frozen=True)
class SummedKind(LikelihoodKind):
    """A likelihood whose latent variables are all discrete. `rest` is the kind of its summed model."""

    name: str = "exact sum"

    rest: ClassVar[LikelihoodKind] = RowwiseKind()
    sums_rows: ClassVar[bool] = False
    rows_have_latents: ClassVar[bool] = True
    has_random_effects: ClassVar[bool] = False
    is_costly: ClassVar[bool] = False
    is_conditional: ClassVar[bool] = False

    def _term(self, model: CompiledModel) -> Term:
        """Return the summed model's likelihood."""
        return summed_term(model)

    def _summed_row_of_row(self, model: CompiledModel) -> Array:
        """Return the row of that term in which each of the model's own rows is."""
        return _discrete(model).set_of_row[: model.likelihood.length]

    def summed_model(self, model: CompiledModel) -> CompiledModel:
        return replace(
            _without_outcomes(model),
            kind=self.rest,
            likelihood=Density((self._term(model),), model.group_weights),
            latent_density=Density(()),
            latents=(),
            start=model.start[: model.size],
            group_weights=None,
        )

    def objective(self, model: CompiledModel) -> Objective:
        return self.summed_model(model).objective()

    def closed_form(self, model: CompiledModel) -> Density | None:
        return self.rest.closed_form(self.summed_model(model))

    def rounding_at(self, model: CompiledModel, objective: Objective, x: Array) -> float:
        """Return that of the log n! in the density of each count n."""
        discrete = _discrete(model)
        if discrete.are_ranges_short:
            return 0.0
        counts = np.abs(self.with_latents(model, objective, x)[discrete.first :])
        return float(EPSILON * counts @ np.log1p(counts))

    def why_inexact(self, model: CompiledModel, x: Array) -> str | None:
        point = self._term(model).evaluate(x, 0)
        if point.precision < ROUGH_PRECISION or not point.finite:
            return None
        return (
            f"The search reached parameters at which {listing(variable.name for variable in model.latents)} cannot be "
            "summed or integrated out to the needed precision, within the limits of size. The values may be huge, or "
            "have narrow peaks that are far apart. Use the posterior, or set initval near the values you expect."
        )

    # The latents

    def _with_likeliest_effects(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        return x

    def with_latents(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        continuous = self._with_likeliest_effects(model, objective, x)
        return np.append(continuous, likeliest_values(summed_term(model), continuous))

    def with_summed_latents(self, model: CompiledModel, points: Array, rng: np.random.Generator) -> Completed:
        values, are_sums_settled = drawn_values(summed_term(model), points, rng)
        return Completed(np.hstack([points, values]), are_sums_settled)

    def marginals(self, model: CompiledModel, x: Array, value_count: int) -> Marginals:
        """Return the discrete latents' distributions at these parameters, with so many values' probabilities."""
        return marginals(summed_term(model), x[None], value_count)

    def rows_given_others(self, model: CompiledModel) -> RowValues:
        return RowsGivenOthers(summed_term(model))

    # Scores and the bootstrap. The summed model's units that have no data come last, and are left out.

    def unit_of_row(self, model: CompiledModel) -> Array:
        return np.asarray(self.rest.unit_of_row(self.summed_model(model))[self._summed_row_of_row(model)])

    def scored_units(self, model: CompiledModel) -> SamplingUnits:
        unit_of_row = self.unit_of_row(model)
        return model.units.grouped(unit_of_row, int(unit_of_row.max()) + 1)

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[ScoreBlock]:
        count = self.scored_units(model).length
        for units, slopes, curvatures in self.rest.unit_scores(self.summed_model(model), x, directions):
            has_data = units < count
            yield ScoreBlock(units[has_data], slopes[:, has_data], curvatures[:, has_data])

    def resampled_units(self, model: CompiledModel) -> SamplingUnits:
        return self.scored_units(model)

    def _for_summed_model(self, model: CompiledModel, weights: Array) -> Array:
        """Return the resampled units' weights, which are on the last axis, as the summed model takes them."""
        without_data = np.zeros((*weights.shape[:-1], self._term(model).length - weights.shape[-1]))
        return np.concatenate([weights, without_data], axis=-1)

    def resampled(self, model: CompiledModel, weights: Array) -> CompiledModel:
        return replace(model, group_weights=self._for_summed_model(model, weights))

    def resampled_row_weights(self, model: CompiledModel, weights: Array) -> Array:
        by_summed_row = self.rest.resampled_row_weights(self.summed_model(model), weights)
        return np.asarray(by_summed_row[:, self._summed_row_of_row(model)] * model.likelihood.row_weights)

    def resampled_logliks(self, model: CompiledModel, points: Array, weightings: list[Array]) -> list[Array]:
        for_summed_model = [self._for_summed_model(model, weights) for weights in weightings]
        return self.rest.resampled_logliks(self.summed_model(model), points, for_summed_model)


@dataclass(frozen=True)
class SummedOnGridKind(SummedKind):
    """The sums, integrated over one random effect for each group. Its summed model has no latent at all."""

    name: str = "exact sum and trapezoidal quadrature"

    has_random_effects: ClassVar[bool] = True
    is_costly: ClassVar[bool] = True
    corrects_laplace: ClassVar[bool] = True

    def _term(self, model: CompiledModel) -> IntegratedTerm:
        term = integrated_term(model)
        assert term is not None
        return term

    def _summed_row_of_row(self, model: CompiledModel) -> Array:
        return np.asarray(self._term(model).unit_of_set[super()._summed_row_of_row(model)])

    def _with_likeliest_effects(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        return np.append(x, self._term(model).likeliest_effects(x))

    def rows_given_others(self, model: CompiledModel) -> RowValues:
        """Return them with the effects integrated out too if each has one row, which alone would decide it."""
        units = self._summed_row_of_row(model)
        if len(np.unique(units)) < len(units):
            return super().rows_given_others(model)
        return Gathered((self._term(model),), units)

    def marginals(self, model: CompiledModel, x: Array, value_count: int) -> Marginals:
        term = self._term(model)
        ((_, grid),) = term.grids(x[None])
        return marginals(summed_term(model), grid.points[0], value_count, grid.shares[0][:, term.unit_of_set])

    def with_summed_latents(self, model: CompiledModel, points: Array, rng: np.random.Generator) -> Completed:
        effects, are_grids_settled = self._term(model).drawn_effects(points, rng)
        completed = super().with_summed_latents(model, np.hstack([points, effects]), rng)
        return completed._replace(are_sums_settled=completed.are_sums_settled and are_grids_settled)


@dataclass(frozen=True)
class SummedLaplaceKind(SummedKind):
    """The sums, integrated over any continuous latents by Laplace's approximation. Its summed model still has those."""

    name: str = "exact sum and Laplace"

    rest: ClassVar[LikelihoodKind] = BY_LAPLACE
    has_random_effects: ClassVar[bool] = True
    is_costly: ClassVar[bool] = True
    is_approximate: ClassVar[bool] = True

    def summed_model(self, model: CompiledModel) -> CompiledModel:
        return replace(
            _without_outcomes(model),
            kind=self.rest,
            likelihood=Density((self._term(model),)),
            latent_density=_remainder(model),
            latents=_continuous_latents(model),
            start=model.start[: _discrete(model).first],
        )

    def most_exact(self, model: CompiledModel) -> LikelihoodKind:
        on_grid = integrated_term(model)
        if on_grid is not None and on_grid.evaluate(model.start[: model.size], 0).precision < ROUGH_PRECISION:
            return SummedOnGridKind()
        return SummedQuadratureKind() if self.rest.most_exact(self.summed_model(model)).corrects_laplace else self

    def why_inexact(self, model: CompiledModel, x: Array) -> str | None:
        if not has_second_peak(Marginal(self.summed_model(model)), x):
            return None
        return (
            f"{listing(variable.name for variable in _continuous_latents(model))} cannot be integrated out. Given the "
            "data it has several peaks, one for each class that a group may be in, and this integral would take in "
            "only one. With a single effect for each group it takes them all. Otherwise use the posterior."
        )

    def marginals(self, model: CompiledModel, x: Array, value_count: int) -> Marginals:
        """Return them averaged over draws of the continuous latents, from the normal approximation at their mode."""
        mode = Marginal(self.summed_model(model)).mode(x)
        assert mode is not None
        noise = random_stream(0, "effects").standard_normal((len(mode.x) - len(x), _DRAWS_OF_EFFECTS // 2))
        moves = np.pad(mode.factor.correlate(np.hstack([noise, -noise])).T, ((0, 0), (len(x), 0)))
        return marginals(summed_term(model), mode.x + moves, value_count)

    def guide(self, objective: Objective, x: Array) -> Objective:
        return self.rest.guide(objective, x)

    def quadrature_at(self, objective: Objective, x: Array) -> Integration | None:
        return self.rest.quadrature_at(objective, x)

    def _with_likeliest_effects(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        return self.rest.with_latents(self.summed_model(model), objective, x)

    def resampled_units(self, model: CompiledModel) -> SamplingUnits:
        summed_model = self.summed_model(model)
        group_of_row = independent_set_of_row(summed_model)[self._summed_row_of_row(model)] - 1
        return model.units.grouped(group_of_row, self.rest.resampled_units(summed_model).length)

    def _for_summed_model(self, model: CompiledModel, weights: Array) -> Array:
        return weights

    def resampled(self, model: CompiledModel, weights: Array) -> CompiledModel:
        return self.rest.resampled(model, weights)


@dataclass(frozen=True)
class SummedQuadratureKind(SummedLaplaceKind):
    """The same, by adaptive quadrature."""

    name: str = "exact sum and adaptive quadrature"

    rest: ClassVar[LikelihoodKind] = BY_QUADRATURE
    is_approximate: ClassVar[bool] = False
    corrects_laplace: ClassVar[bool] = True
