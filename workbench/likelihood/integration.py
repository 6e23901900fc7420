"""What can be maximised: the rows' own likelihood, or that with the latent variables integrated out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import nearby
from workbench.likelihood.marginal.general_quadrature import GeneralQuadrature
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.nested_quadrature import NestedQuadrature
from workbench.likelihood.marginal.quadrature import ENOUGH, Quadrature
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel, Criterion
from workbench.likelihood.term import Objective, weighted

_LIKELIHOOD = "a likelihood of all the observations"
_STEP = 1e-3  # standard errors, for central differences


@dataclass
class OfRows:
    name: str = "exact"
    scale: str = _LIKELIHOOD
    sums_rows: bool = True

    def objective(self, model: CompiledModel) -> Objective:
        return model.likelihood

    def units(self, model: CompiledModel) -> Array:
        return np.arange(model.likelihood.length)

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        return model.likelihood.along(x, directions)


@dataclass
class Integrated:
    name: str
    marginal: Callable[[CompiledModel], Marginal]
    scale: str = _LIKELIHOOD
    sums_rows: bool = False

    def objective(self, model: CompiledModel) -> Objective:
        return self.marginal(model)

    def units(self, model: CompiledModel) -> Array:
        """The independent sets of latents, and then each row that is in none."""
        sets = structure_of(model).groups.of_row[: model.likelihood.length]
        return np.unique(np.where(sets > 0, sets, sets.max() + np.cumsum(sets == 0)), return_inverse=True)[1]

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        marginal, units, likelihood = self.marginal(model).held_at(x), self.units(model), model.likelihood
        of_latent, of_row = marginal.structure.groups
        sets, count = of_row[: likelihood.length], units.max() + 1
        # A set of latents that no row has adds a constant to the likelihood, and so may be counted anywhere.
        unit_of_set = np.zeros(of_latent.max() + 1, int)
        unit_of_set[sets] = units

        def by_unit(at: Array) -> Array:
            if (mode := marginal.mode(at)) is None:
                return np.full(count, np.nan)
            alone = np.bincount(units, weighted(likelihood.rows(mode.x), likelihood.frequencies * (sets == 0)), count)
            return alone + np.bincount(unit_of_set[1:], marginal.by_set(mode)[1:], count)

        marginal.evaluate(x, 0)
        up, down = (
            np.reshape([by_unit(x + side * move) for move in directions.T], (-1, count)) for side in (_STEP, -_STEP)
        )
        yield np.arange(count), (up - down) / (2 * _STEP), (2 * by_unit(x) - up - down) / _STEP**2


def quadrature_for(model: CompiledModel) -> Quadrature:
    if not (model.likelihood + model.latent_density).row_terms:
        return GeneralQuadrature(model)
    structure = structure_of(model)
    return NestedQuadrature(model) if structure.tied > 2 and structure.hubs is not None else Quadrature(model)


BY_LAPLACE = Integrated("Laplace", Marginal)
BY_QUADRATURE = Integrated("adaptive quadrature", quadrature_for)
GAUSSIAN = Integrated("exact gaussian integral", Marginal)


def most_exact(model: CompiledModel) -> Criterion:
    """Of the ways to integrate out its latents that are feasible."""
    if not model.latents or model.obstacle:
        return model.criterion
    # Off the start, where a coefficient of zero may hide how a latent acts.
    x = nearby(model.likelihood + model.latent_density, model.start)[: model.size]
    marginal = Marginal(model)
    if (mode := marginal.mode(x)) is None:
        return BY_LAPLACE
    if marginal.is_gaussian(mode):
        return GAUSSIAN
    quadrature = quadrature_for(model)
    quadrature.tolerance = ENOUGH
    # Rules that do not agree even here have met a kink or the end of the outcome's range.
    return BY_QUADRATURE if quadrature.is_quick and quadrature.integrate(mode).error <= ENOUGH else BY_LAPLACE
