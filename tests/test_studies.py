"""The bundled studies against their known values, and users' own study files."""

import json
import textwrap

import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats

import workbench as wb
from workbench.studies.bundled import locate_study
from workbench.studies.loader import load_study


def test_measles(measles_folder):
    run = wb.load(measles_folder)
    poisson = run["poisson"].mle
    assert [model.mle.status for model in run.results.models] == ["ok", "ok", "boundary", "boundary"]
    assert (poisson.derived["rate"].estimate, poisson.parameters["beta0"].se, poisson.loglik) == approx(
        (0.5, 0.4472, -9.1589), abs=5e-5
    )
    assert run["negative_binomial"].mle.parameters["alpha"].estimate == float("inf")
    assert run["zero_inflated"].mle.parameters["psi"].estimate == 1
    assert min(model.posterior.ess for model in run.results.models[1:]) >= 1000


def test_arviz_opens_the_draws(measles_folder):
    posterior = wb.load(measles_folder)["zero_inflated"].posterior
    summary = az.summary(az.from_netcdf(measles_folder / posterior.file), round_to="none")
    assert summary.loc["psi", "mean"] == approx(posterior.parameters["psi"].mean)


def test_angioplasty(command):
    results = json.loads(command("run", "angioplasty", "--no-sample", "--json").stdout)
    derived = {name: entry["estimate"] for name, entry in results["models"][1]["mle"]["derived"].items()}
    assert derived == approx({"odds_ratio": 28 * 52 / (45 * 22), "risk_blue": 28 / 73, "risk_green": 22 / 74})
    assert [test["statistic"] for test in results["lr_tests"]] == approx([1.22, 1.22], abs=0.005)
    assert "posterior" not in results["models"][1]


def test_snow(command):
    output = " ".join(command("run", "snow", "--no-sample", "--no-profile").stdout.split())
    assert "The data strongly support “negative_binomial”" in output
    assert "Profile 95%" not in output


def test_a_new_study_runs_and_is_never_overwritten(command, tmp_path):
    assert command("new", "doses").returncode == 0
    done = command("run", "doses/study.py", "--no-sample")
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1] == "Report: reports/doses/report.html"
    (tmp_path / "doses" / "study.py").write_text("mine")
    assert command("new", "doses").returncode == 2
    assert (tmp_path / "doses" / "study.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "declares no model"),
        ("x = (", "line 3: SyntaxError"),
        ("with pm.Model() as m:\n    pm.Poisson('y', raet, observed=[1])", "line 4: NameError.*raet"),
        ("with pm.Model() as m:\n    pm.Poisson('y', 1, observed=[1, 2.5])", "whole numbers.*number 2 is 2.5"),
        ("def models(data):\n    return {'a': data['Cases']}", "Did you mean cases"),
        ("def models(data):\n    return [1]", "must be a dictionary"),
        ("raise SystemExit(3)", "SystemExit"),
        ("ROLES = {'rte': 'latent'}\nwith pm.Model() as m:\n    pm.Normal('rate')", "Did you mean rate"),
    ],
)
def test_a_slip_in_a_study_is_named(tmp_path, source, message):
    (tmp_path / "study.py").write_text("import pymc as pm\n\n" + textwrap.dedent(source))
    (tmp_path / "data.csv").write_text("cases\n1\n2\n")
    with pytest.raises(wb.InputError, match=message):
        load_study("study", tmp_path / "study.py", None)


@pytest.mark.slow
def test_ml_reml_and_the_posterior_part_ways_in_the_cluster_trial(command, tmp_path):
    means = pd.read_csv(locate_study("cluster-trial")[1].with_name("data.csv")).groupby("clinic").mean()
    expected = stats.ttest_ind(means.pressure[means.treated == 1], means.pressure[means.treated == 0])
    assert command("run", "cluster-trial").returncode == 0
    run = wb.load(tmp_path / "reports" / "cluster-trial")
    effect, summary = run["effect"].mle.parameters["effect"], run["effect"].posterior.parameters["effect"]
    assert effect.reml.interval == approx(tuple(expected.confidence_interval()), rel=1e-5)
    assert effect.profile[1] < 0 < effect.reml.interval[1]
    assert effect.profile[1] < summary.interval[1]
    assert "is not clearly better" in run.results.findings[0].text


def test_the_follow_up_study_is_the_weibull_of_a_formula():
    name, path = locate_study("angioplasty-follow-up")
    models = {declaration.name: declaration.model for declaration in load_study(name, path, None).declarations}
    run, table = wb.compare(models, sample=False, profile=False), pd.read_csv(path.with_name("data.csv"))
    by_formula = wb.regress(table, "Surv(years, died) ~ .", family="weibull", sample=False, profile=False)
    assert run["weibull"].mle.loglik == approx(by_formula.mle.loglik)
    assert run["weibull"].mle.parameters["shape"].estimate == approx(0.7, abs=0.08)
    assert "Number at risk" in run.html


@pytest.mark.slow
def test_the_outbreak_is_a_poisson_regression_of_what_was_notified(command):
    # A thinned Poisson is a Poisson, so at each week of change the true cases sum out to a GLM beside the survey.
    table = pd.read_csv(locate_study("outbreak")[1].with_name("data.csv"))
    designs = {week: sm.add_constant(np.c_[table.week, table.week >= week]) for week in range(3, 30)}
    fits = {week: sm.GLM(table.notified, design, sm.families.Poisson()).fit() for week, design in designs.items()}
    best = max(fits, key=lambda week: fits[week].llf)

    results = json.loads(command("run", "outbreak", "--no-sample", "--no-profile", "--json").stdout)
    mle = results["models"][1]["mle"]
    share = mle["parameters"]["share_notified"]["estimate"]
    assert (mle["parameters"]["week_of_change"]["estimate"], 80 * share) == approx((best, 40))
    assert mle["parameters"]["rate_ratio"]["estimate"] == approx(np.exp(fits[best].params.iloc[2]))
    assert mle["loglik"] == approx(fits[best].llf + 80 * np.log(0.5))
    assert results["lr_tests"][0]["p"] is None
