"""What refitting showed: the bootstrap's correction for optimism, and the simulation of tests and intervals."""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.model_labels import as_subject, prefixed
from workbench.report.names.numbers import brief, fixed, level_text, p_phrase, percent
from workbench.report.names.quantity_names import prose_name
from workbench.report.names.reported_tests import analytic_kind
from workbench.results.main_models import main_model
from workbench.results.records.check_results import Validation
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import LrTest, Results

# Between these, a calibration slope is as good as 1.
_LOW_SLOPE = 0.9
_HIGH_SLOPE = 1.1
# Large-sample theory gets a caution only if it is out by so many Monte Carlo errors, and by enough to matter.
_MONTE_CARLO_ERRORS = 3
_NOTABLE_P_ERROR = 0.01
_NOTABLE_RELATIVE_P_ERROR = 0.15
_NOTABLE_COVERAGE_ERROR = 0.015


def validation_finding(results: Results) -> str:
    """Return how well the main model should predict new rows, or nothing if it was not validated."""
    model = main_model(results)
    if model is None or model.validation is None:
        return ""
    validation = model.validation
    subject = as_subject(results, model)
    if validation.auc is not None:
        text = f"{subject} has an AUC of {_before_and_after(validation, 'auc', validation.auc)}."
        slope = validation.calibration_slope
        if slope is not None:
            text += f" The corrected calibration slope is {fixed(slope)}: {_slope_meaning(slope)}."
        return text
    if validation.concordance is not None:
        return f"{subject} has a concordance of {_before_and_after(validation, 'concordance', validation.concordance)}."
    if validation.log_score is not None:
        return (
            f"{subject} has a log score of {brief(validation.apparent['log_score'])} a {model.unit} as fitted; "
            f"expect about {brief(validation.log_score)} on new {model.unit}s."
        )
    return ""


def _before_and_after(validation: Validation, score: str, corrected: float) -> str:
    return (
        f"{fixed(validation.apparent[score])} on the rows that it was fitted to, but expect about {fixed(corrected)} "
        f"on new ones like them ({counted(validation.resamples, 'bootstrap refit')})"
    )


def _slope_meaning(slope: float) -> str:
    if slope < _LOW_SLOPE:
        return "its high risks are too high and its low risks too low"
    if slope > _HIGH_SLOPE:
        return "its risks are not spread out enough"
    return "its risks are about as spread out as they should be"


def simulation_cautions(results: Results) -> Iterator[str]:
    """Yield where simulation shows that a χ² p-value, or an interval's coverage, is not what theory says."""
    for test in results.lr_tests:
        yield from _inaccurate_p_value(test)
    for model in results.models:
        if shortfalls := list(_undercoverage(model, results.level)):
            text = f"In simulation, {listing(shortfalls, 4)}, not {level_text(results.level)}."
            yield prefixed(results, model.name, text)


def _inaccurate_p_value(test: LrTest) -> Iterator[str]:
    simulated = test.p_simulated
    if simulated is None or test.p is None or analytic_kind(test) != "lr":
        return
    error = test.p_simulated_error or 0.0
    tolerance = max(_MONTE_CARLO_ERRORS * error, _NOTABLE_P_ERROR, _NOTABLE_RELATIVE_P_ERROR * simulated)
    if abs(simulated - test.p) > tolerance:
        yield (
            f"For {quoted(test.alternative)} against {quoted(test.null)}, the χ² gives {p_phrase(test.p)} but "
            f"simulation gives {p_phrase(simulated)} ± {fixed(error, 3)}. Quote the simulated value."
        )


def _undercoverage(model: ModelResult, confidence_level: float) -> Iterator[str]:
    """Yield a clause for each of the model's intervals that covers the truth too seldom."""
    if model.simulation is None:
        return
    for label, coverage in model.simulation.coverage.items():
        estimate = model.mle.parameters[label]
        for kind, ends, share, error in (
            ("Wald", estimate.wald, coverage.wald, coverage.wald_error),
            ("profile", estimate.profile, coverage.profile, coverage.profile_error),
        ):
            tolerance = max(_MONTE_CARLO_ERRORS * (error or 0), _NOTABLE_COVERAGE_ERROR)
            if ends and share is not None and share < confidence_level - tolerance:
                yield f"the {kind} interval of {prose_name(model, label)} covers {percent(share, 1)}"


def refit_notes(results: Results) -> list[str]:
    """Return the notes that account for every refit, those that failed included."""
    notes = [prefixed(results, model.name, note) for model in results.models for note in _model_refit_notes(model)]
    for test in results.lr_tests:
        if test.failed_simulations:
            failures = counted(test.failed_simulations, "simulated data set")
            notes.append(
                f"{test.null} in {test.alternative}: {failures} could not be fitted, and count as at least as extreme."
            )
    return notes


def _model_refit_notes(model: ModelResult) -> Iterator[str]:
    validation, simulation = model.validation, model.simulation
    if validation and validation.resamples:
        yield _bootstrap_note(model, validation)
    if simulation and simulation.failed:
        data_sets = counted(simulation.data_sets, "simulated data set")
        yield f"{simulation.failed:,} of {data_sets} could not be fitted, and count as misses."
    for refits in (validation, simulation):
        if refits and refits.message:
            yield refits.message


def _bootstrap_note(model: ModelResult, validation: Validation) -> str:
    resamples = counted(validation.resamples, "resample")
    if validation.groups:
        sandwich = model.mle.sandwich
        resamples += " of whole clusters" if sandwich and sandwich.cluster else " of whole groups"
    note = f"Of {resamples}, {validation.separated:,} separated and {validation.failed:,} failed."
    if validation.separated or validation.failed:
        note += " A separated one counts for AUC and Brier score only, and a failed one for nothing."
    return note
