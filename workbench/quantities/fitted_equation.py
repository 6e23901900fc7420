"""Write a fitted regression as an equation from which a reader can compute what `predict` gives.

Splines and polynomials are multiplied out into powers. A Cox model's predictor gets a constant that makes it 0 for a
typical row, so that the baseline survival is that row's, and keeps its digits.
"""

from collections import defaultdict
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.data.cells.column import level_name
from workbench.fitting.fit import Fit
from workbench.formula.design.groupings import strata_of
from workbench.formula.design.linear import LinearPredictor, linear_predictors
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import Node
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import learnt_levels
from workbench.formula.meaning.inputs import inputs_of, round_step
from workbench.formula.meaning.parameter_descriptions import describe_parameters
from workbench.formula.meaning.power_bases import CONSTANT, as_powers, digits_lost
from workbench.formula.regression import Regression
from workbench.results.numbering import MOST_NAMED
from workbench.results.records.base import extended, updated
from workbench.results.records.descriptions import Component, Term
from workbench.results.records.fitted_equations import (
    BaselineSurvival,
    EquationTerm,
    FittedEquation,
    LinearEquation,
    Multiplier,
)

_MOST_COEFFICIENTS = 200
_TIMES = 10  # about so many round times have a baseline survival
_PATTERN_DIGITS = 4
_DIGITS = 7  # of a coefficient, where nothing cancels

type _Product = tuple[Multiplier, ...]
type _Sum = dict[_Product, float]


class _Expansions(NamedTuple):
    by_component: dict[Component, _Sum]
    digits_lost: int


def fitted_equation(fit: Fit) -> FittedEquation | None:
    """Return a formula's equation, or None if it has none that predicts and can be printed."""
    regression = fit.regression
    if regression is None or fit.mle.record.status not in ("ok", "boundary") or not _can_be_printed(regression):
        return None
    estimates = fit.mle.record.parameters
    coefficients = np.array([estimates[label].estimate for label in regression.coefficients], float)
    described = describe_parameters(regression)
    terms = [described[label].term for label in regression.coefficients]
    expansions = _expansions(regression, terms)
    if expansions is None or not np.isfinite(coefficients).all():
        return None
    sums = [_sum(linear, coefficients, terms, expansions.by_component) for linear in regression.linear]
    baseline = None
    if regression.kind.needs_baseline_hazard:
        if fit.targets.baseline is None:
            return None
        pattern, centre = _typical_row(regression, coefficients)
        sums[0][()] = sums[0].get((), 0.0) - centre
        baseline = updated(_survival(regression, fit.targets.baseline, coefficients, centre), pattern=pattern)
    predictors = tuple(map(_linear_equation, regression.linear, sums))
    equation = FittedEquation(predictors=predictors, digits=_DIGITS + expansions.digits_lost)
    return extended(equation, scalings=_scalings(regression), baseline=baseline)


def _can_be_printed(regression: Regression) -> bool:
    """Return whether the model predicts from one set of coefficients, which are few and need no private label."""
    formula = regression.formula
    strata = learnt_levels(regression.variables.memory, Node("call", "strata", formula.strata)) or ()
    has_competitor = formula.is_timed and surv_arguments(formula.outcome).competing is not None
    has_risks = not regression.question.case_control and regression.outcome.competing is None and not has_competitor
    is_brief = len(regression.coefficients) <= _MOST_COEFFICIENTS and len(strata) <= MOST_NAMED
    return regression.kind.has_mean and has_risks and is_brief and any(formula.terms)


def _sum(linear: LinearPredictor, coefficients: Array, terms: list[Term], expansions: dict[Component, _Sum]) -> _Sum:
    """Return a linear predictor as the coefficients of its products, with its bases multiplied out."""
    total: _Sum = defaultdict(float)
    for position in linear.positions:
        for chosen in product(*(expansions[component].items() for component in terms[position])):
            multipliers = tuple(multiplier for factors, _ in chosen for multiplier in factors)
            total[multipliers] += coefficients[position] * prod(multiple for _, multiple in chosen)
    return total


