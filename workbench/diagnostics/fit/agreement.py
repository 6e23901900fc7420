"""Observed against expected outcomes, with the range that the model itself predicts."""

from itertools import pairwise
from typing import Any

import numpy as np

from workbench.common.arrays import Array, random_stream
from workbench.common.confidence import critical_z, equal_tails
from workbench.fitting.fit import Fit
from workbench.graph.reading.predictive import Predictive
from workbench.likelihood.model import Outcome
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.options import Options
from workbench.results.records.report_data import Agreement

_REPLICATES, _ENOUGH_FOR_QUANTILES, _FEWEST_REPLICATES = 300, 100, 30
_USUAL_VALUES, _MOST_VALUES = 900_000, 6_000_000  # drawn in all
_MOST_BARS = 30
_GROUPS = 10


def agreements(fit: Fit, options: Options) -> tuple[list[Agreement], list[Agreement]]:
    """By bins of each outcome, and by groups of rows with like fitted values."""
    model, maximum = fit.model, fit.mle.maximum
    draws = fit.posterior.draws if fit.posterior else None
    if not maximum and not draws:
        return [], []
    rng = random_stream(options.seed, "predictive")
    centre = maximum.limit_point if maximum else draws.points.mean(axis=0) if draws else model.start
    count = int(np.clip(_USUAL_VALUES // model.likelihood.length, _FEWEST_REPLICATES, _REPLICATES))
    count *= model.likelihood.length * count <= _MOST_VALUES
    points = draws.points[rng.integers(len(draws.points), size=count)] if draws else np.tile(centre, (count, 1))
    by_bins, by_groups = [], []
    for position, (outcome, (term, weights)) in enumerate(zip(model.outcomes, model.likelihood.parts(), strict=False)):
        if outcome.values.size != term.length or (outcome.limits is not None and outcome.is_mass.any()):
            continue
        frequencies = np.ones(term.length) if weights is None else weights

        predictive = Predictive(fit.graph, fit.graph.model.observed_RVs[position], fit.graph.parts.parameters)

        def replicates(at: Array, predictive: Predictive = predictive) -> list[Array]:
            try:
                return list(predictive(at[:, : model.size], rng).reshape(len(at), -1)) if len(at) else []
            except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
                return []

        # A weighted row stands for many draws, so one draw of it would overstate the range.
        predicted = replicates(points) if weights is None else []
        if outcome.mean and not model.latents and maximum:
            by_groups += _by_groups(outcome, outcome.mean.rows(centre), frequencies, predicted, options.level)
        if outcome.is_binary and (outcome.trials is None or by_groups):
            continue
        levels = fit.regression.response.levels if fit.regression else ()
        edges, labels = (np.arange(1, len(levels)), levels) if levels else _bins(outcome)

        def histogram(values: Array, edges: Array = edges, frequencies: Array = frequencies) -> Array:
            return np.bincount(np.searchsorted(edges, values, "right"), frequencies, len(edges) + 1)

        if (
            outcome.is_count
            and isinstance(term, RowTerm)
            and maximum
            and not model.latents
            and (np.diff(edges) == 1).all()
            and edges[0] == 1
        ):
            below = [
                frequencies @ np.exp(term.with_outcome(np.full(term.length, c)).rows(centre)) for c in range(len(edges))
            ]
            expected = np.append(below, max(frequencies.sum() - sum(below), 0.0))
        else:
            at_centre = (
                replicates(np.tile(centre, (min(count, _USUAL_VALUES // term.length) or 2, 1)))
                if maximum and (draws or not predicted)
                else predicted
            )
            if not at_centre:
                continue
            expected = np.mean([histogram(values) for values in at_centre], axis=0)
        ranges = _ranges([histogram(values) for values in predicted], options.level)
        by_bins.append(
            Agreement(
                outcome=outcome.name,
                labels=labels,
                observed=tuple(histogram(outcome.values)),
                expected=tuple(expected),
                **ranges,
            )
        )
    return by_bins, by_groups


def _bins(outcome: Outcome) -> tuple[Array, tuple[str, ...]]:
    """Inner edges, the first and the last bin being open."""
    low, high = np.quantile(outcome.values, [0.0, 0.995 if len(outcome.values) > 200 else 1.0], method="higher")
    if not outcome.is_count:
        bars = int(np.clip(np.sqrt(len(outcome.values)) + 2, 5, 20))
        edges = np.linspace(low, high, bars + 1)[1:-1] if high > low else np.array([low])
        return edges, (
            f"< {edges[0]:.3g}",
            *(f"{(a + b) / 2:.3g}" for a, b in pairwise(edges)),
            f"≥ {edges[-1]:.3g}",
        )
    first = 0 if 0 <= low <= high / 3 or 0 <= low < high < _MOST_BARS else int(low)
    last = int(high) + (outcome.family not in ("categorical", "bernoulli"))
    edges = np.arange(first, max(last, first + 1) + 1, 1 + (last - first) // _MOST_BARS)
    labels = [str(a) if b == a + 1 else f"{a}–{b - 1}" for a, b in pairwise(edges)]
    labels[0] = labels[0] if first == 0 else f"≤ {edges[1] - 1}"
    return edges[1:], (*labels, f"{edges[-1]}{'' if last == high else '+'}")


def _by_groups(outcome: Outcome, means: Array, weights: Array, predicted: list[Array], level: float) -> list[Agreement]:
    sizes = weights if outcome.trials is None else weights * outcome.trials
    fitted = np.round(means if outcome.trials is None else means / np.maximum(outcome.trials, 1), 10)
    cuts = np.unique(fitted[:: 1 + len(fitted) // 100_000])
    if len(cuts) > _GROUPS:
        cuts = np.unique(np.quantile(fitted, np.arange(_GROUPS) / _GROUPS, method="lower"))
    if (len(cuts) == 1 and not outcome.is_binary) or not np.isfinite(cuts).all():
        return []
    group = np.searchsorted(cuts[1:], fitted, "right")
    totals = np.bincount(group, sizes, len(cuts))

    def average(values: Array) -> Array:
        return np.asarray(np.bincount(group, weights * values, len(cuts)) / totals)

    ranges = _ranges([average(values) for values in predicted], level)
    labels = tuple(f"{total:,.0f}" for total in totals)
    return [
        Agreement(
            outcome=outcome.name,
            labels=labels,
            observed=tuple(average(outcome.values)),
            expected=tuple(average(means)),
            **ranges,
        )
    ]


def _ranges(replicates: list[Array], level: float) -> dict[str, Any]:
    if not replicates:
        return {}
    if len(replicates) >= _ENOUGH_FOR_QUANTILES:
        return dict(zip(("low", "high"), np.quantile(replicates, equal_tails(level), axis=0), strict=True))
    # The outermost of a few are noisy, and a normal's ends are too narrow for a rare count. The wider serves.
    low, high = np.quantile(replicates, equal_tails(level), axis=0, method="weibull")
    centre, reach = np.mean(replicates, axis=0), critical_z(level) * np.std(replicates, axis=0, ddof=1)
    least = np.where(low >= 0, 0.0, -np.inf)
    return {"low": np.clip(centre - reach, least, low), "high": np.maximum(centre + reach, high)}
