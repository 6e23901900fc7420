"""Describe a survey's design, or what propensity weights do: the groups' overlap, and their balance.

A standardised difference is the difference of the two groups' means over √((s₁² + s₀²)/2). The variances are the
unweighted ones both before and after, so that only the means can move it. See Austin and Stuart (2015), "Moving
towards best practice when using inverse probability of treatment weighting".
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from workbench.common.arrays import Array
from workbench.fitting.derived.exposures import exposures_of
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Factor, Variables, as_factor
from workbench.formula.regression import Regression
from workbench.formula.weights.propensity import FittedPropensity
from workbench.likelihood.weighting import SurveyDesign, kish_effective_size
from workbench.results.numbering import MOST_NAMED
from workbench.results.records.base import Record, extended, updated
from workbench.results.records.weight_results import Balance, Propensity, PropensityGroup, Survey

_BINS = np.linspace(0, 1, 21)


def survey_record(regression: Regression) -> Survey | None:
    """Return the record of the regression's survey design, if it has one."""
    design, question = regression.weighting, regression.question
    if not isinstance(design, SurveyDesign):
        return None
    record = Survey(
        stratum_count=int(design.stratum_of_unit.max()) + 1,
        unit_count=len(design.stratum_of_unit),
        row_count=len(design.unit_of_row),
        df=round(design.degrees_of_freedom),
        effective_rows=kish_effective_size(design.weights),
        largest_weight=design.weights.max(),
    )
    return extended(
        record, weights=question.sampling_weights, strata=question.sampling_strata, cluster=question.cluster
    )


def propensity_record(tables: Sequence[Regression]) -> Propensity | None:
    """Return the record of any propensity weights. After imputation, each figure is the mean over the tables."""
    records = [record for regression in tables if (record := _propensity_in(regression))]
    if len(records) <= 1:
        return records[0] if records else None
    rows: dict[tuple[str, str | None], list[Balance]] = {}
    for record in records:
        for row in record.balance:
            rows.setdefault((row.variable, row.level), []).append(row)
    reference, compared = (_mean_group([record.groups[i] for record in records]) for i in range(2))
    return updated(
        records[0],
        groups=(reference, compared),
        beyond_overlap=round(_mean_of(records, "beyond_overlap")),
        balance=tuple(map(_mean_balance, rows.values())),
    )


def _mean_of(records: Sequence[Record], name: str) -> Any:
    """Return the mean of a field, which is a number or a tuple of them."""
    mean = np.mean([getattr(record, name) for record in records], axis=0)
    return tuple(mean.tolist()) if mean.ndim else float(mean)


def _mean_group(groups: Sequence[PropensityGroup]) -> PropensityGroup:
    return PropensityGroup(
        level=groups[0].level,
        rows=round(_mean_of(groups, "rows")),
        effective_rows=_mean_of(groups, "effective_rows"),
        largest_weight=_mean_of(groups, "largest_weight"),
        scores=_mean_of(groups, "scores"),
        histogram=tuple(map(round, _mean_of(groups, "histogram"))),
        weighted_histogram=_mean_of(groups, "weighted_histogram"),
    )


def _mean_balance(rows: Sequence[Balance]) -> Balance:
    return updated(
        rows[0],
        means=_mean_of(rows, "means"),
        weighted_means=_mean_of(rows, "weighted_means"),
        before=_mean_of(rows, "before"),
        after=_mean_of(rows, "after"),
    )


