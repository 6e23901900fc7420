"""Hand-written PyMC models, each on simulated data. `scale` multiplies the rows.

`KINDS` has a dozen of all sorts, and `LATENT_KINDS` those with latent variables whose effective draws are measured.
"""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

ordered = pm.distributions.transforms.ordered


def arma(rng, scale):
    shocks, y = rng.normal(0, 0.5, 250 * scale), np.zeros(250 * scale)
    for t in range(1, len(y)):
        y[t] = 0.2 + 0.7 * y[t - 1] + 0.3 * shocks[t - 1] + shocks[t]
    level, ar, ma = pm.Normal("level", 0, 2), pm.Uniform("ar", -1, 1), pm.Uniform("ma", -1, 1)
    errors = pytensor.scan(
        lambda now, before, error, level, ar, ma: now - level - ar * before - ma * error,
        sequences=[pt.as_tensor(y[1:]), pt.as_tensor(y[:-1])],
        outputs_info=[pt.zeros(())],
        non_sequences=[level, ar, ma],
        return_updates=False,
    )
    pm.Normal("y", y[1:] - errors, pm.HalfNormal("sigma", 1), observed=y[1:])


def garch(rng, scale):
    y, variance = np.zeros(500 * scale), 1.0
    for t in range(1, len(y)):
        variance = 0.2 + 0.25 * y[t - 1] ** 2 + 0.55 * variance
        y[t] = rng.normal(0, np.sqrt(variance))
    omega, alpha, beta = pm.HalfNormal("omega", 1), pm.Beta("alpha", 2, 4), pm.Beta("beta", 3, 3)
    pm.GARCH11("y", omega=omega, alpha_1=alpha, beta_1=beta, initial_vol=1.0, observed=y)


def hidden_markov(rng, scale):
    state = np.cumsum(rng.random(200 * scale) < 0.1) % 2
    y = rng.poisson(np.array([2.0, 7.0])[state])
    stay = pm.Beta("stay", 4, 1, shape=2)
    log_rate = pm.Normal("log_rate", 1, 1, shape=2, transform=ordered, initval=[0.5, 1.5])
    moves = pt.log(pt.stack([pt.stack([stay[0], 1 - stay[0]]), pt.stack([1 - stay[1], stay[1]])]))
    emissions = pm.logp(pm.Poisson.dist(pt.exp(log_rate)), y[:, None])
    forward = pytensor.scan(
        lambda emission, before, moves: pt.logsumexp(before[:, None] + moves, axis=0) + emission,
        sequences=[emissions[1:]],
        outputs_info=[emissions[0] + np.log(0.5)],
        non_sequences=[moves],
        return_updates=False,
    )
    pm.Potential("y", pt.logsumexp(forward[-1]))


def random_walk(rng, scale):
    y = np.cumsum(rng.normal(0, 0.3, 120 * scale)) + rng.normal(0, 1, 120 * scale)
    step = pm.HalfNormal("step", 1)
    level = pm.GaussianRandomWalk("level", sigma=step, init_dist=pm.Normal.dist(0, 5), shape=len(y))
    pm.Normal("y", level, pm.HalfNormal("sigma", 2), observed=y)


def marginal_gp(rng, scale):
    x = np.sort(rng.uniform(0, 10, 25 * scale))
    length, height = pm.Gamma("length", 4, 2), pm.HalfNormal("height", 2)
    gp = pm.gp.Marginal(cov_func=height**2 * pm.gp.cov.Matern52(1, ls=length))
    y = np.sin(x) + rng.normal(0, 0.3, len(x))
    gp.marginal_likelihood("y", X=x[:, None], y=y, sigma=pm.HalfNormal("sigma", 1))


def hsgp_counts(rng, scale):
    x = np.sort(rng.uniform(0, 10, 150 * scale))
    length, height = pm.InverseGamma("length", mu=2, sigma=0.7), pm.HalfNormal("height", 1)
    f = pm.gp.HSGP(m=[20], c=1.6, cov_func=height**2 * pm.gp.cov.Matern52(1, ls=length)).prior("f", X=x[:, None])
    pm.Poisson("y", pt.exp(pm.Normal("a", 1, 1) + f), observed=rng.poisson(np.exp(1.2 + 0.8 * np.sin(x))))


def varying_slopes(rng, scale):
    groups = 25 * scale
    group, x = np.repeat(np.arange(groups), 8), rng.normal(size=8 * groups)
    effects = rng.multivariate_normal([1, 0.5], [[1, 0.25], [0.25, 0.4]], groups)
    y = effects[group, 0] + effects[group, 1] * x + rng.normal(0, 0.7, len(x))
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    u = pm.MvNormal("u", pm.Normal("mean", 0, 3, shape=2), chol=chol, shape=(groups, 2))
    pm.Normal("y", u[group, 0] + u[group, 1] * x, pm.HalfNormal("sigma", 2), observed=y)


def mixture(rng, scale):
    part = rng.choice(3, 400 * scale, p=[0.5, 0.3, 0.2])
    y = rng.normal(np.array([-3.0, 0.5, 4.0])[part], np.array([1.0, 0.7, 1.0])[part])
    mu = pm.Normal("mu", 0, 5, shape=3, transform=ordered, initval=[-2, 0, 2])
    pm.NormalMixture("y", pm.Dirichlet("w", np.full(3, 2.0)), mu, pm.LogNormal("sigma", 0, 0.5, shape=3), observed=y)


