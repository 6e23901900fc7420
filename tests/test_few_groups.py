"""REML and the reference for few groups, against the analysis of variance and closed forms. Simulated data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from helpers import model_of, said
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit

import workbench as wb

rng = np.random.default_rng(5)
CLINIC = np.repeat(np.arange(6), 16)
TRIAL = pd.DataFrame({"clinic": CLINIC, "arm": CLINIC % 2, "kind": np.array([*"aabbcc"])[CLINIC]})
TRIAL["visit"] = np.tile([0, 1], 48)
SHIFTS = np.array([-1.0, 0.6, 0.3, 2.4, -0.2, 0.9])[CLINIC]
TRIAL["y"] = SHIFTS + 0.5 * TRIAL.visit + rng.normal(size=96)
TRIAL["event"] = rng.binomial(1, expit(1.3 * SHIFTS + TRIAL.visit - 1))
MEANS = TRIAL.groupby("clinic").agg({"y": "mean", "arm": "first", "kind": "first"})


def kind_and_ends(estimate):
    return estimate.reported.kind, estimate.reported.interval


def fitted(*formulas, table=TRIAL, **options):
    return wb.regress(table, *formulas, **{"sample": False, "profile": False} | options)


def test_a_balanced_trial_has_the_t_test_of_its_clinics_means():
    run = fitted("y ~ arm + visit + (1 | clinic)", "y ~ visit + (1 | clinic)", effect="arm")
    model = run.results.models[0]
    reml = model.mle.reml
    between = smf.ols("y ~ arm", MEANS).fit()
    within = smf.ols("y ~ visit + C(clinic)", TRIAL).fit()
    for name, expected in (("arm", between), ("visit", within)):
        by_reml = (reml[name].estimate, reml[name].se, reml[name].df, *reml[name].interval)
        by_anova = (expected.params[name], expected.bse[name], expected.df_resid, *expected.conf_int().loc[name])
        assert by_reml == approx(by_anova, rel=1e-5)
        assert model.regression.predictors[name].reported_p == approx(expected.pvalues[name], rel=1e-4)
    assert reml["1|clinic_sigma"].estimate ** 2 == approx(between.scale - within.scale / 16, rel=1e-6)
    assert kind_and_ends(model.mle.derived["difference[arm=1 vs 0]"]) == ("reml", approx(reml["arm"].interval))
    assert run.results.lr_tests[0].p_reml == approx(between.pvalues["arm"], rel=1e-3)
    assert run.estimates.loc[(model.name, "arm"), "reml_df"] == approx(4)
    assert run.results.lr_tests[0].p < 0.05 < between.pvalues["arm"]
    assert "By REML's F tests" in said(run)
    assert "clearly associated" not in said(run)
    assert "fits better" not in said(run)


def test_a_factor_has_the_f_test_of_those_means_even_beside_a_redundant_column():
    model = fitted("y ~ kind + visit + copy + (1 | clinic)", table=TRIAL.assign(copy=2 * TRIAL.visit)).results.models[0]
    test = model.regression.predictors["kind"]
    assert (test.p_reml, test.df_denominator) == approx((smf.ols("y ~ kind", MEANS).fit().f_pvalue, 3), rel=1e-4)


@pytest.mark.parametrize("is_centred", [False, True])
def test_a_meta_analysis_has_the_restricted_likelihood_written_out(is_centred):
    y, errors = np.array([0.1, 1.4, -0.6, 0.9, 2.2, 0.3]), np.array([0.2, 0.5, 0.3, 0.6, 0.4, 0.25])

    def build():
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 2)
        true = pm.Normal("true", mu, tau, shape=6) if is_centred else mu + tau * pm.Normal("z", shape=6)
        pm.Normal("y", true, errors, observed=y)

    def restricted(tau):
        w = 1 / (tau**2 + errors**2)
        return np.log(w.sum()) - np.log(w).sum() + w @ (y - np.average(y, weights=w)) ** 2

    tau = optimize.minimize_scalar(restricted, bounds=(0, 5), options={"xatol": 1e-10}).x
    weights = 1 / (tau**2 + errors**2)
    reml = wb.fit(model_of(build), sample=False, profile=False).mle.reml
    expected = (tau, np.average(y, weights=weights), weights.sum() ** -0.5)
    assert (reml["tau"].estimate, reml["mu"].estimate, reml["mu"].se) == approx(expected, rel=1e-6)


def test_with_no_spread_reml_is_least_squares():
    table = TRIAL.assign(y=TRIAL.y - 0.99 * TRIAL.groupby("clinic").y.transform("mean"))
    reml = fitted("y ~ arm + (1 | clinic)", table=table).mle.reml
    expected = smf.ols("y ~ arm", table).fit()
    assert (reml["1|clinic_sigma"].estimate, reml["arm"].se, reml["arm"].df) == approx(
        (0, expected.bse["arm"], 94), rel=1e-5
    )


def test_a_binary_outcome_is_tested_on_the_clinics_degrees_of_freedom_only_between_them():
    run = fitted("event ~ arm + visit + (1 | clinic)", profile=True)
    arm, visit = run.results.models[0].regression.predictors.values()
    assert arm.df_denominator == approx(4, abs=0.6)  # a little of its variance comes from that of visit
    alone = fitted("event ~ arm + (1 | clinic)").results.models[0].regression.predictors["arm"]
    assert alone.reported_p == approx(stats.f.sf(4 * np.expm1(alone.statistic / 6), 1, 4), rel=1e-3)
    assert (visit.reported.analytic, visit.reported_p) == ("lr", visit.p)
    at_its_p = fitted("event ~ arm + visit + (1 | clinic)", profile=True, level=1 - arm.reported_p).mle.parameters[
        "arm"
    ]
    assert min(map(abs, at_its_p.adjusted)) == approx(0, abs=1e-3)
    assert "By small-sample LR tests" in said(run)


@pytest.mark.parametrize("outcome", ["y", "event"])
def test_one_clinic_in_each_arm_shows_nothing(outcome):
    run = fitted(f"{outcome} ~ arm + (1 | clinic)", table=TRIAL[TRIAL.clinic.isin([0, 3])])
    assert run.results.models[0].regression.predictors["arm"].p < 0.05
    assert "arm was not tested: the coefficients leave no degrees of freedom between groups" in said(run)
    assert "clearly associated" not in said(run)


def test_a_bounded_coefficient_and_functions_of_an_effect_keep_the_allowance():
    low, high = smf.ols("y ~ arm", MEANS).fit().conf_int().loc["arm"]
    bounded = fitted("y ~ arm + (1 | clinic)", priors={"arm": "Uniform(-10, 10)"}).mle.parameters["arm"]
    assert kind_and_ends(bounded) == ("adjusted", approx((low, high), rel=1e-3))
    run = fitted("y ~ arm + (1 | clinic)", derive={"e": "exp(arm)", "d": "arm / sigma", "q": "arm / Intercept"})
    derived = run.mle.derived
    assert kind_and_ends(derived["e"]) == ("reml", approx(np.exp([low, high]), rel=1e-4))
    assert (derived["d"].reported.kind, derived["q"].reml.interval) == ("adjusted", None)
    assert derived["d"].adjusted[0] < 0
    assert "The plain LR test would call arm statistically significant" in said(run)
    assert "puts the SD of intercepts by clinic at" in said(run)


def test_neither_a_large_mean_nor_huge_groups_change_the_degrees_of_freedom():
    reml = fitted("y ~ arm + (1 | clinic)", table=TRIAL.assign(y=TRIAL.y + 1e8)).mle.reml["arm"]
    assert (reml.se, reml.df) == approx((smf.ols("y ~ arm", MEANS).fit().bse["arm"], 4), rel=1e-2)
    table = TRIAL.assign(n=10**5, y=np.round(10**5 * expit(SHIFTS - 2)))
    test = fitted("cbind(y, n - y) ~ arm + (1 | clinic)", table=table).results.models[0].regression.predictors["arm"]
    assert test.df_denominator == approx(4, abs=0.05)
