"""The marginal likelihood, in which the latent variables u are integrated out:

    L(θ) = ∫ p(y | θ, u) p(u | θ) du.

The latents fall into independent sets, such as one for each clinic, and the integral is a product over those. So a set
with its rows is the unit that has a score, and that a bootstrap resamples.

This module chooses a method of integration, and offers it as a `LikelihoodKind`. The methods are in `marginal`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import ScoreBlock, nearby
from workbench.likelihood.likelihood_kinds import LikelihoodKind
from workbench.likelihood.marginal.general_quadrature import GeneralQuadrature
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.nested_quadrature import NestedQuadrature
from workbench.likelihood.marginal.quadrature import ENOUGH, Integration, Quadrature
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import Objective, weighted

_STEP = 1e-3  # of a central difference, in standard errors
_MOST_ON_PLAIN_GRID = 2  # latents in a set, beyond which a nested rule needs fewer nodes than a full grid


@dataclass(frozen=True)
class MarginalKind(LikelihoodKind):
    """A likelihood whose continuous latent variables are integrated out. Each subclass is a method of doing so."""

    sums_rows: ClassVar[bool] = False
    rows_have_latents: ClassVar[bool] = True
    has_random_effects: ClassVar[bool] = True
    is_costly: ClassVar[bool] = True
    is_conditional: ClassVar[bool] = False

    def objective(self, model: CompiledModel) -> Marginal:
        return Marginal(model)

    def guide(self, objective: Objective, x: Array) -> Objective:
        # An objective that is only built on the integral, as REML's is, has no rule of integration to hold.
        return objective.held_at(x) if isinstance(objective, Marginal) else objective

    def laplace(self, model: CompiledModel) -> Marginal:
        return Marginal(model)

    def with_latents(self, model: CompiledModel, objective: Objective, x: Array) -> Array:
        """Return the parameters with the latents' mode or, where none is found, with their starting values."""
        mode = objective.mode(x) if isinstance(objective, Marginal) else None
        return super().with_latents(model, objective, x) if mode is None else mode.x

    def at_population(self, model: CompiledModel, points: Array) -> Array:
        """Return the points with the latents at their own distribution's mode, or NaN where that is not found."""
        marginal = Marginal(model)
        unknown = np.full(len(model.start), np.nan)
        modes = (marginal.reweighted_mode(point, 0.0, 1.0) for point in points)
        return np.array([unknown if mode is None else mode for mode in modes])

    def scored_units(self, model: CompiledModel) -> SamplingUnits:
        """Return the sets of latents that have rows, and then each row that is in no set."""
        unit_of_row = self.unit_of_row(model)
        return model.units.grouped(unit_of_row, int(unit_of_row.max()) + 1)

    def unit_of_row(self, model: CompiledModel) -> Array:
        sets = independent_set_of_row(model)
        labels = np.where(sets > 0, sets, sets.max() + np.cumsum(sets == 0))
        _, units = np.unique(labels, return_inverse=True)
        return units

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[ScoreBlock]:
        """Yield one block with every unit, from central differences of the units' log-likelihoods."""
        marginal = self.objective(model).held_at(x)
        likelihood = model.likelihood
        set_of_row = independent_set_of_row(model)
        unit_of_row = self.unit_of_row(model)
        count = unit_of_row.max() + 1
        # A set of latents that no row has adds a constant to the likelihood, and so may be counted anywhere.
        unit_of_set = np.zeros(_number_of_sets(model) + 1, int)
        unit_of_set[set_of_row] = unit_of_row
        weights_outside_sets = likelihood.row_weights * (set_of_row == 0)

        def logliks(parameters: Array) -> Array:
            mode = marginal.mode(parameters)
            if mode is None:
                return np.full(count, np.nan)
            of_lone_rows = np.bincount(unit_of_row, weighted(likelihood.rows(mode.x), weights_outside_sets), count)
            return of_lone_rows + np.bincount(unit_of_set[1:], marginal.by_set(mode)[1:], count)

        def logliks_after(step: float) -> Array:
            return np.reshape([logliks(x + step * direction) for direction in directions.T], (-1, count))

        marginal.evaluate(x, 0)  # so that every search for a mode starts from the one at x
        up = logliks_after(_STEP)
        down = logliks_after(-_STEP)
        slopes = (up - down) / (2 * _STEP)
        curvatures = (2 * logliks(x) - up - down) / _STEP**2
        yield ScoreBlock(np.arange(count), slopes, curvatures)

    def resampled_units(self, model: CompiledModel) -> SamplingUnits:
        """Return the sets of latents. A row that is in no set is in every resample, with its own weight."""
        return model.units.grouped(independent_set_of_row(model) - 1, _number_of_sets(model))

    def resampled(self, model: CompiledModel, weights: Array) -> CompiledModel:
        return replace(model, group_weights=np.append(1.0, weights))

    def resampled_row_weights(self, model: CompiledModel, weights: Array) -> Array:
        by_set = np.pad(weights, ((0, 0), (1, 0)), constant_values=1.0)
        return np.asarray(by_set[:, independent_set_of_row(model)] * model.likelihood.row_weights)

    def resampled_logliks(self, model: CompiledModel, points: Array, weightings: list[Array]) -> list[Array]:
        def loglik(point: Array, weights: Array) -> float:
            return self.objective(self.resampled(model, weights)).evaluate(point, 0).value

        return [
            np.array([loglik(point, weights) for point, weights in zip(points, weighting, strict=True)])
            for weighting in weightings
        ]


