"""A run is written whole or not at all, and nothing of the user's is lost."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import COUNTS, model_of, poisson

import workbench as wb
from workbench.results.store import run_folder
from workbench.results.store.netcdf import as_netcdf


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
        "private.json",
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


DRAWS = "draws-2-poisson.nc"
RECORDS = {"report.html", "results.json", "exhibits.json", "fits.json", "private.json"}
USERS = {"notes.txt", "draws-mine.nc"}
HARMS = {
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "a stump": lambda path: path.write_bytes(path.read_bytes()[:7]),
    "emptied": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "missing": Path.unlink,
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", ["results.json", "exhibits.json", "fits.json", DRAWS])
def test_the_advice_on_a_damaged_run_can_be_followed(run, earlier, tmp_path, name, harm):
    HARMS[harm](earlier / name)
    with pytest.raises(wb.InputError, match=r"Run the analysis again\.$"):
        wb.load(earlier).predict(pd.DataFrame({"x": [1]}), "poisson")
    run.save(earlier)
    assert set(contents(earlier)) == RECORDS | USERS
    assert wb.load(earlier).results == run.results


@pytest.mark.parametrize("harm", HARMS)
def test_a_run_with_every_file_damaged_is_replaced(measles_folder, earlier, harm):
    whole = contents(measles_folder)
    for name in whole:
        HARMS[harm](earlier / name)
    run_folder.write(earlier, whole)
    assert contents(earlier) == whole | {"notes.txt": b"mine", "draws-mine.nc": b"mine too"}


@pytest.mark.parametrize(("name", "text"), [("results.json", '{"mine": 1}'), ("report.html", "<p>Mine</p>")])
def test_a_users_own_file_among_a_runs_remains_is_not_overwritten(run, earlier, name, text):
    (earlier / "results.json").unlink()
    (earlier / name).write_text(text)
    before = contents(earlier)
    with pytest.raises(wb.InputError, match="another folder"):
        wb.load(earlier)
    with pytest.raises(wb.InputError, match="not from an earlier run"):
        run.save(earlier)
    assert contents(earlier) == before


@pytest.mark.parametrize("length", [None, 100])
def test_a_run_of_a_later_format_is_never_overwritten(run, earlier, command, length):
    saved = json.loads((earlier / "results.json").read_text(encoding="utf-8"))
    (earlier / "results.json").write_text(json.dumps(saved | {"format": saved["format"] + 1})[:length])
    before = contents(earlier)
    with pytest.raises(wb.InputError, match="later release"):
        run.save(earlier)
    for arguments in (("report", earlier), ("fit", "not-even-read.csv", "y ~ x", "--out", earlier)):
        done = command(*arguments)
        assert (done.returncode, "later release" in done.stderr) == (2, True)
    assert contents(earlier) == before


SAVER = """
import sys
from pathlib import Path
from workbench.results.store import run_folder
files = {path.name: path.read_bytes() for path in Path(sys.argv[1]).iterdir()}
for _ in range(25):
    run_folder.write(Path(sys.argv[2]), files)
