"""The bootstrap and simulation against statsmodels and exact sums; then the same numbers on any workers."""

import os
import runpy
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil
import pymc as pm
import pytest
import statsmodels.api as sm
from helpers import COUNTS, Z, compared, model_of, negative_binomial, poisson
from pytest import approx
from scipy import stats
from scipy.special import expit, xlogy

import workbench as wb
from workbench.analysis.study import Setting, analyse
from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.data import as_table
from workbench.formula.plan import plan
from workbench.options import Options, Request
from workbench.studies.bundled import bundled_studies

rng = np.random.default_rng(5)
TABLE = pd.DataFrame(rng.normal(size=(150, 3)), columns=list("abc"))
TABLE = TABLE.assign(y=(rng.random(150) < expit(TABLE.a)).astype(int), count=rng.poisson(2, 150))


def test_harrells_correction_equals_a_loop_over_statsmodels():
    x, y = sm.add_constant(TABLE[["a", "b", "c"]].to_numpy()), TABLE.y.to_numpy()

    def scores(coefficients, rows):
        eta, outcome = x[rows] @ coefficients, y[rows]
        auc = stats.mannwhitneyu(eta[outcome == 1], eta[outcome == 0]).statistic / outcome.sum() / (1 - outcome).sum()
        slope = sm.Logit(outcome, sm.add_constant(eta)).fit(disp=False).params[1]
        return np.array([auc, np.mean((expit(eta) - outcome) ** 2), slope])

    optimism = []
    for replicate in range(30):
        rows = random_stream(1, "bootstrap", replicate).integers(150, size=150)
        refit = sm.Logit(y[rows], x[rows]).fit(disp=False).params
        optimism.append(scores(refit, rows) - scores(refit, slice(None)))
    corrected = scores(sm.Logit(y, x).fit(disp=False).params, slice(None)) - np.mean(optimism, axis=0)
    found = wb.regress(TABLE, "y ~ a + b + c", sample=False, validate=30, seed=1).results.models[0].validation
    assert (found.auc, found.brier, found.calibration_slope) == approx(corrected)


def test_the_optimism_of_a_log_score_is_takeuchis_trace_over_n():
    model = sm.Poisson(TABLE["count"], sm.add_constant(TABLE[["a", "b", "c"]]))
    plain, robust = (model.fit(disp=False, cov_type=kind).cov_params() for kind in ("nonrobust", "HC0"))
    found = (
        wb.regress(TABLE, "count ~ a + b + c", family="poisson", sample=False, validate=2000)
        .results.models[0]
        .validation
    )
    optimism = found.apparent["log_score"] - found.log_score
    assert optimism == approx(np.trace(np.linalg.solve(plain, robust)) / 150, abs=4 * found.errors["log_score"])


def test_resamples_that_separate_are_counted():
    table = pd.DataFrame({"x": [0] * 40 + [1] * 20, "y": [0, 1] * 20 + [1] + [0] * 19})
    found = wb.regress(table, "y ~ x", sample=False, validate=200, seed=1).results.models[0].validation
    assert found.separated == sum(40 not in random_stream(1, "bootstrap", i).integers(60, size=60) for i in range(200))
    assert found.auc is not None
    assert found.calibration_slope is None
    assert "withheld" in found.message


def test_simulation_gives_the_exact_p_value_and_coverage_of_a_poisson_rate():
    results = compared(
        lambda: pm.Poisson("y", 0.86, observed=COUNTS), lambda: poisson(pm.Normal("b"), COUNTS), simulate=4000
    )
    total = np.arange(60)

    def deviance(mean):
        return 2 * (xlogy(total, total / mean) - total + mean)

    test, coverage = results.lr_tests[0], results.models[1].simulation.coverage["b"]
    assert test.p_simulated == approx(
        stats.poisson.pmf(total, 8.6) @ (deviance(8.6) >= deviance(8.6)[5]), abs=4 * test.p_simulated_error
    )
    wald = np.abs(np.log(total[1:] / 5)) * np.sqrt(total[1:]) <= Z  # a total of 0 has no Wald interval
    assert coverage.wald == approx(stats.poisson.pmf(total[1:], 5) @ wald, abs=4 * coverage.wald_error)
    assert coverage.profile == approx(
        stats.poisson.pmf(total, 5) @ (deviance(5) <= Z**2), abs=4 * coverage.profile_error
    )


