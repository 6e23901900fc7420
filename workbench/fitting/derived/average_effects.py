"""--effect and --by: every row's mean at each of a column's values, averaged, and set against the reference."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.fitting.derived.exposures import Exposure, exposures_of, subgroups_of
from workbench.fitting.parameters import averaged
from workbench.formula.design.matrix import offset_of
from workbench.formula.families.catalogue import Kind
from workbench.formula.language.variables import Variables
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.rowwise.composed import function_of
from workbench.likelihood.rowwise.expression import ZERO, ExprMath, predictor
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.likelihood.term import Quantity
from workbench.results.records.base import extended
from workbench.results.records.descriptions import MEASURES, competing_events
from workbench.results.records.regression_results import Comparison
from workbench.size_limits import MAX_DESIGN_CELLS, MAX_EFFECT_MEANS

type Averager = Callable[[RowTerm, Array], Quantity]  # of a target's rows, with their sizes

_TRIAL_ROWS = 2000
_FIRST, _SECOND = predictor(0), predictor(1)
_POSITIVE = (0.0, inf)


class _Average(NamedTuple):
    """Over some rows, with the effect's column set to one value."""

    mean: Quantity  # in a case-control sample, of the log odds
    exposure: float  # the mean of exp(offset), or 1 where there are no rates


def comparisons_of(regression: Regression, exposure: Exposure, outcome: str | None) -> Iterator[Comparison]:
    """Over all rows, and then within each subgroup."""
    (reference, *levels), name, question = exposure.values, exposure.column, regression.question
    everyone: dict[str | None, Array | slice] = {None: slice(None)}
    for subgroup, rows in (*everyone.items(), *subgroups_of(regression).items()):
        within, column = "" if subgroup is None else f", {question.by}={subgroup}", regression.variables.frame[name]
        within += "" if outcome is None else f", {regression.response.label}={outcome}"
        is_seen = {label: exposure.is_seen(label, column.iloc[rows]) for label in exposure.values}
        for level in levels:
            before, after = f"[{name}={reference}{within}]", f"[{name}={level}{within}]"
            pair = f"[{name}={level} vs {reference}{within}]"
            comparison = extended(
                Comparison(
                    level=level,
                    n=round(regression.sizes[rows].sum()),
                    reference_mean=f"mean{before}",
                    mean=f"mean{after}",
                    difference=f"difference{pair}",
                    ratio=f"ratio{pair}",
                ),
                subgroup=subgroup,
                odds_ratio=f"odds_ratio{pair}" if question.case_control else None,
                is_extrapolated=not (is_seen[reference] and is_seen[level]),
            )
            if MEASURES[regression.outcome.scale].has_rates:
                comparison = extended(
                    comparison,
                    reference_rate=f"rate{before}",
                    rate=f"rate{after}",
                    rate_difference=f"rate_difference{pair}",
                )
            yield comparison


def why_no_averages(regression: Regression) -> str | None:
    follow_up = regression.follow_up
    if regression.response.competing is not None:
        return competing_events(regression.response.competing)
    if not follow_up or not follow_up.has_late_entry or regression.question.has_one_row_each:
        return None
    if (cluster := regression.question.cluster) is not None:
        return (
            f"The rows of one {cluster} may be pieces of one person's follow-up, and an average over those is nobody's "
            "risk. For the risk of a first event, fit one row for each person."
        )
    return (
        "The rows of Surv(start, stop, event) may be pieces of one person's follow-up, and an average over those is "
        "nobody's risk. If each row is a person, show that by naming their ID with --cluster."
    )


def with_effects(model: CompiledModel, regression: Regression) -> CompiledModel:
    """A Cox model's are no function of its parameters alone, and come after the fit."""
    if not regression.question.effects or regression.kind is Kind.COX or why_no_averages(regression):
        return model
    found = effect_variables(regression, regression.targets, partial(averaged, model, regression))
    return replace(model, derived=(*model.derived, *found))


def effect_variables(regression: Regression, targets: Targets, average: Averager) -> list[Variable]:
    variables: dict[str, Variable] = {}
    for exposure in exposures_of(regression):
        averages, reference = _averages(regression, targets, average, exposure), next(iter(exposure.values))
        for outcome in targets.levels or [None]:
            for comparison in comparisons_of(regression, exposure, outcome):
                before, after = (
                    averages[label, comparison.subgroup, outcome] for label in (reference, comparison.level)
                )
                for variable in _figures(regression, targets, comparison, before, after):
                    variables.setdefault(variable.name, variable)
    return list(variables.values())


