"""A run's folder. It is written whole or not at all, and no file of the user's in it is touched."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import ValidationError

from workbench.errors import InputError
from workbench.results.base import Record
from workbench.results.records import FORMAT, Results

FIXED_NAMES = RESULTS, EXHIBITS, FITS, REPORT = "results.json", "exhibits.json", "fits.json", "report.html"
_DRAWS = re.compile(r"draws-[\w-]+\.nc")
_COMPLETE = ".workbench-complete"  # a finished run that is still to be moved into place
_STALE = ".stale"  # in it: the earlier run's draws that this one does not replace


def draws_file(position: int, model: str) -> str:
    return f"draws-{position + 1}-{re.sub(r'[^A-Za-z0-9_]+', '-', model).strip('-')[:40]}".rstrip("-") + ".nc"


def netcdf_name(name: str) -> str:
    return name.replace("/", "∕")  # netCDF reads a slash as a path


def files_of_run(folder: Path) -> set[str]:
    """What an earlier run left in the folder, by its own account."""
    try:
        saved = json.loads((folder / RESULTS).read_bytes())
        if "likelihood-workbench" not in saved["provenance"]["versions"]:
            return set()
        draws = {(model.get("posterior") or {}).get("file") or "" for model in saved["models"]}
        return {*FIXED_NAMES, *filter(_DRAWS.fullmatch, draws)}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return set()


def check_destination(folder: Path, names: Iterable[str] = FIXED_NAMES) -> None:
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"{existing} is not a folder that can be written to. Choose another with --out.")
        _move_into_place(folder)
        foreign = sorted(name for name in set(names) - files_of_run(folder) if os.path.lexists(folder / name))
    except OSError as error:
        raise InputError(f"{folder} cannot be used: {error.strerror}. Choose another folder with --out.") from None
    if foreign:
        raise InputError(
            f"{folder / foreign[0]} is not from an earlier run, and would be overwritten. "
            "Move it, or choose another folder with --out."
        )


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Nothing of the earlier run changes until every file is on the disk."""
    check_destination(folder, files)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".workbench-", dir=folder) as scratch:
            staged = Path(scratch, "run")
            staged.mkdir()
            for name, content in files.items():
                with (staged / name).open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            (staged / _STALE).write_text("\n".join(files_of_run(folder) - set(files) if RESULTS in files else []))
            try:
                staged.rename(folder / _COMPLETE)
                _move_into_place(folder)
            except KeyboardInterrupt:
                _move_into_place(folder)
                raise
    except OSError as error:
        raise InputError(
            f"The run could not be saved in {folder}: {error.strerror or error}. Any earlier run there is intact. "
            "Free some space, or choose another folder with --out."
        ) from None


def _move_into_place(folder: Path) -> None:
    """Only renames, which need no space. If the process dies among them, the next one to open the folder finishes."""
    complete = folder / _COMPLETE
    if complete.is_dir() and not complete.is_symlink():
        stale = complete / _STALE
        for name in filter(_DRAWS.fullmatch, stale.read_text().split() if stale.exists() else []):
            (folder / name).unlink(missing_ok=True)
        for path in complete.iterdir():
            if path.name in FIXED_NAMES or _DRAWS.fullmatch(path.name):
                path.replace(folder / path.name)
        shutil.rmtree(complete)


def read_results(folder: Path) -> Results:
    _move_into_place(folder)
    if not (folder / RESULTS).is_file():
        raise InputError(f"{folder} holds no saved run: it has no {RESULTS}. Name the folder that run or fit wrote.")
    if (version := read(folder, RESULTS, _Versioned).format) > FORMAT:
        raise InputError(
            f"The run in {folder} has format {version}, from a later release. Upgrade the workbench to open it."
        )
    return read(folder, RESULTS, Results)


class _Versioned(Record):
    format: int


def read[R: Record](folder: Path, name: str, record: type[R]) -> R:
    try:
        return record.model_validate_json((folder / name).read_bytes())
    except OSError as error:
        raise InputError(f"{folder / name} cannot be read: {error.strerror}. Run the analysis again.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its start"
        raise InputError(f"{folder / name} is damaged at {where}: {first['msg']}. Run the analysis again.") from None


def draws_path(folder: Path, name: str) -> Path:
    if not _DRAWS.fullmatch(name) or not (folder / name).is_file():
        raise InputError(f"The draws of this run, {name}, are not in {folder}. Run the analysis again.")
    return folder / name
