"""The No-U-Turn Sampler (Hoffman and Gelman, 2014), in its multinomial form (Betancourt, 2017), by BlackJAX's kernel.

It moves in the coordinates of `whitening`, in which the posterior is already close to a standard normal. So the mass
matrix is diagonal, and the warm-up is much shorter than Stan's. Each variance is estimated as the standard deviation
of the draws over that of their gradients, as nutpie does it. For independent normal coordinates that is exact from
any few draws.

This module runs the chains, and decides when to run them again. `transitions` holds the compiled code.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from math import ceil
from threading import Event

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.common.threads import cores
from workbench.posterior.draws import CHAIN_LENGTH, CHAINS, MOST_RHAT, WANTED_ESS, Draws, NoStartError
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.transitions import BATCH_LENGTH, Joint, Statistics, Transitions, initial_averaging

METHOD = "NUTS"
_METHOD_WITH_STEPS = "NUTS and Metropolis"

_GREATEST_DEPTH = 10  # of a trajectory's tree
_TOKEN_DEPTH = 4

# A chain's start: how far from its centre it is sought, and how many times at each distance.
_START_ATTEMPTS = ((1.0, 20), (0.1, 10), (0.001, 10), (0.0, 1))
_FIRST_STEP_SIZE = 0.3
_FIRST_PRECISIONS = (1e-3, 1e12)  # the range within which they are guessed from a gradient

# The warm-up
_WARM_UP = 400  # transitions
_STEP_SIZE_TUNING = 150  # the last of those, in which the variances stay fixed
_ACCEPTANCE = 0.85
_MOST_EARLY_ACCEPTANCE = 0.9  # while the variances adapt, when shorter steps would only waste time
_USABLE_VARIANCES = (1e-30, 1e30)
_BATCHES_TO_JUDGE_FRAME = 2
_WHITE_LOG_VARIANCE = 0.7  # within which a variance counts as 1

# Running again
_HOPELESS_RHAT = 1.2
_CAREFUL_ACCEPTANCE = 0.98
_CAREFUL_COST = 2.5  # of a run at that rate, relative to the first
_THINNING_MARGIN = 1.4  # over the thinning that would just make up the shortfall
_LEAST_THINNING_GROWTH = 1.5  # that is worth another run
_MOST_THINNING = 40
_SPARE_WORK = 5e10  # numbers handled, some seconds' worth, which a poor first run may spend on a better
_LEAPFROG_OVERHEAD = 5000  # what a leapfrog step costs beside the density, in the same unit


class Effort(Enum):
    """How hard to try. A token effort has short trajectories, and never runs again."""

    TOKEN = auto()  # where there may be no posterior: a chain that runs off makes every trajectory as long as it may be
    FULL = auto()


@dataclass(frozen=True)
class Settings:
    """What is asked of NUTS. What the user has left as None, the sampler may change to mend a poor run."""

    seed: int
    effort: Effort
    draws: int | None  # in each chain
    acceptance: float | None  # the rate at which the step size aims


def nuts(target: Joint, frame: Frame, settings: Settings, progress: Progress, title: str) -> Draws:
    """Return draws from a posterior, in the model's own coordinates.

    A run that diverges is repeated with shorter steps, and one that mixes slowly goes on with thinning, as far as a
    budget of work allows. Work is counted and not timed, so a slower machine gives the same draws. The draws are
    returned however poor they are, for the caller to judge.

    Parameters
    ----------
    frame
        The coordinates in which the chains move, and their starts.
    title
        The name under which `progress` shows each run.

    Raises
    ------
    NoStartError
        If a chain finds no point where the density and its gradient are finite.
    """
    sampler = _Sampler(target, frame, settings, progress, title)
    draws = sampler.run(lambda chain: chain.warm_up(settings.acceptance or _ACCEPTANCE), _WARM_UP)
    if settings.effort is Effort.TOKEN or draws.mixing.rhat > _HOPELESS_RHAT:
        return draws

    spare_work = max(_SPARE_WORK, sampler.work(draws))
    if draws.divergences and settings.acceptance is None and spare_work >= _CAREFUL_COST * sampler.work(draws):
        draws = sampler.run(
            lambda chain: chain.tune_step_size(_CAREFUL_ACCEPTANCE, _STEP_SIZE_TUNING), _STEP_SIZE_TUNING
        )
        spare_work -= sampler.work(draws)
    if settings.draws is None:
        draws = _thinned_until_mixed(sampler, draws, spare_work)
    return draws


def _thinned_until_mixed(sampler: "_Sampler", draws: Draws, spare_work: float) -> Draws:
    """Return the draws of ever longer runs, thinned to the same number, once they mix or the work is spent."""
    thinning = 1
    while not draws.divergences:  # more draws cannot clear a posterior that diverged
        shortfall = max(WANTED_ESS / draws.mixing.ess, (draws.mixing.rhat - 1) / (MOST_RHAT - 1))
        if shortfall <= 1:
            break
        needed = np.ceil(_THINNING_MARGIN * shortfall * thinning)
        affordable = spare_work // sampler.work(draws)
        next_thinning = min(needed, affordable, _MOST_THINNING)
        if next_thinning < _LEAST_THINNING_GROWTH * thinning:
            break
        thinning = int(next_thinning)
        draws = sampler.run(thinning=thinning)
        spare_work -= thinning * sampler.work(draws)
    return draws


class _Sampler:
    """The chains of one posterior. Each run carries on from where the last left them."""

    def __init__(self, target: Joint, frame: Frame, settings: Settings, progress: Progress, title: str) -> None:
        depth = _TOKEN_DEPTH if settings.effort is Effort.TOKEN else _GREATEST_DEPTH
        self._target = target
        self._transitions = Transitions(target, frame, depth)
        self._chains = [_Chain(self._transitions, settings.seed, number) for number in range(CHAINS)]
        self._length = settings.draws or CHAIN_LENGTH
        self._progress = progress
        self._title = title

    def run(self, adapt: Callable[["_Chain"], None] | None = None, adapt_length: int = 0, thinning: int = 1) -> Draws:
        """Return new draws, after `adapt` has run each chain for `adapt_length` transitions."""
        total = CHAINS * (adapt_length + self._length * thinning)
        with self._progress.stage(self._title, total) as advance, _chain_pool(self._target) as (pool, stop):

            def run_chain(chain: _Chain) -> Statistics:
                chain.advance = advance
                chain.stop = stop
                if adapt is not None:
                    adapt(chain)
                return chain.sample(self._length, thinning)

            by_chain = list(pool.map(run_chain, self._chains))
        statistics = {name: np.array([of_chain[name] for of_chain in by_chain]) for name in by_chain[0]}
        chains = statistics.pop("x")
        method = _METHOD_WITH_STEPS if self._target.stepped else METHOD
        return Draws(chains, method, statistics, log_posterior=statistics["lp"].ravel())

    def work(self, draws: Draws) -> float:
        """Return about how many numbers were handled in the transitions that these draws kept."""
        return float(draws.statistics["n_steps"].sum()) * (self._transitions.footprint + _LEAPFROG_OVERHEAD)


@contextmanager
def _chain_pool(target: Joint) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
    """Yield threads for the chains, and an event that stops each within a batch after Ctrl-C or an error.

    Compiled code releases Python's global lock, so its chains run side by side.
    """
    stop = Event()
    with ThreadPoolExecutor(min(cores(), CHAINS) if target.is_compiled else 1) as pool:
        try:
            yield pool, stop
        finally:
            stop.set()


class _StoppedError(Exception):
    """A chain was told to stop."""


class _Chain:
    """One chain's point, tuning and random stream."""

    def __init__(self, transitions: Transitions, seed: int, number: int) -> None:
        self.transitions = transitions
        self.rng = np.random.default_rng([seed, number])
        # Each run sets these two.
        self.advance: Callable[[int], None] = lambda done: None
        self.stop = Event()

        frame = transitions.frame
        self.z, gradient = self._start_near(frame.starts[number % len(frame.starts)])
        self.step_size = _FIRST_STEP_SIZE
        self.variances: Array
        if frame.is_shaped:
            self.variances = np.ones(len(self.z))
        else:
            self.variances = 1 / np.clip(np.abs(gradient), *_FIRST_PRECISIONS)

    def _start_near(self, centre: Array) -> tuple[Array, Array]:
        """Return a random point with a finite density and gradient, and that gradient."""
        for distance, attempts in _START_ATTEMPTS:
            for _ in range(attempts):
                z = centre + distance * self.rng.uniform(-1, 1, len(centre))
                value, gradient = self.transitions.value_and_gradient(z)
                if np.isfinite(value + gradient.sum()):
                    return z, gradient
        raise NoStartError

    def _batches(self, length: int, acceptance: float | None) -> Iterator[Statistics]:
        """Run at least `length` transitions, and yield each batch. The step size adapts to an `acceptance` rate."""
        averaging = initial_averaging(self.step_size)
        for _ in range(ceil(length / BATCH_LENGTH)):
            if self.stop.is_set():
                raise _StoppedError
            batch = self.transitions.batch(self.rng, self.z, self.variances, averaging, acceptance)
            averaging = batch.averaging
            self.z = batch.statistics["z"][-1]
            if acceptance is not None:
                self.step_size = batch.step_size
            self.advance(BATCH_LENGTH)
            yield batch.statistics

    def warm_up(self, acceptance: float) -> None:
        """Adapt the variances, and then the step size. It is cut short if the frame has made the variances about 1."""
        batches: list[Statistics] = []
        tuning_length = _STEP_SIZE_TUNING
        for batch in self._batches(_WARM_UP - _STEP_SIZE_TUNING, min(acceptance, _MOST_EARLY_ACCEPTANCE)):
            batches.append(batch)
            self._update_variances(batches[len(batches) // 2 :])  # the earlier half may be far from the posterior
            if len(batches) == _BATCHES_TO_JUDGE_FRAME and np.abs(np.log(self.variances)).max() < _WHITE_LOG_VARIANCE:
                tuning_length = _STEP_SIZE_TUNING // 2
                skipped = _WARM_UP - len(batches) * BATCH_LENGTH - tuning_length
                self.advance(skipped)
                break
        self.tune_step_size(acceptance, tuning_length)

    def _update_variances(self, batches: list[Statistics]) -> None:
        """Estimate the variances from these batches. A coordinate that has not moved keeps the one that it has."""
        z = np.concatenate([batch["z"] for batch in batches])
        gradients = np.concatenate([batch["gradient"] for batch in batches])
        with np.errstate(all="ignore"):
            estimates = z.std(axis=0) / gradients.std(axis=0)
        least, greatest = _USABLE_VARIANCES
        self.variances = np.where((estimates > least) & (estimates < greatest), estimates, self.variances)

    def tune_step_size(self, acceptance: float, length: int) -> None:
        """Adapt the step size alone, for `length` transitions."""
        for _ in self._batches(length, acceptance):
            pass

    def sample(self, length: int, thinning: int) -> Statistics:
        """Return `length` draws under "x", one from every `thinning` transitions, with their statistics."""
        kept: list[Statistics] = []
        divergences: list[Array] = []
        for number, batch in enumerate(self._batches(length * thinning, None)):
            divergences.append(batch["diverging"])
            is_kept = (number * BATCH_LENGTH + np.arange(BATCH_LENGTH)) % thinning == 0
            kept.append({name: values[is_kept] for name, values in batch.items() if name not in ("z", "gradient")})
        statistics = {name: np.concatenate([batch[name] for batch in kept])[:length] for name in kept[0]}
        # A transition that diverged counts whether or not its draw is kept.
        statistics["diverging"] = np.concatenate(divergences)[: length * thinning].reshape(length, thinning).any(axis=1)
        statistics["step_size"] = np.full(length, self.step_size)
        return statistics
