"""Name a run's files, and tell which files of those names in a folder really belong to a run.

A save replaces an earlier run's files and no others, so a user's own results.json or report.html is never lost. An
intact run lists its files. A damaged one is recognised by what is left of them.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

RESULTS = "results.json"
REPORT_DATA = "exhibits.json"
FITS = "fits.json"
REPORT = "report.html"
FIXED_NAMES = (RESULTS, REPORT_DATA, FITS, REPORT)  # which runs of every format have
PRIVATE = "private.json"  # since format 4
DRAWS = re.compile(r"draws-[\w-]+\.nc")

# How each file begins, without its white space.
_OPENINGS = {
    RESULTS: b'{"format":',
    REPORT_DATA: b'{"columns":[',
    FITS: b'{"origin":{',
    PRIVATE: b'{"inputs":',
    REPORT: b'<!doctypehtml><htmllang="en">',
}
_OPENING_LENGTH = 200  # bytes
_LEAST_REMAINS = 3  # so many files that begin as a run's do are no coincidence
_LONGEST_MODEL_NAME = 40  # in a file's name
_NOT_JSON = object()  # since None is JSON's null


def draws_file(position: int, model: str) -> str:
    """Return the name of the file for a model's draws, given its position from 0 and its name."""
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", model).strip("-")[:_LONGEST_MODEL_NAME]
    return f"draws-{position + 1}-{slug}".rstrip("-") + ".nc"


def is_run_name(name: str) -> bool:
    """Return whether a run could have a file of this name."""
    return name in (*FIXED_NAMES, PRIVATE) or bool(DRAWS.fullmatch(name))


def is_validation_page(path: Path) -> bool:
    """Return whether the file is a page that `validate` wrote."""
    return b'<metaname="generator"content="workbenchvalidate">' in _opening(path)


def saved_format(folder: Path) -> int | None:
    """Return the format of the results in the folder, even if they are cut short, or None if they state none."""
    results = _read_json(folder / RESULTS)
    if isinstance(results, dict):
        return results["format"] if isinstance(results.get("format"), int) else None
    stated = re.match(rb'\{"format":(\d{1,9})', _opening(folder / RESULTS))
    return int(stated[1]) if stated else None


def subject_of_run(folder: Path) -> str | None:
    """Return the title and the table of a run of any format, or None if its results are damaged."""
    results = _read_json(folder / RESULTS)
    try:
        if results.get("data"):
            return f"{results['title']}, on {results['data']['source']}"
        return str(results["title"])
    except (KeyError, TypeError, AttributeError):
        return None


def files_of_run(folder: Path, incoming: Iterable[str] = ()) -> set[str]:
    """Return the names of the files that an earlier run left in the folder.

    Parameters
    ----------
    incoming
        The names of the files that are about to be saved. A damaged run cannot list its draws, so it is taken to own
        any draws that have one of these names.
    """
    private = {PRIVATE} if _begins_as_written(folder / PRIVATE) else set()
    listed = _listed_files(_read_json(folder / RESULTS))
    if listed is not None:
        return listed | private
    if not _has_remains(folder):
        return set()
    fits = _read_json(folder / FITS)
    models = fits["models"] if _are_fits(fits) else ()
    draws = {path.name for path in folder.glob("draws-*.nc") if _is_named_for_one_of(path.name, models)}
    remnants = {name for name in FIXED_NAMES if _is_remnant(folder / name)}
    return remnants | private | draws | set(filter(DRAWS.fullmatch, incoming))


def _listed_files(results: Any) -> set[str] | None:
    """Return the files of a run by its own account, or None if this JSON is not the results of a run.

    Only the name of a file of draws is believed, so edited results cannot claim any other file.
    """
    try:
        if "likelihood-workbench" not in results["provenance"]["versions"]:
            return None
        posteriors = [model.get("posterior") or {} for model in results["models"]]
        draws = {posterior.get("file") or "" for posterior in posteriors}
        return {*FIXED_NAMES, *filter(DRAWS.fullmatch, draws)}
    except (KeyError, TypeError, AttributeError):
        return None


def _has_remains(folder: Path) -> bool:
    """Return whether a run was here. One whole record shows that, and so do several files that begin as a run's do."""
    return (
        _are_fits(_read_json(folder / FITS))
        or _is_report_data(_read_json(folder / REPORT_DATA))
        or sum(_begins_as_written(folder / name) for name in FIXED_NAMES) >= _LEAST_REMAINS
    )


def _are_fits(content: Any) -> bool:
    return isinstance(content, dict) and "origin" in content and isinstance(content.get("models"), dict)


def _is_report_data(content: Any) -> bool:
    return isinstance(content, dict) and "columns" in content and isinstance(content.get("models"), list)


def _is_remnant(path: Path) -> bool:
    """Return whether a file among a run's remains is one of them. Another whole page or JSON is the user's."""
    if not path.is_file():
        return False
    if path.name == REPORT:
        page = path.read_bytes()
        is_cut_short = b"</html>" not in page
        return b">Likelihood workbench<" in page or (is_cut_short and _begins_as_written(path))
    content = _read_json(path)
    if content is _NOT_JSON or not content:
        return True
    if path.name == RESULTS:
        return isinstance(content, dict) and isinstance(content.get("format"), int)
    return _begins_as_written(path)


def _is_named_for_one_of(name: str, models: Iterable[str]) -> bool:
    """Return whether a run would give this name to the draws of one of these models, at some position."""
    numbered = re.match(r"draws-(\d+)", name)
    return numbered is not None and any(name == draws_file(int(numbered[1]) - 1, model) for model in models)


def _begins_as_written(path: Path) -> bool:
    """Return whether the file begins as a run's file of its name does, for as far as it goes. An empty one does."""
    expected = _OPENINGS[path.name]
    return path.is_file() and expected.startswith(_opening(path)[: len(expected)])


def _opening(path: Path) -> bytes:
    """Return a file's first bytes without white space, and without the zeros with which a crash can fill a file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return re.sub(rb"[\s\0]", b"", file.read(_OPENING_LENGTH))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else _NOT_JSON
    except (ValueError, RecursionError):
        return _NOT_JSON
