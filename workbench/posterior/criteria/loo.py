"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.common.threads import in_parallel
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import Term
from workbench.posterior.criteria.evidence import evidence_by_importance
from workbench.posterior.criteria.redraw import Without, may_redraw, redrawn
from workbench.posterior.draws import Draws
from workbench.posterior.importance_weights import smoothed, smoothed_rows
from workbench.posterior.samplers.marginal_metropolis import GroupsIntegrated

HIGH_K = 0.7
_DOUBTFUL_K = 0.5  # from which the estimate is already somewhat too high
ALL_ROWS_UP_TO = 5000
_SUBSAMPLE, _CERTAIN, _PROBES = 500, 200, 12
_MOST_REFITS = 20
_FINE_NODES = {1: 9, 2: 6, 3: 4}  # by the number of latents that are tied together
_MOST_INTEGRATED = 100_000  # rows × nodes
_CELLS = 10_000_000
_FEWEST_DRAWS, _MOST_PASSED = 500, 50_000_000  # the latter in rows × draws
_BLOCK = 40  # rows at a time, so that draws × rows stay in the cache


@dataclass(frozen=True, eq=False)
class Loo:
    pointwise: Array  # where rows were subsampled, the others have the value at the posterior mean
    elpd: float
    se: float
    rows_scored: int
    subsampling_error: float
    highest_k: float
    refitted: int
    unsound: int  # rows whose k is high, and which a refit did not mend
    predictions: Array | None  # each row's mean, from the other rows


