"""What an observed variable is: its family, its moments, and how to draw it anew."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as pymc_mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import find_rng_nodes, reseed_rngs

from workbench.common.arrays import Array
from workbench.graph.affine import op_name
from workbench.graph.distributions.custom import CumulativeRV, HurdleRV, TimeRV
from workbench.graph.pytensor_modes import LazyFunction, Tensor
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.model import Outcome

_MOMENTS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "bernoulli": lambda p: (p, p * (1 - p)),
    "binomial": lambda n, p: (n * p, n * p * (1 - p)),
    "poisson": lambda mu: (mu, mu),
    "negbinomial": lambda n, p: (count_mean(n, p), count_mean(n, p) / p),
    "normal": lambda mu, sigma: (mu, sigma**2),
    "betabinomial": lambda n, a, b: (n * a / (a + b), n * a * b * (a + b + n) / (a + b) ** 2 / (a + b + 1)),
    "diracdelta": lambda c: (c, 0.0 * c),
}


def family_of(rv: Tensor) -> str:
    name = op_name(rv).strip("_").removesuffix("RV").lower()
    components = mixture_components(rv)
    if name == "mixture" and len(components) == 2 and family_of(components[0]) == "diracdelta":
        return f"zero_inflated_{family_of(components[1])}"
    return name


def mixture_components(rv: Tensor) -> list[Tensor]:
    return list(rv.owner.inputs[2:]) if op_name(rv) in ("MixtureRV", "_HurdleRV") else []


def arguments(rv: Tensor) -> list[Tensor]:
    op = rv.owner.op
    tensors = [v for v in rv.owner.inputs if isinstance(v.type, pt.TensorType)]
    return list(op.dist_params(rv.owner)) if getattr(op, "signature", None) else tensors


def unexpanded(variable: Tensor) -> Tensor:
    while op_name(variable) in ("DimShuffle", "Cast"):
        variable = variable.owner.inputs[0]
    return variable


def count_mean(n: Tensor, p: Tensor) -> Tensor:
    """A negative binomial's mean. PyMC stores p = logit⁻¹(log n − log mu), from which mu comes back with few digits."""
    if op_name(share := unexpanded(p)) == "Sigmoid" and op_name(logit := unexpanded(share.owner.inputs[0])) == "Sub":
        logs = [unexpanded(v) for v in logit.owner.inputs]
        if all(op_name(v) == "Log" for v in logs) and unexpanded(logs[0].owner.inputs[0]) is unexpanded(n):
            return logs[1].owner.inputs[0]
    return n * (1 - p) / p


def moments(rv: Tensor) -> tuple[Tensor | None, Tensor | None]:
    family = family_of(rv)
    if family in _MOMENTS:
        return _MOMENTS[family](*arguments(rv))
    if family.removeprefix("zero_inflated_") in _MOMENTS:
        weights, count_part = rv.owner.inputs[1], mixture_components(rv)[1]
        stacked = unexpanded(weights)
        is_stack = op_name(stacked) in ("MakeVector", "Join") and len(stacked.owner.inputs) == 2
        share = unexpanded(stacked.owner.inputs[1]) if is_stack else weights[..., 1]
        mean, variance = _MOMENTS[family_of(count_part)](*arguments(count_part))
        return share * mean, share * (variance + (1 - share) * mean**2)
    if isinstance(op := rv.owner.op, HurdleRV):
        psi, *of_count = arguments(rv)
        (mean, variance), scale = moments(op.count_part(*of_count)), op.scale(psi, *of_count)
        assert mean is not None
        return scale * mean, scale * (variance + (1 - scale) * mean**2)
    try:
        return pymc_mean(rv), None
    except (NotImplementedError, UndefinedMomentException):
        return None, None


def outcome_of(name: str, rv: Tensor, values: Array, rows: int, builder: TermBuilder) -> Outcome:
    family = family_of(rv)

    def per_row(variable: Tensor) -> Array:
        batch = values.shape[: values.ndim - (values.size != rows)]
        return np.broadcast_to(builder.inspector.value(variable), batch).ravel()

    is_mass = np.broadcast_to(values.dtype.kind in "iub", rows)
    limits = [per_row(end) for end in rv.owner.inputs[-2:]] if family == "censored" else []
    if limits:
        is_mass = is_mass | np.any([values.ravel() == limit for limit in limits], axis=0)
    elif family == "hurdle":
        is_mass = is_mass | (values.ravel() == 0)
    has_trials = family.removeprefix("zero_inflated_") in ("binomial", "betabinomial", "multinomial")
    trials = per_row(arguments((mixture_components(rv) or [rv])[-1])[0]) if has_trials else None
    shape = pt.zeros(values.shape, dtype="int8")
    mean, variance = (
        None if moment is None or values.size != rows else builder.values(pt.second(shape, moment), rows)
        for moment in moments(rv)
    )
    found = Outcome(
        name, family, values.ravel(), is_mass, trials, mean, variance, all((end == end[0]).all() for end in limits)
    )
    if isinstance(op := rv.owner.op, TimeRV):
        entries, ends = map(per_row, arguments(rv)[:2])
        return replace(found, limits=ends, entries=entries if entries.any() else None).with_values(found.values)
    cuts = op.cuts(*arguments(rv)) if isinstance(op, CumulativeRV) else []
    return replace(found, cuts=tuple(builder.values(pt.second(shape, cut), rows) for cut in cuts))


class Simulator:
    """Draws the observed variables, given the parameters and a seed."""

    def __init__(self, x: Tensor, outcomes: list[Tensor]) -> None:
        self.function = LazyFunction([x], outcomes)
        self.streams: list[Any] = find_rng_nodes(outcomes)

    def __call__(self, x: Array, seed: int) -> list[Array]:
        self.function.prepare()
        reseed_rngs(self.streams, seed)
        return [np.ravel(values) for values in self.function(x)]
