"""Roles are those of the model, however its arrays are laid out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import model_of
from pytensor import sparse as symbolic_sparse
from pytest import approx
from scipy import sparse, stats

import workbench as wb
from workbench.density.threads import numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading import ModelGraph

rng = np.random.default_rng(1)
PEOPLE, ITEMS = 24, 3
WIDE = rng.normal(size=(PEOPLE, 1)) + np.arange(ITEMS) + rng.normal(0, 0.8, (PEOPLE, ITEMS))
PERSON, ITEM = np.indices(WIDE.shape).reshape(2, -1)
LONG, DUMMIES = WIDE.ravel(), np.eye(PEOPLE)[PERSON]


def long(mean, s):
    pm.Normal("y", mean, s, observed=LONG)


def columns(theta, b, s):
    for j in range(ITEMS):
        pm.Normal(f"y{j}", theta + b[j], s, observed=WIDE[:, j])


LAYOUTS = {
    "wide": lambda theta, b, s: pm.Normal("y", theta[:, None] + b, s, observed=WIDE),
    "transposed": lambda theta, b, s: pm.Normal("y", theta + b[:, None], s, observed=WIDE.T),
    "gathered": lambda theta, b, s: long(theta[PERSON] + b[ITEM], s),
    "through Data": lambda theta, b, s: long(theta[pm.Data("person", PERSON)] + b[ITEM], s),
    "flattened": lambda theta, b, s: long((theta[:, None] + b).ravel(), s),
    "repeated": lambda theta, b, s: long(pt.repeat(theta, ITEMS) + pt.tile(b, PEOPLE), s),
    "dummies": lambda theta, b, s: long(DUMMIES @ theta + b[ITEM], s),
    "sparse": lambda theta, b, s: long(
        symbolic_sparse.structured_dot(sparse.csr_matrix(DUMMIES), theta[:, None])[:, 0] + b[ITEM], s
    ),
    "einsum": lambda theta, b, s: long(pt.einsum("ij,j->i", DUMMIES, theta) + b[ITEM], s),
    "incremented": lambda theta, b, s: long(b[ITEM][np.arange(len(LONG))].inc(theta[PERSON]), s),
    "columns": columns,
    "multivariate": lambda theta, b, s: pm.MvNormal("y", theta[:, None] + b, s**2 * np.eye(ITEMS), observed=WIDE),
    "censored": lambda theta, b, s: pm.Censored("y", pm.Normal.dist(theta[:, None] + b, s), -9, 9, observed=WIDE),
    "a Potential": lambda theta, b, s: pm.Potential("y", pm.logp(pm.Normal.dist(theta[:, None] + b, s), WIDE).sum()),
}


def abilities(layout, spread=1.0):
    def build():
        theta, b = pm.Normal("theta", 0, spread, shape=PEOPLE), pm.Normal("b", 0, 3, shape=ITEMS)
        LAYOUTS[layout](theta, b, pm.HalfNormal("s", 100))

    return model_of(build)


def latents_of(model):
    with numerics():
        return [rv.name for rv in ModelGraph(Declaration("model", model)).parts.latents]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_abilities_are_latent_in_every_layout(layout):
    assert latents_of(abilities(layout)) == ["theta"]


@pytest.mark.parametrize("layout", ["wide", "gathered", "columns", "multivariate"])
def test_under_a_vague_prior_they_are_parameters(layout):
    assert latents_of(abilities(layout, 30)) == []


def test_the_line_is_a_twentieth_of_the_information():
    residuals = WIDE - WIDE.mean(axis=0) - WIDE.mean(axis=1, keepdims=True) + WIDE.mean()
    information = ITEMS / (np.sum(residuals**2) / (PEOPLE * (ITEMS - 1)))
    on_the_line = np.sqrt(19 / information)
    assert latents_of(abilities("wide", 0.9 * on_the_line)) == ["theta"]
    assert latents_of(abilities("wide", 1.1 * on_the_line)) == []


def test_the_likelihood_is_the_marginal_one_and_either_guess_is_announced():
    models = {"tight": abilities("gathered"), "vague": abilities("wide", 30)}
    tight, vague = wb.compare(models, sample=False, profile=False).results.models
    covariance = 1 + tight.mle.parameters["s"].estimate ** 2 * np.eye(ITEMS)
    assert tight.mle.loglik == approx(stats.multivariate_normal.logpdf(WIDE, WIDE.mean(axis=0), covariance).sum())
    assert all(words in tight.notes[0] for words in ("latent", "a guess", '{"theta": "parameter"}'))
    assert all(words in vague.notes[0] for words in ("parameters", "a guess", '{"theta": "latent"}'))


def test_the_items_of_a_rasch_model_stay_parameters():
    right = rng.random((18, 12)) < 0.5

    def build():
        pm.Bernoulli("y", logit_p=pm.Normal("theta", shape=(18, 1)) - pm.Normal("b", shape=12), observed=right)

    assert latents_of(model_of(build)) == ["theta"]


@pytest.mark.parametrize(
    "mean",
    [
        lambda: pm.Normal("b", shape=12) @ rng.normal(size=(12, len(LONG))),
        lambda: pm.Normal("b", shape=9)[PERSON % 9],
        lambda: (b := pm.Normal("b", shape=PEOPLE))[PERSON] - b[(PERSON + ITEM + 1) % PEOPLE],
    ],
    ids=["slopes", "nine groups", "paired contests"],
)
def test_what_has_no_rows_of_its_own_or_too_few_values_is_a_parameter(mean):
    assert latents_of(model_of(lambda: long(mean(), pm.HalfNormal("s")))) == []


def test_an_unidentified_joint_fit_is_not_ranked_against_a_marginal_one():
    def grouped(name):
        return model_of(lambda: long(pm.Normal("a") + pm.HalfNormal("tau") * pm.Normal(name, shape=PEOPLE)[PERSON], 1))

    models = {"joint": grouped("u"), "pooled": model_of(lambda: long(pm.Normal("a"), 1)), "marginal": grouped("z")}
    results = wb.compare(models, roles={"u": "parameter"}, sample=False, profile=False).results
    assert results.models[0].mle.status == "unidentified"
    assert results.comparable == (("joint",), ("pooled", "marginal"))
    assert "maximises over u" in next(p.reason for p in results.not_compared if p.models == ("joint", "marginal"))


def test_a_redundant_coefficient_does_not_stop_a_ranking():
    def fixed():
        return pm.Normal("a") + pm.Normal("b", shape=ITEMS)[ITEM]

    models = {
        "pooled": model_of(lambda: long(fixed(), 1)),
        "mixed": model_of(lambda: long(fixed() + pm.Normal("u", 0, pm.HalfNormal("tau"), shape=PEOPLE)[PERSON], 1)),
    }
    assert wb.compare(models, sample=False, profile=False).results.comparable == (("pooled", "mixed"),)
