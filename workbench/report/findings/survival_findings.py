"""The findings and cautions of times to an event, and of two designs that share their methods.

Matched sets have a conditional likelihood, as Cox's model has a partial one. An ordinal outcome assumes proportional
odds, as Cox's model assumes proportional hazards.
"""

from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.effect_numbers import median_time_text
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import counted_unit, group_counts
from workbench.report.names.model_labels import as_subject
from workbench.report.names.numbers import fixed, level_text, p_phrase, span, time_text
from workbench.results.main_models import main_models
from workbench.results.records.check_results import MISFIT_P, Checks
from workbench.results.records.descriptions import competing_events
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult, Survival
from workbench.results.records.run_results import Results

_PROPORTIONAL_HAZARDS_P = 0.05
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
    sample = counted(everyone.n, counted_unit(regression))
    if regression.units and regression.units.groups:
        sample += f", in {group_counts(regression.units)}"
    return f"There {'was' if everyone.events == 1 else 'were'} {counted(everyone.events, 'event')} in {sample}."


def _medians(model: ModelResult, survival: Survival, confidence_level: float) -> Iterator[str]:
    everyone, *groups = survival.groups
    sentence = f"By Kaplan and Meier's curve, the median time to the event is {median_time_text(everyone)}"
    if everyone.median is not None:
        caveat = f", which {ignores}" if (ignores := _ignored_clustering(model)) else ""
        sentence += f" ({level_text(confidence_level)} interval {span(everyone.interval, time_text)}{caveat})"
    if any(group.median is not None or group.is_withheld for group in groups):
        by_group = (f"{median_time_text(group)} where {survival.by} is {group.label}" for group in groups)
        sentence += f"; unadjusted, it is {listing(by_group)}"
    yield f"{sentence}."
    if any(group.is_withheld for group in survival.groups):
        yield "A median is withheld where the curve reaches it by an event with nobody else at risk."
    if survival.has_late_entry:
        yield "Every event counts in that, so if a person can have several it is not the time to the first."


def _ignored_clustering(model: ModelResult) -> str:
    """Return the words for a method that ignores the model's clusters, or nothing if it has none."""
    sandwich = model.mle.sandwich
    if sandwich and sandwich.cluster:
        return f"takes the rows as independent, whatever their {sandwich.cluster}"
    return ""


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


def design_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    """Yield the cautions of withheld or extrapolated risks, of unconditioned matched sets, and of proportionality."""
    competing = regression.described_outcome.competing
    if competing is not None:
        yield f"Every risk, survival curve and median time is withheld. {competing_events(competing)}"
    elif regression.withheld:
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
    if model.checks:
        yield from _proportionality(model, regression, model.checks)


def _offending_columns(checks: Checks, overall_p: float | None, threshold: float) -> dict[str, float]:
    """Return the columns that break proportionality, with their p-values, the worst first.

    There are none unless the overall test rejects, or one column's does after Bonferroni's correction.
    """
    p_by_column = {name: p for name, p in checks.proportional_by_column.items() if p is not None}
    if overall_p is None or not p_by_column:
        return {}
    worst, *others = sorted(p_by_column, key=lambda name: p_by_column[name])
    if min(overall_p, p_by_column[worst] * len(p_by_column)) >= threshold:
        return {}
    return {name: p_by_column[name] for name in (worst, *others) if name == worst or p_by_column[name] < threshold}


def _proportionality(model: ModelResult, regression: RegressionResult, checks: Checks) -> Iterator[str]:
    is_of_hazards = checks.proportional_hazards is not None
    if is_of_hazards:
        offenders = _offending_columns(checks, checks.proportional_hazards, _PROPORTIONAL_HAZARDS_P)
    else:
        offenders = _offending_columns(checks, checks.proportional_odds, MISFIT_P)
    if not offenders:
        return
    columns = listing((f"{name} ({p_phrase(p)})" for name, p in offenders.items()), _MOST_NAMED)
    ignores = _ignored_clustering(model)
    are_not = "may not be" if ignores else "are not"
    caveat = f"by a test that {ignores}, " if ignores else ""
    if is_of_hazards:
        yield (
            f"The hazards {are_not} proportional: {caveat}the hazard ratio of {columns} changes with time, so its "
            f"single estimate is an average over this follow-up. "
            f"{_advice_on_hazards(regression, next(iter(offenders)))}"
        )
    else:
        fault = f"odds {are_not} proportional" if regression.link == "logit" else f"slopes {are_not} parallel"
        yield (
            f"The {fault}: {caveat}the effect of {columns} differs from one threshold to another, so its single "
            "estimate is an average. --family categorical lets it differ."
        )


def _advice_on_hazards(regression: RegressionResult, column: str) -> str:
    advice = (
        f"To estimate it, split the follow-up with Surv(start, stop, event) and give {column} a coefficient in each "
        f"period, as in {column}:factor(period), or try --family loglogistic or lognormal."
    )
    is_factor = any(contrast.level for contrast in regression.predictors[column].contrasts)
    if not is_factor:
        return advice
    with_cox = "" if FAMILIES[regression.family].kind.is_partial else " with --family cox"
    return f"If you only adjust for {column}, write strata({column}){with_cox}. {advice}"
