"""Whether a smaller model is nested in a larger one, worked out from their likelihoods alone.

It is nested if for each of its parameter values θ₀ the larger model has some θ₁ with ℓ₁(y | θ₁) = ℓ₀(y | θ₀) for every
outcome y. That is tried at a few random θ₀. At each, least squares looks for a θ₁, "the match", that gives every row
the same log-likelihood, on the observed outcomes and on outcomes drawn from the smaller model.

The information at the match then shows which distribution the likelihood ratio statistic has. Where it has collapsed,
a parameter of the larger model is on a boundary (Self and Liang, 1987), or has no effect under the smaller model
(Davies, 1977), and the usual χ² does not hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.hypothesis.row_matching import DataSetTotals, Mismatch, Rows, first_match
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import newton

# The values of θ₀.
_TRIALS = 3
_TRIALS_IF_COSTLY = 2  # each costs far more
_LONGEST_MOVE = 0.7  # of a bounded parameter from its estimate, on its unconstrained scale
_MOST_HALVINGS = 20  # of a move that leaves the data all but impossible
_WORST_FALL = 10  # of the log-likelihood for each observation, beyond which it does

# The rows that are matched.
_ENOUGH_ROWS = 300  # a smaller table is made up to about this many with drawn outcomes
_MOST_ROWWISE_DRAWS = 30
_MOST_SEPARATE_DRAWS = 3  # where each needs a density of its own
_SPARE_DATA_SETS = 5  # beyond the number of parameters, where each data set gives only one equation
_FIRST_ROWS = 5000  # a larger table is matched on so many first, which is quick and gives a good start
_ALL_ROWS = np.iinfo(int).max
_NEAR_MAXIMUM = 0.5  # in log-likelihood

# What the match is like.
_COLLAPSED = 1e-7  # the information at a match, as a share of that well inside the parameters' ranges
_SINGULAR = 1e-10  # an eigenvalue, as a share of the largest
_IN_PLANE = 1e-4  # a match's distance from a plane, as a share of the distance between the matches
_PROBES = (1e-3, 4e-3, 0.015, 0.06, 0.25)  # ever further from a match, until they are outside any guard
_OPPOSITE = -0.7  # a cosine


class LinearRestriction(NamedTuple):
    """The smaller model as a plane among the larger one's parameters: gradients·(x − origin) = 0."""

    gradients: Array
    origin: Array


@dataclass(frozen=True)
class Nesting:
    """How a smaller model lies within a larger one."""

    on_boundary: tuple[int, ...]  # the coordinates of the larger model that must go to a boundary
    without_effect: tuple[int, ...]  # those that have no effect once it equals the smaller
    singular: bool  # whether some combination of the rest has none either
    restriction: LinearRestriction | None = None  # if it was asked for, and the nesting is regular and linear

    @property
    def is_regular(self) -> bool:
        """Return whether the smaller model is at an interior point of the larger, where all is identified."""
        return not (self.on_boundary or self.without_effect or self.singular)


class _Match(NamedTuple):
    """The larger model's parameters that reproduce the smaller model at one θ₀."""

    x: Array
    mismatch: Mismatch
    small_x: Array
    small_densities: Sequence[Rows]


def nesting(small: Maximum, large: Maximum, seed: int, with_restriction: bool = False) -> Nesting | None:
    """Return how the smaller model lies within the larger, or None if it could not be shown to.

    Parameters
    ----------
    small, large
        The fits of two models whose likelihoods are on one scale (see `why_incomparable`).
    with_restriction
        Whether to express the smaller model as linear restrictions too, which a Wald or an F test needs.
    """
    rng = random_stream(seed, "nesting")
    if not len(small.x):
        trials = 1
    elif small.model.kind.is_costly or large.model.kind.is_costly:
        trials = _TRIALS_IF_COSTLY
    else:
        trials = _TRIALS
    positions, descriptions = [], []
    for _ in range(trials):
        match = _match_at(trial_point(small, rng), small, large, rng)
        if match is None:
            return None
        positions.append(match.x)
        descriptions.append(_describe(match.mismatch, match.x, large))
    worst = max(descriptions, key=_irregularity)
    if not with_restriction or not worst.is_regular:
        return worst
    assert match is not None
    return replace(worst, restriction=_linear_restriction(match, positions, small, large))


