"""Ordered and categorical outcomes, and matched sets, on simulated data."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import estimates, said
from pytest import approx
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import workbench as wb

rng = np.random.default_rng(15)
ROWS = pd.DataFrame({"x": rng.normal(size=240), "arm": rng.integers(2, size=240), "g": np.arange(240) // 6})
_latent = 0.8 * ROWS.x + ROWS.arm + rng.normal(size=40)[ROWS.g] + rng.logistic(size=240)
ROWS["y"] = np.searchsorted([-1, 0.5, 2], _latent)
ROWS["grade"] = np.array(["none", "mild", "moderate", "severe"])[ROWS.y]
ROWS["case"] = ROWS.y // 2
X = ROWS[["x", "arm"]].to_numpy()
ORDERED = 'ordered(grade, levels = c("none", "mild", "moderate", "severe"))'


def fitted(formula, table=ROWS, **options):
    return wb.regress(table, formula, **{"sample": False, "profile": False} | options)


@pytest.mark.parametrize(("link", "law"), [("logit", "logit"), ("probit", "probit"), ("cloglog", stats.gumbel_l)])
def test_cumulative_links(link, law):
    run = fitted(f"{ORDERED} ~ x + arm", link=link)
    peer = OrderedModel(ROWS.y, X, distr=law).fit(method="newton", disp=False)
    assert run.mle.loglik == approx(peer.llf)
    assert estimates(run.mle, "se")[:2] == approx(peer.bse[:2], rel=1e-3)
    assert list(run.mle.parameters)[2] == "threshold[none|mild]"
    chances = run.predict(ROWS[:4])[[f"mean[{level}]" for level in ("none", "mild", "moderate", "severe")]]
    assert chances.to_numpy() == approx(peer.predict(X[:4]), abs=1e-5)


def test_each_level_has_an_effect_and_a_posterior():
    run = fitted("y ~ x + arm", family="cumulative", effect="arm", sample=True)
    b, c, *thresholds = estimates(run.mle)
    top = [expit(b * ROWS.x + c * arm - thresholds[-1]).mean() for arm in (0, 1)]
    assert run.mle.derived["difference[arm=1 vs 0, y=3]"].estimate == approx(top[1] - top[0])
    assert run.posterior.parameters["arm"].mean == approx(c, abs=0.05)
    assert run.validate(ROWS).scores.log_score == approx(run.mle.loglik / 240)
    assert "Chance of 3" in run.html


def test_the_prior_of_ordered_thresholds_sums_to_one():
    run = fitted("y ~ 1", ROWS[:12], family="cumulative", sample=True)
    counts = np.bincount(ROWS.y[:12])
    draws = np.random.default_rng(0).normal([-1.1, 0, 1.1], 2.5, (2_000_000, 3))
    shares = np.diff(expit(draws[(np.diff(draws) > 0).all(axis=1)]), prepend=0, append=1)
    assert run.posterior.log_evidence == approx(np.log(np.exp(np.log(shares) @ counts).mean()), abs=0.04)


def test_the_check_of_proportional_odds():
    (model,) = fitted("y ~ x + arm", family="cumulative").results.models

    def loglik(v):
        below = expit(v[2:5] - X @ (v[:2, None] + np.c_[[0, 0], v[5:].reshape(2, 2)]))
        return np.log(np.diff(below, prepend=0, append=1)[np.arange(240), ROWS.y]).sum()

    at = np.pad(estimates(model.mle), (0, 4))
    score = approx_fprime(at, loglik, centered=True)
    expected = stats.chi2.sf(score @ np.linalg.solve(-approx_hess(at, loglik), score), 4)
    assert model.checks.proportional_odds == approx(expected, rel=1e-3)
    spread = np.searchsorted([-1, 0, 1], np.random.default_rng(0).logistic(size=240) * np.where(ROWS.arm, 4, 0.7))
    assert "not proportional: the effect of arm" in said(
        fitted("y ~ x + arm", ROWS.assign(y=spread), family="cumulative")
    )


def test_a_cumulative_model_with_random_intercepts():
    mle = fitted("y ~ x + (1 | g)", family="cumulative").mle
    z = np.linspace(-7, 7, 141)
    b, *thresholds, sd = estimates(mle)
    below = expit(thresholds - (b * X[:, 0] + sd * z[:, None])[..., None])
    logs = np.log(np.diff(below, prepend=0, append=1)[:, np.arange(240), ROWS.y]).reshape(141, 40, 6).sum(axis=2)
    assert mle.loglik == approx(np.log(softmax(-(z**2) / 2) @ np.exp(logs)).sum(), abs=1e-4)


def test_arms_that_share_one_level_are_separated():
    table = ROWS.assign(y=np.where(ROWS.arm, np.maximum(ROWS.y, 2), np.minimum(ROWS.y, 2)))
    mle = fitted("y ~ arm", table, family="cumulative").mle
    counts = pd.crosstab(table.arm, table.y).to_numpy()
    assert (mle.status, mle.parameters["arm"].estimate) == ("separated", np.inf)
    assert mle.loglik == approx(-(stats.entropy(counts, axis=1) @ counts.sum(axis=1)))


def test_categorical_labels():
    run = fitted("grade ~ x + arm")
    peer = MNLogit(ROWS.grade, np.c_[np.ones(240), X]).fit(disp=False)
    assert list(run.mle.parameters)[:2] == ["moderate_Intercept", "moderate_x"]
    assert estimates(run.mle, "se") == approx(np.ravel(peer.bse.T))
    assert run.results.models[0].regression.predictors["x"].df == 3
    assert run.predict(ROWS[:3])["mean[none]"].to_numpy() == approx(peer.predict()[:3, 2])
    with pytest.raises(wb.InputError, match=r"ordered\(grade, levels"):
        fitted("grade ~ x", family="cumulative")


def test_matched_sets_with_several_cases():
    run = fitted("case ~ x + arm + strata(g)")

    def loglik(b):
        pairs = zip((X @ b).reshape(40, 6), ROWS.case.to_numpy().reshape(40, 6), strict=True)
        return sum(eta @ y - logsumexp([sum(chosen) for chosen in combinations(eta, y.sum())]) for eta, y in pairs)

    b = estimates(run.mle)
    assert (run.mle.loglik, *approx_fprime(b, loglik, centered=True)) == approx((loglik(b), 0, 0), abs=1e-6)
    assert estimates(run.mle, "se") == approx(np.sqrt(np.linalg.inv(-approx_hess(b, loglik)).diagonal()), rel=1e-5)
    assert fitted("case ~ x + g + strata(g)").mle.parameters["g"].estimate is None


def test_pairs_with_a_coefficient_each_square_the_odds_ratio():
    exposed = np.repeat([[1, 0], [0, 1], [1, 1]], [15, 3, 4], axis=0).ravel()
    table = pd.DataFrame({"pair": np.arange(44) // 2, "case": [1, 0] * 22, "exposed": exposed})
    wrong, right = (fitted(f"case ~ exposed + {how}(pair)", table) for how in ("factor", "strata"))
    assert [run.results.models[0].regression.ratios["exposed"].estimate for run in (wrong, right)] == approx([25, 5])
    assert "“case ~ exposed + strata(pair)”" in said(wrong)
    assert fitted("case ~ exposed + strata(pair)", table[:30]).mle.status == "separated"


def test_a_lone_coefficient_does_not_cost_a_large_table_its_quadrature():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"arm": rng.integers(2, size=3000), "judge": np.arange(3000) % 100})
    latent = table.arm + rng.normal(size=100)[table.judge] + rng.logistic(size=3000)
    table["grade"] = np.digitize(latent, [-1.5, -0.5, 0, 0.5, 1.5])
    run = wb.regress(table, "grade ~ arm + (1 | judge)", family="cumulative", sample=False, profile=False)
    assert run.mle.criterion == "adaptive quadrature"
