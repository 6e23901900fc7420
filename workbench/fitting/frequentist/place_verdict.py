"""What the profile over places adds to a maximum's status and message: ties, ends of ranges and failed fits."""

from collections.abc import Iterable

import numpy as np

from workbench.common.words import listing
from workbench.inference.places.axes import Axis, Nature
from workbench.inference.places.place_profile import PlaceProfile
from workbench.results.records.mle_results import Status

_MOST_NAMED = 4
_FEWEST_IN_A_RANGE = 6  # values; fewer are a choice among alternatives, of which an end is like any other
_LARGE_COUNT = 1000
_BY_GRAVITY: tuple[Status, ...] = ("ok", "boundary", "separated", "unidentified")


def with_place_verdict(status: Status, message: str | None, profile: PlaceProfile) -> tuple[Status, str | None]:
    """Return the status and the message at the best place, with what the other places show."""
    verdicts = [_of_axis(profile, position, axis) for position, axis in enumerate(profile.places.axes)]
    gravest = max([status, *(of_axis for of_axis, _ in verdicts)], key=_BY_GRAVITY.index)
    sentences = [message, *(sentence for _, sentence in verdicts), _of_ties(profile), *_of_other_places(profile)]
    return gravest, " ".join(filter(None, sentences)) or None


def has_no_effect(profile: PlaceProfile, position: int) -> bool:
    """Return whether the data are possible at several values of an axis, and all of those are tied."""
    column = profile.grid.values[:, position]
    return 1 < len(np.unique(column[profile.tied])) == len(np.unique(column[np.isfinite(profile.logliks)]))


def _of_axis(profile: PlaceProfile, position: int, axis: Axis) -> tuple[Status, str | None]:
    values, _ = profile.along(position)
    best = profile.grid.values[profile.best, position]
    if has_no_effect(profile, position):
        return "unidentified", f"Every value of {axis.label} fits as well as any other, so it has no estimate."
    if profile.runaway == position:
        return "boundary", (
            f"The likelihood keeps rising as {axis.label} goes to infinity, so the data give it only a lower bound. "
            "The other estimates are their limits."
        )
    if axis.nature is Nature.COUNT and best == axis.limits[1]:
        return "boundary", (
            f"{axis.label} stops at {_written(best)} only because its prior ends there: the likelihood is still "
            "rising. Widen the prior, unless that bound is a fact."
        )
    if axis.nature is Nature.COUNT or len(values) < _FEWEST_IN_A_RANGE:
        return "ok", None
    if best in values[[0, -1]]:
        return "ok", (
            f"The likelihood is highest with {axis.label} at the end of the range that its prior allows. A better "
            "value may lie beyond."
        )
    if not profile.locates(position):
        return "ok", (
            f"No value of {axis.label} fits much worse than the best, so there may be no change at all. The search "
            "then exaggerates its size, and the intervals are somewhat too narrow."
        )
    return "ok", None


def _of_ties(profile: PlaceProfile) -> str | None:
    """Return a sentence on the other places that fit as well as the best, if there are any."""
    axes, values = profile.places.axes, profile.grid.values
    best, tied = values[profile.best], values[profile.tied]
    differs = tied != best
    for position, axis in enumerate(axes):
        if has_no_effect(profile, position):
            differs[:, position] = False
        elif axis.nature is Nature.SLOPED:  # three cells make up each stretch between two jumps
            differs[:, position] = axis.cell_of(tied[:, position]) // 3 != axis.cell_of(best[position]) // 3
        elif axis.nature is Nature.COUNT:  # a large count's neighbours are all but tied in any case
            differs[:, position] &= best[position] < _LARGE_COUNT
    if not differs.any():
        return None

    def written(parts: Iterable[str]) -> str:
        return ", ".join(parts) if len(axes) == 1 else f"({', '.join(parts)})"

    others = listing((written(map(_written, place)) for place in tied[differs.any(axis=1)]), _MOST_NAMED)
    return (
        f"The likelihood is just as high with {written(axis.label for axis in axes)} at {others} as at "
        f"{written(map(_written, best))}. The data cannot choose between them, and the estimates are those of the last."
    )


def _of_other_places(profile: PlaceProfile) -> list[str]:
    labels = listing(axis.label for axis in profile.places.axes)
    sentences = []
    if count := int(profile.is_unbounded.sum()):
        sentences.append(
            f"At {count:,} of the values of {labels} the likelihood is unbounded, since a spread shrinks to zero "
            "around rows that are fitted exactly. Those are left out. Narrow the prior, so that each side has "
            "several rows."
        )
    is_unsettled = ~profile.fits.converged & np.isfinite(profile.logliks)
    is_unsettled[profile.best] = False
    if count := int(is_unsettled.sum()):
        sentences.append(
            f"At {count:,} of the values of {labels} the fit did not converge, so the likelihood there may be higher "
            "than was found."
        )
    return sentences


def _written(value: float) -> str:
    return f"{value:.0f}" if value == round(value) else f"{value:.6g}"
