"""The cumulative incidence and the time lost in an accelerated failure time model, by Gauss–Legendre quadrature.

A row's risk by the time t is F(z), with z = (log t − η)·shape. So an earlier time is the same as a larger η, and any
expression at the time T gives its own value at each node. Each row has nodes of its own. They end at T, or where the
row has all but surely had an event. They are placed in v = exp(z/3), in which the integrands are smooth, and in z
itself over any long upper tail. The derivatives are the integrals of the integrand's.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.families.links import Link
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.expression import Expr, ExprMath, apply, predictor
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import Partial, RowTerm

_RULE_FOR_DENSITY = np.polynomial.legendre.leggauss(24)
_RULE_FOR_RISK = np.polynomial.legendre.leggauss(14)  # which is smoother
_POWER = 3.0
_START_OF_TAIL = 3.1  # in z. A Weibull's event has all but surely come by then, so it needs no nodes beyond
_ALL_BUT_SURE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class TimeIntegral(RowTerm):
    """The integral of an expression from time 0 to T, where the expression is written at T."""

    causes: tuple[tuple[int, Expr], ...] = ()  # the index of each one's η, and its z at T. The event's comes first
    last_z: float = np.inf  # by which an event has all but surely come
    duration: float | None = None  # T, if the integral is of a risk by time, and not of a density by log time

    def differentiate(self, predictors: list[Any], partials: tuple[Partial, ...]) -> tuple[Any, ...]:
        causes = [
            RowTerm(z, self.designs, self.data, self.length).differentiate(predictors, ((), (index,)))
            for index, z in self.causes
        ]
        log_end = _log_share_at(self.last_z, causes)
        totals: list[Any] = [0.0] * len(partials)
        for log_share, weight in self._nodes(causes, log_end):
            by_time = weight if self.duration is None else weight * self.duration * np.exp(log_share)
            at_node = list(predictors)
            for index, _ in self.causes:
                at_node[index] = predictors[index] - log_share
            for i, values in enumerate(super().differentiate(at_node, partials)):
                totals[i] = totals[i] + by_time * values
        if self.duration is not None and () in partials:  # after the last node the risk is 1
            value = partials.index(())
            totals[value] = totals[value] - self.duration * np.expm1(log_end)
        return tuple(totals)

    def _nodes(self, causes: list[tuple[Any, ...]], log_end: Any) -> Iterator[tuple[Any, Any]]:
        """Yield each node as the log of its share of T, with its weight in log time."""
        roots, weights = _RULE_FOR_DENSITY if self.duration is None else _RULE_FOR_RISK
        rule = list(zip((roots + 1) / 2, weights / 2, strict=True))  # from 0 to 1
        _, slope = causes[0]
        log_bend = _log_share_at(min(_START_OF_TAIL, self.last_z), causes)
        stretch = _POWER / -slope
        for node, weight in rule:
            yield log_bend + stretch * np.log(node), stretch * (weight / node)
        tail = log_end - log_bend
        if np.any(tail > 0):
            for node, weight in rule:
                yield log_bend + tail * node, tail * weight


def _log_share_at(level: float, causes: list[tuple[Any, ...]]) -> Any:
    """Return the log of the share of T by which any cause's z has risen to this level, or 0 if none has by T.

    Each cause is its z at T, and the slope of that by its η.
    """
    return reduce(np.minimum, ((z - level) / slope for z, slope in causes), 0.0)


def time_lost(risk: RowTerm, z: Expr, law: Link, time: float, is_blurred: bool) -> TimeIntegral:
    """Return the integral of the risk up to the time, given the risk and z at that time.

    `is_blurred` says that the risk is an average over random effects, so that no z makes the event sure.
    """
    last_z = np.inf if is_blurred else law.forward(_ALL_BUT_SURE)
    causes = ((0, z),)
    return TimeIntegral(risk.expr, risk.designs, risk.data, risk.length, causes=causes, last_z=last_z, duration=time)


def cumulative_incidence(standardised: RowTerm, law: Link, competing_point: Array) -> TimeIntegral:
    """Return the risk of the event before a competing one, given z at the time as a term in the event's parameters.

    The next coordinates are the competing cause's parameters, less `competing_point`.
    """
    count = len(standardised.designs)
    z, competing_z = standardised.expr, _renumbered(standardised.expr, count)
    density = -derivative(law.inverse(ExprMath, z), 0)
    at_point = standardised.shifted(competing_point)
    return TimeIntegral(
        density * (1 - law.inverse(ExprMath, competing_z)),
        (*standardised.designs, *(moved_along(design, len(competing_point)) for design in at_point.designs)),
        standardised.data,
        standardised.length,
        causes=((0, z), (count, competing_z)),
        last_z=law.forward(_ALL_BUT_SURE),
    )


def moved_along(design: Design, count: int) -> Design:
    """Return the same predictor in the coordinates that lie so many places further on."""
    return replace(design, blocks=tuple(Block(columns + count, matrix) for columns, matrix in design.blocks))


def _renumbered(expr: Expr, count: int) -> Expr:
    """Return the same expression in the predictors that lie so many places further on."""
    if expr.op == "predictor":
        return predictor(int(expr.value) + count)
    if not expr.predictors:
        return expr
    return apply(expr.op, *(_renumbered(arg, count) for arg in expr.args))
