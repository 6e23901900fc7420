"""A factor with many levels: which are profiled, the quick ways under separation, the sampler, and Cox's design."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from scipy.special import logsumexp

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.data import as_table
from workbench.fitting.fit import fit
from workbench.formula.plan import plan
from workbench.inference.irregular.separating_cone import null_space_of
from workbench.inference.profile import profile_points
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.options import Options, Request

CUTOFF = stats.chi2.ppf(0.95, 1)
ROWS_AT_SITE = 4


def counts_at(sites, empty, seed=1):
    """Simulated counts. Every site has an event, but for the empty ones."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), ROWS_AT_SITE)
    y = rng.poisson(0.7, len(site))
    y[::ROWS_AT_SITE] += 1
    y[np.isin(site, empty)] = 0
    return pd.DataFrame({"y": y, "site": site, "x": rng.normal(size=len(site))})


def poisson_fit(table, formula, **options):
    declaration = plan(as_table(table), Request((formula,), families=("poisson",))).declarations[0]
    return fit(declaration, Options(**options))


@pytest.fixture
def no_walks(monkeypatch):
    """Among hundreds of levels, each point of a walk takes many Hessians."""
    monkeypatch.setattr(profile_points.ProfilePoints, "at", lambda *_: pytest.fail("A profile was walked."))


@pytest.mark.parametrize(("sites", "is_profiled"), [(51, True), (52, False)])
def test_only_a_large_factor_goes_without_profiles(sites, is_profiled):
    record = poisson_fit(counts_at(sites, []), "y ~ x + factor(site)", sample=False).mle.record
    level = record.parameters["factor(site)[T.7]"]
    assert record.parameters["x"].profile
    assert (level.profile is not None) == is_profiled
    assert level.wald
    assert record.unprofiled_levels == (None if is_profiled else sites - 1)


def test_a_level_is_profiled_if_it_is_infinite_or_asked_for(no_walks, monkeypatch):
    table = counts_at(60, [5, 9])
    run = wb.regress(table, "y ~ factor(site)", family="poisson", sample=False, derive="b = factor(site)[T.7]")
    totals = table.groupby("site").y.sum()
    assert run.mle.status == "separated"
    assert run.mle.parameters["factor(site)[T.7]"].profile is None

    # Given their sum, a site's count and the reference's are binomial, with the coefficient as the log odds.
    upper = np.log(np.expm1(CUTOFF / 2 / totals[0]))
    assert run.mle.parameters["factor(site)[T.5]"].profile == pytest.approx((-np.inf, upper), abs=1e-6)
    count, both = totals[7], totals[7] + totals[0]
    at_ends = stats.binom.logpmf(count, both, stats.logistic.cdf(run.mle.derived["b"].profile))
    assert 2 * (stats.binom.logpmf(count, both, count / both) - at_ends) == pytest.approx([CUTOFF] * 2, abs=1e-5)

    monkeypatch.undo()  # the report draws the intercept's profile
    assert "levels of a large factor have no profile interval" in run.html


def test_an_empty_reference_gives_every_level_its_lower_end(no_walks):
    table = counts_at(55, [0, 9])
    parameters = poisson_fit(table, "y ~ factor(site)", sample=False).mle.record.parameters
    for site, total in table.groupby("site").y.sum().drop(0).items():
        lower = -np.log(np.expm1(CUTOFF / 2 / total)) if total else -np.inf
        assert parameters[f"factor(site)[T.{site}]"].profile == pytest.approx((lower, np.inf), abs=1e-6)


def test_a_full_site_against_an_empty_reference_brings_back_the_rows_of_both(no_walks):
    sizes, events = np.full(55, 6), np.full(55, 2)
    sizes[[0, 4]], events[[0, 4]] = (3, 40), (0, 40)
    table = pd.DataFrame({"events": events, "others": sizes - events, "site": np.arange(55)})
    request = Request(("cbind(events, others) ~ factor(site)",), families=("binomial",))
    fitted = fit(plan(as_table(table), request).declarations[0], Options(sample=False))
    low, high = fitted.mle.record.parameters["factor(site)[T.4]"].profile
    intercepts = np.linspace(-10, 10, 200_001)
    logliks = 3 * stats.logistic.logsf(intercepts) + 40 * stats.logistic.logcdf(intercepts + low)
    assert (-2 * logliks.max(), high) == (pytest.approx(CUTOFF, abs=1e-5), np.inf)


def test_a_slope_beside_empty_sites_is_profiled_and_tested_on_the_other_rows(no_walks):
    table = counts_at(60, [5, 9])
    run = wb.regress(table, "y ~ x + factor(site)", family="poisson", sample=False)
    rest = table[~table.site.isin([5, 9])]
    sites = pd.get_dummies(rest.site).to_numpy(float)

    def loglik(design, offset=None):
        return sm.GLM(rest.y.to_numpy(), design, sm.families.Poisson(), offset).fit(tol=1e-12).llf

    highest = loglik(np.column_stack([sites, rest.x]))
    falls = [highest - loglik(sites, end * rest.x.to_numpy()) for end in run.mle.parameters["x"].profile]
    assert falls == pytest.approx([CUTOFF / 2] * 2, abs=1e-5)
    test = run.results.models[0].regression.predictors["x"]
    assert (test.statistic, test.df) == (pytest.approx(2 * (highest - loglik(sites)), abs=1e-6), 1)


