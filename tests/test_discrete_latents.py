"""Discrete latent variables that are summed out, against sums by hand. All the data are simulated."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import model_of, said
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit, logsumexp
from statsmodels.tools.numdiff import approx_hess

import workbench as wb
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.summed_for_jax import traceable_summed_posterior

pytestmark = pytest.mark.filterwarnings("ignore")

ordered = pm.distributions.transforms.ordered
rng = np.random.default_rng(4)
FOREST = rng.normal(size=60)
SEEN = rng.binomial(1, 0.45 * (rng.logistic(size=60) < 0.3 + FOREST)[:, None], (60, 4))


def by_hand(loglik, start):
    """The maximum of a log-likelihood, and the standard errors there."""
    found = optimize.minimize(
        lambda x: -loglik(x), start, method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-11}
    )
    return found.x, np.sqrt(np.diag(np.linalg.inv(-approx_hess(found.x, loglik))))


def assert_is_the_maximum(run, loglik, labels, criterion="exact sum"):
    mle = run.results.models[0].mle
    assert (mle.status, mle.criterion) == ("ok", criterion)
    estimates = np.array([mle.parameters[label].estimate for label in labels])
    maximum, errors = by_hand(loglik, estimates * 1.02)
    assert mle.loglik == approx(loglik(maximum), abs=1e-6)
    assert estimates == approx(maximum, rel=2e-4, abs=1e-5)
    assert [mle.parameters[label].se for label in labels] == approx(errors, rel=2e-3)


def fitted(build, **options):
    return wb.fit(model_of(build), **{"sample": False, "profile": False, **options})


# Occupancy.


def occupancy(is_long=False, slope=True):
    eta = pm.Normal("a", 0, 2) + (pm.Normal("b", 0, 2) * FOREST if slope else 0)
    present = pm.Bernoulli("present", logit_p=eta, shape=60)
    pm.Deterministic("occupied", present.sum())
    if is_long:
        pm.Bernoulli("y", pm.Uniform("p") * present[np.repeat(np.arange(60), 4)], observed=SEEN.ravel())
    else:
        pm.Bernoulli("y", pm.Uniform("p") * present[:, None], observed=SEEN)


def site_terms(psi, p, seen=SEEN):
    """The joint probability of each site's visits with its being empty, and with its being occupied."""
    return (1 - psi) * ~seen.any(axis=-1), psi * p ** seen.sum(axis=-1) * (1 - p) ** (1 - seen).sum(axis=-1)


def occupancy_loglik(x):
    return np.log(sum(site_terms(expit(x[0] + x[1] * FOREST), x[2]))).sum()


@pytest.mark.parametrize("is_long", [False, True])
def test_occupancy_has_the_summed_likelihood_and_bayes_rule_for_each_site(is_long):
    run = fitted(lambda: occupancy(is_long))
    assert_is_the_maximum(run, occupancy_loglik, ["a", "b", "p"])
    a, b, p = run.estimates.estimate[:3]
    empty, occupied = site_terms(expit(a + b * FOREST), p)
    assert run.classes()["p[1]"].to_numpy() == approx(occupied / (empty + occupied))
    assert "to be summed out of the likelihood: present" in run.results.models[0].notes[0]


def test_the_posterior_its_labels_loo_and_evidence_are_those_of_a_grid():
    run = wb.fit(model_of(lambda: occupancy(slope=False)), profile=False)
    a, p = np.meshgrid(np.linspace(-3, 5, 161), np.linspace(0.005, 0.995, 199))
    psi, p = expit(a)[..., None], p[..., None]
    empty, occupied = site_terms(psi, p)
    joint = (empty + occupied).prod(axis=-1) * stats.norm.pdf(a, 0, 2) * 0.05 * 0.005
    weights = (joint / joint.sum())[..., None]
    without = [sum(site_terms(psi, p, np.delete(SEEN, visit, axis=1))) for visit in range(4)]
    elpd = -sum(np.log((weights * rest / (empty + occupied)).sum(axis=(0, 1))).sum() for rest in without)
    chances = (weights * occupied / (empty + occupied)).sum(axis=(0, 1))

    posterior = run.results.models[0].posterior
    assert (posterior.status, posterior.method) == ("ok", "independence Metropolis")
    assert posterior.parameters["p"].mean == approx((weights * p).sum(), abs=0.005)
    assert posterior.log_evidence == approx(np.log(joint.sum()), abs=0.03)
    assert posterior.elpd_loo == approx(elpd, abs=0.15)
    assert posterior.derived["occupied"].mean == approx(chances.sum(), abs=0.3)
    assert run.classes()["posterior_p[1]"].to_numpy() == approx(chances, abs=0.01)
    labels = run.draws().posterior["present"]
    assert labels.dtype.kind == "i"
    assert labels.mean(["chain", "draw"]).to_numpy() == approx(chances, abs=0.03)


