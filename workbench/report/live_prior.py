"""Data for templates/prior.js: the parameters whose prior the reader can drag."""

from typing import Any

from workbench.formula.syntax import Node
from workbench.levels import critical_z
from workbench.plain import plain
from workbench.report.lexicon import Lexicon, level_words
from workbench.results.exhibits import Exhibits, LivePrior, ModelExhibits
from workbench.results.leaders import answering_models
from workbench.results.records import Estimate, ModelResult, Results
from workbench.words import listing

_SLOPE_ERROR = 0.15


def live_prior_data(results: Results, exhibits: Exhibits) -> dict[str, Any] | None:
    """From the records as they were saved, since it shows the option that would refit."""
    leaders = [model.name for model in answering_models(results)]
    pairs = sorted(zip(results.models, exhibits.models, strict=True), key=lambda pair: pair[0].name not in leaders)
    z, columns = critical_z(results.level), exhibits.columns
    never_zero = {own.name for own in columns if (own.least or 0) > 0 or (own.most or 0) < 0}
    found = (_item(m, shown, prior, len(pairs) > 1, never_zero, z) for m, shown in pairs for prior in shown.live_priors)
    items = list(filter(None, found))
    return {"level": results.level, "z": z, "parameters": items} if items else None


def _item(
    model: ModelResult, shown: ModelExhibits, prior: LivePrior, is_one_of_many: bool, never_zero: set[str], z: float
) -> dict[str, Any] | None:
    label, regression, estimate = prior.label, model.regression, model.mle.parameters.get(prior.label)
    name, measure, has_null = label, label, prior.scale == "identity"
    if regression:
        lexicon = Lexicon(regression)
        name, coefficient = lexicon.parameter(label, False), lexicon.coefficient(label)
        measure = f"{lexicon.scale(coefficient[0])} coefficient".strip() if coefficient else name
        has_null &= bool(coefficient and coefficient[1])
        where = _where(lexicon, model, label)
        if any(level is None and node.kind == "column" and node.text in never_zero for node, level in where.items()):
            return None  # it is the effect in a row unlike any that was seen
        name += ", per unit" * bool(coefficient and [part.level for part in coefficient[1]] == [None])
        sides = (level_words(node, level or "0") for node, level in where.items())
        name += f", where {listing(map(' is '.join, sides))}" * bool(where)
    is_ratio = bool(regression and prior.scale == "identity" and label in (regression.ratios or {}))
    if regression and is_ratio:
        is_interaction = bool(coefficient and len(coefficient[1]) > 1)
        measure = f"ratio of {regression.ratio_name}s" if is_interaction else regression.ratio_name or measure
    profile = next((curves.profile for curves in shown.curves if curves.label == label), None)
    return prior.model_dump(mode="json") | {
        "label": plain(label),
        "name": plain(name + f" in {model.label or model.name}" * is_one_of_many),
        "measure": plain(measure),
        "isRatio": is_ratio,
        "hasNull": has_null,
        "isFormula": bool(regression),
        "higherIsBetter": bool(regression and is_ratio and regression.ratio_name == "time ratio"),
        "mle": [estimate.estimate, estimate.se] if estimate and has_null and _is_quadratic(estimate, z) else None,
        "profile": profile and profile.model_dump(mode="json"),
    }


def _where(lexicon: Lexicon, model: ModelResult, label: str) -> dict[Node, str | None]:
    """The variables that it interacts with, each with the reference level at which it holds, or none for zero."""
    owner, parts = lexicon.coefficient(label) or ("", ())
    own, references = {part.variable for part in parts}, lexicon.regression.references
    others = filter(None, map(lexicon.coefficient, model.posterior.parameters if model.posterior and own else ()))
    wider = ([part.variable for part in other] for name, other in others if name == owner)
    return {node: references.get(node.label) for term in wider if own < set(term) for node in term if node not in own}


def _is_quadratic(estimate: Estimate, z: float) -> bool:
    """Whether its profile interval promises that the slope at zero is nearly that of Wald's parabola."""
    low, high = estimate.profile or (None, None)
    if low is None or high is None or estimate.estimate is None or not estimate.se:
        return False
    distance, reach = abs(estimate.estimate) / estimate.se / z, z * estimate.se
    skew, stretch = ((high + low) / 2 - estimate.estimate) / reach, (high - low) / 2 / reach - 1
    return 3 * abs(skew) * distance + 4 * abs(stretch) * distance**2 < _SLOPE_ERROR
