"""This module formats numbers as a paper prints them, with a true minus sign and with commas between thousands.

A value of four digits has no comma, since it may be a year. Counts and statistics of fit keep theirs.
"""

import math
from collections.abc import Callable

from workbench.results.records.base import Interval
from workbench.results.records.p_value_results import Test

ABSENT = "–"
WITHHELD = "(withheld)"

# Past either of these, a number is written with an exponent.
_MOST_DECIMALS = 7
_LARGEST_IN_FULL = 1e9


def _signed(text: str) -> str:
    """Return a formatted number with a true minus sign, or with none if it has rounded to zero."""
    is_zero = not text.strip("-0.,")
    return text.lstrip("-") if is_zero else text.replace("-", "−")


def _in_full(value: float, decimals: int) -> str:
    """Return a value without an exponent, and with commas only if it has five digits or more before the point."""
    separator = "," if abs(round(value, decimals)) >= 10_000 else ""
    return _signed(f"{value:{separator}.{decimals}f}")


def precise(value: float | None, error: float | None = None) -> str:
    """Return a number to the decimal place of its error's third digit or, with no error, to four digits."""
    if value is None:
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if not error or math.isinf(error):
        return _signed(f"{value:,.0f}" if 1e4 <= abs(value) < _LARGEST_IN_FULL else f"{value:.4g}")
    decimals = 2 - math.floor(math.log10(error))
    if value and (decimals > _MOST_DECIMALS or abs(value) >= _LARGEST_IN_FULL):
        exponent = math.floor(math.log10(abs(value)))
        mantissa_decimals = min(max(exponent + decimals, 2), 9)
        return _signed(f"{value:.{mantissa_decimals}e}")
    decimals = min(max(decimals, 0), _MOST_DECIMALS)
    return _in_full(value, decimals)


def brief(value: float | None, ends: Interval | None = None) -> str:
    """Return a number to three digits, or to as many as it takes to tell the ends of its interval apart."""
    if not value or math.isinf(value):
        return precise(value)
    size = abs(value)
    low, high = ends or (None, None)
    width = 0.0 if low is None or high is None else high - low
    is_narrow = 0 < 100 * width < size
    if is_narrow or 1e-4 <= size < _LARGEST_IN_FULL:
        return precise(value, min(size, 100 * width) if width else size)
    return _signed(f"{value:.2e}")


def fixed(value: float | None, decimals: int = 2) -> str:
    """Return a count or a statistic, which cannot be a year, to a fixed number of decimal places."""
    if value is None or math.isinf(value):
        return precise(value)
    return _signed(f"{value:,.{decimals}f}")


def at_most(value: float, decimals: int) -> str:
    """Return a number rounded up, so that a sentence may give it as a bound."""
    return fixed(max(math.ceil(value * 10**decimals - 1e-9), 1) / 10**decimals, decimals)


def span(ends: Interval | None, text_of: Callable[[float], str]) -> str:
    """Return an interval as "low to high", with each end formatted by `text_of`. An end that is None is withheld."""
    if ends is None:
        return ABSENT
    if ends == (None, None):
        return WITHHELD
    return " to ".join(WITHHELD if end is None else text_of(end) for end in ends)


def whole(value: float | None) -> str:
    """Return a value of a discrete quantity, which has no decimals unless it lies between two whole numbers."""
    if value is None or not float(value).is_integer():
        return precise(value)
    return _in_full(value, 0)


def interval(ends: Interval | None, error: float | None = None) -> str:
    """Return an interval with its ends as precise as `error` calls for or, with no error, as brief as they can be."""
    return span(ends, lambda end: precise(end, error) if error else brief(end, ends))


def percent(share: float | None, decimals: int = 0) -> str:
    """Return a share of 1 as a percentage."""
    return ABSENT if share is None else _signed(f"{100 * share:.{decimals}f}") + "%"


def probability(share: float) -> str:
    """Return a probability that comes from a few thousand draws, which cannot tell 99.95% from certainty."""
    if not 0.001 <= share <= 0.999:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return percent(share, 0 if 0.02 <= share <= 0.98 else 1)


def level_text(confidence_level: float) -> str:
    """Return a confidence level as a percentage, such as "95%"."""
    return f"{100 * confidence_level:g}%"


def p_value(p: float | None) -> str:
    """Return a p-value to two, three or four decimal places: the smaller it is, the more."""
    if p is None:
        return ABSENT
    if p < 1e-4:
        return "< 0.0001"
    if p == 1:
        return "1"
    if p >= 0.0995:  # which would round to 0.100
        return f"{p:.2f}"
    if p >= 0.001 and not 0.0495 <= p < 0.05:  # which is called clear, and so must not read as 0.050
        return f"{p:.3f}"
    return f"{min(p, 0.0499):.4f}"


def p_phrase(p: float) -> str:
    """Return a p-value for a sentence, such as "p = 0.03" or "p < 0.0001"."""
    return _as_phrase(p_value(p))


def p_of_test(test: Test) -> str:
    """Return a test's reported p-value, or the bound on it that a simulation gives."""
    is_bound = test.is_least_p and test.reported_p == test.p_simulated
    return f"≤ {p_value(test.reported_p)}" if is_bound else p_value(test.reported_p)


def phrase_of_test(test: Test) -> str:
    """Return a test's reported p-value for a sentence."""
    return _as_phrase(p_of_test(test))


def _as_phrase(text: str) -> str:
    return f"p {text}" if text.startswith(("<", "≤")) else f"p = {text}"


def from_log(log_value: float | None) -> str:
    """Return a ratio from its log. The ratio itself may be too large for a float."""
    if log_value is None:
        return ABSENT
    if abs(log_value) < 9:  # from about 0.0001 to 8,000
        ratio = math.exp(log_value)
        return f"{ratio:,.0f}" if log_value > 4.6 else f"{ratio:.2g}"  # 4.6 is about log(100)
    exponent = math.floor(log_value / math.log(10))
    mantissa = math.exp(log_value - exponent * math.log(10))
    return _signed(f"{mantissa:.1f}e{exponent}")


def time_text(time: float | None) -> str:
    """Return a time to an event. One that is missing or infinite lies beyond the follow-up."""
    if time is None or math.isinf(time):
        return "not reached"
    if time >= 1e4:
        return f"{time:,.0f}"
    return f"{time:.4g}" if time >= 100 else f"{time:.3g}"