def test_summed_models_are_tested_against_each_other():
    models = {"constant": model_of(lambda: occupancy(slope=False)), "forest": model_of(occupancy)}
    (test,) = wb.compare(models, sample=False, profile=False).results.lr_tests
    small, _ = by_hand(lambda x: occupancy_loglik([x[0], 0, x[1]]), [0.5, 0.5])
    large, _ = by_hand(occupancy_loglik, [0.5, 1, 0.5])
    statistic = 2 * (occupancy_loglik(large) - occupancy_loglik([small[0], 0, small[1]]))
    assert (test.statistic, test.df, test.p) == approx((statistic, 1, stats.chi2.sf(statistic, 1)), rel=1e-5)


def test_a_kind_of_site_that_is_always_occupied_is_separation():
    is_wet = SEEN.sum(axis=1) >= 3

    def build():
        present = pm.Bernoulli("present", logit_p=pm.Normal("a") + pm.Normal("wet") * is_wet)
        pm.Binomial("y", 4, pm.Uniform("p") * present, observed=SEEN.sum(axis=1))

    mle = fitted(build).results.models[0].mle
    assert (mle.status, mle.parameters["wet"].estimate) == ("separated", np.inf)


@pytest.mark.parametrize("is_categorical", [False, True])
def test_a_new_rows_prediction_is_averaged_over_its_classes(is_categorical):
    def build():
        psi = pm.math.invlogit(pm.Normal("a") + pm.Normal("b") * pm.Data("forest", FOREST))
        if is_categorical:
            present = pm.Categorical("present", pt.stack([1 - psi, psi], axis=1))
        else:
            present = pm.Bernoulli("present", psi)
        pm.Binomial("y", 4, pm.Uniform("p") * present, observed=SEEN.sum(axis=1))

    (a, b, p), _ = by_hand(occupancy_loglik, [0.5, 1, 0.5])
    new = pd.DataFrame({"forest": [-1.0, 0.0, 1.5]})
    assert fitted(build).predict(new)["mean"].to_numpy() == approx(p * expit(a + b * new.forest), rel=1e-4)


# Counts with no upper bound.


def test_repeated_counts_have_the_n_mixtures_likelihood():
    counts = np.random.default_rng(1).binomial(np.random.default_rng(2).poisson(30, 25)[:, None], 0.7, (25, 3))

    def build():
        animals = pm.Poisson("animals", pm.Gamma("mean", 2, 0.1), shape=25)
        pm.Binomial("y", animals[:, None], pm.Beta("p", 2, 2), observed=counts)

    def loglik(x):
        n = np.arange(250)[:, None]
        return logsumexp(
            stats.poisson.logpmf(n, x[0]) + stats.binom.logpmf(counts, n[..., None], x[1]).sum(-1), 0
        ).sum()

    run = fitted(build)
    assert_is_the_maximum(run, loglik, ["mean", "p"])
    assert run.results.models[0].n == counts.size


@pytest.mark.slow
def test_counts_that_share_nothing_within_a_site_have_an_infinite_abundance():
    # Their covariance is negative, and the supremum is that of independent Poisson counts (Dennis et al., 2015).
    counts = np.random.default_rng(2).poisson(3, (30, 3))

    def build():
        animals = pm.Poisson("animals", pm.Gamma("mean", 1, 0.1), shape=30)
        pm.Binomial("y", animals[:, None], pm.Beta("p", 1, 1), observed=counts)

    (model,) = fitted(build).results.models
    assert (model.mle.status, model.mle.parameters["mean"].estimate) == ("boundary", np.inf)
    assert model.mle.loglik == approx(stats.poisson.logpmf(counts, counts.mean()).sum(), abs=1e-4)
    assert model.discrete["animals"].mean is None


