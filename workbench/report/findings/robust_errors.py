"""What is said where robust (sandwich) standard errors are reported.

That is why they are used, whether the sample is large enough for them, and how the posterior compares with them.
"""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.names.formula_words import column_words
from workbench.report.names.numbers import fixed, interval
from workbench.report.names.quantity_names import prose_name
from workbench.report.names.reported_tests import model_based_assumption
from workbench.results.records.mle_results import SandwichUse
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import TOO_NARROW, Summary
from workbench.results.records.run_results import Results

# From these sizes, tests/sandwich_coverage.py shows that the intervals have their stated coverage.
_ENOUGH_ROWS = 500
_ENOUGH_CLUSTERS = 50
_UNEVEN = 0.8  # clusters are uneven if their effective number is below this share of their number
_MOST_NAMED = 4
_MODEL_BASED_RESULTS = "Profile intervals, LR tests, AIC, BIC, LOO and the posterior itself"


def robust_findings(results: Results) -> Iterator[str]:
    """Yield what --robust or --cluster changed, and what it did not."""
    models = [model for model in results.models if model.mle.sandwich and model.mle.sandwich.asked]
    if not models or results.is_weighted:  # weights have findings of their own
        return
    sandwich = models[0].mle.sandwich
    assert sandwich
    if sandwich.cluster:
        clusters = counted(sandwich.clusters or 0, "cluster")
        they_do = (
            f"allow the rows of one {column_words(models[0], sandwich.cluster)} to be correlated in any way "
            f"({clusters})"
        )
    else:
        they_do = "estimate the outcomes' variance from the data"
    yield (
        "The intervals and tests quoted here use robust standard errors, wherever those can be computed. They "
        f"{they_do}. {_MODEL_BASED_RESULTS} still assume {model_based_assumption(models)}."
    )
    if all(_rescaled_summaries(model) and not _too_narrow(model) for model in models):
        yield (
            "Judged by the robust standard errors, no credible interval is too narrow by a factor of "
            f"{TOO_NARROW} or more."
        )


def robust_cautions(model: ModelResult) -> Iterator[str]:
    """Yield the cautions of a model that reports robust standard errors."""
    sandwich = model.mle.sandwich
    if sandwich is None:
        return
    if not sandwich.asked:
        yield _why_used_unasked(model, sandwich)
    yield from _narrow_credible_intervals(model, sandwich)
    if sandwich.weights != "sampling":  # a design is judged by its degrees of freedom
        yield from _small_sample(model, sandwich)
    yield from _small_effective_samples(model, sandwich)
    yield from _without_robust_interval(model, sandwich)


def _why_used_unasked(model: ModelResult, sandwich: SandwichUse) -> str:
    label = sandwich.worst or ""
    worst = model.mle.parameters.get(label)
    if worst and worst.se and worst.se_robust:
        ratio = fixed(worst.se_robust / worst.se, 1)
        evidence = f"the robust SE of {prose_name(model, label)} is {ratio} times as large"
    else:
        evidence = "for a contrast among its coefficients, the robust SE is far larger"
    scope = " wherever those give the more cautious result" if model.groups else ""
    return (
        f"This model's own standard errors are much too small: {evidence}. So the intervals and tests quoted for it "
        f"use robust standard errors{scope}. {_MODEL_BASED_RESULTS} do not, and overstate the evidence."
    )


def _rescaled_summaries(model: ModelResult) -> dict[str, Summary]:
    posterior = model.posterior
    if posterior is None or posterior.status != "ok":
        return {}
    return {label: summary for label, summary in (posterior.parameters | posterior.derived).items() if summary.robust}


def _too_narrow(model: ModelResult) -> dict[str, Summary]:
    """Return the summaries whose credible interval is notably narrower than the robust one."""
    summaries = _rescaled_summaries(model)
    return {label: summary for label, summary in summaries.items() if (summary.too_narrow or 0) >= TOO_NARROW}


