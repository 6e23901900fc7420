"""The likelihood of each row's outcome, as a function of the values that are being imputed.

The model is read from its graph once. A new value of a column changes only the design's pieces that hold it, so those
are worked out again, and their change is added to the likelihood's own linear predictors.

A partial likelihood has no term for one row. Given a draw of the baseline hazard, a row with the event δ and with μ
expected events gains δΔ − μ(exp Δ − 1) when its predictor moves by Δ. A matched set is a stratum with one such time.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self, override

import numpy as np
import pandas as pd

from workbench.common.arrays import Array, Matrix
from workbench.fitting.design_places import coefficients_jacobian, holders, places_in_data, with_dense_block
from workbench.fitting.parameters import parameters_of
from workbench.formula.design.groupings import Grouping
from workbench.formula.design.matrix import DesignMatrix, Piece
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Variables
from workbench.formula.missing_values.trial_rows import TrialRows
from workbench.formula.regression import Regression
from workbench.imputation.candidates import Candidates
from workbench.imputation.columns import IncompleteColumn
from workbench.imputation.group_effects import Frailties, GroupEffects, Intercepts, WithoutFrailties, drawn_shape
from workbench.imputation.normal_approximation import NormalApproximation
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.composed import Gathered
from workbench.likelihood.rowwise.expression import constant
from workbench.likelihood.rowwise.linear_predictor import Block, dense
from workbench.likelihood.rowwise.row_term import VALUE_ONLY, RowTerm
from workbench.likelihood.sampling_units import Clusters
from workbench.likelihood.term import Objective
from workbench.optimize.objectives import Sum


class _Link(NamedTuple):
    """How the pieces that hold one column enter one of the likelihood's linear predictors."""

    parameter: str  # the part of the formula that they are in
    predictor: int
    sign: float
    columns: Array  # those of that predictor's own matrix that they change
    loadings: Array  # from the pieces' columns to those


class _Reach(NamedTuple):
    """All that one column bears on."""

    pieces: dict[str, list[Piece]]  # by the part of the formula
    links: list[_Link]
    slopes: list[tuple[Piece, int, int]]  # of random effects: a piece, its column, and that column's place in the data

    @property
    def inputs(self) -> tuple[str, ...]:
        pieces = [*(piece for part in self.pieces.values() for piece in part), *(slope[0] for slope in self.slopes)]
        return columns_of(tuple(node for piece in pieces for node in piece.term))


class Trial(NamedTuple):
    """What some candidates would make of the likelihood. The arrays have a row for each entry."""

    reach: _Reach
    candidates: Candidates
    matrices: dict[str, Matrix]  # the pieces' columns
    data: dict[int, Array]
    shifts: dict[int, Array]  # of the linear predictors
    is_possible: Array
    intercepts: "_InterceptMoves | None" = None


class _InterceptMoves(NamedTuple):
    """How the effect of each candidate's group would change with it."""

    grouping: str
    groups: Array
    changes: Array


