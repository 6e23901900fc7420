"""Each status, its figures and its message; then the findings on misfit and on why MLE and posterior differ."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import verdict_oracle
import verdict_oracle_of_ranks
from helpers import (
    COUNTS,
    estimates,
    first_quick,
    highest,
    logit,
    mle_of,
    model_of,
    negative_binomial,
    normal,
    poisson,
    profile_end,
    said,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import workbench as wb

INF = float("inf")
Y = np.array([4.1, 5.6, 6.3, 3.9, 5.2, 7.4, 4.8, 4.9])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_the_verdict_on_an_awkward_table_is_the_true_one(seed):
    assert verdict_oracle.faults(seed)[1] == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", [439, 896, 1756], ids=["two branches", "a Poisson branch", "separated far out"])
def test_the_verdict_on_a_hard_table_is_the_true_one(seed):
    assert verdict_oracle.faults(seed)[1] == []


@pytest.mark.parametrize("seed", first_quick([1, 3, 7, 8, 11, 13, 18, 21, 28, 38], 4))
def test_the_oracle_of_times_levels_and_sets_agrees(seed):
    assert verdict_oracle_of_ranks.faults(seed)[1] == []


def test_the_separation_study(command):
    models = json.loads(command("run", "separation", "--json").stdout)["models"]
    assert [model["mle"]["status"] for model in models] == ["ok", "separated", "separated"]
    assert [(model["mle"]["message"] or "").split(" ")[0] for model in models] == ["", "Quasi-complete", "Complete"]
    assert [model["mle"]["loglik"] for model in models[1:]] == approx([2 * np.log(0.5), 0])
    assert [model["posterior"]["status"] for model in models] == ["ok"] * 3


def test_firths_estimate_of_a_two_by_two_table_adds_a_half_to_each_cell():
    group, y = np.repeat([0, 0, 1], [7, 3, 6]), np.repeat([0, 1, 1], [7, 3, 6])
    mle = mle_of(lambda: logit(pm.Normal("base") + pm.Normal("slope") * group, y))
    assert (mle.status, mle.parameters["slope"].estimate) == ("separated", INF)
    assert mle.parameters["base"].se == approx(np.sqrt(1 / 7 + 1 / 3))
    assert [mle.firth[name].estimate for name in ("base", "slope")] == approx(
        [np.log(3.5 / 7.5), np.log(6.5 / 0.5 * 7.5 / 3.5)]
    )


def test_a_thin_overlap_is_not_separation():
    mle = mle_of(
        lambda: logit(pm.Normal("a") + pm.Normal("b") * np.array([1, 2, 3, 4.0001, 4, 5, 6, 7]), np.arange(8) > 3)
    )
    assert mle.status == "ok"
    assert 5 < mle.parameters["b"].estimate < INF


def test_separation_in_a_graph_with_no_design_matrix():
    def build():
        cuts = pm.Normal("cut", [-1, 1], 2, transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("y", pm.Normal("slope") * np.arange(9.0), cuts, observed=np.arange(9) // 3, compute_p=False)

    mle = mle_of(build, profile=False)
    assert (mle.status, list(estimates(mle))) == ("separated", [INF] * 3)


def test_parameters_seen_only_together_or_never_are_named_and_their_product_is_estimated():
    def build():
        pm.Normal("spare")
        normal(pm.Deterministic("product", pm.Normal("a") * pm.Normal("b")), Y)

    run = wb.fit(model_of(build), sample=False)
    assert (run.mle.status, run["model"].k) == ("unidentified", 2)
    assert list(estimates(run.mle)) == [None, None, None, approx(Y.std())]
    assert (run.mle.derived["product"].estimate, run.mle.derived["product"].se) == approx(
        (Y.mean(), Y.std() / np.sqrt(8))
    )
    assert "a and b only in combination" in run.mle.message
    assert "nothing of spare" in run.mle.message


def test_a_negative_binomial_that_wants_to_be_poisson():
    def profile(alpha):
        return highest(lambda mu: stats.nbinom.logpmf(COUNTS, alpha, alpha / (alpha + mu)).sum(), 0.01, 5)

    mle, top = mle_of(lambda: negative_binomial(pm.Normal("b"), COUNTS)), stats.poisson.logpmf(COUNTS, 0.5).sum()
    alpha = mle.parameters["alpha"]
    assert (mle.status, alpha.estimate, alpha.se, alpha.wald) == ("boundary", INF, None, None)
    assert mle.loglik == approx(top, rel=1e-11)
    assert alpha.profile == approx((profile_end(profile, top, 100, 0.01), INF))


def test_two_edges_at_once():
    mle = mle_of(
        lambda: pm.ZeroInflatedNegativeBinomial(
            "y", psi=pm.Beta("psi", 1, 1), mu=pm.HalfNormal("mu"), alpha=pm.HalfNormal("alpha"), observed=COUNTS
        )
    )
    assert list(estimates(mle)) == [1, approx(0.5), INF]


def test_a_student_t_that_wants_to_be_normal():
    y = np.linspace(0, 1, 40)
    mle = mle_of(
        lambda: pm.StudentT(
            "y", nu=pm.Gamma("nu", 2, 0.1), mu=pm.Normal("mu"), sigma=pm.HalfNormal("sigma"), observed=y
        )
    )
    assert list(estimates(mle)) == [INF, approx(0.5), approx(y.std())]
    assert mle.loglik == approx(stats.norm.logpdf(y, 0.5, y.std()).sum(), rel=1e-11)


def test_a_share_of_zero_has_the_binomial_bound():
    mle = mle_of(lambda: pm.Multinomial("y", 20, pm.Dirichlet("p", np.ones(3)), observed=[12, 8, 0]))
    assert (mle.status, mle.parameters["p[2]"].estimate) == ("boundary", 0)
    assert mle.parameters["p[2]"].profile == approx((0, 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 40)), rel=1e-5)


@pytest.mark.parametrize(
    ("build", "estimate", "blames_the_prior"),
    [
        (lambda: pm.Normal("y", pm.Uniform("p", 0, 3), 1, observed=Y), 3, True),
        (lambda: pm.Binomial("y", 10, pm.Uniform("p", 0, 1), observed=10), 1, False),
    ],
)
def test_a_bound_is_the_priors_only_if_the_likelihood_rises_beyond_it(build, estimate, blames_the_prior):
    mle = mle_of(build)
    assert (mle.status, mle.parameters["p"].estimate, "prior" in mle.message) == (
        "boundary",
        estimate,
        blames_the_prior,
    )


def test_a_symmetric_start_is_left():
    y = np.concatenate([Y, Y + 30])
    mle = mle_of(
        lambda: pm.NormalMixture(
            "y", pm.Dirichlet("w", [1, 1]), pm.Normal("mu", 20, 20, shape=2), pm.HalfNormal("sigma", 9), observed=y
        ),
        profile=False,
    )
    assert sorted(estimates(mle)) == approx([0.5, 0.5, Y.std(), Y.mean(), Y.mean() + 30])


def test_the_highest_of_several_maxima_is_reported_with_the_others():
    y = np.array([-5, -4.9, 0.1, 6, 6.1, 6.05])
    mle = mle_of(lambda: pm.Cauchy("y", pm.Normal("m", 0, 10), 0.1, observed=y))
    assert mle.loglik == approx(highest(lambda m: stats.cauchy.logpdf(y, m, 0.1).sum(), 5, 7))
    assert "disagreed" in mle.message


@pytest.mark.parametrize(
    ("build", "status", "words"),
    [
        (lambda: normal(pm.Normal("a") + pm.Normal("b") * Y, 1 + 2 * Y), "failed", "unbounded.*sigma"),
        (lambda: pm.Gamma("y", pm.HalfNormal("a"), 1, observed=[1, 2, -1]), "failed", "cannot produce row 3"),
        (lambda: pm.Laplace("y", pm.Normal("m"), 1, observed=Y[:7]), "unsupported", "kink or a jump in m"),
        (lambda: normal(pm.Normal("a") * (abs(np.arange(8) - pm.Uniform("t", 0, 8)) < 2), Y), "unsupported", "in t "),
    ],
)
def test_what_cannot_be_certified_has_no_figures(build, status, words):
    mle = mle_of(build)
    assert (mle.status, mle.loglik, mle.aic, mle.parameters) == (status, None, None, {})
    assert pd.Series(mle.message).str.contains(words).all()


def test_a_discrete_parameter_still_has_its_posterior():
    weights = stats.poisson.pmf(COUNTS[:, None], np.arange(1, 5) / 4).prod(axis=0)
    posterior = wb.fit(
        model_of(lambda: pm.Poisson("y", pm.DiscreteUniform("quarters", 1, 4) / 4, observed=COUNTS))
    ).posterior
    assert posterior.parameters["quarters"].mean == approx(np.average(np.arange(1, 5), weights=weights), abs=0.12)


@pytest.mark.filterwarnings("ignore")
def test_missing_outcomes_are_not_parameters():
    run = wb.fit(model_of(lambda: normal(pm.Normal("mu"), np.insert(Y, [1, 4], np.nan))))
    assert (run["model"].n, run["model"].k, list(run.posterior.parameters)) == (8, 2, ["mu", "sigma"])
    assert estimates(run.mle) == approx([Y.mean(), Y.std()])


def test_a_potential_counts_as_its_role_says_and_is_never_guessed():
    model = model_of(
        lambda: (
            pm.Normal("y", mu := pm.Normal("mu"), 1, observed=[4, 5, 6]),
            pm.Potential("extra", -pt.sqr(mu - 1) / 2),
        )
    )
    for role, estimate in (("likelihood", 4), ("prior", 5)):
        assert wb.fit(model, roles={"extra": role}, sample=False).mle.parameters["mu"].estimate == approx(estimate)
    with pytest.raises(wb.InputError, match=r"Potential extra.*ROLES"):
        wb.fit(model)


def test_small_gaussian_samples_get_t_and_f():
    table = pd.DataFrame({"y": Y, "x": np.arange(8.0), "z": np.arange(8) % 3})
    small, large = (smf.ols(formula, table).fit() for formula in ("y ~ 1", "y ~ x + z"))
    results = wb.regress(table, "y ~ 1", "y ~ x + z", sample=False).results
    assert [p.exact for p in results.models[1].mle.parameters.values()][:3] == approx(large.conf_int().to_numpy())
    assert results.lr_tests[0].p_exact == approx(large.compare_f_test(small)[1])
    assert [term.p_exact for term in results.models[1].regression.terms] == approx(large.pvalues[1:].to_numpy())


def test_a_nonlinear_or_heteroscedastic_gaussian_gets_no_t_interval():
    curved = mle_of(lambda: normal(pt.exp(pm.Normal("a")), Y), profile=False)
    fanning = mle_of(
        lambda: pm.Normal("y", pm.Normal("a"), pt.exp(pm.Normal("b") * np.arange(8) / 8), observed=Y), profile=False
    )
    assert curved.parameters["a"].exact is None
    assert fanning.parameters["a"].exact is None


def test_overdispersion_is_found_with_the_sandwich_and_the_family_to_try():
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {"x": rng.normal(size=150), "y": rng.negative_binomial(1, 0.15, 150), "calm": rng.poisson(5, 150)}
    )
    expected, run = (
        smf.glm("y ~ x", table, family=sm.families.Poisson()).fit(cov_type="HC0"),
        wb.regress(table, "y ~ x", family="poisson", sample=False),
    )
    assert estimates(run.mle, "se_robust") == approx(expected.bse.to_numpy())
    assert run.results.models[0].checks.dispersion == approx(expected.pearson_chi2 / 148)
    assert "--family negativebinomial" in said(run)
    assert "excess zeros" in said(run)
    assert wb.regress(table, "calm ~ x", family="poisson", sample=False).results.finding_texts("caution") == []


def test_a_lopsided_likelihood_and_too_few_events_are_said():
    table = pd.DataFrame({"x": [1, 2, 3, 4.5, 4, 5, 6, 7], "y": np.arange(8) // 4})
    text = said(wb.regress(table, "y ~ x", sample=False))
    assert "far from quadratic" in text
    assert "4 events for 1 parameter" in text


def test_the_gap_between_mle_and_posterior_is_split_into_pull_and_skew():
    run = wb.fit(model_of(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS)))
    rate, se = run.posterior.parameters["rate"], np.sqrt(0.05)
    assert rate.prior_pull == approx((6 / 11 - 0.5) / se)
    assert rate.skew == approx(1 / 11 / se, abs=0.1)
    assert "mainly through the posterior's skew" in said(run)


@pytest.mark.parametrize(
    ("width", "words"), [(0.3, "The prior and the data conflict over mu"), (50, "The MLE and the posterior agree")]
)
def test_a_conflict_is_told_from_agreement(width, words):
    assert words in said(wb.fit(model_of(lambda: pm.Normal("y", pm.Normal("mu", 0, width), 1, observed=Y))))


def test_bayes_factors_move_with_the_priors_width_as_the_closed_form_does():
    y = Y - 4.4

    def log_factor(width):
        return stats.multivariate_normal.logpdf(y, cov=np.eye(8) + width**2) - stats.norm.logpdf(y).sum()

    run = wb.compare(
        {
            "zero": model_of(lambda: pm.Normal("y", 0, 1, observed=y)),
            "free": model_of(lambda: pm.Normal("y", pm.Normal("mu", 0, 30), 1, observed=y)),
        }
    )
    (factor,) = run.results.bayes_factors
    assert (factor.priors_narrower, factor.log_value, factor.priors_wider) == approx(
        [log_factor(w) for w in (15, 30, 60)], abs=0.02
    )
    assert "the Bayes factor favours “zero”" in said(run)  # Lindley's paradox


def test_under_default_priors_no_finding_rests_on_a_bayes_factor():
    run = wb.regress(pd.DataFrame({"y": Y, "x": [0, 1, 2, 2, 0, 2, 1, 1]}), "y ~ 1", "y ~ x")
    assert len(run.results.bayes_factors) == 1
    assert "Bayes factor" not in said(run)


def test_an_improper_prior_has_no_evidence():
    posterior = wb.fit(model_of(lambda: poisson(pm.Flat("b"), COUNTS))).posterior
    assert (posterior.status, posterior.log_evidence) == ("ok", None)
    assert "improper" in posterior.evidence.withheld


def test_a_row_with_a_high_pareto_k_is_refitted():
    y = np.append(Y, 25.0)
    precision = 1 / 100 + 8
    exact = stats.norm.logpdf(y, (y.sum() - y) / precision, np.sqrt(1 + 1 / precision)).sum()
    posterior = wb.fit(model_of(lambda: pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=y))).posterior
    assert (posterior.loo.refitted_rows >= 1, posterior.loo.unsound_rows) == (True, 0)
    assert posterior.elpd_loo == approx(exact, abs=0.4)


def test_rows_that_the_fit_reproduces_give_no_sandwich():
    table = pd.DataFrame({"died": [60, 30, 35, 12], "lived": [140, 170, 165, 20], "arm": list("abbc")})
    robust = wb.regress(table, "cbind(died, lived) ~ relevel(arm, 'b')", sample=False).mle.parameters.values()
    assert [estimate.se_robust for estimate in robust] == [approx(np.sqrt(2 * 2.5**2) / (65 * 335 / 400)), None, None]
