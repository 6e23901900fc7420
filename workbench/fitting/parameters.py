"""A regression's parameters as they are reported: the coordinates in which its targets are written."""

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
    """The first so many, in the order of the targets' labels."""
    sources = {label: (v.values, i) for v in model.parameters for i, label in enumerate(v.labels)}
    return Gathered.of([sources[label] for label in regression.targets.labels[:count]])


def averaged(model: CompiledModel, regression: Regression, term: RowTerm, sizes: Array) -> Composed:
    """A target's average over its rows, as a quantity of the model."""
    used = max(design.columns.max(initial=-1) for design in term.designs) + 1
    return Composed(Average(term, sizes / sizes.sum()), parameters_of(model, regression, used))


def as_reported(uncertainty: Uncertainty, maximum: Maximum, regression: Regression) -> Uncertainty:
    parameters = parameters_of(maximum.model, regression)
    return _mapped(uncertainty, maximum, parameters.rows(maximum.x), parameters.jacobian(maximum.x))


def as_declared(uncertainty: Uncertainty, maximum: Maximum) -> Uncertainty:
    """Return the uncertainty of any model's parameters on their declared scale, in the order of their labels."""
    quantities = [variable.values for variable in maximum.model.parameters]
    values = np.concatenate([np.empty(0), *(quantity.rows(maximum.x) for quantity in quantities)])
    slopes = np.vstack([np.empty((0, len(maximum.x))), *(quantity.jacobian(maximum.x) for quantity in quantities)])
    return _mapped(uncertainty, maximum, values, slopes)


def _mapped(uncertainty: Uncertainty, maximum: Maximum, values: Array, slopes: Array) -> Uncertainty:
    mapped = uncertainty.mapped(values, slopes)
    # A parameter that rounding alone gives a part in a flat direction would leave every row undetermined.
    return replace(mapped, null_space=mapped.null_space * maximum.moves_along(slopes, uncertainty.null_space)[:, None])
