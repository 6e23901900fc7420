"""The curves of a discrete parameter or the place of a jump, as steps, and the other profiles over its values."""

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.mle.estimates import PointEstimate
from workbench.inference.places.axes import Nature
from workbench.inference.places.intervals import quadratic_paths
from workbench.inference.places.place_profile import PlaceProfile
from workbench.results.records.base import extended
from workbench.results.records.report_data import Curve, ParameterCurves

_VISIBLE = 16.0  # the greatest deviance that is drawn
_MARGIN = 2  # values that are drawn beyond the last visible one
_MOST_STEPS = 300
_MOST_BARS = 60  # of the posterior, since more would show mostly the noise of the draws
_LONGEST_COUNT = 20  # the end of the axis of a count that is not bounded by the data, as a multiple of its start

# Another parameter's profile has a branch for each place.
_MOST_BRANCHES = 300
_BRANCH_POINTS = 13
_WIDEST_BRANCH = 100  # as a multiple of the best place's
_MOST_CELLS = 20_000_000  # points × rows, beyond which the branches are taken to be quadratic


def place_curves(profile: PlaceProfile, position: int, threshold: float | None, sampled: Array) -> ParameterCurves:
    """Return one axis's curves. `sampled` has its posterior draws, and may be empty."""
    axis = profile.places.axes[position]
    values, deviances = profile.along(position)
    if axis.nature is Nature.FLAT:
        edges = axis.edges[np.append(axis.cell_of(values), axis.cell_of(values[-1]) + 1)]
    else:
        beyond = 0.5 if axis.is_whole else 0.0
        edges = np.concatenate([values[:1] - beyond, (values[:-1] + values[1:]) / 2, values[-1:] + beyond])

    is_shown = deviances <= _VISIBLE
    if np.isinf(axis.limits).any():  # the cells of an infinite range go on far beyond the data
        is_shown &= _is_within_reach(values, deviances, axis.nature)
    if sampled.size:
        low, high = np.quantile(sampled, [0.002, 0.998])
        is_shown |= (edges[1:] > low) & (edges[:-1] < high)
    shown = np.flatnonzero(is_shown)
    first, last = max(shown[0] - _MARGIN, 0), min(shown[-1] + _MARGIN, len(values) - 1)

    # Where there are too many to draw, each step has the best of several values.
    starts = np.arange(first, last + 1, 1 + (last - first) // _MOST_STEPS)
    heights = np.exp(-np.minimum.reduceat(deviances[: last + 1], starts) / 2)
    curves = ParameterCurves(
        label=axis.label, logarithmic=False, is_stepped=True, profile=_steps(edges[[*starts, last + 1]], heights)
    )
    if sampled.size:
        bins = edges[[*range(first, last + 1, 1 + (last - first) // _MOST_BARS), last + 1]]
        curves = extended(curves, posterior=_steps(bins, np.histogram(sampled, bins)[0] / np.diff(bins) / len(sampled)))
    return curves if threshold is None else extended(curves, cutoff=float(np.exp(-threshold / 2)))


def envelope_over_places(
    profile: PlaceProfile, estimate: PointEstimate, own_values: Array, own_deviances: Array, reach: float
) -> tuple[Array, Array]:
    """Return values of another parameter and its deviance at each, which is the least that any place gives it.

    The given points are of its profile at the best place. At the others, the likelihood is followed along the path
    that its quadratic approximation gives, until the root of the deviance is about `reach`.
    """
    near = np.flatnonzero(profile.deviances < reach**2)
    near = near[np.argsort(profile.deviances[near])][:: 1 + len(near) // _MOST_BRANCHES]
    distances = np.linspace(-reach, reach, _BRANCH_POINTS)
    moves = quadratic_paths(profile, estimate, near)
    points = (profile.fits.x[near, None] + distances[:, None] * moves[:, None]).reshape(-1, moves.shape[1])
    values = estimate.variable.values.rows(points)[:, estimate.index].reshape(len(near), -1)
    deviances = profile.deviances[near, None] + distances**2
    if profile.fitter.is_batched and len(points) * profile.model.likelihood.length <= _MOST_CELLS:
        deviances = 2 * (profile.logliks.max() - profile.model.likelihood.totals(points)).reshape(len(near), -1)

    # At a place where the parameter has no effect, its branch is level and endless, and must not set the axis.
    widths = np.ptp(values, axis=1)
    is_usable = np.isfinite(widths) & (widths < _WIDEST_BRANCH * widths[0])
    spanned = np.append(values[is_usable][deviances[is_usable] < reach**2], own_values)
    if len(spanned) < 2:
        return own_values, own_deviances
    grid = np.union1d(np.linspace(spanned.min(), spanned.max(), _MOST_STEPS), own_values)
    least = np.full(len(grid), profile.deviances[near[~is_usable]].min(initial=np.inf) if is_usable[0] else np.inf)
    branches = [*zip(values[is_usable], deviances[is_usable], strict=True), (own_values, own_deviances)]
    for along, heights in branches:
        if len(along) > 2 and np.isfinite(heights).all():
            order = np.argsort(along)
            # The signed root of a branch's own deviance is nearly straight.
            roots = np.sqrt(heights - heights.min()) * np.sign(along - along[heights.argmin()])
            on_grid = np.interp(grid, along[order], roots[order], left=np.inf, right=np.inf)
            least = np.minimum(least, heights.min() + on_grid**2)
    return grid, np.clip(least, 0.0, 2 * _VISIBLE)


def _is_within_reach(values: Array, deviances: Array, nature: Nature) -> Array:
    """Return which values of an infinite range are worth a place on the axis."""
    if nature is Nature.COUNT:
        return np.asarray(values <= _LONGEST_COUNT * max(values[deviances <= _VISIBLE][0], 1.0))
    # Beyond the data the likelihood no longer changes.
    changes = np.flatnonzero(~np.isclose(deviances[1:], deviances[:-1], atol=1e-3))
    ranks = np.arange(len(values))
    return (changes[0] <= ranks) & (ranks <= changes[-1] + 1) if changes.size else np.ones(len(values), bool)


def _steps(edges: Array, heights: Array) -> Curve:
    return Curve.through(edges, np.append(heights, heights[-1]))
