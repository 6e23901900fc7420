"""Decide what becomes of an earlier run that lies where the command is to save a new one."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from workbench.common.errors import InputError
from workbench.results.records.base import Record
from workbench.results.records.private import Inputs, Private
from workbench.results.records.saved_fits import Origin
from workbench.results.store import run_folder


def file_identity(path: Path) -> str:
    """Return a hash of a file's path, which is the same by any spelling and through any symbolic link."""
    return hashlib.sha256(os.fsencode(os.path.normcase(path.resolve()))).hexdigest()


@dataclass(frozen=True)
class Destination:
    """The folder for a new run, with what tells whether a run that lies there is of the same table or study."""

    folder: Path
    is_default: bool  # the user did not name it, and so did not ask for anything in it to be replaced
    inputs: Inputs
    table_columns: Collection[str]  # all that the table has, used or not

    def save(self, files: dict[str, bytes]) -> str | None:
        """Write the files, and return a sentence on what became of any earlier run."""
        earlier = run_folder.write(self.folder, files, must_keep=self._holds_another_run if self.is_default else None)
        if earlier is None:
            return None
        which = f"the earlier run in {self.folder}"
        if earlier.subject:
            which += f" ({earlier.subject})"
        if earlier.moved_to is None:
            return f"Replaced {which}."
        return (
            f"Moved {which} to {earlier.moved_to}, since it may be of another table or study. Any files of your own "
            "are where they were."
        )

    def _holds_another_run(self) -> bool:
        """Return whether the folder's run is of another table or study.

        A table that was edited in place is the same table, as long as it has the columns that the run used. A run that
        does not say what it is of counts as another, since to move it loses nothing.
        """
        earlier = _inputs_of_run(self.folder)
        if earlier is None:
            return True
        now = self.inputs
        is_same_file = (earlier.study, earlier.table, earlier.sheet) == (now.study, now.table, now.sheet)
        columns = {name.casefold() for name in self.table_columns}
        return not is_same_file or not columns.issuperset(name.casefold() for name in earlier.columns)


class _EarlierFits(Record):
    """The part of fits.json that says where a study came from."""

    origin: Origin


def _inputs_of_run(folder: Path) -> Inputs | None:
    """Return what a saved run came from, if known. Before format 4, only a bundled study on its own table is."""
    try:
        if (folder / run_folder.PRIVATE).exists():
            return run_folder.read(folder, run_folder.PRIVATE, Private).inputs
        origin = run_folder.read(folder, run_folder.FITS, _EarlierFits).origin
    except InputError:
        return None
    return Inputs(study=origin.bundled) if origin.bundled and origin.data is None else None
