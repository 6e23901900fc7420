"""An option is declared once, and reaches the command line, Python and the saved run from there."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import typer

import workbench as wb
from workbench.cli.commands import app
from workbench.cli.flags import as_keywords
from workbench.formula.families.catalogue import FAMILIES, IMPLIED
from workbench.options import Options, Output, Request, declared_options, options_from, request_from
from workbench.results.records.base import updated
from workbench.results.store.redaction import without_folders

SAVED = Path(__file__).parent / "saved"
TABLE = pd.read_csv(SAVED / "inputs" / "simulated.csv")
QUICK = {"sample": False, "profile": False}


def typed(*flags):
    """Return the keywords that `workbench fit` makes of these flags."""
    context = typer.main.get_command(app).commands["fit"].make_context("fit", ["table.csv", "y ~ x", *flags])
    return as_keywords(
        {each.keyword: context.params[each.keyword] or None for each in declared_options(Request, Options)}
    )


def test_with_no_flag_every_option_has_its_default():
    assert options_from(typed()) == Options()
    assert request_from(("y ~ x",), typed()) == Request(("y ~ x",))


def test_flags_mean_what_their_keywords_mean():
    keywords = typed(
        *("--no-sample", "--robust", "--seed", "7", "--target-accept", "0.9", "--cluster", "ward"),
        *("--family", "poisson", "--family", "gamma", "--prior", "x=Normal(0, 1)", "--derive", "a = 2 * x"),
    )
    assert options_from(keywords) == Options(
        sample=False, robust=True, seed=7, target_accept=0.9, cluster="ward", derive="a = 2 * x"
    )
    assert request_from(("y ~ x",), keywords) == Request(
        ("y ~ x",), ["poisson", "gamma"], priors={"x": "Normal(0, 1)"}, cluster="ward"
    )


@pytest.mark.parametrize("flag", ["--subset", "--cluster"])
def test_a_second_value_is_refused(flag):
    with pytest.raises(wb.InputError, match=f"{flag} takes one value, and was given a and b"):
        typed(flag, "a", flag, "b")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"sed": 1}, "Did you mean seed"),
        ({"famly": "poisson"}, "Did you mean family"),
        ({"seed": None}, "seed must be a whole number"),
        ({"draws": 5}, "from 100 to 100,000"),
        ({"target_accept": 1}, "acceptance rate must lie between 0 and 1"),
        ({"sampler": "gibbs"}, "Choose auto or nuts"),
        ({"robust": "ward"}, "use cluster="),
        ({"cluster": TABLE.ward}, "cluster takes the name of one column"),
        ({"weights": TABLE.age}, "weights takes the name of one column"),
        ({"priors": "Normal(0, 1)"}, "priors must be a dictionary"),
        ({"effect": 3}, "effect must be a text"),
    ],
)
def test_a_wrong_keyword_is_refused(keywords, words):
    with pytest.raises(wb.InputError, match=words):
        wb.regress(TABLE, "score ~ arm", **keywords)


@pytest.mark.parametrize(
    ("function", "owners"), [(wb.fit, [Options]), (wb.compare, [Options]), (wb.regress, [Options, Request])]
)
def test_help_shows_every_option(function, owners):
    keywords = {declared.keyword for declared in declared_options(*owners)}
    assert keywords <= inspect.signature(function).parameters.keys()
    assert keywords <= set(re.findall(r"^(\w+) : ", inspect.getdoc(function), re.MULTILINE))


def test_the_manual_has_every_flag():
    page = (Path(__file__).parents[1] / "docs" / "commands.md").read_text(encoding="utf-8")
    flags = {declared.option.flag for declared in declared_options(Request, Options, Output)}
    assert flags <= set(re.findall(r"--[a-z-]+", page))


def test_the_help_names_every_family():
    (family,) = (declared for declared in declared_options(Request) if declared.keyword == "family")
    assert FAMILIES.keys() - set(IMPLIED) <= set(re.findall(r"\w+", family.option.help))


def test_the_saved_options_repeat_the_run(tmp_path):
    asked = {"family": "gaussian", "effect": {"dose": [1, 2]}, "priors": {"dose": "Normal(0, 1)"}, "level": 0.9}
    run = wb.regress(TABLE, "score ~ dose", cluster="ward", derive="twice = 2 * dose", jobs=2, **asked, **QUICK)
    run.save(tmp_path)
    opened = wb.load(tmp_path)
    assert opened.results == run.results
    assert opened.options == Options(level=0.9, cluster="ward", derive="twice = 2 * dose", **QUICK)
    assert (opened.request.families, opened.request.cluster) == (("gaussian",), "ward")
    saved = json.loads((tmp_path / "results.json").read_bytes())
    assert not saved["options"].keys() & {"jobs", "scheduler"}
    assert wb.regress(TABLE, *saved["formulas"], **saved["options"]).results.to_json() == run.results.to_json()


def test_a_run_of_an_earlier_release_has_no_options():
    run = wb.load(SAVED / "format-4")
    assert (run.options, run.request) == (None, None)


def test_the_number_of_workers_is_not_in_the_saved_command():
    results = wb.load(SAVED / "format-4").results
    command = "workbench fit a.csv 'y ~ x' --jobs 2 --validate 50"
    results = without_folders(updated(results, provenance=updated(results.provenance, command=command)), False)
    assert results.provenance.command == "workbench fit a.csv 'y ~ x' --validate 50"


def test_neither_labels_of_clusters_nor_an_address_are_saved():
    with pm.Model() as model:
        pm.Poisson("visits", pm.Gamma("rate", 2, 1), observed=TABLE.visits)
    # With no refits, the scheduler is never reached.
    run = wb.fit(model, cluster="secret " + TABLE.ward, scheduler="secret", **QUICK)
    assert "secret" not in run.results.to_json()
    assert (run.options.cluster, run.options.scheduler, run.request) == ("<a label for each row>", None, None)


def test_a_stratum_in_an_option_is_numbered_like_any_other():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"t": rng.weibull(1.5, 240), "died": 1, "mrn": [f"secret{i % 12}" for i in range(240)]})
    name = "shape_strata(mrn)[T.secret3]"
    asked = {"priors": {name: "Normal(0, 1)"}, "derive": f"twice = 2 * `{name}`"}
    run = wb.regress(table, "Surv(t, died) ~ strata(mrn)", family="weibull", **asked, **QUICK)
    assert "secret" not in run.results.to_json()
    assert "strata(mrn)[T.#" in run.options.derive[0]


@pytest.mark.parametrize("typed_as", ["my  hôpital", "my ho\u0302pital"])
def test_a_group_in_an_option_is_numbered_however_its_column_is_typed(typed_as):
    rng = np.random.default_rng(1)
    groups = np.arange(120) % 12
    y = rng.normal(size=12)[groups] + rng.normal(size=120)
    table = pd.DataFrame({"y": y, "my hôpital": [f"secret{group}" for group in groups]})
    run = wb.regress(table, "y ~ (1 | `my hôpital`)", derive=f"twice = 2 * `1|{typed_as}[secret3]`", **QUICK)
    assert "pital[#" in run.options.derive[0]
    assert "secret" not in run.results.to_json()


@pytest.mark.parametrize(
    ("flag", "typed", "words"), [("--draws", "2.5", "a whole number from 100"), ("--level", "high", "between 0 and 1")]
)
def test_a_mistyped_number_is_refused_by_its_own_check(flag, typed, words):
    command = typer.main.get_command(app).commands["run"]
    value = command.make_context("run", ["measles", flag, typed]).params[flag[2:]]
    with pytest.raises(wb.InputError, match=f"{words}.* It is {typed}"):
        options_from(as_keywords({flag[2:]: value}))
