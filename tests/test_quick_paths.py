"""The paths for large tables agree with the general ones, and the quick sampler is either right or declines."""

from unittest.mock import Mock

import calibration
import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import estimates, logit, mle_of, model_of, negative_binomial, regression
from pytest import approx
from scipy import stats
from scipy.special import expit, log_expit

import workbench as wb

QUICK = "independence Metropolis"
rng = np.random.default_rng(9)
X = rng.normal(size=(110_000, 3))
EVENTS = (rng.random(110_000) < expit(X @ [0.5, -0.2, 0] - 1)).astype(int)
COUNTS = rng.negative_binomial(2, 2 / (2 + np.exp(X[:, 0] / 3)))


@pytest.mark.parametrize(("likelihood", "y"), [(logit, EVENTS), (negative_binomial, COUNTS)])
def test_on_a_large_regression_newton_alone_agrees_with_find_map(likelihood, y):
    alone, searched = (mle_of(lambda: regression(X, y, likelihood), optimizer=name) for name in (None, "L-BFGS-B"))
    assert (alone.search.method, searched.search.method) == ("newton", "find_MAP (L-BFGS-B)")
    assert alone.loglik == approx(searched.loglik, rel=1e-13)
    for key in ("estimate", "se", "profile"):
        assert estimates(alone, key) == approx(estimates(searched, key), rel=1e-7)


def test_blocks_of_rows_give_statsmodels_numbers_and_a_subsampled_loo():
    expected = sm.Logit(EVENTS, sm.add_constant(X)).fit(disp=False, cov_type="HC0")
    run = wb.fit(model_of(lambda: regression(X, EVENTS, logit)), profile=False)
    risk, posterior = expected.predict(), run.posterior
    assert estimates(run.mle) == approx(expected.params, rel=1e-9)
    assert estimates(run.mle, "se_robust") == approx(expected.bse, rel=1e-7)
    pairs = stats.mannwhitneyu(risk[EVENTS == 1], risk[EVENTS == 0]).statistic
    assert run["model"].checks.auc == approx(pairs / EVENTS.sum() / (1 - EVENTS).sum())
    assert (posterior.method, posterior.loo.subsample) == (QUICK, 500)
    assert posterior.elpd_loo == approx(expected.llf - 4, abs=4 * posterior.loo.subsampling_error + 0.2)


def test_tied_risks_count_half_in_a_large_table():
    x = np.round(X[:, :1])
    pairs = stats.mannwhitneyu(x[EVENTS == 1, 0], x[EVENTS == 0, 0]).statistic
    checks = wb.fit(model_of(lambda: regression(x, EVENTS, logit)), sample=False, profile=False)["model"].checks
    assert checks.auc == approx(pairs / EVENTS.sum() / (1 - EVENTS).sum())


def test_a_rare_level_that_separates_is_found_in_a_large_table():
    rare = (np.arange(len(X)) % 20_000 == 7) * 1.0
    mle = mle_of(lambda: regression(np.column_stack([X, rare]), EVENTS * (rare == 0), logit), profile=False)
    assert (mle.status, mle.parameters["beta[3]"].estimate) == ("separated", -np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("name", calibration.MODELS)
def test_the_quick_sampler_is_calibrated(name):
    accepted, p = calibration.uniformity(calibration.ranks(name, seed) for seed in range(60))
    assert accepted > 50
    assert p.min() > 0.001


def test_separated_data_have_the_posterior_that_quadrature_gives():
    x, y = np.arange(8.0) - 3.5, np.arange(8) // 4
    a, b = np.meshgrid(np.linspace(-30, 30, 601), np.linspace(-10, 50, 601))
    log_density = log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(axis=-1) - (a**2 + b**2) / 200
    mean = np.average(b, weights=np.exp(log_density))
    sd = np.sqrt(np.average((b - mean) ** 2, weights=np.exp(log_density)))
    slope = wb.fit(model_of(lambda: logit(pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * x, y))).posterior.parameters[
        "b"
    ]
    assert (slope.mean, slope.sd) == approx((mean, sd), abs=0.12 * sd)


def test_a_funnel_is_declined(monkeypatch):
    # NUTS would spend a minute on it.
    monkeypatch.setattr("workbench.fitting.bayesian.sampler_choice.nuts", Mock(side_effect=LookupError("left to NUTS")))

    def build():
        pm.Normal("y", pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9), 10, observed=np.zeros(9))

    with pytest.raises(LookupError, match="left to NUTS"):
        wb.fit(model_of(build), roles={"x": "parameter"}, profile=False)


def test_two_modes_are_declined_even_when_one_is_far_the_smaller():
    def build():
        pm.Normal("y", pm.Normal("a", 1, 1) ** 2, 0.2, observed=[4.0, 4.2, 3.9])

    assert wb.fit(model_of(build), profile=False).posterior.method == "NUTS"


def test_a_flat_prior_on_separated_data_is_not_called_a_posterior():
    posterior = wb.fit(model_of(lambda: logit(pm.Flat("b") * (np.arange(8) - 3.5), np.arange(8) // 4))).posterior
    assert (posterior.method != QUICK, posterior.status) == (True, "unreliable")
