"""The draws in ArviZ and PyMC, and the sampler's options."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import COUNTS, model_of, said
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.pytensor_modes import interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.reading.predictive import Predictive
from workbench.posterior.samplers import nuts


def gamma_poisson(counts=COUNTS):
    return model_of(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=counts))


def test_the_saved_files_serve_arviz(measles_folder):
    run = wb.load(measles_folder)
    trees = {model.name: az.from_netcdf(measles_folder / model.posterior.file) for model in run.results.models[1:]}
    poisson = trees["poisson"]
    rates = np.exp(poisson.posterior["beta0"].to_numpy())[..., None]
    (outcome,) = poisson.observed_data.data_vars
    assert poisson.log_likelihood[outcome].to_numpy() == approx(stats.poisson.logpmf(COUNTS, rates))
    assert az.loo(poisson).elpd == approx(run["poisson"].posterior.elpd_loo, abs=0.02)
    assert set(az.compare(trees).index) == set(trees)
    sensitivity = run["poisson"].posterior.parameters["beta0"].prior_sensitivity
    assert float(az.psense(poisson)["beta0"]) == approx(sensitivity, rel=0.01)


def test_the_groups_after_nuts(monkeypatch):
    monkeypatch.setattr(nuts, "_GREATEST_DEPTH", 1)
    model = gamma_poisson()
    run = wb.fit(model, sampler="nuts", draws=1210, target_accept=0.95)
    tree = run.draws()
    assert tree.posterior["rate"].shape == tree.sample_stats["energy"].shape == (4, 1210)
    assert float(tree.sample_stats["acceptance_rate"].mean()) == approx(0.95, abs=0.03)
    assert run.posterior.saturated == tree.sample_stats["reached_max_treedepth"].sum() > 0
    assert "cut short at the greatest tree depth" in said(run)
    assert tree.log_prior["rate"].to_numpy() == approx(stats.gamma.logpdf(tree.posterior["rate"], 2))
    with interpreting():
        by_pymc = pm.sample_posterior_predictive(tree, model=model, progressbar=False, random_seed=1)
    for drawn in (tree, by_pymc):  # the predictive distribution is a negative binomial
        assert float((drawn.posterior_predictive["y"] == 0).mean()) == approx((11 / 12) ** 7, abs=0.03)


def test_a_large_group_is_computed_on_request_and_not_saved(tmp_path):
    run = wb.fit(gamma_poisson(np.tile(COUNTS, 700)), profile=False)
    assert "log_likelihood" not in run.draws()
    assert run.draws(groups="log_likelihood").log_likelihood["y"].shape == (4, 1000, 7000)
    run.save(tmp_path)
    assert (tmp_path / run.posterior.file).stat().st_size < 1e6
    with pytest.raises(wb.InputError, match="log_likelihood was not saved"):
        wb.load(tmp_path).draws(groups=["log_likelihood"])


def test_a_weighted_row_is_repeated():
    table = pd.DataFrame({"y": [0, 1, 4], "times": [5, 3, 2]})
    tree = wb.regress(table, "y ~ 1", family="poisson", weights="times", draws=200).draws()
    assert tree.observed_data["y"].to_numpy().tolist() == np.repeat(table.y, table.times).tolist()
    assert tree.log_likelihood["y"].shape == tree.posterior_predictive["y"].shape == (4, 200, 10)


@pytest.mark.parametrize("weights", [None, "times"])
@pytest.mark.parametrize("formula", ["Surv(time, event) ~ x", "event ~ x + strata(pair)"])
def test_arviz_takes_rows_that_no_parameter_moves(formula, weights):
    """Censored rows are such, and so are pairs that agree in x."""
    rng, rows = np.random.default_rng(0), np.arange(80)
    table = pd.DataFrame({"x": rng.integers(2, size=80), "time": rng.exponential(size=80), "event": rows % 2})
    run = wb.regress(table.assign(pair=rows // 2, times=1 + rows // 60), formula, weights=weights, profile=False)
    found = az.loo(run.draws())
    assert found.elpd == approx(run.posterior.elpd_loo, abs=0.05)
    assert not found.warning


DISTRIBUTIONS = {
    "zero-inflated": (lambda a, **y: pm.ZeroInflatedPoisson("y", psi=0.25, mu=a, **y), lambda a: (a / 4, None)),
    "mixture": (lambda a, **y: pm.NormalMixture("y", [0.3, 0.7], [a, 0], 1, **y), lambda a: (0.3 * a, None)),
    "hurdle": (lambda a, **y: pm.HurdlePoisson("y", 0.5, a, **y), lambda a: (a / 2 / -np.expm1(-a), None)),
    "series": (lambda a, **y: pm.AR("y", [0.0], sigma=a, init_dist=pm.Normal.dist(), **y), lambda a: (0, a)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_each_point_draws_its_own_outcomes(name):
    declare, moments = DISTRIBUTIONS[name]
    model, rates = model_of(lambda: declare(pm.HalfNormal("a"), observed=np.ones(40))), np.array([1.0, 5.0])
    with repeatable_numerics():
        graph = ModelGraph(Declaration("model", model))
        points = np.log(np.tile(rates, 150))[:, None]
        drawn = Predictive(graph, model["y"], graph.free)(points, np.random.default_rng(0))
    assert len(np.unique(drawn, axis=0)) == 300
    for rate, own in zip(rates, (drawn[::2, 1:], drawn[1::2, 1:]), strict=True):
        mean, sd = moments(rate)
        assert own.mean() == approx(mean, abs=4 * own.std() / np.sqrt(own.size))
        assert sd is None or own.std() == approx(sd, rel=0.05)


@pytest.mark.parametrize("option", [{"draws": 5}, {"draws": 1e3}, {"target_accept": 95}])
def test_bad_options(option):
    with pytest.raises(wb.InputError, match="must"):
        wb.fit(gamma_poisson(), **option)
