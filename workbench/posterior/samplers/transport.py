"""Coordinates for a latent gaussian field, by Laplace's approximation given its few hyperparameters.

With the latents' mode û(θ) and a factor R(θ) of their covariance given the parameters θ, the transport map

    u = û(θ) + R(θ)·z

makes z nearly a standard normal that is independent of θ, and exactly so under a gaussian outcome. There is then no
funnel, whether the model is centred or not (Osmundsen, Kleppe and Liesenfeld, 2021, Importance sampling-based transport
map Hamiltonian Monte Carlo for Bayesian hierarchical models).

To find û and R at every step would cost far more than the gradient does. So they are found once, on a grid of the
hyperparameters as in INLA (Rue, Martino and Chopin, 2009), and interpolated. A hyperparameter is any parameter that
moves the latents' precision, and û is taken to be linear in the others. The sampler allows for the Jacobian of the
map as it is interpolated, so the draws are exact however rough that is.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.likelihood.marginal.laplace import LOG_2PI, Marginal, Mode
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.samplers.coordinates import Frame, LinearMap
from workbench.posterior.samplers.field_factor import Elimination, FactorLayout, FactorNumbers
from workbench.posterior.samplers.interpolation import Axis, Table, grid_weights
from workbench.posterior.samplers.normal_scores import NormalScores

# A parameter's influence is the sum of squares by which a standard deviation of it moves the latents' log pivots.
_LEAST_INFLUENCE = 0.1  # of a hyperparameter
_MOST_IGNORED_INFLUENCE = 2.0

# The grid
_MOST_NODES = {1: 17, 2: 11, 3: 6}  # on each axis, by the number of hyperparameters
_FEWEST_NODES = 4
_SPACING = 0.4  # near the mode, on a log scale; it widens further out
_REACHES = 3.5 * 1.3 ** np.arange(9)  # that are tried, in standard deviations
_FALL_AT_END = 11.0  # of the log posterior
_MOST_CELLS = 30_000_000  # nodes × the numbers at each
_MOST_DENSE = 1500  # latents that are eliminated last

_DIFFERENCE_STEP = 1e-3  # in standard deviations
_TOLERANCE = 0.2  # of a table, in standard deviations of the latents


class TransportMap(NamedTuple):
    """The map from z to the parameters and the latents. The first of z move the hyperparameters, and no others do."""

    scores: NormalScores
    parameters: LinearMap
    hyperparameters: Array  # which of the parameters they are
    axes: tuple[Axis, ...]
    modes: Table
    slopes: Table  # of the modes, by each of the parameters' other coordinates in z
    factor: FactorNumbers[Table]
    layout: FactorLayout

    def to_model(self, z: Any) -> tuple[Any, Any]:
        """Return x, and the log of the Jacobian determinant up to a constant."""
        xp = z.__array_namespace__()
        count, size = len(self.axes), len(self.parameters.origin)
        hyperparameters, log_slopes = self.scores.warp(z[:count])
        parameters = self.parameters.at(xp.concat([hyperparameters, z[count:size]]))
        weights = grid_weights(self.axes, parameters[self.hyperparameters])
        mode = self.modes.at(weights) + (z[count:size, None] * self.slopes.at(weights)).sum(axis=0)
        deviations, log_determinant = self.layout.correlate(self.factor, weights, z[size:])
        return xp.concat([parameters, mode + deviations]), log_slopes + log_determinant


class _Node(NamedTuple):
    """Laplace's approximation at one node of the grid."""

    log_posterior: float
    values: tuple[Array, ...]  # the mode, its slopes, and the factor's numbers
    precisions: tuple[Array, ...]  # how many standard deviations a unit of error in each value is worth


def transported(model: CompiledModel, mode: Point) -> Frame | None:
    """Return the transport map about the parameters' mode, or None unless there are one to three hyperparameters."""
    marginal = model.laplace()
    if marginal is None:
        return None
    try:
        transport = _transport_map(marginal, mode)
    except (InputError, np.linalg.LinAlgError):  # too many latents are tied together, or a precision is singular
        return None
    return None if transport is None else Frame(transport, [np.zeros(len(model.start))])


def _transport_map(marginal: Marginal, mode: Point) -> TransportMap | None:
    model = marginal.model
    marginal.evaluate(mode.x, 0)  # so that each search starts from the latents' mode here
    centre = marginal.mode(mode.x)
    if centre is None:
        return None
    elimination = Elimination(marginal.structure.pattern)
    covariance_factor = Curvature.at(mode).covariance_factor
    hyperparameters = _hyperparameters(marginal, centre, mode, covariance_factor)
    if hyperparameters is None or elimination.dense_size > _MOST_DENSE:
        return None

    count = len(hyperparameters)
    rotation, _ = np.linalg.qr(covariance_factor[hyperparameters].T, mode="complete")
    covariance_factor = covariance_factor @ rotation
    axes = tuple(_axis(marginal, centre, covariance_factor, index, count) for index in hyperparameters)
    grid = np.array(list(product(*(axis.nodes for axis in axes))))
    # A step that is in no special direction, so that it changes the prior's precision and the data's unequally.
    aside = marginal.mode(mode.x + covariance_factor[:, :count] @ (-0.6) ** np.arange(count))
    cells = len(grid) * (len(model.start) * (model.size + 1) + elimination.multiplier_count)
    if aside is None or cells > _MOST_CELLS:
        return None

    layout = elimination.layout(centre, aside)
    of_hyperparameters = covariance_factor[hyperparameters, :count]
    grid_in_z = np.linalg.solve(of_hyperparameters, (grid - mode.x[hyperparameters]).T).T
    points = mode.x + grid_in_z @ covariance_factor[:, :count].T
    nodes = [_node(marginal, elimination, layout, point, covariance_factor[:, count:]) for point in points]
    if not any(nodes):
        return None
    modes, slopes, *factor = _tables(nodes, grid_in_z)
    parameters = LinearMap(mode.x, covariance_factor)
    log_posterior = np.array([node.log_posterior if node else -np.inf for node in nodes])
    scores = NormalScores.fitted(axes, log_posterior, mode.x[hyperparameters], of_hyperparameters)
    return TransportMap(scores, parameters, hyperparameters, axes, modes, slopes, FactorNumbers(*factor), layout)


