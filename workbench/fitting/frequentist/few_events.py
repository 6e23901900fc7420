"""Small tables with few events, in which χ² is no guide to an LR statistic and its p-value must come from refits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import orth

from workbench.common.arrays import Array
from workbench.fitting.frequentist.repeated_table import Layout, layout_of
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.regression import Regression
from workbench.inference.mle.estimates import estimates_of
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.linear_predictor import dense
from workbench.resampling.canonical_order import canonical_order, column_space
from workbench.resampling.null_distribution import (
    Experiment,
    Nested,
    SimulatedP,
    bootstrap_p,
    subspace_of,
    without_predictors,
)
from workbench.resampling.suprema import Subspace

EVENTS_PER_PARAMETER = 5  # with fewer, the data are sparse
SMALL = 500  # the most events, and the most rows to refit
VERY_FEW_EVENTS, SMALL_WITH_VERY_FEW = 10, 2000  # with no more events than that, the most rows
_MOST_PRODUCTS = 20_000_000  # an experiment's cost × parameters²
_COUNTED = ("bernoulli", "binomial", "poisson")  # alike rows of these are refitted as one
_OVERDISPERSED = (
    "negativebinomial",
    "zero_inflated_poisson",
    "zero_inflated_negativebinomial",
    "hurdle_poisson",
    "hurdle_negativebinomial",
    "betabinomial",
)
_NO_GAIN = 1e-3  # in log-likelihood
_IN_SPAN = 1e-7  # a distance from a column space, as a share of a vector's length


def sparse_data(maximum: Maximum, regression: Regression) -> "SparseData | None":
    """The fit's table if its tests need simulation: it is small, and has few events a parameter or is separated."""
    events = _events(regression)
    if events is None or events > SMALL:
        return None
    has_few_events = events < EVENTS_PER_PARAMETER * _parameters(maximum, regression)
    # The refits do not follow the path to a barrier, and each one that is left open would count against the predictor.
    is_separated = maximum.separation is not None and maximum.barrier is None and _is_plain(maximum, regression)
    if not has_few_events and not is_separated:
        return None
    most_rows = SMALL_WITH_VERY_FEW if events <= VERY_FEW_EVENTS else SMALL
    if _is_counted_glm(maximum, regression):
        cells = _cells(regression, most_rows)
        return None if cells is None else SparseData(maximum, regression, cells, has_few_events)
    is_small = regression.frequencies.sum() <= most_rows
    return SparseData(maximum, regression, None, has_few_events) if is_small else None


def _is_counted_glm(maximum: Maximum, regression: Regression) -> bool:
    """Whether the fit is a binary or Poisson regression of independent rows, as it stands or at its limit."""
    model = maximum.model
    if model.latents:
        return regression.family in _COUNTED and model.clusters is None and _has_no_spread(maximum)
    is_counted = regression.family in _COUNTED or _is_poisson_in_the_limit(maximum, regression)
    return is_counted and _has_independent_rows(model)


def _has_no_spread(maximum: Maximum) -> bool:
    """Whether the random effects add nothing to the maximum."""
    model = maximum.model
    without_effects = np.append(maximum.limit_point, np.zeros(len(model.start) - model.size))
    return abs(model.likelihood.evaluate(without_effects, 0).value - maximum.value) < _NO_GAIN


def _is_plain(maximum: Maximum, regression: Regression) -> bool:
    """Whether the rows are independent, and counts among them have no spread or zeros beyond their mean's."""
    return _has_independent_rows(maximum.model) and regression.family not in _OVERDISPERSED


def _has_independent_rows(model: CompiledModel) -> bool:
    if model.latents:
        return False
    return model.clusters is None or bool(np.bincount(model.clusters.codes, model.likelihood.frequencies).max() <= 1)


def _parameters(maximum: Maximum, regression: Regression) -> float:
    """How many the events have to support. A variance or an overdispersion is not counted."""
    count = maximum.rank if _is_plain(maximum, regression) else min(maximum.rank, len(regression.coefficients))
    # A categorical outcome's rarest level has only its own coefficients to support.
    return count / (len(regression.linear) if regression.kind is Kind.LABELS else 1)


def _is_poisson_in_the_limit(maximum: Maximum, regression: Regression) -> bool:
    """Whether it is a negative binomial with one alpha, whose estimate is infinite."""
    if regression.family != "negativebinomial" or regression.formula.further:
        return False
    alpha, _ = maximum.model.sources["alpha"]
    return any(estimate.value == np.inf for estimate in estimates_of(alpha, maximum))


def _events(regression: Regression) -> float | None:
    """The count that limits what the table can tell. None for a family that has no such count."""
    values, kind, sizes = regression.response.values, regression.kind, regression.sizes
    if regression.follow_up:
        return regression.follow_up.events
    if kind in (Kind.ORDERED, Kind.LABELS):
        totals = np.bincount(values.astype(int), sizes)
        return float(totals.min() if kind is Kind.LABELS else totals.sum() - totals.max())
    if kind is Kind.MATCHED:
        assert regression.strata
        cases, controls = (np.bincount(regression.strata.codes, sizes * side) for side in (values, 1 - values))
        return float(np.minimum(cases, controls).sum())
    if regression.family not in (*_COUNTED, *_OVERDISPERSED):
        return None
    is_out_of_trials = FAMILIES[regression.family].parameters[0].name == "p"
    if not is_out_of_trials:
        return _counted_events(regression, values)
    trials = 1 if regression.response.trials is None else regression.response.trials
    return min(_counted_events(regression, values), _counted_events(regression, trials - values))


