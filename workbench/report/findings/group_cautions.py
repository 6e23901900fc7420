"""What it means for the findings that a hierarchy has few groups."""

from collections.abc import Iterator

from workbench.common.words import counted, listing
from workbench.report.names.numbers import brief, fixed, p_phrase
from workbench.report.names.quantity_names import prose_name
from workbench.results.records.run_results import ModelResult

FEW = 30  # degrees of freedom
_DIFFERS = 0.1  # REML's estimate from the MLE, as a share of the former


def few_groups_cautions(model: ModelResult, level: float) -> Iterator[str]:
    if model.posterior and (logo := model.posterior.logo) and logo.unsound_groups:
        yield (
            f"LOO by group is withheld: leaving out {counted(logo.unsound_groups, 'group')} moves the posterior too "
            f"far (Pareto k up to {fixed(logo.highest_k, 1)})."
        )
    if model.mle.sandwich:
        return
    spreads = [
        f"{prose_name(model, label)} at {brief(own.estimate)} where the MLE is {brief(by_ml)}"
        for label, own in (model.mle.reml or {}).items()
        if own.se is None
        and not _is_correlation(model, label)
        and own.estimate is not None
        and (by_ml := model.mle.parameters[label].estimate) is not None
        and abs(own.estimate - by_ml) > _DIFFERS * abs(own.estimate)
    ]
    if spreads:
        yield (
            f"REML, on which the coefficients' intervals rest, puts {listing(spreads, 3)}. Quote REML's: maximum "
            "likelihood understates a spread that few groups show."
        )
    for name, predictor in model.regression.predictors.items() if model.regression else ():
        p, df = predictor.best_p, predictor.df_denominator
        if df and p is not None and predictor.p is not None and predictor.p < 1 - level <= p:
            yield (
                f"The plain LR test would call {name} clear ({p_phrase(predictor.p)}), but it takes the groups' spread "
                f"as known. Allowing for that, on {fixed(df, 1)} degrees of freedom, {p_phrase(p)}."
            )


def _is_correlation(model: ModelResult, label: str) -> bool:
    parameter = model.regression.parameters.get(label) if model.regression else None
    return parameter is not None and parameter.role == "correlation"
