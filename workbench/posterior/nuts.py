"""NUTS, by nutpie, in coordinates where the Laplace approximation is a standard normal."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from workbench.arrays import Array, Matrix
from workbench.posterior.draws import CHAINS, MOST_RHAT, WANTED_ESS, Draws
from workbench.progress import Progress

type LogDensity = Callable[[Array], tuple[float, Array]]

METHOD = "NUTS"
_TUNE = 600


@dataclass(frozen=True, eq=False)
class Frame:
    """x = origin + axes·z"""

    origin: Array
    axes: Matrix
    starts: list[Array]  # in z; the chains take them in turn


class Effort(Enum):
    TOKEN = auto()  # where there may be no posterior: a chain that runs off makes every trajectory as long as it may be
    ONE_RUN = auto()
    SECOND_RUN = auto()  # a slower one, after one that diverged or mixed poorly


@dataclass(frozen=True)
class _Pace:
    length: int = 1000
    acceptance: float = 0.85
    depth: int = 10


def nuts(log_density: LogDensity, frame: Frame, seed: int, effort: Effort, progress: Progress, title: str) -> Draws:
    draws = _run(log_density, frame, seed, _Pace(depth=4) if effort is Effort.TOKEN else _Pace(), progress, title)
    ess, rhat = draws.mixing
    if effort is not Effort.SECOND_RUN or rhat > 1.2 or not (draws.divergences or ess < WANTED_ESS or rhat > MOST_RHAT):
        return draws
    slower = _Pace(int(np.clip(1500 * WANTED_ESS / ess, 1000, 5000)), 0.99 if draws.divergences else 0.93)
    return _run(log_density, frame, seed + 1, slower, progress, title)


def _run(log_density: LogDensity, frame: Frame, seed: int, pace: _Pace, progress: Progress, title: str) -> Draws:
    # Importing nutpie takes as long as a small study does, so only a run that needs it pays.
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size, transposed = len(frame.origin), frame.axes.T

    def in_frame(z: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            value, gradient = log_density(frame.origin + frame.axes @ z)
            return float(value), transposed @ gradient

    def initial_point(chain_seed: int) -> Array:
        rng = np.random.default_rng(chain_seed)
        return np.asarray(start + rng.uniform(-1, 1, size) * rng.choice([1.0, 1.0, 0.1, 0.001]))

    chains, log_posterior, divergences = [], [], 0
    with progress.stage(title, CHAINS * (_TUNE + pace.length)) as advance:
        # One chain at a time: each has its own start, and Python's lock would serialise them anyway.
        for chain in range(CHAINS):
            start, done = frame.starts[chain % len(frame.starts)], 0

            def report(states: list[Any]) -> None:
                nonlocal done
                advance(states[0].finished_draws - done)
                done = states[0].finished_draws

            model = from_pyfunc(
                size,
                lambda: in_frame,
                lambda *_: lambda draw: {"z": draw},
                [np.dtype(float)],
                [(size,)],
                ["z"],
                make_initial_point_fn=initial_point,
            )
            tree = nutpie.sample(
                model,
                draws=pace.length,
                tune=_TUNE,
                chains=1,
                cores=1,
                seed=(seed + 7919 * chain) % 2**63,
                target_accept=pace.acceptance,
                maxdepth=pace.depth,
                save_warmup=False,
                progress_bar=False,
                progress_callback=report,
            )
            z = tree.posterior["z"].to_numpy()[0]
            if len(z) < pace.length:  # nutpie answers Ctrl-C by returning what it has
                raise KeyboardInterrupt
            chains.append(frame.origin + (frame.axes @ z.T).T)
            log_posterior.append(tree.sample_stats["logp"].to_numpy()[0])
            divergences += int(tree.sample_stats["diverging"].sum())
    return Draws(np.array(chains), METHOD, divergences, log_posterior=np.concatenate(log_posterior))
