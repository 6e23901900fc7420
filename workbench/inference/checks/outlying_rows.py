"""Gross outliers: a few rows that lie so far from the rest that the fit rests on them, as codes of 999 do.

Such rows mask one another, so leaving out one at a time would miss them. Instead:

1. Rank the rows, by how extreme their numbers are or else by their influence.
2. Leave out as many of the highest as the model can do without, and refit.
3. Measure every row's influence at that fit, where nothing masks it. Leave out just the rows whose influence is gross,
   and repeat until those stay the same.

A row's influence is the larger of its squared score and its leverage, each as a multiple of the average row's.
"""

from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE, maximise
from workbench.likelihood.rowwise.row_term import RowTerm

# How many observations may be left out.
_ONE_IN_BY_EXTREMENESS = 6  # one in so many
_ONE_IN_BY_INFLUENCE = 50  # likewise, but within the next two numbers
_FEWEST_BY_INFLUENCE = 5
_MOST_BY_INFLUENCE = 50
_SPARE_OBSERVATIONS = 5  # that must remain, beyond the number of parameters

# Which rows are candidates, and which are gross.
_BULK = (0.2, 0.5, 0.8)  # the quantiles of a column that give its centre and its width
_QUANTILE_ROWS = 5000  # the most from which those are taken
_FAR = 3.0  # such widths from the centre make one unit of extremeness
_CANDIDATE = 2.0  # an extremeness or an influence
_CANDIDATE_IF_COSTLY = 10.0  # the greatest influence must reach this where a refit costs far more
_NEGLIGIBLE = 0.01  # a leverage, or a squared move of an estimate in standard errors, that cannot matter
_GROSS = 100.0  # an influence
_FEW_DF = 100  # residual degrees of freedom at which `_GROSS` is doubled: a fit to few rows finds much by chance

# The work.
_VERY_MANY_ROWS = 4 * LARGE
_DIRECTIONS = 12  # the most along which influence is measured
_DIRECTIONS_IF_VERY_MANY = 2
_MOST_TRIMS = 5
_MOST_ROUNDS = 3
_OVERFLOW = 1e28  # stands for an influence that is not finite


class FitWithoutRows(NamedTuple):
    """Some rows, and the fit that leaves them out."""

    rows: Array
    refit: Maximum


class _Ranking(NamedTuple):
    """One way to choose the rows that are left out first."""

    scores: Array  # for each row; the highest go first
    most: float  # observations that may be left out
    least_gross: float = 0.0  # a further bound on the influence of a gross row


