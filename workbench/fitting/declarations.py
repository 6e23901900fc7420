"""Declarations that say more of a model than its graph does. All that a fit needs is in these or in the options."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import pandas as pd

from workbench.formula.builder import RegressionDeclaration
from workbench.formula.regression import Regression
from workbench.graph.declaration import Declaration


class StudyTable(NamedTuple):
    """The table from which a study built its hand-written models."""

    used: pd.DataFrame | None  # the columns that the models use, if any was traced
    row_name: Callable[[int], str]  # as the spreadsheet names the row at a position
    clusters: pd.Series | None  # the column that --cluster names, if the table has it


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyDeclaration(Declaration):
    """A hand-written model with its table, to which its rows may be traced."""

    table: StudyTable

    @classmethod
    def of(cls, declaration: Declaration, table: StudyTable) -> Self:
        return cls(**_fields_of(declaration), table=table)


@dataclass(frozen=True, eq=False, kw_only=True)
class SubmodelDeclaration(RegressionDeclaration):
    """A regression that lacks some predictors of a fitted one, with what that fit has shown to be true of it."""

    # Its likelihood has one maximum. The search still has several starts, but does not scan the priors' range.
    is_unimodal: bool
    # Its events are independent, however much its rows vary with the dropped predictors. That calls for no sandwich.
    has_independent_events: bool

    @classmethod
    def of(cls, declaration: RegressionDeclaration, *, is_unimodal: bool, has_independent_events: bool) -> Self:
        return cls(**_fields_of(declaration), is_unimodal=is_unimodal, has_independent_events=has_independent_events)


def regression_of(declaration: Declaration) -> Regression | None:
    """Return the regression from which a model was built, or None if it was written by hand."""
    return declaration.regression if isinstance(declaration, RegressionDeclaration) else None


def study_table_of(declaration: Declaration) -> StudyTable | None:
    """Return the table from which a hand-written model was built, if it is known."""
    return declaration.table if isinstance(declaration, StudyDeclaration) else None


def is_known_unimodal(declaration: Declaration) -> bool:
    """Return whether a fuller model has shown that this one's likelihood has one maximum."""
    return isinstance(declaration, SubmodelDeclaration) and declaration.is_unimodal


def has_independent_events(declaration: Declaration) -> bool:
    """Return whether a fuller model has shown that the events within a row are independent."""
    return isinstance(declaration, SubmodelDeclaration) and declaration.has_independent_events


def _fields_of(declaration: Declaration) -> dict[str, Any]:
    return {field.name: getattr(declaration, field.name) for field in fields(declaration)}
