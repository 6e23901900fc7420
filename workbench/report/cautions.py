"""What not to trust."""

import math
import re
from collections.abc import Iterator

from workbench.report.differences import MATTERS, in_conflict
from workbench.report.numbers import brief, fixed, interval
from workbench.results.records import Checks, Estimate, LaplaceCheck, ModelResult, Results
from workbench.words import counted, listing

_WIDER_FAMILY = {
    "poisson": "a negative binomial (--family negativebinomial)",
    "zero_inflated_poisson": "a zero-inflated negative binomial (--family zero_inflated_negativebinomial)",
    "binomial": "a beta-binomial, or a random effect for each row",
}
_FAMILY_FOR_ZEROS = {"poisson": "zero_inflated_poisson", "negbinomial": "zero_inflated_negativebinomial"}
_EVENTS_PER_PARAMETER = 10


def cautions(results: Results) -> list[str]:
    """Models that earn the same caution share one."""
    models_by_text: dict[str, list[str]] = {}
    for model in results.models:
        for text in _of_model(model):
            models_by_text.setdefault(text, []).append(model.name)
    if len(results.models) == 1:
        return list(models_by_text)
    return [f"{listing(names)}: {text}" for text, names in models_by_text.items()]


def _of_model(model: ModelResult) -> Iterator[str]:
    mle, posterior = model.mle, model.posterior
    if mle.message:
        # The advice that every boundary shares stands under the table of estimates.
        yield re.sub(
            r"An estimate on a boundary has.*?held there\.", "It has no standard error or Wald interval.", mle.message
        )
    if posterior and posterior.message:
        yield f"Do not rely on the posterior. {posterior.message}"
    elif posterior:
        if posterior.loo and posterior.loo.unsound_rows:
            yield (
                f"LOO is unsound and is not ranked: leaving out {counted(posterior.loo.unsound_rows, 'row')} moves the "
                f"posterior too far (Pareto k up to {fixed(posterior.loo.highest_k, 1)})."
            )
        if conflicts := [label for label, summary in posterior.parameters.items() if in_conflict(summary)]:
            yield (
                f"The prior and the data conflict over {listing(conflicts, 4)}. "
                f"Check that the prior says what you believe."
            )
    if model.laplace:
        yield from _approximation(model, model.laplace)
    if model.checks:
        yield from _misfit(model, model.checks)
    lopsided = [(label, e) for label, e in mle.parameters.items() if _wald_misleads(e)]
    if lopsided:
        label, estimate = lopsided[0]
        others = f" The same holds for {listing((name for name, _ in lopsided[1:]), 4)}." if lopsided[1:] else ""
        yield (
            f"The likelihood of {label} is far from quadratic. Quote its profile interval, "
            f"{interval(estimate.profile)}, "
            f"and not Wald's, {interval(estimate.wald)}.{others}"
        )


def _approximation(model: ModelResult, check: LaplaceCheck) -> Iterator[str]:
    if check.message:
        yield f"The likelihood rests on Laplace's approximation, and the estimates are unchecked. {check.message}"
    shifted = [
        f"{label} is {brief(value)} rather than {brief(e.estimate)}"
        for label, value in check.estimates.items()
        if (e := model.mle.parameters[label]).se and abs((value or 0.0) - (e.estimate or 0.0)) >= MATTERS * e.se
    ]
    if shifted:
        yield (
            f"Laplace's approximation is poor here, as it is for small groups. By {check.method}, "
            f"{listing(shifted, 4)}. Quote those, or the posterior."
        )
    if check.loglik is not None and abs(gap := check.loglik - (model.mle.loglik or 0.0)) >= 1:
        yield (
            f"Laplace's log-likelihood is {fixed(abs(gap), 1)} too {'low' if gap > 0 else 'high'}, "
            f"so AIC and G may be out by twice that."
        )


def _misfit(model: ModelResult, checks: Checks) -> Iterator[str]:
    family = model.family or ""
    overdispersed = (checks.dispersion or 0) > 1.3 and checks.dispersion_p is not None and checks.dispersion_p < 0.01
    ratios = [e.se_robust / e.se for e in model.mle.parameters.values() if e.se and e.se_robust]
    if overdispersed and family in _WIDER_FAMILY and model.k:
        sandwich = (
            f" The sandwich SEs are up to {fixed(max(ratios), 1)} times as large."
            if ratios and max(ratios) > 1.1
            else ""
        )
        yield (
            f"The outcomes are overdispersed: they vary {brief(checks.dispersion)} times as much as this model "
            f"allows, so "
            f"its standard errors and p-values are too small.{sandwich} Try {_WIDER_FAMILY[family]}."
        )
    if checks.zeros_p is not None and checks.zeros_p < 0.01 and family in _FAMILY_FOR_ZEROS:
        remedy = (
            "Overdispersion alone may explain them; if not, try"
            if overdispersed
            else "Its standard errors may be too small. Try"
        )
        yield (
            f"There are excess zeros: {fixed(checks.zeros, 0)} where this model expects "
            f"{fixed(checks.zeros_expected, 1)}. "
            f"{remedy} --family {_FAMILY_FOR_ZEROS[family]}."
        )
    if checks.events is not None and model.n and model.k and model.k > 1:
        rarer = min(checks.events, model.n - checks.events)
        if rarer < _EVENTS_PER_PARAMETER * (model.k - 1):
            yield (
                f"There are too few events: {counted(rarer, 'event' if rarer == checks.events else 'non-event')} for "
                f"{counted(model.k - 1, 'parameter')} beyond the intercept, "
                f"where {_EVENTS_PER_PARAMETER} each is the usual "
                "least. Expect effects that are too large, and a fit that flatters itself."
            )


def _wald_misleads(estimate: Estimate) -> bool:
    """An end is out by a quarter of the interval's width; or only one of them covers zero, and not narrowly."""
    if estimate.exact or not estimate.wald or not estimate.profile:
        return False
    wald, profile = ([end for end in ends if end is not None] for ends in (estimate.wald, estimate.profile))
    if len(wald + profile) < 4:
        return False
    gap = max(abs(a - b) for a, b in zip(wald, profile, strict=True) if a != b or not math.isinf(a))
    covers_zero = {low < 0 < high for low, high in (wald, profile)}
    return gap > (0.25 if len(covers_zero) == 1 else 0.04) * (wald[1] - wald[0])
