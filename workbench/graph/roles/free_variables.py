"""Read the plain facts about a model's free variables, on which the rules for latent variables draw.

These are each variable's size and range, which variables enter which, and where a family has its location and scale.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.graph.inspector import fixed_value
from workbench.graph.nodes import PASSES_THROUGH, is_distribution, op_name, value_ancestors
from workbench.graph.observed_variables import arguments, family_of, mixture_components
from workbench.graph.pytensor_modes import Tensor

_ENDING_IN_LOCATION_AND_SCALE = (
    "normal",
    "studentt",
    "laplace",
    "cauchy",
    "logistic",
    "mvnormal",
    "mvstudentt",
    "gumbel",
)
# Where the scale stands among a family's arguments.
_SCALE_POSITION = {
    **dict.fromkeys((*_ENDING_IN_LOCATION_AND_SCALE, "lognormal"), -1),
    **dict.fromkeys(("truncatednormal", "skewnormal", "gamma", "autoregressive"), 1),
}
# Where the location stands. A lognormal and a truncated normal have one, but are not centred on it.
_LOCATION_POSITION = {**dict.fromkeys(_ENDING_IN_LOCATION_AND_SCALE, -2), "skewnormal": 0}
# These lie about zero whatever their arguments, so any argument that is fitted counts as a spread.
WITHOUT_LOCATION = ("zerosumnormal", "icar", "car", "randomwalk", "autoregressive")
# A product that goes through one of these is still a product of the same factors.
_KEEPS_FACTORS = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "Reciprocal", *PASSES_THROUGH}


class FreeVariables:
    """A model's free variables, apart from the outcomes that are merely missing.

    Attributes
    ----------
    all
        The variables, in the order of their declaration.
    parents
        For each, the free variables that enter its prior directly.
    likelihood_inputs
        For each observed variable its inputs, and then each Potential of the likelihood in a list of its own.
    """

    def __init__(
        self, model: Any, start: Mapping[Tensor, Array], missing: list[Tensor], likelihood_potentials: list[Tensor]
    ) -> None:
        self.model = model
        self._start = start
        self.all = [rv for rv in model.free_RVs if rv not in missing]
        self.parents = {rv: self.entering(rv.owner.inputs) for rv in self.all}
        self.likelihood_inputs = [list(rv.owner.inputs) for rv in model.observed_RVs]
        self.likelihood_inputs += [[potential] for potential in likelihood_potentials]

    def entering(self, graphs: list[Tensor], blockers: Sequence[Tensor] = ()) -> set[Tensor]:
        """Return the free variables that enter the graphs directly: not through another's prior, nor a blocker."""
        return value_ancestors(graphs, [*self.model.basic_RVs, *blockers]).intersection(self.all)

    def size(self, rv: Tensor) -> int:
        """Return a variable's number of unconstrained values, which for a simplex is one less than its length."""
        return self._start[rv].size

    def transform_name(self, rv: Tensor) -> str:
        """Return the name of the class of a variable's transform."""
        return type(self.model.rvs_to_transforms[rv]).__name__

    def is_bounded(self, rv: Tensor) -> bool:
        """Return whether a variable's range is restricted, as a scale's is. A sum of zero is no such restriction."""
        return self.model.rvs_to_transforms[rv] is not None and family_of(rv) != "zerosumnormal"


def density_inputs(model: Any) -> list[Tensor]:
    """Return the graphs on which a model's density depends: its distributions' inputs, and its Potentials."""
    return [*(v for rv in model.basic_RVs for v in rv.owner.inputs), *model.potentials]


def factors_of(variable: Tensor) -> Iterator[Tensor]:
    """Yield the factors of a product, whether they multiply or divide. Any other variable is its own one factor."""
    name = op_name(variable)
    if name in _KEEPS_FACTORS:
        yield from factors_of(variable.owner.inputs[0])
    elif name in ("Mul", "TrueDiv"):
        for operand in variable.owner.inputs:
            yield from factors_of(operand)
    else:
        yield variable


def scales_of(rv: Tensor) -> list[Tensor]:
    """Return a distribution's scale argument if it has one, or those of the distributions that it mixes or censors."""
    family = family_of(rv)
    if family in _SCALE_POSITION:
        return [arguments(rv)[_SCALE_POSITION[family]]]
    parts = mixture_components(rv)
    if family == "censored":
        parts = [v for v in rv.owner.inputs if is_distribution(v)]
    return [scale for part in parts for scale in scales_of(part)]


def is_constant(variable: Tensor, value: float) -> bool:
    """Return whether a variable depends on nothing random, and has this value in every element."""
    if any(map(is_distribution, value_ancestors([variable]))):
        return False
    return bool((np.asarray(fixed_value(variable)) == value).all())


def is_centred(rv: Tensor) -> bool:
    """Return whether a distribution lies about zero."""
    family = family_of(rv)
    if family in _LOCATION_POSITION:
        return is_constant(arguments(rv)[_LOCATION_POSITION[family]], 0)
    return family in WITHOUT_LOCATION


def is_standard(rv: Tensor) -> bool:
    """Return whether a distribution has a scale of 1. A multivariate one is given the benefit of the doubt."""
    return rv.owner.op.ndim_supp != 0 or all(is_constant(scale, 1) for scale in scales_of(rv))
