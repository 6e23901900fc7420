"""The baseline hazards of a Cox model up to a time, with each stratum's steps merged into a few pieces.

A sum over every step in every row would take time in proportion to rows × events. A piece keeps enough of its steps'
order and timing that a sum over the pieces errs only in the third power of a piece's hazard. Few steps are not merged.

As in `Baseline`, a piece's log hazard is carried to first order in the coefficients, and has a normal error of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.formula.families.baseline_hazard import Baseline

MOST_PIECES = 32


class CausePieces(NamedTuple):
    """One cause's hazard. Each array but the first two has a row for each stratum, and a column for each piece."""

    coefficients: Array  # at which it was estimated
    log_totals: Array  # of each stratum's cumulative hazard, in a row whose linear predictor is 0
    shares: Array  # of that total
    errors: Array  # of the log of each piece's hazard
    means: Array  # minus its gradient by the coefficients, which are on a third axis


@dataclass(frozen=True, eq=False)
class HazardPieces:
    """The pieces of the event's hazard, and of any competing one. Arrays go by stratum, and then by piece."""

    causes: tuple[CausePieces, ...]
    widths: Array  # from a piece's first step to the next piece's, or to the time
    mean_progress: Array  # the share of the piece's hazard of the event that has passed, averaged over its width
    variance_of_progress: Array
    chance_competing_first: Array  # that a competing event comes before the event, if the piece holds both

    @classmethod
    def of(cls, baselines: list[Baseline], time: float) -> "HazardPieces":
        """Return the pieces up to this time, given the event's baseline and then any competing event's."""
        stratum_count = len(baselines[0].ends)
        steps = [_Steps.of(baseline, time) for baseline in baselines]
        strata, times, places = _distinct_times(steps)
        hazards = [np.bincount(place, step.shares, len(times)) for place, step in zip(places, steps, strict=True)]
        is_last = np.diff(strata, append=-1) != 0
        durations = np.where(is_last, time, np.roll(times, -1)) - times

        # A cumulative incidence needs small hazards in each piece, and the time lost needs short pieces too.
        piece, count = _piece_of_each(strata, hazards[0] + (hazards[1] if hazards[1:] else durations / time))
        cells = strata * count + piece

        def by_piece(values: Array) -> Array:
            return np.bincount(cells, values, stratum_count * count).reshape(stratum_count, count)

        own_shares = [_ratio(hazard, by_piece(hazard).ravel()[cells]) for hazard in hazards]
        progress = [_running_totals(share, cells) for share in own_shares]
        widths = by_piece(durations)
        mean_progress = _ratio(by_piece(durations * progress[0]), widths)
        return cls(
            causes=tuple(step.merged(cells[place], count) for place, step in zip(places, steps, strict=True)),
            widths=widths,
            mean_progress=mean_progress,
            variance_of_progress=_ratio(by_piece(durations * progress[0] ** 2), widths) - mean_progress**2,
            chance_competing_first=by_piece(own_shares[0] * (progress[-1] - own_shares[-1] / 2)),  # a tie counts half
        )

    @property
    def error_count(self) -> int:
        """The number of independent errors: one for each cause, stratum and piece, in that order."""
        return len(self.causes) * self.widths.size

    def loadings_of_one_stratum(self) -> Matrix:
        """Return loadings of the errors by which all strata share their noises, as will do for a row's own risk."""
        stratum_count, count = self.widths.shape
        of_cause = sparse.kron(np.ones((stratum_count, 1)), sparse.eye_array(count))
        return sparse.csr_array(sparse.block_diag([of_cause] * len(self.causes)))

    def noise_of_totals(self, loadings: Matrix) -> Matrix:
        """Return the slopes by the noises of each stratum's log cumulative hazard of the event."""
        event = self.causes[0]
        stratum_count, count = self.widths.shape
        starts = count * np.arange(stratum_count + 1)
        entries = ((event.shares * event.errors).ravel(), np.arange(self.widths.size), starts)
        return sparse.csr_array(entries, (stratum_count, self.error_count)) @ loadings


