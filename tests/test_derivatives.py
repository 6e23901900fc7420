"""The row-by-row path against PyTensor's own value, gradient and Hessian of the same graph."""

import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytest import approx

from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.pytensor_modes import INTERPRETER, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.rowwise.special import log_rising

rng = np.random.default_rng(0)
X, GROUP = rng.normal(size=(40, 3)), np.arange(40) % 4
COUNT = rng.poisson(2, 40)
REAL = rng.gamma(2, 1, 40)
SHARE = rng.uniform(0.1, 0.9, 40)

PREDICTORS = {
    "matrix": lambda: pm.Normal("a") + X @ pm.Normal("b", shape=3),
    "data and offset": lambda: pm.math.dot(pm.Data("X", X), pm.Normal("b", shape=3)) / 2 - np.log(REAL),
    "columns": lambda: sum(pm.Normal(f"b{j}") * X[:, j] for j in range(3)),
    "slices": lambda: (b := pm.Normal("b", shape=4))[0] + X @ b[1:],
    "summed": lambda: (X * pm.Normal("b", shape=3)).sum(axis=1),
    "levels": lambda: pt.concatenate([[0.0], pm.Normal("b", shape=3)])[GROUP] - pm.Normal("a"),
    "scaled levels": lambda: (
        (pm.Normal("m") + pm.HalfNormal("s") * pm.Normal("z", shape=4))[GROUP] + pm.Normal("b") * X[:, 0]
    ),
    "nonlinear": lambda: pt.tanh(pm.Normal("a") * X[:, 0]) * pt.sin(pm.Normal("b")) + REAL ** pm.Normal("c") / 9,
}
LIKELIHOODS = {
    "logit": lambda eta: pm.Bernoulli("y", logit_p=eta, observed=COUNT % 2),
    "probit": lambda eta: pm.Binomial("y", COUNT + 3, pm.math.invprobit(eta), observed=COUNT),
    "cloglog": lambda eta: pm.Bernoulli("y", 1 - pt.exp(-pt.exp(eta)), observed=COUNT % 2),
    "zero-inflated": lambda eta: pm.ZeroInflatedNegativeBinomial(
        "y", psi=pm.Beta("psi", 2, 2), mu=pt.exp(eta), alpha=pm.HalfNormal("k"), observed=COUNT
    ),
    "student": lambda eta: pm.StudentT("y", nu=pm.Gamma("nu", 9, 0.1), mu=eta, sigma=pm.HalfNormal("k"), observed=REAL),
    "beta": lambda eta: pm.Beta("y", mu=pt.sigmoid(eta), nu=pm.HalfNormal("k"), observed=SHARE),
    "gamma": lambda eta: pm.Gamma("y", k := pm.HalfNormal("k"), k / pt.exp(eta), observed=REAL),
    "censored": lambda eta: pm.Censored(
        "y", pm.Weibull.dist(pm.HalfNormal("k"), pt.exp(eta)), None, 3, observed=np.minimum(REAL, 3)
    ),
    "mixture": lambda eta: pm.Mixture(
        "y", pm.Dirichlet("w", [2, 2]), [pm.Normal.dist(eta, 1), pm.Normal.dist(0, pm.HalfNormal("k"))], observed=REAL
    ),
}


@pytest.mark.parametrize(
    ("predictor", "likelihood"), [*((p, "logit") for p in PREDICTORS), *(("matrix", k) for k in LIKELIHOODS)]
)
def test_rows_and_blas_equal_pytensor(predictor, likelihood):
    with pm.Model() as model:
        LIKELIHOODS[likelihood](PREDICTORS[predictor]())
    roles = {"z": "parameter"} if "z" in model.named_vars else {}
    with repeatable_numerics(), interpreting():
        graph = ModelGraph(Declaration("model", model, roles))
        at = graph.compiled.start + np.random.default_rng(1).uniform(-0.4, 0.4, graph.compiled.size)
        point = graph.compiled.likelihood.evaluate(at, 2)
        x, v = pt.dvectors("x", "v")
        value = rewrite_pregrad(graph.builder.in_terms_of(x, [model.observedlogp])[0])
        gradient = pytensor.grad(value, x)
        reference = pm.compile([x, v], [value, gradient, pytensor.grad(gradient @ v, x)], mode=INTERPRETER)
        expected = [reference(at, axis) for axis in np.eye(len(at))]
    assert graph.compiled.likelihood.row_terms
    assert point.value == approx(expected[0][0], rel=1e-10)
    assert point.gradient == approx(expected[0][1], rel=1e-7, abs=1e-9)
    assert point.hessian == approx(np.array([column for *_, column in expected]), rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("a", [0.3, 49.0, 51.0, 1e4, 1e13])
def test_a_difference_of_log_gammas_keeps_its_digits(order, a):
    with mpmath.workdps(60), np.errstate(all="ignore"):
        function = (lambda x: mpmath.polygamma(order - 1, x)) if order else mpmath.loggamma
        expected = [float(function(mpmath.mpf(a) + b) - function(mpmath.mpf(a))) for b in (0.5, 7)]
        assert log_rising(order, np.float64(a), np.array([0.5, 7])) == approx(expected, rel=1e-11, abs=0)
