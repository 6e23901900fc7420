"""Describe a fitted risk as data, from which the report's calculator works out any person's risk in the browser.

The page evaluates the risk as g⁻¹(offset + columns · point). The columns and the offset are trees of arithmetic on the
user's inputs (see `calculator_trees`). A risk by a time is brought into the same form by a change of coordinates.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.common.arrays import Array, float32_base64
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.baseline_hazard import BaselineAtTime
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.family import Family
from workbench.formula.families.links import LINKS
from workbench.formula.language.bases import weighted_quantiles
from workbench.formula.meaning.inputs import Input
from workbench.likelihood.rowwise.expression import ExprMath, predictor
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.quantities.calculator_trees import Translator, Tree, UntranslatableError, tree_of_expression
from workbench.quantities.mean_surface import MeanSurface
from workbench.results.records.base import extended
from workbench.results.records.report_data import Calculator, CalculatorInput

_MOST_COEFFICIENTS = 40
_USUAL_RANGE = np.array([0.025, 0.975])
_SHARES = np.linspace(0, 1, 101)
_STEP = 1e-3  # in standard errors, for the central differences that carry the covariance into the page's coordinates


def _unchanged(parameters: Array) -> Array:
    return parameters


class _LinearForm(NamedTuple):
    """A risk as the inverse link of offset + columns · coordinates."""

    link: str
    columns: list[Tree]
    offset: Tree
    to_coordinates: Callable[[Array], Array] = _unchanged  # from the reported parameters, along the last axis


def calculator(surface: MeanSurface) -> Calculator | None:
    """Return the calculator's data, or None if the model is too large or too complex for the page."""
    form = _linear_form(surface) if _is_simple_enough(surface) else None
    if form is None:
        return None
    point = form.to_coordinates(surface.uncertainty.point)
    uncertainty = surface.uncertainty
    of_noises = [dense(uncertainty.latent_factor) for _ in range(surface.targets.noises)]
    record = Calculator(
        inputs=tuple(_input(surface, item) for item in surface.inputs),
        columns=list(form.columns),
        offset=form.offset,
        mean=tree_of_expression(LINKS[form.link].inverse(ExprMath, predictor(0))),
        point=point.tolist(),
        root=_carried_over(np.hstack([uncertainty.covariance_factor, *of_noises]), uncertainty.point, form),
        z=uncertainty.critical_value(surface.confidence_level),
        draws=float32_base64(_departures_of_draws(surface, form, point)),
    )
    if uncertainty.between is None:
        return record
    return extended(
        record,
        between=_carried_over(uncertainty.between.factor, uncertainty.point, form),
        z_by_share=uncertainty.pooled_critical_values(_SHARES, surface.confidence_level).tolist(),
    )


def _is_simple_enough(surface: MeanSurface) -> bool:
    regression = surface.regression
    uncertainty = surface.uncertainty
    if not surface.inputs or len(uncertainty.point) > _MOST_COEFFICIENTS:
        return False
    if surface.targets.is_competed:  # a cumulative incidence is no function of one linear predictor
        return False
    if uncertainty.null_space.any() or (uncertainty.inestimable is not None and uncertainty.inestimable.size):
        return False
    return not (regression.groupings or regression.formula.further or regression.formula.strata)


def _input(surface: MeanSurface, item: Input) -> CalculatorInput:
    if item.labels:
        return CalculatorInput(name=item.name, levels=tuple(item.labels), start=item.values.index(item.typical))
    column, weights = surface.observed(item.name)
    low, high = weighted_quantiles(column.to_numpy(float), weights, _USUAL_RANGE)
    return CalculatorInput(name=item.name, start=item.typical, seen=(column.min(), column.max()), usual=(low, high))


def _linear_form(surface: MeanSurface) -> _LinearForm | None:
    """Return the risk in the page's form, or None if the page lacks an operation or the risk is not known."""
    regression = surface.regression
    translator = Translator(surface.inputs, regression.variables.memory)
    try:
        columns: list[Tree] = [
            ["*", ["number", 1.0], *(translator.column(part.variable, part.position) for part in parts)]
            for piece in regression.design.pieces
            for parts in piece.parts
        ]
        offset: Tree = ["+", *map(translator.value, regression.formula.offsets)]
    except UntranslatableError:
        return None
    targets = surface.targets
    if targets.time is None:
        return _LinearForm(regression.link, columns, offset)
    if targets.baseline:
        return _with_baseline_hazard(columns, offset, targets.baseline.at(targets.time))
    return _with_parametric_time(columns, offset, FAMILIES[regression.family], targets.time)


def _with_baseline_hazard(columns: list[Tree], offset: Tree, baseline: BaselineAtTime) -> _LinearForm | None:
    """Return a Cox model's risk. The last coordinate is the baseline's own error, in standard errors."""
    # A model with a calculator has only one stratum.
    intercept = baseline.intercepts[0]
    if np.isnan(intercept):
        return None
    centred: list[Tree] = [
        ["+", tree, ["number", -mean]] for tree, mean in zip(columns, baseline.means[0], strict=True)
    ]
    return _LinearForm("cloglog", [*centred, ["number", baseline.errors[0]]], ["+", offset, ["number", intercept]])


def _with_parametric_time(columns: list[Tree], offset: Tree, family: Family, time: float) -> _LinearForm:
    """Return the risk by a time t, which is (log t − η)·shape on the scale of the family's law."""
    log_time: Tree = ["+", ["number", np.log(time)], ["-", offset]]
    return _LinearForm(family.law, [*columns, log_time], ["+"], partial(_scaled_by_shape, family, len(columns)))


def _scaled_by_shape(family: Family, width: int, parameters: Array) -> Array:
    """Return the coordinates (−shape·β, shape), in which (log t − η)·shape is linear. β is the first `width` long."""
    further = [parameters[..., width:] for _ in family.further]
    shape = np.ones((*parameters.shape[:-1], 1)) * family.shape(*further)
    return np.concatenate([-shape * parameters[..., :width], shape], axis=-1)


def _carried_over(factor: Array, point: Array, form: _LinearForm) -> list[list[float]]:
    """Return the columns of a covariance's factor in the page's coordinates."""
    moves = _STEP * factor.T
    change = form.to_coordinates(point + moves) - form.to_coordinates(point - moves)
    return [column.tolist() for column in change / (2 * _STEP)]


def _departures_of_draws(surface: MeanSurface, form: _LinearForm, point: Array) -> Array:
    """Return the posterior's draws less the estimate, which single precision holds well enough. There may be none."""
    posterior = surface.posterior
    if surface.points is None or not posterior or posterior.record.status != "ok":
        return np.empty(0)
    parameters = parameters_of(surface.model, surface.regression).rows(surface.points)
    return np.asarray(form.to_coordinates(surface.targets.with_noise_drawn(parameters)) - point)
