"""Suprema at infinity and flat ridges, and what is worked out from them. All data are simulated."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import Z, estimates, first_quick, mle_of
from pytest import approx
from scipy import optimize, stats

import workbench as wb
from workbench.inference.irregular.barrier import Barrier
from workbench.inference.profile import profile_points

rng = np.random.default_rng(0)
IS_B = np.arange(200) % 2 == 1
COUNTS = rng.poisson(2.5, 200) * (rng.random(200) < 0.6)
# Arm b has less spread than its family's limit allows, no count over 1, or no zero.
ARMS = pd.DataFrame(
    {
        "count": np.where(IS_B, rng.binomial(20, 0.2, 200), rng.negative_binomial(1.5, 1 / 3, 200)),
        "yes": np.where(IS_B, rng.hypergeometric(12, 18, 10, 200), rng.binomial(10, rng.beta(2, 3, 200))),
        "size": np.where(IS_B, rng.uniform(-1.7, 1.7, 200), rng.standard_t(2.5, 200)),
        "ones": np.where(IS_B, rng.random(200) < 0.6, COUNTS),
        "positive": np.where(IS_B, 1 + rng.poisson(3, 200), COUNTS),
        "ward": np.arange(200) // 10,
    }
)
ARMS["inflated"] = ARMS["count"] * (rng.random(200) < 0.7)
LIMITS = [
    ("count ~ arm; alpha ~ arm", "negativebinomial"),
    ("inflated ~ arm; alpha ~ arm", "zero_inflated_negativebinomial"),
    ("inflated ~ arm; alpha ~ arm", "hurdle_negativebinomial"),
    ("cbind(yes, 10 - yes) ~ arm; kappa ~ arm", "betabinomial"),
    ("size ~ arm; nu ~ arm", "studentt"),
    ("ones ~ arm; psi ~ arm", "hurdle_poisson"),
    ("positive ~ arm; psi ~ arm", "zero_inflated_poisson"),
]
LAWS = {"weibull": stats.gumbel_l, "lognormal": stats.norm, "loglogistic": stats.logistic}


def fitted(table, formula, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


def arms(levels="ab"):
    return ARMS.assign(arm=pd.Categorical(np.where(IS_B, "b", "a"), list(levels)))


@pytest.mark.slow
@pytest.mark.parametrize(("formula", "family"), LIMITS)
@pytest.mark.parametrize("levels", ["ab", "ba"])
def test_a_limit_in_one_arm_raises_no_alarm(formula, family, levels):
    (model,) = fitted(arms(levels), formula, family=family).results.models
    assert model.mle.status == "separated"
    assert model.residuals.p > 0.01


def test_an_infinite_alpha_beside_a_random_effect_is_a_limit_too():
    mle = fitted(arms(), "count ~ arm + (1 | ward); alpha ~ arm", family="negativebinomial").mle
    assert (mle.status, mle.parameters["alpha_arm[T.b]"].estimate) == ("separated", np.inf)


def test_refits_start_from_the_limit():
    run = fitted(arms(), "count ~ arm; alpha ~ arm", family="negativebinomial", simulate=20, validate=10, jobs=1)
    (model,) = run.results.models
    assert model.simulation.coverage["arm[T.b]"].wald >= 0.8
    assert model.validation.log_score == approx(model.mle.loglik / 200, abs=0.1)


@pytest.mark.parametrize("family", ["hurdle_poisson", "hurdle_negativebinomial"])
def test_a_hurdle_with_no_count_over_one_has_the_mean_of_its_arm(family):
    derived = fitted(arms("ba"), "ones ~ arm; psi ~ arm", family=family, effect="arm").mle.derived
    means = ARMS["ones"][~IS_B].mean(), ARMS["ones"][IS_B].mean()
    assert derived["mean[arm=b]"].estimate == approx(means[1])
    assert derived["difference[arm=a vs b]"].estimate == approx(means[0] - means[1])


def test_a_zero_inflated_arm_of_zeros_has_its_lr_test():
    own = np.random.default_rng(1)
    counts = np.r_[own.poisson(2, 200) * (own.random(200) < 0.6), np.zeros(30, int)]
    run = fitted(
        pd.DataFrame({"arm": ["a"] * 200 + ["b"] * 30, "y": counts}), "y ~ arm", family="zero_inflated_poisson"
    )
    arm = run.results.models[0].regression.predictors["arm"]
    assert (arm.df, arm.p) == (1, approx(stats.chi2.sf(arm.statistic, 1)))


def test_an_arm_of_five_with_no_zero_is_not_taken_to_have_none():
    own = np.random.default_rng(1)
    counts = np.where(own.random(200) < 0.8, 1 + own.negative_binomial(2, 0.25, 200), 0)
    table = pd.DataFrame({"arm": ["a"] * 200 + ["b"] * 5, "y": np.r_[counts, 7, 6, 8, 7, 7]})
    run = fitted(table, "y ~ 1; psi ~ arm", family="hurdle_poisson", effect="arm", profile=True)
    reported = run.mle.derived["difference[arm=b vs a]"].reported
    kind, (low, high) = reported.kind, reported.interval
    assert stats.fisher_exact(pd.crosstab(table.arm, table.y > 0)).pvalue > 0.5
    assert kind == "profile"
    assert low < 0 < high


def sites(longest):
    """The second site has no event, and is followed up to that time."""
    rng, arm = np.random.default_rng(1), np.arange(120) % 2
    times = np.append(np.exp(2 + 0.5 * arm[:100]) * rng.weibull(1.5, 100), longest * np.linspace(0.7, 1, 20))
    return pd.DataFrame({"time": times, "event": np.arange(120) < 100, "arm": arm, "site": np.arange(120) >= 100})


def highest_below_barrier(table, law, slope=None):
    """The first site's maximum, by SLSQP, given that the second's times all lie below exp(eta)."""
    log_time, is_event = np.log(table["time"].to_numpy()), table["event"].to_numpy()

    def residuals(v):
        return log_time - v[0] - (v[1] if slope is None else slope) * table["arm"].to_numpy()

    def deviance(v):
        return -(law.logpdf(residuals(v) * np.exp(v[2])) + v[2] - log_time)[is_event].mean()

    below = {"type": "ineq", "fun": lambda v: -residuals(v)[~is_event]}
    best = optimize.minimize(deviance, [3.0, 0.0, 0.0], method="SLSQP", constraints=below, options={"ftol": 1e-13})
    return -best.fun * is_event.sum(), best.x


@pytest.mark.slow
@pytest.mark.parametrize(("family", "longest"), [("weibull", 9.5), ("lognormal", 6.5), ("loglogistic", 7.0)])
def test_an_infinite_shape_frees_only_the_rows_below_their_fitted_time(family, longest):
    table = sites(longest)
    mle = fitted(table, "Surv(time, event) ~ arm + strata(site)", family=family).mle
    loglik, point = highest_below_barrier(table, LAWS[family])
    assert (mle.status, mle.loglik) == ("separated", approx(loglik, abs=1e-5))
    assert estimates(mle)[:2] == approx(point[:2], abs=1e-4)
    assert "beyond their follow-up" in mle.message


def test_profiles_and_tests_respect_a_barrier_that_the_maximum_does_not_touch():
    table = sites(7.0)
    run = fitted(table, "Surv(time, event) ~ arm; shape ~ site", family="weibull", profile=True)
    (model,), law = run.results.models, LAWS["weibull"]

    def deviance(slope):
        return 2 * (highest_below_barrier(table, law)[0] - highest_below_barrier(table, law, slope)[0])

    assert [deviance(end) for end in model.mle.parameters["arm"].profile] == approx([Z**2] * 2, abs=1e-3)
    assert model.regression.predictors["arm"].statistic == approx(deviance(0.0), abs=1e-4)
    assert not model.regression.predictors["arm"].is_simulated


def test_a_barrier_far_below_the_maximum_costs_the_profiles_nothing(monkeypatch):
    climb = Barrier.climb

    def unconstrained_climb(barrier, objective, start, bounded, fixed=()):
        assert not fixed
        return climb(barrier, objective, start, bounded)

    monkeypatch.setattr(Barrier, "climb", unconstrained_climb)
    formula = "Surv(time, event) ~ arm; shape ~ site"
    mle = fitted(sites(60.0), formula, family="weibull", effect="arm", time=8.0, profile=True).mle
    assert None not in mle.derived["difference[arm=1 vs 0]"].profile


def test_an_end_is_withheld_if_the_way_to_the_barrier_takes_too_long(monkeypatch):
    monkeypatch.setattr(profile_points, "_WORK_AT_BARRIER", 5)
    mle = fitted(sites(9.5), "Surv(time, event) ~ arm; shape ~ site", family="weibull", profile=True).mle
    assert mle.parameters["arm"].profile == (None, None)
    assert "is withheld" in mle.message


@pytest.mark.parametrize("robust", [False, True])
def test_at_a_barrier_the_profile_and_the_lr_test_lead(robust):
    table, law = sites(9.5), LAWS["weibull"]
    run = fitted(table, "Surv(time, event) ~ arm; shape ~ site", family="weibull", profile=True, robust=robust)
    (model,) = run.results.models

    def deviance(slope):
        return 2 * (highest_below_barrier(table, law)[0] - highest_below_barrier(table, law, slope)[0])

    arm = model.mle.parameters["arm"]
    assert (arm.wald, arm.se_robust, model.mle.sandwich, arm.reported.kind) == (None, None, None, "profile")
    assert [deviance(end) for end in arm.profile] == approx([Z**2] * 2, abs=1e-3)
    assert model.regression.predictors["arm"].reported_p == approx(stats.chi2.sf(deviance(0.0), 1), rel=1e-3)
    predicted = run.predict(table.iloc[:1], time=8.0).iloc[0]
    assert 0 < predicted["mean"] < 1
    assert np.isnan([predicted["low"], predicted["high"]]).all()


def test_at_a_barrier_clustered_rows_are_not_tested_as_independent():
    table = sites(9.5).assign(ward=lambda rows: np.arange(len(rows)) // 4)
    run = fitted(table, "Surv(time, event) ~ arm; shape ~ site", family="weibull", cluster="ward")
    arm = run.results.models[0].regression.predictors["arm"]
    assert (arm.untested, arm.reported_p) == ("no_sandwich", None)


def singles(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": x + rng.normal(size=n), "id": np.arange(n), "ward": np.arange(n) % 10})


@pytest.mark.parametrize(("n", "seed"), first_quick([(30, 0), (400, 2), (2000, 3)], 1))
@pytest.mark.parametrize("wards", [False, True])
def test_one_row_for_each_group_leaves_both_spreads_unidentified(n, seed, wards):
    table = singles(n, seed)
    ward = " + (1 | ward)" if wards else ""
    (plain,), (model,) = (fitted(table, f"y ~ x{term}{ward}").results.models for term in ("", " + (1 | id)"))
    assert (model.mle.status, model.k, model.mle.loglik) == ("unidentified", 3 + wards, approx(plain.mle.loglik))
    assert [name for name, own in model.mle.parameters.items() if own.estimate is None] == ["sigma", "1|id_sigma"]
    assert "only in combination" in model.mle.message


def test_a_group_whose_spread_is_unidentified_has_no_prediction():
    table = singles(30, 0)
    means = fitted(table, "y ~ x + (1 | id)").predict(pd.DataFrame({"x": [0.0, 0.0], "id": [3, 99]}))["mean"]
    assert np.isnan(means[0])
    assert means[1] == approx(np.polyfit(table["x"], table["y"], 1)[1])


@pytest.mark.parametrize("seed", range(4))
def test_two_spreads_that_only_add_in_a_hand_written_model(seed):
    y = singles(100, seed)["y"].to_numpy()

    def build():
        spread = pm.math.sqrt(pm.HalfNormal("sigma") ** 2 + pm.HalfNormal("tau") ** 2)
        pm.Normal("y", pm.Normal("mu"), spread, observed=y)

    mle = mle_of(build, profile=False)
    assert (mle.status, mle.loglik) == ("unidentified", approx(stats.norm.logpdf(y, y.mean(), y.std()).sum()))
    assert mle.parameters["mu"].se == approx(y.std() / 10)


def test_a_predictor_that_orders_every_event_has_a_supremum_of_zero():
    table = singles(40, 0).assign(time=lambda rows: np.exp(rows["x"]), event=True)
    mle = fitted(table, "Surv(time, event) ~ x").mle
    assert (mle.status, mle.loglik, mle.parameters["x"].estimate) == ("separated", approx(0.0, abs=1e-9), -np.inf)


def test_complete_separation_beside_a_random_effect_has_no_fault():
    table = singles(30, 0)
    (model,) = fitted(table.assign(y=table["x"] > 0), "y ~ x + (1 | ward)").results.models
    assert (model.mle.loglik, model.faults) == (approx(0.0, abs=1e-6), ())