def ordinal(rng, scale):
    x = rng.normal(size=(400 * scale, 4))
    y = np.searchsorted([-1.5, -0.3, 0.8, 2], x @ [0.8, -0.5, 0.3, 0] + rng.logistic(size=len(x)))
    cuts = pm.Normal("cuts", 0, 3, shape=4, transform=ordered, initval=[-1.5, -0.5, 0.5, 1.5])
    pm.OrderedLogistic("y", eta=x @ pm.Normal("b", 0, 2, shape=4), cutpoints=cuts, observed=y, compute_p=False)


def softmax(rng, scale):
    x = np.column_stack([np.ones(500 * scale), rng.normal(size=(500 * scale, 3))])
    y = (np.pad(x @ rng.normal(0, 0.7, (4, 3)), ((0, 0), (1, 0))) + rng.gumbel(size=(len(x), 4))).argmax(axis=1)
    scores = pt.concatenate([pt.zeros((len(x), 1)), x @ pm.Normal("B", 0, 2, shape=(4, 3))], axis=1)
    pm.Categorical("y", p=pm.math.softmax(scores, axis=1), observed=y)


def measurement_error(rng, scale):
    truth = rng.normal(1, 1, 150 * scale)
    dose = pm.Normal("dose", pm.Normal("centre", 0, 3), pm.HalfNormal("spread", 2), shape=len(truth))
    pm.Normal("measured", dose, 0.5, observed=rng.normal(truth, 0.5))
    eta = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * dose
    pm.Poisson("y", pt.exp(eta), observed=rng.poisson(np.exp(0.3 + 0.6 * truth)))


def horseshoe(rng, scale):
    x = rng.normal(size=(100 * scale, 20))
    y = 1 + x[:, :3] @ [2, -1.5, 1] + rng.normal(size=len(x))
    overall, local = pm.HalfStudentT("overall", 3, 0.2), pm.HalfStudentT("local", 3, 1, shape=20)
    b = pm.Deterministic("b", overall * local * pm.Normal("z", 0, 1, shape=20))
    pm.Normal("y", pm.Normal("a", 0, 5) + x @ b, pm.HalfNormal("sigma", 2), observed=y)


def occupancy(rng, scale):
    """A species is at a site or not, and is seen on some of four visits if it is."""
    cover = rng.normal(size=round(300 * scale))
    sightings = rng.binomial(4, 0.4 * (rng.logistic(size=len(cover)) < 0.3 + cover))
    log_odds = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * cover
    occupied = pm.Bernoulli("occupied", logit_p=log_odds, initval=np.ones(len(cover), int))
    pm.Binomial("y", 4, pm.Uniform("detection") * occupied, observed=sightings)


def bym2(rng, scale):
    """Cases in a square grid of districts, with the model of Riebler, Sørbye, Simpson and Rue (2016)."""
    side = round(20 * np.sqrt(scale))
    path = np.eye(side, k=1, dtype=int) + np.eye(side, k=-1, dtype=int)
    neighbours = np.kron(path, np.eye(side, dtype=int)) + np.kron(np.eye(side, dtype=int), path)
    # The eigenvectors of a grid's Laplacian are products of a path's, which gives the ICAR's variances and a draw.
    eigenvalues, vectors = np.linalg.eigh(np.diag(path.sum(axis=1)) - path)
    precisions = eigenvalues[:, None] + eigenvalues
    precisions[0, 0] = np.inf  # the field sums to zero
    typical_variance = np.exp(np.log(vectors**2 @ (1 / precisions) @ vectors.T**2).mean())
    field = vectors @ (rng.normal(size=(side, side)) / np.sqrt(precisions * typical_variance)) @ vectors.T
    expected, x = rng.uniform(10, 60, side**2), rng.normal(size=side**2)
    cases = rng.poisson(expected * np.exp(0.3 * x + np.sqrt(0.15) * field.ravel() + rng.normal(0, 0.1**0.5, side**2)))

    rho = pm.Beta("rho", 0.5, 0.5)
    local, spatial = pm.Normal("local", shape=side**2), pm.ICAR("spatial", W=neighbours)
    effect = pm.HalfNormal("sigma") * (pt.sqrt(1 - rho) * local + pt.sqrt(rho / typical_variance) * spatial)
    pm.Poisson("y", expected * pt.exp(pm.Normal("a") + pm.Normal("b") * x + effect), observed=cases)


LATENT_KINDS = (occupancy, bym2, random_walk, hsgp_counts, varying_slopes, measurement_error, horseshoe)
KINDS = (
    *(arma, garch, hidden_markov, random_walk, marginal_gp, hsgp_counts),
    *(varying_slopes, mixture, ordinal, softmax, measurement_error, horseshoe),
)


def build(name, scale):
    with pm.Model() as model:
        next(kind for kind in (*KINDS, *LATENT_KINDS) if kind.__name__ == name)(np.random.default_rng(11), scale)
    return model
