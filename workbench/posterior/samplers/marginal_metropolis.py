"""Pseudo-marginal independence Metropolis, for a hierarchy whose latents fall into small independent sets.

The chain moves in the parameters θ alone, on

    p(θ | y) ∝ p(θ) Π_g ∫ p(y_g | u_g, θ) p(u_g | θ) du_g.

A gaussian integral is exact. Any other is replaced by an unbiased estimate from `likelihood.marginal.lattice`, which
leaves the chain's distribution exact (Andrieu and Roberts, 2009, The pseudo-marginal approach for efficient Monte Carlo
computations). The same work gives a draw of each set's latents u_g given θ.

With the latents integrated out there is no funnel, and so few dimensions remain that independent proposals do well.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.marginal.lattice import LATTICES, Integrals, Lattice
from workbench.likelihood.marginal.quadrature import MOST_DIMENSIONS
from workbench.likelihood.marginal.sets import blocks_by_set
from workbench.likelihood.marginal.sparse_cholesky import factorised
from workbench.likelihood.model import CompiledModel, Transform
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.draws import Draws
from workbench.posterior.samplers.independence_metropolis import independence_metropolis

METHOD = "marginal Metropolis"

_COSTLY_ROWS = 150  # beyond which proposals are spared
_MODERATE_CELLS = 20_000  # rows × nodes, up to which the proposals take little of a fit's time, and are spared less
_MODERATE_PROPOSALS_PER_DRAW = 1.4
_LARGEST_GAUSSIAN_SET = 4  # latents
_MOST_NODES = 100  # for a set, beyond which NUTS is quicker
_MOST_NOISE = 0.3  # the standard deviation of a log-likelihood's estimate, which costs a tenth of the efficiency

# The integrals are tried at some draws from the parameters' Laplace approximation.
_TRIAL_POINTS = 12
_GAUSSIAN_TRIALS = 2
_CONCAVITY_TRIALS = 3
_CONCAVITY_DISTANCE = 4  # of the latents from their mode in those trials, in standard deviations

# Short cuts
_FEWEST_ROWS_FOR_SHORT_CUTS = 2000
_MOST_ROUNDING = 0.01  # that single precision may add to the log posterior


@dataclass(eq=False)
class GroupsIntegrated:
    """The posterior of the parameters alone, known up to an error that averages out."""

    model: CompiledModel
    lattice: Lattice
    nodes: int | None  # on each axis of a set; None where the integrals are gaussian
    rng: np.random.Generator
    latest: Integrals | None = field(default=None, init=False)  # behind the last `totals`, with the latents' draws

    @property
    def set_of_row(self) -> Array:
        """Return the set of latents that each row of the likelihood depends on, from 1, or 0 if on none."""
        return self.lattice.marginal.structure.sets.of_row[: self.model.likelihood.length]

    def totals(self, points: Array) -> Array:
        """Return a new estimate of the unnormalised log density at each row of points."""
        self.latest = None  # so that two are never in memory at once
        self.latest = self.lattice.integrals(points, self.nodes, self.rng)
        prior = self.model.prior + self.model.log_jacobian
        return np.asarray(self.latest.by_set.sum(axis=1) + prior.totals(points))


def marginal_metropolis(
    target: GroupsIntegrated, mode: Point, wanted: int | None, share: int | None = None
) -> Draws | None:
    """Return draws of the parameters and the latents, or None if they would not be reliable.

    `mode` is that of the parameters. `wanted` and `share` are as for `independence_metropolis`.
    """
    rows = target.model.likelihood.length
    cells = rows * (target.nodes or 1) ** target.lattice.marginal.structure.largest_set_size
    least_per_draw = _MODERATE_PROPOSALS_PER_DRAW if cells <= _MODERATE_CELLS else 0.0
    draws = independence_metropolis(target, mode, target.rng, wanted, rows > _COSTLY_ROWS, least_per_draw, share)
    if draws is None:
        return None
    # The proposals that the chains ran over were the last points to be evaluated.
    integrals = target.latest
    target.latest = None
    assert integrals is not None and draws.proposal_indices is not None
    return replace(
        draws,
        chains=np.concatenate([draws.chains, integrals.latents[draws.proposal_indices]], axis=-1),
        method=METHOD,
        log_posterior=None,  # it was that of the parameters alone
        by_set=integrals.by_set[draws.proposal_indices.ravel()],
        markov_size=target.model.size,
    )


def groups_integrated(model: CompiledModel, mode: Point, rng: np.random.Generator) -> GroupsIntegrated | None:
    """Return the posterior of the parameters with the latents integrated out, about the parameters' `mode`.

    It is None unless the latents fall into small sets, each with one peak, that a few nodes integrate well.
    """
    marginal = _marginal_with_small_sets(model)
    if marginal is None:
        return None
    latent_mode = marginal.mode(mode.x)
    if latent_mode is None:
        return None
    covariance_factor = Curvature.at(mode).covariance_factor
    points = mode.x + rng.standard_normal((_TRIAL_POINTS, covariance_factor.shape[1])) @ covariance_factor.T
    if not _seems_concave(marginal, latent_mode, points, rng):
        return None
    tangent = marginal.sensitivity(mode.x, covariance_factor)[model.size :] @ np.linalg.inv(covariance_factor)
    if not np.isfinite(tangent).all():
        return None

    lattice = Lattice(marginal, latent_mode, tangent, blocks_by_set(model))
    nodes = None
    if not all(_is_gaussian_at(marginal, x) for x in points[:_GAUSSIAN_TRIALS]):
        nodes = _fewest_nodes(lattice, points, rng)
        if nodes is None:
            return None
    return GroupsIntegrated(model, _with_short_cuts(lattice, points, nodes), nodes, rng)


def _marginal_with_small_sets(model: CompiledModel) -> Marginal | None:
    """Return Laplace's approximation, if the model goes row by row and its latents are in small sets, with no angle."""
    has_angles = any(variable.transform is Transform.CIRCULAR for variable in model.latents)
    if has_angles or not (model.likelihood + model.latent_density).is_rowwise:
        return None
    marginal = model.laplace()
    if marginal is None or marginal.structure.largest_set_size > _LARGEST_GAUSSIAN_SET:
        return None
    return marginal


