"""Simulate the p-value of a likelihood-ratio test, in a small table with few events.

There χ² is no guide to the statistic. Its distribution is found instead by drawing outcomes under the null model and
refitting both models, which `resampling.null_distribution` does. This module decides when that is needed and can be
afforded, and states the two models as subspaces of the larger one's coordinates.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.linalg import orth

from workbench.common.arrays import Array
from workbench.fitting.frequentist.repeated_table import Layout, layout_of
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.catalogue import FAMILIES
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

_EVENTS_PER_PARAMETER = 5  # with fewer, the data are sparse
_MOST_EVENTS = 500
_MOST_ROWS = 500  # to refit
_VERY_FEW_EVENTS = 10
_MOST_ROWS_WITH_VERY_FEW_EVENTS = 2000
_MOST_PRODUCTS = 20_000_000  # an experiment's cost × parameters²
_NO_GAIN = 1e-3  # in log-likelihood
_IN_SPAN = 1e-7  # a distance from a column space, as a share of a vector's length


def sparse_data(maximum: Maximum, regression: Regression) -> "SparseData | None":
    """Return the fit's table if its tests need simulation, and otherwise None.

    They do if it is small, and either has few events for each parameter or is separated.
    """
    if regression.weighting:  # no likelihood-ratio test is made
        return None
    if maximum.model.kind.is_partitioned:
        return None
    events = regression.kind.count_events(FAMILIES[regression.family], regression)
    if events is None or events > _MOST_EVENTS:
        return None
    has_few_events = events < _EVENTS_PER_PARAMETER * _parameters_to_support(maximum, regression)
    # The refits do not follow the path to a barrier, and each one that is left open would count against the predictor.
    is_separated = maximum.separation is not None and maximum.barrier is None and _is_plain(maximum, regression)
    if not has_few_events and not is_separated:
        return None

    most_rows = _MOST_ROWS_WITH_VERY_FEW_EVENTS if events <= _VERY_FEW_EVENTS else _MOST_ROWS
    if _can_merge_rows(maximum, regression):
        cells = _cells(regression, most_rows)
        is_small = cells is not None
    else:
        cells = None
        is_small = regression.units.sample_size <= most_rows
    return SparseData(maximum, regression, cells, has_few_events) if is_small else None


def _parameters_to_support(maximum: Maximum, regression: Regression) -> float:
    """Return how many parameters the events have to support. A variance or an overdispersion is not counted."""
    count = maximum.rank
    if not _is_plain(maximum, regression):
        count = min(count, len(regression.coefficients))
    # A categorical outcome's rarest level has only its own coefficients to support.
    return count / len(regression.kind.predictor_levels(regression.response.levels))


def _is_plain(maximum: Maximum, regression: Regression) -> bool:
    """Return whether the rows are independent, and counts among them have no spread or zeros beyond their mean's."""
    return _has_independent_rows(maximum.model) and not FAMILIES[regression.family].is_overdispersed


def _has_independent_rows(model: CompiledModel) -> bool:
    return not model.kind.rows_have_latents and model.units.has_independent_observations


def _can_merge_rows(maximum: Maximum, regression: Regression) -> bool:
    """Return whether the fit is a binary or Poisson regression of independent rows, as it stands or at its limit."""
    model = maximum.model
    is_mergeable = FAMILIES[regression.family].counts_independent_events
    if model.kind.has_random_effects:
        return is_mergeable and model.units.clusters is None and _random_effects_add_nothing(maximum)
    return (is_mergeable or _is_poisson_in_the_limit(maximum, regression)) and _has_independent_rows(model)


def _random_effects_add_nothing(maximum: Maximum) -> bool:
    model = maximum.model
    without_effects = np.append(maximum.limit_point, np.zeros(len(model.start) - model.size))
    return abs(model.likelihood.evaluate(without_effects, 0).value - maximum.value) < _NO_GAIN


def _is_poisson_in_the_limit(maximum: Maximum, regression: Regression) -> bool:
    """Return whether it is a negative binomial with one alpha, whose estimate is infinite."""
    dispersion = FAMILIES[regression.family].poisson_at_infinite
    if dispersion is None or regression.formula.further:
        return False
    alpha, _ = maximum.model.sources[dispersion]
    return any(estimate.value == np.inf for estimate in estimates_of(alpha, maximum))


