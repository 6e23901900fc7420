"""The restricted mean survival times of --effect with --time, standardised as the risks are.

The restricted mean up to T is the area under the survival curve, or the expected time before T that is free of the
event. It is T less the time lost. Its difference needs no proportional hazards to have a meaning.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import Exposure
from workbench.fitting.derived.populations import population_of, with_exposure_set
from workbench.formula.regression import Regression
from workbench.formula.targets import MeanTerm, Targets
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.term import Quantity
from workbench.results.records.effect_results import rmst_difference_label, rmst_label

type Averager = Callable[[MeanTerm, Array], Quantity]  # of a target's rows, with their sizes


def has_restricted_means(regression: Regression) -> bool:
    """Return whether its effects have them. Where an event competes, the time that is not lost is not survived.

    Under weights, a Cox model's baseline has a known variance at each time, but no known covariance between times.
    """
    if regression.weighting and regression.kind.needs_baseline_hazard:
        return False
    return regression.formula.is_timed and regression.time is not None and not regression.response.competing_event


def restricted_means(
    regression: Regression, targets: Targets, average: Averager, exposure: Exposure
) -> Iterator[Variable]:
    """Yield the restricted mean at each value of the exposure, and its difference from the reference's."""
    time = targets.time
    assert time
    population = population_of(regression, exposure.column, np.arange(regression.design.length))
    lost = {}
    for label in exposure.values:
        rows = with_exposure_set(regression, targets, population, exposure, label)
        lost[label] = (average(targets.time_lost(rows), population.sizes), 0)
        mean = function_of(time - predictor(0), [lost[label]])
        yield replace(Variable.scalar(rmst_label(exposure.column, label), mean, (0.0, time)), is_costly=True)
        if label != exposure.reference:
            name = rmst_difference_label(exposure.column, label, exposure.reference)
            difference = function_of(predictor(0) - predictor(1), [lost[exposure.reference], lost[label]])
            yield replace(Variable.scalar(name, difference), is_costly=True)
