"""Predictions of a formula's model, from the saved run alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.formula.design.column_types import read_as_fitted, uses_of
from workbench.formula.design.complete_rows import complete_rows
from workbench.formula.design.groupings import grouping_of
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.links import LINKS
from workbench.formula.families.outcome import as_fitted
from workbench.formula.language.terms import read_formula
from workbench.formula.targets import DAMAGED, Targets
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.rowwise.expression import ExprMath, predictor
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.prediction.output_columns import Prediction, at_mle, column_names, unseen_note
from workbench.prediction.saved_limit import limit_of
from workbench.quantities.bands import posterior_band, wald_band
from workbench.results.records.saved_fits import SavedFit, SavedFormula, SavedGrouping
from workbench.results.store.run_folder import netcdf_name

_NO_TIME = "This model is of a time to an event, so it predicts the risk by some time. Give one, as --time 365."
_NO_BASELINE = "This Cox model has an infinite coefficient, and so no baseline hazard to predict from."


class FormulaRows:
    """A saved formula on those rows of a table that have all its inputs."""

    def __init__(self, fit: SavedFit, saved: SavedFormula, table: Table, time: float | None) -> None:
        family = FAMILIES.get(saved.family)
        if not family or saved.link not in family.links or len(saved.parameters) != len(fit.point):
            raise InputError(DAMAGED)
        if time is not None and not family.is_timed:
            raise InputError(f"--time is for a time to an event, and this model is {saved.family}. Leave it out.")
        formula = as_fitted(read_formula(saved.text, saved.dot), saved.family, [])
        self.fit, self.saved, uses = fit, saved, uses_of(formula.predictors, formula.groups)
        baseline = Baseline(**{name: np.array(values) for name, values in saved.baseline}) if saved.baseline else None
        self.targets = Targets(
            formula,
            saved.family,
            saved.link,
            saved.memory,
            saved.parameters,
            saved.levels,
            time or saved.time,
            baseline,
        )
        self.table = read_as_fitted(table.spelt_as(use.column for use in uses), uses, saved.memory)
        columns = list(dict.fromkeys(use.column for use in uses))
        complete, self.lacking = complete_rows(self.table, columns)
        self.positions = np.flatnonzero(complete)
        frame = self.table.frame[columns].iloc[self.positions]
        self.variables = self.targets.on(frame, lambda i: self.table.row(int(self.positions[i])))
        self.groupings = [grouping_of(term, self.variables) for term in formula.random if len(frame)]
        self.notes = [unseen_note(g.name, g.factor.codes < 0) for g in self.groupings if g.factor.codes.min() < 0]

    @property
    def uncertainty(self) -> Uncertainty:
        """Of the parameters, and then of each group's effects."""
        (point, root, flats), groups = self.fit.arrays(), self.saved.groupings
        modes = [np.ravel(group.modes) for group in groups]
        roots = [np.reshape(group.roots, (len(own), root.shape[1])) for group, own in zip(groups, modes, strict=True)]
        return Uncertainty(
            np.concatenate([point, *modes]),
            np.vstack([root, *roots]),
            np.vstack([flats, self._flats_of_effects(flats, modes)]),
            latent_factor=sparse.block_diag([np.zeros((len(point), 1)), *map(_scatter, groups)], "csr")
            if groups
            else None,
            limit=limit_of(self.fit, sum(map(len, modes))),
        )

    def _flats_of_effects(self, flats: Array, modes: list[Array]) -> Array:
        """A row for each group's effect. It is undetermined where its spread is, which says how far it is shrunk."""
        rows = [np.zeros((len(effects), flats.shape[1])) for effects in modes]
        for grouping, of_grouping in zip(self.groupings, rows, strict=False):
            of_grouping[:] = np.abs(flats[np.isin(self.saved.parameters, grouping.sigmas)]).sum(axis=0)
        return np.vstack([np.empty((0, flats.shape[1])), *rows])

    def predict(self, draws: Any, level: float) -> dict[str, Prediction]:
        """By what follows the columns' names: nothing, or each level of the outcome."""
        names, targets = column_names(self.fit, draws is not None), self.targets
        if not targets.has_means:
            raise InputError(_NO_BASELINE if targets.time else _NO_TIME)
        suffixes = [f"[{level}]" for level in targets.levels] or [""]
        if not self.positions.size:
            empty = Prediction(self.positions, dict.fromkeys(names, np.empty(0)), self.notes, self.lacking)
            return dict.fromkeys(suffixes, empty)
        points, found = None if draws is None else targets.with_noise_drawn(self._points(draws)), {}
        for suffix, mean in zip(suffixes, targets.means(self.variables, self.groupings).values(), strict=True):
            columns = [*at_mle(self.fit, self.uncertainty, partial(self._band, mean, level))]
            if points is not None:
                columns += [*posterior_band(mean.take, mean.length, points, level)]
            found[suffix] = Prediction(self.positions, dict(zip(names, columns, strict=True)), self.notes, self.lacking)
        return found

    def _band(self, mean: RowTerm, level: float, uncertainty: Uncertainty) -> Array:
        targets, uncertainty = self.targets, self.targets.with_noise(uncertainty)
        if targets.time is None:
            return wald_band(mean, uncertainty, level, targets.range)
        ends = wald_band(targets.risk_on_its_link(self.variables, self.groupings), uncertainty, level, None)
        law = replace(mean, expr=LINKS[FAMILIES[targets.family].law].inverse(ExprMath, predictor(0)))
        return np.asarray(law.differentiate([ends], ((),))[0])

    def _points(self, draws: Any) -> Array:
        count = draws.posterior.sizes["chain"] * draws.posterior.sizes["draw"]

        def of(name: str) -> Array:
            return np.asarray(draws.posterior[netcdf_name(name)].to_numpy().reshape(count, -1).T)

        by_label = {
            label: values
            for name, labels in self.fit.variables.items()
            for label, values in zip(labels, of(name), strict=True)
        }
        effects = (of(name) for group in self.saved.groupings for name in group.variables)
        return np.vstack([np.empty((0, count)), *map(by_label.__getitem__, self.saved.parameters), *effects]).T.copy()


def _scatter(group: SavedGrouping) -> Matrix:
    """A root of the effects' covariance given the parameters, by effect and then by group."""
    variances, axes = np.linalg.eigh(np.moveaxis(np.array(group.covariances), 2, 0))
    roots = axes * np.sqrt(np.maximum(variances, 0.0))[:, None, :]
    return sparse.block_array([[sparse.diags_array(own) for own in row] for row in np.moveaxis(roots, 0, 2)])
