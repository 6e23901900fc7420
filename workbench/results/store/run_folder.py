"""A run's folder. It is written whole or not at all, and no file of the user's in it is touched."""

import errno
import filecmp
import io
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from workbench.common.errors import InputError
from workbench.results.records.base import Record
from workbench.results.records.run_results import FORMAT, Results
from workbench.results.store import swap
from workbench.results.store.ownership import (
    DRAWS,
    EXHIBITS,
    FITS,
    FIXED_NAMES,
    PRIVATE,
    REPORT,
    RESULTS,
    draws_file,
    files_of_run,
    is_validation_page,
    saved_format,
    subject_of_run,
)

__all__ = ["EXHIBITS", "FITS", "PRIVATE", "REPORT", "RESULTS", "draws_file"]

_ELSEWHERE = "choose another folder with --out"


class EarlierRun(NamedTuple):
    subject: str | None
    moved_to: Path | None  # None if it was replaced


def netcdf_name(name: str) -> str:
    return name.replace("/", "∕")  # netCDF reads a slash as a path


def check_destination(folder: Path) -> None:
    """Before any waiting: whether a run can be saved here."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"{existing} is not a folder that can be written to. Choose another with --out.")
        if existing == folder:
            with swap.locked(folder):
                _replaceable(folder, (*FIXED_NAMES, PRIVATE))
    except OSError as error:
        raise InputError(f"{folder} cannot be used. {_cause_and_fix(error)}") from None


def write(folder: Path, files: Mapping[str, bytes], must_keep: Callable[[], bool] | None = None) -> EarlierRun | None:
    """A whole run, in place of any earlier one. Returns what became of that, or None if there was none.

    `must_keep` is asked while no other save can come between. If it says so, the earlier run is moved aside.
    """
    with _writing(folder):
        earlier, subject = _replaceable(folder, files), subject_of_run(folder)
        is_kept = bool(earlier) and must_keep is not None and must_keep()
        with _moving_aside(folder, earlier) if is_kept else nullcontext() as moved_to:
            swap.replace_files(folder, files, earlier - set(files))
        return EarlierRun(subject, moved_to) if earlier else None


@contextmanager
def _moving_aside(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """To the first free folder of NAME-1, NAME-2 and so on, with its validation pages.

    The files are there before any is replaced, so a process that dies leaves the run twice, and never not at all.
    """
    pages = [page for page in folder.glob("validation-*.html") if is_validation_page(page)]
    aside = _new_folder_beside(folder)
    is_whole = False
    try:
        for file in (*(folder / name for name in names), *pages):
            if file.is_file():
                swap.duplicate(file, aside / file.name)
        is_whole = True
        yield aside
    except BaseException:
        if not is_whole or _is_still_in(folder, aside):
            shutil.rmtree(aside, ignore_errors=True)
        raise
    for page in pages:
        with suppress(OSError):  # the new run is saved, and a page that stays does no harm
            page.unlink()


def _new_folder_beside(folder: Path) -> Path:
    number = 1
    while True:
        try:
            (beside := folder.with_name(f"{folder.name}-{number}")).mkdir()
            return beside
        except FileExistsError:
            number += 1


def _is_still_in(folder: Path, copy: Path) -> bool:
    """An interrupt may come after the new run has taken the earlier one's place."""
    names = [file.name for file in copy.iterdir()]
    return not swap.is_unfinished(folder) and filecmp.cmpfiles(folder, copy, names, shallow=False)[0] == names


def write_report(folder: Path, page: str, drawn_from: Results) -> None:
    with _writing(folder):
        _replaceable(folder, [REPORT])
        require_unchanged(folder, drawn_from)
        swap.replace_files(folder, {REPORT: page.encode()}, ())


def write_validation(file: Path, page: str) -> None:
    """Whole or not at all, and over no file but an earlier page of its kind."""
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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with swap.locked(folder):
            yield
    except OSError as error:
        state = (
            "Its files are part way through a change, which the next command to open it completes."
            if os.access(folder, os.X_OK) and swap.is_unfinished(folder)
            else "Any earlier run there is intact."
        )
        raise InputError(f"The run could not be saved in {folder}. {state} {_cause_and_fix(error)}") from None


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
    """Under the lock: the earlier run's files, if no other stands in the way of these."""
    _settle(folder)
    own = files_of_run(folder, names)
    if own and (version := saved_format(folder) or 0) > FORMAT:
        raise InputError(
            f"The run in {folder} has format {version}, from a later release, and would be overwritten. "
            f"Upgrade the workbench, or {_ELSEWHERE}."
        )
    if foreign := sorted(name for name in set(names) - own if os.path.lexists(folder / name)):
        raise InputError(
            f"{folder / foreign[0]} is not from an earlier run, and would be overwritten. Move it, or {_ELSEWHERE}."
        )
    return own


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


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """The files that are read within this are of one run."""
    with ExitStack() as held:
        try:
            if folder.is_dir():
                with suppress(OSError):  # a folder that is read-only has no room for a lock
                    held.enter_context(swap.locked(folder))
                _settle(folder)
            yield
        except OSError as error:
            if os.access(folder, os.X_OK) and swap.is_unfinished(folder):
                raise InputError(
                    f"A save in {folder} was cut short, and cannot be finished: {error.strerror}. Close any program "
                    "that has its files open, or copy the folder to where you can write."
                ) from None
            raise InputError(
                f"{error.filename or folder} cannot be read: {error.strerror}. Check that you may read it."
            ) from None


def read_results(folder: Path) -> Results:
    """This and the other readers belong within `reading`."""
    if not (folder / RESULTS).is_file() and not files_of_run(folder):
        raise InputError(f"{folder} holds no saved run: it has no {RESULTS}. Name the folder that run or fit wrote.")
    _require_known_format(folder, saved_format(folder))
    return read(folder, RESULTS, Results)


def require_unchanged(folder: Path, loaded: Results) -> None:
    if read_results(folder).to_json() != loaded.to_json():
        raise InputError(f"Another run has been saved in {folder} since this one was opened. Open the folder again.")


def read[R: Record](folder: Path, name: str, record: type[R]) -> R:
    if not (folder / name).is_file():
        raise damage(folder, name, "is missing")
    try:
        return record.model_validate_json((folder / name).read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its start"
        raise damage(folder, name, f"is damaged at {where}: {first['msg']}") from None


def draws_path(folder: Path, name: str) -> Path:
    if not DRAWS.fullmatch(name) or not (folder / name).is_file():
        raise InputError(f"The draws of this run, {name}, are not in {folder}. Run the analysis again.")
    return folder / name


def damage(folder: Path, name: str, fault: str) -> InputError:
    """With advice that `write` will let the user follow."""
    own = files_of_run(folder)
    in_the_way = any(os.path.lexists(folder / other) for other in {*FIXED_NAMES, PRIVATE} - own)
    advice = "Run the analysis again, with another folder as --out." if in_the_way else "Run the analysis again."
    return InputError(f"{folder / name} {fault}. {advice}")


def as_netcdf(tree: Any) -> bytes:
    """What `to_netcdf` writes, without the fifth of a second that it spends on loading Dask."""
    import h5netcdf
    import xarray as xr

    with h5netcdf.File(buffer := io.BytesIO(), "w") as file:
        for name, group in tree.children.items():
            variables = {key: xr.Variable(own.dims, own.values) for key, own in group.variables.items()}
            xr.backends.H5NetCDFStore(file.create_group(name), mode="w", lock=False).store(variables, group.attrs)
    return buffer.getvalue()
