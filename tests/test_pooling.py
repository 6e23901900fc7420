"""The pooling of completed tables, against mice, mitml and closed forms. The data are simulated.

tests/r/make_pooled.R has the command behind each expected value.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import estimates
from pytest import approx
from scipy import optimize, stats

import workbench as wb
from workbench.fitting.pooled.estimates import DegreesOfFreedom, Pooling
from workbench.inference.pooling.scales import Scale
from workbench.results.records.mle_results import Estimate

FOLDER = Path(__file__).parent / "r"
EXPECTED = json.loads((FOLDER / "pooled.json").read_text())
STACK = pd.read_csv(FOLDER / "completed.csv")
TABLES = [table for number, table in STACK.groupby(".imp") if number]
NEW = pd.DataFrame({"age": [70], "treated": 1, "marker": 1.5, "stage": "late", "ward": 3})
SMALL, FULL = "ill ~ age + treated + marker", "ill ~ age + treated + marker + stage"
DIFFERENCE = "difference[treated=1 vs 0]"


def pooled(*formulas, data=STACK, **options):
    return wb.regress(data, *formulas, **{"imputed": ".imp", "sample": False} | options)


@cache
def logits():
    return pooled(SMALL, FULL, effect="treated", sample=True, derive="odds = exp(marker)")


def assert_is_rubins(estimate, expected, se="se", interval="wald"):
    found = [estimate.estimate, getattr(estimate, se), *getattr(estimate, interval)]
    assert found == approx([expected["estimate"], expected["se"], *expected["interval"]], rel=1e-6)


def test_a_logit_follows_mice():
    run, expected = logits(), EXPECTED["logit"]
    model = run.results.models[1]
    marker = model.mle.parameters["marker"]
    assert_is_rubins(marker, expected["marker"])
    assert [marker.df, marker.fmi] == approx([expected["marker"]["df"], expected["marker"]["fmi"]], rel=1e-6)
    assert (marker.reported.kind, marker.reported.reason) == ("wald", "imputed")
    assert model.regression.predictors["marker"].contrasts[0].p == approx(expected["marker"]["p"], rel=1e-5)
    assert (model.n, run.results.data.rows_used, model.mle.pooling.tables) == (240, 240, 5)
    assert model.mle.aic == approx(expected["aic"])
    assert np.sqrt(run.covariance(FULL).loc["marker", "marker"]) == approx(expected["marker"]["se"])


def test_a_test_between_models_and_a_test_of_a_term_are_both_d4():
    results, expected = logits().results, EXPECTED["logit"]["stage"]
    for test in (results.lr_tests[0], results.models[1].regression.predictors["stage"]):
        assert [test.statistic, test.p, test.df] == approx([expected["statistic"], expected["p"], 2], rel=1e-5)
        assert test.p == approx(stats.f.sf(test.statistic, 2, test.df_pooled))


def test_profiles_are_combined():
    marker = logits().results.models[1].mle.parameters["marker"]
    assert marker.profile == approx(EXPECTED["logit"]["profile"], abs=marker.se / 200)


def test_an_effect_is_averaged_in_each_table_and_then_pooled():
    derived = logits().results.models[1].mle.derived
    assert_is_rubins(derived[DIFFERENCE], EXPECTED["logit"]["difference"])
    assert derived["odds"].wald == approx(np.exp(EXPECTED["logit"]["marker"]["interval"]), rel=1e-6)


def test_a_saved_run_predicts_by_rubins_rules(tmp_path):
    logits().save(tmp_path / "run")
    predicted = wb.load(tmp_path / "run").predict(NEW, model=FULL).iloc[0]
    assert [predicted.low, predicted.high] == approx(EXPECTED["logit"]["risk"], rel=1e-6)
    assert predicted.posterior_low < predicted["mean"] < predicted.posterior_high


def test_the_posterior_is_the_mixture_of_the_tables():
    # With a known spread and a normal prior, each table's posterior of a mean is normal.
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame({"y": rng.normal(shift, 1, 50), "table": i}) for i, shift in enumerate([0, 0, 0.5, 1.5], 1)]
    priors = {"Intercept": "Normal(0, 2)", "sigma": "LogNormal(0, 0.0001)"}
    run = pooled("y ~ 1", data=pd.concat(tables), imputed="table", priors=priors, sample=True)
    precision = 50 + 1 / 4
    means = np.array([table.y.sum() / precision for table in tables])

    def quantile(share):
        return optimize.brentq(lambda b: stats.norm.cdf(b, means, precision**-0.5).mean() - share, -3, 3)

    posterior = run.results.models[0].posterior
    summary = posterior.parameters["Intercept"]
    assert [summary.mean, summary.sd] == approx([means.mean(), np.sqrt(means.var() + 1 / precision)], abs=0.01)
    assert summary.interval == approx([quantile(0.025), quantile(0.975)], abs=0.03)
    assert posterior.status == "ok" and summary.rhat < 1.01  # which across the tables would be far above
    assert posterior.log_evidence is None


def test_the_saved_draws_of_an_effect_are_each_from_their_own_table():
    run = logits()
    draws = run.draws(FULL)
    for chain, draw in [(0, 0), (1, 7), (3, 500)]:
        at = draws.posterior.to_dataset().isel(chain=chain, draw=draw)
        table = TABLES[int(draws.sample_stats["table"][chain, draw]) - 1]
        columns = [1 + 0 * table.age, table.age, 0 * table.age, table.marker, table.stage == "late"]
        eta = np.column_stack([*columns, table.stage == "middle"]) @ at.beta.to_numpy()
        risks = stats.logistic.cdf([eta + at.beta.sel(coefficient="treated").item(), eta]).mean(axis=1)
        assert at[DIFFERENCE].item() == approx(risks[0] - risks[1])


@pytest.mark.slow
def test_loo_is_the_mean_over_the_tables():
    alone = [wb.regress(table, FULL).results.models[0].posterior.elpd_loo for table in TABLES]
    assert logits().results.models[1].posterior.elpd_loo == approx(np.mean(alone), abs=0.3)


def test_a_linear_model_has_the_t_interval_of_mice():
    model = pooled("score ~ age + treated + marker + stage").results.models[0]
    expected, marker = EXPECTED["linear"], model.mle.parameters["marker"]
    assert marker.reported.kind == "exact" and marker.exact == approx(expected["marker"]["interval"], rel=1e-6)
    assert model.regression.predictors["marker"].p_exact == approx(expected["marker"]["p"], rel=1e-5)
    assert np.log(model.mle.parameters["sigma"].estimate) == approx(expected["log_sigma"])
    # mitml's D1 has other degrees of freedom, which lie between those of the tables and of the residuals.
    p_of_stage = model.regression.predictors["stage"].p_exact
    assert stats.f.sf(expected["stage"], 2, 234) < p_of_stage < stats.f.sf(expected["stage"], 2, 8)


@pytest.mark.slow
def test_a_mixed_model_pools_reml():
    run = pooled("score ~ treated + marker + (1 | ward)", profile=False)
    by_reml = run.results.models[0].mle.parameters["marker"].reml
    assert [by_reml.estimate, by_reml.se] == approx([EXPECTED["mixed"]["estimate"], EXPECTED["mixed"]["se"]], rel=1e-5)
    assert run.results.models[0].regression.predictors["marker"].p_reml == approx(
        2 * stats.t.sf(by_reml.estimate / by_reml.se, by_reml.df), rel=1e-3
    )

    alone = pd.concat([wb.regress(table, run.results.models[0].name, sample=False).predict(NEW) for table in TABLES])
    errors = (alone.high - alone.low) / 2 / stats.norm.ppf(0.975)
    predicted, total = run.predict(NEW).iloc[0], np.mean(errors**2) + 1.2 * alone["mean"].var()
    assert predicted["mean"] == approx(alone["mean"].mean())
    assert (predicted.high - predicted.low) / 2 == approx(2 * np.sqrt(total), rel=0.06)


@pytest.mark.slow
def test_a_cox_model_pools_its_baseline_too():
    run = pooled("Surv(months, died) ~ treated + marker + stage", effect="treated", time=12)
    model, expected = run.results.models[0], EXPECTED["cox"]
    assert_is_rubins(model.mle.parameters["marker"], expected["marker"])
    stage = model.regression.predictors["stage"]
    assert [stage.statistic, stage.p] == approx([expected["stage"]["statistic"], expected["stage"]["p"]], rel=1e-5)

    log_hazards = np.log(-np.log1p(-run.predict(NEW)[["mean", "low", "high"]].to_numpy()[0]))
    assert log_hazards[0] == approx(expected["log_hazard"]["estimate"], rel=1e-6)
    assert log_hazards[1:] == approx(expected["log_hazard"]["interval"], abs=0.1 * expected["log_hazard"]["se"])

    alone = [wb.regress(table, model.name, effect="treated", time=12, sample=False).mle for table in TABLES]
    values, errors = np.transpose([(each.derived[DIFFERENCE].estimate, each.derived[DIFFERENCE].se) for each in alone])
    difference = model.mle.derived[DIFFERENCE]
    assert [difference.estimate, difference.se**2] == approx(
        [values.mean(), np.mean(errors**2) + 1.2 * values.var(ddof=1)]
    )


@pytest.mark.slow
def test_robust_errors_and_a_design_are_pooled():
    clustered = pooled(FULL, cluster="ward").results.models[0]
    assert_is_rubins(clustered.mle.parameters["marker"], EXPECTED["logit"]["clustered"], "se_robust", "robust")
    assert clustered.regression.predictors["marker"].p_robust == approx(EXPECTED["logit"]["clustered"]["p"], rel=1e-5)

    survey = pooled("ill ~ treated + marker", cluster="ward", sampling_weights="weight").results.models[0]
    marker = survey.mle.parameters["marker"]
    assert_is_rubins(marker, EXPECTED["survey"], "se_robust", "robust")
    assert marker.se is None and marker.df == approx(EXPECTED["survey"]["df"], rel=1e-6)
    assert survey.regression.predictors["marker"].p_robust == approx(EXPECTED["survey"]["p"], rel=1e-5)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_an_imputed_column_with_the_same_counts_in_every_table_misaligns_no_rows(is_shuffled):
    first = TABLES[0][[".imp", ".id", "ill", "marker", "treated"]].reset_index(drop=True)
    second = first.assign(**{".imp": 2})
    swapped = [first.treated.idxmin(), first.treated.idxmax()]
    second.loc[swapped, "treated"] = [1, 0]
    stack = pd.concat([first, second.sample(frac=1, random_state=0) if is_shuffled else second])
    imputation = pooled("ill ~ marker + treated", data=stack, profile=False).results.imputation
    assert [(column.name, column.missing) for column in imputation.columns] == [("treated", 2)]


def test_the_order_of_a_stacks_rows_and_its_original_change_nothing():
    expected = estimates(logits().results.models[1].mle, "se")
    shuffled = STACK[STACK[".imp"] > 0].sample(frac=1, random_state=0)
    columns = [".imp", ".id", "ill", "age", "treated", "marker", "stage"]
    assert estimates(pooled("ill ~ .", data=shuffled[columns]).mle, "se") == approx(expected)


def test_separation_in_some_tables_leaves_a_median_and_a_combined_profile():
    def table(number, events):
        return pd.DataFrame(
            {"table": number, "x": np.repeat([0, 1], 20), "y": np.r_[np.arange(20) < 8, np.arange(20) < events]}
        )

    counts = [0, 2, 3]
    mle = pooled("y ~ x", data=pd.concat(map(table, [1, 2, 3], counts)), imputed="table").mle
    slope = mle.parameters["x"]
    assert (mle.status, mle.pooling.irregular, slope.se) == ("separated", 1, None)
    assert slope.estimate == approx(np.log(2 / 18 / (8 / 12)))
    assert mle.parameters["Intercept"].se == approx(np.sqrt(1 / 8 + 1 / 12))

    def signed_root(events, value):
        def deviance(intercept):
            risks = stats.logistic.cdf([intercept, intercept + value])
            best = stats.binom.logpmf([8, events], 20, [0.4, events / 20])
            return 2 * (best - stats.binom.logpmf([8, events], 20, risks)).sum()

        is_above = events == 0 or value > np.log(events / (20 - events) / (8 / 12))
        return np.sqrt(optimize.minimize_scalar(deviance, (-2, 1)).fun) * (1 if is_above else -1)

    high = optimize.brentq(lambda b: np.mean([stats.norm.cdf(signed_root(k, b)) for k in counts]) - 0.975, -1, 2)
    assert slope.profile == (-np.inf, approx(high, abs=0.02))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda stack: stack[stack[".imp"] < 2], {}, "2 to 500 completed tables, and .imp numbers 1"),
        (lambda stack: stack[(stack[".imp"] == 0) | (stack[".id"] < 50)], {}, "mi convert flong"),
        (lambda stack: stack.assign(**{".imp": stack[".imp"].where(stack.index != 300)}), {}, "is empty in row"),
        (lambda stack: stack, {"subset": "marker > 0"}, "would be used in only some"),
        (lambda stack: stack, {"imputed": "imp"}, "no column called imp"),
        (lambda stack: stack, {"impute": 5}, "Give one"),
        (lambda stack: stack, {"validate": 20}, "--validate cannot go with --imputed"),
        (lambda stack: stack, {"simulate": 20}, "--simulate cannot go with --imputed"),
    ],
)
def test_what_cannot_be_pooled_is_refused(change, options, message):
    with pytest.raises(wb.InputError, match=message):
        pooled(FULL, data=change(STACK), **options)


def test_an_irregular_interval_that_is_not_walked_further_spans_those_of_the_tables():
    records = [
        Estimate(estimate=np.inf, se=None, profile=(0.4, np.inf)),
        Estimate(estimate=2.0, se=1.0, profile=(0.1, 5.0)),
        Estimate(estimate=2.5, se=1.0, profile=(0.3, 6.0)),
    ]
    pooled = Pooling(Scale(), 0.95, DegreesOfFreedom(100)).irregular(records, None, None)
    assert (pooled.estimate, pooled.se, pooled.profile) == (2.5, None, (0.1, np.inf))