def _figures(
    regression: Regression, targets: Targets, comparison: Comparison, before: _Average, after: _Average
) -> Iterator[Variable]:
    """Those of one comparison that have a meaning on the outcome's scale."""
    pair = [(after.mean, 0), (before.mean, 0)]
    if comparison.odds_ratio:
        yield Variable.scalar(comparison.odds_ratio, function_of(ExprMath.exp(_FIRST - _SECOND), pair), _POSITIVE)
        return
    reference_mean = Variable.scalar(comparison.reference_mean, before.mean, targets.range)
    mean = Variable.scalar(comparison.mean, after.mean, targets.range)
    difference, ratio = difference_and_ratio(mean, reference_mean, comparison.difference, comparison.ratio)
    yield from (reference_mean, mean, difference)
    if base := regression.outcome.log_base:
        geometric = function_of(ExprMath.exp((_FIRST - _SECOND) * log(base)), pair)
        yield Variable.scalar(comparison.ratio, geometric, _POSITIVE)
    elif MEASURES[regression.outcome.scale].ratio:
        yield ratio
    if comparison.reference_rate and comparison.rate and comparison.rate_difference:
        rate, reference_rate = _FIRST * (1 / after.exposure), _FIRST * (1 / before.exposure)
        yield Variable.scalar(comparison.reference_rate, function_of(reference_rate, pair[1:]), _POSITIVE)
        yield Variable.scalar(comparison.rate, function_of(rate, pair[:1]), _POSITIVE)
        yield Variable.scalar(comparison.rate_difference, function_of(rate - _SECOND * (1 / before.exposure), pair))


def difference_and_ratio(after: Variable, before: Variable, difference: str, ratio: str) -> tuple[Variable, Variable]:
    sources = [(after.values, 0), (before.values, 0)]
    return (
        Variable.scalar(difference, function_of(_FIRST - _SECOND, sources)),
        Variable.scalar(ratio, function_of(_FIRST / _SECOND, sources), _POSITIVE if after.ranges else None),
    )


def _averages(
    regression: Regression, targets: Targets, average: Averager, exposure: Exposure
) -> dict[tuple[str, str | None, str | None], _Average]:
    """By value, subgroup and level of the outcome."""
    subgroups, sizes = subgroups_of(regression), regression.sizes

    def averaged_over(rows: Variables, own_sizes: Array) -> dict[str | None, _Average]:
        if regression.question.case_control:
            return {None: _Average(average(targets.linear_predictor(rows), own_sizes), 1.0)}
        offset = offset_of(regression.formula.offsets, rows) if regression.exposures is not None else None
        mean_exposure = 1.0 if offset is None else float(np.average(np.exp(offset), weights=own_sizes))
        terms = targets.means_over_new_groups(rows)
        return {outcome: _Average(average(term, own_sizes), mean_exposure) for outcome, term in terms.items()}

    parts: dict[str | None, Array] = dict(subgroups.items()) or {None: np.arange(len(sizes))}
    distinct = {subgroup: _distinct(regression, exposure.column, rows) for subgroup, rows in parts.items()}
    _check_size(regression, exposure, [len(frame) for frame, _, _ in distinct.values()])
    shares = [float(sizes[rows].sum() / sizes.sum()) for rows in subgroups.values()]
    averages: dict[tuple[str, str | None, str | None], _Average] = {}
    for label, value in exposure.values.items():
        for subgroup, (frame, rows, own_sizes) in distinct.items():
            changed = frame.copy(deep=False)
            changed[exposure.column] = value
            try:
                variables = targets.on(changed, lambda i, rows=rows: regression.variables.where(int(rows[i])))  # type: ignore[misc]
                by_outcome = averaged_over(variables, own_sizes)
            except InputError as error:
                raise InputError(f"--effect cannot set {exposure.column} to {label}. {error}") from None
            averages |= {(label, subgroup, outcome): own for outcome, own in by_outcome.items()}
        for outcome in by_outcome if subgroups else ():
            averages[label, None, outcome] = _pooled([averages[label, name, outcome] for name in subgroups], shares)
    return averages


def _pooled(averages: list[_Average], shares: list[float]) -> _Average:
    """Over all the rows, from those of the subgroups."""
    total = sum((predictor(i) * share for i, share in enumerate(shares)), ZERO)
    mean_exposure = float(np.dot(shares, [average.exposure for average in averages]))
    return _Average(function_of(total, [(average.mean, 0) for average in averages]), mean_exposure)


def _distinct(regression: Regression, changed: str, rows: Array) -> tuple[pd.DataFrame, Array, Array]:
    """The other inputs in those rows, each row's position, and its size. Where many rows are alike, they are merged."""
    nodes = (*regression.formula.predictors, *regression.formula.strata)
    others = dict.fromkeys(name for node in nodes for name in node.columns if name != changed)
    frame, sizes = regression.variables.frame[list(others)].iloc[rows], regression.sizes[rows]
    if not others:
        return frame.iloc[:1], rows[:1], np.ones(1)
    if frame.iloc[:_TRIAL_ROWS].duplicated().mean() < 0.5:
        return frame, rows, sizes
    kinds = frame.groupby(list(others), observed=True, sort=False).ngroup().to_numpy()
    firsts = np.unique(kinds, return_index=True)[1]
    return frame.iloc[firsts], rows[firsts], np.bincount(kinds, sizes)


def _check_size(regression: Regression, exposure: Exposure, lengths: list[int]) -> None:
    count, cells = (
        len(exposure.values) * max(len(regression.response.levels), 1) * size for size in (len(lengths), sum(lengths))
    )
    if count > MAX_EFFECT_MEANS or cells * regression.design.narrow.shape[1] > MAX_DESIGN_CELLS:
        raise InputError(
            f"--effect {exposure.column} needs {count:,} means, over {cells:,} rows in all. The limits are "
            f"{MAX_EFFECT_MEANS} means and {MAX_DESIGN_CELLS:,} cells of the design. Choose fewer values or subgroups."
        )
