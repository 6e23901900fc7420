"""Whether the MLE and the posterior agree and, where they do not, why."""

from dataclasses import dataclass

from workbench.report.numbers import brief, fixed
from workbench.results.records import ModelResult, Results, Summary
from workbench.words import listing, quoted

MATTERS = 0.25  # standard errors
_SENSITIVE = 0.05  # ArviZ's threshold for power-scaling


@dataclass(frozen=True)
class Difference:
    model: ModelResult
    label: str
    summary: Summary
    pull: float
    skew: float

    @property
    def matters(self) -> bool:
        return max(abs(self.pull + self.skew), abs(self.pull), abs(self.skew)) >= MATTERS


def differences(results: Results) -> list[Difference]:
    return [
        Difference(model, label, summary, summary.prior_pull, summary.skew)
        for model in results.models
        if model.posterior and model.posterior.status == "ok"
        for label, summary in model.posterior.parameters.items()
        if summary.prior_pull is not None and summary.skew is not None
    ]


def _without_standard_error(results: Results) -> list[tuple[ModelResult, str, Summary]]:
    return [
        (model, label, summary)
        for model in results.models
        if model.posterior and model.posterior.status == "ok"
        for label, summary in model.posterior.parameters.items()
        if label in model.mle.parameters and model.mle.parameters[label].se is None
    ]


def _where(results: Results, model: ModelResult, label: str) -> str:
    return f"{label} in {quoted(model.name)}" if len(results.models) > 1 else label


def agreement(results: Results) -> str | None:
    """The headline."""
    found, no_error = differences(results), _without_standard_error(results)
    apart = sorted((d for d in found if abs(d.pull + d.skew) >= MATTERS), key=lambda d: -abs(d.pull + d.skew))
    sentences = []
    if found and not apart:
        scope = (
            "Wherever the MLE has a standard error, it and the posterior agree"
            if no_error
            else "The MLE and the posterior agree"
        )
        sentences.append(
            f"{scope}: no posterior mean is more than {fixed(max(max(abs(d.pull + d.skew) for d in found), 0.01))} "
            f"SE away."
        )
    elif apart:
        worst = apart[0]
        cause = "the prior's pull" if abs(worst.pull) > abs(worst.skew) else "the posterior's skew"
        agreeing = [
            m.name for m in results.models if any(d.model is m for d in found) and not any(d.model is m for d in apart)
        ]
        if agreeing and not no_error:
            sentences.append(f"The MLE and the posterior agree in {listing(map(quoted, agreeing))}.")
        elif len(apart) < len(found):
            sentences.append(
                f"The MLE and the posterior agree, to within {MATTERS} SE, "
                f"on {len(found) - len(apart)} of {len(found)} estimates."
            )
        sentences.append(
            f"{'They' if sentences else 'The MLE and the posterior'} differ{' most' if len(apart) > 1 else ''} on "
            f"{_where(results, worst.model, worst.label)}, by {fixed(abs(worst.pull + worst.skew), 1)} SE, "
            f"mainly through {cause}."
        )
    if no_error:
        names = listing((_where(results, model, label) for model, label, _ in no_error), 4)
        sentences.append(f"The likelihood alone does not pin down {names}, so the posterior there leans on the prior.")
    return " ".join(sentences) or None


def explanations(results: Results) -> list[str]:
    """A sentence for each parameter where the difference matters."""
    sentences = []
    for d in differences(results):
        if d.matters:
            sentences.append(
                f"{_where(results, d.model, d.label)}: the posterior mean is {fixed(abs(d.pull + d.skew))} SE "
                f"{'above' if d.pull + d.skew > 0 else 'below'} the MLE. The prior pulls the mode {_move(d.pull)}, and "
                f"skew moves the mean {_move(d.skew)}.{_sensitivity(d.summary, d.pull)}"
            )
    for model, label, summary in _without_standard_error(results):
        estimate = model.mle.parameters[label].estimate
        mle = "there is no MLE" if estimate is None else f"the MLE is {brief(estimate)}, a limit"
        sentences.append(
            f"{_where(results, model, label)}: {mle}, while the posterior mean is {brief(summary.mean)}. "
            f"The data leave a "
            "range of values about equally likely, and the prior decides among them."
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
