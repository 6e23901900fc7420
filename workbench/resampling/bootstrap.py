"""Harrell's bootstrap: refit on a resample, and see how much better the fit does there than on the original rows."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.inference.descriptive.binary_scores import Tally, aucs, brier, calibration_slopes, risks
from workbench.inference.descriptive.time_to_event import concordance
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import maximise
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.marginal.structure import structure_of
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Quantity, weighted
from workbench.resampling.batch import Batch

BINARY_SCORES = ("auc", "brier", "calibration_slope")
_FURTHER = 5.0  # along a separating direction, on the link's scale
_UNMOVED = 1e-3  # a log-likelihood, by going that much further


class Ending(IntEnum):
    FITTED = 0
    SEPARATED = 1
    FAILED = 2  # or the resample cannot determine some row's fitted value


@dataclass(frozen=True, eq=False)
class BootstrapJob:
    """Each replicate gives its ending, then its scores on the resample, then its scores on the original rows."""

    model: CompiledModel
    start: Array
    root: Array | None  # of the covariance, if the maximum is a regular one
    rank: int
    seed: int
    ranking: tuple[FollowUp, Quantity] | None = None  # of a time to an event

    @property
    def scores(self) -> tuple[str, ...]:
        outcomes = self.model.outcomes
        if self.ranking:  # a partial likelihood's size depends on the risk sets, and so on the resample
            return ("concordance", "log_score") if outcomes else ("concordance",)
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
        rng, likelihood, clusters = stream(self.seed, "bootstrap", replicate), self.model.likelihood, self._clusters
        if clusters is None and likelihood.weights is not None:
            total = likelihood.weights.sum()
            return rng.multinomial(round(total), likelihood.weights / total) * 1.0
        count = self.units or likelihood.length
        drawn = np.bincount(rng.integers(count, size=count), minlength=count) * 1.0
        return drawn if clusters is None else drawn[clusters] * self.original_weights

    @cached_property
    def groups(self) -> int | None:
        """With latent variables, how many independent sets of them there are."""
        return int(structure_of(self.model).groups.of_latent.max()) if self.model.latents else None

    @cached_property
    def _clusters(self) -> Array | None:
        """Of each thing that has a weight: a set of latents if there are any, and else a row."""
        clusters = self.model.clusters
        if not self.groups:
            return clusters.codes if clusters else None
        found = np.arange(-1, self.groups)
        if clusters:
            found[:] = 0  # a set that no row has may go with any cluster
            found[structure_of(self.model).groups.of_row[: len(clusters.codes)]] = clusters.codes
        return found[1:]

    @property
    def units(self) -> int | None:
        """How many clusters or sets there are to resample. None where rows are."""
        return None if self._clusters is None else int(self._clusters.max()) + 1

    def _resampled(self, weights: Array) -> CompiledModel:
        # Rows that are in no group keep their place.
        return (
            replace(self.model, group_weights=np.append(1.0, weights))
            if self.groups
            else self.model.with_weights(weights)
        )

    @property
    def original_weights(self) -> Array:
        return np.ones(self.groups) if self.groups else self.model.likelihood.frequencies

    def __call__(self, replicates: range) -> Array:
        weights = np.array([self._weights(replicate) for replicate in replicates])
        x, endings = np.tile(self.start, (len(weights), 1)), np.full(len(weights), Ending.FAILED)
        if self._batch and self.root is not None:
            fits = self._batch.maximise(self.start, self.root, weights=weights)
            x[fits.converged], endings[fits.converged] = fits.x[fits.converged], Ending.FITTED
        for i in np.flatnonzero(endings):
            maximum = maximise(self._resampled(weights[i]), self.seed, start=self.start, scatter=False)
            if maximum.converged and maximum.rank == self.rank:
                x[i], endings[i] = maximum.limit_point, self._ending_of(maximum)
        return np.column_stack([endings, self.scored(x, weights)])

    def _ending_of(self, maximum: Maximum) -> Ending:
        """A limit such as an infinite alpha counts as fitted, since it gives every original row a finite score."""
        separation = maximum.separation
        if separation is None:
            return Ending.FITTED
        if separation.rows.any() or not separation.saturated:
            return Ending.SEPARATED
        objective, further = self.model.objective(), maximum.limit_point + _FURTHER * separation.direction
        change = objective.evaluate(further, 0).value - objective.evaluate(maximum.limit_point, 0).value
        return Ending.FITTED if abs(change) < _UNMOVED else Ending.SEPARATED

    def scored(self, x: Array, weights: Array) -> Array:
        """The scores of each fit under its own weights, and then under the original ones."""
        model, both = self.model, [weights, np.broadcast_to(self.original_weights, weights.shape)]
        if self.groups:
            totals, both, x = self._as_new_groups(x, both)
        else:
            logliks = model.likelihood.rows(x)
            totals = [weighted(logliks, w).sum(axis=1) for w in both]
        columns = [[total / w.sum(axis=1)] for total, w in zip(totals, both, strict=True)]
        if self.ranking:
            follow_up, predictors = self.ranking[0], self.ranking[1].rows(x)
            for found, own in zip(columns, both, strict=True):
                pairs = zip(predictors, own, strict=True)
                found.insert(0, np.array([concordance(replace(follow_up, weights=w), eta) for eta, w in pairs]))
                del found[len(self.scores) :]
        elif len(self.scores) > 1 and (outcome := model.outcomes[0]).mean:
            risk, tallies = risks(outcome, outcome.mean.rows(x)), [Tally.of(outcome, w) for w in both]
            for found, tally, auc in zip(columns, tallies, aucs(risk, tallies), strict=True):
                found[:0] = [auc, brier(risk, tally), calibration_slopes(risk, tally)]
        return np.column_stack([*columns[0], *columns[1]])

    def _as_new_groups(self, x: Array, weights: list[Array]) -> tuple[list[Array], list[Array], Array]:
        """The marginal log-likelihoods, the rows' weights, and the points at which each group is the population."""
        model, marginal = self.model, Marginal(self.model)
        totals = [
            np.array([self._resampled(w).objective().evaluate(at, 0).value for at, w in zip(x, own, strict=True)])
            for own in weights
        ]
        of_row = marginal.structure.groups.of_row[: model.likelihood.length]
        of_rows = [
            np.pad(w, ((0, 0), (1, 0)), constant_values=1.0)[:, of_row] * model.likelihood.frequencies for w in weights
        ]
        modes = (marginal.reweighted_mode(point, 0.0, 1.0) for point in x)
        return totals, of_rows, np.array([np.full(len(model.start), np.nan) if at is None else at for at in modes])
