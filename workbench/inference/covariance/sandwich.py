"""The sandwich covariance, which rests on how the scores really vary, and not on how the model says that they do.

With the observed information A and the estimated covariance B of the total score (the "meat"),

    V = A⁻¹ B A⁻¹.

Without clusters this is HC0. See Huber (1967), and White (1982), "Maximum likelihood estimation of misspecified
models". `SamplingUnits.meat` gives B, and holds all that depends on weights and clusters.

The work is done in whitened coordinates. If A⁻¹ = LLᵀ then V = L (LᵀBL) Lᵀ, and the matrix in the middle is near the
identity where the model is right.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.density import Density

_NO_SPREAD = 1e-9  # a variance of the whitened scores, where the model expects 1
_NONE_ELSEWHERE = 1e-6  # the share of the information that one cluster may leave to the others, and still hold it all


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The sandwich covariance in whitened coordinates, so that it serves any function of the parameters.

    Attributes
    ----------
    covariance_factor
        A factor of LᵀBL.
    inestimable
        Columns that span the directions in which it rests on rows or clusters that the fit reproduces exactly. Their
        scores cannot vary, so no robust standard error can be had there.
    df
        The degrees of freedom of the t distribution that goes with it.
    """

    covariance_factor: Array
    inestimable: Array
    df: float = inf

    def of(self, by_model: Uncertainty) -> Uncertainty:
        """Return the robust uncertainty, given the model's own for the parameters or for any function of them."""
        return replace(
            by_model,
            covariance_factor=by_model.covariance_factor @ self.covariance_factor,
            inestimable=by_model.covariance_factor @ self.inestimable,
            df=self.df,
            is_robust=True,
        )

    @property
    def effective_parameters(self) -> float:
        """Return the trace of A⁻¹B: the sum of the design effects, which is the number of parameters if all are 1."""
        return float((self.covariance_factor**2).sum())


def sandwich_at(maximum: Maximum) -> Sandwich | None:
    """Return the sandwich covariance, or None unless there are several independent units with finite scores.

    There are none where a Potential has summed its rows.
    """
    model, factor = maximum.model, maximum.covariance_factor
    if not model.has_rows:
        return None
    everywhere = np.eye(factor.shape[1])
    nowhere_estimable = Sandwich(everywhere, inestimable=everywhere)
    if maximum.is_at_barrier:
        # The scores there do not sum to zero. Under clusters the model's own tests must still not take its place.
        return nowhere_estimable if model.units.clusters or model.weighting else None
    remaining = maximum.remaining_model
    scores = remaining.unit_scores(maximum.x, factor)
    meat = remaining.scored_units.meat(remaining.likelihood, maximum.x, factor, scores)
    units = model.scored_units
    if not np.isfinite(meat).all() or units.independent_count < 2 or units.degrees_of_freedom < 1:
        return nowhere_estimable if model.weighting else None

    variances, axes = np.linalg.eigh(meat)
    has_no_spread = variances < _NO_SPREAD
    inestimable = axes[:, has_no_spread]
    # The scores of G clusters sum to zero, and so span at most G − 1 directions. That alone spoils no standard error.
    is_for_want_of_clusters = 0 < has_no_spread.sum() <= len(meat) - units.degrees_of_freedom
    if units.clusters and is_for_want_of_clusters and (rows := model.kind.rows_at_hand(remaining)):
        codes = units.clusters.codes
        inestimable = np.hstack(
            [_directions_unknown_to(rows.sum_over(codes != k), maximum) for k in range(units.clusters.number)]
        )
    if units.clusters and (partial := remaining.likelihood.partial):
        basis = partial.coefficients.jacobian(maximum.x) @ factor
        coefficients = partial.coefficients.rows(maximum.x)
        singling_out = partial.ranking.directions_singling_out_a_cluster(coefficients, units.clusters.codes, basis)
        inestimable = np.hstack([inestimable, singling_out / np.linalg.norm(singling_out, axis=0)])
    return Sandwich(axes * np.sqrt(np.where(has_no_spread, 0.0, variances)), inestimable, units.degrees_of_freedom)


def meat_between(first: Maximum, second: Maximum) -> Array:
    """Return the covariance of two fits' total scores, each whitened as for its sandwich. They have the same units."""
    parts = []
    for maximum in (first, second):
        model, factor = maximum.model, maximum.covariance_factor
        parts.append(model.scored_units.independent_parts(model.unit_scores(maximum.x, factor), factor.shape[1]))
    return np.asarray(parts[0].T @ parts[1])


def _directions_unknown_to(others: Density, maximum: Maximum) -> Array:
    """Return the whitened directions in which some rows hold no information, as on another clinic's own term."""
    hessian = others.evaluate(maximum.x, 2).hessian
    shares, axes = np.linalg.eigh(-maximum.covariance_factor.T @ hessian @ maximum.covariance_factor)
    return np.asarray(axes[:, np.abs(shares) < _NONE_ELSEWHERE])


class EffectiveSizes(NamedTuple):
    """How much data the robust variance of each of some quantities rests on."""

    units: Array  # the effective sample size: so many units of equal weight would carry its information as evenly
    df: Array  # the degrees of freedom of that variance


def effective_sizes(maximum: Maximum, gradients: Array) -> EffectiveSizes:
    """Return the effective sample size and the degrees of freedom of each quantity, given its gradient as a row."""
    whitened = gradients @ maximum.covariance_factor
    directions = maximum.covariance_factor @ (whitened / np.linalg.norm(whitened, axis=1, keepdims=True)).T
    model = maximum.remaining_model
    information = _Sums(np.zeros(len(gradients)), np.zeros(len(gradients)))
    squared_scores = information
    for slopes, curvatures, copies in model.kind.independent_scores(model, maximum.x, directions):
        information = information.plus(np.abs(curvatures), copies)
        squared_scores = squared_scores.plus(slopes**2, copies)
    count = model.scored_units.independent_count
    return EffectiveSizes(_kish_effective_size(information), _satterthwaite_df(squared_scores, count))


class _Sums(NamedTuple):
    """Σ aᵢ and Σ aᵢ² over the independent units, for each quantity."""

    total: Array
    of_squares: Array

    def plus(self, values: Array, copies: Array) -> "_Sums":
        """Return the sums with more units, given a column of values for each and how many times it occurs."""
        return _Sums(self.total + values @ copies, self.of_squares + values**2 @ copies)


def _kish_effective_size(information: _Sums) -> Array:
    """Return (Σ wᵢ)² / Σ wᵢ², where wᵢ is unit i's information about the quantity (Kish, 1965)."""
    return np.asarray(information.total**2 / information.of_squares)


def _satterthwaite_df(squared_scores: _Sums, count: float) -> Array:
    """Return 2 v² / var(v) for the robust variance v = Σ sᵢ², a sum over n units (Satterthwaite, 1946).

    The estimate of var(v)/v² is Σ sᵢ⁴ / (Σ sᵢ²)² − 1/n. It is taken to be at least 2/n, its value for normal scores,
    so that there are never more degrees of freedom than units.
    """
    relative_variance = np.maximum(squared_scores.of_squares / squared_scores.total**2 - 1 / count, 2 / count)
    return np.asarray(2 / relative_variance)
