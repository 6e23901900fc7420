"""Predictions of a formula's model, from the saved run alone and without PyMC.

The formula is evaluated on the new rows with the levels, centres and knots that the fit learnt. The intervals are by
the delta method, over the parameters and the groups' effects together.
"""

from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.formula.design.column_types import columns_used, read_as_fitted, uses_of
from workbench.formula.design.complete_rows import complete_rows
from workbench.formula.design.groupings import grouping_of
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import as_fitted
from workbench.formula.language.terms import read_formula
from workbench.formula.meta_analysis import with_standard_errors
from workbench.formula.over_time.competing_cause import CompetingCause, JointSandwich
from workbench.formula.targets import DAMAGED, MeanTerm, Targets
from workbench.inference.mle.estimates import wald_ends
from workbench.inference.uncertainty import BetweenTables, Uncertainty
from workbench.likelihood.rowwise.expression import ExprMath, predictor
from workbench.prediction.output_columns import Prediction, at_mle, column_names, unseen_note
from workbench.prediction.saved_uncertainty import limit_of
from workbench.quantities.bands import posterior_band, wald_band
from workbench.results.records.saved_fits import (
    SavedBaseline,
    SavedCompetingCause,
    SavedFit,
    SavedFormula,
    SavedGrouping,
    Vector,
    as_matrix,
)
from workbench.results.store.netcdf import netcdf_name

_NO_TIME = "This model is of a time to an event, so it predicts the risk by some time. Give one, as --time 365."
_NO_BASELINE = "This Cox model has an infinite coefficient, and so no baseline hazard to predict from."
_NO_WEIGHTED_INCIDENCE = (
    "Under weights, a Cox model with a competing event gives no cumulative incidence, since the joint errors of its "
    "two baselines are not estimated. Fit a parametric family, such as --family weibull."
)
_NO_INCIDENCE = (
    "This model gives no cumulative incidence, since the event or the competing event has an estimate that is not "
    "finite. The run's report says which. Merge the sparse levels or leave that predictor out, and fit it again."
)


class FormulaRows:
    """A saved formula on those rows of a table that have all its inputs.

    Attributes
    ----------
    positions
        Of those rows in `table`. `lacking` describes the others.
    variables, groupings
        The formula's variables on those rows, and the groups of its random effects.
    """

    def __init__(self, fit: SavedFit, saved: SavedFormula, table: Table, time: float | None) -> None:
        self.fit = fit
        self.saved = saved
        self.targets = _saved_targets(fit, saved, time)
        formula = self.targets.formula
        uses = uses_of(formula.predictors, formula.groups)
        self.table = read_as_fitted(table.spelt_as(use.column for use in uses), uses, saved.memory)
        columns = columns_used(uses)
        is_complete, self.lacking = complete_rows(self.table, columns)
        self.positions = np.flatnonzero(is_complete)
        frame = self.table.frame[columns].iloc[self.positions]
        self.variables = self.targets.on(frame, lambda row: self.table.row(int(self.positions[row])))
        self.groupings = [grouping_of(term, self.variables) for term in formula.random if len(frame)]
        self.notes = [
            unseen_note(grouping.name, grouping.factor.codes < 0)
            for grouping in self.groupings
            if grouping.factor.codes.min() < 0
        ]

    @property
    def uncertainty(self) -> Uncertainty:
        """Return that of the parameters, followed by each group's effects."""
        point, factor, null_space = self.fit.arrays()
        groups = self.saved.groupings
        modes = [np.ravel(group.modes) for group in groups]
        # The effects follow the parameters by these rows, and vary about their modes by the latent factor.
        following = [
            np.reshape(group.roots, (len(effects), factor.shape[1]))
            for group, effects in zip(groups, modes, strict=True)
        ]
        latent_factor = None
        if groups:
            latent_factor = sparse.block_diag([np.zeros((len(point), 1)), *map(_conditional_factor, groups)], "csr")
        factor = np.vstack([factor, *following])
        between = self.fit.between
        return Uncertainty(
            np.concatenate([point, *modes]),
            factor,
            np.vstack([null_space, *self._null_space_of_effects(null_space, modes)]),
            df=between.df if between else inf,
            between=BetweenTables(factor @ as_matrix(between.root, factor.shape[1]), between.tables)
            if between
            else None,
            latent_factor=latent_factor,
            limit=limit_of(self.fit, sum(map(len, modes))),
        )

    def _null_space_of_effects(self, null_space: Array, modes: list[Array]) -> list[Array]:
        """Return the effects' rows of it. An effect is undetermined where its SD is, which sets how far it shrinks."""
        blocks = [np.zeros((len(effects), null_space.shape[1])) for effects in modes]
        for grouping, block in zip(self.groupings, blocks, strict=False):
            block[:] = np.abs(null_space[np.isin(self.saved.parameters, grouping.sigmas)]).sum(axis=0)
        return blocks

    def _why_no_means(self) -> str:
        targets, sandwich = self.targets, self.fit.sandwich
        if not targets.time:
            return _NO_TIME
        if not targets.is_competed:
            return _NO_BASELINE
        if sandwich and sandwich.is_weighted and FAMILIES[targets.family].kind.needs_baseline_hazard:
            return _NO_WEIGHTED_INCIDENCE
        return _NO_INCIDENCE

    def predict(self, draws: Any, confidence_level: float) -> dict[str, Prediction]:
        """Return the predictions by their columns' suffix, which is empty or else names a level of the outcome."""
        targets = self.targets
        if not targets.has_means:
            raise InputError(self._why_no_means())
        if draws is not None and not targets.can_draw_noise:
            draws = None
            self.notes.append("The posterior's columns are left out, since that of the competing event is unreliable.")
        names = column_names(self.fit, draws is not None)
        suffixes = [f"[{level}]" for level in targets.levels] or [""]
        if not self.positions.size:
            empty = Prediction(self.positions, dict.fromkeys(names, np.empty(0)), self.notes, self.lacking)
            return dict.fromkeys(suffixes, empty)
        points = None if draws is None else targets.with_noise_drawn(self._points(draws))
        predictions = {}
        for suffix, mean in zip(suffixes, targets.means(self.variables, self.groupings).values(), strict=True):
            values = list(at_mle(self.fit, self.uncertainty, partial(self._band, mean, confidence_level)))
            if points is not None:
                values.extend(posterior_band(mean.take, mean.length, points, confidence_level))
            columns = dict(zip(names, values, strict=True))
            predictions[suffix] = Prediction(self.positions, columns, self.notes, self.lacking)
        return predictions

    def _band(self, mean: MeanTerm, confidence_level: float, uncertainty: Uncertainty) -> Array:
        """Return the mean and its interval's ends. That of a risk by some time is built on the scale of its link."""
        targets = self.targets
        uncertainty = targets.with_noise(uncertainty)
        if targets.time is None:
            return wald_band(mean, uncertainty, confidence_level, targets.range)
        if targets.competing:
            return _on_log_log_scale(*wald_band(mean, uncertainty, confidence_level, None))
        on_link = targets.risk_on_its_link(self.variables, self.groupings)
        band = wald_band(on_link, uncertainty, confidence_level, None)
        inverse_link = replace(on_link, expr=LINKS[FAMILIES[targets.family].law].inverse(ExprMath, predictor(0)))
        return np.asarray(inverse_link.differentiate([band], ((),))[0])

    def _points(self, draws: Any) -> Array:
        """Return the saved draws with a row for each, in the coordinates of `uncertainty`."""
        count = draws.posterior.sizes["chain"] * draws.posterior.sizes["draw"]

        def by_element(name: str) -> Array:
            return np.asarray(draws.posterior[netcdf_name(name)].to_numpy().reshape(count, -1).T)

        by_label = {
            label: values
            for name, labels in self.fit.variables.items()
            for label, values in zip(labels, by_element(name), strict=True)
        }
        parameters = (by_label[label] for label in self.saved.parameters)
        effects = (by_element(name) for group in self.saved.groupings for name in group.variables)
        return np.vstack([np.empty((0, count)), *parameters, *effects]).T.copy()


