"""The likelihood ratio test, and which models may be compared at all."""

import numpy as np
from scipy.special import chdtrc

from workbench.likelihood.model import CompiledModel

ZERO_STATISTIC = 1e-6


def p_value(statistic: float, df: int, boundary: bool) -> float:
    """P(G ≥ statistic) under χ²(df) or, with the null on a boundary, under ½χ²(df − 1) + ½χ²(df)."""
    if statistic < ZERO_STATISTIC:
        return 1.0
    tail = float(chdtrc(df, statistic))
    return (tail + (float(chdtrc(df - 1, statistic)) if df > 1 else 0.0)) / 2 if boundary else tail


def why_incomparable(first: CompiledModel, second: CompiledModel) -> str | None:
    """Likelihoods share a scale only if they are of the same observations, measured in the same way."""
    if first.kind.scale != second.kind.scale:
        return f"One has {first.kind.scale}, and the other {second.kind.scale}."
    if (one := first.likelihood.partial) and (other := second.likelihood.partial):
        is_same = one.ranking.has_same_sets(other.ranking)
        return (
            None if is_same else "They compare rows within different sets, so their likelihoods are not on one scale."
        )
    if any(len(model.likelihood.terms) > len(model.outcomes) for model in (first, second)):
        return "A Potential is part of a likelihood, so the graph does not show which observations it describes."
    for model in (model for model in (first, second) if model.unnormalised_likelihood):
        return f"The log-likelihood of {model.name} lacks a constant, so it is on a scale of its own."

    def same(attribute: str) -> bool:
        a, b = (
            np.concatenate([np.zeros(o.values.size) if (v := getattr(o, attribute)) is None else v for o in m.outcomes])
            for m in (first, second)
        )
        return np.array_equal(a, b)

    # Counts are the same observations whether or not a model takes them to be out of a number of trials.
    have_trials = all(outcome.trials is not None for model in (first, second) for outcome in model.outcomes)
    if not same("values") or not same("entries") or (have_trials and not same("trials")):
        return "They describe different observations, so their likelihoods are not on one scale."
    if sum(outcome.given for outcome in first.outcomes) != sum(outcome.given for outcome in second.outcomes):
        return "They take different numbers of first values as given, so their likelihoods are not on one scale."
    if not same("is_mass"):
        return "One gives a probability where the other gives a density, so their likelihoods are not on one scale."
    if not first.units.has_same_weights(second.units):
        return "Their rows have different weights, so their likelihoods are not on one scale."
    return None
