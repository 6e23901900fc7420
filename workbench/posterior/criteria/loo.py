"""Leave-one-out cross-validation (LOO) by Pareto-smoothed importance sampling.

    elpd = Σᵢ log p(yᵢ | y₋ᵢ),    p(yᵢ | y₋ᵢ) ≈ Σₛ wᵢₛ p(yᵢ | θₛ),    wᵢₛ ∝ 1 / p(yᵢ | θₛ),

over the draws θₛ, with each row's weights smoothed. See Vehtari, Gelman and Gabry (2017), Practical Bayesian model
evaluation using leave-one-out cross-validation and WAIC.

A row whose weights have a high Pareto k is mended. In a hierarchy its own group's effects are first integrated out.
If k is still high, or there are no groups, the posterior without that row is drawn afresh.

Of a large table only a subsample is scored, and the total comes from the difference estimator (Magnusson, Andersen,
Jonasson and Vehtari, 2020).
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.threads import in_parallel
from workbench.likelihood.marginal.sets import places_in_sets
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.posterior.criteria.evidence import evidence_by_importance
from workbench.posterior.criteria.redraw import ReducedPosterior, elpd_by_redrawing, may_redraw
from workbench.posterior.draws import Draws
from workbench.posterior.importance_weights import HIGH_K, pareto_smoothed_rows
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated

# Scoring the rows
_BLOCK_ROWS = 40  # at a time, so that draws × rows stay in the cache
_MOST_CELLS = 10_000_000  # draws × rows in memory at once, where rows cannot be evaluated on their own
_FEWEST_BATCHES = 16  # of those draws

# The subsample of a large table
_ALL_ROWS_UP_TO = 5000
_SUBSAMPLE_ROWS = 500
_CERTAIN_ROWS = 200  # of those are the rows whose fit varies most, and the rest are random
_PROBES = 12  # draws, between which that variation is measured
_HUGE_TABLE = 1_000_000  # rows, from which there are half as many probes
_MOST_CONDITIONAL_CELLS = 50_000_000  # draws × rows of a conditional likelihood, beyond which the draws are thinned
_FEWEST_DRAWS = 500  # that thinning leaves

# Mending the rows whose k is high
_DOUBTFUL_K = 0.5  # from which the estimate is already somewhat too high
_MANY_DOUBTFUL = 20  # rows, from which the others' bias in the total is about 0.3
_DOUBTFUL_SHARES = (0.02, 0.1)  # of the rows in sets of one size, from which all of them are doubted
_FINE_NODES = {1: 9, 2: 6, 3: 4}  # on each axis, by the number of latents in a set
_MOST_INTEGRATED_CELLS = 100_000  # rows × nodes
_QUICK_INTEGRATED_CELLS = 2_000_000  # rows × nodes × draws, beyond which the draws are thinned at first
_FEWEST_INTEGRATED_DRAWS = 1000
_SETS_AT_ONCE = 250
_MOST_REFITS = 20


@dataclass(frozen=True, eq=False)
class Loo:
    """The expected log predictive density (elpd) of the rows, each given the others, and its diagnostics.

    Attributes
    ----------
    pointwise
        Each row's elpd. With a subsample, most rows have their log-likelihood at the posterior mean, plus a common
        correction.
    elpd, se
        The weighted total, and its standard error.
    rows_scored
        The size of the subsample, or else the number of rows.
    subsampling_error
        The standard error that the subsample adds to the total.
    highest_k
        The highest Pareto k, before any refit.
    refitted, unsound
        How many of the rows with a high k were mended by a refit, and how many were not.
    predictions
        Each row's risk of a binary outcome given the other rows, if every row has one.
    """

    pointwise: Array
    elpd: float
    se: float
    rows_scored: int
    subsampling_error: float
    highest_k: float
    refitted: int
    unsound: int
    predictions: Array | None


class _RowScores(NamedTuple):
    """What is known of each row that is scored. The arrays are mended in place."""

    elpd: Array
    ks: Array
    risks: Array  # NaN where there is none


def leave_one_out(model: CompiledModel, draws: Draws, seed: int, integrated: GroupsIntegrated | None = None) -> Loo:
    """Return the cross-validation of a model's rows. Of a row with a frequency, one observation is left out.

    Parameters
    ----------
    seed
        The run's seed, for the subsample and the refits.
    integrated
        The posterior with the groups' effects integrated out, if the model has one. It mends rows with a high k.
    """
    count = model.likelihood.length
    points = draws.points
    is_subsampled = count > _ALL_ROWS_UP_TO
    if is_subsampled:
        rows, is_random = _subsample(model, points, seed)
        if model.kind.is_conditional:  # a row's term takes a pass over all; and among so many, each matters little
            step = min(len(points) // _FEWEST_DRAWS, count * len(points) // _MOST_CONDITIONAL_CELLS)
            points = points[:: max(1, step)]
    else:
        rows, is_random = np.arange(count), np.zeros(count, bool)

    scores = _score_rows(model, rows, points, None if is_subsampled else _risk_term(model))
    if integrated is not None:
        _integrate_own_groups(integrated, points, rows, scores)
    high = np.flatnonzero(~(scores.ks < HIGH_K))  # a k of NaN is high too
    if draws.elpd_without:
        exact = draws.elpd_without(rows[high])
    else:
        exact = _exact_elpd(model, integrated, points, rows[high], seed)
    scores.elpd[high] = np.where(np.isnan(exact), scores.elpd[high], exact)
    refitted = int(np.isfinite(exact).sum())

    if is_subsampled:
        pointwise, subsampling_error = _difference_estimate(model, points, rows, is_random, scores.elpd)
    else:
        pointwise, subsampling_error = scores.elpd, 0.0
    return Loo(
        pointwise=pointwise,
        elpd=model.units.total(pointwise),
        se=model.units.standard_error_of_total(pointwise),
        rows_scored=len(rows),
        subsampling_error=subsampling_error,
        highest_k=float(scores.ks.max()),
        refitted=refitted,
        unsound=len(high) - refitted,
        predictions=scores.risks if np.isfinite(scores.risks).all() else None,
    )


# Scoring the rows


def _risk_term(model: CompiledModel) -> RowTerm | None:
    """Return the term that gives each row's risk, if the likelihood is that of one binary outcome."""
    if len(model.likelihood.terms) != 1 or len(model.outcomes) != 1 or model.discrete:
        return None
    outcome = model.outcomes[0]
    return outcome.mean if outcome.is_binary and isinstance(outcome.mean, RowTerm) else None