@pytest.mark.slow
@pytest.mark.parametrize("rate", [3, 400, 200_000])
def test_a_thinned_poisson_is_a_poisson_however_large_the_count(rate):
    reported = np.random.default_rng(1).poisson(0.4 * rate, 8)

    def build():
        cases = pm.Poisson("cases", pm.Gamma("rate", 2, 2 / rate), shape=8)
        pm.Binomial("reported", cases, 0.4, observed=reported)

    run = wb.fit(model_of(build))
    (model,) = run.results.models
    estimate = reported.mean() / 0.4
    assert model.mle.loglik == approx(stats.poisson.logpmf(reported, reported.mean()).sum(), abs=1e-6)
    assert model.mle.parameters["rate"].se == approx(np.sqrt(estimate / 3.2), rel=1e-4)
    assert run.classes()["mean"].to_numpy() == approx(reported + 0.6 * estimate, rel=1e-6)

    # The rate has a gamma posterior, and so the unreported cases have a negative binomial one.
    unreported = stats.nbinom(2 + reported.sum(), 1 / (1 + 0.6 / (3.2 + 2 / rate)))
    drawn = (run.draws().posterior["cases"].to_numpy() - reported).ravel()
    assert drawn.mean() == approx(unreported.mean(), abs=0.05 * unreported.std())
    assert drawn.std() == approx(unreported.std(), rel=0.03)
    assert np.mean(drawn % 2) == approx(0.5, abs=0.04)


def test_a_counts_second_peak_far_from_zero_is_not_missed():
    detected = np.array([0, 0, 0, 0, 1, 2, 0, 1, 3, 0, 0, 2, 0, 0])

    def build():
        animals = pm.ZeroInflatedPoisson("animals", pm.Uniform("psi"), pm.Gamma("mean", 2, 0.01), shape=14)
        pm.Binomial("y", animals, 0.005, observed=detected)

    def loglik(x):
        return np.log(x[0] * stats.poisson.pmf(detected, 0.005 * x[1]) + (1 - x[0]) * (detected == 0)).sum()

    assert_is_the_maximum(fitted(build), loglik, ["psi", "mean"])


# Classes.

RESULTS = rng.binomial(1, np.where(rng.random(200)[:, None] < 0.35, [0.9, 0.8, 0.85], [0.1, 0.15, 0.05]))


def three_tests(sensitivity, false_positives):
    diseased = pm.Bernoulli("diseased", pm.Uniform("prevalence"), shape=200)
    chances = pt.stack([pm.Beta("other", *false_positives, shape=3), pm.Beta("hit", *sensitivity, shape=3)])
    pm.Bernoulli("positive", chances[diseased], observed=RESULTS)


@pytest.mark.parametrize(("priors", "is_sensitive"), [(((6, 2), (2, 6)), True), (((2, 6), (6, 2)), False)])
def test_classes_that_can_swap_are_named_and_take_the_labelling_that_the_prior_favours(priors, is_sensitive):
    run = fitted(lambda: three_tests(*priors))
    (model,) = run.results.models
    _, frequencies = np.unique(RESULTS, axis=0, return_counts=True)
    assert model.mle.loglik == approx(frequencies @ np.log(frequencies / 200))  # 7 parameters saturate 8 patterns
    assert (model.mle.parameters["hit[0]"].estimate > 0.5) == is_sensitive
    assert model.discrete["diseased"].can_swap
    assert "The classes of diseased can swap" in said(run)


def test_under_symmetric_priors_the_posterior_is_that_of_one_labelling():
    y = np.random.default_rng(3).normal(np.repeat([-2.0, 2.0], 20))

    def build():
        label = pm.Bernoulli("label", 0.5, shape=40)
        pm.Normal("y", pm.Normal("mu", 0, 3, shape=2)[label], 1, observed=y)

    run = wb.fit(model_of(build), profile=False)
    low, high = np.meshgrid(np.linspace(-4, 0, 101), np.linspace(0, 4, 101))
    rows = stats.norm.pdf(y, low[..., None]) + stats.norm.pdf(y, high[..., None])
    weights = rows.prod(axis=-1) * stats.norm.pdf(low, 0, 3) * stats.norm.pdf(high, 0, 3)
    (model,) = run.results.models
    means = [model.posterior.parameters[label].mean for label in ("mu[0]", "mu[1]")]
    assert (model.posterior.status, model.posterior.log_evidence) == ("ok", None)
    assert sorted(means) == approx([np.average(mean, weights=weights) for mean in (low, high)], abs=0.02)
    assert np.sign(means[0]) == np.sign(model.mle.parameters["mu[0]"].estimate)
    assert "kept to the MLE's labelling" in said(run)


