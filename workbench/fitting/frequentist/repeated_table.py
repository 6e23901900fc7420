"""A small regression as an experiment to repeat: the rows to refit, and how their outcomes are drawn."""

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
from workbench.likelihood.partial.conditional_logit import Matched
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.ranking import PartialTerm
from workbench.likelihood.rowwise.linear_predictor import Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.resampling import experiments
from workbench.resampling.null_distribution import Experiment
from workbench.resampling.suprema import dense_designs

_OFFSET_DIGITS = 8  # that centring leaves alone
_POISSON_LOG_ALPHA = 22.0  # at which a negative binomial is a Poisson to nine digits


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows to refit, before they have an order."""

    designs: list[Array]
    marks: list[Array]  # what tells them apart, other than their designs
    experiment: Callable[[Array, bool], Experiment]  # from their order, and whether the null model has an intercept
    strata: Array | None = None


def layout_of(model: CompiledModel, regression: Regression, cells: Array | None) -> Layout | None:
    """`cells` has a code for each row, if those that share one are to be refitted as one. None if there is no way."""
    if model.likelihood.partial:
        return _of_ranking(model, model.likelihood.partial)
    if len(model.likelihood.row_terms) != 1:
        return None
    (term,) = model.likelihood.row_terms
    if cells is not None:
        if regression.family == "negativebinomial":
            term = _as_poisson(model, term)
        if model.latents:
            term = _without_random_effects(model, regression, term)
        return _of_cells(model, regression, term, cells)
    rows = np.repeat(np.arange(term.length), regression.frequencies.astype(int))
    if regression.follow_up:
        return _of_times(model, regression, term, rows)
    return _of_levels(model, regression, term, rows)


def _as_poisson(model: CompiledModel, term: RowTerm) -> RowTerm:
    """A negative binomial's rows, with alpha held at its limit."""
    alpha, _ = model.sources["alpha"]
    for index, design in enumerate(term.designs):
        if np.isin(design.columns, alpha.coordinates).all():
            term = term.held(index, np.ones(term.length, bool), np.full(term.length, _POISSON_LOG_ALPHA))
    return term


def _without_random_effects(model: CompiledModel, regression: Regression, term: RowTerm) -> RowTerm:
    """A mixed model's rows, with each group's effect at zero."""
    coefficients = {axis for name in regression.coefficients for axis in model.sources[name][0].coordinates}
    zero = Design.of(np.array([0]), np.zeros((term.length, 1)))
    designs = []
    for design in term.designs:
        is_random = design.columns.size > 0 and coefficients.isdisjoint(design.columns)
        designs.append(zero if is_random else design)
    return replace(term, designs=tuple(designs))


def _of_cells(model: CompiledModel, regression: Regression, term: RowTerm, cells: Array) -> Layout:
    (used,) = np.nonzero(regression.sizes > 0)
    _, firsts, codes = np.unique(cells[used], return_index=True, return_inverse=True)
    rows = used[firsts]
    sizes = np.bincount(codes, regression.sizes[used]).astype(int)
    events = np.bincount(codes, (regression.frequencies * regression.response.values)[used]).astype(int)
    trials = np.ones(term.length) if regression.response.trials is None else regression.response.trials
    kind = experiments.Binary if FAMILIES[regression.family].is_binary else experiments.Poisson
    is_concave = kind is experiments.Poisson or has_one_maximum(model)

    def experiment(order: Array, has_intercept: bool) -> Experiment:
        ordered = rows[order]
        return kind(
            term.take(ordered), trials[ordered].astype(int), sizes[order], events[order], has_intercept, is_concave
        )

    # By the rarer outcome, so that it is no matter which of the two is called the event.
    is_commoner = kind is experiments.Binary and 2 * events.sum() > sizes.sum()
    marks = [sizes, sizes - events if is_commoner else events, *_offsets(regression, rows)]
    return Layout(dense_designs(term.take(rows), model.size), marks, experiment)


def _of_levels(model: CompiledModel, regression: Regression, term: RowTerm, rows: Array) -> Layout:
    levels = regression.response.values[rows].astype(int)
    designs = dense_designs(term.take(rows), model.size)

    def experiment(order: Array, _: bool) -> Experiment:
        return experiments.Levels(term.take(rows[order]), levels[order], model.is_concave)

    # A level is known by its total before its code, which depends on the reference.
    return Layout(designs, [np.bincount(levels)[levels], levels, *_offsets(regression, rows)], experiment)


