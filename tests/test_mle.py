"""Estimates, standard errors and intervals against closed forms, SciPy and statsmodels."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from helpers import COUNTS, Z, estimates, logit, mle_of, model_of, normal, poisson, probit, profile_end, regression
from pytest import approx
from scipy import optimize, stats

import workbench as wb


def poisson_rate():
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)


def test_a_poisson_rate_has_its_closed_form():
    mle = mle_of(poisson_rate)
    rate, top = mle.parameters["rate"], stats.poisson.logpmf(COUNTS, 0.5).sum()
    assert (mle.status, mle.message) == ("ok", None)
    assert (mle.loglik, mle.aic, mle.bic) == approx((top, 2 - 2 * top, np.log(10) - 2 * top), rel=1e-12)
    assert (rate.estimate, rate.se) == approx((0.5, np.sqrt(0.05)), rel=1e-9)
    assert rate.wald == approx(0.5 * np.exp(np.array([-Z, Z]) / np.sqrt(5)), rel=1e-8)
    ends = [profile_end(lambda r: stats.poisson.logpmf(COUNTS, r).sum(), top, 0.5, far) for far in (0.01, 5)]
    assert rate.profile == approx(ends, rel=1e-5)


def test_a_model_without_parameters_has_its_likelihood():
    # Pettigrew's lecture: at a rate of 0.86, P(1) = 0.3639, P(0) = 0.4232, and both together 0.1540.
    mle = mle_of(lambda: pm.Poisson("y", 0.86, observed=[1, 0]))
    assert (mle.status, mle.parameters) == ("ok", {})
    assert np.exp(mle.loglik) == approx(0.1540, abs=5e-5)


@pytest.mark.parametrize("optimizer", [None, "newton", "gradient-descent", "BFGS", "nelder-mead", "trust-exact"])
@pytest.mark.parametrize(("likelihood", "peer"), [(logit, sm.Logit), (probit, sm.Probit), (poisson, sm.Poisson)])
def test_every_optimizer_reaches_statsmodels_maximum_on_raw_units(likelihood, peer, optimizer):
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.normal(50_000, 15_000, 200), rng.uniform(20, 70, 200)])
    y = (rng.random(200) < stats.norm.cdf(x @ [3e-5, -0.03])).astype(int)
    expected = peer(y, sm.add_constant(x)).fit(np.zeros(3), disp=False, tol=1e-13)
    mle = mle_of(lambda: regression(x, y, likelihood), optimizer=optimizer, profile=False)
    assert mle.loglik == approx(expected.llf, rel=1e-11)
    assert estimates(mle) == approx(expected.params, rel=1e-7)
    assert estimates(mle, "se") == approx(expected.bse, rel=1e-6)


def test_a_cubic_in_the_calendar_year_is_not_taken_for_collinear():
    year, y = np.arange(1990.0, 2020.0), np.random.default_rng(2).normal(size=30)
    centred = sm.OLS(y, np.vander(year - 2005, 4)).fit()
    mle = mle_of(lambda: regression(np.vander(year, 4)[:, :3], y, normal))
    assert mle.status == "ok"
    assert mle.loglik == approx(centred.llf, rel=1e-8)
    assert mle.parameters["beta[0]"].estimate == approx(centred.params[0], rel=1e-6)


def test_an_odds_ratio_has_woolfs_standard_error_and_the_profile_of_its_log():
    group, died = np.repeat([1, 1, 0, 0], [28, 45, 22, 52]), np.repeat([1, 0, 1, 0], [28, 45, 22, 52])

    def build():
        slope = pm.Normal("slope")
        pm.Deterministic("odds_ratio", pm.math.exp(slope))
        pm.Bernoulli("y", pm.Deterministic("risk", pm.math.invlogit(pm.Normal("base") + slope * group)), observed=died)

    mle, ratio = mle_of(build), 28 * 52 / (45 * 22)
    assert list(mle.derived) == ["odds_ratio"]
    assert mle.derived["odds_ratio"].estimate == approx(ratio)
    assert mle.derived["odds_ratio"].se == approx(ratio * np.sqrt(1 / 28 + 1 / 45 + 1 / 22 + 1 / 52))
    assert mle.derived["odds_ratio"].profile == approx(np.exp(mle.parameters["slope"].profile), rel=1e-5)


def test_a_simplex_counts_its_free_dimensions_and_names_its_elements():
    def build():
        pm.Categorical("y", pm.Dirichlet("share", np.ones(3), dims="party"), observed=np.repeat([0, 1, 2], [12, 30, 8]))

    run = wb.fit(model_of(build, coords={"party": ["red", "green", "blue"]}), sample=False)
    red, top = run.mle.parameters["share[red]"], stats.binom.logpmf(12, 50, 0.24)
    assert run["model"].k == 2
    assert (red.estimate, red.se) == approx((0.24, np.sqrt(0.24 * 0.76 / 50)))
    assert red.profile == approx(
        [profile_end(lambda p: stats.binom.logpmf(12, 50, p), top, 0.24, far) for far in (0.01, 0.9)]
    )


def test_censored_exponential_times_give_events_over_exposure():
    times = np.minimum(np.random.default_rng(3).exponential(5, 80), 6)
    mle = mle_of(lambda: pm.Censored("t", pm.Exponential.dist(pm.HalfNormal("rate")), None, 6, observed=times))
    events = (times < 6).sum()
    assert (mle.parameters["rate"].estimate, mle.parameters["rate"].se) == approx(
        np.array([events, np.sqrt(events)]) / times.sum()
    )


def test_a_normal_truncated_on_one_side_agrees_with_scipy():
    y = stats.truncnorm.rvs(-1, np.inf, 1, 1, size=80, random_state=1)
    expected = optimize.minimize(
        lambda v: -stats.truncnorm.logpdf(y, -v[0] / v[1], np.inf, *v).sum(), [1, 1], method="Nelder-Mead", tol=1e-10
    )
    mle = mle_of(lambda: pm.TruncatedNormal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), lower=0, observed=y))
    assert estimates(mle) == approx(expected.x, rel=1e-6)


def test_a_graph_with_no_second_derivative_is_differenced():
    angles = np.random.default_rng(4).vonmises(1, 3, 50)
    kappa, mu, _ = stats.vonmises.fit(angles, fscale=1)
    mle = mle_of(lambda: pm.VonMises("y", pm.Normal("mu"), pm.HalfNormal("kappa", 5), observed=angles), profile=False)
    assert estimates(mle) == approx([mu, kappa], rel=1e-6)
    assert mle.parameters["mu"].se == approx((kappa * np.cos(angles - mu).sum()) ** -0.5, rel=1e-6)


def test_a_general_graph_and_a_row_by_row_one_agree_with_statsmodels():
    rng = np.random.default_rng(5)
    x, y = sm.add_constant(rng.normal(size=90)), rng.integers(0, 3, 90)
    expected = sm.MNLogit(y, x).fit(disp=False, tol=1e-13)

    def build():
        eta = x @ pm.Normal("b", shape=(2, 2))
        pm.Categorical("y", logit_p=pt.concatenate([pt.zeros((90, 1)), eta], axis=1), observed=y)

    mle = mle_of(build, profile=False)
    assert estimates(mle) == approx(expected.params.ravel(), rel=1e-6)
    assert estimates(mle, "se") == approx(expected.bse.ravel(), rel=1e-6)


def test_the_level_sets_every_interval():
    run = wb.fit(model_of(poisson_rate), level=0.5)
    rate, z = run.mle.parameters["rate"], stats.norm.ppf(0.75)
    assert rate.wald == approx(0.5 * np.exp(np.array([-z, z]) / np.sqrt(5)))
    drops = stats.poisson.logpmf(COUNTS[:, None], rate.profile).sum(axis=0) - run.mle.loglik
    assert -2 * drops == approx([z**2] * 2, rel=1e-5)
    assert run.posterior.parameters["rate"].interval == approx(stats.gamma(7, scale=1 / 11).ppf([0.25, 0.75]), abs=0.03)


def test_a_fit_leaves_the_model_as_it_was():
    model = model_of(
        lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1, initval=3.0) * pm.Data("x", np.ones(10)), observed=COUNTS)
    )
    before = (
        dict(model.named_vars),
        model.str_repr(),
        model.initial_point(),
        model["y"].owner.inputs[0].get_value().random(),
    )
    wb.fit(model).html  # noqa: B018
    after = (
        dict(model.named_vars),
        model.str_repr(),
        model.initial_point(),
        model["y"].owner.inputs[0].get_value().random(),
    )
    assert before == after
