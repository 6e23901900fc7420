"""What each predictor does to the outcome itself: curves of the mean, and average risk differences and ratios."""

from contextlib import suppress
from functools import cache, cached_property
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.fitting.derived.average_effects import difference_and_ratio
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import as_reported, averaged
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.meaning.inputs import inputs_of, round_step
from workbench.formula.regression import Regression
from workbench.likelihood.model import Variable
from workbench.quantities.bands import wald_band
from workbench.quantities.quoted_figures import average_contrast
from workbench.results.records.base import extended
from workbench.results.records.regression_results import Measure, RiskEffect
from workbench.results.records.report_data import EffectCurve

_AVERAGED_ROWS = 200_000
_COST_OF_GROUPS = 16  # of a row whose mean is averaged over new groups, beside a plain one
_MOST_PREDICTORS = 24
_MOST_LEVELS = 12
_MANY_PARAMETERS, _THINNING = 100, 4
_MOST_CELLS = 20_000_000  # rows × draws


class MeanSurface:
    """A fitted regression, with the rows and the inputs over which it is shown unasked."""

    def __init__(self, fit: Fit, regression: Regression, intervals: Summariser) -> None:
        self.fit, self.regression, self.targets, self.intervals = fit, regression, fit.targets, intervals
        self.level, frame, weights = intervals.options.level, regression.variables.frame, regression.variables.weights
        self.uncertainty = self.targets.with_noise(
            as_reported(intervals.reported_uncertainty, intervals.maximum, regression)
        )
        self.rows: slice | Array = slice(None)
        self.cost = _COST_OF_GROUPS if regression.groupings else 1
        if len(frame) > (most := _AVERAGED_ROWS // isqrt(self.cost)):
            self.rows = np.sort(np.random.default_rng(0).choice(len(frame), most, False))
        self.frame, self.sizes = frame.iloc[self.rows], regression.sizes[self.rows]
        self.weights = None if weights is None else weights[self.rows]
        self.inputs = inputs_of(regression, self.frame, self.weights)
        in_terms = {
            name
            for part in regression.formula.parts.values()
            for term in part.terms
            for node in term
            for name in node.columns
        }
        self.shown = [item for item in self.inputs if item.name in in_terms and len(item.labels) <= _MOST_LEVELS]
        del self.shown[_MOST_PREDICTORS:]

    @cached_property
    def points(self) -> Array | None:
        return self.fit.posterior.draws.points if self.fit.posterior and self.fit.posterior.draws else None


def curves_of(surface: MeanSurface) -> list[EffectCurve]:
    """Along each predictor, with the others at their median or commonest value."""
    found, targets = [], surface.targets
    for item in surface.shown:
        values = item.values
        if not values:
            least, most = np.quantile(surface.frame[item.name], [0.005, 0.995], method="nearest")
            values = list(np.linspace(least, most, 60))
        frame = pd.DataFrame({i.name: values if i is item else [i.typical] * len(values) for i in surface.inputs})
        with suppress(InputError):  # the rows may leave the formula's domain
            for level, term in targets.means(targets.on(frame)).items():
                mean, low, high = wald_band(term, surface.uncertainty, surface.level, targets.range)
                if np.isfinite(low).any() and np.ptp(np.nan_to_num(mean)):
                    x = range(len(values)) if item.labels else values
                    curve = EffectCurve(
                        predictor=item.name,
                        labels=tuple(item.labels),
                        x=tuple(x),
                        mean=tuple(mean),
                        low=tuple(low),
                        high=tuple(high),
                    )
                    found.append(extended(curve, outcome=level))
    return found


def risks_of(surface: MeanSurface) -> list[RiskEffect]:
    """Everyone's risk with the predictor changed, against everyone's without, averaged over the observations."""
    found, as_observed = [], cache(lambda: _average_risk(surface, {}))
    for item in surface.shown:
        column = surface.frame[item.name]
        if item.labels:
            changes = {
                f"{label} against {item.labels[0]}": v for label, v in zip(item.labels, item.values, strict=True)
            }
            before = _average_risk(surface, {item.name: changes.pop(next(iter(changes)))})
        else:
            step = round_step(mean_and_sd(column.to_numpy(float), surface.weights)[1])
            before, changes = as_observed(), {f"up by {step:g}": column.astype(float) + step}
        for change, values in changes.items():
            difference = ratio = Measure(estimate=None, interval=None)
            if before and (after := _average_risk(surface, {item.name: values})):
                pair = difference_and_ratio(after, before, "difference", "ratio")
                difference, ratio = (_summarised(surface, variable) for variable in pair)
            found.append(RiskEffect(predictor=item.name, change=change, difference=difference, ratio=ratio))
    return found


def _average_risk(surface: MeanSurface, changes: dict[str, Any]) -> Variable | None:
    """None where the changed rows leave the formula's domain."""
    frame, targets = surface.frame.copy(deep=False), surface.targets
    for name, values in changes.items():
        frame[name] = values
    with suppress(InputError):
        mean = averaged(
            surface.fit.model, surface.regression, targets.means_over_new_groups(targets.on(frame))[None], surface.sizes
        )
        return Variable.scalar("mean", mean, targets.range)
    return None


def _summarised(surface: MeanSurface, variable: Variable) -> Measure:
    estimate, points = surface.intervals.of_variable(variable, profiled=False), surface.points
    is_sampled = points is not None and len(points) * len(surface.frame) * surface.cost <= _MOST_CELLS
    step = _THINNING if surface.fit.model.size > _MANY_PARAMETERS else 1
    draws = variable.values.rows(points[::step])[:, 0] if points is not None and is_sampled else None
    return average_contrast(estimate, draws, surface.level)
