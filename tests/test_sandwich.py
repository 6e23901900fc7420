"""--robust and --cluster, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import Z, estimates, model_of, said
from pytest import approx
from sandwich_coverage import coverage
from scipy import stats
from scipy.special import expit
from test_effects import DIFFERENCE, by_delta, standardised
from trial import TRIAL

import workbench as wb

FORMULA = "died ~ arm + site + age"
T = stats.t(29)  # for the trial's 30 clinics


def by_clinic(formula, table=TRIAL, family=None):
    """Return statsmodels' fit with clustered errors, corrected by G/(G − 1) alone, as they are here."""
    fit = smf.glm(formula, table, family=family or sm.families.Binomial()).fit(
        cov_type="cluster", cov_kwds={"groups": table.clinic, "use_correction": False}
    )
    fit._results.cov_params_default *= 30 / 29
    return fit


def wald_statistic(fit, names):
    values, covariance = fit.params[names], fit.cov_params().loc[names, names]
    return values @ np.linalg.solve(covariance, values)


def wald_p(fit, names):
    return stats.f.sf(wald_statistic(fit, names) / len(names), len(names), 29)


@pytest.fixture(scope="module")
def clustered():
    return wb.regress(TRIAL, FORMULA, "died ~ arm + age", cluster="clinic", effect="arm")


def test_intervals_tests_and_effects_use_the_clusters(clustered):
    model, fit = clustered[FORMULA], by_clinic(FORMULA)
    errors = np.sqrt(np.diag(fit.cov_params()))
    sites = ["site[T.south]", "site[T.west]"]
    assert estimates(model.mle, "se_robust") == approx(errors, rel=1e-5)
    ends = fit.params["arm[T.drug]"] + np.array([-1, 1]) * T.ppf(0.975) * errors[1]
    assert model.mle.parameters["arm[T.drug]"].robust == approx(ends, rel=1e-5)
    assert model.regression.ratios["arm[T.drug]"].interval == approx(np.exp(ends), rel=1e-5)
    assert model.regression.predictors["site"].p_robust == approx(wald_p(fit, sites), rel=1e-4)
    assert clustered.results.lr_tests[0].p_robust == approx(wald_p(fit, sites), rel=1e-4)
    drug, control = (standardised(fit, TRIAL, arm=arm) for arm in ("drug", "control"))
    value, error = by_delta(fit, lambda b: drug(b) - control(b))
    assert model.mle.derived[DIFFERENCE].robust == approx(value + np.array([-1, 1]) * T.ppf(0.975) * error, rel=1e-5)
    assert model.regression.risks[0].difference.interval == approx(model.mle.derived[DIFFERENCE].robust)


def test_what_still_assumes_independent_rows_is_marked(clustered):
    assert "By robust Wald tests" in said(clustered)
    assert "only 360 rows and 30 clusters" in said(clustered)
    assert "By the LR test" not in said(clustered)
    for heading in ("Profile 95% ‡", "AIC ‡", "Posterior 95% ‡", "p ‡", "‡ Assumes independent rows"):
        assert heading in clustered.html


def test_a_saved_run_predicts_with_the_sandwich(clustered, tmp_path):
    clustered.save(tmp_path)
    predicted = wb.load(tmp_path).predict(TRIAL, FORMULA)
    fit = by_clinic(FORMULA)
    design = fit.model.exog
    reach = T.ppf(0.975) * np.sqrt(np.vecdot(design @ fit.cov_params().to_numpy(), design))
    assert predicted["high"].to_numpy() == approx(expit(design @ fit.params + reach), rel=1e-5)
    assert "robust_low" not in predicted


def test_a_main_effect_is_tested_without_the_interaction_that_holds_it():
    terms = wb.regress(TRIAL, "died ~ arm * age", cluster="clinic", sample=False).results.models[0].regression.terms
    fit = by_clinic("died ~ arm * age")
    both = wald_statistic(fit, ["arm[T.drug]", "arm[T.drug]:age"])
    interaction = wald_statistic(fit, ["arm[T.drug]:age"])
    assert terms[0].p_robust == approx(stats.f.sf(both - interaction, 1, 29), rel=1e-4)


def test_frequencies_count_as_repeated_rows():
    table = TRIAL.assign(n=1 + np.arange(len(TRIAL)) % 3)
    mle = wb.regress(table, FORMULA, weights="n", cluster="clinic", sample=False).mle
    expected = by_clinic(FORMULA, table.loc[table.index.repeat(table.n)].reset_index())
    assert estimates(mle, "se_robust") == approx(np.sqrt(np.diag(expected.cov_params())), rel=1e-5)


def test_a_clinics_own_coefficient_has_no_sandwich_and_is_not_called_clear():
    run = wb.regress(TRIAL, "score ~ age + factor(clinic)", cluster="clinic", sample=False)
    expected = by_clinic("score ~ age + C(clinic)", family=sm.families.Gaussian()).cov_params().loc["age", "age"]
    assert run.mle.parameters["age"].se_robust == approx(np.sqrt(expected), rel=1e-5)
    assert run.mle.parameters["factor(clinic)[T.1]"].se_robust is None
    assert "clinic was not tested" in said(run)


