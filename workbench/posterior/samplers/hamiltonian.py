"""Hamiltonian Monte Carlo whose steps shorten where they must, for several chains that move together.

A transition draws a momentum, follows a leapfrog trajectory of a random length, and accepts its end with probability
min(1, exp(−ΔH)). In the coordinates of `whitening` one length suits the whole posterior, so the chains need none of
NUTS's trees, and can share every step.

One step size seldom suits it all. A trajectory along which the energy varies too much is followed again, for the same
time, in ever shorter steps. Its end may be accepted only if the way back fails at each of the longer steps too. Both
directions then choose the same step, so the proposal is its own inverse and the chain is exact. This is the rule of
Bou-Rabee, Carpenter, Kleppe and Liu (2025), The within-orbit adaptive leapfrog no-U-turn sampler, applied to whole
trajectories as in the delayed rejection of Modi, Barnett and Carpenter (2024).

So the chains enter a funnel's neck where fixed steps would diverge. A transition diverges only if it fails at the
shortest step. One that was accurate until it left the posterior's support is an ordinary rejection.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.posterior.draws import LEAST_ESS, MOST_RHAT, WANTED_ESS, Draws
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.leapfrog import Leapfrog, Positions, Trajectories

METHOD = "Hamiltonian Monte Carlo"

_CHAINS = 8  # which cost little more than four do
_CHAIN_LENGTH = 500
_REFINEMENTS = (1, 3, 9, 27, 81, 243)  # by which the step is divided in turn
_STEP_JITTER = (0.6, 1.2)  # the range of each chain's step, as a share of the usual
_START_DISTANCES = (2.0, 1.0, 1.0, 0.5, 0.1, 0.1, 0.001, 0.0)

# The warm-up
_FIRST_STEP_SIZE = 0.2
_FIRST_PRECISIONS = (1e-3, 1e12)  # the range within which they are guessed from a gradient
_ACCEPTANCE = 0.85
_WINDOWS = (15, 15, 30, 50)  # transitions, after each of which the variances are estimated
_UNSHAPED_WINDOWS = (15, 15, 20, 30, 50, 100)
_WARM_UP_STEPS, _UNSHAPED_WARM_UP_STEPS = 8, 32  # in a trajectory
_LENGTHS = (3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377)  # that are tried, in steps
_TRIAL_TRANSITIONS = 25
_NEARLY_AS_GOOD = 0.8  # as the best length, at which a longer one is preferred

# How long to go on. Work is in numbers handled, so that a slower machine gives the same draws.
_AMPLE_ESS = 3000
_CHEAP_WORK = 3e9  # about a second's worth, which is spent on reaching that
_SPARE_WORK = 5e10  # which may be spent on reaching `WANTED_ESS`
_LEAST_GROWTH_ALLOWED = 8  # times the first run, however costly that was
_MOST_THINNING = 64
_HOPELESS_RHAT = 1.5

type Statistics = dict[str, Array]  # by draw and chain, with the points as "x", under ArviZ's names


def hamiltonian(
    log_posterior: Callable[[Any], Any],
    frame: Frame,
    rng: np.random.Generator,
    wanted: int | None,
    acceptance: float | None,
    progress: Progress,
    title: str,
) -> Draws | None:
    """Return draws from a posterior in the model's own coordinates, or None if they would not be reliable.

    Parameters
    ----------
    log_posterior
        A function of those coordinates that JAX can trace.
    frame
        The coordinates in which the chains move, and their starts.
    wanted
        The number of draws in each chain, if not the usual. However few, chains of the usual length are checked.
    acceptance
        The rate at which the step size aims, if not the usual.
    title
        The name under which `progress` shows each run.
    """
    with progress.stage(title), np.errstate(all="ignore"):
        leapfrog = Leapfrog(log_posterior, frame.coordinate_map, (_CHAINS, len(frame.starts[0])))
        start = _starting_positions(leapfrog, frame, rng)
        if start is None:
            return None
        chains = Chains(leapfrog, start, rng)
        _warm_up(chains, leapfrog, frame.is_shaped, acceptance or _ACCEPTANCE)
    return mixed_draws(chains, METHOD, _CHAIN_LENGTH, wanted, progress, title)


def mixed_draws(
    chains: "Chains", method: str, usual_length: int, wanted: int | None, progress: Progress, title: str
) -> Draws | None:
    """Return the draws of chains that have warmed up, or None if any transition diverges or they do not mix."""

    def run(length: int, thinning: int) -> Statistics:
        with progress.stage(title, length) as advance, np.errstate(all="ignore"):
            return chains.sample(length, thinning, advance)

    statistics = _run_until_mixed(run, chains.integrator, max(usual_length, wanted or 0))
    if statistics is None:
        return None
    return _as_draws({name: values[:wanted] for name, values in statistics.items()}, method)


class Integrator(Protocol):
    """A way to follow Hamilton's equations that is reversible and keeps volume. `Leapfrog` describes its members."""

    steps_taken: int
    work: float

    def run(
        self, start: Positions, momentum: Array, variances: Array, step_sizes: Array, steps: int, is_wanted: Array
    ) -> Trajectories: ...