def _best_example(model: ModelResult, summaries: dict[str, Summary]) -> str:
    """Return the label of the summary that a reader will care most about."""
    asked = set(model.asked)
    for effect in model.named_effects:
        asked.update(comparison.reported_contrast for comparison in effect.comparisons if not comparison.subgroup)
    predictors = model.regression.predictors.values() if model.regression else ()
    slopes = {label for predictor in predictors for label in predictor.coefficients}

    def interest(label: str) -> tuple[bool, bool, float]:
        """Rank what was asked about highest, then the predictors' coefficients; and within each, the narrowest."""
        return label in asked, label in slopes, summaries[label].too_narrow or 0

    return max(summaries, key=interest)


def _narrow_credible_intervals(model: ModelResult, sandwich: SandwichUse) -> Iterator[str]:
    narrow = _too_narrow(model)
    if not narrow:
        return
    label = _best_example(model, narrow)
    summary = narrow[label]
    if sandwich.cluster:
        why = f"if the rows of one {column_words(model, sandwich.cluster)} are correlated"
    else:
        why = "for how the outcomes really vary"
    text = (
        f"The credible interval of {prose_name(model, label)}, {interval(summary.interval)}, is "
        f"{fixed(summary.too_narrow, 1)} times too narrow {why}. "
        f"Rescaled to the robust standard error, it is {interval(summary.robust)}."
    )
    if others := len(narrow) - 1:
        text += f" The tables rescale {counted(others, 'other')} that {'is' if others == 1 else 'are'} too narrow."
    assert model.posterior
    if unscaled := [label for label in model.posterior.derived if label not in model.mle.derived.keys() | model.asides]:
        names = listing(unscaled, _MOST_NAMED)
        text += f" What depends on latent variables is not rescaled, and may be too narrow as well: {names}."
    yield text


def _small_sample(model: ModelResult, sandwich: SandwichUse) -> Iterator[str]:
    clusters = sandwich.clusters or _ENOUGH_CLUSTERS
    effective_clusters = sandwich.even_clusters or _ENOUGH_CLUSTERS
    shortages = []
    if sandwich.rows < _ENOUGH_ROWS:
        shortages.append(counted(sandwich.rows, model.unit))
    if effective_clusters < _UNEVEN * min(clusters, _ENOUGH_CLUSTERS):
        effective_number = fixed(effective_clusters, 0)
        shortages.append(f"{counted(clusters, 'cluster')} of uneven size (an effective number of {effective_number})")
    elif clusters < _ENOUGH_CLUSTERS:
        shortages.append(counted(clusters, "cluster"))
    if not shortages:
        return
    enough = f"{_ENOUGH_ROWS} {model.unit}s"
    if sandwich.cluster:
        enough += f" and {_ENOUGH_CLUSTERS} clusters of similar size"
    intervals = "intervals and the rescaled ones" if _rescaled_summaries(model) else "intervals"
    yield (
        f"The robust standard errors rest on only {listing(shortages)}. They are known to be reliable with {enough}; "
        f"with fewer, their {intervals} may still be too narrow."
    )


def _small_effective_samples(model: ModelResult, sandwich: SandwichUse) -> Iterator[str]:
    """Yield which robust standard errors rest on few rows or clusters, however many the whole sample has."""
    effective_sizes = sandwich.thin
    labels = [label for label in effective_sizes if model.mle.parameters[label].robust]
    if not labels:
        return
    smallest, *others = sorted(labels, key=lambda label: effective_sizes[label])
    size = counted(max(round(effective_sizes[smallest]), 1), "cluster" if sandwich.cluster else "row")
    text = (
        f"The robust SE of {prose_name(model, smallest)} rests on the equivalent of only {size}, and may be far too "
        "small."
    )
    if others:
        text += f" So may that of {listing((prose_name(model, label) for label in others), _MOST_NAMED)}."
    yield text


def _without_robust_interval(model: ModelResult, sandwich: SandwichUse) -> Iterator[str]:
    derived = model.mle.derived
    quoted = {label: derived[label] for label in (*model.effect_labels, *model.asked) if label in derived}
    names = [
        prose_name(model, label)
        for label, estimate in (quoted | model.mle.parameters).items()
        if estimate.reported and estimate.reported.lacks_robust and not estimate.robust
    ]
    if names:
        yield (
            f"There is no robust interval for {listing(names, _MOST_NAMED)}: the estimate is a limiting value, as "
            f"under separation, or rests on {'clusters' if sandwich.cluster else 'rows'} that the fit reproduces. "
            "The interval that is given assumes that the model is right."
        )
