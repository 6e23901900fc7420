"""--effect and --by: every row's mean at each of a column's values, averaged, and set against the reference."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import pandas as pd

from workbench.arrays import Array
from workbench.density.composed import function_of
from workbench.density.expression import ZERO, ExprMath, predictor
from workbench.density.model import CompiledModel, Variable
from workbench.density.rowwise import RowTerm
from workbench.density.term import Quantity
from workbench.errors import InputError
from workbench.fitting.parameters import averaged
from workbench.formula.families import Kind
from workbench.formula.matrix import MOST_CELLS
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.formula.variables import Variables
from workbench.quantities.exposures import MOST_MEANS, Exposure, exposures_of, subgroups_of
from workbench.results.base import Interval
from workbench.results.regression import Comparison, NumberNeeded

type Averager = Callable[[RowTerm, Array], Quantity]  # of a target's rows, with their sizes

_TRIAL_ROWS = 2000
_FIRST, _SECOND = predictor(0), predictor(1)


def comparisons_of(regression: Regression, exposure: Exposure, outcome: str | None) -> Iterator[Comparison]:
    """Over all rows, and then within each subgroup."""
    (reference, *levels), name, question = exposure.values, exposure.column, regression.question
    everyone: dict[str | None, Array | slice] = {None: slice(None)}
    for subgroup, rows in (*everyone.items(), *subgroups_of(regression).items()):
        within, column = "" if subgroup is None else f", {question.by}={subgroup}", regression.variables.frame[name]
        within += "" if outcome is None else f", {regression.response.label}={outcome}"
        is_seen = {label: exposure.is_seen(label, column.iloc[rows]) for label in exposure.values}
        for level in levels:
            pair = f"[{name}={level} vs {reference}{within}]"
            yield Comparison(
                level=level,
                n=round(regression.sizes[rows].sum()),
                reference_mean=f"mean[{name}={reference}{within}]",
                mean=f"mean[{name}={level}{within}]",
                difference=f"difference{pair}",
                ratio=f"ratio{pair}",
            ).adding(
                subgroup=subgroup,
                odds_ratio=f"odds_ratio{pair}" if question.case_control else None,
                is_extrapolated=not (is_seen[reference] and is_seen[level]) or None,
            )


def why_no_averages(regression: Regression) -> str | None:
    follow_up = regression.follow_up
    if not follow_up or not follow_up.has_late_entry or regression.question.has_one_row_each:
        return None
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
    found: dict[str, Variable] = {}
    for exposure in exposures_of(regression):
        averages, reference = _averages(regression, targets, average, exposure), next(iter(exposure.values))
        for outcome, c in ((o, c) for o in targets.levels or [None] for c in comparisons_of(regression, exposure, o)):
            before, after = (averages[label, c.subgroup, outcome] for label in (reference, c.level))
            if c.odds_ratio:
                odds = function_of(ExprMath.exp(_FIRST - _SECOND), [(after, 0), (before, 0)])
                found[c.odds_ratio] = Variable.scalar(c.odds_ratio, odds, (0.0, inf))
                continue
            for label, mean in ((c.reference_mean, before), (c.mean, after)):
                found.setdefault(label, Variable.scalar(label, mean, targets.range))
            pair = difference_and_ratio(found[c.mean], found[c.reference_mean], c.difference, c.ratio)
            found |= {variable.name: variable for variable in pair}
    return list(found.values())


def difference_and_ratio(after: Variable, before: Variable, difference: str, ratio: str) -> tuple[Variable, Variable]:
    sources = [(after.values, 0), (before.values, 0)]
    return (
        Variable.scalar(difference, function_of(_FIRST - _SECOND, sources)),
        Variable.scalar(ratio, function_of(_FIRST / _SECOND, sources), (0.0, inf) if after.ranges else None),
    )


def _averages(
    regression: Regression, targets: Targets, average: Averager, exposure: Exposure
) -> dict[tuple[str, str | None, str | None], Quantity]:
    """By value, subgroup and level of the outcome: of the mean or, in a case-control sample, of the log odds."""
    subgroups, sizes = subgroups_of(regression), regression.sizes

    def target(rows: Variables) -> dict[str | None, RowTerm]:
        is_odds = regression.question.case_control
        return {None: targets.linear_predictor(rows)} if is_odds else targets.means_over_new_groups(rows)

    parts: dict[str | None, Array] = dict(subgroups.items()) or {None: np.arange(len(sizes))}
    distinct = {subgroup: _distinct(regression, exposure.column, rows) for subgroup, rows in parts.items()}
    _check_size(regression, exposure, [len(frame) for frame, _, _ in distinct.values()])
    found: dict[tuple[str, str | None, str | None], Quantity] = {}
    for label, value in exposure.values.items():
        for subgroup, (frame, rows, own_sizes) in distinct.items():
            changed = frame.copy(deep=False)
            changed[exposure.column] = value
            try:
                terms = target(targets.on(changed, lambda i, rows=rows: regression.variables.where(int(rows[i]))))  # type: ignore[misc]
            except InputError as error:
                raise InputError(f"--effect cannot set {exposure.column} to {label}. {error}") from None
            found |= {(label, subgroup, outcome): average(term, own_sizes) for outcome, term in terms.items()}
        for outcome in terms if subgroups else ():
            shares = (float(sizes[rows].sum() / sizes.sum()) for rows in subgroups.values())
            total = sum((predictor(i) * share for i, share in enumerate(shares)), ZERO)
            found[label, None, outcome] = function_of(
                total, [(found[label, subgroup, outcome], 0) for subgroup in subgroups]
            )
    return found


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
    if count > MOST_MEANS or cells * regression.design.narrow.shape[1] > MOST_CELLS:
        raise InputError(
            f"--effect {exposure.column} needs {count:,} means, over {cells:,} rows in all. The limits are "
            f"{MOST_MEANS} means and {MOST_CELLS:,} cells of the design. Choose fewer values or subgroups."
        )


def number_needed(difference: float | None, ends: Interval | None) -> NumberNeeded | None:
    """The reciprocal of a risk difference. As that passes through zero, it passes through infinity (Altman, 1998)."""
    if difference is None or not ends or ends[0] is None or ends[1] is None:
        return None
    low, high = (1 / end if end else side * inf for end, side in zip(ends, (1, -1), strict=True))
    parts = ((-inf, low), (high, inf)) if ends[0] < 0 < ends[1] else ((high, low),)
    return NumberNeeded(estimate=1 / difference if difference else inf, interval=parts)