class Transition(NamedTuple):
    """What happened to each chain in one transition."""

    acceptance_rate: Array  # at the usual step size
    diverging: Array
    energy: Array
    n_steps: Array


class Chains:
    """The chains' positions, and the tuning that they share."""

    def __init__(self, integrator: Integrator, start: Positions, rng: np.random.Generator) -> None:
        self.integrator = integrator
        self.here = start
        self.rng = rng
        self.variances = np.ones(start.z.shape[1])
        self.step_sizes = np.full(len(start.z), _FIRST_STEP_SIZE)
        self.steps: float = _WARM_UP_STEPS  # in a trajectory, on average
        self.refinements: tuple[int, ...] = _REFINEMENTS

    def transition(self) -> Transition:
        """Move each chain once."""
        start, rng = self.here, self.rng
        count = len(start.z)
        noise = rng.standard_normal(start.z.shape)
        momentum = noise / np.sqrt(self.variances)
        step_sizes = self.step_sizes * rng.uniform(*_STEP_JITTER, count)
        steps = int(np.ceil(self.steps * rng.uniform(0.5, 1.5)))
        allowed_rise = rng.standard_exponential(count)
        steps_before = self.integrator.steps_taken

        def follow(start: Positions, momentum: Array, refinement: int, is_wanted: Array) -> Trajectories:
            sizes = step_sizes / refinement
            return self.integrator.run(start, momentum, self.variances, sizes, steps * refinement, is_wanted)

        energy = np.vecdot(noise, noise) / 2 - start.log_density
        is_pending = np.ones(count, bool)
        for level, refinement in enumerate(self.refinements):
            forward = follow(start, momentum, refinement, is_pending)
            if level == 0:
                acceptance_rate = np.where(forward.is_accurate, np.exp(-np.maximum(forward.energy_change, 0)), 0.0)
            is_accepted = forward.is_accurate & (forward.energy_change < allowed_rise)
            for coarser in self.refinements[:level]:
                is_accepted &= ~follow(forward.end, -forward.momentum, coarser, is_accepted).is_settled
            self.here = self.here.replaced(is_accepted, forward.end)
            energy += np.where(is_accepted, forward.energy_change, 0.0)
            is_pending &= ~forward.is_settled
            if not is_pending.any():
                break
        taken = np.full(count, self.integrator.steps_taken - steps_before)
        return Transition(acceptance_rate, is_pending, energy, taken)

    def tune_step_size(self, acceptance: float, length: int, *, is_shared: bool) -> tuple[Array, Array]:
        """Adapt the step sizes by stochastic approximation, and return z and its gradient after each transition.

        Until they are shared, each chain adapts its own, and quickly, so that none is left behind at a bad start.
        """
        gain = 1.0
        if is_shared:
            gain = 0.3
            self.step_sizes = np.full_like(self.step_sizes, np.median(self.step_sizes))
        visited = []
        for _ in range(length):
            rates = self.transition().acceptance_rate
            self.step_sizes = self.step_sizes * np.exp(gain * ((rates.mean() if is_shared else rates) - acceptance))
            visited.append((self.here.z, self.here.gradient))
        z, gradients = np.swapaxes(visited, 0, 1)
        return z, gradients

    def sample(self, length: int, thinning: int, advance: Callable[[int], None]) -> Statistics:
        """Return `length` draws, one from every `thinning` transitions. They end at the first divergence, if any."""
        kept = []
        for _ in range(length):
            for _ in range(thinning):
                transition = self.transition()
                if transition.diverging.any():
                    break
            kept.append({"x": self.here.x, "lp": self.here.log_posterior, "step_size": self.step_sizes})
            kept[-1] |= transition._asdict()
            advance(1)
            if transition.diverging.any():
                break
        return {name: np.array([draw[name] for draw in kept]) for name in kept[0]}