def test_ordered_classes_cannot_swap_and_a_multivariate_outcome_is_summed_too():
    grades = np.random.default_rng(5).multinomial(5, np.repeat([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]], [35, 25], axis=0))

    def chances(eta):
        return pt.special.softmax(eta[..., None] * np.arange(3), axis=-1)

    def build():
        eta = pm.Normal("eta", shape=2, transform=ordered, initval=[-1, 1])
        pm.Multinomial("y", 5, chances(eta)[pm.Bernoulli("state", pm.Uniform("w"), shape=60)], observed=grades)

    def loglik(x):
        low, high = (stats.multinomial.pmf(grades, 5, p / p.sum()) for p in np.exp(np.outer(x[:2], np.arange(3))))
        return np.log((1 - x[2]) * low + x[2] * high).sum()

    run = fitted(build)
    assert_is_the_maximum(run, loglik, ["eta[0]", "eta[1]", "w"])
    assert not run.results.models[0].discrete["state"].can_swap


def test_two_imputed_predictors_are_summed_out_and_named_by_their_rows():
    rng = np.random.default_rng(6)
    truth = rng.binomial(1, 0.4, (2, 80))
    y = rng.normal([1.5, -1] @ truth)
    is_missing = rng.random(truth.shape) < 0.3

    def build():
        share = pm.Uniform("share")
        gappy = np.ma.masked_array(truth, is_missing)
        smokes, drinks = (
            pm.Bernoulli("smokes", share, observed=gappy[0]),
            pm.Bernoulli("drinks", share, observed=gappy[1]),
        )
        pm.Normal("y", pm.Normal("a") * smokes + pm.Normal("b") * drinks, 1, observed=y)

    def loglik(x):
        states = np.array(list(product([0, 1], repeat=2)))
        is_possible = ((states[..., None] == truth) | is_missing).all(axis=1)
        prior = stats.bernoulli.pmf(states, x[0]).prod(axis=1)
        return np.log(prior @ (is_possible * stats.norm.pdf(y, (states @ x[1:])[:, None]))).sum()

    run = fitted(build)
    assert_is_the_maximum(run, loglik, ["share", "a", "b"])
    assert run.results.models[0].discrete["drinks"].units == tuple(
        f"drinks[{i}]" for i in np.flatnonzero(is_missing[1])
    )


def test_a_long_chain_of_labels_is_refused_with_the_reason():
    def build():
        state = pt.cumsum(pm.Bernoulli("flip", pm.Beta("q", 1, 5), shape=60)) % 2
        pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=2)[state], observed=SEEN.sum(axis=1))

    mle = fitted(build).results.models[0].mle
    assert mle.status == "unsupported"
    assert "60 values of flip are tied together" in mle.message


# Beside random effects.

GROWTH = rng.normal((4.0 * (rng.random(30) < 0.4) + rng.normal(0, 1.2, 30))[:, None], 0.4, (30, 4))


def growth_mixture():
    is_high = pm.Bernoulli("high", pm.Uniform("w"), shape=30)
    level = pm.Normal("a", 0, 3) + pm.HalfNormal("gap", 3) * is_high + pm.Normal("u", 0, pm.HalfNormal("tau"), shape=30)
    pm.Normal("y", level[:, None], 0.4, observed=GROWTH)


def test_a_growth_mixture_takes_in_the_peak_of_every_class():
    def terms(x):
        covariance = 0.16 * np.eye(4) + x[3] ** 2
        low, high = (stats.multivariate_normal.pdf(GROWTH - mean, cov=covariance) for mean in (x[1], x[1] + x[2]))
        return (1 - x[0]) * low, x[0] * high

    labels = ["w", "a", "gap", "tau"]
    run = fitted(growth_mixture)
    assert_is_the_maximum(run, lambda x: np.log(sum(terms(x))).sum(), labels, "exact sum and trapezoidal quadrature")
    low, high = terms([run.results.models[0].mle.parameters[label].estimate for label in labels])
    assert run.classes()["p[1]"].to_numpy() == approx(high / (low + high), abs=1e-7)


