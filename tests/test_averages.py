"""Means over new groups at any spread, against adaptive quadrature and its differences."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import integrate, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

import workbench as wb
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.links import LINKS, over_lognormal_rate
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm

INVERSES = {"logit": expit, "cloglog": lambda x: -np.expm1(-np.exp(np.minimum(x, 30)))}


def over_normal(function, eta, sd, power=0):
    """E f(η + sd·Z)·He(Z), for the Hermite polynomial of that degree. The integral is split where f turns."""
    hermite = np.polynomial.HermiteE.basis(power)
    turns = np.clip((np.array([-40, -10, -3, 0, 3, 10, 40]) - eta) / sd, -9, 9)

    def integrand(z):
        return function(eta + sd * z) * hermite(z) * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return integrate.quad(integrand, -10, 10 + min(sd, 12), points=turns, epsabs=1e-12, limit=200)[0]


def of_coordinates(expr):
    return RowTerm(expr, tuple(map(Design.of_coordinate, range(len(expr.predictors)))), (), 1)


@pytest.mark.parametrize("link", INVERSES)
@pytest.mark.parametrize("sd", [0.3, 1, 1.99, 2.01, 2.99, 3.01, 8, 300])
def test_a_risk_and_its_derivatives(link, sd):
    term = of_coordinates(LINKS[link].averaged(predictor(0), predictor(1) * predictor(1)))
    for eta in (1 + sd) * np.array([-2.5, -0.4, 0.9]):
        point = term.evaluate(np.array([eta, sd]), 2)
        # The derivatives fall on the normal density.
        value, first, second, third, fourth = (over_normal(INVERSES[link], eta, sd, power) for power in range(5))
        assert point.value == approx(value, abs=1e-8)
        assert point.gradient * sd == approx([first, second], abs=1e-7)
        assert point.hessian * sd**2 == approx(np.array([[second, third], [third, fourth + second]]), abs=1e-5)


@pytest.mark.parametrize("link", INVERSES)
def test_spreads_of_every_size_together_and_the_limits(link):
    term = of_coordinates(LINKS[link].averaged(predictor(0), predictor(1)))
    points = np.array([[0.5, 0], [-30, 4], [-1e6, 1], [1e6, 1], [1e6, 100], [-1e8, 1e16], [0, np.nan]])
    expected = [INVERSES[link](0.5), np.exp(-28), 0, 1, 1, stats.norm.cdf(-1), np.nan]
    assert term.rows(points)[:, 0] == approx(expected, rel=1e-7, abs=0, nan_ok=True)


@pytest.mark.parametrize("sd", [0.5, 3, 5, 10])
@pytest.mark.parametrize("alpha", [0.3, 1e8])
def test_a_hurdles_mean(sd, alpha):
    family = FAMILIES["hurdle_negativebinomial"]
    expr = over_lognormal_rate(lambda rate: family.mean(rate, predictor(2), predictor(3)), predictor(0), predictor(1))

    def mean(x):
        return 0.6 * np.exp(x) / -np.expm1(-alpha * np.log1p(np.exp(x) / alpha))

    for eta in (1.0, -(sd**2) / 2):
        point = of_coordinates(expr).evaluate(np.array([eta, sd**2, 0.6, alpha]), 1)
        assert point.value == approx(over_normal(mean, eta, sd), rel=1e-5)
        assert point.gradient[0] == approx(over_normal(mean, eta, sd, 1) / sd, rel=1e-3)


@pytest.mark.slow
def test_an_effect_where_the_risk_is_nearly_a_step_in_the_groups_effect():
    rng, batch = np.random.default_rng(3), np.arange(160) // 8
    arm = np.arange(160) % 2
    times = np.exp(0.05 * arm + 0.5 * rng.normal(size=20)[batch]) * rng.weibull(60, 160)
    table = pd.DataFrame({"t": times, "arm": arm, "batch": batch})
    options = {"family": "weibull", "effect": "arm", "time": 1.1, "sample": False}
    mle = wb.regress(table, "t ~ arm + (1 | batch)", **options).mle

    def difference(v):
        before, after = (
            over_normal(INVERSES["cloglog"], v[2] * (np.log(1.1) - v[0] - v[1] * arm), v[2] * v[3]) for arm in (0, 1)
        )
        return after - before

    values, errors = np.array([(e.estimate, e.se) for e in mle.parameters.values()]).T
    found = mle.derived["difference[arm=1 vs 0]"]
    assert found.estimate == approx(difference(values), rel=1e-6)
    # These estimates are nearly independent.
    assert found.se == approx(np.linalg.norm(approx_fprime(values, difference, 1e-5) * errors), rel=0.02)
    assert found.profile == approx(found.wald, abs=0.5 * found.se)
