"""A hierarchy's posterior: the parameters from the marginal likelihood, and each group's effects given them."""

from dataclasses import dataclass, field, replace

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.likelihood.marginal.lattice import LATTICES, Integrals, Lattice
from workbench.likelihood.marginal.quadrature import MOST_TIED
from workbench.likelihood.marginal.sets import blocks_by_set
from workbench.likelihood.marginal.sparse_cholesky import factorised
from workbench.likelihood.model import CompiledModel, Transform
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.draws import Draws
from workbench.posterior.samplers.independence_metropolis import independence_metropolis

METHOD = "marginal Metropolis"
_NOISE = 0.3  # the standard deviation of a log-likelihood's estimate, which costs a tenth of the efficiency
_TRIALS = 12
_MOST_NODES = 100  # in all, beyond which NUTS is quicker
_MOST_GAUSSIAN = 4  # latents in a set
_LARGE = 2000  # rows
_ROUNDING = 0.01  # in the log posterior
_COSTLY = 150  # rows, from which every proposal counts


@dataclass(eq=False)
class GroupsIntegrated:
    """The posterior of the parameters alone, known up to an error that averages out."""

    model: CompiledModel
    lattice: Lattice
    nodes: int | None  # none where the integral is gaussian
    rng: np.random.Generator
    latest: Integrals | None = field(default=None, init=False)

    @property
    def sets(self) -> Array:
        """That of each row of the likelihood, or 0."""
        return self.lattice.marginal.structure.groups.of_row[: self.model.likelihood.length]

    def totals(self, points: Array) -> Array:
        self.latest = None  # so that two are never held at once
        self.latest = self.lattice.integrals(points, self.nodes, self.rng)
        return np.asarray(self.latest.each.sum(axis=1) + (self.model.prior + self.model.log_jacobian).totals(points))


def groups_integrated(model: CompiledModel, mode: Point, rng: np.random.Generator) -> GroupsIntegrated | None:
    """None unless the latents fall into small sets, each with one peak, that a few nodes integrate well."""
    is_plain = all(variable.transform is not Transform.CIRCULAR for variable in model.latents)
    if not is_plain or not (model.likelihood + model.latent_density).is_rowwise:
        return None
    if (marginal := model.laplace()) is None:
        return None
    tied = marginal.structure.tied
    if tied > _MOST_GAUSSIAN or (centre := marginal.mode(mode.x)) is None:
        return None
    root = Curvature.at(mode).covariance_factor
    points = mode.x + rng.standard_normal((_TRIALS, root.shape[1])) @ root.T
    latents = (
        centre.x[model.size :] + 4 * centre.factor.correlate(rng.standard_normal((len(centre.x) - model.size, 3))).T
    )
    if not all(factorised(marginal.structure.pattern, marginal.information_at(x)) for x in np.c_[points[:3], latents]):
        return None
    following = marginal.sensitivity(mode.x, root)[model.size :] @ np.linalg.inv(root)
    if not np.isfinite(following).all():
        return None
    lattice = Lattice(marginal, centre, following, blocks_by_set(model))
    if all((other := marginal.mode(x)) and marginal.is_gaussian(other) for x in points[:2]):
        return GroupsIntegrated(model, _quickest(lattice, points, None), None, rng)
    for nodes in (nodes for nodes in LATTICES if tied <= MOST_TIED and nodes**tied <= _MOST_NODES):
        if _noise(lattice, points, nodes, rng) < _NOISE:
            return GroupsIntegrated(model, _quickest(lattice, points, nodes), nodes, rng)
    return None


def _noise(lattice: Lattice, points: Array, nodes: int, rng: np.random.Generator) -> float:
    first, second = (lattice.integrals(points, nodes, rng).each for _ in range(2))
    return float(np.sqrt(((first - second) ** 2).sum() / (2 * len(points))))


def _quickest(lattice: Lattice, points: Array, nodes: int | None) -> Lattice:
    """On a large table, with the short cuts that do no harm even three times as far from the mode."""
    if lattice.marginal.model.likelihood.length < _LARGE:
        return lattice
    far = 3 * points - 2 * points.mean(axis=0)
    if nodes and _noise(on_tangent := replace(lattice, is_recentred=False), far, nodes, stream(0, "nodes")) < _NOISE:
        lattice = on_tangent
    single = replace(lattice, precision=np.float32)
    first, second = (own.integrals(far, nodes, stream(0, "precision")).each for own in (lattice, single))
    return single if np.ptp((first - second).sum(axis=1)) < _ROUNDING else lattice


def marginal_metropolis(target: GroupsIntegrated, mode: Point, wanted: int | None) -> Draws | None:
    costly = target.model.likelihood.length > _COSTLY
    if (draws := independence_metropolis(target, mode, target.rng, wanted, costly)) is None:
        return None
    assert target.latest and draws.proposals is not None
    (each, latents), target.latest = target.latest, None
    chains = np.concatenate([draws.chains, latents[draws.proposals]], axis=-1)
    return replace(
        draws,
        chains=chains,
        method=METHOD,
        log_posterior=None,
        by_set=each[draws.proposals.ravel()],
        walked=target.model.size,
    )