class OutcomeModel(ABC):
    """A regression's likelihood on a table that is being completed, at the latest draw of its parameters.

    Attributes
    ----------
    posterior
        Of the parameters, as it was when they were last drawn.
    """

    def __init__(self, model: CompiledModel, regression: Regression, imputed: Sequence[str]) -> None:
        # What is left out could not be sent to another process without PyTensor.
        self._model = replace(model, draw=None, outcomes=(), derived=(), designed=None, chained_terms=None)
        self._memory = regression.learnt.memory
        self._parameters = parameters_of(model, regression)
        self._matrices: dict[int, Array] = {}  # of the linear predictors that change
        self._coefficients: dict[int, Array] = {}  # of those matrices' columns
        self._predictors: list[Any] = []
        self._data: list[Array] = []
        self._group_effects: dict[str, GroupEffects] = {}  # by the name of the grouping
        self._reaches = self._connect(regression, imputed)
        self.posterior = NormalApproximation.of(self._log_posterior(), model.start[: model.size], model.bounded)

    @abstractmethod
    def _connect(self, regression: Regression, imputed: Sequence[str]) -> dict[str, _Reach]:
        """Make the matrices that will change, and return how each column reaches them."""

    @abstractmethod
    def present_model(self) -> CompiledModel:
        """Return the model of the table as it now stands."""

    @abstractmethod
    def _condition_on(self, model: CompiledModel, parameters: Array, rng: np.random.Generator) -> None:
        """Draw whatever else the rows' likelihoods need, and work out the linear predictors."""

    @abstractmethod
    def _log_likelihoods(self, predictors: list[Any], data: list[Array]) -> Array:
        """Return some rows' log-likelihoods, up to a constant in each."""

    def copy(self) -> Self:
        """Return a model whose table can change on its own."""
        other = copy(self)
        other._matrices = {index: matrix.copy(order="K") for index, matrix in self._matrices.items()}
        other._data = [values.copy() for values in self._data]
        other._predictors = [np.copy(values) for values in self._predictors]
        return other

    def inputs_of(self, column: str) -> tuple[str, ...]:
        """Return the columns that a trial of this one needs."""
        return self._reaches[column].inputs

    def _log_posterior(self, model: CompiledModel | None = None) -> Objective:
        model = model or self.present_model()
        return Sum(model.objective(), model.prior + model.log_jacobian)

    def draw_parameters(self, rng: np.random.Generator, is_afresh: bool) -> None:
        """Draw the parameters given the table. Unless `is_afresh`, it is much like that of the last draw."""
        model = self.present_model()
        update = self.posterior.refreshed if is_afresh else self.posterior.moved
        self.posterior = update(self._log_posterior(model))
        self._condition_on(model, self.posterior.draw(rng), rng)

    def trial(self, column: str, frame: pd.DataFrame, candidates: Candidates) -> Trial:
        """Return the trial of a column's candidates, given the inputs of each entry."""
        reach, rows = self._reaches[column], TrialRows(frame, self._memory)
        matrices = {parameter: _matrix_of(pieces, rows) for parameter, pieces in reach.pieces.items()}
        data = {place: _matrix_of([piece], rows)[:, index] for piece, index, place in reach.slopes}
        shifts: dict[int, Array] = {}
        for link in reach.links:
            part = matrices[link.parameter] @ (link.loadings @ self._coefficients[link.predictor][link.columns])
            shifts[link.predictor] = shifts.get(link.predictor, 0.0) + part - part[candidates.present]
        return Trial(reach, candidates, matrices, data, shifts, rows.is_possible)

    def log_weights(self, trial: Trial) -> Array:
        """Return each candidate's log-likelihood, up to a constant for each unit."""
        rows = trial.candidates.row
        predictors = [values[rows] if np.size(values) > 1 else values for values in self._predictors]
        for index, shift in trial.shifts.items():
            predictors[index] = predictors[index] + shift
        data = [values[..., rows] if values.size > 1 else values for values in self._data]
        for place, values in trial.data.items():
            data[place] = values
        totals = trial.candidates.totals(np.where(trial.is_possible, self._log_likelihoods(predictors, data), -np.inf))
        if trial.intercepts is None:
            return totals
        grouping, groups, changes = trial.intercepts
        return np.asarray(totals + self._group_effects[grouping].log_ratio(groups, changes))

    def accept(self, trial: Trial, chosen: Array) -> None:
        """Put the chosen candidates in the table."""
        entries = trial.candidates.entries_of(chosen)
        rows, present = trial.candidates.row[entries], trial.candidates.present[entries]
        changes = {parameter: dense(matrix[entries] - matrix[present]) for parameter, matrix in trial.matrices.items()}
        for link in trial.reach.links:
            self._matrices[link.predictor][rows[:, None], link.columns] += changes[link.parameter] @ link.loadings
        for index, shift in trial.shifts.items():
            self._predictors[index][rows] += shift[entries]
        for place, values in trial.data.items():
            self._data[place][rows] = values[entries]
        if trial.intercepts:
            grouping, groups, steps = trial.intercepts
            moved = self._group_effects[grouping].moved(groups[chosen], steps[chosen])
            self._group_effects = self._group_effects | {grouping: moved}

    # A column that is constant within groups trades off against their intercepts, and would hardly move with those
    # held. So it is also drawn with each group's mean predictor held instead, as in Yu and Meng (2011).

    def has_intercepts_by(self, grouping: str | None) -> bool:
        """Return whether the groups of that name have random intercepts, or frailties."""
        return grouping in self._group_effects

    def with_means_held(self, trial: Trial, column: IncompleteColumn) -> Trial:
        """Return the trial in which each group's intercept makes up for the change in its mean predictor."""
        if column.grouping is None or column.grouping not in self._group_effects:
            return trial
        candidates = trial.candidates
        signs = {link.predictor: link.sign for link in trial.reach.links if not link.parameter}
        changes = np.zeros(len(candidates.unit))
        shifts = dict(trial.shifts)
        for index, sign in signs.items():
            changes = -sign * candidates.means(trial.shifts[index])
            shifts[index] = shifts[index] + sign * changes[candidates.candidate]
        moves = _InterceptMoves(column.grouping, column.missing[candidates.unit], changes)
        return trial._replace(shifts=shifts, intercepts=moves)


