"""What is said of a formula's model beyond its coefficients: ratios, tests of terms, and risks."""

from dataclasses import replace
from typing import Any

import numpy as np

from workbench.analysis.coefficients import coefficient_gradients, coefficient_values, predictor_of
from workbench.analysis.effects import AVERAGED_ROWS, Effects, effect
from workbench.analysis.fitted import Fitted
from workbench.analysis.points import points_score
from workbench.arrays import Array
from workbench.formula.families import FAMILIES
from workbench.formula.regression import Regression
from workbench.formula.terms import Term, term_label
from workbench.inference.dropping import without
from workbench.inference.likelihood_ratio import ZERO_STATISTIC, p_value
from workbench.inference.maximum import Maximum
from workbench.levels import critical_z
from workbench.options import Options
from workbench.progress import Progress
from workbench.results.records import Effect, RegressionResult, TermTest

_MOST_TERMS = 100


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
        formula=regression.formula.text, family=regression.family, link=regression.link, references=references
    )
    ratio = FAMILIES[regression.family].ratios.get(regression.link)
    with progress.stage(f"{fit.name}: effects"):
        effects = effects_of(fit, regression, options) if is_binary and not regression.groupings else None
        return result.adding(
            event=regression.response.event if is_binary else None,
            ratio_name=ratio,
            ratios=_ratios(fit, regression, options.level) if ratio else None,
            terms=tuple(_term_tests(fit, regression, fit.mle.maximum)) if fit.mle.maximum else None,
            risks=tuple(effects.risks()) if effects else None,
            score=points_score(effects) if effects and regression.link == "logit" else None,
            risk_rows=AVERAGED_ROWS if effects and len(regression.variables.frame) > AVERAGED_ROWS else None,
        )


def _ratios(fit: Fitted, regression: Regression, level: float) -> dict[str, Effect]:
    draws, ratios = coefficient_draws(fit, regression), {}
    for i, label in enumerate(regression.coefficients):
        estimate = fit.mle.record.parameters.get(label)
        if estimate and (i or () not in regression.formula.terms):
            ends = estimate.profile or estimate.wald
            value, *bounds = np.exp(np.array([estimate.estimate, *(ends or (None, None))], float))
            ratios[label] = effect(value, bounds, None if draws is None else np.exp(draws[i]), level)
    return ratios


def _term_tests(fit: Fitted, regression: Regression, maximum: Maximum) -> list[TermTest]:
    """Each term against the model that lacks it. Interactions that contain it are left out of both (type II)."""
    design, gradients = regression.design, coefficient_gradients(fit, regression, maximum.x)

    def dropping(terms: list[Term]) -> tuple[float, int] | None:
        return without(maximum, gradients[design.columns_of([piece for piece in design.pieces if piece.term in terms])])

    tests = []
    for term in [term for term in regression.formula.terms if term][:_MOST_TERMS]:
        containing = [other for other in regression.formula.terms if set(term) < set(other)]
        larger, smaller = dropping(containing), dropping([term, *containing])
        fields: dict[str, Any] = {"statistic": None, "df": None, "p": None}
        if larger and smaller and smaller[0] < larger[0] + ZERO_STATISTIC + 1e-12 * abs(larger[0]):
            statistic, df = max(2 * (larger[0] - smaller[0]), 0.0), smaller[1] - larger[1]
            statistic *= statistic >= ZERO_STATISTIC
            fields = {"statistic": statistic, "df": df, "p": p_value(statistic, df, False) if df > 0 else None}
            if (gaussian := fit.mle.gaussian) and df > 0:
                fields["p_exact"] = replace(gaussian, residual_df=gaussian.residual_df + larger[1]).f_test(
                    statistic, df
                )
        tests.append(
            TermTest(term=term_label(term), **fields).adding(without=tuple(map(term_label, containing)) or None)
        )
    return tests
