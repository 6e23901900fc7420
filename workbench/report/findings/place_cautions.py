"""What a reader must know of a discrete parameter, a change point or a kink: which figures allow for it, and how."""

from collections.abc import Iterator

from workbench.common.words import listing
from workbench.results.records.mle_results import Place
from workbench.results.records.model_results import ModelResult

_MOST_NAMED = 4
_WHAT_IT_IS = {
    "discrete": ("is a whole number", "are whole numbers"),
    "jump": ("is the place of a jump", "are the places of jumps"),
    "kink": ("lies on a kink in the likelihood", "lie on kinks in the likelihood"),
}


def place_cautions(model: ModelResult) -> Iterator[str]:
    """Yield a caution on the parameters that have no standard error, and one on each interval that has gaps."""
    places = model.mle.places
    if not places:
        return
    sentences = [*_no_standard_error(places), *_own_intervals(places), *_other_parameters(model, places)]
    if model.mle.sandwich:
        sentences.append(
            f"The interval of {listing(places, _MOST_NAMED)} has no robust form, and assumes that the model is right. "
            "Another robust interval is reported only where it is wider than the profile's."
        )
    yield " ".join(sentences)
    if with_gaps := [label for label, place in places.items() if place.stretches > 1]:
        subject = "interval of {} has" if len(with_gaps) == 1 else "intervals of {} have"
        yield (
            f"The {subject.format(listing(with_gaps, _MOST_NAMED))} gaps: the data reject some of the values between "
            "the ends. The figure of the profile likelihood shows which."
        )


def _no_standard_error(places: dict[str, Place]) -> Iterator[str]:
    for kind, (of_one, of_several) in _WHAT_IT_IS.items():
        labels = [label for label, place in places.items() if place.kind == kind]
        if len(labels) == 1:
            yield f"{labels[0]} {of_one}, so it has no standard error."
        elif labels:
            yield f"{listing(labels, _MOST_NAMED)} {of_several}, so they have no standard errors."
    for label, place in places.items():
        low, high = place.flat or (None, None)
        if low is not None and high is not None:
            yield f"Every value of {label} between {low:.6g} and {high:.6g} fits equally well."


def _own_intervals(places: dict[str, Place]) -> Iterator[str]:
    calibrated = [place for place in places.values() if place.threshold is not None]
    if not calibrated:
        return
    thresholds = listing((f"{place.threshold:.1f}" for place in calibrated), _MOST_NAMED)
    opening = "Its interval spans" if len(calibrated) == 1 else "Their intervals span"
    if data_sets := calibrated[0].data_sets:
        source = f"as {data_sets:,} simulated data sets call for"
    else:
        source = "as large samples call for, since none could be simulated"
    yield f"{opening} the values whose deviance is under {thresholds}, {source}."


def _other_parameters(model: ModelResult, places: dict[str, Place]) -> Iterator[str]:
    others = [estimate for label, estimate in model.mle.parameters.items() if label not in places]
    if not others:
        return
    it = "it" if len(places) == 1 else "them"
    fixed = f"The other standard errors hold {it} fixed, and so may be too small"
    if any(estimate.profile for estimate in others):
        yield f"{fixed}. The profile intervals do not."
    else:
        yield f"{fixed}. For intervals that do not, leave out --no-profile."