def _propensity_in(regression: Regression) -> Propensity | None:
    fitted, formula = regression.weighting, regression.question.propensity
    if not isinstance(fitted, FittedPropensity) or formula is None:
        return None
    levels, is_compared = _groups(regression, fitted)
    scores = expit(np.where(is_compared, fitted.log_odds, -fitted.log_odds))
    weights = fitted.sample_weights
    reference, compared = (
        _group(level, scores[rows], weights[rows])
        for level, rows in zip(levels, (~is_compared, is_compared), strict=True)
    )
    least, greatest = np.where(is_compared[:, None], reference.scores, compared.scores).T
    identifying = set((regression.question.cluster or "").split(":"))
    balance = [
        row
        for node, values in _variables(formula, fitted.variables)
        for row in _balance(node, values, is_compared, weights, may_name=identifying.isdisjoint(node.columns))
    ]
    record = Propensity(
        formula=formula.text,
        exposure=fitted.exposure,
        groups=(reference, compared),
        beyond_overlap=int(((scores < least) | (scores > greatest)).sum()),
        balance=tuple(balance),
    )
    return extended(record, dot=formula.dot)


def _groups(regression: Regression, fitted: FittedPropensity) -> tuple[list[str], Array]:
    """Return the exposure's two levels with the reference first, and which rows have the other."""
    column = fitted.variables.frame[fitted.exposure]
    factor = regression.levels_of(column)
    reference = 0
    for exposure in exposures_of(regression):
        if (row := exposure.reference_row(fitted.variables.frame)) is not None:
            reference = factor.codes[row]
    return [factor.levels[reference], factor.levels[1 - reference]], factor.codes != reference


def _group(level: str, scores: Array, weights: Array) -> PropensityGroup:
    return PropensityGroup(
        level=level,
        rows=len(scores),
        effective_rows=kish_effective_size(weights),
        largest_weight=weights.max() / weights.mean(),
        scores=(scores.min(), scores.max()),
        histogram=tuple(np.histogram(scores, _BINS)[0].tolist()),
        weighted_histogram=tuple(np.histogram(scores, _BINS, weights=weights / weights.sum())[0].tolist()),
    )


def _variables(formula: Formula, rows: Variables) -> Iterator[tuple[Node, Factor | Array]]:
    """Yield each of the formula's variables once. A curve's basis is replaced by the columns that it is made from."""
    nodes: list[Node] = []
    for node in formula.predictors:
        values = rows[node]
        is_basis = not isinstance(values, Factor) and values.ndim > 1
        nodes += [Node("column", name) for name in node.columns] if is_basis else [node]
    for node in dict.fromkeys(nodes):
        yield node, _as_described(node, rows[node])


def _as_described(node: Node, values: Factor | Array) -> Factor | Array:
    """Return a yes or no, or a column of only two numbers, as a factor. The table of characteristics does the same."""
    if isinstance(values, Factor):
        return values
    if np.isin(values, (0, 1)).all():
        return Factor(np.asarray(values, int), ["0", "1"])
    if node.kind == "column" and len(np.unique(values)) == 2:
        return as_factor(values)
    return values


def _balance(node: Node, values: Factor | Array, is_compared: Array, weights: Array, may_name: bool) -> list[Balance]:
    """Return the row of an amount or of a factor of two levels, a row for each of a few levels, or else the worst."""
    if not isinstance(values, Factor):
        return [_difference(node.label, values, is_compared, weights, is_share=False)]
    count = len(values.levels)
    rows = {
        level: _difference(node.label, 1.0 * (values.codes == code), is_compared, weights, is_share=True)
        for code, level in enumerate(values.levels)
        if code or count != 2
    }
    if may_name and count <= MOST_NAMED:
        return [updated(row, level=level) for level, row in rows.items()]
    return [updated(max(rows.values(), key=lambda row: abs(row.after)), among_levels=count)]


def _difference(variable: str, values: Array, is_compared: Array, weights: Array, is_share: bool) -> Balance:
    groups = (~is_compared, is_compared)
    first, second = (float(values[rows].mean()) for rows in groups)
    weighted_first, weighted_second = (float(np.average(values[rows], weights=weights[rows])) for rows in groups)
    spread = np.sqrt(np.mean([values[rows].var(ddof=0 if is_share else 1) for rows in groups])) or np.inf
    return Balance(
        variable=variable,
        means=(first, second),
        weighted_means=(weighted_first, weighted_second),
        before=(second - first) / spread,
        after=(weighted_second - weighted_first) / spread,
    )
