"""What must hold of any maximum likelihood estimate."""

import numpy as np
import pymc as pm
import pytest
from helpers import estimates, logit, mle_of, normal, poisson, regression
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

seeds = st.integers(0, 2**32 - 1)
powers_of_ten = st.floats(-6, 6).map(lambda power: 10.0**power)


def table(seed, rows=80):
    """Return two simulated covariates, and a binary outcome that depends on them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, (rng.random(rows) < expit(x @ [0.7, -0.4])).astype(int)


@given(
    seeds, st.floats(-50, 50), powers_of_ten, st.sampled_from([pm.Normal, pm.Cauchy, pm.Laplace]), st.floats(0.1, 100)
)
def test_no_prior_changes_an_mle(seed, centre, width, prior, shape):
    y = np.random.default_rng(seed).normal(3, 2, 12)
    mle = mle_of(
        lambda: pm.Normal("y", prior("mu", centre, width), pm.Gamma("sigma", shape, 1), observed=y), profile=False
    )
    assert estimates(mle) == approx([y.mean(), y.std()], rel=1e-8)
    assert estimates(mle, "se") == approx(y.std() / np.sqrt([12, 24]), rel=1e-7)


@pytest.mark.slow
@given(seeds, powers_of_ten, st.sampled_from([logit, poisson]))
def test_rescaling_a_covariate_rescales_its_estimate_and_leaves_the_likelihood(seed, factor, likelihood):
    x, y = table(seed)
    plain, scaled = (mle_of(lambda units=units: regression(x * [units, 1], y, likelihood)) for units in (1, factor))
    assert scaled.loglik == approx(plain.loglik, rel=1e-11)
    for key in ("estimate", "se", "profile"):
        assert estimates(scaled, key).T * [1, factor, 1] == approx(estimates(plain, key).T, rel=1e-5, abs=1e-6)


@pytest.mark.slow
@given(seeds, st.floats(-1e6, 1e6))
def test_a_constant_in_the_likelihood_changes_no_estimate_or_error(seed, constant):
    x, y = table(seed)
    plain = mle_of(lambda: regression(x, y, logit), profile=False)
    shifted = mle_of(
        lambda: (regression(x, y, logit), pm.Potential("constant", pm.math.constant(constant, dtype="float64"))),
        roles={"constant": "likelihood"},
        profile=False,
    )
    assert shifted.loglik == approx(plain.loglik + constant, abs=1e-7)
    assert estimates(shifted) == approx(estimates(plain), rel=1e-7, abs=1e-9)
    assert estimates(shifted, "se") == approx(estimates(plain, "se"), rel=1e-7)


@given(seeds, st.integers(6, 60), powers_of_ten)
def test_least_squares_is_the_normal_mle(seed, rows, scale):
    x, _ = table(seed, rows)
    y = scale * (5 + x[:, 0] + np.random.default_rng(seed + 1).normal(size=rows))
    coefficients, (squares,), *_ = np.linalg.lstsq(np.column_stack([np.ones(rows), x]), y)
    mle = mle_of(lambda: regression(x, y, normal), profile=False)
    assert estimates(mle) == approx([*coefficients, np.sqrt(squares / rows)], rel=1e-7, abs=1e-9 * scale)
