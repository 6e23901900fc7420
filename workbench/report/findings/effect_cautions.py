"""Cautions where a named effect claims more than the data can show, as when it extrapolates."""

from collections.abc import Iterator

from workbench.common.words import backticked, listing
from workbench.formula.families.times import surv_arguments
from workbench.report.names.effect_numbers import at_mle
from workbench.report.names.formula_words import FormulaWords, formula_words
from workbench.report.names.numbers import interval, percent
from workbench.results.records.effect_results import NamedEffect, ObservedGroup, Unexposed
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult

_VERY_FEW_AT_RISK = 5  # always too few
_FEW_AT_RISK = 10  # too few only if they are also under a tenth of their arm


def effect_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    """Yield the cautions of a case-control design, and those of each named effect."""
    if regression.case_control and not model.is_partial:
        yield (
            "This is a case-control sample, so its share of events, and the intercept, come from its design. "
            "Odds ratios hold. Risks, their differences and ratios, and the points score "
            "are withheld, and the checks of fit describe this sample alone."
        )
    if regression.withheld:
        return
    yield from _few_at_the_start(regression)
    words = formula_words(regression)
    # An outcome with several levels has an effect for each, and one set of cautions serves them all.
    effect_by_column = {effect.column: effect for effect in regression.effects}
    for effect in effect_by_column.values():
        if regression.described_outcome.scale == "probability" and _has_impossible_risk(model, effect):
            yield (
                f"This link lets a mean leave 0 to 100%, and here one by {words.variable(effect.column)}, or its "
                "interval, does. Such a value is not a risk, so do not quote it as one."
            )
        yield from _shape_alone(regression, effect)
        yield from _extrapolation(words, effect)
        if not regression.case_control:
            yield from (_positivity_violation(words, effect, rows) for rows in effect.unexposed)
    yield from _few_at_risk(regression)


def _has_impossible_risk(model: ModelResult, effect: NamedEffect) -> bool:
    """Return whether a standardised risk, or an end of its interval, lies outside 0 to 1."""
    for comparison in effect.comparisons:
        for label in (comparison.mean, comparison.reference_mean):
            risk = at_mle(model, label)
            if any(value is not None and not 0 <= value <= 1 for value in (risk.value, *(risk.ends or ()))):
                return True
    return False


def _shape_alone(regression: RegressionResult, effect: NamedEffect) -> Iterator[str]:
    """Yield the caution for a parametric time whose strata(), unlike Cox's, do not each have a whole baseline."""
    predictor = regression.predictors.get(effect.column)
    if predictor and predictor.is_stratum and predictor.is_only_further:
        column = backticked(effect.column)
        yield (
            f"Here strata({column}) gives each level its own {listing(predictor.acts_on)} and no more, so the risks "
            f"may hide most of its effect. Write {column} + strata({column}), or use --family cox."
        )


def _later_start(words: FormulaWords) -> str:
    start, stop = surv_arguments(words.formula.outcome).times
    return f'To count from a later time T, write pmax({start}, T) for the start, with --subset "{stop} > T".'


def _extrapolation(words: FormulaWords, effect: NamedEffect) -> Iterator[str]:
    extrapolated = [comparison for comparison in effect.comparisons if comparison.is_extrapolated]
    outside = "lies outside the range of" if effect.is_amount else "is in none of"
    reason = f"a compared value of {words.variable(effect.column)} {outside} the rows"
    if any(comparison.by is None for comparison in extrapolated):
        yield f"The effect of {words.variable(effect.column)} is an extrapolation: {reason}."
        return
    for by in (subgrouping.column for subgrouping in effect.subgroupings):
        if levels := dict.fromkeys(comparison.subgroup for comparison in extrapolated if comparison.by == by):
            yield (
                f"Where {words.variable(by)} is {listing(levels, last='or')}, the effect is an extrapolation: {reason}."
            )


def _positivity_violation(words: FormulaWords, effect: NamedEffect, rows: Unexposed) -> str:
    """Return the caution for rows of a kind that never had one of the compared values."""
    if rows.seen:
        condition = f"{words.variable(rows.column)} lies outside {interval(rows.seen)}"
    elif rows.kinds:
        condition = f"{words.variable(rows.column)} is {listing(rows.kinds, last='or')}"
    else:
        condition = f"{words.variable(rows.column)} has certain values"
    share = percent(rows.share, 1 if rows.share < 0.01 else 0)
    return (
        f"{words.variable(effect.column)} is never {rows.level} where {condition}, yet the effect is averaged over "
        f"those rows too ({share} of all). For them it is an extrapolation, which rests on the model alone. To "
        "compare like with like, leave them out."
    )


def _few_at_the_start(regression: RegressionResult) -> Iterator[str]:
    """Yield the caution for risks that count from the earliest entry, when an event came before many had entered."""
    if regression.survival is None or regression.time is None:
        return
    fewest = min((group.fewest_at_risk or _FEW_AT_RISK) for group in regression.survival.groups)
    if fewest < _FEW_AT_RISK:
        words = formula_words(regression)
        yield (
            f"The risks by {words.time(regression.time)} count from before all had entered, and one event came with "
            f"only {fewest} at risk in its group. Such events can decide a risk. {_later_start(words)}"
        )


def _has_few_at_risk(arm: ObservedGroup) -> bool:
    # An arm in which nobody was censored has a known risk, however few are left.
    if arm.at_risk is None or not arm.censored:
        return False
    return arm.at_risk < _VERY_FEW_AT_RISK or arm.at_risk < min(_FEW_AT_RISK, arm.n / 10)


def _few_at_risk(regression: RegressionResult) -> Iterator[str]:
    if regression.observed is None or regression.time is None:
        return
    words = formula_words(regression)
    arms = filter(_has_few_at_risk, regression.observed.groups.values())
    if counts := [f"{arm.at_risk} of {arm.n:,} where {words.variable(arm.column)} is {arm.level}" for arm in arms]:
        yield (
            f"At {words.time(regression.time)}, few or none are still at risk: {listing(counts, 6)}. A risk by then "
            "rests on the model more than on the data. Choose an earlier --time."
        )
