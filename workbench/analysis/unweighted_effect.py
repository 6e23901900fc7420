"""Fit a model again without its propensity weights, for the report to set its named effect beside the weighted one."""

from dataclasses import replace

from workbench.fitting.fit import Fit
from workbench.formula.builder import declare
from workbench.quantities.predictor_contrasts import Contrasts
from workbench.results.records.base import extended, updated
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.weight_results import Unweighted


def with_unweighted_effect(result: RegressionResult, weighted: Fit) -> RegressionResult:
    """Return the result of a fit with its unweighted effect too, if it has propensity weights and that effect."""
    if result.propensity is None or not result.effects or weighted.regression is None:
        return result
    regression = weighted.regression.without_propensity()
    regression = replace(regression, question=replace(regression.question, by=()))
    options = replace(weighted.options, sample=False, derive=())
    plain = weighted.alike(declare(weighted.name, regression), options, None)
    if plain.summariser is None:
        return result
    record = plain.mle.record
    contrasts = Contrasts(regression, plain.model, plain.exposures, plain.summariser, record.parameters)
    unweighted = Unweighted(
        contrasts=contrasts.by_column().get(result.propensity.exposure, ()),
        derived={label: record.derived[label] for label in result.quantities if label in record.derived},
    )
    return updated(result, propensity=extended(result.propensity, unweighted=unweighted))
