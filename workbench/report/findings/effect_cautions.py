"""Where a named effect claims more than the data can bear."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.report.names.effect_numbers import at_mle
from workbench.report.names.numbers import interval, percent
from workbench.results.records.regression_results import NamedEffect, ObservedGroup, RegressionResult, Unexposed
from workbench.results.records.run_results import ModelResult

_NEARLY_NOBODY, _FEW = 5, 10  # at risk. A few are too few only if they are under a tenth of their arm


def effect_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    if regression.case_control and not model.is_partial:
        yield (
            "This is a case-control sample, so its share of events, and the intercept, come from its design. "
            "Odds ratios hold. Risks, their differences and ratios, the number needed to treat and the points score "
            "are withheld, and the checks of fit describe this sample alone."
        )
    if regression.withheld:
        return
    for effect in {effect.column: effect for effect in regression.effects}.values():
        if regression.described_outcome.scale == "probability" and _leaves_the_range_of_a_risk(model, effect):
            yield (
                f"This link lets a mean leave 0 to 100%, and here one by {effect.column}, or its interval, does. "
                "Such a figure is no risk, so do not quote it as one."
            )
        yield from _extrapolation(effect)
        if not regression.case_control:
            yield from (_unexposed(effect, rows) for rows in effect.unexposed)
    yield from _few_at_risk(regression)


def _leaves_the_range_of_a_risk(model: ModelResult, effect: NamedEffect) -> bool:
    figures = (at_mle(model, label) for c in effect.comparisons for label in (c.mean, c.reference_mean))
    return any(not 0 <= (value or 0.0) <= 1 for figure in figures for value in (figure.value, *(figure.ends or ())))


def _extrapolation(effect: NamedEffect) -> Iterator[str]:
    unseen = [c for c in effect.comparisons if c.is_extrapolated]
    where = "lies outside the range of" if effect.is_amount else "is in none of"
    outside = f"a compared value of {effect.column} {where} the rows"
    if any(c.subgroup is None for c in unseen):
        yield f"The effect of {effect.column} is an extrapolation: {outside}."
    elif unseen:
        subgroups = listing(dict.fromkeys(c.subgroup for c in unseen), last="or")
        yield f"Where {effect.by} is {subgroups}, the effect is an extrapolation: {outside}."


def _unexposed(effect: NamedEffect, rows: Unexposed) -> str:
    if rows.seen:
        kind = f"{rows.column} lies outside {interval(rows.seen)}"
    elif rows.kinds:
        kind = f"{rows.column} is {listing(rows.kinds, last='or')}"
    else:
        kind = f"{rows.column} has certain values"
    return (
        f"{effect.column} is never {rows.level} where {kind}, yet the effect is averaged over those rows too "
        f"({percent(rows.share, int(rows.share < 0.01))} of all). For them it is an extrapolation, which rests on the "
        "model alone. To compare like with like, leave them out."
    )


def _has_few_at_risk(group: ObservedGroup) -> bool:
    """An arm in which nobody was censored has a known risk, however few are left."""
    if group.at_risk is None or not group.censored:
        return False
    return group.at_risk < _NEARLY_NOBODY or group.at_risk < min(_FEW, group.n / 10)


def _few_at_risk(regression: RegressionResult) -> Iterator[str]:
    groups = regression.observed.groups.values() if regression.observed else ()
    counts = [f"{g.at_risk} of {g.n:,} where {g.column} is {g.level}" for g in groups if _has_few_at_risk(g)]
    if counts and regression.time is not None:
        yield (
            f"At time {regression.time:g}, few or none are still at risk: {listing(counts, 6)}. A risk by then rests "
            "on the model more than on the data. Choose an earlier --time."
        )
