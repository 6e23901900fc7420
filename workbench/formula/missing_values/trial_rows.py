"""Evaluate a formula's variables at values that are not the user's own, and so may be impossible."""

from collections.abc import Iterable, Sequence
from typing import override

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Factor, Memory, Variables

MOST_REDRAWS = 200  # of values that leave a function's domain


class TrialRows(Variables):
    """A formula's variables at some candidates. One that leaves a function's domain is marked, and not refused."""

    def __init__(self, frame: pd.DataFrame, memory: Memory, learning: bool = False) -> None:
        super().__init__(frame, memory, lambda position: "an imputed row", learning)
        self.is_possible = np.ones(len(frame), bool)

    @override
    def finite(self, values: Array, node: Node) -> Array:
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values
        self.is_possible &= is_finite.reshape(len(values), -1).all(axis=1)
        return np.where(is_finite, values, 0.0)

    @override
    def on_levels(self, node: Node, observed: Factor, levels: Sequence[str], allow_new: bool = False) -> Factor:
        factor = super().on_levels(node, observed, levels, allow_new=True)
        self.is_possible &= factor.codes >= 0
        return Factor(np.maximum(factor.codes, 0), factor.levels)


def rows_to_blame(frame: pd.DataFrame, memory: Memory, variables: Iterable[Node]) -> dict[str, Array]:
    """Return, by column, the rows in which a function of it and of others, such as log(a - b), has no value."""
    blamed = {str(name): np.zeros(len(frame), bool) for name in frame}
    for node in variables:
        if len(node.columns) > 1:
            trial = TrialRows(frame, dict(memory), learning=True)
            trial[node]
            for name in node.columns:
                blamed[name] |= ~trial.is_possible
    return blamed
