"""Go from the coordinates in which a model is fitted to its parameters as they are reported.

The search works in unconstrained coordinates, and a regression's are centred too. A regression's means and risks (its
`Targets`) are written in the reported parameters. A summariser's `as_reported` carries an uncertainty over to them.
"""

from workbench.common.arrays import Array
from workbench.formula.over_time.sampled_average import average_of
from workbench.formula.regression import Regression
from workbench.formula.targets import MeanTerm
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.composed import Composed, Gathered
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


def averaged(model: CompiledModel, regression: Regression, term: MeanTerm, sizes: Array) -> Composed:
    """Return the average of a target's rows, weighted by their sizes, as a function of the model's coordinates."""
    assert isinstance(term, RowTerm)  # any other needs a baseline hazard, which is no function of those coordinates
    parameters_used = max(design.columns.max(initial=-1) for design in term.designs) + 1
    return Composed(average_of(term, sizes), parameters_of(model, regression, parameters_used))
