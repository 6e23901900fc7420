"""The names of a run's files, and which files of those names in a folder are really a run's."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

FIXED_NAMES = RESULTS, EXHIBITS, FITS, REPORT = "results.json", "exhibits.json", "fits.json", "report.html"
PRIVATE = "private.json"  # since format 4
DRAWS = re.compile(r"draws-[\w-]+\.nc")

# How each file begins, without its white space.
_OPENINGS = {
    RESULTS: b'{"format":',
    EXHIBITS: b'{"columns":[',
    FITS: b'{"origin":{',
    PRIVATE: b'{"inputs":',
    REPORT: b'<!doctypehtml><htmllang="en">',
}
_NOT_JSON = object()


def draws_file(position: int, model: str) -> str:
    return f"draws-{position + 1}-{re.sub(r'[^A-Za-z0-9_]+', '-', model).strip('-')[:40]}".rstrip("-") + ".nc"


def is_run_name(name: str) -> bool:
    return name in (*FIXED_NAMES, PRIVATE) or bool(DRAWS.fullmatch(name))


def is_validation_page(path: Path) -> bool:
    return b'<metaname="generator"content="workbenchvalidate">' in _opening(path)


def saved_format(folder: Path) -> int | None:
    """Of the results in the folder, even if they are cut short."""
    results = _json(folder / RESULTS)
    if isinstance(results, dict):
        return results["format"] if isinstance(results.get("format"), int) else None
    stated = re.match(rb'\{"format":(\d{1,9})', _opening(folder / RESULTS))
    return int(stated[1]) if stated else None


def subject_of_run(folder: Path) -> str | None:
    """Its title and its table, in any format. None if the results are damaged."""
    results = _json(folder / RESULTS)
    try:
        return f"{results['title']}, on {results['data']['source']}" if results.get("data") else str(results["title"])
    except (KeyError, TypeError, AttributeError):
        return None


def files_of_run(folder: Path, incoming: Iterable[str] = ()) -> set[str]:
    """What an earlier run left in the folder: by its own account or, where that is damaged, by the look of each file.

    A damaged run cannot list its draws, so it is taken to own those that have an `incoming` name.
    """
    private = {PRIVATE} if _begins_as_written(folder / PRIVATE) else set()
    if (listed := _listed(_json(folder / RESULTS))) is not None:
        return listed | private
    if not _has_remains(folder):
        return set()
    fits = _json(folder / FITS)
    models = fits["models"] if _is_record(fits, "origin", dict) else ()
    draws = {path.name for path in folder.glob("draws-*.nc") if _holds_draws_of(path.name, models)}
    remnants = {name for name in FIXED_NAMES if _is_remnant(folder / name)}
    return remnants | private | draws | set(filter(DRAWS.fullmatch, incoming))


def _listed(results: Any) -> set[str] | None:
    try:
        if "likelihood-workbench" not in results["provenance"]["versions"]:
            return None
        draws = {(model.get("posterior") or {}).get("file") or "" for model in results["models"]}
        return {*FIXED_NAMES, *filter(DRAWS.fullmatch, draws)}
    except (KeyError, TypeError, AttributeError):
        return None


def _has_remains(folder: Path) -> bool:
    """One whole record of a run shows that it was here, and so do three files that begin as a run's do."""
    return (
        _is_record(_json(folder / FITS), "origin", dict)
        or _is_record(_json(folder / EXHIBITS), "columns", list)
        or sum(_begins_as_written(folder / name) for name in FIXED_NAMES) >= 3
    )


def _is_record(content: Any, key: str, container: type) -> bool:
    return isinstance(content, dict) and key in content and isinstance(content.get("models"), container)


def _is_remnant(path: Path) -> bool:
    """Whether a file among a run's remains is one of them. A whole page or whole JSON of another kind is the user's."""
    if not path.is_file():
        return False
    if path.name == REPORT:
        page = path.read_bytes()
        return b">Likelihood workbench<" in page or (_begins_as_written(path) and b"</html>" not in page)
    content = _json(path)
    if content is _NOT_JSON or not content:
        return True
    if path.name == RESULTS:
        return isinstance(content, dict) and isinstance(content.get("format"), int)
    return _begins_as_written(path)


def _holds_draws_of(name: str, models: Iterable[str]) -> bool:
    numbered = re.match(r"draws-(\d+)", name)
    return numbered is not None and any(name == draws_file(int(numbered[1]) - 1, model) for model in models)


def _begins_as_written(path: Path) -> bool:
    expected = _OPENINGS[path.name]
    return path.is_file() and expected.startswith(_opening(path)[: len(expected)])


def _opening(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return re.sub(rb"[\s\0]", b"", file.read(200))  # a crash can leave a file full of zeros


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else _NOT_JSON
    except (ValueError, RecursionError):
        return _NOT_JSON
