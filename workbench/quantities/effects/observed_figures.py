"""The data's own figures at each value of a named effect, to set beside the model's."""

from collections.abc import Iterator

import numpy as np

from workbench.common.arrays import Array
from workbench.fitting.derived.average_effects import why_no_averages
from workbench.fitting.derived.exposures import Exposure
from workbench.formula.regression import Regression
from workbench.inference.descriptive import two_groups
from workbench.inference.descriptive.two_groups import CrudeContrasts, CrudeFigure, GroupEstimate
from workbench.quantities.counts import UnitCounter
from workbench.results.records.base import extended
from workbench.results.records.descriptions import QuantityDescription
from workbench.results.records.regression_results import Observed, ObservedFigure, ObservedGroup


class ObservedEffects:
    def __init__(self, regression: Regression, units: UnitCounter, level: float, is_robust: bool) -> None:
        """`is_robust` says that the outcomes vary more than the family allows, or were not trusted not to."""
        self.regression, self.units, self.outcome = regression, units, regression.outcome
        self.weights = regression.frequencies
        self.has_own_variance = is_robust or regression.family not in ("bernoulli", "binomial", "poisson")
        # The coarsest grouping holds the others, where they are nested.
        self.contrasts = CrudeContrasts(level, next(reversed(units.groupings.values()), None))

    def of(self, exposures: list[Exposure], quantities: dict[str, QuantityDescription]) -> Observed | None:
        """An amount, such as an age of 50, has no rows of its own, and so no such figures."""
        groups, figures = dict[str, ObservedGroup](), dict[str, ObservedFigure]()
        for exposure in (exposure for exposure in exposures if not exposure.is_amount):
            column = self.regression.variables.frame[exposure.column]
            rows = {level: (column == value).to_numpy(bool) for level, value in exposure.values.items()}
            groups |= {f"{exposure.column}={level}": self._group(exposure.column, level, rows[level]) for level in rows}
            if not self.regression.question.case_control and not why_no_averages(self.regression):
                overall = {k: q for k, q in quantities.items() if q.column == exposure.column and not q.subgroup}
                figures |= self._figures(overall, rows)
        return Observed(groups=groups, figures=figures) if groups else None

    def _group(self, column: str, level: str, is_in: Array) -> ObservedGroup:
        regression, units, weights = self.regression, self.units.count(is_in), self.weights * is_in
        group = ObservedGroup(column=column, level=level, n=units.observations, units=units)
        if (follow_up := regression.response.follow_up) is None:
            has_events = self.outcome.event or self.outcome.scale == "count_per_exposure"
            return extended(
                group,
                events=round((weights * regression.response.values).sum()) if has_events else None,
                person_time=None if regression.exposures is None else float(weights @ regression.exposures),
            )
        lengths = follow_up.stop if follow_up.start is None else follow_up.stop - follow_up.start
        group = extended(group, events=round(weights[follow_up.is_event].sum()), person_time=float(weights @ lengths))
        if (time := regression.question.time) is None:
            return group
        risk = None if why_no_averages(regression) else two_groups.kaplan_meier_risk(follow_up, is_in, time)
        return extended(
            group,
            at_risk=round(follow_up.take(np.flatnonzero(is_in)).at_risk(np.array([time]))[0]),
            censored=round(weights[~follow_up.is_event & (follow_up.stop < time)].sum()),
            risk=_record(self.contrasts.value(risk)) if risk else ObservedFigure(estimate=None, se=None),
        )

    def _figures(
        self, quantities: dict[str, QuantityDescription], rows: dict[str, Array]
    ) -> Iterator[tuple[str, ObservedFigure]]:
        estimates: dict[tuple[str, str | None, bool], GroupEstimate | None] = {}

        def estimate(level: str, quantity: QuantityDescription) -> GroupEstimate | None:
            key = level, quantity.outcome_level, quantity.scale == "rate"
            if key not in estimates:
                estimates[key] = self._estimate(rows[level], quantity)
            return estimates[key]

        for label, quantity in quantities.items():
            after, before = estimate(quantity.level, quantity), estimate(quantity.reference or quantity.level, quantity)
            if after and before:
                yield label, _record(self._contrast(quantity, after, before))

    def _estimate(self, is_in: Array, quantity: QuantityDescription) -> GroupEstimate | None:
        regression, weights = self.regression, self.weights * is_in
        response, time = regression.response, regression.question.time
        if response.follow_up and time is not None:
            return two_groups.kaplan_meier_risk(response.follow_up, is_in, time)
        if quantity.outcome_level is not None:
            return two_groups.proportion(
                weights * (response.values == response.levels.index(quantity.outcome_level)), weights
            )
        if self.outcome.scale == "probability_by_time":  # no time is censored
            return two_groups.proportion(weights * (response.values <= time), weights)
        if response.trials is not None and self.has_own_variance:
            return two_groups.mean(response.values, weights, response.trials)
        if self.outcome.scale == "probability":
            return two_groups.proportion(weights * response.values, regression.sizes * is_in)
        if quantity.scale == "rate" and (exposures := regression.exposures) is not None:
            if self.has_own_variance:
                return two_groups.mean(response.values, weights, exposures)
            return two_groups.poisson_rate(weights * response.values, weights * exposures)
        return two_groups.mean(response.values, weights)

    def _contrast(self, quantity: QuantityDescription, after: GroupEstimate, before: GroupEstimate) -> CrudeFigure:
        if quantity.contrast == "value":
            return self.contrasts.value(after)
        if quantity.contrast == "difference":
            return self.contrasts.difference(after, before)
        if quantity.scale != "geometric_mean":
            return self.contrasts.ratio(after, before)
        base, logs = self.outcome.log_base or np.e, self.contrasts.difference(after, before)
        ends = logs.interval and (base ** min(logs.interval), base ** max(logs.interval))
        return CrudeFigure(base**logs.estimate, base**logs.estimate * abs(np.log(base)) * logs.se, ends)


def _record(figure: CrudeFigure) -> ObservedFigure:
    return ObservedFigure(estimate=figure.estimate, se=figure.se, interval=figure.interval)
