"""A formula's linear predictors on some rows: the first parameter's, and that of any other with a formula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.formula.design.matrix import DesignMatrix, design_matrix, offset_of
from workbench.formula.families.family import Family
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Variables
from workbench.likelihood.rowwise.linear_predictor import Design


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """design·β + offset, where β is a run of the model's coefficients."""

    parameter: str  # the name of a further parameter, or empty for the first
    formula: Formula
    design: DesignMatrix
    design_to_centre: DesignMatrix  # the same, but with an intercept in front where the family has none
    offset: Array | None
    start: int  # the position of its first coefficient, among all
    level: str | None  # of an outcome whose levels each have a linear predictor

    @property
    def prefix(self) -> str:
        """What stands before a column's label in its coefficient's, such as `sigma_`."""
        name = self.level or self.parameter
        return f"{name}_" if name else ""

    @cached_property
    def positions(self) -> Array:
        """The positions of its coefficients, among all."""
        return self.start + np.arange(len(self.design.labels))

    @property
    def constant(self) -> Array:
        """The columns of its design that add up to one."""
        return self.design.constant

    def as_matrix(self) -> Matrix:
        """Return it in the form that a partial likelihood takes: any offset is a last column, of coefficient 1."""
        matrix = self.design.whole
        if self.offset is None:
            return matrix
        if sparse.issparse(matrix):
            return sparse.hstack([matrix, sparse.csr_array(self.offset[:, None])], format="csr")
        return np.column_stack([matrix, self.offset])

    def as_design(self) -> Design:
        """Return it in the form that a row-wise term takes, with the coefficients as the coordinates."""
        blocks = Design.of(self.positions, self.design.whole).blocks
        return Design(blocks, np.zeros(1) if self.offset is None else self.offset, self.design.length)


def linear_predictors(
    formula: Formula, family: Family, levels: tuple[str, ...], rows: Variables
) -> list[LinearPredictor]:
    """Return all the linear predictors, in the order of their coefficients. `levels` are the outcome's."""
    predictors = []
    start = 0
    for parameter, part in formula.parts.items():
        if parameter or family.has_intercept:
            design = to_centre = design_matrix(part.terms, rows)
        else:
            # A factor still loses its reference level, since the thresholds or the baseline stand for the intercept.
            to_centre = design_matrix(list(dict.fromkeys([(), *part.terms])), rows)
            design = DesignMatrix(to_centre.pieces[1:], to_centre.length)
        offset = offset_of(part.offsets, rows)
        for level in family.kind.predictor_levels(levels):
            predictors.append(
                LinearPredictor(
                    parameter=parameter,
                    formula=part,
                    design=design,
                    design_to_centre=to_centre,
                    offset=offset,
                    start=start,
                    level=level,
                )
            )
            start += len(design.labels)
    return predictors
