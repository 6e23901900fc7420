"""Where the outcomes are not as the model says, and what to try."""

from collections.abc import Iterator

from workbench.common.words import counted, quoted
from workbench.report.names.numbers import brief, fixed, p_phrase
from workbench.results.records.run_results import MISFIT_P, Checks, ModelResult, Results

# By family: the wider one as the results name it, as --family does if it can, and in words.
_FOR_DISPERSION = {
    "poisson": ("negbinomial", "negativebinomial", "a negative binomial"),
    "zero_inflated_poisson": (
        "zero_inflated_negbinomial",
        "zero_inflated_negativebinomial",
        "a zero-inflated negative binomial",
    ),
    "binomial": ("betabinomial", "betabinomial", "a beta-binomial"),
    "hurdlepoisson": ("hurdlenegativebinomial", "hurdle_negativebinomial", "a hurdle negative binomial"),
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
_FOR_ZEROS = {
    "poisson": ("zero_inflated_poisson", "zero_inflated_poisson", "a zero-inflated Poisson"),
    "negbinomial": _FOR_DISPERSION["zero_inflated_poisson"],
}
_EVENTS_PER_PARAMETER = 10


def misfit(model: ModelResult, results: Results) -> Iterator[str]:
    checks = model.checks or Checks()
    if _is_a_working_model(model):
        if not model.mle.sandwich:
            yield (
                "The outcome is yes or no, which is not how this family varies, so the model's own standard errors "
                "do not hold. Add --robust."
            )
        return
    yield from _of_checks(model, checks, results)
    is_explained = (checks.overdispersed and model.family in _FOR_DISPERSION) or (
        _has_excess_zeros(checks) and model.family in _FOR_ZEROS
    )
    is_explained |= bool(model.regression and model.regression.described_outcome.is_deaths_over_time)
    if (residuals := model.residuals) and residuals.departure and not is_explained:
        yield (
            "By their quantile residuals, the outcomes do not follow this model's "
            f"distribution ({p_phrase(residuals.p)}): they "
            f"{_DEPARTURES[residuals.departure]}. That matters most for what it "
            "predicts of single rows. Look for a missing "
            "term, or try another family."
        )


def _is_a_working_model(model: ModelResult) -> bool:
    """A modified Poisson or a linear model of risks, which claims only its mean and not its distribution."""
    regression = model.regression
    if regression is None or regression.described_outcome.scale != "probability":
        return False
    return regression.family in ("poisson", "gaussian")


def _of_checks(model: ModelResult, checks: Checks, results: Results) -> Iterator[str]:
    family = model.family or ""
    if checks.overdispersed and family in _FOR_DISPERSION and model.k:
        ratios = [e.se_robust / e.se for e in model.mle.parameters.values() if e.se and e.se_robust]
        largest = max(ratios, default=1.0)
        sandwich = f" The sandwich SEs are up to {fixed(largest, 1)} times as large." * (
            largest > 1.1 and not model.mle.sandwich
        )
        yield (
            f"The outcomes are overdispersed: they vary {brief(checks.dispersion)} times as much as this model allows, "
            f"so its {'own ' * bool(model.mle.sandwich)}standard errors and p-values are too small.{sandwich} "
            f"{_remedy(model, results, *_FOR_DISPERSION[family])}"
        )
    if _has_excess_zeros(checks) and family in _FOR_ZEROS:
        yield (
            f"There are excess zeros: {fixed(checks.zeros, 0)} where this model expects "
            f"{fixed(checks.zeros_expected, 1)}. {_about_zeros(model, checks, results)}"
        )
    if model.regression and (survival := model.regression.survival):
        coefficients = (own for own in model.regression.parameters.values() if own.role == "coefficient")
        slopes = sum(not own.is_intercept and not own.part for own in coefficients)
        if (events := survival.groups[0].events) < _EVENTS_PER_PARAMETER * slopes:
            yield _too_few(counted(events, "event"), counted(slopes, "coefficient"))
    if checks.events is not None and model.n and model.k and model.k > 1:
        rarer = min(checks.events, model.n - checks.events)
        if rarer < _EVENTS_PER_PARAMETER * (model.k - 1):
            kind = "event" if rarer == checks.events else "non-event"
            yield _too_few(counted(rarer, kind), f"{counted(model.k - 1, 'parameter')} beyond the intercept")


def _too_few(events: str, parameters: str) -> str:
    return (
        f"There are too few events: {events} for {parameters}, where {_EVENTS_PER_PARAMETER} each is the usual least. "
        "Expect effects that are too large, and a fit that flatters itself."
    )


def _has_excess_zeros(checks: Checks) -> bool:
    return checks.zeros_p is not None and checks.zeros_p < MISFIT_P


def _wider_models(model: ModelResult, results: Results) -> list[ModelResult]:
    """Those of another family that contain it, the smallest first."""
    wider = (results.model(test.alternative) for test in results.lr_tests if test.null == model.name)
    return sorted((other for other in wider if other.family != model.family), key=lambda other: other.k or 0)


def _about_zeros(model: ModelResult, checks: Checks, results: Results) -> str:
    for other in _wider_models(model, results):
        if other.checks and other.checks.zeros_p is not None and not _has_excess_zeros(other.checks):
            return f"{quoted(other.name)} accounts for them: it expects {fixed(other.checks.zeros_expected, 1)}."
    meaning = (
        "Overdispersion alone may explain them." if checks.overdispersed else "Its standard errors may be too small."
    )
    return f"{meaning} {_remedy(model, results, *_FOR_ZEROS[model.family or ''])}"


def _remedy(model: ModelResult, results: Results, family: str, option: str, words: str) -> str:
    """A family that the run has tried already is not advised, but judged."""
    tried = next((other for other in _wider_models(model, results) if other.family == family), None)
    if tried is None:
        return f"Try {words}{f' (--family {option})' if model.regression else ''}."
    if (tried.mle.aic or 0.0) < (model.mle.aic or 0.0):
        return f"{quoted(tried.name)} allows for that, and has the lower AIC."
    return f"{quoted(tried.name)} allows for that and does no better, so look for odd rows or a missing term."
