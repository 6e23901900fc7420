"""A variable on which nothing observed depends has a posterior, and changes nothing else."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import COUNTS, model_of
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.results.draw_groups import DrawRequest

Y = np.random.default_rng(2).normal(1, 1, 8)
MEAN, VARIANCE = Y.sum() / 9, 1 / 9  # of mu, under a standard normal prior
CHANCE_POSITIVE = stats.norm.cdf(MEAN / np.sqrt(1 + VARIANCE))


def normal_mean(predict=lambda mu, y: None):
    def build():
        mu = pm.Normal("mu", initval=0.5)
        predict(mu, pm.Normal("y", mu, 1, observed=Y))

    return model_of(build, coords={"week": ["a", "b", "c"]})


def of_every_kind(mu, y):
    following = pm.Normal("following", mu, 1)
    pm.Deterministic("gap", pm.Normal("after", following, 2) - following)
    pm.Deterministic("shifted", mu + 3 * pm.Normal("noise"))
    pm.Normal("weeks", mu + np.arange(3), 1, dims="week")
    pm.Normal("from_last", mu + y[-1], 1)
    pm.Bernoulli("positive", pm.math.invprobit(mu))


@pytest.fixture(scope="module")
def run():
    return wb.fit(normal_mean(of_every_kind), derive=["step = after - following", "high = following > mu"])


def test_the_fit_is_that_of_the_model_without_them(run):
    plain = wb.fit(normal_mean())
    assert (run.results.models[0].k, run.mle.status, run.mle.derived) == (1, "ok", {})
    assert run.mle.loglik == approx(stats.norm.logpdf(Y, Y.mean()).sum())
    assert run.posterior.log_evidence == approx(stats.multivariate_normal.logpdf(Y, cov=1 + np.eye(8)), abs=0.02)
    for key in ("method", "parameters", "elpd_loo", "log_evidence"):
        assert getattr(run.posterior, key) == getattr(plain.posterior, key)


@pytest.mark.parametrize(
    ("label", "mean", "variance"),
    [
        ("following", MEAN, VARIANCE + 1),
        ("after", MEAN, VARIANCE + 5),
        ("gap", 0, 4),
        ("step", 0, 4),
        ("high", 0.5, 0.25),
        ("shifted", MEAN, VARIANCE + 9),
        ("weeks[c]", MEAN + 2, VARIANCE + 1),
        ("from_last", MEAN + Y[-1], VARIANCE + 1),
        ("positive", CHANCE_POSITIVE, CHANCE_POSITIVE * (1 - CHANCE_POSITIVE)),
    ],
)
def test_each_has_its_predictive_distribution(run, label, mean, variance):
    summary = run.posterior.derived[label]
    assert summary.mean == approx(mean, abs=0.06 * np.sqrt(variance))
    assert summary.sd == approx(np.sqrt(variance), rel=0.05)


def test_the_saved_draws_are_those_that_were_summarised(run, tmp_path):
    run.save(tmp_path)
    draws = wb.load(tmp_path).draws().posterior
    assert draws["positive"].dtype.kind == "i"
    assert float(draws["weeks"].sel(week="c").mean()) == approx(run.posterior.derived["weeks[c]"].mean)
    assert draws["gap"].to_numpy() == approx((draws["after"] - draws["following"]).to_numpy())
    assert draws["step"].to_numpy() == approx(draws["gap"].to_numpy())


def test_without_sampling_they_are_only_named():
    (model,) = wb.fit(normal_mean(of_every_kind), sample=False, derive="twice = 2 * after").results.models
    assert (model.k, model.mle.status) == (1, "ok")
    assert "Taken as predictions" in model.notes[0]


def test_thinned_draws_keep_each_prediction_beside_its_parameters():
    def build():
        mu = pm.Normal("mu")
        pm.Normal("y", pm.Normal("theta", mu, 1, shape=8), 1, observed=Y)
        pm.Normal("close", mu, 1e-6)

    run = wb.fit(model_of(build), profile=False)
    tree = run._source.draws("model", DrawRequest(("posterior",), most_latent_bytes=50_000))
    step = tree.posterior.attrs["thinned_by"]
    assert np.array_equal(tree.posterior["close"], tree["posterior_parameters"]["close"][:, ::step])
    assert tree.posterior["close"].to_numpy() == approx(tree.posterior["mu"].to_numpy(), abs=1e-4)


def test_one_that_cannot_be_drawn_is_withheld_alone():
    def build():
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=COUNTS)
        pm.Poisson("next", rate)
        pm.CustomDist("odd", rate, logp=lambda value, rate: -pt.sqr(value - rate))

    (model,) = wb.fit(model_of(build), profile=False).results.models
    assert model.posterior.derived["next"].mean == approx(7 / 11, abs=0.05)
    assert model.posterior.derived["odd"].mean is None
    assert "The posterior of odd is withheld" in model.notes[1]


def test_an_unused_variable_with_a_fixed_prior_is_still_a_parameter():
    assert wb.fit(normal_mean(lambda mu, y: pm.Normal("spare")), sample=False).mle.status == "unidentified"
