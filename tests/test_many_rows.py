"""The shortcuts that a large table takes, each against the long way or another tool."""

import io
import re
import time

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from arviz_stats.base import array_stats
from helpers import model_of
from pytest import approx
from rich.console import Console
from scipy import special, stats

import workbench as wb
from workbench.cli import progress_bars
from workbench.data import as_table
from workbench.fitting.fit import fit
from workbench.formula.plan import plan
from workbench.likelihood.rowwise.special import log_gamma
from workbench.likelihood.rowwise.taylor import Expansion
from workbench.likelihood.term import Point
from workbench.options import Options, Request
from workbench.posterior.importance_weights import pareto_smoothed_rows


def test_pareto_smoothing_is_that_of_arviz():
    rng = np.random.default_rng(1)
    logs = rng.standard_t(5, (30, 1000)) * rng.uniform(0.01, 2, (30, 1))
    for found, expected in zip(pareto_smoothed_rows(logs), array_stats.psislw(-logs), strict=True):
        assert found == approx(expected, abs=1e-10)


def test_trigamma_keeps_every_digit():
    x = np.geomspace(1e-8, 1e12, 500)
    assert log_gamma(2, x) == approx(special.polygamma(1, x), rel=1e-14, abs=0)


class Counts:
    """A Poisson log-likelihood in the log of its rate, perhaps with a cliff."""

    def __init__(self, total, cliff=np.inf):
        self.total, self.cliff, self.scored = total, cliff, 0

    def totals(self, points):
        self.scored += len(points)
        return self.total * (points[:, 0] - np.exp(points[:, 0])) - (points[:, 0] > self.cliff)

    def evaluate(self, x, order):
        return Point(x, self.total * (x - np.exp(x))[0], self.total * (1 - np.exp(x)), -self.total * np.exp(x)[None])


@pytest.mark.parametrize(("total", "cliff", "is_used"), [(5000, np.inf, True), (3, np.inf, False), (5000, 0.03, False)])
def test_a_series_stands_in_for_the_rows_only_where_it_holds(total, cliff, is_used):
    exact, points = Counts(total, cliff), np.random.default_rng(2).standard_t(8, (4000, 1)) / np.sqrt(total)
    found = Expansion(exact, np.zeros(1), np.eye(1) / np.sqrt(total), 0.01).totals(points)
    assert (exact.scored < 400) == is_used
    assert found == approx(exact.totals(points), abs=0.01)


def test_the_posterior_of_a_rare_level_among_many_rows_is_its_gamma():
    counts, is_rare = np.random.default_rng(3).poisson(0.5, 30_000), np.arange(30_000) < 8

    def build():
        usual, rare = pm.Gamma("usual", 2, 1), pm.Gamma("rare", 2, 1)
        pm.Poisson("y", pm.math.exp(~is_rare * pm.math.log(usual) + is_rare * pm.math.log(rare)), observed=counts)

    found = wb.fit(model_of(build), profile=False).posterior.parameters
    for name, rows in (("usual", ~is_rare), ("rare", is_rare)):
        exact = stats.gamma(2 + counts[rows].sum(), scale=1 / (1 + rows.sum()))
        assert (found[name].mean, found[name].sd) == approx((exact.mean(), exact.std()), abs=0.08 * exact.std())


def test_a_second_mode_is_found_from_a_subsample():
    y = np.random.default_rng(4).normal(4, 1, 12_000)
    model = model_of(lambda: pm.Normal("y", pm.Normal("root", 0, 3, initval=1.0) ** 2, 1, observed=y))
    assert "2 modes" in wb.fit(model, profile=False, draws=200).posterior.message


def test_a_term_among_many_is_tested_as_statsmodels_tests_it():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(rng.normal(size=(600, 35)) + rng.normal(size=(600, 1))).add_prefix("x")
    y = rng.binomial(1, special.expit(table.x0 - 0.4 * table.x1))
    found = wb.regress(table.assign(y=y), "y ~ .", sample=False, profile=False).results.models[0].regression.predictors
    whole = sm.Logit(y, sm.add_constant(table)).fit(disp=False).llf
    for name in ("x0", "x1", "x20"):
        smaller = sm.Logit(y, sm.add_constant(table.drop(columns=name))).fit(disp=False).llf
        assert found[name].statistic == approx(2 * (whole - smaller), abs=1e-6)


