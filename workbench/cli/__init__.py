"""The command line. It parses the arguments, calls the rest of the package, and prints."""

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
