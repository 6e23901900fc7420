"""Fit one regression to a table that stays in its files.

1. Fit the table's random sample, with its witnesses, in memory. That pilot is the search for the highest peak.
2. From there, pass over the table for its derivatives, and for a sample that is weighted by influence.
3. Climb to the whole table's maximum.
4. Pass over the table once more: for the sandwich and the effects, and to check the anchored sample.
5. Go on as for any fit, with the anchored sample in the table's place.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, override

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.progress import Progress
from workbench.common.threads import repeatable_numerics
from workbench.fitting.clusters import clusters_of
from workbench.fitting.derived.derive import read_derivations, with_derived
from workbench.fitting.derived.exposures import exposures_of
from workbench.fitting.fit import Fit, fit_by_likelihood, sample_or_withhold
from workbench.fitting.frequentist.mle_fit import TO_HAVE_PROFILES, MleFit, fit_at, fit_without_maximum
from workbench.fitting.partitioned.cluster_scores import ClusterScores
from workbench.fitting.partitioned.last_pass import Arm, Gathered, Wanted, last_pass, whole_effects
from workbench.fitting.partitioned.passes import ModelSource, Passes
from workbench.fitting.partitioned.restricted_fits import RestrictedFits
from workbench.fitting.partitioned.sampled_rows import Sample, first_pass, raked
from workbench.fitting.partitioned.whole_checks import WantedChecks
from workbench.fitting.partitioned.whole_maximum import AtLimit, WholeOptimum, sample_at_limit, whole_optimum
from workbench.formula.partitions.partitioned_plan import PartitionedTable
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partitioned import Anchored, PartitionedKind, WholeTerm, WholeUnits
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.objectives import Sum
from workbench.options import Options
from workbench.posterior.samplers.large_tables import quick_to_score
from workbench.resampling.tasks import Workers
from workbench.results.records.base import updated

_PROBES = 8
_PROBE_REACH = 1.5  # times as far out as the posterior's own draws
_TOLERANCE = 0.02  # in the log-likelihood at those. An error grows as the cube of the distance
_FEW_PARAMETERS = 4  # for which that holds
_UNTRUSTED = (
    "they would rest on a sample of the rows, which could not be shown to stand for the table so far from its maximum. "
    "For those, fit a table that is small enough for memory"
)


@dataclass(frozen=True, eq=False)
class PartitionedFit(Fit):
    """A fit to a whole table. The rows of its `regression` and its `model` are a weighted sample.

    Attributes
    ----------
    pilot
        The fit to a random sample and the witnesses, which shows every level and the ends of every range.
    counts, end
        The whole table's, as `Gathered` has them. The counts are empty if there is no maximum.
    """

    pilot: Fit = field(kw_only=True)
    table: PartitionedTable = field(kw_only=True)
    counts: Counter[tuple[Arm, str]] = field(default_factory=Counter, kw_only=True)
    end: float = field(default=0.0, kw_only=True)
    restricted_fits: RestrictedFits | None = field(default=None, kw_only=True)

    @cached_property
    def _of_random_sample(self) -> Fit:
        """The fit that is checked and drawn. The witnesses are left out, since they would fatten its tails."""
        source = _source_of(self.pilot, self.table)
        rows = source.rows.batch_of(self.table.sample, source.learnt.memory).variables
        assert rows
        graph = source.graph_of(source.regression_on(rows))
        return fit_by_likelihood(graph, self.pilot.options, Progress(), None)

    @property
    @override
    def in_memory(self) -> Fit:
        return self._of_random_sample

    @property
    @override
    def representative(self) -> Fit:
        return self._of_random_sample

    @property
    @override
    def comparable_tables(self) -> tuple[Fit, ...]:
        return (self.pilot,)


@repeatable_numerics()
def fit_partitions(
    graph: ModelGraph, table: PartitionedTable, options: Options, workers: Workers, progress: Progress
) -> PartitionedFit:
    """Fit a model that `read_model` has read on the table's random sample."""
    with progress.stage(f"{graph.compiled.name}: a sample of the rows"):
        pilot = fit_by_likelihood(graph, replace(options, profile=False), Progress(), None)
    faults = pilot.faults
    work = partial(_fit_by_likelihood, pilot, table, options, workers, progress)
    fitted = faults.attempt("the maximum likelihood", work)
    if fitted is None:
        return PartitionedFit(
            graph, options, MleFit.failed(faults.messages.pop()), None, faults, pilot=pilot, table=table
        )
    if not options.sample:
        return fitted
    if fitted.options.sample:
        return replace(fitted, posterior=sample_or_withhold(fitted.graph, fitted.mle, options, progress, faults))

    from workbench.fitting.bayesian.posterior_fit import PosteriorFit

    reason = (
        f"There are no draws, since {_UNTRUSTED}." if fitted.mle.maximum else "Without a maximum there are no draws."
    )
    return replace(fitted, posterior=PosteriorFit.withheld(reason))


