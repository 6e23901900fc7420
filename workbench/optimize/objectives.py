"""Objectives made of others."""

from dataclasses import dataclass

from workbench.common.arrays import Array
from workbench.likelihood.term import Objective, Point, added


@dataclass(frozen=True, eq=False)
class Sum:
    first: Objective
    second: Objective

    def evaluate(self, x: Array, order: int) -> Point:
        return added(x, [self.first.evaluate(x, order), self.second.evaluate(x, order)], order)
