"""This module compiles a batch of a chain's transitions into one function, which is all of NUTS that runs in JAX.

A transition is one step of BlackJAX's NUTS kernel, and one update of the step size by dual averaging (Hoffman and
Gelman, 2014). A gradient says nothing of a jump in the density, as at a change point. So the coordinates that have
such steps are first moved by random-walk Metropolis, and NUTS then moves the rest.

The variances, the step size and whether it adapts are all arguments. So one compilation serves the warm-up and the
sampling of every chain. The values of type `Any` are JAX's arrays or its tracers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.common.arrays import Array
from workbench.common.xla import compiled, footprint, load_jax
from workbench.likelihood.term import Objective
from workbench.posterior.samplers.coordinates import CoordinateMap, Frame

BATCH_LENGTH = 25  # transitions, between which Python can show progress, adapt the variances or stop

_JUMPS = 20  # Metropolis proposals for each stepped coordinate, in each transition
_SHORTEST_JUMP, _LONGEST_JUMP = 1e-4, 3.0  # times its prior's spread

# What a call back to Python costs, in the unit of `common.xla.footprint`
_CALLBACK_FOOTPRINT = 500_000
_CALLBACK_FOOTPRINT_PER_ROW = 30

# Places in the state of dual averaging
_LOG_STEP_SIZE, _AVERAGE_LOG_STEP_SIZE = 0, 1

type Statistics = dict[str, Array]  # by the names that ArviZ gives a sampler's statistics


@dataclass(frozen=True, eq=False)
class Joint:
    """The log posterior of all the coordinates, as a function that JAX can trace and differentiate.

    Attributes
    ----------
    is_compiled
        Whether it runs without calling back to Python, so that chains can run side by side.
    stepped
        The coordinates in which the density jumps, each with its prior's spread.
    footprint
        About how many numbers an evaluation handles, where JAX cannot see that.
    """

    log_density: Callable[[Any], Any]
    is_compiled: bool = True
    stepped: dict[int, float] = field(default_factory=dict)
    footprint: int | None = None

    @classmethod
    def calling(cls, objective: Objective, length: int) -> "Joint":
        """Return a density that calls back to an objective of `length` rows, which JAX cannot run itself."""
        jax = load_jax()

        def in_numpy(x: Any) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                point = objective.evaluate(np.array(x), 1)
            return np.array(point.value, float), np.asarray(point.gradient, float)

        def value_and_gradient(x: Any) -> Any:
            return jax.pure_callback(in_numpy, (jax.ShapeDtypeStruct((), x.dtype), x), x)

        log_density = jax.custom_vjp(lambda x: value_and_gradient(x)[0])
        log_density.defvjp(value_and_gradient, lambda gradient, cotangent: (cotangent * gradient,))
        return cls(log_density, is_compiled=False, footprint=_CALLBACK_FOOTPRINT + _CALLBACK_FOOTPRINT_PER_ROW * length)


class Batch(NamedTuple):
    """What a batch of transitions gives."""

    statistics: Statistics  # of each transition, with its point as "z" and as "x", and the "gradient" in z
    averaging: Array  # the new state of dual averaging
    step_size: float  # on which that would settle


def initial_averaging(step_size: float) -> Array:
    """Return the state of dual averaging at its start, as the fields of BlackJAX's state in their order."""
    log_step_size = np.log(step_size)
    iteration, average_error = 1.0, 0.0
    shrinkage_point = np.log(2 * step_size)
    return np.array([log_step_size, log_step_size, iteration, average_error, shrinkage_point])


