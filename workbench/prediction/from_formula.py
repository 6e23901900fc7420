"""Predictions of a formula's model, from the saved run alone."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from workbench.arrays import Array, Matrix
from workbench.errors import InputError
from workbench.formula.families import FAMILIES
from workbench.formula.groups import grouping_of
from workbench.formula.labels import read_as_fitted, uses_of
from workbench.formula.rows import complete_rows
from workbench.formula.targets import Targets
from workbench.formula.terms import read_formula
from workbench.inference.uncertainty import Uncertainty
from workbench.prediction.columns import Prediction, at_mle, column_names, unseen_note
from workbench.quantities.bands import posterior_band, wald_band
from workbench.results.fits import SavedFit, SavedFormula, SavedGrouping
from workbench.results.store import netcdf_name
from workbench.tables import Table

_DAMAGED = "The saved fit does not match its own formula, so the run is damaged. Run the analysis again."


class FormulaRows:
    """A saved formula on those rows of a table that have all its inputs."""

    def __init__(self, fit: SavedFit, saved: SavedFormula, table: Table) -> None:
        formula, family = read_formula(saved.text, saved.dot), FAMILIES.get(saved.family)
        if not family or saved.link not in family.links or not set(family.further) <= set(saved.parameters):
            raise InputError(_DAMAGED)
        self.fit, self.saved, uses = fit, saved, uses_of(formula.predictors, formula.groups)
        self.targets = Targets(formula, saved.family, saved.link, saved.memory, saved.parameters)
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
            np.pad(flats, ((0, sum(map(len, modes))), (0, 0))),
            scatter=sparse.block_diag([np.zeros((len(point), 1)), *map(_scatter, groups)], "csr") if groups else None,
        )

    def predict(self, draws: Any, level: float) -> dict[str, Prediction]:
        names = column_names(self.fit, draws is not None)
        if not self.positions.size:
            return {"": Prediction(self.positions, dict.fromkeys(names, np.empty(0)), self.notes, self.lacking)}
        mean, labels = self.targets.mean(self.variables, self.groupings), self.saved.parameters
        others = {*FAMILIES[self.saved.family].further, *(n for g in self.groupings for n in g.parameter_labels)}
        width = len(mean.designs[0].blocks[0].columns)
        if len(labels) != len(self.fit.point) or not width <= len(labels) <= width + len(others):
            raise InputError(_DAMAGED)
        found = [*at_mle(self.fit, self.uncertainty, partial(wald_band, mean, level=level, limits=self.targets.range))]
        if draws is not None:
            found += [*posterior_band(mean.take, mean.length, self._points(draws), level)]
        return {"": Prediction(self.positions, dict(zip(names, found, strict=True)), self.notes, self.lacking)}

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
