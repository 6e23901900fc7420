"""--derive, against closed forms."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from helpers import COUNTS, Z, model_of, said
from pytest import approx
from scipy import optimize, stats
from trial import TRIAL

import workbench as wb

RATE = 0.5  # the MLE of the counts' mean, whose SE is √(0.5 / 10)


def rate():
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("exp(-rate)", lambda r: np.exp(-r)),
        (
            "log(rate, base = 3) + log2(rate) - log10(rate) * log1p(rate)",
            lambda r: np.emath.logn(3, r) + np.log2(r) - np.log10(r) * np.log1p(r),
        ),
        ("-sqrt(rate)^3 / 2", lambda r: -(r**1.5) / 2),
        ("pmax(rate, 0.01) + abs(-rate) + I(sin(rate) - cos(rate))", lambda r: 2 * r + np.sin(r) - np.cos(r)),
    ],
)
def test_a_monotone_function_carries_the_profile_and_the_posterior_over(text, function):
    run = wb.fit(model_of(rate), derive={"f": text})
    ends = [
        optimize.brentq(lambda r: 10 * (2 * (r - RATE) - np.log(r / RATE)) - Z**2, *bracket)
        for bracket in ((0.01, RATE), (RATE, 3))
    ]
    record, slope = run.mle.derived["f"], (function(RATE + 1e-6) - function(RATE - 1e-6)) / 2e-6
    assert (record.estimate, record.se) == approx((function(RATE), abs(slope) * np.sqrt(0.05)), rel=1e-6)
    assert record.profile == approx(sorted(function(np.array(ends))), rel=1e-4)
    assert run.posterior.derived["f"].median == approx(
        function(stats.gamma(7, scale=1 / 11).median()), abs=0.15 * record.se
    )
    assert "f" in run.draws().posterior


def test_a_comparison_has_a_posterior_probability_and_no_standard_error():
    run = wb.fit(model_of(rate), derive="high = rate > 0.6")
    assert (run.mle.derived["high"].estimate, run.mle.derived["high"].se) == (0, None)
    assert run.posterior.derived["high"].mean == approx(stats.gamma(7, scale=1 / 11).sf(0.6), abs=0.04)


def test_names_with_signs_earlier_results_and_effects_can_be_used():
    derive = [
        "gap = site[T.west] - `site[T.south]` + 1",
        "twice = 2 * gap",
        "per_100 = 100 * difference[arm=drug vs control]",
        "bend = log(age) + arm[T.drug]:log(age)",
    ]
    mle = wb.regress(TRIAL, "score ~ site + arm * log(age)", effect="arm", derive=derive, sample=False).mle
    fit = smf.ols("score ~ site + arm * np.log(age)", TRIAL).fit()
    ends = fit.t_test("site[T.west] - site[T.south]").conf_int()[0] + 1
    assert mle.derived["gap"].exact == approx(ends)
    assert mle.derived["twice"].profile == approx(2 * np.array(mle.derived["gap"].profile))
    assert np.mean(mle.derived["gap"].profile) == approx(ends.mean())
    assert mle.derived["per_100"].se == approx(100 * mle.derived["difference[arm=drug vs control]"].se)
    assert mle.derived["bend"].estimate == approx(fit.params["np.log(age)"] + fit.params["arm[T.drug]:np.log(age)"])


def test_it_goes_to_each_model_that_has_its_names():
    fixed = model_of(lambda: pm.Poisson("y", 0.86, observed=COUNTS))
    run = wb.compare({"fixed": fixed, "free": model_of(rate)}, derive="none = exp(-rate)", sample=False)
    assert (run["fixed"].mle.derived, list(run["free"].mle.derived)) == ({}, ["none"])
    assert "none is 0.607" in run.results.findings[0].text


def test_one_that_needs_the_latents_has_a_posterior_alone():
    derive = ["gap = 1|clinic[0] - 1|clinic[1]", "icc = 1|clinic_sigma^2 / (1|clinic_sigma^2 + sigma^2)"]
    run = wb.regress(TRIAL, "score ~ 1 + (1 | clinic)", derive=derive, profile=False)
    fit, effects = smf.mixedlm("score ~ 1", TRIAL, groups="clinic").fit(reml=False), run.draws().posterior["1|clinic"]
    assert list(run.mle.derived) == ["icc[clinic]", "icc"]
    assert run.mle.derived["icc[clinic]"].estimate == approx(run.mle.derived["icc"].estimate)
    assert run.mle.derived["icc"].estimate == approx(1 / (1 + fit.scale / fit.cov_re.iloc[0, 0]), rel=1e-3)
    assert run.posterior.derived["gap"].mean == approx(float((effects[..., 0] - effects[..., 1]).mean()))


def test_one_with_no_value_at_the_mle_says_so():
    run = wb.fit(model_of(rate), derive="f = log(rate - 2)")
    assert (run.mle.derived["f"].estimate, run.posterior.derived["f"].p_positive) == (None, None)
    assert "f has no finite value at the MLE" in said(run)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exp(rate)", "Write a name, = and an expression"),
        ("f = exp(rat)", "Did you mean rate"),
        ("f = epx(rate)", "Did you mean exp"),
        ("f = __import__('os')", "cannot work out"),
        ("f = rate +", "cannot be read"),
        ("f = 2", "from 1 to 200"),
        ("rate = 2 * rate", "has already"),
        (["f = rate", "f = rate"], "twice"),
        ("f = " + "(" * 50 + "rate" + ")" * 50, "nested"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(wb.InputError, match=message):
        wb.fit(model_of(rate), derive=text)


def test_a_ratio_whose_denominator_may_be_zero_has_no_finite_end_there():
    run = wb.regress(TRIAL, "score ~ site", derive="inverse = 1 / site[T.south]", sample=False)
    slope = run.mle.parameters["site[T.south]"]
    assert slope.profile[0] < 0 < slope.profile[1]
    expected = (1 / slope.profile[1], np.inf) if slope.estimate > 0 else (-np.inf, 1 / slope.profile[0])
    assert run.mle.derived["inverse"].profile == approx(expected, rel=1e-4)
    assert "past infinity" in said(run)
