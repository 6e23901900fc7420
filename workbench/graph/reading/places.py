"""Find a model's places: its discrete parameters, and the continuous ones in which its likelihood jumps.

The values to try come from the prior's support. A continuous place is cut into cells where it passes the data with
which it is compared (`steps`). Whether the likelihood does jump there, and is flat between, is seen from its values.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from workbench.common.arrays import Array
from workbench.graph.inspector import fixed_value
from workbench.graph.nodes import MOVES, is_continuous, op_name, value_ancestors
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.reading.steps import crossings, rounds_a_whole_number, steps_in
from workbench.graph.roles.assignment import Parts
from workbench.graph.term_builder import TermBuilder
from workbench.inference.places.axes import Axis, Nature, Places
from workbench.likelihood.density import Density, nearby
from workbench.likelihood.model import CompiledModel, Range, Variable

_MOST_JUMPING = 6  # elements of continuous variables that are examined
_FAR = 1e13  # a coordinate at which a transform has reached its limit
_TAIL = 4.0 ** np.arange(-2, 11)  # the edges of cells beyond the data, in multiples of the data's span
_INSIDE = 1e-7  # how far from its edge a sloped cell's end is tried, as a share of its width
_SAME_EDGE = 1e-12  # a relative difference
_PROBED_CELLS = 8
_ROUNDING = 1e-11  # of a row's log-likelihood

# Whole numbers.
_FURTHEST = 10**7  # from the start, at which a range counts as infinite
_ALL_TRIED = 2000  # values; a longer range of counts is thinned
_FIRST_TRIED = 250  # of such a range, after which the values grow by a ratio
_COUNT_RATIO = 1.004
_SLOW_COUNT_RATIO = 1.02  # where each value is fitted by itself
_TAIL_RATIO = 1.2  # the same, beyond all the data with which a value is compared


def places_of(model: Any, parts: Parts, compiled: CompiledModel) -> Places | None:
    """Return the places of a model that has been read as `compiled`, or None if it has none or can have no MLE."""
    if compiled.obstacle:
        return None
    graphs = [*model.observed_RVs, *parts.likelihood_potentials, *(v for rv in parts.latents for v in rv.owner.inputs)]
    steps = {
        step: value_ancestors(step.owner.inputs, model.basic_RVs).intersection(model.basic_RVs)
        for step in steps_in(graphs, model.free_RVs)
        # A logp of the user's own shows no comparison to read, and the rounding of a whole number does nothing.
        if step not in model.observed_RVs and not rounds_a_whole_number(step)
    }
    suspects = [rv for rv in parts.parameters if not is_continuous(rv) or {rv} in steps.values()]
    if not suspects:
        return None
    return _Reader(model, compiled, dict(zip(parts.parameters, compiled.parameters, strict=True)), steps).read(
        suspects, _indices_in(graphs, model)
    )


def _indices_in(graphs: list[Tensor], model: Any) -> set[Tensor]:
    """Return all that enters an index, or a test of equality, in these graphs."""
    used = []
    for variable in value_ancestors(graphs, model.free_RVs):
        if op_name(variable) in ("EQ", "NEQ"):
            used += variable.owner.inputs
        elif op_name(variable) in MOVES or "IncSubtensor" in op_name(variable):
            used += [v for v in variable.owner.inputs[1:] if "int" in getattr(v, "dtype", "")]
    return value_ancestors(used, model.free_RVs)


class _Reader:
    """Makes the axes of one model. `steps` has the random variables that enter each of its likelihood's steps."""

    def __init__(
        self, model: Any, compiled: CompiledModel, variables: dict[Tensor, Variable], steps: dict[Tensor, set[Tensor]]
    ) -> None:
        self.model = model
        self.compiled = compiled
        self.variables = variables
        self.steps = steps
        self.start = compiled.start[: compiled.size]

    def read(self, suspects: list[Tensor], indices: set[Tensor]) -> Places | None:
        """Return the places among these variables. `indices` has those that are used as an index."""
        discrete = [rv for rv in suspects if not is_continuous(rv)]
        supports = self._supports(discrete)
        axes = {rv: self._whole_axes(rv, supports[rv], rv in indices) for rv in discrete}
        continuous = [rv for rv in suspects if is_continuous(rv)]
        if sum(len(self.variables[rv].coordinates) for rv in continuous) <= _MOST_JUMPING:
            axes |= {rv: cut for rv in continuous if (cut := self._cut_axes(rv, suspects))}
        if not (places := self._places(axes)):
            return None

        # A variable is a place if the likelihood jumps in any of its elements.
        examined = {axis: _with_nature(places, position) for position, axis in enumerate(places.axes)}
        jumping = {}
        for rv, elements in axes.items():
            if any(examined.get(axis) for axis in elements):
                jumping[rv] = [examined[axis] or axis for axis in elements]
        return self._places(jumping)

    def _declared(self, rv: Tensor) -> Array:
        variable = self.variables[rv]
        return variable.values.rows(self.start).reshape(variable.shape)

    def _places(self, axes: dict[Tensor, list[Axis]]) -> Places | None:
        """Return the places with these axes, without any variable whose range moves with one that is no place."""
        transforms = self.model.rvs_to_transforms
        rvs: list[Tensor] = []
        for rv in filter(axes.__contains__, self.model.free_RVs):
            parents = value_ancestors(rv.owner.inputs, self.model.free_RVs).intersection(self.model.free_RVs)
            if "Interval" not in repr(transforms[rv]) or parents.issubset(rvs):
                rvs.append(rv)
        if not rvs:
            return None
        values = {rv: pt.tensor(dtype=rv.dtype, shape=self.variables[rv].shape) for rv in rvs}
        builder = TermBuilder({values[rv]: self._declared(rv).astype(rv.dtype) for rv in rvs})
        replacements = {rv: rv.type.filter_variable(value) for rv, value in values.items()}
        to_coordinates, log_jacobians = [], []
        for rv, value in values.items():
            if (transform := transforms[rv]) is not None:
                inputs = [graph_replace(v, replacements, strict=False) if v.owner else v for v in rv.owner.inputs]
                inputs = [replacements.get(old, new) for old, new in zip(rv.owner.inputs, inputs, strict=True)]
                value = transform.forward(value, *inputs)
                log_jacobians.append(builder.values(transform.log_jac_det(value, *inputs)))
            to_coordinates.append(builder.values(value))
        in_order = tuple(axis for rv in rvs for axis in axes[rv])
        return Places(self.compiled, in_order, tuple(to_coordinates), tuple(log_jacobians))

    def _crossings(self, rv: Tensor, ranges: list[Range]) -> list[Array] | None:
        """Return the values of each element at which a step changes, or None unless every step can be read."""
        by_step = []
        for step, entering in self.steps.items():
            # A step that the variable enters only by way of other steps changes only where those do.
            if rv in entering and rv in value_ancestors(step.owner.inputs, [*self.steps, *self.model.basic_RVs]):
                found = crossings(step, rv, self._declared(rv), ranges) if entering == {rv} else None
                if found is None:
                    return None
                by_step.append(found)
        return [np.unique(np.concatenate(found)) for found in zip(*by_step, strict=True)] or None

    # Continuous variables.

    def _cut_axes(self, rv: Tensor, suspects: list[Tensor]) -> list[Axis]:
        """Return a flat axis for each element, cut wherever a step changes. There are none if that cannot be read."""
        variable = self.variables[rv]
        if len(variable.labels) != len(variable.coordinates):
            return []
        # Its range may move with the other places.
        moved = [axis for other in suspects if is_continuous(other) for axis in self.variables[other].coordinates]
        corners = np.tile(self.start, (3 ** len(moved), 1))
        corners[:, moved] = list(product((-_FAR, 0.0, _FAR), repeat=len(moved)))
        reached = variable.values.rows(corners)
        reached = np.where(np.abs(reached) >= _FAR / 2, reached * np.inf, reached)
        ranges = list(zip(np.nanmin(reached, axis=0).tolist(), np.nanmax(reached, axis=0).tolist(), strict=True))
        cuts = self._crossings(rv, ranges)
        if cuts is None or not all(map(len, cuts)):
            return []
        axes = []
        for label, coordinate, limits, inner in zip(variable.labels, variable.coordinates, ranges, cuts, strict=True):
            tail = (np.ptp(inner) or 1.0) * _TAIL
            below = inner[0] - tail if np.isinf(limits[0]) else limits[:1]
            above = inner[-1] + tail if np.isinf(limits[1]) else limits[1:]
            edges = np.unique(np.concatenate([below, inner, above]))
            edges = edges[np.append(True, np.diff(edges) > _SAME_EDGE * np.abs(edges[1:]))]
            axes.append(Axis(label, coordinate, Nature.FLAT, (edges[:-1] + edges[1:]) / 2, edges, limits))
        return axes

    # Discrete variables.

    def _supports(self, discrete: list[Tensor]) -> dict[Tensor, list[Range]]:
        """Return the range of each element. One may be bounded by another, so that is tried at both its ends too."""
        priors = dict(zip(self.variables, self.compiled.prior.terms, strict=False))
        supports: dict[Tensor, list[Range]] = {}
        for rv in filter(discrete.__contains__, self.model.free_RVs):  # parents come first
            coordinates = self.variables[rv].coordinates
            if family_of(rv) == "categorical" and (count := _category_count(rv, self.model)):
                supports[rv] = [(0.0, count - 1.0)] * len(coordinates)
                continue
            bases = [self.start]
            for parent in value_ancestors(rv.owner.inputs, self.model.free_RVs).intersection(supports):
                for ends in np.clip(supports[parent], -_FURTHEST, _FURTHEST).T:
                    bases.append(self.start.copy())
                    bases[-1][self.variables[parent].coordinates] = ends
            prior = Density((priors[rv],))
            found = np.array([[_support(prior, base, axis) for axis in coordinates] for base in bases])
            supports[rv] = list(
                zip(found[..., 0].min(axis=0).tolist(), found[..., 1].max(axis=0).tolist(), strict=True)
            )
        return supports

    def _whole_axes(self, rv: Tensor, ranges: list[Range], is_index: bool) -> list[Axis]:
        variable = self.variables[rv]
        is_compared = any(rv in entering for entering in self.steps.values())
        is_long = any(high - low >= _ALL_TRIED for low, high in ranges)
        cuts = self._crossings(rv, ranges) if is_long and not is_index else None
        axes = []
        for element, (label, coordinate) in enumerate(zip(variable.labels, variable.coordinates, strict=True)):
            limits = ranges[element]
            low, high = np.clip(limits, self.start[coordinate] - _FURTHEST, self.start[coordinate] + _FURTHEST)
            is_choice = is_compared or is_index or high - low < 2 or family_of(rv) == "categorical"
            if cuts is not None and len(cuts[element]):
                values = _beside_cuts(cuts[element], low, high)
            elif is_choice or high - low < _ALL_TRIED:
                values = low + np.arange(min(high - low, _FURTHEST) + 1)
            else:
                values = _thinned(low, high, _COUNT_RATIO if self.compiled.objective_terms else _SLOW_COUNT_RATIO)
            nature = Nature.CHOICE if is_choice else Nature.COUNT
            axes.append(Axis(label, coordinate, nature, values, np.append(values, values[-1] + 1), limits))
        return axes


