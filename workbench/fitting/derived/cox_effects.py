"""--effect in a Cox model, and what --derive builds on it.

The risks rest on the baseline hazard too, so they have no profile, and their intervals are Wald's. The coordinates are
those of `Targets`: the coefficients, and then the baseline's noises.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, sparse

from workbench.common.arrays import Array
from workbench.fitting.bayesian.rescaling import rescaled_fields, stretched
from workbench.fitting.declarations import regression_of
from workbench.fitting.derived.average_effects import effect_variables, why_no_averages
from workbench.fitting.derived.derive import Derivation, derived_from, read_derivations
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import as_reported, parameters_of
from workbench.formula.families.catalogue import Kind
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import Variable
from workbench.likelihood.rowwise.composed import Average, Gathered
from workbench.likelihood.rowwise.expression import predictor
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.options import Options
from workbench.results.records.base import extended
from workbench.results.records.run_results import Estimate, Summary

if TYPE_CHECKING:
    from workbench.posterior.draws import Draws

_NEGLIGIBLE = 1e-9  # a singular value among the effects' gradients, as a share of the largest


@dataclass(frozen=True, eq=False)
class CoxEffects:
    """A Cox model's named effects and what is derived from them, with their estimates."""

    variables: list[Variable]
    estimates: dict[str, Estimate]
    targets: Targets
    coefficients: Gathered  # as a function of the coordinates in which the model was fitted
    summariser: Summariser  # of that fit

    def summaries(self, draws: "Draws") -> dict[str, Summary]:
        """Return each one's posterior summary, with a draw of the baseline's noises beside each of these draws."""
        from workbench.fitting.bayesian.posterior_fit import summaries_of

        confidence_level = self.summariser.confidence_level
        with_noise = replace(draws, chains=self._with_noise(draws.points).reshape(*draws.chains.shape[:2], -1))
        summaries = {
            variable.name: Summary(**summaries_of(variable, with_noise, {}, {}, confidence_level)[variable.name])
            for variable in self.variables
        }
        if not self.summariser.robust:
            return summaries
        rescaled_points = self._with_noise(stretched(draws.points, self.summariser, confidence_level))
        for variable in self.variables:
            values = variable.values.rows(rescaled_points)[:, 0]
            is_rescaled = self.estimates[variable.name].robust or variable.has_steps
            if is_rescaled and not np.isnan(values).any():
                rescaled = rescaled_fields(values, confidence_level)
                summaries[variable.name] = extended(summaries[variable.name], **rescaled)
        return summaries

    def _with_noise(self, points: Array) -> Array:
        return self.targets.with_noise_drawn(self.coefficients.rows(points))


def cox_effects(graph: ModelGraph, mle: MleFit, options: Options) -> CoxEffects | None:
    """Return the named effects of a fitted Cox model, or None for another model or one that can give no risks."""
    regression = regression_of(graph.declaration)
    summariser = mle.summariser
    if not regression or regression.kind is not Kind.COX or not regression.question.effects or not summariser:
        return None
    if why_no_averages(regression):
        return None
    targets = mle.targets(graph.compiled, regression)
    if not targets.has_means:
        return None

    of_coefficients = summariser.mapped(lambda uncertainty: as_reported(uncertainty, summariser.maximum, regression))
    targets = _with_independent_strata(regression, targets, of_coefficients.by_model.point)
    of_risks = of_coefficients.mapped(targets.with_noise)
    effects = _effects(regression, targets, of_risks.by_model.point)
    variables = [*effects, *_built_on(effects, read_derivations(options.derive), targets, graph)]
    estimates = {variable.name: of_risks.of_variable(variable) for variable in variables}
    return CoxEffects(variables, estimates, targets, parameters_of(graph.compiled, regression), summariser)


def _effects(regression: Regression, targets: Targets, point: Array) -> list[Variable]:
    """Those that have a value at this point. A time outside a stratum's follow-up leaves its rows with none."""
    variables = effect_variables(regression, targets, lambda term, sizes: Average(term, sizes / sizes.sum()))
    return [variable for variable in variables if np.isfinite(variable.values.rows(point)).all()]


def _with_independent_strata(regression: Regression, targets: Targets, coefficients: Array) -> Targets:
    """Targets whose noises give the effects the covariance that an independent noise for each stratum gives them.

    The effects move only along their gradients by those noises, so an orthonormal basis of the gradients is enough,
    however many strata there are. It also keeps the draws centred on the estimate: a whole noise in each of many small
    strata would add up the curvature of their risks into a bias.
    """
    assert targets.baseline
    count = len(targets.baseline.ends)
    if count == 1:
        return targets
    point = np.pad(coefficients, (0, count))
    effects = _effects(regression, replace(targets, loadings=sparse.eye_array(count, format="csr")), point)
    gradients = [effect.values.jacobian(point)[0, len(coefficients) :] for effect in effects]
    directions = [gradient / length for gradient in gradients if 0 < (length := np.linalg.norm(gradient)) < np.inf]
    if not directions:
        return targets
    return replace(targets, loadings=linalg.orth(np.transpose(directions), _NEGLIGIBLE))


def _built_on(
    effects: list[Variable], derivations: list[Derivation], targets: Targets, graph: ModelGraph
) -> list[Variable]:
    """The derivations that need an effect. The others are made again in these coordinates, since those may use them."""
    if not derivations:
        return []
    coefficients = [
        Variable.scalar(label, RowTerm(predictor(0), (Design.of_coordinate(i),), (), 1))
        for i, label in enumerate(targets.labels)
    ]
    sources = {variable.name: (variable, 0) for variable in (*coefficients, *effects)}
    known = graph.compiled.sources
    return [variable for variable in derived_from(sources, derivations, graph) if variable.name not in known]
