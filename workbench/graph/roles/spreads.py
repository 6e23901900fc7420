"""Find the free variables that act as the spread of a vector of effects by multiplying it.

In the non-centred form of a hierarchical model, the effects are τ·z or chol @ z, and z has a fixed prior. Nothing in
that prior shows that z is latent. The evidence is in the products that z enters:

1. z lies about zero, and one side of a product "carries" it: that side is linear in z, with no fixed part.
2. A factor on the other side holds free variables that may be scales.
3. The overall size of that factor is fitted, so that it trades off exactly against the size of z.
"""

from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.nodes import JOINS, MOVES, OVERWRITES, PASSES_THROUGH, inputs_of, is_continuous, op_name
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.free_variables import (
    FreeVariables,
    density_inputs,
    factors_of,
    is_centred,
    is_constant,
    is_standard,
)
from workbench.graph.roles.incidence import Incidence
from workbench.graph.roles.tracing import MATRIX_PRODUCTS

PRODUCTS = {"Mul", "Einsum", "TrueDiv", *MATRIX_PRODUCTS}
_LINEAR_IN_FIRST_INPUT = {*MOVES, *PASSES_THROUGH, "Neg", "CumOp", "Sum", "Cast"}
_MOST_PROBED = 200  # values of the variables in a factor; with more, its size is taken to be fitted
_RELATIVE_STEP = 1e-6  # for the slopes of a factor
_SPAN_TOLERANCE = 1e-3  # the largest residual with which a constant counts as a combination of those slopes
_TRIAL_VALUES = (0.25, 0.75)  # within the range of a scale and of a share


class _Product(NamedTuple):
    """A product, and its input that carries the effects."""

    output: Tensor
    carrier: Tensor

    def other_factors(self) -> list[Tensor]:
        return [factor for v in self.output.owner.inputs if v is not self.carrier for factor in factors_of(v)]


