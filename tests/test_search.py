"""Likelihoods with many maxima, broken profiles, and fits at the limit of a double's digits."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.formula.api as smf
from helpers import Z, estimates, highest, mle_of, normal, profile_end
from pytest import approx
from scipy import stats

import workbench as wb


def gaussian_loglik(residuals):
    return -len(residuals) / 2 * (np.log(2 * np.pi * np.mean(residuals**2)) + 1)


def least_squares_loglik(y, *columns):
    x = np.column_stack([np.ones(len(y)), *columns])
    return gaussian_loglik(y - x @ np.linalg.lstsq(x, y)[0])


@pytest.mark.parametrize("prior", [lambda: pm.Uniform("w", 0, 10), lambda: pm.LogNormal("w", 1, 1)])
def test_the_frequency_of_a_wave_is_found_whatever_the_output(prior):
    rng = np.random.default_rng(3)
    t = rng.uniform(0, 150, 80)
    y = 3 + np.sin(7.3 * t + 2) + rng.normal(0, 0.6, 80)

    def build():
        normal(pm.Normal("level") + pm.HalfNormal("height") * pt.sin(prior() * t + pm.Uniform("phase", -5, 5)), y)

    top = highest(lambda w: least_squares_loglik(y, np.sin(w * t), np.cos(w * t)), 7.29, 7.31)
    plain, profiled = mle_of(build, profile=False), mle_of(build, level=0.8)
    assert (plain.status, plain.loglik) == ("ok", approx(top))
    assert list(estimates(profiled)) == list(estimates(plain))


def test_a_bounded_location_is_not_taken_for_a_spread():
    y = np.array([-5, -4.9, 0.1, 6, 6.1, 6.05])
    mle = mle_of(lambda: pm.Cauchy("y", pm.Uniform("m", -10, 10), 0.1, observed=y), profile=False)
    assert mle.loglik == approx(highest(lambda m: stats.cauchy.logpdf(y, m, 0.1).sum(), 5, 7))


def test_a_profile_stops_at_a_stretch_that_the_data_reject():
    x = np.linspace(0, 5, 30)
    y = 1 + 0.5 * x + np.random.default_rng(0).normal(0, 0.3, 30)
    mle = mle_of(lambda: normal(pm.Normal("c", 1, 10) * pt.exp(pm.Normal("d") * x) + pm.Normal("e", 0, 10), y))

    def of_c(c):
        return highest(lambda d: least_squares_loglik(y - c * np.exp(d * x)), 0, 1)

    def of_d(d):
        return least_squares_loglik(y, np.exp(d * x))

    assert 2 * (mle.loglik - least_squares_loglik(y, x)) < Z**2  # so c may be infinite, of either sign
    assert mle.parameters["c"].profile == approx((profile_end(of_c, mle.loglik, 5, 0.1), np.inf), rel=1e-4)
    assert mle.parameters["d"].profile == approx(
        [profile_end(of_d, mle.loglik, 0.08, far) for far in (-1, 1)], rel=1e-4
    )
    assert "Beyond the profile interval of c" in mle.message


def test_a_large_origin_is_no_exact_fit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": (x := rng.normal(size=100)), "y": 1e12 + 2 * x + rng.normal(size=100)})
    expected, mle = smf.ols("I(y - 1e12) ~ x", table).fit(), wb.regress(table, "y ~ x", sample=False).mle
    assert (mle.status, mle.message, mle.loglik) == ("ok", None, approx(expected.llf, abs=1e-5))
    assert mle.parameters["x"].exact == approx(expected.conf_int().loc["x"].to_numpy(), rel=1e-5)


@pytest.mark.parametrize(("decimals", "status"), [(12, "ok"), (20, "failed")])
def test_a_curve_is_exact_only_if_its_residuals_are_a_doubles_rounding(decimals, status):
    x = np.arange(24) / 20
    y = np.round(0.9 * np.exp(-x) + 1.6 * np.exp(-4 * x), decimals)

    def build():
        b = pm.Normal("b", [1.2, 0.7, 2, 5], 2)
        normal(b[0] * pt.exp(-b[1] * x) + b[2] * pt.exp(-b[3] * x), y)

    mle = mle_of(build, profile=False)
    assert (mle.status, "not computed from a predictor" in mle.message) == (status, True)
    assert sorted(estimates(mle)[:4]) == approx([0.9, 1, 1.6, 4] if status == "ok" else [], rel=1e-9)


def test_two_rates_that_can_be_swapped_are_two_maxima():
    hours = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24])
    y = 11 * (np.exp(-0.15 * hours) - np.exp(-1.5 * hours)) + 0.1 * np.cos(np.arange(10) * 2)

    def oral_dose():
        ka, ke, dose = pm.LogNormal("ka"), pm.LogNormal("ke"), pm.LogNormal("dose", 2, 2)
        curve = dose * ka / (ka - ke) * (pm.math.exp(-ke * hours) - pm.math.exp(-ka * hours))
        pm.Normal("y", curve, 0.1, observed=y)

    mle = mle_of(oral_dose, profile=False)
    assert f"just as high: there ka is {mle.parameters['ke'].estimate:.4g}" in mle.message


def test_a_saturation_curve_through_a_straight_line_has_its_maximum_at_infinity():
    x, y = np.arange(1, 9.0), np.array([1.0, 2.1, 2.9, 4.2, 4.9, 6.2, 7.1, 8.3])
    mle = mle_of(lambda: pm.Normal("y", pm.HalfNormal("V", 100) * x / (pm.HalfNormal("K", 100) + x), 0.1, observed=y))

    def loglik(shape):
        return stats.norm.logpdf(y, shape * (shape @ y) / (shape @ shape), 0.1).sum()

    assert (mle.status, mle.loglik) == ("boundary", approx(loglik(x)))
    least = profile_end(lambda k: loglik(x / (k + x)), loglik(x), 1e6, 1)
    assert mle.parameters["K"].profile == (approx(least, rel=1e-4), np.inf)