def _cells(regression: Regression, most: int) -> Array | None:
    """Return a code for each row, which rows with the same predictors and offset share. None if there are too many."""
    matrix, offset = regression.design.whole, regression.offset
    row_count, column_count = matrix.shape
    codes = np.zeros(row_count, int) if offset is None else pd.factorize(offset)[0]
    for column in range(column_count):
        column_codes, distinct = pd.factorize(dense(matrix[:, [column]]).ravel())
        codes, _ = pd.factorize(codes * len(distinct) + column_codes)
        if codes.max() >= most:
            return None
    return codes


@dataclass(frozen=True, eq=False)
class SparseData:
    """A fitted regression whose likelihood-ratio tests need simulation.

    Attributes
    ----------
    cells
        A code for each row, if the rows that share one are to be refitted as one.
    has_few_events
        If it has not, it is only separated, and a test that cannot be simulated may keep χ².
    """

    maximum: Maximum
    regression: Regression
    cells: Array | None
    has_few_events: bool

    def simulated_p(
        self, restrictions: Array, absent: Array, statistic: float, confidence_level: float, seed: int
    ) -> SimulatedP | None:
        """Return the p-value of the test that restrictions·x = 0, or None if like data cannot be drawn and refitted.

        Parameters
        ----------
        absent
            Rows for which absent·x = 0 in both models.
        statistic
            The observed likelihood-ratio statistic.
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
        return bootstrap_p(experiment, models, statistic, confidence_level, seed, holds_a_variance)

    def simulated_p_against(
        self, smaller: Regression, statistic: float, confidence_level: float, seed: int
    ) -> SimulatedP | None:
        """Return the same for the test of a formula that is nested in this one, or None if more than terms differ."""
        regression = self.regression
        if not _differ_only_in_terms(smaller, regression):
            return None
        coefficients = parameters_of(self.maximum.model, regression, len(regression.coefficients))
        gradients = coefficients.jacobian(self.maximum.optimum.inside)
        smaller_designs = {linear.parameter: dense(linear.design.whole) for linear in smaller.linear}
        constant = np.ones((regression.design.length, 1))
        restrictions = []
        for linear in regression.linear:
            kept = smaller_designs.get(linear.parameter, constant)
            if not FAMILIES[regression.family].has_intercept:  # its thresholds or its baseline absorb a constant
                kept = np.hstack([constant, kept])
            restrictions.append(_restrictions_to(kept, dense(linear.design.whole)) @ gradients[linear.positions])
        nothing_absent = gradients[:0]
        return self.simulated_p(np.vstack(restrictions), nothing_absent, statistic, confidence_level, seed)

    @cached_property
    def _layout(self) -> Layout | None:
        if self.cells is None and not _is_plain(self.maximum, self.regression):
            return None
        return layout_of(self.maximum.model, self.regression, self.cells)


def _differ_only_in_terms(smaller: Regression, larger: Regression) -> bool:
    if smaller.family != larger.family or smaller.link != larger.link:
        return False
    smaller_offset = 0.0 if smaller.offset is None else smaller.offset
    larger_offset = 0.0 if larger.offset is None else larger.offset
    return np.array_equal(smaller_offset, larger_offset)


def _in_canonical_order(layout: Layout, null: Subspace, larger: Subspace) -> Experiment:
    """Return the experiment with its rows in an order that depends neither on the table's order nor on the coding."""
    null_columns = column_space(layout.designs, null.axes)
    larger_columns = column_space(layout.designs, larger.axes)
    ones = np.ones(len(null_columns))
    has_intercept = np.allclose(null_columns @ (null_columns.T @ ones), ones, rtol=0, atol=_IN_SPAN)
    order = canonical_order(layout.marks, [null_columns, larger_columns], layout.strata)
    return layout.experiment(order, has_intercept)


def _restrictions_to(kept: Array, design: Array) -> Array:
    """Return rows R such that Rβ = 0 just where design·β is a combination of the kept columns."""
    kept_lengths = np.linalg.norm(kept, axis=0)
    basis = orth(kept[:, kept_lengths > 0] / kept_lengths[kept_lengths > 0])
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1.0
    columns = design / lengths
    residuals = columns - basis @ (basis.T @ columns)
    _, singular_values, directions = np.linalg.svd(residuals, full_matrices=False)
    return np.asarray(directions[singular_values > _IN_SPAN] * lengths)
