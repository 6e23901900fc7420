"""The bootstrap estimate of optimism: how much better a fit scores on its own data than it would on new data.

Each resample is refitted. That fit is scored on the resample and on the original rows, and

    corrected score = apparent score − mean(score on the resample − score on the original rows).

This module gives the pairs of scores. A resample is a set of weights, on whatever units the likelihood resamples.

See Efron (1983), "Estimating the error rate of a prediction rule: improvement on cross-validation", and Harrell, Lee
and Mark (1996).
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.inference.descriptive.binary_scores import EventCounts, aucs, brier, calibration_slopes, risks
from workbench.inference.descriptive.time_to_event import concordance
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.term import Quantity, Term
from workbench.resampling.batch import Batch

_FULL_SEARCHES_IN_A_BATCH = 5
_FURTHER = 5.0  # a move along a separating direction, on the link's scale
_UNCHANGED = 1e-3  # a change of log-likelihood over that move, below which the original rows are at their limit too

type _Scores = dict[str, Array]  # by name, each with a value for each fit

type ScoreName = Literal["auc", "brier", "calibration_slope", "concordance", "log_score"]


class Ending(IntEnum):
    """How the refit of a resample ended, from best to worst."""

    FITTED = 0
    SEPARATED = 1
    FAILED = 2  # or the resample cannot determine some row's fitted value


@dataclass(frozen=True, eq=False)
class BootstrapJob:
    """Refits and scores the resamples of one model.

    Attributes
    ----------
    start
        Where each refit begins.
    covariance_factor
        Of the original fit, if its maximum is regular. Only then can resamples be refitted as a batch.
    rank
        Of the original fit. A refit with another has failed.
    ranking
        For a time to an event, the follow-up and the predictor whose concordance with it is scored.
    """

    model: CompiledModel
    start: Array
    covariance_factor: Array | None
    rank: int
    seed: int
    ranking: tuple[FollowUp, Quantity] | None = None

    @property
    def scores(self) -> tuple[ScoreName, ...]:
        """Return the names of the scores, in the order of their columns."""
        if self.ranking and self.model.kind.is_conditional:
            return ("concordance",)  # a partial likelihood's size depends on the risk sets, and so on the resample
        if self.ranking:
            return ("concordance", "log_score")
        if self._binary_mean is not None:
            return ("auc", "brier", "calibration_slope", "log_score")
        return ("log_score",)

    @property
    def cluster_count(self) -> int | None:
        """Return how many clusters or groups there are to resample, or None where observations are resampled."""
        clusters = self._resampled_units.clusters
        return None if clusters is None else clusters.number

    @property
    def original_weights(self) -> Array:
        """Return the weights of the resample that is the original data."""
        return self._resampled_units.counts

    @property
    def batch_size(self) -> int:
        return self._batch.size if self._batch else _FULL_SEARCHES_IN_A_BATCH

    @property
    def is_all_numpy(self) -> bool:
        return self._batch is not None and all(
            isinstance(outcome.mean, RowTerm | None) for outcome in self.model.outcomes
        )

    def __call__(self, replicates: range) -> Array:
        """Return a row for each replicate: its `Ending`, its scores on the resample, and those on the original."""
        streams = (random_stream(self.seed, "bootstrap", replicate) for replicate in replicates)
        weights = np.array([self._resampled_units.bootstrap_weights(rng) for rng in streams])
        points, endings = self._refit(weights)
        return np.column_stack([endings, self.scored(points, weights)])

    def scored(self, points: Array, weights: Array) -> Array:
        """Return a row for each fit: its scores under its own row of `weights`, and then under the original ones."""
        model, kind = self.model, self.model.kind
        weightings = [weights, np.broadcast_to(self.original_weights, weights.shape)]
        logliks = kind.resampled_logliks(model, points, weightings)
        row_weightings = [kind.resampled_row_weights(model, weighting) for weighting in weightings]
        # A group's own effect would not be known for new data, so every group is predicted as a new one.
        by_weighting = self._predictive_scores(kind.at_population(model, points), row_weightings)
        for scores, loglik, row_weights in zip(by_weighting, logliks, row_weightings, strict=True):
            scores["log_score"] = loglik / row_weights.sum(axis=1)
        return np.column_stack([scores[name] for scores in by_weighting for name in self.scores])

    @cached_property
    def _resampled_units(self) -> SamplingUnits:
        return self.model.kind.resampled_units(self.model)

    @cached_property
    def _batch(self) -> Batch | None:
        return None if self.covariance_factor is None else Batch.of(self.model)

    @property
    def _binary_mean(self) -> Term | None:
        """Return the expected events in each row, if the likelihood is that of one binary outcome with no class."""
        outcomes = self.model.outcomes
        if len(outcomes) == len(self.model.likelihood.terms) == 1 and outcomes[0].is_binary and not self.model.discrete:
            return outcomes[0].mean
        return None

    def _refit(self, weights: Array) -> tuple[Array, Array]:
        """Return each resample's estimate and its ending. One that failed keeps the start as its estimate."""
        points = np.tile(self.start, (len(weights), 1))
        endings = np.full(len(weights), Ending.FAILED)
        if self._batch and self.covariance_factor is not None:
            fits = self._batch.maximise(self.start, self.covariance_factor, weights=weights)
            points[fits.converged] = fits.x[fits.converged]
            endings[fits.converged] = Ending.FITTED
        for i in np.flatnonzero(endings == Ending.FAILED):
            resample = self.model.kind.resampled(self.model, weights[i])
            maximum = maximise(resample, self.seed, start=self.start, scatter=False)
            if maximum.converged and maximum.rank == self.rank:
                points[i] = maximum.limit_point
                endings[i] = self._ending_of(maximum)
        return points, endings

    def _ending_of(self, maximum: Maximum) -> Ending:
        """Return how a converged refit ended.

        A limit such as an infinite alpha counts as fitted, since it gives every original row a finite score.
        """
        separation = maximum.separation
        if separation is None:
            return Ending.FITTED
        if separation.rows.any() or not separation.saturated:
            return Ending.SEPARATED
        objective = self.model.objective()
        further = maximum.limit_point + _FURTHER * separation.direction
        change = objective.evaluate(further, 0).value - objective.evaluate(maximum.limit_point, 0).value
        return Ending.FITTED if abs(change) < _UNCHANGED else Ending.SEPARATED

    def _predictive_scores(self, points: Array, row_weightings: list[Array]) -> list[_Scores]:
        """Return, for each weighting of the rows, the scores of the fits' predictions that suit the outcome."""
        if self.ranking:
            follow_up, predictor = self.ranking
            predictions = predictor.rows(points)
            return [{"concordance": _concordances(follow_up, predictions, weights)} for weights in row_weightings]
        if self._binary_mean is None:
            return [{} for _ in row_weightings]
        (outcome,) = self.model.outcomes
        risk = risks(outcome, self._binary_mean.rows(points))
        tallies = [EventCounts.of(outcome, weights) for weights in row_weightings]
        return [
            {"auc": auc, "brier": brier(risk, tally), "calibration_slope": calibration_slopes(risk, tally)}
            for tally, auc in zip(tallies, aucs(risk, tallies), strict=True)
        ]


def _concordances(follow_up: FollowUp, predictions: Array, row_weights: Array) -> Array:
    """Return the concordance of each row of predictions, under the matching row of weights."""
    pairs = zip(predictions, row_weights, strict=True)
    return np.array([concordance(replace(follow_up, weights=weights), predicted) for predicted, weights in pairs])
