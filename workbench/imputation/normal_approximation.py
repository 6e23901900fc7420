"""Draw a model's parameters from the normal approximation to their posterior, as the table under it changes."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.likelihood.term import Objective
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton
from workbench.optimize.quasi_newton import bfgs

_CLOSE = 0.25  # a Newton decrement, from which one more step ends a small part of a standard error from the mode


@dataclass(frozen=True, eq=False)
class NormalApproximation:
    """A posterior's mode, and a factor of its covariance. `bounded` is as for `newton`."""

    mode: Array
    covariance_factor: Array
    bounded: Array

    @classmethod
    def of(cls, posterior: Objective, start: Array, bounded: Array) -> "NormalApproximation":
        """Return the approximation at the mode that Newton's method reaches from this start."""
        point = newton(posterior, start, bounded).point
        if not point.finite:
            raise InputError(
                "The model for the imputations cannot be fitted, since its likelihood is not finite. Look for "
                "extreme values in the predictors, or put them in smaller units."
            )
        return cls(point.x, Curvature.at(point).covariance_factor, bounded)

    def refreshed(self, posterior: Objective) -> "NormalApproximation":
        """Return the approximation to a posterior that may be quite unlike this one."""
        return self.of(posterior, self.mode, self.bounded)

    def moved(self, posterior: Objective) -> "NormalApproximation":
        """Return that to a posterior of other imputed values. They move the mode, and hardly change the curvature."""
        covariance = self.covariance_factor @ self.covariance_factor.T
        ascent = bfgs(posterior, posterior.evaluate(self.mode, 1), covariance, self.bounded, _CLOSE)
        return replace(self, mode=ascent.point.x) if ascent.converged else self.refreshed(posterior)

    def draw(self, rng: np.random.Generator) -> Array:
        """Return one draw of the parameters."""
        return np.asarray(self.mode + self.covariance_factor @ rng.standard_normal(self.covariance_factor.shape[1]))
