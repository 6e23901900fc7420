"""Whether the MLE and the posterior agree and, where they do not, why.

The gap between the posterior mean and the MLE is measured in standard errors, and split at the posterior mode:

    mean − MLE = (mode − MLE) + (mean − mode) = the prior's pull + the posterior's skew.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from workbench.common.words import listing, quoted
from workbench.report.names.method_names import estimate_noun, posterior_name
from workbench.report.names.numbers import at_most, brief, fixed
from workbench.report.names.quantity_names import prose_name
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import Summary
from workbench.results.records.run_results import Results

NOTABLE_SHIFT = 0.25  # in standard errors; a smaller one has no practical effect
_CONFLICTING_PULL = 1  # in standard errors
_NEGLIGIBLE_SHIFT = 0.005  # it would be printed as 0.00
_SENSITIVE = 0.05  # ArviZ's threshold for power-scaling
# Between these multiples of the standard error, a posterior SD is of the same size.
_MUCH_NARROWER = 0.7
_MUCH_WIDER = 1.5
_MOST_NAMED = 4


@dataclass(frozen=True)
class Difference:
    """A parameter or a derived quantity that was estimated both ways."""

    model: ModelResult
    label: str
    estimate: Estimate
    summary: Summary

    @property
    def gap(self) -> float | None:
        """The posterior mean less the MLE, in standard errors."""
        if self.summary.mean is None or self.estimate.estimate is None or not self.estimate.standard_error:
            return None
        return (self.summary.mean - self.estimate.estimate) / self.estimate.standard_error

    @property
    def distance(self) -> float:
        """The size of the gap, or 0 if there is none to measure."""
        return abs(self.gap or 0.0)

    @property
    def pull(self) -> float:
        """The posterior mode less the MLE, in standard errors."""
        return self.summary.prior_pull or 0.0

    @property
    def skew(self) -> float:
        """The posterior mean less the mode, in standard errors."""
        return self.summary.skew or 0.0

    @property
    def reported_by_reml(self) -> float | None:
        """REML's estimate, if the tables give that in place of the MLE."""
        reported = self.estimate.reported
        return reported.estimate if reported and reported.kind == "reml" else None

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
        """The cause of the larger part of the gap, in words."""
        if abs(self.pull) > abs(self.skew):
            return "the prior's pull"
        return "the MLE's bias" if self.is_biased else "the posterior's skew"

    @property
    def matters(self) -> bool:
        """Whether the gap, or either part of it, is large enough to explain."""
        return max(self.distance, abs(self.pull), abs(self.skew)) >= NOTABLE_SHIFT


def differences(results: Results) -> list[Difference]:
    """Return everything that has both an MLE and a reliable posterior, except constants."""
    return [difference for model in results.models for difference in _differences_in(model)]


def _differences_in(model: ModelResult) -> Iterator[Difference]:
    posterior = model.posterior
    if posterior is None or posterior.status != "ok":
        return
    asides = model.asides
    derived = {label: summary for label, summary in posterior.derived.items() if label not in asides}
    for estimates, summaries in ((model.mle.parameters, posterior.parameters), (model.mle.derived, derived)):
        for label, summary in summaries.items():
            estimate = estimates.get(label)
            if estimate is None or estimate.standard_error == 0:
                continue
            # At a regular maximum, a quantity of --derive lacks an SE by its form, and not for want of data.
            if estimate.standard_error is None and label in model.asked and model.mle.status == "ok":
                continue
            if model.mle.places and not _has_fair_standard_error(model, label, estimate):
                continue
            yield Difference(model, label, estimate, summary)


def _has_fair_standard_error(model: ModelResult, label: str, estimate: Estimate) -> bool:
    """Return whether, with a place held, an estimate's standard error or its lack of one shows what the data say."""
    if estimate.se is None:
        is_by_form = label in (model.mle.places or ()) or label in model.mle.derived
        return not is_by_form
    (low, high), (wald_low, wald_high) = estimate.profile or (None, None), estimate.wald or (None, None)
    if low is None or high is None or wald_low is None or wald_high is None:
        return False
    return high - low < _MUCH_WIDER * (wald_high - wald_low)


def _name(results: Results, difference: Difference) -> str:
    name = prose_name(difference.model, difference.label)
    return f"{name} in {quoted(difference.model.name)}" if len(results.models) > 1 else name


def agreement(results: Results) -> str:
    """Return the finding on whether the two methods agree, which is empty if there is nothing to compare."""
    compared = differences(results)
    measured = [difference for difference in compared if difference.gap is not None]
    sampled_models = {difference.model.name for difference in compared}
    covers_every_model = all(model.name in sampled_models for model in results.models if model.k != 0)
    has_places = any(model.mle.places for model in results.models)
    is_complete = covers_every_model and len(measured) == len(compared) and not has_places
    sentences = [*_on_means(results, measured, is_complete), *_on_widths(results, measured)]
    if without_se := [
        _name(results, difference) for difference in compared if difference.estimate.standard_error is None
    ]:
        names = listing(without_se, _MOST_NAMED)
        sentences.append(
            f"The likelihood alone does not determine {names} closely, so the posterior there depends on the prior."
        )
    return " ".join(sentences)


