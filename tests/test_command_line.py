import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench.cli.report_process import drawer


def modules_loaded_by(*arguments):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); sys.argv[1:] = {list(arguments)!r}"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; from workbench.cli import main; main()"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_help_and_list_load_no_numerical_library(argument):
    modules = modules_loaded_by(argument)
    assert not modules & {"numpy", "pandas", "pymc", "workbench.results"}
    assert argument == "list" or "pydantic" not in modules  # Typer itself imports it to run a command


def test_report_redraws_the_same_page_without_pymc(measles_folder, tmp_path):
    folder = shutil.copytree(measles_folder, tmp_path / "copy")
    (folder / "report.html").unlink()
    assert not modules_loaded_by("report", str(folder)) & {"pymc", "pytensor"}
    assert (folder / "report.html").read_bytes() == (measles_folder / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "measels"], "Did you mean measles"),
        (["run", "measles", "--level", "95"], "between 0 and 1"),
        (["run", "measles", "--seed", "-1"], "seed must be"),
        (["run", "measles", "--optimizer", "newtn"], "Did you mean newton"),
        (["run", "measles", "--data", "nowhere.csv"], "nowhere.csv"),
        (["report", "."], "no saved run"),
    ],
)
def test_a_wrong_call_ends_with_status_2_and_writes_nothing(command, tmp_path, arguments, words):
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_failed_fit_ends_with_status_1_and_a_report(process, tmp_path):
    (tmp_path / "exact.py").write_text(
        "import pymc as pm\nprint('chatter')\nwith pm.Model() as m:\n"
        "    pm.Normal('y', pm.Normal('mu'), pm.HalfNormal('sigma'), observed=[2.0, 2.0, 2.0])\n"
    )
    done = process("run", "exact.py", "--no-sample", "--json")
    results = json.loads(done.stdout)
    assert done.returncode == 1
    assert (results["models"][0]["mle"]["status"], results["comparable"]) == ("failed", [])
    assert (tmp_path / "reports" / "exact" / "report.html").exists()


def test_a_wheel_holds_every_module_template_and_study(tmp_path):
    root = Path(__file__).parents[1]
    for name in ("workbench", "models"):
        shutil.copytree(root / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(root / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    assert expected <= {name.replace("workbench/models/", "models/") for name in zipfile.ZipFile(wheel).namelist()}


def test_the_second_process_draws_the_page_that_the_first_would(measles_folder):
    run = wb.load(measles_folder)
    with drawer() as begin:
        assert begin is None or begin(run.results, run._files.report_data)() == run.html


SAVED = Path(__file__).parent / "saved"
PREDICT = ["predict", SAVED / "format-3", SAVED / "inputs" / "simulated.csv"]
FIT = ["fit", SAVED / "inputs" / "simulated.csv", "score ~ arm", "--no-sample", "--no-profile"]


def sent_to(stdout, arguments, cwd, stderr=subprocess.PIPE):
    call = [sys.executable, "-m", "workbench", *arguments]
    return subprocess.run(call, cwd=cwd, stdout=stdout, stderr=stderr, text=True)


@pytest.mark.parametrize("arguments", [["--help"], ["list"], PREDICT, FIT], ids=lambda arguments: arguments[0])
def test_a_closed_pipe_is_no_failure(arguments, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert sent_to(pipe, arguments, tmp_path, stderr=pipe).returncode == 0
    assert (tmp_path / "reports" / "simulated" / "report.html").exists() == (arguments is FIT)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no device that is always full")
@pytest.mark.parametrize(("arguments", "status"), [(["list"], 2), (PREDICT, 2), (FIT, 74)])
def test_a_full_disk_is_named(arguments, status, tmp_path):
    with Path("/dev/full").open("w") as full:
        done = sent_to(full, arguments, tmp_path)
    assert done.returncode == status
    assert "No space left on device" in done.stderr.splitlines()[-1]


def test_numpy_scalars_are_options_like_any_other():
    table = pd.DataFrame({"t": np.arange(1.0, 21), "died": [1, 1, 0, 1] * 5, "x": [0, 1, 1, 0, 1] * 4})
    plain = {"profile": True, "sample": False, "robust": True, "case_control": False}
    plain |= {"seed": 3, "validate": 10, "jobs": 1, "level": 0.9, "time": 5.7}
    kinds = {bool: np.bool_, int: np.uint8, float: np.float32}
    of_numpy = {name: kinds[type(value)](value) for name, value in plain.items()}
    first, second = (wb.regress(table, "Surv(t, died) ~ x", effect="x", **given) for given in (plain, of_numpy))
    assert second.mle.status == "ok"
    assert second.results.to_json() == first.results.to_json()
    with pytest.raises(wb.InputError, match="profile must be True or False"):
        wb.regress(table, "t ~ x", profile="no")


STUB_PYTHON = """#!/bin/sh
case "$1 $2" in
  "-m venv") cp "$0" .venv/bin/python && touch .venv/pip ;;
  "-m pip") test -e .venv/pip ;;
  *realpath*) echo "$0" ;;
esac
"""


@pytest.mark.skipif(os.name == "nt", reason="It is a shell script")
def test_setup_completes_a_venv_that_has_no_pip(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "scripts", tmp_path / "scripts")
    for stub in (tmp_path / "stubs" / "python3.12", tmp_path / ".venv" / "bin" / "python"):
        stub.parent.mkdir(parents=True)
        stub.write_text(STUB_PYTHON)
        stub.chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path / 'stubs'}:{os.environ['PATH']}"}
    subprocess.run([tmp_path / "scripts" / "setup"], env=environment, check=True)
    assert (tmp_path / ".venv" / ".installed-base").exists()
