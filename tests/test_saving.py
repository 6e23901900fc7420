"""A run is written whole or not at all, and nothing of the user's is lost."""

import errno
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pymc as pm
import pytest
from helpers import COUNTS, model_of, poisson

import workbench as wb


@pytest.fixture
def earlier(measles_folder, tmp_path):
    folder = shutil.copytree(measles_folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    (folder / "draws-mine.nc").write_text("mine too")
    return folder


@pytest.fixture(scope="module")
def run():
    return wb.fit(model_of(lambda: poisson(pm.Normal("b"), COUNTS)), sample=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_run_replaces_the_old_one_and_keeps_the_users_files(run, earlier):
    run.save(earlier)
    assert set(contents(earlier)) == {
        "report.html",
        "results.json",
        "exhibits.json",
        "fits.json",
        "notes.txt",
        "draws-mine.nc",
    }
    assert wb.load(earlier).results == run.results


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), wb.InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interrupt_leaves_the_earlier_run(run, earlier, monkeypatch, fault, raised):
    before, written = contents(earlier), []

    def fail_on_second_file(descriptor):
        written.append(descriptor)
        if len(written) == 2:
            raise fault

    monkeypatch.setattr(os, "fsync", fail_on_second_file)
    with pytest.raises(raised):
        run.save(earlier)
    assert contents(earlier) == before


def test_a_death_among_the_renames_is_finished_on_opening(run, earlier, monkeypatch):
    replace = Path.replace

    def move_one_and_die(path, target):
        replace(path, target)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", move_one_and_die)
        run.save(earlier)
    assert wb.load(earlier).html == (earlier / "report.html").read_text(encoding="utf-8") == run.html


def test_a_users_own_results_file_is_not_overwritten(run, tmp_path):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(wb.InputError, match="not from an earlier run"):
        run.save(tmp_path)
    assert contents(tmp_path) == {"results.json": b'{"mine": 1}'}


def test_a_saved_run_cannot_name_a_file_outside_its_folder(run, earlier):
    (earlier.parent / "precious.nc").write_text("mine")
    saved = json.loads((earlier / "results.json").read_text(encoding="utf-8"))
    saved["models"][1]["posterior"]["file"] = "../precious.nc"
    (earlier / "results.json").write_text(json.dumps(saved))
    with pytest.raises(wb.InputError):
        wb.load(earlier).draws("poisson")
    run.save(earlier)
    assert (earlier.parent / "precious.nc").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"), [("{", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 99}', "later release")]
)
def test_a_damaged_run_is_named(earlier, text, message):
    (earlier / "results.json").write_text(text)
    with pytest.raises(wb.InputError, match=message):
        wb.load(earlier)


def test_results_are_strict_json(measles_folder):
    saved = json.loads((measles_folder / "results.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    alpha = saved["models"][2]["mle"]["parameters"]["alpha"]
    assert (alpha["estimate"], alpha["se"], alpha["wald"], alpha["profile"][1]) == ("inf", None, None, "inf")


def test_a_run_gives_data_frames_and_shows_itself(measles_folder):
    run = wb.load(measles_folder)
    assert run.estimates.loc[("poisson", "rate"), "estimate"] == pytest.approx(0.5)
    assert list(run.comparison["k"]) == [0, 1, 2, 2]
    assert len(run.lr_tests) == 5
    assert run.draws("poisson").posterior["beta0"].shape == (4, 1000)
    assert "negative_binomial (boundary)" in repr(run)
    assert "&lt;h2&gt;Findings" in run._repr_html_()


def test_a_run_of_format_1_opens_whole(tmp_path):
    """Saved from the 2×2 table 28, 45, 22, 52, with --weights, --validate and --simulate."""
    run = wb.load(Path(__file__).parent / "saved" / "format-1")
    model, new = run["died ~ colour"], pd.DataFrame({"colour": ["blue", "green"]})
    assert model.regression.ratios["colour[T.green]"].estimate == pytest.approx(22 * 45 / (52 * 28))
    assert (model.validation.resamples, model.simulation.data_sets) == (20, 20)
    assert run.draws("died ~ colour").posterior["beta"].shape == (4, 1000, 2)
    assert list(run.predict(new, "died ~ colour")["mean"]) == pytest.approx([28 / 73, 22 / 74])
    assert "Calculator" in run.save(tmp_path).read_text(encoding="utf-8")
