"""Cautions where the outcomes are not distributed as the model says, each with what to try instead."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.common.words import counted, quoted
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.measures import timed_events
from workbench.report.names.numbers import brief, fixed, p_phrase
from workbench.results.records.check_results import MISFIT_P, Checks
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results


class _WiderFamily(NamedTuple):
    """A family that allows for a misfit."""

    saved_name: str  # as `ModelResult.family` has it
    option: str  # as --family has it
    words: str


_ZERO_INFLATED_NEGATIVE_BINOMIAL = _WiderFamily(
    "zero_inflated_negbinomial", "zero_inflated_negativebinomial", "a zero-inflated negative binomial"
)
# By the saved name of the distribution that does not fit. That is read from the graph, and not from the catalogue of
# families, so that a model that was written by hand gets the same advice.
_FOR_OVERDISPERSION = {
    "poisson": _WiderFamily("negbinomial", "negativebinomial", "a negative binomial"),
    "zero_inflated_poisson": _ZERO_INFLATED_NEGATIVE_BINOMIAL,
    "binomial": _WiderFamily("betabinomial", "betabinomial", "a beta-binomial"),
    "hurdlepoisson": _WiderFamily("hurdlenegativebinomial", "hurdle_negativebinomial", "a hurdle negative binomial"),
}
_FOR_EXCESS_ZEROS = {
    "poisson": _WiderFamily("zero_inflated_poisson", "zero_inflated_poisson", "a zero-inflated Poisson"),
    "negbinomial": _ZERO_INFLATED_NEGATIVE_BINOMIAL,
}
_DEPARTURES = {
    "low": "mostly lie lower than it expects",
    "high": "mostly lie higher than it expects",
    "wide": "fall in its tails too often",
    "narrow": "gather nearer its centre than it expects, perhaps with a few far out",
    "left": "are skewed further to the left than it allows",
    "right": "are skewed further to the right than it allows",
    "heavy": "have heavier tails than it allows",
    "light": "have shorter tails than it expects, or more than one peak",
}
EVENTS_PER_PARAMETER = 10  # the usual rule of thumb
_NOTABLE_SE_RATIO = 1.1  # of a robust standard error to the model's


def misfit_cautions(model: ModelResult, results: Results) -> Iterator[str]:
    """Yield a model's cautions of overdispersion, excess zeros, too few events and ill-fitting residuals."""
    if is_working_model(model):
        if not model.mle.sandwich:
            yield (
                "The outcome is yes or no, which is not how this family varies, so the model's own standard errors "
                "are not valid. Add --robust."
            )
        return
    checks = model.checks or Checks()
    for_dispersion = _FOR_OVERDISPERSION.get(model.family or "") if checks.overdispersed else None
    for_zeros = _FOR_EXCESS_ZEROS.get(model.family or "") if has_excess_zeros(checks) else None
    if for_dispersion and model.k:
        yield f"{_overdispersion(model, checks)} {_remedy(model, results, for_dispersion)}"
    if for_zeros:
        yield (
            f"There are excess zeros: {fixed(checks.zeros, 0)} where this model expects "
            f"{fixed(checks.zeros_expected, 1)}. {_advice_on_zeros(model, checks, results, for_zeros)}"
        )
    yield from _too_few_events(model, checks)
    # The residuals would only repeat those cautions. Deaths over time at risk never claimed to be Poisson counts.
    is_deaths_over_time = bool(model.regression and model.regression.described_outcome.is_deaths_over_time)
    if not (for_dispersion or for_zeros or is_deaths_over_time):
        yield from _residual_departure(model)


def is_working_model(model: ModelResult) -> bool:
    """Return whether it is a modified Poisson or a linear model of risks, which claims only its mean."""
    regression = model.regression
    if regression is None or regression.described_outcome.scale != "probability":
        return False
    return FAMILIES[regression.family].is_working_model_of_risks