@pytest.mark.slow
def test_laplaces_method_is_withheld_where_it_would_miss_a_peak():
    mle = fitted(growth_mixture, integration="laplace").results.models[0].mle
    assert mle.status == "unsupported"
    assert "several peaks" in mle.message


def test_occupancy_with_crossed_effects_has_the_laplace_approximation_of_the_same_sums_by_hand():
    rng = np.random.default_rng(7)
    y = rng.binomial(4, 0.5 * (rng.logistic(size=(6, 12)) < rng.normal(0, 1.5, (6, 1)) + rng.normal(0, 1.5, 12)))

    def chance():
        tau = pm.HalfNormal("tau")
        return pm.math.invlogit(pm.Normal("a") + tau * (pm.Normal("u", shape=(6, 1)) + pm.Normal("v", shape=12)))

    summed = fitted(lambda: pm.Binomial("y", 4, pm.Uniform("p") * pm.Bernoulli("z", chance()), observed=y))
    mixture = fitted(lambda: pm.ZeroInflatedBinomial("y", chance(), 4, pm.Uniform("p"), observed=y))
    ours, theirs = (run.results.models[0].mle for run in (summed, mixture))
    assert (ours.status, ours.criterion) == ("ok", "exact sum and Laplace")
    assert ours.loglik == approx(theirs.loglik, abs=1e-7)
    for label, estimate in theirs.parameters.items():
        assert (ours.parameters[label].estimate, ours.parameters[label].se) == approx(
            (estimate.estimate, estimate.se), 1e-4
        )


@pytest.mark.slow
def test_a_posterior_with_a_random_effect_and_labels_is_that_of_the_same_sums_by_hand():
    region = np.arange(60) // 10

    def chance():
        return pm.math.invlogit(pm.Normal("u", 0, pm.HalfNormal("tau"), shape=6)[region])

    y = SEEN.sum(axis=1)
    summed = wb.fit(
        model_of(lambda: pm.Binomial("y", 4, 0.45 * pm.Bernoulli("z", chance()), observed=y)), profile=False
    )

    tau, z = np.linspace(0.005, 4, 400)[:, None, None], np.linspace(-7, 7, 141)[:, None]
    empty, occupied = site_terms(expit(tau * z), 0.45)
    by_region = (empty + occupied).reshape(400, 141, 6, 10).prod(axis=-1) * stats.norm.pdf(z)
    weights = by_region.sum(axis=1).prod(axis=-1) * stats.norm.pdf(tau.ravel())
    effects = np.average((by_region * tau * z).sum(axis=1) / by_region.sum(axis=1), axis=0, weights=weights)
    (model,) = summed.results.models
    assert model.posterior.status == "ok"
    assert model.posterior.parameters["tau"].mean == approx(np.average(tau.ravel(), weights=weights), abs=0.03)
    assert [effect.mean for effect in model.groups["u"].values()] == approx(effects, abs=0.04)


# What is easy to miss.


@pytest.mark.parametrize("has_labels", [True, False])
def test_a_count_whose_classes_lie_far_apart_keeps_both_peaks(has_labels):
    rng = np.random.default_rng(3)
    y = rng.binomial(6, 1 - 0.7 ** rng.poisson(np.where(rng.random(30) < 0.4, 150, 2)))

    def build():
        w = pm.Uniform("w")
        if has_labels:
            animals = pm.Poisson("animals", 2 + 148 * pm.Bernoulli("rich", w, shape=30))
        else:
            animals = pm.Mixture("animals", pt.stack([1 - w, w]), pm.Poisson.dist([2, 150]), shape=30)
        pm.Binomial("y", 6, 1 - (1 - pm.Uniform("r")) ** animals, observed=y)

    def loglik(x):
        n = np.arange(300)[:, None]
        prior = (1 - x[0]) * stats.poisson.pmf(n, 2) + x[0] * stats.poisson.pmf(n, 150)
        return np.log((prior * stats.binom.pmf(y, 6, 1 - (1 - x[1]) ** n)).sum(axis=0)).sum()

    assert_is_the_maximum(fitted(build), loglik, ["w", "r"])


