"""The findings and cautions of times to an event, and of matched sets, whose likelihood is like Cox's."""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.effect_numbers import median_time_text
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import counted_rows, group_counts
from workbench.report.names.model_labels import as_subject
from workbench.report.names.numbers import fixed, level_text, span, time_text
from workbench.report.names.reported_tests import ignored_clustering
from workbench.results.main_models import main_models
from workbench.results.records.descriptions import competing_events
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult, Survival
from workbench.results.records.run_results import Results

_MOST_NAMED = 4


def survival_findings(results: Results) -> Iterator[str]:
    """Yield a paragraph for each main model of a time to an event: its events, its medians and its concordance."""
    for model in main_models(results) or results.models[:1]:
        regression = model.regression
        if regression is None or regression.survival is None:
            continue
        sentences = [_event_count(regression, regression.survival)]
        if regression.described_outcome.competing is None:
            sentences += _medians(model, regression.survival, results.level)
        if model.k and model.checks and model.checks.concordance is not None:
            sentences.append(
                f"{as_subject(results, model)} has a concordance of {fixed(model.checks.concordance)} on these rows, "
                "where 0.5 is chance."
            )
        yield " ".join(sentences)


def _event_count(regression: RegressionResult, survival: Survival) -> str:
    everyone = survival.groups[0]
    sample = counted_rows(regression, everyone.n)
    if regression.units and regression.units.groups:
        sample += f", in {group_counts(regression.units)}"
    return f"There {'was' if everyone.events == 1 else 'were'} {counted(everyone.events, 'event')} in {sample}."


def _medians(model: ModelResult, survival: Survival, confidence_level: float) -> Iterator[str]:
    everyone, *groups = survival.groups
    sentence = f"By Kaplan and Meier's curve, the median time to the event is {median_time_text(everyone)}"
    if everyone.median is not None:
        caveat = f", which {ignores}" if (ignores := ignored_clustering(model)) else ""
        sentence += f" ({level_text(confidence_level)} interval {span(everyone.interval, time_text)}{caveat})"
    if any(group.median is not None or group.is_withheld for group in groups):
        by_group = (f"{median_time_text(group)} where {survival.by} is {group.label}" for group in groups)
        sentence += f"; unadjusted, it is {listing(by_group)}"
    yield f"{sentence}."
    if any(group.is_withheld for group in survival.groups):
        yield "A median is withheld where the curve reaches it by an event with nobody else at risk."
    if survival.has_late_entry:
        yield "Every event counts in that, so if a person can have several it is not the time to the first."


def partial_likelihood_findings(results: Results) -> Iterator[str]:
    """Yield what a partial or a conditional likelihood is, if a model has one."""
    for criterion in dict.fromkeys(model.mle.criterion for model in results.models if model.is_partial):
        models = [model for model in results.models if model.mle.criterion == criterion]
        if len(models) == len(results.models):
            subject = "The likelihood here"
        else:
            subject = f"The likelihood of {listing((quoted(model.name) for model in models), _MOST_NAMED)}"
        if criterion == "partial likelihood":
            question = "who had each event among those at risk, and not when"
        else:
            question = "which rows of each set are its cases"
        text = f"{subject} is a {criterion}: it asks {question}. Its n is the number of events."
        if any(model.posterior for model in models):
            text += f" The posterior is that {criterion} times the priors."
        yield text


def design_cautions(regression: RegressionResult) -> Iterator[str]:
    """Yield the cautions of withheld or extrapolated risks, and of unconditioned matched sets."""
    competing = regression.described_outcome.competing
    if competing is not None:
        yield f"Every risk, survival curve and median time is withheld. {competing_events(competing)}"
    elif regression.withheld and not regression.lacks_time:
        yield f"The average risks are withheld. {regression.withheld}"
    elif regression.time and regression.survival and regression.time > regression.survival.end:
        yield (
            f"Nobody was followed beyond {time_text(regression.survival.end)}, so a risk by "
            f"{time_text(regression.time)} is an extrapolation."
        )
    if sets := regression.tiny_sets:
        yield (
            f"{formula_words(regression).variable(sets.column)} has a coefficient for each of {sets.count:,} small "
            "sets. That makes every other ratio too extreme, however many sets there are: with pairs, the square of "
            f"the right one. Fit {quoted(sets.formula)} instead."
        )
