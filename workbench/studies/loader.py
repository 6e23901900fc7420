"""Run a study file, and collect its models."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pymc as pm
from pymc.pytensorf import convert_observed_data

from workbench.common.errors import InputError, suggestion
from workbench.data import Table, read_table
from workbench.graph.declaration import Declaration, declarations_of
from workbench.graph.pytensor_modes import quietly
from workbench.graph.reading.refusals import check_outcome
from workbench.studies.used_columns import named_columns, used_columns


@dataclass(frozen=True, eq=False)
class Study:
    title: str
    introduction: str
    declarations: list[Declaration]
    table: Table | None
    path: Path

    def columns_used(self) -> list[str]:
        if self.table is None:
            return []
        named = named_columns(self.path.read_bytes(), self.table.frame.columns)
        return used_columns(self.table.frame, (declaration.model for declaration in self.declarations), named)


def load_study(name: str, path: Path, data: Path | None, sheet: str | None = None, table: Table | None = None) -> Study:
    if sheet is not None and data is None:
        raise InputError("--sheet chooses a sheet of the workbook named by --data. Add --data.")
    table = read_table(data, sheet) if data else table
    with _running(path, table):
        namespace = runpy.run_path(str(path), run_name="workbench_study")
    build = namespace.get("models")
    if callable(build):
        if table is None and inspect.signature(build).parameters:
            if not path.with_name("data.csv").is_file():
                raise InputError(f"{path} takes a table. Name one with --data, or put data.csv beside it.")
            table = read_table(path.with_name("data.csv"))
        with _running(path, table):
            models = build(table.frame.copy()) if table else build()
    else:
        models = _top_level_models(namespace)
        if not models:
            raise InputError(
                f"{path} declares no model. Leave a pm.Model at its top level, or define models(data). "
                "`workbench new NAME` writes an example."
            )
        if data:
            raise InputError(
                f"{path} has no models(data) function, so it cannot use {data}. Define one, or drop --data."
            )
    title, _, introduction = inspect.cleandoc(namespace.get("__doc__") or name).partition("\n\n")
    declarations = declarations_of(models, namespace.get("ROLES", {}), f"What models() in {path} returns")
    if len(title) > 120:
        title, introduction = name, f"{title}\n\n{introduction}"
    return Study(" ".join(title.split()).removesuffix("."), introduction.strip("\n"), declarations, table, path)


def _top_level_models(namespace: dict[str, Any]) -> dict[str, pm.Model]:
    """A model that two variables hold goes by the first."""
    names: dict[int, str] = {}
    for name, value in namespace.items():
        if isinstance(value, pm.Model) and value.parent is None:
            names.setdefault(id(value), name)
    return {name: namespace[name] for name in names.values()}


@contextmanager
def _running(path: Path, table: Table | None) -> Iterator[None]:
    """As Python would run the file, but with its prints kept off standard output and its errors made brief."""
    register = pm.Model.make_obs_var

    def checked(model: pm.Model, rv: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        # The only moment at which a fractional count can still be seen.
        if isinstance(values := convert_observed_data(data), np.ndarray):
            check_outcome(rv.name, rv.dtype, np.ma.filled(values, 0))
        return register(model, rv, data, *args, **kwargs)

    search_path = [str(path.resolve().parent), *sys.path]
    try:
        with (
            quietly(),
            redirect_stdout(sys.stderr),
            patch.object(sys, "path", search_path),
            patch.object(pm.Model, "make_obs_var", checked),
        ):
            yield
    except (Exception, SystemExit) as error:
        raise InputError(_describe(error, path, table)) from None


def _describe(error: BaseException, path: Path, table: Table | None) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    line, source = (frames[-1].lineno, frames[-1].line) if frames else (None, None)
    what = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {str(error)[:600]}"
    if isinstance(error, SyntaxError) and not frames:
        line, source, what = error.lineno, error.text, f"SyntaxError: {error.msg}"
    elif (
        isinstance(error, KeyError)
        and table
        and error.args
        and "data" in (source or "")
        and isinstance(error.args[0], str)
    ):
        columns = list(map(str, table.frame.columns))
        what += f". {table.source} has the columns {', '.join(columns[:30])}.{suggestion(error.args[0], columns)}"
    elif table and table.doubts:
        what += f". The cause may be in {table.source}: {' '.join([doubt.text for doubt in table.doubts.values()][:3])}"
    return f"{path}{f', line {line}' if line else ''}: {what}" + (f"\n    {source.strip()}" if source else "")
