"""What is passed on names no group and no folder, and a run of another table is never overwritten unasked."""

import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import typer
from pytest import approx

import workbench as wb
from workbench.cli.commands import app
from workbench.cli.destination import Destination, file_identity
from workbench.results.records.base import extended
from workbench.results.records.private import Inputs
from workbench.results.store import run_folder
from workbench.results.store.redaction import SWITCHES, without_folders

SAVED = Path(__file__).parent / "saved"
QUICK = {"sample": False, "profile": False}
SECRETS = ("MRN", "770100", "770,100", "770177", "WARD", "secret")


@pytest.fixture(scope="module")
def table():
    """Simulated: twelve patients on three wards."""
    rng, patient = np.random.default_rng(1), np.repeat(np.arange(12), 20)
    x = rng.normal(size=len(patient))
    return pd.DataFrame(
        {
            "mrn": [f"MRN[{i}]/{i:02}" for i in patient],
            "number": 770100 + 7 * patient,
            "ward": [f"WARD{i % 3}" for i in patient],
            "x": x,
            "y": rng.normal(size=12)[patient] + x + rng.normal(size=len(x)),
            "t": rng.weibull(1.5, len(x)) + 0.01,
            "died": 1 * (rng.random(len(x)) < 0.7),
        }
    )


def passed_on(run, folder):
    run.save(folder)
    run.export(folder / "paper.md")
    return "".join((folder / name).read_text(encoding="utf-8") for name in ("report.html", "results.json", "paper.md"))


def leaks(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (x | mrn)", {"sample": True, "draws": 100}),
        ("y ~ x + (1 | ward/number)", {}),
        ("y ~ x", {"cluster": "number"}),
        ("Surv(t, died) ~ x + strata(mrn)", {"time": 1, "effect": "x"}),
        ("Surv(t, died) ~ x + strata(mrn)", {"time": 1, "family": "weibull"}),
        ("died ~ x + strata(number)", {}),
    ],
)
def test_no_label_is_passed_on(table, formula, options, tmp_path):
    assert leaks(passed_on(wb.regress(table, formula, **QUICK | options), tmp_path)) == []


@pytest.mark.parametrize(
    ("formulas", "options", "label"),
    [
        (["y ~ x + (1 | ward)"], {"name_groups": True}, "1|ward[WARD1]"),
        (["y ~ x + (1 | ward)", "y ~ x + ward"], {}, "1|ward[WARD1]"),
        (["Surv(t, died) ~ x + strata(ward)"], {"family": "weibull"}, "strata(ward)[T.WARD1]"),
    ],
)
def test_what_is_named_as_usual(table, formulas, options, label, tmp_path):
    wb.regress(table, *formulas, **QUICK | options).save(tmp_path)
    assert label in wb.load(tmp_path).results.to_json()
    assert "WARD1" in wb.load(tmp_path).html


def test_the_owner_can_map_the_numbers_back_and_predict_by_label(table, tmp_path):
    expected = smf.mixedlm("y ~ x", table, groups="mrn").fit(reml=False, gtol=1e-10)
    wb.regress(table, "y ~ x + (1 | mrn)", **QUICK).save(tmp_path)
    run = wb.load(tmp_path)
    labels = json.loads((tmp_path / "private.json").read_bytes())["groups"]["mrn"]
    assert run.group_labels == {"mrn": labels}
    modes = {labels[name[6:-1]]: effect.mode for name, effect in run.results.models[0].groups["1|mrn"].items()}
    assert modes == approx({label: effect.iloc[0] for label, effect in expected.random_effects.items()}, abs=1e-4)
    assert list(modes.values()) == sorted(modes.values())
    assert run.predict(table)["mean"].to_numpy() == approx(expected.fittedvalues.to_numpy(), abs=1e-4)


def test_the_numbers_and_their_order_do_not_depend_on_the_labels(table):
    """The first in sorted order stays, since it is the strata's reference."""
    labels = sorted(table.mrn.unique())
    exchanged = table.assign(mrn=table.mrn.map(dict(zip(labels, [labels[0], *labels[:0:-1]], strict=True))))
    first, second = (
        wb.regress(rows, "Surv(t, died) ~ x + strata(mrn)", family="weibull", **QUICK).estimates["estimate"]
        for rows in (table, exchanged)
    )
    assert list(first.index) == list(second.index)
    assert first.to_numpy() == approx(second.to_numpy(), abs=1e-6)


STUDY = """
import pandas as pd, pymc as pm

def models(data):
    patient, patients = pd.factorize(data["{column}"])
    with pm.Model() as model:
        u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=len(patients))
        pm.Normal("y", pm.Normal("a") + u[patient], pm.HalfNormal("sigma"), observed=data["y"])
    return {{"model": model}}
"""


@pytest.mark.parametrize("column", ["number", "ward"])
def test_a_study_passes_on_neither_its_identifiers_nor_its_folder(table, column, command, tmp_path):
    (folder := tmp_path / "secret").mkdir()
    table.to_csv(folder / "table.csv", index=False)
    (folder / "study.py").write_text(STUDY.format(column=column))
    done = command("run", "--no-sample", folder, f"--data={folder / 'table.csv'}", "--out", folder / "run")
    assert done.returncode == 0
    run = wb.load(folder / "run")
    assert run.results.provenance.command == "workbench run --no-sample study.py --data table.csv"
    assert leaks(passed_on(run, tmp_path / "again")) == []


