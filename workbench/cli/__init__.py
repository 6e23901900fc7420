"""The command line. It parses the arguments, calls the rest of the package, and prints.

commands        Declares the commands and their arguments.
flags           Makes the flags from the declarations in options.py.
fit_command     Carries out `workbench run` and `workbench fit`.
destination     Decides what becomes of an earlier run in the same folder.
report_process  Draws the report in a second process.
progress_bars   Shows progress on standard error.
streams         Guards the output against a closed pipe and a full disk.
"""

import atexit
import gc
import os

from workbench.cli.commands import run_app
from workbench.cli.streams import guard_streams

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # at the usual 700, a fifth of the time for imports goes to collecting


def main() -> None:
    """Set up the process, which `workbench` has to itself, and run the command."""
    guard_streams()
    os.environ["JAX_PLATFORMS"] = "cpu"  # all that we use, whatever the user's other programs do
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # the last collection would visit every object of every library
    run_app()
