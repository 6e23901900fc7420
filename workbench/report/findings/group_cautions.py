"""Cautions for a model with random effects: that its groups are few, or too small for Laplace's approximation."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.disagreement import NOTABLE_SHIFT
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import brief, fixed, p_phrase
from workbench.report.names.quantity_names import prose_name
from workbench.results.main_models import meta_analysis_of
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult

_NOTABLE_REML_GAP = 0.1  # between a spread's REML estimate and its MLE, as a share of the former
_NOTABLE_LOGLIK_ERROR = 1  # it moves AIC by as much as a parameter does


def laplace_cautions(model: ModelResult) -> Iterator[str]:
    """Yield where a more exact integral does not confirm Laplace's approximation, or could not be had."""
    check = model.laplace
    if check is None:
        return
    if check.message:
        yield f"The likelihood rests on Laplace's approximation, and the estimates are unchecked. {check.message}"
    shifted = []
    for label, exact in check.estimates.items():
        laplace = model.mle.parameters[label]
        if laplace.se and abs((exact or 0.0) - (laplace.estimate or 0.0)) >= NOTABLE_SHIFT * laplace.se:
            shifted.append(f"{prose_name(model, label)} is {brief(exact)} rather than {brief(laplace.estimate)}")
    if shifted:
        yield (
            f"Laplace's approximation is poor here, as it is for small groups. By {check.method}, "
            f"{listing(shifted, 4)}. Quote those, or the posterior."
        )
    if check.loglik is None:
        return
    shortfall = check.loglik - (model.mle.loglik or 0.0)
    if abs(shortfall) >= _NOTABLE_LOGLIK_ERROR:
        yield (
            f"Laplace's log-likelihood is {fixed(abs(shortfall), 1)} too {'low' if shortfall > 0 else 'high'}, "
            "so AIC and G may be out by twice that."
        )


def few_groups_cautions(model: ModelResult, confidence_level: float) -> Iterator[str]:
    """Yield where the small number of groups changes an estimate or a conclusion."""
    logo = model.posterior.logo if model.posterior else None
    if logo and logo.unsound_groups:
        yield (
            f"LOO by group is withheld: leaving out {counted(logo.unsound_groups, 'group')} moves the posterior too "
            f"far (Pareto k up to {fixed(logo.highest_k, 1)})."
        )
    if model.mle.sandwich:  # then neither REML nor the small-sample tests are what is reported
        return
    if not meta_analysis_of(model):  # which sets the estimates of its spread side by side
        yield from _understated_spreads(model)
    if model.regression:
        yield from _overruled_lr_tests(model.regression, confidence_level)


def _understated_spreads(model: ModelResult) -> Iterator[str]:
    spreads = []
    for label, reml in (model.mle.reml or {}).items():
        # Only a variance parameter lacks a standard error.
        if reml.se is not None or reml.estimate is None or _is_correlation(model, label):
            continue
        mle = model.mle.parameters[label].estimate
        if mle is not None and abs(reml.estimate - mle) > _NOTABLE_REML_GAP * abs(reml.estimate):
            spreads.append(f"{prose_name(model, label)} at {brief(reml.estimate)} where the MLE is {brief(mle)}")
    if spreads:
        yield (
            f"REML, on which the coefficients' intervals rest, puts {listing(spreads, 3)}. Quote REML's: maximum "
            "likelihood understates a spread that few groups show."
        )


def _is_correlation(model: ModelResult, label: str) -> bool:
    parameter = model.regression.parameters.get(label) if model.regression else None
    return parameter is not None and parameter.role == "correlation"


def _overruled_lr_tests(regression: RegressionResult, confidence_level: float) -> Iterator[str]:
    for name, predictor in regression.predictors.items():
        plain, reported = predictor.p, predictor.reported_p
        if not predictor.df_denominator or plain is None or reported is None:
            continue
        if plain < 1 - confidence_level <= reported:
            yield (
                f"The plain LR test would call {formula_words(regression).variable(name)} statistically significant "
                f"({p_phrase(plain)}), but it takes the groups' spread as known. Allowing for that, on "
                f"{fixed(predictor.df_denominator, 1)} degrees of freedom, {p_phrase(reported)}."
            )
