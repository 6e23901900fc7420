"""Profile intervals whose ends have a closed form, though the likelihood is far from quadratic."""

import numpy as np
import pymc as pm
import pytest
from helpers import Z, mle_of
from pytest import approx


def ratio_of_two_means(numerator, denominator):
    """Return the fitted ratio of two normal means, each observed once with an SD of 1."""

    def build():
        pm.Normal("y", pm.Normal("a"), 1, observed=[numerator])
        pm.Normal("w", pm.Normal("b", 1), 1, observed=[denominator])

    return mle_of(build, derive={"ratio": "a / b"}).derived["ratio"]


def fiellers_roots(a, b):
    """Return the ratios r at which the deviance, (a − rb)² / (1 + r²), is z²."""
    return np.sort(np.roots([b**2 - Z**2, -2 * a * b, a**2 - Z**2]))


@pytest.mark.parametrize("denominator", [2.2, 8.0])
def test_a_ratio_has_fiellers_interval(denominator):
    assert ratio_of_two_means(3.0, denominator).profile == approx(fiellers_roots(3.0, denominator), rel=1e-5)


def test_a_ratio_whose_denominator_may_be_zero_is_unbounded_on_one_side():
    low, high = ratio_of_two_means(4.0, 1.0).profile
    assert low == approx(fiellers_roots(4.0, 1.0)[1], rel=1e-5)
    assert high == np.inf


@pytest.mark.parametrize("quartic", [0.0, 30.0], ids=["quadratic", "quartic"])
def test_the_interval_goes_on_along_a_branch_that_is_lower_at_the_estimate(quartic):
    """Each of the spread's two modes gives the mean a curve of its own, and the wider curve sets the ends."""

    def build():
        mean = pm.Normal("mean")
        log_spread = pm.math.log(pm.LogNormal("spread", 0, 0.1))
        narrow = -(mean**2) / 2 - quartic * mean**4 - 20 * log_spread**2
        wide = -0.5 - mean**2 / 18 - 20 * (log_spread - 8) ** 2
        pm.Potential("loglik", pm.math.logaddexp(narrow, wide))

    end = 3 * np.sqrt(Z**2 - 1)
    assert mle_of(build, roles={"loglik": "likelihood"}).parameters["mean"].profile == approx((-end, end), rel=1e-5)
