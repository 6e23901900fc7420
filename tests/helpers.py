"""Small models that several tests share."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import workbench as wb

COUNTS = np.array([1, 0, 2, 1, 1, 0, 0, 0, 0, 0])
Z = stats.norm.ppf(0.975)


def model_of(build, **keywords):
    with pm.Model(**keywords) as model:
        build()
    return model


def mle_of(build, **options):
    return wb.fit(model_of(build), sample=False, **options).mle


def compared(*builds, **options):
    return wb.compare(
        {f"m{i}": model_of(build) for i, build in enumerate(builds)}, **{"sample": False} | options
    ).results


def said(run):
    return " ".join(finding.text for finding in run.results.findings)


def estimates(mle, key="estimate"):
    return np.array([getattr(parameter, key) for parameter in mle.parameters.values()])


def profile_end(loglik, top, inside, outside):
    """Where a profile log-likelihood, written out separately, has dropped by half the χ²(1) quantile."""
    return optimize.brentq(lambda value: 2 * (top - loglik(value)) - Z**2, inside, outside, xtol=1e-12)


def highest(function, low, high):
    found = optimize.minimize_scalar(lambda v: -function(v), bounds=(low, high), options={"xatol": 1e-11})
    return -found.fun


def regression(x, y, likelihood):
    eta = pm.Normal("intercept", 0, 5) + x @ pm.Normal("beta", 0, 2, shape=x.shape[1])
    return likelihood(eta, y)


def logit(eta, y):
    return pm.Bernoulli("y", logit_p=eta, observed=y)


def probit(eta, y):
    return pm.Bernoulli("y", pm.math.invprobit(eta), observed=y)


def poisson(eta, y):
    return pm.Poisson("y", pm.math.exp(eta), observed=y)


def negative_binomial(eta, y):
    return pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=pm.LogNormal("alpha", 1, 1.5), observed=y)


def normal(eta, y):
    return pm.Normal("y", eta, pm.HalfNormal("sigma", 5), observed=y)


def first_quick(cases, count):
    """Return a test's parameters, with all but the first few marked as slow."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*case, marks=[pytest.mark.slow] * (index >= count)) for index, case in enumerate(cases)]
