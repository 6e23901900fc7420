"""The scale of a formula's outcome and of its coefficients, from the family, the link, the offset and the transform."""

import math

from workbench.formula.families.catalogue import COUNT, FAMILIES, OF_COUNTS, Kind
from workbench.formula.language.syntax import Node, unwrapped
from workbench.formula.language.terms import Formula
from workbench.formula.language.usage import usages_of
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Event, LinkScale, Outcome, OutcomeScale

_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}
_BY_LINK: dict[str, LinkScale] = {"identity": "identity", "logit": "log_odds", "probit": "probit", "cloglog": "cloglog"}


def describe_outcome(formula: Formula, family: str, link: str, event: Event | None, has_time: bool) -> Outcome:
    """`has_time` says whether there is a time by which to give a risk."""
    scale = _outcome_scale(formula, family, link, event is not None, has_time)
    outcome = Outcome(scale=scale, link_scale=_link_scale(family, link, scale))
    if scale == "log_measurement":
        return extended(outcome, log_base=_log_base(formula.outcome))
    return extended(outcome, event=event)


def _outcome_scale(formula: Formula, name: str, link: str, has_event: bool, has_time: bool) -> OutcomeScale:
    family = FAMILIES[name]
    if family.kind in (Kind.ORDERED, Kind.LABELS):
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


def _link_scale(name: str, link: str, scale: OutcomeScale) -> LinkScale:
    family = FAMILIES[name]
    if link != "log":
        return _BY_LINK[link]
    if family.is_timed:
        return "log_hazard" if family.kind is Kind.COX else "log_time"
    if scale == "probability":
        return "log_risk"
    return "log_rate" if family.support is COUNT else "log_mean"


def further_scale(family: str, parameter: str) -> LinkScale:
    """Of the coefficients in a further parameter's formula."""
    return "log_odds" if FAMILIES[family].further[parameter].links[0] == "logit" else "log"


def ratio_name(formula: Formula, name: str, link: str, outcome: Outcome) -> str | None:
    """What exp(coefficient) is, if it is any ratio."""
    family = FAMILIES[name]
    if outcome.scale == "log_measurement":  # a ratio of mean logs would change with the units
        return None
    if "psi" in formula.parts:
        return OF_COUNTS
    if family.kind is Kind.TIME:
        in_shape = {name for part in formula.further for name in usages_of(part)}
        # Where a column changes the shape too, each quantile of the time has its own ratio. The scale is the median,
        # except in a Weibull.
        if not in_shape.isdisjoint(usages_of(formula)):
            return "ratio of Weibull scales" if name == "weibull" else "ratio of medians"
        if not formula.is_timed:  # it may be a cost or a concentration
            return "ratio of medians"
    if outcome.link_scale == "log_risk" and family.is_proportional:
        return "risk ratio"
    return family.ratios.get(link)


def _log_base(node: Node) -> float | None:
    """The base, if this is the logarithm of a measurement. log(y + 1) is none: its ratios change with y's units."""
    node = unwrapped(node)
    if node.kind != "call" or node.text not in _BASES or not node.args or not _is_measurement(node.args[0]):
        return None
    if len(node.args) == 1:
        return _BASES[node.text]
    base = node.args[1].args[0] if node.args[1].kind == "keyword" else node.args[1]
    return float(base.text) if base.kind == "number" else None


def _is_measurement(node: Node) -> bool:
    """Whether it keeps its own zero: a column in any units, or a sum, a product or a quotient of different columns."""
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
