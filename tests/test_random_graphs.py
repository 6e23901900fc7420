"""Random graphs of the operations that go row by row, against PyTensor's own value and derivatives of them."""

import mpmath
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytest import approx

from workbench.common.threads import repeatable_numerics
from workbench.graph.lowering.operations import ARITHMETIC
from workbench.graph.nodes import op_name
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.marginal.latent_derivatives import part_of
from workbench.likelihood.rowwise.row_term import CHUNK, RowTerm

GROUPS = 7


def positive(a):
    return a * a + 0.3


def within(a, reach):
    return reach * pt.tanh(a / reach)


# Each keeps its argument inside its own domain.
OPERATIONS = [
    *(lambda a, b, f=f: f(a) for f in (pt.neg, pt.abs, pt.sin, pt.cos, pt.tanh, pt.arctan, pt.erf, pt.erfc, pt.sqr)),
    *(lambda a, b, f=f: f(a) for f in (pt.sigmoid, pt.softplus)),
    *(lambda a, b, f=f: f(within(a, 4.0)) for f in (pt.exp, pt.expm1, pt.erfcx)),
    *(lambda a, b, f=f: f(positive(a)) for f in (pt.sqrt, pt.log, pt.log1p, pt.log2, pt.log10, pt.reciprocal)),
    *(lambda a, b, f=f: f(a, b) for f in (pt.add, pt.sub, pt.mul, pt.maximum, pt.minimum, pt.logaddexp)),
    lambda a, b: a / positive(b),
    lambda a, b: positive(a) ** within(b, 2.0),
    lambda a, b: pt.sign(a) * b,
    lambda a, b: pt.log1mexp(-positive(a)),
    lambda a, b: pt.gammaln(positive(a)),
    lambda a, b: pt.gammaln(positive(a) + 3) - pt.gammaln(positive(a)),
    lambda a, b: pt.gamma(within(a, 0.4) - 0.5) + pt.gamma(within(b, 0.4) - 1.5),
    lambda a, b: pt.clip(a, -0.7, 0.9) + b,
    lambda a, b: pt.switch((a > b) & ~(a > 1) | (b <= -2), a, b * b),
    lambda a, b: (a < 0.1).astype("float64") * b,
    lambda a, b: pt.special.xlogy(b, positive(a)) + pt.special.xlog1py(a, positive(b)),
    lambda a, b: pt.logsumexp(pt.stack(pt.broadcast_arrays(a, b, -a), axis=-1), axis=-1),
    lambda a, b: (pt.special.softmax(pt.stack(pt.broadcast_arrays(a, b), axis=-1), axis=-1) * [1.0, 3.0]).sum(axis=-1),
]

# Rows and columns, on both sides of each size at which the code changes its way.
SIZES = [
    *((rows, 3) for rows in (1, 9, 256, 257, 1000, 1001, 1024, 1025, 2000, 2001)),
    *((40, columns) for columns in (99, 100, 101)),
    *((rows, 9) for rows in (20_000, 20_001, 25_000)),
    *((rows, 7) for rows in (CHUNK, CHUNK + 1, 2 * CHUNK + 2)),
]


def draw_graph(rng, rows, columns, operation):
    """Several predictors, most of which share one X @ b."""
    b = pt.tensor("b", shape=(columns,))
    c = pt.tensor("c", shape=(3,))
    u = pt.tensor("u", shape=(GROUPS,))
    x, group = rng.normal(size=(rows, columns)) / np.sqrt(columns), rng.integers(GROUPS, size=rows)
    shared, counts = x @ b, rng.poisson(2, rows) * 1.0
    leaves = [shared + c[0], shared + c[1], shared + shared + u[group], c[2] * counts, u[group] - c[0], 2 - shared / 3]

    def tree(depth):
        if not depth:
            return leaves[rng.integers(len(leaves))]
        return OPERATIONS[rng.integers(len(OPERATIONS))](tree(depth - 1), tree(rng.integers(depth)))

    rising = pt.gammaln(pt.exp(c[2] / 4) + counts) - pt.gammaln(pt.exp(c[2] / 4))
    return [b, c, u], operation(tree(rng.integers(2)), leaves[1]) + pt.softplus(leaves[0] * leaves[1] / 9) + rising