class Spreads:
    """Finds the multipliers of each of a model's vectors, once."""

    def __init__(self, variables: FreeVariables, incidence: Incidence) -> None:
        self._variables = variables
        self._incidence = incidence
        self._density_inputs = density_inputs(variables.model)
        self._multipliers: dict[Tensor, set[Tensor]] = {}

    def multipliers(self, rv: Tensor) -> set[Tensor]:
        """Return the free variables that scale a vector about zero: τ in τ·z, and the factor in chol @ z."""
        if rv not in self._multipliers:
            may_be_effects = self._variables.size(rv) > 1 and is_centred(rv)
            self._multipliers[rv] = self._find_multipliers(rv) if may_be_effects else set()
        return self._multipliers[rv]

    def _find_multipliers(self, rv: Tensor) -> set[Tensor]:
        variables = self._variables
        has_unit_scale = is_standard(rv)
        products = [
            _Product(output, carrier)
            for output in ancestors(self._density_inputs)
            if op_name(output) in PRODUCTS
            for carrier in _multiplicands(output)
            if self._carries(carrier, rv, through_sums=has_unit_scale)
        ]
        if not products:
            return set()
        used_elsewhere = variables.entering(self._density_inputs, [product.output for product in products])

        multipliers: set[Tensor] = set()
        scaled = []
        for product in products:
            for factor in product.other_factors():
                scales = {v for v in variables.entering([factor]) if self._may_scale(v, rv)}
                is_positive = op_name(factor) == "Exp" or any(map(variables.is_bounded, scales))
                # A variable that has another use as well is a spread only in the plainest case.
                if not (has_unit_scale and is_positive):
                    scales -= used_elsewhere
                if scales and self._is_spread(factor, scales, rv, product.output):
                    multipliers |= scales
                    scaled.append(product.output)

        # Where the vector also reaches an outcome unscaled, the data fix its size, and the factor is a mere gain.
        likelihood_inputs = [v for inputs in variables.likelihood_inputs for v in inputs]
        if multipliers and rv in variables.entering(likelihood_inputs, scaled):
            return set()
        return multipliers

    def _may_scale(self, scale: Tensor, rv: Tensor) -> bool:
        variables = self._variables
        return scale is not rv and (variables.is_bounded(scale) or variables.size(scale) < variables.size(rv))

    def _carries(self, variable: Tensor, rv: Tensor, through_sums: bool) -> bool:
        """Return whether a variable is linear in rv, with no fixed part.

        With `through_sums`, it may also be a sum of rv and other vectors.
        """
        name, inputs = op_name(variable), inputs_of(variable)
        if variable in self._variables.model.basic_RVs or not inputs:
            return variable is rv
        if name in _LINEAR_IN_FIRST_INPUT:
            return self._carries(inputs[0], rv, through_sums)
        if name == "Switch" or name in OVERWRITES:  # The effects may be in some rows, and zero in the others.
            branches = inputs[1:] if name == "Switch" else inputs[:2]
            nonzero = [v for v in branches if not is_constant(v, 0)]
            return bool(nonzero) and all(self._carries(v, rv, through_sums) for v in nonzero)
        if name in ("Add", "Sub"):
            may_carry = through_sums and self._sum_may_carry(variable, rv)
        else:
            may_carry = name in JOINS or name in PRODUCTS
        return may_carry and any(self._carries(v, rv, through_sums) for v in _multiplicands(variable))

    def _sum_may_carry(self, total: Tensor, rv: Tensor) -> bool:
        """Return whether a sum or a difference is of free vectors alone, so that its multiplier may be rv's spread."""
        variables, inputs = self._variables, total.owner.inputs
        if not all(variables.entering([v]) for v in inputs):
            return False
        sizes = [variables.size(other) for other in variables.entering(inputs)]
        if min(sizes) <= 1:
            return False
        # In ability − difficulty, the slope is the spread of the many abilities, and not of the few difficulties.
        return op_name(total) == "Add" or variables.size(rv) == max(sizes)

    def _is_spread(self, factor: Tensor, scales: set[Tensor], rv: Tensor, product: Tensor) -> bool:
        """Return whether a factor, in which the `scales` enter, is a spread of the effects rv.

        It is if its overall size is fitted. Any other is a spread only as a kernel, which mixes standard values into as
        many effects. One such as exp(−k·t) may as well be a curve whose heights are parameters, and is left to the rule
        for fixed priors.
        """
        if self._has_fitted_size(factor, scales):
            return True
        size_of = self._variables.size
        if not is_standard(rv) or any(size_of(scale) >= size_of(rv) for scale in scales):
            return False
        length = self._incidence.point[rv].size
        if prod(self._incidence.inspector.shape(product)) != length:
            return False
        return 2 * self._incidence.groups(rv).count <= length  # Values that are mixed fall into few groups.

    def _has_fitted_size(self, factor: Tensor, scales: set[Tensor]) -> bool:
        is_scalar = all(length == 1 for length in factor.type.shape)
        if is_scalar or factor in scales or sum(map(self._variables.size, scales)) > _MOST_PROBED:
            return True
        continuous = [v for v in self._variables.all if v in scales and is_continuous(v)]
        return self._can_be_rescaled(factor, continuous) or self._has_intercept(factor, continuous)

    def _factor_at(self, factor: Tensor, changes: dict[Tensor, Array]) -> Array:
        """Return a factor's elements, with some free variables moved from the incidence's point."""
        return np.ravel(self._incidence.inspector_at(self._incidence.point | changes).value(factor))

    def _can_be_rescaled(self, factor: Tensor, scales: list[Tensor]) -> bool:
        """Return whether some change in these variables multiplies all of the factor's elements by the same number.

        That is so if a constant is a linear combination of the slopes of the factor's logarithm.
        """
        point = self._incidence.point
        columns = []
        with np.errstate(all="ignore"):
            here = np.ravel(self._incidence.inspector.value(factor))
            for scale in scales:
                for index in np.ndindex(point[scale].shape):
                    moved = point[scale].copy()
                    moved[index] *= 1 - _RELATIVE_STEP
                    columns.append((self._factor_at(factor, {scale: moved}) / here - 1) / _RELATIVE_STEP)
        if not columns:
            return False
        slopes = np.transpose(columns)
        slopes = slopes[np.isfinite(slopes).all(axis=1)]
        residuals = slopes @ np.linalg.lstsq(slopes, np.ones(len(slopes)))[0] - 1
        return bool(residuals.size and np.abs(residuals).max() < _SPAN_TOLERANCE)

    def _has_intercept(self, factor: Tensor, scales: list[Tensor]) -> bool:
        """Return whether, with the other values at zero, one moves all rows alike, as c does in softplus(c + d·x)."""
        zeros = {scale: np.zeros_like(self._incidence.point[scale]) for scale in scales}

        def with_one_value(scale: Tensor, index: tuple[int, ...], value: float) -> Array:
            values = zeros[scale].copy()
            values[index] = value
            return self._factor_at(factor, zeros | {scale: values})

        # Zero may be out of range, as for a kernel's length or the width of a curve that is a density.
        with np.errstate(all="ignore"), suppress(ValueError, AssertionError):
            for scale in scales:
                for index in np.ndindex(zeros[scale].shape):
                    trials = np.array([with_one_value(scale, index, value) for value in _TRIAL_VALUES])
                    is_same_in_all_rows = np.isfinite(trials).all() and not np.ptp(trials, axis=1).any()
                    if is_same_in_all_rows and np.ptp(trials) > 0:
                        return True
        return False


def _multiplicands(variable: Tensor) -> list[Tensor]:
    """Return the inputs in which an operation is linear: all of them, unless one is a divisor."""
    inputs = list(variable.owner.inputs)
    return inputs[:1] if op_name(variable) == "TrueDiv" else inputs
