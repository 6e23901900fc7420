"""A batch of a chain's transitions, as one compiled function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.xla import compiled, footprint, load_jax
from workbench.likelihood.term import Objective
from workbench.posterior.samplers.coordinates import Frame

BATCH = 25
_JUMPS = 20  # Metropolis proposals for each stepped coordinate, in each transition
_JUMP_RANGE = (1e-4, 3.0)  # times its prior's spread

type Statistics = dict[str, Array]  # by the names that ArviZ gives a sampler's statistics


@dataclass(frozen=True, eq=False)
class Joint:
    """The log posterior of all coordinates, as a function that JAX can trace and differentiate."""

    log_density: Callable[[Any], Any]
    is_compiled: bool = True  # and no call back to Python
    stepped: dict[int, float] = field(default_factory=dict)  # coordinates in which it jumps, with their priors' spread
    footprint: int | None = None  # where JAX cannot see it

    @classmethod
    def calling(cls, objective: Objective, length: int) -> "Joint":
        """For a density of that many rows that JAX cannot run itself."""
        jax = load_jax()

        def in_numpy(x: Any) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                point = objective.evaluate(np.array(x), 1)
            return np.array(point.value, float), np.asarray(point.gradient, float)

        def with_gradient(x: Any) -> Any:
            return jax.pure_callback(in_numpy, (jax.ShapeDtypeStruct((), x.dtype), x), x)

        log_density = jax.custom_vjp(lambda x: with_gradient(x)[0])
        log_density.defvjp(with_gradient, lambda gradient, weight: (weight * gradient,))
        return cls(log_density, False, footprint=500_000 + 30 * length)


class Transitions:
    def __init__(self, target: Joint, frame: Frame, depth: int) -> None:
        self.target, self.frame, self._depth, self._jax = target, frame, depth, load_jax()
        self._axes, z = frame.axes, frame.starts[0]
        self._smooth = np.setdiff1d(np.arange(len(z)), list(target.stepped))

        def log_density(z: Any, axes: Any) -> Any:
            x, log_volume = axes.moved(z)
            return target.log_density(x) + log_volume

        self._log_density, cells = self._jax.jit(log_density), sum(map(np.size, self._jax.tree.leaves(frame.axes)))
        self.footprint = target.footprint or footprint(target.log_density, z) + cells // 4
        self._at = compiled(self._jax.value_and_grad(self._log_density), z, self._axes)
        self._batch = compiled(self._traced, np.uint32(0), z, z, self.tuning(1.0), np.array(0.0), self._axes)

    def at(self, z: Array) -> tuple[float, Array]:
        value, gradient = self._at(z, self._axes)
        return float(value), np.asarray(gradient)

    @staticmethod
    def tuning(step: float) -> Array:
        """The state of dual averaging at its start."""
        return np.array([np.log(step), np.log(step), 1.0, 0.0, np.log(2 * step)])

    def batch(
        self, rng: np.random.Generator, z: Array, variances: Array, tuning: Array, acceptance: float | None
    ) -> tuple[Statistics, Array, float]:
        """The draws, the new state of the tuning, and the step size that it would settle on."""
        seed = rng.integers(2**32, dtype=np.uint32)
        record, tuned = self._batch(seed, z, variances, tuning, np.array(acceptance or 0.0), self._axes)
        tuning = np.asarray(tuned)
        return {key: np.asarray(values) for key, values in record.items()}, tuning, float(np.exp(tuning[1]))

    def _traced(self, seed: Any, z: Any, variances: Any, tuning: Any, acceptance: Any, axes: Any) -> Any:
        from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation

        jax, adapt = self._jax, dual_averaging_adaptation(acceptance)[1]

        def transition(state: Any, key: Any) -> Any:
            (z, tuning), (first, second) = state, jax.random.split(key)
            z = self._jumped(first, z, axes) if self.target.stepped else z
            record = self._glided(second, z, jax.numpy.exp(tuning[0]), variances, axes)
            tuned = jax.numpy.stack(adapt(DualAveragingAdaptationState(*tuning), record["acceptance_rate"]))
            return (record["z"], jax.numpy.where(acceptance > 0, tuned, tuning)), record

        (_, tuning), record = jax.lax.scan(transition, (z, tuning), jax.random.split(jax.random.key(seed), BATCH))
        return record, tuning

    def _glided(self, key: Any, z: Any, step: Any, variances: Any, axes: Any) -> dict[str, Any]:
        """One transition of NUTS, in the coordinates that have no step."""
        from blackjax.mcmc import nuts

        smooth = self._smooth if self.target.stepped else slice(None)

        def log_density(moving: Any) -> Any:
            return self._log_density(z.at[smooth].set(moving), axes)

        state = nuts.init(z[smooth], log_density)
        state, info = nuts.build_kernel()(key, state, log_density, step, variances[smooth], self._depth)
        x, log_volume = axes.moved(after := z.at[smooth].set(state.position))
        return {
            "z": after,
            "x": x,
            "gradient": (0 * z).at[smooth].set(state.logdensity_grad),
            "lp": state.logdensity - log_volume,
            "energy": info.energy,
            "diverging": info.is_divergent,
            "acceptance_rate": info.acceptance_rate,
            "n_steps": info.num_integration_steps,
            "tree_depth": info.num_trajectory_expansions,
            "reached_max_treedepth": ~(info.is_turning | info.is_divergent),
        }

    def _jumped(self, key: Any, z: Any, axes: Any) -> Any:
        """Random-walk Metropolis in the stepped coordinates. Its jumps are of every size, so nothing is tuned."""
        jax, count = self._jax, _JUMPS * len(self.target.stepped)
        which, spreads = (np.tile(list(part), _JUMPS) for part in (self.target.stepped, self.target.stepped.values()))
        sizes, sides, chances = jax.random.uniform(key, (3, count))
        jumps = spreads * _JUMP_RANGE[0] * (_JUMP_RANGE[1] / _JUMP_RANGE[0]) ** sizes * (2 * sides - 1)

        def attempt(state: Any, proposal: Any) -> Any:
            (z, value), (axis, jump, chance) = state, proposal
            there = self._log_density(trial := z.at[axis].add(jump), axes)
            is_accepted = there - value > jax.numpy.log(chance)
            return (jax.numpy.where(is_accepted, trial, z), jax.numpy.where(is_accepted, there, value)), None

        return jax.lax.scan(attempt, (z, self._log_density(z, axes)), (which, jumps, chances))[0][0]