def _score_rows(model: CompiledModel, rows: Array, points: Array, risk_term: RowTerm | None) -> _RowScores:
    """Return the scores of these rows, by importance sampling from the draws `points`."""
    likelihood, given_others = model.likelihood, model.kind.rows_given_others(model)
    all_logliks = None  # by row and draw
    if given_others is not likelihood or not likelihood.is_rowwise:
        batches = min(max(_FEWEST_BATCHES, likelihood.length * len(points) // _MOST_CELLS), len(points))
        all_logliks = np.hstack([given_others.rows(batch)[:, rows].T for batch in np.array_split(points, batches)])

    def score_block(start: int) -> Array:
        block = slice(start, start + _BLOCK_ROWS)
        if all_logliks is None:
            logliks = np.ascontiguousarray(likelihood.take(rows[block]).rows(points).T)
        else:
            logliks = np.ascontiguousarray(all_logliks[block])
        log_weights, ks = pareto_smoothed_rows(-logliks)
        if risk_term is None:
            risks = np.full(len(ks), np.nan)
        else:
            risks = np.vecdot(np.exp(log_weights), risk_term.take(rows[block]).rows(points).T)
        return np.array([_log_sum_exp(log_weights + logliks), ks, risks])

    return _RowScores(*np.hstack(list(in_parallel(score_block, range(0, len(rows), _BLOCK_ROWS)))))


def _log_sum_exp(logs: Array) -> Array:
    """Return log Σ exp along the last axis, without the overhead of SciPy's general function."""
    largest = logs.max(axis=-1)
    return np.asarray(largest + np.log(np.exp(logs - largest[..., None]).sum(axis=-1)))


# Mending the rows whose k is high


def _integrate_own_groups(target: GroupsIntegrated, points: Array, rows: Array, scores: _RowScores) -> None:
    """Score the doubtful rows again, in place, with their own groups' effects integrated out.

    A row that decides its group's effect has a high k only while that effect is among the draws.
    """
    set_of_row = target.set_of_row
    set_size = target.lattice.marginal.structure.largest_set_size
    nodes = None if target.nodes is None else max(target.nodes, _FINE_NODES[set_size])
    rows_in_set = np.bincount(set_of_row)[set_of_row[rows]]
    costs = rows_in_set * (nodes or 1) ** set_size

    positions = _affordable_to_integrate(scores.ks, rows_in_set, costs)
    scores.risks[positions] = np.nan

    # Among many groups each row matters little to the parameters, and fewer draws will do unless k says otherwise.
    step = min(len(points) // _FEWEST_INTEGRATED_DRAWS, costs[positions].sum() * len(points) // _QUICK_INTEGRATED_CELLS)
    if step > 1:
        scores.elpd[positions], scores.ks[positions] = _integrated_scores(
            target, points[::step], rows[positions], nodes
        )
        positions = positions[~(scores.ks[positions] < _DOUBTFUL_K)]
    scores.elpd[positions], scores.ks[positions] = _integrated_scores(target, points, rows[positions], nodes)


def _integrated_scores(target: GroupsIntegrated, points: Array, rows: Array, nodes: int | None) -> tuple[Array, Array]:
    """Return the elpd and the k of these rows, from their sets' integrals with them and without them.

    The sets are independent, so one pass leaves out a row of each of many sets.
    """
    numbers, set_of_row = np.unique(target.set_of_row[rows], return_inverse=True)
    rank_in_set = places_in_sets(set_of_row)
    elpd, ks = np.empty((2, len(rows)))

    def log_integrals(sets: Array, without_rows: Array) -> Array:
        lattice = target.lattice.of_sets(numbers[sets], without_rows)
        return np.ascontiguousarray(lattice.integrals(points, nodes, target.rng).by_set.T)

    for first in range(0, len(numbers), _SETS_AT_ONCE):
        sets = np.arange(first, min(first + _SETS_AT_ONCE, len(numbers)))
        with_all = log_integrals(sets, np.empty(0, int))
        is_in_sets = np.isin(set_of_row, sets)
        for rank in range(rank_in_set[is_in_sets].max() + 1):
            (chosen,) = np.nonzero(is_in_sets & (rank_in_set == rank))
            logliks = with_all[set_of_row[chosen] - first] - log_integrals(set_of_row[chosen], rows[chosen])
            log_weights, ks[chosen] = pareto_smoothed_rows(-logliks)
            elpd[chosen] = _log_sum_exp(log_weights + logliks)
    return elpd, ks


def _affordable_to_integrate(ks: Array, rows_in_set: Array, costs: Array) -> Array:
    """Return the positions of the rows to integrate, by the widest rule whose cost can be borne.

    A row's k is noisy, and it comes out low in just those runs whose draws miss the tail, so that the elpd is too high.
    To keep every estimate whose own k is low would therefore bias the total. So where many rows are doubtful, the
    widest rules take all the rows in sets of the same sizes as theirs.
    """
    is_doubtful = ~(ks < _DOUBTFUL_K)
    choices = []
    if is_doubtful.sum() >= _MANY_DOUBTFUL:
        doubtful_share = np.bincount(rows_in_set, is_doubtful)[rows_in_set] / np.bincount(rows_in_set)[rows_in_set]
        choices = [is_doubtful | (doubtful_share >= least) for least in _DOUBTFUL_SHARES]
    for is_chosen in (*choices, is_doubtful, ~(ks < HIGH_K)):
        if costs[is_chosen].sum() <= _MOST_INTEGRATED_CELLS:
            return np.flatnonzero(is_chosen)
    return np.empty(0, int)


def _exact_elpd(
    model: CompiledModel, integrated: GroupsIntegrated | None, points: Array, rows: Array, seed: int
) -> Array:
    """Return each row's elpd from a new posterior without it. It is NaN where that fails, or would take too long."""
    if integrated is not None and may_redraw(integrated, len(rows)):
        reduced = [
            ReducedPosterior(integrated, set_number, integrated.lattice.of_set(set_number, row))
            for set_number, row in zip(integrated.set_of_row[rows], rows, strict=True)
        ]
        return elpd_by_redrawing(integrated, points, reduced)
    if 0 < len(rows) <= _MOST_REFITS and not model.kind.has_random_effects and model.is_differentiable:
        return _elpd_by_refitting(model, points[:, : model.size].mean(axis=0), rows, seed)
    return np.full(len(rows), np.nan)


def _elpd_by_refitting(model: CompiledModel, start: Array, rows: Array, seed: int) -> Array:
    """Return each row's elpd as the log ratio of the evidences with it and without it, or NaN where one is unknown."""

    def log_evidence(weights: Array, stream_index: int) -> float:
        target = replace(model, likelihood=model.likelihood.with_weights(weights)).summed_model.posterior
        evidence = evidence_by_importance(target, start, model.bounded, random_stream(seed, "refit", stream_index))
        return np.nan if evidence is None else evidence.value

    units = model.units
    with_all = log_evidence(units.counts.copy(), 0)
    if np.isnan(with_all):  # as among hundreds of sparse levels, where no refit would fare better
        return np.full(len(rows), np.nan)
    return np.array([with_all - log_evidence(units.weights_without_observation(row), row + 1) for row in rows])


# The subsample of a large table


def _subsample(model: CompiledModel, points: Array, seed: int) -> tuple[Array, Array]:
    """Return the rows to score, and which of them were taken at random. The others' fit varies most between draws."""
    likelihood = model.likelihood
    probe_count = _PROBES if likelihood.length < _HUGE_TABLE else _PROBES // 2
    probes = points[np.linspace(0, len(points) - 1, probe_count).astype(int)]
    variation = sum(
        (after - before) ** 2 for before, after in pairwise(map(model.kind.rows_given_others(model).rows, probes))
    )
    certain = np.argpartition(np.nan_to_num(variation * model.units.counts), -_CERTAIN_ROWS)[-_CERTAIN_ROWS:]

    candidates = random_stream(seed, "loo").choice(likelihood.length, _SUBSAMPLE_ROWS, replace=False)
    at_random = candidates[~np.isin(candidates, certain)][: _SUBSAMPLE_ROWS - _CERTAIN_ROWS]
    rows = np.sort(np.append(certain, at_random))
    return rows, ~np.isin(rows, certain)


def _difference_estimate(
    model: CompiledModel, points: Array, rows: Array, is_random: Array, elpd: Array
) -> tuple[Array, float]:
    """Return an elpd for every row of the table from that of the subsample, and the standard error of their total.

    The rows that were certain to be scored keep their own values. Every other row has its log-likelihood at the
    posterior mean, which is cheap, corrected by the mean error of that on the random rows.
    """
    counts = model.units.counts
    random_rows, certain_rows = rows[is_random], rows[~is_random]
    is_estimated = np.ones(len(counts), bool)
    is_estimated[certain_rows] = False
    population = len(counts) - len(certain_rows)

    at_mean = model.kind.rows_given_others(model).rows(points.mean(axis=0))
    errors = counts[random_rows] * (elpd[is_random] - at_mean[random_rows])
    pointwise = at_mean + errors.mean() * population / counts[is_estimated].sum()
    pointwise[certain_rows] = elpd[~is_random]

    unsampled_share = 1 - len(random_rows) / population
    return pointwise, float(population * errors.std(ddof=1) * np.sqrt(unsampled_share / len(random_rows)))
