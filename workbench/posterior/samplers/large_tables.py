"""This module holds two short cuts that spare a pass over every row of a large table.

To evaluate thousands of proposals, the log-likelihood is replaced by a Taylor series about the mode, which checks
itself (see `likelihood.rowwise.taylor`). To search for other modes, it is replaced by a weighted subsample.

Neither can stand for a *loose* row: one whose predictor is far less certain than most, as in a rare level of a factor.
Such rows are few, and are always evaluated exactly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from workbench.common.arrays import Array
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.rowwise.taylor import MOST_COORDINATES, Expansion, series_radius
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.proposal import Target

# The series
_FEWEST_ROWS_FOR_SERIES = 2000
_RADIUS_MARGIN = 4  # standard deviations, since a row's own is known only roughly
_SERIES_TOLERANCE = 0.01  # of the log posterior at the worst point, which is far below a draw's Monte Carlo error
_MOST_LOOSE_SHARE = 0.5  # of the rows, beyond which a series would save little

# The subsample has the most rows that any of these asks for.
_FEWEST_SUBSAMPLED_ROWS = 5000
_SUBSAMPLED_ROWS_PER_PARAMETER = 100
_SUBSAMPLE_ONE_IN = 60
_MOST_CURVATURE_CHANGE = 0.6  # relative to the curvature of the whole

# Loose rows
_PROBES = 12  # random moves, from which each predictor's standard deviation is estimated
_BLOCK_ROWS = 200_000
_LOOSE_SD_RATIO = 3  # to the median row's
_MOST_BEND = 0.1  # the gap between a row's log-likelihood and its own parabola


@dataclass(frozen=True, eq=False)
class SeriesPosterior:
    """A log posterior that takes most rows from their Taylor series."""

    series: Expansion
    rest: Density  # the prior and the loose rows

    def totals(self, points: Array) -> Array:
        """Return the unnormalised log density at each row of points."""
        return np.asarray(self.series.totals(points) + self.rest.totals(points))


def quick_to_score(likelihood: Density, prior: Density, mode: Point) -> Target:
    """Return the log posterior in the form that is quickest to evaluate at many points about its mode.

    That is a series for a large table, and otherwise the plain sum of the likelihood and the prior.
    """
    covariance_factor = Curvature.at(mode).covariance_factor
    size, rank = covariance_factor.shape
    is_large = likelihood.length >= _FEWEST_ROWS_FOR_SERIES and likelihood.has_fast_derivatives
    if not is_large or rank < size or size > MOST_COORDINATES:
        return likelihood + prior

    in_series, rest = likelihood, prior
    if likelihood.is_rowwise:
        is_loose = _loose_rows(likelihood, mode.x, covariance_factor, series_radius(size) + _RADIUS_MARGIN)
        if is_loose.mean() > _MOST_LOOSE_SHARE:
            return likelihood + prior
        if is_loose.any():
            in_series = likelihood.with_weights(likelihood.row_weights * ~is_loose)
            rest = prior + likelihood.take(np.flatnonzero(is_loose))
    return SeriesPosterior(Expansion(in_series, mode.x, covariance_factor, _SERIES_TOLERANCE), rest)


def subsampled_posterior(model: CompiledModel, mode: Point) -> Density | None:
    """Return a rough log posterior, from the loose rows and a sample of the others with larger weights.

    It is None if the table is too small to gain by that, or if the sample is not curved at the mode as the whole is.
    """
    likelihood = model.likelihood
    count = max(
        _FEWEST_SUBSAMPLED_ROWS, _SUBSAMPLED_ROWS_PER_PARAMETER * model.size, likelihood.length // _SUBSAMPLE_ONE_IN
    )
    if likelihood.length < 2 * count or not model.objective_terms:
        return None
    curvature = Curvature.at(mode)
    chances = np.where(_loose_rows(likelihood, mode.x, curvature.covariance_factor), 1.0, count / likelihood.length)
    rows = np.flatnonzero(np.random.default_rng(0).random(likelihood.length) < chances)
    subsample = likelihood.take(rows).with_weights(likelihood.row_weights[rows] / chances[rows])
    posterior = subsample + model.prior + model.log_jacobian
    at_mode = posterior.evaluate(mode.x, 2)
    if at_mode.finite and curvature.change_to(Curvature.at(at_mode)) < _MOST_CURVATURE_CHANGE:
        return posterior
    return None


def _loose_rows(likelihood: Density, x: Array, covariance_factor: Array, radius: float | None = None) -> Array:
    """Return whether each row is loose.

    With a `radius`, so is a row that meets a bound, a step or a sharp bend within that many standard deviations of x.
    """
    moves = np.random.default_rng(0).standard_normal((_PROBES, len(covariance_factor))) @ covariance_factor.T
    return np.concatenate(
        [_loose_rows_of_term(block, x, moves, radius) for term in likelihood.row_terms for block in _blocks(term)]
    )


def _blocks(term: RowTerm) -> Iterator[RowTerm]:
    """Yield the term's rows in blocks of about equal length, to bound the memory that is used."""
    ends = np.linspace(0, term.length, 2 + term.length // _BLOCK_ROWS).astype(int).tolist()
    for start, stop in pairwise(ends):
        yield term.take(slice(start, stop))


def _loose_rows_of_term(term: RowTerm, x: Array, moves: Array, radius: float | None) -> Array:
    predictors = term.predictors(x)
    is_loose = np.zeros(term.length, bool)
    for index in term.expr.predictors:
        design = term.designs[index]
        sd = np.sqrt(sum((design(x + move) - predictors[index]) ** 2 for move in moves) / len(moves))
        is_loose |= sd > _LOOSE_SD_RATIO * np.median(sd)
        if radius is not None:
            is_loose |= _leaves_parabola(term, predictors, index, radius * sd)
    return is_loose


def _leaves_parabola(term: RowTerm, predictors: list[Array], index: int, distance: Array) -> Array:
    """Return whether each row's log-likelihood is far from quadratic, that far to either side in one predictor."""
    value, slope, curvature = term.differentiate(predictors, ((), (index,), (index, index)))
    leaves = np.zeros(term.length, bool)
    for step in (distance, -distance):
        moved = list(predictors)
        moved[index] = predictors[index] + step
        (moved_value,) = term.differentiate(moved, ((),))
        gap = np.abs(moved_value - value - step * (slope + step * curvature / 2))
        leaves |= ~(gap < _MOST_BEND)  # past a bound, the gap may be NaN
    return leaves
