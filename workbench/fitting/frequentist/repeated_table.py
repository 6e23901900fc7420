"""Lay out a small regression as an experiment to repeat: the rows to refit, and how their outcomes are drawn.

`few_events` simulates a test from it. There is a layout for each kind of outcome, which leads to the matching
experiment of `resampling.experiments`. A row with a frequency weight is repeated, since each observation needs an
outcome of its own; but binary and Poisson rows that have the same predictors are merged, and their total is drawn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.regression import Regression
from workbench.graph.distributions.custom import CUSTOM_DISTRIBUTIONS
from workbench.inference.descriptive.time_to_event import ends_of_follow_up
from workbench.inference.mle.concavity import has_one_maximum
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.resampling import experiments
from workbench.resampling.null_distribution import Experiment
from workbench.resampling.suprema import dense_designs

_OFFSET_DIGITS = 8  # the decimals of an offset that the rounding of its centring leaves alone
_POISSON_LOG_ALPHA = 22.0  # at which a negative binomial is a Poisson to nine digits


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows to refit, before they have an order.

    Attributes
    ----------
    designs
        A matrix for each linear predictor, by the model's coordinates.
    marks
        What tells the rows apart other than their designs, such as their outcomes. It breaks ties in their order.
    experiment
        Makes the experiment, given the rows' order and whether the null model has an intercept.
    strata
        A code for each row, if rows are compared only within strata or matched sets.
    """

    designs: list[Array]
    marks: list[Array]
    experiment: Callable[[Array, bool], Experiment]
    strata: Array | None = None


def layout_of(model: CompiledModel, regression: Regression, cells: Array | None) -> Layout | None:
    """Return the regression's rows as an experiment, or None if its outcomes cannot be drawn and refitted.

    `cells` has a code for each row, if those that share one are to be refitted as one.
    """
    if model.likelihood.partial:
        return _of_ranking(model, model.likelihood.partial)
    if len(model.likelihood.row_terms) != 1:
        return None
    (term,) = model.likelihood.row_terms
    if cells is not None:
        if dispersion := FAMILIES[regression.family].poisson_at_infinite:
            term = _as_poisson(model, term, dispersion)
        if model.kind.has_random_effects:
            term = _without_random_effects(model, regression, term)
        return _of_cells(model, regression, term, cells)
    rows = model.units.row_of_observation
    if regression.follow_up:
        return _of_times(model, regression, term, rows)
    return _of_levels(model, regression, term, rows)


def _as_poisson(model: CompiledModel, term: RowTerm, dispersion: str) -> RowTerm:
    """Return a negative binomial's rows, with alpha, the parameter that `dispersion` names, held at its limit."""
    alpha, _ = model.sources[dispersion]
    for index, design in enumerate(term.designs):
        if np.isin(design.columns, alpha.coordinates).all():
            term = term.held(index, np.ones(term.length, bool), np.full(term.length, _POISSON_LOG_ALPHA))
    return term


def _without_random_effects(model: CompiledModel, regression: Regression, term: RowTerm) -> RowTerm:
    """Return a mixed model's rows, with each group's effect at zero."""
    coefficient_axes: set[int] = set()
    for label in regression.coefficients:
        variable, _ = model.sources[label]
        coefficient_axes.update(variable.coordinates)
    zero = Design.of(np.array([0]), np.zeros((term.length, 1)))
    designs = []
    for design in term.designs:
        is_random = design.columns.size > 0 and coefficient_axes.isdisjoint(design.columns)
        designs.append(zero if is_random else design)
    return replace(term, designs=tuple(designs))


def _of_cells(model: CompiledModel, regression: Regression, term: RowTerm, cells: Array) -> Layout:
    """Return the layout of a binary or Poisson regression, with a row for each cell of alike rows."""
    used = np.flatnonzero(regression.sizes > 0)
    _, first_in_cell, codes = np.unique(cells[used], return_index=True, return_inverse=True)
    rows = used[first_in_cell]
    sizes = np.bincount(codes, regression.sizes[used]).astype(int)
    events = np.bincount(codes, (regression.units.counts * regression.response.values)[used]).astype(int)
    trials = np.ones(term.length) if regression.response.trials is None else regression.response.trials
    is_binary = FAMILIES[regression.family].is_binary
    experiment_class = experiments.Binary if is_binary else experiments.Poisson
    is_concave = not is_binary or has_one_maximum(model)

    def experiment(order: Array, has_intercept: bool) -> Experiment:
        ordered = rows[order]
        return experiment_class(
            term.take(ordered), trials[ordered].astype(int), sizes[order], events[order], has_intercept, is_concave
        )

    # Cells are marked by the rarer outcome, so that it is no matter which of the two is called the event.
    are_events_commoner = is_binary and 2 * events.sum() > sizes.sum()
    rarer = sizes - events if are_events_commoner else events
    marks = [sizes, rarer, *_offsets(regression, rows)]
    return Layout(dense_designs(term.take(rows), model.size), marks, experiment)


