"""Find the regression behind a declaration."""

from dataclasses import replace
from typing import Self

from workbench.formula.builder import RegressionDeclaration
from workbench.formula.regression import Regression
from workbench.graph import declaration as _moved
from workbench.graph.declaration import Declaration

StudyTable = _moved.StudyTable  # FORWARD


def regression_of(declaration: Declaration) -> Regression | None:
    """Return the regression from which a model was built, or None if it was written by hand."""
    return declaration.regression if isinstance(declaration, RegressionDeclaration) else None


class StudyDeclaration(Declaration):  # UNTIL CONVERTED: use `replace(declaration, table=table)`
    @staticmethod
    def of(declaration: Declaration, table: StudyTable) -> Declaration:
        return replace(declaration, table=table)


class SubmodelDeclaration(RegressionDeclaration):  # UNTIL CONVERTED: use `replace(declaration, is_unimodal=..., ...)`
    @classmethod
    def of(cls, declaration: RegressionDeclaration, *, is_unimodal: bool, has_independent_events: bool) -> Self:
        return replace(cls(**vars(declaration)), is_unimodal=is_unimodal, has_independent_events=has_independent_events)


def study_table_of(declaration: Declaration) -> StudyTable | None:  # UNTIL CONVERTED: use `declaration.table`
    return declaration.table
