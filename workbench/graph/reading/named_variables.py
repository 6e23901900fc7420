"""Describe a model's named variables as they are reported: their labels, ranges and values in terms of x."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations, product
from math import inf, prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rvs_in_graph

from workbench.common.errors import InputError
from workbench.graph.declaration import Declaration
from workbench.graph.nodes import is_continuous, op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.predicted_variables import Drawer, Drawn, Target, fixed_shape, given_the_fit
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.model import Transform, Variable
from workbench.likelihood.rowwise.row_term import RowTerm

MOST_REPORTED_VALUES = 2000  # values of one Deterministic or prediction; a larger one is not reported
_FEW_ROWS = 50  # up to which a Deterministic with a value for each row is reported
# By the name of PyMC's class. Any other transform is taken to mix the elements.
_TRANSFORMS = {
    "NoneType": Transform.IDENTITY,
    "LogTransform": Transform.ELEMENTWISE,
    "LogOddsTransform": Transform.ELEMENTWISE,
    "LogExpM1": Transform.ELEMENTWISE,
    "Interval": Transform.ELEMENTWISE,
    "IntervalTransform": Transform.ELEMENTWISE,
    "SimplexTransform": Transform.SIMPLEX,
    "CircularTransform": Transform.CIRCULAR,
}


class VariableReader:
    """Makes a `Variable` of each free variable, Deterministic and prediction that is reported.

    `valued` has each of the fitted model's variables as a graph in the value variables.
    """

    def __init__(
        self, declaration: Declaration, parts: Parts, builder: TermBuilder, valued: Mapping[Tensor, Tensor]
    ) -> None:
        self._declaration = declaration
        self._model = declaration.model
        self._parts = parts
        self._builder = builder
        self._valued = valued

    def _shape(self, variable: Tensor) -> tuple[int, ...]:
        return self._builder.inspector.shape(self._valued[variable])

    def _labels_and_axes(self, name: str, shape: tuple[int, ...]) -> tuple[tuple[str, ...], dict[str, list[Any]]]:
        axes = axes_of(self._model, name, shape)
        labels = self._declaration.labels.get(name, _labels(name, axes))
        if len(set(labels)) < len(labels):
            raise InputError(f"The coords of {name} repeat a label. Give each element a label of its own.")
        return labels, axes

    def variable(self, variable: Tensor, transform: Transform = Transform.MIXING) -> Variable:
        """Return any of the fitted model's named variables."""
        shape = self._shape(variable)
        labels, axes = self._labels_and_axes(variable.name, shape)
        values = self._builder.values(self._valued[variable], prod(shape))
        is_parameter = variable in self._parts.parameters
        uses_latents = not is_parameter and not value_ancestors([variable]).isdisjoint(self._parts.latents)
        return Variable(variable.name, labels, shape, axes, values, transform, uses_latents=uses_latents)

    def free(self, rv: Tensor, distribution: Tensor, prior: str) -> Variable:
        """Return a parameter or a latent variable.

        Parameters
        ----------
        distribution
            Its distribution, with arguments that are graphs in the value variables.
        prior
            That distribution, as a message writes it.
        """
        transform_name = type(self._model.rvs_to_transforms[rv]).__name__
        transform = _TRANSFORMS.get(transform_name, Transform.MIXING)
        is_interval = transform_name.startswith("Interval")
        if is_interval and not all(map(self._builder.inspector.is_fixed, distribution.owner.inputs)):
            transform = Transform.MIXING  # Its bounds may move with other variables.
        variable = replace(
            self.variable(rv, transform),
            coordinates=self._builder.coordinates[self._model.rvs_to_values[rv]],
            prior=prior,
            is_correlation="LKJ" in op_name(rv) or rv.name in self._declaration.correlations,
        )
        if transform is Transform.SIMPLEX:
            return replace(variable, ranges=((0.0, 1.0),) * len(variable.labels))
        if rv in self._parts.parameters:
            if transform_name == "CholeskyCovPacked" and len(variable.shape) == 1:
                return self._as_sds_and_correlations(rv, variable)
            if transform_name == "CholeskyCorrTransform" and len(variable.shape) == 2:
                return self._as_correlations(rv, variable)
        return variable

    def _as_sds_and_correlations(self, rv: Tensor, packed: Variable) -> Variable:
        """Report the packed Cholesky factor of a covariance as SDs and correlations, under PyMC's names for them."""
        size = int(np.sqrt(2 * len(packed.labels)))  # It has size·(size + 1)/2 elements.
        factor = pm.math.expand_packed_triangular(size, self._valued[rv], lower=True)
        sds = pt.sqrt((factor**2).sum(axis=1))
        pair_labels, correlations = self._correlations(f"{rv.name}_corr", factor / sds[:, None], size)
        sd_labels = _labels(f"{rv.name}_stds", axes_of(self._model, f"{rv.name}_stds", (size,)))
        labels = sd_labels + pair_labels
        off_diagonal = np.flatnonzero(np.not_equal(*np.tril_indices(size)))
        return replace(
            packed,
            labels=labels,
            values=self._builder.values(pt.concatenate([sds, correlations]), len(labels)),
            ranges=((0.0, inf),) * len(sd_labels) + ((-1.0, 1.0),) * len(pair_labels),
            unbounded=tuple(packed.coordinates[i] for i in off_diagonal),
            declared=packed,
        )

    def _as_correlations(self, rv: Tensor, factor: Variable) -> Variable:
        """Report the Cholesky factor of a correlation matrix as the correlations."""
        labels, correlations = self._correlations(f"{rv.name}_corr", self._valued[rv], factor.shape[0])
        values = self._builder.values(correlations, len(labels))
        return replace(factor, labels=labels, values=values, ranges=((-1.0, 1.0),) * len(labels), declared=factor)

    def _correlations(self, name: str, factor: Tensor, size: int) -> tuple[tuple[str, ...], Tensor]:
        """Return the labels and the graph of the correlations above the diagonal, from their Cholesky factor."""
        first, second = np.array(list(combinations(range(size), 2)), int).reshape(-1, 2).T
        labels = np.reshape(_labels(name, axes_of(self._model, name, (size, size))), (size, size))
        return tuple(labels[first, second].tolist()), (factor[first] * factor[second]).sum(axis=1)

    def derived(self, rows: set[int]) -> tuple[Variable, ...]:
        """Return the Deterministics that are reported. `rows` has the length of each part of the likelihood."""
        variables = []
        for deterministic in filter(self._is_of_free_variables, self._model.deterministics):
            shape = self._shape(deterministic)
            if _is_reported(shape, rows):
                variable = replace(self.variable(deterministic), is_by_row=_is_by_row(shape, rows))
                variables.append(_with_range(variable))
        return tuple(variables)

    def predicted(self, predictions: list[Tensor], rows: set[int]) -> tuple[Variable, ...]:
        """Return the predictions and the Deterministics of them, which are drawn together at each posterior draw."""
        if not predictions:
            return ()
        candidates = [*predictions, *(v for v in self._model.deterministics if v not in self._valued)]
        x = pt.dvector("x")
        graphs = given_the_fit(self._model, candidates, self._builder, x)
        targets = {}
        for candidate, graph in zip(candidates, graphs, strict=True):
            shape = fixed_shape(graph)
            # A prediction for each row is there because it is wanted, where such a Deterministic is often a mere step.
            if shape is not None and _is_reported(shape, set() if candidate in predictions else rows):
                targets[candidate.name] = Target(graph, shape)

        drawer = Drawer(x, list(targets.values()))
        variables = []
        for position, (name, (_, shape)) in enumerate(targets.items()):
            labels, axes = self._labels_and_axes(name, shape)
            values = Drawn(drawer, position, len(labels))
            is_by_row = _is_by_row(shape, rows)
            variables.append(
                Variable(name, labels, shape, axes, values, Transform.MIXING, uses_latents=True, is_by_row=is_by_row)
            )
        return tuple(variables)

    def _is_of_free_variables(self, deterministic: Tensor) -> bool:
        """Return whether a Deterministic depends on no outcome, no prediction and no fresh random draw."""
        if deterministic not in self._valued:
            return False
        outcomes = [*self._parts.missing, *self._model.observed_RVs]
        return value_ancestors([deterministic]).isdisjoint(outcomes) and not rvs_in_graph(self._valued[deterministic])

    def effects(self) -> tuple[Variable, ...]:
        """Return the variables that are shown as the groups' effects.

        τ·z says more than z does, so a Deterministic with a value for each group stands in for its latent variables.
        A discrete latent is no effect, and nor is what depends on one.
        """
        latents = [rv for rv in self._parts.latents if is_continuous(rv)]
        if not latents:
            return ()
        stand_ins = []
        replaced = set()
        for deterministic in filter(self._is_of_free_variables, self._model.deterministics):
            entering = value_ancestors([deterministic])
            its_latents = [rv for rv in latents if rv in entering]
            if not its_latents or len(its_latents) < len(entering.intersection(self._parts.latents)):
                continue
            shape = self._shape(its_latents[0])
            if self._shape(deterministic) in (shape, shape[::-1], shape[:1]):  # as it is, transposed, or one column
                stand_ins.append(deterministic)
                replaced.update(its_latents)
        return tuple(map(self.variable, [*stand_ins, *(rv for rv in latents if rv not in replaced)]))