class Transitions:
    """The compiled transitions for one posterior in one frame. They hold no state, so all the chains share them."""

    def __init__(self, target: Joint, frame: Frame, greatest_depth: int) -> None:
        self.target = target
        self.frame = frame
        self._greatest_depth = greatest_depth
        self._jax = jax = load_jax()
        z = frame.starts[0]
        self._smooth_axes = np.setdiff1d(np.arange(len(z)), list(target.stepped))

        def log_density(z: Any, coordinate_map: CoordinateMap) -> Any:
            x, log_jacobian = coordinate_map.to_model(z)
            return target.log_density(x) + log_jacobian

        self._log_density = jax.jit(log_density)
        map_size = sum(np.size(array) for array in jax.tree.leaves(frame.coordinate_map))
        self.footprint = target.footprint or footprint(target.log_density, z) + map_size // 4
        self._value_and_gradient = compiled(jax.value_and_grad(self._log_density), z, frame.coordinate_map)
        self._batch = compiled(
            self._traced_batch, np.uint32(0), z, z, initial_averaging(1.0), np.array(0.0), frame.coordinate_map
        )

    def value_and_gradient(self, z: Array) -> tuple[float, Array]:
        """Return the log density at z, and its gradient in z."""
        value, gradient = self._value_and_gradient(z, self.frame.coordinate_map)
        return float(value), np.asarray(gradient)

    def batch(
        self, rng: np.random.Generator, z: Array, variances: Array, averaging: Array, acceptance: float | None
    ) -> Batch:
        """Run `BATCH_LENGTH` transitions from z.

        Parameters
        ----------
        variances
            The diagonal of the inverse mass matrix.
        averaging
            The state of dual averaging, which holds the step size.
        acceptance
            The rate toward which the step size adapts. With None, it stays as it is.
        """
        seed = rng.integers(2**32, dtype=np.uint32)
        statistics, new_averaging = self._batch(
            seed, z, variances, averaging, np.array(acceptance or 0.0), self.frame.coordinate_map
        )
        averaging = np.asarray(new_averaging)
        return Batch(
            statistics={name: np.asarray(values) for name, values in statistics.items()},
            averaging=averaging,
            step_size=float(np.exp(averaging[_AVERAGE_LOG_STEP_SIZE])),
        )

    # JAX traces the methods below, once.

    def _traced_batch(
        self, seed: Any, z: Any, variances: Any, averaging: Any, acceptance: Any, coordinate_map: CoordinateMap
    ) -> Any:
        from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation

        jax = self._jax
        _, update_averaging, _ = dual_averaging_adaptation(acceptance)

        def transition(state: Any, key: Any) -> Any:
            z, averaging = state
            metropolis_key, nuts_key = jax.random.split(key)
            if self.target.stepped:
                z = self._metropolis_sweep(metropolis_key, z, coordinate_map)
            step_size = jax.numpy.exp(averaging[_LOG_STEP_SIZE])
            statistics = self._nuts_step(nuts_key, z, step_size, variances, coordinate_map)
            updated = update_averaging(DualAveragingAdaptationState(*averaging), statistics["acceptance_rate"])
            adapted = jax.numpy.stack(updated)
            return (statistics["z"], jax.numpy.where(acceptance > 0, adapted, averaging)), statistics

        keys = jax.random.split(jax.random.key(seed), BATCH_LENGTH)
        (_, averaging), statistics = jax.lax.scan(transition, (z, averaging), keys)
        return statistics, averaging

    def _nuts_step(
        self, key: Any, z: Any, step_size: Any, variances: Any, coordinate_map: CoordinateMap
    ) -> dict[str, Any]:
        """Return the new point and the statistics of one transition of NUTS, in the coordinates that have no step."""
        from blackjax.mcmc import nuts

        smooth = self._smooth_axes if self.target.stepped else slice(None)

        def log_density(position: Any) -> Any:
            return self._log_density(z.at[smooth].set(position), coordinate_map)

        state = nuts.init(z[smooth], log_density)
        state, info = nuts.build_kernel()(key, state, log_density, step_size, variances[smooth], self._greatest_depth)
        new_z = z.at[smooth].set(state.position)
        x, log_jacobian = coordinate_map.to_model(new_z)
        return {
            "z": new_z,
            "x": x,
            "gradient": (0 * z).at[smooth].set(state.logdensity_grad),
            "lp": state.logdensity - log_jacobian,
            "energy": info.energy,
            "diverging": info.is_divergent,
            "acceptance_rate": info.acceptance_rate,
            "n_steps": info.num_integration_steps,
            "tree_depth": info.num_trajectory_expansions,
            "reached_max_treedepth": ~(info.is_turning | info.is_divergent),
        }

    def _metropolis_sweep(self, key: Any, z: Any, coordinate_map: CoordinateMap) -> Any:
        """Return z after random-walk Metropolis in each stepped coordinate in turn.

        The jumps' scales are log-uniform over a wide range, so nothing has to be tuned.
        """
        jax = self._jax
        axes = np.tile(list(self.target.stepped), _JUMPS)
        spreads = np.tile(list(self.target.stepped.values()), _JUMPS)
        for_scale, for_jump, for_acceptance = jax.random.uniform(key, (3, len(axes)))
        scales = spreads * _SHORTEST_JUMP * (_LONGEST_JUMP / _SHORTEST_JUMP) ** for_scale
        jumps = scales * (2 * for_jump - 1)

        def attempt(state: Any, proposal: Any) -> Any:
            z, value = state
            axis, jump, uniform = proposal
            trial = z.at[axis].add(jump)
            trial_value = self._log_density(trial, coordinate_map)
            is_accepted = trial_value - value > jax.numpy.log(uniform)
            return (jax.numpy.where(is_accepted, trial, z), jax.numpy.where(is_accepted, trial_value, value)), None

        start = (z, self._log_density(z, coordinate_map))
        (new_z, _), _ = jax.lax.scan(attempt, start, (axes, jumps, for_acceptance))
        return new_z