def _matrix_of(pieces: list[Piece], rows: Variables) -> Matrix:
    return DesignMatrix([piece.on(rows) for piece in pieces], len(rows.frame)).whole


def _pieces_with(column: str, design: DesignMatrix) -> list[Piece]:
    return [piece for piece in design.pieces if column in columns_of(piece.term)]


def outcome_model(
    model: CompiledModel, regression: Regression, imputed: Sequence[str], frail: Clusters | None = None
) -> OutcomeModel:
    """Return the outcome's model for a regression under default priors, in which these columns are imputed.

    `frail` are any clusters of a Cox model that each share a frailty.
    """
    if frail:
        return _WithFrailties(model, regression, imputed, frail)
    return (_WithinSets if regression.kind.is_partial else _RowByRow)(model, regression, imputed)


class _RowByRow(OutcomeModel):
    """The model of a likelihood that has a term for each row, given any random effects."""

    @override
    def _connect(self, regression: Regression, imputed: Sequence[str]) -> dict[str, _Reach]:
        (self._term,) = self._model.likelihood.row_terms
        self._data = [values.copy() for values in self._term.data]
        self._labels = regression.targets.labels
        self._groupings = regression.groupings

        jacobian = coefficients_jacobian(self._model, regression)
        by_linear = holders(self._term, self._model, regression)
        designs = list(self._term.designs)
        for linear, signs in zip(regression.linear, by_linear, strict=True):
            pieces = [piece for column in imputed for piece in _pieces_with(column, linear.design)]
            moving = np.flatnonzero(jacobian[linear.positions[linear.design.columns_of(pieces)]].any(axis=0))
            for index in signs if pieces else ():
                designs[index] = with_dense_block(designs[index], moving)
                self._matrices[index] = designs[index].blocks[0].matrix
        self._term = replace(self._term, designs=tuple(designs))
        self._columns = {index: designs[index].blocks[0].columns for index in self._matrices}  # their coordinates

        reaches = {}
        for column in imputed:
            by_part, links = {}, []
            for linear, signs in zip(regression.linear, by_linear, strict=True):
                if pieces := _pieces_with(column, linear.design):
                    by_part[linear.parameter] = pieces
                    for index, sign in signs.items():
                        loadings = sign * jacobian[linear.positions[linear.design.columns_of(pieces)]]
                        used = np.flatnonzero(loadings.any(axis=0))
                        places = np.searchsorted(self._columns[index], used)
                        links.append(_Link(linear.parameter, index, sign, places, loadings[:, used]))
            reaches[column] = _Reach(by_part, links, self._random_slopes(column))
        return reaches

    def _random_slopes(self, column: str) -> list[tuple[Piece, int, int]]:
        slopes = []
        for grouping in self._groupings:
            for piece in _pieces_with(column, grouping.effects):
                for index, values in enumerate(DesignMatrix([piece], grouping.effects.length).narrow.T):
                    slopes += [(piece, index, place) for place in places_in_data(self._term, values)]
        return slopes

    @override
    def present_model(self) -> CompiledModel:
        designs = list(self._term.designs)
        for index, matrix in self._matrices.items():
            _, *others = designs[index].blocks
            designs[index] = replace(designs[index], blocks=(Block(self._columns[index], matrix), *others))
        term = replace(self._term, designs=tuple(designs), data=tuple(self._data))
        return replace(self._model, likelihood=Density((term,)))

    @override
    def _condition_on(self, model: CompiledModel, parameters: Array, rng: np.random.Generator) -> None:
        x = parameters
        if marginal := model.laplace():
            mode = marginal.mode(parameters) or marginal.mode(self.posterior.mode)
            assert mode
            x = mode.x + np.pad(mode.factor.correlate(rng.standard_normal(len(mode.x) - len(x))), (len(x), 0))
            self._group_effects = self._intercepts_at(x)
        self._predictors = [np.array(values) for values in model.likelihood.row_terms[0].predictors(x)]
        self._coefficients = {index: x[columns] for index, columns in self._columns.items()}

    @override
    def _log_likelihoods(self, predictors: list[Any], data: list[Array]) -> Array:
        (values,) = replace(self._term, data=tuple(data)).differentiate(predictors, VALUE_ONLY)
        return np.asarray(values)

    def _intercepts_at(self, x: Array) -> dict[str, GroupEffects]:
        parameters = dict(zip(self._labels, self._parameters.rows(x), strict=True))
        remaining_effects = iter(self._model.effects)  # in the order of the groupings
        intercepts: dict[str, GroupEffects] = {}
        for grouping in self._groupings:
            effects = np.array([next(remaining_effects).values.rows(x) for _ in grouping.labels])
            if grouping.effects.labels[0] == "Intercept":
                precisions = np.linalg.pinv(_covariance(grouping, parameters))[0]
                intercepts[grouping.name] = Intercepts(precisions[0], precisions @ effects)
        return intercepts


