"""The leading model's main estimates, in a sentence or two."""

import re

from workbench.report.numbers import brief, interval, level_text
from workbench.report.regression_tables import ratio_interval, ratio_text
from workbench.report.support import leading_model
from workbench.results.records import Estimate, ModelResult, RegressionResult, Results
from workbench.words import listing, quoted

_MOST = 4

type Phrase = tuple[str, str, str]  # the estimate in words, the kind of its interval, and the interval


def headline_estimates(results: Results) -> str | None:
    model = leading_model(results)
    if model is None:
        return None
    several = len(results.models) > 1
    if model.regression and model.regression.terms:
        opening = f"In {quoted(model.name)}, by" if several else "By"
        return f"{opening} {_associations(model, model.regression, results.level)}"
    known = [(label, e) for label, e in (model.mle.derived or model.mle.parameters).items() if e.estimate is not None]
    phrases = [(f"{label} is {brief(e.estimate)}", *_best_interval(e)) for label, e in known]
    opening = f"In {quoted(model.name)}" if several else "By maximum likelihood"
    return f"{opening}, {_joined(phrases, results.level)}." if phrases else None


def _best_interval(estimate: Estimate) -> tuple[str, str]:
    kinds = {"exact": estimate.exact, "profile": estimate.profile, "Wald": estimate.wald}
    return next(((kind, interval(ends)) for kind, ends in kinds.items() if ends), ("", ""))


def _joined(phrases: list[Phrase], level: float) -> str:
    """Each kind of interval is named the first time that it appears."""
    named, texts = set(), []
    for words, kind, ends in phrases[:_MOST]:
        prefix = "" if kind in named else f"{level_text(level)} {kind} interval "
        texts.append(f"{words} ({prefix}{ends})" if kind else words)
        named.add(kind)
    return listing(texts)


def _associations(model: ModelResult, regression: RegressionResult, level: float) -> str:
    """The clearest terms first, in the field's own measure."""
    tests = regression.terms or ()
    p_values = {t.term: p for t in tests if (p := t.p if t.p_exact is None else t.p_exact) is not None}
    clear = sorted((term for term, p in p_values.items() if p < 1 - level), key=p_values.__getitem__)
    unclear = [t.term for t in tests if t.term not in clear]
    clauses = [f"the outcome is clearly associated with {listing(clear)}"] if clear else []
    clauses += [f"the data show no clear association with {listing(unclear, last='or')}"] if unclear else []
    kind = "F" if any(t.p_exact is not None for t in tests) else "LR"
    summary = f"{kind} tests at the {level_text(1 - level)} level, {', while '.join(clauses)}."

    # A coefficient that is part of an interaction or of a curve means little alone.
    simple = {t.term for t in tests if not t.without and not re.search(r":|^(poly|bs|ns)\(|\^", t.term)}
    phrases = [
        _coefficient(label, estimate, regression)
        for term in clear or unclear
        for label, estimate in model.mle.parameters.items()
        if term in simple and re.sub(r"\[T\.[^\]]*\]$", "", label) == term and estimate.estimate is not None
    ]
    measure = regression.ratio_name or f"change in the {'mean' if regression.link == 'identity' else regression.link}"
    of_event = f" of {regression.event}" if regression.event else ""
    return f"{summary} The {measure}{of_event} is {_joined(phrases, level)}." if phrases else summary


def _coefficient(label: str, estimate: Estimate, regression: RegressionResult) -> Phrase:
    subject = f"per unit of {label}"
    if level := re.fullmatch(r"(.*)\[T\.([^\]]*)\]", label):
        subject = f"for {level[1]} {level[2]} against {regression.references.get(level[1])}"
    elif any((risk.predictor, risk.change) == (label, "1 against 0") for risk in regression.risks or ()):
        subject = f"for {label}"
    kind, ends = _best_interval(estimate)
    if ratio := (regression.ratios or {}).get(label):
        return f"{ratio_text(ratio.estimate, ratio)} {subject}", kind, ratio_interval(ratio.interval, ratio)
    return f"{brief(estimate.estimate)} {subject}", kind, ends
