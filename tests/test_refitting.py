"""The parts of `workbench.resampling` on their own, against closed forms and enumeration."""

from itertools import permutations, product

import numpy as np
import pymc as pm
import pytest
from helpers import model_of
from pytest import approx
from scipy import stats
from scipy.special import logit, softmax, xlogy

from workbench.common.arrays import random_stream
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.resampling.batch import Batch
from workbench.resampling.bootstrap import BootstrapJob, Ending
from workbench.resampling.canonical_order import canonical_order, column_space
from workbench.resampling.conditional_draws import EventsGivenTotal, endings_given_times, levels_given_totals
from workbench.resampling.experiments import Binary, MatchedSets
from workbench.resampling.null_distribution import Nested, bootstrap_p, subspace_of, without_predictors
from workbench.resampling.simulation import Refit, SimulationJob
from workbench.resampling.suprema import Subspace, dense_designs, rowwise_derivatives, suprema
from workbench.resampling.tasks import workers

ARM = np.repeat([0, 1], 12)
DIED = np.concatenate([np.arange(12) < 3, np.arange(12) < 8]).astype(int)
ESTIMATE = np.array([logit(3 / 12), logit(8 / 12) - logit(3 / 12)])
VARIANCES = 1 / 3 + 1 / 9, 1 / 8 + 1 / 4  # of each arm's log odds
FACTOR = np.linalg.cholesky([[VARIANCES[0], -VARIANCES[0]], [-VARIANCES[0], sum(VARIANCES)]])


@pytest.fixture(scope="module")
def trial():
    """A logit of two arms, whose maximum is at each arm's own proportion."""

    def build():
        pm.Bernoulli("died", logit_p=pm.Normal("intercept") + pm.Normal("effect") * ARM, observed=DIED)

    return ModelGraph(Declaration("trial", model_of(build))).compiled


def highest_loglik(events, sizes):
    risks = events / sizes
    return np.sum(xlogy(events, risks) + xlogy(sizes - events, 1 - risks), axis=-1)


def shares_of(cases, draws):
    return np.array([(draws == case).all(axis=1).mean() for case in cases])


def test_a_batch_finds_each_maximum_and_gives_up_under_separation(trial):
    weights = np.array([np.ones(24), 1.0 + DIED, 1.0 - DIED * (ARM == 0)])
    fits = Batch.of(trial).maximise(ESTIMATE, FACTOR, weights=weights)
    assert fits.converged.tolist() == [True, True, False]
    assert fits.x[1] == approx(ESTIMATE + np.array([np.log(2), 0]), abs=1e-6)
    assert fits.value[1] == approx(highest_loglik(np.array([6, 16]), np.array([15, 20])))
    assert fits.information[0] == approx(np.eye(2), abs=1e-8)


def test_a_supremum_is_reached_under_separation_too(trial):
    (term,) = trial.likelihood.row_terms
    derivatives = rowwise_derivatives(
        term, Subspace(np.zeros(2), np.eye(2)), outcomes=np.array([DIED, DIED * ARM, ARM])
    )
    fits = suprema(derivatives, 2, np.full(3, np.inf), is_concave=True)
    assert fits.is_reached.all()
    assert fits.value == approx(highest_loglik(np.array([[3, 8], [0, 8], [0, 12]]), 12), abs=1e-5)


@pytest.mark.parametrize("factor", [FACTOR, None], ids=["batch", "search"])
def test_the_bootstrap_scores_each_refit_on_its_resample_and_on_the_original(trial, factor):
    job = BootstrapJob(trial, ESTIMATE, factor, rank=2, seed=1)
    results = job(range(40))
    assert set(results[:, 0]) == {Ending.FITTED, Ending.SEPARATED}
    for replicate, (ending, *values) in enumerate(results):
        weights = trial.units.bootstrap_weights(random_stream(1, "bootstrap", replicate))
        risks = (np.bincount(ARM, weights * DIED) / np.bincount(ARM, weights))[ARM]
        assert (ending == Ending.SEPARATED) == np.isin(risks, [0, 1]).any()
        for scores, counts in zip(np.reshape(values, (2, -1)), (weights, None), strict=True):
            by_name = dict(zip(job.scores, scores, strict=True))
            assert by_name["brier"] == approx(np.average((risks - DIED) ** 2, weights=counts), abs=1e-5)
            if ending == Ending.FITTED:
                logliks = stats.bernoulli.logpmf(DIED, risks)
                assert by_name["log_score"] == approx(np.average(logliks, weights=counts), abs=1e-5)


@pytest.mark.parametrize("factor", [FACTOR, None], ids=["batch", "search"])
def test_a_simulation_says_which_intervals_cover(trial, factor):
    """The intercept is the first arm's log odds, so both its intervals depend on that arm's events alone."""
    refit = Refit(trial, ESTIMATE, factor, scatter=False)
    z = 1.0  # so that both answers are common
    loglik, wald, profile = SimulationJob(refit, ESTIMATE, [(0, 0)], [], z, profile=True, seed=1)(range(25)).T
    events = np.array(
        [np.bincount(ARM, trial.simulate(ESTIMATE, random_stream(1, "simulation", i))[0]) for i in range(25)]
    )
    assert loglik == approx(highest_loglik(events, 12), abs=1e-5)
    first = events[:, 0]
    drop = highest_loglik(events[:, :1], 12) - first * np.log(1 / 4) - (12 - first) * np.log(3 / 4)
    assert profile.tolist() == (drop <= z**2 / 2).tolist() and 0 < profile.mean() < 1
    covers = [0 < y < 12 and (logit(y / 12) - ESTIMATE[0]) ** 2 <= z**2 * (1 / y + 1 / (12 - y)) for y in first]
    assert wald.tolist() == covers