def test_a_long_stage_shows_in_a_redirected_log(monkeypatch):
    monkeypatch.setattr(progress_bars, "_FIRST_WAITS", (0.01,))
    progress, log = progress_bars.Bars(), io.StringIO()
    progress.console = Console(file=log)
    with progress.stage("Sampling", 4) as advance:
        advance(1)
        for _ in range(3000):
            time.sleep(0.01 * (not log.getvalue()))
    assert re.match(r"Sampling: 25% after \d+ s, with about \d+ s left", log.getvalue())


@pytest.mark.parametrize("is_long", [False, True])
def test_a_long_run_shows_its_mle_first_and_names_what_would_shorten_it(is_long, monkeypatch):
    for name in ("_LONG_RUN", "_LONG_WORK"):
        monkeypatch.setattr(progress_bars, name, -1 if is_long else 1e6)
    progress, log = progress_bars.Bars(), io.StringIO()
    progress.console = Console(file=log)
    planned = plan(as_table(pd.DataFrame({"y": [1] * 100 + [0] * 300})), Request(("y ~ 1",)))
    fit(planned.declarations[0], Options(), progress)
    lines = [line for line in log.getvalue().splitlines() if not line.endswith("…")]
    assert len(lines) == (3 if is_long else 0)
    if is_long:
        assert f"the MLE is Intercept = {np.log(1 / 3):.6g}." in lines[0]
        assert "--no-profile" in lines[1] and "--no-sample" in lines[2]


def test_a_second_mode_that_rests_on_a_few_rows_is_found():
    rng, is_rare = np.random.default_rng(1), np.arange(30_000) % 7500 == 17
    y = rng.normal(9 * is_rare)
    model = model_of(
        lambda: pm.Normal("y", pm.Normal("a") + is_rare * pm.Normal("root", 0, 3, initval=1.0) ** 2, 1, observed=y)
    )
    assert "2 modes" in wb.fit(model, profile=False, draws=200).posterior.message


def test_no_draw_crosses_a_bound_that_only_one_row_feels():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(20_000), rng.uniform(-1, 1, (20_000, 39))])
    y = rng.poisson(5, 20_000)
    fit = sm.GLM(y, x, sm.families.Poisson(sm.families.links.Identity())).fit()
    row = rng.uniform(-1, 1, 40) * (np.arange(40) > 0)
    row[0] = (3 * np.sqrt(row @ fit.cov_params() @ row) - row @ fit.params) / fit.params[0]  # 3 SEs above no rate
    x, y = np.vstack([x, row]), np.append(y, 0)
    run = wb.fit(
        model_of(lambda: pm.Poisson("y", x @ pm.Normal("b", 0, 10, shape=40, initval=fit.params), observed=y)),
        profile=False,
    )
    assert run.posterior.method == "independence Metropolis"
    assert (run.draws(groups="posterior").posterior["b"].values @ row).min() > 0


def test_rare_events_are_not_called_slips():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"g": ["rare"] * 300 + ["usual"] * 59_700, "x": rng.normal(size=60_000), "y": rng.binomial(1, 0.2, 60_000)}
    )
    assert wb.regress(table, "y ~ x + g", sample=False, profile=False).results.models[0].influence is None


@pytest.mark.parametrize("seed", [1, 2])
def test_loo_of_many_rows_with_a_few_of_high_leverage(seed):
    rng = np.random.default_rng(7)
    table = pd.DataFrame({"x": rng.lognormal(0, 2, 6000), "y": rng.normal(size=6000)})
    fit = sm.OLS(table.y, sm.add_constant(table.x)).fit()
    kept = 1 - fit.get_influence().hat_matrix_diag
    variances = (fit.ssr - fit.resid**2 / kept) / (6000 - 3) / kept
    expected = stats.t.logpdf(fit.resid / kept, 6000 - 3, scale=np.sqrt(variances)).sum()
    assert wb.regress(table, "y ~ x", profile=False, seed=seed).posterior.elpd_loo == approx(expected, abs=0.6)


def test_a_large_tables_numbers_are_held_once(monkeypatch):
    monkeypatch.setattr("workbench.formula.plan._CELLS_WORTH_SHARING", 0)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["y", "a", "b"])
    rows = rows.assign(arm=["x", "y"] * 25)
    before = rows.copy()
    planned = plan(as_table(rows), Request(("y ~ arm + a + arm:b + b",)))
    matrix = planned.declarations[0].regression.design.narrow
    assert [np.shares_memory(planned.frame[name], matrix) for name in "aby"] == [True, True, False]
    pd.testing.assert_frame_equal(planned.frame[["y", "a", "b"]], before[["y", "a", "b"]])
    assert rows.equals(before) and not np.shares_memory(rows.a, matrix)
