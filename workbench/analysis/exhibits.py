"""What the report draws. It is worked out only when a report is wanted."""

from workbench.diagnostics.agreement import agreements
from workbench.diagnostics.curves import parameter_curves
from workbench.diagnostics.discrimination import discrimination
from workbench.diagnostics.proportionality import Hazards
from workbench.diagnostics.residuals import residual_curve
from workbench.diagnostics.search_pictures import search_path, separation_plot
from workbench.faults import Faults
from workbench.fitting.fitted import Fitted
from workbench.formula.equations import regression_equations
from workbench.graph.modes import interpreting
from workbench.options import Options
from workbench.quantities.calculator import calculator
from workbench.quantities.mean_surface import MeanSurface, curves_of
from workbench.quantities.survival import survival_plot
from workbench.results.exhibits import (
    Calculator,
    EffectCurve,
    ModelExhibits,
)
from workbench.results.math import Equation


def model_exhibits(fit: Fitted, options: Options, is_scored: bool) -> ModelExhibits:
    faults, maximum = Faults(), fit.mle.maximum
    attempt = faults.attempt
    by_bins, by_groups = attempt("the figures of fit", lambda: agreements(fit, options)) or ([], [])
    effects, scorer = attempt("the figures of effects", lambda: _effects(fit, is_scored)) or ([], None)
    return ModelExhibits(
        equations=tuple(attempt("the equations", lambda: _equations(fit)) or ()),
        curves=attempt("the likelihood's curves", lambda: parameter_curves(fit, options)) or (),
        effects=tuple(effects),
        discrimination=attempt("the ROC curve", lambda: discrimination(fit)),
        calculator=scorer,
        frequencies=tuple(by_bins),
        groups=tuple(by_groups),
        search=attempt("the search's path", lambda: search_path(maximum)) if maximum and len(maximum.x) else None,
        separation=attempt("the figure of separation", lambda: separation_plot(maximum)) if maximum else None,
    ).adding(
        survival=attempt("the survival curves", lambda: survival_plot(fit)),
        drifts=attempt(
            "the hazard ratios over time", lambda: (own := Hazards.of(fit)) and tuple(own.drifts(options.level))
        ),
        residuals=attempt("the quantile residuals", lambda: residual_curve(fit, options.seed)),
        faults=tuple(faults.said) or None,
    )


def _equations(fit: Fitted) -> list[Equation]:
    with interpreting():
        if fit.regression:
            return regression_equations(fit.regression)
        return fit.graph.typesetter.equations(fit.graph.parts.latents)


def _effects(fit: Fitted, is_scored: bool) -> tuple[list[EffectCurve], Calculator | None]:
    if (
        not (regression := fit.regression)
        or not fit.mle.intervals
        or regression.question.case_control
        or not fit.targets.has_means
    ):
        return [], None
    surface = MeanSurface(fit, regression, fit.mle.intervals)
    return curves_of(surface), calculator(surface) if is_scored else None
