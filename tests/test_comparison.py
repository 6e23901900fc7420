"""Which pairs are tested, against which distribution, and which models are ranked."""

import numpy as np
import pymc as pm
import pytest
from helpers import COUNTS, compared, logit, negative_binomial, normal, poisson, probit, regression
from pytest import approx
from scipy import stats

rng = np.random.default_rng(7)
X = rng.normal(size=(60, 3))
BINARY = (rng.random(60) < 0.4).astype(int)
REAL = X[:, 0] + rng.normal(size=60)
SPREAD = rng.negative_binomial(1, 0.2, 60)


def test_a_nested_pair_is_found_whatever_the_order_and_the_parametrisation():
    mixed = X[:, :2] @ [[1, 2], [3, -1]]
    (test,) = compared(lambda: regression(mixed, BINARY, logit), lambda: regression(X[:, :1], BINARY, logit)).lr_tests
    assert (test.null, test.alternative, test.df, test.boundary) == ("m1", "m0", 1, False)
    assert test.p == approx(stats.chi2.sf(test.statistic, 1))


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (lambda: regression(X[:, :1], REAL, normal), lambda: regression(X[:, 1:], REAL, normal)),
        (lambda: regression(X[:, :1], BINARY, logit), lambda: regression(X[:, :2], BINARY, probit)),
        (lambda: regression(X[:, :1], SPREAD, negative_binomial), lambda: regression(X, SPREAD, poisson)),
    ],
    ids=["other columns", "other link", "other family"],
)
def test_more_parameters_do_not_make_a_pair_nested(small, large):
    results = compared(small, large)
    assert results.lr_tests == ()
    assert "not nested" in results.not_compared[0].reason
    assert results.comparable == (("m0", "m1"),)


def test_a_null_on_a_boundary_halves_the_p_value():
    (test,) = compared(
        lambda: regression(X, SPREAD, poisson), lambda: regression(X, SPREAD, negative_binomial)
    ).lr_tests
    assert test.boundary
    assert test.p == approx(stats.chi2.sf(test.statistic, 1) / 2, rel=1e-9, abs=0)


def test_no_chi_squared_holds_when_a_parameter_loses_its_meaning():
    week = np.arange(12.0)
    y = [3, 2, 4, 3, 1, 8, 9, 7, 3, 2, 4, 3]

    def peak():
        bump = pm.Normal("height", 1) * pm.math.exp(-((week - pm.Normal("centre", 6, 3)) ** 2) / 4)
        poisson(pm.Normal("base") + bump, y)

    (test,) = compared(lambda: poisson(pm.Normal("base"), y), peak).lr_tests
    assert test.p is None
    assert "centre" in test.message


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (lambda: poisson(pm.Normal("b"), COUNTS[::-1]), "different observations"),
        (lambda: normal(pm.Normal("b"), COUNTS), "density"),
        (lambda: pm.Potential("l", pm.logp(pm.Poisson.dist(pm.HalfNormal("r")), COUNTS)), "Potential"),
    ],
)
def test_likelihoods_on_different_scales_are_neither_tested_nor_ranked(other, reason):
    results = compared(lambda: poisson(pm.Normal("b"), COUNTS), other)
    assert reason in results.not_compared[0].reason
    assert results.comparable == (("m0",), ("m1",))
    assert [model.rank for model in results.models] == [None, None]


def test_akaike_weights_follow_from_the_differences():
    results = compared(lambda: pm.Poisson("y", 0.86, observed=COUNTS), lambda: poisson(pm.Normal("b"), COUNTS))
    gap = 2 - 2 * (stats.poisson.logpmf(COUNTS, 0.5) - stats.poisson.logpmf(COUNTS, 0.86)).sum()
    rank = results.models[1].rank
    assert rank.delta_aic == approx(gap)
    assert rank.aic_weight == approx(1 / (1 + np.exp(gap / 2)))