def _category_count(rv: Tensor, model: Any) -> int | None:
    """Return the number of a Categorical's categories, if that is known without the other variables' values."""
    probabilities = rv.owner.inputs[-1]
    if value_ancestors([probabilities]).isdisjoint(model.basic_RVs):
        return int(np.shape(fixed_value(probabilities))[-1])
    count: int | None = probabilities.type.shape[-1]
    return count


def _support(prior: Density, x: Array, axis: int) -> Range:
    """Return the least and the greatest whole number that the prior allows a coordinate, or (∞, −∞) if it has none."""

    def allows(values: Array) -> Array:
        return prior.totals(np.where(np.arange(len(x)) == axis, values[:, None], x)) > -np.inf

    offsets = _thinned(0, _FURTHEST, _TAIL_RATIO)
    probes = x[axis] + np.union1d(-offsets, offsets)
    allowed = np.flatnonzero(allows(probes))
    if not allowed.size:
        return np.inf, -np.inf
    ends = []
    for sign, last in ((-1, allowed[0]), (1, allowed[-1])):
        if not 0 <= last + sign < len(probes):
            ends.append(sign * np.inf)
            continue
        inside, outside = probes[last], probes[last + sign]
        while abs(outside - inside) > 1:
            middle = (inside + outside) // 2
            inside, outside = (middle, outside) if allows(np.array([middle]))[0] else (inside, middle)
        ends.append(inside)
    return ends[0], ends[1]


