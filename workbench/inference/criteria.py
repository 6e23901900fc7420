"""What can be maximised: the rows' own likelihood, or that with the latent variables integrated out."""

from collections.abc import Iterator

import numpy as np

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.density.term import Objective, weighted
from workbench.latent.laplace import Marginal

_LIKELIHOOD = "a likelihood of all the observations"
_STEP = 1e-3  # standard errors, for central differences


class OfRows:
    name, scale, sums_rows = "exact", _LIKELIHOOD, True

    def objective(self, model: CompiledModel) -> Objective:
        return model.likelihood

    def units(self, model: CompiledModel) -> Array:
        return np.arange(model.likelihood.length)

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        return model.likelihood.along(x, directions)


class ByLaplace:
    name, scale, sums_rows = "Laplace", _LIKELIHOOD, False

    def objective(self, model: CompiledModel) -> Objective:
        return Marginal(model)

    def units(self, model: CompiledModel) -> Array:
        """The independent sets of latents, and then each row that is in none."""
        sets = Marginal(model).structure.groups[1][: model.likelihood.length]
        return np.unique(np.where(sets > 0, sets, sets.max() + np.cumsum(sets == 0)), return_inverse=True)[1]

    def unit_scores(self, model: CompiledModel, x: Array, directions: Array) -> Iterator[tuple[Array, Array, Array]]:
        marginal, units = Marginal(model), self.units(model)
        (of_latent, of_row), length = marginal.structure.groups, model.likelihood.length
        # A set of latents that no row has adds a constant to the likelihood, and so may be counted anywhere.
        count = units.max() + 1
        unit_of_set = np.zeros(of_latent.max() + 1, int)
        unit_of_set[of_row[:length]] = units
        owners = np.append(units, unit_of_set[of_row[length:]])

        def by_unit(at: Array) -> Array:
            if (mode := marginal.mode(at)) is None:
                return np.full(count, np.nan)
            joint = np.bincount(owners, weighted(marginal.joint.rows(mode.x), marginal.joint.weights), count)
            return joint - np.bincount(unit_of_set[of_latent], mode.factor.log_pivots, count) / 2

        marginal.evaluate(x, 0)
        up, down = (np.array([by_unit(x + side * move) for move in directions.T]) for side in (_STEP, -_STEP))
        yield np.arange(count), (up - down) / (2 * _STEP), (2 * by_unit(x) - up - down) / _STEP**2
