"""What is said where the sandwich leads: why, what it rests on, and how the posterior stands beside it."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.names.numbers import fixed, interval
from workbench.report.names.quantity_names import prose_name
from workbench.report.tables.model_tables import assumption
from workbench.results.records.run_results import TOO_NARROW, ModelResult, Results, SandwichUse, Summary

# From these sizes, tests/sandwich_coverage.py shows that the intervals hold.
_ENOUGH_ROWS, _ENOUGH_CLUSTERS = 500, 50
_UNEVEN = 0.8  # of the clusters, in clusters of one size
_UNCHANGED = "Profile intervals, LR tests, AIC, BIC, LOO and the posterior itself"


def sandwich_findings(results: Results) -> Iterator[str]:
    asked = [model for model in results.models if model.mle.sandwich and model.mle.sandwich.asked]
    if not asked or not (lead := asked[0].mle.sandwich):
        return
    does = "takes the outcomes' variance from the rows"
    if lead.cluster:
        does = f"lets the rows of one {lead.cluster} be alike in any way ({counted(lead.clusters or 0, 'cluster')})"
    yield (
        f"Wherever it can be formed, the intervals and tests quoted here use the sandwich, which {does}. "
        f"{_UNCHANGED} still assume {assumption(asked)}."
    )
    if all(_rescaled(model) and not _too_narrow(model) for model in asked):
        yield f"The posterior holds up against the sandwich: no credible interval is {TOO_NARROW} times too narrow."


def sandwich_cautions(model: ModelResult) -> Iterator[str]:
    if not (lead := model.mle.sandwich):
        return
    if not lead.asked:
        worst = model.mle.parameters.get(lead.worst or "")
        how = "for a contrast among its coefficients, the sandwich SE is far larger"
        if worst and worst.se and worst.se_robust:
            name = prose_name(model, lead.worst or "")
            how = f"the sandwich SE of {name} is {fixed(worst.se_robust / worst.se, 1)} times as large"
        yield (
            f"This model's own standard errors are much too small: {how}. So the intervals and tests quoted for it use "
            f"the sandwich{' wherever that is the more cautious' * bool(model.groups)}. "
            f"{_UNCHANGED} do not, and overstate the evidence."
        )
    if narrow := _too_narrow(model):
        (label, summary), *others = narrow.items()
        why = f"if the rows of one {lead.cluster} are alike" if lead.cluster else "for how the outcomes really vary"
        rest = f"{counted(len(others), 'other')} that {'is' if len(others) == 1 else 'are'} too narrow"
        also = f" The tables rescale {rest}." * bool(others)
        yield (
            f"The credible interval of {prose_name(model, label)}, {interval(summary.interval)}, is "
            f"{fixed(summary.too_narrow, 1)} times "
            f"too narrow {why}. Rescaled to the sandwich, it is {interval(summary.robust)}.{also}"
        )
    yield from _footing(model, lead)
    quoted = {
        label: model.mle.derived[label] for label in (*model.effect_labels, *model.asked) if label in model.mle.derived
    }
    wanted = {label: e for label, e in (quoted | model.mle.parameters).items() if "robust" in e.model_fields_set}
    if lacking := [prose_name(model, label) for label, e in wanted.items() if e.best_interval and not e.robust]:
        yield (
            f"There is no sandwich interval for {listing(lacking, 4)}: the estimate is a limit, or rests on "
            f"{'clusters' if lead.cluster else 'rows'} that the fit reproduces. The interval that is given takes the "
            "model at its word."
        )


def _rescaled(model: ModelResult) -> dict[str, Summary]:
    posterior = model.posterior
    summaries = posterior.parameters | posterior.derived if posterior and posterior.status == "ok" else {}
    return {label: summary for label, summary in summaries.items() if summary.robust}


def _too_narrow(model: ModelResult) -> dict[str, Summary]:
    """What was asked about first, then the predictors' coefficients; within each, the worst first."""
    asked = {
        *(c.reported_contrast for e in model.named_effects for c in e.comparisons if not c.subgroup),
        *model.asked,
    }
    slopes = (
        {label for p in model.regression.predictors.values() for label in p.coefficients} if model.regression else ()
    )
    narrow = ((label, s) for label, s in _rescaled(model).items() if (s.too_narrow or 0) >= TOO_NARROW)
    return dict(
        sorted(narrow, key=lambda item: (item[0] not in asked, item[0] not in slopes, -(item[1].too_narrow or 0)))
    )


def _footing(model: ModelResult, lead: SandwichUse) -> Iterator[str]:
    clusters, even = lead.clusters or _ENOUGH_CLUSTERS, lead.even_clusters or _ENOUGH_CLUSTERS
    lacks = [counted(lead.rows, model.unit)] * (lead.rows < _ENOUGH_ROWS)
    if even < _UNEVEN * min(clusters, _ENOUGH_CLUSTERS):
        lacks.append(f"{counted(clusters, 'cluster')} so uneven in size that they are worth {fixed(even, 0)}")
    elif clusters < _ENOUGH_CLUSTERS:
        lacks.append(counted(clusters, "cluster"))
    if lacks:
        needs = f"{_ENOUGH_ROWS} {model.unit}s" + f" and {_ENOUGH_CLUSTERS} clusters of like size" * bool(lead.cluster)
        yield (
            f"The sandwich has only {listing(lacks)} to go on. It is known to hold with {needs}; with fewer, its "
            f"intervals {'and the rescaled ones ' * bool(_rescaled(model))}may still be too narrow."
        )
    if thin := sorted((label for label in lead.thin if model.mle.parameters[label].robust), key=lead.thin.__getitem__):
        first, *others = (prose_name(model, label) for label in thin)
        yield (
            f"The sandwich SE of {first} rests on the equivalent of only "
            f"{counted(max(round(lead.thin[thin[0]]), 1), 'cluster' if lead.cluster else 'row')}, and may be far too "
            f"small.{f' So may that of {listing(others, 4)}.' if others else ''}"
        )
