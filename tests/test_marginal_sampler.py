"""The posterior of a hierarchy against sums over a grid."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import model_of
from pytest import approx
from scipy import stats
from scipy.special import expit, logsumexp

import workbench as wb

rng = np.random.default_rng(6)
GROUP = np.repeat(np.arange(8), 3)
TRIALS = np.tile([4, 6, 60], 8)  # the last row all but decides its group's effect
EVENTS = rng.binomial(TRIALS, expit(-0.5 + 0.8 * rng.normal(size=8)[GROUP]))


@pytest.fixture(scope="module")
def exact():
    mu, tau = (a.ravel() for a in np.meshgrid(np.linspace(-3.5, 2.5, 61), (np.arange(60) + 0.5) / 15))
    z = np.linspace(-6, 6, 241)
    effect = mu[:, None] + tau[:, None] * z
    prior = stats.norm.logpdf(mu, 0, 2) + stats.halfnorm.logpdf(tau) + np.log(0.1 / 15)
    rows = np.array([stats.binom.logpmf(y, n, expit(effect)) for y, n in zip(EVENTS, TRIALS, strict=True)])
    joint = rows.reshape(8, 3, *effect.shape).sum(axis=1) + stats.norm.logpdf(z) + np.log(0.05)
    groups = logsumexp(joint, axis=2)
    whole = prior + groups.sum(axis=0)
    evidence = logsumexp(whole)
    weights = np.exp(whole - evidence)
    first = weights[:, None] * np.exp(joint[0] - groups[0][:, None])
    without_rows = [whole - groups[g] + logsumexp(joint[g] - row, axis=1) for g, row in zip(GROUP, rows, strict=True)]

    def moments(values, weights):
        mean = np.sum(values * weights)
        return mean, np.sqrt(np.sum((values - mean) ** 2 * weights))

    return {
        "moments": {"mu": moments(mu, weights), "tau": moments(tau, weights), "u[0]": moments(effect, first)},
        "evidence": evidence,
        "logo": (evidence - logsumexp(whole - groups, axis=1)).sum(),
        "loo": (evidence - logsumexp(without_rows, axis=1)).sum(),
    }


@pytest.mark.parametrize("is_centred", [False, True])
def test_draws_evidence_and_both_kinds_of_loo(exact, is_centred):
    def build():
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau")
        u = (
            pm.Normal("u", mu, tau, shape=8)
            if is_centred
            else pm.Deterministic("u", mu + tau * pm.Normal("z", shape=8))
        )
        pm.Binomial("y", TRIALS, logit_p=u[GROUP], observed=EVENTS)

    run = wb.fit(model_of(build), profile=False)
    posterior, draws = run.posterior, run.draws().posterior
    assert (posterior.method, posterior.status, posterior.loo.unsound_rows) == ("marginal Metropolis", "ok", 0)
    for (mean, sd), own in zip(exact["moments"].values(), (draws["mu"], draws["tau"], draws["u"][..., 0]), strict=True):
        assert (float(own.mean()), float(own.std())) == (approx(mean, abs=0.08 * sd), approx(sd, rel=0.06))
    assert posterior.log_evidence == approx(exact["evidence"], abs=0.03)
    assert (posterior.elpd_logo, posterior.elpd_loo) == approx((exact["logo"], exact["loo"]), abs=0.35)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_correlated_slopes_agree_with_nuts(family):
    rng, group = np.random.default_rng(1), np.repeat(np.arange(25), 6)
    x = rng.normal(size=150) * (group > 0)  # the first group says nothing of its slope
    eta = 1 + 0.6 * rng.normal(size=25)[group] + 0.4 * rng.normal(size=25)[group] * x
    table = pd.DataFrame(
        {"g": group, "x": x, "y": rng.normal(eta, 0.5) if family == "gaussian" else rng.poisson(np.exp(eta))}
    )
    quick, slow = (
        wb.regress(table, "y ~ x + (x | g)", family=family, profile=False, sampler=sampler).posterior
        for sampler in ("auto", "nuts")
    )
    assert quick.method == "marginal Metropolis" != slow.method
    for label, expected in (slow.parameters | slow.derived).items():
        found = (quick.parameters | quick.derived)[label]
        assert (found.mean, found.sd) == (approx(expected.mean, abs=0.15 * expected.sd), approx(expected.sd, rel=0.15))
    assert slow.status != "ok" or quick.elpd_logo == approx(slow.elpd_logo, abs=0.7)


def test_the_intraclass_correlation_of_a_logit_is_on_the_latent_scale():
    table = pd.DataFrame({"g": GROUP, "yes": EVENTS, "no": TRIALS - EVENTS})
    mle = wb.regress(table, "cbind(yes, no) ~ (1 | g)", sample=False).mle
    spread, icc = mle.parameters["1|g_sigma"], mle.derived["icc[g]"]
    variances = np.square([spread.estimate, *spread.profile])
    assert [icc.estimate, *icc.profile] == approx(variances / (variances + np.pi**2 / 3), rel=1e-4)
