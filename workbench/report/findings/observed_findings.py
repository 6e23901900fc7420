"""The sentences on what is observed of a time to an event, which stand beside its curves and its table."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.findings.estimate_phrases import Phrase, with_confidence
from workbench.report.names.effect_numbers import median_time_text
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.measures import counted_rows, group_counts, units_in_words
from workbench.report.names.model_labels import as_subject
from workbench.report.names.numbers import fixed, level_text, span, time_text
from workbench.report.names.observed_words import (
    PersonTime,
    arms_of,
    clustering_words,
    duration_text,
    estimate_of,
    estimator_name,
    has_competing_event,
    is_cause_specific,
    leading_log_rank,
    log_rank_name,
    may_count_repeats,
    result_of,
    tests_of,
)
from workbench.report.names.quantity_names import event_words
from workbench.results.main_models import describing_models
from workbench.results.records.observed_results import ObservedFigure
from workbench.results.records.regression_results import RegressionResult, Survival, SurvivalGroup
from workbench.results.records.run_results import Results

_MOST_QUOTED_ARMS = 4  # the table has the others' risks


def observed_findings(results: Results) -> Iterator[str]:
    """Yield, for each time to an event, a paragraph on all the rows, and one on the levels of each named effect."""
    for model in describing_models(results):
        regression = model.regression
        if regression is None or regression.survival is None:
            continue
        everyone = regression.survival.groups[0]
        arms = arms_of(regression)
        sentences = [_events(regression, everyone), *_follow_up(regression, everyone)]
        if not is_cause_specific(regression):
            sentences += _median(regression, regression.survival, results.level)
        if not arms:
            sentences += _risks(regression, {"": everyone.risk}, results.level)
        sentences += without_imputed_rows(regression, [], "Those figures")
        if model.k and model.checks and model.checks.concordance is not None:
            measure = "weighted concordance" if model.is_weighted else "concordance"
            sentences.append(
                f"{as_subject(results, model)} has a {measure} of {fixed(model.checks.concordance)} on these rows, "
                "where 0.5 is chance."
            )
        yield " ".join(sentences)
        for column, groups in arms.items():
            name = formula_words(regression).variable(column)
            risks = {f"for {name} {group.level}": group.risk for group in groups}
            sentences = [*_risks(regression, risks, results.level), *_tests(regression, column)]
            if sentences:
                yield " ".join([*sentences, *without_imputed_rows(regression, [column], "Those figures")])


def _events(regression: RegressionResult, everyone: SurvivalGroup) -> str:
    events = counted(everyone.events, "event")
    if everyone.competing_events is not None:
        events += f" and {counted(everyone.competing_events, 'competing event')}"
    sample = counted_rows(regression, everyone.n)
    if regression.units and regression.units.groups:
        sample += f", in {group_counts(units_in_words(regression, regression.units))}"
    if everyone.person_time and formula_words(regression).time_unit:
        person_time = PersonTime.of(regression)
        sample += f", over {person_time.amount(everyone.person_time)} {person_time.name}"
    return f"There {'was' if everyone.events == 1 else 'were'} {events} in {sample}."


def _follow_up(regression: RegressionResult, everyone: SurvivalGroup) -> Iterator[str]:
    length = everyone.follow_up
    if length is None or math.isinf(length.median):
        return
    has_quartiles = math.inf not in length.quartiles
    spread = f" (interquartile range {span(length.quartiles, time_text)})" if has_quartiles else ""
    yield f"The median follow-up was {duration_text(regression, length.median)}{spread}."


def _median(regression: RegressionResult, survival: Survival, confidence_level: float) -> Iterator[str]:
    everyone = survival.groups[0]
    if everyone.median is None:
        median = median_time_text(everyone)
    else:
        grouping = clustering_words(regression)
        caveat = f", which takes the rows as independent, whatever their {grouping}" if grouping else ""
        ends = f"{level_text(confidence_level)} CI {span(everyone.interval, time_text)}{caveat}"
        median = duration_text(regression, everyone.median)
        if everyone.interval != (None, None):
            median += f" ({ends})"
    yield f"The {estimator_name(regression)} median time to the event was {median}."
    if any(group.is_withheld for group in survival.groups):
        yield "A median is withheld where the curve reaches it by an event with nobody else at risk."
    if may_count_repeats(regression):
        yield "Every event counts in that, so if a person can have several it is not the time to the first."


def _risks(
    regression: RegressionResult, risks: dict[str, ObservedFigure | None], confidence_level: float
) -> Iterator[str]:
    """Yield the sentence of some observed risks, each of which is followed by the words that are its key."""
    estimates = {after: estimate_of(risk) for after, risk in risks.items()}
    phrases = [
        Phrase.of(estimate, after=after, factor=100, unit="%")
        for after, estimate in estimates.items()
        if estimate.value is not None
    ]
    if regression.time is None or not phrases or len(risks) > _MOST_QUOTED_ARMS:
        return
    measure = "cumulative incidence" if has_competing_event(regression) else "risk"
    since = ", from the earliest entry," if regression.survival and regression.survival.has_late_entry else ""
    yield (
        f"The observed ({estimator_name(regression)}) {measure} of {event_words(regression)} by "
        f"{formula_words(regression).time(regression.time)}{since} was {with_confidence(phrases, confidence_level)}."
    )


def _tests(regression: RegressionResult, column: str) -> Iterator[str]:
    tests = tests_of(regression, column)
    clauses = []
    if test := leading_log_rank(tests):
        name = log_rank_name(regression, test)
        clauses.append(f"the {name}{',' if ',' in name else ''} gave {result_of(test)}")
    if tests.gray:
        name = "Gray's unweighted test" if regression.propensity else "Gray's test"
        clauses.append(f"{name} of the cumulative incidence gave {result_of(tests.gray)}")
    if clauses:
        yield f"Between the levels of {formula_words(regression).variable(column)}, {listing(clauses)}."
