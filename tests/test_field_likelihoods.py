"""The marginal likelihood of latent gaussian fields, on simulated data, against dense computations by hand."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.fitting.fit import read_model
from workbench.graph.declaration import Declaration
from workbench.likelihood.marginal.importance_sampling import by_importance
from workbench.likelihood.marginal.sparse_cholesky import Pattern, factorised
from workbench.options import Options

PLACES = np.indices((11, 13)).reshape(2, -1).T
DISTRICTS = len(PLACES)
NEIGHBOURS = (abs(PLACES[:, None] - PLACES).sum(axis=2) == 1).astype(int)
LAPLACIAN = np.diag(NEIGHBOURS.sum(axis=1)) - NEIGHBOURS
CONSTRAINT = np.ones((DISTRICTS, DISTRICTS)) / (0.001 * DISTRICTS) ** 2  # PyMC's soft one, on the field's sum
SURFACE = 0.5 * np.sin(PLACES[:, 0] / 2) + 0.4 * np.cos(PLACES[:, 1] / 3)


@pytest.fixture(autouse=True)
def one_thread():
    """On matrices of this size, several BLAS threads are far slower than one if the machine is busy."""
    with repeatable_numerics():
        yield


def compiled(model):
    return read_model(Declaration("field", model), Options()).compiled


def slopes(function, x):
    return [(function(x + step) - function(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))]


def factor_of(entries, updates, multiples):
    pattern = Pattern(len(entries), np.flatnonzero(entries), updates)
    return factorised(pattern, np.append(entries[pattern.rows, pattern.columns], multiples))


@pytest.mark.parametrize(
    ("ridge", "multiples"),
    [(0.5, []), (0.0, [50.0]), (0.3, [50.0, -1e-3]), (-0.02, [50.0])],
    ids=["a band", "singular without its update", "an update that subtracts", "indefinite without its update"],
)
def test_the_factor_of_a_map_equals_the_dense_one(ridge, multiples):
    rng = np.random.default_rng(1)
    updates = np.array([np.ones(DISTRICTS), rng.normal(size=DISTRICTS)])[: len(multiples)]
    entries = LAPLACIAN + ridge * np.eye(DISTRICTS)
    matrix = entries + (updates.T * multiples) @ updates
    factor, inverse, b = factor_of(entries, updates, multiples), np.linalg.inv(matrix), rng.normal(size=(DISTRICTS, 2))
    root = factor.correlate(np.eye(DISTRICTS))
    assert factor.log_pivots.sum() == approx(np.linalg.slogdet(matrix)[1], abs=1e-9)
    assert np.allclose(factor.solve(b), inverse @ b)
    assert np.allclose(factor.inverse, np.append(inverse[entries != 0], np.diag(updates @ inverse @ updates.T)))
    assert np.allclose(root @ root.T, inverse)


@pytest.mark.parametrize(("ridge", "multiple"), [(0.0, 0.0), (0.1, -1.0), (-1.0, 50.0)])
def test_a_map_that_is_not_positive_definite_has_no_factor(ridge, multiple):
    assert factor_of(LAPLACIAN + ridge * np.eye(DISTRICTS), np.ones((1, DISTRICTS)), [multiple]) is None


def test_a_disease_map_has_the_maximum_of_laplaces_method_by_hand():
    rng = np.random.default_rng(2)
    y = rng.poisson(30 * np.exp(SURFACE + rng.normal(0, 0.25, DISTRICTS)))
    with pm.Model() as model:
        level, spatial, local = pm.Normal("level"), pm.HalfNormal("spatial"), pm.HalfNormal("local")
        field = spatial * pm.ICAR("phi", W=NEIGHBOURS) + local * pm.Normal("theta", shape=DISTRICTS)
        pm.Poisson("y", 30 * pt.exp(level + field), observed=y)
    icar_covariance = np.linalg.inv(LAPLACIAN + CONSTRAINT)

    def by_hand(parameters):
        level, spatial, local = parameters
        precision = np.linalg.inv(spatial**2 * icar_covariance + local**2 * np.eye(DISTRICTS))
        u = np.zeros(DISTRICTS)
        for _ in range(12):
            mean = 30 * np.exp(level + u)
            information = precision + np.diag(mean)
            u += np.linalg.solve(information, y - mean - precision @ u)
        log_ratio = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(information)[1]
        return stats.poisson.logpmf(y, mean).sum() - u @ precision @ u / 2 + log_ratio / 2

    mle = wb.fit(model, sample=False, profile=False).mle
    estimates = np.array([mle.parameters[name].estimate for name in ("level", "spatial", "local")])
    assert mle.status == "ok"
    assert mle.loglik == approx(by_hand(estimates), abs=1e-7)
    assert slopes(by_hand, estimates) == approx([0, 0, 0], abs=1e-3)
    assert len(compiled(model).laplace().structure.pattern.keys) < 10 * DISTRICTS


def test_a_centred_icar_has_the_gaussian_likelihood_by_laplace_and_by_importance():
    y = SURFACE + np.random.default_rng(3).normal(0, 0.3, DISTRICTS)
    with pm.Model() as model:
        spread, noise = pm.HalfNormal("spread"), pm.HalfNormal("noise")
        pm.Normal("y", pm.ICAR("phi", W=NEIGHBOURS, sigma=spread), noise, observed=y)

    def by_hand(x):
        spread, noise = np.exp(x)
        covariance = np.linalg.inv(LAPLACIAN / spread**2 + CONSTRAINT) + noise**2 * np.eye(DISTRICTS)
        return stats.multivariate_normal.logpdf(y, cov=covariance)

    marginal, x = compiled(model).laplace(), np.log([0.6, 0.2])
    point, sampled = marginal.evaluate(x, 1), by_importance(marginal, x, seed=1)
    assert [point.value, sampled.value] == approx([by_hand(x)] * 2, abs=1e-8)
    assert point.gradient == approx(slopes(by_hand, x), abs=1e-5)
    assert sampled.gradient == approx(slopes(by_hand, x), abs=1e-5)


@pytest.mark.parametrize("is_process", [False, True], ids=["row by row", "by a covariance's factor"])
def test_the_gradient_by_importance_is_that_of_the_integral_on_a_grid(is_process):
    y, shape = np.array([0, 1, 0, 4, 2, 9]), np.array([[1, 0], [0.6, 0.8]])
    which = np.arange(6) // 3
    with pm.Model() as model:
        level, spread, z = pm.Normal("level"), pm.HalfNormal("spread"), pm.Normal("z", shape=2)
        root = pt.linalg.cholesky(spread**2 * (shape @ shape.T)) if is_process else spread * shape
        pm.Poisson("y", pt.exp(level + (root @ z)[which]), observed=y)
    nodes = np.stack(np.meshgrid(*[np.linspace(-7, 7, 141)] * 2), axis=-1).reshape(-1, 2)

    def on_grid(x):
        means = np.exp(x[0] + np.exp(x[1]) * (nodes @ shape.T)[:, which])
        return np.log(stats.poisson.pmf(y, means).prod(axis=1) @ stats.norm.pdf(nodes).prod(axis=1) * 0.1**2)

    declaration = Declaration("field", model, roles={"z": "latent"})
    marginal, x = read_model(declaration, Options()).compiled.laplace(), np.array([0.2, 0.3])
    gradient = np.mean([by_importance(marginal, x, seed).gradient for seed in range(5)], axis=0)
    assert gradient == approx(slopes(on_grid, x), abs=0.008)  # three Monte Carlo errors; Laplace's is 0.019 out


def test_latent_autoregressions_go_row_by_row_and_each_series_is_a_set():
    rng, series, days = np.random.default_rng(4), 3, 30
    y = rng.normal(size=(series, days)).cumsum(axis=1) / 3
    with pm.Model() as model:
        rho, step = pm.Normal("rho"), pm.HalfNormal("step")
        level = pm.AR("level", rho=rho[None], sigma=step, init_dist=pm.Normal.dist(0, 2), shape=y.shape)
        pm.Normal("y", level, 0.3, observed=y)

    def by_hand(x):
        from_shocks = np.linalg.inv(np.eye(days) - x[0] * np.eye(days, k=-1)) * np.r_[2, [np.exp(x[1])] * (days - 1)]
        return stats.multivariate_normal.logpdf(y, cov=from_shocks @ from_shocks.T + 0.3**2 * np.eye(days))

    marginal, x = compiled(model).laplace(), np.array([0.8, -1.0])
    assert marginal.joint.is_rowwise
    assert marginal.by_set(marginal.mode(x)) == approx([0, *by_hand(x)], abs=1e-9)
    assert marginal.evaluate(x, 1).gradient == approx(slopes(lambda x: by_hand(x).sum(), x), abs=1e-5)


def test_leaving_out_a_row_of_each_of_many_groups_at_once_has_the_closed_form():
    rng, group = np.random.default_rng(5), np.repeat(np.arange(520), np.tile([1, 2], 260))
    y = rng.normal(size=520)[group] + rng.normal(0, 0.3, len(group))
    with pm.Model() as model:
        effect = pm.Normal("effect", pm.Normal("centre", 0, 2), 1, shape=520)
        pm.Normal("y", effect[group], 0.3, observed=y)
    precision = np.linalg.inv(2**2 + (group[:, None] == group) + 0.3**2 * np.eye(len(y)))
    variances = 1 / precision.diagonal()
    exact = stats.norm.logpdf(precision @ y * variances, 0, np.sqrt(variances)).sum()
    posterior = wb.fit(model, profile=False).posterior
    assert posterior.loo.highest_k < 0.5
    assert posterior.elpd_loo == approx(exact, abs=0.1)
