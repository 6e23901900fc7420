"""This module runs a study's file and collects its models.

A study either defines a function `models`, which may take the table, or leaves `pm.Model`s at its top level, or
lists `FORMULAS`. Its docstring gives the report's title and introduction.
"""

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
from workbench.formula.plan import Plan, plan
from workbench.graph.declaration import Declaration, declarations_of
from workbench.graph.pytensor_modes import quietly
from workbench.graph.reading.refusals import check_outcome
from workbench.options import Request
from workbench.studies.formula_study import request_of_study
from workbench.studies.used_columns import named_columns, used_columns

_MAX_TITLE_CHARACTERS = 120  # a longer first paragraph is part of the introduction


@dataclass(frozen=True, eq=False)
class Study:
    """This is a study whose file has been run. It has no `table` if the file holds or loads its own data."""

    title: str
    introduction: str
    declarations: list[Declaration]
    table: Table | None
    path: Path
    formulas: tuple[Plan, Request] | None = None  # where it lists formulas

    def columns_used(self) -> list[str]:
        """Return the columns of the table that the models can be shown to use."""
        if self.table is None:
            return []
        named = named_columns(self.path.read_bytes(), self.table.frame.columns)
        return used_columns(self.table.frame, (declaration.model for declaration in self.declarations), named)


def load_study(
    name: str,
    path: Path,
    data: Path | None,
    sheet: str | None = None,
    table: Table | None = None,
    cluster: str | None = None,
) -> Study:
    """Run a study's file, and return its models with their title and table.

    Parameters
    ----------
    name
        The title, if the file's docstring gives none.
    path
        The Python file.
    data, sheet
        The file of the table to pass to `models`, and the sheet if it is a workbook.
    table
        A table that has been read already, for use if `data` is None. With neither, data.csv beside the study is read.
    cluster
        The column of --cluster, which a study of formulas needs in order to choose its rows.

    Raises
    ------
    InputError
        If the file raises any error, declares no model, lacks a table that it needs, or cannot take the one given.
    """
    if sheet is not None and data is None:
        raise InputError("--sheet chooses a sheet of the workbook named by --data. Add --data.")
    if data is not None:
        table = read_table(data, sheet)
    with _running_study(path, table):
        namespace = runpy.run_path(str(path), run_name="workbench_study")

    title, introduction = _title_and_introduction(namespace.get("__doc__"), name)
    build_models = namespace.get("models")
    if "FORMULAS" in namespace and not _declares_models(namespace):
        table = _table_beside(path) if table is None else table
        request = request_of_study(namespace, path, cluster)
        planned = plan(table, request)
        return Study(title, introduction, [*planned.declarations], table, path, (planned, request))
    if callable(build_models):
        if table is None and inspect.signature(build_models).parameters:
            table = _table_beside(path)
        with _running_study(path, table):
            models = build_models() if table is None else build_models(table.frame.copy())
    else:
        models = _top_level_models(namespace, path)
        if data is not None:
            raise InputError(
                f"{path} has no models(data) function, so it cannot use {data}. Define one, or drop --data."
            )
    declarations = declarations_of(models, namespace.get("ROLES", {}), f"What models() in {path} returns")
    return Study(title, introduction, declarations, table, path)


def _declares_models(namespace: dict[str, Any]) -> bool:
    return callable(namespace.get("models")) or any(isinstance(value, pm.Model) for value in namespace.values())


def _table_beside(path: Path) -> Table:
    data = path.with_name("data.csv")
    if not data.is_file():
        raise InputError(f"{path} takes a table. Name one with --data, or put data.csv beside it.")
    return read_table(data)


def _top_level_models(namespace: dict[str, Any], path: Path) -> dict[str, pm.Model]:
    """Return the models that the file's variables hold. One that two variables hold goes by the first."""
    names: dict[int, str] = {}
    for name, value in namespace.items():
        if isinstance(value, pm.Model) and value.parent is None:
            names.setdefault(id(value), name)
    if not names:
        raise InputError(
            f"{path} declares no model. Leave a pm.Model at its top level, or define models(data). "
            "`workbench new NAME` writes an example."
        )
    return {name: namespace[name] for name in names.values()}


def _title_and_introduction(docstring: str | None, name: str) -> tuple[str, str]:
    title, _, introduction = inspect.cleandoc(docstring or name).partition("\n\n")
    if len(title) > _MAX_TITLE_CHARACTERS:
        introduction = f"{title}\n\n{introduction}"
        title = name
    return " ".join(title.split()).removesuffix("."), introduction.strip("\n")


@contextmanager
def _running_study(path: Path, table: Table | None) -> Iterator[None]:
    """Run a study's code as Python would, but keep its prints off standard output and make its errors brief."""
    make_obs_var = pm.Model.make_obs_var

    def checked_make_obs_var(model: pm.Model, rv: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        # PyMC is about to turn a count of 2.5 into 2, so this is the only moment at which that can be seen.
        values = convert_observed_data(data)
        if isinstance(values, np.ndarray):
            check_outcome(rv.name, rv.dtype, np.ma.filled(values, 0))
        return make_obs_var(model, rv, data, *args, **kwargs)

    search_path = [str(path.resolve().parent), *sys.path]
    try:
        with (
            quietly(),
            redirect_stdout(sys.stderr),
            patch.object(sys, "path", search_path),
            patch.object(pm.Model, "make_obs_var", checked_make_obs_var),
        ):
            yield
    except (Exception, SystemExit) as error:
        raise InputError(_describe_error(error, path, table)) from None


def _describe_error(error: BaseException, path: Path, table: Table | None) -> str:
    """Return an error's message with the line of the study that led to it, in place of a traceback."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    if isinstance(error, SyntaxError) and not frames:  # the file never began to run
        line_number, code = error.lineno, error.text
        cause = f"SyntaxError: {error.msg}"
    else:
        line_number, code = (frames[-1].lineno, frames[-1].line) if frames else (None, None)
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {str(error)[:600]}"
        if table is not None:
            cause += _hint_about_table(error, code or "", table)
    place = f"{path}, line {line_number}" if line_number else str(path)
    if not code:
        return f"{place}: {cause}"
    return f"{place}: {cause}\n    {code.strip()}"


def _hint_about_table(error: BaseException, code: str, table: Table) -> str:
    """Return what to add to an error's message if the table may be its cause: a misspelt column, or one in doubt."""
    key = error.args[0] if isinstance(error, KeyError) and error.args else None
    if isinstance(key, str) and "data" in code:
        columns = list(map(str, table.frame.columns))
        return f". {table.source} has the columns {', '.join(columns[:30])}.{suggestion(key, columns)}"
    if table.doubts:
        doubts = [doubt.text for doubt in table.doubts.values()]
        return f". The cause may be in {table.source}: {' '.join(doubts[:3])}"
    return ""
