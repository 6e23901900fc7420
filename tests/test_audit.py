"""Graphs on which the row-by-row path once went wrong, and the check that catches it if it does so again."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from helpers import estimates, mle_of, model_of, normal, poisson, regression
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytest import approx
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import workbench as wb
from workbench.likelihood.rowwise import row_term
from workbench.likelihood.rowwise import special as functions
from workbench.likelihood.term import Point
from workbench.optimize.derivative_check import derivatives_agree, gradient_agrees_aside

rng = np.random.default_rng(4)
DOSE = np.repeat([0, 0.5, 1, 2, 4, 8], 5)
X = rng.normal(size=(60, 2))
COUNT = rng.poisson(np.exp(1 + X @ [0.3, -0.2]))


def test_two_predictors_that_share_a_large_design_keep_their_cross_terms():
    x = rng.normal(size=(21_000, 10))
    y = np.digitize(x.sum(axis=1) / 3 + rng.logistic(size=len(x)), [-0.5, 0.5])

    def build():
        eta = x @ pm.Normal("b", shape=10)
        above, well_above = pt.sigmoid(eta + pm.Normal("low", 1)), pt.sigmoid(eta + pm.Normal("high", -1))
        pm.Potential("rows", pt.log(pt.switch(y == 0, 1 - above, pt.switch(y == 1, above - well_above, well_above))))

    expected = OrderedModel(y, x, distr="logit").fit(method="lbfgs", disp=False, pgtol=1e-9)
    run = wb.fit(model_of(build), sample=False, profile=False)
    assert estimates(run.mle, "se")[:10] == approx(expected.bse[:10], rel=1e-3)
    assert run["model"].notes == ()


@pytest.mark.parametrize(
    ("curve", "prior"),
    [
        (lambda math, a, b: 10 / (1 + (DOSE / a) ** b), pm.LogNormal),
        (lambda math, a, b: 10 / (1 + math.exp(b * math.log(DOSE / a))), pm.LogNormal),
        (lambda math, a, b: b + math.sqrt(a * DOSE), pm.LogNormal),
        (lambda math, a, b: b + math.sqrt(a * DOSE), lambda name: pm.Normal(name, 1, 0.2)),
    ],
    ids=["a power", "through a log", "a root", "a root of a linear predictor"],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_dose_of_zero_has_derivatives(curve, prior):
    y = curve(np, 2.0, 0.8) + np.random.default_rng(1).normal(0, 0.2, len(DOSE))
    expected = optimize.least_squares(lambda v: curve(np, *v) - y, [2, 1], xtol=1e-14, ftol=1e-14, jac="3-point").x
    mle = mle_of(lambda: normal(curve(pt, prior("a"), prior("b")), y), profile=False)
    assert mle.status == "ok"
    assert estimates(mle)[:2] == approx(expected, rel=1e-6)


@pytest.mark.slow
def test_nuts_samples_past_a_dose_of_zero():
    y = np.sqrt(2 * DOSE) + np.random.default_rng(1).normal(0, 0.2, len(DOSE))
    model = model_of(lambda: pm.Normal("y", pt.sqrt(pm.HalfFlat("a") * DOSE), 0.2, observed=y))
    grid = np.linspace(1, 3, 2001)
    density = stats.norm.pdf(y, np.sqrt(grid[:, None] * DOSE), 0.2).prod(axis=1)
    posterior = wb.fit(model, sampler="nuts", profile=False).posterior
    assert (posterior.status, posterior.parameters["a"].mean) == (
        "ok",
        approx(grid @ density / density.sum(), abs=0.01),
    )


def test_a_truncation_that_only_some_rows_have():
    lower, upper = np.tile([0, -np.inf, -np.inf, 0.5], 25), np.tile([np.inf, np.inf, 2, 3], 25)
    y = stats.truncnorm.rvs(lower - 1, upper - 1, 1, 1, random_state=1)
    expected = optimize.minimize(
        lambda v: -stats.truncnorm.logpdf(y, (lower - v[0]) / v[1], (upper - v[0]) / v[1], *v).sum(),
        [1, 1],
        method="Nelder-Mead",
        tol=1e-10,
    )
    mle = mle_of(
        lambda: pm.TruncatedNormal("y", pm.Normal("m"), pm.HalfNormal("s"), lower=lower, upper=upper, observed=y)
    )
    assert estimates(mle) == approx(expected.x, rel=1e-6)


def test_the_gamma_function_keeps_its_sign():
    y = np.array([-5.1, -4.7, -5.5])
    mle = mle_of(lambda: pm.Normal("y", pt.gamma(pm.Uniform("a", -0.5, 0)), 1, observed=y))
    assert special.gamma(mle.parameters["a"].estimate) == approx(y.mean())


def halved_cross_terms(monkeypatch):
    add = row_term.RowTerm._add_cross

    def faulty(term, total, pair, weights):
        add(term, total, pair, weights)
        total[~np.eye(len(total), dtype=bool)] *= 0.5

    monkeypatch.setattr(row_term.RowTerm, "_add_cross", faulty)


def wrong_constant(monkeypatch):
    monkeypatch.setitem(functions.FUNCTIONS, "log_gamma", lambda order, x: 1.01 * functions.log_gamma(order, x))


@pytest.mark.parametrize("fault", [halved_cross_terms, wrong_constant])
def test_a_fault_in_the_quick_path_is_caught_and_the_general_one_taken(monkeypatch, fault):
    fault(monkeypatch)
    expected = sm.Poisson(COUNT, sm.add_constant(X)).fit(disp=False, tol=1e-13)
    run = wb.fit(model_of(lambda: regression(X, COUNT, poisson)), sample=False, profile=False)
    assert (run.mle.status, run.mle.loglik) == ("ok", approx(expected.llf))
    assert estimates(run.mle, "se") == approx(expected.bse)
    assert "the fault is ours" in run["model"].notes[0]


class Cube(Op):
    """With a slip in its gradient."""

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0] ** 3)

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * (3 * inputs[0] ** 2 + 0.5)]


def test_an_operation_with_a_wrong_gradient_certifies_nothing():
    mle = mle_of(lambda: pm.Normal("y", Cube()(a := pm.Normal("a", 1)) + a * X[:, 0], 1, observed=COUNT), profile=False)
    assert (mle.status, mle.parameters) == ("failed", {})
    assert "verify_grad" in mle.message


class Square(Op):
    """With a gradient that is one per cent too large, and no second derivative."""

    def make_node(self, x):
        return Apply(self, [x], [x.type(), x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0], outputs[1][0] = np.asarray(inputs[0] ** 2), np.asarray(2.02 * inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * outputs[1]]


def test_a_gradient_that_is_wrong_by_a_factor_is_caught_though_it_is_zero_at_the_maximum():
    mle = mle_of(lambda: pm.Normal("y", Square()(pm.LogNormal("a"))[0], 1, observed=COUNT), profile=False)
    assert (mle.status, mle.parameters) == ("failed", {})


@pytest.mark.parametrize(("slip", "agrees"), [(1.0, True), (1.01, False)])
def test_a_derivative_is_judged_against_the_noise_of_the_values(slip, agrees):
    def evaluate(x, order):
        sawtooth = 5e-4 * ((x[0] + 0.035) % 0.07)  # like a solver's error, which drifts until its steps change
        return Point(x, sawtooth - x[0] ** 2 / 2, -slip * x, -slip * np.eye(1))

    objective = SimpleNamespace(evaluate=evaluate)
    maximum = evaluate(np.zeros(1), 2)
    assert (derivatives_agree(objective, maximum) and gradient_agrees_aside(objective, maximum)) == agrees
