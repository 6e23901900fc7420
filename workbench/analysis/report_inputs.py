"""Gather what the report draws of each model. This is done only when a report is wanted.

Each figure is attempted on its own, so that one which breaks is left out and named among the model's faults.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import pandas as pd

from workbench.analysis.crude_estimates import CrudeFits, crude_estimates
from workbench.common.errors import Faults
from workbench.diagnostics.fit.agreement import agreements
from workbench.diagnostics.fit.proportionality import Hazards
from workbench.diagnostics.fit.residuals import residual_curve
from workbench.diagnostics.performance.discrimination import discrimination
from workbench.diagnostics.pictures.live_priors import live_priors
from workbench.diagnostics.pictures.parameter_curves import parameter_curves
from workbench.diagnostics.pictures.search_pictures import chances, search_path, separation_plot
from workbench.fitting.fit import Fit
from workbench.fitting.partitioned.partitioned_fit import PartitionedFit
from workbench.formula.meaning.regression_equations import regression_equations
from workbench.graph.pytensor_modes import interpreting
from workbench.quantities.calculator import calculator
from workbench.quantities.characteristics import characteristics_of_regression, characteristics_of_study
from workbench.quantities.counts import UnitCounter, tally
from workbench.quantities.fitted_equation import fitted_equation
from workbench.quantities.mean_surface import MeanSurface, curves_of
from workbench.quantities.ratio_curves import ratio_curves
from workbench.quantities.survival_curves import survival_plot
from workbench.quantities.whole_counts import whole_tally
from workbench.results.records.base import extended
from workbench.results.records.equations import Equation
from workbench.results.records.model_results import ModelResult
from workbench.results.records.report_data import Calculator, Characteristics, Drift, EffectCurve, ModelReportData

# A prior that the reader can drag puts its parameter's draws in the page, so their number is limited.
_MOST_PRIORS_OF_MAIN_MODEL = 8
_MOST_PRIORS_OF_OTHER_MODEL = 2
_MOST_PRIORS_IN_ALL = 12  # after which only a main model gets any


class Prominence(NamedTuple):
    """How much of a model its report shows."""

    is_main: bool
    is_pictured: bool
    has_calculator: bool
    dragged_priors: set[str]  # the parameters whose priors can already be dragged, in another model

    @property
    def most_priors(self) -> int:
        """How many of this model's priors the reader may drag."""
        if self.is_main:
            return _MOST_PRIORS_OF_MAIN_MODEL
        return _MOST_PRIORS_OF_OTHER_MODEL if len(self.dragged_priors) < _MOST_PRIORS_IN_ALL else 0


def model_report_data(fit: Fit, record: ModelResult, prominence: Prominence) -> ModelReportData:
    """Return a model's equations and, if it is pictured, the data of its figures."""
    faults = Faults()
    data = ModelReportData(equations=tuple(faults.attempt("the equations", partial(_equations, fit)) or ()))
    if prominence.is_pictured:
        data = _with_main_figures(data, fit, prominence.has_calculator, faults)
        data = _with_special_figures(data, fit, faults)
    # Another prior would need another rescaling under weights, or another posterior in each table, or further passes.
    if prominence.is_pictured and _has_one_likelihood(fit):
        work = partial(live_priors, fit, record, prominence.most_priors, prominence.dragged_priors)
        data = extended(data, live_priors=faults.attempt("the prior to drag", work) or ())
    return extended(data, faults=tuple(faults.messages))


def _has_one_likelihood(fit: Fit) -> bool:
    return not fit.model.weighting and len(fit.tables) == 1 and not fit.model.kind.is_partitioned