@pytest.mark.parametrize("terms", ["factor(clinic)", "factor(clinic) + strata(region)", "factor(clinic == 2)"])
def test_a_clinics_own_hazard_ratio_has_no_robust_error(terms):
    """Its score residuals nearly cancel, and an error from them would make noise look like a clear effect."""
    rng = np.random.default_rng(4)
    clinic = np.repeat(np.arange(6), 20)
    table = pd.DataFrame({"clinic": clinic, "region": clinic // 3, "age": rng.normal(size=120)})
    table = table.assign(time=rng.exponential(size=120), died=rng.random(120) < 0.8)
    formula = f"Surv(time, died) ~ age + {terms}"
    run = wb.regress(table, formula, cluster="clinic", effect="age=0,1", time=1, sample=False, profile=False)
    parameters = run.mle.parameters
    assert [label for label, estimate in parameters.items() if estimate.se_robust is not None] == ["age"]
    assert "clearly associated with clinic" not in said(run)
    reported = [estimate.reported for estimate in run.mle.derived.values()]
    assert reported and all(None not in each.interval for each in reported)


def test_a_row_that_was_never_at_risk_does_not_give_a_clinics_hazard_ratio_a_robust_error():
    rng = np.random.default_rng(6)
    clinic = np.repeat(np.arange(8), 15)
    table = pd.DataFrame({"clinic": clinic, "arm": 1 * (clinic == 2), "time": 1 + rng.exponential(size=120), "died": 1})
    table.loc[0, ["arm", "time", "died"]] = [1, 0.5, 0]
    run = wb.regress(table, "Surv(time, died) ~ arm", cluster="clinic", sample=False, profile=False)
    assert run.mle.parameters["arm"].se_robust is None


def test_a_hazard_ratio_that_several_clinics_share_keeps_its_robust_error():
    rng = np.random.default_rng(5)
    clinic = np.repeat(np.arange(8), 15)
    table = pd.DataFrame({"clinic": clinic, "arm": clinic % 2, "time": rng.exponential(size=120), "died": 1})
    run = wb.regress(table, "Surv(time, died) ~ arm", cluster="clinic", sample=False, profile=False)
    fit = sm.PHReg(table.time, table[["arm"]], status=table.died).fit()
    scores = pd.Series(fit.model.score_residuals(fit.params)[:, 0]).groupby(clinic).sum()
    expected = fit.bse[0] ** 2 * np.sqrt((scores**2).sum() * 8 / 7)
    assert run.mle.parameters["arm"].se_robust == approx(expected, rel=1e-6)


def test_more_parameters_than_clusters_still_leave_each_its_error():
    mle = wb.regress(TRIAL.assign(g=TRIAL.clinic % 4), FORMULA, cluster="g", sample=False).mle
    fit = smf.logit(FORMULA, TRIAL).fit(
        disp=False, cov_type="cluster", cov_kwds={"groups": TRIAL.clinic % 4, "use_correction": False}
    )
    assert estimates(mle, "se_robust") == approx(fit.bse.to_numpy() * np.sqrt(4 / 3), rel=1e-5)


def test_a_balanced_hierarchys_sandwich_is_that_of_its_groups_means():
    mle = wb.regress(TRIAL, "score ~ 1 + (1 | clinic)", robust=True, sample=False, profile=False).mle
    assert mle.parameters["Intercept"].se_robust == approx(TRIAL.groupby("clinic").score.mean().sem(), rel=1e-5)
    with pytest.raises(wb.InputError, match="outermost grouping"):
        wb.regress(TRIAL, "score ~ 1 + (1 | clinic)", cluster="site")


def overdispersed(dispersion, seed=5):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {"x": rng.normal(size=200), "y": rng.poisson(rng.gamma(20 / (dispersion - 1), dispersion - 1, 200))}
    )


def test_robust_errors_are_reported_unasked_under_overdispersion():
    table = overdispersed(30)
    run = wb.regress(table, "y ~ x", "y ~ 1", family="poisson")
    fit = smf.poisson("y ~ x", table).fit(disp=False, cov_type="HC0")
    test, summary = run["y ~ x"].regression.predictors["x"], run["y ~ x"].posterior.parameters["x"]
    assert test.p < 0.01
    assert 0.05 < fit.pvalues["x"] == approx(test.p_robust) == approx(run.results.lr_tests[0].p_robust)
    for wrong in ("clearly associated", "fits better", "support “"):
        assert wrong not in said(run)
    assert summary.robust == approx(tuple(fit.conf_int().loc["x"]), abs=0.3 * fit.bse["x"])
    assert f"{summary.too_narrow:.1f} times too narrow" in said(run)
    predicted = run.predict(table, "y ~ x")
    plain = smf.poisson("y ~ x", table).fit(disp=False)
    for column, expected in (("high", plain), ("robust_high", fit)):
        eta = expected.get_prediction(which="linear")
        assert predicted[column].to_numpy() == approx(np.exp(eta.predicted + Z * eta.se), rel=1e-5)


def test_heavy_tails_alone_leave_the_exact_intervals_as_the_reported_ones():
    rng = np.random.default_rng(0)
    mle = wb.regress(
        pd.DataFrame({"x": rng.normal(size=2000), "y": rng.standard_t(4, 2000)}), "y ~ x", sample=False
    ).mle
    assert mle.parameters["sigma"].se_robust > 1.5 * mle.parameters["sigma"].se
    assert (mle.sandwich, mle.parameters["x"].reported.kind) == (None, "exact")


def test_a_strong_prior_takes_its_share_of_the_rescaled_interval():
    def build():
        pm.Normal("y", pm.Normal("mu", 8, 0.05), 1, observed=TRIAL.score)

    summary = wb.fit(model_of(build), robust=True).posterior.parameters["mu"]
    scores, prior = ((TRIAL.score - TRIAL.score.mean()) ** 2).sum(), 0.05**-2
    assert summary.too_narrow == approx(np.sqrt((scores + prior) / (len(TRIAL) + prior)), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["Poisson, dispersion 30", "Gaussian, clusters"])
def test_rescaling_restores_coverage(setting):
    """Coarsely: the script of the same name takes enough data sets to show two points."""
    covered = coverage(setting, 60)
    assert covered["arm, credible"] < 0.8
    assert covered["arm, rescaled"] > stats.binom.ppf(0.005, 60, 0.95) / 60


def test_the_bootstrap_resamples_whole_clusters():
    """Six copies of each row are worth one, so resampling them together finds the optimism of the short table."""
    short = TRIAL.iloc[:80].assign(person=np.arange(80))
    repeated, expected = (
        wb.regress(table, FORMULA, validate=40, sample=False, profile=False, **more).results.models[0].validation
        for table, more in ((pd.concat([short] * 6), {"cluster": "person"}), (short, {}))
    )
    assert (repeated.groups, repeated.auc) == (80, approx(expected.auc))


STUDY = """
import pymc as pm

def models(data):
    rows = data{}
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 10, 10), pm.HalfNormal("sigma", 5), observed=rows["score"])
    return {{"mean": model}}
"""


def test_a_study_is_clustered_by_its_table_unless_it_reorders_the_rows(command, tmp_path):
    TRIAL.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.py").write_text(STUDY.format(""))
    assert command("run", "study.py", "--cluster", "clinic", "--no-sample", "--out", "run").returncode == 0
    assert wb.load(tmp_path / "run").mle.parameters["mu"].se_robust == approx(
        TRIAL.groupby("clinic").score.mean().sem()
    )
    (tmp_path / "study.py").write_text(STUDY.format(".sort_values('age')"))
    assert "pm.Data" in command("run", "study.py", "--cluster", "clinic").stderr


def test_from_python_clusters_are_labels_or_a_pm_data():
    def build():
        pm.Data("ward", TRIAL.clinic)
        pm.Normal("y", pm.Normal("mu", 10, 10), pm.HalfNormal("sigma", 5), observed=TRIAL.score)

    for cluster in ("ward", TRIAL.clinic.astype(str)):
        se = wb.fit(model_of(build), cluster=cluster, sample=False).mle.parameters["mu"].se_robust
        assert se == approx(TRIAL.groupby("clinic").score.mean().sem())
    for cluster, message in (
        ("wart", "Did you mean ward"),
        ([1, 2], "one label for each row"),
        ([1, 2] * 180, "many clusters"),
    ):
        with pytest.raises(wb.InputError, match=message):
            wb.fit(model_of(build), cluster=cluster)


def test_a_limit_has_no_sandwich_to_invent_an_effect_with():
    table = pd.DataFrame({"arm": ["drug"] * 8 + ["control"] * 600, "died": [0] * 548 + [1] * 60})
    run = wb.regress(table, "died ~ arm", effect="arm", robust=True, sample=False)
    reported = run.mle.derived[DIFFERENCE].reported
    kind, (low, high) = reported.kind, reported.interval
    assert (kind, low < 0 < high) == ("profile", True)
    cautions = [finding.text for finding in run.results.findings if finding.kind == "caution"]
    assert any("There is no robust interval for" in text and "difference of risks" in text for text in cautions)


def test_with_few_clusters_their_own_coefficients_still_have_none():
    mle = wb.regress(TRIAL, "died ~ site + arm + age + years", cluster="site", sample=False).mle
    assert [label for label, e in mle.parameters.items() if e.se_robust is None and "site" in label] == [
        "site[T.south]",
        "site[T.west]",
    ]
    assert mle.parameters["age"].se_robust > 0


def test_every_function_of_the_draws_is_rescaled_alike():
    derive = ["rises = x > 0", "square = x^2"]
    run = wb.regress(overdispersed(30), "y ~ x", family="poisson", derive=derive)
    x, derived = run.mle.parameters["x"], run.posterior.derived
    assert derived["rises"].p_positive_robust == approx(stats.norm.cdf(x.estimate / x.se_robust), abs=0.025)
    assert derived["square"].robust[0] > 0
    assert "rescaled posterior probability that rises is true" in said(run)
