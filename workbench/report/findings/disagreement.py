"""Whether the MLE and the posterior agree and, where they do not, why."""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.common.words import listing, quoted
from workbench.report.names.numbers import at_most, brief, fixed
from workbench.report.names.quantity_names import prose_name
from workbench.results.records.run_results import Estimate, ModelResult, Results, Summary

MATTERS = 0.25  # standard errors
_SENSITIVE = 0.05  # ArviZ's threshold for power-scaling
_WIDTHS = (0.7, 1.5)  # posterior SDs, in standard errors, that are of the MLE's size


@dataclass(frozen=True)
class Difference:
    """Of a parameter or a derived quantity that was estimated both ways."""

    model: ModelResult
    label: str
    estimate: Estimate
    summary: Summary

    @property
    def gap(self) -> float | None:
        """Posterior mean − MLE, in standard errors."""
        mean, value, se = self.summary.mean, self.estimate.estimate, self.estimate.se
        return None if mean is None or value is None or not se else (mean - value) / se

    @property
    def pull(self) -> float:
        return self.summary.prior_pull or 0.0

    @property
    def skew(self) -> float:
        return self.summary.skew or 0.0

    @property
    def is_explained(self) -> bool:
        """Whether there is a mode, which splits the gap in two."""
        return self.summary.prior_pull is not None and self.summary.skew is not None

    @property
    def is_biased(self) -> bool:
        """Whether incidental parameters bias its MLE. They move the joint mode alike, so the bias looks like skew."""
        incidental = self.model.incidental
        return incidental is not None and self.label in incidental.shared

    @property
    def cause(self) -> str:
        """Of the larger part of the gap."""
        if abs(self.pull) > abs(self.skew):
            return "the prior's pull"
        return "the MLE's bias" if self.is_biased else "the posterior's skew"

    @property
    def distance(self) -> float:
        return abs(self.gap or 0.0)

    @property
    def matters(self) -> bool:
        return max(self.distance, abs(self.pull), abs(self.skew)) >= MATTERS


def differences(results: Results) -> list[Difference]:
    """Constants are left out."""
    return [
        Difference(model, label, estimates[label], summary)
        for model in results.models
        if model.posterior and model.posterior.status == "ok"
        for asides in [model.asides]
        for estimates, summaries in (
            (model.mle.parameters, model.posterior.parameters),
            (model.mle.derived, model.posterior.derived),
        )
        for label, summary in summaries.items()
        if label in estimates
        and estimates[label].se != 0
        and (estimates is model.mle.parameters or label not in asides)
        and (estimates[label].se is not None or label not in model.asked or model.mle.status != "ok")
    ]


def _where(results: Results, difference: Difference) -> str:
    name = prose_name(difference.model, difference.label)
    return f"{name} in {quoted(difference.model.name)}" if len(results.models) > 1 else name


def agreement(results: Results) -> str | None:
    """The headline."""
    found = differences(results)
    measured, unpinned = [d for d in found if d.gap is not None], [d for d in found if d.estimate.se is None]
    is_whole = len(measured) == len(found) and all(any(d.model is m for d in found) for m in results.models if m.k != 0)
    sentences = [*_on_means(results, measured, is_whole), *_on_widths(results, measured)]
    if unpinned:
        names = listing((_where(results, d) for d in unpinned), 4)
        sentences.append(f"The likelihood alone does not pin down {names}, so the posterior there leans on the prior.")
    return " ".join(sentences) or None


def _on_means(results: Results, measured: list[Difference], is_whole: bool) -> Iterator[str]:
    if not measured:
        return
    apart, worst = [d for d in measured if d.distance >= MATTERS], max(measured, key=lambda d: d.distance)
    if not apart:
        scope = (
            "The MLE and the posterior agree"
            if is_whole
            else "Wherever they can be compared, the MLE and the posterior agree"
        )
        yield f"{scope}: no posterior mean is more than {at_most(worst.distance, 2)} SE away."
        return
    if has_agreement := len(apart) < len(measured):
        yield (
            f"The MLE and the posterior agree, to within {MATTERS} SE, "
            f"on {len(measured) - len(apart)} of {len(measured)} estimates."
        )
    cause = f", mainly through {worst.cause}" if worst.is_explained else ""
    yield (
        f"{'They' if has_agreement else 'The MLE and the posterior'} differ{' most' * (len(apart) > 1)} on "
        f"{_where(results, worst)}, by {fixed(worst.distance, 1)} SE{cause}."
    )


def _on_widths(results: Results, measured: list[Difference]) -> Iterator[str]:
    """Means that agree do not make intervals that do."""
    widths = [(d, (d.summary.sd or 0.0) / (d.estimate.se or 1.0)) for d in measured if d.distance < MATTERS]
    for word, names in (
        ("narrower", [_where(results, d) for d, width in widths if width < _WIDTHS[0]]),
        ("wider", [_where(results, d) for d, width in widths if width > _WIDTHS[1]]),
    ):
        if names:
            yield f"The posterior of {listing(names, 4)} is much {word} than the standard error suggests."


def explanations(results: Results) -> list[str]:
    """A sentence for each estimate where the difference matters."""
    sentences, found = [], differences(results)
    for d in found:
        if d.gap is not None and d.matters:
            rest = "the MLE's bias and skew together put" if d.is_biased else "skew moves"
            why = f" The prior pulls the mode {_move(d.pull)}, and {rest} the mean {_move(d.skew)}."
            sentences.append(
                f"For {_where(results, d)}, the posterior mean is {fixed(d.distance)} SE "
                f"{'above' if d.gap > 0 else 'below'} the MLE.{why * d.is_explained}{_sensitivity(d.summary, d.pull)}"
            )
    for d in (d for d in found if d.estimate.se is None):
        mle = "there is no MLE" if d.estimate.estimate is None else f"the MLE is {brief(d.estimate.estimate)}, a limit"
        sentences.append(
            f"For {_where(results, d)}, {mle}, while the posterior mean is {brief(d.summary.mean)}. "
            "The data leave a range of values about equally likely, and the prior decides among them."
        )
    return sentences


def _move(shift: float) -> str:
    return "hardly at all" if abs(shift) < 0.005 else f"{fixed(abs(shift))} SE {'up' if shift > 0 else 'down'}"


def in_conflict(summary: Summary) -> bool:
    """Sensitive to both the prior and the likelihood, which pull a long way apart."""
    sensitive = min(summary.prior_sensitivity or 0.0, summary.likelihood_sensitivity or 0.0) >= _SENSITIVE
    return sensitive and abs(summary.prior_pull or 0.0) >= 1


def _sensitivity(summary: Summary, pull: float) -> str:
    to_prior, to_data = summary.prior_sensitivity or 0.0, summary.likelihood_sensitivity or 0.0
    if to_prior < _SENSITIVE:
        return ""
    meaning = (
        "a strong prior over weak data"
        if to_data < _SENSITIVE
        else "a conflict between prior and data"
        if abs(pull) >= 1
        else "that both matter"
    )
    return (
        f" Its power-scaling sensitivity is {fixed(to_prior)} to the prior and {fixed(to_data)} to the likelihood, "
        f"which suggests {meaning}."
    )