def _is_by_row(shape: tuple[int, ...], rows: set[int]) -> bool:
    """Return whether some axis is as long as a part of the likelihood that has several rows."""
    return not (rows - {1}).isdisjoint(shape)


def _is_reported(shape: tuple[int, ...], rows: set[int]) -> bool:
    has_a_value_for_many_rows = any(length > _FEW_ROWS for length in rows.intersection(shape))
    return 0 < prod(shape) <= MOST_REPORTED_VALUES and not has_a_value_for_many_rows


def _with_range(variable: Variable) -> Variable:
    """Return a Deterministic with the range that its expression implies, as exp(η) is positive, if there is one."""
    limits = variable.values.expr.lower_bounded if isinstance(variable.values, RowTerm) else None
    return replace(variable, ranges=(limits,) * len(variable.labels)) if limits else variable


def axes_of(model: Any, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    """Return the name and the coordinate values of each of a variable's dimensions, as ArviZ would have them.

    A dimension whose name is missing or repeated, or whose coordinates do not fit, is called `{name}_dim_{i}`.
    """
    dims = model.named_vars_to_dims.get(name) or ()
    if len(dims) != len(shape):
        dims = (None,) * len(shape)
    axes: dict[str, list[Any]] = {}
    for i, (dim, length) in enumerate(zip(dims, shape, strict=True)):
        coords = model.coords.get(dim)
        if coords is not None and len(coords) != length:
            dim, coords = None, None
        if not dim or dim in axes:
            dim = f"{name}_dim_{i}"
        axes[dim] = list(range(length) if coords is None else coords)
    return axes


def _labels(name: str, axes: dict[str, list[Any]]) -> tuple[str, ...]:
    """Return a label for each element, such as "beta[age]"."""
    if not axes:
        return (name,)
    return tuple(f"{name}[{', '.join(map(str, index))}]" for index in product(*axes.values()))
