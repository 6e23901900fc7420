"""Name the scale of a formula's outcome and of its coefficients.

The scale follows from the family, the link, the offset and the outcome's transform. It is saved with the fit, and
decides which effects are reported and what each is called.
"""

import math

from workbench.formula.families.catalogue import FAMILIES, OF_COUNTS
from workbench.formula.families.family import Family
from workbench.formula.families.supports import COUNT
from workbench.formula.language.syntax import Node, unwrapped
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import usages_of
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Event, LinkScale, Outcome, OutcomeScale

_LOG_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
_BY_LINK: dict[str, LinkScale] = {"identity": "identity", "logit": "log_odds", "probit": "probit", "cloglog": "cloglog"}


def describe_outcome(formula: Formula, family: str, link: str, event: Event | None, has_time: bool) -> Outcome:
    """Return the record of an outcome's scales. `has_time` says whether there is a time by which to give a risk."""
    scale = _outcome_scale(formula, FAMILIES[family], link, event is not None, has_time)
    outcome = Outcome(scale=scale, link_scale=_link_scale(FAMILIES[family], link, scale))
    if scale == "log_measurement":
        return extended(outcome, log_base=_log_base(formula.outcome))
    return extended(outcome, event=event)


def _outcome_scale(formula: Formula, family: Family, link: str, has_event: bool, has_time: bool) -> OutcomeScale:
    if family.kind.has_levels:
        return "level"
    if family.is_timed and has_time:
        return "probability_by_time"
    if formula.is_timed:
        return "time"
    if family.support is COUNT and link == "log" and formula.offsets:
        return "count_per_exposure"
    if has_event:
        return "probability"
    if _log_base(formula.outcome):
        return "log_measurement"
    return "measurement" if _is_measurement(formula.outcome) else "transformed"


def _link_scale(family: Family, link: str, scale: OutcomeScale) -> LinkScale:
    if link != "log":
        return _BY_LINK[link]
    if family.kind.predictor_is_log_hazard:
        return "log_hazard"
    if family.kind.predictor_is_log_time:
        return "log_time"
    if scale == "probability":
        return "log_risk"
    return "log_rate" if family.support is COUNT else "log_mean"


def further_scale(family: str, parameter: str) -> LinkScale:
    """Return the scale of the coefficients in a further parameter's formula."""
    return "log_odds" if FAMILIES[family].further[parameter].links[0] == "logit" else "log"


def ratio_name(formula: Formula, name: str, link: str, outcome: Outcome) -> str | None:
    """Return what exp(coefficient) is called in the named family, or None if it is no ratio."""
    family = FAMILIES[name]
    if outcome.scale == "log_measurement":  # a ratio of mean logs would change with the units
        return None
    if any(parameter.weighs_count_part and parameter.name in formula.parts for parameter in family.parameters):
        return OF_COUNTS
    if family.kind.predictor_is_log_time:
        in_shape = {column for part in formula.further for column in usages_of(part)}
        # Where a column changes the shape too, each quantile of the time has its own ratio.
        if not in_shape.isdisjoint(usages_of(formula)):
            return "ratio of medians" if family.scale_is_median else f"ratio of {family.title} scales"
        if not formula.is_timed:  # it may be a cost or a concentration
            return "ratio of medians"
    if outcome.link_scale == "log_risk" and family.is_proportional:
        return "risk ratio"
    return family.ratios.get(link)


def _log_base(node: Node) -> float | None:
    """Return the base, if this is the log of a measurement. log(y + 1) is none: its ratios change with y's units."""
    node = unwrapped(node)
    if not node.is_call(*_LOG_BASES) or not node.args or not _is_measurement(node.args[0]):
        return None
    if len(node.args) == 1:
        return _LOG_BASES[node.text]
    base = node.args[1]
    if base.kind == "keyword":
        base = base.args[0]
    return float(base.text) if base.kind == "number" else None


def _is_measurement(node: Node) -> bool:
    """Return whether it keeps its zero: a column in any units, or a sum, product or quotient of different columns."""
    node = unwrapped(node)
    if node.kind == "column":
        return True
    if node.kind == "sum":
        return all(map(_is_measurement, node.args))
    if node.is_operator("-", operands=1):
        return _is_measurement(node.args[0])
    if not node.is_operator("*", "/"):
        return False
    left, right = node.args
    if not right.columns:
        return _is_measurement(left)
    if not left.columns:
        return node.text == "*" and _is_measurement(right)
    return left.columns != right.columns
