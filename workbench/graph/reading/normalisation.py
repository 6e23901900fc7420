"""Densities that do not sum to one: the constants that PyMC leaves out, and the totals that nobody knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors
from scipy.sparse import csgraph

from workbench.common.arrays import Array
from workbench.graph.affine import Inspector, op_name
from workbench.graph.observed_variables import arguments, unexpanded
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density
from workbench.likelihood.model import Unnormalised

_FLAT = ("FlatRV", "HalfFlatRV")
_WITH_ATOMS = ("CensoredRV", "_HurdleRV", "DiracDeltaRV")
_INTEGRATED = 20  # elements of a variable
_QUADRATURE_ERROR = 0.01


class Flaw(Enum):
    IMPROPER = auto()  # it does not fall off in some direction
    CUT = auto()  # a transform, such as an ordering, keeps only part of its range
    ATOMS = auto()  # some of its mass lies on single values, which a density leaves out
    OWN = auto()  # the user wrote its logp

    def of(self, name: str) -> str:
        return {
            Flaw.IMPROPER: f"the distribution of {name} is improper",
            Flaw.CUT: f"the transform of {name} cuts off part of its distribution, which then does not sum to one",
            Flaw.ATOMS: f"part of the distribution of {name} lies on single values, which its density leaves out",
            Flaw.OWN: f"the logp of {name} was not found to sum to one",
        }[self]


def log_density(distribution: Tensor, value: Tensor) -> Tensor:
    """With all its constants."""
    logp, constant = pm.logp(distribution, value, warn_rvs=False), missing_constant(distribution)
    return logp if constant is None else logp + constant


def missing_constant(distribution: Tensor) -> Tensor | None:
    if op_name(distribution) == "CARRV":
        neighbours = unexpanded(arguments(distribution)[1]).sum(axis=-1)
        return pt.log(neighbours / (2 * np.pi)).sum() / 2
    if op_name(distribution) == "ICARRV":
        areas = _Areas.of(distribution)
        return areas.log_volume - areas.rank * pt.log(np.sqrt(2 * np.pi) * unexpanded(arguments(distribution)[1]))
    return None


@dataclass(frozen=True)
class _Areas:
    """The map of an ICAR, whose precision is the Laplacian of the neighbours' graph."""

    islands: int
    rank: int
    log_volume: float

    @classmethod
    def of(cls, distribution: Tensor) -> "_Areas":
        neighbours = Inspector({}, {}).value(unexpanded(arguments(distribution)[0]))
        islands, size = csgraph.connected_components(neighbours)[0], len(neighbours)
        eigenvalues = np.linalg.eigvalsh(csgraph.laplacian(neighbours.astype(float)))[islands:]
        return cls(islands, size - islands, float(np.log(eigenvalues).sum() + np.log(size)) / 2)


def _parts(rv: Tensor, model: Any) -> list[Tensor]:
    """The variable and the unnamed distributions that it is made of, such as a random walk's start."""
    others = [other for other in model.basic_RVs if other is not rv]
    inner = getattr(rv.owner.op, "inner_outputs", [])
    return [v for v in ancestors([rv, *inner], blockers=others) if v.owner and v not in others]


def flat_values(rv: Tensor, model: Any) -> int:
    """How many of an observed variable's values are taken as given, as the first of a series with a Flat start are."""
    starts = [v for v in _parts(rv, model) if op_name(v) in _FLAT]
    return sum(prod(size or 1 for size in v.type.shape) for v in starts)


class Normalisation:
    """Of a model's free variables, given each one's density on the unconstrained scale."""

    def __init__(self, model: Any, builder: TermBuilder, densities: dict[Tensor, Density], start: Array) -> None:
        self.model, self.builder, self.densities, self.start = model, builder, densities, start
        suspects = {rv: flaw for rv in densities if (flaw := _flaw_of(rv, model))}
        self.flaws = {rv: flaw for rv, flaw in suspects.items() if not self._is_cleared(rv, flaw)}

    def _totals(self, rv: Tensor) -> Array | None:
        """At two values of the parameters."""
        coordinates = self.builder.coordinates[self.model.rvs_to_values[rv]]
        found = [_totals(self.densities[rv], coordinates, self.start + shift) for shift in (0.0, 1.5)]
        return None if found[0] is None else np.array(found)

    def _is_cleared(self, rv: Tensor, flaw: Flaw) -> bool:
        totals = self._totals(rv) if flaw in (Flaw.OWN, Flaw.CUT) else None
        return totals is not None and np.allclose(totals, 1, atol=_QUADRATURE_ERROR)

    def of(self, rvs: list[Tensor], potentials: Sequence[Tensor] = ()) -> Unnormalised | None:
        if flawed := sorted(filter(self.flaws.get, rvs), key=lambda rv: self.flaws[rv] is not Flaw.IMPROPER):
            flaw = self.flaws[flawed[0]]
            return Unnormalised(flaw.of(flawed[0].name), flaw is Flaw.IMPROPER)
        if potentials:
            return Unnormalised(f"the Potential {potentials[0].name} leaves the prior without a known total")
        return None

    def obstacle(self, latents: list[Tensor]) -> tuple[str, str] | None:
        """A missing constant moves no estimate, unless it is no constant."""
        for rv in filter(self.flaws.get, latents):
            flaw, totals = self.flaws[rv], self._totals(rv)
            if totals is None:
                may_vary = flaw is not Flaw.OWN and not set(ancestors(rv.owner.inputs)).isdisjoint(self.model.free_RVs)
            else:
                may_vary = not np.allclose(totals[0], totals[1], rtol=_QUADRATURE_ERROR)
            if flaw is Flaw.ATOMS or (may_vary and flaw is not Flaw.IMPROPER):
                return "unsupported", (
                    f"{rv.name} cannot be integrated out: {flaw.of(rv.name)}, and what it sums to depends on the "
                    "parameters. Give it a distribution that sums to one."
                )
        return None


def _flaw_of(rv: Tensor, model: Any) -> Flaw | None:
    parts, transform = _parts(rv, model), model.rvs_to_transforms[rv]
    if any(op_name(v) in _FLAT for v in parts) or (op_name(rv) == "ICARRV" and _Areas.of(rv).islands > 1):
        return Flaw.IMPROPER
    if rv.dtype.startswith("float") and any(op_name(v) in _WITH_ATOMS for v in parts):
        return Flaw.ATOMS
    if any(isinstance(v.owner.op, CustomDistRV) for v in parts):
        return Flaw.OWN
    is_default = transform is None or type(transform) is type(_default_transform(rv.owner.op, rv))
    return None if is_default else Flaw.CUT


def _totals(density: Density, coordinates: range, x: Array) -> Array | None:
    """By quadrature, what some elements' densities sum to; None unless each coordinate has a row of its own."""
    terms = density.row_terms
    if not terms or any(term.length != len(coordinates) for term in terms):
        return None
    chosen = np.arange(min(len(coordinates), _INTEGRATED))
    steps, step = np.linspace(-28, 28, 4001, retstep=True)
    logs = np.zeros((len(steps), len(chosen)))
    for term in (term.take(chosen) for term in terms):
        shift = np.isin(np.arange(len(x)), coordinates) * 1.0
        moves = zip(term.predictors(x), term.predictors(x + shift), strict=True)
        predictors = [here + 1e-4 * np.sinh(steps)[:, None] * (there - here) for here, there in moves]
        logs += term.differentiate(predictors, ((),))[0]
    return np.asarray(1e-4 * step * np.cosh(steps) @ np.nan_to_num(np.exp(logs), posinf=0.0))
