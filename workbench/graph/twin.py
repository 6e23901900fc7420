"""Search for the MLE with `pm.find_MAP`, by giving it a twin of the model that has a flat prior.

The twin has one `Flat` vector, the unconstrained parameters, and the log-likelihood as its only Potential. It has
no prior and no Jacobian, so its posterior mode is the maximum of the likelihood. The Potential calls the compiled
likelihood, so it also serves a model whose latent variables are integrated out.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from better_optimize.configuration import MINIMIZE_CONFIGS
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import INTERPRETER, Tensor, interpreting
from workbench.likelihood.term import Objective, Point

METHODS = (*MINIMIZE_CONFIGS, "basinhopping")
_WORST = -1e300  # stands for a value that is not finite: SciPy's searches stop at a NaN, and back away from this


class _Search:
    """The objective as SciPy calls it, with a record of each point that was better than all before."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.path: list[Point] = []
        self.last: Point | None = None

    def at(self, x: Array, order: int) -> Point:
        """Return the objective at x. The value and its derivatives are asked for in turn, so the last is kept."""
        last = self.last
        if last is not None and np.array_equal(last.x, x) and (order != 2 or last.hessian.size):
            return last
        point = self.objective.evaluate(x.copy(), max(order, 1))
        if not point.finite:
            point = Point(point.x, _WORST, np.zeros_like(x), -np.eye(len(x)))
        elif not self.path or point.value > self.path[-1].value:
            self.path.append(Point(point.x, point.value))
        self.last = point
        return point


class _Derivative(Op):  # type: ignore[misc]
    """The log-likelihood (order 0), its gradient or its Hessian, as a node of a graph."""

    def __init__(self, search: _Search, order: int) -> None:
        self.search = search
        self.order = order

    def make_node(self, x: Tensor) -> Any:
        return Apply(self, [x], [pt.tensor(dtype="float64", shape=(None,) * self.order)])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        point = self.search.at(inputs[0], self.order)
        by_order = (point.value, point.gradient, point.hessian)
        outputs[0][0] = np.array(by_order[self.order])

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        if isinstance(cotangents[0].type, DisconnectedType):
            return [disconnected_type()]
        return [pt.dot(cotangents[0], _Derivative(self.search, self.order + 1)(inputs[0]))]


def find_map(objective: Objective, start: Array, method: str, seed: int) -> list[Point]:
    """Run `pm.find_MAP` with one of the `METHODS`, and return each point that was higher than all before it.

    The search can report success at a wrong point, so the last of these is only a start for Newton's method.
    """
    search = _Search(objective)
    with interpreting(), pm.Model(model=None) as twin:
        pm.Potential("loglik", _Derivative(search, 0)(pm.Flat("x", shape=len(start))))
        # A search that breaks down has still shown its best point so far.
        with suppress(np.linalg.LinAlgError, ValueError, pm.exceptions.SamplingError):
            pm.find_MAP(
                method,
                model=twin,
                initvals={"x": start},
                jitter=False,
                random_seed=seed,
                progressbar=False,
                compile_kwargs={"mode": INTERPRETER},
            )
    return search.path