def _starting_positions(leapfrog: Leapfrog, frame: Frame, rng: np.random.Generator) -> Positions | None:
    """Return scattered points with a finite density and gradient, or None if some chain finds none."""
    centres = np.array([frame.starts[chain % len(frame.starts)] for chain in range(_CHAINS)])
    here = leapfrog.positions(centres)
    is_missing = np.ones(_CHAINS, bool)
    for distance in _START_DISTANCES:
        trial = leapfrog.positions(centres + distance * rng.uniform(-1, 1, centres.shape))
        here = here.replaced(is_missing, trial)
        is_missing = ~np.isfinite(here.log_density + here.gradient.sum(axis=1))
        if not is_missing.any():
            return here
    return None


# The warm-up


def _warm_up(chains: Chains, leapfrog: Leapfrog, is_shaped: bool, acceptance: float) -> None:
    """Adapt the variances as NUTS does, and then the trajectories' length. The step size adapts throughout."""
    windows: tuple[int, ...] = _WINDOWS
    if not is_shaped:
        windows = _UNSHAPED_WINDOWS
        chains.steps = _UNSHAPED_WARM_UP_STEPS
        chains.variances = 1 / np.clip(np.abs(chains.here.gradient).mean(axis=0), *_FIRST_PRECISIONS)
    chains.refinements = _REFINEMENTS[:3]
    for length in windows:
        z, gradients = chains.tune_step_size(acceptance, length, is_shared=False)
        estimates = np.median(np.nan_to_num(z.std(axis=0) / gradients.std(axis=0)), axis=0)
        chains.variances = np.where(np.isfinite(np.log(estimates)), estimates, chains.variances)
    _tune_length(chains, leapfrog, acceptance, z)
    chains.refinements = _REFINEMENTS


def _tune_length(chains: Chains, leapfrog: Leapfrog, acceptance: float, earlier: Array) -> None:
    """Set the length at which the slowest coordinate gains most for each step, given some `earlier` draws of z.

    The gain is the effective sample size of an autoregression, (1 − ρ) / (1 + ρ), where ρ comes from the mean squared
    jump, 2σ²(1 − ρ). Distances from the centre count too, since a trajectory of half an orbit only reflects a point.
    Lengths are tried in rising order. Of those that are nearly best, the longest does most for the tails.
    """
    centre = np.median(earlier, axis=(0, 1))

    def with_distances(z: Array) -> Array:
        return np.concatenate([z, np.abs(z - centre)], axis=-1)

    spreads = with_distances(earlier).var(axis=(0, 1))
    gains: dict[int, float] = {}
    for steps in _LENGTHS:
        chains.steps = steps
        z, _ = chains.tune_step_size(acceptance, _TRIAL_TRANSITIONS, is_shared=True)
        squared_jumps = (np.diff(with_distances(z), axis=0) ** 2).mean(axis=(0, 1))
        correlation = max(1 - (squared_jumps / spreads).min() / 2, 0.0)
        gains[steps] = (1 - correlation) / (1 + correlation) / leapfrog.work_of(steps + 1)
        if not gains[steps] > _NEARLY_AS_GOOD * max(gains.values()):
            break
    best = max(gains.values())
    chains.steps = max((steps for steps, gain in gains.items() if gain > _NEARLY_AS_GOOD * best), default=steps)


# The draws


def _run_until_mixed(run: Callable[[int, int], Statistics], integrator: Integrator, length: int) -> Statistics | None:
    """Return `length` draws of each chain, or None if any transition diverges or the chains do not mix.

    While the draws fall short, every other one is dropped, and the chains go on for as long again.
    """
    work_before = integrator.work
    statistics = run(length, 1)
    thinning = 1
    while not statistics["diverging"].any():
        ess, rhat = _as_draws(statistics).mixing
        if not _is_worth_doubling(ess, rhat, integrator.work - work_before, thinning):
            return statistics if ess >= LEAST_ESS and rhat <= MOST_RHAT else None
        thinning *= 2
        further = run(length // 2, thinning)
        statistics = {name: np.concatenate([values[::-2][::-1], further[name]]) for name, values in statistics.items()}
    return None


def _is_worth_doubling(ess: float, rhat: float, work: float, thinning: int) -> bool:
    """Return whether chains that have had this much work should go on for as long again."""
    if thinning >= _MOST_THINNING or not rhat < _HOPELESS_RHAT:
        return False
    if ess < WANTED_ESS or rhat > MOST_RHAT:
        return 2 * work < _SPARE_WORK or thinning < _LEAST_GROWTH_ALLOWED
    return ess < _AMPLE_ESS and work < _CHEAP_WORK


def _as_draws(statistics: Statistics, method: str = METHOD) -> Draws:
    by_chain = {name: np.ascontiguousarray(values.swapaxes(0, 1)) for name, values in statistics.items()}
    chains = by_chain.pop("x")
    return Draws(chains, method, by_chain, log_posterior=by_chain["lp"].ravel())
