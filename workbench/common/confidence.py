"""What an interval's level means, for every kind of interval."""

from scipy.special import ndtri


def critical_z(level: float) -> float:
    """A Wald interval's reach in standard errors, which is also a profile's in the root of the deviance."""
    return float(ndtri((1 + level) / 2))


def equal_tails(level: float) -> tuple[float, float]:
    """The quantiles at the ends of an equal-tailed interval."""
    return (1 - level) / 2, (1 + level) / 2
