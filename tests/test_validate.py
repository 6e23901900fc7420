"""`workbench validate`, against statsmodels and sums written out."""

import json
import shutil

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import Z, model_of
from pytest import approx
from scipy import stats
from scipy.special import expit, logit
from test_saved_formats import SAVED, TABLE
from trial import TRIAL, trial

import workbench as wb

OTHER, FORMULA = trial(seed=1, rows=300), "died ~ arm + age"
RISK = smf.logit(FORMULA, TRIAL).fit(disp=False).predict(OTHER).to_numpy()


@pytest.fixture(scope="module")
def run():
    return wb.regress(TRIAL, FORMULA, sample=False)


def test_the_scores_of_a_risk_and_their_intervals(run):
    scores, y = run.validate(OTHER), OTHER.died.to_numpy()
    wins = (np.sign(np.round(RISK[y == 1, None] - RISK[y == 0], 12)) + 1) / 2
    auc, error = wins.mean(), np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    assert (scores.n, scores.auc) == (300, approx(auc))
    assert scores.intervals["auc"] == approx(expit(logit(auc) + np.array([-Z, Z]) * error / (auc * (1 - auc))))
    assert (scores.brier, scores.log_score) == approx(
        (np.mean((y - RISK) ** 2), stats.bernoulli.logpmf(y, RISK).mean())
    )
    slope = sm.Logit(y, sm.add_constant(logit(RISK))).fit(disp=False)
    shift = sm.Logit(y, np.ones(300), offset=logit(RISK)).fit(disp=False)
    for name, fit in (("calibration_slope", slope), ("calibration_intercept", shift)):
        assert (getattr(scores, name), *scores.intervals[name]) == approx(
            (fit.params[-1], *fit.conf_int()[-1]), rel=1e-5
        )
    curve = scores.curves.net_benefit
    benefit = np.mean((RISK >= 0.4) * (y - (1 - y) * 0.4 / 0.6))
    assert curve.y[curve.x.index(0.4)] == approx(benefit, rel=1e-5)


def test_risks_that_are_too_high_are_called_so(run):
    text = " ".join(f.text for f in run.validate(pd.concat([OTHER, *[OTHER[OTHER.died == 0]] * 3])).findings)
    assert "the risks are too high overall" in text


def test_grouped_and_weighted_rows_score_as_the_rows_themselves(run):
    counts = OTHER.groupby(["arm", "age", "died"]).size().rename("n").reset_index()
    totals = OTHER.groupby(["arm", "age"]).died.agg(["sum", "size"]).reset_index()
    grouped = wb.regress(TRIAL.assign(sum=TRIAL.died, size=1), "cbind(sum, size - sum) ~ arm + age", sample=False)
    weighted = wb.regress(TRIAL.assign(n=1), FORMULA, weights="n", sample=False)
    expected = run.validate(OTHER)
    for scores in (run.validate(counts, weights="n"), weighted.validate(counts), grouped.validate(totals)):
        for name in ("n", "auc", "brier", "log_score", "calibration_slope"):
            assert getattr(scores, name) == approx(getattr(expected, name))
        assert scores.intervals["auc"] == approx(expected.intervals["auc"])


def test_an_outcome_may_be_spelt_otherwise_and_missing(run):
    other = OTHER.assign(
        died=OTHER.died.map({0: "No", 1: "Yes"}).mask(OTHER.index < 10), age=OTHER.age.mask(OTHER.index > 294)
    )
    scores = run.validate(other)
    assert (scores.n, scores.brier) == (285, approx(np.mean((OTHER.died - RISK)[10:295] ** 2)))
    assert "15 rows of 300" in " ".join(scores.notes)
    for table, message in (
        (OTHER.drop(columns="died"), "no column called died"),
        (OTHER.assign(died=OTHER.died + 1), "as 0 and 1"),
    ):
        with pytest.raises(wb.InputError, match=message):
            run.validate(table)


def test_a_cohort_with_no_event_has_no_auc(run):
    scores = run.validate(OTHER[OTHER.died == 0])
    assert (scores.auc, scores.calibration_slope, scores.calibration_intercept) == (None, None, None)
    assert "no event" in scores.html


def test_a_case_control_sample_keeps_only_what_its_design_leaves_alone(run):
    by_design = wb.regress(TRIAL, FORMULA, case_control=True, sample=False).validate(OTHER)
    for scores in (by_design, run.validate(OTHER, case_control=True)):
        assert (scores.brier, scores.calibration_intercept, scores.curves.net_benefit) == (None, None, None)
        assert scores.auc == approx(run.validate(OTHER).auc)


