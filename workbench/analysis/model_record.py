"""Make a fitted model's record for results.json: its estimates, with the checks and effects that follow from them."""

from functools import partial

from workbench.analysis.competing_record import competing_record
from workbench.analysis.complete_cases import complete_cases
from workbench.analysis.fit_checks import checks_over_tables, residuals_over_tables
from workbench.analysis.subgroup_analysis import subgroup_analyses
from workbench.analysis.unweighted_effect import with_unweighted_effect
from workbench.common.progress import Progress
from workbench.diagnostics.array_variables import array_of, arrays_by_group
from workbench.diagnostics.fit.influence import influence_of
from workbench.diagnostics.fit.laplace_check import laplace_check
from workbench.diagnostics.remarks import incidental_of, missing_outcomes, notes_of, repeats_of
from workbench.fitting.derived.derive import read_derivations, with_pending_names
from workbench.fitting.fit import Fit
from workbench.fitting.partitioned.partitioned_fit import PartitionedFit
from workbench.formula.regression import Regression
from workbench.quantities.counts import UnitCounter
from workbench.quantities.group_effects import group_effects
from workbench.quantities.predictors import Predictors
from workbench.quantities.regression_summary import coefficients_result, regression_result
from workbench.quantities.unit_classes import discrete_latents
from workbench.quantities.whole_counts import with_whole_counts
from workbench.results.answer_quantities import MOST_QUANTITIES
from workbench.results.records.base import extended, updated
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult


def model_record(fit: Fit, progress: Progress) -> ModelResult:
    """Return all that the results say of a model by itself. A step that breaks is left out, and noted in its faults."""
    record = _with_checks(_description(fit), fit)
    if not fit.model.kind.is_partitioned:  # a few rows of a sample decide nothing
        with progress.stage(f"{fit.name}: influential rows"):
            record = extended(record, influence=fit.faults.attempt("the influential rows", partial(influence_of, fit)))
    if fit.graph.discrete_ranges:
        classes = fit.faults.attempt("each unit's class", partial(discrete_latents, fit, fit.options.level))
        record = extended(record, discrete=classes)
    if len(fit.model.latents) > len(fit.graph.discrete_ranges):
        with progress.stage(f"{fit.name}: groups"):
            record = _with_groups(record, fit)
    if fit.regression:
        with progress.stage(f"{fit.name}: effects"):
            record = _with_regression(record, fit, fit.regression)
    else:
        record = _with_arrays(record, fit)
    return _with_asked_quantities(record, fit)


def _description(fit: Fit) -> ModelResult:
    model = fit.model
    maximum = fit.mle.maximum
    return extended(
        ModelResult(
            name=fit.name,
            n=model.observations,
            k=maximum.rank if maximum else None,
            family=_family(fit),
            mle=fit.mle.record,
        ),
        posterior=fit.posterior.record if fit.posterior else None,
        by_row=tuple(label for variable in model.derived if variable.is_by_row for label in variable.labels),
        repeats=repeats_of(fit),
        notes=notes_of(fit),
        missing=missing_outcomes(fit),
    )


def _family(fit: Fit) -> str | None:
    outcomes = fit.model.outcomes
    if len(outcomes) == 1:
        return outcomes[0].family
    return fit.regression.family if fit.regression else None


def _with_checks(record: ModelResult, fit: Fit) -> ModelResult:
    attempt = fit.faults.attempt
    maximum = fit.mle.maximum
    checks = attempt("the checks of fit", partial(checks_over_tables, fit))
    residuals = attempt("the quantile residuals", partial(residuals_over_tables, fit))
    incidental = (
        attempt("how many rows each parameter has", partial(incidental_of, fit))
        if maximum and not fit.model.kind.is_partitioned
        else None
    )
    return extended(record, checks=checks, residuals=residuals, incidental=incidental)


def _with_groups(record: ModelResult, fit: Fit) -> ModelResult:
    attempt = fit.faults.attempt
    maximum = fit.mle.maximum
    is_exact = fit.model.kind.corrects_laplace or fit.model.kind.is_gaussian_integral
    if maximum and not is_exact:
        check = attempt(
            "the check of the integral", partial(laplace_check, fit.representative, maximum, fit.options.seed)
        )
        record = extended(record, laplace=check)
    return extended(record, groups=attempt("each group's effect", partial(group_effects, fit, fit.options)))


def _with_regression(record: ModelResult, fit: Fit, regression: Regression) -> ModelResult:
    result = fit.faults.attempt("the terms' tests and effects", partial(_regression_result, fit, regression))
    if result and regression.question.by:
        analyses = fit.faults.attempt("the subgroup analysis", partial(subgroup_analyses, fit, result))
        result = extended(result, subgroup_analyses=analyses or ())
    if result:
        competing = fit.faults.attempt("the competing event's ratios", partial(competing_record, fit))
        result = extended(result, competing=competing)
        result = fit.faults.attempt("the unweighted effect", partial(with_unweighted_effect, result, fit)) or result
        plain = fit.faults.attempt("the complete cases", partial(complete_cases, fit, regression, result.predictors))
        result = extended(result, complete_cases=plain)
    record = updated(record, default_priors=regression.has_default_priors)
    return extended(record, regression=result).with_withheld_effects()


def _regression_result(fit: Fit, regression: Regression) -> RegressionResult:
    if not isinstance(fit, PartitionedFit):
        return regression_result(fit, regression)
    if fit.restricted_fits:
        with fit.restricted_fits.gathering():  # a trial run shows which tests are wanted, so that they share passes
            coefficients_result(fit, regression, UnitCounter(regression), Predictors(fit, regression))
    return with_whole_counts(regression_result(fit, regression), fit)


def _with_arrays(record: ModelResult, fit: Fit) -> ModelResult:
    """Return the record with what is known of its arrays, if its answer may have to choose among them."""
    if sum(len(variable.labels) for variable in (*fit.model.parameters, *fit.model.derived)) <= MOST_QUANTITIES:
        return record
    by_group = fit.faults.attempt("which parameters are shared", partial(arrays_by_group, fit))
    return extended(record, array_of=array_of(fit), by_group=by_group or ())


def _with_asked_quantities(record: ModelResult, fit: Fit) -> ModelResult:
    """Return the record with the names that --derive gave, and null for each that rests on a withheld effect."""
    derivations = read_derivations(fit.options.derive)
    named = with_pending_names(fit.graph, derivations)
    asked = [derivation for derivation in derivations if derivation.is_in(named)]
    record = extended(
        record,
        asked=tuple(derivation.name for derivation in asked),
        truths=tuple(derivation.name for derivation in asked if derivation.is_truth(named)),
    )
    return record.with_nulls_if_absent([derivation.name for derivation in asked if not derivation.is_in(fit.model)])
