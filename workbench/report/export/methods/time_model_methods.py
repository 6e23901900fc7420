"""The methods' sentences on a model's competing event, its censoring by intervals, and its restricted means."""

from collections.abc import Iterator

from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import competing_event_words
from workbench.results.records.model_results import ModelResult


def censoring_methods(model: ModelResult) -> Iterator[str]:
    """Yield how a competing event, or times that are known only within intervals, entered the model."""
    regression = model.regression
    if regression is None:
        return
    if regression.competing:
        yield (
            f"The competing event was {competing_event_words(regression)}. Each cause-specific hazard had its own "
            "model, of the same form and with the same predictors, in which the other event was censored."
        )
    if counts := regression.intervals:
        kind = "interval-censored" if counts.interval_censored or counts.right_censored else "left-censored"
        yield (
            f"The times were {kind}: an event whose time was not known contributed the probability of the interval "
            "in which it lay."
        )


def modelled_time_methods(model: ModelResult) -> Iterator[str]:
    """Yield how the model's cumulative incidences or restricted means were worked out."""
    regression = model.regression
    if regression is None or regression.withheld or regression.time is None or not regression.effects:
        return
    baselines = FAMILIES[regression.family].kind.needs_baseline_hazard
    if regression.competing:
        sources = "coefficients and baseline hazards" if baselines else "parameters"
        yield (
            "A modelled risk is the cumulative incidence that the two cause-specific hazards imply, with an interval "
            f"by the delta method over the {sources} of both."
        )
        if regression.competing.posterior and model.posterior:
            yield "Its posterior joins those of the two models, of which the competing event's had the default priors."
    elif any(comparison.rmst for effect in regression.effects for comparison in effect.comparisons):
        yield (
            f"The modelled restricted mean is the area under that standardised survival curve up to "
            f"{formula_words(regression).time(regression.time)}, with an interval by the delta method."
        )