def _of_levels(model: CompiledModel, regression: Regression, term: RowTerm, rows: Array) -> Layout:
    """Return the layout of an ordinal or a categorical outcome."""
    levels = regression.response.values[rows].astype(int)
    designs = dense_designs(term.take(rows), model.size)

    def experiment(order: Array, _: bool) -> Experiment:
        return experiments.Levels(term.take(rows[order]), levels[order], model.is_concave)

    # A level is known by its total before its code, which depends on the reference.
    total_of_level = np.bincount(levels)[levels]
    return Layout(designs, [total_of_level, levels, *_offsets(regression, rows)], experiment)


def _of_times(model: CompiledModel, regression: Regression, term: RowTerm, rows: Array) -> Layout:
    """Return the layout of a parametric model of the time to an event."""
    family = FAMILIES[regression.family]
    assert regression.follow_up
    follow_up = replace(regression.follow_up.take(rows), weights=None)
    table_limits = model.outcomes[0].limits
    assert table_limits is not None
    entries = np.zeros(len(rows)) if follow_up.start is None else follow_up.start
    reported = parameters_of(model, regression)
    parameters_by_row = regression.targets.parameters(regression.variables)

    def experiment(order: Array, _: bool) -> Experiment:
        # When follow-up would have ended is unknown for a row that had its event, and the model drew that in the
        # table's own order. So it is drawn again, and put in place of the old limits among the term's data.
        limits = ends_of_follow_up(follow_up.take(order))
        ordered = term.take(rows[order])
        data = list(ordered.data)
        for position in range(1, len(data)):  # the first is the outcome
            if np.array_equal(term.data[position], table_limits):
                data[position] = limits

        def quantiles(x: Array, shares: Array) -> Array:
            scale, *further = (parameter.rows(reported.rows(x))[rows[order]] for parameter in parameters_by_row)
            shape = family.shape(*further)
            distribution = CUSTOM_DISTRIBUTIONS[family.distribution]()
            return np.asarray(distribution.drawn(None, shares, entries[order], limits, np.log(scale), shape))

        return experiments.Times(replace(ordered, data=tuple(data)), follow_up.stop[order], limits, quantiles)

    marks = [follow_up.is_event, follow_up.stop, entries, *_offsets(regression, rows)]
    return Layout(dense_designs(term.take(rows), model.size), marks, experiment)


def _of_ranking(model: CompiledModel, term: PartialTerm) -> Layout | None:
    """Return the layout of a partial likelihood."""
    if model.bounded.any():  # the predictor is then not linear in the coordinates
        return None
    matrix, strata, is_event, follow_up = term.ranking.repeated(model.units)
    design, offset = _design_and_offset(model, term, _centred_within(matrix, strata))

    def experiment(order: Array, _: bool) -> Experiment:
        if follow_up is None:
            return experiments.MatchedSets(design[order], offset[order], strata[order], is_event[order])
        return experiments.RiskOrder(design[order], offset[order], strata[order], follow_up.take(order))

    marks = [is_event]
    if follow_up is not None:
        marks.append(follow_up.stop)
        if follow_up.start is not None:
            marks.append(follow_up.start)
    return Layout([design], [*marks, offset.round(_OFFSET_DIGITS)], experiment, strata)


def _design_and_offset(model: CompiledModel, term: PartialTerm, matrix: Array) -> tuple[Array, Array]:
    """Return the linear predictor matrix·β as design·x + offset, in the model's coordinates x."""
    origin = np.zeros(model.size)
    return matrix @ term.coefficients.jacobian(origin), matrix @ term.coefficients.rows(origin)


def _offsets(regression: Regression, rows: Array) -> list[Array]:
    return [linear.offset[rows] for linear in regression.linear if linear.offset is not None]


def _centred_within(matrix: Array, strata: Array) -> Array:
    """Return the columns less their means within each stratum."""
    # Taking off each stratum's first row beforehand leaves exact zeros of a column that is constant within strata.
    _, first_rows = np.unique(strata, return_index=True)
    frame = pd.DataFrame(matrix - matrix[first_rows[strata]])
    return np.asarray(frame - frame.groupby(strata).transform("mean"))
