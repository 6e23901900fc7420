"""A map from standard normal coordinates to a few skewed hyperparameters, by a gaussian copula.

The log of a spread has a long tail towards zero, and a mixing weight may have a plateau at either end. A sampler
crosses those quickly if each hyperparameter is t = g(s), where s is its normal score and g = F⁻¹∘Φ for its marginal
distribution F. Here F comes from the log posterior on a grid, and g is fitted as a line plus soft hinges,

    g(s) = c + a·s + Σₖ bₖ softplus(2(s − κₖ)) − Σₖ dₖ softplus(−2(s + κₖ)),

whose coefficients are positive, so that it rises everywhere. The values of type `Any` are JAX's or NumPy's arrays.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from workbench.common.arrays import Array
from workbench.posterior.samplers.interpolation import Axis

_KNOTS = np.array([-1.0, 0.0, 1.0, 2.0, 3.0])
_SIDES = np.repeat([1.0, -1.0], len(_KNOTS))
_SCORES = np.linspace(-3.3, 3.3, 45)  # at which g is fitted
_LEAST_SLOPE = 0.3  # in standard deviations at the mode
_FINE_POINTS = 80  # on each axis
_DEEPEST_FALL = 30.0  # of the log posterior, below which it would only make the splines swing


class NormalScores(NamedTuple):
    """The map to coordinates w, in which the hyperparameters are their mode plus a covariance factor times w."""

    correlating: Array  # that factor, with each row scaled to unit length
    decorrelating: Array  # its inverse
    offsets: Array
    slopes: Array
    hinges: Array  # by hyperparameter and hinge

    @classmethod
    def fitted(cls, axes: tuple[Axis, ...], log_posterior: Array, mode: Array, factor: Array) -> "NormalScores":
        """Return the map for a log posterior at the nodes of a grid, whose mode has this covariance factor."""
        fine = [np.linspace(axis.nodes[0], axis.nodes[-1], _FINE_POINTS) for axis in axes]
        falls = np.minimum(log_posterior.max() - log_posterior, _DEEPEST_FALL).reshape([len(a.nodes) for a in axes])
        for axis, points in zip(axes, fine, strict=True):  # each pass takes the first axis, and adds a last
            falls = np.tensordot(falls, np.array([axis.weights(point) for point in points]), (0, 1))
        density = np.exp(falls.min() - falls)

        sds = np.linalg.norm(factor, axis=1)
        coefficients = []
        for index, points in enumerate(fine):
            masses = np.moveaxis(density, index, 0).reshape(_FINE_POINTS, -1).sum(axis=1) / density.sum()
            quantiles = np.interp(ndtr(_SCORES), np.cumsum(masses) - masses / 2, points)
            coefficients.append(_rising_fit((quantiles - mode[index]) / sds[index]))
        offsets, slopes, *hinges = np.transpose(coefficients)
        correlating = factor / sds[:, None]
        return cls(correlating, np.linalg.inv(correlating), offsets, slopes, np.transpose(hinges))

    def warp(self, z: Any) -> tuple[Any, Any]:
        """Return w, and the log of the Jacobian determinant."""
        xp = z.__array_namespace__()
        scores = (self.correlating * z).sum(axis=1)
        hinges, hinge_slopes = _hinges(scores)
        warped = self.offsets + self.slopes * scores + (self.hinges * hinges).sum(axis=1)
        slopes = self.slopes + (self.hinges * hinge_slopes).sum(axis=1)
        return (self.decorrelating * warped).sum(axis=1), xp.log(slopes).sum()


def _hinges(scores: Any) -> tuple[Any, Any]:
    """Return every hinge at each score, and its slope there."""
    xp = scores.__array_namespace__()
    odds = xp.exp(2 * (_SIDES * scores[:, None] - np.tile(_KNOTS, 2)))
    return _SIDES * xp.log1p(odds), 2 * odds / (1 + odds)


def _rising_fit(quantiles: Array) -> Array:
    """Return the offset, the slope and the hinges' coefficients that best give the quantiles at `_SCORES`."""
    weights = np.exp(-(_SCORES**2) / 8)
    design = np.column_stack([np.ones(len(_SCORES)), -np.ones(len(_SCORES)), _SCORES, _hinges(_SCORES)[0]])
    (up, down, slope, *hinges), _ = nnls(weights[:, None] * design, weights * (quantiles - _LEAST_SLOPE * _SCORES))
    return np.array([up - down, _LEAST_SLOPE + slope, *hinges])
