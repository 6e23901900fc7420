"""NUTS, by BlackJAX's kernel, in coordinates where the Laplace approximation is a standard normal."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from threading import Event

import numpy as np

from workbench.common.arrays import Array
from workbench.common.progress import Progress
from workbench.common.threads import cores
from workbench.posterior.draws import CHAINS, LENGTH, MOST_RHAT, WANTED_ESS, Draws, NoStartError
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.transitions import BATCH, Joint, Statistics, Transitions

METHOD = "NUTS"
_WARM_UP, _RETUNING = 400, 150
_ACCEPTANCE, _CAREFUL_ACCEPTANCE = 0.85, 0.98
_CAREFUL_COST = 2.5  # beside the first run
_DEPTH, _TOKEN_DEPTH = 10, 4
_HOPELESS_RHAT = 1.2
_WHITE = 0.7  # the log of a variance that counts as 1
_MOST_THINNING = 40
_SPARE_WORK = 5e10  # numbers handled, some seconds' worth, which a poor first run may spend on a better
_STEP_OVERHEAD = 5000  # what a leapfrog step costs beside the density, in the same unit


class Effort(Enum):
    TOKEN = auto()  # where there may be no posterior: a chain that runs off makes every trajectory as long as it may be
    FULL = auto()


@dataclass(frozen=True)
class Settings:
    seed: int
    effort: Effort
    draws: int | None
    acceptance: float | None


def nuts(target: Joint, frame: Frame, settings: Settings, progress: Progress, title: str) -> Draws:
    """A run that diverges is repeated with shorter steps, and one that mixes slowly goes on, as far as work allows."""
    depth, length = _TOKEN_DEPTH if settings.effort is Effort.TOKEN else _DEPTH, settings.draws or LENGTH
    transitions = Transitions(target, frame, depth)
    chains = [_Chain(transitions, settings.seed, number) for number in range(CHAINS)]

    def run(warm_up: Callable[[_Chain], None], iterations: int, thinning: int) -> Draws:
        with progress.stage(title, CHAINS * (iterations + length * thinning)) as advance, _pool(target) as (pool, stop):

            def of_chain(chain: _Chain) -> Statistics:
                chain.advance, chain.stop = advance, stop
                warm_up(chain)
                return chain.sample(length, thinning)

            return _as_draws(list(pool.map(of_chain, chains)), transitions)

    draws = run(lambda chain: chain.warm_up(settings.acceptance or _ACCEPTANCE), _WARM_UP, 1)
    if settings.effort is Effort.TOKEN or draws.mixing[1] > _HOPELESS_RHAT:
        return draws
    spare = max(_SPARE_WORK, _work(draws, transitions))
    if draws.divergences and settings.acceptance is None and spare >= _CAREFUL_COST * _work(draws, transitions):
        draws = run(lambda chain: chain.tune(_CAREFUL_ACCEPTANCE, _RETUNING), _RETUNING, 1)
        spare -= _work(draws, transitions)
    thinning = 1
    # More draws cannot clear a posterior that diverged.
    while settings.draws is None and not draws.divergences and (shortfall := _shortfall(draws)) > 1:
        wanted = min(np.ceil(1.4 * shortfall * thinning), spare // _work(draws, transitions), _MOST_THINNING)
        if wanted < 1.5 * thinning:
            break
        thinning = int(wanted)
        draws = run(lambda chain: None, 0, thinning)
        spare -= thinning * _work(draws, transitions)
    return draws


def _shortfall(draws: Draws) -> float:
    ess, rhat = draws.mixing
    return max(WANTED_ESS / ess, (rhat - 1) / (MOST_RHAT - 1))


def _work(draws: Draws, transitions: Transitions) -> float:
    """Of the transitions that were kept."""
    return float(draws.statistics["n_steps"].sum()) * (transitions.footprint + _STEP_OVERHEAD)


@contextmanager
def _pool(target: Joint) -> Iterator[tuple[ThreadPoolExecutor, Event]]:
    """Compiled code leaves Python's lock, so chains run side by side. After Ctrl-C each stops within a batch."""
    stop = Event()
    with ThreadPoolExecutor(min(cores(), CHAINS) if target.is_compiled else 1) as pool:
        try:
            yield pool, stop
        finally:
            stop.set()


