"""The checks that refit a model many times. `resampling` does the refits; this sets them up and records the results.

--validate is in `performance.optimism`. --simulate, the parametric bootstrap, is here: data are drawn from a model's
fit, to find how often its intervals cover the values that they were drawn from, and to give a p-value to each test of
which it is the null. See Davison and Hinkley (1997), "Bootstrap methods and their application".
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.common.progress import Progress
from workbench.common.words import listing
from workbench.diagnostics.integrals import have_different_integrals
from workbench.diagnostics.performance.optimism import corrected_scores
from workbench.fitting.drawing import why_no_data_can_be_drawn
from workbench.fitting.fit import Fit
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.places.beam import BeamSearch
from workbench.likelihood.integration import BY_LAPLACE
from workbench.likelihood.likelihood_kinds import LikelihoodKind
from workbench.options import Options
from workbench.resampling.simulation import Refit, SimulationJob
from workbench.results.records.base import extended, updated
from workbench.results.records.check_results import Coverage, Simulation
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import LrTest
from workbench.results.reporting_rule import with_reported_test

if TYPE_CHECKING:
    from workbench.resampling.tasks import Workers


class _Alternative(NamedTuple):
    """A larger model that is tested against the one from which data are drawn."""

    test: LrTest
    fit: Fit
    maximum: Maximum
    is_by_laplace: bool  # whether the test had both its models refitted by Laplace's method


def with_refits(
    models: dict[str, ModelResult],
    lr_tests: list[LrTest],
    fits: list[Fit],
    options: Options,
    workers: "Workers",
    progress: Progress,
) -> tuple[dict[str, ModelResult], list[LrTest]]:
    """Return the models' records and the tests, with whatever --validate and --simulate add to them."""
    models = dict(models)
    tests = {(test.null, test.alternative): test for test in lr_tests}
    for fit in fits:
        maximum = fit.mle.maximum
        if maximum is None:
            continue
        if options.validate:
            bootstrap = partial(corrected_scores, fit, maximum, options, workers, progress)
            models[fit.name] = extended(models[fit.name], validation=fit.faults.attempt("the bootstrap", bootstrap))
        if options.simulate:
            alternatives = _alternatives_to(fit.name, maximum, lr_tests, fits)
            work = partial(_simulate, fit, maximum, alternatives, options, workers, progress)
            simulation, simulated_tests = fit.faults.attempt("the simulation", work) or (None, [])
            models[fit.name] = extended(models[fit.name], simulation=simulation)
            tests |= {(test.null, test.alternative): test for test in simulated_tests}
    return models, list(tests.values())


def _alternatives_to(name: str, maximum: Maximum, lr_tests: list[LrTest], fits: list[Fit]) -> list[_Alternative]:
    by_name = {fit.name: fit for fit in fits}
    alternatives = []
    for test in lr_tests:
        if test.null == name:
            fit = by_name[test.alternative]
            larger = fit.mle.maximum
            assert larger  # or there would be no test
            alternatives.append(_Alternative(test, fit, larger, have_different_integrals(maximum, larger)))
    return alternatives


