"""Hamiltonian Monte Carlo and its transport map, against closed forms and sums over a grid. The data are simulated."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import model_of
from pytest import approx
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.common.xla import load_jax
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.hamiltonian import METHOD, Chains
from workbench.posterior.samplers.leapfrog import Leapfrog
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.transport import transported


def chains_at(log_density, z, step_size):
    leapfrog = Leapfrog(log_density, Frame.unshaped(np.zeros(z.shape[1])).coordinate_map, z.shape)
    chains = Chains(leapfrog, leapfrog.positions(z), np.random.default_rng(1))
    chains.step_sizes[:] = step_size
    chains.steps = 3
    return chains


def test_steps_that_are_too_long_for_a_funnel_keep_its_distribution_and_move_in_its_neck():
    xp = load_jax().numpy
    z = np.random.default_rng(0).normal(size=(4000, 3))
    z[:, 1:] *= np.exp(z[:, :1])
    chains = chains_at(lambda z: -(z[0] ** 2) / 2 - 2 * z[0] - (z[1:] ** 2).sum() * xp.exp(-2 * z[0]) / 2, z, 0.8)
    assert not any(chains.transition().diverging.any() for _ in range(20))
    assert stats.kstest(chains.here.z[:, 0], "norm").pvalue > 0.01
    assert np.mean((chains.here.z != z)[z[:, 0] < -2]) > 0.95

    chains.refinements = (1,)
    assert chains.transition().diverging.any()


def test_leaving_the_support_is_a_rejection_but_an_overflow_is_a_divergence():
    xp = load_jax().numpy
    z = np.abs(np.random.default_rng(0).normal(size=(2000, 1)))
    chains = chains_at(lambda z: xp.where(z[0] > 0, -(z[0] ** 2) / 2, -np.inf), z, 0.3)
    assert not any(chains.transition().diverging.any() for _ in range(20))
    assert stats.kstest(chains.here.z[:, 0], "halfnorm").pvalue > 0.01

    assert chains_at(lambda z: -xp.cosh(1e6 * z[0]), np.full((2, 1), 1e-5), 0.3).transition().diverging.all()


def test_the_transport_has_the_jacobian_it_claims_and_whitens_a_map_far_from_the_mode():
    places = np.indices((11, 11)).reshape(2, -1).T
    neighbours = (abs(places[:, None] - places).sum(axis=2) == 1).astype(int)
    y = np.sin(places[:, 0] / 2) + np.random.default_rng(0).normal(0, 0.7, 121)

    def build():
        local = pm.HalfNormal("local_sd") * pm.Normal("local", shape=121)
        shared = pm.HalfNormal("shared_sd") * pm.ICAR("shared", W=neighbours)
        pm.Normal("y", pm.Normal("mean") + local + shared, 0.5, observed=y)

    jax = load_jax()
    with repeatable_numerics():
        model = ModelGraph(Declaration("m", model_of(build))).compiled
        transport = transported(model, posterior_modes(model, None, np.random.default_rng(0))[0]).coordinate_map
        to_model = jax.jit(jax.jacfwd(lambda z, by: (by.to_model(z)[0], by.to_model(z)), has_aux=True))
        unexplained = []
        for parameters in ([2.0, -1.5, 1.0], [-2.0, 1.0, -2.0]):
            slopes, (x, log_jacobian) = to_model(np.append(parameters, np.zeros(242)), transport)
            unexplained.append(np.linalg.slogdet(slopes)[1] - float(log_jacobian))
            by_latents, point = np.asarray(slopes)[:, 3:], model.posterior.evaluate(np.asarray(x), 2)
            assert np.abs(point.gradient @ by_latents).max() < 0.2
            assert np.linalg.eigvalsh(-by_latents.T @ point.hessian @ by_latents) == approx(1, abs=0.3)
    assert unexplained[0] == approx(unexplained[1], abs=1e-8)


def test_a_random_walk_has_the_posterior_the_evidence_and_the_loo_of_a_sum_over_a_grid():
    rng = np.random.default_rng(3)
    y = np.cumsum(rng.normal(0, 0.2, 50)) + rng.normal(size=50)

    def build():
        level = pm.GaussianRandomWalk("level", sigma=pm.HalfNormal("step"), init_dist=pm.Normal.dist(), shape=50)
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)

    step, sigma = (axis.ravel() for axis in np.meshgrid((np.arange(40) + 0.5) * 0.03, (np.arange(25) + 0.5) * 0.08))
    shared_steps = np.minimum.outer(np.arange(50), np.arange(50))
    covariances = 1 + np.multiply.outer(step**2, shared_steps) + np.multiply.outer(sigma**2, np.eye(50))
    with repeatable_numerics():
        precisions = np.linalg.inv(covariances)
        log_joint = (np.linalg.slogdet(precisions / (2 * np.pi))[1] - precisions @ y @ y) / 2
    log_joint += stats.halfnorm.logpdf(step) + stats.halfnorm.logpdf(sigma)
    weights, diagonals = softmax(log_joint), precisions.diagonal(axis1=1, axis2=2)
    given_others = stats.norm.logpdf(precisions @ y / diagonals, scale=diagonals**-0.5)
    mean = weights @ step
    sd = np.sqrt(weights @ (step - mean) ** 2)

    posterior = wb.fit(model_of(build), profile=False).posterior
    assert (posterior.method, posterior.status) == (METHOD, "ok")
    found = posterior.parameters["step"]
    assert (found.mean, found.sd) == (approx(mean, abs=0.07 * sd), approx(sd, rel=0.06))
    assert posterior.log_evidence == approx(logsumexp(log_joint) + np.log(0.03 * 0.08), abs=0.15)
    assert posterior.elpd_loo == approx(-logsumexp(log_softmax(log_joint)[:, None] - given_others, 0).sum(), abs=0.3)


@pytest.mark.slow
def test_a_gev_on_which_nuts_diverges_has_the_posterior_of_a_sum_over_a_grid(monkeypatch):
    monkeypatch.setattr("workbench.fitting.bayesian.sampler_choice.independence_metropolis", lambda *_, **__: None)
    y = stats.genextreme.rvs(0.3, size=30, random_state=3)

    def logp(value, scale, shape):  # It is NaN outside the support.
        t = 1 + shape * value / scale
        return -pt.log(scale) - (1 + 1 / shape) * pt.log(t) - t ** (-1 / shape)

    def build():
        shape = pm.Normal("shape", 0, 0.3, initval=-0.01)
        pm.CustomDist("y", pm.HalfNormal("scale", 2, initval=3), shape, logp=logp, observed=y)

    scale, shape = (axis.ravel() for axis in np.meshgrid(np.linspace(0.3, 2.5, 100), np.linspace(-1.2, 1, 100)))
    loglik = stats.genextreme.logpdf(y[:, None], -shape, scale=scale).sum(axis=0)
    weights = softmax(loglik + stats.norm.logpdf(scale, 0, 2) + stats.norm.logpdf(shape, 0, 0.3))
    mean = weights @ shape
    sd = np.sqrt(weights @ (shape - mean) ** 2)

    posterior = wb.fit(model_of(build), profile=False).posterior
    assert (posterior.method, posterior.status) == (METHOD, "ok")
    found = posterior.parameters["shape"]
    assert (found.mean, found.sd) == (approx(mean, abs=0.07 * sd), approx(sd, rel=0.06))


def test_a_field_whose_chains_miss_a_second_mode_is_unreliable():
    x = np.linspace(-1, 1, 30)
    y = 4 * x + np.random.default_rng(0).normal(0, 0.5, 30)

    def build():
        root = pm.Normal("root", 0, 2)
        walk = pm.GaussianRandomWalk("walk", sigma=0.05, init_dist=pm.Normal.dist(), shape=30)
        pm.Normal("y", root**2 * x + 0.05 * root * x**2 + walk, 0.5, observed=y)

    steps = np.arange(30)
    noise = stats.multivariate_normal(cov=1 + 0.05**2 * np.minimum.outer(steps, steps) + 0.5**2 * np.eye(30))
    roots = np.linspace(-3, 3, 600)[:, None]
    masses = softmax(noise.logpdf(y - roots**2 * x - 0.05 * roots * x**2) + stats.norm.logpdf(roots[:, 0], 0, 2))
    posterior = wb.fit(model_of(build), roles={"walk": "latent"}, profile=False).posterior
    assert posterior.status == "unreliable"
    assert f"About {masses[:300].sum():.0%} of the posterior" in posterior.message
