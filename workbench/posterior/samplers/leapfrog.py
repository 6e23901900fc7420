"""The leapfrog integrator of Hamilton's equations, compiled for all the chains at once.

With the energy H(z, p) = −log π(z) + ½ Σ vᵢpᵢ², where v is the diagonal of the inverse mass matrix, a step of size ε is

    p ← p + (ε/2) ∇log π(z),    z ← z + ε v p,    p ← p + (ε/2) ∇log π(z).

It is reversible and keeps volume (Neal, 2011, MCMC using Hamiltonian dynamics). The chains step together, so a product
with a matrix is made once for all of them. Only the trajectory is compiled, with one copy of the gradient and no
random numbers, which keeps the compilation short. The values of type `Any` are JAX's arrays or its tracers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.xla import compiled, footprint, load_jax
from workbench.posterior.samplers.coordinates import CoordinateMap

ENERGY_TOLERANCE = 6.0  # the range of the energy along a trajectory, beyond which its steps were too long

# What is spent beside the density, in the unit of `common.xla.footprint`
_STEP_OVERHEAD = 3000  # on a step of one chain
_CALL_OVERHEAD = 400_000  # on a trajectory of all of them


class Positions(NamedTuple):
    """Where the chains are. Each field has a row for each chain."""

    z: Array
    log_density: Array  # of z
    gradient: Array
    x: Array  # the same point in the model's coordinates
    log_posterior: Array  # of x

    def replaced(self, is_replaced: Array, others: "Positions") -> "Positions":
        """Return these positions, with the marked chains' taken from `others`."""
        pairs = zip(self, others, strict=True)
        return Positions(*(np.where(is_replaced, other.T, mine.T).T for mine, other in pairs))


class Trajectories(NamedTuple):
    """The ends of the chains' trajectories. That of one which is not accurate means nothing."""

    end: Positions
    momentum: Array
    energy_change: Array
    is_accurate: Array  # the energy stayed within its tolerance throughout
    has_left_support: Array  # it was accurate until it came to a point of zero density

    @property
    def is_settled(self) -> Array:
        """Whether the steps were short enough."""
        return self.is_accurate | self.has_left_support


class Leapfrog:
    """The compiled integrator for one posterior, in the coordinates of one map.

    Attributes
    ----------
    steps_taken
        How many steps the chains have taken together.
    work
        About how many numbers have been handled in those.
    """

    def __init__(self, log_posterior: Callable[[Any], Any], coordinate_map: CoordinateMap, shape: tuple[int, int]):
        self._jax = jax = load_jax()
        self._log_posterior = jax.jit(log_posterior)
        self._map = jax.device_put(coordinate_map, jax.devices("cpu")[0])
        chains, size = shape
        map_size = sum(np.size(array) for array in jax.tree.leaves(coordinate_map))
        self._step_work = chains * (footprint(log_posterior, np.zeros(size)) + map_size // 4 + _STEP_OVERHEAD)
        self.steps_taken = 0
        self.work = 0.0
        z, by_chain = np.zeros(shape), np.zeros(chains)
        start = Positions(z, by_chain, z, z, by_chain)
        self._integrate = compiled(self._traced, start, z, z[0], by_chain, np.array(1), by_chain > 0, self._map)

    def work_of(self, steps: int) -> float:
        """Return about how many numbers are handled in trajectories of so many steps."""
        return float(_CALL_OVERHEAD + steps * self._step_work)

    def positions(self, z: Array) -> Positions:
        """Return the density and its gradient at each row of z, by a step of size zero."""
        zeros = np.zeros(len(z))
        unknown = Positions(z, zeros, 0 * z, z, zeros)
        return self.run(unknown, 0 * z, np.ones(z.shape[1]), zeros, 1, zeros == 0).end

    def run(
        self, start: Positions, momentum: Array, variances: Array, step_sizes: Array, steps: int, is_wanted: Array
    ) -> Trajectories:
        """Take so many steps, of each chain's own size. It stops early once no wanted trajectory is accurate."""
        arguments = (start, momentum, variances, step_sizes, np.array(steps), is_wanted, self._map)
        taken, end, *others = self._integrate(*arguments)
        self.steps_taken += int(taken)
        self.work += self.work_of(int(taken))
        return Trajectories(Positions(*map(np.asarray, end)), *map(np.asarray, others))

    def _traced(
        self, start: Any, momentum: Any, variances: Any, step_sizes: Any, steps: Any, is_wanted: Any, mapping: Any
    ) -> Any:
        jax = self._jax
        xp = jax.numpy
        step_sizes = step_sizes[:, None]

        def log_density(z: Any) -> Any:
            x, log_jacobian = mapping.to_model(z)
            log_posterior = self._log_posterior(x)
            return log_posterior + log_jacobian, (x, log_posterior)

        def energy(here: Any, momentum: Any) -> Any:
            return (variances * momentum**2).sum(axis=1) / 2 - here.log_density

        def step(state: Any) -> Any:
            taken, before, momentum, lowest, highest, was_accurate, has_left = state
            halfway = momentum + step_sizes / 2 * before.gradient
            # A chain that has failed waits at its start, where the density is quick to evaluate.
            z = xp.where(was_accurate[:, None], before.z + step_sizes * variances * halfway, start.z)
            (value, (x, log_posterior)), gradient = jax.vmap(jax.value_and_grad(log_density, has_aux=True))(z)
            here = Positions(z, value, gradient, x, log_posterior)
            momentum = halfway + step_sizes / 2 * gradient
            # An unstable step can overflow to a density of zero too, but only after a kick that was far too large.
            kick = (variances * (step_sizes / 2 * before.gradient) ** 2).sum(axis=1) / 2
            has_left |= was_accurate & (value == -xp.inf) & (kick < ENERGY_TOLERANCE)
            lowest = xp.minimum(lowest, energy(here, momentum))
            highest = xp.maximum(highest, energy(here, momentum))
            is_accurate = was_accurate & (highest - lowest < ENERGY_TOLERANCE)
            return taken + 1, here, momentum, lowest, highest, is_accurate, has_left

        def goes_on(state: Any) -> Any:
            taken, *_, is_accurate, _ = state
            return (taken < steps) & is_accurate.any()

        first = energy(start, momentum)
        state = (0 * steps, start, momentum, first, first, is_wanted, xp.zeros_like(is_wanted))
        taken, end, momentum, _, _, is_accurate, has_left = jax.lax.while_loop(goes_on, step, state)
        return taken, end, momentum, energy(end, momentum) - first, is_accurate, has_left
