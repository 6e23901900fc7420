"""The effects of --effect in a Cox model or under competing risks, and what --derive builds on them.

In a Cox model, a row's risk by the time t is 1 − exp(−H₀(t) exp(xᵀβ)), so it rests on the baseline hazard H₀ as well as
on the coefficients. A cumulative incidence rests on the competing event's hazard too. The model's likelihood says
nothing of either. These effects therefore have no profile, and their intervals are Wald's. Their coordinates are those
of `Targets`: the parameters, and then the "noises" that carry the rest of the uncertainty.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, sparse

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.fitting.bayesian.rescaling import stretched, with_robust_interval
from workbench.fitting.derived.average_effects import effect_variables, needs_more_than_parameters, why_no_averages
from workbench.fitting.derived.derive import Derivation, derived_from, read_derivations
from workbench.fitting.derived.exposures import Exposure, exposures_of
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import parameters_of
from workbench.formula.builder import regression_of
from workbench.formula.over_time.sampled_average import average_of
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.composed import Gathered
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.options import Options
from workbench.results.records.mle_results import Estimate
from workbench.results.records.posterior_results import Summary

if TYPE_CHECKING:
    from workbench.posterior.draws import Draws

_NEGLIGIBLE = 1e-9  # a singular value among the effects' gradients, as a share of the largest


class Drawn(NamedTuple):
    """An effect's values at the posterior's draws and, if it has a robust interval, at the stretched ones."""

    values: Array
    stretched: Array | None


@dataclass(frozen=True, eq=False)
class EffectsAfterFit:
    """A model's named effects and what is derived from them, with their estimates."""

    variables: list[Variable]
    estimates: dict[str, Estimate]
    targets: Targets
    coefficients: Gathered  # as a function of the coordinates in which the model was fitted
    summariser: Summariser  # of that fit

    def summaries(self, draws: "Draws") -> dict[str, Summary]:
        """Return each one's posterior summary."""
        from workbench.fitting.bayesian.draw_summaries import summary_of  # only a run with a posterior needs it

        confidence_level = self.summariser.confidence_level
        if not self.targets.can_draw_noise:
            return dict.fromkeys(self.estimates, Summary(mean=None, sd=None, interval=(None, None), p_positive=None))
        summaries = {}
        for name, drawn in self.at_draws(draws.points).items():
            summaries[name] = summary_of(drawn.values, np.nan, None, confidence_level)
            if drawn.stretched is not None:
                summaries[name] = with_robust_interval(summaries[name], drawn.stretched, confidence_level)
        return summaries

    def at_draws(self, points: Array, stream: int = 0) -> dict[str, Drawn]:
        """Return each one's values at these draws, beside each of which the noises are drawn from that stream."""
        with_noise = self.targets.with_noise_drawn(self.coefficients.rows(points), stream=stream)
        robust = self.summariser.robust
        stretched_points = self._stretched(points, robust, stream) if robust else None
        drawn = {}
        for variable in self.variables:
            rescaled = None
            if stretched_points is not None and (self.estimates[variable.name].robust or variable.has_steps):
                rescaled = variable.values.rows(stretched_points)[:, 0]
            is_known = rescaled is not None and not np.isnan(rescaled).any()
            drawn[variable.name] = Drawn(variable.values.rows(with_noise)[:, 0], rescaled if is_known else None)
        return drawn

    def _stretched(self, points: Array, robust: Uncertainty, stream: int) -> Array:
        """Return the draws with their noises, stretched to the robust covariance."""
        confidence_level = self.summariser.confidence_level
        parameters = self.coefficients.rows(stretched(points, self.summariser, confidence_level))
        competing = self.targets.competing
        if competing is None or competing.sandwich is None:
            return self.targets.with_noise_drawn(parameters, stream=stream)
        reported = robust.mapped(self.coefficients.rows(robust.point), self.coefficients.jacobian(robust.point))
        inflation = robust.critical_value(confidence_level) / critical_z(confidence_level)
        departures = competing.robust_departures(parameters, reported, inflation)
        return self.targets.with_noise_drawn(parameters, departures, stream)


def has_effects_after_fit(regression: Regression) -> bool:
    """Return whether the regression has named effects that can only be had once it is fitted."""
    is_asked = bool(regression.question.effects)
    return is_asked and needs_more_than_parameters(regression) and not why_no_averages(regression)


def effects_after_fit(graph: ModelGraph, mle: MleFit, targets: Targets, options: Options) -> EffectsAfterFit | None:
    """Return the named effects of a regression that `has_effects_after_fit`, or None if its fit gives no risks."""
    regression = regression_of(graph.declaration)
    summariser = mle.summariser
    if regression is None or summariser is None or not targets.has_means:
        return None

    exposures = exposures_of(regression)
    of_coefficients = summariser.mapped(
        lambda uncertainty: summariser.as_reported(uncertainty, graph.compiled, regression)
    )
    if targets.baseline:
        targets = _with_independent_errors(regression, exposures, targets, of_coefficients.by_model.point)
    of_risks = of_coefficients.mapped(targets.with_noise)
    effects = _finite_effects(regression, exposures, targets, of_risks.by_model.point)
    variables = [*effects, *_built_on(effects, read_derivations(options.derive), targets, graph)]
    estimates = {variable.name: of_risks.of_variable(variable) for variable in variables}
    return EffectsAfterFit(variables, estimates, targets, parameters_of(graph.compiled, regression), summariser)


def _finite_effects(
    regression: Regression, exposures: list[Exposure], targets: Targets, point: Array
) -> list[Variable]:
    """Return the effects that have a value at this point. A time outside a stratum's follow-up leaves its rows none."""
    variables = effect_variables(regression, exposures, targets, average_of)
    return [variable for variable in variables if np.isfinite(variable.values.rows(point)).all()]


def _with_independent_errors(
    regression: Regression, exposures: list[Exposure], targets: Targets, coefficients: Array
) -> Targets:
    """Return targets whose noises give the effects the covariance that one for each piece of a baseline would.

    The effects move only along their gradients by those noises, so an orthonormal basis of the gradients is enough,
    however many strata there are. It also keeps the draws centred on the estimate: a whole noise in each of many small
    strata would add up the curvature of their risks into a bias.
    """
    count = targets.pieces.error_count
    one_noise_each = replace(targets, loadings=sparse.eye_array(count, format="csr"))
    point = np.pad(coefficients, (0, one_noise_each.noises))
    directions = []
    for effect in _finite_effects(regression, exposures, one_noise_each, point):
        gradient = effect.values.jacobian(point)[0, -count:]
        length = np.linalg.norm(gradient)
        if 0 < length < np.inf:
            directions.append(gradient / length)
    if not directions:  # no effect has a value
        return replace(targets, loadings=np.zeros((count, 1)))
    return replace(targets, loadings=linalg.orth(np.transpose(directions), _NEGLIGIBLE))


def _built_on(
    effects: list[Variable], derivations: list[Derivation], targets: Targets, graph: ModelGraph
) -> list[Variable]:
    """Return the quantities of --derive that need an effect.

    The others are already in the model. They are made again in these coordinates, since the new ones may use them.
    """
    if not derivations:
        return []
    coefficients = [
        Variable.scalar(label, RowTerm(predictor(0), (Design.of_coordinate(i),), (), 1))
        for i, label in enumerate(targets.labels)
    ]
    sources = {variable.name: (variable, 0) for variable in (*coefficients, *effects)}
    in_model = graph.compiled.sources
    return [variable for variable in derived_from(sources, derivations, graph) if variable.name not in in_model]
