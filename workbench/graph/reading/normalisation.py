"""Deal with densities that do not sum to one: the constants that PyMC leaves out, and the totals that nobody knows.

A sampler needs a density only up to a constant. A log-likelihood that is compared between models, an integral over
latent variables and a marginal likelihood all need the constant too. So `log_density` adds those that PyMC omits, for
the CAR and ICAR distributions. `Normalisation` finds the free variables whose densities may still not sum to one, and
integrates them numerically where it can.
"""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from workbench.common.arrays import Array, Matrix
from workbench.graph.inspector import fixed_value
from workbench.graph.nodes import is_continuous, op_name
from workbench.graph.observed_variables import arguments, unexpanded
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.term_builder import TermBuilder
from workbench.likelihood.density import Density
from workbench.likelihood.model import Unnormalised

_FLAT = ("FlatRV", "HalfFlatRV")
_WITH_ATOMS = ("CensoredRV", "_HurdleRV", "DiracDeltaRV")
_MOST_INTEGRATED = 20  # elements of a variable; the first few stand for the rest
_QUADRATURE_ERROR = 0.01
_FAR_SHIFT = 30.0  # on the unconstrained scale
_TRIAL_SHIFTS = (0.0, 1.5)  # from the start, in every coordinate: two points at which a total should be the same
# The nodes of the quadrature are at ε·sinh(t), for evenly spaced t. They reach from about 1e-6 to 7e7 on each side, so
# a density of almost any width is resolved.
_NODE_SCALE = 1e-4
_LAST_T = 28
_NODE_COUNT = 4001


class Flaw(Enum):
    """Why a free variable's density may not sum to one."""

    IMPROPER = auto()  # It does not fall off in some direction.
    SCALED = auto()  # It is improper, and a fitted spread multiplies it, so that its total goes as a power of that.
    CUT = auto()  # A transform, such as an ordering, keeps only part of its range.
    ATOMS = auto()  # Some of its mass lies on single values, which a density leaves out.
    CUSTOM = auto()  # The user wrote its logp.

    def describe(self, name: str) -> str:
        """Return a clause that says so of the named variable."""
        return {
            Flaw.IMPROPER: f"the distribution of {name} is improper",
            Flaw.SCALED: f"the distribution of {name} is improper, and a fitted spread multiplies it",
            Flaw.CUT: f"the transform of {name} cuts off part of its distribution, which then does not sum to one",
            Flaw.ATOMS: f"part of the distribution of {name} lies on single values, which its density leaves out",
            Flaw.CUSTOM: f"the logp of {name} was not found to sum to one",
        }[self]


def log_density(distribution: Tensor, value: Tensor) -> Tensor:
    """Return the graph of a distribution's log density at a value, with all its constants."""
    logp = pm.logp(distribution, value, warn_rvs=False)
    constant = missing_constant(distribution)
    return logp if constant is None else logp + constant


def missing_constant(distribution: Tensor) -> Tensor | None:
    """Return what PyMC leaves out of a distribution's log density, or None if it leaves out nothing."""
    if op_name(distribution) == "CARRV":
        neighbour_counts = unexpanded(arguments(distribution)[1]).sum(axis=-1)
        return pt.log(neighbour_counts / (2 * np.pi)).sum() / 2
    if op_name(distribution) == "ICARRV":
        # The precision is the Laplacian of the neighbours' graph, which has a zero eigenvalue for each island.
        adjacency = _adjacency(distribution)
        count = adjacency.shape[0]
        log_volume = float(_log_pseudo_determinant(adjacency) + np.log(count)) / 2
        sigma = unexpanded(arguments(distribution)[1])
        return log_volume - (count - _count_islands(adjacency)) * pt.log(np.sqrt(2 * np.pi) * sigma)
    return None


def _adjacency(icar: Tensor) -> Matrix:
    return sparse.csr_array(fixed_value(unexpanded(arguments(icar)[0]))).astype(float)


def _log_pseudo_determinant(adjacency: Matrix) -> float:
    """Return the log of the product of the Laplacian's eigenvalues that are not zero.

    By Kirchhoff's theorem, an island's product is its size times the determinant without any one row and column.
    """
    _, islands = csgraph.connected_components(adjacency)
    _, firsts, sizes = np.unique(islands, return_index=True, return_counts=True)
    kept = np.delete(np.arange(len(islands)), firsts)
    reduced = sparse.csc_array(csgraph.laplacian(adjacency))[np.ix_(kept, kept)]
    pivots = splu(reduced).U.diagonal() if kept.size else np.empty(0)
    return float(np.log(sizes).sum() + np.log(np.abs(pivots)).sum())


