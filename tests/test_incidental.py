"""A baseline for each study biases the MLE of the spread between studies. Simulated data."""

import numpy as np
import pymc as pm
import pytest
from helpers import model_of, said
from scipy.special import expit

import workbench as wb

rng = np.random.default_rng(3)
STUDIES, SIZE = 24, 40
STUDY, ARM = np.indices((STUDIES, 2)).reshape(2, -1)
EVENTS = rng.binomial(SIZE, expit(rng.normal(-0.5, 0.7, STUDIES)[STUDY] + rng.normal(-0.5, 0.8, STUDIES)[STUDY] * ARM))


def binomial(eta):
    pm.Binomial("y", SIZE, logit_p=eta, observed=EVENTS)


def by_patient(eta):
    pm.Bernoulli("y", logit_p=eta[:, None], observed=np.arange(SIZE) < EVENTS[:, None])


def by_arm(eta):
    for arm in (0, 1):
        pm.Binomial(f"y{arm}", SIZE, logit_p=eta[arm::2], observed=EVENTS[arm::2])


def centred(mu, d, tau):
    return mu[STUDY] + pm.Normal("delta", d, tau, shape=STUDIES)[STUDY] * ARM


def non_centred(mu, d, tau):
    return mu[STUDY] + (d + tau * pm.Normal("z", shape=STUDIES)[STUDY]) * ARM


def about_the_baselines(mu, d, tau):
    return pm.Normal("eta", mu[STUDY] + d * ARM, tau)


def split_between_the_arms(mu, d, tau):
    return mu[STUDY] + d * ARM + tau * pm.Normal("z", shape=STUDIES)[STUDY] * (ARM - 0.5)


def incidental(predictor, outcome=binomial):
    def build():
        outcome(predictor(pm.Normal("mu", 0, 10, shape=STUDIES), pm.Normal("d", 0, 10), pm.HalfNormal("tau")))

    return wb.fit(model_of(build), sample=False, profile=False, integration="laplace").results.models[0].incidental


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [(centred,), (non_centred,), (about_the_baselines,), (centred, by_patient), (non_centred, by_arm)]
)
def test_the_baselines_are_incidental(model):
    reported = incidental(*model)
    assert (reported.count, reported.examples[0]) == (STUDIES, "mu[0]")
    assert "tau" in reported.shared


@pytest.mark.slow
@pytest.mark.parametrize("predictor", [centred, non_centred])
def test_also_where_the_bias_takes_the_spread_to_zero_and_a_study_has_no_events(predictor):
    events = np.where(STUDY == 5, 0, 10 + STUDY % 7 - 3 * ARM)

    def build():
        eta = predictor(pm.Normal("mu", 0, 10, shape=STUDIES), pm.Normal("d"), pm.Uniform("tau", 0, 5))
        pm.Binomial("y", SIZE, logit_p=eta, observed=events)

    (model,) = wb.fit(model_of(build), sample=False, profile=False).results.models
    assert model.mle.parameters["tau"].estimate == 0
    assert "tau" in model.incidental.shared


def test_not_where_the_effects_are_orthogonal_to_them():
    assert incidental(split_between_the_arms) is None


def test_not_in_large_studies_with_no_spread_to_fit():
    def build():
        binomial(pm.Normal("mu", 0, 10, shape=STUDIES)[STUDY] + pm.Normal("d") * ARM)

    assert wb.fit(model_of(build), sample=False, profile=False).results.models[0].incidental is None


@pytest.mark.slow
def test_the_findings_blame_the_bias_and_not_the_skew():
    def build():
        binomial(non_centred(pm.Normal("mu", 0, 10, shape=STUDIES), pm.Normal("d", 0, 10), pm.HalfNormal("tau")))

    text = said(wb.fit(model_of(build), profile=False))
    assert "mainly through the MLE's bias" in text
    assert "That biases the MLE of d and tau" in text