def _fit_by_likelihood(
    pilot: Fit, table: PartitionedTable, options: Options, workers: Workers, progress: Progress
) -> PartitionedFit:
    """Return the fit of steps 2 to 5, without its posterior. Its options say whether it can have one."""
    regression, faults = pilot.regression, pilot.faults
    assert regression
    source = _source_of(pilot, table)
    passes = Passes(source, table, workers, progress)

    start = _posterior_mode(pilot.model, pilot.model.likelihood, _start_of(pilot))
    factor = Curvature.at(start).covariance_factor * np.sqrt(regression.design.length / table.rows)
    first, sample = first_pass(passes, start.x, factor, options.seed)
    graph = source.graph_of(sample.regression)
    graph.compiled = replace(graph.compiled, likelihood=raked(graph.compiled.likelihood, sample.is_certain, first))
    guide = maximise(graph.compiled, options.seed, start=start.x, scatter=False)
    found = whole_optimum(passes, first, guide)
    if not found.optimum.converged:
        mle = fit_without_maximum(Maximum(pilot.model, pilot.model.likelihood, found.optimum, []))
        return PartitionedFit(pilot.graph, replace(options, sample=False), mle, None, faults, pilot=pilot, table=table)

    whole = _whole_model(graph, sample, guide, found, passes, start.x, options.seed)
    graph.compiled = replace(whole.maximum.model, terms=pilot.model.terms, is_concave=_has_one_peak(pilot))
    graph.compiled = with_derived(graph, read_derivations(options.derive))
    maximum = replace(whole.maximum, model=graph.compiled)
    # The check is made across the posterior, which does not reach from a boundary to the end of its profile.
    can_profile = whole.is_trusted and not maximum.optimum.boundaries
    possible = replace(options, sample=options.sample and whole.is_trusted, profile=options.profile and can_profile)
    mle = fit_at(graph, maximum, None, "newton", possible, progress, faults, None)
    if options.profile and not can_profile:
        remarks = (mle.record.message or "").replace(TO_HAVE_PROFILES, "").strip()
        message = f"{remarks} Here there are no profile intervals, since {_UNTRUSTED}.".strip()
        mle = replace(mle, record=updated(mle.record, message=message))
    restricted = RestrictedFits(maximum, guide, passes, can_profile)
    return PartitionedFit(
        graph,
        possible,
        mle,
        None,
        faults,
        pilot=pilot,
        table=table,
        counts=whole.sums.counts,
        end=whole.sums.end,
        restricted_fits=restricted,
    )


def _source_of(pilot: Fit, table: PartitionedTable) -> ModelSource:
    regression = pilot.regression
    assert regression
    return ModelSource(
        pilot.name, table.source, regression.learnt, regression.question, regression.chosen_priors, pilot.model.basis
    )


def _start_of(pilot: Fit) -> Array:
    maximum = pilot.mle.maximum
    return maximum.x if maximum and maximum.is_regular else pilot.model.start


def _has_one_peak(pilot: Fit) -> bool:
    return pilot.mle.maximum is not None and pilot.mle.maximum.has_one_peak


def _posterior_mode(model: CompiledModel, likelihood: Objective, start: Array) -> Point:
    """Return the mode under the model's priors. Unlike a maximum, it is finite and curved in every direction."""
    posterior = Sum(likelihood, model.prior + model.log_jacobian)
    return posterior.evaluate(climb(posterior, start, model.bounded).x, 2)


class _WholeModel(NamedTuple):
    maximum: Maximum
    sums: Gathered
    is_trusted: bool  # whether the anchored sample passed its check