def test_a_grid_keeps_narrow_peaks_that_are_far_apart():
    y = np.random.default_rng(1).normal(GROWTH[:6].mean(axis=1, keepdims=True), 0.02, (6, 4))

    def build():
        level = 2.0 * pm.Bernoulli("high", pm.Uniform("w"), shape=6) + pm.Normal("u", 0, 1.5, shape=6)
        pm.Normal("y", level[:, None], 0.02, observed=y)

    def loglik(x):
        low, high = (stats.multivariate_normal.pdf(y - mean, cov=0.0004 * np.eye(4) + 2.25) for mean in (0, 2))
        return np.log((1 - x[0]) * low + x[0] * high).sum()

    assert_is_the_maximum(fitted(build, roles={"u": "latent"}), loglik, ["w"], "exact sum and trapezoidal quadrature")


def test_a_latent_with_no_fixed_least_value_is_refused():
    def build():
        reach = pm.Binomial("reach", 2, pm.Uniform("q"), shape=60)
        pm.Normal("y", pm.DiscreteUniform("step", -reach, reach), 0.5, observed=FOREST)

    assert "step cannot be summed out, since it has no fixed least value" in fitted(build).mle.message


def test_a_mixture_of_counts_with_a_gap_is_refused():
    def build():
        parts = [pm.Poisson.dist(3), pm.DiscreteUniform.dist(200, 260)]
        pm.Binomial("y", pm.Mixture("n", [0.5, 0.5], parts, shape=60), pm.Uniform("p"), observed=SEEN.sum(axis=1))

    assert "may have gaps between them" in fitted(build).mle.message


def test_a_truncated_count_that_pymc_takes_for_continuous_is_refused():
    def build():
        pm.Normal("y", pm.Truncated("n", pm.Geometric.dist(pm.Uniform("q")), upper=5, shape=60), observed=FOREST)

    with pytest.raises(wb.InputError, match="PyMC treats as continuous"):
        fitted(build)


def test_with_no_parameter_the_labels_are_still_drawn():
    def build():
        present = pm.Bernoulli("present", 0.6, shape=60)
        pm.Deterministic("occupied", present.sum())
        pm.Bernoulli("y", 0.45 * present[:, None], observed=SEEN)

    posterior = wb.fit(model_of(build)).posterior
    empty, occupied = site_terms(0.6, 0.45)
    assert posterior.log_evidence == approx(np.log(empty + occupied).sum())
    assert posterior.derived["occupied"].mean == approx((occupied / (empty + occupied)).sum(), abs=0.1)


def test_two_seasons_that_are_stacked_are_summed_together():
    def build():
        first = pm.Bernoulli("first", pm.Uniform("psi"), shape=60)
        both = pt.stack([first, pm.Bernoulli("second", 0.2 + 0.7 * first)], axis=1)
        pm.Binomial("y", 2, pm.Uniform("p") * both, observed=SEEN.reshape(60, 2, 2).sum(axis=-1))

    def loglik(x):
        total = 0
        for first, second in product([0, 1], repeat=2):
            prior = stats.bernoulli.pmf([first, second], [x[0], 0.2 + 0.7 * first]).prod()
            total += prior * stats.binom.pmf(SEEN.reshape(60, 2, 2).sum(-1), 2, [x[1] * first, x[1] * second]).prod(-1)
        return np.log(total).sum()

    assert_is_the_maximum(fitted(build), loglik, ["psi", "p"])


@pytest.mark.slow
def test_nuts_samples_the_summed_model_too():
    y = GROWTH[:, 0]

    def build():
        pm.Normal("y", pt.as_tensor([0.0, 4.0])[pm.Bernoulli("high", pm.Uniform("w"), shape=30)], 1.5, observed=y)

    w = np.linspace(0, 1, 201)[:, None]
    weights = ((1 - w) * stats.norm.pdf(y, 0, 1.5) + w * stats.norm.pdf(y, 4, 1.5)).prod(axis=1)
    posterior = wb.fit(model_of(build), sampler="nuts", profile=False).posterior
    assert (posterior.status, posterior.method) == ("ok", "NUTS")
    assert traceable_summed_posterior(ModelGraph(Declaration("model", model_of(build))))  # and so it was compiled
    assert posterior.parameters["w"].mean == approx(np.average(w.ravel(), weights=weights), abs=0.01)
