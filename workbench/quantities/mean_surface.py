"""Show what each predictor does to the outcome itself, by curves of the mean and by contrasts of average risks.

A curve varies one predictor and holds the others at typical values. An average risk is standardised: the predictor is
changed in every row, and the rows' fitted risks are averaged.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.fitting.derived.average_effects import difference_and_ratio
from workbench.fitting.fit import Fit
from workbench.fitting.parameters import averaged
from workbench.formula.language.bases import mean_and_sd
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import columns_of
from workbench.formula.meaning.inputs import Input, input_of, inputs_of, round_step
from workbench.likelihood.model import Variable
from workbench.quantities.bands import wald_band
from workbench.quantities.quoted_figures import average_contrast
from workbench.results.records.base import extended
from workbench.results.records.predictor_results import Measure, RiskEffect
from workbench.results.records.report_data import EffectCurve

# Nobody asked for these figures, so their cost is bounded.
_MOST_AVERAGED_ROWS = 200_000  # in all the completed tables together
_FEWEST_AVERAGED_ROWS = 2000
_COST_OF_GROUPS = 16  # of a row whose mean is averaged over new groups, beside a plain one
_MOST_PREDICTORS = 24
_MOST_LEVELS = 12
_MOST_CELLS = 20_000_000  # rows × draws
_MANY_PARAMETERS = 100  # beyond which the draws are thinned
_THINNING = 4

_CURVE_QUANTILES = (0.005, 0.995)  # the ends of a curve, so that an outlier does not stretch it
_CURVE_POINTS = 60


def columns_in_terms(formula: Formula) -> set[str]:
    """Return the columns that have a term in any part of the formula, unlike one that is only an offset or a group."""
    return {name for part in formula.parts.values() for term in part.terms for name in columns_of(term)}


class MeanSurface:
    """A fitted regression's mean, with the rows and the inputs over which every report shows it.

    The fit must have a maximum. After imputation the mean is the pooled one, and the rows are one table's.

    Attributes
    ----------
    uncertainty
        That of the reported parameters, with which the reported intervals are made.
    rows, frame, sizes, weights
        The rows that are averaged over: all of them, or a seeded sample of a large table.
    inputs
        Every column on which the mean depends.
    varied_inputs
        Those of them that get a curve and a contrast.
    """

    def __init__(self, fit: Fit) -> None:
        regression, summariser = fit.regression, fit.summariser
        assert regression and summariser
        self.fit = fit
        self.regression = regression
        self.model = model = fit.model
        self.targets = targets = fit.targets
        self.posterior = fit.posterior
        self.confidence_level = summariser.confidence_level
        self.uncertainty = targets.with_noise(
            summariser.as_reported(summariser.reported_uncertainty, model, regression)
        )
        self.cost_of_row = _COST_OF_GROUPS if regression.groupings else 1
        frame = regression.variables.frame
        self.rows = _sample_of_rows(
            len(frame), max(_MOST_AVERAGED_ROWS // isqrt(self.cost_of_row) // len(fit.tables), _FEWEST_AVERAGED_ROWS)
        )
        self.frame = frame.iloc[self.rows]
        self.sizes = regression.population_sizes[self.rows]
        self.weights = None if regression.weights is None else regression.weights[self.rows]
        self.inputs = [self._with_observed_typical(item) for item in inputs_of(regression, self.frame, self.weights)]
        in_terms = columns_in_terms(regression.formula)
        can_vary = [item for item in self.inputs if item.name in in_terms and len(item.labels) <= _MOST_LEVELS]
        self.varied_inputs = can_vary[:_MOST_PREDICTORS]

    def observed(self, name: str) -> tuple[pd.Series, Array | None]:
        """Return a column in these rows, with their weights. Imputed values are left out, unless it has no others."""
        is_observed = self.regression.is_observed([name])[self.rows]
        if is_observed.all() or not is_observed.any():
            return self.frame[name], self.weights
        return self.frame[name][is_observed], None if self.weights is None else self.weights[is_observed]

    def _with_observed_typical(self, item: Input) -> Input:
        if item.name not in self.regression.imputed:
            return item
        return replace(item, typical=input_of(self.regression, *self.observed(item.name)).typical)

    @cached_property
    def frames(self) -> list[pd.DataFrame]:
        """The same rows in each completed table."""
        return [table.regression.variables.frame.iloc[self.rows] for table in self.fit.tables if table.regression]

    @cached_property
    def points(self) -> Array | None:
        """The posterior's draws of the model's coordinates, if there are any."""
        return self.posterior.draws.points if self.posterior and self.posterior.draws else None


def _sample_of_rows(length: int, most: int) -> slice | Array:
    if length <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(length, most, replace=False))


def curves_of(surface: MeanSurface) -> list[EffectCurve]:
    """Return the mean along each predictor, with the others at their median or commonest value."""
    curves: list[EffectCurve] = []
    for item in surface.varied_inputs:
        values = item.values
        if not values:
            column, _ = surface.observed(item.name)
            least, most = np.quantile(column, _CURVE_QUANTILES, method="nearest")
            values = list(np.linspace(least, most, _CURVE_POINTS))
        with suppress(InputError):  # the rows may leave the formula's domain
            curves.extend(_curves_along(surface, item, values))
    return curves


def _curves_along(surface: MeanSurface, varied: Input, values: list[Any]) -> Iterator[EffectCurve]:
    """Yield a curve, or one for each level of the outcome. One that is flat or has no interval is left out."""
    targets = surface.targets
    frame = pd.DataFrame(
        {item.name: values if item is varied else [item.typical] * len(values) for item in surface.inputs}
    )
    for outcome_level, term in targets.means(targets.on(frame)).items():
        mean, low, high = wald_band(term, surface.uncertainty, surface.confidence_level, targets.range)
        if np.isfinite(low).any() and np.ptp(np.nan_to_num(mean)):
            curve = EffectCurve(
                predictor=varied.name,
                labels=tuple(varied.labels),
                x=tuple(range(len(values)) if varied.labels else values),
                mean=tuple(mean),
                low=tuple(low),
                high=tuple(high),
            )
            yield extended(curve, outcome=outcome_level)


def risks_of(surface: MeanSurface) -> list[RiskEffect]:
    """Return each predictor's average risk difference and risk ratio.

    Each level is set against the reference, and an amount is raised by a round step from its observed values.
    """
    effects = []
    risks_as_observed = cache(lambda: _average_risks(surface, {}))
    for item in surface.varied_inputs:
        changes: dict[str, Any]
        if item.labels:
            before = _average_risks(surface, {item.name: item.values[0]})
            others = zip(item.labels[1:], item.values[1:], strict=True)
            changes = {f"{label} against {item.labels[0]}": value for label, value in others}
        else:
            column, weights = surface.observed(item.name)
            _, sd = mean_and_sd(column.to_numpy(float), weights)
            step = round_step(sd)
            before = risks_as_observed()
            changes = {f"up by {step:g}": partial(_raised, item.name, step)}

        for change, values in changes.items():
            difference = ratio = Measure(estimate=None, interval=None)
            after = _average_risks(surface, {item.name: values}) if before else None
            if before and after:
                by_table = (
                    difference_and_ratio(*pair, "difference", "ratio") for pair in zip(after, before, strict=True)
                )
                difference, ratio = (_summarised(surface, contrasts) for contrasts in zip(*by_table, strict=True))
            effects.append(RiskEffect(predictor=item.name, change=change, difference=difference, ratio=ratio))
    return effects


def _raised(name: str, step: float, frame: pd.DataFrame) -> pd.Series:
    return frame[name].astype(float) + step


def _average_risks(surface: MeanSurface, changes: dict[str, Any]) -> list[Variable] | None:
    """Return each table's average risk with these columns changed, or None if rows then leave the formula's domain.

    A change is a value, or a function of the rows that gives one.
    """
    targets = surface.targets
    averages = []
    for rows in surface.frames:
        frame = rows.copy(deep=False)
        for name, change in changes.items():
            frame[name] = change(rows) if callable(change) else change
        try:
            risks = targets.means_over_new_groups(targets.on(frame))[None]
        except InputError:
            return None
        averages.append(
            Variable.scalar("mean", averaged(surface.model, surface.regression, risks, surface.sizes), targets.range)
        )
    return averages


def _summarised(surface: MeanSurface, contrasts: Sequence[Variable]) -> Measure:
    """Return the estimate and interval of each table's contrast, with the posterior's where that is cheap."""
    estimate = surface.fit.of_variables(contrasts, profiled=False)
    points = surface.points
    draws = None
    if points is not None and len(points) * len(surface.frame) * surface.cost_of_row <= _MOST_CELLS:
        step = _THINNING if surface.model.size > _MANY_PARAMETERS else 1
        draws = surface.fit.at_draws([contrast.values for contrast in contrasts], step)[:, 0]
    return average_contrast(estimate, draws, surface.confidence_level)