def leave_one_out(model: CompiledModel, draws: Draws, seed: int, integrated: GroupsIntegrated | None = None) -> Loo:
    likelihood, units = model.likelihood, model.units
    count, points = likelihood.length, draws.points
    rows, is_drawn = np.arange(count), np.zeros(count, bool)
    if count > ALL_ROWS_UP_TO:
        rows, is_drawn = _subsample(model, points, seed)
        if model.kind.is_conditional:  # a row's term takes a pass over all; and among so many, each matters little
            points = points[:: max(1, min(len(points) // _FEWEST_DRAWS, count * len(points) // _MOST_PASSED))]
    mean = model.outcomes[0].mean if len(likelihood.terms) == len(model.outcomes) == 1 and len(rows) == count else None

    elpd, ks, predictions = _by_importance(model, rows, points, mean)
    if integrated:
        _integrate_own_groups(integrated, points, rows, elpd, ks, predictions)
    high = np.flatnonzero(~(ks < HIGH_K))
    can_refit = 0 < len(high) <= _MOST_REFITS and model.kind.sums_rows and model.is_differentiable
    exact = _refits(model, points.mean(axis=0), rows[high], seed) if can_refit else np.full(len(high), np.nan)
    if integrated and may_redraw(integrated, len(high)):
        pairs = zip(integrated.sets[rows[high]], rows[high], strict=True)
        exact = redrawn(
            integrated, points, [Without(integrated, n, integrated.lattice.of_set(n, row)) for n, row in pairs]
        )
    elpd[high] = np.where(np.isnan(exact), elpd[high], exact)
    refitted = int(np.isfinite(exact).sum())

    pointwise, error = elpd, 0.0
    if len(rows) < count:
        # The difference estimator: a cheap value for every row, corrected by its mean error on the subsample.
        pointwise = likelihood.rows(points.mean(axis=0))
        drawn, is_rough = rows[is_drawn], np.ones(count, bool)
        is_rough[rows[~is_drawn]], others = False, count - (~is_drawn).sum()
        errors = units.counts[drawn] * (elpd[is_drawn] - pointwise[drawn])
        pointwise = pointwise + errors.mean() * others / units.counts[is_rough].sum()
        pointwise[~is_rough] = elpd[~is_drawn]
        error = float(others * errors.std(ddof=1) * np.sqrt((1 - len(drawn) / others) / len(drawn)))
    return Loo(
        pointwise,
        units.total(pointwise),
        units.standard_error_of_total(pointwise),
        len(rows),
        error,
        float(ks.max()),
        refitted,
        len(high) - refitted,
        predictions if np.isfinite(predictions).all() else None,
    )


def _subsample(model: CompiledModel, points: Array, seed: int) -> tuple[Array, Array]:
    """The rows whose fit varies most between draws, and others at random; and which of them are those others."""
    likelihood = model.likelihood
    count = likelihood.length
    probes = points[np.linspace(0, len(points) - 1, _PROBES if count < 1_000_000 else _PROBES // 2).astype(int)]
    variation = sum((after - before) ** 2 for before, after in pairwise(map(likelihood.rows, probes)))
    certain = np.argpartition(np.nan_to_num(variation * model.units.counts), -_CERTAIN)[-_CERTAIN:]
    others = stream(seed, "loo").choice(count, _SUBSAMPLE, replace=False)
    rows = np.sort(np.append(certain, others[~np.isin(others, certain)][: _SUBSAMPLE - _CERTAIN]))
    return rows, ~np.isin(rows, certain)


def _by_importance(model: CompiledModel, rows: Array, points: Array, mean: Term | None) -> Array:
    """Each row's log predictive density, its Pareto k and, of a binary outcome, its risk from the other rows."""
    likelihood, whole = model.likelihood, None
    if not likelihood.is_rowwise:
        parts = min(max(16, likelihood.length * len(points) // _CELLS), len(points))
        whole = np.hstack([likelihood.rows(some)[:, rows].T for some in np.array_split(points, parts)])
    risks = mean if isinstance(mean, RowTerm) and model.outcomes[0].is_binary else None

    def of_block(start: int) -> Array:
        block = slice(start, start + _BLOCK)
        logliks = np.ascontiguousarray(likelihood.take(rows[block]).rows(points).T if whole is None else whole[block])
        log_weights, ks = smoothed_rows(-logliks)
        means = np.vecdot(np.exp(log_weights), risks.take(rows[block]).rows(points).T) if risks else np.nan * ks
        return np.array([_log_sum(log_weights + logliks), ks, means])

    return np.hstack(list(in_parallel(of_block, range(0, len(rows), _BLOCK))))


def _integrate_own_groups(
    target: GroupsIntegrated, points: Array, rows: Array, elpd: Array, ks: Array, predictions: Array
) -> None:
    """A row that decides its own group's effect has a high k. With that effect integrated out, it has not."""
    sets, tied = target.sets, target.lattice.marginal.structure.tied
    nodes = target.nodes and max(target.nodes, _FINE_NODES[tied])
    costs = np.bincount(sets)[sets[rows]] * (nodes or 1) ** tied
    marked = (np.flatnonzero(~(ks < least)) for least in (_DOUBTFUL_K, HIGH_K))

    @cache
    def integral(number: int, without: int | None) -> Array:
        return np.asarray(target.lattice.of_set(number, without).integrals(points, nodes, target.rng).each[:, 0])

    for i in next((high for high in marked if costs[high].sum() <= _MOST_INTEGRATED), ()):
        whole, rest = integral(sets[rows[i]], None), integral(sets[rows[i]], rows[i])
        log_weights, ks[i] = smoothed(rest - whole)
        elpd[i], predictions[i] = _log_sum(log_weights + whole - rest), np.nan


def standard_error(pointwise: Array, frequencies: Array) -> float:  # UNTIL CONVERTED
    return SamplingUnits(len(pointwise), frequencies).standard_error_of_total(pointwise)


def _log_sum(logs: Array) -> Array:
    top = logs.max(axis=-1)
    return np.asarray(top + np.log(np.exp(logs - top[..., None]).sum(axis=-1)))


def _refits(model: CompiledModel, start: Array, rows: Array, seed: int) -> Array:
    """Each row's log predictive density as a ratio of evidences, with it and without; NaN where that fails too."""

    def log_evidence(weights: Array, stream_index: int) -> float:
        target = model.likelihood.with_weights(weights) + model.prior + model.log_jacobian
        found = evidence_by_importance(target, start, model.bounded, stream(seed, "refit", stream_index))
        return np.nan if found is None else found.value

    units = model.units
    with_all = log_evidence(units.counts.copy(), 0)
    return np.array([with_all - log_evidence(units.weights_without_observation(row), row + 1) for row in rows])
