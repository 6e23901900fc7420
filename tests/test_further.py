"""Formulas for further parameters, the families that have them, and the quantile residuals."""

import numpy as np
import pandas as pd
import pytest
from helpers import estimates, said
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit

import workbench as wb
from workbench.graph.distributions.custom import HurdleNegativeBinomialRV, HurdlePoissonRV

rng = np.random.default_rng(16)
x, z = rng.normal(size=(2, 300))
ROWS = pd.DataFrame({"x": x, "z": z, "size": 1 + x + np.exp(0.5 * z) * rng.standard_t(4, 300)})
ROWS["count"] = rng.poisson(np.exp(1 + 0.4 * x) * rng.gamma(3, 1 / 3, 300)) * (rng.random(300) < expit(0.5 + z))
ROWS["yes"] = rng.binomial(12, rng.beta(4 * expit(x), 4 * expit(-x)))


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


def hurdle(count, psi):
    y = ROWS["count"]
    return np.log(np.where(y, psi * count.pmf(y) / count.sf(0), 1 - psi)), psi * count.mean() / count.sf(0)


def inflated(count, psi):
    return np.log(psi * count.pmf(ROWS["count"]) + (1 - psi) * (ROWS["count"] == 0)), psi * count.mean()


def negative_binomial(mu, alpha):
    return stats.nbinom(alpha, alpha / (alpha + mu))


# Each row's log density and its mean, from the two linear predictors and any constant.
MODELS = {
    "gaussian": ("size ~ x; sigma ~ z", lambda a, b: (stats.norm.logpdf(ROWS["size"], a, np.exp(b)), a)),
    "studentt": ("size ~ x; sigma ~ z", lambda a, b, nu: (stats.t.logpdf(ROWS["size"], nu, a, np.exp(b)), a)),
    "zero_inflated_poisson": ("count ~ x; psi ~ z", lambda a, b: inflated(stats.poisson(np.exp(a)), expit(b))),
    "hurdle_poisson": ("count ~ x; psi ~ z", lambda a, b: hurdle(stats.poisson(np.exp(a)), expit(b))),
    "hurdle_negativebinomial": (
        "count ~ x; psi ~ z",
        lambda a, b, alpha: hurdle(negative_binomial(np.exp(a), alpha), expit(b)),
    ),
    "betabinomial": (
        "cbind(yes, 12 - yes) ~ x; kappa ~ z",
        lambda a, b: (stats.betabinom.logpmf(ROWS.yes, 12, expit(a) * np.exp(b), expit(-a) * np.exp(b)), expit(a)),
    ),
}


@pytest.mark.parametrize("family", MODELS)
def test_a_further_parameter_has_a_formula(family):
    formula, written_out = MODELS[family]
    run = fitted(formula, family=family)

    def at(v):
        return written_out(v[0] + v[1] * x, v[2] + v[3] * z, *v[4:])

    v, (model,) = estimates(run.mle), run.results.models
    assert run.mle.loglik == approx(-optimize.minimize(lambda v: -at(v)[0].sum(), v + 0.05).fun, abs=1e-4)
    assert run.predict(ROWS)["mean"].to_numpy() == approx(at(v)[1])
    assert run.validate(ROWS).scores.log_score == approx(at(v)[0].mean())
    assert (model.faults, model.residuals.rows, model.regression.predictors["z"].df) == ((), 300, 1)


def test_a_column_is_tested_in_every_part_that_holds_it():
    run = wb.regress(ROWS, "count ~ x; psi ~ x", "count ~ z + x; psi ~ z + x", family="hurdle_poisson", sample=False)
    (test,), predictor = run.results.lr_tests, run.results.models[1].regression.predictors["z"]
    assert (predictor.statistic, predictor.df, predictor.terms) == (approx(test.statistic), 2, ("z", "psi ~ z"))


def test_residuals_depart_only_where_the_family_is_wrong():
    assert "heavier tails" in said(fitted("I(size^3) ~ 1"))
    for formula, family in (("size ~ x; sigma ~ z", "studentt"), ("cbind(yes, 12 - yes) ~ x", "betabinomial")):
        assert "met (quantile residuals" in said(fitted(formula, family=family))
    (model,) = fitted("size ~ x").results.models
    a, b, sigma = estimates(model.mle)
    u = 2 * stats.norm.cdf(ROWS["size"], a + b * x, sigma) - 1
    means = np.polynomial.legendre.legvander(u, 4).mean(axis=0)[1:]
    assert model.residuals.p == approx(stats.chi2.sf(300 * means**2 @ [3, 5, 7, 9], 4), rel=1e-4)


