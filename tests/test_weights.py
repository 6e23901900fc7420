"""Surveys and propensity weights, against R's survey package and closed forms. The data are simulated.

tests/r/make_weights.R has the command behind each expected value.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import estimates, said
from pytest import approx
from scipy import stats
from scipy.special import expit

import workbench as wb
from workbench.data import as_table
from workbench.formula.plan import plan
from workbench.options import Request
from workbench.report.export.methods.weight_methods import weight_methods
from workbench.report.tables.comparison_tables import lr_test_table, step_table
from workbench.report.tables.effect_tables import effect_table
from workbench.report.tables.model_effects import model_effects_table
from workbench.report.tables.regression_tables import term_table
from workbench.report.tables.row_flow import flow_table
from workbench.report.tables.subgroup_tables import subgroup_effect_table
from workbench.report.tables.survival_tables import arm_tables
from workbench.report.tables.weight_tables import balance_table
from workbench.results.records.base import updated

FOLDER = Path(__file__).parent / "r"
EXPECTED = json.loads((FOLDER / "weights.json").read_text())
ROWS = pd.read_csv(FOLDER / "survey.csv")
DESIGN = {"sampling_weights": "weight", "sampling_strata": "stratum", "cluster": "psu"}
PROPENSITY = {"effect": "treated", "propensity": "age + site"}
SMALL, FULL = "ill ~ treated + age", "ill ~ treated + age + site"
SURVIVAL = "Surv(months, died) ~ treated + age"
DIFFERENCE = "difference[treated=1 vs 0]"
MODELS = {
    "logit": (FULL, DESIGN | {"effect": "treated", "sample": True}),
    "gaussian": ("score ~ treated + scale(age)", DESIGN),
    "poisson": ("visits ~ treated + age", DESIGN | {"family": "poisson"}),
    "domain": (SMALL, DESIGN | {"subset": "adult == 1"}),
    "by_rows": (SMALL, DESIGN | {"cluster": None}),
    "unstratified": (SMALL, {"sampling_weights": "weight", "cluster": "stratum:psu"}),
    "cox": (SURVIVAL, DESIGN | {"effect": "treated", "time": 15}),
    "weibull": (SURVIVAL, DESIGN | {"family": "weibull"}),
    "ordinal": ("grade ~ treated + age", DESIGN | {"family": "cumulative"}),
    "propensity": (SMALL, PROPENSITY | {"sample": True}),
    "propensity_cox": ("Surv(months, died) ~ treated", PROPENSITY | {"time": 15}),
}


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, **{"sample": False} | options)


@cache
def run_of(name):
    formula, options = MODELS[name]
    return fitted(formula, **options)


def regression_of(run):
    return run.results.models[0].regression


def planned(table, formula=SMALL, **options):
    return plan(as_table(table), Request((formula,), **options))


def with_se(estimate):
    return [estimate.estimate, estimate.se_robust]


def observed(figure):
    return [figure.estimate, figure.se]


def exported(run, folder):
    return run.export(folder / "paper.md")[0].read_text(encoding="utf-8").replace("\\", "")


# Surveys.


@pytest.mark.parametrize("name", EXPECTED["fits"])
def test_a_survey_is_fitted_as_in_r(name):
    run, expected = run_of(name), EXPECTED["fits"][name]
    count = 2 if name == "ordinal" else len(expected["se"])  # the coefficients, which come first
    assert estimates(run.mle)[:count] == approx(expected["estimate"][:count], rel=1e-6)
    assert estimates(run.mle, "se_robust")[:count] == approx(expected["se"][:count], rel=1e-6)
    assert regression_of(run).survey.df == expected["df"]
    treated = run.mle.parameters["treated"]
    assert treated.robust == approx(stats.t.interval(0.95, expected["df"], *with_se(treated)))


def test_tests_and_the_ranking_of_models_are_design_based(tmp_path):
    run = wb.regress(ROWS, SMALL, FULL, sample=False, **DESIGN)
    results = run.results
    (test,) = results.lr_tests
    assert test.p_robust == approx(EXPECTED["tests"]["site"], rel=1e-6)
    assert results.models[1].regression.predictors["site"].p_robust == approx(test.p_robust)
    assert test.p is None
    smaller, larger = EXPECTED["tests"]["aic"]
    assert [model.mle.aic_design for model in results.models] == approx([smaller, larger])
    assert [model.rank.delta_aic for model in results.models] == approx([0, larger - smaller], abs=1e-5)

    f = f"{stats.f.isf(EXPECTED['tests']['site'], 2, 16):.2f}"
    for table in (step_table(results), lr_test_table(results), term_table(results)):
        at = table.columns.index("F")
        assert [f, "2 and 16"] in [row[at : at + 2] for row in table.rows]
    text = exported(run, tmp_path)
    assert "design-based AIC (Lumley and Scott, 2015)" in text
    assert "Lumley T, Scott A. AIC and BIC" in text


@pytest.mark.parametrize("name", ["logit", "propensity"])
def test_nothing_that_rests_on_a_likelihood_is_given(name):
    run = run_of(name)
    assert (run.mle.loglik, run.mle.aic, run.mle.bic) == (None, None, None)
    for estimate in (*run.mle.parameters.values(), *run.mle.derived.values()):
        assert (estimate.se, estimate.wald, estimate.profile, estimate.exact) == (None, None, None, None)
    assert all(predictor.p is None for predictor in regression_of(run).predictors.values())
    assert (run.posterior.elpd_loo, run.posterior.log_evidence) == (None, None)
    assert "log_likelihood" not in run.draws().children
    with pytest.raises(wb.InputError, match="only a robust covariance"):
        run.covariance()
    assert np.sqrt(np.diag(run.covariance(robust=True))) == approx(estimates(run.mle, "se_robust"))


@pytest.mark.parametrize("name", ["logit", "propensity"])
def test_the_posterior_is_rescaled_to_the_sandwich_and_called_that(name):
    run = run_of(name)
    estimate = run.mle.parameters["treated"]
    draws = run.draws().posterior["beta"].sel(coefficient="treated").to_numpy()
    assert np.quantile(draws, [0.025, 0.975]) == approx(estimate.robust, abs=0.15 * estimate.se_robust)
    assert run.posterior.parameters["treated"].interval == approx(np.quantile(draws, [0.025, 0.975]), abs=0.01)
    assert "The rescaled pseudo-posterior puts the odds ratio at" in said(run)


def test_effects_and_predictions_have_the_weights_and_the_design():
    run, expected = run_of("logit"), EXPECTED["effects"]
    assert with_se(run.mle.derived[DIFFERENCE]) == approx(expected["standardised"], rel=1e-6)
    assert observed(regression_of(run).observed.figures[DIFFERENCE]) == approx(expected["crude"], rel=1e-6)
    predicted = run.predict(pd.DataFrame({"treated": [1], "age": [60], "site": ["west"]}))
    assert predicted.loc[0, ["mean", "low", "high"]].tolist() == approx(expected["predicted"], rel=1e-6)


def test_a_surveys_paper_has_weighted_characteristics_and_names_the_design(tmp_path):
    text, expected = exported(run_of("logit"), tmp_path), EXPECTED["table_one"]
    low, median, high = expected["quartiles"]
    assert f"| {expected['mean']:.1f} ({expected['sd']:.1f}) |\n" in text
    assert f"| {median:.1f} ({low:.1f} to {high:.1f}) |\n" in text
    assert f"| {expected['west_count']} ({100 * expected['west']:.1f}%) |\n" in text
    assert "a design of 24 clusters (psu) in 8 strata (stratum)" in text
    assert "t and F distributions on 16 degrees of freedom" in text
    assert "profile-likelihood" not in text
    assert "Binder DA. On the variances" in text
    fixed_mix = "standardised risks hold the sample's weighted mix of the other predictors fixed, and so are narrower"
    methods, rest = text.split("## Results")
    assert fixed_mix in methods
    assert rest.count(fixed_mix) == 2  # under the crude and standardised effects, and under the estimates
    assert fixed_mix in effect_table(run_of("logit").results).notes[0]


def test_a_table_of_models_names_the_pseudo_posterior():
    results = run_of("logit").results
    (model,) = results.models
    table = model_effects_table(updated(results, models=(model, updated(model, name="other"))))
    assert table.columns[-1] == "Pseudo-posterior median (95% CrI)"


def test_the_rows_that_a_survey_leaves_out_are_accounted_for():
    table = ROWS.assign(weight=ROWS.weight.mask(ROWS.index < 3, 0), stratum=ROWS.stratum.mask(ROWS.index.isin([5, 6])))
    results = fitted("score ~ treated", table, **DESIGN | {"cluster": None}, effect="treated", by="adult").results
    text = " ".join(weight_methods(results, results.models[0]))
    assert f"{len(ROWS) - 5 - 8} degrees of freedom, counting only the rows that were analysed" in text
    assert "The design leaves out 2 rows with no stratum." in text
    assert "3 other rows stayed in the design" in text
    assert ["Left out for holding a sampling weight of 0", "3"] in flow_table(results).rows
    assert "mix" not in " ".join(effect_table(results).notes)  # there is no other predictor

    subgroups = subgroup_effect_table(results)
    assert "the means have the survey's weights, and the counts beside them do not" in subgroups.notes[0]
    treated = table[(table.treated == 1) & table.stratum.notna()]
    assert float(subgroups.rows[-1][2].split()[0]) == approx(np.average(treated.score, weights=treated.weight), 5e-3)


def test_the_figures_of_a_time_to_an_event_are_design_based():
    run, expected = run_of("cox"), EXPECTED["survival"]
    seen = regression_of(run).observed
    treated = seen.groups["treated=1"]
    assert observed(treated.risk) == approx(expected["risk"], rel=1e-5)
    assert observed(treated.rmst) == approx(expected["rmst"], rel=1e-5)
    assert treated.median.estimate == expected["median"]
    assert (seen.log_rank.p, seen.log_rank.p_robust) == (None, approx(expected["log_rank"], rel=1e-5))
    assert with_se(run.mle.derived[DIFFERENCE]) == approx(expected["cox_difference"], rel=1e-4)
    ((_, by_arm),) = arm_tables(run.results)
    assert "hold the sample's weighted mix of the other predictors fixed" in " ".join(by_arm.notes)

    risk, se = expected["cox_risk"]
    hazard = -np.log1p(-risk)
    ends = stats.t.interval(0.95, 16, np.log(hazard), se / (1 - risk) / hazard)
    predicted = run.predict(pd.DataFrame({"treated": [0], "age": [60]}))
    assert predicted.loc[0, ["mean", "low", "high"]].tolist() == approx([risk, *-np.expm1(-np.exp(ends))], rel=1e-4)


def test_the_check_of_proportional_hazards_is_design_based():
    (model,) = fitted("Surv(months, died) ~ treated", **DESIGN).results.models
    assert model.checks.proportional_hazards == approx(EXPECTED["survival"]["proportional_hazards"], rel=1e-5)


def test_a_weighted_cox_model_says_why_it_has_no_cumulative_incidence():
    run = fitted("Surv(months, fate == 1, competing = fate == 2) ~ treated", **DESIGN, effect="treated", time=15)
    assert "The average risks are withheld. Under weights" in said(run)
    with pytest.raises(wb.InputError, match=r"Under weights.*--family weibull"):
        run.predict(ROWS.head(1))


def test_whole_weights_give_the_estimates_of_repeated_rows():
    table = ROWS.assign(copies=1 + ROWS.index % 2)
    formula, family = "visits ~ treated", "negativebinomial"
    expected = estimates(fitted(formula, table.loc[table.index.repeat(table.copies)], family=family, profile=False).mle)
    for keyword in ("weights", "sampling_weights"):
        run = fitted(formula, table, family=family, profile=False, **{keyword: "copies"})
        assert estimates(run.mle) == approx(expected, rel=1e-6)


def test_neither_the_weights_scale_nor_any_identifier_shows(tmp_path):
    formula, options = MODELS["logit"]
    table = ROWS.assign(weight=ROWS.weight / 7e5, stratum="SECRET" + ROWS.stratum.astype(str), psu=770100 + ROWS.psu)
    run, usual = fitted(formula, table, **options), run_of("logit")
    assert run.mle.aic_design == approx(usual.mle.aic_design)
    assert estimates(run.mle, "robust") == approx(estimates(usual.mle, "robust"))
    assert estimates(run.posterior, "interval") == approx(estimates(usual.posterior, "interval"), abs=1e-4)
    assert said(run) == said(usual)

    run.save(tmp_path / "run")
    text = exported(run, tmp_path) + "".join(
        (tmp_path / "run" / name).read_text(encoding="utf-8") for name in ("report.html", "results.json", "fits.json")
    )
    assert not [secret for secret in ("SECRET", "770101", "770,101") if secret in text]


@pytest.mark.parametrize(
    ("column", "value", "note"),
    [("weight", 0, "with a weight of 0"), ("weight", np.nan, "no value in weight"), ("age", np.nan, "no value in age")],
)
def test_a_row_that_is_left_out_stays_in_the_design(column, value, note):
    run = fitted(SMALL, ROWS.assign(**{column: ROWS[column].where(ROWS.adult == 1, value)}), **DESIGN)
    assert estimates(run.mle, "se_robust") == approx(EXPECTED["fits"]["domain"]["se"], rel=1e-6)
    assert note in " ".join(run.results.data.notes)


def test_a_design_of_few_degrees_of_freedom_is_cautioned():
    assert "leaves only 3 degrees of freedom" in said(fitted("score ~ 1", **DESIGN, subset="stratum <= 2"))
    assert "leaves only" not in said(run_of("logit"))


# Propensity weights.


def test_the_sandwich_is_that_of_both_models():
    expected = EXPECTED["propensity"]
    for name, coefficient, difference in [
        ("propensity", "logit", "difference"),
        ("propensity_cox", "cox", "cox_difference"),
    ]:
        mle = run_of(name).mle
        assert with_se(mle.parameters["treated"]) == approx(expected[coefficient], rel=1e-5)
        assert with_se(mle.derived[DIFFERENCE]) == approx(expected[difference], rel=1e-4)
    clustered = fitted(SMALL, **PROPENSITY, cluster="stratum").mle.parameters["treated"]
    assert clustered.se_robust == approx(expected["clustered_se"], rel=1e-5)


def test_balance_is_given_before_and_after():
    propensity, expected = regression_of(run_of("propensity")).propensity, EXPECTED["propensity"]
    differences = {row.level or row.variable: [row.before, row.after] for row in propensity.balance}
    assert differences["age"] == approx(expected["age"])
    assert differences["west"] == approx(expected["west"])
    assert [group.effective_rows for group in propensity.groups] == approx(expected["effective_rows"])
    assert "is 0.59 before weighting (age), and 0.05 after (age)" in said(run_of("propensity"))


def test_the_unweighted_effect_stands_beside_the_weighted_one(tmp_path):
    run, expected = run_of("propensity"), EXPECTED["propensity"]["unweighted"]
    (contrast,) = regression_of(run).propensity.unweighted.contrasts
    assert contrast.estimate == approx(expected, rel=1e-6)
    assert f"Without the weights, the odds ratio is {np.exp(expected):.3f}" in said(run)
    text = exported(run, tmp_path)
    assert "from a logistic regression of treated on age and site" in text
    assert "The propensity scores of each group" in text
    assert "95% intervals: treated 1 against 0" in text
    assert "Austin PC, Stuart EA." in text
    assert "Lunceford JK, Davidian M." in text


def test_a_time_to_an_event_says_which_figures_have_the_propensity_weights():
    text = said(run_of("propensity_cox"))
    for words in ("(unweighted Kaplan–Meier) risk", "the unweighted log-rank test", "a weighted concordance"):
        assert words in text


def test_balance_and_subgroups_are_described_as_the_sample_is():
    table = ROWS.assign(band=ROWS.site.map(dict(zip(ROWS.site.unique(), ["<=20", "20-50", ">50"], strict=True))))
    table["code"] = 2 + ROWS.adult
    results = fitted("score ~ treated", table, effect="treated", propensity="band + code", by="adult").results
    rows = balance_table(results).rows
    assert [row[0] for row in rows] == ["band <=20", "band 20-50", "band >50", "code 3"]
    assert rows[-1][1:3] == [f"{share:.1%}" for share in table.groupby("treated").adult.mean()]

    subgroups = subgroup_effect_table(results)
    assert "have the propensity weights, and the means and counts beside them do not" in subgroups.notes[0]
    assert float(subgroups.rows[-1][2].split()[0]) == approx(table.score[table.treated == 1].mean(), 5e-3)


def test_extreme_weights_and_poor_overlap_are_cautioned():
    rng = np.random.default_rng(3)
    table = ROWS.assign(treated=1 * (rng.random(len(ROWS)) < expit(0.3 * (ROWS.age - 50))))
    table.loc[(table.age - 66).abs().idxmin(), "treated"] = 0
    text = said(fitted("score ~ treated", table, effect="treated", propensity="age"))
    for caution in ("Some propensity weights are extreme", "overlap poorly", "The weighted groups still differ"):
        assert caution in text
        assert caution not in said(run_of("propensity"))


def test_another_frame_keeps_the_design_and_has_its_own_propensity():
    (survey,) = planned(ROWS, **DESIGN).declarations
    frame = survey.regression.variables.frame
    assert (
        survey.regression.on_frame(frame.assign(age=frame.age[::-1].to_numpy())).weighting
        is survey.regression.weighting
    )

    (declaration,) = planned(ROWS, effects=("treated",), propensity="site").declarations
    frame = declaration.regression.variables.frame
    frame = frame.assign(site=frame.site.to_numpy()[::-1])
    # A saturated model's chances are the shares within each site.
    weights = frame.groupby("site").ill.transform("size") / frame.groupby(["site", "treated"]).ill.transform("size")
    assert declaration.regression.on_frame(frame).units.weights == approx(weights / weights.mean())


# Refusals.


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (SMALL, DESIGN | {"weights": "grade"}, "--weights cannot go with --sampling-weights"),
        ("score ~ 1", DESIGN | {"se": "age"}, "--se cannot go with --sampling-weights"),
        (SMALL, DESIGN | {"case_control": True}, "--case-control cannot go with --sampling-weights"),
        (SMALL, DESIGN | {"validate": 20}, "--validate cannot go with --sampling-weights"),
        (SMALL, PROPENSITY | {"simulate": 20}, "--simulate cannot go with --propensity"),
        ("ill ~ age + (1 | site)", DESIGN, "Random effects cannot go with --sampling-weights"),
        ("ill ~ age + strata(site)", DESIGN, "Matched sets cannot go with --sampling-weights"),
        (SMALL, DESIGN | PROPENSITY, "--propensity cannot go with --sampling-weights"),
        (SMALL, {"propensity": "age"}, "--propensity needs one --effect"),
        (FULL, {"propensity": "age", "effect": "site"}, "site has 3 values"),
        (SMALL, PROPENSITY | {"propensity": "age + ill"}, "ill, which is part of the outcome"),
        (SMALL, PROPENSITY | {"propensity": "age + sign"}, "do not overlap: sign decides it in"),
        (SMALL, DESIGN | {"sampling_weights": "sign"}, "numbers from 0 up, but sign is -1 in row"),
        (SMALL, DESIGN | {"sampling_weights": "site"}, "It holds no numbers. Give the column of the survey's weights"),
        (SMALL, DESIGN | {"sampling_weights": "none"}, "--sampling-weights: none is empty in every row"),
        (SMALL, DESIGN | {"sampling_strata": "psu"}, "4 strata of psu .* have only one cluster"),
        (SMALL, DESIGN | {"sampling_strata": "lone"}, r"1 stratum of lone \(9\) has only one cluster.*merge"),
    ],
)
def test_what_cannot_be_done_rightly_is_refused(formula, options, message):
    lone = ROWS.stratum.mask((ROWS.stratum == 3) & (ROWS.psu == 1), 9)
    table = ROWS.assign(lone=lone, none=np.nan, sign=-1 * ((ROWS.treated == 1) & (ROWS.age > 65)))
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, table, **options)