def _on_log_log_scale(risks: Array, lows: Array, highs: Array) -> Array:
    """Return the risks with their symmetric intervals rebuilt on the scale of log(−log(1 − risk))."""
    with np.errstate(divide="ignore", invalid="ignore"):  # a risk of 1 has no interval on that scale
        ends = wald_ends(-np.log1p(-risks), (highs - lows) / 2 / (1 - risks), (0.0, np.inf))
    return np.vstack([risks, -np.expm1(-ends)])


def _saved_targets(fit: SavedFit, saved: SavedFormula, time: float | None) -> Targets:
    family = FAMILIES.get(saved.family)
    if not family or saved.link not in family.links or len(saved.parameters) != len(fit.point):
        raise InputError(DAMAGED)
    if time is not None and not family.is_timed:
        raise InputError(f"--time is for a time to an event, and this model is {saved.family}. Leave it out.")
    formula = as_fitted(read_formula(saved.text, saved.dot), saved.family, [])
    if saved.standard_errors is not None:
        formula = with_standard_errors(formula, saved.standard_errors)
    return Targets(
        formula,
        saved.family,
        saved.link,
        saved.memory,
        saved.parameters,
        saved.levels,
        time=time or saved.time,
        baseline=_baseline(saved.baseline, fit.point),
        is_competed=saved.is_competed,
        competing=_competing_cause(saved.competing, len(fit.point)) if saved.competing else None,
    )


def _baseline(saved: SavedBaseline | None, coefficients: Vector) -> Baseline | None:
    if saved is None:
        return None
    return Baseline(**{name: np.array(values) for name, values in saved}, coefficients=np.array(coefficients))


def _competing_cause(saved: SavedCompetingCause, size: int) -> CompetingCause:
    if len(saved.point) != size:
        raise InputError(DAMAGED)
    return CompetingCause(
        np.array(saved.point),
        as_matrix(saved.root, size),
        as_matrix(saved.flats, size),
        baseline=_baseline(saved.baseline, saved.point),
        sandwich=JointSandwich(*(as_matrix(part, size) for part in saved.sandwich)) if saved.sandwich else None,
        draws=np.array(saved.draws) if saved.draws else None,
    )


def _conditional_factor(group: SavedGrouping) -> Matrix:
    """Return a factor of the effects' covariance given the parameters, ordered by effect and then by group."""
    variances, axes = np.linalg.eigh(np.moveaxis(np.array(group.covariances), 2, 0))
    factors = axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]
    by_effects = np.moveaxis(factors, 0, 2)
    return sparse.block_array([[sparse.diags_array(by_group) for by_group in row] for row in by_effects])
