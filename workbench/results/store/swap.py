"""Change several files of a folder as one, whether the process dies, a file is refused or another save comes.

The new files wait in a hidden folder, with the means to undo them. One rename then commits the change, and whoever next
holds the folder's lock can carry it out. A change is a folder that holds its new files and a list of those to delete:

1. It is staged in a scratch folder, with its reverse inside it. A death now leaves only scratch to clear.
2. It is renamed to `COMMITTED`. From now on it will be carried out or undone, by this process or the next.
3. Its files are moved into place. If one is refused, the reverse is renamed to `_UNDOING` and carried out instead.
"""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from workbench.common.errors import InputError
from workbench.results.store.ownership import DRAWS, is_run_name

_PREFIX = ".workbench-"
_LOCK = ".workbench-lock"
COMMITTED = ".workbench-complete"  # a change that is still to be carried out
_UNDOING = ".workbench-undoing"  # its reverse, which takes precedence
_STAGED = "run"  # in a scratch folder: a change that is not yet committed
_STALE = ".stale"  # in a change: the names of the files to delete
_REVERSE = ".reverse"  # in a change: the one that undoes it
_PATIENCE = 120  # seconds to wait for another save


class RefusedError(OSError):
    """A file of the folder could not be replaced or deleted. It is named in `filename`."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock against other threads and processes. The system frees the lock of one that dies."""
    from filelock import FileLock, Timeout  # slow to import, and `--help` has no use for it

    lock = FileLock(folder / _LOCK, timeout=_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another save has held {folder} for {_PATIENCE} seconds. Let it finish or stop it, and try again."
        ) from None
    try:
        yield
    finally:
        # The file is deleted while it is still held, and filelock then makes a waiter start again.
        # Windows refuses that, but there the release deletes it.
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new folder with ordinary permissions, and delete it afterwards.

    One of `tempfile`'s is for its owner alone. On Windows a file inherits that, and keeps it when it is moved out.
    """
    scratch = parent / f"{prefix}{uuid4().hex[:12]}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def is_unfinished(folder: Path) -> bool:
    """Return whether the folder has a change, or the undoing of one, that is still to be carried out."""
    return _is_real_folder(folder / COMMITTED) or _is_real_folder(folder / _UNDOING)


def replace_files(folder: Path, files: Mapping[str, bytes], stale: Collection[str]) -> None:
    """Write these files in the folder and delete the stale ones, as one change.

    The caller holds the lock, and has called `finish`. After an error the folder is as it was, unless it
    `is_unfinished`.
    """
    _clear_scratch(folder)
    with scratch_folder(folder, _PREFIX) as scratch:
        staged = scratch / _STAGED
        staged.mkdir()
        for name, content in files.items():
            _write_to_disk(staged / name, content)
        (staged / _STALE).write_text("\n".join(stale), encoding="utf-8")
        _stage_reverse(folder, [*files, *stale], staged / _REVERSE)
        try:
            staged.rename(folder / COMMITTED)
            finish(folder)
        except KeyboardInterrupt:
            finish(folder)
            raise


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def finish(folder: Path) -> None:
    """Carry out any committed change or, if a file is refused, undo it and raise. The caller holds the lock."""
    committed = folder / COMMITTED
    undoing = folder / _UNDOING
    if _is_real_folder(undoing):
        _discard(committed)
        _carry_out(undoing)
    elif _is_real_folder(committed):
        try:
            _carry_out(committed)
        except RefusedError:
            if _is_real_folder(committed / _REVERSE):
                (committed / _REVERSE).rename(undoing)
                finish(folder)
            raise


def duplicate(source: Path, target: Path) -> None:
    """Give a file a second name or, where the file system has no hard links, copy it."""
    try:
        target.hardlink_to(source)  # takes no space
    except OSError:
        shutil.copy2(source, target)


def _stage_reverse(folder: Path, names: Iterable[str], reverse: Path) -> None:
    """Make the change that puts the files of these names back as they are now."""
    reverse.mkdir()
    added = []
    for name in names:
        if (folder / name).is_file():
            duplicate(folder / name, reverse / name)
        else:
            added.append(name)
    (reverse / _STALE).write_text("\n".join(added), encoding="utf-8")


def _carry_out(change: Path) -> None:
    """Apply a change to its parent folder by renames and deletions alone, which need no space and can be repeated."""
    listing = change / _STALE
    stale = listing.read_text(encoding="utf-8", errors="replace").split() if listing.is_file() else []
    names = filter(is_run_name, {*stale, *(path.name for path in change.iterdir())})
    for name in sorted(names, key=_draws_first):
        source = change / name
        target = change.parent / name
        try:
            if name in stale:
                if os.path.lexists(target):
                    target.unlink()
            elif not _is_same(source, target):
                source.replace(target)
        except OSError as error:
            raise RefusedError(error.errno, error.strerror or str(error), str(target)) from error
    _discard(change)


def _draws_first(name: str) -> tuple[bool, str]:
    """Return a key that sorts the draws first. They are what a notebook keeps open, so there is then least to undo."""
    return not DRAWS.fullmatch(name), name


def _is_same(source: Path, target: Path) -> bool:
    """Return whether the target needs no replacing. An undoing must not fail on the very file that was refused."""
    filecmp.clear_cache()  # it goes by size and time, which two saves can share
    return target.is_file() and (source.samefile(target) or filecmp.cmp(source, target, shallow=False))


def _discard(change: Path) -> None:
    """Delete a change. It is first renamed, so that no part of it is ever taken for the whole."""
    if _is_real_folder(change):
        scratch = change.rename(change.with_name(f"{_PREFIX}{uuid4().hex}"))
        shutil.rmtree(scratch, ignore_errors=True)


def _clear_scratch(folder: Path) -> None:
    """Delete the scratch folders of saves that died, but no folder of a like name that holds anything else.

    A live save holds the lock, so any scratch folder that the lock's holder finds is a dead one's.
    """
    for scratch in filter(_is_real_folder, folder.glob(f"{_PREFIX}*")):
        with suppress(OSError):
            if all(path.name in (_STAGED, _STALE, _REVERSE) or is_run_name(path.name) for path in scratch.iterdir()):
                shutil.rmtree(scratch)


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