def has_excess_zeros(checks: Checks) -> bool:
    """Return whether there are significantly more zeros than the model expects."""
    return checks.zeros_p is not None and checks.zeros_p < MISFIT_P


def _overdispersion(model: ModelResult, checks: Checks) -> str:
    errors = "own standard errors" if model.mle.sandwich else "standard errors"
    text = (
        f"The outcomes are overdispersed: they vary {brief(checks.dispersion)} times as much as this model allows, "
        f"so its {errors} and p-values are too small."
    )
    estimates = model.mle.parameters.values()
    ratios = [estimate.se_robust / estimate.se for estimate in estimates if estimate.se and estimate.se_robust]
    largest = max(ratios, default=1.0)
    if largest > _NOTABLE_SE_RATIO and not model.mle.sandwich:
        text += f" The robust SEs are up to {fixed(largest, 1)} times as large."
    return text


def _wider_models(model: ModelResult, results: Results) -> list[ModelResult]:
    """Return the run's models of another family in which this one is nested, the smallest first."""
    wider = (results.model(test.alternative) for test in results.lr_tests if test.null == model.name)
    return sorted((other for other in wider if other.family != model.family), key=lambda other: other.k or 0)


def _advice_on_zeros(model: ModelResult, checks: Checks, results: Results, family: _WiderFamily) -> str:
    for other in _wider_models(model, results):
        if other.checks and other.checks.zeros_p is not None and not has_excess_zeros(other.checks):
            return f"{quoted(other.name)} accounts for them: it expects {fixed(other.checks.zeros_expected, 1)}."
    if checks.overdispersed:
        return f"Overdispersion alone may explain them. {_remedy(model, results, family)}"
    return f"Its standard errors may be too small. {_remedy(model, results, family)}"


def _remedy(model: ModelResult, results: Results, family: _WiderFamily) -> str:
    """Return the advice to try a wider family or, if the run has tried it already, how that did."""
    tried = next((other for other in _wider_models(model, results) if other.family == family.saved_name), None)
    if tried is None:
        return f"Try {family.words} (--family {family.option})." if model.regression else f"Try {family.words}."
    if (tried.mle.ranking_aic or 0.0) < (model.mle.ranking_aic or 0.0):
        return f"{quoted(tried.name)} allows for that, and has the lower AIC."
    return f"{quoted(tried.name)} allows for that and does no better, so look for odd rows or a missing term."


def slope_count(regression: RegressionResult) -> int:
    """Return the number of the main formula's coefficients, but for its intercept."""
    return sum(
        parameter.role == "coefficient" and not parameter.is_intercept and not parameter.part
        for parameter in regression.parameters.values()
    )


def _too_few_events(model: ModelResult, checks: Checks) -> Iterator[str]:
    def caution(events: str, parameters: str) -> str:
        return (
            f"There are too few events: {events} for {parameters}, where {EVENTS_PER_PARAMETER} each is the usual "
            "minimum. Expect effects that are too large, and optimistic measures of fit."
        )

    regression = model.regression
    if regression and (events := timed_events(regression)) is not None:
        slopes = slope_count(regression)
        if events < EVENTS_PER_PARAMETER * slopes:
            yield caution(counted(events, "event"), counted(slopes, "coefficient"))
    if checks.events is not None and model.n and model.k and model.k > 1:
        rarer = min(checks.events, model.n - checks.events)
        if rarer < EVENTS_PER_PARAMETER * (model.k - 1):
            outcome = "event" if rarer == checks.events else "non-event"
            yield caution(counted(rarer, outcome), f"{counted(model.k - 1, 'parameter')} beyond the intercept")


def _residual_departure(model: ModelResult) -> Iterator[str]:
    residuals = model.residuals
    if residuals and residuals.departure:
        yield (
            "By their quantile residuals, the outcomes do not follow this model's distribution "
            f"({p_phrase(residuals.p)}): they {_DEPARTURES[residuals.departure]}. That matters most for what it "
            "predicts of single rows. Look for a missing term, or try another family."
        )
