"""--validate and --simulate: set up the refits, and turn their results into records."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.confidence import critical_z
from workbench.common.progress import Progress
from workbench.diagnostics.fit.proportionality import ranking_of
from workbench.diagnostics.integrals import is_mixed
from workbench.fitting.fit import Fit
from workbench.graph.reading.rereading import fed_by_outcomes
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.estimates import State
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.integration import BY_LAPLACE
from workbench.likelihood.likelihood_kinds import LikelihoodKind
from workbench.options import Options
from workbench.resampling.bootstrap import BootstrapJob, Ending
from workbench.resampling.simulation import Refit, SimulationJob
from workbench.results.records import run_results
from workbench.results.records.base import extended, updated
from workbench.results.reporting_rule import with_reported_test

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers

_MOST_LOST = 0.2  # the share of resamples that a score may lack
_FEWEST_GROUPS = 5
_MOST_REPEATED_ROWS = 5_000_000
_FINITE_UNDER_SEPARATION = ("auc", "brier", "concordance")


def with_refits(
    models: dict[str, run_results.ModelResult],
    lr_tests: list[run_results.LrTest],
    fits: list[Fit],
    options: Options,
    workers: "Workers",
    progress: Progress,
) -> tuple[dict[str, run_results.ModelResult], list[run_results.LrTest]]:
    models, tests, by_name = dict(models), {(t.null, t.alternative): t for t in lr_tests}, {f.name: f for f in fits}
    for fit in fits:
        if options.validate and (maximum := fit.mle.maximum):
            validation = fit.faults.attempt(
                "the bootstrap", partial(validate, fit, maximum, options, workers, progress)
            )
            models[fit.name] = extended(models[fit.name], validation=validation)
        if options.simulate and (maximum := fit.mle.maximum):
            own = [(test, by_name[test.alternative]) for test in lr_tests if test.null == fit.name]
            work = partial(simulate, fit, maximum, own, options, workers, progress)
            simulation, simulated = fit.faults.attempt("the simulation", work) or (None, [])
            models[fit.name] = extended(models[fit.name], simulation=simulation)
            tests |= {(test.null, test.alternative): test for test in simulated}
    return models, list(tests.values())


def validate(
    fit: Fit, maximum: Maximum, options: Options, workers: "Workers", progress: Progress
) -> run_results.Validation:
    model, count = fit.model, options.validate or 0
    if not model.has_rows:
        return run_results.Validation(resamples=0, message="The likelihood has no separate rows to resample.")
    bare = replace(
        model, derived=(), effects=(), draw=None, chained_terms=None
    )  # without its graphs, a regression spares the workers PyMC
    job = BootstrapJob(
        bare,
        maximum.interior,
        maximum.covariance_factor if maximum.is_regular else None,
        maximum.rank,
        options.seed,
        ranking_of(fit),
    )
    if job.units is not None and job.units < _FEWEST_GROUPS:
        ties = "The clusters" if model.clusters else "The random effects"
        message = f"{ties} tie the rows into fewer than {_FEWEST_GROUPS} independent groups, too few to resample."
        return run_results.Validation(resamples=0, message=message)
    with progress.stage(f"{model.name}: {count:,} bootstrap refits", count) as advance:
        found = workers.run(job, count, advance)
    endings, (on_resample, on_original) = found[:, 0], np.split(found[:, 1:], 2, axis=1)
    apparent = dict(zip(job.scores, job.scored(maximum.limit_point[None], job.original_weights[None])[0], strict=False))
    corrected, errors, withheld = dict[str, Any](), {}, []
    for name, optimism in zip(job.scores, (on_resample - on_original).T, strict=True):
        usable = np.isfinite(optimism) & (
            endings <= (Ending.SEPARATED if name in _FINITE_UNDER_SEPARATION else Ending.FITTED)
        )
        enough = usable.mean() >= 1 - _MOST_LOST
        corrected[name] = apparent[name] - optimism[usable].mean() if enough else None
        errors[name] = optimism[usable].std() / np.sqrt(usable.sum() - 1) if enough else None
        withheld += [name] * (not enough and bool(np.isfinite(apparent[name])))
    record = run_results.Validation(
        resamples=count,
        separated=int((endings == Ending.SEPARATED).sum()),
        failed=int((endings == Ending.FAILED).sum()),
        apparent=apparent,
        errors=errors,
        **corrected,
    )
    message = f"A corrected score is withheld where over {_MOST_LOST:.0%} of the resamples gave it no finite value."
    return extended(record, message=message if withheld else None, groups=job.units)


def _refit(
    fit: Fit, maximum: Maximum, is_true: bool, irregular: bool, criterion: LikelihoodKind | None = None
) -> Refit:
    model = replace(fit.with_rows_repeated().compiled, criterion=criterion or fit.model.criterion)
    to_own = np.linalg.solve(model.basis, fit.model.basis)
    by_newton = maximum.is_regular and not irregular and model.criterion.sums_rows and has_one_maximum(model)
    start = maximum.x if is_true and by_newton else maximum.interior
    return Refit(
        model,
        to_own @ start,
        to_own @ maximum.covariance_factor if by_newton else None,
        irregular or bool(maximum.lower_maxima),
    )


def simulate(
    fit: Fit,
    maximum: Maximum,
    tests: list[tuple[run_results.LrTest, Fit]],
    options: Options,
    workers: "Workers",
    progress: Progress,
) -> tuple[run_results.Simulation, list[run_results.LrTest]]:
    """Data are drawn from this model's fit, for its own intervals and for each test of which it is the null."""
    count = options.simulate or 0
    if reason := _obstacle(fit, maximum):
        return run_results.Simulation(data_sets=0, coverage={}, message=reason), []
    true = _refit(fit, maximum, True, False)
    others = [(test, other, other.mle.maximum) for test, other in tests if other.mle.maximum]
    mixed = [is_mixed(maximum, larger) for _, _, larger in others]
    alternatives = [
        _refit(other, larger, False, test.p is None, BY_LAPLACE if is_rough else None)
        for (test, other, larger), is_rough in zip(others, mixed, strict=True)
    ]
    # Such a test had both its models fitted by Laplace's method, so the null is fitted that way too, last.
    alternatives += [_refit(fit, maximum, False, False, BY_LAPLACE)] if any(mixed) else []
    estimates = [e for e in fit.mle.estimates if e.state in (State.REGULAR, State.EDGE)]
    covered = [(fit.model.parameters.index(e.variable), e.index) for e in estimates]
    truth = np.linalg.solve(true.model.basis, fit.model.basis @ maximum.limit_point)
    job = SimulationJob(true, truth, covered, alternatives, critical_z(options.level), options.profile, options.seed)
    with progress.stage(f"{fit.name}: {count:,} simulated data sets", count) as advance:
        found = workers.run(job, count, advance)
    logliks, hits = np.hsplit(found, [1 + len(alternatives)])
    wald, profile = np.split(hits.mean(axis=0), 2)

    wald = wald * [e.state is State.REGULAR for e in estimates]  # it reaches the edge of a range only by rounding

    def error(share: Array | float) -> float:
        return float(np.sqrt(share * (1 - share) / count))

    coverage = {
        estimate.label: extended(
            run_results.Coverage(wald=w, wald_error=error(w)),
            profile=float(p) if options.profile else None,
            profile_error=error(p) if options.profile else None,
        )
        for estimate, w, p in zip(estimates, wald, profile, strict=True)
    }
    simulated = []
    for position, ((test, alternative), is_rough) in enumerate(zip(tests, mixed, strict=True), 1):
        statistics = np.maximum(2 * (logliks[:, position] - logliks[:, -1 if is_rough else 0]), 0.0)
        # The observed data count as one more data set, a tie as at least as large, and so does a fit that failed.
        p = float(1 + (~(statistics < test.statistic - ZERO_STATISTIC * (1 + test.statistic))).sum()) / (1 + count)
        failed = int(np.isnan(statistics).sum())
        with_simulation = updated(test, p_simulated=p, p_simulated_error=error(p), failed_simulations=failed)
        simulated.append(with_reported_test(with_simulation, alternative.mle.record.sandwich))
    return run_results.Simulation(
        data_sets=count, failed=int(np.isnan(logliks[:, 0]).sum()), coverage=coverage
    ), simulated


def _obstacle(fit: Fit, maximum: Maximum) -> str | None:
    model = fit.model
    if model.likelihood.partial:
        other = "a parametric family" if fit.regression and fit.regression.follow_up else "a random effect for the sets"
        return f"A {model.criterion.name} leaves the baseline out, so no data can be drawn from it. Try {other}."
    if len(model.likelihood.terms) > len(model.outcomes):
        return "A Potential is part of the likelihood, and data cannot be drawn from one."
    if fed_by_outcomes(fit.graph.parts.latents, fit.graph.model):
        return "The distribution of a latent variable depends on an outcome, and a refit would keep the old one there."
    if any(outcome.family == "censored" and not outcome.has_common_limits for outcome in model.outcomes):
        return "Each row has its own censoring time, and those of the events are unknown, so like data cannot be drawn."
    if model.likelihood.weights is not None and model.likelihood.weights.sum() > _MOST_REPEATED_ROWS:
        return f"The weights stand for over {_MOST_REPEATED_ROWS:,} rows, which is the limit for drawing data."
    try:
        model.simulate(maximum.limit_point, random_stream(0, "trial"))
    except (NotImplementedError, ValueError):
        return "Its distribution has no way to draw data. Give the CustomDist a random= or dist= function."
    return None
