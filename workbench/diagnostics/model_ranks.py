"""How the models of one comparable group rank: by AIC, BIC and LOO, and by Bayes factors.

A model's weight by an information criterion is exp(−Δ/2), and by LOO exp(elpd), each scaled to add up to 1 over the
group. See Burnham and Anderson (2002) for the first, and Vehtari, Gelman and Gabry (2017) for the standard error of a
difference in elpd.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from workbench.fitting.fit import Fit
from workbench.results.records.base import none_if_nan, updated
from workbench.results.records.model_results import Rank
from workbench.results.records.run_results import BayesFactor


class _Place(NamedTuple):
    """A model's place by one criterion."""

    delta: float | None  # from the best
    weight: float | None
    delta_se: float | None = None


def ranks(group: list[Fit]) -> dict[str, Rank]:
    """Return each model's differences from the best, and its weights, by each criterion that it has."""
    by_aic = _by_criterion({fit.name: fit.mle.record.ranking_aic for fit in group})
    by_bic = _by_criterion({fit.name: fit.mle.record.bic for fit in group})
    by_loo = _by_loo(group)
    records = {}
    for fit in group:
        rank = Rank()
        if aic := by_aic.get(fit.name):
            rank = updated(rank, delta_aic=aic.delta, aic_weight=aic.weight)
        if bic := by_bic.get(fit.name):
            rank = updated(rank, delta_bic=bic.delta, bic_weight=bic.weight)
        if loo := by_loo.get(fit.name):
            rank = updated(rank, delta_loo=loo.delta, delta_loo_se=loo.delta_se, loo_weight=loo.weight)
        records[fit.name] = rank
    return records


def _by_criterion(criteria: dict[str, float | None]) -> dict[str, _Place]:
    values = {name: value for name, value in criteria.items() if value is not None}
    if not values:
        return {}
    best = min(values.values())
    weights = softmax(-np.array(list(values.values())) / 2)
    return {
        name: _Place(none_if_nan(value - best), none_if_nan(weight))
        for (name, value), weight in zip(values.items(), weights, strict=True)
    }


def _by_loo(group: list[Fit]) -> dict[str, _Place]:
    """Return the places of the models whose LOO is reliable."""
    reliable = {}
    for fit in group:
        posterior = fit.posterior
        if posterior and posterior.record.status == "ok" and posterior.loo and not posterior.loo.unsound:
            reliable[fit.name] = posterior.loo
    if len(reliable) < min(len(group), 2):  # the only one of several would seem to be the best
        return {}
    best = max(reliable.values(), key=lambda loo: loo.elpd)
    weights = softmax([loo.elpd for loo in reliable.values()])
    units = group[0].model.units
    places = {}
    for (name, loo), weight in zip(reliable.items(), weights, strict=True):
        sampling_error = units.standard_error_of_total(loo.pointwise - best.pointwise)
        subsampling_error = 0.0 if loo is best else np.hypot(loo.subsampling_error, best.subsampling_error)
        se = np.hypot(sampling_error, subsampling_error)
        places[name] = _Place(none_if_nan(loo.elpd - best.elpd), none_if_nan(weight), none_if_nan(se))
    return places


def bayes_factors(group: list[Fit]) -> list[BayesFactor]:
    """Return the Bayes factor of each pair of models that both have a marginal likelihood."""
    posteriors = [(fit.name, fit.posterior.record) for fit in group if fit.posterior]
    factors = []
    for (null, first), (alternative, second) in combinations(posteriors, 2):
        if first.log_evidence is None or second.log_evidence is None or not first.evidence or not second.evidence:
            continue
        factors.append(
            BayesFactor(
                null=null,
                alternative=alternative,
                log_value=second.log_evidence - first.log_evidence,
                error=np.hypot(_or_nan(first.evidence.error), _or_nan(second.evidence.error)),
                priors_narrower=_or_nan(second.evidence.priors_narrower) - _or_nan(first.evidence.priors_narrower),
                priors_wider=_or_nan(second.evidence.priors_wider) - _or_nan(first.evidence.priors_wider),
            )
        )
    return factors


def _or_nan(value: float | None) -> float:
    return np.nan if value is None else value
