"""Words that a reader knows, the answer first, and the tables for a student."""

import math
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import said
from pytest import approx
from scipy.special import expit

import workbench as wb
from workbench.common.words import natural_order
from workbench.results.records.report_data import ReportData

rng = np.random.default_rng(6)
TRIAL = pd.DataFrame({"rx": rng.choice(["Lev", "Obs"], 500), "sex": rng.choice(["f", "m"], 500)}).assign(
    week=rng.integers(1, 6, 500), dose=rng.choice(["0-39", "40-79", "120+"], 500)
)
TRIAL["status"] = np.where(rng.random(500) < expit(1.5 * (TRIAL.week > 2) - 1.0 * (TRIAL.rx == "Lev")), "died", "alive")
SMALLER = 'I(status == "died") ~ relevel(rx, "Obs") + sex + I(week > 2) + dose'


@pytest.fixture(scope="module")
def run():
    return wb.regress(TRIAL, SMALLER, SMALLER.replace("+ sex", "* sex"))


def test_the_findings_hold_no_code(run):
    text = " ".join(finding.text for finding in run.results.findings if not finding.is_advice)
    assert not re.search(r'relevel|I\(|~|\[T\.|True|"', text)
    assert all(
        words in text for words in ("for week over 2 against at most 2", "for rx Lev against Obs", "adding rx × sex")
    )
    assert run["Model 2"].description == "Model 1, adding rx × sex"


def test_a_verdict_names_a_coefficient_with_its_scale():
    table = TRIAL.assign(status=TRIAL.status.mask(TRIAL.dose == "120+", "alive"))
    run = wb.regress(table, SMALLER, sample=False)
    assert "the log-odds coefficient of dose 120+ against 0-39 goes to −infinity" in said(run)
    assert "dose[T.120+]" in run.mle.message


def test_the_terminal_gives_the_answer_first_and_a_row_to_a_line(run):
    lines = repr(run).splitlines()
    assert (max(map(len, lines)) <= 80, len(lines) < 60, lines.index("Findings") < 5) == (True,) * 3
    fit = smf.logit("died ~ rx + sex + I(week > 2) + dose", TRIAL.assign(died=1 * (TRIAL.status == "died"))).fit(
        disp=False
    )
    (row,) = (line for line in lines if line.startswith("  rx Lev vs Obs"))
    mle, posterior = map(float, re.findall(r"([\d.]+) \(", row))
    assert (mle, posterior) == (approx(np.exp(-fit.params["rx[T.Obs]"]), rel=0.002), approx(mle, rel=0.04))
    assert [line.split()[1] for line in lines if line.startswith("  dose ") and " vs 0-39" in line] == ["40-79", "120+"]
    assert 'relevel(rx, "Obs")[T.Lev]' in run.details()


@pytest.mark.parametrize(
    "levels",
    [
        ["0-39", "40-79", "120+"],
        ["<5", "5-9", "10-14", "≥15"],
        ["under 18", "18 to 64", "over 64"],
        ["stage 2", "stage 10", "unknown"],
        ["(-10,-5]", "(-5,0]", "(0,5]", "(5,100]"],
        ["500-999", "1,000-4,999", "5,000+"],
    ],
)
def test_natural_order(levels):
    assert natural_order(sorted(levels, key=str.casefold)) == levels


def test_an_order_that_was_chosen_stays():
    assert natural_order(["low", "grade 3", "grade 2", "grade 1"]) == ["low", "grade 3", "grade 2", "grade 1"]


def test_newtons_own_steps_and_each_counts_probability(measles_folder):
    poisson = ReportData.model_validate_json((measles_folder / "exhibits.json").read_bytes()).models[1]
    steps = [0.0]
    for _ in poisson.search.climb.values[1:]:
        steps.append(steps[-1] + 5 / (10 * math.exp(steps[-1])) - 1)
    assert len(steps) > 3
    assert poisson.search.climb.estimates[0] == approx(steps, abs=1e-6)
    assert poisson.search.climb.gradients[0] == approx(5 - 10 * np.exp(steps), abs=1e-6)
    counts = poisson.chances.values
    assert np.exp(poisson.chances.logs) == approx([math.exp(-0.5) * 0.5**y / math.factorial(int(y)) for y in counts])


@pytest.mark.parametrize(
    ("smaller", "larger", "change"),
    [
        ("week", "factor(week)", "replacing week by week as categories"),
        (
            "poly(week, 2)",
            "poly(week, 3)",
            "replacing a polynomial in week (degree 2) by a polynomial in week (degree 3)",
        ),
        ("0 + week", "week", "adding the intercept"),
        ("sex", "sex + log(week, 10)", "adding log to base 10 of week"),
    ],
)
def test_a_comparison_says_what_differs(smaller, larger, change):
    formulas = (f'I(status == "died") ~ {right}' for right in (smaller, larger))
    assert wb.regress(TRIAL, *formulas, sample=False, profile=False).results.lr_tests[0].change == change
