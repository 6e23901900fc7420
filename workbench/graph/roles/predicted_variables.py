"""Find and draw a model's predictions: free variables that depend on the fit, and on which nothing observed depends.

Their densities integrate to one, so the model is fitted without them. They are then drawn forward from each posterior
draw.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pymc as pm
from pymc.exceptions import NotConstantValueError
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import constant_fold, find_rng_nodes, reseed_rngs
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import LazyFunction, Tensor
from workbench.graph.roles.assignment import imputed_variables
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.term import NoDerivativeError, Point

_CANNOT_DRAW = (NotImplementedError, ValueError)  # A distribution has no way to draw, or arguments out of its range.


def predictions_of(model: Any, roles: Mapping[str, str]) -> list[Tensor]:
    """Return a model's predictions, in the order of their declaration. A variable with a declared role is none."""
    declared = [rv for rv in model.free_RVs if rv.name in roles]
    needed = set(ancestors([*model.observed_RVs, *model.potentials, *imputed_variables(model), *declared]))
    unused = [rv for rv in model.free_RVs if rv not in needed]
    if not unused:
        return []
    free_ancestors = {
        variable: set(ancestors(variable.owner.inputs)).intersection(model.free_RVs)
        for variable in (*unused, *model.deterministics)
    }
    # The z of mu + tau·z has a fixed prior, and is as much a part of that prediction as Normal(mu, tau) would be.
    combined_with_fit: set[Tensor] = set()
    for variables in free_ancestors.values():
        if not needed.isdisjoint(variables):
            combined_with_fit |= variables

    def is_noise_of_a_prediction(rv: Tensor) -> bool:
        return rv in combined_with_fit and family_of(rv) not in ("flat", "halfflat")

    return [rv for rv in unused if free_ancestors[rv] or is_noise_of_a_prediction(rv)]


def without(model: Any, predictions: list[Tensor]) -> Any:
    """Return a model of the same variables, less the predictions and the Deterministics of them.

    PyMC's own pruning would copy the graph, and refuses Potentials and initial values.
    """
    if not predictions:
        return model
    pruned = pm.Model(model=None, check_bounds=model.check_bounds)
    pruned.free_RVs.extend(rv for rv in model.free_RVs if rv not in predictions)
    pruned.observed_RVs.extend(model.observed_RVs)
    pruned.potentials.extend(model.potentials)
    pruned.deterministics.extend(v for v in model.deterministics if set(ancestors([v])).isdisjoint(predictions))
    for rv in pruned.basic_RVs:
        value = model.rvs_to_values[rv]
        pruned.rvs_to_values[rv] = value
        pruned.values_to_rvs[value] = rv
        pruned.rvs_to_transforms[rv] = model.rvs_to_transforms[rv]
    pruned.rvs_to_initial_values.update({rv: model.rvs_to_initial_values[rv] for rv in pruned.free_RVs})
    pruned.named_vars.update({v.name: v for v in (*pruned.basic_RVs, *pruned.potentials, *pruned.deterministics)})
    return pruned


def given_the_fit(model: Any, targets: list[Tensor], builder: TermBuilder, x: Tensor) -> list[Tensor]:
    """Return the targets' graphs, with the fitted variables taken from PyMC's point x and the outcomes as observed."""
    given = {
        rv: value for rv, value in model.rvs_to_values.items() if value in builder.start or rv in model.observed_RVs
    }
    graphs = replace_rvs_by_values(targets, rvs_to_values=given, rvs_to_transforms=model.rvs_to_transforms)
    return builder.in_terms_of(x, list(graphs))


def fixed_shape(graph: Tensor) -> tuple[int, ...] | None:
    """Return a graph's shape, or None if that may differ from draw to draw."""
    if None not in graph.type.shape:
        return tuple(graph.type.shape)
    try:
        return tuple(map(int, constant_fold([graph.shape])[0]))
    except NotConstantValueError:
        return None


class Target(NamedTuple):
    """A prediction, or a Deterministic of one, as a graph in x."""

    graph: Tensor
    shape: tuple[int, ...]


class Drawer:
    """Draws all of a model's predictions together, once at each point.

    The seed is a hash of the points, so whatever asks about the same points gets the same draws.
    """

    def __init__(self, x: Tensor, targets: list[Target]) -> None:
        self.x = x
        self.targets = targets
        self._latest_seed: int | None = None
        self._latest_draws: list[Array] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the graphs, and not the latest draws."""
        return Drawer, (self.x, self.targets)

    def __call__(self, points: Array) -> list[Array]:
        """Return each target's draws, with a row for each point. They are NaN unless PyMC can draw it at them all."""
        seed = int.from_bytes(hashlib.sha256(points.tobytes()).digest()[:7])
        if seed != self._latest_seed:
            graphs = [target.graph for target in self.targets]
            draws = self._draw(graphs, points, seed)
            if not draws:
                drawable = [graph for graph in graphs if self._draw([graph], points, seed)]
                draws = self._draw(drawable, points, seed)
            self._latest_draws = [
                draws.get(target.graph, np.broadcast_to(np.nan, (len(points), prod(target.shape))))
                for target in self.targets
            ]
            self._latest_seed = seed
        return self._latest_draws

    def _draw(self, graphs: list[Tensor], points: Array, seed: int) -> dict[Tensor, Array]:
        """Return the draws of each graph, or nothing at all if any of them cannot be drawn."""
        function = LazyFunction([self.x], graphs)
        try:
            function.prepare()
            reseed_rngs(find_rng_nodes(graphs), seed)
            by_point = [function(point) for point in points]
        except _CANNOT_DRAW:
            return {}
        return {graph: np.array([np.ravel(drawn[i]) for drawn in by_point], float) for i, graph in enumerate(graphs)}


@dataclass(frozen=True, eq=False)
class Drawn:
    """One of a drawer's targets, as a quantity. It has values at the posterior's draws, and no derivatives."""

    drawer: Drawer
    position: int
    length: int
    basis: Array | None = None
    is_linear: ClassVar[bool] = False

    def rows(self, x: Array) -> Array:
        points = np.atleast_2d(x)
        if self.basis is not None:
            size = len(self.basis)
            points = np.hstack([points[:, :size] @ self.basis.T, points[:, size:]])
        return self.drawer(points)[self.position].reshape(*x.shape[:-1], self.length)

    def evaluate(self, x: Array, order: int, weights: Array | None = None) -> Point:
        raise NoDerivativeError

    def jacobian(self, x: Array) -> Array:
        raise NoDerivativeError

    def rebased(self, basis: Array) -> Self:
        return replace(self, basis=basis if self.basis is None else self.basis @ basis)