def test_the_posterior_of_many_sparse_levels_agrees_with_quadrature():
    table = counts_at(120, [3, 50, 51, 90])
    fitted = poisson_fit(table, "y ~ 0 + factor(site)", profile=False)
    posterior = fitted.posterior.record
    assert (posterior.method, posterior.status) == ("split Hamiltonian Monte Carlo", "ok")

    # With no intercept, the sites are independent.
    grid, step = np.linspace(-20, 5, 5001, retstep=True)
    log_evidence, mean_errors, sd_ratios = 0.0, [], []
    for site, counts in table.groupby("site").y:
        label = f"factor(site)[{site}]"
        log_joint = stats.norm.logpdf(grid, *fitted.regression.priors[label].arguments)
        log_joint += stats.poisson.logpmf(counts.to_numpy()[:, None], np.exp(grid)).sum(axis=0)
        log_evidence += logsumexp(log_joint) + np.log(step)
        weights = np.exp(log_joint - logsumexp(log_joint))
        mean = weights @ grid
        sd = np.sqrt(weights @ (grid - mean) ** 2)
        mean_errors.append((posterior.parameters[label].mean - mean) / sd)
        sd_ratios.append(posterior.parameters[label].sd / sd)

    # With an ESS of 1,000, a mean is out by 0.03 SDs. The mode is a fifth of an SD from the mean.
    assert np.abs(mean_errors).max() < 0.12
    assert abs(np.mean(mean_errors)) < 0.01
    assert sd_ratios == pytest.approx(np.ones(120), abs=0.12)
    assert np.mean(sd_ratios) == pytest.approx(1, abs=0.01)
    assert posterior.log_evidence == pytest.approx(log_evidence, abs=4 * posterior.evidence.error)


@repeatable_numerics()
def test_cox_is_the_same_on_a_sparse_design():
    rng = np.random.default_rng(2)
    rows = 300
    design = np.column_stack([rng.normal(2000, 1, rows), np.eye(40)[rng.integers(40, size=rows), 1:]])
    stop = rng.integers(2, 40, rows).astype(float)
    follow_up = FollowUp(stop, rng.random(rows) < 0.7, stop * rng.random(rows) * 0.5, rng.integers(2, size=rows))
    as_dense, as_sparse = Cox.of(follow_up, design), Cox.of(follow_up, sparse.csr_array(design))
    assert sparse.issparse(as_sparse.matrix)

    def figures(cox, x):
        _, value, gradient, hessian, _ = cox.evaluate(x, 2)
        hazard = cox.hazard(x)
        of_baseline = [hazard.log_scale + np.log(hazard.steps), hazard.slopes / hazard.steps[:, None]]
        return [value, gradient, hessian, cox.rows(x), cox.jacobian(x), cox.residuals(x), *of_baseline]

    x = rng.normal(0, 0.3, 40)
    for found, expected in zip(figures(as_sparse, x), figures(as_dense, x), strict=True):
        assert found == pytest.approx(expected, abs=1e-9)


def test_the_null_space_of_many_columns_tells_nearly_from_exactly_collinear():
    rng = np.random.default_rng(3)
    matrix = rng.normal(size=(400, 120))
    matrix[:, 0] = matrix[:, 1]
    matrix[:, 2] = matrix[:, 3] + 1e-8 * rng.normal(size=400)
    (direction,) = null_space_of(sparse.csr_array(matrix)).T
    assert np.abs(direction[:2]) == pytest.approx([0.5**0.5] * 2)
    assert null_space_of(sparse.csr_array(matrix[:, 4:])).shape == (116, 0)
    assert null_space_of(sparse.csr_array((0, 120))).shape == (120, 120)


def test_densely_crossed_factors_have_the_likelihood_of_a_multivariate_normal():
    rng = np.random.default_rng(0)
    a, b = rng.integers(340, size=(2, 3000))
    y = rng.normal(size=340)[a] + rng.normal(0, 0.5, 340)[b] + rng.normal(size=3000)
    rows = pd.DataFrame({"y": y, "a": a, "b": b})
    mle = wb.regress(rows, "y ~ 1 + (1 | a) + (1 | b)", sample=False, profile=False).mle
    mean, sigma, of_a, of_b = (
        mle.parameters[name].estimate for name in ("Intercept", "sigma", "1|a_sigma", "1|b_sigma")
    )
    covariance = sigma**2 * np.eye(3000) + of_a**2 * (a == a[:, None]) + of_b**2 * (b == b[:, None])
    by_factor = stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
    assert mle.loglik == pytest.approx(stats.multivariate_normal(np.full(3000, mean), by_factor).logpdf(y), abs=1e-7)


def test_an_empty_reference_costs_no_other_site_its_prediction_or_the_effect():
    table = counts_at(70, [0, 9, 20, 33]).assign(arm=lambda rows: rows.index % 2)
    run = wb.regress(table, "y ~ arm + factor(site)", family="poisson", effect="arm", sample=False, profile=False)
    assert "reference level has no event" in run.mle.message

    # The arms are balanced within each site, so the fit is that of a table of independence.
    by_arm, by_site = table.groupby("arm").y.mean(), table.groupby("site").y.transform("mean")
    assert run.mle.derived["difference[arm=1 vs 0]"].estimate == pytest.approx(by_arm[1] - by_arm[0], rel=1e-6)
    expected = (by_site * table.arm.map(by_arm) / table.y.mean()).where(by_site > 0)
    assert run.predict(table)["mean"].to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6, nan_ok=True)


def test_an_interval_that_ignores_the_clusters_is_called_model_based():
    table = counts_at(30, [0]).assign(arm=lambda rows: rows.index % 2, ward=lambda rows: rows.index % 23)
    run = wb.regress(table, "y ~ arm + factor(site)", family="poisson", effect="arm", cluster="ward", sample=False)
    assert run.mle.derived["difference[arm=1 vs 0]"].robust is None
    assert "(model-based 95% CI " in run.results.findings[0].text