def _of_times(model: CompiledModel, regression: Regression, term: RowTerm, rows: Array) -> Layout:
    family = FAMILIES[regression.family]
    assert regression.follow_up
    follow_up = replace(regression.follow_up.take(rows), weights=None)
    old_limits = model.outcomes[0].limits
    assert old_limits is not None
    entries = np.zeros(len(rows)) if follow_up.start is None else follow_up.start
    reported, by_row = parameters_of(model, regression), regression.targets.parameters(regression.variables)

    def experiment(order: Array, _: bool) -> Experiment:
        # An event's limit is unknown, and the model drew it in the table's own order. So it is drawn again.
        limits, ordered = ends_of_follow_up(follow_up.take(order)), term.take(rows[order])
        data = [
            limits if position and np.array_equal(whole, old_limits) else taken
            for position, (whole, taken) in enumerate(zip(term.data, ordered.data, strict=True))
        ]

        def quantiles(x: Array, shares: Array) -> Array:
            scale, *further = (parameter.rows(reported.rows(x))[rows[order]] for parameter in by_row)
            law = CUSTOM_DISTRIBUTIONS[family.distribution]()
            return np.asarray(law.drawn(None, shares, entries[order], limits, np.log(scale), family.shape(*further)))

        return experiments.Times(replace(ordered, data=tuple(data)), follow_up.stop[order], limits, quantiles)

    marks = [follow_up.is_event, follow_up.stop, entries, *_offsets(regression, rows)]
    return Layout(dense_designs(term.take(rows), model.size), marks, experiment)


def _of_ranking(model: CompiledModel, term: PartialTerm) -> Layout | None:
    if model.bounded.any():  # the predictor is then not linear in the coordinates
        return None
    ranking, zero = term.ranking, np.zeros(model.size)
    if isinstance(ranking, Cox):
        rows = np.repeat(np.arange(ranking.length), ranking.follow_up.frequencies.astype(int))
        follow_up = replace(ranking.follow_up.take(rows), weights=None)
        labels = np.zeros(len(rows), int) if follow_up.strata is None else follow_up.strata
        marks = [follow_up.is_event, follow_up.stop, *([] if follow_up.start is None else [follow_up.start])]
    else:
        assert isinstance(ranking, Matched)
        rows, labels = _with_sets_repeated(ranking)
        marks = [ranking.is_case[rows]]
    strata = np.unique(labels, return_inverse=True)[1]
    matrix = _centred_within(ranking.matrix[rows], strata)
    design, offset = matrix @ term.coefficients.jacobian(zero), matrix @ term.coefficients.rows(zero)

    def experiment(order: Array, _: bool) -> Experiment:
        if isinstance(ranking, Matched):
            return experiments.MatchedSets(design[order], offset[order], strata[order], ranking.is_case[rows[order]])
        return experiments.RiskOrder(design[order], offset[order], strata[order], follow_up.take(order))

    return Layout([design], [*marks, offset.round(_OFFSET_DIGITS)], experiment, strata)


def _with_sets_repeated(matched: Matched) -> tuple[Array, Array]:
    """The rows of every occurrence of each set, and a label for each row that tells the occurrences apart."""
    frequencies = np.ones(matched.length) if matched.frequencies is None else matched.frequencies
    repeats = frequencies.astype(int)[matched.sets]
    rows = np.repeat(np.arange(len(repeats)), repeats)
    occurrences = np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]
    return rows, matched.sets[rows] + matched.length * occurrences


def _offsets(regression: Regression, rows: Array) -> list[Array]:
    return [linear.offset[rows] for linear in regression.linear if linear.offset is not None]


def _centred_within(matrix: Array, strata: Array) -> Array:
    """By way of each stratum's first row, which leaves exact zeros of a column that is constant within strata."""
    frame = pd.DataFrame(matrix - matrix[np.unique(strata, return_index=True)[1][strata]])
    return np.asarray(frame - frame.groupby(strata).transform("mean"))