def _with_main_figures(data: ModelReportData, fit: Fit, has_calculator: bool, faults: Faults) -> ModelReportData:
    """Return the data with the figures whose keys every pictured model has, even if they are empty."""
    attempt = faults.attempt
    maximum = fit.mle.maximum
    by_bins, by_groups = attempt("the figures of fit", partial(agreements, fit.representative, fit.options)) or ([], [])
    effects, risk_calculator = attempt("the figures of effects", partial(_effects, fit, has_calculator)) or ([], None)
    curves = attempt("the likelihood's curves", partial(parameter_curves, fit, fit.options))
    roc = attempt(
        "the ROC curve", partial(discrimination, fit if fit.model.kind.is_partitioned else fit.representative)
    )
    search = None
    separation = None
    if maximum:
        if len(maximum.x) and not maximum.held.size and _has_one_likelihood(fit):
            search = attempt("the search's path", partial(search_path, maximum))
        if not fit.model.kind.is_partitioned:
            separation = attempt("the figure of separation", partial(separation_plot, maximum))
    return ModelReportData(
        equations=data.equations,
        curves=curves or (),
        effects=tuple(effects),
        discrimination=roc,
        calculator=risk_calculator,
        frequencies=tuple(by_bins),
        groups=tuple(by_groups),
        search=search,
        separation=separation,
    )


def _with_special_figures(data: ModelReportData, fit: Fit, faults: Faults) -> ModelReportData:
    """Return the data with those of the remaining figures that apply to this model."""
    attempt = faults.attempt
    maximum = fit.mle.maximum if fit.representative is fit else None
    return extended(
        data,
        survival=attempt("the survival curves", partial(survival_plot, fit.in_memory)),
        ratio_curves=attempt("the curves against their references", partial(ratio_curves, fit)) or (),
        drifts=attempt("the hazard ratios over time", partial(_drifts, fit.representative, fit.options.level)) or (),
        residuals=attempt("the quantile residuals", partial(residual_curve, fit.representative, fit.options.seed)),
        chances=attempt("each outcome's probability", partial(chances, maximum)) if maximum else None,
    )


def with_export_tables(data: ModelReportData, fit: Fit, crude_fits: CrudeFits, may_fit: bool) -> ModelReportData:
    """Return a model's report data with what only an export shows: its counts, crude estimates and equation."""
    faults = Faults()
    counts = tally(fit.regression, UnitCounter(fit.regression)) if fit.regression else None
    if isinstance(fit, PartitionedFit):  # each crude estimate would need passes of its own
        crude, counts = None, counts and whole_tally(fit, counts)
    else:
        crude = faults.attempt("the crude estimates", lambda: dict(crude_estimates(fit, crude_fits, may_fit)))
    return extended(
        data,
        crude=crude or {},
        tally=counts,
        fitted_equation=faults.attempt("the full equation", partial(fitted_equation, fit)),
        crude_faults=tuple(faults.messages),
    )


def characteristics(
    fit: Fit, others: Iterable[Fit], table: pd.DataFrame | None, left_out: pd.DataFrame | None
) -> Characteristics | None:
    """Return the description of the rows for a paper, or None for a hand-written model that has no table."""
    if fit.regression:
        return characteristics_of_regression(
            fit.regression, left_out, [other.regression for other in others if other.regression]
        )
    if table is None:
        return None
    outcomes = fit.model.outcomes
    return characteristics_of_study(table, outcomes[0].values if outcomes else None)


def _drifts(fit: Fit, confidence_level: float) -> tuple[Drift, ...]:
    hazards = Hazards.of(fit)
    if hazards is None or hazards.weighting:  # the bands of a drift are for independent rows of equal weight
        return ()
    return tuple(hazards.drifts(confidence_level))


def _equations(fit: Fit) -> list[Equation]:
    with interpreting():
        if fit.regression:
            return regression_equations(fit.regression)
        return fit.graph.typesetter.equations(fit.graph.parts.latents)


def _effects(fit: Fit, has_calculator: bool) -> tuple[list[EffectCurve], Calculator | None]:
    """Return the fitted mean along each predictor, and the calculator, for a formula whose means have a meaning."""
    regression = fit.regression
    if not regression or not fit.mle.summariser or regression.question.case_control or not fit.targets.has_means:
        return [], None
    surface = MeanSurface(fit)
    return curves_of(surface), calculator(surface) if has_calculator else None
