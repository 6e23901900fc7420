"""Save a run in a folder, and open it again.

A run is written whole or not at all, and no file of the user's in its folder is touched. `ownership` tells whose each
file is, and `swap` changes several files as one. This module joins them, and turns each failure into advice.
"""

import errno
import filecmp
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from workbench.common.errors import InputError
from workbench.results.records.base import Record
from workbench.results.records.run_results import FORMAT, Results
from workbench.results.store import swap
from workbench.results.store.ownership import (
    DRAWS,
    FITS,
    FIXED_NAMES,
    PRIVATE,
    REPORT,
    REPORT_DATA,
    RESULTS,
    draws_file,
    files_of_run,
    is_validation_page,
    saved_format,
    subject_of_run,
)

__all__ = ["FITS", "PRIVATE", "REPORT", "REPORT_DATA", "RESULTS", "draws_file"]


_ELSEWHERE = "choose another folder with --out"


class EarlierRun(NamedTuple):
    """What became of the run that a folder held before a save."""

    subject: str | None  # None if its results were damaged
    moved_to: Path | None  # None if it was replaced


# Saving.


def check_destination(folder: Path) -> None:
    """Refuse a folder in which a run could not be saved, so that the user learns of it before waiting for a fit."""
    try:
        nearest_existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not nearest_existing.is_dir() or not os.access(nearest_existing, os.W_OK):
            raise InputError(f"{nearest_existing} is not a folder that can be written to. Choose another with --out.")
        if nearest_existing == folder:
            with swap.locked(folder):
                _replaceable(folder, (*FIXED_NAMES, PRIVATE))
    except OSError as error:
        raise InputError(f"{folder} cannot be used. {_cause_and_fix(error)}") from None


def write(folder: Path, files: Mapping[str, bytes], must_keep: Callable[[], bool] | None = None) -> EarlierRun | None:
    """Save a whole run in the folder, in place of any earlier one.

    Parameters
    ----------
    files
        The content of each of the run's files, by name.
    must_keep
        Says whether the earlier run must be moved aside, and not replaced. It is asked while no other save can come
        between.

    Returns
    -------
    EarlierRun or None
        What became of the earlier run, or None if there was none.

    Raises
    ------
    InputError
        If a file of the user's or a run of a later format is in the way, or the system refuses the change.
    """
    with _writing(folder):
        earlier_files = _replaceable(folder, files)
        subject = subject_of_run(folder)
        is_kept = bool(earlier_files) and must_keep is not None and must_keep()
        keeping = _moving_aside(folder, earlier_files) if is_kept else nullcontext()
        with keeping as moved_to:
            swap.replace_files(folder, files, stale=earlier_files - set(files))
        return EarlierRun(subject, moved_to) if earlier_files else None


