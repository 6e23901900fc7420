"""Latent variables against closed forms, quadrature written out here, and statsmodels' mixed models."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from helpers import estimates, model_of
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import optimize, sparse, stats
from scipy.special import expit, log_expit, logsumexp

import workbench as wb
from workbench.common.arrays import random_stream
from workbench.likelihood.marginal.sparse_cholesky import Pattern, factorised

rng = np.random.default_rng(2)
GROUP = np.repeat(np.arange(50), 6)
TABLE = pd.DataFrame({"g": GROUP, "school": GROUP // 5, "rater": np.tile(np.arange(6), 50), "x": rng.normal(size=300)})
EFFECTS = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.5]], 50)[GROUP]
TABLE["y"] = 1 + EFFECTS[:, 0] + (2 + EFFECTS[:, 1]) * TABLE.x + rng.normal(size=300)
TABLE["count"] = rng.poisson(np.exp(0.5 + 0.7 * EFFECTS[:, 0]))


def fitted(*formulas, table=TABLE, **options):
    return wb.regress(table, *formulas, **{"sample": False, "profile": False} | options)


@given(st.integers(0, 2**32 - 1), st.integers(1, 200))
def test_the_sparse_factor_equals_the_dense_one(seed, size):
    rng = np.random.default_rng(seed)
    half = sparse.random_array((size, size), density=min(1, 1.2 / size), rng=rng).toarray()
    matrix, b = half @ half.T + np.eye(size), rng.normal(size=(size, 2))
    pattern = Pattern(size, np.flatnonzero(matrix))
    factor, inverse = factorised(pattern, matrix[pattern.rows, pattern.columns]), np.linalg.inv(matrix)
    root = factor.correlate(np.eye(size))
    assert factor.log_pivots.sum() == approx(np.linalg.slogdet(matrix)[1])
    assert np.allclose(factor.solve(b), inverse @ b)
    assert np.allclose(factor.inverse, inverse[pattern.rows, pattern.columns])
    assert np.allclose(root @ root.T, inverse)


def test_a_balanced_one_way_layout_has_its_closed_form():
    means = TABLE.groupby("g").y.mean()
    within = ((TABLE.y - means[GROUP].to_numpy()) ** 2).sum() / 250
    between = means.var(ddof=0) - within / 6
    run, new = fitted("y ~ (1 | g)", name_groups=True), pd.DataFrame({"g": [3, 999]})
    assert estimates(run.mle) == approx([TABLE.y.mean(), np.sqrt(within), np.sqrt(between)])
    assert run.mle.parameters["Intercept"].se == approx(np.sqrt(means.var(ddof=0) / 50))
    own, pooling = means[3] - TABLE.y.mean(), between / (between + within / 6)
    effect = run.results.models[0].groups["1|g"]["1|g[3]"]
    assert (effect.unpooled, effect.mode) == approx((own, pooling * own))
    found = run.predict(new)
    assert list(found["mean"]) == approx([TABLE.y.mean() + pooling * own, TABLE.y.mean()])
    assert "never saw" in found.attrs["notes"][0]
    assert (found["high"] - found["mean"])[0] > 1.96 * np.sqrt(pooling * within / 6)


@pytest.mark.slow
def test_correlated_slopes_agree_with_statsmodels_and_are_tested_on_the_boundary():
    expected = smf.mixedlm("y ~ x", TABLE, groups="g", re_formula="~x").fit(reml=False, gtol=1e-9)
    results = fitted("y ~ x + (1 | g)", "y ~ x + (x | g)").results
    mle, (test,), sds = results.models[1].mle, results.lr_tests, np.sqrt(np.diag(expected.cov_re))
    assert mle.loglik == approx(expected.llf, abs=1e-6)
    assert list(mle.parameters)[3:] == ["1|g_sigma", "x|g_sigma", "1,x|g_corr"]
    assert estimates(mle)[3:] == approx([*sds, expected.cov_re.iloc[0, 1] / sds.prod()], rel=1e-4)
    assert (test.df, test.boundary) == (2, True)
    assert test.p == approx(stats.chi2.sf(test.statistic, [1, 2]).mean(), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("terms", "factors"), [("(1 | g) + (1 | rater)", ["g", "rater"]), ("(1 | school/g)", ["school", "g"])]
)
def test_crossed_and_nested_factors_have_the_multivariate_normal_maximum(terms, factors):
    y = TABLE.y + np.sin(TABLE.rater) + 2 * np.cos(TABLE.school)
    shared = [np.equal.outer(*[TABLE[name].to_numpy()] * 2) for name in factors]

    def loglik(values):
        covariance = values[1] ** 2 * np.eye(300) + values[2] ** 2 * shared[0] + values[3] ** 2 * shared[1]
        return stats.multivariate_normal.logpdf(y - values[0], cov=covariance)

    mle = fitted(f"y ~ {terms}", table=TABLE.assign(y=y)).mle
    assert mle.loglik == approx(loglik(estimates(mle)), rel=1e-10)
    assert [loglik(estimates(mle) + h) - loglik(estimates(mle) - h) for h in 1e-4 * np.eye(4)] == approx(
        [0] * 4, abs=1e-8
    )


def centred():
    pm.Poisson(
        "y",
        pm.math.exp(pm.Normal("u", pm.Normal("mu"), pm.HalfNormal("tau"), shape=50)[GROUP]),
        observed=TABLE["count"],
    )


def non_centred():
    u = pm.Normal("mu") + pm.HalfNormal("tau") * pm.Normal("z", 0, 1, shape=50)
    pm.Poisson("y", pm.math.exp(u[pm.Data("g", GROUP)]), observed=TABLE["count"])


def multivariate():
    u = pm.MvNormal("u", pm.Normal("mu")[None], chol=pm.HalfNormal("tau")[None, None], shape=(50, 1))
    pm.Poisson("y", pm.math.exp(u[GROUP, 0]), observed=TABLE["count"])


@pytest.mark.parametrize(("build", "roles"), [(centred, {}), (non_centred, {}), (multivariate, {"u": "latent"})])
def test_any_form_has_the_laplace_likelihood_written_out(build, roles):
    totals = TABLE.groupby("g")["count"].sum().to_numpy()

    def laplace(mu, tau):
        u = optimize.newton(lambda u: totals - 6 * np.exp(u) - (u - mu) / tau**2, np.log(totals / 6 + 0.1), tol=1e-13)
        joint = stats.poisson.logpmf(TABLE["count"], np.exp(u[GROUP])).sum() + stats.norm.logpdf(u, mu, tau).sum()
        return joint - np.log((6 * np.exp(u) + tau**-2) / (2 * np.pi)).sum() / 2

    expected = optimize.minimize(lambda v: -laplace(*v), [0.5, 0.7], method="Nelder-Mead", tol=1e-9)
    run = wb.fit(model_of(build), roles=roles, sample=False, profile=False, integration="laplace")
    assert (run.mle.loglik, run["model"].k) == (approx(-expected.fun, rel=1e-11), 2)
    assert estimates(run.mle) == approx(expected.x, rel=1e-5)
    assert bool(run["model"].notes) == (not roles)


@pytest.mark.slow
def test_a_formula_and_a_hand_written_hierarchy_predict_alike():
    new = pd.DataFrame({"g": [7, 50, 0]})
    by_hand = wb.fit(model_of(non_centred), roles={"z": "latent"}, profile=False).predict(new)
    by_formula = fitted("count ~ (1 | g)", family="poisson", sample=True).predict(new)
    assert by_hand[["mean", "low", "high"]].to_numpy() == approx(
        by_formula[["mean", "low", "high"]].to_numpy(), rel=1e-5
    )
    assert by_hand["posterior_mean"].to_numpy() == approx(by_formula["posterior_mean"].to_numpy(), rel=0.08)


def test_laplace_is_corrected_for_binary_outcomes_in_pairs():
    rng, pair = np.random.default_rng(4), np.repeat(np.arange(300), 2)
    y = (rng.random(600) < expit(rng.normal(0, 2.5, 300)[pair])).astype(int)
    z, events = np.linspace(-8, 8, 401)[:, None], np.bincount(pair, y)

    def exact(mu, tau):
        logs = events * log_expit(mu + tau * z) + (2 - events) * log_expit(-mu - tau * z) + stats.norm.logpdf(z)
        return (logsumexp(logs, axis=0) + np.log(0.04)).sum()

    expected = optimize.minimize(lambda v: -exact(*v), [0, 2])
    results = fitted("y ~ (1 | pair)", table=pd.DataFrame({"y": y, "pair": pair}), integration="laplace").results
    check = results.models[0].laplace
    assert list(check.estimates.values()) == approx(expected.x, abs=0.02)
    assert check.loglik == approx(-expected.fun, abs=0.01)
    assert "Laplace's approximation is poor here" in results.finding_texts("caution")[0]


def test_eight_schools(command, open_page, tmp_path):
    results = json.loads(command("run", "eight-schools", "--json").stdout)
    effect, error = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    model, tau = results["models"][1], np.linspace(0, 200, 4001)
    assert (model["mle"]["status"], model["mle"]["parameters"]["tau"]["estimate"]) == ("boundary", 0)
    assert model["mle"]["parameters"]["mu"]["estimate"] == approx(np.average(effect, weights=error**-2.0))
    assert [(test["p"], test["boundary"]) for test in results["lr_tests"]] == [(1, True)]
    density = [stats.multivariate_normal.pdf(effect, cov=25 + np.diag(error**2 + t**2)) for t in tau] / (
        1 + (tau / 5) ** 2
    )
    assert model["posterior"]["parameters"]["tau"]["mean"] == approx(np.average(tau, weights=density), abs=0.42)
    assert [group["unpooled"] for group in model["groups"]["theta"].values()] == approx(effect, rel=1e-5)
    assert open_page(tmp_path / "reports" / "eight-schools" / "report.html").locator("#groups").count() == 1


def test_validation_resamples_whole_groups():
    def marginal(table, mu, sigma, tau):
        y = table.y.to_numpy().reshape(-1, 6)
        return stats.multivariate_normal.logpdf(y - mu, cov=sigma**2 * np.eye(6) + tau**2).sum() / y.size

    def refit(table):
        y = table.y.to_numpy().reshape(-1, 6)
        within = y.var(axis=1, ddof=1).mean()
        between = y.mean(axis=1).var() - within / 6
        return (y.mean(), np.sqrt(within), np.sqrt(between)) if between > 0 else (y.mean(), y.std(), 0)

    resamples = [
        pd.concat([TABLE[TABLE.g == g] for g in random_stream(1, "bootstrap", i).integers(50, size=50)])
        for i in range(10)
    ]
    optimism = np.mean([marginal(table, *refit(table)) - marginal(TABLE, *refit(table)) for table in resamples])
    validation = fitted("y ~ (1 | g)", validate=10, seed=1).results.models[0].validation
    assert (validation.groups, validation.log_score) == (50, approx(marginal(TABLE, *refit(TABLE)) - optimism))


@pytest.mark.slow
def test_simulation_draws_new_groups():
    results = fitted("y ~ 1", "y ~ (1 | school)", simulate=60).results
    test = results.lr_tests[0]
    exact = stats.f_oneway(*(rows.y for _, rows in TABLE.groupby("school"))).pvalue if test.statistic else 1
    assert test.p_simulated == approx(exact, abs=0.02 + 4 * np.sqrt(exact * (1 - exact) / 60))
    assert results.models[1].simulation.coverage["Intercept"].wald > 0.75


def test_the_mean_of_centred_effects_keeps_its_estimate_where_their_spread_is_zero():
    events = 10 + np.arange(12) % 3

    def build():
        logits = pm.Normal("logits", pm.Normal("mean"), pm.HalfNormal("tau"), shape=12)
        pm.Binomial("y", 40, logit_p=logits, observed=events)

    mle = wb.fit(model_of(build), sample=False).mle
    mean, risk = mle.parameters["mean"], 11 / 40
    assert (mle.status, mle.parameters["tau"].estimate) == ("boundary", 0)
    assert (mean.estimate, mean.se) == approx((np.log(risk / (1 - risk)), (480 * risk * (1 - risk)) ** -0.5), rel=1e-5)
