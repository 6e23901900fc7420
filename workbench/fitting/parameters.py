"""Go from the coordinates in which a model is fitted to its parameters as they are reported.

The search works in unconstrained coordinates, and a regression's are centred too. A regression's means and risks (its
`Targets`) are written in the reported parameters. Uncertainty is carried from the one to the other by the delta method.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.regression import Regression
from workbench.inference.mle.maximum import Maximum
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.composed import Average, Composed, Gathered
from workbench.likelihood.rowwise.row_term import RowTerm


def parameters_of(model: CompiledModel, regression: Regression, count: int | None = None) -> Gathered:
    """Return a regression's reported parameters, as a function of the model's coordinates.

    They are in the order of the targets' labels, in which the coefficients come first. With `count`, only the first so
    many are given.
    """
    sources = {
        label: (variable.values, index) for variable in model.parameters for index, label in enumerate(variable.labels)
    }
    return Gathered.of([sources[label] for label in regression.targets.labels[:count]])


def averaged(model: CompiledModel, regression: Regression, term: RowTerm, sizes: Array) -> Composed:
    """Return the average of a target's rows, weighted by their sizes, as a function of the model's coordinates."""
    parameters_used = max(design.columns.max(initial=-1) for design in term.designs) + 1
    return Composed(Average(term, sizes / sizes.sum()), parameters_of(model, regression, parameters_used))


def as_reported(uncertainty: Uncertainty, maximum: Maximum, regression: Regression) -> Uncertainty:
    """Return the uncertainty of a regression's reported parameters, in the order of its targets' labels."""
    parameters = parameters_of(maximum.model, regression)
    return _by_delta_method(uncertainty, maximum, parameters.rows(maximum.x), parameters.jacobian(maximum.x))


def as_declared(uncertainty: Uncertainty, maximum: Maximum) -> Uncertainty:
    """Return the uncertainty of any model's parameters on their declared scale, in the order of their labels."""
    x = maximum.x
    quantities = [variable.values for variable in maximum.model.parameters]
    # The empty arrays serve a model that has no parameters.
    values = np.concatenate([np.empty(0), *(quantity.rows(x) for quantity in quantities)])
    jacobian = np.vstack([np.empty((0, len(x))), *(quantity.jacobian(x) for quantity in quantities)])
    return _by_delta_method(uncertainty, maximum, values, jacobian)


def _by_delta_method(uncertainty: Uncertainty, maximum: Maximum, values: Array, jacobian: Array) -> Uncertainty:
    mapped = uncertainty.mapped(values, jacobian)
    # A parameter that rounding alone gives a part in the null space would leave every row's mean undetermined.
    is_in_null_space = maximum.moves_along(jacobian, uncertainty.null_space)
    return replace(mapped, null_space=mapped.null_space * is_in_null_space[:, None])
