"""What a reader should not trust: the order of a run's cautions, and those that any kind of model may earn.

Cautions of one subject, such as groups, robust standard errors or misfit, have modules of their own.
"""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.competing_findings import competing_cautions
from workbench.report.findings.complete_case_findings import complete_case_cautions
from workbench.report.findings.disagreement import has_prior_data_conflict
from workbench.report.findings.effect_cautions import effect_cautions
from workbench.report.findings.group_cautions import few_groups_cautions, laplace_cautions
from workbench.report.findings.imputation_findings import imputation_cautions
from workbench.report.findings.meta_findings import meta_cautions
from workbench.report.findings.misfit import misfit_cautions
from workbench.report.findings.place_cautions import place_cautions
from workbench.report.findings.proportionality import proportionality_cautions
from workbench.report.findings.robust_errors import robust_cautions
from workbench.report.findings.survival_findings import design_cautions
from workbench.report.findings.weight_findings import weight_cautions
from workbench.report.names.formula_words import formula_words
from workbench.report.names.method_names import estimate_noun, interval_name
from workbench.report.names.model_labels import prefixed
from workbench.report.names.numbers import brief, fixed, interval, p_phrase, percent
from workbench.report.names.quantity_names import prose_name
from workbench.results.records.check_results import Incidental, Influence
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import Missing, ModelResult
from workbench.results.records.posterior_results import Posterior
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MANY_MISSING = 0.1  # as a share of the rows
_USUAL_IMPUTATIONS = 40
_MOST_ROWS_NAMED = 12
_MOST_NAMED = 4  # of parameters or predictors
# How far an end of Wald's interval may lie from the profile's, as a share of its width. Much less is allowed where
# only one of the two holds zero, since the conclusion then depends on which is quoted.
_WALD_TOLERANCE = 0.25
_WALD_TOLERANCE_AT_ZERO = 0.04


def cautions(results: Results) -> list[str]:
    """Return the cautions about the data, and then those about the models. Models that earn the same one share it."""
    models_by_caution: dict[str, list[str]] = {}
    for model in results.models:
        for text in _model_cautions(model, results):
            models_by_caution.setdefault(text, []).append(model.name)
    return [
        *_totals_left_out(results),
        *_missing_rows(results),
        *imputation_cautions(results),
        *_survey_weights(results),
        *(prefixed(results, listing(names), text) for text, names in models_by_caution.items()),
    ]


def _totals_left_out(results: Results) -> Iterator[str]:
    count = results.data.totals_left_out if results.data else 0
    if count == 1:
        yield "1 row of the file is left out as a total, since its numbers add up those of other rows."
    elif count:
        yield f"{count:,} rows of the file are left out as totals, since their numbers add up those of other rows."


def _most_missing(results: Results) -> Missing | None:
    """Return what the table lost to missing values or, with no table, the most that any model lost."""
    if results.data and results.data.missing:
        return results.data.missing
    by_model = [model.missing for model in results.models if model.missing]
    return max(by_model, key=lambda missing: missing.lost, default=None)


def _missing_rows(results: Results) -> Iterator[str]:
    missing = _most_missing(results)
    # The small allowance lets exactly a tenth count, whatever the rounding.
    if missing and missing.lost and missing.lost >= _MANY_MISSING * missing.total - 1e-9:
        yield (
            f"{missing.lost:,} of the {counted(missing.total, missing.unit)} ({percent(missing.lost / missing.total)}) "
            f"{'is' if missing.lost == 1 else 'are'} left out for a missing value. If those differ from the rest, "
            f"the results are biased.{_how_to_keep(results, missing)}"
        )


def _how_to_keep(results: Results, missing: Missing) -> str:
    """Return the sentence, after a space, on the rows that imputation would keep, if there are any."""
    if not missing.imputable:
        return ""
    rows = "them" if missing.imputable == missing.lost else f"{missing.imputable:,} of them"
    refits = [f"--{name}" for name in ("validate", "simulate") if (results.options or {}).get(name)]
    instead = f" in place of {listing(refits)}" if refits else ""
    return f" To keep {rows} by multiple imputation, add --impute {_USUAL_IMPUTATIONS}{instead}."


