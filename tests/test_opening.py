"""How a report opens: a short answer both ways, the cautions, and the assumptions with their verdicts."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import said
from pytest import approx
from scipy import stats

import workbench as wb

rng = np.random.default_rng(27)
SIZE = 400
TRIAL = pd.DataFrame({"arm": np.tile(["placebo", "drug"], SIZE // 2), "age": rng.normal(60, 10, SIZE).round()})
IS_DRUG = (TRIAL.arm == "drug").to_numpy()
TRIAL["days"] = rng.exponential(500 * np.exp(0.4 * IS_DRUG))
TRIAL["died"] = rng.binomial(1, 0.8, SIZE)
TRIAL["crossing"] = 500 * rng.weibull(np.where(IS_DRUG, 3, 0.7))
TRIAL["score"] = 0.15 * IS_DRUG + rng.normal(size=SIZE)
TRIAL["visits"] = rng.negative_binomial(1, 0.2, SIZE)


def opening(run):
    return [finding.text for finding in run.results.findings_in(None) if finding.kind == "result"]


def verdicts(run):
    return {finding.text.partition(":")[0]: finding.verdict for finding in run.results.findings if finding.verdict}


@pytest.fixture(scope="module")
def trial():
    return wb.regress(TRIAL, "Surv(days, died) ~ arm + age", effect="arm", time=365)


def test_a_cox_trial_opens_with_three_sentences_both_ways(trial):
    (answer,) = opening(trial)
    ratio, risks, posterior = re.split(r"(?<=\.) (?=[A-Z])", answer)
    expected = smf.phreg("days ~ arm + age", TRIAL, status=TRIAL.died, ties="efron").fit()
    found = re.fullmatch(
        r"The adjusted hazard ratio of .* is ([\d.]+) \(95% CI .*\) for arm placebo against drug.", ratio
    )
    assert float(found[1]) == approx(np.exp(expected.params[0]), abs=0.005)
    assert risks.startswith("The adjusted risk of died = 1 by 365 days is")
    found = re.match(r"The posterior puts the hazard ratio at ([\d.]+) \(95% credible interval", posterior)
    assert float(found[1]) == approx(np.exp(expected.params[0]), abs=0.03)


def test_every_other_finding_stands_in_its_section_of_the_page(trial):
    top, _, rest = trial.html.partition('<h2 id="answer">')
    beside = [finding for finding in trial.results.findings if finding.section and not finding.verdict]
    assert {finding.section for finding in beside} >= {"answer", "survival"}
    for finding in beside:
        start = finding.text[:25]
        assert start not in top
        assert start in (rest if finding.section == "answer" else rest.partition(f'id="{finding.section}"')[2])


def test_benefit_is_not_volunteered_and_its_keys_stay(trial):
    assert not re.search("benefit|needed to", said(trial) + trial.details(), re.IGNORECASE)
    assert trial.results.models[0].named_effects[0].comparisons[0].number_needed


@pytest.mark.parametrize("better", ["lower", "higher"])
def test_the_probability_of_benefit_is_of_the_direction_that_is_named(better):
    run = wb.regress(TRIAL, "score ~ arm", effect="arm=placebo,drug", better=better)
    higher = stats.norm.cdf(stats.ttest_ind(TRIAL.score[IS_DRUG], TRIAL.score[~IS_DRUG]).statistic)
    found = re.search(rf"probability of benefit \(a {better} mean\) is ([\d.]+)%", opening(run)[0])
    assert float(found[1]) / 100 == approx(higher if better == "higher" else 1 - higher, abs=0.03)


@pytest.mark.parametrize(("better", "verb"), [("lower", "treat"), ("higher", "harm")])
def test_fewer_events_are_a_harm_if_the_event_is_good(better, verb):
    table = pd.DataFrame({"arm": ["a", "b"], "yes": [40, 20], "no": [60, 80]})
    run = wb.regress(table, "cbind(yes, no) ~ arm", effect="arm", better=better, sample=False)
    assert f"As a number needed to {verb}, that is one fewer event in every 5.0" in said(run)


def test_better_needs_an_effect_and_a_direction():
    with pytest.raises(wb.InputError, match="Name that effect"):
        wb.regress(TRIAL, "score ~ arm", better="lower")
    with pytest.raises(wb.InputError, match="lower or higher"):
        wb.regress(TRIAL, "score ~ arm", effect="arm", better="up")


def test_a_reference_that_nobody_chose_is_explained_with_the_option_that_changes_it(trial):
    assert "The reference of arm is drug, only because it is first in the alphabet" in said(trial)
    typed = re.search(r'--effect "(.*?)"', said(trial))[1]
    changed = wb.regress(TRIAL, "score ~ arm", effect=typed, sample=False)
    assert "For arm drug against placebo" in said(changed)
    assert "reference" not in said(changed)


def test_each_assumption_has_its_verdict(trial):
    assert verdicts(trial)["Proportional hazards"] == "met"
    assert verdicts(trial)["A straight line in age"] == "not checked"
    crossing = wb.regress(TRIAL, "Surv(crossing, died) ~ arm", sample=False)
    assert verdicts(crossing)["Proportional hazards"] == "violated"
    counts = wb.regress(TRIAL, "visits ~ arm", family="poisson", sample=False)
    assert verdicts(counts)["No overdispersion"] == "violated"
    assert "met" not in verdicts(counts).values()
    skewed = wb.regress(TRIAL, "days ~ arm", sample=False)
    assert verdicts(skewed)["The outcomes follow the model's distribution"] == "violated"


def test_every_value_that_is_asked_for_has_its_ratio():
    (answer,) = opening(wb.regress(TRIAL, "Surv(days, died) ~ age", effect="age=50,60,70", sample=False))
    (slope,) = smf.phreg("days ~ age", TRIAL, status=TRIAL.died, ties="efron").fit().params
    found = re.findall(r"([\d.]+) \([^)]*\) for age [67]0 against 50", answer)
    assert list(map(float, found)) == approx(np.exp([10 * slope, 20 * slope]), abs=0.005)


def test_a_predictor_of_the_spread_alone_adjusts_nothing():
    run = wb.regress(TRIAL, "score ~ arm; sigma ~ age", effect="arm", sample=False)
    assert "adjusted" not in " ".join(finding.text for finding in run.results.findings)


def test_counts_out_of_trials_that_depart_from_the_binomial_violate_it():
    table = TRIAL.assign(yes=10 + TRIAL.died, no=10 - TRIAL.died)
    run = wb.regress(table, "cbind(yes, no) ~ arm", sample=False)
    assert verdicts(run)["The outcomes follow the model's distribution"] == "violated"


def test_unordered_levels_are_neither_lower_nor_higher():
    with pytest.raises(wb.InputError, match="no order"):
        wb.regress(
            TRIAL.assign(kind=TRIAL.visits % 3), "kind ~ arm", family="categorical", effect="arm", better="lower"
        )


def test_a_lower_hazard_of_one_cause_is_not_called_a_lower_risk():
    table = TRIAL.assign(cause=TRIAL.died * (1 + (TRIAL.visits > 5)))
    (answer,) = opening(wb.regress(table, "Surv(days, cause == 1) ~ arm", effect="arm", better="lower"))
    assert "benefit (a lower cause-specific hazard)" in answer