def test_a_statistic_of_zero_ties_with_every_boundary_fit():
    results = compared(
        lambda: poisson(pm.Normal("b"), COUNTS), lambda: negative_binomial(pm.Normal("b"), COUNTS), simulate=40
    )
    assert results.lr_tests[0].p_simulated == 1
    assert results.models[1].simulation.coverage["alpha"].wald == 0


def test_weighted_rows_are_simulated_as_their_repeats():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [52, 22, 45, 28]})
    weighted, repeated = (
        wb.regress(rows, "y ~ 1", "y ~ x", weights=weights, sample=False, simulate=200).results
        for rows, weights in ((table, "n"), (table.loc[table.index.repeat(table.n)], None))
    )
    assert weighted.lr_tests[0].p_simulated == repeated.lr_tests[0].p_simulated
    assert weighted.models[1].simulation == repeated.models[1].simulation


def refits(progress=None, **options):
    declarations = plan(as_table(TABLE), Request(["count ~ a"], ["poisson", "negativebinomial"])).declarations
    options = Options(sample=False, profile=False, validate=120, simulate=60, **options)
    results = analyse(declarations, Setting("refits"), options, progress).results
    return results.models, results.lr_tests


def test_one_core_and_two_give_the_same_numbers():
    assert refits(jobs=1) == refits(jobs=2)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(cluster):
    class KillsAWorkerHalfWay(Progress):
        @contextmanager
        def stage(self, description, total=None):
            done = []

            def advance(amount):
                done.append(amount)
                if "negativebinomial]: 120" in description and sum(done) >= total / 2:
                    cluster.workers[0].kill()

            yield advance

    assert refits(KillsAWorkerHalfWay(), scheduler=cluster.address) == refits(jobs=1)
    assert cluster.workers[0].wait(10) == -signal.SIGKILL


@pytest.mark.slow
def test_local_workers_open_no_port_and_an_interrupt_ends_them(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    arguments = [
        "fit",
        "t.csv",
        "count ~ a",
        "--family",
        "negativebinomial",
        "--no-sample",
        "--validate",
        "100000",
        "--jobs",
        "2",
    ]
    with psutil.Popen(
        [sys.executable, "-m", "workbench", *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            while process.poll() is None and sum(child.cpu_times().user > 1.5 for child in process.children()) < 2:
                time.sleep(0.2)
            family = [process, *process.children(recursive=True)]
            assert [connection for member in family for connection in member.net_connections()] == []
            os.killpg(process.pid, signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 130
    assert "Traceback" not in errors
    assert not (tmp_path / "reports").exists()


def test_the_simulated_cohort_is_what_its_script_draws():
    folder = bundled_studies()["angioplasty-risk"].parent
    cohort = runpy.run_path(str(folder / "simulate.py"))["cohort"]()
    pd.testing.assert_frame_equal(cohort, pd.read_csv(folder / "data.csv"))
    assert cohort["died"].mean() == approx(0.021, abs=0.0005)


@pytest.mark.parametrize(
    ("options", "message"), [({"validate": 0}, "validate must be"), ({"jobs": 2, "scheduler": "x"}, "one of them")]
)
def test_options_of_the_refits_are_checked(options, message):
    with pytest.raises(wb.InputError, match=message):
        wb.regress(TABLE, "y ~ a", **options)


def test_a_refit_sees_an_outcome_that_feeds_another():
    rng = np.random.default_rng(1)
    m = rng.normal(size=40)

    def build():
        mediator = pm.Normal("m", pm.Normal("a"), 1, observed=m)
        pm.Normal("y", pm.Normal("b") * mediator, 1, observed=2 * m + rng.normal(size=40))

    coverage = wb.fit(model_of(build), sample=False, simulate=60, jobs=1)["model"].simulation.coverage["b"]
    assert (coverage.wald, coverage.profile) == approx((0.95, 0.95), abs=3 * np.sqrt(0.95 * 0.05 / 60))
