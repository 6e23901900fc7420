"""What the report draws. It is worked out only when a report is wanted."""

from typing import NamedTuple

import pandas as pd

from workbench.analysis.crude_estimates import crude_estimates, tally
from workbench.common.errors import Faults
from workbench.diagnostics.fit.agreement import agreements
from workbench.diagnostics.fit.proportionality import Hazards
from workbench.diagnostics.fit.residuals import residual_curve
from workbench.diagnostics.performance.discrimination import discrimination
from workbench.diagnostics.pictures.live_priors import live_priors
from workbench.diagnostics.pictures.parameter_curves import parameter_curves
from workbench.diagnostics.pictures.search_pictures import chances, search_path, separation_plot
from workbench.fitting.fit import Fit
from workbench.formula.meaning.regression_equations import regression_equations
from workbench.graph.pytensor_modes import interpreting
from workbench.quantities.calculator import calculator
from workbench.quantities.characteristics import of_regression, of_study
from workbench.quantities.counts import UnitCounter
from workbench.quantities.mean_surface import MeanSurface, curves_of
from workbench.quantities.survival_curves import survival_plot
from workbench.results.records.base import extended
from workbench.results.records.equations import Equation
from workbench.results.records.report_data import Calculator, Characteristics, Drift, EffectCurve, ModelReportData
from workbench.results.records.run_results import ModelResult

_MOST_PRIORS, _MOST_OTHER_PRIORS, _MOST_IN_ALL = 8, 2, 12


class Prominence(NamedTuple):
    """Of a model in its report."""

    leads: bool
    is_pictured: bool
    is_scored: bool
    labels: set[str]  # whose priors can be dragged in another model


def model_exhibits(fit: Fit, record: ModelResult, prominence: Prominence) -> ModelReportData:
    faults, maximum, options = Faults(), fit.mle.maximum, fit.options
    attempt, is_scored = faults.attempt, prominence.is_scored
    equations = tuple(attempt("the equations", lambda: _equations(fit)) or ())
    if not prominence.is_pictured:
        return extended(ModelReportData(equations=equations), faults=tuple(faults.messages))
    most_priors = _MOST_PRIORS if prominence.leads else _MOST_OTHER_PRIORS * (len(prominence.labels) < _MOST_IN_ALL)
    by_bins, by_groups = attempt("the figures of fit", lambda: agreements(fit, options)) or ([], [])
    effects, scorer = attempt("the figures of effects", lambda: _effects(fit, is_scored)) or ([], None)
    return extended(
        ModelReportData(
            equations=equations,
            curves=attempt("the likelihood's curves", lambda: parameter_curves(fit, options)) or (),
            effects=tuple(effects),
            discrimination=attempt("the ROC curve", lambda: discrimination(fit)),
            calculator=scorer,
            frequencies=tuple(by_bins),
            groups=tuple(by_groups),
            search=attempt("the search's path", lambda: search_path(maximum)) if maximum and len(maximum.x) else None,
            separation=attempt("the figure of separation", lambda: separation_plot(maximum)) if maximum else None,
        ),
        survival=attempt("the survival curves", lambda: survival_plot(fit)),
        drifts=(attempt("the hazard ratios over time", lambda: _drifts(fit, options.level)) or ()),
        residuals=attempt("the quantile residuals", lambda: residual_curve(fit, options.seed)),
        chances=attempt("each outcome's probability", lambda: chances(maximum)) if maximum else None,
        live_priors=(
            attempt("the prior to drag", lambda: live_priors(fit, record, most_priors, prominence.labels)) or ()
        ),
        faults=tuple(faults.messages),
    )


def with_crude(shown: ModelReportData, fit: Fit) -> ModelReportData:
    faults = Faults()
    crude = faults.attempt("the crude estimates", lambda: dict(crude_estimates(fit)))
    return extended(
        shown,
        crude=crude or {},
        tally=tally(fit.regression, UnitCounter(fit.regression)) if fit.regression else None,
        crude_faults=tuple(faults.messages),
    )


def characteristics(fit: Fit, table: pd.DataFrame | None, left_out: pd.DataFrame | None) -> Characteristics | None:
    if fit.regression:
        return of_regression(fit.regression, left_out)
    return None if table is None else of_study(table, next((outcome.values for outcome in fit.model.outcomes), None))


def _drifts(fit: Fit, confidence_level: float) -> tuple[Drift, ...]:
    hazards = Hazards.of(fit)
    return tuple(hazards.drifts(confidence_level)) if hazards else ()


def _equations(fit: Fit) -> list[Equation]:
    with interpreting():
        if fit.regression:
            return regression_equations(fit.regression)
        return fit.graph.typesetter.equations(fit.graph.parts.latents)


def _effects(fit: Fit, is_scored: bool) -> tuple[list[EffectCurve], Calculator | None]:
    if (
        not (regression := fit.regression)
        or not fit.mle.summariser
        or regression.question.case_control
        or not fit.targets.has_means
    ):
        return [], None
    surface = MeanSurface(fit, regression, fit.mle.summariser)
    return curves_of(surface), calculator(surface) if is_scored else None