class _StoppedError(Exception):
    pass


class _Chain:
    def __init__(self, transitions: Transitions, seed: int, number: int) -> None:
        self.transitions, self.rng = transitions, np.random.default_rng([seed, number])
        self.advance: Callable[[int], None] = lambda done: None
        self.stop, frame = Event(), transitions.frame
        self.z, gradient = self._start(frame.starts[number % len(frame.starts)])
        self.variances = np.ones(len(self.z)) if frame.is_shaped else 1 / np.clip(np.abs(gradient), 1e-3, 1e12)
        self.step = 0.3

    def _start(self, centre: Array) -> tuple[Array, Array]:
        for reach in np.repeat([1.0, 0.1, 0.001, 0.0], [20, 10, 10, 1]):
            z = centre + reach * self.rng.uniform(-1, 1, len(centre))
            value, gradient = self.transitions.at(z)
            if np.isfinite(value + gradient.sum()):
                return z, gradient
        raise NoStartError

    def _batches(self, iterations: int, acceptance: float | None) -> Iterator[Statistics]:
        """The step size adapts if there is an acceptance rate to aim at."""
        tuning = self.transitions.tuning(self.step)
        for _ in range(-(-iterations // BATCH)):
            if self.stop.is_set():
                raise _StoppedError
            record, tuning, step = self.transitions.batch(self.rng, self.z, self.variances, tuning, acceptance)
            self.z, self.step = record["z"][-1], step if acceptance else self.step
            self.advance(BATCH)
            yield record

    def warm_up(self, acceptance: float) -> None:
        """Each variance is the spread of the draws over that of their gradients, which a few draws give well.

        It is cut short if the frame has already made them all about 1.
        """
        seen: list[Statistics] = []
        for record in self._batches(_WARM_UP - _RETUNING, min(acceptance, 0.9)):
            seen.append(record)
            z, gradients = (np.concatenate([r[key] for r in seen[len(seen) // 2 :]]) for key in ("z", "gradient"))
            with np.errstate(all="ignore"):
                found = z.std(axis=0) / gradients.std(axis=0)
            self.variances = np.where((found > 1e-30) & (found < 1e30), found, self.variances)
            if len(seen) == 2 and np.abs(np.log(self.variances)).max() < _WHITE:
                self.advance(_WARM_UP - 2 * BATCH - _RETUNING // 2)
                return self.tune(acceptance, _RETUNING // 2)
        return self.tune(acceptance, _RETUNING)

    def tune(self, acceptance: float, iterations: int) -> None:
        for _ in self._batches(iterations, acceptance):
            pass

    def sample(self, length: int, thinning: int) -> Statistics:
        kept: list[Statistics] = []
        flags: list[Array] = []
        for number, record in enumerate(self._batches(length * thinning, None)):
            flags.append(record["diverging"])
            chosen = (number * BATCH + np.arange(BATCH)) % thinning == 0
            kept.append({key: values[chosen] for key, values in record.items() if key not in ("z", "gradient")})
        found = {key: np.concatenate([record[key] for record in kept])[:length] for key in kept[0]}
        # A transition that diverged counts whether or not its draw is kept.
        diverging = np.concatenate(flags)[: length * thinning].reshape(length, thinning).any(axis=1)
        return found | {"diverging": diverging, "step_size": np.full(length, self.step)}


def _as_draws(records: list[Statistics], transitions: Transitions) -> Draws:
    statistics = {key: np.array([record[key] for record in records]) for key in records[0]}
    chains = statistics.pop("x")
    method = METHOD + " and Metropolis" * bool(transitions.target.stepped)
    return Draws(chains, method, statistics, log_posterior=statistics["lp"].ravel())