def _hyperparameters(marginal: Marginal, centre: Mode, mode: Point, covariance_factor: Array) -> Array | None:
    """Return the parameters that have most influence, or None if none has any or too many have much."""
    # Alone, a coefficient moves only as far as it can with the others held, since they would follow it.
    conditional_sds = (-mode.hessian.diagonal()) ** -0.5
    steps = np.where(marginal.model.bounded, np.linalg.norm(covariance_factor, axis=1), conditional_sds)
    influences = np.full(len(steps), np.inf)
    for index, step in enumerate(np.diag(steps)):
        moved = marginal.mode(mode.x + step)
        if moved is not None:
            influences[index] = np.sum((moved.factor.log_pivots - centre.factor.log_pivots) ** 2)
    chosen, others = np.split(np.argsort(-influences), [max(_MOST_NODES)])
    chosen = chosen[influences[chosen] > _LEAST_INFLUENCE]
    return chosen if chosen.size and influences[others].sum() < _MOST_IGNORED_INFLUENCE else None


def _axis(marginal: Marginal, centre: Mode, covariance_factor: Array, index: int, axis_count: int) -> Axis:
    """Return the nodes for one hyperparameter, which reach as far each way as its posterior does."""
    x = centre.x[: marginal.size]
    sd = np.linalg.norm(covariance_factor[index])
    direction = covariance_factor @ covariance_factor[index] / sd
    least = _log_posterior(marginal, centre) - _FALL_AT_END

    def reach(sign: int) -> float:
        for distance in sign * _REACHES:
            mode = marginal.mode(x + distance * direction)
            if mode is None or not _log_posterior(marginal, mode) > least:
                break
        return float(distance * sd)

    unit = 1.0 if marginal.model.bounded[index] else 3 * sd
    low, high = np.arcsinh(np.array([reach(-1), reach(1)]) / unit)
    count = int(np.clip(np.ceil((high - low) / _SPACING) + 1, _FEWEST_NODES, _MOST_NODES[axis_count]))
    return Axis.through(x[index] + unit * np.sinh(np.linspace(low, high, count)))


def _log_posterior(marginal: Marginal, mode: Mode) -> float:
    """Return Laplace's approximation to the log posterior of the parameters at which the latents have this mode."""
    prior = marginal.model.prior + marginal.model.log_jacobian
    log_prior = prior.evaluate(mode.x[: marginal.size], 0).value
    return float(log_prior + mode.value + (LOG_2PI - mode.factor.log_pivots).sum() / 2)


def _node(
    marginal: Marginal, elimination: Elimination, layout: FactorLayout, parameters: Array, directions: Array
) -> _Node | None:
    """Return the approximation at these parameters, with the mode's slopes along each column of `directions`."""
    mode = marginal.mode(parameters)
    if mode is None:
        return None
    try:
        factor = elimination.numbers(layout, mode)
    except np.linalg.LinAlgError:
        return None
    if factor is None:
        return None
    latents = mode.x[marginal.size :]
    slopes = np.empty((directions.shape[1], len(latents)))
    for index, direction in enumerate(directions.T):  # the latents' gradient is zero at their mode
        gradient = marginal.joint.evaluate(np.append(parameters + _DIFFERENCE_STEP * direction, latents), 1).gradient
        slopes[index] = mode.factor.solve(gradient[marginal.size :]) / _DIFFERENCE_STEP
    of_latents = np.sqrt(np.abs(mode.information[marginal.structure.pattern.diagonal]))
    numbers, precisions = factor
    node = _Node(_log_posterior(marginal, mode), (latents, slopes, *numbers), (of_latents, of_latents, *precisions))
    is_finite = all(np.isfinite(part).all() for part in (*node.values, *node.precisions))
    return node if is_finite and np.isfinite(node.log_posterior) else None


def _tables(nodes: list[_Node | None], places: Array) -> list[Table]:
    """Return a table for each of the nodes' values. A node that has none takes those of the nearest that has."""
    sound = [node for node in nodes if node]
    nearest = cdist(places, places[[node is not None for node in nodes]]).argmin(axis=1)
    log_posteriors = np.array([node.log_posterior for node in sound])
    relevance = np.exp((log_posteriors - log_posteriors.max()) / 4)  # so that a far corner sets no precision
    tables = []
    for part in range(len(sound[0].values)):
        precisions = np.max([share * node.precisions[part] for share, node in zip(relevance, sound, strict=True)], 0)
        values = np.array([sound[index].values[part] for index in nearest])
        tables.append(Table.compressed(values, precisions, _TOLERANCE))
    return tables
