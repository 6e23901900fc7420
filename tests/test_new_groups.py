"""A hierarchy's checks of fit, average risks, sandwich and saved draws."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import model_of, said
from pytest import approx
from scipy import stats
from scipy.special import expit, softmax

import workbench as wb
from workbench import run_files

rng = np.random.default_rng(8)
GROUP = np.repeat(np.arange(50), 12)
TABLE = pd.DataFrame({"g": GROUP, "x": rng.normal(size=600), "arm": rng.choice(["a", "b"], 600)})
EFFECT, SLOPE = rng.normal(size=(2, 50))[:, GROUP]
TABLE["event"] = rng.binomial(1, expit(0.8 * TABLE.x + 0.7 * (TABLE.arm == "b") + 1.5 * EFFECT))
TABLE["count"] = rng.poisson(np.exp(0.8 + 0.3 * TABLE.x + 0.4 * EFFECT))
TABLE["inflated"] = TABLE["count"] * (rng.random(600) < 0.6)
TABLE["level"] = EFFECT + (1 + SLOPE) * TABLE.x + rng.normal(size=600)
Z = np.linspace(-7, 7, 141)[:, None]
WEIGHTS = softmax(-(Z[:, 0] ** 2) / 2)


def fitted(formula, table=TABLE, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


def test_risks_are_averaged_over_new_groups_and_scores_are_a_typical_groups():
    (model,) = fitted("event ~ x + arm + (1 | g)").results.models
    a, b, c, sd = (e.estimate for e in model.mle.parameters.values())
    before, after = ((WEIGHTS @ expit(a + b * TABLE.x.to_numpy() + c * arm + sd * Z)).mean() for arm in (0, 1))
    (risk,) = (risk for risk in model.regression.risks if risk.predictor == "arm")
    assert (risk.difference.estimate, risk.ratio.estimate) == approx((after - before, after / before), abs=1e-5)
    typical = expit(a + b * TABLE.x + c * (TABLE.arm == "b"))
    pairs = stats.mannwhitneyu(typical[TABLE.event == 1], typical[TABLE.event == 0]).statistic
    assert model.checks.auc == approx(pairs / TABLE.event.sum() / (1 - TABLE.event).sum())
    assert model.checks.brier == approx(((TABLE.event - typical) ** 2).mean())


def test_zeros_are_expected_of_new_groups():
    run = fitted("count ~ x + (1 | g)", family="poisson")
    a, b, sd = (e.estimate for e in run.mle.parameters.values())
    expected = (WEIGHTS @ np.exp(-np.exp(a + b * TABLE.x.to_numpy() + sd * Z))).sum()
    assert run.results.models[0].checks.zeros_expected == approx(expected, rel=0.02)
    assert "excess zeros" not in said(run)
    assert "excess zeros" in said(fitted("inflated ~ x + (1 | g)", family="poisson"))


def test_a_random_slope_that_is_left_out_makes_the_sandwich_lead():
    run = fitted("level ~ 0 + x + (1 | g)")
    slope, sigma, sd = run.mle.parameters.values()
    inverse = np.linalg.inv(sigma.estimate**2 * np.eye(12) + sd.estimate**2)
    x, residuals = (np.reshape(v.to_numpy(), (50, 12)) for v in (TABLE.x, TABLE.level - slope.estimate * TABLE.x))
    scores = np.vecdot(x @ inverse, residuals)
    # The variances have a small part in it too.
    assert slope.se_robust == approx(np.sqrt(scores @ scores * 50 / 49) / np.sum(x @ inverse * x), rel=0.02)
    assert "the robust SE of the coefficient of x" in said(run)
    assert fitted("level ~ x + (x | g)").mle.sandwich is None


def test_the_sandwich_does_not_lead_where_it_would_narrow_an_interval():
    table = TABLE[:144].assign(treated=GROUP[:144] < 2, y=TABLE.level - EFFECT + np.where(GROUP < 2, 1.0, EFFECT))
    (model,) = fitted("y ~ x + treated + (1 | g)", table).results.models
    assert [model.mle.parameters[name].reported.kind for name in ("x", "treated[T.True]")] == ["robust", "reml"]
    assert [test.reported.analytic for test in model.regression.predictors.values()] == ["robust", "reml"]


def test_an_arm_with_no_events_costs_no_other_term_a_degree_of_freedom():
    table = TABLE[:144].assign(site=GROUP[:144] // 2, treated=GROUP[:144] // 6)
    table["event"] *= 1 - table.treated
    (model,) = fitted("event ~ treated + x + (1 | site)", table).results.models
    assert (model.mle.status, [test.df for test in model.regression.terms]) == ("separated", [1, 1])


def test_single_yes_no_outcomes_show_no_spread():
    with pytest.raises(wb.InputError, match="Each g has a single yes/no outcome"):
        fitted("event ~ x + (1 | g)", TABLE[::12])


def test_groups_that_differ_far_more_than_their_rows():
    table = TABLE[:120].assign(y=lambda rows: 1000 * EFFECT[:120] + 0.01 * rows.x)
    found, means = fitted("y ~ 1 + (1 | g)", table).mle.reml["Intercept"], table.groupby("g").y.mean()
    assert (found.estimate, found.se, found.df) == approx((means.mean(), means.sem(), 9), rel=1e-3)


@pytest.mark.slow
def test_many_groups_draws_are_thinned_on_saving_and_the_parameters_kept_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(run_files, "MOST_LATENT_BYTES", 400_000)
    run = fitted("level ~ x + (1 | g)", sample=True)
    run.save(tmp_path)
    whole, saved = run.draws().posterior, wb.load(tmp_path).draws()
    assert saved.posterior["1|g"].to_numpy() == approx(whole["1|g"].to_numpy()[:, ::4], abs=1e-6)
    assert saved.posterior["1|g"].nbytes + saved.posterior["1|g_z"].nbytes == 400_000
    assert np.array_equal(saved["posterior_parameters"]["beta"], whole["beta"])
    fresh, later = (own.predict(TABLE[:3]) for own in (run, wb.load(tmp_path)))
    assert later.posterior_mean.to_numpy() == approx(fresh.posterior_mean, abs=0.05)
    assert "1,000 draws" in " ".join(later.attrs["notes"])


@pytest.mark.slow
def test_a_large_table_in_single_precision_has_the_exact_posterior():
    group = np.arange(3000) // 3
    events = np.random.default_rng(1).binomial(1, expit(-0.5 + np.random.default_rng(2).normal(size=1000)[group]))

    def build():
        effects = pm.HalfNormal("sd") * pm.Normal("z", shape=1000)
        pm.Bernoulli("y", logit_p=pm.Normal("mu") + effects[group], observed=events)

    mu, sd = (axis.ravel() for axis in np.meshgrid(np.linspace(-0.9, -0.1, 41), np.linspace(0.5, 1.5, 41)))
    chances = [WEIGHTS @ stats.binom.pmf(k, 3, expit(mu + sd * Z)) for k in range(4)]
    weights = softmax(np.bincount(np.bincount(group, events).astype(int)) @ np.log(chances) - (mu**2 + sd**2) / 2)
    posterior = wb.fit(model_of(build), profile=False).posterior
    assert posterior.method == "marginal Metropolis"
    for found, values in ((posterior.parameters["mu"], mu), (posterior.parameters["sd"], sd)):
        spread = np.sqrt(weights @ (values - weights @ values) ** 2)
        assert (found.mean, found.sd) == (approx(weights @ values, abs=0.08 * spread), approx(spread, rel=0.06))


def test_a_graph_that_does_not_go_row_by_row_has_quadrature_too():
    table = TABLE[:240]

    def build():
        covariance = pm.HalfNormal("sd") ** 2 * np.eye(1)
        effects = pm.MvNormal("u", np.zeros(1), pm.math.sqrt(covariance @ covariance), shape=(20, 1))
        pm.Bernoulli("y", logit_p=pm.Normal("mu") + effects.max(axis=1)[table.g.to_numpy()], observed=table.event)

    found, events = wb.fit(model_of(build), sample=False, profile=False).mle, table.groupby("g").event.sum().to_numpy()
    risk = expit(found.parameters["mu"].estimate + found.parameters["sd"].estimate * Z)
    assert found.criterion == "adaptive quadrature"
    assert found.loglik == approx(np.log(WEIGHTS @ (risk**events * (1 - risk) ** (12 - events))).sum(), abs=1e-3)
    by_rows = fitted("event ~ 1 + (1 | g)", table).mle.parameters["1|g_sigma"]
    assert (found.parameters["sd"].estimate, found.parameters["sd"].se) == approx((by_rows.estimate, by_rows.se), 1e-3)
