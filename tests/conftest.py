import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

os.environ["WORKBENCH_DEBUG"] = "1"  # a stage that breaks fails its test

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def call(*arguments, cwd):
    environment = {**os.environ, "COLUMNS": "200"}
    done = subprocess.run(
        [sys.executable, "-m", "workbench", *map(str, arguments)],
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        env=environment,
    )
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return done


@pytest.fixture
def process(tmp_path):
    """The real command, in an empty folder."""
    return lambda *arguments: call(*arguments, cwd=tmp_path)


@pytest.fixture
def command(tmp_path):
    """The same within this process, which saves loading the libraries again."""
    import pymc  # noqa: F401  (it keeps for good whichever stream it finds when it is imported)

    from workbench.cli.commands import run_app

    def called(*arguments):
        output, errors = io.StringIO(), io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(errors):
            patch.chdir(tmp_path)
            patch.setenv("COLUMNS", "200")
            patch.setattr(sys, "argv", ["workbench", *map(str, arguments)])
            patch.setattr("workbench.cli.report_process.cores", lambda: 1)
            with pytest.raises(SystemExit) as stopped:
                run_app()
        return SimpleNamespace(returncode=stopped.value.code, stdout=output.getvalue(), stderr=errors.getvalue())

    return called


@pytest.fixture
def cluster(tmp_path):
    """A real Dask scheduler on loopback, with two workers' processes."""
    from distributed import Client

    def start(*arguments):
        on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        words = [sys.executable, "-m", "dask", *arguments, *on_loopback, "--scheduler-file", "scheduler.json"]
        return subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.DEVNULL)

    scheduler = start("scheduler", "--port", "0")
    workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield SimpleNamespace(address=json.loads((tmp_path / "scheduler.json").read_text())["address"], workers=workers)
    finally:
        for process in (scheduler, *workers):
            process.kill()
            process.wait()


@pytest.fixture(scope="session")
def measles_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measles")
    assert call("run", "measles", cwd=folder).returncode == 0
    return folder / "reports" / "measles"


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-background-networking"])
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """Opens a file in Chromium. The test fails on a console error, a dialog or a network request."""
    faults = []

    def opened(path, width=1100):
        page = chromium.new_page(viewport={"width": width, "height": 900})
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for context in chromium.contexts:
        context.close()
    assert faults == []