def test_events_given_their_total_have_the_conditional_distribution():
    log_odds, sizes = np.array([-1.0, 0.3, 1.2]), np.array([3, 1, 2])
    cases = np.array([case for case in product(*(range(size + 1) for size in sizes)) if sum(case) == 3])
    chances = softmax(stats.binom.logpmf(cases, sizes, 1 / (1 + np.exp(-log_odds))).sum(axis=1))
    draws = EventsGivenTotal(log_odds, sizes, 3).draw(20_000, np.random.default_rng(0))
    assert shares_of(cases, draws) == approx(chances, abs=0.012)


def test_levels_given_their_totals_have_the_conditional_distribution():
    rng, observed = np.random.default_rng(0), np.array([0, 1, 1, 2])
    log_chances = rng.normal(size=(4, 3))
    cases = np.array(sorted(set(permutations(observed))))
    chances = softmax(log_chances[np.arange(4), cases].sum(axis=1))
    assert shares_of(cases, levels_given_totals(log_chances, observed, 20_000, rng)) == approx(chances, abs=0.012)


def test_the_order_of_events_has_the_partial_likelihood_as_its_distribution():
    hazards = np.array([1.0, 2.0, 5.0])
    draws = endings_given_times(
        FollowUp(np.array([1.0, 2.0, 3.0]), np.ones(3, bool)), np.log(hazards), 20_000, np.random.default_rng(0)
    )
    orders = list(permutations(range(3)))
    chances = [hazards[a] / hazards.sum() * hazards[b] / (hazards[b] + hazards[c]) for a, b, c in orders]
    assert shares_of(np.argsort(orders), draws) == approx(chances, abs=0.012)


def without_last_coefficient(designs):
    size = designs[0].shape[1]
    null = subspace_of(designs, np.eye(size)[-1:], np.zeros(size))
    return Nested(without_predictors(designs, null), null, subspace_of(designs, np.empty((0, size)), np.zeros(size)))


def test_the_simulated_p_of_a_two_by_two_table_is_the_exact_conditional_one(trial):
    cells = trial.likelihood.row_terms[0].take(np.array([0, 12]))
    experiment = Binary(cells, np.ones(2, int), np.array([12, 12]), np.array([3, 8]), keeps_total=True, is_concave=True)
    models = without_last_coefficient(dense_designs(cells, 2))
    in_first = np.arange(12)
    statistics = 2 * (highest_loglik(np.c_[in_first, 11 - in_first], 12) - highest_loglik(np.array([11]), 24))
    exact = stats.hypergeom.pmf(in_first, 24, 11, 12)[statistics > statistics[3] - 1e-9].sum()
    simulated = bootstrap_p(experiment, models, statistics[3], 0.95, seed=1)
    assert simulated.p == approx(exact, abs=3 * simulated.error)
    assert bootstrap_p(experiment, models, statistics[3] + 1, 0.95, seed=1) is None  # not these data's statistic


def test_the_simulated_p_of_matched_pairs_is_the_sign_test():
    exposure = np.tile([[0.5], [-0.5]], (10, 1))
    is_case = np.array([[True, False]] * 8 + [[False, True]] * 2).ravel()
    experiment = MatchedSets(exposure, np.zeros(20), np.repeat(np.arange(10), 2), is_case)
    statistic = 2 * (highest_loglik(np.array([8]), 10) - 10 * np.log(0.5))
    simulated = bootstrap_p(experiment, without_last_coefficient([exposure]), statistic, 0.95, seed=1)
    assert simulated.p == approx(stats.binomtest(8, 10).pvalue, abs=3 * simulated.error)


def test_the_canonical_order_ignores_the_order_of_rows_and_the_coding_of_columns():
    rng = np.random.default_rng(0)
    design, outcome, shuffle = np.c_[np.ones(15), rng.normal(size=15)], rng.integers(2, size=15), rng.permutation(15)
    order = canonical_order([outcome], [column_space([design], np.eye(2))])
    recoded = design[shuffle] @ np.array([[1.0, 40.0], [0.0, -7.0]])
    assert shuffle[canonical_order([outcome[shuffle]], [column_space([recoded], np.eye(2))])].tolist() == order.tolist()


class Squares:
    batch_size = 4
    is_all_numpy = True

    def __call__(self, replicates):
        return np.array(replicates)[:, None] ** 2


@pytest.mark.parametrize("jobs", [1, None])
def test_workers_return_every_replicate_once_and_in_order(jobs):
    finished = []
    with workers(jobs, None) as team:
        assert team.run(Squares(), 10, finished.append).ravel().tolist() == [i**2 for i in range(10)]
    assert sum(finished) == 10