def _simulate(
    fit: Fit,
    maximum: Maximum,
    alternatives: list[_Alternative],
    options: Options,
    workers: "Workers",
    progress: Progress,
) -> tuple[Simulation, list[LrTest]]:
    """Draw data from this fit, and return its intervals' coverage and the tests with their simulated p-values."""
    count = options.simulate or 0
    if reason := why_no_data_can_be_drawn(fit.graph, maximum):
        return Simulation(data_sets=0, coverage={}, message=reason), []
    true = _refit(fit, maximum, is_true=True)
    others = [
        _refit(
            other.fit,
            other.maximum,
            is_irregular=other.test.p is None,
            kind=BY_LAPLACE if other.is_by_laplace else None,
        )
        for other in alternatives
    ]
    if any(other.is_by_laplace for other in alternatives):  # the null is then fitted that way too, last
        others.append(_refit(fit, maximum, kind=BY_LAPLACE))
    estimates = [estimate for estimate in fit.mle.estimates if estimate.state in (State.REGULAR, State.BOUNDARY)]
    if fit.mle.over_places:
        estimates = []
    covered = [(maximum.model.parameters.index(estimate.variable), estimate.index) for estimate in estimates]
    truth = np.linalg.solve(true.model.basis, fit.model.basis @ maximum.limit_point)
    job = SimulationJob(true, truth, covered, others, critical_z(options.level), options.profile, options.seed)
    with progress.stage(f"{fit.name}: {count:,} simulated data sets", count) as advance:
        replicates = workers.run(job, count, advance)

    logliks, hits = np.hsplit(replicates, [1 + len(others)])
    tests = []
    for position, alternative in enumerate(alternatives, 1):
        of_null = logliks[:, -1] if alternative.is_by_laplace else logliks[:, 0]
        tests.append(_with_simulated_p(alternative, np.maximum(2 * (logliks[:, position] - of_null), 0.0)))
    failed = int(np.isnan(logliks[:, 0]).sum())
    simulation = Simulation(data_sets=count, failed=failed, coverage=_coverage(estimates, hits, options.profile))
    if profile := fit.mle.over_places:
        labels = listing(axis.label for axis in profile.places.axes)
        message = f"--simulate gives no coverage here, since each data set would need its own simulation for {labels}."
        simulation = extended(simulation, message=message)
    return simulation, tests


def _refit(
    fit: Fit, maximum: Maximum, is_true: bool = False, is_irregular: bool = False, kind: LikelihoodKind | None = None
) -> Refit:
    """Return how a model is fitted to each data set.

    `is_true` says that the data are drawn from it, and `is_irregular` that a parameter has no meaning under the null.
    """
    model = replace(fit.with_rows_repeated().compiled, kind=kind or fit.model.kind)
    to_repeated = np.linalg.solve(model.basis, fit.model.basis)
    if profile := fit.mle.over_places:
        return Refit(model, to_repeated @ maximum.interior, None, False, BeamSearch.like(profile))
    is_irregular = is_irregular or bool(maximum.held.size)
    by_newton = maximum.is_regular and not is_irregular and model.kind.sums_rows and has_one_maximum(model)
    start = maximum.x if is_true and by_newton else maximum.interior
    return Refit(
        model,
        to_repeated @ start,
        to_repeated @ maximum.covariance_factor if by_newton else None,
        is_irregular or bool(maximum.lower_maxima),
    )


def _coverage(estimates: list[PointEstimate], hits: Array, has_profiles: bool) -> dict[str, Coverage]:
    """Return each estimate's coverage. `hits` has a row for each data set: the Wald intervals', then the profiles'."""
    count = len(hits)
    by_wald, by_profile = np.split(hits.mean(axis=0), 2)
    # A Wald interval reaches the boundary of a range only by rounding.
    by_wald = by_wald * np.array([estimate.state is State.REGULAR for estimate in estimates], float)
    coverage = {}
    for estimate, wald, profile in zip(estimates, by_wald, by_profile, strict=True):
        record = Coverage(wald=wald, wald_error=_monte_carlo_error(wald, count))
        if has_profiles:
            record = updated(record, profile=float(profile), profile_error=_monte_carlo_error(profile, count))
        coverage[estimate.label] = record
    return coverage


def _with_simulated_p(alternative: _Alternative, statistics: Array) -> LrTest:
    """Return the test with the share of data sets whose statistic is at least the observed one.

    The observed data count as one more data set. A tie counts as at least as large, and so does a fit that failed.
    """
    test, count = alternative.test, len(statistics)
    is_smaller = statistics < test.statistic - ZERO_STATISTIC * (1 + test.statistic)
    p = float(1 + (~is_smaller).sum()) / (1 + count)
    test = updated(
        test,
        p_simulated=p,
        p_simulated_error=_monte_carlo_error(p, count),
        failed_simulations=int(np.isnan(statistics).sum()),
    )
    return with_reported_test(test, alternative.fit.mle.record.sandwich)


def _monte_carlo_error(share: float, count: int) -> float:
    return float(np.sqrt(share * (1 - share) / count))
