"""Evaluate a formula's variables at values that are not the user's own, and so may be impossible."""

from collections.abc import Sequence
from typing import override

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Factor, Memory, Variables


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
