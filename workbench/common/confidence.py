"""This module turns a confidence level, such as 0.95, into the quantiles that every kind of interval needs."""

from scipy.special import ndtri


def critical_z(confidence_level: float) -> float:
    """Return the two-sided critical value of the standard normal, which is 1.96 at a level of 0.95.

    A Wald interval reaches this many standard errors, and a profile interval this far in the root of the deviance.
    """
    return float(ndtri((1 + confidence_level) / 2))


def equal_tails(confidence_level: float) -> tuple[float, float]:
    """Return the cumulative probabilities at the ends of an equal-tailed interval, such as 0.025 and 0.975."""
    return (1 - confidence_level) / 2, (1 + confidence_level) / 2
