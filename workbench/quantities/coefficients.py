"""A regression's fitted coefficients, in the order of its design."""

import numpy as np

from workbench.arrays import Array
from workbench.density.model import Transform, Variable
from workbench.fitting.fitted import Fitted
from workbench.formula.predictor import Predictor
from workbench.formula.regression import Regression
from workbench.graph.modes import interpreting
from workbench.inference.maximum import Maximum


def _positions(fit: Fitted, regression: Regression) -> list[int]:
    position = {label: i for i, label in enumerate(label for v in fit.model.parameters for label in v.labels)}
    return [position[label] for label in (*regression.coefficients, *["psi"] * _is_inflated(regression))]


def _is_inflated(regression: Regression) -> bool:
    return regression.family.startswith("zero_inflated")


def coefficient_values(fit: Fitted, regression: Regression, points: Array) -> Array:
    """A column for each point, as `Predictor` takes them."""
    values = np.hstack([np.empty((len(points), 0)), *(v.values.rows(points) for v in fit.model.parameters)])
    values = values[:, _positions(fit, regression)].T
    return np.vstack([values[:-1], np.log(values[-1])]) if _is_inflated(regression) else values


def coefficient_gradients(fit: Fitted, regression: Regression, x: Array) -> Array:
    gradients = np.vstack([np.empty((0, len(x))), *(v.values.jacobian(x) for v in fit.model.parameters)])
    gradients = gradients[_positions(fit, regression)]
    if _is_inflated(regression):
        gradients[-1] /= np.exp(coefficient_values(fit, regression, x[None])[-1])
    return gradients


def combined(fit: Fitted, regression: Regression, weights: Array) -> Variable:
    """A weighted sum of the coefficients, as a quantity of its own."""
    graph, by_label = fit.graph, dict(zip(regression.coefficients, weights, strict=True))
    shares = {v: np.array([by_label.get(label, 0.0) for label in v.labels]) for v in fit.model.parameters}
    used = [variable for variable, own in shares.items() if own.any()]
    with interpreting():
        total = sum((shares[v].reshape(v.shape) * graph.valued[graph.model[v.name]]).sum() for v in used)
        values = graph.builder.values(total, 1).rebased(fit.model.basis)
    is_linear = all(variable.transform is Transform.IDENTITY for variable in used)
    return Variable("sum", ("sum",), (), {}, values, Transform.IDENTITY if is_linear else Transform.MIXING)


def undetermined(maximum: Maximum) -> Array:
    """Directions, as columns, that are flat or lead off to infinity."""
    runaway = [edge.direction for edge in maximum.optimum.edges if not maximum.model.bounded[edge.axis]]
    return np.column_stack([maximum.flats, *runaway])


def predictor_of(fit: Fitted, regression: Regression) -> Predictor | None:
    maximum = fit.mle.maximum
    if maximum is None:
        return None
    gradients = coefficient_gradients(fit, regression, maximum.x)
    directions = undetermined(maximum)
    flats = gradients @ directions * maximum.moves_along(gradients, directions)[:, None]
    point = coefficient_values(fit, regression, maximum.x[None])[:, 0]
    return Predictor(regression.link, _is_inflated(regression), point, gradients @ maximum.root, flats)
