"""The methods' sentences on what a formula leaves unsaid: its event, its time scale, its strata and its knots."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.times import surv_arguments
from workbench.report.export.methods.long_lists import MOST_NAMES
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import precise
from workbench.report.names.quantity_names import event_words
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results


def design_methods(model: ModelResult) -> Iterator[str]:
    """Yield what a formula's event is, how its time is measured, and what its strata do."""
    regression = model.regression
    if regression is None:
        return
    if regression.described_outcome.event:
        yield f"The event was {event_words(regression)}."
    yield from _time_scale(regression)
    yield from _strata(regression)


def _time_scale(regression: RegressionResult) -> Iterator[str]:
    words = formula_words(regression)
    if not words.formula.is_timed or regression.follow_up_totals is None:
        return
    *entry, end = map(words.of, surv_arguments(words.formula.outcome).times)
    yield f"The time scale was that of “{end}”."
    if entry and regression.follow_up_totals.has_late_entry:
        yield f"Entry was delayed (left truncation): each row was at risk only after its “{entry[0]}”."
        if regression.time is not None and not regression.withheld:
            has_steps = FAMILIES[regression.family].kind.needs_baseline_hazard
            start = "the earliest entry" if has_steps else "0 on that scale, whether or not anyone had entered by then"
            yield f"Modelled risks count from {start}."


def _strata(regression: RegressionResult) -> Iterator[str]:
    words = formula_words(regression)
    if not words.formula.strata:
        return
    strata = listing(map(words.of, words.formula.strata))
    family = FAMILIES[regression.family]
    if family.kind.strata_are_matched_sets:
        yield f"The matched sets were those of {strata}."
    elif family.kind.needs_baseline_hazard:
        yield f"The model was stratified by {strata}, with a baseline hazard for each stratum."
    elif family.further:
        yield f"The model was stratified by {strata}, with a {listing(family.further)} for each stratum."


def knot_methods(results: Results) -> Iterator[str]:
    """Yield where the knots of every model's splines were."""
    for regression in (model.regression for model in results.models if model.regression):
        words = formula_words(regression)
        for predictor in regression.predictors.values():
            for label, knots in predictor.knots.items():
                call = words.node(label)
                first, *inner, last = map(precise, knots)
                if call.is_call("rcs"):
                    places = f"knots at {listing([first, *inner, last], MOST_NAMES)}"
                elif inner:
                    at = f"{'a knot' if len(inner) == 1 else 'knots'} at {listing(inner, MOST_NAMES)}"
                    places = f"{at}, and boundary knots at {first} and {last}"
                else:
                    places = f"only boundary knots, at {first} and {last}"
                yield f"The {words.in_full((call,)).removeprefix('a ')} had {places}."
