"""A guard at a removable singularity does not make the null a boundary."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import compared
from pytest import approx
from scipy import optimize, stats

rng = np.random.default_rng(5)
EXCESSES = stats.genpareto.rvs(0.2, scale=2, size=80, random_state=rng)
X = rng.uniform(0.5, 4, 40)
Y = 1 + (X**0.5 - 1) / 0.5 + rng.normal(0, 0.3, 40)

GUARDS = {
    "isclose": lambda xi, at, away: pt.switch(pt.isclose(xi, 0), at, away),
    "abs": lambda xi, at, away: pt.switch(abs(xi) < 1e-8, at, away),
    "wide": lambda xi, at, away: pt.switch(abs(xi) > 5e-3, away, at),
    "eq": lambda xi, at, away: pt.switch(pt.eq(xi, 0), at, away),
}


def exponential():
    pm.Exponential("y", scale=pm.HalfNormal("scale", 5), observed=EXCESSES)


def pareto(guard, shape):
    def logp(value, scale, xi):
        away = -(1 + 1 / xi) * pt.log1p(xi * value / scale)
        return pt.switch(1 + xi * value / scale > 0, guard(xi, -value / scale, away) - pt.log(scale), -np.inf)

    return lambda: pm.CustomDist("y", pm.HalfNormal("scale", 5), shape(), logp=logp, observed=EXCESSES)


def pareto_statistic():
    free = stats.genpareto(*stats.genpareto.fit(EXCESSES, floc=0)).logpdf(EXCESSES).sum()
    return 2 * (free - stats.expon.logpdf(EXCESSES, scale=EXCESSES.mean()).sum())


def check(test, statistic, boundary=False):
    assert (test.statistic, test.boundary) == (approx(statistic, abs=1e-5), boundary)
    assert test.p == approx(stats.chi2.sf(statistic, 1) / (1 + boundary), rel=1e-4)


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("shape", [lambda: pm.Normal("xi", 0, 0.3), lambda: pm.Uniform("xi", -0.5, 1)])
def test_a_shape_of_zero_is_interior(guard, shape):
    check(*compared(exponential, pareto(GUARDS[guard], shape), profile=False).lr_tests, pareto_statistic())


@pytest.mark.parametrize("shape", [lambda: pm.HalfNormal("xi", 0.3), lambda: pm.Normal("root", 0.3, 0.3) ** 2])
def test_unless_the_shape_cannot_be_negative(shape):
    check(*compared(exponential, pareto(GUARDS["isclose"], shape), profile=False).lr_tests, pareto_statistic(), True)


@pytest.mark.parametrize("guard", GUARDS)
def test_a_box_cox_power_of_zero_is_interior(guard):
    def line(x):
        pm.Normal("y", pm.Normal("a") + pm.Normal("b", 1) * x, pm.HalfNormal("s"), observed=Y)

    def box_cox():
        p = pm.Normal("power")
        line(GUARDS[guard](p, np.log(X), (X**p - 1) / p))

    def squares(p):
        return np.polyfit(stats.boxcox(X, p), Y, 1, full=True)[1][0]

    statistic = len(Y) * np.log(squares(0) / optimize.minimize_scalar(squares, (0.1, 1)).fun)
    check(*compared(lambda: line(np.log(X)), box_cox, profile=False).lr_tests, statistic)
