"""Give a spline or a polynomial as a contrast against a reference value, such as a hazard ratio by age.

The contrast at x is (X(x) − X(reference))·β, where X is a row of the design. It is the same whatever the other
predictors are, unless they interact with this one.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data.cells.column import level_name
from workbench.fitting.fit import Fit
from workbench.formula.design.linear import linear_predictors
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.language.usage import Usage, columns_of, usages_of
from workbench.formula.meaning.inputs import Input
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.quantities.mean_surface import MeanSurface
from workbench.results.records.base import extended
from workbench.results.records.report_data import RatioCurve

_RUG = np.linspace(0.005, 0.995, 100)  # its ends are the curve's, so that an outlier does not stretch it
_POINTS = 80
_MOST_CURVES = 12  # predictors
_MOST_SUBGROUPS = 4  # that each get a curve
_DIGITS = 4  # of a median


def ratio_curves(fit: Fit) -> tuple[RatioCurve, ...]:
    """Return the curves of a formula's splines and polynomials. Their bands are Wald's, and robust where reported."""
    regression = fit.regression
    usages = [usage for usage in usages_of(regression.formula).values() if usage.is_curve] if regression else []
    if not regression or not fit.summariser or not usages or fit.mle.record.status == "separated":
        return ()
    surface = MeanSurface(fit)
    inputs = {item.name: item for item in surface.inputs}
    references = {item.column: item.values[item.reference] for item in fit.exposures}
    curves: list[RatioCurve] = []
    for usage in usages[:_MOST_CURVES]:
        varied = inputs[usage.column]
        if varied.labels:
            continue
        reference = float(references.get(varied.name, _rounded(varied.typical)))
        column, weights = surface.observed(varied.name)
        rug = weighted_quantiles(column.to_numpy(float), weights, _RUG)
        for subgroup in _subgroups(usage, inputs):
            with suppress(InputError):  # the rows may leave the formula's domain
                curves += _curves(surface, varied.name, reference, rug, subgroup)
    return tuple(curves)


def _rounded(median: float) -> float:
    return float(f"{median:.{_DIGITS}g}")


def _subgroups(usage: Usage, inputs: dict[str, Input]) -> Iterator[dict[str, tuple[str, Any]]]:
    """Yield the label and the value of each column that the curve depends on: every level, or a typical one."""
    others = [inputs[name] for name in columns_of((*usage.variables, *usage.modifiers)) if name != usage.column]
    are_few = prod(len(item.labels) or 1 for item in others) <= _MOST_SUBGROUPS
    choices = []
    for item in others:
        if not item.labels:
            choices.append([(level_name(_rounded(item.typical)), _rounded(item.typical))])
        else:
            levels = zip(item.labels, item.values, strict=True)
            choices.append([(label, value) for label, value in levels if are_few or value == item.typical])
    for chosen in product(*choices):
        yield {item.name: choice for item, choice in zip(others, chosen, strict=True)}


def _curves(
    surface: MeanSurface, column: str, reference: float, rug: Array, subgroup: dict[str, tuple[str, Any]]
) -> Iterator[RatioCurve]:
    """Yield a curve, or one for each level of an outcome whose levels have coefficients of their own."""
    regression, uncertainty = surface.regression, surface.uncertainty
    x = np.union1d(np.linspace(min(rug[0], reference), max(rug[-1], reference), _POINTS), reference)
    held = {item.name: item.typical for item in surface.inputs} | {name: pair[1] for name, pair in subgroup.items()}
    rows = surface.targets.on(pd.DataFrame(held | {column: x}))
    for linear in linear_predictors(regression.formula, FAMILIES[regression.family], regression.response.levels, rows):
        if linear.parameter:
            continue
        design = dense(linear.design.whole)
        gradients = np.zeros((len(x), len(uncertainty.point)))
        gradients[:, linear.positions] = design - design[x == reference]
        estimate = gradients @ uncertainty.point
        half_widths = uncertainty.half_widths(gradients, surface.confidence_level)
        if np.isfinite(estimate + half_widths).all() and uncertainty.determines(gradients).all():
            curve = RatioCurve(
                predictor=column,
                reference=reference,
                x=tuple(x),
                estimate=tuple(estimate),
                low=tuple(estimate - half_widths),
                high=tuple(estimate + half_widths),
                rug=tuple(rug),
            )
            yield extended(curve, within={name: pair[0] for name, pair in subgroup.items()}, outcome=linear.level)
