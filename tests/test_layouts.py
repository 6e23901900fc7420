"""Roles are those of the model, however its arrays are laid out."""

import runpy

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import model_of
from pytensor import sparse as symbolic_sparse
from pytest import approx
from scipy import sparse, stats

import workbench as wb
from workbench.common.threads import repeatable_numerics
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph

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
    with repeatable_numerics():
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


@pytest.mark.parametrize(("spread", "expected"), [(1, ["heights"]), (1.01, ["heights"]), (30, [])])
def test_many_heights_of_a_curve_go_by_their_priors_share(spread, expected):
    def build():
        heights = pm.Normal("heights", 0, spread, shape=PEOPLE)
        long(heights[PERSON] * pt.exp(-pm.Normal("k") * ITEM), pm.HalfNormal("s"))

    assert latents_of(model_of(build)) == expected


def ancova(has_slope=False, spread=1.0, name="a"):
    def build():
        trend = pm.Normal("b", 0, 10) * (ITEM - 1) if has_slope else 0
        long(pm.Normal(name, 0, spread, shape=PEOPLE)[PERSON] + trend, pm.HalfNormal("s", 5))

    return model_of(build)


def test_the_means_of_a_one_way_anova_are_parameters():
    assert latents_of(ancova()) == []


def test_effects_that_one_model_finds_vague_are_parameters_in_all():
    y = LONG / 4 + 2 * (ITEM - 1)
    bend = (ITEM == 1) - 1 / 3

    def with_terms(*columns):
        def build():
            mean = pm.Normal("a", shape=PEOPLE)[PERSON] + np.c_[*columns] @ pm.Normal("b", 0, 10, shape=len(columns))
            pm.Normal("y", mean, pm.HalfNormal("s", 5), observed=y)

        return model_of(build)

    def squares(*columns):
        return np.linalg.lstsq(np.c_[DUMMIES, *columns], y)[1][0]

    models = {"without": with_terms(bend), "with": with_terms(bend, ITEM - 1)}
    assert [latents_of(model) for model in models.values()] == [["a"], []]
    results = wb.compare(models, sample=False, profile=False).results
    assert [model.k for model in results.models] == [PEOPLE + 2, PEOPLE + 3]
    assert results.lr_tests[0].statistic == approx(len(y) * np.log(squares(bend) / squares(bend, ITEM - 1)))
    assert all(words in results.models[0].notes[0] for words in ("made once", '{"a": "latent"}'))


@pytest.mark.parametrize("name", ["a", "renamed"])
def test_effects_that_stand_alone_take_the_other_models_guess(name):
    results = wb.compare(
        {"without": ancova(name=name), "with": ancova(has_slope=True)}, sample=False, profile=False
    ).results
    without = results.models[0].mle
    covariance = 1 + without.parameters["s"].estimate ** 2 * np.eye(ITEMS)
    assert without.loglik == approx(stats.multivariate_normal.logpdf(WIDE, cov=covariance).sum())
    assert [test.df for test in results.lr_tests] == [1]


def test_effects_with_two_roles_are_neither_ranked_nor_tested_until_that_is_settled():
    models = {"tight": ancova(has_slope=True), "vague": ancova(has_slope=True, spread=30)}
    results = wb.compare(models, sample=False, profile=False).results
    assert (results.comparable, results.lr_tests) == ((("tight",), ("vague",)), ())
    assert 'ROLES = {"a": "latent"}' in results.not_compared[0].reason
    settled = wb.compare(models, roles={"a": "latent"}, sample=False, profile=False).results
    assert settled.comparable == (("tight", "vague"),)


STUDY_WITH_A_SHARED_GUESS = """
import numpy as np
import pymc as pm

rng = np.random.default_rng(1)
group, x = np.repeat(np.arange(12), 16), rng.normal(size=192)
y = rng.normal(size=12)[group] + 2 * x + rng.normal(0, 0.5, 192)


def with_slope(slope):
    with pm.Model() as model:
        mean = pm.Normal("a", shape=12)[pm.Data("group", group)] + pm.Normal("b") * pm.Data("w", slope)
        pm.Normal("y", mean, pm.HalfNormal("s", 2), observed=y, shape=mean.shape)
    return model


poor, rich = with_slope(np.cos(np.arange(192))), with_slope(x)
"""


def test_a_saved_run_predicts_with_the_guess_that_it_shared(tmp_path):
    (study := tmp_path / "study.py").write_text(STUDY_WITH_A_SHARED_GUESS)
    built = runpy.run_path(str(study))
    wb.compare({name: built[name] for name in ("poor", "rich")}, sample=False, profile=False).save(tmp_path / "run")
    predicted = wb.load(tmp_path / "run").predict({"group": [3], "w": [0.0]}, "poor", study=study)
    least_squares = np.linalg.lstsq(np.c_[np.eye(12)[built["group"]], np.cos(np.arange(192))], built["y"])[0]
    assert predicted["mean"][0] == approx(least_squares[3])


def test_effects_with_a_spread_of_one_are_tested_against_a_fitted_spread():
    generator = np.random.default_rng(0)
    group = np.repeat(np.arange(8), 5)
    y = generator.normal(size=8)[group] + generator.normal(0, 0.7, 40)

    def with_spread(spread):
        with pm.Model() as model:
            pm.Normal("y", spread() * pm.Normal("z", shape=8)[group], pm.HalfNormal("s"), observed=y)
        return model

    models = {"one": with_spread(lambda: 1.0), "free": with_spread(lambda: pm.HalfNormal("tau"))}
    results = wb.compare(models, sample=False, profile=False).results
    mle = results.model("one").mle
    covariance = np.equal.outer(group, group) + mle.parameters["s"].estimate ** 2 * np.eye(40)
    assert mle.loglik == approx(stats.multivariate_normal(cov=covariance).logpdf(y))
    assert [test.df for test in results.lr_tests] == [1]


def test_slopes_stay_parameters_beside_a_ridge():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(40, 3))
    y = x @ [3, -2, 1] + generator.normal(size=40)

    def with_spread(spread):
        with pm.Model() as model:
            pm.Normal("y", x @ (spread() * pm.Normal("b", shape=3)), pm.HalfNormal("s"), observed=y)
        return model

    models = {"plain": with_spread(lambda: 1.0), "ridge": with_spread(lambda: pm.HalfNormal("tau"))}
    mle = wb.compare(models, sample=False, profile=False).results.model("plain").mle
    assert [mle.parameters[f"b[{i}]"].estimate for i in range(3)] == approx(np.linalg.lstsq(x, y)[0])
