"""Find which rows of the likelihood each value of a free variable enters.

Values that enter the same row are merged into a group. With `group = [0, 0, 1, 2]`, the three values of u in
`u[group]` make three groups, of 2, 1 and 1 rows. The slopes in `X @ beta` all enter every row, and make one group. The
answer is the same whether the arrays are long or wide, and gathered, broadcast or multiplied by dummy columns.
`tracing` follows the values through the graph.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.graph.inspector import Inspector
from workbench.graph.nodes import PASSES_THROUGH, is_continuous, op_name
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.tracing import NONE, Trace

_OFF_START = 0.01  # on the unconstrained scale, so that no coefficient is exactly zero


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups into which a variable's values fall, such that no row is entered by two groups."""

    by_part: list[Array]  # for each part of the likelihood, the group that enters each of its rows, or NONE

    @cached_property
    def of_row(self) -> Array:
        """The group of each row, with the parts end to end."""
        return np.concatenate(self.by_part)

    @cached_property
    def sizes(self) -> Array:
        """How many rows each group enters, of those that enter any."""
        return np.unique(self.of_row[self.of_row != NONE], return_counts=True)[1]

    @property
    def count(self) -> int:
        """How many groups enter some row."""
        return len(self.sizes)

    def within(self, is_kept: list[bool]) -> "Groups":
        """Return the groups as if they entered only some parts of the likelihood."""
        parts = zip(self.by_part, is_kept, strict=True)
        return Groups([rows if kept else np.full(len(rows), NONE) for rows, kept in parts])

    def _common_rows(self, other: "Groups") -> Array:
        return np.asarray((self.of_row != NONE) & (other.of_row != NONE))

    def meets(self, other: "Groups") -> bool:
        """Return whether some row is entered both by one of these groups and by one of the other's."""
        return bool(self._common_rows(other).any())

    def spans(self, other: "Groups") -> bool:
        """Return whether one of these groups enters the rows of several of the other's."""
        common = self._common_rows(other)
        group_in_each_pair, _ = np.unique([self.of_row[common], other.of_row[common]], axis=1)
        return len(np.unique(group_in_each_pair)) < len(group_in_each_pair)

    def equals(self, other: "Groups") -> bool:
        """Return whether the two divide the rows in the same way."""
        if not np.array_equal(self.of_row == NONE, other.of_row == NONE):
            return False
        return not self.spans(other) and not other.spans(self)


class Incidence:
    """Gives the groups of each free variable of one model.

    Nothing is worked out until it is asked for, so a model with no vector in doubt pays nothing.

    Parameters
    ----------
    start
        Each free variable's starting value, on its unconstrained scale.
    potentials
        The Potentials that belong to the likelihood.
    """

    def __init__(self, model: Any, start: Mapping[Tensor, Array], potentials: Sequence[Tensor]) -> None:
        self.model = model
        self._start = start
        self._potentials = potentials
        self._groups: dict[Tensor, Groups] = {}

    @cached_property
    def point(self) -> dict[Tensor, Array]:
        """Each free variable's value, on its declared scale, a little off the start."""
        rng = random_stream(0, "incidence")
        unconstrained = {}
        for rv, values in self._start.items():
            if is_continuous(rv):
                values = np.asarray(values + rng.uniform(-_OFF_START, _OFF_START, values.shape), values.dtype)
            unconstrained[self.model.rvs_to_values[rv]] = values
        inspector = Inspector({}, unconstrained)
        declared = self.model.replace_rvs_by_values(list(self._start))
        return {rv: np.asarray(inspector.value(graph)) for rv, graph in zip(self._start, declared, strict=True)}

    def inspector_at(self, point: Mapping[Tensor, Array]) -> Inspector:
        """Return an inspector of the model's own graph, with the free variables at a point and the outcomes fixed."""
        inspector = Inspector({}, dict(point))
        for rv in self.model.observed_RVs:
            inspector.add_fixed(rv, inspector.value(self.model.rvs_to_values[rv]))
        return inspector

    @cached_property
    def inspector(self) -> Inspector:
        """The inspector at `point`."""
        return self.inspector_at(self.point)

    @cached_property
    def row_count(self) -> int:
        """An upper bound on the number of rows. A multinomial has fewer rows than it has values."""
        parts = [*self.model.observed_RVs, *map(_before_summing, self._potentials)]
        return sum(prod(self._shape(part)) for part in parts)

    def _shape(self, part: Tensor) -> tuple[int, ...]:
        """Return the shape of an observed variable or a Potential, without working out `point` if possible."""
        if None not in part.type.shape:
            return tuple(part.type.shape)
        data = self.model.rvs_to_values.get(part)
        if data is None:
            return self.inspector.shape(part)
        return Inspector({}, {}).shape(data)

    def groups(self, rv: Tensor) -> Groups:
        """Return the groups of a free variable. Their parts are the observed variables, and then the Potentials."""
        if rv not in self._groups:
            trace = Trace(self.model, self.inspector, rv)
            with np.errstate(all="ignore"):
                tags = [trace.into_observations(outcome) for outcome in self.model.observed_RVs]
                tags += [trace.into(_before_summing(potential)) for potential in self._potentials]
            self._groups[rv] = Groups([trace.groups_of(of_part).ravel() for of_part in tags])
        return self._groups[rv]


def _before_summing(potential: Tensor) -> Tensor:
    """Return the rows of a Potential that the user has summed."""
    while op_name(potential) in ("Sum", *PASSES_THROUGH):
        potential = potential.owner.inputs[0]
    return potential
