"""Harrell's bootstrap: refit on a resample, and see how much better the fit does there than on the original rows."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from workbench.arrays import Array, stream
from workbench.density.model import CompiledModel
from workbench.density.rowwise import RowTerm
from workbench.density.term import weighted
from workbench.inference.maximum import maximise
from workbench.inference.scores import Tally, aucs, brier, calibration_slopes, risks
from workbench.resampling.batch import Batch

BINARY_SCORES = ("auc", "brier", "calibration_slope")


class Ending(IntEnum):
    FITTED = 0
    SEPARATED = 1
    FAILED = 2  # or the resample cannot determine some row's fitted value


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each replicate gives its ending, then its scores on the resample, then its scores on the original rows."""

    model: CompiledModel
    start: Array
    root: Array | None  # of the covariance, if the maximum is a regular one
    rank: int
    seed: int

    @property
    def scores(self) -> tuple[str, ...]:
        outcomes = self.model.outcomes
        is_binary = (
            len(outcomes) == len(self.model.likelihood.terms) == 1 and outcomes[0].is_binary and outcomes[0].mean
        )
        return (*BINARY_SCORES, "log_score") if is_binary else ("log_score",)

    @cached_property
    def _batch(self) -> Batch | None:
        return None if self.root is None else Batch.of(self.model)

    @property
    def batch_size(self) -> int:
        return self._batch.size if self._batch else 5

    @property
    def is_all_numpy(self) -> bool:
        return self._batch is not None and all(isinstance(o.mean, RowTerm | None) for o in self.model.outcomes)

    def _weights(self, replicate: int) -> Array:
        rng, likelihood = stream(self.seed, "bootstrap", replicate), self.model.likelihood
        if likelihood.weights is None:
            return (
                np.bincount(rng.integers(likelihood.length, size=likelihood.length), minlength=likelihood.length) * 1.0
            )
        return rng.multinomial(round(likelihood.weights.sum()), likelihood.weights / likelihood.weights.sum()) * 1.0

    def __call__(self, replicates: range) -> Array:
        weights = np.array([self._weights(replicate) for replicate in replicates])
        x, endings = np.tile(self.start, (len(weights), 1)), np.full(len(weights), Ending.FAILED)
        if self._batch and self.root is not None:
            fits = self._batch.maximise(self.start, self.root, weights=weights)
            x[fits.certified], endings[fits.certified] = fits.x[fits.certified], Ending.FITTED
        for i in np.flatnonzero(endings):
            maximum = maximise(self.model.with_weights(weights[i]), self.seed, start=self.start, scatter=False)
            if maximum.certified and maximum.rank == self.rank:
                x[i], endings[i] = maximum.far, Ending.SEPARATED if maximum.separation else Ending.FITTED
        return np.column_stack([endings, self.scored(x, weights)])

    def scored(self, x: Array, weights: Array) -> Array:
        """The scores of each fit under its own weights, and then under the original ones."""
        model, original = self.model, np.broadcast_to(self.model.likelihood.frequencies, weights.shape)
        logliks = model.likelihood.rows(x)
        columns = [[weighted(logliks, w).sum(axis=1) / w.sum(axis=1)] for w in (weights, original)]
        if len(self.scores) > 1 and (outcome := model.outcomes[0]).mean:
            risk, tallies = risks(outcome, outcome.mean.rows(x)), [Tally.of(outcome, w) for w in (weights, original)]
            for found, tally, auc in zip(columns, tallies, aucs(risk, tallies), strict=True):
                found[:0] = [auc, brier(risk, tally), calibration_slopes(risk, tally)]
        return np.column_stack([*columns[0], *columns[1]])