def by_pytensor(builder, graph, at, weights, first, second):
    """The rows, the gradient, the Hessian times one direction, and the third derivatives times both."""
    x = pt.dvector("x")
    rows = builder.in_terms_of(x, [graph])[0]
    outputs = [rows, pytensor.grad(rows @ weights, x)]
    for direction in (first, second):
        outputs.append(pytensor.grad(outputs[-1] @ direction, x))
    return pytensor.function([x], outputs, mode=Mode("py", None))(at)


def close(expected):
    return approx(expected, rel=1e-8, abs=1e-9 * np.abs(expected).max())


@pytest.mark.parametrize("seed", range(len(OPERATIONS)))
def test_a_random_graph_has_pytensors_value_and_three_derivatives(seed):
    rng = np.random.default_rng(seed)
    rows, columns = SIZES[seed % len(SIZES)]
    variables, graph = draw_graph(rng, rows, columns, OPERATIONS[seed])
    size = columns + 3
    at = rng.normal(size=size + GROUPS) * (1 if seed < len(SIZES) else 6)  # the second round is in the tails
    weights = rng.uniform(0.5, 2, rows)
    first, second = rng.normal(size=(2, size + GROUPS))
    with repeatable_numerics(), interpreting():
        builder = TermBuilder({v: np.zeros(v.type.shape) for v in variables})
        term = builder.log_density(graph, length=rows)
        values, gradient, product, third = by_pytensor(builder, graph, at, weights, first, second)
        point = term.evaluate(at, 2, weights)
        assert isinstance(term, RowTerm)
        assert builder.agrees_with_graphs(at)
        assert np.allclose(term.rows(at), values, rtol=1e-9, atol=1e-11)
        assert (point.value, *term.totals(np.array([at, at]), weights)) == close([values @ weights] * 3)
        assert point.gradient == close(gradient)
        assert point.hessian @ first == close(product)
        scores = term.jacobian(at)
        assert weights @ scores == close(gradient)
        assert term.score_products(at, weights) == close(scores.T * weights @ scores)
        # With every coordinate taken as latent, Laplace's method contracts the third derivatives in just this way.
        if rows * len(at) ** 2 < 3_000_000:
            part = part_of(term, at, 0)
            assert part.trace_gradient(term, at, first[part.rows] * second[part.columns], weights) == close(third)


def test_the_random_graphs_hold_every_operation_that_is_lowered():
    a, b = pt.dvectors("a", "b")
    drawn = {op_name(v) for v in pytensor.graph.traversal.ancestors([f(a, b) for f in OPERATIONS])}
    assert set(ARITHMETIC) <= drawn


@pytest.mark.parametrize("at", [-35.0, -9.0, 1e-9, 9.0, 35.0])
@pytest.mark.parametrize(
    ("graph", "exact"),
    [
        (lambda x: pt.log(pt.sigmoid(x)), lambda x: -mpmath.log1p(mpmath.exp(-x))),
        (lambda x: pt.log1p(-pt.sigmoid(x)), lambda x: -mpmath.log1p(mpmath.exp(x))),
        (lambda x: pt.log(1 - 0.5 * pt.erfc(-x / 4)), lambda x: mpmath.log(mpmath.erfc(x / 4) / 2)),
        (lambda x: pt.log(1 - pt.exp(-pt.exp(x / 9))), lambda x: mpmath.log(-mpmath.expm1(-mpmath.exp(x / 9)))),
        (lambda x: pt.erf(x / 9), lambda x: mpmath.erf(x / 9)),
        (pt.tanh, mpmath.tanh),
        (lambda x: pt.gamma(x - 0.5), lambda x: mpmath.gamma(x - 0.5)),
    ],
    ids=["logit", "its complement", "probit", "cloglog", "erf", "tanh", "gamma"],
)
def test_far_in_the_tails_where_pytensor_loses_digits_too(graph, exact, at):
    x = pt.dscalar("x")
    with repeatable_numerics(), interpreting(), mpmath.workdps(80):
        term = TermBuilder({x: np.array(0.0)}).log_density(graph(x))
        derivatives = term.differentiate(term.predictors(np.array([at])), ((), (0,), (0, 0), (0, 0, 0)))
        expected = [float(mpmath.diff(exact, mpmath.mpf(at), order)) for order in range(4)]
    assert derivatives[0] == approx(expected[0], rel=1e-9, abs=1e-30)
    assert list(derivatives[1:]) == approx(expected[1:], rel=1e-7, abs=1e-12 * abs(expected[1]))