def without_gross_rows(maximum: Maximum, seed: int) -> FitWithoutRows | None:
    """Return the gross outliers, in ascending order, and the fit without them. It is None if none are found."""
    model = maximum.model
    n = model.units.sample_size
    most = min(n // _ONE_IN_BY_EXTREMENESS, n - maximum.rank - _SPARE_OBSERVATIONS)
    if most < 1 or not model.has_rows or not model.likelihood.is_rowwise or not maximum.covariance_factor.size:
        return None
    for ranking in _rankings(maximum, most):
        trimmed = _trimmed(maximum, ranking, seed)
        if trimmed is None:
            continue
        if gross := _narrowed_to_gross(maximum, trimmed, ranking, seed):
            return gross
    return None


def _rankings(maximum: Maximum, most: float) -> list[_Ranking]:
    """Return the rankings that are worth a refit, in the order in which to try them."""
    model = maximum.model
    n = model.units.sample_size
    influence = _influence(maximum)
    candidate = _CANDIDATE_IF_COSTLY if model.kind.is_costly else _CANDIDATE
    some_row_stands_out = influence.max() >= max(candidate, _NEGLIGIBLE * n / maximum.rank)
    is_refit_cheap = model.likelihood.length <= _VERY_MANY_ROWS and not model.kind.is_costly
    rankings = []
    # Many rows with one code share their influence, so this is worth trying even if none stands out.
    if some_row_stands_out or is_refit_cheap:
        extremeness = np.concatenate([_extremeness(term) for term in model.likelihood.row_terms])
        rankings.append(_Ranking(extremeness, most))
    if some_row_stands_out:
        few = min(most, max(_FEWEST_BY_INFLUENCE, n // _ONE_IN_BY_INFLUENCE), _MOST_BY_INFLUENCE)
        # Among very many rows, any rare event has a hundred times the average influence. A gross one has enough to
        # move an estimate alone.
        rankings.append(_Ranking(influence, few, least_gross=n / maximum.rank))
    return rankings


def _trimmed(maximum: Maximum, ranking: _Ranking, seed: int) -> FitWithoutRows | None:
    """Return the fit without as many of the highest ranking rows as it can do without, or None if it needs them all."""
    model = maximum.model
    scores = ranking.scores.copy()
    most = ranking.most
    for _ in range(_MOST_TRIMS):
        rows = _highest(scores, _CANDIDATE, model.units.counts, most)
        if not rows.size:
            return None
        refit = _refit(maximum, rows, seed)
        if _estimates_as_much(refit, maximum):
            return FitWithoutRows(rows, refit)
        rows = np.sort(rows)
        if refit.converged and refit.rank < maximum.rank:  # a level's only rows are not odd for being few
            slopes = model.likelihood.take(rows).jacobian(maximum.with_latents(maximum.x))[:, : len(refit.x)]
            scores[rows[refit.moves_along(slopes, refit.null_space)]] = 0.0
        if scores[rows].all():  # no particular row was to blame
            most = len(rows) // 2
    return None


def _narrowed_to_gross(
    maximum: Maximum, trimmed: FitWithoutRows, ranking: _Ranking, seed: int
) -> FitWithoutRows | None:
    """Return the fit that leaves out just the rows that are far out of line with it, or None if none is reached."""
    units = maximum.model.units
    threshold = max(ranking.least_gross, _GROSS * (1 + _FEW_DF / (units.sample_size - maximum.rank)))
    left_out, refit = trimmed
    for _ in range(_MOST_ROUNDS):
        gross = _highest(_influence(refit), threshold, units.counts, ranking.most)
        if not gross.size:
            return None
        if set(gross) == set(left_out):
            return FitWithoutRows(np.sort(left_out), refit)
        left_out = gross
        refit = _refit(maximum, left_out, seed)
        if not _estimates_as_much(refit, maximum):
            return None
    return None


def _highest(scores: Array, least: float, counts: Array, most: float) -> Array:
    """Return the rows that score at least `least`, highest first, until they hold `most` observations."""
    rows = np.flatnonzero((scores >= least) & (counts <= most))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    return np.asarray(rows[np.cumsum(counts[rows]) <= most])


def _refit(maximum: Maximum, left_out: Array, seed: int) -> Maximum:
    return maximise(maximum.model.without_rows(left_out), seed, start=maximum.interior, scatter=False)


def _estimates_as_much(refit: Maximum, maximum: Maximum) -> bool:
    """Return whether the refit has an estimate of everything that the whole fit has."""
    if not refit.converged or not refit.covariance_factor.size or refit.rank < maximum.rank:
        return False
    return len(refit.null_space.T) <= len(maximum.null_space.T)


def _extremeness(term: RowTerm) -> Array:
    """Return how far each row's furthest number lies from the centre of its column, in units of `_FAR` widths."""
    tables = [
        matrix
        for design in term.designs
        for _, matrix in design.blocks
        if isinstance(matrix, np.ndarray) and len(matrix) == term.length
    ]
    tables += [values[:, None] for values in term.data if values.size == term.length]
    furthest = np.zeros(term.length)
    for table in tables:
        sample = table[:: 1 + len(table) // _QUANTILE_ROWS]
        low, centre, high = np.quantile(sample.astype(float), _BULK, axis=0)
        for j in np.flatnonzero(high > low):
            furthest = np.fmax(furthest, np.abs(table[:, j] - centre[j]) / (_FAR * (high[j] - low[j])))
    return furthest


def _influence(maximum: Maximum) -> Array:
    """Return every row's influence, even if the fit leaves it out. The averages are over the rows that count."""
    model = maximum.model
    x = maximum.with_latents(maximum.x)
    directions = maximum.covariance_factor
    most_directions = _DIRECTIONS_IF_VERY_MANY if model.likelihood.length > _VERY_MANY_ROWS else _DIRECTIONS
    if directions.shape[1] > most_directions:  # a gross row stands out in almost any direction
        directions = directions @ random_stream(0, "influence").standard_normal((directions.shape[1], most_directions))
    directions = np.pad(directions, ((0, len(x) - model.size), (0, 0)))

    squared_scores, leverages = np.empty((2, model.likelihood.length), np.float32)
    for rows, slopes, curvatures in model.likelihood.with_weights(None).along(x, directions):
        block = slice(rows[0], rows[-1] + 1) if len(rows) else rows
        squared_scores[block] = np.einsum("ij,ij->j", slopes, slopes)
        leverages[block] = np.abs(curvatures.sum(axis=0))
    for measure in (squared_scores, leverages):
        np.fmin(measure, _OVERFLOW, out=measure)
        measure /= max(maximum.remaining_model.units.mean(measure), 1 / _OVERFLOW)
    return np.maximum(squared_scores, leverages, out=squared_scores)
