"""This module finds a study by its name or path, and starts new ones.

It loads no numerical library, so that `workbench list` and `workbench new` answer at once.
"""

import ast
from importlib import import_module
from pathlib import Path

from workbench.common.errors import InputError, suggestion


def bundled_studies() -> dict[str, Path]:
    """Return the file of each study that comes with the workbench, by the study's name."""
    folder = Path(import_module("workbench.models").__path__[0])
    return {path.parent.name: path for path in sorted(folder.glob("*/study.py"))}


def study_headline(path: Path) -> str:
    """Return the first line of a study's docstring, without running the file."""
    docstring = ast.get_docstring(ast.parse(path.read_bytes())) or ""
    first_line, _, _ = docstring.partition("\n")
    return first_line


def locate_study(study: str) -> tuple[str, Path]:
    """Return a study's name and file, given a bundled study's name, a Python file, or a folder that holds study.py."""
    bundled_files = bundled_studies()
    if study in bundled_files:
        return study, bundled_files[study]
    path = Path(study)
    if path.is_dir():
        path = path / "study.py"
    if not path.is_file():
        raise InputError(
            f"There is no study called {study}, and no file {path}.{suggestion(study, bundled_files)} "
            f"Give the path of a Python file, or one of: {', '.join(bundled_files)}."
        )
    if path.suffix.lower() != ".py":
        raise InputError(f'{path} is not a Python file. To fit a table, use: workbench fit {path} "y ~ x"')
    name = path.resolve().parent.name if path.stem == "study" else path.stem
    return name, path


def create_study(name: str) -> Path:
    """Make a folder with a small working study in it, and return the study's file. Nothing is ever overwritten."""
    if name in bundled_studies():
        raise InputError(f"{name} is the name of a bundled study. Choose another name.")
    folder = Path(name.removesuffix(".py"))
    try:
        folder.mkdir(parents=True)
        for file_name in ("study.py", "data.csv"):
            template = Path(__file__).with_name(f"{file_name}.txt")
            (folder / file_name).write_bytes(template.read_bytes())
    except FileExistsError:
        raise InputError(f"{folder} already exists. Choose another name.") from None
    except OSError as error:
        raise InputError(f"{folder} could not be made: {error.strerror}. Choose another name or place.") from None
    return folder / "study.py"
