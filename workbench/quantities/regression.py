"""What is said of a formula's model beyond its coefficients: ratios, tests of terms, and risks."""

import numpy as np

from workbench.arrays import Array
from workbench.fitting.fitted import Fitted
from workbench.formula.families import FAMILIES
from workbench.formula.regression import Regression
from workbench.formula.usage import usages_of
from workbench.levels import critical_z
from workbench.options import Options
from workbench.progress import Progress
from workbench.quantities.coefficients import coefficient_values, predictor_of
from workbench.quantities.effects import AVERAGED_ROWS, Effects, effect
from workbench.quantities.points import points_score
from workbench.quantities.predictors import Predictors
from workbench.results.regression import Effect, RegressionResult


def effects_of(fit: Fitted, regression: Regression, options: Options) -> Effects | None:
    predictor, z = predictor_of(fit, regression), critical_z(options.level)
    return Effects(regression, predictor, coefficient_draws(fit, regression), z, options.level) if predictor else None


def coefficient_draws(fit: Fitted, regression: Regression) -> Array | None:
    draws = fit.posterior.draws if fit.posterior else None
    return None if draws is None else coefficient_values(fit, regression, draws.points)


def regression_result(fit: Fitted, regression: Regression, options: Options, progress: Progress) -> RegressionResult:
    memory, is_binary = regression.variables.memory, regression.family in ("bernoulli", "binomial")
    references = {
        node.label: str(memory[f"levels of {node}"][0])
        for piece in regression.design.pieces
        for node in piece.term
        if f"levels of {node}" in memory and f"{node.label}[T." in piece.labels[0]
    }
    result = RegressionResult(
        formula=regression.formula.text,
        family=regression.family,
        link=regression.link,
        references=references,
        chosen_priors=tuple(regression.chosen),
    )
    ratio = FAMILIES[regression.family].ratios.get(regression.link)
    with progress.stage(f"{fit.name}: effects"):
        if fit.mle.intervals:
            predictors = Predictors(fit, regression, fit.mle.intervals)
            by_column = predictors.by_column()
            overlaps = predictors.overlaps(by_column, options.level)
            result = result.adding(terms=predictors.term_tests(), predictors=by_column, overlaps=overlaps or None)
        effects = effects_of(fit, regression, options) if is_binary and not regression.groupings else None
        return result.adding(
            event=regression.response.event if is_binary else None,
            ratio_name=ratio,
            ratios=_ratios(fit, regression, options.level) if ratio else None,
            risks=tuple(effects.risks()) if effects else None,
            score=points_score(effects) if effects and regression.link == "logit" else None,
            risk_rows=AVERAGED_ROWS if effects and len(regression.variables.frame) > AVERAGED_ROWS else None,
        )


def _ratios(fit: Fitted, regression: Regression, level: float) -> dict[str, Effect]:
    """None for the constant, which is no ratio, or for a piece of a curve, which cannot change alone."""
    design, draws, ratios = regression.design, coefficient_draws(fit, regression), {}
    curved = {term for usage in usages_of(regression.formula).values() if usage.is_curve for term in usage.terms}
    straight = design.columns_of([piece for piece in design.pieces if piece.term not in curved])
    for i in np.setdiff1d(straight, regression.centring.constant):
        if estimate := fit.mle.record.parameters.get(label := regression.coefficients[i]):
            ends = estimate.best_interval[1] if estimate.best_interval else estimate.profile
            value, *bounds = np.exp(np.array([estimate.estimate, *(ends or (None, None))], float))
            ratios[label] = effect(value, bounds, None if draws is None else np.exp(draws[i]), level)
    return ratios
