"""NUTS's coordinates for a hierarchy, and its draws against sums over a grid."""

import numpy as np
import pymc as pm
import pytest
from helpers import model_of
from pytest import approx
from scipy import stats
from scipy.special import softmax

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.common.xla import load_jax
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.whitening import whitened

rng = np.random.default_rng(4)
FIRST, SECOND = rng.integers(60, size=240), np.arange(240) % 6
Y = 3 + rng.normal(size=60)[FIRST] + 0.7 * rng.normal(size=6)[SECOND] + rng.normal(size=240)


def crossed(is_centred):
    def effects(name, codes):
        sd, count = pm.HalfNormal(f"{name}_sd"), int(codes.max()) + 1
        return (pm.Normal(name, 0, sd, shape=count) if is_centred else sd * pm.Normal(name, shape=count))[codes]

    return model_of(
        lambda: pm.Normal("y", pm.Normal("mu", 0, 5) + effects("a", FIRST) + effects("b", SECOND), observed=Y)
    )


def test_the_map_has_the_jacobian_it_claims_and_makes_the_latents_round():
    jax = load_jax()
    with repeatable_numerics():
        model = ModelGraph(Declaration("m", crossed(False))).compiled
        coordinate_map = jax.tree.map(
            jax.numpy.asarray, whitened(model, posterior_modes(model, None, rng)).coordinate_map
        )
        z = np.random.default_rng(0).normal(size=len(model.start))
        slopes = jax.jit(jax.jacfwd(lambda z: coordinate_map.to_model(z)[0]))
        change = np.linalg.slogdet(slopes(z))[1] - np.linalg.slogdet(slopes(0 * z))[1]
        assert float(coordinate_map.to_model(jax.numpy.asarray(z))[1]) == approx(change)
        by_latents = np.asarray(slopes(0 * z))[:, model.size :]
        hessian = model.posterior.evaluate(np.asarray(coordinate_map.to_model(jax.numpy.zeros(len(z)))[0]), 2).hessian
    assert -by_latents.T @ hessian @ by_latents == approx(np.eye(by_latents.shape[1]), abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("is_centred", [False, True])
def test_crossed_factors_in_either_form(is_centred):
    a, b = (axis.ravel() for axis in np.meshgrid(np.linspace(0.4, 1.7, 20), (np.arange(36) + 0.5) / 10))
    alike = [1.0 * (codes[:, None] == codes) for codes in (FIRST, SECOND)]

    def loglik(s, t):
        factor = np.linalg.cholesky(25 + s**2 * alike[0] + t**2 * alike[1] + np.eye(240))
        return stats.multivariate_normal.logpdf(Y, cov=stats.Covariance.from_cholesky(factor))

    with repeatable_numerics():
        weights = softmax(np.array(list(map(loglik, a, b))) - (a**2 + b**2) / 2)
    posterior = wb.fit(crossed(is_centred), profile=False, sampler="nuts").posterior
    assert (posterior.method, posterior.status) == ("NUTS", "ok")
    for name, values in (("a_sd", a), ("b_sd", b)):
        mean, found = weights @ values, posterior.parameters[name]
        sd = np.sqrt(weights @ (values - mean) ** 2)
        assert (found.mean, found.sd) == (approx(mean, abs=0.1 * sd), approx(sd, rel=0.08))
