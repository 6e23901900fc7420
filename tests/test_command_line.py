import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import workbench as wb
from workbench.cli.drawer import drawer


def modules_loaded_by(*arguments):
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); sys.argv[1:] = {list(arguments)!r}"
    done = subprocess.run(
        [sys.executable, "-c", f"{script}; from workbench.cli import main; main()"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("argument", ["--help", "list"])
def test_help_and_list_load_no_numerical_library(argument):
    assert not modules_loaded_by(argument) & {"numpy", "pandas", "pymc"}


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


def test_a_failed_fit_ends_with_status_1_and_a_report(command, tmp_path):
    (tmp_path / "exact.py").write_text(
        "import pymc as pm\nprint('chatter')\nwith pm.Model() as m:\n"
        "    pm.Normal('y', pm.Normal('mu'), pm.HalfNormal('sigma'), observed=[2.0, 2.0, 2.0])\n"
    )
    done = command("run", "exact.py", "--no-sample", "--json")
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
        assert begin is None or begin(run.results, run._exhibits)() == run.html
