"""Tolerances that mean the same in several files. Any other is at the top of its own."""

TINY = 1e-300  # keeps a divisor from zero
LOGLIK_NOISE = 1e-9  # a difference of log-likelihoods that rounding can make
SAME_LOGLIK = 1e-6  # one that convergence error can make
ROOT_TOLERANCE = 1e-3  # on the root of a profile's deviance
ROUNDING_MARGIN = 10  # how far rounding may move a log-likelihood, in multiples of `Point.rounding`


def same_loglik(value: float) -> float:
    """How far two searches' log-likelihoods of about this size may differ, and be the same."""
    return SAME_LOGLIK * (1 + abs(value) / 100)
