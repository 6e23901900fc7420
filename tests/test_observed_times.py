"""What is observed of a time to an event, against R's survfit, survdiff, pyears and cuminc. The data are simulated."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

import workbench as wb
from workbench.formula.families.baseline_hazard import Baseline

FOLDER = Path(__file__).parent / "r"
EXPECTED = json.loads((FOLDER / "observed.json").read_text())
ROWS = pd.read_csv(FOLDER / "follow_up.csv")
ROWS["id"] = ROWS.index
ROWS["fate"] = ROWS.died * np.where(ROWS.age % 3 == 0, 2, 1)
FATES = "fate == 1, competing = fate == 2"
MODELS = {
    "plain": ("Surv(months, died) ~ site + age + strata(arm)", {"label": ["died=death", "site=Region"]}),
    "weighted": ("Surv(months, died) ~ site + strata(arm)", {"weights": "copies"}),
    "competing": (f"Surv(months, {FATES}) ~ site", {}),
    "weighted_competing": (f"Surv(months, {FATES}) ~ site", {"weights": "copies"}),
    "late": ("Surv(entry, months, died) ~ site", {"cluster": "id"}),
    "late_competing": (f"Surv(entry, months, {FATES}) ~ site", {"cluster": "id"}),
    "clustered": ("Surv(months, died) ~ site", {"cluster": "clinic"}),
}


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, sample=False, profile=False, **options)


@cache
def run_of(name):
    formula, options = MODELS[name]
    return fitted(formula, effect="site", time=15, **options)


def assert_holds(found, expected, path=""):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{path}.{key}")
    else:
        assert found == approx(expected, rel=1e-7), path


@pytest.mark.parametrize("name", MODELS)
def test_the_observed_figures_are_those_of_r(name):
    observed = run_of(name).results.models[0].regression.observed
    assert_holds(observed.model_dump(), EXPECTED[name])


def exported(run, folder):
    return run.export(folder / "paper.md")[0].read_text(encoding="utf-8").replace("\\", "")


def beside_table(run):
    return " ".join(finding.text for finding in run.results.findings_in("survival"))


def percent_cell(figure):
    low, high = figure["interval"]
    return f"{100 * figure['estimate']:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def test_a_difference_of_restricted_means_adds_the_variances():
    east, west = (EXPECTED["plain"]["groups"][f"site={site}"]["rmst"] for site in ("east", "west"))
    found = run_of("plain").results.models[0].regression.observed.figures["rmst_difference[site=west vs east]"]
    assert (found.estimate, found.se) == approx((west["estimate"] - east["estimate"], np.hypot(west["se"], east["se"])))


def test_the_table_and_the_sentences_give_rs_numbers_under_their_names(tmp_path):
    run, expected = run_of("plain"), EXPECTED["plain"]
    paper = exported(run, tmp_path)
    groups = expected["groups"].values()
    assert "| Region | east | north | west |" in paper
    assert f"| Observed | {' | '.join(percent_cell(group['risk']) for group in groups)} |" in paper
    east = expected["groups"]["site=east"]
    assert f"| Events per 100 person-years | {1200 * east['events'] / east['person_time']:.1f} (" in paper
    stratified = expected["tests"]["site"]["stratified_log_rank"]
    test = f"p = {stratified['p']:.2f}"
    assert f"log-rank test, stratified by arm, gave {test} (χ² = {stratified['statistic']:.2f} on 2 df)" in paper
    for text in (f"Stratified log-rank {test}", "Free of death (%)", "Time (months)", "Number at risk"):
        assert text in run.html


def test_competing_events_have_no_kaplan_meier_figure_and_a_cause_specific_test(tmp_path):
    run = run_of("competing")
    assert "log-rank test of the cause-specific hazard" in beside_table(run)
    assert f"cumulative incidence gave p = {EXPECTED['competing']['tests']['site']['gray']['p']:.2f}" in beside_table(
        run
    )
    paper = exported(run, tmp_path)
    assert not re.search("(?<!reverse )Kaplan|Median time|Restricted mean", paper)
    assert "Cumulative incidence of the competing event, fate = 2, by site. Unadjusted Aalen–Johansen" in paper


def test_under_clusters_only_the_robust_test_is_quoted():
    p = EXPECTED["clustered"]["log_rank"]["p_robust"]
    assert f"with a variance clustered by clinic, gave p = {p:.2f}." in beside_table(run_of("clustered"))
    assert not any(group.low for group in run_of("clustered")._files.report_data.models[0].survival.groups)


@pytest.mark.parametrize("name", ["plain", "competing"])
def test_a_curve_and_its_band_pass_through_rs(name):
    plot = run_of(name)._files.report_data.models[0].survival
    assert plot.ticks[:3] == (0, 6, 12)
    for curve in plot.groups:
        step = np.searchsorted(curve.observed.x, 15, "right") - 1
        heights = np.array([curve.low[step], curve.observed.y[step], curve.high[step]])
        risk = EXPECTED[name]["groups"][f"site={curve.label}"]["risk"]
        assert sorted(heights if plot.competing else 1 - heights) == approx(
            sorted([risk["estimate"], *risk["interval"]])
        )
        own = ROWS[ROWS.site == curve.label]
        assert curve.at_risk == tuple((own.months >= tick).sum() for tick in plot.ticks)
        assert set(curve.censored) == set(own.months[own.died == 0])


def test_two_chosen_levels_are_compared_alone_and_with_no_time():
    run = fitted("Surv(months, died) ~ site", effect="site=west,east")
    observed = run.results.models[0].regression.observed
    two = ROWS[ROWS.site != "north"]
    assert (observed.log_rank.statistic, observed.log_rank.p) == approx(survdiff(two.months, two.died, two.site))
    assert observed.groups["site=west"].risk is None
    assert "The median follow-up was 27 months (interquartile range 16 to 35)." in beside_table(run)
    assert [curve.label for curve in run._files.report_data.models[0].survival.groups] == ["west", "east"]


@pytest.mark.parametrize(("time", "has_risk"), [(15, False), (30, True)])
def test_an_arm_that_enters_after_the_others_events_has_no_contrast_of_risks(time, has_risk, tmp_path):
    delay = 20 * (ROWS.site == "west")
    table = ROWS.assign(entry=ROWS.entry + delay, months=ROWS.months + delay)
    run = fitted("Surv(entry, months, died) ~ site", table, effect="site", time=time, cluster="id")
    observed = run.results.models[0].regression.observed
    assert (observed.groups["site=west"].risk.estimate is not None) == has_risk
    assert "difference[site=north vs east]" in observed.figures
    assert not {"difference[site=west vs east]", "ratio[site=west vs east]"} & set(observed.figures)
    paper = exported(run, tmp_path)
    assert f"by {time} months, from the earliest entry, was" in paper
    assert "two are compared only if both had entered before either had an event" in paper
    assert ("withheld for a level whose own follow-up does not show that time" in paper) != has_risk


def test_a_time_beyond_every_arms_follow_up_says_why_no_risk_is_observed(tmp_path):
    run = fitted("Surv(months, died) ~ arm", ROWS[ROWS.months < 31], effect="arm", time=40, family="exponential")
    assert "Observed risks are withheld for a level whose own follow-up does not show" in exported(run, tmp_path)


def test_the_curve_of_rows_that_may_be_one_persons_says_so():
    assert "if a person can have several, this is not the time to the first" in fitted(MODELS["late"][0]).html
    assert "if a person can have several" not in run_of("late").html


def test_a_long_curve_is_thinned_to_less_than_the_width_of_its_line():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"days": rng.uniform(1, 2000, 3000), "died": rng.integers(2, size=3000)})
    plot = fitted("Surv(days, died) ~ 1", table, family="exponential")._files.report_data.models[0].survival
    (curve,) = plot.groups
    assert (plot.ticks, len(curve.observed.x) < 410, len(curve.censored) < 75) == ((0, 1, 2, 3, 4, 5), True, True)
    exact = SurvfuncRight(table.days / 365.25, table.died)
    heights = np.append(1, exact.surv_prob)[np.searchsorted(exact.surv_times, np.add(curve.observed.x, 1e-6), "right")]
    assert curve.observed.y == approx(heights, abs=1e-6)
    delays = np.array(curve.observed.x)[np.searchsorted(curve.observed.x, exact.surv_times - 1e-6)] - exact.surv_times
    assert delays.max() < exact.surv_times[-1] / 390


def test_a_thinned_baseline_keeps_the_large_steps_at_its_end():
    count = 20_000
    hazards = np.cumsum(1 / np.arange(count, 0, -1))  # Nelson and Aalen's, with no censoring
    zeros, times = np.zeros(count), np.arange(1.0, count + 1)
    whole = Baseline(times[-1:], zeros.astype(int), times, np.log(hazards), zeros, zeros[:, None], zeros[:1])
    thinned = whole.thinned(4000)
    assert len(thinned.times) < count / 4
    assert np.exp(thinned.intercepts[np.searchsorted(thinned.times, times, "right") - 1]) == approx(hazards, rel=0.002)


def test_a_model_with_no_parameter_still_has_its_curve_and_its_table(tmp_path):
    paper = exported(fitted("Surv(months, died) ~ 1"), tmp_path)
    assert f"| All | 200 | {ROWS.died.sum()} | {ROWS.months.sum() / 12:.0f} |" in paper
    assert "Unadjusted Kaplan–Meier estimates, with the numbers at risk" in paper
