"""Decide which profile likelihoods a fit walks, and walk them.

A profile gives an interval, and it is also a search: it may come upon a higher maximum. Where that is a real chance,
the profiles are walked whatever output was asked for, so that the estimates do not depend on --no-profile.
"""

from contextlib import nullcontext

from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.fitting.frequentist.summariser import Summariser
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE
from workbench.inference.profile.profile_points import FEW_ROWS

_SEARCHING_CONFIDENCE_LEVEL = 0.95  # fixed, so that the estimates do not depend on --level either
_MOST_PARAMETERS_SEARCHED = 30
_PROBE_DISTANCE = 0.3  # in each coordinate, of the random points at which quantities are compared


def walk_profiles(summariser: Summariser, estimates: list[PointEstimate], progress: Progress) -> None:
    """Walk the profiles that are wanted, and those that may find a higher maximum. The summariser keeps them.

    Raises
    ------
    HigherPointError
        If one does find a higher likelihood.
    """
    profiles = []
    if _may_find_higher_maximum(summariser.maximum):
        searched = (each for each in estimates if not (each.variable.is_costly and summariser.maximum.is_regular))
        profiles = [(_SEARCHING_CONFIDENCE_LEVEL, estimate) for estimate in searched]
    can_be_saved = not profiles
    if not profiles or summariser.confidence_level != _SEARCHING_CONFIDENCE_LEVEL:
        profiles += [(summariser.confidence_level, estimate) for estimate in filter(summariser.is_profiled, estimates)]
    if not profiles:
        return
    with (
        progress.saved_by("--no-profile") if can_be_saved else nullcontext(),
        progress.stage(f"{summariser.maximum.model.name}: profile intervals", len(profiles)) as advance,
    ):
        for confidence_level, estimate in profiles:
            summariser.profile(estimate, confidence_level)
            advance(1)


def _may_find_higher_maximum(maximum: Maximum) -> bool:
    """Return whether the likelihood may have another peak, and is cheap enough to search for it by profiles."""
    model = maximum.model
    if not model.objective_terms or model.size > _MOST_PARAMETERS_SEARCHED:
        return False
    if maximum.has_one_peak:
        return model.likelihood.length <= FEW_ROWS and not maximum.is_concave.all()
    return model.likelihood.length * model.size <= LARGE


def duplicates_among(estimates: list[PointEstimate], maximum: Maximum) -> dict[PointEstimate, PointEstimate]:
    """Return each quantity that repeats an earlier one, with that one, whose profile it can share.

    A correlation below the diagonal is an example. Two quantities are taken to be the same if they agree to 11 digits
    at the maximum and at two random points.
    """
    moves = random_stream(0, "alike").uniform(-_PROBE_DISTANCE, _PROBE_DISTANCE, (2, len(maximum.x)))
    points = maximum.interior + moves
    variables = {estimate.variable for estimate in estimates}
    values_at_points = {variable: variable.values.rows(points) for variable in variables}

    first_by_fingerprint: dict[str, PointEstimate] = {}
    originals: dict[PointEstimate, PointEstimate] = {}
    for estimate in estimates:
        at_first, at_second = values_at_points[estimate.variable][:, estimate.index]
        if estimate.state is State.UNIDENTIFIED or at_first == at_second:  # a constant has no profile to share
            continue
        fingerprint = " ".join(f"{value:.11g}" for value in (at_first, at_second, estimate.value))
        original = first_by_fingerprint.setdefault(fingerprint, estimate)
        if original is not estimate:
            originals[estimate] = original
    return originals
