"""A model's named variables, as they are reported."""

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
from workbench.graph.affine import Kind, op_name, value_ancestors
from workbench.graph.declaration import Declaration
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.assignment import Parts
from workbench.graph.roles.predicted_variables import Drawer, Drawn, fixed_shape, given_the_fit
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.model import Transform, Variable
from workbench.likelihood.rowwise.row_term import RowTerm

MOST_DERIVED = 2000  # values of one Deterministic or prediction
_FEW_ROWS = 50  # up to which a Deterministic may have a value for each
_TRANSFORMS = dict.fromkeys(
    ["LogTransform", "LogOddsTransform", "Interval", "IntervalTransform", "LogExpM1"], Transform.ELEMENTWISE
) | {"NoneType": Transform.IDENTITY, "SimplexTransform": Transform.SIMPLEX, "CircularTransform": Transform.CIRCULAR}


class VariableReader:
    """`valued` has each of the model's variables as a graph in the value variables."""

    def __init__(
        self, declaration: Declaration, parts: Parts, builder: TermBuilder, valued: Mapping[Tensor, Tensor]
    ) -> None:
        self.declaration, self.model, self.parts = declaration, declaration.model, parts
        self.builder, self.valued = builder, valued

    def _shape(self, variable: Tensor) -> tuple[int, ...]:
        return self.builder.inspector.shape(self.valued[variable])

    def _axes(self, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
        return axes_of(self.model, name, shape)

    def _labelled(self, name: str, shape: tuple[int, ...]) -> tuple[tuple[str, ...], dict[str, list[Any]]]:
        """Each element's label, and the axes."""
        axes = self._axes(name, shape)
        labels = self.declaration.labels.get(name, _labels(name, axes))
        if len(set(labels)) < len(labels):
            raise InputError(f"The coords of {name} repeat a label. Give each element a label of its own.")
        return labels, axes

    def _variable(self, variable: Tensor, transform: Transform = Transform.MIXING, **details: Any) -> Variable:
        shape = self._shape(variable)
        labels, axes = self._labelled(variable.name, shape)
        values = self.builder.values(self.valued[variable], prod(shape))
        latent = variable in self.parts.latents or (
            variable not in self.parts.parameters and not value_ancestors([variable]).isdisjoint(self.parts.latents)
        )
        return Variable(variable.name, labels, shape, axes, values, transform, uses_latents=latent, **details)

    def free(self, rv: Tensor, distribution: Tensor, prior: str) -> Variable:
        kind = type(self.model.rvs_to_transforms[rv]).__name__
        transform = _TRANSFORMS.get(kind, Transform.MIXING)
        if kind.startswith("Interval") and any(
            self.builder.inspector.kind(v) is not Kind.FIXED for v in distribution.owner.inputs
        ):
            transform = Transform.MIXING
        found = self._variable(
            rv,
            transform,
            coordinates=self.builder.coordinates[self.model.rvs_to_values[rv]],
            prior=prior,
            is_correlation="LKJ" in op_name(rv) or rv.name in self.declaration.correlations,
        )
        if transform is Transform.SIMPLEX:
            return replace(found, ranges=((0.0, 1.0),) * len(found.labels))
        if rv not in self.parts.parameters:
            return found
        if kind == "CholeskyCovPacked" and len(found.shape) == 1:
            return self._covariance(rv, found)
        return self._correlations(rv, found) if kind == "CholeskyCorrTransform" and len(found.shape) == 2 else found

    def _covariance(self, rv: Tensor, packed: Variable) -> Variable:
        """As SDs and correlations, under the names that PyMC gives them."""
        size = int(np.sqrt(2 * len(packed.labels)))
        lower = pm.math.expand_packed_triangular(size, self.valued[rv], lower=True)
        sds = pt.sqrt((lower**2).sum(axis=1))
        labels, correlations = self._pairs(f"{rv.name}_corr", lower / sds[:, None], size)
        labels = _labels(f"{rv.name}_stds", self._axes(f"{rv.name}_stds", (size,))) + labels
        off_diagonal = np.flatnonzero(np.not_equal(*np.tril_indices(size)))
        return replace(
            packed,
            labels=labels,
            values=self.builder.values(pt.concatenate([sds, correlations]), len(labels)),
            ranges=((0.0, inf),) * size + ((-1.0, 1.0),) * (len(labels) - size),
            unbounded=tuple(packed.coordinates[i] for i in off_diagonal),
            declared=packed,
        )

    def _correlations(self, rv: Tensor, factor: Variable) -> Variable:
        labels, correlations = self._pairs(f"{rv.name}_corr", self.valued[rv], factor.shape[0])
        values = self.builder.values(correlations, len(labels))
        return replace(factor, labels=labels, values=values, ranges=((-1.0, 1.0),) * len(labels), declared=factor)

    def _pairs(self, name: str, lower: Tensor, size: int) -> tuple[tuple[str, ...], Tensor]:
        """The correlations above the diagonal, from their Cholesky factor."""
        first, second = np.array(list(combinations(range(size), 2)), int).reshape(-1, 2).T
        labels = np.reshape(_labels(name, self._axes(name, (size, size))), (size, size))
        return tuple(labels[first, second].tolist()), (lower[first] * lower[second]).sum(axis=1)

    def derived(self, rows: set[int]) -> tuple[Variable, ...]:
        """`rows` has the lengths of the likelihood's parts."""
        return tuple(
            _with_range(self._variable(v, is_by_row=_is_by_row(self._shape(v), rows)))
            for v in self.model.deterministics
            if self._is_of_free_variables(v) and _is_reported(self._shape(v), rows)
        )

    def predicted(self, predictions: list[Tensor], rows: set[int]) -> tuple[Variable, ...]:
        """The predictions and the Deterministics of them, which are drawn together at each of the posterior's draws."""
        if not predictions:
            return ()
        targets = [*predictions, *(v for v in self.model.deterministics if v not in self.valued)]
        x = pt.dvector("x")
        graphs = given_the_fit(self.model, targets, self.builder, x)
        reported = {}
        for target, graph in zip(targets, graphs, strict=True):
            shape = fixed_shape(graph)
            # A prediction for each row is there because it is wanted, where such a Deterministic is often a mere step.
            if shape is not None and _is_reported(shape, set() if target in predictions else rows):
                reported[target.name] = graph, shape
        drawer, found = Drawer(x, list(reported.values())), []
        for position, (name, (_, shape)) in enumerate(reported.items()):
            labels, axes = self._labelled(name, shape)
            values = Drawn(drawer, position, len(labels))
            is_by_row = _is_by_row(shape, rows)
            found.append(
                Variable(name, labels, shape, axes, values, Transform.MIXING, uses_latents=True, is_by_row=is_by_row)
            )
        return tuple(found)

    def _is_of_free_variables(self, deterministic: Tensor) -> bool:
        """Not tied to outcomes or predictions, and no fresh random draw."""
        if deterministic not in self.valued:
            return False
        tied = value_ancestors([deterministic]).intersection([*self.parts.missing, *self.model.observed_RVs])
        return not tied and not rvs_in_graph(self.valued[deterministic])

    def effects(self) -> tuple[Variable, ...]:
        """τ·z says more than z does, so a Deterministic with a value for each group stands in for its latents."""
        latents, found, covered = self.parts.latents, [], set()
        for variable in filter(self._is_of_free_variables, self.model.deterministics if latents else ()):
            own = [rv for rv in latents if rv in value_ancestors([variable])]
            shapes = (self._shape(own[0]), self._shape(own[0])[::-1], self._shape(own[0])[:1]) if own else ()
            if self._shape(variable) in shapes:
                found.append(variable)
                covered.update(own)
        return tuple(map(self._variable, [*found, *(rv for rv in latents if rv not in covered)]))


def _is_by_row(shape: tuple[int, ...], rows: set[int]) -> bool:
    return not (rows - {1}).isdisjoint(shape)


def _is_reported(shape: tuple[int, ...], rows: set[int]) -> bool:
    return 0 < prod(shape) <= MOST_DERIVED and not any(count > _FEW_ROWS for count in rows.intersection(shape))


def _with_range(variable: Variable) -> Variable:
    limits = variable.values.expr.lower_bounded if isinstance(variable.values, RowTerm) else None
    return replace(variable, ranges=(limits,) * len(variable.labels)) if limits else variable


def axes_of(model: Any, name: str, shape: tuple[int, ...]) -> dict[str, list[Any]]:
    """Each dimension's name and coordinate values, as ArviZ would have them."""
    axes, dims = {}, model.named_vars_to_dims.get(name) or ()
    for i, size in enumerate(shape):
        dim = dims[i] if len(dims) == len(shape) else None
        coords = model.coords.get(dim)
        fits = coords is None or len(coords) == size
        axes[dim if dim and dim not in axes and fits else f"{name}_dim_{i}"] = list(
            coords if coords is not None and fits else range(size)
        )
    return axes


def _labels(name: str, axes: dict[str, list[Any]]) -> tuple[str, ...]:
    return tuple(f"{name}[{', '.join(map(str, index))}]" for index in product(*axes.values())) if axes else (name,)
