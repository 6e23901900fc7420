"""Find the free variables that a model compares or rounds, and in which its density may therefore jump.

A change point, as in `switch(t < tau, early, late)`, is the usual example. The gradient says nothing of such a jump, so
this bears on the search for the maximum and on the choice of a sampler.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.nodes import is_continuous, op_name, value_ancestors
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.free_variables import density_inputs
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.model import Range
from workbench.likelihood.rowwise.row_term import VALUE_ONLY, RowTerm
from workbench.size_limits import MAX_PLACES

_COMPARISONS = {"LT", "LE", "GT", "GE", "Sign", "SearchsortedOp", "Argmax"}
_ROUNDINGS = {"Floor", "Ceil", "Trunc", "IntDiv", "Mod", "RoundHalfToEven", "RoundHalfAwayFromZero"}
_STEPS = _COMPARISONS | _ROUNDINGS
_INEQUALITIES = {"LT", "LE", "GT", "GE"}
# A rounding changes where its argument passes this number, or one that differs from it by a whole number.
_ROUNDING_LEVELS = {"Floor": 0, "Ceil": 0, "Trunc": 0, "Cast": 0, "RoundHalfToEven": 0.5, "RoundHalfAwayFromZero": 0.5}

_FAR = 1e15  # stands for an infinite end of a range
_MONOTONE_PROBES = 33
_HALVINGS = 130  # from twice `_FAR` to the last digit of a small number
_DIGITS = 13  # to which a crossing is rounded, so that rows with one value have one crossing


def compared_variables(model: Any) -> set[str]:
    """Return the names of the free variables that enter a comparison, a rounding, or something that may hide one.

    A check that a value is in its range does not count.
    """
    steps = steps_in([*density_inputs(model), *model.observed_RVs])
    entering = value_ancestors([v for step in steps for v in step.owner.inputs], blockers=model.free_RVs)
    return {rv.name for rv in model.free_RVs if rv in entering}


def steps_in(graphs: list[Tensor], blockers: Iterable[Tensor] = ()) -> list[Tensor]:
    """Return the variables of these graphs that may be discontinuous in their inputs, apart from checks of a range."""
    range_checks = [
        condition
        for variable in ancestors(graphs)
        if op_name(variable) == "CheckParameterValue"
        for condition in variable.owner.inputs[1:]
    ]
    stops = {*range_checks, *blockers}
    return [variable for variable in ancestors(graphs, blockers=stops) if variable not in stops and _may_jump(variable)]


def _may_jump(variable: Tensor) -> bool:
    """Return whether the operation that makes a variable may be discontinuous in its inputs."""
    if variable.owner is None:
        return False
    name, op = op_name(variable), variable.owner.op
    if name == "Cast":
        return "int" in variable.dtype and "float" in variable.owner.inputs[0].dtype
    if name == "Scan":
        return any(op_name(inner) in _STEPS for inner in ancestors(op.inner_outputs))
    # What a logp of the user's own does cannot be seen here.
    return name in _STEPS or isinstance(op, CustomDistRV)


def rounds_a_whole_number(step: Tensor) -> bool:
    """Return whether a step is a rounding that changes nothing, as PyMC's of a distribution's whole-number bounds."""
    return op_name(step) in _ROUNDING_LEVELS and not is_continuous(step.owner.inputs[0])


def crossings(step: Tensor, rv: Tensor, start: Array, ranges: list[Range]) -> list[Array] | None:
    """Return, for each element of a free variable, the values within its range at which a step changes.

    The step must depend on that variable and on data alone, and `start` is any value of the variable. The result is
    None unless the step is an inequality, a sign or a rounding, each of whose elements is monotone in one element.
    """
    name, inputs = op_name(step), step.owner.inputs
    first_level = _ROUNDING_LEVELS.get(name)
    if name not in _INEQUALITIES and name != "Sign" and first_level is None:
        return None
    value = pt.tensor(dtype=rv.dtype, shape=start.shape)
    argument = inputs[0] - inputs[1] if name in _INEQUALITIES else inputs[0]
    (argument,) = graph_replace([argument], {rv: rv.type.filter_variable(value)}, strict=False)
    term = TermBuilder({value: start.astype(rv.dtype)}).values(argument)
    if not isinstance(term, RowTerm):
        return None
    elements = np.arange(start.size)
    enters = sum(np.broadcast_to(design.on(elements) != 0, (term.length, start.size)) for design in term.designs)
    if (np.count_nonzero(enters, axis=1) > 1).any():
        return None
    found = []
    for element, ends in enumerate(ranges):
        rows = term.take(np.flatnonzero(np.asarray(enters)[:, element]))
        roots = _roots(rows, start.ravel().astype(float), element, ends, first_level) if rows.length else np.empty(0)
        if roots is None:
            return None
        found.append(roots)
    return found


def _roots(term: RowTerm, start: Array, element: int, ends: Range, first_level: float | None) -> Array | None:
    """Return where the term's rows pass 0 as one element moves, or None unless they are all monotone.

    The argument of a rounding must be one number. It is followed past `first_level` plus each whole number.
    """
    at_zero = term.predictors(np.where(np.arange(len(start)) == element, 0.0, start))
    slopes = [design.on(np.array([element]))[:, 0] for design in term.designs]

    def rows_at(values: Array) -> Array:
        """Return the rows, each at its own value of the element."""
        predictors = [offset + slope * values for offset, slope in zip(at_zero, slopes, strict=True)]
        (rows,) = term.differentiate(predictors, VALUE_ONLY)
        return np.broadcast_to(rows, np.broadcast_shapes(values.shape, (term.length,)))

    low, high = np.clip(ends, -_FAR, _FAR)
    probes = rows_at(np.linspace(low, high, _MONOTONE_PROBES)[:, None])
    rises, falls = (probes[1:] >= probes[:-1]).all(axis=0), (probes[1:] <= probes[:-1]).all(axis=0)
    if not (rises | falls).all():
        return None
    levels = np.zeros(term.length)
    if first_level is not None:
        if term.length > 1 or not np.ptp(probes) < MAX_PLACES:
            return None
        levels = np.arange(np.floor(probes.min()) + first_level, probes.max())

    is_above_at_first = probes[0] > levels
    is_crossed = is_above_at_first != (probes[-1] > levels)
    lows, highs = np.full(len(levels), low), np.full(len(levels), high)
    for _ in range(_HALVINGS):
        middles = (lows + highs) / 2
        is_before = (rows_at(middles) > levels) == is_above_at_first
        lows, highs = np.where(is_before, middles, lows), np.where(is_before, highs, middles)
    roots = np.where(np.abs(highs) < 1 / _FAR, 0.0, highs)[is_crossed]
    return np.unique([float(f"{root:.{_DIGITS}g}") for root in roots])
