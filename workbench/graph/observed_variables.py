"""Describe an observed variable: its family, its arguments, its mean and variance, and how to draw it anew."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as pymc_mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import find_rng_nodes, reseed_rngs

from workbench.common.arrays import Array
from workbench.graph.distributions.custom import CumulativeRV, HurdleRV, IntervalRV, TimeRV
from workbench.graph.nodes import JOINS, op_name
from workbench.graph.pytensor_modes import LazyFunction, Tensor
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.model import Outcome
from workbench.likelihood.term import Term

# Each family's mean and variance, from its arguments as PyMC stores them.
_MOMENTS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "bernoulli": lambda p: (p, p * (1 - p)),
    "binomial": lambda n, p: (n * p, n * p * (1 - p)),
    "poisson": lambda mu: (mu, mu),
    "negbinomial": lambda n, p: (negative_binomial_mean(n, p), negative_binomial_mean(n, p) / p),
    "normal": lambda mu, sigma: (mu, sigma**2),
    "betabinomial": lambda n, a, b: (n * a / (a + b), n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1)),
    "diracdelta": lambda c: (c, 0.0 * c),
}
_WITH_TRIALS = ("binomial", "betabinomial", "multinomial")  # The number of trials is their first argument.


def family_of(rv: Tensor) -> str:
    """Return the name of a random variable's family in lower case, such as "normal" or "zero_inflated_poisson"."""
    if isinstance(getattr(rv.owner, "op", None), IntervalRV):
        return str(rv.owner.op.family)
    name = op_name(rv).strip("_").removesuffix("RV").lower()
    components = mixture_components(rv)
    if name == "mixture" and len(components) == 2 and family_of(components[0]) == "diracdelta":
        return f"zero_inflated_{family_of(components[1])}"
    return name


def mixture_components(rv: Tensor) -> list[Tensor]:
    """Return the distributions that a mixture or one of PyMC's hurdles is made of, and none for any other variable."""
    if op_name(rv) not in ("MixtureRV", "_HurdleRV"):
        return []
    _stream, _weights, *components = rv.owner.inputs
    return list(components)


def arguments(rv: Tensor) -> list[Tensor]:
    """Return a distribution's arguments as PyMC stores them, without its random stream and its size."""
    op = rv.owner.op
    if getattr(op, "signature", None):
        return list(op.dist_params(rv.owner))
    return [v for v in rv.owner.inputs if isinstance(v.type, pt.TensorType)]


def unexpanded(variable: Tensor) -> Tensor:
    """Return a variable as it was before PyMC added axes to it and cast it."""
    while op_name(variable) in ("DimShuffle", "Cast"):
        variable = variable.owner.inputs[0]
    return variable


def negative_binomial_mean(n: Tensor, p: Tensor) -> Tensor:
    """Return the mean of a negative binomial, as the very variable that the user gave as `mu` if there was one.

    PyMC stores p = logit⁻¹(log n − log mu), from which mu would come back with few digits.
    """
    probability = unexpanded(p)
    if op_name(probability) == "Sigmoid":
        logit = unexpanded(probability.owner.inputs[0])
        if op_name(logit) == "Sub":
            log_n, log_mu = map(unexpanded, logit.owner.inputs)
            if op_name(log_n) == op_name(log_mu) == "Log" and unexpanded(log_n.owner.inputs[0]) is unexpanded(n):
                return log_mu.owner.inputs[0]
    return n * (1 - p) / p


def moments(rv: Tensor) -> tuple[Tensor | None, Tensor | None]:
    """Return the graphs of a distribution's mean and variance. Each is None if it is not known."""
    family = family_of(rv)
    if family in _MOMENTS:
        return _tabled_moments(rv)
    if family.removeprefix("zero_inflated_") in _MOMENTS:
        share = _share_of_counts(rv)
        return _scaled_moments(share, *_tabled_moments(mixture_components(rv)[1]))
    op = rv.owner.op
    if isinstance(op, HurdleRV):
        psi, *count_arguments = arguments(rv)
        mean, variance = _tabled_moments(op.count_part(*count_arguments))
        return _scaled_moments(op.scale(psi, *count_arguments), mean, variance)
    try:
        return pymc_mean(rv), None
    except (NotImplementedError, UndefinedMomentException):
        return None, None


