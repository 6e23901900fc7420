"""Take the folders and addresses out of the command that a run records, so that its results can be passed on."""

import shlex
from pathlib import PureWindowsPath
from typing import NamedTuple

from workbench.options import Options, Output, Request, declared_options
from workbench.results.records.base import updated
from workbench.results.records.run_results import Results

UNTITLED = "A hand-written study"

_DECLARED = declared_options(Request, Options, Output)
SWITCHES = {declared.option.flag for declared in _DECLARED if declared.is_switch}
_LEFT_OUT = {declared.option.flag for declared in _DECLARED if not declared.option.is_saved}


class _Argument(NamedTuple):
    flag: str | None  # None for a positional argument
    value: str | None  # None for a switch


def without_folders(results: Results, is_bundled: bool) -> Results:
    """Return the results with only a file's name for each path in their command, and no option that is not saved.

    `is_bundled` is whether the command's study is a bundled one's name, and not a path.
    """
    if results.provenance.command is None:
        return results
    try:
        program, verb, *typed = shlex.split(results.provenance.command)
    except ValueError:  # it has been edited
        return _with_command(results, "workbench")

    words = [program, verb]
    has_seen_input = False
    for flag, value in _arguments(typed):
        if flag in _LEFT_OUT:
            continue
        if flag == "--data":
            value = _file_name(value or "")
        elif flag is None and value is not None and not has_seen_input:
            has_seen_input = True
            path = _input_path(value, may_be_folder=verb == "run" and not is_bundled)
            value = path.name
            # An earlier release called a study that has no docstring after its folder.
            if path.name == "study.py" and results.title == path.parent.name:
                results = updated(results, title=UNTITLED)
        words += [word for word in (flag, value) if word is not None]
    return _with_command(results, shlex.join(words))


def _with_command(results: Results, command: str) -> Results:
    return updated(results, provenance=updated(results.provenance, command=command))


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # which splits at either slash, as a run may come from any system


def _input_path(typed: str, may_be_folder: bool) -> PureWindowsPath:
    """Return the path of the command's table or study. A study that is given by its folder is the study.py in it."""
    path = PureWindowsPath(typed)
    if may_be_folder and not path.name.lower().endswith(".py"):
        return path / "study.py"
    return path


def _arguments(words: list[str]) -> list[_Argument]:
    """Pair each flag of a command with its value."""
    arguments = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            arguments.append(_Argument(word, None))
            arguments += [_Argument(None, positional) for positional in remaining]
        elif not word.startswith("--"):
            arguments.append(_Argument(None, word))
        elif word in SWITCHES:
            arguments.append(_Argument(word, None))
        else:
            flag, equals, value = word.partition("=")
            arguments.append(_Argument(flag, value if equals else next(remaining, None)))
    return arguments
