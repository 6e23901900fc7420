"""Split Hamiltonian Monte Carlo, for a posterior with one mode and hundreds of parameters, such as a large factor's.

Each level's posterior is a little skewed. Over hundreds of them that is too much for independent proposals, and a
leapfrog's error, which grows with the dimension even in a normal posterior, forces short steps. So, in coordinates z
that are whitened at the mode, the energy is split into that of a standard normal about a centre c, and a remainder:

    H(z, p) = ½|z − c|² + ½|p|² + U(z),        U(z) = −log π(z) − ½|z − c|².

The first part's motion is a rotation, and is followed exactly. A step of size ε is

    p ← p − (ε/2) ∇U(z),    rotate (z − c, p) by the angle ε,    p ← p − (ε/2) ∇U(z).

Only U limits ε, and a quarter turn gives an independent draw, so a draw costs a few gradients. They are those of the
model's own terms, whose designs stay sparse, and nothing is compiled. The step is reversible and keeps volume, so the
transitions and the checks of `hamiltonian` apply as they are, and the chains are exact.

See Shahbaba, Lan, Johnson and Neal (2014), Split Hamiltonian Monte Carlo, and Casas, Sanz-Serna and Shaw (2022), Split
Hamiltonian Monte Carlo revisited.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.likelihood.density import Density
from workbench.likelihood.term import Point
from workbench.optimize.curvature import Curvature
from workbench.posterior.draws import CHAIN_LENGTH, CHAINS, Draws
from workbench.posterior.samplers.hamiltonian import Chains, mixed_draws
from workbench.posterior.samplers.leapfrog import ENERGY_TOLERANCE, Positions, Trajectories

METHOD = "split Hamiltonian Monte Carlo"

_TURN = 1.9  # a trajectory's angle before it is jittered, after which it is a little over a quarter turn on average
_FIRST_STEP_SIZE = 0.5
_ACCEPTANCE = 0.8
_EARLY_WINDOWS = (4, 6)  # transitions, in which each chain adapts its own step
_LATE_WINDOWS = (20, 30)
_MOST_STEPS = 50  # in a trajectory; a posterior that needs more is too far from normal

# With many rows the posterior is nearer to normal, and shorter chains reach the wanted ESS.
_COSTLY_ROWS = 10_000
_SHORT_CHAIN_LENGTH = 700

# The work of one gradient, in numbers handled.
_WORK_PER_ROW = 100
_CALL_OVERHEAD = 1_000_000


def split_hamiltonian(
    posterior: Density,
    mode: Point,
    rng: np.random.Generator,
    wanted: int | None,
    acceptance: float | None,
    progress: Progress,
    title: str,
) -> Draws | None:
    """Return draws from a posterior with this one mode, or None if they would not be reliable.

    The other arguments are as for `hamiltonian`.
    """
    with progress.stage(title), np.errstate(all="ignore"):
        integrator = _Rotations(posterior, mode)
        start = integrator.positions(rng.standard_normal((CHAINS, len(mode.x))))
        if not np.isfinite(start.log_density + start.gradient.sum(axis=1)).all():
            return None
        chains = Chains(integrator, start, rng)
        if not _warm_up(chains, integrator, acceptance or _ACCEPTANCE):
            return None
    length = _SHORT_CHAIN_LENGTH if posterior.length > _COSTLY_ROWS else CHAIN_LENGTH
    draws = mixed_draws(chains, METHOD, length, wanted, progress, title)
    return None if draws is None else replace(draws, mode=mode)


class _Rotations:
    """The `Integrator` that follows the normal part exactly. Its mass matrix is the identity."""

    def __init__(self, posterior: Density, mode: Point) -> None:
        self._posterior = posterior
        self._origin = mode.x
        self._factor = Curvature.at(mode).covariance_factor
        self._gradient_work = _WORK_PER_ROW * posterior.length + _CALL_OVERHEAD
        self.centre = np.zeros(len(mode.x))
        self.steps_taken = 0
        self.work = 0.0

    def positions(self, z: Array) -> Positions:
        """Return the density and its gradient at each row of z."""
        x = self._origin + z @ self._factor.T
        points = [self._posterior.evaluate(each, 1) for each in x]
        self.work += len(z) * self._gradient_work
        values = np.array([point.value for point in points])
        return Positions(z, values, np.array([point.gradient for point in points]) @ self._factor, x, values)

    def run(
        self, start: Positions, momentum: Array, variances: Array, step_sizes: Array, steps: int, is_wanted: Array
    ) -> Trajectories:
        end, momentum = Positions(*map(np.copy, start)), momentum.copy()
        first = lowest = highest = last = _energy(start, momentum)
        is_accurate = is_wanted.copy()
        for _ in range(steps):
            (moving,) = np.nonzero(is_accurate)
            if not moving.size:
                break
            here = Positions(*(field[moving] for field in end))
            there, momentum[moving] = self._step(here, momentum[moving], step_sizes[moving, None])
            for field, values in zip(end, there, strict=True):
                field[moving] = values
            last = _energy(end, momentum)
            lowest, highest = np.minimum(lowest, last), np.maximum(highest, last)
            is_accurate &= highest - lowest < ENERGY_TOLERANCE
            self.steps_taken += 1
        return Trajectories(end, momentum, last - first, is_accurate, has_left_support=np.zeros_like(is_wanted))

    def _step(self, here: Positions, momentum: Array, angles: Array) -> tuple[Positions, Array]:
        momentum = momentum + angles / 2 * self._remaining_force(here)
        offset, cos, sin = here.z - self.centre, np.cos(angles), np.sin(angles)
        there = self.positions(self.centre + cos * offset + sin * momentum)
        return there, cos * momentum - sin * offset + angles / 2 * self._remaining_force(there)

    def _remaining_force(self, at: Positions) -> Array:
        """Return −∇U."""
        return np.asarray(at.gradient + at.z - self.centre)


def _energy(at: Positions, momentum: Array) -> Array:
    return np.asarray(np.vecdot(momentum, momentum) / 2 - at.log_density)


def _warm_up(chains: Chains, integrator: _Rotations, acceptance: float) -> bool:
    """Adapt the step size, and move the centre to the posterior's mean. Return whether few steps make a trajectory.

    The gradient's mean is 0, so z plus its gradient estimates the mean of z. It does so with no error if z is normal.
    """
    chains.step_sizes = np.full(CHAINS, _FIRST_STEP_SIZE)
    _fit_steps_to_turn(chains)
    for window, length in enumerate((*_EARLY_WINDOWS, *_LATE_WINDOWS)):
        z, gradients = chains.tune_step_size(acceptance, length, is_shared=window >= len(_EARLY_WINDOWS))
        integrator.centre = (z + gradients).mean(axis=(0, 1))
        _fit_steps_to_turn(chains)
        if chains.steps > _MOST_STEPS:
            return False
    return True


def _fit_steps_to_turn(chains: Chains) -> None:
    chains.step_sizes = np.minimum(chains.step_sizes, _TURN)
    chains.steps = _TURN / float(np.median(chains.step_sizes)) - 0.5  # a transition rounds its number up