def _count_islands(adjacency: Matrix) -> int:
    count, _ = csgraph.connected_components(adjacency)
    return int(count)


def _constituents(rv: Tensor, model: Any) -> list[Tensor]:
    """Return a variable and all that it is made of, such as a random walk's start, short of other named variables."""
    others = [other for other in model.basic_RVs if other is not rv]
    inner = getattr(rv.owner.op, "inner_outputs", [])
    return [v for v in ancestors([rv, *inner], blockers=others) if v.owner and v not in others]


def flat_values(rv: Tensor, model: Any) -> int:
    """Return how many of an observed variable's values are taken as given, as a series' are at a Flat start."""
    starts = [v for v in _constituents(rv, model) if op_name(v) in _FLAT]
    return sum(prod(length or 1 for length in start.type.shape) for start in starts)


class Normalisation:
    """Knows which of a model's free variables have densities that may not sum to one.

    Parameters
    ----------
    densities
        Each free variable's log density on its unconstrained scale, with the Jacobian.
    start
        The starting value of x.
    spreads
        For each latent variable, the free variables that multiply it before it reaches the outcomes, as τ does in τ·z.
    """

    def __init__(
        self,
        model: Any,
        builder: TermBuilder,
        densities: dict[Tensor, Density],
        start: Array,
        spreads: Mapping[Tensor, Collection[Tensor]],
    ) -> None:
        self._model = model
        self._builder = builder
        self._densities = densities
        self._start = start
        self._spreads = spreads
        self._flaws: dict[Tensor, Flaw] = {}
        for rv in densities:
            flaw = _suspected_flaw(rv, model)
            if flaw is Flaw.IMPROPER and spreads.get(rv):
                flaw = Flaw.SCALED
            is_cleared = flaw in (Flaw.CUSTOM, Flaw.CUT) and self._sums_to_one(rv)
            if flaw is not None and not is_cleared:
                self._flaws[rv] = flaw

    def _totals(self, rv: Tensor) -> Array | None:
        """Return what a variable's elements sum to, with a row for each trial point, or None if that is not known."""
        coordinates = self._builder.coordinates[self._model.rvs_to_values[rv]]
        totals = [_integrals(self._densities[rv], coordinates, self._start + shift) for shift in _TRIAL_SHIFTS]
        return None if totals[0] is None else np.array(totals)

    def _sums_to_one(self, rv: Tensor) -> bool:
        totals = self._totals(rv)
        return totals is not None and np.allclose(totals, 1, atol=_QUADRATURE_ERROR)

    def why_unnormalised(self, rvs: list[Tensor], potentials: Sequence[Tensor] = ()) -> Unnormalised | None:
        """Return why the joint density of these variables and Potentials has no known total, or None if it is one.

        An improper variable is named before any other.
        """
        flawed = [rv for rv in rvs if rv in self._flaws]
        improper = [rv for rv in flawed if self._flaws[rv] in (Flaw.IMPROPER, Flaw.SCALED)]
        if flawed:
            rv = improper[0] if improper else flawed[0]
            spreads = [spread for other in improper for spread in self._spreads.get(other, ())]
            has_pole = not all(map(self._falls_faster_than_any_power, spreads))
            return Unnormalised(self._flaws[rv].describe(rv.name), bool(improper), has_pole)
        if potentials:
            return Unnormalised(f"the Potential {potentials[0].name} leaves the prior without a known total")
        return None

    def _falls_faster_than_any_power(self, rv: Tensor) -> bool:
        """Return whether a variable's density does so at both ends of its range, as a lognormal's does."""
        is_its_own = np.isin(np.arange(len(self._start)), self._builder.coordinates[self._model.rvs_to_values[rv]])
        shifts = _FAR_SHIFT * np.array([0, -1, -2, 1, 2])
        here, *far = self._densities[rv].totals(self._start + shifts[:, None] * is_its_own)
        falls = np.reshape(here - np.array(far), (2, 2))
        # On the log scale, a power falls twice as far at twice the distance.
        return bool((falls[:, 1] >= 3 * falls[:, 0]).all() and (falls > 0).all())

    def obstacle(self, latents: list[Tensor]) -> tuple[str, str] | None:
        """Return the status and the reason if a latent variable's total depends on the parameters, or else None.

        A missing factor that is truly constant moves no estimate, and so is no obstacle to the MLE.
        """
        for rv in latents:
            if self._flaws.get(rv) is Flaw.SCALED:
                return "unsupported", _why_unbounded(rv)
            if rv in self._flaws and self._total_may_vary(rv):
                return "unsupported", (
                    f"{rv.name} cannot be integrated out: {self._flaws[rv].describe(rv.name)}, and what it sums to "
                    "depends on the parameters. Give it a distribution that sums to one."
                )
        return None

    def _total_may_vary(self, rv: Tensor) -> bool:
        flaw = self._flaws[rv]
        if flaw is Flaw.ATOMS:
            return True
        if flaw is Flaw.IMPROPER:
            return False
        totals = self._totals(rv)
        if totals is not None:
            return not np.allclose(totals[0], totals[1], rtol=_QUADRATURE_ERROR)
        # A logp of the user's own that cannot be integrated here is trusted.
        return flaw is Flaw.CUT and not set(ancestors(rv.owner.inputs)).isdisjoint(self._model.free_RVs)


