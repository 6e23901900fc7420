"""The sentences with which a report opens, written from the numbers."""

import re
from dataclasses import dataclass

from workbench.report.cautions import cautions
from workbench.report.differences import agreement
from workbench.report.numbers import ABSENT, brief, interval, level_text
from workbench.report.regression_tables import ratio_interval, ratio_text
from workbench.report.support import leading_model, support
from workbench.results.records import Estimate, ModelResult, RegressionResult, Results
from workbench.words import listing, quoted

_MOST_ESTIMATES = 4


@dataclass(frozen=True)
class Findings:
    answers: list[str]
    cautions: list[str]


def findings(results: Results) -> Findings:
    answers = [*support(results), _estimates(results), agreement(results)]
    return Findings([answer for answer in answers if answer], cautions(results))


def best_interval(estimate: Estimate) -> tuple[str, str] | None:
    """Its kind and its text."""
    for kind, ends in (("exact", estimate.exact), ("profile", estimate.profile), ("Wald", estimate.wald)):
        if ends:
            return kind, interval(ends)
    return None


def _estimates(results: Results) -> str | None:
    model = leading_model(results)
    if model is None:
        return None
    if model.regression and model.regression.terms:
        return _effects(results, model, model.regression)
    known = [(label, e) for label, e in (model.mle.derived or model.mle.parameters).items() if e.estimate is not None]
    phrases, named = [], set()
    for label, estimate in known[:_MOST_ESTIMATES]:
        kind, ends = best_interval(estimate) or ("", "")
        prefix = "" if kind in named else f"{level_text(results.level)} {kind} interval "
        phrases.append(f"{label} is {brief(estimate.estimate)}" + (f" ({prefix}{ends})" if ends else ""))
        named.add(kind)
    opening = f"In {quoted(model.name)}" if len(results.models) > 1 else "By maximum likelihood"
    return f"{opening}, {listing(phrases)}." if phrases else None


def _effects(results: Results, model: ModelResult, regression: RegressionResult) -> str:
    """The clearest terms first, in the field's own measure."""
    p_values = {t.term: p for t in regression.terms or () if (p := t.p if t.p_exact is None else t.p_exact) is not None}
    clear = sorted((term for term, p in p_values.items() if p < 1 - results.level), key=p_values.__getitem__)
    unclear = [term for term in p_values if term not in clear]
    of_event = f" for {regression.event}" if regression.event else ""
    sentences = []
    if clear:
        sentences.append(f"the outcome is clearly associated with {listing(clear)}")
    if unclear:
        sentences.append(
            f"{'while ' * bool(clear)}the data show no clear association with {listing(unclear, last='or')}"
        )
    opening = (
        f"In {quoted(model.name)}, by LR tests at the {level_text(1 - results.level)} level, "
        if len(results.models) > 1
        else f"By LR tests at the {level_text(1 - results.level)} level, "
    )
    summary = f"{opening}{', '.join(sentences)}." if sentences else ""

    # A coefficient that is part of an interaction or of a curve means little alone.
    simple = [
        t.term for t in regression.terms or () if not t.without and not t.term.startswith(("poly(", "bs(", "ns("))
    ]
    phrases: list[str] = []
    for term in [term for term in clear or unclear or simple if term in simple]:
        for label, estimate in model.mle.parameters.items():
            if re.sub(r"\[[^\]]*\]", "", label) == term and estimate.estimate is not None:
                ratio = (regression.ratios or {}).get(label)
                value = ratio_text(ratio.estimate, ratio) if ratio else brief(estimate.estimate)
                ends = ratio_interval(ratio.interval, ratio) if ratio else (best_interval(estimate) or ("", ABSENT))[1]
                unit = re.fullmatch(r"([^:]*)\[T\.([^\]]*)\]", label)
                subject = (
                    f"for {unit[1]} {unit[2]} against {regression.references.get(unit[1])}"
                    if unit
                    else f"per unit of {label}"
                )
                phrases.append(
                    f"{value} {subject} ({'' if phrases else f'{level_text(results.level)} interval '}{ends})"
                )
    measure = regression.ratio_name or (
        "change in the mean" if regression.link == "identity" else f"change in the {regression.link}"
    )
    return f"{summary} The {measure}{of_event} is {listing(phrases[:_MOST_ESTIMATES])}.".strip() if phrases else summary
