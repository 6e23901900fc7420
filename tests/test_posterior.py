"""Posteriors against conjugate results. Tolerances are about four Monte Carlo errors at 1,000 effective draws."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pymc as pm
import pytest
from helpers import COUNTS, model_of
from pytest import approx
from scipy import special, stats

import workbench as wb
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.posterior.criteria.loo import leave_one_out
from workbench.posterior.draws import Draws


def gamma_poisson():
    pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)


def gamma_poisson_evidence(y):
    return special.gammaln(2 + y.sum()) - (2 + y.sum()) * np.log(1 + len(y)) - special.gammaln(y + 1).sum()


@pytest.mark.parametrize(("sampler", "method"), [("auto", "independence Metropolis"), ("nuts", "NUTS")])
def test_a_gamma_prior_on_a_poisson_rate(sampler, method):
    posterior, exact = wb.fit(model_of(gamma_poisson), sampler=sampler).posterior, stats.gamma(7, scale=1 / 11)
    rate = posterior.parameters["rate"]
    assert (posterior.status, posterior.method) == ("ok", method)
    assert rate.ess >= 1000
    assert (rate.mean, rate.sd) == approx((exact.mean(), exact.std()), abs=0.03)
    assert rate.interval == approx(exact.interval(0.95), abs=0.11)
    assert rate.mode == approx(6 / 11)
    assert posterior.log_evidence == approx(gamma_poisson_evidence(COUNTS), abs=4 * posterior.evidence.error)
    left_out = [gamma_poisson_evidence(COUNTS) - gamma_poisson_evidence(np.delete(COUNTS, i)) for i in range(10)]
    assert posterior.elpd_loo == approx(sum(left_out), abs=0.15)


def test_a_yes_or_no_deterministic_gives_a_posterior_probability():
    def build():
        pm.Poisson("y", rate := pm.Gamma("rate", 2, 1), observed=COUNTS)
        pm.Deterministic("above_half", rate > 0.5)

    assert wb.fit(model_of(build)).posterior.derived["above_half"].mean == approx(
        stats.gamma.sf(0.5, 7, scale=1 / 11), abs=0.06
    )


def test_a_dirichlet_prior_on_shares():
    counts = np.array([12, 30, 8])
    posterior = wb.fit(
        model_of(lambda: pm.Multinomial("y", 50, pm.Dirichlet("p", [2, 2, 2]), observed=counts)), profile=False
    ).posterior
    assert [p.mean for p in posterior.parameters.values()] == approx((counts + 2) / 56, abs=0.008)
    assert posterior.log_evidence == approx(stats.dirichlet_multinomial.logpmf(counts, [2, 2, 2], 50), abs=0.05)


@pytest.mark.parametrize("sampler", ["auto", "nuts"])
def test_a_seed_repeats_and_another_differs(sampler):
    first, again, other = (
        wb.fit(model_of(gamma_poisson), seed=seed, sampler=sampler).results.models for seed in (1, 1, 2)
    )
    assert first == again
    assert first != other


def test_chains_that_cannot_pass_between_modes_are_called_unreliable():
    posterior = wb.fit(
        model_of(lambda: pm.Normal("y", pm.Normal("a", 0, 3) ** 2, 0.2, observed=[4.0, 4.2, 3.9]))
    ).posterior
    assert (posterior.status, posterior.log_evidence) == ("unreliable", None)
    assert "2 modes" in posterior.message


def test_rows_that_agree_at_a_few_draws_keep_their_own_loo_weights():
    y = np.array([0.0, 1.0, 1.0])
    model = ModelGraph(Declaration("m", model_of(lambda: pm.Normal("y", pm.Normal("m"), 1, observed=y)))).compiled
    points = np.random.default_rng(0).normal(0.5, 0.5, (4, 1000, 1))
    points.reshape(-1)[::250] = 0.5  # where every row has the same likelihood
    exact = stats.norm.logpdf(y, (y.sum() - y) / 3, np.sqrt(4 / 3))
    assert leave_one_out(model, Draws(points, "exact"), 1).pointwise == approx(exact, abs=0.03)


@pytest.mark.skipif(find_spec("numpyro") is not None, reason="ArviZ's converter for NumPyro needs the real JAX")
def test_the_diagnostics_neither_load_jax_nor_leave_a_stand_in():
    script = (
        "import sys, numpy; from workbench.posterior.draws import Draws; "
        "Draws(numpy.random.default_rng(0).normal(size=(4, 100, 2)), 'exact').mixing; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "arviz_stats" in modules
    assert not {"jax", "jaxlib", "numpyro"} & set(modules)
