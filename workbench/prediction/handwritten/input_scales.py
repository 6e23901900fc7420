"""Signs that new values are on another scale than a model's input, for when no table can settle it.

A study may transform a column before it goes into a pm.Data. New rows would then go in untransformed, and give wrong
predictions in silence. Each `_sign` function returns its evidence of that in a message's words, or None.
"""

import re

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted
from workbench.prediction.handwritten.new_rows import EXAMPLE

# A column that is called log_dose or age_z is one that the user has transformed knowingly.
_NAMES_A_TRANSFORM = re.compile(
    r"(^|[\W_])(log(2|10|1p)?|ln|sqrt|z|zscore|std|scaled|standardi[sz]ed|cent(e?red)?)($|[\W_])|_[cs]$", re.IGNORECASE
)
_INVERSES = {"logarithms": (np.exp, np.exp2, lambda x: 10.0**x), "square roots": (np.square,)}


def check_scale(model: str, name: str, fitted: Array, new: Array) -> None:
    """Raise InputError if an input's new values seem to be on another scale than its fitted ones."""
    distinct, new = np.unique(fitted).astype(float), new.astype(float)
    if _is_fractional(new) and np.isin(new, distinct).all():  # fractions do not match by coincidence
        return
    sign = _sign_in_range(distinct, new)
    if sign is None and not _NAMES_A_TRANSFORM.search(name):
        sign = _sign_of_transform(distinct, new) or _sign_of_centring(fitted.astype(float), distinct, new)
    if sign:
        raise InputError(
            f"The new rows may have {name} on another scale than pm.Data({name!r}) in {model}: {sign}. It was fitted "
            f"{_extent(distinct)}, and the new rows have it {_extent(new)}. If the column was transformed before it "
            f"went in, pass it in unchanged, {EXAMPLE}, and transform it inside the model. If the scales do agree, "
            f"show that with the fitted table, which must have a column {name}: fitted_data=table in Python, or "
            "--fitted-data FILE."
        )


def unproven_note(name: str, fitted: Array) -> str:
    """Return the note for an input whose scale shows no fault, but is not proven either."""
    return (
        f"No table shows that {name} went into the model unchanged. Check its scale: it was fitted {_extent(fitted)}."
    )


def extrapolation_note(name: str, fitted: Array, new: Array) -> str | None:
    """Return the note on the rows that lie beyond an input's fitted range, or None if none does."""
    outside = int(((new < fitted.min()) | (new > fitted.max())).sum())
    if not outside:
        return None
    return (
        f"The fitted rows have {name} {_extent(fitted)}, so the prediction of {counted(outside, 'row')} extrapolates."
    )


def _extent(values: Array) -> str:
    low, high = float(values.min()), float(values.max())
    return f"at {low:g}" if low == high else f"from {low:.6g} to {high:.6g}"


def _sign_in_range(fitted: Array, new: Array) -> str | None:
    """Compare the new values with the sorted fitted ones. A wrong scale moves all rows, so one outlier is no sign."""
    low, high = fitted[0], fitted[-1]
    span = high - low

    def are_in_range(values: Array) -> bool:
        return bool(((values >= low - span / 4) & (values <= high + span / 4)).all())

    beyond = np.maximum(new - high, low - new)
    many_are_outside = (beyond > 0).mean() >= 1 / 3
    most_are_far_outside = span > 0 and (beyond > span).mean() >= 1 / 2
    if many_are_outside and np.abs(new).max() > 4 * np.abs(fitted).max():
        return "they lie far outside the fitted values"
    if most_are_far_outside and _is_fractional(fitted):
        for factor in (10, 100, 1000):
            if are_in_range(new / factor):
                return f"they lie far outside the fitted values, and among them once divided by {factor}"
        if (new > 0).all() and are_in_range(np.log(new)):
            return "they lie far outside the fitted values, and their logarithms lie among them"
    if ((new > 0) & (new < low / 10)).all() and (are_in_range(new * 100) or are_in_range(new * 1000)):
        return "they are far smaller than the fitted values, as in other units"
    # Where the values are as small as z-scores, a step past the last is ordinary.
    is_about_zero = min(-low, high) > span / 10 and high >= 5
    if is_about_zero and (new >= 0).all() and new.mean() > high + span / 10:
        return "the fitted values lie on both sides of zero, as if a number was subtracted, and the new ones above them"
    return None


def _sign_of_transform(fitted: Array, new: Array) -> str | None:
    """Look for a transform of round numbers: measurements have few decimals, and their logarithms have many."""
    if _are_round(fitted, 6):
        return None
    for words, inverses in _INVERSES.items():
        for inverse in inverses:
            is_undone = _are_round(inverse(fitted), 3) and len(fitted) > 2
            if is_undone and (_are_round(new, 6) or not _are_round(inverse(new), 3)):
                return f"the fitted values are the {words} of round numbers"
    return None


def _sign_of_centring(fitted: Array, distinct: Array, new: Array) -> str | None:
    """Look for a mean that was subtracted from the fitted values."""
    spread = fitted.std()
    if not spread or len(fitted) < 3:
        return None
    rounding = 1e-6 * spread  # enough for single precision
    is_centred = abs(fitted.mean()) < rounding
    if is_centred and _is_fractional(distinct) and min(abs(spread - 1), abs(fitted.std(ddof=1) - 1)) < 1e-6:
        return "the fitted values are standardised, with a mean of 0 and an SD of 1"
    # A design such as -2, -1, 0, 1, 2 has a mean of 0 of its own accord.
    is_symmetric = np.allclose(np.sort(fitted), -np.sort(fitted)[::-1], rtol=0, atol=rounding)
    if is_centred and not is_symmetric:
        return "the fitted values are centred, with a mean of exactly 0"
    is_shifted = len(distinct) > 1 and distinct[0] < 0 and _is_fractional(distinct)
    if is_shifted and not _is_fractional(np.diff(distinct)) and not _is_fractional(new) and (new >= 0).all():
        return "the fitted values are whole numbers less a fraction, and the new ones are whole"
    return None


def _is_fractional(values: Array) -> bool:
    return not _are_round(values, 0)


def _are_round(values: Array, places: int) -> bool:
    """Return whether all have at most so many decimals. Of a huge number, that cannot be told."""
    scaled = values * 10.0**places
    is_round = np.abs(scaled - np.round(scaled)) <= 1e-13 * np.maximum(np.abs(scaled), 100)
    return bool(is_round.all() and (places == 0 or np.abs(scaled).max() < 1e11))
