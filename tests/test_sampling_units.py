"""The sampling units and the kinds of likelihood, against the table in which each row is repeated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import model_of
from pytest import approx
from scipy import stats

from workbench.data import as_table
from workbench.formula.plan import Request, plan
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.sampling_units import Clusters, SamplingUnits

WEIGHTS = np.array([2.0, 0.0, 1.0, 3.0, 1.0, 4.0])
REPEATED = np.array([0, 0, 2, 3, 3, 3, 4, 5, 5, 5, 5])
VALUES = np.array([0.5, 9.0, -1.0, 2.0, 0.0, 1.5])
WARDS = Clusters("ward", np.array([0, 0, 1, 1, 2, 2]))
UNITS = SamplingUnits(6, WEIGHTS)


def compiled(build, **roles):
    return ModelGraph(Declaration("m", model_of(build), roles)).compiled


@pytest.fixture(scope="module")
def normal_mean():
    """With a standard deviation of 1, each observation's score at a mean of 0 is its value."""
    return compiled(lambda: pm.Normal("y", pm.Normal("mu"), 1, observed=VALUES)).with_weights(WEIGHTS)


def test_counts_and_summaries_are_those_of_the_repeated_table():
    long = VALUES[REPEATED]
    assert UNITS.row_of_observation.tolist() == REPEATED.tolist()
    assert UNITS.repeat(np.array([VALUES, -VALUES])).tolist() == [long.tolist(), (-long).tolist()]
    assert UNITS.sample_size == UNITS.independent_count == 11
    assert UNITS.count(np.arange(6)) == REPEATED.sum()
    assert UNITS.counts_by(WARDS.codes).tolist() == [2, 4, 5]
    assert (UNITS.total(VALUES), UNITS.mean(VALUES)) == approx((long.sum(), long.mean()))
    assert UNITS.standard_error_of_total(VALUES) == approx(np.sqrt(11) * long.std())


def test_no_weights_are_weights_of_one():
    plain = SamplingUnits(6)
    assert plain.has_same_weights(SamplingUnits(6, np.ones(6))) and not plain.has_same_weights(UNITS)
    assert (plain.is_weighted, plain.sample_size, plain.row_of_observation.tolist()) == (False, 6, list(range(6)))


def test_leaving_out_takes_a_whole_row_or_one_of_its_repeats():
    assert UNITS.weights_without_rows(np.array([3])).tolist() == [2, 0, 1, 0, 1, 4]
    assert UNITS.weights_without_observation(3).tolist() == [2, 0, 1, 2, 1, 4]
    assert UNITS.counts.tolist() == [2, 0, 1, 3, 1, 4]


def test_a_sample_of_observations_takes_none_twice():
    rng = np.random.default_rng(0)
    assert UNITS.sample_observations(100, rng).tolist() == REPEATED.tolist()
    rows = UNITS.sample_observations(9, rng)
    assert len(rows) == 9 and (np.bincount(rows, minlength=6) <= WEIGHTS).all()


@pytest.mark.parametrize("units", [UNITS, SamplingUnits(6)], ids=["weighted", "plain"])
def test_a_resample_of_observations_is_multinomial(units):
    rng = np.random.default_rng(0)
    resamples = np.array([units.bootstrap_weights(rng) for _ in range(4000)])
    assert (resamples.sum(axis=1) == units.sample_size).all()
    assert resamples.mean(axis=0) == approx(units.counts, abs=0.1)
    assert resamples.var(axis=0) == approx(units.counts * (1 - units.counts / units.sample_size), rel=0.1)


def test_a_resample_of_clusters_keeps_each_one_whole():
    units, rng = replace(UNITS, clusters=WARDS), np.random.default_rng(0)
    for _ in range(20):
        weights = units.bootstrap_weights(rng)
        times_drawn = weights[[0, 2, 4]] / WEIGHTS[[0, 2, 4]]
        assert times_drawn.sum() == 3 and (weights == times_drawn[WARDS.codes] * WEIGHTS).all()


