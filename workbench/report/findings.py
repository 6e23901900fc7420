"""The sentences with which a report opens, written from the numbers."""

from dataclasses import dataclass

from workbench.report.cautions import cautions
from workbench.report.differences import agreement
from workbench.report.numbers import brief, interval, level_text
from workbench.report.support import leading_model, support
from workbench.results.records import Estimate, Results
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
    known = [(label, e) for label, e in (model.mle.derived or model.mle.parameters).items() if e.estimate is not None]
    phrases, named = [], set()
    for label, estimate in known[:_MOST_ESTIMATES]:
        kind, ends = best_interval(estimate) or ("", "")
        prefix = "" if kind in named else f"{level_text(results.level)} {kind} interval "
        phrases.append(f"{label} is {brief(estimate.estimate)}" + (f" ({prefix}{ends})" if ends else ""))
        named.add(kind)
    opening = f"In {quoted(model.name)}" if len(results.models) > 1 else "By maximum likelihood"
    return f"{opening}, {listing(phrases)}." if phrases else None
