"""The cautions that hazards, or an ordinal outcome's odds, are not proportional."""

from collections.abc import Iterator

from workbench.common.words import backticked, listing
from workbench.formula.families.catalogue import FAMILIES
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import p_phrase
from workbench.report.names.reported_tests import ignored_clustering
from workbench.results.records.check_results import MISFIT_P, Checks
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult

_PROPORTIONAL_HAZARDS_P = 0.05
_MOST_NAMED = 4


def offending_columns(checks: Checks) -> dict[str, float]:
    """Return the columns that break proportionality, with their p-values, the worst first.

    There are none unless the overall test rejects, or one column's does after Bonferroni's correction.
    """
    overall_p: float | None
    if checks.proportional_hazards is not None:
        overall_p, threshold = checks.proportional_hazards, _PROPORTIONAL_HAZARDS_P
    else:
        overall_p, threshold = checks.proportional_odds, MISFIT_P
    p_by_column = {name: p for name, p in checks.proportional_by_column.items() if p is not None}
    if overall_p is None or not p_by_column:
        return {}
    worst, *others = sorted(p_by_column, key=lambda name: p_by_column[name])
    if min(overall_p, p_by_column[worst] * len(p_by_column)) >= threshold:
        return {}
    return {name: p_by_column[name] for name in (worst, *others) if name == worst or p_by_column[name] < threshold}


def proportionality_cautions(model: ModelResult, regression: RegressionResult) -> Iterator[str]:
    """Yield the caution that names the columns whose effect is not constant, if there are any."""
    checks = model.checks or Checks()
    offenders = offending_columns(checks)
    if not offenders:
        return
    ignores = ignored_clustering(model)
    are_not = "may not be" if ignores else "are not"
    caveat = f"by a test that {ignores}, " if ignores else ""
    if checks.proportional_hazards is not None:
        estimate = "its single estimate" if len(offenders) == 1 else "each single estimate"
        yield (
            f"The hazards {are_not} proportional: {caveat}{changing_ratios(regression, offenders)}, so {estimate} is "
            "an average over this follow-up. "
            f"{_advice_on_hazards(regression, next(iter(offenders)))}"
        )
    else:
        fault = f"odds {are_not} proportional" if regression.link == "logit" else f"slopes {are_not} parallel"
        yield (
            f"The {fault}: {caveat}the effect of {_with_p_values(regression, offenders)} differs from one threshold "
            "to another, so its single estimate is an average. --family categorical lets it differ."
        )


def changing_ratios(regression: RegressionResult, offenders: dict[str, float]) -> str:
    """Return the clause which says that these columns' hazard ratios are not constant."""
    columns = _with_p_values(regression, offenders)
    if len(offenders) == 1:
        return f"the hazard ratio of {columns} changes with time"
    return f"the hazard ratios of {columns} change with time"


def _with_p_values(regression: RegressionResult, offenders: dict[str, float]) -> str:
    words = formula_words(regression)
    return listing((f"{words.variable(name)} ({p_phrase(p)})" for name, p in offenders.items()), _MOST_NAMED)


def _advice_on_hazards(regression: RegressionResult, column: str) -> str:
    name, typed = formula_words(regression).variable(column), backticked(column)
    advice = (
        f"To estimate it, split the follow-up with Surv(start, stop, event) and give {name} a coefficient in each "
        f"period, as in {typed}:factor(period), or try --family loglogistic or lognormal."
    )
    is_factor = any(contrast.level for contrast in regression.predictors[column].contrasts)
    if not is_factor:
        return advice
    with_cox = "" if FAMILIES[regression.family].kind.is_partial else " with --family cox"
    return f"If you only adjust for {name}, write strata({typed}){with_cox}. {advice}"
