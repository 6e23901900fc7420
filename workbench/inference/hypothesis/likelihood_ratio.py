"""The likelihood ratio test, and which models' likelihoods may be compared at all.

The statistic G = 2 (ℓ₁ − ℓ₀) is approximately χ² under the smaller model (Wilks, 1938). If that model puts one
parameter on the boundary of its range, as a variance of zero does, G is an equal mixture of two χ² distributions
(Self and Liang, 1987).
"""

from collections.abc import Callable
from operator import attrgetter

import numpy as np
from scipy.special import chdtrc

from workbench.common.arrays import Array
from workbench.likelihood.model import CompiledModel, Outcome

ZERO_STATISTIC = 1e-6  # a difference of deviances that is only convergence error


def p_value(statistic: float, df: int, boundary: bool) -> float:
    """Return P(G ≥ statistic) under χ²(df) or, with the null on a boundary, under ½χ²(df − 1) + ½χ²(df)."""
    if statistic < ZERO_STATISTIC:
        return 1.0
    tail = float(chdtrc(df, statistic))
    if not boundary:
        return tail
    tail_with_one_fewer = float(chdtrc(df - 1, statistic)) if df > 1 else 0.0
    return (tail + tail_with_one_fewer) / 2


def why_incomparable(first: CompiledModel, second: CompiledModel) -> str | None:
    """Return a sentence that says why two models' likelihoods are not on one scale, or None if they are.

    They are only if they describe the same observations, measured in the same way.
    """
    if first.kind.scale != second.kind.scale:
        return f"One has {first.kind.scale}, and the other {second.kind.scale}."
    first_partial, second_partial = first.likelihood.partial, second.likelihood.partial
    if first_partial and second_partial:
        if first_partial.ranking.has_same_sets(second_partial.ranking):
            return None
        return "They compare rows within different sets, so their likelihoods are not on one scale."
    if any(len(model.likelihood.terms) > len(model.outcomes) for model in (first, second)):
        return "A Potential is part of a likelihood, so the graph does not show which observations it describes."
    for model in (first, second):
        if model.unnormalised_likelihood:
            return f"The log-likelihood of {model.name} lacks a constant, so it is on a scale of its own."
    return _why_outcomes_differ(first, second)


def _why_outcomes_differ(first: CompiledModel, second: CompiledModel) -> str | None:
    def agree_in(part: Callable[[Outcome], Array | None]) -> bool:
        return np.array_equal(_joined(first, part), _joined(second, part))

    is_same_data = all(agree_in(attrgetter(part)) for part in ("values", "entries", "widths"))
    # Counts are the same observations whether or not a model takes them to be out of a number of trials.
    if is_same_data and all(outcome.trials is not None for outcome in (*first.outcomes, *second.outcomes)):
        is_same_data = agree_in(lambda outcome: outcome.trials)
    if not is_same_data:
        return "They describe different observations, so their likelihoods are not on one scale."
    if sum(outcome.given for outcome in first.outcomes) != sum(outcome.given for outcome in second.outcomes):
        return "They take different numbers of first values as given, so their likelihoods are not on one scale."
    if not agree_in(lambda outcome: outcome.is_mass):
        return "One gives a probability where the other gives a density, so their likelihoods are not on one scale."
    if not first.units.has_same_weights(second.units):
        return "Their rows have different weights, so their likelihoods are not on one scale."
    return None


def _joined(model: CompiledModel, part: Callable[[Outcome], Array | None]) -> Array:
    """Return that part of each outcome, end to end, with zeros for an outcome that lacks it."""
    pieces = []
    for outcome in model.outcomes:
        piece = part(outcome)
        pieces.append(np.zeros(outcome.values.size) if piece is None else piece)
    return np.concatenate(pieces)
