"""Data for templates/prior.js: the parameters whose prior the reader can drag."""

from typing import Any

from workbench.common.confidence import critical_z
from workbench.common.words import listing, plain
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.results.main_models import answering_models
from workbench.results.records.descriptions import ParameterDescription
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import LivePrior, ModelReportData, ReportData
from workbench.results.records.run_results import Estimate, ModelResult, Results

_SLOPE_ERROR = 0.15


def live_prior_data(results: Results, exhibits: ReportData) -> dict[str, Any] | None:
    """From the records as they were saved, since it shows the option that would refit."""
    leaders = [model.name for model in answering_models(results)]
    pairs = sorted(zip(results.models, exhibits.models, strict=True), key=lambda pair: pair[0].name not in leaders)
    z, columns = critical_z(results.level), exhibits.columns
    never_zero = {own.name for own in columns if (own.least or 0) > 0 or (own.most or 0) < 0}
    found = (_item(m, shown, prior, len(pairs) > 1, never_zero, z) for m, shown in pairs for prior in shown.live_priors)
    items = list(filter(None, found))
    return {"level": results.level, "z": z, "parameters": items} if items else None


def _item(
    model: ModelResult, shown: ModelReportData, prior: LivePrior, is_one_of_many: bool, never_zero: set[str], z: float
) -> dict[str, Any] | None:
    label, regression, estimate = prior.label, model.regression, model.mle.parameters.get(prior.label)
    name, measure, has_null = label, label, prior.scale == "identity"
    is_ratio = bool(regression and prior.scale == "identity" and label in (regression.ratios or {}))
    if regression:
        parameter, words = regression.parameters[label], formula_words(regression)
        name = measure = short_name(model, label)
        has_null &= parameter.role == "coefficient" and bool(parameter.term)
        if parameter.role == "coefficient":
            measure = f"{scale_words(parameter.scale)} coefficient".strip()
            where = _where(regression, parameter)
            if any(level is None and variable in never_zero for variable, level in where.items()):
                return None  # it is the effect in a row unlike any that was seen
            if [(part.level, part.basis) for part in parameter.term] == [(None, None)]:
                name += ", per unit"
            if where:
                name += f", where {listing(' is '.join(words.level(v, level or '0')) for v, level in where.items())}"
        if is_ratio and regression.ratio_name:
            measure = f"ratio of {regression.ratio_name}s" if len(parameter.term) > 1 else regression.ratio_name
    profile = next((curves.profile for curves in shown.curves if curves.label == label), None)
    return prior.model_dump(mode="json") | {
        "label": plain(label),
        "name": plain(name + f" in {model.label or model.name}" * is_one_of_many),
        "measure": plain(measure),
        "isRatio": is_ratio,
        "hasNull": has_null,
        "isFormula": bool(regression),
        "higherIsBetter": bool(
            regression and is_ratio and regression.described_outcome.link_scale == "log_time" and regression.survival
        ),
        "mle": [estimate.estimate, estimate.se] if estimate and has_null and _is_quadratic(estimate, z) else None,
        "profile": profile and profile.model_dump(mode="json"),
    }


def _where(regression: RegressionResult, parameter: ParameterDescription) -> dict[str, str | None]:
    """The variables that it interacts with, each with the reference level at which it holds, or none for zero."""
    own, where = {component.variable for component in parameter.term}, dict[str, str | None]()
    for other in regression.parameters.values() if own else ():
        variables = [component.variable for component in other.term]
        if (other.role, other.part) == ("coefficient", parameter.part) and own < set(variables):
            where |= {variable: regression.references.get(variable) for variable in variables if variable not in own}
    return where


def _is_quadratic(estimate: Estimate, z: float) -> bool:
    """Whether its profile interval promises that the slope at zero is nearly that of Wald's parabola."""
    low, high = estimate.profile or (None, None)
    if low is None or high is None or estimate.estimate is None or not estimate.se:
        return False
    distance, reach = abs(estimate.estimate) / estimate.se / z, z * estimate.se
    skew, stretch = ((high + low) / 2 - estimate.estimate) / reach, (high - low) / 2 / reach - 1
    return 3 * abs(skew) * distance + 4 * abs(stretch) * distance**2 < _SLOPE_ERROR
