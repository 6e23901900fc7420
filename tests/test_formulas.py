"""Formulas against statsmodels, and against R where its call stands beside the numbers."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import estimates
from pytest import approx
from scipy import stats
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel

import workbench as wb
from workbench.formula.design.matrix import design_matrix
from workbench.formula.language.terms import read_formula
from workbench.formula.language.variables import Variables

rng = np.random.default_rng(11)
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=240),
        "z": rng.uniform(1, 5, 240),
        "f": np.tile(list("abc"), 80),
        "g": np.repeat(["u", "v"], 120),
    }
)
ETA = 0.5 * TABLE.x + 0.4 * (TABLE.f == "b")
TABLE = TABLE.assign(
    real=ETA + rng.normal(size=240),
    event=(rng.random(240) < expit(ETA)).astype(int),
    count=rng.negative_binomial(2, 2 / (2 + 3 * np.exp(ETA))) * (rng.random(240) < 0.75),
    amount=rng.gamma(4, np.exp(ETA)),
    share=rng.beta(8 * expit(ETA), 8 * expit(-ETA)),
    times=rng.integers(0, 4, 240),
)


def fitted(*formulas, table=TABLE, **options):
    return wb.regress(table, *formulas, **{"sample": False, "profile": False} | options)


def design(formula, table=TABLE):
    return design_matrix(read_formula(formula, list(table)).terms, Variables(table, {}, str, learning=True))


@pytest.mark.parametrize(
    ("right", "labels"),
    [
        ("x*g", "Intercept x g[T.v] x:g[T.v]"),
        ("(x + z + g)^2 - z:g", "Intercept x z g[T.v] x:z x:g[T.v]"),
        ("f - 1", "f[a] f[b] f[c]"),
        ("0 + x + g + f", "x g[u] g[v] f[T.b] f[T.c]"),
        ("g/x", "Intercept g[T.v] g[u]:x g[v]:x"),
        ("f*g", "Intercept f[T.b] f[T.c] g[T.v] f[T.b]:g[T.v] f[T.c]:g[T.v]"),
        ('relevel(f, "c") + I(x > 0)', 'Intercept relevel(f,"c")[T.a] relevel(f,"c")[T.b] I(x>0)[T.True]'),
        (". - event - count - amount - share - times - f", "Intercept x z g[T.v]"),
    ],
)
def test_terms_expand_as_in_r(right, labels):
    assert [label.replace(" ", "") for label in design(f"real ~ {right}").labels] == labels.split()


@pytest.mark.parametrize("right", ["f:g", "x:f + f:g", "x:z + x:f", "f*g*x - f"])
def test_any_set_of_terms_has_full_rank_and_statsmodels_span(right):
    ours, theirs = design(f"real ~ {right}").whole, smf.ols(f"real ~ {right}", TABLE).exog
    assert (
        ours.shape[1]
        == np.linalg.matrix_rank(ours)
        == np.linalg.matrix_rank(np.hstack([ours, theirs]))
        == np.linalg.matrix_rank(theirs)
    )


@pytest.mark.parametrize(
    ("term", "third_row"),
    [  # R: x <- c(1, 2, 4, 7, 11, 16, 22); library(splines); poly(x, 2)[3, ], and so on
        ("poly(x, 2)", [-0.2620712092, -0.0498278166]),
        ("bs(x, df=4)", [0.7066326531, 0.1581632653, 0.0102040816, 0.0000000000]),
        ("ns(x, df=3)", [-0.1345948553, 0.4678279951, -0.2903759969]),
        ("scale(x)", [-0.6419407388]),
        ("I(-x^2 + 2^3^0)", [-14]),
    ],
)
def test_transforms_have_rs_values(term, third_row):
    table = pd.DataFrame({"y": 0, "x": [1, 2, 4, 7, 11, 16, 22]})
    assert design(f"y ~ 0 + {term}", table).whole[2] == approx(third_row, abs=1e-9)


def glm(family):
    return lambda formula: smf.glm(formula, TABLE, family=family, offset=np.log(TABLE.z) / 4).fit(tol=1e-13)


def counts(model):
    return lambda formula: model.from_formula(formula, TABLE, offset=np.log(TABLE.z) / 4).fit(
        method="bfgs", gtol=1e-9, maxiter=2000, disp=False
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("outcome", "family", "link", "peer"),
    [
        ("real", "gaussian", "identity", glm(sm.families.Gaussian())),
        ("amount", "gaussian", "log", glm(sm.families.Gaussian(sm.families.links.Log()))),
        ("event", "bernoulli", "logit", glm(sm.families.Binomial())),
        ("event", "binomial", "probit", glm(sm.families.Binomial(sm.families.links.Probit()))),
        ("event", "bernoulli", "cloglog", glm(sm.families.Binomial(sm.families.links.CLogLog()))),
        ("count", "poisson", "log", glm(sm.families.Poisson())),
        ("count", "negativebinomial", "log", counts(sm.NegativeBinomial)),
        ("count", "zero_inflated_poisson", "log", counts(sm.ZeroInflatedPoisson)),
        ("count", "zero_inflated_negativebinomial", "log", counts(sm.ZeroInflatedNegativeBinomialP)),
        ("amount", "gamma", "log", glm(sm.families.Gamma(sm.families.links.Log()))),
    ],
)
def test_each_family_agrees_with_statsmodels(outcome, family, link, peer):
    mle = fitted(f"{outcome} ~ x + f + offset(log(z) / 4)", family=family, link=link).mle
    expected, names = peer(f"{outcome} ~ x + f").params, ["Intercept", "x", "f[T.b]", "f[T.c]"]
    assert mle.status == "ok"
    assert [mle.parameters[name].estimate for name in names] == approx(expected[names].to_numpy(), abs=2e-6)


def test_beta_agrees_with_statsmodels():
    expected = BetaModel.from_formula("share ~ x", TABLE).fit(gtol=1e-10, disp=False)
    mle = fitted("share ~ x", family="beta").mle
    assert mle.loglik == approx(expected.llf)
    assert mle.parameters["kappa"].estimate == approx(np.exp(expected.params.iloc[-1]), rel=1e-5)


def test_weights_and_grouped_outcomes_are_their_rows_repeated():
    formula, repeated = "event ~ poly(x, 2) + bs(z, df=4) + f", TABLE.loc[TABLE.index.repeat(TABLE.times)]
    weighted, plain = (
        fitted(formula, weights="times").results.models[0],
        fitted(formula, table=repeated).results.models[0],
    )
    assert (weighted.n, weighted.mle.bic, weighted.checks.auc) == approx((plain.n, plain.mle.bic, plain.checks.auc))
    for key in ("estimate", "se", "se_robust"):
        assert estimates(weighted.mle, key) == approx(estimates(plain.mle, key))
    grouped = TABLE.groupby("f").event.agg(["sum", "size"]).reset_index()
    by_group, by_row = fitted("cbind(sum, size - sum) ~ f", table=grouped), fitted("event ~ f")
    assert by_group.results.models[0].n == 240
    assert estimates(by_group.mle, "se") == approx(estimates(by_row.mle, "se"))


def test_the_weighted_pymc_model_is_the_model_of_the_repeated_rows():
    model = fitted("count ~ 1", family="poisson", weights="times").pymc_model()
    likelihood = model.compile_logp([*model.observed_RVs, *model.potentials], mode="FAST_COMPILE")
    assert isinstance(model, pm.Model)
    assert likelihood({"beta": [0.7]}) == approx(TABLE.times @ stats.poisson.logpmf(TABLE["count"], np.exp(0.7)))


def test_a_factor_of_many_levels_has_the_group_means():
    table = pd.DataFrame({"y": rng.normal(size=900), "site": np.tile([f"s{i:02}" for i in range(90)], 10)})
    assert estimates(fitted("y ~ site - 1", table=table).mle)[:-1] == approx(table.groupby("site").y.mean().to_numpy())


def test_all_models_use_the_rows_that_are_complete_for_any():
    results = fitted("real ~ x", "real ~ x + z", table=TABLE.assign(z=TABLE.z.mask(TABLE.index < 9), f=None)).results
    assert (results.data.rows_used, [model.n for model in results.models], len(results.lr_tests)) == (
        231,
        [231, 231],
        1,
    )
    assert "9 rows (1, 2, 3, 4, 5 and 6, …) with no value in z (9)" in results.data.notes[0]


def test_terms_are_tested_as_an_anova_of_type_two_does():
    terms = fitted("event ~ x * f + z").results.models[0].regression.terms
    loglik = {
        right: smf.logit(f"event ~ {right}", TABLE).fit(disp=False).llf
        for right in ("x*f + z", "x + f + z", "f + z", "x + z", "x*f")
    }
    pairs = {
        "x": ("x + f + z", "f + z"),
        "f": ("x + f + z", "x + z"),
        "z": ("x*f + z", "x*f"),
        "x:f": ("x*f + z", "x + f + z"),
    }
    assert {t.term: t.statistic for t in terms} == approx(
        {term: 2 * (loglik[a] - loglik[b]) for term, (a, b) in pairs.items()}
    )
    assert [t.df for t in terms] == [1, 2, 1, 2]


def test_a_two_by_two_table_has_the_textbook_risk_difference_and_ratios():
    table = pd.DataFrame({"blue": ["yes", "yes", "no", "no"], "died": ["Yes", "No"] * 2, "n": [28, 45, 22, 52]})
    regression = fitted("died ~ blue", table=table, weights="n").results.models[0].regression
    (risk,), blue, other, sides = regression.risks, 28 / 73, 22 / 74, stats.norm.ppf([0.025, 0.975])
    assert (regression.event, regression.references) == ("died = Yes", {"blue": "no"})
    assert regression.ratios["blue[T.yes]"].estimate == approx(28 * 52 / (45 * 22))
    assert risk.difference.interval == approx(
        blue - other + sides * np.sqrt(blue * (1 - blue) / 73 + other * (1 - other) / 74)
    )
    assert risk.ratio.interval == approx(blue / other * np.exp(sides * np.sqrt(1 / 28 - 1 / 73 + 1 / 22 - 1 / 74)))


def test_a_chosen_prior_moves_the_posterior_and_not_the_mle():
    priors = {"x": "Laplace(-1, 0.001)", "f": "normal(0, sigma=0.01)"}
    run = fitted("real ~ x + f", priors=priors, sample=True)
    assert estimates(run.mle).sum() == approx(estimates(fitted("real ~ x + f").mle).sum())
    assert run.posterior.parameters["x"].mean == approx(-1, abs=0.01)
    assert run.posterior.parameters["f[T.c]"].sd == approx(0.01, rel=0.1)


def test_any_column_name_works(command, tmp_path):
    names = ["Sepal.Length", "lambda", "sigma", "größe (kg)", "a/b::c__", "Intercept"]
    table = pd.DataFrame(rng.normal(size=(30, 7)), columns=[*names, "beta"])
    table.to_csv(tmp_path / "odd.csv", index=False)
    results = json.loads(command("fit", "odd.csv", "beta ~ .", "--json").stdout)
    found = [entry["estimate"] for entry in results["models"][0]["mle"]["parameters"].values()]
    assert found[:-1] == approx(sm.OLS(table["beta"], sm.add_constant(table[names])).fit().params.to_numpy())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("real ~ amont", {}, "Did you mean amount"),
        ("real ~ __import__('os')", {}, "no function __import__"),
        ("real ~ x.__class__", {}, "no column called x.__class__"),
        ("real ~ I(x[0])", {}, "cannot be read at “\\[0\\]"),
        ("real ~ body weight", {}, "backticks"),
        ("real", {}, "needs one ~"),
        ("real ~ x^2", {}, r"write I\(x\^2\)"),
        ("real ~ log(times)", {}, "not a finite number in row .* times is 0"),
        ("real ~ log(f)", {}, "needs numbers"),
        ("real ~ poly(x, 1e9)", {}, "whole number from 1 to 50"),
        ("real ~ " + "(" * 99 + "x" + ")" * 99, {}, "nested more than"),
        ("real ~ " + "*".join(f"I(x + {i})" for i in range(30)), {}, "more than 1,000 terms"),
        ("real ~ factor(x):factor(z)", {}, "over 1,500 columns"),
        ("g ~ x", {}, r'I\(g == "v"\)'),
        ("I(event + 1) ~ x", {}, "1 or 2, and either could be the event"),
        ('I(g == "w") ~ x', {}, "no row has w"),
        ("count ~ x + offset(log(z))", {}, "has an offset.*--family poisson"),
        ("event ~ x + offset(log(z))", {}, "has an offset.*--family poisson"),
        ("amount ~ x", {"family": "poisson"}, "whole numbers.* in row 1"),
        ("real ~ x", {"family": "gamma"}, "above 0"),
        ("real ~ x", {"family": "poison"}, "Did you mean poisson"),
        ("count ~ x", {"family": "poisson", "link": "probit"}, "no probit link"),
        ("cbind(times, 2 - times) ~ x", {}, "negative"),
        ("real ~ x", {"weights": "z"}, "frequencies"),
        ("real ~ x", {"priors": {"z": "Normal(0, 1)"}}, "in no model"),
        ("real ~ x", {"priors": {"x": "Normal(0, -1)"}}, "sigma must be above 0"),
        ("real ~ x", {"priors": {"sigma": "Normal(0, 1)"}}, "HalfNormal"),
    ],
)
def test_a_slip_is_named_with_its_fix(formula, options, message):
    with pytest.raises(wb.InputError, match=message):
        fitted(formula, **options)


def test_an_id_column_under_a_dot_is_refused():
    with pytest.raises(wb.InputError, match=r"as an ID does.*y ~ \. - patient"):
        fitted("real ~ .", table=TABLE.assign(patient=[f"P{i}" for i in range(240)]))
