"""Numbers as a paper prints them."""

import math
from collections.abc import Callable

from workbench.results.records.base import Interval
from workbench.results.records.regression_results import Test

ABSENT, WITHHELD = "–", "(withheld)"
INTERVAL_NAMES = {
    "robust": "sandwich",
    "reml": "REML",
    "exact": "exact",
    "adjusted": "few-groups",
    "profile": "profile",
    "wald": "Wald",
}


def _signed(text: str) -> str:
    return text.replace("-", "−") if text.strip("-0.,") else text.lstrip("-")


def figure(value: float | None, error: float | None = None) -> str:
    """To the decimal place of the error's third digit or, with no error, to four digits."""
    if value is None:
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if not error or math.isinf(error):
        return _signed(f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}")
    decimals = 2 - math.floor(math.log10(error))
    if value and (decimals > 7 or abs(value) >= 1e9):
        return _signed(f"{value:.{min(max(math.floor(math.log10(abs(value))) + decimals, 2), 9)}e}")
    return _signed(f"{value:,.{min(max(decimals, 0), 7)}f}")


def brief(value: float | None, ends: Interval | None = None) -> str:
    """Three digits, for a sentence; or as many as it takes to tell the ends of its interval apart."""
    if value is None or math.isinf(value) or not value:
        return figure(value)
    width = ends[1] - ends[0] if ends and ends[0] is not None and ends[1] is not None else 0.0
    if 0 < 100 * width < abs(value) or 1e-4 <= abs(value) < 1e9:
        return figure(value, min(abs(value), 100 * width or math.inf))
    return _signed(f"{value:.2e}")


def fixed(value: float | None, decimals: int = 2) -> str:
    return figure(value) if value is None or math.isinf(value) else _signed(f"{value:,.{decimals}f}")


def at_most(value: float, decimals: int) -> str:
    """Rounded up, so that a sentence may give it as a bound."""
    return fixed(max(math.ceil(value * 10**decimals - 1e-9), 1) / 10**decimals, decimals)


def span(ends: Interval | None, text_of: Callable[[float], str]) -> str:
    if ends is None:
        return ABSENT
    return WITHHELD if ends == (None, None) else " to ".join(WITHHELD if end is None else text_of(end) for end in ends)


def interval(ends: Interval | None, error: float | None = None) -> str:
    return span(ends, lambda end: figure(end, error) if error else brief(end, ends))


def percent(share: float | None, decimals: int = 0) -> str:
    return ABSENT if share is None else _signed(f"{100 * share:.{decimals}f}") + "%"


def probability(share: float) -> str:
    """Of a few thousand draws, which cannot tell 99.95% from certainty."""
    if not 0.001 <= share <= 0.999:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return percent(share, 0 if 0.02 <= share <= 0.98 else 1)


def level_text(level: float) -> str:
    return f"{100 * level:g}%"


def p_value(p: float | None) -> str:
    if p is None:
        return ABSENT
    return (
        "< 0.0001"
        if p < 1e-4
        else "1"
        if p == 1
        else f"{p:.2f}"
        if p >= 0.0995
        else f"{p:.3f}"
        if p >= 0.001
        else f"{p:.4f}"
    )


def p_phrase(p: float) -> str:
    return _as_phrase(p_value(p))


def p_of_test(test: Test) -> str:
    """The p-value that decides, or the bound on it that a simulation gives."""
    is_bound = test.is_least_p and test.best_p == test.p_simulated
    return f"≤ {p_value(test.best_p)}" if is_bound else p_value(test.best_p)


def phrase_of_test(test: Test) -> str:
    return _as_phrase(p_of_test(test))


def _as_phrase(text: str) -> str:
    return f"p {text}" if text.startswith(("<", "≤")) else f"p = {text}"


def from_log(log_value: float | None) -> str:
    """A ratio that may be too large for a float."""
    if log_value is None:
        return ABSENT
    if abs(log_value) < 9:
        return f"{math.exp(log_value):,.0f}" if log_value > 4.6 else f"{math.exp(log_value):.2g}"
    exponent = math.floor(log_value / math.log(10))
    return _signed(f"{math.exp(log_value - exponent * math.log(10)):.1f}e{exponent}")


def time_text(time: float | None) -> str:
    """Return a time to an event. One that is missing or infinite lies beyond the follow-up."""
    if time is None or math.isinf(time):
        return "not reached"
    return f"{time:,.0f}" if time >= 1e4 else f"{time:,.4g}"