def _whole_model(
    graph: ModelGraph, sample: Sample, guide: Maximum, found: WholeOptimum, passes: Passes, start: Array, seed: int
) -> _WholeModel:
    """Make the last pass, and return the maximum of a model in which the anchored sample stands for the table."""
    model, (optimum, separation, move) = graph.compiled, found
    at_optimum = AtLimit(passes, move).evaluate(optimum.x, 2) if optimum.boundaries else optimum.point
    rough = replace(Anchored.at(at_optimum, sample_at_limit(model.likelihood, move)), sample=model.likelihood)
    mode = _posterior_mode(model, rough, start if separation or optimum.boundaries else optimum.x)
    factor = Curvature.at(mode).covariance_factor
    normals = random_stream(seed, "probes of a sample").standard_normal((_PROBES // 2, factor.shape[1]))
    probes = mode.x + _PROBE_REACH * np.vstack([normals, -normals]) @ factor.T

    step_to_limit = guide.limit.step if separation and guide.limit else 0.0
    wanted = Wanted(
        optimum.x, move, optimum.x + step_to_limit, probes, exposures_of(sample.regression), WantedChecks.of(model)
    )
    whole, clusters = last_pass(passes, wanted)

    likelihood = model.likelihood
    if not separation and not optimum.boundaries:
        likelihood = raked(likelihood, sample.is_certain, whole.loglik)
    counted = _with_exact_totals(likelihood, sample, separation.rows if separation else None, whole)
    remaining = Anchored.at(whole.loglik, sample_at_limit(likelihood, move))
    anchored = replace(remaining, sample=likelihood)
    if not optimum.boundaries:  # the last pass is exact at the maximum itself
        optimum = replace(climb(remaining, optimum.x, model.bounded), path=optimum.path)

    is_trusted = _agrees(anchored, probes, whole)
    term = WholeTerm(anchored, quick_to_score(likelihood, Density(()), mode))
    if separation:
        separation = replace(separation, limit=replace(counted, terms=(WholeTerm(remaining, remaining.sample),)))

    model = replace(model, likelihood=counted, clusters=clusters_of(graph, None))
    model = replace(
        model,
        kind=_kind(model, whole, clusters),
        likelihood=replace(counted, terms=(term,)),
        derived=(*model.derived, *whole_effects(model, sample.regression, wanted, whole, _ways_to_limits(found))),
        start=mode.x,
        draw=None,
    )
    reached = optimum.x + step_to_limit if separation else None
    return _WholeModel(Maximum(model, model.likelihood, optimum, [], separation, reached), whole, is_trusted)


def _ways_to_limits(found: WholeOptimum) -> Array:
    separating = found.separation.space if found.separation else np.empty((len(found.move), 0))
    return np.column_stack([separating, *(boundary.direction for boundary in found.optimum.boundaries)])


def _agrees(anchored: Anchored, probes: Array, whole: Gathered) -> bool:
    """Return whether the anchored sample has the table's log-likelihood at the probes.

    The errors along different parameters add up in quadrature. Where a skewed likelihood has fallen further than a
    normal one would, the posterior has next to no mass, and a larger error does no harm.
    """
    size = probes.shape[1]
    falls = (whole.loglik.value - whole.at_probes) / (_PROBE_REACH**2 * size / 2)
    allowed = _TOLERANCE * np.sqrt(max(size / _FEW_PARAMETERS, 1)) * np.maximum(falls, 1)
    return bool((np.abs(anchored.totals(probes) - whole.at_probes) < allowed).all())


def _with_exact_totals(likelihood: Density, sample: Sample, separated: Array | None, whole: Gathered) -> Density:
    """Return the sample with its weights scaled to the table's counts: of any separated rows, and of the others."""
    weights, certain = likelihood.row_weights.copy(), whole.counts[None, "certain"]
    is_separated = np.zeros(len(weights), bool) if separated is None else separated
    for rows, total in ((is_separated, certain), (~is_separated, whole.counts[None, "repeats"] - certain)):
        scaled, fixed = rows & ~sample.is_certain, rows & sample.is_certain
        if scaled.any() and total > weights[fixed].sum():
            weights[scaled] *= (total - weights[fixed].sum()) / weights[scaled].sum()
    return likelihood.with_weights(weights)


def _kind(model: CompiledModel, whole: Gathered, clusters: ClusterScores | None) -> PartitionedKind:
    units = WholeUnits(
        model.likelihood.length,
        model.likelihood.weights,
        model.clusters,
        count_of_units=clusters.count.number if clusters else whole.counts[None, "repeats"],
        score_products=whole.score_products,
        sampled_scores=clusters.sampled if clusters else None,
    )
    observations = round(whole.counts[None, "observations"])
    return PartitionedKind(
        units=units, observation_count=observations, checks=whole.checks, clusters=clusters.count if clusters else None
    )
