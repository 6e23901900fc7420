"""This module finds the posterior's modes on the unconstrained scale, which guide every sampler.

One search starts from the caller's hint, such as the maximum-likelihood estimate. Others start from points scattered
about the prior, unless the first succeeds and either the posterior is known to have a single mode or latent variables
make each search costly. The modes are ranked by their mass under Laplace's approximation, which is the density there
times the determinant of the covariance factor.

With latent variables, searches also start from the likelihood's lower maxima, as a Gaussian process has at a second
length scale. The chains then all start in the largest mode, so R-hat cannot show that they have missed another. That is
judged by the share of the draws that lie in each.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.special import softmax

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.starts import prior_spread, scattered
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.objectives import Sum
from workbench.posterior.samplers.large_tables import subsampled_posterior

_SCATTERED_STARTS = 12
_COSTLY_STARTS = 2  # that are tried where each evaluation is costly
_MANY_ROWS = 5000  # beyond which no prior adds a mode to a concave likelihood
_LEAST_SQUARED_DISTANCE = 0.01  # between distinct modes, in standard deviations
_LOG_NEGLIGIBLE_MASS = np.log(1e-4)  # relative to the largest mode's
_LEAST_SHARE = 0.01  # of the mass, in a mode that matters to a model with latent variables
_LEAST_VISITED = 0.2  # of a mode's mass, that its share of the draws must reach
_MASS_DECIMALS = 4  # modes whose log masses agree so far, as mirror images do, stay in the order of their finding


def regular_mode(objective: Objective, start: Array, bounded: Array) -> Point | None:
    """Return the maximum that a search from `start` reaches, if it is interior and curved in every direction.

    `bounded` marks the coordinates that reach the boundary of a range as they go to infinity.
    """
    optimum = climb(objective, start, bounded)
    if not optimum.converged or optimum.boundaries or Curvature.at(optimum.point).is_flat.any():
        return None
    return optimum.point


def posterior_modes(
    model: CompiledModel,
    hint: Array | None,
    rng: np.random.Generator,
    lower_maxima: Sequence[Array] = (),
    scatter: bool = True,
) -> list[Point]:
    """Return the regular modes that hold a real share of the posterior's mass, the largest first.

    They are modes in the parameters, with any latents integrated out. The list is empty if no search finds one.
    The first search begins at `hint`, or else at the model's start. `lower_maxima` are those of the likelihood.
    Without `scatter`, no search starts from a scattered point unless the first fails.
    """
    posterior = Sum(model.objective(), model.prior + model.log_jacobian)
    first = regular_mode(posterior, model.start[: model.size] if hint is None else hint, model.bounded)
    modes = [] if first is None else [first]
    if first is None or (scatter and not model.kind.is_costly and not _has_one_mode(model)):
        for start in _further_starts(model, posterior, first, rng):
            mode = regular_mode(posterior, start, model.bounded)
            if mode is not None:
                modes.append(mode)
    if not model.latents:
        return distinct_by_mass(modes)
    others = [regular_mode(posterior, start, model.bounded) for start in lower_maxima]
    modes = distinct_by_mass(modes + [mode for mode in others if mode is not None])
    return [mode for mode, share in zip(modes, _shares(modes), strict=True) if share >= _LEAST_SHARE]


def missed_share(modes: list[Point], points: Array) -> float:
    """Return about how much of the posterior's mass is in modes at which far too few of these draws lie."""
    if len(modes) < 2:
        return 0.0
    gaps = [points[:, : len(mode.x)] - mode.x for mode in modes]
    heights = [mode.value + np.vecdot(gap @ mode.hessian, gap) / 2 for mode, gap in zip(modes, gaps, strict=True)]
    visited = np.bincount(np.argmax(heights, axis=0), minlength=len(modes)) / len(points)
    shares = _shares(modes)
    return float(shares[visited < _LEAST_VISITED * shares].sum())


def log_mass(mode: Point) -> float:
    """Return the log of a mode's mass by Laplace's approximation, less a constant."""
    return float(mode.value + np.linalg.slogdet(Curvature.at(mode).covariance_factor).logabsdet)


def _shares(modes: list[Point]) -> Array:
    """Return each mode's share of their mass."""
    return np.asarray(softmax([log_mass(mode) for mode in modes])) if modes else np.empty(0)


def _has_one_mode(model: CompiledModel) -> bool:
    """Return whether the likelihood is concave, as a GLM's is, and the prior is normal or swamped by the rows."""
    terms = model.prior.row_terms
    has_normal_prior = bool(terms) and not model.bounded.any() and all(map(_is_quadratic, terms))
    return (has_normal_prior or model.likelihood.length > _MANY_ROWS) and has_one_maximum(model)


def _is_quadratic(term: RowTerm) -> bool:
    """Return whether none of a term's second derivatives depends on its predictors."""
    second_partials = (partial for partial in partials_to(term.expr, 2) if len(partial) == 2)
    return not any(reduce(derivative, partial, term.expr).predictors for partial in second_partials)


def _further_starts(
    model: CompiledModel, posterior: Objective, first: Point | None, rng: np.random.Generator
) -> list[Array]:
    """Return the points from which to search for modes other than the `first`, if there is one."""
    centre = model.start[: model.size]
    spread = prior_spread(model)
    subsampled = None if first is None else subsampled_posterior(model, first)
    guide = posterior if subsampled is None else subsampled

    starts = [centre]
    for number in range(_SCATTERED_STARTS):
        widening = 2 if number % 2 else 1
        starts.append(scattered(guide, centre, spread * widening, rng))
    if first is not None:
        if subsampled is not None:
            starts = _screened_starts(subsampled, first.x, starts, model.bounded)
        # A model that depends on a square or on a product of its parameters has a mode with their signs reversed.
        starts.append(-first.x * ~model.bounded + first.x * model.bounded)
    return starts[:_COSTLY_STARTS] if model.kind.is_costly else starts


def _screened_starts(subsampled: Objective, known_mode: Array, starts: list[Array], bounded: Array) -> list[Array]:
    """Return the starts that merit a search on the whole table, after a search from each on a subsample.

    Those are the subsample's other modes, each once, and the starts from which it reaches none.
    """
    known = regular_mode(subsampled, known_mode, bounded)
    modes = [] if known is None else [known]
    screened = []
    for start in starts:
        mode = regular_mode(subsampled, start, bounded)
        if mode is None:
            screened.append(start)
        elif is_distinct(mode, modes):
            modes.append(mode)
            screened.append(mode.x)
    return screened


def distinct_by_mass(modes: list[Point]) -> list[Point]:
    """Return each mode once, in descending order of mass, without those whose mass is negligible."""
    log_masses = [log_mass(mode) for mode in modes]
    distinct: list[Point] = []
    for index in np.argsort(-np.round(log_masses, _MASS_DECIMALS), kind="stable"):
        if is_distinct(modes[index], distinct) and log_masses[index] > max(log_masses) + _LOG_NEGLIGIBLE_MASS:
            distinct.append(modes[index])
    return distinct


def is_distinct(mode: Point, others: list[Point]) -> bool:
    """Return whether a mode is none of these others."""
    return all(_squared_distance(mode.x, other) > _LEAST_SQUARED_DISTANCE for other in others)


def _squared_distance(x: Array, mode: Point) -> float:
    """Return the squared Mahalanobis distance of x from a mode, by the curvature there."""
    gap = x - mode.x
    return float(gap @ -mode.hessian @ gap)