def _on_means(results: Results, measured: list[Difference], is_complete: bool) -> Iterator[str]:
    if not measured:
        return
    worst = max(measured, key=lambda difference: difference.distance)
    differing = sum(difference.distance >= NOTABLE_SHIFT for difference in measured)
    agreeing = len(measured) - differing
    both = f"{estimate_noun(results)} and the {posterior_name(results)}"
    if not differing:
        opening = "The" if is_complete else "Wherever they can be compared, the"
        yield f"{opening} {both} agree: no posterior mean is more than {at_most(worst.distance, 2)} SE away."
        return
    if agreeing:
        yield f"The {both} agree, to within {NOTABLE_SHIFT} SE, on {agreeing} of {len(measured)} estimates."
    subject = "They" if agreeing else f"The {both}"
    differ = "differ most" if differing > 1 else "differ"
    cause = f", mainly through {worst.cause}" if worst.is_explained else ""
    yield f"{subject} {differ} on {_name(results, worst)}, by {fixed(worst.distance, 1)} SE{cause}."
    if worst.reported_by_reml is not None:
        yield (
            f"That is measured from the {'pooled ' if results.is_imputed else ''}MLE, "
            f"{brief(worst.estimate.estimate)} (SE {brief(worst.estimate.se)}), and not "
            f"from REML's estimate, {brief(worst.reported_by_reml)}, which the tables give."
        )


def _on_widths(results: Results, measured: list[Difference]) -> Iterator[str]:
    """Yield where the means agree and the intervals do not."""
    names: dict[str, list[str]] = {"narrower": [], "wider": []}
    for difference in measured:
        if difference.distance < NOTABLE_SHIFT:
            relative_width = (difference.summary.sd or 0.0) / (difference.estimate.standard_error or 1.0)
            if relative_width < _MUCH_NARROWER:
                names["narrower"].append(_name(results, difference))
            elif relative_width > _MUCH_WIDER:
                names["wider"].append(_name(results, difference))
    has_reml = any(difference.reported_by_reml is not None for difference in measured)
    error = "the standard error of the MLE, rather than of REML," if has_reml else "the standard error"
    for width, quantities in names.items():
        if quantities:
            subject = listing(quantities, _MOST_NAMED)
            yield f"The posterior of {subject} is much {width} than {error} suggests."


def explanations(results: Results) -> list[str]:
    """Return an explanation for each estimate on which the two methods differ enough to matter."""
    compared = differences(results)
    return [
        *(_explain_gap(results, item, item.gap) for item in compared if item.gap is not None and item.matters),
        *(_explain_missing_se(results, item) for item in compared if item.estimate.standard_error is None),
    ]


def _explain_gap(results: Results, difference: Difference, gap: float) -> str:
    text = (
        f"For {_name(results, difference)}, the posterior mean is {fixed(difference.distance)} SE "
        f"{'above' if gap > 0 else 'below'} the {estimate_noun(results)}."
    )
    if difference.is_explained:
        skew_moves = "the MLE's bias and skew together put" if difference.is_biased else "skew moves"
        text += (
            f" The prior pulls the mode {_move(difference.pull)}, and {skew_moves} the mean {_move(difference.skew)}."
        )
    return text + _sensitivity(difference)


def _explain_missing_se(results: Results, difference: Difference) -> str:
    estimate = difference.estimate.estimate
    mle = (
        "there is no MLE"
        if estimate is None
        else f"the {estimate_noun(results)} is {brief(estimate)}, a limiting value"
    )
    return (
        f"For {_name(results, difference)}, {mle}, while the posterior mean is {brief(difference.summary.mean)}. "
        "The data leave a range of values about equally likely, and the prior decides among them."
    )


def _move(shift: float) -> str:
    if abs(shift) < _NEGLIGIBLE_SHIFT:
        return "hardly at all"
    return f"{fixed(abs(shift))} SE {'up' if shift > 0 else 'down'}"


def has_prior_data_conflict(summary: Summary) -> bool:
    """Return whether a posterior is sensitive to both the prior and the likelihood, and they pull a long way apart."""
    is_sensitive = min(summary.prior_sensitivity or 0.0, summary.likelihood_sensitivity or 0.0) >= _SENSITIVE
    return is_sensitive and abs(summary.prior_pull or 0.0) >= _CONFLICTING_PULL


def _sensitivity(difference: Difference) -> str:
    """Return a further sentence on what power-scaling shows, or nothing if the prior hardly matters."""
    to_prior = difference.summary.prior_sensitivity or 0.0
    to_likelihood = difference.summary.likelihood_sensitivity or 0.0
    if to_prior < _SENSITIVE:
        return ""
    if to_likelihood < _SENSITIVE:
        meaning = "a strong prior over weak data"
    elif has_prior_data_conflict(difference.summary):
        meaning = "a conflict between prior and data"
    else:
        meaning = "that both matter"
    return (
        f" Its power-scaling sensitivity is {fixed(to_prior)} to the prior and {fixed(to_likelihood)} to the "
        f"likelihood, which suggests {meaning}."
    )
