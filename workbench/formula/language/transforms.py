"""The functions of a formula that learn numbers from the first table: scale, poly, bs, ns and rcs.

This module checks their arguments, and has what they learn remembered. The mathematics is in `bases`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.formula.language import bases
from workbench.formula.language.syntax import Node
from workbench.size_limits import MAX_BASIS_COLUMNS

LEARNING_FUNCTIONS = ("scale", "poly", "bs", "ns", "rcs")


def setting(value: Any, node: Node) -> float:
    """Return an argument of the call `node` that must be a plain number."""
    if not isinstance(value, float):
        raise InputError(f"A setting of {node} must be a plain number.")
    return value


def _whole_setting(value: Any, node: Node, least: int) -> int:
    number = setting(value, node)
    if not (number % 1 == 0 and least <= number <= MAX_BASIS_COLUMNS):
        raise InputError(f"In {node}, {number:g} must be a whole number from {least} to {MAX_BASIS_COLUMNS}.")
    return int(number)


@dataclass(frozen=True, eq=False)
class Transforms:
    """The transforms on one table's rows. After `node`, each method has the arguments that a user may name, as in R."""

    finite_column: Callable[[Any, Node], Array]  # checks that an argument is one column of finite numbers
    remembered: Callable[[Node, Callable[[], list[float]]], list[float]]  # what a call learnt, or else learns now
    learning: bool
    weights: Array | None

    def scale(self, node: Node, x: Any, center: Any = np.True_, scale: Any = np.True_) -> Array:
        """Return (x − center) / scale. By default those are the mean, and the root mean square about the centre."""
        values = self.finite_column(x, node)

        def learn() -> list[float]:
            mean, sd = bases.mean_and_sd(values, self.weights)
            shift = mean * center if isinstance(center, np.bool_) else setting(center, node)
            if not isinstance(scale, np.bool_):
                return [float(shift), float(setting(scale, node))]
            count = len(values) if self.weights is None else self.weights.sum()
            root_mean_square = np.hypot(sd, (mean - shift) * np.sqrt(count / max(count - 1, 1)))
            return [float(shift), float(root_mean_square) if scale else 1.0]

        shift, spread = self.remembered(node, learn)
        return np.asarray((values - shift) / spread)

    def poly(self, node: Node, x: Any, degree: Any = 1.0, raw: Any = np.False_) -> Array:
        """Return orthogonal polynomials up to that degree, or the raw powers."""
        highest = _whole_setting(degree, node, 1)
        values = self._varied_column(x, node, highest + 1)
        if raw is np.True_:
            return values[:, None] ** np.arange(1, highest + 1)
        recurrence = self.remembered(node, lambda: bases.learn_polynomial(values, self.weights, highest))
        return bases.polynomial(values, recurrence)

    def bs(self, node: Node, x: Any, df: Any = None, knots: Any = None, degree: Any = 3.0) -> Array:
        """Return a B-spline basis."""
        whole_degree = _whole_setting(degree, node, 1)
        values, all_knots = self._values_and_knots(node, x, df, knots, least_df=whole_degree)
        return bases.b_spline(values, all_knots, whole_degree)

    def ns(self, node: Node, x: Any, df: Any = None, knots: Any = None) -> Array:
        """Return a natural cubic spline basis."""
        values, all_knots = self._values_and_knots(node, x, df, knots, least_df=1)
        return bases.natural_spline(values, all_knots)

    def rcs(self, node: Node, x: Any, parms: Any = 5.0) -> Array:
        """Return a restricted cubic spline basis. `parms` is the number of knots, or their places."""
        values = self._varied_column(x, node, 3)

        def learn() -> list[float]:
            if isinstance(parms, list):
                knots = sorted({float(setting(knot, node)) for knot in parms})
            else:
                knots = bases.harrell_knots(values, self.weights, _whole_setting(parms, node, 3))
            if not 3 <= len(knots) <= MAX_BASIS_COLUMNS:
                raise InputError(f"{node} needs three or more knots that differ. Place them, as in rcs(x, c(1, 3, 8)).")
            return knots

        return bases.restricted_cubic(values, self.remembered(node, learn))

    def _varied_column(self, x: Any, node: Node, least_distinct: int) -> Array:
        """Return the argument's values, which must have so many distinct ones if a basis is to be learnt from them."""
        values = self.finite_column(x, node)
        if self.learning:
            distinct = len(pd.unique(values))
            if distinct < least_distinct:
                raise InputError(
                    f"{node} needs {least_distinct} distinct values, and there are {distinct}. Ask for fewer degrees "
                    "of freedom, or for no curve."
                )
        return values

    def _values_and_knots(self, node: Node, x: Any, df: Any, knots: Any, least_df: int) -> tuple[Array, list[float]]:
        """Return the argument's values, and the knots with the boundary ones. Each df beyond the least adds a knot."""
        inner_count = 0 if df is None else _whole_setting(df, node, least_df) - least_df
        values = self._varied_column(x, node, inner_count + least_df + 1)

        def learn() -> list[float]:
            places = bases.weighted_quantiles(values, self.weights, np.linspace(0, 1, inner_count + 2)).tolist()
            if knots is not None:
                given = knots if isinstance(knots, list) else [knots]
                places[1:-1] = sorted(float(setting(knot, node)) for knot in given)
            are_inside = places[0] < places[1] and places[-2] < places[-1]
            if not are_inside or len(places) > MAX_BASIS_COLUMNS:
                raise InputError(
                    f"The knots of {node} must lie strictly inside {places[0]:g} to {places[-1]:g}. Ask for fewer, "
                    f"or give knots=c(...)."
                )
            return list(places)

        return values, self.remembered(node, learn)