def _thinned(low: float, high: float, ratio: float) -> Array:
    """Return whole numbers from `low` to `high`: all of the first ones, and then others that grow by a ratio."""
    count = int(np.log(max((high - low) / _FIRST_TRIED, 1.0)) / np.log(ratio)) + 1
    offsets = np.append(np.arange(_FIRST_TRIED), np.round(_FIRST_TRIED * ratio ** np.arange(count)))
    return np.union1d(np.minimum(low + offsets, high), [high])


def _beside_cuts(cuts: Array, low: float, high: float) -> Array:
    """Return the whole numbers of a long range that are next to a cut, and ever fewer of those beyond all the cuts."""
    beside = np.floor(cuts)[:, None] + [-1, 0, 1]
    first, last = np.floor(cuts[[0, -1]])
    tails = [-_thinned(-first, -low, _TAIL_RATIO), _thinned(last, high, _TAIL_RATIO)]
    return np.unique(np.clip(np.concatenate([beside.ravel(), *tails]), low, high))


def _with_nature(places: Places, position: int) -> Axis | None:
    """Return the axis as the likelihood shows it to be, or None if it is continuous and has no jump, as a knot is."""
    axis = places.axes[position]
    if axis.is_whole:
        return axis
    widths = np.diff(axis.edges)
    inner, gaps = axis.edges[1:-1], _INSIDE * np.minimum(widths[:-1], widths[1:])
    # A continuous function changes a thousand times less over the narrow gap than over the wide one.
    narrow = _changes(places, position, inner - gaps, inner + gaps)
    wide = _changes(places, position, inner - 1000 * gaps, inner + 1000 * gaps)
    if not narrow > max(_ROUNDING, wide / 10):
        return None
    lows, highs = axis.edges[:-1] + _INSIDE * widths, axis.edges[1:] - _INSIDE * widths
    if _changes(places, position, lows, highs) <= _ROUNDING:
        return axis
    values = np.column_stack([lows, axis.values, highs]).ravel()
    edges = np.append((axis.edges[:-1, None] + widths[:, None] * [0, 0.25, 0.75]).ravel(), axis.edges[-1])
    return replace(axis, nature=Nature.SLOPED, values=values, edges=edges)