class _Steps(NamedTuple):
    """One cause's steps up to the time, each as a share of its stratum's total."""

    coefficients: Array
    log_totals: Array
    strata: Array
    times: Array
    shares: Array
    variances: Array
    slopes: Array

    @classmethod
    def of(cls, baseline: Baseline, time: float) -> "_Steps":
        has_passed = baseline.times <= time
        strata, means = baseline.strata[has_passed], baseline.means[has_passed]
        log_hazards = baseline.intercepts[has_passed] - means @ baseline.coefficients
        log_totals = np.full(len(baseline.ends), -np.inf)
        np.maximum.at(log_totals, strata, log_hazards)
        so_far = np.exp(log_hazards - log_totals[strata])
        cumulative = np.column_stack([so_far, (so_far * baseline.errors[has_passed]) ** 2, so_far[:, None] * means])
        is_first = np.diff(strata, prepend=-1) != 0
        steps = np.where(is_first[:, None], cumulative, np.diff(cumulative, axis=0, prepend=0.0))
        shares, variances = np.maximum(steps[:, :2], 0.0).T
        # Under weights a cumulative variance may fall at a step. Each stratum's total must still be its own.
        variances *= _ratio(np.bincount(strata, steps[:, 1]), np.bincount(strata, variances))[strata]
        return cls(
            baseline.coefficients, log_totals, strata, baseline.times[has_passed], shares, variances, steps[:, 2:]
        )

    def merged(self, cells: Array, count: int) -> CausePieces:
        """Return the pieces, given each step's as stratum × `count` + piece."""
        shape = (len(self.log_totals), count)
        summing = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), (np.prod(shape), len(cells)))
        shares = (summing @ self.shares).reshape(shape)
        errors = _ratio(np.sqrt(summing @ self.variances).reshape(shape), shares)
        means = _ratio((summing @ self.slopes).reshape(*shape, len(self.coefficients)), shares[..., None])
        return CausePieces(self.coefficients, self.log_totals, shares, errors, means)


def _distinct_times(steps: list[_Steps]) -> tuple[Array, Array, list[Array]]:
    """Return the strata and the times at which any cause steps, in order, and each cause's positions among those."""
    distinct, codes = np.unique(np.concatenate([step.times for step in steps]), return_inverse=True)
    stride = max(len(distinct), 1)
    keys, places = np.unique(np.concatenate([step.strata for step in steps]) * stride + codes, return_inverse=True)
    return keys // stride, distinct[keys % stride], np.split(places, [len(steps[0].times)])[: len(steps)]


def _piece_of_each(strata: Array, sizes: Array) -> tuple[Array, int]:
    """Return each step's piece within its stratum, and the number of pieces.

    The pieces grow with time, since a row at high risk meets its fate within the first few steps. Those steps are small
    because such rows are still at risk, so a piece is limited both in its size and in its count of steps.
    """
    step_counts = np.bincount(strata, minlength=1)
    count = int(np.clip(step_counts.max(), 1, MOST_PIECES))
    ranks = _running_totals(np.ones(len(strata)), strata) - 1
    share_before = np.maximum(_running_totals(sizes, strata) - sizes, 0.0) / np.bincount(strata, sizes)[strata]
    progress = (share_before + ranks / step_counts[strata]) / 2
    graded = np.minimum(ranks, np.minimum(count * np.sqrt(progress), count - 1))
    return np.where(step_counts[strata] <= count, ranks, graded).astype(int), count


def _running_totals(values: Array, groups: Array) -> Array:
    return np.asarray(pd.Series(values).groupby(groups).cumsum().to_numpy())


def _ratio(numerators: Array, denominators: Array) -> Array:
    """Return the ratios, or 0 where a piece is empty."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))