def _survey_weights(results: Results) -> Iterator[str]:
    regression = next((model.regression for model in results.models if model.regression), None)
    if regression and regression.has_survey_like_weights and regression.units:
        units = regression.units
        yield (
            f"{regression.weights} is taken to count identical observations, so the {units.rows:,} rows stand for "
            f"{units.observations:,}. It looks like a survey weight. If it is one, every interval here is far too "
            "narrow and every p-value far too small, and none should be quoted: give it with --sampling-weights."
        )


def _model_cautions(model: ModelResult, results: Results) -> Iterator[str]:
    posterior, regression = model.posterior, model.regression
    if model.mle.message:
        yield model.mle.message
    yield from place_cautions(model, results.level)
    yield from model.faults
    # Small matched sets are incidental parameters too, and have a more specific caution.
    if model.incidental and not (regression and regression.tiny_sets):
        yield _incidental_parameters(model, model.incidental)
    if posterior and posterior.saturated:
        yield _tree_depth(posterior)
    if model.influence:
        yield _influential_rows(model, model.influence)
    if posterior:
        yield from _posterior_cautions(model, posterior)
    yield from meta_cautions(model, results)
    yield from laplace_cautions(model)
    yield from few_groups_cautions(model, results.level)
    yield from complete_case_cautions(model, results.level)
    yield from weight_cautions(model)
    yield from robust_cautions(model)
    if regression:
        yield from _overruled_by_simulation(regression, results.level, results.is_imputed)
        yield from effect_cautions(model, regression)
        yield from design_cautions(regression)
        yield from proportionality_cautions(model, regression)
        yield from competing_cautions(model)
    yield from misfit_cautions(model, results)
    yield from _far_from_quadratic(model)


def _incidental_parameters(model: ModelResult, incidental: Incidental) -> str:
    shared = listing((prose_name(model, label) for label in incidental.shared), _MOST_NAMED)
    example = prose_name(model, incidental.examples[0])
    return (
        f"{incidental.count:,} parameters, such as {example}, each rest on only a few rows or effects. That biases "
        f"the MLE of {shared}, however many more there are, and a spread comes out too small. The posterior integrates "
        "over them. For the MLE to do so, give them a common distribution, which makes them latent variables."
    )


def _tree_depth(posterior: Posterior) -> str:
    return (
        f"{posterior.saturated:,} of NUTS's {posterior.draws:,} trajectories were cut short at the greatest tree "
        "depth. That biases nothing, but the chains then move slowly, so check the ESS. Rescaling the predictors "
        "or tightening the priors often helps."
    )


def _influential_rows(model: ModelResult, influence: Influence) -> str:
    rows = list(influence.rows[:_MOST_ROWS_NAMED])
    if influence.count > len(rows):
        rows.append(f"{influence.count - len(rows):,} more")
    lie, them = ("lies", "it") if influence.count == 1 else ("lie", "them")
    most_changed, *others = influence.without
    with_rows = model.mle.parameters[most_changed]
    without_rows = influence.without[most_changed]
    sentences = [
        f"The result rests on {listing(rows, len(rows))}, which {lie} far from the rest.",
        f"Without {them}, {prose_name(model, most_changed)} changes from {brief(with_rows.estimate)} "
        f"(SE {brief(with_rows.se)}) to {brief(without_rows.estimate)} (SE {brief(without_rows.se)}).",
    ]
    if others:
        names = listing((prose_name(model, label) for label in others), _MOST_NAMED)
        sentences.append(f"So {'does' if len(others) == 1 else 'do'} {names}.")
    sentences.append("Look there for a data-entry error, or for a code such as 999 that means a missing value.")
    return " ".join(sentences)