def _share_of_counts(zero_inflated: Tensor) -> Tensor:
    """Return the weight of a zero-inflated distribution's count part, taken from before the stacking if possible."""
    weights = zero_inflated.owner.inputs[1]
    stacked = unexpanded(weights)
    if op_name(stacked) in JOINS and len(stacked.owner.inputs) == 2:
        return unexpanded(stacked.owner.inputs[1])
    return weights[..., 1]


def _tabled_moments(rv: Tensor) -> tuple[Tensor, Tensor]:
    return _MOMENTS[family_of(rv)](*arguments(rv))


def _scaled_moments(scale: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of a count whose moments about zero are `scale` times those of another."""
    return scale * mean, scale * (variance + (1 - scale) * mean**2)


def outcome_of(name: str, rv: Tensor, values: Array, rows: int, builder: TermBuilder) -> Outcome:
    """Return what the diagnostics need to know of an observed variable.

    Parameters
    ----------
    rv
        Its distribution, with arguments that are graphs in the value variables.
    values
        What was observed.
    rows
        The number of rows of its log density. This is less than the number of values if it is multivariate.
    """
    family = family_of(rv)
    is_multivariate = values.size != rows
    row_shape = values.shape[:-1] if is_multivariate else values.shape

    def by_row(argument: Tensor) -> Array:
        return np.broadcast_to(builder.inspector.value(argument), row_shape).ravel()

    censoring_limits = [by_row(limit) for limit in rv.owner.inputs[-2:]] if family == "censored" else []
    is_mass = _is_mass(family, values.ravel(), rows, censoring_limits)
    trials = None
    if family.removeprefix("zero_inflated_") in _WITH_TRIALS:
        components = mixture_components(rv)
        number = arguments(components[-1] if components else rv)[0]
        trials = by_row(number) if builder.inspector.is_fixed(number) else None  # An unknown number is no data.

    zeros = pt.zeros(values.shape, dtype="int8")

    def as_term(graph: Tensor) -> Term:
        return builder.values(pt.second(zeros, graph), rows)  # `second` broadcasts the graph to the outcome's shape.

    mean, variance = (None if moment is None or is_multivariate else as_term(moment) for moment in moments(rv))
    has_common_limits = all((limit == limit[0]).all() for limit in censoring_limits)
    outcome = Outcome(name, family, values.ravel(), is_mass, trials, mean, variance, has_common_limits)

    op = rv.owner.op
    if isinstance(op, TimeRV):
        entries, limits = map(by_row, arguments(rv)[:2])
        outcome = replace(outcome, limits=limits, entries=entries if entries.any() else None)
        return outcome.with_values(outcome.values)  # This marks the censored rows.
    if isinstance(op, IntervalRV):
        left, right, middles = map(by_row, arguments(rv)[:3])
        limits = np.where(left < right, middles, np.inf)
        widths = np.where(right < np.inf, right - left, 0.0)
        return replace(outcome, limits=limits, widths=widths).with_values(outcome.values)
    if isinstance(op, CumulativeRV):
        return replace(outcome, cuts=tuple(map(as_term, op.cuts(*arguments(rv)))))
    return outcome


def _is_mass(family: str, values: Array, rows: int, censoring_limits: list[Array]) -> Array:
    """Return, for each row, whether its likelihood is a probability rather than a density."""
    is_discrete = np.broadcast_to(values.dtype.kind in "iub", rows)
    if censoring_limits:
        return np.asarray(is_discrete | np.any([values == limit for limit in censoring_limits], axis=0))
    if family == "hurdle":
        return np.asarray(is_discrete | (values == 0))
    return is_discrete


class Simulator:
    """Draws the observed variables, given the parameters and a seed. The `outcomes` are their graphs in x."""

    def __init__(self, x: Tensor, outcomes: list[Tensor]) -> None:
        self.function = LazyFunction([x], outcomes)
        self.streams: list[Any] = find_rng_nodes(outcomes)

    def __call__(self, x: Array, seed: int) -> list[Array]:
        """Return one flattened draw of each observed variable."""
        self.function.prepare()
        reseed_rngs(self.streams, seed)
        return [np.ravel(values) for values in self.function(x)]