def _irregularity(description: Nesting) -> tuple[bool, int]:
    """Return a sort key. A parameter that is not identified is worst, and after that the most boundaries."""
    return bool(description.without_effect) or description.singular, len(description.on_boundary)


# Finding a match.


def _both_sum_rows(small: CompiledModel, large: CompiledModel) -> bool:
    return small.kind.sums_rows and large.kind.sums_rows


def _both_have_one_row_term(small: CompiledModel, large: CompiledModel) -> bool:
    return len(small.objective_terms) == 1 and len(large.objective_terms) == 1


def trial_point(small: Maximum, rng: np.random.Generator) -> Array:
    """Return a random θ₀, about as far from the estimate as one observation can tell apart.

    It must be so far, because at a slope of nearly zero two different links would look alike.
    """
    model, centre = small.model, small.interior
    factor = small.inner_curvature.covariance_factor
    move = 0.5 * factor @ rng.standard_normal(factor.shape[1]) * np.sqrt(model.likelihood.length / max(len(centre), 1))
    move = np.where(model.bounded, np.clip(move, -_LONGEST_MOVE, _LONGEST_MOVE), move)
    move[small.held] = 0.0
    lowest_loglik = small.value - _WORST_FALL * (model.observations or 1) - abs(small.value)
    for _ in range(_MOST_HALVINGS):
        if small.objective.evaluate(centre + move, 0).value > lowest_loglik:
            break
        move /= 2
    return np.asarray(centre + move)


def _match_at(small_x: Array, small: Maximum, large: Maximum, rng: np.random.Generator) -> _Match | None:
    """Return the match for these parameters of the smaller model, or None if there is none that proves anything."""
    data_sets = _data_sets(small.model, large, small_x, rng)
    small_densities = _densities(small.model, large.model, data_sets)
    large_densities = _densities(large.model, small.model, data_sets)
    is_thinned_first = small.model.likelihood.length > _FIRST_ROWS and _both_have_one_row_term(small.model, large.model)
    row_limits = [_FIRST_ROWS, _ALL_ROWS] if is_thinned_first else [_ALL_ROWS]
    starts = _starts(large, data_sets[-1], is_thinned_first)
    has_only_observed = len(data_sets) == 1 and not small.model.kind.is_conditional
    for most_rows in row_limits:
        targets = [density.thinned(most_rows).rows(small_x) for density in small_densities]
        if has_only_observed and len(np.unique(targets[0])) <= large.rank + 2:
            return None  # so few distinct values could match by chance
        mismatch = Mismatch([density.thinned(most_rows) for density in large_densities], targets)
        x = first_match(mismatch, starts, large.model.bounded)
        if x is None:
            return None
        starts = [x, *starts]
    return _Match(starts[0], mismatch, small_x, small_densities)


