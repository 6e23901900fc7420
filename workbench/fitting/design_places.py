"""Find where a regression's designs lie in the terms that were read from its graph, so that their values can change."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array
from workbench.fitting.parameters import parameters_of
from workbench.formula.regression import Regression
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import RowTerm

_MISMATCH = 1e-4  # between a predictor and a design, as a share of the design's length


class UnplacedError(Exception):
    """A term uses a design in some other way than as a part of its linear predictors, or a column of its data."""


def coefficients_jacobian(model: CompiledModel, regression: Regression) -> Array:
    """Return the derivatives of the reported parameters by the model's coordinates, at its start."""
    return parameters_of(model, regression).jacobian(model.start[: model.size])


def holders(term: RowTerm, model: CompiledModel, regression: Regression) -> list[dict[int, float]]:
    """Return, for each of the formula's linear predictors, those of the term that hold it, with its sign in each."""
    jacobian = coefficients_jacobian(model, regression)
    by_linear = []
    for linear in regression.linear:
        change = np.zeros(len(jacobian))
        change[linear.positions] = np.cos(linear.positions + 1.0)  # any change of just those coefficients would do
        move = np.pad(np.linalg.solve(jacobian, change), (0, len(model.start) - model.size))
        expected = linear.design.whole @ change[linear.positions]
        tolerance = _MISMATCH * np.linalg.norm(expected)

        signs = {}
        for index, design in enumerate(term.designs):
            seen = replace(design, offset=np.zeros(1))(move) if design.blocks and tolerance else 0.0
            sign = min((0.0, 1.0, -1.0), key=lambda sign: float(np.linalg.norm(seen - sign * expected)))
            if np.linalg.norm(seen - sign * expected) > tolerance:
                raise UnplacedError
            if sign:
                signs[index] = sign
        by_linear.append(signs)
    return by_linear


def places_in_data(term: RowTerm, values: Array) -> list[int]:
    """Return the positions in a term's data of a column that a random slope multiplies. The first is the outcome's."""
    places = [place for place, data in enumerate(term.data) if place and np.array_equal(data, values)]
    if not places:
        raise UnplacedError
    return places


def with_dense_block(design: Design, columns: Array) -> Design:
    """Return the same predictor, whose first block is a dense copy that has these coordinates among its own."""
    are_dense = replace(design, blocks=tuple(block for block in design.blocks if not sparse.issparse(block.matrix)))
    columns = np.union1d(are_dense.columns, columns)
    matrix = np.array(np.broadcast_to(are_dense.on(columns), (design.length, len(columns))), order="F")
    return replace(
        design, blocks=(Block(columns, matrix), *(each for each in design.blocks if sparse.issparse(each.matrix)))
    )
