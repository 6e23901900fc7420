"""A stage that breaks withholds its own figures, and leaves the rest."""

import sys

import pymc as pm
import pytest
from helpers import COUNTS, model_of, said
from pytest import approx

import workbench as wb
from workbench.common.errors import DEBUG_VARIABLE

OURS = "The fault is ours"


@pytest.fixture
def breaking(monkeypatch):
    """Return a function that makes a name raise an error. Give the name in the module that calls it."""

    def broken(*_, **__):
        raise AssertionError("a slip")

    monkeypatch.delenv(DEBUG_VARIABLE)
    return lambda name: monkeypatch.setattr(f"workbench.{name}", broken)


def poisson():
    return model_of(lambda: pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=COUNTS))


@pytest.mark.parametrize(
    ("stage", "withheld"),
    [
        ("fitting.frequentist.mle_fit.maximise", {"estimate", "profile"}),
        ("fitting.frequentist.summariser.Profile", {"profile"}),
        ("fitting.bayesian.posterior_fit.sample", {"mean", "loo", "evidence"}),
        ("fitting.bayesian.posterior_fit.leave_one_out", {"loo"}),
        ("fitting.bayesian.posterior_fit.log_evidence", {"evidence"}),
        ("analysis.model_record.influence_of", set()),
    ],
)
def test_a_stage(breaking, stage, withheld):
    breaking(stage)
    run = wb.fit(poisson())
    rate, summary = run.mle.parameters.get("rate"), run.posterior.parameters.get("rate")
    figures = {
        "estimate": rate and rate.estimate,
        "profile": rate and rate.profile,
        "mean": summary and summary.mean,
        "loo": run.posterior.elpd_loo,
        "evidence": run.posterior.log_evidence,
    }
    assert {name for name, figure in figures.items() if figure is None} == withheld
    assert said(run).count(OURS) == 1
    assert "a slip" in said(run)


@pytest.mark.parametrize("stage", ["analysis.report_inputs.agreements", "report.figures.fit_figures.rootogram"])
def test_a_figure(breaking, stage):
    breaking(stage)
    page = wb.fit(poisson(), sample=False).html
    assert OURS in page
    assert "Profile likelihood" in page


def test_a_graph_that_we_cannot_read_is_not_blamed_on_the_user(breaking, tmp_path):
    breaking("graph.reading.named_variables.VariableReader.free")
    run = wb.compare({"free": poisson(), "fixed": model_of(lambda: pm.Poisson("y", 1, observed=COUNTS))})
    run.save(tmp_path)
    assert (run["free"].mle.status, len(run.results.not_compared)) == ("failed", 1)
    assert OURS in run["free"].mle.message
    assert run["fixed"].mle.loglik == approx(-10 - 0.693147)


def test_the_command_shows_no_traceback(breaking, monkeypatch, capsys):
    from workbench.cli.commands import run_app

    breaking("studies.bundled.import_module")
    monkeypatch.setattr(sys, "argv", ["workbench", "list"])
    with pytest.raises(SystemExit, match="70"):
        run_app()
    assert OURS in capsys.readouterr().err