def independent_set_of_row(model: CompiledModel) -> Array:
    """Return the set of latents that each row of the likelihood depends on, from 1, or 0 where it has none."""
    return structure_of(model).sets.of_row[: model.likelihood.length]


def _number_of_sets(model: CompiledModel) -> int:
    return int(structure_of(model).sets.of_latent.max())


def quadrature_for(model: CompiledModel) -> Quadrature:
    """Return the form of adaptive Gauss–Hermite quadrature that suits how the model's latents are tied together."""
    if not (model.likelihood + model.latent_density).is_rowwise:
        return GeneralQuadrature(model)
    structure = structure_of(model)
    if structure.largest_set_size > _MOST_ON_PLAIN_GRID and structure.hubs is not None:
        return NestedQuadrature(model)
    return Quadrature(model)


@dataclass(frozen=True)
class LaplaceKind(MarginalKind):
    """The integral by Laplace's approximation."""

    name: str = "Laplace"
    is_approximate: ClassVar[bool] = True

    def most_exact(self, model: CompiledModel) -> LikelihoodKind:
        marginal = Marginal(model)
        # Not at the start itself, where a coefficient of zero may hide how a latent acts.
        x = nearby(model.likelihood + model.latent_density, model.start)[: model.size]
        mode = marginal.mode(x)
        if mode is None:
            return BY_LAPLACE
        if marginal.is_gaussian(mode):
            return GAUSSIAN
        quadrature = quadrature_for(model)
        quadrature.tolerance = ENOUGH
        # Rules that do not agree even here have met a kink or the end of the outcome's range.
        if quadrature.is_quick and quadrature.integrate(mode).error <= ENOUGH:
            return BY_QUADRATURE
        return BY_LAPLACE


@dataclass(frozen=True)
class GaussianKind(MarginalKind):
    """An integral of a gaussian function, for which Laplace's method has no error."""

    name: str = "exact gaussian integral"
    is_gaussian_integral: ClassVar[bool] = True


@dataclass(frozen=True)
class QuadratureKind(MarginalKind):
    """The integral by adaptive Gauss–Hermite quadrature."""

    name: str = "adaptive quadrature"
    corrects_laplace: ClassVar[bool] = True

    def objective(self, model: CompiledModel) -> Quadrature:
        return quadrature_for(model)

    def quadrature_at(self, objective: Objective, x: Array) -> Integration | None:
        if not isinstance(objective, Quadrature):  # it is only built on the integral, and has no rule of its own
            return None
        mode = objective.mode(x)
        return None if mode is None else objective.integrate(mode)


BY_LAPLACE = LaplaceKind()
BY_QUADRATURE = QuadratureKind()
GAUSSIAN = GaussianKind()


def most_exact(model: CompiledModel) -> LikelihoodKind:
    """Return the kind with the most exact integral that is feasible, or the model's own if it needs no integral."""
    return model.kind if model.obstacle else model.kind.most_exact(model)
