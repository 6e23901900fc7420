"""The report drawn in a second process, which loads Matplotlib while the first is fitting."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from workbench.common.threads import cores
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results
from workbench.run import Drawer


@contextmanager
def drawer() -> Iterator[Drawer | None]:
    """None with one core. A page is None if that process broke, so that the first can find out why."""
    if cores() < 2:
        yield None
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
    ) as process:

        def begin(results: Results, exhibits: ReportData) -> Callable[[], str | None]:
            assert process.stdin
            with suppress(OSError):
                process.stdin.write(f"{results.to_json()}\n{exhibits.to_json()}\n".encode())
                process.stdin.flush()
            return finish

        def finish() -> str | None:
            page = process.communicate()[0]
            return None if process.returncode else page.decode()

        try:
            yield begin
        finally:
            process.kill()


def _draw() -> None:
    gc.disable()
    from workbench.report.html.page import render, templates

    environment = templates()
    for name in environment.list_templates(["html"]):  # compiled while there is time to spare
        environment.get_template(name)
    results = Results.model_validate_json(sys.stdin.buffer.readline())
    exhibits = ReportData.model_validate_json(sys.stdin.buffer.readline())
    sys.stdout.buffer.write(render(results, exhibits, environment).encode())
    sys.stdout.buffer.flush()
    os._exit(0)  # there is nothing to put away


if __name__ == "__main__":
    _draw()
