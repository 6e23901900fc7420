"""Some more sweeps of every table, as independent tasks. It imports no PyMC, so a worker starts quickly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.imputation.chain import Chain


class Round(NamedTuple):
    """What the tables are after some sweeps. Each array is by table first."""

    imputed: Array  # as `Chain.imputed` has them
    statistics: Array  # by sweep and statistic
    shares_staying: Array  # by sweep and column

    def followed_by(self, later: "Round") -> "Round":
        """Return the two rounds as one."""
        statistics = np.concatenate([self.statistics, later.statistics], axis=1)
        return Round(later.imputed, statistics, np.concatenate([self.shares_staying, later.shares_staying], axis=1))


@dataclass(frozen=True, eq=False)
class TableJob:
    """A `Job` whose replicates are tables. Each goes on from the pilot or, if there was one, from the round before."""

    pilot: Chain
    column_count: int
    sweeps: int
    seed: int
    before: Round | None

    batch_size = 1
    is_all_numpy = True

    def __call__(self, replicates: range) -> Array:
        return np.array([self._table(number) for number in replicates])

    def _table(self, number: int) -> Array:
        chain = self.pilot.copy()
        sweeps_before = self.before.statistics.shape[1] if self.before else 0
        rng = random_stream(self.seed, f"imputation after {sweeps_before} sweeps", number)
        if self.before:
            chain.place(self.before.imputed[number], rng)

        seen = []
        for _ in range(self.sweeps):
            sweep = chain.sweep(rng)
            seen += [np.array(sweep.shares_staying), sweep.statistics]
        return np.concatenate([chain.imputed, *seen])

    def round_of(self, results: Array) -> Round:
        """Return all the sweeps so far, given this job's results."""
        imputed, seen = np.split(results, [len(self.pilot.imputed)], axis=1)
        shares_staying, statistics = np.split(seen.reshape(len(results), self.sweeps, -1), [self.column_count], axis=2)
        latest = Round(imputed, statistics, shares_staying)
        return self.before.followed_by(latest) if self.before else latest