def _data_sets(small: CompiledModel, large: Maximum, x: Array, rng: np.random.Generator) -> list[list[Array]]:
    """Return the observed outcomes, and then sets of outcomes drawn from the smaller model at x, if it can draw."""
    observed = [outcome.values for outcome in small.outcomes]
    if not observed:
        return [observed]
    if _both_sum_rows(small, large.model):
        most_draws = _MOST_ROWWISE_DRAWS if small.likelihood.is_rowwise else _MOST_SEPARATE_DRAWS
        draws = int(np.clip(_ENOUGH_ROWS // small.likelihood.length, 1, most_draws))
    else:
        draws = len(large.x) + _SPARE_DATA_SETS
    try:
        return [observed, *(small.simulate(x, rng) for _ in range(draws))]
    except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
        return [observed]


def _densities(model: CompiledModel, other: CompiledModel, data_sets: list[list[Array]]) -> Sequence[Rows]:
    """Return a model's unweighted rows on those data sets, laid out so that they correspond to the other model's."""
    if not _both_sum_rows(model, other):
        # Laplace's method serves both, so that where they are one model they have one value, whatever its error.
        on_each = (model.with_outcomes(values) for values in data_sets)
        return [DataSetTotals([changed.summed_model.laplace() or changed.objective() for changed in on_each])]
    likelihood = model.likelihood.with_weights(None)
    if not _both_have_one_row_term(model, other) or likelihood.length > _ENOUGH_ROWS:
        return [likelihood.with_outcomes(values) for values in data_sets[: 1 + _MOST_SEPARATE_DRAWS]]
    # Many short data sets are quicker as one long one.
    stacked = likelihood.row_terms[0].take(np.tile(np.arange(likelihood.length), len(data_sets)))
    return [Density((stacked.with_outcome(np.concatenate([values[0] for values in data_sets])),))]


def _starts(large: Maximum, drawn: list[Array], is_thinned: bool) -> list[Array]:
    """Return starts for the match. The best is the larger model's fit to the drawn data, short of any boundary."""
    model = large.model.with_outcomes(drawn)
    if is_thinned:
        model = replace(model, likelihood=model.likelihood.thinned(_FIRST_ROWS))
    default = model.start[: model.size]
    path = newton(model.objective(), large.interior, model.bounded, patient=False).path
    nearly_fitted = next((point.x for point in path if point.value > path[-1].value - _NEAR_MAXIMUM), default)
    return [nearly_fitted, large.interior, default]


# Describing a match.


def _describe(mismatch: Mismatch, match: Array, large: Maximum) -> Nesting:
    """Return what is irregular at the match, by comparing its information with that at an interior point."""
    interior = large.interior
    information = -mismatch.evaluate(match, 2).hessian
    usual_information = -mismatch.evaluate(interior, 2).hessian
    is_collapsed = information.diagonal() < _COLLAPSED * usual_information.diagonal()
    # What one observation can tell apart, along each axis.
    resolution = np.sqrt(large.model.likelihood.length) / Curvature(usual_information).scale

    on_boundary, without_effect = [], []
    for axis in np.flatnonzero(is_collapsed):
        if _passes_through(mismatch, match, resolution * (np.arange(len(match)) == axis)):
            continue
        moved = match.copy()
        moved[axis] = interior[axis] + 0.1 * resolution[axis]
        if mismatch.matches(moved):
            without_effect.append(int(axis))
        else:
            on_boundary.append(int(axis))

    # Among the other coordinates, count the flat directions that the larger model does not have everywhere.
    others = np.ix_(~is_collapsed, ~is_collapsed)
    curvature = Curvature(information[others], _SINGULAR)
    newly_flat = curvature.is_flat.sum() - Curvature(usual_information[others], _SINGULAR).is_flat.sum()
    if newly_flat > 0:
        for direction in curvature.directions.T[curvature.is_flat]:
            move = np.zeros(len(match))
            move[~is_collapsed] = direction / np.abs(direction / resolution[~is_collapsed]).max()
            if _passes_through(mismatch, match, move):
                newly_flat -= 1
    return Nesting(tuple(on_boundary), tuple(without_effect), bool(newly_flat > 0))


def _passes_through(mismatch: Mismatch, match: Array, move: Array) -> bool:
    """Return whether the larger model departs from the smaller in opposite ways on the two sides of the match.

    The match is then an interior point, though it has no slope, as under the guard of switch(isclose(xi, 0), ...).
    At a boundary one side still matches, and at a fold, such as a spread written as s², both sides depart alike.
    """
    at_match = np.concatenate(mismatch.residuals(match))
    for length in _PROBES:
        sides = match + length * move, match - length * move
        if not any(mismatch.matches(side) for side in sides):
            forward, backward = (np.concatenate(mismatch.residuals(side)) - at_match for side in sides)
            return bool(forward @ backward < _OPPOSITE * np.linalg.norm(forward) * np.linalg.norm(backward))
    return False


def _linear_restriction(
    match: _Match, positions: list[Array], small: Maximum, large: Maximum
) -> LinearRestriction | None:
    """Return the plane that touches the smaller model at this match, if the positions of all the matches lie in it."""
    scale = large.inner_curvature.scale
    small_scores = np.vstack([density.jacobian(match.small_x) for density in match.small_densities])
    small_scores = small_scores @ small.inner_curvature.covariance_factor
    large_scores = np.vstack([density.jacobian(match.x) for density in match.mismatch.densities]) / scale
    if not np.isfinite(large_scores.sum() + small_scores.sum()):
        return None
    # The plane holds the moves that mimic the smaller model's, and those that change nothing.
    mimicking, *_ = np.linalg.lstsq(large_scores, small_scores, _SINGULAR)
    tangents = np.hstack([mimicking, large.null_space * scale[:, None]])
    normals = np.linalg.svd(tangents).U[:, tangents.shape[1] :].T
    offsets = (np.array(positions) - match.x) * scale
    is_plane = np.abs(offsets @ normals.T).max(initial=0.0) < _IN_PLANE * (1 + np.abs(offsets).max())
    return LinearRestriction(normals * scale, match.x) if is_plane else None
