"""The numerical kernels, one at a time, against closed forms and sums written out in full."""

from itertools import combinations

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats
from scipy.special import expit, logsumexp
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from workbench.common.threads import repeatable_numerics
from workbench.likelihood.finite_differences import with_careful_hessian, with_differenced_hessian
from workbench.likelihood.marginal.gauss_hermite import NODES, rule
from workbench.likelihood.partial.conditional_logit import Matched
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.averaged_cdf import GUMBEL, LOGISTIC
from workbench.likelihood.term import Point


def simulated_follow_up(rng, count=60):
    """Return follow-up with ties, late entry and strata."""
    stop = rng.integers(1, 15, count).astype(float)
    start = np.floor(stop * rng.random(count)) * rng.integers(2, size=count)
    return FollowUp(stop, rng.random(count) < 0.6, start, rng.integers(3, size=count))


def events_and_survivors(follow_up):
    """Return two matrices of marks, by risk set and row."""
    sets = follow_up.risk_sets
    times = sets.times[:, None]
    at_risk = (follow_up.strata == sets.strata[:, None]) & (follow_up.start < times) & (times <= follow_up.stop)
    has_event = at_risk & follow_up.is_event & (follow_up.stop == times)
    return has_event, at_risk & ~has_event


def assert_value_and_derivatives(likelihood, written_out, x):
    with repeatable_numerics():
        point = likelihood.evaluate(x, 2)
    assert point.value == approx(written_out(x))
    assert point.gradient == approx(approx_fprime(x, written_out, centered=True), abs=1e-6)
    assert point.hessian == approx(approx_hess(x, written_out), abs=1e-3)


def test_sums_over_risk_sets_keep_small_values_beside_large_ones():
    rng = np.random.default_rng(1)
    follow_up = simulated_follow_up(rng)
    sets = follow_up.risk_sets
    _, survives = events_and_survivors(follow_up)
    by_row = 10.0 ** rng.uniform(-100, 100, survives.shape[1])
    by_set = 10.0 ** rng.uniform(-100, 100, survives.shape[0])
    assert sets.over_survivors(by_row) == approx(survives @ by_row, rel=1e-13, abs=0)
    assert sets.survived(by_set) == approx(by_set @ survives, rel=1e-13, abs=0)


def test_cox_has_efrons_denominators():
    rng = np.random.default_rng(2)
    follow_up = simulated_follow_up(rng)
    design = rng.normal(size=(60, 2))

    def written_out(beta):
        risks = np.exp(design @ beta)
        total = np.log(risks[follow_up.is_event]).sum()
        for has_event, survives in zip(*events_and_survivors(follow_up), strict=True):
            fractions = np.arange(1, has_event.sum() + 1) / has_event.sum()
            total -= np.log(risks[survives].sum() + fractions * risks[has_event].sum()).sum()
        return total

    assert_value_and_derivatives(Cox.of(follow_up, design), written_out, np.array([0.4, -0.7]))


def test_the_conditional_logit_sums_over_every_choice_of_cases():
    rng = np.random.default_rng(3)
    codes = np.repeat(np.arange(8), [2, 3, 7, 5, 4, 6, 2, 5])
    is_case = rng.random(len(codes)) < 0.45
    design = rng.normal(size=(len(codes), 2))

    def written_out(beta):
        eta = design @ beta
        total = eta[is_case].sum()
        for code in range(8):
            choices = combinations(eta[codes == code], is_case[codes == code].sum())
            total -= logsumexp([sum(choice) for choice in choices])
        return total

    assert_value_and_derivatives(Matched.of(design, is_case, codes, None), written_out, np.array([0.4, -0.7]))


@pytest.mark.parametrize("nodes", NODES)
def test_every_rule_has_the_moments_of_a_normal(nodes):
    z, log_weights = rule(nodes, 1)
    assert np.exp(log_weights) @ z ** np.arange(5) == approx([1, 0, 1, 0, 3], abs=1e-8)


@pytest.mark.parametrize("sd", [0.5, 6.0])  # one for each of the two quadratures
@pytest.mark.parametrize(("distribution", "cdf"), [(LOGISTIC, expit), (GUMBEL, stats.gumbel_l.cdf)])
def test_an_averaged_inverse_link_is_its_integral(distribution, cdf, sd):
    expected, _ = integrate.quad(lambda z: cdf(-1 + sd * z) * stats.norm.pdf(z), -9, 9, epsabs=1e-11)
    with repeatable_numerics():
        assert distribution.averaged(0, np.float64(-1), np.float64(sd**2)) == approx(expected, abs=1e-8)


def test_differences_shorten_their_step_for_a_column_in_large_units():
    design = np.random.default_rng(4).normal(size=(50, 2)) * [1, 1e9]
    with repeatable_numerics():
        point = with_differenced_hessian(Point(np.zeros(2), 0.0), lambda x: design.T @ (1 - np.exp(design @ x)))
    assert point.hessian == approx(-design.T @ design, rel=1e-5)


def test_a_narrow_ridge_is_differenced_along_its_own_axes():
    rng = np.random.default_rng(5)
    design = np.column_stack([np.ones(50), 30 + 1e-3 * rng.normal(size=50)])
    with repeatable_numerics():
        point = with_careful_hessian(
            Point(np.zeros(2), 0.0), lambda x: design.T @ (1 - np.exp(design @ x)), bounded=np.zeros(2, bool)
        )
    slope_variance = 1 / (50 * design[:, 1].var())
    assert np.linalg.inv(-point.hessian)[1, 1] == approx(slope_variance, rel=1e-3)