def test_restricted_cubic_splines_span_the_natural_ones_on_harrells_knots():
    knots = np.quantile(x, [0.05, 0.35, 0.65, 0.95])
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :3] - cubes[:, 3:]) / (knots[3] - knots[:3])
    design = np.c_[np.ones(300), x, (slopes[:, :2] - slopes[:, 2:]) * (knots[3] - knots[:2]) / np.ptp(knots) ** 2]
    assert estimates(fitted("size ~ rcs(x, 4)").mle)[:4] == approx(np.linalg.lstsq(design, ROWS["size"])[0])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("count ~ x | z", r"count ~ x; psi ~ z.*sign changed"),
        ("size ~ x; psi ~ z", "no parameter psi.*It has sigma"),
        ("size ~ x; sigma ~ z; sigma ~ x", "once"),
        ("size ~ x; sigma ~ (1 | yes)", "no random effect"),
        ("size ~ x + strata(yes)", "matched yes/no"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula)


@pytest.mark.parametrize("reference", ["a", "b"])
def test_an_arm_with_no_zeros_is_separated(reference):
    table = ROWS.assign(arm=np.where((ROWS["count"] > 0) & (z > 0), "b", "a"))
    mle = fitted(f'count ~ 1; psi ~ relevel(arm, "{reference}")', table, family="hurdle_poisson").mle
    counts, is_positive = table["count"][table["count"] > 0], table["count"][table["arm"] == "a"] > 0
    rate = optimize.brentq(lambda mu: mu / -np.expm1(-mu) - counts.mean(), 0.1, 50)
    count_part = (stats.poisson.logpmf(counts, rate) - np.log(-np.expm1(-rate))).sum()
    assert mle.loglik == approx(count_part + stats.bernoulli.logpmf(is_positive, is_positive.mean()).sum())
    assert (mle.status, estimates(mle)[-1]) == ("separated", np.inf if reference == "a" else -np.inf)


def test_an_arm_with_no_overdispersion_sends_its_alpha_up():
    table = ROWS.assign(arm=z > 0, count=np.where(z > 0, 2 + (x > 0), ROWS["count"]))
    mle = fitted("count ~ 1; alpha ~ arm", table, family="negativebinomial").mle
    assert (mle.status, estimates(mle)[-1]) == ("separated", np.inf)


def test_a_hurdles_zeros_stay_in_their_group_for_the_sandwich():
    table = ROWS.assign(ward=np.arange(300) % 30)
    mle = fitted("count ~ x + (1 | ward)", table, family="hurdle_poisson").mle
    by_ward = ((table["count"] > 0) - np.mean(table["count"] > 0)).groupby(table["ward"]).sum()
    assert mle.parameters["psi"].se_robust == approx(np.sqrt(by_ward @ by_ward * 30 / 29) / 300, rel=1e-3)


def test_a_beta_binomial_at_its_limit_scores_as_a_binomial():
    table = pd.DataFrame({"yes": [2, 3, 4, 3] * 10})
    run = fitted("cbind(yes, 6 - yes) ~ 1", table, family="betabinomial")
    assert run.validate(table).scores.log_score == approx(stats.binom.logpmf(table["yes"], 6, 0.5).mean())


@pytest.mark.parametrize("further", [(), (0.7,)])
def test_a_hurdles_draws_have_its_probabilities(further):
    kind, count = (
        (HurdleNegativeBinomialRV, stats.nbinom(0.7, 0.7 / 2.2)) if further else (HurdlePoissonRV, stats.poisson(1.5))
    )
    drawn = kind().rng_fn(np.random.default_rng(0), 0.6, 1.5, *further, (200_000,))
    expected = np.append(0.4, 0.6 * count.pmf(np.arange(1, 6)) / count.sf(0))
    assert np.bincount(drawn)[:6] / len(drawn) == approx(expected, abs=0.004)


def test_rows_sorted_by_their_branches_give_the_plain_sum():
    table = ROWS.sample(40_000, replace=True, random_state=0)
    mle = fitted("count ~ x", table, family="zero_inflated_poisson").mle
    a, b, psi = estimates(mle)
    chances = psi * stats.poisson.pmf(table["count"], np.exp(a + b * table["x"])) + (1 - psi) * (table["count"] == 0)
    assert mle.loglik == approx(np.log(chances).sum(), rel=1e-12)


@pytest.mark.slow
def test_a_random_intercept_goes_with_a_formula_for_sigma():
    table = ROWS.assign(ward=np.arange(300) % 30)
    plain, with_formula = (fitted("size ~ x + (1 | ward)" + tail, table).mle for tail in ("", "; sigma ~ 1"))
    assert with_formula.loglik == approx(plain.loglik)


def test_a_hurdle_with_no_zeros_is_at_the_end_of_its_range():
    assert "the end of its range" in fitted("I(count + 1) ~ x", family="hurdle_poisson").mle.message