def _changes(places: Places, position: int, lows: Array, highs: Array) -> float:
    """Return the most that a row's log-likelihood changes as an axis moves from a low value to its high one.

    A few of the pairs are tried, at parameters near the start. The other axes are tried at several values, since an
    ordering may rule some out, and an indicator may switch this one off.
    """
    model = places.model
    joint = model.likelihood + model.latent_density
    x = nearby(joint, model.start)
    greatest = 0.0
    for share in (0.5, 0.0, 1.0):
        others = _probe_values(places, position, share)
        is_moved = np.arange(len(others)) == position
        pairs = np.stack([places.coordinates_of(np.where(is_moved, ends[:, None], others)) for ends in (lows, highs)])
        usable = np.flatnonzero(np.isfinite(pairs).all(axis=(0, 2)))
        for pair in usable[:: max(1, len(usable) // _PROBED_CELLS)]:
            points = np.tile(x, (2, 1))
            points[:, places.held] = pairs[:, pair]
            before, after = joint.rows(points)
            greatest = float(np.nanmax(np.abs(after - before), initial=greatest))
    return greatest


def _probe_values(places: Places, position: int, share: float) -> list[float]:
    """Return a value of each axis, so far along it, at which to probe the axis in this position.

    Continuous axes may be ordered. So the earlier ones are put towards their low ends and the later towards their high
    ends, and no two in one cell.
    """
    values = []
    for other, axis in enumerate(places.axes):
        last = len(axis.values) - 1
        if axis.is_whole:
            cell = round(share * last)
        elif other < position:
            cell = round(min(share, 1 - share) * last) + other
        else:
            cell = round(max(share, 1 - share) * last) - (len(places.axes) - 1 - other)
        values.append(axis.values[np.clip(cell, 0, last)])
    return values
