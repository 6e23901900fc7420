"""Models with a solver in their graph, on simulated data, against the closed form of one-compartment decay."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import estimates, mle_of, model_of
from pytensor.graph.op import Op
from pytest import approx
from scipy import integrate, optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from test_audit import Square

import workbench as wb
from workbench.fitting.fit import read_model
from workbench.graph.declaration import Declaration
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.finite_differences import with_hessian_despite_noise
from workbench.likelihood.term import Point
from workbench.options import Options

TIMES = np.arange(1.0, 9)
LEVELS = 10 * np.exp(-0.3 * TIMES) + np.random.default_rng(2).normal(0, 0.5, len(TIMES))


@pytest.fixture(scope="module")
def decay():
    with interpreting():
        return pm.ode.DifferentialEquation(lambda y, t, p: -p[0] * y[0], times=TIMES, n_states=1, n_theta=1)


def minus_loglik(rate, dose, spread):
    return -stats.norm.logpdf(LEVELS, dose * np.exp(-rate * TIMES), spread).sum()


@pytest.mark.slow
def test_a_rate_an_initial_state_and_a_spread_are_those_of_the_closed_form(decay):
    def build():
        rate, dose = pm.LogNormal("rate", -1, 0.3), pm.LogNormal("dose", 2, 0.3)
        pm.Normal("y", decay(y0=[dose], theta=[rate])[:, 0], pm.HalfNormal("spread"), observed=LEVELS)

    best = optimize.minimize(lambda v: minus_loglik(*v), [0.3, 10, 0.5], method="Nelder-Mead", tol=1e-10)
    covariance = np.linalg.inv(approx_hess(best.x, lambda v: minus_loglik(*v)))
    mle = wb.fit(model_of(build), sample=False, profile=False).mle
    assert mle.status == "ok"
    assert estimates(mle) == approx(best.x, rel=1e-5)
    assert estimates(mle, "se") == approx(np.sqrt(covariance.diagonal()), rel=1e-4)


@pytest.mark.slow
def test_a_wrong_gradient_beside_a_solver_is_caught(decay):
    def build():
        rate = Square()(pm.LogNormal("root", -0.6, 0.1))[0]
        pm.Normal("y", decay(y0=[10.0], theta=[rate])[:, 0], 0.5, observed=LEVELS)

    mle = mle_of(build, profile=False)
    assert mle.status == "failed"
    assert "verify_grad" in mle.message


def test_the_terms_of_a_model_share_one_solution_at_each_point(decay, monkeypatch):
    rate = pytensor.tensor.dscalar()
    solution = decay(y0=[10.0], theta=[rate])[:, 0]
    builder = TermBuilder({rate: np.array(0.3)}, row_by_row=False)
    levels, total = builder.values(solution), builder.values(solution.sum())
    rates = np.linspace(0.1, 0.5, 5)[:, None]
    expected = 10 * np.exp(-rates * TIMES)
    assert levels.rows(rates) == approx(expected, rel=1e-5)
    monkeypatch.setattr(decay, "_simulate", lambda *_: pytest.fail("The equation was solved again."))
    assert total.rows(rates)[:, 0] == approx(expected.sum(axis=1), rel=1e-5)


def test_a_solution_is_undefined_where_the_solver_gives_up(decay):
    rate = pytensor.tensor.dscalar()
    levels = TermBuilder({rate: np.array(0.3)}, row_by_row=False).values(decay(y0=[10.0], theta=[rate]))
    assert np.isnan(levels.rows(np.array([-200.0]))).all()


def test_the_steps_of_a_hessian_outgrow_the_noise_of_the_gradient():
    def gradient(x):
        return 1 - np.exp(x) + 1e-7 * np.sin(1e9 * x)

    assert with_hessian_despite_noise(Point(np.zeros(1), 0.0), gradient).hessian == approx(-1, rel=1e-4)


def test_a_random_effect_inside_the_equation_is_refused_with_the_reason(decay):
    def build():
        log_rates = pm.Normal("k", pm.Normal("mean", -1, 0.3), pm.HalfNormal("spread", 0.3), shape=2)
        curves = [decay(y0=[10.0], theta=[pm.math.exp(log_rates[i])])[:, 0] for i in range(2)]
        pm.Normal("y", pm.math.stack(curves), 0.5, observed=[LEVELS, LEVELS * np.exp(-0.2 * TIMES)])

    mle = mle_of(build, profile=False)
    assert mle.status == "unsupported"
    assert "random effects inside a differential equation" in mle.message


def test_a_random_effect_beside_the_equation_has_the_gaussian_likelihood(decay):
    levels = LEVELS + np.random.default_rng(3).normal(0, 1, (3, 1))
    with pm.Model() as model:
        rate, spread = pm.LogNormal("rate", -1, 0.3), pm.HalfNormal("spread")
        curve = decay(y0=[10.0], theta=[rate])[:, 0]
        pm.Normal("y", curve + pm.Normal("shift", 0, spread, shape=(3, 1)), 0.5, observed=levels)

    def by_hand(x):
        rate, spread = np.exp(x)
        covariance = spread**2 + 0.5**2 * np.eye(len(TIMES))
        return stats.multivariate_normal.logpdf(levels, 10 * np.exp(-rate * TIMES), covariance).sum()

    x = np.log([0.25, 0.8])
    point = read_model(Declaration("shifted", model), Options()).compiled.objective().evaluate(x, 1)
    assert point.value == approx(by_hand(x), rel=1e-6)
    assert point.gradient == approx(approx_fprime(x, by_hand, centered=True), rel=1e-5)


@pytest.mark.slow
def test_a_profile_interval_ends_where_the_deviance_by_another_solver_is_the_cutoff():
    def growth(size, _, rates):
        return [rates[0] * size[0] * (1 - size[0] / rates[1])]

    counts = np.array([9, 11, 24, 33, 51, 58, 77, 70])
    with pm.Model() as model:
        solve = pm.ode.DifferentialEquation(growth, times=TIMES, n_states=1, n_theta=2)
        rates = [pm.LogNormal("rate", -0.5, 0.3), pm.LogNormal("capacity", 4.5, 0.3)]
        pm.Poisson("y", solve(y0=[5.0], theta=rates)[:, 0], observed=counts)

    def loglik(rate, capacity):
        arguments = {"t_eval": TIMES, "args": ([rate, capacity],), "method": "DOP853", "rtol": 1e-10}
        sizes = integrate.solve_ivp(lambda t, y, rates: growth(y, t, rates), (0, 8), [5.0], **arguments).y[0]
        return stats.poisson.logpmf(counts, sizes).sum()

    mle = wb.fit(model, sample=False).mle
    for end in mle.parameters["capacity"].profile:
        best = optimize.minimize_scalar(lambda rate, end=end: -loglik(rate, end), bounds=(0.3, 1), method="bounded")
        assert 2 * (mle.loglik + best.fun) == approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


class DecayWithAList(Op):
    """exp(−rate·t). The list among its properties makes it unhashable."""

    __props__ = ("times",)
    itypes = (pt.dscalar,)
    otypes = (pt.dvector,)

    def __init__(self, times):
        self.times = times

    def perform(self, node, inputs, storage):
        storage[0][0] = np.exp(-inputs[0] * np.array(self.times))

    def pullback(self, inputs, outputs, cotangents):
        return [-(cotangents[0] * outputs[0] * np.array(self.times)).sum()]


def test_an_operation_that_cannot_be_hashed_is_fitted():
    observed = np.array([0.4, 0.5, 0.6])
    with pm.Model() as model:
        pm.Normal("y", DecayWithAList([1.0, 1.0, 1.0])(pm.HalfNormal("rate")), 0.1, observed=observed)
    rate = wb.fit(model, sample=False, profile=False).mle.parameters["rate"]
    assert rate.estimate == approx(-np.log(observed.mean()))
