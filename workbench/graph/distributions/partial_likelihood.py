"""Put a partial likelihood, such as Cox's, into a graph as a single node.

The node calls the same `Ranking` as the inference does, so PyMC sees the same values and gradients. `TermBuilder`
recognises the node, and uses its ranking directly.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.partial.ranking import Ranking


class PartialLikelihood(Op):  # type: ignore[misc]
    """The operation that takes the coefficients, and gives each row's log probability."""

    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking

    def make_node(self, coefficients: Tensor) -> Any:
        return Apply(self, [pt.as_tensor(coefficients)], [pt.tensor(dtype="float64", shape=(self.ranking.length,))])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        with np.errstate(all="ignore"):
            outputs[0][0] = self.ranking.rows(inputs[0])

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [_Score(self.ranking)(inputs[0], cotangents[0])]


class _Score(Op):  # type: ignore[misc]
    """The operation that gives the gradient of a weighted sum of those rows."""

    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking

    def make_node(self, coefficients: Tensor, weights: Tensor) -> Any:
        return Apply(self, [coefficients, weights], [coefficients.type()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        with np.errstate(all="ignore"):
            coefficients, weights = inputs
            outputs[0][0] = self.ranking.evaluate(coefficients, 1, weights).gradient
