"""The command line: parse, call, print."""

from workbench.cli.commands import main

__all__ = ["main"]
