"""A few rows that lie so far from the rest that the fit rests on them, as codes of 999 do.

Such rows mask one another, so leaving out one at a time would miss them. The most extreme, or else the most
influential, are all left out, and those that are then far out of line with the rest are the ones.
"""

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE, maximise
from workbench.likelihood.rowwise.row_term import RowTerm

_FAR = 3.0
_CANDIDATE = 2.0  # times the average row's influence
_CANDIDATE_AMONG_GROUPS = 10.0  # where a refit costs far more
_GROSS = 100.0
_FAINT = 0.01  # a leverage or a squared move in standard errors that cannot matter
_MOST_ROWS = 50
_DIRECTIONS = 12
_ATTEMPTS = 5
_OVERFLOW = 1e28  # stands for an influence that is not finite


def without_gross_rows(maximum: Maximum, seed: int) -> tuple[Array, Maximum] | None:
    """Those rows, and the fit without them."""
    model, total = maximum.model, maximum.model.units.sample_size
    many = min(total // 6, total - maximum.rank - 5)
    if many < 1 or not model.has_rows or not model.likelihood.is_rowwise or not maximum.covariance_factor.size:
        return None
    influence = _influence(maximum)
    least = _CANDIDATE_AMONG_GROUPS if model.kind.is_costly else _CANDIDATE
    stands_out = influence.max() >= max(least, _FAINT * total / maximum.rank)
    # Among very many rows, any rare event has a hundred times the average pull. A gross one moves an estimate alone.
    rankings = [(influence, min(many, max(5, total // 50), _MOST_ROWS), total / maximum.rank)] * int(stands_out)
    # Many rows with one code share their influence, so that none stands out.
    if stands_out or (model.likelihood.length <= 4 * LARGE and not model.kind.is_costly):
        rankings.insert(0, (np.concatenate([_extremeness(term) for term in model.likelihood.row_terms]), many, 0.0))
    for ranking, most, floor in rankings:
        if found := _out_of_line(maximum, *_trimmed(maximum, ranking, most, seed), most, floor, seed):
            return found
    return None


def _extremeness(term: RowTerm) -> Array:
    """How far each row's furthest number lies beyond the bulk of its column, in units of `_FAR` times that bulk."""
    tables = [m for d in term.designs for _, m in d.blocks if isinstance(m, np.ndarray) and len(m) == term.length]
    tables += [values[:, None] for values in term.data if values.size == term.length]
    found = np.zeros(term.length)
    for table in tables:
        low, middle, high = np.quantile(table[:: 1 + len(table) // 5000].astype(float), [0.2, 0.5, 0.8], axis=0)
        for j in np.flatnonzero(high > low):
            found = np.fmax(found, np.abs(table[:, j] - middle[j]) / (_FAR * (high[j] - low[j])))
    return found


def _out_of_line(
    maximum: Maximum, rows: Array, refit: Maximum | None, most: float, floor: float, seed: int
) -> tuple[Array, Maximum] | None:
    """From a fit without some rows, to one without just those that are far out of line with it."""
    counts, total = maximum.model.units.counts, maximum.model.units.sample_size
    gross = max(floor, _GROSS * (1 + 100 / (total - maximum.rank)))  # a fit to few rows finds much by chance
    for _ in range(3):
        if refit is None or not (far := _highest(_influence(refit), gross, counts, most)).size:
            return None
        if set(far) == set(rows):
            return np.sort(rows), refit
        rows, refit = far, _refit(maximum, far, seed)
        refit = refit if _is_like(refit, maximum) else None
    return None


def _trimmed(maximum: Maximum, influence: Array, most: float, seed: int) -> tuple[Array, Maximum | None]:
    """Without as many of the highest ranking rows as the fit can do without."""
    likelihood, influence = maximum.model.likelihood, influence.copy()
    for _ in range(_ATTEMPTS):
        if not (rows := _highest(influence, _CANDIDATE, maximum.model.units.counts, most)).size:
            break
        if _is_like(refit := _refit(maximum, rows, seed), maximum):
            return rows, refit
        rows = np.sort(rows)
        if refit.converged and refit.rank < maximum.rank:  # a level's only rows are not odd for being few
            slopes = likelihood.take(rows).jacobian(maximum.with_latents(maximum.x))[:, : len(refit.x)]
            influence[rows[refit.moves_along(slopes, refit.null_space)]] = 0.0
        if influence[rows].all():
            most = len(rows) // 2
    return rows, None


def _highest(influence: Array, least: float, counts: Array, most: float) -> Array:
    rows = np.flatnonzero((influence >= least) & (counts <= most))
    rows = rows[np.argsort(-influence[rows], kind="stable")]
    return np.asarray(rows[np.cumsum(counts[rows]) <= most])


def _refit(maximum: Maximum, rows: Array, seed: int) -> Maximum:
    return maximise(maximum.model.without_rows(rows), seed, start=maximum.interior, scatter=False)


def _is_like(refit: Maximum, maximum: Maximum) -> bool:
    """Whether it still has an estimate of everything."""
    if not refit.converged or not refit.covariance_factor.size or refit.rank < maximum.rank:
        return False
    return len(refit.null_space.T) <= len(maximum.null_space.T)


def _influence(maximum: Maximum) -> Array:
    """The larger of each row's pull and its leverage, each as a multiple of the average among the rows that count."""
    model, x, directions = maximum.model, maximum.with_latents(maximum.x), maximum.covariance_factor
    count = 2 if model.likelihood.length > 4 * LARGE else _DIRECTIONS
    if directions.shape[1] > count:  # a gross row stands out in almost any direction
        directions = directions @ stream(0, "influence").standard_normal((directions.shape[1], count))
    directions = np.pad(directions, ((0, len(x) - model.size), (0, 0)))
    blocks = model.likelihood.with_weights(None).along(x, directions)
    pulls, leverages = np.empty((2, model.likelihood.length), np.float32)
    for rows, slopes, bends in blocks:
        own = slice(rows[0], rows[-1] + 1) if len(rows) else rows
        pulls[own], leverages[own] = np.einsum("ij,ij->j", slopes, slopes), np.abs(bends.sum(axis=0))
    for measure in (pulls, leverages):
        np.fmin(measure, _OVERFLOW, out=measure)
        measure /= max(maximum.remaining_model.units.mean(measure), 1 / _OVERFLOW)
    return np.maximum(pulls, leverages, out=pulls)
