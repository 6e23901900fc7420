"""Draw the report in a second process, which loads Matplotlib while the first is fitting."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from workbench.common.threads import cores
from workbench.results.records.report_data import ReportData
from workbench.results.records.run_results import Results
from workbench.run_files import Drawer


@contextmanager
def drawer() -> Iterator[Drawer | None]:
    """Start the second process, and yield the function that sends it a run. With one core, yield None.

    The page is None if that process broke. The first then draws the page itself, and so meets the error.
    """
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

        def begin(results: Results, report_data: ReportData) -> Callable[[], str | None]:
            assert process.stdin
            with suppress(OSError):
                process.stdin.write(f"{results.to_json()}\n{report_data.to_json()}\n".encode())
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
    """Read a run from standard input, and write its page to standard output."""
    gc.disable()  # the process is short-lived
    from workbench.report.html.page import render, templates

    environment = templates()
    for name in environment.list_templates(["html"]):  # compiled while there is time to spare
        environment.get_template(name)
    results = Results.model_validate_json(sys.stdin.buffer.readline())
    report_data = ReportData.model_validate_json(sys.stdin.buffer.readline())
    sys.stdout.buffer.write(render(results, report_data, environment).encode())
    sys.stdout.buffer.flush()
    os._exit(0)  # there is nothing to put away


if __name__ == "__main__":
    _draw()