def _covariance(grouping: Grouping, parameters: dict[str, float]) -> Array:
    """Return the covariance of one group's effects."""
    partial = grouping.partial_correlations(parameters[label] for label in grouping.correlation_priors)
    factor = np.zeros((len(grouping.labels), len(grouping.labels)))
    for j, (sigma, row) in enumerate(zip(grouping.sigmas, grouping.loadings(np, partial), strict=True)):
        factor[j, list(row)] = parameters[sigma] * np.array(list(row.values()))
    return factor @ factor.T


class _WithinSets(OutcomeModel):
    """The model of a partial likelihood. Its predictor is the log of a row's expected events."""

    @override
    def _connect(self, regression: Regression, imputed: Sequence[str]) -> dict[str, _Reach]:
        term, design = self._model.likelihood.partial, regression.design
        assert term
        follow_up = regression.follow_up
        if follow_up is None:
            assert regression.strata
            follow_up = FollowUp(
                np.ones(design.length), regression.response.values == 1, strata=regression.strata.codes
            )
        offsets = [] if regression.offset is None else [regression.offset]
        self._cox = Cox.of(follow_up, np.column_stack([dense(design.whole), *offsets]))
        self._term = term
        self._matrices = {0: self._cox.matrix}
        self._data = [follow_up.is_event]

        reaches = {}
        for column in imputed:
            pieces = _pieces_with(column, design)
            columns = design.columns_of(pieces)
            reaches[column] = _Reach({"": pieces}, [_Link("", 0, 1.0, columns, np.eye(len(columns)))], [])
        return reaches

    def _present_cox(self) -> Cox:
        return replace(self._cox, matrix=self._matrices[0])

    @override
    def present_model(self) -> CompiledModel:
        return replace(self._model, likelihood=Density((replace(self._term, ranking=self._present_cox()),)))

    @override
    def _condition_on(self, model: CompiledModel, parameters: Array, rng: np.random.Generator) -> None:
        self._coefficients = {0: self._term.coefficients.rows(parameters)}
        # Given the coefficients, each step of the baseline has a gamma posterior, whose shape is its number of events.
        expected = self._present_cox().expected_events(self._coefficients[0], rng.standard_gamma(self._cox.deaths))
        self._predictors = [np.log(np.maximum(expected, np.finfo(float).tiny))]

    @override
    def _log_likelihoods(self, predictors: list[Any], data: list[Array]) -> Array:
        (log_expected,), (is_event,) = predictors, data
        return np.asarray(is_event * log_expected - np.exp(log_expected))


