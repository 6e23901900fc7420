"""The checks of a fit, called directly, against closed forms, SciPy and statsmodels. All the tables are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from scipy.special import expit, logit

from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.diagnostics.comparison import comparable_groups, compare_pair
from workbench.diagnostics.fit.agreement import agreements
from workbench.diagnostics.fit.influence import influence_of
from workbench.diagnostics.fit.outcome_checks import checks_of
from workbench.diagnostics.fit.residuals import residual_curve, residuals_of, uniform_residuals
from workbench.diagnostics.model_ranks import ranks
from workbench.diagnostics.performance.discrimination import discrimination
from workbench.diagnostics.performance.external_validation import Cohort, cohort_scores, time_scores
from workbench.diagnostics.performance.risk_curves import RankedRisks, calibration_curve, decision_curves
from workbench.fitting.fit import fit
from workbench.formula.plan import Request, plan
from workbench.options import Options

QUICK = Options(sample=False, profile=False)
N = 180
Z = stats.norm.ppf(0.975)


def simulated_table():
    rng = np.random.default_rng(8)
    x = rng.normal(size=N)
    return pd.DataFrame(
        {
            "x": x,
            "noise": rng.normal(size=N),
            "y": 1 + 0.5 * x + rng.normal(size=N),
            "skewed": 0.5 * x + rng.exponential(size=N) ** 1.5,
            "visits": rng.poisson(np.exp(0.6 + 0.3 * x)),
            "clumped": rng.poisson(np.exp(1.6 + 0.3 * x)) * (rng.random(N) < 0.6),
            "event": (rng.random(N) < expit(-0.3 + x)).astype(int),
            "copies": rng.integers(1, 4, N),
        }
    )


TABLE = simulated_table()
DESIGN = sm.add_constant(TABLE.x.to_numpy())
EVENT = TABLE.event.to_numpy()


@pytest.fixture(autouse=True)
def numerics_as_in_a_run():
    with repeatable_numerics():
        yield


def fit_to(table, formula, family, weights=None):
    (declaration,) = plan(as_table(table), Request([formula], families=[family], weights=weights)).declarations
    return fit(declaration, QUICK)


@cache
def fitted(formula, family, weights=None):
    return fit_to(TABLE, formula, family, weights)


def poisson_glm(column, **options):
    return sm.GLM(TABLE[column].to_numpy(), DESIGN, sm.families.Poisson(), **options).fit(tol=1e-12)


def logistic_risks():
    return sm.Logit(EVENT, DESIGN).fit(disp=False).predict()


def mann_whitney_auc(risks):
    events, non_events = risks[EVENT == 1], risks[EVENT == 0]
    return stats.mannwhitneyu(events, non_events).statistic / (len(events) * len(non_events))


# Quantile residuals.


def test_gaussian_quantile_residuals_are_the_standardised_ones():
    residuals = sm.OLS(TABLE.y.to_numpy(), DESIGN).fit().resid
    standardised = residuals / residuals.std()
    model = fitted("y ~ x", "gaussian")
    assert uniform_residuals(model, 1).values == approx(stats.norm.cdf(standardised), abs=1e-6)
    curve = residual_curve(model, 1)
    assert (curve.y[0], curve.y[-1]) == approx((standardised.min(), standardised.max()), rel=1e-5)
    assert curve.x[0] == approx(stats.norm.ppf(0.5 / N), rel=1e-5)


def test_the_smooth_test_is_neymans():
    residuals = sm.OLS(TABLE.y.to_numpy(), DESIGN).fit().resid
    t = 2 * stats.norm.cdf(residuals / residuals.std()) - 1
    legendre = [t, (3 * t**2 - 1) / 2, (5 * t**3 - 3 * t) / 2, (35 * t**4 - 30 * t**2 + 3) / 8]
    statistic = N * sum((2 * k + 1) * values.mean() ** 2 for k, values in enumerate(legendre, 1))
    test = residuals_of(fitted("y ~ x", "gaussian"), 1)
    assert (test.rows, test.departure) == (N, None)
    assert test.p == approx(stats.chi2.sf(statistic, 4), rel=1e-5)


def test_a_long_right_tail_is_named():
    assert residuals_of(fitted("skewed ~ x", "gaussian"), 1).departure == "right"


def test_a_counts_residual_is_uniform_within_its_step_for_each_repeat_of_a_row():
    rows = np.repeat(np.arange(N), TABLE.copies)
    y, means = TABLE.visits.to_numpy()[rows], poisson_glm("visits", freq_weights=TABLE.copies.to_numpy()).mu[rows]
    uniforms = uniform_residuals(fitted("visits ~ x", "poisson", "copies"), 1).values
    within_step = (uniforms - stats.poisson.cdf(y - 1, means)) / stats.poisson.pmf(y, means)
    assert within_step.min() > -1e-5 and within_step.max() < 1 + 1e-5
    assert stats.kstest(within_step, "uniform").pvalue > 0.01


def test_a_handful_of_rows_has_no_residuals():
    assert residuals_of(fit_to(TABLE.head(19), "y ~ x", "gaussian"), 1) is None


# Dispersion and zeros.


@pytest.mark.parametrize(
    ("column", "weights", "is_overdispersed"),
    [("visits", None, False), ("visits", "copies", False), ("clumped", None, True)],
)
def test_dispersion_and_zeros_of_counts(column, weights, is_overdispersed):
    counts = TABLE.copies.to_numpy() if weights else np.ones(N)
    glm = poisson_glm(column, freq_weights=counts)
    checks = checks_of(fitted(f"{column} ~ x", "poisson", weights).mle.maximum, has_groups=False)
    assert checks.dispersion == approx(glm.pearson_chi2 / glm.df_resid, rel=1e-6)
    assert checks.dispersion_p == approx(stats.chi2.sf(glm.pearson_chi2, glm.df_resid), rel=1e-4, abs=0)
    assert checks.overdispersed is is_overdispersed
    chances, zeros = np.exp(-glm.mu), counts @ (TABLE[column] == 0)
    under_model = stats.norm(counts @ chances, np.sqrt(counts @ (chances * (1 - chances))))
    assert (checks.zeros, checks.zeros_expected) == approx((zeros, under_model.mean()), rel=1e-6)
    assert checks.zeros_p == approx(under_model.sf(zeros - 0.5), rel=1e-3, abs=0)


def test_a_binary_outcome_has_scores_and_no_dispersion():
    risks = logistic_risks()
    checks = checks_of(fitted("event ~ x", "bernoulli").mle.maximum, has_groups=False)
    assert checks.auc == approx(mann_whitney_auc(risks))
    assert checks.brier == approx(np.mean((EVENT - risks) ** 2))
    assert checks.cross_entropy == approx(-stats.bernoulli.logpmf(EVENT, risks).mean())
    assert (checks.events, checks.dispersion, checks.zeros) == (EVENT.sum(), None, None)


# Observed against expected.


def test_expected_frequencies_are_sums_of_poisson_probabilities():
    means, highest = poisson_glm("visits").mu, TABLE.visits.max()
    (bins,), _ = agreements(fitted("visits ~ x", "poisson"), QUICK)
    chances = stats.poisson.pmf(np.arange(highest + 1)[:, None], means)
    assert bins.labels == (*map(str, range(highest + 1)), f"{highest + 1}+")
    assert bins.observed == approx([*np.bincount(TABLE.visits), 0])
    assert bins.expected == approx([*chances.sum(axis=1), N - chances.sum()], rel=1e-4)
    # The range is simulated, and a frequency near 40 is nearly normal.
    half_width = Z * np.sqrt(chances[1] @ (1 - chances[1]))
    assert (bins.low[1], bins.high[1]) == approx(chances[1].sum() + np.array([-1, 1]) * half_width, abs=3)


def test_weighted_rows_count_in_the_frequencies_and_get_no_range():
    (bins,), _ = agreements(fitted("visits ~ x", "poisson", "copies"), QUICK)
    assert bins.observed[:-1] == approx(np.bincount(TABLE.visits, TABLE.copies))
    assert sum(bins.expected) == approx(TABLE.copies.sum(), rel=1e-5)
    assert bins.low == bins.high == ()


def test_a_binary_outcome_is_shown_in_ten_groups_by_risk():
    risks = logistic_risks()
    by_bins, (groups,) = agreements(fitted("event ~ x", "bernoulli"), QUICK)
    sizes = list(map(int, groups.labels))
    members = np.split(np.argsort(risks), np.cumsum(sizes)[:-1])
    assert not by_bins
    assert sum(sizes) == N and sizes == approx([N / 10] * 10, abs=1)
    assert groups.observed == approx([EVENT[rows].mean() for rows in members], rel=1e-4)
    assert groups.expected == approx([risks[rows].mean() for rows in members], rel=1e-4)


# ROC, calibration and decision curves.


def test_the_area_under_the_roc_curve_is_mann_and_whitneys_statistic():
    roc = discrimination(fitted("event ~ x", "bernoulli")).roc
    assert (roc.x[0], roc.y[0], roc.x[-1], roc.y[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(roc.y, roc.x) == approx(mann_whitney_auc(logistic_risks()), rel=1e-5)


def test_the_calibration_curve_reproduces_a_straight_line():
    risks = np.linspace(0.05, 0.9, 60)
    shares = 0.1 + 0.5 * risks
    curve = calibration_curve(RankedRisks(risks, 100 * shares, 100 * (1 - shares)))
    assert curve.y == approx(0.1 + 0.5 * np.array(curve.x), abs=1e-4)


def test_a_few_distinct_risks_are_not_smoothed():
    curve = calibration_curve(RankedRisks(np.array([0.2, 0.6]), np.array([1.0, 7.0]), np.array([9.0, 3.0])))
    assert (*curve.x, *curve.y) == approx((0.2, 0.6, 0.1, 0.7))


def test_net_benefit_is_true_positives_less_weighted_false_ones():
    risks = logistic_risks()
    order = np.argsort(risks)
    by_model, of_all = decision_curves(RankedRisks(risks[order], EVENT[order], 1 - EVENT[order]))
    thresholds = np.array(by_model.x)[:, None]
    gains = np.where(EVENT == 1, 1, -thresholds / (1 - thresholds))
    assert by_model.y == approx((gains * (risks >= thresholds)).mean(axis=1), rel=1e-4, abs=1e-9)
    assert of_all.y == approx(gains.mean(axis=1), rel=1e-4)


# Influence.


def test_a_mistyped_outcome_is_named_with_the_estimate_without_it():
    row = int(TABLE.x.argmax())
    mistyped = TABLE.assign(y=TABLE.y.mask(TABLE.index == row, 500.0))
    model = fit_to(mistyped, "y ~ x", "gaussian")
    influence = influence_of(model)
    without = sm.OLS(TABLE.y.drop(row).to_numpy(), np.delete(DESIGN, row, axis=0)).fit()
    assert (influence.count, influence.rows) == (1, (as_table(mistyped).row(row),))
    assert list(influence.without) == ["x"]
    assert influence.without["x"].estimate == approx(without.params[1], rel=1e-6)
    assert influence.without["x"].se == approx(without.bse[1] * np.sqrt(without.df_resid / without.nobs), rel=1e-4)


def test_ordinary_rows_have_no_influence():
    assert influence_of(fitted("y ~ x", "gaussian")) is None


# Comparisons.


def test_ranks_and_weights_follow_from_the_criteria():
    group = [fitted("visits ~ x", "poisson"), fitted("visits ~ x + noise", "poisson")]
    designs = [DESIGN, np.column_stack([DESIGN, TABLE.noise])]
    references = [sm.Poisson(TABLE.visits.to_numpy(), design).fit(disp=False) for design in designs]
    places = list(ranks(group).values())
    for criterion in ("aic", "bic"):
        values = np.array([getattr(reference, criterion) for reference in references])
        deltas = values - values.min()
        assert [getattr(place, f"delta_{criterion}") for place in places] == approx(deltas, abs=1e-6)
        weights = np.exp(-deltas / 2) / np.exp(-deltas / 2).sum()
        assert [getattr(place, f"{criterion}_weight") for place in places] == approx(weights)
    assert "loo_weight" not in places[0].model_fields_set


def test_nested_gaussian_models_get_the_likelihood_ratio_and_the_f_test_in_either_order():
    small, large = fitted("y ~ x", "gaussian"), fitted("y ~ x + noise", "gaussian")
    null = sm.OLS(TABLE.y.to_numpy(), DESIGN).fit()
    alternative = sm.OLS(TABLE.y.to_numpy(), np.column_stack([DESIGN, TABLE.noise])).fit()
    test = compare_pair(large, small, 1, {})
    assert (test.null, test.alternative) == (small.name, large.name)
    assert (test.statistic, test.p, test.df) == approx(alternative.compare_lr_test(null), rel=1e-5)
    assert test.p_exact == approx(alternative.compare_f_test(null)[1], rel=1e-5)


def test_models_of_different_outcomes_are_not_compared():
    small, large = fitted("y ~ x", "gaussian"), fitted("y ~ x + noise", "gaussian")
    other = fitted("skewed ~ x", "gaussian")
    assert comparable_groups([small, other, large], {}) == [[small, large], [other]]
    assert compare_pair(other, large, 1, {}).models == (other.name, large.name)


# External validation.

LOG_ODDS = 0.4 + 1.5 * TABLE.x.to_numpy()  # too high, and too steep
RISKS = Cohort(EVENT * 1.0, means=expit(LOG_ODDS), trials=np.ones(N))


def test_calibration_is_that_of_a_logistic_regression_on_the_log_odds():
    scores = cohort_scores(RISKS, 0.95, case_control=False)
    line = sm.Logit(EVENT, sm.add_constant(LOG_ODDS)).fit(disp=False)
    shift = sm.GLM(EVENT, np.ones(N), sm.families.Binomial(), offset=LOG_ODDS).fit(tol=1e-12)
    assert (scores.calibration_slope, scores.calibration_intercept) == approx((line.params[1], shift.params[0]))
    assert scores.intervals["calibration_slope"] == approx(line.conf_int()[1], rel=1e-5)
    assert scores.intervals["calibration_intercept"] == approx(shift.conf_int()[0], rel=1e-5)


def test_the_aucs_interval_is_delongs_on_the_logit_scale():
    is_higher = LOG_ODDS[EVENT == 1][:, None] > LOG_ODDS[EVENT == 0]
    auc = is_higher.mean()
    se = np.hypot(stats.sem(is_higher.mean(axis=0)), stats.sem(is_higher.mean(axis=1)))
    scores = cohort_scores(RISKS, 0.95, case_control=False)
    assert scores.auc == approx(auc)
    assert scores.intervals["auc"] == approx(expit(logit(auc) + np.array([-Z, Z]) * se / (auc * (1 - auc))))


def test_a_case_control_sample_keeps_only_the_scores_that_ignore_prevalence():
    scores = cohort_scores(RISKS, 0.95, case_control=True)
    assert set(scores.intervals) == {"auc", "calibration_slope"}
    assert scores.brier is scores.log_score is scores.calibration_intercept is scores.curves.net_benefit is None


def test_a_weighted_cohort_scores_as_its_rows_repeated():
    copies = TABLE.copies.to_numpy()
    weighted = cohort_scores(Cohort(RISKS.outcomes, copies * 1.0, RISKS.means, RISKS.trials), 0.95, case_control=False)
    repeated = cohort_scores(RISKS.take(np.repeat(np.arange(N), copies)), 0.95, case_control=False)
    assert weighted.n == repeated.n == copies.sum()
    assert weighted.intervals.keys() == repeated.intervals.keys()
    for name, ends in repeated.intervals.items():
        assert weighted.intervals[name] == approx(ends)


def test_predicted_means_get_a_least_squares_line_with_a_robust_interval():
    y, means = TABLE.y.to_numpy(), 1.2 + 0.8 * TABLE.x.to_numpy()
    log_densities = stats.norm.logpdf(y, means)
    scores = cohort_scores(Cohort(y, means=means, log_densities=log_densities), 0.95, case_control=False)
    line = sm.OLS(y, sm.add_constant(means)).fit(cov_type="HC0")
    assert (scores.mean_slope, scores.log_score) == approx((line.params[1], log_densities.mean()))
    assert scores.intervals["mean_slope"] == approx(line.conf_int()[1])
    assert scores.intervals["mean_gap"] == approx(stats.norm.interval(0.95, np.mean(y - means), stats.sem(y - means)))


def censored_cohort():
    rng = np.random.default_rng(3)
    hazards = np.exp(TABLE.x.to_numpy())
    times, ends = rng.exponential(1 / hazards), rng.uniform(0, 3, N)
    return Cohort(np.minimum(times, ends), means=-np.expm1(-hazards), is_event=(times < ends) * 1.0, ranking=hazards)


def test_weighting_for_censoring_gives_kaplan_and_meiers_risk():
    cohort = censored_cohort()
    times, is_event = cohort.outcomes, cohort.is_event > 0
    scores = time_scores(cohort, 0.95, time=1.0)
    survival = stats.ecdf(stats.CensoredData.right_censored(times, ~is_event)).sf.evaluate(1.0)
    assert (scores.mean_observed, scores.mean_predicted) == approx((1 - survival, cohort.means.mean()))
    is_comparable = is_event[:, None] & (times[:, None] < times)
    assert scores.concordance == approx((cohort.ranking[:, None] > cohort.ranking)[is_comparable].mean())


def test_a_time_beyond_all_follow_up_is_refused():
    with pytest.raises(InputError, match="No row is followed up to time 5"):
        time_scores(censored_cohort(), 0.95, time=5.0)