def test_a_repeated_row_is_not_independent_of_itself_in_a_cluster():
    each_alone = Clusters("id", np.arange(6))
    assert UNITS.has_independent_observations and SamplingUnits(6, None, each_alone).has_independent_observations
    assert not SamplingUnits(6, WEIGHTS, each_alone).has_independent_observations


def test_groups_keep_the_clusters_of_their_rows():
    groups = np.array([2, 2, 0, -1, 1, 1])
    assert replace(UNITS, clusters=WARDS).grouped(groups, 3).clusters.codes.tolist() == [1, 2, 0]
    assert UNITS.grouped(groups, 3).degrees_of_freedom == 2


def meat_at_zero(model):
    x, directions = np.zeros(1), np.eye(1)
    return model.scored_units.meat(model.likelihood, x, directions, model.unit_scores(x, directions)).item()


def test_a_frequency_enters_the_meat_once_and_a_cluster_sums_its_scores_first(normal_mean):
    assert meat_at_zero(normal_mean) == approx((VALUES[REPEATED] ** 2).sum())
    clustered = replace(normal_mean, clusters=WARDS)
    assert meat_at_zero(clustered) == approx(3 / 2 * (1.0**2 + 5.0**2 + 6.0**2))
    assert (normal_mean.units.degrees_of_freedom, clustered.units.degrees_of_freedom) == (np.inf, 2)
    assert normal_mean.cluster_count is None and clustered.cluster_count == (3, (2 + 4 + 5) ** 2 / (4 + 16 + 25))


def test_independent_scores_are_those_of_single_observations(normal_mean):
    (block,) = normal_mean.units.independent_scores(normal_mean.unit_scores(np.zeros(1), np.eye(1)), 1)
    assert block.slopes[0] == approx(np.where(WEIGHTS > 0, VALUES, 0))
    assert block.copies.tolist() == WEIGHTS.tolist()


def test_a_marginal_likelihood_scores_and_resamples_whole_groups():
    """The two rows of a ward have variance 2 and covariance 1, so its score at a mean of 0 is their sum over 3."""

    def build():
        effects = pm.Normal("u", shape=3)
        pm.Normal("y", pm.Normal("mu") + effects[WARDS.codes], 1, observed=VALUES)

    model, x = compiled(build, u="latent", mu="parameter"), np.zeros(1)
    wards = VALUES.reshape(3, 2)
    (block,) = model.unit_scores(x, np.eye(1))
    assert block.slopes[0] == approx(wards.sum(axis=1) / 3)
    assert block.curvatures[0] == approx(np.full(3, 2 / 3), rel=1e-5)
    assert model.kind.resampled_units(model).independent_count == 3

    resample = np.array([[2.0, 0.0, 1.0]])
    logliks = stats.multivariate_normal(cov=np.eye(2) + 1).logpdf(wards)
    assert model.kind.resampled_logliks(model, x[None], [resample])[0] == approx(resample @ logliks)
    assert model.kind.resampled_row_weights(model, resample).tolist() == [[2, 2, 0, 0, 1, 1]]
    assert model.kind.at_population(model, np.array([[0.7]]))[0] == approx([0.7, 0, 0, 0])


def test_a_row_that_a_cox_model_leaves_out_leaves_its_risk_sets_too():
    table = pd.DataFrame({"time": [1.5, 2.5, 3.5, 4.5, 5.5, 6.5], "died": [1, 1, 0, 1, 1, 0], "x": VALUES})
    (declaration,) = plan(as_table(table), Request(["Surv(time, died) ~ x"], ["cox"])).declarations
    model = ModelGraph(declaration).compiled
    assert model.kind.is_conditional and not model.kind.can_simulate
    # At a coefficient of 0, each event has the chance 1/(number at risk).
    assert model.objective().evaluate(np.zeros(1), 0).value == approx(-np.log(6 * 5 * 3 * 2))
    assert model.without_rows(np.array([2])).objective().evaluate(np.zeros(1), 0).value == approx(
        -np.log(5 * 4 * 3 * 2)
    )
