"""Make the ratios and differences that the report quotes, with the reported interval beside the posterior's."""

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.results.records.base import extended
from workbench.results.records.mle_results import Estimate
from workbench.results.records.predictor_results import Measure


def ratio_from_log(estimate: Estimate, draws: Array | None, confidence_level: float) -> Measure:
    """Return a ratio, given the estimate and any posterior draws of its logarithm."""
    # With no whole interval to report, the profile may still have one end.
    ends = estimate.reported.interval if estimate.reported else estimate.profile
    value, low, high = np.exp(np.array([estimate.reported_estimate, *(ends or (None, None))], float))
    return _measure(value, (low, high), None if draws is None else np.exp(draws), confidence_level)


def average_contrast(estimate: Estimate, draws: Array | None, confidence_level: float) -> Measure:
    """Return a difference or a ratio of average risks, given its estimate and any posterior draws.

    These are quoted with no word of their interval's kind, so a model-based one never stands in for a robust one.
    """
    reported = estimate.reported
    ends = reported.interval if reported and not reported.lacks_robust else None
    return _measure(None if estimate.standard_error is None else estimate.estimate, ends, draws, confidence_level)


def credible_interval(draws: Array, confidence_level: float) -> tuple[float, float]:
    """Return the equal-tailed interval of a quantity's draws."""
    low, high = np.quantile(draws, equal_tails(confidence_level)).tolist()
    return low, high


def _measure(
    value: float | None, ends: tuple[float, float] | None, draws: Array | None, confidence_level: float
) -> Measure:
    measure = Measure(estimate=value, interval=None if ends is None or np.isnan(ends).all() else ends)
    if draws is None:
        return measure
    return extended(
        measure, posterior_median=float(np.median(draws)), posterior_interval=credible_interval(draws, confidence_level)
    )
