"""A partial likelihood as a node of a graph. Its values and slopes are those that the inference uses."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from workbench.common.arrays import Array
from workbench.graph.pytensor_modes import Tensor
from workbench.likelihood.partial.ranking import Ranking


class PartialLikelihood(Op):  # type: ignore[misc]
    """From the coefficients to each row's log probability."""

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
    def __init__(self, ranking: Ranking) -> None:
        self.ranking = ranking

    def make_node(self, coefficients: Tensor, weights: Tensor) -> Any:
        return Apply(self, [coefficients, weights], [coefficients.type()])

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Array]]) -> None:
        with np.errstate(all="ignore"):
            outputs[0][0] = self.ranking.evaluate(inputs[0], 1, inputs[1]).gradient
