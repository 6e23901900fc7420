"""The data for templates/prior.js: the parameters whose prior the reader can drag, and how each is described."""

from typing import Any, NamedTuple

from workbench.common.confidence import critical_z
from workbench.common.words import listing, terminal_safe
from workbench.report.names.formula_words import formula_words
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.results.main_models import answering_models
from workbench.results.records.descriptions import ParameterDescription
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import LivePrior, ModelReportData, ReportData
from workbench.results.records.run_results import Results

_LARGEST_SLOPE_ERROR = 0.15  # relative, for a log-likelihood to count as quadratic


class _Description(NamedTuple):
    """What the tool says of a parameter."""

    name: str  # in the menu
    measure: str  # on the axis
    has_null: bool  # whether zero means no effect
    is_ratio: bool = False  # whether it is shown exponentiated
    higher_is_better: bool = False  # only where the page's switch starts, since the reader may change it


def live_prior_data(results: Results, report_data: ReportData) -> dict[str, Any] | None:
    """Return the tool's data as JSON values, with the main models' parameters first, or None if it would offer none.

    The records must be as they were saved, since the tool shows the --prior option that would refit the model.
    """
    main_names = {model.name for model in answering_models(results)}
    models = list(zip(results.models, report_data.models, strict=True))
    main = [(model, data) for model, data in models if model.name in main_names]
    others = [(model, data) for model, data in models if model.name not in main_names]
    never_zero = {column.name for column in report_data.columns if (column.least or 0) > 0 or (column.most or 0) < 0}
    z = critical_z(results.level)
    parameters = []
    for model, data in (*main, *others):
        for prior in data.live_priors:
            description = _describe(model, prior, never_zero)
            if description is None:
                continue
            if len(models) > 1:
                description = description._replace(name=f"{description.name} in {model.label or model.name}")
            parameters.append(_as_json(model, data, prior, description, z))
    return {"level": results.level, "z": z, "parameters": parameters} if parameters else None


def _as_json(
    model: ModelResult, data: ModelReportData, prior: LivePrior, description: _Description, z: float
) -> dict[str, Any]:
    estimate = model.mle.parameters.get(prior.label)
    normal_approximation = None
    if estimate and description.has_null and _is_quadratic(estimate, z):
        normal_approximation = [estimate.estimate, estimate.se]
    profile = next((curves.profile for curves in data.curves if curves.label == prior.label), None)
    return prior.model_dump(mode="json") | {
        "label": terminal_safe(prior.label),
        "name": terminal_safe(description.name),
        "measure": terminal_safe(description.measure),
        "isRatio": description.is_ratio,
        "hasNull": description.has_null,
        "isFormula": model.regression is not None,
        "higherIsBetter": description.higher_is_better,
        "mle": normal_approximation,
        "profile": profile.model_dump(mode="json") if profile else None,
    }


def _describe(model: ModelResult, prior: LivePrior, never_zero: set[str]) -> _Description | None:
    """Return a parameter's description, or None if the tool should not offer it.

    In `arm * age`, the coefficient of arm is its effect at an age of 0. Where the ages do not reach 0, that is an
    extrapolation, about which nobody has a prior opinion. `never_zero` has the columns whose ranges leave out 0.
    """
    regression = model.regression
    is_unbounded = prior.scale == "identity"
    if regression is None:
        return _Description(prior.label, prior.label, has_null=is_unbounded)
    parameter = regression.parameters[prior.label]
    name = short_name(model, prior.label)
    if parameter.role != "coefficient":
        return _Description(name, name, has_null=False)

    conditions = _conditions(regression, parameter)
    if any(level is None and variable in never_zero for variable, level in conditions.items()):
        return None
    is_ratio = is_unbounded and prior.label in (regression.ratios or {})
    # Nothing in a run says whether its event is good or bad. Most are bad, as death is, so the switch starts there: a
    # longer time to the event is a benefit, and so is a lower value of any other effect.
    is_time_ratio = is_ratio and regression.described_outcome.link_scale == "log_time" and bool(regression.survival)
    return _Description(
        name=name + _qualifiers(regression, parameter, conditions),
        measure=_measure(regression, parameter, is_ratio),
        has_null=is_unbounded and bool(parameter.term),
        is_ratio=is_ratio,
        higher_is_better=is_time_ratio,
    )


def _conditions(regression: RegressionResult, parameter: ParameterDescription) -> dict[str, str | None]:
    """Return where a coefficient is the effect: each variable that it interacts with, at its reference level.

    A number has no level, and is held at zero.
    """
    variables = {component.variable for component in parameter.term}
    conditions: dict[str, str | None] = {}
    if not variables:
        return conditions
    for other in regression.parameters.values():
        if other.role != "coefficient" or other.part != parameter.part:
            continue
        in_other = [component.variable for component in other.term]
        if variables < set(in_other):
            conditions |= {name: regression.references.get(name) for name in in_other if name not in variables}
    return conditions


def _qualifiers(
    regression: RegressionResult, parameter: ParameterDescription, conditions: dict[str, str | None]
) -> str:
    """Return the words that follow a coefficient's name, such as ", per unit, where sex is female"."""
    text = ""
    if len(parameter.term) == 1 and parameter.term[0].level is None and parameter.term[0].basis is None:
        text += ", per unit"
    if conditions:
        words = formula_words(regression)
        clauses = (" is ".join(words.level(variable, level or "0")) for variable, level in conditions.items())
        text += f", where {listing(clauses)}"
    return text


def _measure(regression: RegressionResult, parameter: ParameterDescription, is_ratio: bool) -> str:
    if not is_ratio or not regression.ratio_name:
        return f"{scale_words(parameter.scale)} coefficient".strip()
    return f"ratio of {regression.ratio_name}s" if len(parameter.term) > 1 else regression.ratio_name


def _is_quadratic(estimate: Estimate, z: float) -> bool:
    """Return whether the log-likelihood's slope at zero should be nearly that of Wald's parabola.

    Let x be the distance from the estimate in half-widths of Wald's interval, and write the log-likelihood as
    −z²(x²/2 − a·x³ − s·x⁴). To first order in a and s, the profile interval then ends at x = a ± (1 + s), so a is its
    asymmetry and s its stretch. The slope is −z²·x·(1 − 3a·x − 4s·x²), which differs from the parabola's by a share
    of at most 3|a·x| + 4|s|·x².
    """
    low, high = estimate.profile or (None, None)
    if low is None or high is None or estimate.estimate is None or not estimate.se:
        return False
    half_width = z * estimate.se
    distance = abs(estimate.estimate) / estimate.se / z
    asymmetry = ((high + low) / 2 - estimate.estimate) / half_width
    stretch = (high - low) / 2 / half_width - 1
    return 3 * abs(asymmetry) * distance + 4 * abs(stretch) * distance**2 < _LARGEST_SLOPE_ERROR
