"""Predictions of a formula's model, from the saved run alone."""

from typing import Any

import numpy as np

from workbench.arrays import Array
from workbench.errors import InputError
from workbench.formula.groups import grouping_of
from workbench.formula.labels import read_as_fitted, uses_of
from workbench.formula.links import LINKS
from workbench.formula.predictor import Predictor, Rows, rows_of
from workbench.formula.rows import complete_rows
from workbench.formula.terms import read_formula
from workbench.formula.variables import Variables
from workbench.levels import critical_z
from workbench.prediction.columns import Prediction, summarised, unseen_note
from workbench.prediction.groups import GroupRows
from workbench.results.fits import SavedFit, SavedFormula
from workbench.results.store import netcdf_name
from workbench.tables import Table


def read_for_formula(saved: SavedFormula, table: Table) -> Table:
    formula = read_formula(saved.text, saved.dot)
    uses = uses_of(formula.predictors, formula.groups)
    return read_as_fitted(table.spelt_as(use.column for use in uses), uses, saved.memory)


def predict_formula(fit: SavedFit, saved: SavedFormula, table: Table, draws: Any, level: float) -> Prediction:
    """`table` comes from `read_for_formula`."""
    formula = read_formula(saved.text, saved.dot)
    columns = list(dict.fromkeys(use.column for use in uses_of(formula.predictors, formula.groups)))
    complete, lacking = complete_rows(table, columns)
    positions = np.flatnonzero(complete)
    notes = [f"Left empty: {lacking}."] if lacking else []
    if not positions.size:
        return Prediction(positions, np.empty((3, 0)), None if draws is None else np.empty((3, 0)), notes)
    variables = Variables(
        table.frame[columns].iloc[positions], saved.memory, lambda i: table.row(int(positions[i])), False
    )
    rows, size = rows_of(formula, variables), len(fit.point)
    if saved.link not in LINKS or rows.design.shape[1] + saved.inflated != size:
        raise InputError("The saved fit does not match its own formula, so the run is damaged. Run the analysis again.")
    predictor = Predictor(saved.link, saved.inflated, *fit.arrays())
    groups = [
        GroupRows(grouping_of(term, variables), own) for term, own in zip(formula.random, saved.groupings, strict=True)
    ]
    notes += [unseen_note(group.grouping.name, group.unseen) for group in groups if group.unseen.any()]
    at_mle = predictor.interval(rows, critical_z(level), [group.at_mle() for group in groups])
    if draws is None:
        return Prediction(positions, at_mle, None, notes)
    points = _coefficient_draws(fit, saved, draws)
    posterior = summarised(
        lambda some: predictor.mean(
            Rows(rows.design[some], rows.offset[some]), points, sum(group.sampled(draws, some) for group in groups)
        ),
        len(positions),
        points.shape[1],
        level,
    )
    return Prediction(positions, at_mle, posterior, notes)


def _coefficient_draws(fit: SavedFit, saved: SavedFormula, draws: Any) -> Array:
    by_label: dict[str, Array] = {}
    for name, labels in fit.variables.items():
        by_label.update(
            zip(labels, draws.posterior[netcdf_name(name)].to_numpy().reshape(-1, len(labels)).T, strict=True)
        )
    count = draws.posterior.sizes["chain"] * draws.posterior.sizes["draw"]
    rows = [by_label[label] for label in saved.coefficients] + ([np.log(by_label["psi"])] if saved.inflated else [])
    return np.array(rows).reshape(len(rows), count)
