"""--effect, --by and --case-control, against statsmodels, closed forms and SciPy."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import Z, highest, profile_end, said
from pytest import approx
from scipy import integrate, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime
from trial import TRIAL

import workbench as wb
from workbench.data import as_table
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.kinds.single_number import NUMERIC
from workbench.formula.families.supports import BINARY, COUNT, POSITIVE, REAL, SHARE
from workbench.formula.plan import Request, plan
from workbench.graph.reading.model_graph import ModelGraph

DIFFERENCE, RATIO = "difference[arm=drug vs control]", "ratio[arm=drug vs control]"
COLUMN_BY_SUPPORT = {REAL: "score", BINARY: "died", COUNT: "visits", POSITIVE: "cost", SHARE: "share"}


def two_arms(control, drug, size=50):
    return pd.DataFrame({"arm": ["control", "drug"], "died": [control, drug], "size": size})


def of_two_arms(*events, **options):
    return wb.regress(two_arms(*events), "cbind(died, size - died) ~ arm", effect="arm", **{"sample": False} | options)


def standardised(fit, table, **values):
    def mean(parameters):
        design = sm.formula.ols(fit.model.formula, pd.concat([TRIAL, table.assign(**values)])).exog[len(TRIAL) :]
        return np.mean(fit.model.predict(parameters, design))

    return mean


def by_delta(fit, function):
    gradient = approx_fprime(fit.params.to_numpy(), function, centered=True).ravel()
    return function(fit.params.to_numpy()), np.sqrt(gradient @ fit.cov_params() @ gradient)


@pytest.mark.parametrize(
    ("family", "link"), [(name, link) for name, f in FAMILIES.items() if f.kind is NUMERIC for link in f.links]
)
def test_a_familys_declared_mean_is_that_of_its_distribution(family, link):
    left = COLUMN_BY_SUPPORT[FAMILIES[family].support]
    if FAMILIES[family].is_out_of_trials and FAMILIES[family].support is COUNT:
        left = f"cbind({left}, clinic + 1)"
    formula = f"{left} ~ arm + scale(age) + offset(log(years))"
    (declaration,) = plan(as_table(TRIAL), Request([formula], [family], [link])).declarations
    model, regression = ModelGraph(declaration).compiled, declaration.regression
    x, (outcome,) = model.start + 0.3 * np.cos(np.arange(model.size)), model.outcomes
    mean = regression.targets.means(regression.variables)[None].rows(parameters_of(model, regression).rows(x))
    assert mean * (1 if outcome.trials is None else outcome.trials) == approx(outcome.mean.rows(x), rel=1e-9)


def test_standardised_risks_overall_and_in_subgroups():
    run = wb.regress(TRIAL, "died ~ arm * site + age", effect=["arm", "age=50,70"], by="site", sample=False)
    fit, south = smf.logit("died ~ arm * site + age", TRIAL).fit(disp=False), TRIAL[TRIAL.site == "south"]
    drug, control = (standardised(fit, TRIAL, arm=arm) for arm in ("drug", "control"))
    old, young = (standardised(fit, south, age=age) for age in (70, 50))
    for label, function in {
        "mean[arm=drug]": drug,
        DIFFERENCE: lambda b: drug(b) - control(b),
        RATIO: lambda b: drug(b) / control(b),
        "difference[age=70 vs 50, site=south]": lambda b: old(b) - young(b),
    }.items():
        record = run.mle.derived[label]
        assert (record.estimate, record.se) == approx(by_delta(fit, function), rel=1e-5)
    statistic = 2 * (fit.llf - smf.logit("died ~ arm + site + age", TRIAL).fit(disp=False).llf)
    by_arm, by_age = run.results.models[0].regression.effects
    assert (by_arm.interaction.p, by_age.interaction) == (approx(stats.chi2.sf(statistic, 2)), None)
    assert "By the test of interaction, the odds ratio for arm" in said(run)
    assert run.effects.loc[(slice(None), "arm", "drug", "", "difference"), "estimate"].item() == approx(
        drug(fit.params) - control(fit.params)
    )


@pytest.mark.parametrize("events", [(20, 8), (12, 9), (10, 0), (50, 41)])
def test_the_profile_of_a_risk_difference_also_where_an_arm_has_no_events(events):
    def loglik(difference):
        def at(p):
            return stats.binom.logpmf(events, 50, np.clip([p, p + difference], 1e-300, 1)).sum()

        low, high = max(0, -difference), min(1, 1 - difference)
        return max(highest(at, low, high), at(low), at(high))

    estimate, record = (events[1] - events[0]) / 50, of_two_arms(*events).mle.derived[DIFFERENCE]
    assert record.estimate == approx(estimate)
    ends = [profile_end(loglik, loglik(estimate), estimate, outside) for outside in (-0.99, 0.99)]
    assert record.profile == approx(ends, abs=1e-5)


def test_an_arm_with_no_events_has_a_risk_and_a_ratio_of_zero():
    derived = of_two_arms(10, 0).mle.derived
    assert derived["mean[arm=drug]"].profile == approx((0, 1 - np.exp(-(Z**2) / 100)), abs=1e-6)
    assert (derived[RATIO].estimate, derived[RATIO].se, derived[RATIO].profile[0]) == (0, None, 0)


def test_the_number_needed_to_treat_and_the_probability_of_benefit():
    run = of_two_arms(20, 8, sample=True, priors={"Intercept": "Flat()", "arm": "Flat()"}, better="lower")
    (low, high), (comparison,) = run.mle.derived[DIFFERENCE].profile, run.results.models[0].named_effects[0].comparisons
    assert comparison.number_needed.estimate == approx(-1 / 0.24)
    assert comparison.number_needed.interval == (approx((1 / high, 1 / low)),)
    # Flat on the log odds, each arm's risk has a beta posterior.
    higher = integrate.quad(lambda p: stats.beta.pdf(p, 20, 30) * stats.beta.sf(p, 8, 42), 0, 1)[0]
    assert run.posterior.derived[DIFFERENCE].p_positive == approx(higher, abs=0.004)
    first = run.results.findings[0].text
    assert "The risk of died is 16.0% against 40.0%" in first
    assert "−24.0 percentage points" in first
    assert "one fewer event in every 4.2" in said(run)
    assert "probability of benefit" in first


def test_where_the_difference_may_be_zero_the_number_needed_has_two_parts():
    run = of_two_arms(12, 9, better="lower")
    low, high = run.mle.derived[DIFFERENCE].profile
    needed = json.loads(run.results.to_json())["models"][0]["regression"]["effects"][0]["comparisons"][0][
        "number_needed"
    ]
    assert needed["interval"] == [["-inf", approx(1 / low)], [approx(1 / high), "inf"]]
    assert f"one fewer in {-1 / low:.1f}, through no difference, to one more in" in said(run)


def test_a_linear_models_difference_has_its_exact_interval_whatever_the_offset():
    run = wb.regress(TRIAL, "score ~ arm + age + offset(years)", family="gaussian", effect="arm", sample=False)
    fit = smf.ols("I(score - years) ~ arm + age", TRIAL).fit()
    assert run.mle.derived[DIFFERENCE].exact == approx(tuple(fit.conf_int().loc["arm[T.drug]"]))
    mean = run.mle.derived["mean[arm=drug]"]
    assert mean.estimate == approx(fit.predict(TRIAL.assign(arm="drug")).mean() + TRIAL.years.mean())
    assert np.mean(mean.profile) == approx(mean.estimate)


def test_the_mean_of_a_zero_inflated_count_has_psi_in_it():
    run = wb.regress(TRIAL, "visits ~ arm + age", family="zero_inflated_poisson", effect="arm", sample=False)
    fit = sm.ZeroInflatedPoisson.from_formula("visits ~ arm + age", TRIAL).fit(
        method="newton", maxiter=200, disp=False, start_params=[-1, -1, -0.7, 0.04]
    )
    inflation, intercept, drug, age = fit.params
    expected = expit(-inflation) * np.exp(intercept + drug + age * TRIAL.age).mean()
    assert run.mle.derived["mean[arm=drug]"].estimate == approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("link", "inverse"), [("logit", expit), ("probit", stats.norm.cdf), ("cloglog", lambda e: -np.expm1(-np.exp(e)))]
)
def test_with_random_effects_the_risk_is_averaged_over_new_groups(link, inverse):
    mle = wb.regress(TRIAL, "died ~ arm + (1 | clinic)", link=link, effect="arm", sample=False, profile=False).mle
    intercept, drug, sigma = (parameter.estimate for parameter in mle.parameters.values())
    expected = integrate.quad(lambda z: inverse(intercept + drug + sigma * z) * stats.norm.pdf(z), -9, 9)[0]
    assert mle.derived["mean[arm=drug]"].estimate == approx(expected, rel=1e-6)


@pytest.mark.slow
def test_random_slopes_add_their_variance_at_the_chosen_value():
    table = TRIAL.assign(t=TRIAL.years - 1, visits=TRIAL.visits * (1 + (TRIAL.clinic % 3 == 0) * (TRIAL.years > 1.2)))
    options = {"family": "poisson", "effect": {"t": [0, 0.8]}, "sample": False, "profile": False}
    mle = wb.regress(table, "visits ~ t + (t | clinic)", **options).mle
    a, b, first, second, correlation = (parameter.estimate for parameter in mle.parameters.values())
    variance = first**2 + 1.6 * correlation * first * second + 0.64 * second**2
    assert mle.derived["mean[t=0.8]"].estimate == approx(np.exp(a + 0.8 * b + variance / 2))


def test_frequencies_give_what_the_repeated_rows_give():
    table = TRIAL.assign(n=1 + TRIAL.clinic % 3)
    short, long = (
        wb.regress(rows, "died ~ arm + age", effect=["arm", "age"], by="site", sample=False, **more).effects
        for rows, more in ((table, {"weights": "n"}), (table.loc[table.index.repeat(table.n)], {}))
    )
    pd.testing.assert_frame_equal(short, long, rtol=1e-5)


def test_the_findings_open_with_the_effect_though_a_model_without_it_is_best():
    run = wb.regress(TRIAL, "died ~ arm + age", "died ~ arm + age + site", effect="site=west,north", sample=False)
    assert "for site north against west" in run.results.findings[0].text
    assert run["died ~ arm + age"].mle.derived == {}


def test_values_beyond_the_rows_are_called_an_extrapolation():
    assert "extrapolation" in said(wb.regress(TRIAL, "died ~ age", effect="age=60,120", sample=False))
    assert "extrapolation" not in said(wb.regress(TRIAL, "died ~ age", effect="age", sample=False))


def test_a_case_control_sample_gives_odds_ratios_and_no_risk():
    run = wb.regress(TRIAL, "died ~ arm + age", effect="age=50,70", case_control=True)
    fit, regression = smf.logit("died ~ arm + age", TRIAL).fit(disp=False), run.results.models[0].regression
    assert run.mle.derived["odds_ratio[age=70 vs 50]"].estimate == approx(np.exp(20 * fit.params["age"]))
    assert run.mle.derived["difference[age=70 vs 50]"].estimate is None
    assert run.posterior.derived["mean[age=50]"].mean is None
    assert (regression.risks, regression.score) == (None, None)
    assert "Calculator" not in run.html
    assert "Risk by" not in run.html
    with pytest.raises(wb.InputError, match="case-control"):
        run.predict(TRIAL)
    page = wb.regress(TRIAL, "died ~ arm + age", effect="arm", sample=False).html
    assert (
        page.count("share of events") == 6
    )  # the answer, the calculator, the effect, the risks, the curves and the score


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"effect": "arn"}, "Did you mean arm"),
        ({"effect": "arm=control,drgu"}, "Did you mean drug"),
        ({"effect": "arm=drug"}, "two or more values"),
        ({"effect": "arm=drug,drug"}, "values that differ"),
        ({"effect": "age=old,young"}, "holds numbers"),
        ({"effect": "age=0,70"}, "cannot set age to 0"),
        ({"by": "site"}, "Name that effect"),
        ({"effect": "arm", "by": "arm"}, "another column"),
        ({"effect": "arm", "by": "sit"}, "Did you mean site"),
        ({"effect": "arm", "by": "years"}, "column of bands"),
        ({"case_control": True, "link": "probit"}, "needs a logit"),
    ],
)
def test_refusals(asked, message):
    with pytest.raises(wb.InputError, match=message):
        wb.regress(TRIAL, "died ~ arm + log(age)", **asked)


def test_the_command_draws_a_forest_in_which_labels_stay_text(command, tmp_path, open_page):
    TRIAL.assign(site=TRIAL.site.replace("west", "<script>a()</script>")).to_csv(tmp_path / "t.csv", index=False)
    done = command("fit", "t.csv", "died ~ arm * site", "--effect", "arm", "--by", "site", "--out", "run")
    assert "Risk difference" in done.stdout
    page = open_page(tmp_path / "run" / "report.html")
    assert "<script>a()</script>" in page.locator("svg[aria-label*='control, by subgroup']").text_content()