"""


def test_saves_at_once_all_succeed_and_a_reader_sees_whole_runs(run, measles_folder, tmp_path):
    sources, folder = [run.save(tmp_path / "other").parent, measles_folder], tmp_path / "run"
    wholes = [contents(source) for source in sources]
    run.save(folder)
    with ThreadPoolExecutor(4) as pool:
        saves = [pool.submit(subprocess.run, [sys.executable, "-c", SAVER, s, folder], check=True) for s in sources]
        saves += [pool.submit(run_folder.write, folder, whole) for whole in wholes * 10]
        while not all(save.done() for save in saves):
            assert len(wb.load(folder).results.models) in (1, 4)
            with run_folder.reading(folder):
                assert {name: data for name, data in contents(folder).items() if name[0] != "."} in wholes
        for save in saves:
            save.result()
    assert contents(folder) in wholes


KILLED = """
import os, sys
from pathlib import Path
from workbench.results.store import run_folder
os.fsync = lambda descriptor: os._exit(9)
run_folder.write(Path(sys.argv[1]), {"results.json": b"{}"})
"""


def test_the_next_save_clears_what_a_killed_one_left(run, earlier):
    assert subprocess.run([sys.executable, "-c", KILLED, earlier]).returncode == 9
    assert any(path.is_dir() for path in earlier.iterdir())
    (earlier / ".workbench-settings").mkdir()
    (earlier / ".workbench-settings" / "mine").touch()
    run.save(earlier)
    assert {path.name for path in earlier.iterdir()} == RECORDS | USERS | {".workbench-settings"}


def test_a_live_saves_hidden_folder_is_left_to_it(run, measles_folder, tmp_path, monkeypatch):
    whole, writing, resume = contents(measles_folder), threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (writing.set(), resume.wait()))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(run.save, tmp_path)
        writing.wait()
        second = pool.submit(run_folder.write, tmp_path, whole)
        threading.Timer(0.2, resume.set).start()
        first.result(), second.result()
    assert contents(tmp_path) == whole


def hold_open(monkeypatch, held):
    """As Windows treats a file that another program has open."""

    def refusing(function):
        def guarded(*paths, **keywords):
            if held in map(Path, paths):
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return function(*paths, **keywords)

        return guarded

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("held", ["draws-3-negative_binomial.nc", "draws-4-zero_inflated.nc", "results.json"])
def test_a_file_that_is_held_open_leaves_the_earlier_run(measles_folder, earlier, monkeypatch, held, has_links):
    before = contents(earlier)
    files = {name: data + b" " for name, data in contents(measles_folder).items() if "zero" not in name}
    files["draws-1-new.nc"] = b"new"

    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    with monkeypatch.context() as patch:
        hold_open(patch, earlier / held)
        if not has_links:
            patch.setattr(os, "link", no_link)
        with pytest.raises(wb.InputError, match=f"is intact. {held} cannot be replaced.*Close any program") as raised:
            run_folder.write(earlier, files)
    assert "space" not in str(raised.value)
    assert contents(earlier) == before
    run_folder.write(earlier, files)
    assert set(contents(earlier)) == set(files) | USERS


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO, errno.EACCES])
def test_only_a_full_disk_is_called_full(run, tmp_path, monkeypatch, code):
    def fail(descriptor):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(wb.InputError, match=os.strerror(code)) as raised:
        run.save(tmp_path)
    assert ("Free some space" in str(raised.value)) == (code == errno.ENOSPC)


def test_a_read_only_run_opens(earlier, monkeypatch):
    real_open = os.open

    def read_only(path, flags, *rest, **keywords):  # permissions alone would not stop root
        if flags & os.O_CREAT and Path(path).parent == earlier:
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, flags, *rest, **keywords)

    monkeypatch.setattr(os, "open", read_only)
    earlier.chmod(0o555)
    assert wb.load(earlier).draws("poisson").posterior["beta0"].shape == (4, 1000)
    earlier.chmod(0o755)


def test_an_opened_run_never_takes_another_runs_files(tmp_path):
    def counts(values):
        return wb.regress(pd.DataFrame({"y": values}), "y ~ 1", family="poisson", profile=False)

    counts([1, 2, 3]).save(tmp_path)
    opened = wb.load(tmp_path)
    opened.save(tmp_path)
    assert opened.predict(pd.DataFrame({"x": [0]}))["mean"][0] == pytest.approx(2)
    counts([7, 8, 9]).save(tmp_path)
    for use in (
        opened.draws,
        lambda: opened.save(tmp_path / "copy"),
        lambda: run_folder.write_report(tmp_path, "", opened.results),
    ):
        with pytest.raises(wb.InputError, match="Another run has been saved"):
            use()


@pytest.mark.parametrize(
    "labels",
    [
        [3, 1],
        [0.5, np.nan],
        [True, False],
        ["é ∕ a", ""],
        pd.Index(["a", "b"], dtype=object),
        pd.to_datetime(["2020-01-01 00:00:00.0", "2020-03-01 12:30:00.5"]),
        pd.to_datetime(["2020-01-01", None]),
        pd.to_timedelta(["1 day", "36 hours"]),
        [],
    ],
)
def test_the_draws_are_read_back_as_if_xarray_had_written_them(labels):
    values = np.arange(3.0 * len(labels)).reshape(3, -1)
    variables = {
        "double": (("draw", "site"), np.where(values == 1, np.nan, values)),
        "single": (("draw", "site"), values.astype(np.float32)),
        "count": (("draw", "site"), values.astype(int)),
        "diverging": ("draw", [True, False, False]),
        "scalar": 2.5,
    }
    dataset = xr.Dataset(variables, {"draw": range(3), "site": labels}, {"sampling_method": "NUTS", "divergences": 1})
    tree = xr.DataTree.from_dict({"posterior": dataset, "observed_data": dataset[["count"]]})
    ours, xarrays = (
        xr.open_datatree(io.BytesIO(content), engine="h5netcdf").load()
        for content in (as_netcdf(tree), tree.to_netcdf(engine="h5netcdf"))
    )
    xr.testing.assert_identical(ours, xarrays)
    for name, variable in xarrays["posterior"].variables.items():
        assert ours["posterior"][name].dtype == variable.dtype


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
    assert "negative_binomial (boundary)" in run.details()
    assert "&lt;h2&gt;Findings" in run._repr_html_()


@pytest.mark.skipif(os.name == "nt", reason="Its permissions are not modes")
def test_files_are_staged_in_a_folder_with_ordinary_permissions(tmp_path, monkeypatch):
    """On Windows they keep those of the folder in which they were made."""
    saved, modes, mkdir = Path(__file__).parent / "saved", set(), os.mkdir
    run = wb.load(saved / "format-3")

    def recording(path, mode=0o777):
        modes.add(mode)
        mkdir(path, mode)

    page = run.validate(saved / "inputs" / "simulated.csv")
    assert page.html
    monkeypatch.setattr(os, "mkdir", recording)
    run.save(tmp_path / "run")
    run.export(tmp_path / "paper.md")
    page.save(tmp_path / "validation.html")
    assert modes == {0o777}
