"""Densities that lack a constant, repeat, or change from call to call."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import compared, highest, mle_of, model_of
from pytest import approx
from scipy import special, stats

import workbench as wb
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph

NEIGHBOURS = np.eye(8, k=1, dtype=int) + np.eye(8, k=-1, dtype=int)
LAPLACIAN = np.diag(NEIGHBOURS.sum(axis=1)) - NEIGHBOURS
Y = np.array([-4.1, -3.2, -0.5, 0.9, 0.2, 2.6, 3.3, 1.4])


def icar_loglik(sigma):
    covariance = np.linalg.inv(LAPLACIAN / sigma**2 + 1 / (0.001 * 8) ** 2)
    return stats.multivariate_normal.logpdf(Y, cov=covariance + np.eye(8))


def test_an_icar_has_its_constant_and_sigmas_share_of_it():
    mle = mle_of(lambda: pm.Normal("y", pm.ICAR("u", NEIGHBOURS, pm.HalfNormal("sigma")), 1, observed=Y), profile=False)
    assert mle.loglik == approx(highest(icar_loglik, 0.1, 10))


def test_a_car_has_its_constant():
    mle = mle_of(lambda: pm.CAR("y", np.zeros(8), NEIGHBOURS, 0.8, pm.HalfNormal("tau"), observed=Y), profile=False)
    covariance = np.linalg.inv(LAPLACIAN + 0.2 * NEIGHBOURS)
    assert mle.loglik == approx(highest(lambda tau: stats.multivariate_normal.logpdf(Y, cov=covariance / tau), 0.01, 9))


def test_a_latent_walk_from_a_flat_start_has_estimates_and_no_log_likelihood():
    def walk():
        pm.Normal(
            "y",
            pm.GaussianRandomWalk("u", sigma=pm.HalfNormal("step"), init_dist=pm.Flat.dist(), shape=8),
            1,
            observed=Y,
        )

    results = compared(walk, lambda: pm.Normal("y", pm.Normal("m"), 1, observed=Y), profile=False)
    mle, differences = results.models[0].mle, np.diff(np.eye(8), axis=0)

    def of_differences(step):
        return stats.multivariate_normal.logpdf(np.diff(Y), cov=differences @ differences.T + step**2 * np.eye(7))

    assert (mle.status, mle.loglik, mle.aic, mle.bic) == ("ok", None, None, None)
    assert of_differences(mle.parameters["step"].estimate) == approx(highest(of_differences, 0.1, 9))
    assert results.comparable == (("m0",), ("m1",))


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (lambda: pm.ICAR("u", W=np.kron(np.eye(2, dtype=int), NEIGHBOURS[:4, :4])), "a map of 2 separate parts"),
        (lambda: pm.GaussianRandomWalk("u", init_dist=pm.Flat.dist(), shape=8), "an improper distribution"),
    ],
)
def test_an_improper_field_times_a_spread_has_no_maximum(field, cause):
    mle = mle_of(lambda: pm.Normal("y", pm.HalfNormal("spread") * field(), 1, observed=Y))
    assert mle.status == "unsupported"
    assert cause in mle.message


@pytest.mark.parametrize(("prior", "has_pole"), [(pm.HalfNormal, True), (pm.LogNormal, False)])
def test_a_lognormal_spread_cancels_the_pole_of_an_improper_field(prior, has_pole):
    def build():
        pm.Normal("y", prior("spread") * pm.GaussianRandomWalk("u", init_dist=pm.Flat.dist(), shape=8), 1, observed=Y)

    assert ModelGraph(Declaration("model", model_of(build))).compiled.unnormalised_latents.has_pole == has_pole


def test_a_series_that_takes_its_first_value_as_given_is_not_ranked_against_one_that_does_not():
    results = compared(
        lambda: pm.GaussianRandomWalk("y", sigma=pm.HalfNormal("s"), init_dist=pm.Flat.dist(), observed=Y),
        lambda: pm.Normal("y", 0, pm.HalfNormal("s"), observed=Y),
        profile=False,
    )
    assert "first values as given" in results.not_compared[0].reason


def test_censored_latents_are_not_integrated_as_if_they_had_a_density():
    def build():
        pm.Normal("y", pm.Censored("u", pm.Normal.dist(0, pm.HalfNormal("s")), -9, 9, shape=8), 1, observed=Y)

    assert mle_of(build).status == "unsupported"


@pytest.mark.parametrize(
    ("prior", "is_normalised"),
    [
        (lambda: pm.CustomDist("m", logp=lambda m: -(m**2) / 2), False),
        (lambda: pm.CustomDist("m", logp=lambda m: -(m**2) / 2 - np.log(2 * np.pi) / 2), True),
        (lambda: pm.Censored("m", pm.Normal.dist(), -1, 1), False),
    ],
    ids=["a bare kernel", "with its constant", "censored"],
)
def test_the_evidence_needs_a_prior_that_sums_to_one(prior, is_normalised):
    posterior = wb.fit(model_of(lambda: pm.Normal("y", prior(), 1, observed=Y)), profile=False).posterior
    exact = stats.multivariate_normal.logpdf(Y, cov=np.eye(8) + 1)
    assert posterior.log_evidence == (approx(exact, abs=0.02) if is_normalised else None)


@pytest.mark.parametrize("centre", [1.0, 3.1])
def test_an_angle_has_one_posterior(centre):
    angles = np.random.default_rng(1).vonmises(centre, 2, 15)
    model = model_of(lambda: pm.Potential("y", 2 * pt.cos(angles - pm.VonMises("m", 0, 0.5))))
    run = wb.fit(model)
    resultant = 0.5 + 2 * np.exp(1j * angles).sum()  # the prior is conjugate
    evidence = np.log(special.i0(abs(resultant)) / special.i0(0.5))
    summary, estimate = run.posterior.parameters["m"], run.mle.parameters["m"]
    assert (run.posterior.status, run.posterior.log_evidence) == ("ok", approx(evidence, abs=0.05))
    assert (summary.mean, summary.sd) == approx((np.angle(resultant), abs(resultant) ** -0.5), abs=0.03)
    reach = np.arccos(1 - stats.chi2.ppf(0.95, 1) / 2 / abs(resultant - 0.5))
    assert estimate.profile == approx(np.angle(resultant - 0.5) + np.array([-reach, reach]), rel=1e-5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.Normal("y", pm.Normal("m"), 1, observed=pm.Minibatch(Y, batch_size=3)), "Minibatch"),
        (lambda: pm.Normal("y", pm.Normal("m") * pm.Minibatch(Y, batch_size=8), 1, observed=Y), "Minibatch"),
        (lambda: pm.Normal("y", pm.Normal("m") + pt.exp(pm.Normal.dist(shape=8)), 1, observed=Y), "random draw"),
    ],
)
@pytest.mark.filterwarnings("ignore:total_size")
def test_a_likelihood_that_is_random_itself_is_refused(build, message):
    with pytest.raises(wb.InputError, match=message):
        mle_of(build)


def test_a_latent_car_with_a_free_precision():
    def areas():
        pm.Normal("y", pm.CAR("u", np.zeros(8), NEIGHBOURS, 0.8, pm.Gamma("tau", 2, 1)), 1, observed=Y)

    covariance = np.linalg.inv(LAPLACIAN + 0.2 * NEIGHBOURS)
    expected = highest(lambda tau: stats.multivariate_normal.logpdf(Y, cov=covariance / tau + np.eye(8)), 0.01, 9)
    assert mle_of(areas, profile=False).loglik == approx(expected)


COUNTED = np.array([3, 1, 4, 1, 5, 2, 6, 3])
DIED = np.array([1, 0, 0, 1, 0, 0, 0, 0])


@pytest.mark.parametrize(
    ("logp", "y", "expected"),
    [
        (lambda y, m: y * pt.log(m) - m, COUNTED, None),
        (lambda y, m: y * pt.log(m) - m - pt.gammaln(y + 1), COUNTED, stats.poisson.logpmf(COUNTED, 25 / 8).sum()),
        (lambda y, m: -((y / m) ** 2) / 2 - pt.log(m), Y, None),
        (lambda y, m: pm.logp(pm.Normal.dist(0, m), y), Y, stats.norm.logpdf(Y, 0, np.sqrt(Y @ Y / 8)).sum()),
        (lambda y, m: -DIED * pt.log(m) - y / m, np.exp(Y), -2 * np.log(np.exp(Y).sum() / 2) - 2),
    ],
    ids=["poisson's kernel", "poisson", "normal's kernel", "normal", "censored"],
)
def test_an_outcomes_own_logp_has_no_aic_if_it_sums_to_more_than_one(logp, y, expected):
    mle = mle_of(lambda: pm.CustomDist("y", pm.HalfNormal("m", 5), logp=logp, observed=y, dtype=y.dtype.name))
    assert mle.loglik == (None if expected is None else approx(expected))
    assert ("sums to more than one" in (mle.message or "")) == (expected is None)