def _seems_concave(marginal: Marginal, latent_mode: Mode, points: Array, rng: np.random.Generator) -> bool:
    """Return whether the joint log density is concave in the latents at a few random points far from their mode."""
    centre = latent_mode.x[marginal.model.size :]
    moves = latent_mode.factor.correlate(rng.standard_normal((len(centre), _CONCAVITY_TRIALS))).T
    trials = np.c_[points[:_CONCAVITY_TRIALS], centre + _CONCAVITY_DISTANCE * moves]
    return all(factorised(marginal.structure.pattern, marginal.information_at(x)) is not None for x in trials)


def _is_gaussian_at(marginal: Marginal, parameters: Array) -> bool:
    latent_mode = marginal.mode(parameters)
    return latent_mode is not None and marginal.is_gaussian(latent_mode)


def _fewest_nodes(lattice: Lattice, points: Array, rng: np.random.Generator) -> int | None:
    """Return the fewest nodes on each axis that leave little noise, or None if that takes too many."""
    set_size = lattice.marginal.structure.largest_set_size
    if set_size > MOST_DIMENSIONS:
        return None
    for nodes in LATTICES:
        if nodes**set_size <= _MOST_NODES and _noise(lattice, points, nodes, rng) < _MOST_NOISE:
            return nodes
    return None


def _noise(lattice: Lattice, points: Array, nodes: int, rng: np.random.Generator) -> float:
    """Return the standard deviation of the log-likelihood's estimate, from two independent ones at each point."""
    first = lattice.integrals(points, nodes, rng).by_set
    second = lattice.integrals(points, nodes, rng).by_set
    return float(np.sqrt(((first - second) ** 2).sum() / (2 * len(points))))


def _with_short_cuts(lattice: Lattice, points: Array, nodes: int | None) -> Lattice:
    """Return the lattice with those short cuts that do no harm even three times as far out as the trial points.

    One leaves the nodes on the tangent, with no search for each set's mode. The other works in single precision.
    """
    if lattice.marginal.model.likelihood.length < _FEWEST_ROWS_FOR_SHORT_CUTS:
        return lattice
    far_points = 3 * points - 2 * points.mean(axis=0)
    if nodes is not None:
        on_tangent = replace(lattice, is_recentred=False)
        if _noise(on_tangent, far_points, nodes, random_stream(0, "nodes")) < _MOST_NOISE:
            lattice = on_tangent

    # With the same random shifts, the two differ only by rounding.
    single = replace(lattice, precision=np.float32)
    in_double = lattice.integrals(far_points, nodes, random_stream(0, "precision")).by_set
    in_single = single.integrals(far_points, nodes, random_stream(0, "precision")).by_set
    return single if np.ptp((in_double - in_single).sum(axis=1)) < _MOST_ROUNDING else lattice