def _posterior_cautions(model: ModelResult, posterior: Posterior) -> Iterator[str]:
    if posterior.message:
        yield f"Do not rely on the posterior. {posterior.message}"
        return
    if posterior.one_labelling:
        yield (
            "The priors treat the classes alike too, so the whole posterior is several mirror images of itself. The "
            "draws are kept to the MLE's labelling, which changes nothing that does not depend on the labels."
        )
    if posterior.loo and posterior.loo.unsound_rows:
        yield (
            f"LOO is unreliable and is not ranked: leaving out {counted(posterior.loo.unsound_rows, 'row')} moves the "
            f"posterior too far (Pareto k up to {fixed(posterior.loo.highest_k, 1)})."
        )
    if conflicts := [label for label, summary in posterior.parameters.items() if has_prior_data_conflict(summary)]:
        yield _prior_data_conflict(model, conflicts)


def _prior_data_conflict(model: ModelResult, labels: list[str]) -> str:
    names = listing((prose_name(model, label) for label in labels), _MOST_NAMED)
    if model.regression and model.regression.chosen_priors == ():
        return (
            f"The default prior pulls {names} a long way from what the data say. It is no belief of yours: quote the "
            f"{estimate_noun(model)}, or set a wider one with --prior."
        )
    return f"The prior and the data conflict over {names}. Check that the priors say what you believe."


def _overruled_by_simulation(regression: RegressionResult, confidence_level: float, is_imputed: bool) -> Iterator[str]:
    overruled = []
    for name, predictor in regression.predictors.items():
        test = predictor.association
        if test.p is not None and test.p_simulated is not None and test.p < 1 - confidence_level <= test.p_simulated:
            overruled.append(
                f"{formula_words(regression).variable(name)} ({p_phrase(test.p)}; simulated, "
                f"{p_phrase(test.p_simulated)})"
            )
    if overruled:
        test_name, basis = ("pooled LR", "approximation") if is_imputed else ("χ²", "χ²")
        yield (
            f"The {test_name} test would call {listing(overruled, _MOST_NAMED)} statistically significant, but with so "
            f"few events it rejects too often. The intervals rest on that same {basis}, "
            "so they may be too narrow."
        )


def _far_from_quadratic(model: ModelResult) -> Iterator[str]:
    labels = [label for label, estimate in model.mle.parameters.items() if _wald_misleads(estimate)]
    if not labels:
        return
    first, *others = labels
    estimate = model.mle.parameters[first]
    profile, wald = interval_name("profile", model.is_imputed), "Rubin's" if model.is_imputed else "Wald's"
    text = (
        f"The likelihood of {prose_name(model, first)} is far from quadratic. Quote its {profile} interval, "
        f"{interval(estimate.profile)}, and not {wald}, {interval(estimate.wald)}."
    )
    if others:
        text += f" The same holds for {listing((prose_name(model, label) for label in others), _MOST_NAMED)}."
    yield text


def _wald_misleads(estimate: Estimate) -> bool:
    """Return whether Wald's interval is far from the profile's, and no third interval is reported in their place."""
    if estimate.reported and estimate.reported.kind not in ("profile", "wald"):
        return False
    if estimate.reported and estimate.reported.reason == "imputed":  # Rubin's is then the wider
        return False
    wald_low, wald_high = estimate.wald or (None, None)
    profile_low, profile_high = estimate.profile or (None, None)
    if wald_low is None or wald_high is None or profile_low is None or profile_high is None:
        return False
    gap = max(_distance(wald_low, profile_low), _distance(wald_high, profile_high))
    agree_on_zero = (wald_low < 0 < wald_high) == (profile_low < 0 < profile_high)
    tolerance = _WALD_TOLERANCE if agree_on_zero else _WALD_TOLERANCE_AT_ZERO
    return gap > tolerance * (wald_high - wald_low)


def _distance(end: float, other: float) -> float:
    return 0.0 if math.isinf(end) and end == other else abs(end - other)
