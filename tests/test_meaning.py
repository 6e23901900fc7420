"""Every number is what it is called. The data are simulated, and the expected figures are closed forms."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import Z, said
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.stats.proportion import confint_proportions_2indep

import workbench as wb

SAVED = Path(__file__).parent / "saved"
rng = np.random.default_rng(22)
TRIAL = pd.DataFrame({"arm": rng.choice(["A", "P"], 240), "sex": rng.choice(["f", "m"], 240)})
TRIAL["age"] = rng.normal(60, 8, 240).round()
TRIAL["is_a"] = TRIAL.arm == "A"
TRIAL["well"] = rng.binomial(1, expit(TRIAL.is_a - 0.5))
TRIAL["cost"] = np.exp(rng.normal(5 + 0.8 * TRIAL.is_a, 0.5))
TRIAL["visits"] = rng.binomial(1, np.where(TRIAL.is_a, 0.3, 0.8)) * (1 + rng.poisson(3, 240))
lifetimes = rng.exponential(np.where(TRIAL.is_a, 4, 2))
followed = rng.uniform(1, 6, 240)
TRIAL["years"] = np.minimum(lifetimes, followed).round(2) + 0.01
TRIAL["died"] = 1 * (lifetimes < followed)
ARMS = TRIAL.groupby("arm")


def fitted(formula, table=TRIAL, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


def regression(run):
    return run.results.models[0].regression


@pytest.fixture
def exported(tmp_path):
    return lambda run: run.export(tmp_path / "paper.md")[0].read_text(encoding="utf-8").replace("\\", "")


def test_deaths_over_person_time_have_rates_and_no_risks(exported):
    run = fitted("died ~ arm + offset(log(years))", family="poisson", effect="arm", by="sex")
    deaths, years = ARMS.died.sum(), ARMS.years.sum()
    difference = run.mle.derived["rate_difference[arm=P vs A]"]
    assert run.mle.derived["rate[arm=A, sex=f]"].estimate == approx(deaths.A / years.A)
    assert difference.estimate == approx(deaths.P / years.P - deaths.A / years.A)
    assert difference.se == approx(np.sqrt((deaths / years**2).sum()), rel=1e-5)
    assert regression(run).observed.groups["arm=P"].person_time == approx(years.P)
    text = exported(run)
    assert f"per unit of years is {deaths.P / years.P:.3f} against {deaths.A / years.A:.3f}" in text
    assert not re.search("risk|needed to treat|another family", text, re.IGNORECASE)


def test_a_mean_beyond_a_risks_range_is_not_called_one():
    run = fitted("well ~ is_a + age", TRIAL.assign(is_a=1 * TRIAL.is_a), family="poisson", effect="is_a=0,4")
    assert run.mle.derived["mean[is_a=4]"].estimate > 1
    assert "the adjusted mean of well is" in said(run)
    assert not re.search("risk of|needed to treat", said(run))


def test_a_modified_poisson_is_not_told_to_change():
    text = said(fitted("well ~ arm", pd.concat([TRIAL] * 5), family="poisson", robust=True, effect="arm"))
    assert "the risk of well = 1 is" in text and "a risk ratio of" in text
    assert not re.search("another family|logit|Try", text)


@pytest.mark.parametrize("outcome", ["log(cost)", "log10(cost / 1000)", "log(cost, base = 2)", "I(log2(3 * cost))"])
def test_the_ratio_of_a_logged_outcome_is_of_geometric_means(outcome):
    run = fitted(f"{outcome} ~ arm", effect="arm")
    geometric = ARMS.cost.agg(stats.gmean)
    assert run.mle.derived["ratio[arm=P vs A]"].estimate == approx(geometric.P / geometric.A)
    assert regression(run).observed.figures["ratio[arm=P vs A]"].estimate == approx(geometric.P / geometric.A)
    assert f"ratio of geometric means of {geometric.P / geometric.A:.3f}" in said(run)


@pytest.mark.parametrize("outcome", ["scale(cost)", "sqrt(cost)", "I(cost - 100)", "log(cost + 1)", "I(1 / cost)"])
def test_another_transform_has_no_ratio(outcome):
    run = fitted(f"{outcome} ~ arm", effect="arm")
    assert run.mle.derived["ratio[arm=P vs A]"].estimate is None
    assert "Ratio" not in repr(run)


def test_a_change_of_units_keeps_the_ratio():
    ratio = fitted("I(cost / 1000) ~ arm", effect="arm").mle.derived["ratio[arm=P vs A]"]
    assert ratio.estimate == approx(ARMS.cost.mean().P / ARMS.cost.mean().A)


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("cost ~ arm; shape ~ arm", "weibull", "ratio of Weibull scales"),
        ("Surv(years, died) ~ arm + strata(arm)", "weibull", "ratio of Weibull scales"),
        ("Surv(years, died) ~ arm; sigma ~ arm", "lognormal", "ratio of medians"),
        ("Surv(years, died) ~ arm + strata(sex)", "weibull", "time ratio"),
    ],
)
def test_a_ratio_under_a_changing_shape_is_named_for_what_it_is(formula, family, name):
    assert f"The {name} " in said(fitted(formula, family=family))


FATES = TRIAL.assign(status=TRIAL.died * np.where(TRIAL.index % 2, 1, 2))


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_risks_are_withheld_where_events_may_compete(family, exported):
    run = fitted("Surv(years, status == 2) ~ arm", FATES, family=family, effect="arm", time=2)
    assert run.mle.derived["mean[arm=A]"].estimate is None
    assert regression(run).observed.groups["arm=A"].risk.estimate is None
    assert ("competing = FALSE" in said(run), "Calculator" in run.html) == (True, False)
    assert not re.search(r"Risk at|Kaplan", exported(run))
    for use in (run.predict, run.validate):
        with pytest.raises(wb.InputError, match="competing"):
            use(FATES, time=2)


@pytest.mark.parametrize(("event", "events"), [("status == 2, competing = FALSE", [2]), ("status > 0", [1, 2])])
def test_risks_are_given_where_nothing_competes(event, events):
    run = fitted(f"Surv(years, {event}) ~ arm", FATES, family="exponential", effect="arm", time=2)
    arm = FATES[FATES.is_a]
    rate = arm.status.isin(events).sum() / arm.years.sum()
    assert run.mle.derived["mean[arm=A]"].estimate == approx(-np.expm1(-2 * rate))


def test_a_hurdles_crude_difference_is_welchs(exported):
    run = fitted("visits ~ arm + age; psi ~ arm + age", family="hurdle_poisson", effect="arm")
    welch = stats.ttest_ind(TRIAL.visits[~TRIAL.is_a], TRIAL.visits[TRIAL.is_a], equal_var=False)
    crude = regression(run).observed.figures["difference[arm=P vs A]"]
    means = ARMS.visits.mean()
    assert (crude.estimate, *crude.interval) == approx((means.P - means.A, *welch.confidence_interval()))
    assert f"| Difference in means | {means.P - means.A:.2f} (" in exported(run)


def test_a_crude_difference_of_risks_has_newcombes_interval():
    crude = regression(fitted("well ~ arm + age", effect="arm")).observed.figures["difference[arm=P vs A]"]
    events, sizes = ARMS.well.sum(), ARMS.size()
    assert crude.interval == approx(confint_proportions_2indep(events.P, sizes.P, events.A, sizes.A, method="newcomb"))


def test_a_crude_risk_is_kaplan_and_meiers():
    run = fitted("Surv(years, died) ~ arm + age", effect="arm", time=2)
    variance = 0
    for name, rows in ARMS:
        curve = sm.SurvfuncRight(rows.years, rows.died)
        last = np.searchsorted(curve.surv_times, 2, "right") - 1
        risk = regression(run).observed.groups[f"arm={name}"].risk
        assert (risk.estimate, risk.se) == approx((1 - curve.surv_prob[last], curve.surv_prob_se[last]))
        variance += curve.surv_prob_se[last] ** 2
    low, high = regression(run).observed.figures["difference[arm=P vs A]"].interval
    assert high - low == approx(2 * Z * np.sqrt(variance))


def test_each_row_twice_in_a_cluster_has_the_crude_error_of_the_rows_once():
    twice = pd.concat([TRIAL.assign(id=TRIAL.index)] * 2)
    once, clustered = (
        regression(fitted("Surv(years, died) ~ arm", table, effect="arm", time=2, cluster=cluster)).observed
        for table, cluster in ((TRIAL, None), (twice, "id"))
    )
    assert clustered.groups["arm=A"].risk.se == approx(once.groups["arm=A"].risk.se * np.sqrt(240 / 239))


VISITS = TRIAL.assign(patient=TRIAL.index).loc[TRIAL.index.repeat(np.where(TRIAL.sex == "f", 4, 1))]
VISITS["well"] = rng.binomial(1, expit(rng.normal(0, 1.5, 240)[VISITS.patient] + VISITS.is_a))


def test_the_first_table_counts_people(exported):
    text = exported(fitted("well ~ arm + sex", VISITS, cluster="patient", effect="arm")).replace("\u00a0", " ")
    women = (TRIAL.sex == "f").groupby(TRIAL.arm).sum()
    assert f"A (patient n = {TRIAL.is_a.sum()}; {VISITS.is_a.sum()} rows)" in text
    assert re.search(rf"\| sex f, n \(%\) \| {women.sum()} .*\| {women.A} .*\| {women.P} ", text)
    assert f"| well 1, n (%) | {VISITS.well.sum()} " in text


def test_one_reference_holds_throughout_and_a_conditional_ratio_says_so(exported):
    run = fitted("well ~ arm + (1 | patient)", VISITS, effect="arm=P,A")
    ratio = np.exp(-run.mle.parameters["arm[T.P]"].estimate)
    text = exported(run) + run.details().split("Robust standard errors")[0]
    assert re.search(rf"\(subject-specific, for a given patient\) is {ratio:.2f} \([^)]*\) for arm A against P", text)
    assert "The reference level was P for arm" in text
    assert not re.search("P (vs|against) A", text)


def test_a_period_is_no_predictor():
    early = TRIAL.assign(start=0.0, stop=TRIAL.years.clip(upper=1), died=TRIAL.died * (TRIAL.years <= 1), period=1)
    late = TRIAL[TRIAL.years > 1].assign(start=1.0, stop=lambda rows: rows.years, period=2)
    split = pd.concat([early, late])
    split["score"] = np.where(split.period == 1, 1, -1) * split.died + np.cos(np.arange(len(split)))
    text = said(fitted("Surv(start, stop, died) ~ score:factor(period)", split))
    assert "clearly associated with score." in text
    assert "The interaction score × period is statistically significant" in text
    assert not re.search("with period|and period|for period", text)


def test_an_interaction_in_a_further_formula_is_tested():
    run = fitted("visits ~ arm + sex; psi ~ arm * sex", family="hurdle_poisson", effect="arm", by="sex")
    larger, smaller = (smf.logit(f"I(1 * (visits > 0)) ~ arm {sign} sex", TRIAL).fit(disp=False) for sign in "*+")
    assert regression(run).effects[0].interaction.statistic == approx(2 * (larger.llf - smaller.llf), abs=1e-6)
    assert "no interaction" not in said(run)


def test_no_word_in_a_level_or_a_name_changes_a_meaning(exported):
    table = TRIAL.assign(vote=TRIAL.arm.map({"A": "vote against ban", "P": "vote against tax"}), psi_age=TRIAL.age)
    table["vote"] = table.vote.mask(table.index < 60, "abstain")
    priors = {"vote[T.vote against ban]": "Normal(0, 0.4)"}
    run = fitted("visits ~ vote + psi_age; psi ~ age", table, family="hurdle_poisson", priors=priors, sample=True)
    text = exported(run)
    chosen, default = text.split("We chose the priors")[1].split("The other priors")[:2]
    assert ("ban" in chosen, "tax" in chosen, "against tax" in default.split("\n")[0]) == (True, False, True)
    assert ("| psi_age, per unit |" in text, "| psi: age (log-odds) |" in text) == (True, True)


def test_rows_that_never_had_the_treatment_are_named():
    table = TRIAL.assign(arm=TRIAL.arm.mask(TRIAL.sex == "m", "P"))
    text = said(fitted("well ~ arm + sex", table, effect="arm"))
    assert (
        f"is never A where sex is m, yet the effect is averaged over those rows too ({(table.sex == 'm').mean():.0%}"
        in text
    )
    table = TRIAL.assign(arm=TRIAL.arm.mask(TRIAL.age > 60, "P"))
    assert "arm is never A where age lies outside" in said(fitted("well ~ arm + age", table, effect="arm"))
    assert "never" not in said(fitted("well ~ arm + sex + age", effect="arm"))


def test_a_time_at_which_an_arm_has_almost_nobody_at_risk():
    time = TRIAL.years[~TRIAL.is_a].nlargest(2).min()
    early, late = (said(fitted("Surv(years, died) ~ arm", effect="arm", time=t)) for t in (2, time))
    assert ("at risk:" in early, f"2 of {(~TRIAL.is_a).sum()} where arm is P" in late) == (False, True)


def test_no_median_rests_on_a_risk_set_of_one(exported):
    table = pd.DataFrame(
        {"t": [*range(1, 11), *range(1, 11)], "d": [1, *[0] * 8, 1, *[1] * 10], "arm": [0] * 10 + [1] * 10}
    )
    run = fitted("Surv(t, d) ~ arm", table)
    assert re.search(r"\| arm 0 \|.*\| withheld \|\n\| arm 1 \|.*\| 5.5 \(", exported(run))
    assert "A median is withheld where the curve reaches it by an event with nobody else at risk." in said(run)


@pytest.mark.parametrize(
    ("name", "values", "fix"),
    [
        ("CNSR", (1, 0), "CNSR == 0"),
        ("iscensored", ("yes", "no"), 'iscensored == "no"'),
        ("os_cens", (True, False), 'os_cens == "false"'),
    ],
)
def test_a_column_named_for_censoring_is_asked_about(name, values, fix):
    table = TRIAL.assign(**{name: np.where(TRIAL.died, values[1], values[0])})
    with pytest.raises(wb.InputError, match=fix):
        fitted(f"Surv(years, {name}) ~ arm", table)
    assert regression(fitted(f"Surv(years, {fix}) ~ arm", table)).survival.groups[0].events == TRIAL.died.sum()


def test_times_that_differ_by_rounding_are_tied():
    entry = 2000 + np.arange(240) * 0.07
    table = TRIAL.assign(tenths=TRIAL.years.round(1) + 0.1, entry=entry, exit=lambda rows: entry + rows.tenths)
    expected = smf.phreg("tenths ~ is_a", table, status=table.died, ties="efron").fit().params[0]
    assert fitted("Surv(exit - entry, died) ~ is_a", table).mle.parameters["is_a[T.True]"].estimate == approx(expected)


def test_counted_pairs_give_the_ratio_of_the_discordant_ones():
    table = pd.DataFrame({"pair": np.repeat(range(4), 2), "case": [1, 0] * 4, "exposed": [1, 1, 1, 0, 0, 1, 0, 0]})
    run = fitted(
        "case ~ exposed + strata(pair)", table.assign(n=np.repeat([12, 30, 10, 48], 2)), weights="n", sample=True
    )
    estimate = run.mle.parameters["exposed"]
    assert (estimate.estimate, estimate.se) == approx((np.log(3), np.sqrt(1 / 30 + 1 / 10)))
    assert (run.results.models[0].n, regression(run).units.groups) == (100, {"pair": 100})
    assert run.posterior.parameters["exposed"].sd == approx(estimate.se, rel=0.1)
    assert "counts whole sets" in repr(run)


def test_weights_that_look_like_a_surveys_get_a_caution():
    survey = TRIAL.assign(n=rng.integers(500, 9000, 240))
    assert "looks like a survey weight" in said(fitted("well ~ arm + age", survey, weights="n"))
    cells = pd.MultiIndex.from_product([range(50, 80), list("AP"), [0, 1]], names=["age", "arm", "well"]).to_frame()
    assert "survey" not in said(fitted("well ~ arm + age", cells.assign(n=survey.n[:120].to_numpy()), weights="n"))


def test_a_true_share_of_zero_is_no_slip():
    with pytest.raises(wb.InputError, match="can truly be 0 or 1") as refusal:
        fitted("I(visits / 20) ~ arm", family="beta")
    assert "end that" not in str(refusal.value)


def test_a_further_formulas_default_prior_allows_for_its_offset():
    table = TRIAL.assign(shift=12.0)
    plain, shifted = (
        regression(fitted(f"cost ~ 1; sigma ~ 1{offset}", table)).parameters["sigma_Intercept"].prior.distribution
        for offset in ("", " + offset(shift)")
    )
    centre = np.log(TRIAL.cost.std())
    assert (plain, shifted) == (f"Normal({centre:.1f}, 2.5)", f"Normal({centre - 12:.1f}, 2.5)")


def test_a_total_that_was_left_out_is_in_the_findings_and_the_methods(tmp_path, exported):
    lines = ["ward,cases,beds", "a,12,140", "b,31,215", "c,17,380", "d,25,199", "Total,85,934"]
    (tmp_path / "wards.csv").write_text("\n".join(lines))
    run = fitted("cases ~ beds", tmp_path / "wards.csv")
    assert "1 row of the file is left out as a total" in said(run)
    assert "We left out 1 row of the file that held totals" in exported(run)


def test_an_earlier_format_passes_on_no_count_as_a_risk_and_no_ratio_of_mean_logs(exported, tmp_path):
    for name, kept in (("format-3-person-time", "Rate ratio"), ("format-3-logged", "sigma: arm drug against control")):
        text = exported(wb.load(SAVED / name))
        assert kept in text
        assert not re.search("[Rr]isk|needed to treat|Ratio", text)
    copy = wb.load(wb.load(SAVED / "format-3-logged").save(tmp_path / "copy").parent)
    assert copy.mle.derived["ratio[arm=drug vs control]"].estimate is None


def test_three_events_in_thirteen_rows_make_no_predictor_clear():
    x = np.arange(13.0)
    table = pd.DataFrame({"x": x, "a": np.cos(3 * x), "b": np.sin(5 * x), "y": np.isin(x, (8, 11, 12)) * 1})
    text = said(fitted("y ~ x + a + b", table))
    assert "By LR tests with simulated p-values" in text
    assert ("is clearly associated" in text, "The χ² test would call x" in text) == (False, True)


def test_a_ratio_of_geometric_means_has_the_t_interval():
    table = TRIAL[:12]
    ends = np.exp(smf.ols("np.log(cost) ~ arm", table).fit().conf_int().loc["arm[T.P]"])
    assert fitted("log(cost) ~ arm", table, effect="arm").mle.derived["ratio[arm=P vs A]"].exact == approx(tuple(ends))


def test_a_true_model_of_person_time_is_not_said_to_run_the_wrong_way():
    scores = fitted("died ~ arm + offset(log(years))", TRIAL[::2], family="poisson").validate(TRIAL[1::2])
    rates = TRIAL[::2].groupby("arm").died.sum() / TRIAL[::2].groupby("arm").years.sum()
    assert scores.mean_predicted == approx((TRIAL[1::2].arm.map(rates) * TRIAL[1::2].years).mean())
    assert "slope" not in scores.text.lower()


def test_periods_of_follow_up_are_not_headed_as_people(exported):
    first = TRIAL.assign(start=0.0, stop=TRIAL.years / 2, died=0)
    periods = pd.concat([first, TRIAL.assign(start=TRIAL.years / 2, stop=TRIAL.years)], ignore_index=True)
    assert "All (480 rows)" in exported(fitted("Surv(start, stop, died) ~ arm", periods))


def test_an_interaction_in_the_spread_alone_is_none_of_the_effect():
    run = fitted("cost ~ arm + sex; sigma ~ arm * sex", effect="arm", by="sex")
    regression = run.results.models[0].regression
    assert regression.effects[0].interaction is None
    assert regression.subgroup_analyses[0].subgroups[0].model == "interaction_added"


def test_a_further_formula_takes_the_effects_reference_and_the_joint_test_has_its_own_row(exported):
    text = exported(fitted("visits ~ arm; psi ~ arm", family="hurdle_poisson", effect="arm=P,A"))
    shares = (TRIAL.visits > 0).groupby(TRIAL.arm).mean()
    log_odds = np.log(shares / (1 - shares))
    assert f"| psi: arm A vs P (log-odds) | −{log_odds.P - log_odds.A:.2f} (" in text
    assert re.search(r"\| arm, overall \(with psi\) \|  \| < 0.0001 \|\n\| arm A vs P \| [^|]+ \| 0\.\d\d \|", text)


def test_a_simulated_p_at_its_floor_is_given_as_a_bound():
    table = pd.DataFrame({"arm": list("ab") * 20, "y": [0, 1] * 12 + [0] * 16})
    assert "≤ 0.001" in repr(fitted("y ~ arm", table))