class _WithFrailties(_WithinSets):
    """A Cox model whose last column is the log of each row's frailty, with a coefficient of 1."""

    def __init__(
        self, model: CompiledModel, regression: Regression, imputed: Sequence[str], clusters: Clusters
    ) -> None:
        self._clusters = clusters
        super().__init__(model, regression, imputed)

    @override
    def _connect(self, regression: Regression, imputed: Sequence[str]) -> dict[str, _Reach]:
        reaches = super()._connect(regression, imputed)
        self._cox = Cox.of(self._cox.follow_up, np.column_stack([self._cox.matrix, np.zeros(self._cox.length)]))
        self._matrices = {0: self._cox.matrix}
        coefficients, one = self._term.coefficients, RowTerm(constant(1.0), (), (), length=1)
        self._term = replace(self._term, coefficients=Gathered((coefficients, one), np.arange(coefficients.length + 1)))
        return reaches

    @override
    def _condition_on(self, model: CompiledModel, parameters: Array, rng: np.random.Generator) -> None:
        super()._condition_on(model, parameters, rng)
        (name, codes), (is_event,) = self._clusters, self._data
        events = np.bincount(codes, is_event)
        log_expected = self._predictors[0] - self._matrices[0][:, -1]
        shape = drawn_shape(events, np.bincount(codes, np.exp(log_expected)), rng)

        # Given the frailties, the coefficient of what a cluster shares would hardly move. So the coefficients are drawn
        # again with those integrated out, beside one more for the level of the baseline.
        design = np.column_stack(
            [self._matrices[0] @ self._term.coefficients.jacobian(parameters), np.ones(len(codes))]
        )
        start = np.append(parameters, 0.0)
        likelihood = WithoutFrailties(design, log_expected - design @ start, is_event, codes, shape)
        x = NormalApproximation.of(Sum(likelihood, model.prior), start, np.zeros(len(start), bool)).draw(rng)
        log_expected = likelihood.log_expected(x)
        self._coefficients = {0: self._term.coefficients.rows(x[:-1])}

        frailties = Frailties.drawn(shape, events, np.bincount(codes, np.exp(log_expected)), rng)
        self._group_effects = {name: frailties}
        self._predictors = [log_expected + frailties.logs[codes]]
        self._matrices[0][:, -1] = frailties.logs[codes]

    @override
    def accept(self, trial: Trial, chosen: Array) -> None:
        super().accept(trial, chosen)
        if trial.intercepts:
            frailties = self._group_effects[self._clusters.name]
            assert isinstance(frailties, Frailties)
            self._matrices[0][:, -1] = frailties.logs[self._clusters.codes]