def _counted_events(regression: Regression, counts: Array) -> float:
    """Overdispersed counts come in bunches, so among many zeros a large one tells little more than a small one."""
    frequencies = regression.frequencies
    rows_with_any = float(frequencies @ (counts > 0))
    if regression.family in _OVERDISPERSED and rows_with_any < frequencies.sum() / 2:
        return rows_with_any
    return float(frequencies @ counts)


def _cells(regression: Regression, most: int) -> Array | None:
    """A code for each row, which rows with the same predictors and offset share. None if there are too many."""
    matrix, offset = regression.design.whole, regression.offset
    codes = np.zeros(matrix.shape[0], int) if offset is None else pd.factorize(offset)[0]
    for column in range(matrix.shape[1]):
        values, distinct = pd.factorize(dense(matrix[:, [column]]).ravel())
        codes = pd.factorize(codes * len(distinct) + values)[0]
        if codes.max() >= most:
            return None
    return codes


@dataclass(frozen=True, eq=False)
class SparseData:
    maximum: Maximum
    regression: Regression
    cells: Array | None
    has_few_events: bool  # if not, it is only separated, and a test that cannot be simulated may keep χ²

    def simulated_p(
        self, restrictions: Array, absent: Array, statistic: float, level: float, seed: int
    ) -> SimulatedP | None:
        """For the LR test that restrictions·x = 0, where absent·x = 0 in both models.

        None if like data cannot be drawn and refitted.
        """
        model, layout = self.maximum.model, self._layout
        if layout is None:
            return None
        start = model.start[: model.size]
        null = subspace_of(layout.designs, np.vstack([absent, restrictions]), start)
        larger = subspace_of(layout.designs, absent, start)
        experiment = _in_canonical_order(layout, null, larger)
        if experiment.cost * larger.axes.shape[1] ** 2 > _MOST_PRODUCTS:
            return None
        models = Nested(without_predictors(layout.designs, null), null, larger)
        holds_a_variance = not _is_plain(self.maximum, self.regression)
        return bootstrap_p(experiment, models, statistic, level, seed, holds_a_variance)

    def simulated_p_against(self, smaller: Regression, statistic: float, level: float, seed: int) -> SimulatedP | None:
        """For the LR test of a formula that is nested in this one. None, too, if more than its terms differ."""
        regression, model = self.regression, self.maximum.model
        if (smaller.family, smaller.link) != (regression.family, regression.link):
            return None
        smaller_offset, offset = (0.0 if own.offset is None else own.offset for own in (smaller, regression))
        if not np.array_equal(smaller_offset, offset):
            return None
        gradients = parameters_of(model, regression, len(regression.coefficients)).jacobian(self.maximum.optimum.inside)
        designs = {linear.parameter: dense(linear.design.whole) for linear in smaller.linear}
        constant, restrictions = np.ones((regression.design.length, 1)), []
        for linear in regression.linear:
            kept = designs.get(linear.parameter, constant)
            if not FAMILIES[regression.family].has_intercept:
                kept = np.hstack([constant, kept])
            restrictions.append(_beyond(dense(linear.design.whole), kept) @ gradients[linear.positions])
        return self.simulated_p(np.vstack(restrictions), gradients[:0], statistic, level, seed)

    @cached_property
    def _layout(self) -> Layout | None:
        if self.cells is None and not _is_plain(self.maximum, self.regression):
            return None
        return layout_of(self.maximum.model, self.regression, self.cells)


def _in_canonical_order(layout: Layout, null: Subspace, larger: Subspace) -> Experiment:
    null_columns, larger_columns = (column_space(layout.designs, space.axes) for space in (null, larger))
    ones = np.ones(len(null_columns))
    has_intercept = np.allclose(null_columns @ (null_columns.T @ ones), ones, rtol=0, atol=_IN_SPAN)
    order = canonical_order(layout.marks, [null_columns, larger_columns], layout.strata)
    return layout.experiment(order, has_intercept)


def _beyond(matrix: Array, kept: Array) -> Array:
    """Rows R such that Rβ = 0 just where matrix·β is a combination of the kept columns."""
    lengths, kept_lengths = (np.linalg.norm(columns, axis=0) for columns in (matrix, kept))
    lengths[lengths == 0] = 1.0
    basis, columns = orth(kept[:, kept_lengths > 0] / kept_lengths[kept_lengths > 0]), matrix / lengths
    _, sizes, directions = np.linalg.svd(columns - basis @ (basis.T @ columns), full_matrices=False)
    return np.asarray(directions[sizes > _IN_SPAN] * lengths)
