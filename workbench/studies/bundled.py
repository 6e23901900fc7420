"""The bundled studies, and new ones. No numerical library is loaded here."""

import ast
from importlib import import_module
from pathlib import Path

from workbench.common.errors import InputError, suggestion


def bundled() -> dict[str, Path]:
    folder = Path(import_module("workbench.models").__path__[0])
    return {path.parent.name: path for path in sorted(folder.glob("*/study.py"))}


def headline(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def locate(study: str) -> tuple[str, Path]:
    """A study's name and file, from a bundled name, a Python file, or a folder that holds study.py."""
    known, path = bundled(), Path(study)
    if study in known:
        return study, known[study]
    path = path / "study.py" if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"There is no study called {study}, and no file {path}.{suggestion(study, known)} "
            f"Give the path of a Python file, or one of: {', '.join(known)}."
        )
    if path.suffix.lower() != ".py":
        raise InputError(f'{path} is not a Python file. To fit a table, use: workbench fit {path} "y ~ x"')
    return (path.resolve().parent.name if path.stem == "study" else path.stem), path


def create(name: str) -> Path:
    """A folder with a small working study in it. Nothing is ever overwritten."""
    folder = Path(name.removesuffix(".py"))
    if name in bundled():
        raise InputError(f"{name} is the name of a bundled study. Choose another name.")
    try:
        folder.mkdir(parents=True)
        for target in ("study.py", "data.csv"):
            (folder / target).write_bytes(Path(__file__).with_name(f"{target}.txt").read_bytes())
    except FileExistsError:
        raise InputError(f"{folder} already exists. Choose another name.") from None
    except OSError as error:
        raise InputError(f"{folder} could not be made: {error.strerror}. Choose another name or place.") from None
    return folder / "study.py"
