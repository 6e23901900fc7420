"""Which variables are taken as latent, and what is then said."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import model_of, said
from pytest import approx
from scipy import optimize, stats

import workbench as wb
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.roles.assignment import parts_of
from workbench.graph.roles.incidence import Incidence

rng = np.random.default_rng(0)
ROWS = 30
GROUP = np.arange(ROWS) % 5
X = rng.normal(size=(ROWS, 4))
T = np.linspace(0, 5, ROWS)
Y = rng.normal(size=ROWS) + GROUP
DUMMIES, ONE_T = np.eye(5)[GROUP], np.c_[np.ones(ROWS), T]


def z(shape=5):
    return pm.Normal("z", 0, 1, shape=shape)


def tau():
    return pm.HalfNormal("tau")


def chol():
    return pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))[0]


def kernel():
    return pm.gp.cov.ExpQuad(1, ls=pm.Gamma("length", 2, 1))


# Each gives the mean, from the outcome's own scale.
MEANS = {
    "centred": (lambda s: pm.Normal("z", 0, tau(), shape=5)[GROUP], ["z"]),
    "non-centred": (lambda s: (pm.Normal("m") + tau() * z())[GROUP], ["z"]),
    "scaled after picking": (lambda s: z()[GROUP] * T * tau(), ["z"]),
    "a log scale": (lambda s: (pt.exp(pm.Normal("log_tau")) * z())[GROUP], ["z"]),
    "a precision": (lambda s: (z() / pt.sqrt(tau()))[GROUP], ["z"]),
    "by einsum": (lambda s: pt.einsum("ij,gj->gi", chol(), z((5, 2)))[GROUP, 0], ["z"]),
    "abilities": (
        lambda s: pm.LogNormal("a", shape=3)[GROUP % 3] * (z()[GROUP] - pm.Normal("b", shape=3)[GROUP % 3]),
        ["z"],
    ),
    "a gain": (lambda s: (line := X @ z(4)) + tau() * line[::-1], []),
    "a loading": (lambda s: pm.Normal("loading") * z()[GROUP], ["z"]),
    "a multiple of sigma": (lambda s: (s * tau() * z())[GROUP], ["z"]),
    "a Cholesky factor": (lambda s: (chol() @ z((2, 5)))[0, GROUP], ["z"]),
    "a basis": (lambda s: tau() * (X @ z(4)), ["z"]),
    "summing to zero": (lambda s: (tau() * pm.ZeroSumNormal("z", shape=5))[GROUP], ["z"]),
    "an HSGP": (lambda s: pm.gp.HSGP(m=[6], c=2, cov_func=kernel()).prior("f", X=T[:, None]), ["f_hsgp_coeffs"]),
    "a latent GP": (lambda s: pm.gp.Latent(cov_func=kernel()).prior("f", X=T[:, None]), ["f_rotated_"]),
    "a horseshoe": (lambda s: X @ (tau() * pm.HalfCauchy("local", 1, shape=4) * z(4)), ["local", "z"]),
    "a centred one": (lambda s: X @ pm.Normal("z", 0, tau() * pm.HalfCauchy("local", 1, shape=4)), ["local", "z"]),
    "a fitted mean": (lambda s: pm.Normal("z", pm.Normal("m"), 1, shape=5)[GROUP], ["z"]),
    "a value for each row": (lambda s: pm.Normal("b") * z(ROWS), ["z"]),
    "a flat one": (lambda s: pm.Flat("z", shape=ROWS), []),
    "a scalar": (lambda s: pm.Normal("b", 0, tau()) * T, []),
    "the outcome's scale": (lambda s: X @ pm.Normal("b", 0, 10 * s, shape=4), []),
    "that, non-centred": (lambda s: X @ (10 * s * z(4)), []),
    "coefficients": (lambda s: X @ z(4), []),
    "heights of a curve": (lambda s: pm.Normal("z", 0, 10, shape=5)[GROUP] * pt.exp(-tau() * T), []),
    "two curves": (lambda s: (b := z(2))[0] * pt.exp(-tau() * T) + b[1] * pt.exp(-pm.HalfNormal("k") * T), []),
    "a damped line": (lambda s: (X @ z(4)) / pt.exp(pm.Normal("d") * T), []),
    "a spread by row": (lambda s: pt.exp(pm.Normal("c") + pm.Normal("d") * T) * z()[GROUP], ["z"]),
    "that, with no constant": (lambda s: pt.exp(pm.Normal("d") * T) * z()[GROUP], []),
    "that, not standard": (
        lambda s: pt.exp(ONE_T @ pm.Normal("c", shape=2)) * pm.Normal("z", 0, 3, shape=5)[GROUP],
        ["z"],
    ),
    "a softplus": (lambda s: pt.softplus(pm.Normal("c") + pm.Normal("d") * T) * z()[GROUP], ["z"]),
    "a root": (lambda s: pt.sqrt(tau() + pm.HalfNormal("d") * T) * (DUMMIES @ z()), ["z"]),
    "a power": (lambda s: (1 + T) ** pm.Normal("p") * (DUMMIES * z()).sum(axis=1), []),
    "a steep softplus": (lambda s: pt.softplus(pm.Normal("c") + tau() * T) * z()[GROUP], ["z"]),
    "an Emax curve": (lambda s: z()[GROUP] * T / (tau() + T), []),
    "that, by group": (lambda s: (z() * T[1:6] / (tau() + T[1:6]))[GROUP], []),
    "a logistic curve": (lambda s: z()[GROUP] * pt.sigmoid(tau() * (T - pm.Normal("c", 2))), []),
    "a bell curve": (lambda s: z()[GROUP] * pt.exp(pm.logp(pm.Normal.dist(pm.Normal("m"), tau()), T)), []),
    "standard heights": (lambda s: (z((3, 1)) * pt.exp(-tau() * T[:10])).ravel(), []),
    "in one arm": (lambda s: tau() * pt.switch(T > 2, z()[GROUP], 0), ["z"]),
    "a walk with a known step": (lambda s: pt.cumsum(z(ROWS)), ["z"]),
    "shares of a height": (lambda s: tau() * (1 + z()[GROUP]), []),
    "shifts of a curve": (lambda s: pt.sigmoid(tau() * (T - z()[GROUP])), []),
}


def latents_of(build):
    model = model_of(build)
    with interpreting():
        start = model.initial_point()
        values = {rv: start[model.rvs_to_values[rv].name] for rv in model.free_RVs}
        return sorted(rv.name for rv in parts_of(model, {}, values).latents)


@pytest.mark.parametrize("name", MEANS)
def test_the_rule(name):
    mean, expected = MEANS[name]
    assert latents_of(lambda: pm.Normal("y", mean(sigma := pm.HalfNormal("sigma")), sigma, observed=Y)) == expected


def test_a_spread_that_only_enters_the_outcomes_scale_is_not_that_scale():
    def shares():
        total, share = pm.HalfNormal("total"), pm.Beta("share", 2, 2)
        u = pm.Normal("z", 0, total * pt.sqrt(share), shape=5)
        pm.Normal("y", u[GROUP], total * pt.sqrt(1 - share), observed=Y)

    def proportional():
        mean = pt.exp(tau() * z())[GROUP]
        pm.Normal("y", mean, pm.HalfNormal("cv") * mean, observed=Y)

    assert latents_of(shares) == latents_of(proportional) == ["z"]


def test_a_mean_for_each_long_row_is_a_parameter():
    assert latents_of(lambda: pm.Normal("y", z((3, 1)), tau(), observed=Y.reshape(3, 10))) == []


def test_true_values_are_integrated_out_and_the_run_says_so():
    truth = rng.normal(size=60)
    measured, y = truth + rng.normal(0, 0.7, 60), 0.8 * truth + rng.normal(0, 0.5, 60)

    def build():
        pm.Normal("measured", true := pm.Normal("true", shape=60), 0.7, observed=measured)
        pm.Normal("y", pm.Normal("b") * true, 0.5, observed=y)

    def loglik(b):
        return stats.multivariate_normal.logpdf(np.c_[measured, y], cov=[[1.49, b], [b, b * b + 0.25]]).sum()

    best = optimize.minimize_scalar(lambda b: -loglik(b), (0, 1), tol=1e-12).x
    (model,) = wb.fit(model_of(build), sample=False).results.models
    assert (model.k, model.mle.parameters["b"].estimate, model.mle.loglik) == approx((1, best, loglik(best)))
    assert 'true (a value for each row). If that is wrong, add ROLES = {"true": "parameter"}' in model.notes[0]


@pytest.mark.parametrize(("size", "is_biased"), [(2, True), (6, False)])
def test_a_mean_for_each_pair_halves_the_variance_and_the_findings_say_so(size, is_biased):
    group, y = np.arange(72) // size, rng.normal(size=72)
    model = model_of(lambda: pm.Normal("y", pm.Flat("m", shape=72 // size)[group], pm.HalfNormal("s"), observed=y))
    text = said(wb.fit(model, sample=False, profile=False))
    assert ("36 parameters, such as m[0], each rest on only a few rows or effects. That biases" in text) == is_biased
    assert ("biases" in text) == is_biased


def test_a_shrinkage_prior_has_no_mle():
    mle = wb.fit(model_of(lambda: pm.Normal("y", MEANS["a horseshoe"][0](1), observed=Y)), sample=False).mle
    assert (mle.status, mle.loglik) == ("unsupported", None)
    assert "local" in mle.message


def test_latents_with_no_peak_have_no_mle():
    def build():  # the density is the same for z and −z, and lowest between them
        pm.Normal("y", pm.Normal("a") + z(ROWS) ** 2, 0.1, observed=Y + 50)

    assert wb.fit(model_of(build), sample=False, profile=False).mle.status == "unsupported"


@pytest.mark.parametrize("role", ["likelihood", "prior"])
def test_a_potential_may_have_no_rows(role):
    times, is_censored = np.exp(Y / 3), np.zeros(ROWS, bool)

    def build():
        rate = pt.exp(DUMMIES @ pm.Normal("b", 0, 2, shape=5))
        pm.Exponential("events", rate[~is_censored], observed=times[~is_censored])
        pm.Potential("censored", -rate[is_censored] * times[is_censored])

    (model,) = wb.fit(model_of(build), roles={"censored": role}, sample=False).results.models
    means = DUMMIES.T @ times / DUMMIES.sum(axis=0)
    assert (model.n, model.faults) == (ROWS, ())
    assert model.mle.loglik == approx(stats.expon.logpdf(times, scale=means[GROUP]).sum())


@pytest.mark.parametrize(
    ("mean", "sizes"),
    [
        (lambda u: u[[0, 0, 1, 2]], [2, 1, 1]),
        (lambda u: np.eye(3)[[0, 0, 1, 2]] @ u, [2, 1, 1]),
        (lambda u: u[[0, 0, 1, 2]] + u[[0, 0, 2, 2]], [2, 2]),
        (lambda u: u[[0, 0, 1, 2]] * np.array([1, 0, 1, 0]), [1, 1]),
        (lambda u: X[:4, :3] @ u, [4]),
    ],
    ids=["indexed", "dummy columns", "two values in a row", "fixed zeros", "slopes"],
)
def test_values_that_enter_the_same_row_form_a_group(mean, sizes):
    with pm.Model() as model:
        u = pm.Normal("u", shape=3)
        pm.Normal("y", mean(u), 1, observed=Y[:4])
    with interpreting():
        assert Incidence(model, {u: np.zeros(3)}, []).groups(u).sizes.tolist() == sizes