def test_a_command_keeps_its_formulas_and_loses_its_folders_and_address():
    results = wb.load(SAVED / "format-3").results
    typed = r"workbench fit --robust --seed 3 'C:\secret\a.csv' 'y ~ a/b' --scheduler tcp://secret:8786 --out=secret/x"
    results = without_folders(
        extended(results, provenance=extended(results.provenance, command=typed)), is_bundled=False
    )
    assert results.provenance.command == "workbench fit --robust --seed 3 a.csv 'y ~ a/b'"


def test_every_switch_is_known_to_take_no_value():
    commands = typer.main.get_command(app).commands
    options = (option for name in ("run", "fit") for option in commands[name].params)
    assert {option.opts[0] for option in options if getattr(option, "is_flag", False)} == set(SWITCHES)


@pytest.mark.parametrize("name", ["format-1-groups", "format-3"])
def test_an_earlier_run_is_drawn_again_and_exported_without_its_labels(name, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / "run")
    for file in folder.glob("*.json"):
        text = file.read_text(encoding="utf-8").replace('"f"', '"WARD"').replace("[f]", "[WARD]")
        text = text.replace("fit simulated", "fit secret/simulated")
        file.write_text(text.replace('"notes": [', '"notes": ["ward: Ward was merged as WARD.", '), encoding="utf-8")
    run = wb.load(folder)
    assert leaks(passed_on(run, tmp_path / "again")) == []
    assert leaks(run.validate(SAVED / "inputs" / "simulated.csv").html) == []
    assert ("WARD" in run.group_labels.get("ward", {}).values()) == (name == "format-1-groups")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_tables_of_one_name_keep_their_runs(table, command, tmp_path):
    for folder, rows in (("a", 100), ("b", 200)):
        (tmp_path / folder).mkdir()
        table.head(rows).to_csv(tmp_path / folder / "data.csv", index=False)
    reports, quick = tmp_path / "reports", ("--no-sample", "--no-profile")
    assert "earlier run" not in command("fit", "a/data.csv", "y ~ x", *quick).stderr
    first = contents(reports / "data")
    (reports / "data" / "notes.txt").write_text("mine")
    assert command("fit", "b/data.csv", "y ~ unknown", *quick).returncode == 2
    assert [path.name for path in reports.iterdir()] == ["data"]
    assert f"to {Path('reports', 'data-1')}" in command("fit", "b/data.csv", "y ~ x", *quick).stderr
    assert contents(reports / "data-1") == first
    assert (reports / "data" / "notes.txt").read_text() == "mine"
    table.head(150).to_csv(tmp_path / "b" / "data.csv", index=False)
    assert "Replaced the earlier run" in command("fit", tmp_path / "a/../b/data.csv", "y ~ x", *quick).stderr
    assert [wb.load(folder).results.data.rows_read for folder in sorted(reports.iterdir())] == [150, 100]


@pytest.fixture(scope="module")
def save():
    run = wb.load(SAVED / "format-1-curve")

    def saving(folder, path, columns=("x",), is_default=True):
        inputs = Inputs(table=file_identity(Path(path)), columns=columns)
        return Destination(folder, is_default, inputs, columns).save(run.files(inputs))

    return saving


def test_what_counts_as_another_table(save, tmp_path):
    folder = shutil.copytree(SAVED / "format-3", tmp_path / "data")
    wb.load(folder).validate(SAVED / "inputs" / "simulated.csv").save(folder / "validation-simulated.html")
    earlier = contents(folder)
    (tmp_path / "data-1").write_text("mine")
    assert "data-2" in save(folder, "a.csv")  # an earlier format does not say
    assert contents(tmp_path / "data-2") == earlier
    assert not (folder / "validation-simulated.html").exists()
    assert "Replaced" in save(folder, "a.csv", columns=("x", "added"))
    assert "data-3" in save(folder, "a.csv", columns=("other",))
    assert "Replaced" in save(folder, "b.csv", is_default=False)


def test_a_save_that_fails_moves_nothing(save, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path / "data", "a.csv")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(wb.InputError, match="intact"):
        save(tmp_path / "data", "b.csv")
    assert contents(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_users_own_private_file_is_not_overwritten(save, tmp_path):
    folder = shutil.copytree(SAVED / "format-3", tmp_path / "data")
    (folder / run_folder.PRIVATE).write_text('{"mine": 1}')
    with pytest.raises(wb.InputError, match="not from an earlier run"):
        save(folder, "a.csv")


def test_the_covariance_numbers_strata_as_the_estimates_do(table, tmp_path):
    """One stratum is all censored early, so its shape is infinite and has no standard error."""
    is_other = table.mrn != "MRN[4]/04"
    rows = table.assign(t=table.t.where(is_other, table.t / 20), died=table.died.where(is_other, 0))
    fresh = wb.regress(rows, "Surv(t, died) ~ x + strata(mrn)", family="weibull", **QUICK)
    fresh.save(tmp_path)
    for run in (fresh, wb.load(tmp_path)):
        covariance, estimates = run.covariance(), run.mle.parameters
        assert list(covariance.index) == list(covariance.columns) == list(estimates)
        assert any("#" in label and estimate.se is None for label, estimate in estimates.items())
        errors = np.array([estimate.se for estimate in estimates.values()], float)
        assert np.sqrt(np.diag(covariance)) == approx(errors, nan_ok=True)
    (tmp_path / "private.json").unlink()
    with pytest.raises(wb.InputError, match="key to those numbers"):
        wb.load(tmp_path).covariance()
