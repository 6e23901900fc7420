"""Times to an event, ordered levels and matched sets: their sentences and their tables."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, listing, quoted
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import group_counts
from workbench.report.names.numbers import ABSENT, fixed, level_text, p_phrase, p_value, span
from workbench.report.tables.model_tables import TextTable, table
from workbench.results.main_models import main_models
from workbench.results.records.descriptions import competing_events
from workbench.results.records.regression_results import RegressionResult, Survival, SurvivalGroup
from workbench.results.records.run_results import MISFIT_P, Checks, ModelResult, Results

_DRIFT_P = 0.05
_ONE_AT_RISK = "A median is withheld where the curve reaches it by an event with nobody else at risk."


def _time(value: float | None) -> str:
    return "not reached" if value is None or math.isinf(value) else f"{value:,.0f}" if value >= 1e4 else f"{value:,.4g}"


def survival_findings(results: Results) -> Iterator[str]:
    for model in main_models(results) or results.models[:1]:
        if not model.regression or not (survival := model.regression.survival):
            continue
        whole, units = survival.groups[0], model.regression.units
        groups = f", in {group_counts(units)}" if units and units.groups else ""
        sentences = [
            f"There {'was' if whole.events == 1 else 'were'} "
            f"{counted(whole.events, 'event')} in {counted(whole.n, _unit(model.regression))}{groups}."
        ]
        if model.regression.described_outcome.competing is None:
            sentences += _medians(model, survival, level_text(results.level))
        if model.k and model.checks and model.checks.concordance is not None:
            subject = quoted(model.name) if len(results.models) > 1 else "The model"
            sentences.append(
                f"{subject} has a concordance of {fixed(model.checks.concordance)} on these rows, where 0.5 is chance."
            )
        yield " ".join(sentences)
    for kind in dict.fromkeys(model.mle.criterion for model in results.models if model.is_partial):
        own = [model for model in results.models if model.mle.criterion == kind]
        subject = (
            "The likelihood here"
            if len(own) == len(results.models)
            else f"The likelihood of {listing((quoted(m.name) for m in own), 4)}"
        )
        what = (
            "who had each event among those at risk, and not when"
            if kind == "partial likelihood"
            else "which rows of each set are its cases"
        )
        posterior = f" The posterior is that {kind} times the priors." * any(model.posterior for model in own)
        yield f"{subject} is a {kind}: it asks {what}. Its n is the number of events.{posterior}"


def _unit(regression: RegressionResult | None) -> str:
    return "observation" if regression and regression.weights else "row"


def _median(group: SurvivalGroup) -> str:
    return "withheld" if group.is_withheld else _time(group.median)


def _medians(model: ModelResult, survival: Survival, level: str) -> Iterator[str]:
    whole, *groups = survival.groups
    sentence = f"By Kaplan and Meier's curve, the median time to the event is {_median(whole)}"
    if whole.median is not None:
        caveat = f", which {_by_rows(model)}" if _by_rows(model) else ""
        sentence += f" ({level} interval {span(whole.interval, _time)}{caveat})"
    if any(group.median is not None or group.is_withheld for group in groups):
        sentence += f"; unadjusted, it is {listing(f'{_median(g)} where {survival.by} is {g.label}' for g in groups)}"
    yield f"{sentence}."
    if any(group.is_withheld for group in survival.groups):
        yield _ONE_AT_RISK
    if survival.has_late_entry:
        yield "Every event counts in that, so if a person can have several it is not the time to the first."


def design_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    if (column := regression.described_outcome.competing) is not None:
        yield f"Every risk, survival curve and median time is withheld. {competing_events(column)}"
    elif regression.withheld:
        yield f"The average risks are withheld. {regression.withheld}"
    elif regression.time and regression.survival and regression.time > regression.survival.end:
        yield (
            f"Nobody was followed beyond {_time(regression.survival.end)}, so a risk by "
            f"{_time(regression.time)} is an extrapolation."
        )
    if tiny := regression.tiny_sets:
        yield (
            f"{formula_words(regression).variable(tiny.column)} has a coefficient for each of {tiny.count:,} small "
            "sets. That makes every other ratio too "
            "extreme, however many sets there are: with pairs, the square of the "
            f"right one. Fit {quoted(tiny.formula)} instead."
        )
    if model.checks:
        yield from _proportionality(model.checks, regression, _by_rows(model))


def _by_rows(model: ModelResult) -> str:
    """What a figure that has no sandwich overlooks."""
    lead = model.mle.sandwich
    return f"takes the rows as independent, whatever their {lead.cluster}" if lead and lead.cluster else ""


def _proportionality(checks: Checks, regression: RegressionResult, overlooked: str) -> Iterator[str]:
    is_hazard = checks.proportional_hazards is not None
    overall, least = (checks.proportional_hazards, _DRIFT_P) if is_hazard else (checks.proportional_odds, MISFIT_P)
    each = dict(
        sorted(
            ((name, p) for name, p in checks.proportional_by_column.items() if p is not None), key=lambda item: item[1]
        )
    )
    if overall is None or not each or min(overall, min(each.values()) * len(each)) >= least:
        return
    worst = next(iter(each))
    named = listing((f"{name} ({p_phrase(p)})" for name, p in each.items() if p < least or name == worst), 4)
    are_not, seems = ("may not be", "by a test that " + overlooked + ", ") if overlooked else ("are not", "")
    if not is_hazard:
        fault = f"odds {are_not} proportional" if regression.link == "logit" else f"slopes {are_not} parallel"
        yield (
            f"The {fault}: {seems}the effect of {named} differs from one threshold to another, so its one figure is an "
            "average. --family categorical lets it differ."
        )
        return
    has_levels = any(contrast.level for contrast in regression.predictors[worst].contrasts)
    to_cox = "" if regression.family == "cox" else " with --family cox"
    strata = f"If you only adjust for {worst}, write strata({worst}){to_cox}. " * has_levels
    yield (
        f"The hazards {are_not} proportional: {seems}the hazard ratio of {named} changes "
        "with time, so its one figure is an average "
        f"over this follow-up. {strata}To estimate it, split the follow-up with "
        f"Surv(start, stop, event) and give {worst} a "
        f"coefficient in each period, as in {worst}:factor(period), or try --family loglogistic or lognormal."
    )


def median_table(results: Results) -> TextTable:
    def row(group: SurvivalGroup, by: str | None) -> list[str]:
        label = f"{by} {group.label}" if by else group.label
        ends = ABSENT if group.is_withheld or group.interval[0] == math.inf else span(group.interval, _time)
        return [label, f"{group.n:,}", f"{group.events:,}", _median(group), ends]

    rows, leaders = (
        [],
        [m for m in main_models(results) or results.models[:1] if m.regression and m.regression.survival],
    )
    for model in leaders:
        assert model.regression and model.regression.survival
        if model.regression.described_outcome.competing is not None:
            continue
        survival = model.regression.survival
        rows += [[model.name]] * (len(leaders) > 1)
        rows += [row(group, survival.by if i else None) for i, group in enumerate(survival.groups)]
    units = f"{_unit(results.models[0].regression).capitalize()}s"
    return table(["Group", units, "Events", "Median time", f"{level_text(results.level)} interval"], rows)


def proportionality_table(results: Results) -> TextTable:
    rows = []
    for model in results.models:
        if (checks := model.checks) and (each := checks.proportional_by_column):
            overall = checks.proportional_odds if checks.proportional_hazards is None else checks.proportional_hazards
            rows += [[model.name]] * (len(results.models) > 1)
            rows += [[name, p_value(p)] for name, p in each.items()] + [["All together", p_value(overall)]] * (
                len(each) > 1
            )
    return table(["Column", "p"], rows)
