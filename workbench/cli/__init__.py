"""The command line: parse, call, print."""

from workbench.cli.app import main

__all__ = ["main"]
