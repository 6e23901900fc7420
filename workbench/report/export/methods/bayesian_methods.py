"""The methods' sentences on the priors and on how the posterior was drawn."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.export.methods.long_lists import MOST_NAMES, in_clauses
from workbench.report.export.methods.references import ZHOU_REITER
from workbench.report.names.numbers import fixed
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import ModelReportData

_MOST_PRIORS = 12
_SAMPLERS = {
    "independence Metropolis": "independence Metropolis sampling",
    "marginal Metropolis": "Metropolis sampling with the groups' effects integrated out",
}


def bayesian_methods(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    """Yield a model's priors, and how its posterior was drawn and checked."""
    posterior = model.posterior
    if posterior is None or not posterior.draws:
        return
    yield from _priors(model, model_data)
    if model.is_weighted:
        yield (
            "The posterior is a pseudo-posterior: those priors times the weighted likelihood, with weights scaled to "
            "a mean of 1. Its draws were rescaled about their mean to the sandwich covariance."
        )
    elif model.is_partial:
        yield f"The posterior is the {model.mle.criterion} times those priors."
    if model.is_imputed:
        yield (
            "Each completed data set was sampled and checked on its own, and equal shares of their draws were mixed "
            f"({ZHOU_REITER})."
        )
    within = ", summed over the data sets," if model.is_imputed else ""
    drawn = (
        f"The posterior was drawn by {_SAMPLERS.get(posterior.method, posterior.method)} ({posterior.draws:,} draws; "
        f"lowest effective sample size{within} {fixed(posterior.ess, 0)}; highest R-hat {fixed(posterior.rhat, 3)})"
    )
    if posterior.status == "ok":
        yield f"{drawn}, and is summarised by equal-tailed credible intervals."
    else:
        yield f"{drawn}. It failed its checks, and is not reported."
    if posterior.status == "ok" and posterior.one_labelling:
        yield "Since the latent classes can swap, it was restricted to one labelling of them."
    if any(summary.robust for summary in posterior.parameters.values()) and not model.is_weighted:
        yield "Beside a robust interval, the credible interval was rescaled to the robust variance."


def _priors(model: ModelResult, model_data: ModelReportData) -> Iterator[str]:
    if model.regression:
        yield from _priors_of_formula(model, model.regression)
    else:
        yield from _priors_of_study(model_data)
    if any(equation.part == "prior" and equation.right.text == "Normal" for equation in model_data.equations):
        yield "A normal is given by its mean and standard deviation."


def _prior_sentence(opening: str, subjects_by_prior: dict[str, list[str]]) -> Iterator[str]:
    priors = [f"{prior} for {listing(subjects, MOST_NAMES)}" for prior, subjects in subjects_by_prior.items()]
    if priors:
        yield f"{opening} {in_clauses(priors, _MOST_PRIORS)}."


def _priors_of_study(model_data: ModelReportData) -> Iterator[str]:
    subjects_by_prior: dict[str, list[str]] = {}
    for equation in model_data.equations:
        if equation.part == "prior":
            subjects_by_prior.setdefault(str(equation.right), []).append(str(equation.left))
    yield from _prior_sentence("The priors were", subjects_by_prior)


def _priors_of_formula(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    chosen: dict[str, list[str]] = {}  # the parameters, by their prior
    default: dict[str, list[str]] = {}
    for label, parameter in regression.parameters.items():
        if prior := parameter.prior:
            is_the_intercept = parameter.is_intercept and not parameter.part and not parameter.outcome_levels
            subject = "the intercept" if is_the_intercept else short_name(model, label)
            subjects_by_prior = chosen if prior.is_chosen else default
            subjects_by_prior.setdefault(prior.distribution, []).append(subject)
    yield from _prior_sentence("We chose the priors" if default else "The priors were", chosen)
    opening = f"The {'other priors' if chosen else 'priors'} were weakly informative and scaled to the data:"
    yield from _prior_sentence(opening, default)
    if any(parameter.prior and parameter.prior.is_centred for parameter in regression.parameters.values()):
        yield f"{'The default priors' if chosen else 'They'} apply with the predictors centred at their means."
    if not all(parameter.prior for parameter in regression.parameters.values()):
        yield "The priors of the remaining coefficients are not listed here."
    if scale := scale_words(regression.described_outcome.link_scale):
        whose = "the first formula's" if regression.meanings else "the"
        yield f"Those of {whose} coefficients are on the {scale} scale."