def _why_unbounded(rv: Tensor) -> str:
    """Return why there is no MLE if a spread τ multiplies an improper variable. Each flat direction gives a 1/τ."""
    cause = "has an improper distribution"
    advice = f"Give {rv.name} a proper start, or make the spread its own sigma."
    if op_name(rv) == "ICARRV":
        cause = f"is on a map of {_count_islands(_adjacency(rv))} separate parts, whose levels have a flat prior"
        advice = (
            "Join each island to its nearest district in W, or give the spread to the ICAR as its sigma and add the "
            "other effects to that."
        )
    return (
        f"{rv.name} {cause}, and a fitted spread multiplies it. The likelihood then grows without bound as that "
        f"spread goes to zero, so there is no MLE. {advice}"
    )


def _suspected_flaw(rv: Tensor, model: Any) -> Flaw | None:
    """Return the flaw that a free variable's graph suggests, if any."""
    constituents = _constituents(rv, model)
    if any(op_name(v) in _FLAT for v in constituents):
        return Flaw.IMPROPER
    if op_name(rv) == "ICARRV" and _count_islands(_adjacency(rv)) > 1:
        return Flaw.IMPROPER  # PyMC constrains only the overall sum, so the islands' means are free to part.
    if is_continuous(rv) and any(op_name(v) in _WITH_ATOMS for v in constituents):
        return Flaw.ATOMS
    if any(isinstance(v.owner.op, CustomDistRV) for v in constituents):
        return Flaw.CUSTOM
    transform = model.rvs_to_transforms[rv]
    if transform is not None and type(transform) is not type(_default_transform(rv.owner.op, rv)):
        return Flaw.CUT
    return None


def _integrals(density: Density, coordinates: range, x: Array) -> Array | None:
    """Return the integral of each of a variable's first few elements' densities, with the other variables at x.

    Return None unless each coordinate has a row of its own. The rule is the trapezoidal one in t, after the change of
    variable to x + ε·sinh(t).
    """
    terms = density.row_terms
    if not terms or any(term.length != len(coordinates) for term in terms):
        return None
    elements = np.arange(min(len(coordinates), _MOST_INTEGRATED))
    t, spacing = np.linspace(-_LAST_T, _LAST_T, _NODE_COUNT, retstep=True)
    offsets = _NODE_SCALE * np.sinh(t)[:, None]
    unit_step = np.isin(np.arange(len(x)), coordinates).astype(float)
    log_densities = np.zeros((len(t), len(elements)))
    for whole_term in terms:
        term = whole_term.take(elements)
        # The predictors are affine, so two points give them along the whole line.
        ends = zip(term.predictors(x), term.predictors(x + unit_step), strict=True)
        predictors = [here + offsets * (there - here) for here, there in ends]
        log_densities += term.differentiate(predictors, ((),))[0]  # The derivative of order zero is the value.
    weights = _NODE_SCALE * spacing * np.cosh(t)
    return np.asarray(weights @ np.nan_to_num(np.exp(log_densities), posinf=0.0))
