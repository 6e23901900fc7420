"""Predictions and scores of a saved fit that is a limit."""

import numpy as np
import pymc as pm
import pytest
from helpers import first_quick
from pytest import approx
from scipy import stats
from test_limits import ARMS, IS_B, LIMITS, Z, arms, fitted

import workbench as wb


@pytest.mark.parametrize(("formula", "family"), LIMITS)
@pytest.mark.parametrize("levels", first_quick(["ab", "ba"], 1))
def test_on_its_own_rows_the_log_score_is_the_supremum(formula, family, levels):
    run = fitted(arms(levels), formula, family=family)
    scores = run.validate(arms(levels)).scores
    assert (scores.n, scores.log_score) == (200, approx(run.mle.loglik / 200, abs=1e-5))


def test_a_hurdle_with_no_count_over_one_predicts_its_share_of_ones():
    row = fitted(arms(), "ones ~ arm; psi ~ arm", family="hurdle_poisson").predict(arms()).iloc[1]
    share = ARMS["ones"][IS_B].mean()
    reach = Z * np.sqrt((1 - share) / share / 100)
    assert [row["mean"], row["low"], row["high"]] == approx(share * np.exp([0, -reach, reach]))


def test_a_row_in_the_gap_that_separation_leaves_has_no_prediction():
    table = ARMS.assign(z=np.where(ARMS["positive"] > 0, 1, -1) * np.linspace(1, 2, 200))
    run = fitted(table, "positive ~ 1; psi ~ z", family="hurdle_poisson")
    means = run.predict(table.iloc[:3].assign(z=[0.9, -0.9, 1.5]))["mean"]
    assert np.isnan(means[:2]).all()
    assert means[2] == approx(table["positive"][table["z"] > 0].mean())


def test_separated_rows_have_no_pull_on_their_groups():
    rng = np.random.default_rng(2)
    table = arms().assign(y=rng.poisson(np.exp(1 + rng.normal(size=20)[ARMS["ward"]])) * ~IS_B)
    others = table[~IS_B]
    with_them = fitted(table, "y ~ arm + (1 | ward)", family="poisson").predict(others)
    without = fitted(others, "y ~ (1 | ward)", family="poisson").predict(others)
    assert with_them["mean"].to_numpy() == approx(without["mean"].to_numpy(), rel=1e-4)


def test_a_hand_written_model_is_scored_at_its_limit():
    table = ARMS.assign(b=IS_B * 1.0)
    with pm.Model() as model:
        b = pm.Data("b", table["b"])
        beta, gamma = pm.Normal("beta", shape=2), pm.Normal("gamma", shape=2)
        mu, alpha = pm.math.exp(beta[0] + beta[1] * b), pm.math.exp(gamma[0] + gamma[1] * b)
        pm.NegativeBinomial("count", mu=mu, alpha=alpha, observed=table["count"])
    counts = table["count"][IS_B]
    scores = wb.fit(model, sample=False, profile=False).validate(table[IS_B]).scores
    assert scores.log_score == approx(stats.poisson.logpmf(counts, counts.mean()).mean(), abs=1e-4)
