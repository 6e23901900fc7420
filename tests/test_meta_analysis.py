"""Meta-analysis by --se, against metafor on simulated studies. r/make_meta_expected.R made the numbers."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.common.errors import InputError
from workbench.studies.loader import load_study

FOLDER = Path(__file__).parent / "r"
FEW_TRIALS = Path(__file__).parents[1] / "models" / "few-trials"
METAFOR = json.loads((FOLDER / "meta_expected.json").read_text(encoding="utf-8"))
STUDIES = pd.read_csv(FOLDER / "studies.csv")
TRIALS = pd.read_csv(FEW_TRIALS / "data.csv")
CLOSE = {"rel": 1e-5, "abs": 1e-6}


def fitted(*formulas, table=STUDIES, **options):
    return wb.regress(table, *formulas, **{"se": "se", "sample": False, "profile": False} | options)


def summary(run, position=-1):
    return run.results.models[position].regression.meta_analysis


def said(run):
    return " ".join(finding.text for finding in run.results.findings)


@pytest.fixture(scope="module")
def both():
    return fitted("y ~ 1", "y ~ 1 + (1 | id)", profile=True)


@pytest.fixture(scope="module")
def few():
    return fitted("log(rr) ~ 1 + (1 | trial)", table=TRIALS, sample=True, label={"rr": "risk ratio"}, better="lower")


def assert_as_metafor(run, expected):
    record = summary(run)
    assert (record.q, record.p) == approx((expected["q"], expected["p"]), **CLOSE)
    assert run.results.models[-1].mle.loglik == approx(expected["loglik"], **CLOSE)
    assert [study.weight for study in record.studies] == approx(expected["weights"], **CLOSE)
    assert [study.shrunken for study in record.studies] == approx(expected["shrunken"], **CLOSE)
    for method in ("common", "ml", "reml"):
        synthesis = record.methods[method]
        ours = dict(synthesis) | dict(zip(("low", "high"), synthesis.interval, strict=True))
        for key, value in expected[method].items():
            assert ours[key] == approx(value, **CLOSE), (method, key)


def test_random_effects(both):
    assert_as_metafor(both, METAFOR["random"])
    assert summary(both).p_egger == approx(METAFOR["random"]["p_egger"])
    assert summary(both).methods["ml"].tau_interval == approx(METAFOR["profile_of_tau"], rel=1e-4)
    assert [study.name for study in summary(both).studies] == list(STUDIES.id)
    assert "1|id[e11]" in both.results.models[1].groups["1|id"]


def test_a_common_effect_has_no_sigma_and_no_sandwich(both):
    model, expected = both.results.models[0], METAFOR["common"]
    assert (model.k, model.mle.sandwich) == (1, None)
    assert model.mle.parameters["Intercept"].reported.interval == approx((expected["low"], expected["high"]))
    assert summary(both, 0).methods["common"].i2 == approx(expected["i2"])


def test_the_test_of_no_heterogeneity_is_on_a_boundary(both):
    (test,) = both.results.lr_tests
    statistic = 2 * (METAFOR["random"]["loglik"] - METAFOR["common"]["loglik"])
    assert test.reported.p == approx(stats.chi2.sf(statistic, 1) / 2)


def test_few_studies_whose_mle_of_tau_is_zero(few):
    assert few.results.models[0].mle.status == "boundary"
    assert_as_metafor(few, METAFOR["few"])


def test_the_posterior_against_a_grid(few):
    parameters = few.results.models[0].regression.parameters
    y, se = np.log(TRIALS.rr.to_numpy()), TRIALS.se.to_numpy()
    assert round(2.5 * np.hypot(y.std(ddof=1), np.median(se)), 1) == 1.1
    assert parameters["1|trial_sigma"].prior.distribution == "HalfNormal(1.1)"
    mu, tau = np.meshgrid(np.linspace(-4, 3, 701), np.linspace(0.002, 3, 750))
    density = stats.norm.pdf(y, mu[..., None], np.hypot(se, tau[..., None])).prod(axis=2)
    density *= stats.norm.pdf(mu, -0.4, 4.2) * stats.norm.pdf(tau, 0, 1.1)
    density /= density.sum()
    posterior = summary(few).methods["posterior"]
    assert density[tau < posterior.tau].sum() == approx(0.5, abs=0.05)
    below = [(density * stats.norm.cdf(end, mu, tau)).sum() for end in posterior.prediction]
    assert below == approx([0.025, 0.975], abs=0.008)


def test_what_is_said_of_few_studies(few):
    text = said(few)
    assert text.startswith(
        "In a random-effects meta-analysis of 5 studies, the pooled risk ratio is 0.72 (95% CI 0.48 to 1.09; "
        "p = 0.094) by REML with the Hartung–Knapp adjustment, and its posterior median is 0.7"
    )
    assert "I² = 59% (95% CI 0% to 97%), τ = 0.22 on the log scale and Cochran's Q = 8.8 (4 df; p = 0.066)" in text
    assert "prediction interval for the true risk ratio in a new study is 0.35 to 1.51, or" in text
    assert "poorly known: it is 0 by maximum likelihood, 0.22 by REML and" in text
    assert "probability of benefit of 9" in text


def test_the_export_is_of_studies(few, tmp_path):
    few.export(tmp_path / "paper.md")
    text = (tmp_path / "paper.md").read_text(encoding="utf-8")
    for phrase in ("We analysed 5 studies.", "Hartung–Knapp adjustment", "4 degrees of freedom", "Forest plot of 5"):
        assert phrase in text
    for phrase in ("Satterthwaite", "Characteristics", "rude", "5 rows", "Participants"):
        assert phrase not in text


def test_a_saved_run_predicts_and_scores_new_studies(both, tmp_path):
    both.save(tmp_path / "run")
    run, mean = wb.load(tmp_path / "run"), METAFOR["common"]["estimate"]
    assert "Forest plot of 18 studies" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert run.predict(STUDIES[["id"]], model="y ~ 1")["mean"].to_numpy() == approx(mean)
    log_score = stats.norm.logpdf(STUDIES.y, mean, STUDIES.se).mean()
    assert run.validate(STUDIES, model="y ~ 1").log_score == approx(log_score)


def test_meta_regression():
    run, expected = fitted("y ~ (1 | id)", "y ~ dose + (1 | id)", effect="dose=1,2"), METAFOR["moderated"]
    model, record = run.results.models[1], summary(run)
    ends = (expected["low"][1], expected["high"][1])
    assert model.mle.parameters["dose"].reported.interval == approx(ends, **CLOSE)
    assert model.mle.derived["difference[dose=2 vs 1]"].reported.interval == approx(ends, **CLOSE)
    dose = model.regression.predictors["dose"]
    assert (dose.reported_p, dose.contrasts[0].p) == approx([expected["p"][1]] * 2, **CLOSE)
    assert "(Model 1), the pooled y is −0.16 (95% CI −0.37 to 0.04; p = 0.11)" in said(run)
    reml = record.methods["reml"]
    assert (record.q, reml.tau, reml.i2) == approx((expected["q"], expected["tau"], expected["i2"]), **CLOSE)
    assert "Among the 18 studies, the residual heterogeneity is I² = 64%" in said(run)


def test_a_meta_regression_of_ratios_speaks_of_ratios():
    table = STUDIES.assign(rr=np.exp(STUDIES.y))
    run = fitted("log(rr) ~ dose + (1 | id)", table=table, effect="dose=1,2", label={"rr": "risk ratio"})
    expected = METAFOR["moderated"]
    intercept, slope = expected["estimate"]
    pattern = r"risk ratio is (\S+) .* where dose is 1 and (\S+) .* a factor of (\S+) \(95% CI (\S+) to (\S+)\)"
    logs = [intercept + slope, intercept + 2 * slope, slope, expected["low"][1], expected["high"][1]]
    printed = re.search(pattern, run.results.findings[0].text).groups()
    assert [float(text) for text in printed] == approx(np.exp(logs), abs=0.006)
    assert "geometric" not in said(run)


@pytest.mark.slow
def test_several_estimates_from_each_study():
    nested = "(1 | study) + (1 | study:id)"
    run = fitted(f"y ~ {nested}", f"y ~ dose + blind + {nested}")
    for model, key in zip(run.results.models, ("nested", "nested_moderated"), strict=True):
        coefficients = [estimate for estimate in model.mle.reml.values() if estimate.se]
        for field in ("estimate", "se"):
            ours = [getattr(coefficient, field) for coefficient in coefficients]
            assert ours == approx(np.atleast_1d(METAFOR[key][field]), rel=1e-4)
    # Of 8 studies, the intercept and blind each use one degree of freedom. The dose varies within them, over 18 rows.
    assert run.results.models[0].mle.reml["Intercept"].df == 7
    assert [coefficient.df for coefficient in coefficients] == [6, 15, 6]
    assert summary(run, 0).methods["reml"].tau == approx(np.hypot(*METAFOR["nested"]["sigmas"]), rel=1e-4)
    assert [study.weight for study in summary(run, 0).studies] == approx(METAFOR["nested"]["weights"], rel=1e-4)
    assert "18 estimates from 8 studies" in said(run)


def test_two_studies_that_agree_keep_the_random_effect_and_its_t():
    pair = pd.DataFrame({"study": ["a", "b"], "y": [0.1, 0.12], "se": [0.2, 0.2]})
    run = fitted("y ~ 1", "y ~ (1 | study)", table=pair)
    assert summary(run).methods["reml"].interval == approx(stats.t.interval(0.95, 1, 0.11, 0.2 / np.sqrt(2)), **CLOSE)
    assert said(run).startswith("In a random-effects meta-analysis of 2 studies")


def test_a_reml_tau_of_zero_shrinks_every_study_to_the_common_effect():
    y, se = np.array([0, 0.01, 0, 0.6, -0.6, 0.5]), np.repeat([0.03, 0.35], 3)
    mean = np.average(y, weights=se**-2)
    inflated_se = np.sqrt((((y - mean) / se) ** 2).sum() / 5 / (se**-2).sum())
    record = summary(fitted("y ~ (1 | id)", table=STUDIES.head(6).assign(y=y, se=se)))
    assert record.methods["reml"].interval == approx(stats.t.interval(0.95, 5, mean, inflated_se), **CLOSE)
    assert [study.shrunken for study in record.studies] == approx([mean] * 6, **CLOSE)


@pytest.mark.slow
def test_a_random_slope_whose_correlation_is_on_its_boundary():
    run = fitted("y ~ dose + (dose | study)")
    reml = run.results.models[0].mle.reml
    # From rma.mv(y, se^2, mods = ~ dose, random = ~ dose | study, struct = "GEN"), whose rᵀV⁻¹r / 16 is 1.2508.
    assert [each.estimate for each in reml.values()] == approx([0.191066, -0.140556, 0.575293, 0.117563, -1], rel=1e-4)
    assert (reml["dose"].se_hartung_knapp / reml["dose"].se) ** 2 == approx(1.2508, rel=1e-4)
    assert "Laplace" not in said(run)


def test_identical_estimates_have_no_q_profile_and_no_eggers_test():
    run = fitted("y ~ 1", "y ~ (1 | id)", table=STUDIES.assign(y=0.3))
    record = summary(run)
    assert summary(run, 0).methods["common"].i2_interval is None
    assert (record.methods["reml"].tau_interval, record.p_egger) == (None, None)
    assert "The heterogeneity is I² = 0%, τ = 0 and" in said(run)


def test_clusters_do_not_make_a_model_multilevel():
    run = fitted("y ~ (1 | id)", cluster="study")
    assert said(run).startswith("In a random-effects meta-analysis of 18 estimates from 8 clusters")


def test_the_higher_of_two_peaks_in_tau_is_found():
    y, se = np.array([0.0, 0.01, 1.5]), np.array([0.02, 0.02, 0.4])
    taus = np.linspace(0, 2, 4001)
    weights = 1 / (se**2 + taus[:, None] ** 2)
    totals = weights.sum(axis=1)
    loglik = (np.log(weights).sum(axis=1) - weights @ y**2 + (weights @ y) ** 2 / totals) / 2
    restricted = loglik - np.log(totals) / 2
    assert restricted[0] > restricted[1] and restricted.argmax() > 1
    methods = summary(fitted("y ~ (1 | id)", table=STUDIES.head(3).assign(y=y, se=se))).methods
    assert (methods["ml"].tau, methods["reml"].tau) == approx(taus[[loglik.argmax(), restricted.argmax()]], abs=1e-3)


def test_what_is_said_of_a_common_effect_that_does_not_fit():
    table = STUDIES.assign(vi=STUDIES.se.mask(STUDIES.index == 0))
    run = fitted("y ~ 1", table=table, se="vi")
    assert said(run).startswith("In a common-effect meta-analysis of 17 studies")
    assert "One true effect in all studies: violated" in said(run)
    assert "Add a random effect" in said(run)
    assert any("its name suggests variances" in note for note in run.results.data.notes)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {"table": STUDIES.assign(se=STUDIES.se - STUDIES.se.min())}, "above 0, but se is 0 in"),
        ("y ~ 1", {"se": "sei"}, "sei"),
        ("y ~ 1", {"se": "y"}, "cannot be its standard error"),
        ("y ~ 1", {"family": "poisson"}, "cannot go with --family poisson"),
        ("y ~ 1", {"link": "log"}, "cannot go with --link log"),
        ("y ~ 1", {"weights": "blind"}, "cannot go with --weights"),
        ("y ~ 1", {"validate": 20, "jobs": 1}, "cannot go with --se"),
        ("scale(y) ~ 1", {}, "not their standard errors"),
        ("y ~ 1; sigma ~ dose", {}, "there is no sigma"),
        ("cbind(blind, blind) ~ 1", {}, "each study's estimate"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(InputError, match=message):
        fitted(formula, **options)


def test_a_study_may_list_formulas(tmp_path):
    (declaration,) = load_study("few-trials", FEW_TRIALS / "study.py", None).declarations
    assert declaration.regression.response.standard_errors == approx(TRIALS.se)
    (tmp_path / "study.py").write_text('FORMULAS = ["rr ~ 1"]\nOPTIONS = {"seed": 1}')
    with pytest.raises(InputError, match="cannot have seed"):
        load_study("study", tmp_path / "study.py", FEW_TRIALS / "data.csv")


def test_a_gap_from_the_mle_is_not_taken_for_one_from_reml(few):
    weights = TRIALS.se**-2.0  # the MLE of τ is 0, so that of the mean is the common effect
    mle, error = np.average(np.log(TRIALS.rr), weights=weights), weights.sum() ** -0.5
    assert (
        f"That is measured from the MLE, −{-mle:.3f} (SE {error:.4f}), and not from REML's estimate, −0.324, which"
    ) in said(few)
