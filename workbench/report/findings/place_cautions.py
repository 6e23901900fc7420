"""What a reader must know of a discrete parameter, a change point or a kink: which figures allow for it, and how."""

from collections.abc import Iterator
from math import isclose

from workbench.common.confidence import critical_z
from workbench.common.words import listing
from workbench.report.names.numbers import probability
from workbench.results.records.mle_results import Place
from workbench.results.records.model_results import ModelResult

_MOST_NAMED = 4
_WHAT_IT_IS = {
    "discrete": ("is a whole number", "are whole numbers"),
    "jump": ("is the place of a jump", "are the places of jumps"),
    "kink": ("lies on a kink in the likelihood", "lie on kinks in the likelihood"),
}


def place_cautions(model: ModelResult, confidence_level: float) -> Iterator[str]:
    """Yield a caution on the parameters that have no standard error, and one on each interval that has gaps."""
    places = model.mle.places
    if not places:
        return
    sentences = [*_no_standard_error(places), *_thresholds(places, confidence_level), *_other_parameters(model, places)]
    if model.mle.sandwich:
        sentences.append(
            f"The interval of {listing(places, _MOST_NAMED)} has no robust form, and assumes that the model is right. "
            "Another robust interval is reported only where it is wider than the profile's."
        )
    yield " ".join([*sentences, *_indicators(model, places)])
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


def _thresholds(places: dict[str, Place], confidence_level: float) -> Iterator[str]:
    """Yield a sentence on the places whose intervals have each threshold, and on where that comes from."""
    labels_by_clause: dict[str, list[str]] = {}
    for label, place in places.items():
        if place.threshold is not None:
            clause = f"whose deviance is under {place.threshold:.1f}, {source_of_threshold(place, confidence_level)}"
            labels_by_clause.setdefault(clause, []).append(label)
    for clause, labels in labels_by_clause.items():
        if len(places) == 1:
            subject = "Its interval spans"
        elif len(labels) == 1:
            subject = f"The interval of {labels[0]} spans"
        else:
            subject = f"The intervals of {listing(labels, _MOST_NAMED)} span"
        yield f"{subject} the values {clause}."


def _indicators(model: ModelResult, places: dict[str, Place]) -> Iterator[str]:
    """Yield the posterior probability of each place that is 0 or 1 in every draw, of which a median says little."""
    if model.posterior is None or model.posterior.status != "ok":
        return
    chances = []
    for label, place in places.items():
        summary = model.posterior.parameters[label]
        mean, positive = summary.mean, summary.p_positive
        if place.kind == "discrete" and mean is not None and positive is not None and isclose(mean, positive):
            chances.append(f"{probability(positive)} for {label}")
    if chances:
        yield f"The posterior probability of being 1 is {listing(chances, len(chances))}."


def source_of_threshold(place: Place, confidence_level: float) -> str:
    """Return a phrase that says where the threshold of a place's interval comes from, to follow its value."""
    is_chi_square = isclose(place.threshold or 0.0, critical_z(confidence_level) ** 2)
    if not place.data_sets:
        limit = "the usual χ² threshold" if is_chi_square else "the large-sample threshold for a small jump"
        return f"{limit}, since no simulation was feasible"
    simulated = f"{place.data_sets:,} simulated data sets"
    if is_chi_square:
        return f"the usual χ² threshold, since {simulated} called for no higher one"
    return f"a threshold that was found from {simulated}"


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