def test_another_family_has_a_log_score_and_calibration_of_its_mean():
    scores = wb.regress(TRIAL, "visits ~ arm + offset(log(years))", family="negativebinomial", sample=False).validate(
        OTHER
    )
    fit = smf.negativebinomial("visits ~ arm", TRIAL, exposure=TRIAL.years).fit(method="newton", disp=False)
    mean, size = fit.predict(OTHER, exposure=OTHER.years), 1 / fit.params["alpha"]
    assert scores.log_score == approx(stats.nbinom.logpmf(OTHER.visits, size, size / (size + mean)).mean())
    assert scores.mean_gap == approx((OTHER.visits - mean).mean())
    line = sm.OLS(OTHER.visits, sm.add_constant(mean)).fit(cov_type="HC0")
    assert scores.intervals["mean_slope"] == approx(tuple(line.conf_int().iloc[1]), rel=1e-5)


def test_a_hand_written_model():
    def build(outcome):
        eta = pm.Normal("a", 0, 20) + pm.Normal("b") * pm.Data("age", TRIAL.age)
        if outcome == "died":
            return pm.Bernoulli("y", logit_p=eta, observed=pm.Data("died", TRIAL.died))
        return pm.Normal("score", eta, pm.HalfNormal("sigma", 5), observed=TRIAL.score)

    binary, amount = (wb.fit(model_of(lambda: build(y)), sample=False).validate(OTHER) for y in ("died", "score"))  # noqa: B023
    assert binary.brier == approx(
        np.mean((OTHER.died - smf.logit("died ~ age", TRIAL).fit(disp=False).predict(OTHER)) ** 2)
    )
    fit = smf.ols("score ~ age", TRIAL).fit()
    assert amount.log_score == approx(stats.norm.logpdf(OTHER.score, fit.predict(OTHER), np.sqrt(fit.ssr / 360)).mean())


@pytest.mark.parametrize("name", ["format-1-zero-inflated", "format-1-curve", "format-1-groups", "format-1-study"])
def test_a_run_of_format_1_scores_its_own_rows(name):
    inputs = SAVED / "inputs"
    run = wb.load(SAVED / name)
    scores = run.validate(TABLE, study=inputs / "visits.py", fitted_data=inputs / "simulated.csv")
    model = run.results.models[0]
    if model.groups:
        fit = smf.mixedlm("score ~ arm", TABLE, groups="ward").fit(reml=False, gtol=1e-10)
        assert scores.log_score == approx(stats.norm.logpdf(fit.resid, 0, np.sqrt(fit.scale)).mean(), rel=1e-4)
    else:
        assert (scores.n, scores.n * scores.log_score) == (model.n, approx(model.mle.loglik))


def test_the_command_writes_a_page_beside_the_run_and_over_no_other_file(run, command, tmp_path, open_page):
    run.save(tmp_path / "run")
    OTHER.to_csv(tmp_path / "other.csv", index=False)
    report = (tmp_path / "run" / "report.html").read_bytes()
    assert "Calibration slope" in command("validate", "run", "other.csv").stdout
    assert json.loads(command("validate", "run", "other.csv", "--json").stdout)["n"] == 300
    page = open_page(tmp_path / "run" / "validation-other.html")
    assert page.locator("svg").count() == 3
    shutil.copy(tmp_path / "other.csv", tmp_path / "mine.html")
    for file in ("mine.html", "run/report.html"):
        assert command("validate", "run", "other.csv", "--out", file).returncode == 2
    assert (tmp_path / "run" / "report.html").read_bytes() == report


def test_rows_that_a_separated_fit_cannot_predict_open_the_findings():
    scores = wb.regress(TRIAL.assign(died=TRIAL.died * (TRIAL.arm != "drug")), FORMULA, sample=False).validate(OTHER)
    drug = OTHER[OTHER.arm == "drug"]
    assert (
        f"no finite prediction for {len(drug)} observations, with {drug.died.sum()} events" in scores.findings[0].text
    )


def test_ages_in_months_keep_their_order_and_are_called_out(run):
    scores = run.validate(OTHER.assign(age=OTHER.age * 24, arm="drug"))
    expected = stats.mannwhitneyu(OTHER.age[OTHER.died == 1], OTHER.age[OTHER.died == 0]).statistic
    assert scores.auc == approx(expected / (OTHER.died.sum() * (1 - OTHER.died).sum()))
    assert "age lies outside the fitted rows' range" in scores.html.replace("&#39;", "'")


def test_the_fitted_table_is_known_for_what_it_is(run):
    assert (run.validate(TRIAL).is_fitted_table, run.validate(trial(seed=2)).is_fitted_table) == (True, False)
