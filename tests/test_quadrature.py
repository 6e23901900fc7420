"""The default integral against integrals written out here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import Z, estimates, model_of
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.formula.plan import Request, plan
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.integration import quadrature_for
from workbench.likelihood.marginal import quadrature

rng = np.random.default_rng(8)
GROUP = np.repeat(np.arange(60), rng.integers(1, 7, 60))
TABLE = pd.DataFrame({"g": GROUP, "x": rng.normal(size=len(GROUP)), "w": rng.normal(size=len(GROUP))})
TABLE["rater"] = rng.integers(8, size=len(GROUP))
TABLE["y"] = rng.binomial(1, expit(-0.5 + TABLE.x + 2.5 * rng.normal(size=60)[GROUP]))
TABLE["count"] = rng.poisson(np.exp(1 + 0.7 * rng.normal(size=60)[GROUP] + 0.5 * rng.normal(size=60)[GROUP] * TABLE.x))
SITES = np.minimum(np.arange(60) // 4, np.arange(60) // 7 + 5)
TABLE["site"] = SITES[GROUP]
MEMBERS = np.eye(60)[GROUP]


def fitted(*formulas, table=TABLE, **options):
    return wb.regress(table, *formulas, **{"sample": False, "profile": False} | options)


def logit_loglik(v):
    """On a fine, fixed grid."""
    z = np.linspace(-9, 9, 361)
    eta = v[0] + v[1] * TABLE.x.to_numpy() + v[2] * z[:, None]
    by_group = log_expit(np.where(TABLE.y, eta, -eta)) @ MEMBERS
    return logsumexp(by_group + (stats.norm.logpdf(z) + np.log(0.05))[:, None], axis=0).sum()


@pytest.fixture(scope="module")
def expected():
    return optimize.minimize(lambda v: -logit_loglik(v), [0, 1, 2], jac="3-point", tol=1e-8)


def test_estimates_errors_and_profiles_are_those_of_the_integral(expected):
    mle = fitted("y ~ x + (1 | g)", profile=True).mle
    assert (mle.criterion, mle.loglik) == ("adaptive quadrature", approx(-expected.fun, abs=1e-6))
    assert estimates(mle) == approx(expected.x, rel=1e-5)
    assert estimates(mle, "se") == approx(np.diag(np.linalg.inv(-approx_hess(expected.x, logit_loglik))) ** 0.5, 1e-4)
    for end in mle.parameters["1|g_sigma"].profile:
        held = optimize.minimize(lambda v, end=end: -logit_loglik([*v, end]), expected.x[:2])
        assert 2 * (held.fun - expected.fun) == approx(Z**2, abs=1e-4)


@pytest.mark.parametrize("is_centred", [False, True])
def test_a_hand_written_hierarchy_has_it_in_either_form(expected, is_centred):
    def build():
        a, b, tau = pm.Normal("a", 0, 3), pm.Normal("b", 0, 3), pm.HalfNormal("tau", 2)
        u = pm.Normal("u", a, tau, shape=60) if is_centred else a + tau * pm.Normal("z", shape=60)
        pm.Bernoulli("y", logit_p=u[GROUP] + b * TABLE.x.to_numpy(), observed=TABLE.y)

    assert estimates(wb.fit(model_of(build), sample=False, profile=False).mle) == approx(expected.x, rel=1e-5)


def test_correlated_slopes_have_it():
    mle = fitted("count ~ x + (x | g)", family="poisson").mle
    z, x, counts = np.linspace(-7, 7, 141), TABLE.x.to_numpy(), TABLE["count"].to_numpy()
    first, second = (axis.reshape(-1, 1) for axis in np.meshgrid(z, z))
    a, b, s, t, r = (mle.parameters[n].estimate for n in ("Intercept", "x", "1|g_sigma", "x|g_sigma", "1,x|g_corr"))
    eta = a + s * first + (b + t * (r * first + np.sqrt(1 - r**2) * second)) * x
    logs = (counts * eta - np.exp(eta) + 1 + stats.poisson.logpmf(counts, 1)) @ MEMBERS
    logs += stats.norm.logpdf(first) + stats.norm.logpdf(second) + 2 * np.log(0.1)
    assert (mle.criterion, mle.loglik) == ("adaptive quadrature", approx(logsumexp(logs, axis=0).sum(), abs=1e-4))


@pytest.mark.parametrize("effects", ["(1 | g)", "(x | g)", "(x + w | g)", "(1 | site/g)"])
def test_the_gradient_is_exact_even_for_a_coarse_rule_and_resampled_groups(effects, monkeypatch):
    monkeypatch.setattr(quadrature, "NODES", (1, 2, 3))
    monkeypatch.setattr(quadrature, "_TIGHT", 0.0)
    monkeypatch.setattr(quadrature, "ENOUGH", 0.0)
    (declaration,) = plan(as_table(TABLE), Request([f"y ~ x + {effects}"], ["bernoulli"])).declarations
    with repeatable_numerics():
        weights = np.arange(TABLE["site" if "site" in effects else "g"].nunique() + 1) % 3 + 1.0
        model = replace(ModelGraph(declaration).compiled, group_weights=weights)
        objective, x = quadrature_for(model), np.linspace(-0.5, 0.5, model.size)
        expected = approx_fprime(x, lambda at: objective.evaluate(at, 0).value, 1e-5, centered=True)
        assert objective.evaluate(x, 1).gradient == approx(expected, abs=1e-5)


@pytest.mark.slow
def test_nested_intercepts_have_it():
    table = TABLE.assign(y=np.where(TABLE.site % 4, TABLE.y, TABLE.w > -1) * 1)
    z, x = np.linspace(-8, 8, 81), table.x.to_numpy()
    log_weights = stats.norm.logpdf(z) + np.log(0.2)

    def loglik(v):
        eta = v[0] + v[1] * x + v[2] * z[:, None, None] + v[3] * z[:, None]
        by_group = logsumexp(log_expit(np.where(table.y, eta, -eta)) @ MEMBERS + log_weights[:, None], axis=1)
        return logsumexp(by_group @ np.eye(SITES.max() + 1)[SITES] + log_weights[:, None], axis=0).sum()

    mle = fitted("y ~ x + (1 | site) + (1 | g)", table=table).mle
    assert (mle.criterion, mle.loglik) == ("adaptive quadrature", approx(loglik(estimates(mle)), abs=1e-5))
    assert approx_fprime(estimates(mle), loglik, centered=True) == approx(0, abs=1e-4)
    assert estimates(mle, "se") == approx(np.diag(np.linalg.inv(-approx_hess(estimates(mle), loglik))) ** 0.5, 1e-3)


@pytest.mark.slow
def test_a_test_against_crossed_factors_takes_laplace_for_both():
    formulas = "y ~ x + (1 | g)", "y ~ x + (1 | g) + (1 | rater)"
    results, rough = (fitted(*formulas, integration=how).results for how in (None, "laplace"))
    (test,), (small, large) = results.lr_tests, results.models
    assert (small.mle.criterion, large.mle.criterion) == ("adaptive quadrature", "Laplace")
    assert test.statistic == approx(2 * (rough.models[1].mle.loglik - rough.models[0].mle.loglik), abs=1e-5)
    assert "both are fitted by Laplace's method" in test.message
    assert small.mle.loglik - rough.models[0].mle.loglik > 1
    assert results.comparable == tuple((formula,) for formula in formulas)


@pytest.mark.slow
def test_an_outcome_that_never_varies_within_a_group_has_no_maximum():
    mle = fitted("y ~ (1 | g)", table=pd.DataFrame({"g": np.arange(120) // 6, "y": np.arange(120) // 6 % 2})).mle
    assert (mle.status, mle.loglik) == ("failed", None)
    assert "never varies within a group" in mle.message