def _expansions(regression: Regression, terms: list[Term]) -> _Expansions | None:
    """Return each variable's share in a coefficient as a sum of its powers, or None if a basis has no such form."""
    nodes = {node.label: node for node in regression.formula.predictors}
    expansions: dict[Component, _Sum] = {}
    bases: dict[str, list[Component]] = defaultdict(list)
    for component in dict.fromkeys(component for term in terms for component in term):
        if component.basis is None:
            expansions[component] = {(extended(Multiplier(variable=component.variable), level=component.level),): 1.0}
        else:
            bases[component.variable].append(component)
    lost = 0
    for label, components in bases.items():
        call = nodes[label]
        columns = as_powers(call, len(components), regression.variables.memory)
        if columns is None or call.args[0].kind == "keyword":
            return None
        lost = max(lost, digits_lost(columns, np.asarray(regression.variables[call.args[0]], float)))
        for component in components:
            expansions[component] = {
                () if power == CONSTANT else (Multiplier(variable=call.args[0].label, **power._asdict()),): multiple
                for power, multiple in columns[(component.basis or 1) - 1].items()
            }
    return _Expansions(expansions, lost)


def _linear_equation(linear: LinearPredictor, total: _Sum) -> LinearEquation:
    """Return the record of a sum, with the constant first and each variable's powers together."""
    first_places: dict[tuple[tuple[str, str | None], ...], int] = {(): 0}

    def place(multipliers: _Product) -> tuple[int, list[tuple[bool, float, int]]]:
        variables = tuple((item.variable, item.level) for item in multipliers)
        powers = [(item.is_truncated, item.origin, item.power) for item in multipliers]
        return first_places.setdefault(variables, len(first_places)), powers

    terms = tuple(EquationTerm(multipliers=key, coefficient=total[key]) for key in sorted(total, key=place))
    return LinearEquation(part=linear.parameter, outcome_level=linear.level, terms=terms)


def _scalings(regression: Regression) -> dict[str, tuple[float, float]]:
    calls = (node for variable in regression.formula.predictors for node in variable.walk() if node.is_call("scale"))
    learnt = {call.label: regression.variables.memory[str(call)] for call in calls}
    return {label: (float(centre), float(divisor)) for label, (centre, divisor) in learnt.items()}


def _typical_row(regression: Regression, coefficients: Array) -> tuple[dict[str, str], float]:
    """Return each predictor's median or commonest value, and the linear predictor there with no offset."""
    inputs = inputs_of(regression, regression.variables.frame, regression.weights)
    row, pattern = {}, {}
    for item in inputs:
        row[item.name] = item.typical if item.labels else float(f"{item.typical:.{_PATTERN_DIGITS}g}")
        pattern[item.name] = item.labels[item.values.index(item.typical)] if item.labels else level_name(row[item.name])
    variables = regression.targets.on(pd.DataFrame([row]))
    (linear,) = linear_predictors(regression.formula, FAMILIES[regression.family], (), variables)
    in_terms = [name for term in regression.formula.terms for name in columns_of(term)]
    return {name: pattern[name] for name in in_terms}, float((linear.design.whole @ coefficients)[0])


def _survival(regression: Regression, baseline: Baseline, coefficients: Array, centre: float) -> BaselineSurvival:
    """Return each stratum's survival where x·β is `centre`, at round times and at any that was named."""
    end = float(baseline.ends.max())
    step = round_step(end / _TIMES)
    times = {float(f"{time:.12g}") for time in np.arange(step, end, step)}
    if regression.time is not None:
        times.add(regression.time)
    steps = [baseline.at(time) for time in sorted(times)]
    log_hazards = np.array([step.intercepts - step.means @ coefficients + centre for step in steps])
    strata = strata_of(regression.formula, regression.variables)
    names = strata.levels if strata else [""]
    survival = np.exp(-np.exp(log_hazards)).reshape(len(times), len(names))
    return BaselineSurvival(
        pattern={},
        times=tuple(sorted(times)),
        by_stratum=dict(zip(names, map(tuple, survival.T.tolist()), strict=True)),
    )