@contextmanager
def _moving_aside(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Copy a run and its validation pages to a new folder, and yield that folder while the run is replaced.

    The copy is whole before any file is replaced, so a process that dies leaves the run twice, and never not at all.
    After an error the copy is deleted, unless it has become the only one.
    """
    pages = [page for page in folder.glob("validation-*.html") if is_validation_page(page)]
    aside = _new_folder_beside(folder)
    is_copied = False
    try:
        for file in (*(folder / name for name in names), *pages):
            if file.is_file():
                swap.duplicate(file, aside / file.name)
        is_copied = True
        yield aside
    except BaseException:
        if not is_copied or _is_still_in(folder, aside):
            shutil.rmtree(aside, ignore_errors=True)
        raise
    for page in pages:
        with suppress(OSError):  # the new run is saved, and a page that stays does no harm
            page.unlink()


def _new_folder_beside(folder: Path) -> Path:
    """Make and return the first free folder of NAME-1, NAME-2 and so on."""
    number = 1
    while True:
        beside = folder.with_name(f"{folder.name}-{number}")
        try:
            beside.mkdir()
            return beside
        except FileExistsError:
            number += 1


def _is_still_in(folder: Path, copy: Path) -> bool:
    """Return whether the folder still holds the copied run. An interrupt may come after the new one took its place."""
    names = [file.name for file in copy.iterdir()]
    if swap.is_unfinished(folder):
        return False
    identical, _, _ = filecmp.cmpfiles(folder, copy, names, shallow=False)
    return identical == names


def write_report(folder: Path, page: str, drawn_from: Results) -> None:
    """Replace a saved run's report, unless the folder no longer holds the results that the page was drawn from."""
    with _writing(folder):
        _replaceable(folder, [REPORT])
        require_unchanged(folder, drawn_from)
        swap.replace_files(folder, {REPORT: page.encode()}, stale=())


def write_validation(file: Path, page: str) -> None:
    """Write a validation page whole or not at all, and over no file but an earlier validation page."""
    try:
        if os.path.lexists(file) and not is_validation_page(file):
            raise InputError(f"{file} is not an earlier validation, and would be overwritten. Name another with --out.")
        file.parent.mkdir(parents=True, exist_ok=True)
        with swap.scratch_folder(file.parent, ".validation-") as scratch:
            (scratch / REPORT).write_bytes(page.encode())
            (scratch / REPORT).replace(file)
    except OSError as error:
        raise InputError(f"{file} could not be written: {error.strerror}. Name another file with --out.") from None


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """Make the folder and hold its lock. If the system refuses anything, tell the user what state it is left in."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with swap.locked(folder):
            yield
    except OSError as error:
        if _is_part_way(folder):
            state = "Its files are part way through a change, which the next command to open it completes."
        else:
            state = "Any earlier run there is intact."
        raise InputError(f"The run could not be saved in {folder}. {state} {_cause_and_fix(error)}") from None


def _is_part_way(folder: Path) -> bool:
    """Return whether the folder has an unfinished change. One that cannot be entered is taken to have none."""
    return os.access(folder, os.X_OK) and swap.is_unfinished(folder)


def _cause_and_fix(error: OSError) -> str:
    cause = error.strerror or str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{cause}. Free some space, or {_ELSEWHERE}."
    if isinstance(error, swap.RefusedError):
        return (
            f"{Path(error.filename).name} cannot be replaced: {cause}. Close any program that has it open, such as a "
            f"notebook, and try again, or {_ELSEWHERE}."
        )
    return f"{cause}. Check that you can write there, or {_ELSEWHERE}."


def _replaceable(folder: Path, names: Collection[str]) -> set[str]:
    """Return the earlier run's files, or refuse if writing files of these names would lose anything else.

    The caller holds the folder's lock.
    """
    _settle(folder)
    earlier_files = files_of_run(folder, names)
    version = saved_format(folder) if earlier_files else None
    if version is not None and version > FORMAT:
        raise InputError(
            f"The run in {folder} has format {version}, from a later release, and would be overwritten. "
            f"Upgrade the workbench, or {_ELSEWHERE}."
        )
    foreign = sorted(name for name in set(names) - earlier_files if os.path.lexists(folder / name))
    if foreign:
        raise InputError(
            f"{folder / foreign[0]} is not from an earlier run, and would be overwritten. Move it, or {_ELSEWHERE}."
        )
    return earlier_files


def _settle(folder: Path) -> None:
    """Finish what a killed save left. If that is refused and undone, the folder holds a whole run all the same."""
    _require_known_format(folder, saved_format(folder / swap.COMMITTED))
    try:
        swap.finish(folder)
    except swap.RefusedError:
        if swap.is_unfinished(folder):
            raise


def _require_known_format(folder: Path, version: int | None) -> None:
    if version is not None and version > FORMAT:
        raise InputError(
            f"The run in {folder} has format {version}, from a later release. Upgrade the workbench to open it."
        )


# Opening.


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Hold the folder against any save, so that all the files that are read meanwhile belong to one run.

    The readers below are to be called within this, which also turns an `OSError` of theirs into an `InputError`.
    """
    with ExitStack() as held:
        try:
            if folder.is_dir():
                with suppress(OSError):  # a folder that is read-only has no room for a lock
                    held.enter_context(swap.locked(folder))
                _settle(folder)
            yield
        except OSError as error:
            if _is_part_way(folder):
                raise InputError(
                    f"A save in {folder} was cut short, and cannot be finished: {error.strerror}. Close any program "
                    "that has its files open, or copy the folder to where you can write."
                ) from None
            raise InputError(
                f"{error.filename or folder} cannot be read: {error.strerror}. Check that you may read it."
            ) from None


def read_results(folder: Path) -> Results:
    """Return the run's results as they were saved, or refuse a folder with no run or with one of a later format."""
    if not (folder / RESULTS).is_file() and not files_of_run(folder):
        raise InputError(f"{folder} holds no saved run: it has no {RESULTS}. Name the folder that run or fit wrote.")
    _require_known_format(folder, saved_format(folder))
    return read(folder, RESULTS, Results)


def require_unchanged(folder: Path, loaded: Results) -> None:
    """Refuse to go on if another run has been saved in the folder since these results were read from it."""
    if read_results(folder).to_json() != loaded.to_json():
        raise InputError(f"Another run has been saved in {folder} since this one was opened. Open the folder again.")


def read[R: Record](folder: Path, name: str, record: type[R]) -> R:
    """Return one of the run's JSON files as a record of that type, or refuse one that is missing or damaged."""
    if not (folder / name).is_file():
        raise damage(folder, name, "is missing")
    try:
        return record.model_validate_json((folder / name).read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its start"
        raise damage(folder, name, f"is damaged at {where}: {first['msg']}") from None


def draws_path(folder: Path, name: str) -> Path:
    """Return the path of a file of draws. The name comes from a saved file, so it is not trusted to be one."""
    if not DRAWS.fullmatch(name) or not (folder / name).is_file():
        raise InputError(f"The draws of this run, {name}, are not in {folder}. Run the analysis again.")
    return folder / name


def damage(folder: Path, name: str, fault: str) -> InputError:
    """Return the error for a fault in one of the run's files, with advice that `write` will let the user follow."""
    not_of_run = {*FIXED_NAMES, PRIVATE} - files_of_run(folder)
    in_the_way = any(os.path.lexists(folder / other) for other in not_of_run)
    advice = "Run the analysis again, with another folder as --out." if in_the_way else "Run the analysis again."
    return InputError(f"{folder / name} {fault}. {advice}")
