"""A run's account of itself, without the folders and addresses that were typed."""

import shlex
from pathlib import PureWindowsPath

from workbench.results.records.base import updated
from workbench.results.records.run_results import Results

SWITCHES = ("--no-sample", "--no-profile", "--robust", "--case-control", "--name-groups", "--json", "--details")
UNTITLED = "A hand-written study"
_LEFT_OUT = ("--out", "--scheduler")  # neither bears on any number


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # which splits at either slash, as a run may come from any system


def without_folders(results: Results, is_bundled: bool) -> Results:
    """`is_bundled` is whether the command's study is a bundled one's name, and not a path."""
    if results.provenance.command is None:
        return results
    try:
        program, verb, *arguments = shlex.split(results.provenance.command)
    except ValueError:  # it has been edited
        return updated(results, provenance=updated(results.provenance, command="workbench"))
    words, has_input = [program, verb], False
    for option, value in _options_and_values(arguments):
        if option == "--data":
            value = _file_name(value or "")
        elif option is None and value is not None and not has_input:
            has_input, name = True, _file_name(value)
            is_folder = verb == "run" and not is_bundled and not name.lower().endswith(".py")
            folder = name if is_folder else PureWindowsPath(value).parent.name
            value = "study.py" if is_folder else name
            if value == "study.py" and results.title == folder:  # as an earlier release called one with no docstring
                results = updated(results, title=UNTITLED)
        if option not in _LEFT_OUT:
            words += [word for word in (option, value) if word is not None]
    return updated(results, provenance=updated(results.provenance, command=shlex.join(words)))


def _options_and_values(arguments: list[str]) -> list[tuple[str | None, str | None]]:
    """A positional argument has no option, and a switch has no value."""
    pairs: list[tuple[str | None, str | None]] = []
    remaining = iter(arguments)
    for word in remaining:
        if word == "--":
            pairs += [(word, None), *((None, positional) for positional in remaining)]
        elif not word.startswith("--"):
            pairs.append((None, word))
        elif word in SWITCHES:
            pairs.append((word, None))
        else:
            option, equals, value = word.partition("=")
            pairs.append((option, value if equals else next(remaining, None)))
    return pairs
