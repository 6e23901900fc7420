"""The sandwich (HC0): a variance from how the rows' scores really vary, and not from how the model says they do."""

from dataclasses import dataclass

import numpy as np

from workbench.arrays import Array
from workbench.inference.maximum import Maximum

_NO_SPREAD = 1e-9  # of the scores, where the model expects 1


@dataclass(frozen=True, eq=False)
class Sandwich:
    directions: Array  # as columns, each one standard error long by the model
    variances: Array  # along each, by the scores

    @classmethod
    def at(cls, maximum: Maximum) -> "Sandwich | None":
        """It needs rows that are independent, and that a Potential has not summed."""
        if not maximum.model.criterion.sums_rows or not maximum.model.has_rows:
            return None
        meat = maximum.root.T @ maximum.remaining.score_products(maximum.x) @ maximum.root
        if not np.isfinite(meat).all():
            return None
        variances, axes = np.linalg.eigh(meat)
        return cls(maximum.root @ axes, variances)

    def error(self, gradient: Array) -> float | None:
        """None where it rests on rows that the fit reproduces, as in a saturated table: those cannot vary."""
        shares = (gradient @ self.directions) ** 2
        if shares[self.variances < _NO_SPREAD].sum() > 1e-8 * shares.sum():
            return None
        return float(np.sqrt(shares @ np.abs(self.variances)))
