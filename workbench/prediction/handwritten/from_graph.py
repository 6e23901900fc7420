"""Predictions of a hand-written model, whose inputs are `pm.Data` named after the table's columns."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.replace import clone_replace

from workbench.common.arrays import Array, random_stream
from workbench.common.errors import InputError
from workbench.common.threads import repeatable_numerics
from workbench.data import Table
from workbench.formula.design.complete_rows import complete_rows
from workbench.graph.observed_variables import arguments, moments
from workbench.graph.pytensor_modes import LazyFunction, Tensor, interpreting
from workbench.graph.reading.model_graph import ModelGraph
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Outcome, Range
from workbench.likelihood.term import Term
from workbench.prediction.handwritten.fitted_table import proven_inputs
from workbench.prediction.handwritten.input_scales import check_scale, extrapolation_note, unproven_note
from workbench.prediction.handwritten.latent_values import (
    at_population,
    picked_by,
    uncertainty_in_fitted_groups,
    uncertainty_in_new_groups,
    unseen_groups,
)
from workbench.prediction.handwritten.new_rows import MovableTarget
from workbench.prediction.handwritten.over_classes import check_free_of_classes, mean_over_classes
from workbench.prediction.output_columns import Prediction, at_mle, column_names, unseen_note
from workbench.quantities.bands import posterior_band, wald_band
from workbench.results.records.saved_fits import SavedFit
from workbench.results.store.netcdf import netcdf_name

type Columns = dict[str, Array]

# A very short graph is simplified further, and may then show another linear predictor for the interval to be built on.
_PADDING = 16  # fitted rows, added to the new ones
_CATEGORIES = ("categorical", "multinomial")


@dataclass(frozen=True, eq=False)
class GraphRows:
    """A hand-written model on the rows of a table.

    Attributes
    ----------
    settings
        New values of the pm.Data that are the same for all rows. It is None unless the user gave the values by the
        names of the pm.Data, and so knowingly on their scales.
    fitted_table
        The table that the model was fitted to, if that is at hand to prove the inputs' scales.
    """

    graph: ModelGraph
    fit: SavedFit
    table: Table
    settings: Columns | None
    fitted_table: Table | None

    def predict(self, draws: Any, confidence_level: float) -> dict[str, Prediction]:
        """Return the predictions by their columns' suffix, which is empty or else names a category of the outcome."""
        with repeatable_numerics(), interpreting():
            points = None if draws is None else _unconstrained(self.graph, draws)
            means = {suffix: mean_over_classes(self.graph, mean) for suffix, mean in means_of(self.graph).items()}
            return {suffix: self.of(mean, points, confidence_level) for suffix, mean in means.items()}

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return uncertainty_in_fitted_groups(self.graph.compiled, self.fit)

    def of(
        self, tensor: Tensor, points: Array | None, confidence_level: float, outcome: dict[Tensor, Array] | None = None
    ) -> Prediction:
        """Return any tensor that has a value for each row, on the table's rows.

        Parameters
        ----------
        points
            Draws from the posterior, in PyMC's unconstrained coordinates, if its columns are wanted.
        outcome
            To score the rows: the outcome's placeholder in the tensor, and its fitted values.
        """
        model, outcome = self.graph.compiled, outcome or {}
        check_free_of_classes(self.graph, tensor)
        if points is not None:
            points = points[:, : len(self._uncertainty.point)]  # without any discrete latents
        target = MovableTarget(self.graph, tensor, self.settings or {}, outcome)
        target.check_rows_stand_alone(_trial_points(self._uncertainty, points))
        proven = set[str]()
        if self.fitted_table is not None:
            proven = proven_inputs(model.name, target.inputs, model.outcomes[0], self.fitted_table)

        names = column_names(self.fit, points is not None)
        table = _with_numbers(self.table, list(target.inputs))
        is_complete, lacking = complete_rows(table, list(target.inputs))
        positions = np.flatnonzero(is_complete)
        if not positions.size:
            return Prediction(positions, dict.fromkeys(names, np.empty(0)), [], lacking)

        unseen = unseen_groups(self.graph, target, table, positions)
        notes = [unseen_note(name, is_unseen) for name, is_unseen in unseen.items()]
        without_scale = {*picked_by(target), *(placeholder.name for placeholder in outcome)}
        for name, fitted in target.inputs.items():
            if name not in without_scale:
                new = table.frame[name].iloc[positions].to_numpy(float)
                notes += self._checked_scale(name, fitted, new, name in proven)

        columns = {name: _as_input(table, name, positions, fitted.dtype) for name, fitted in target.inputs.items()}
        is_new = np.any([np.zeros(len(positions), bool), *unseen.values()], axis=0)
        bands = partial(self._bands, target, confidence_level, bool(outcome))
        values = np.empty((len(names), len(positions)))
        if count := int((~is_new).sum()):
            values[:, ~is_new] = bands(_some(columns, ~is_new), count, self._uncertainty, points)
        if count := int(is_new.sum()):
            # In the population all groups are alike, so any fitted one will do.
            stand_ins = _some(columns, is_new) | {name: np.full(count, target.inputs[name][0]) for name in unseen}
            in_population = None if points is None else at_population(model, points)
            values[:, is_new] = bands(stand_ins, count, uncertainty_in_new_groups(model, self.fit), in_population)
        return Prediction(positions, dict(zip(names, values, strict=True)), notes, lacking)

    def _checked_scale(self, name: str, fitted: Array, new: Array, is_proven: bool) -> list[str]:
        """Refuse new values that seem to be on another scale, and return the notes on any that are let through."""
        notes = []
        if not is_proven and self.settings is None:
            check_scale(self.graph.compiled.name, name, fitted, new)
            notes.append(unproven_note(name, fitted))
        if note := extrapolation_note(name, fitted, new):
            notes.append(note)
        return notes

    def _bands(
        self,
        target: MovableTarget,
        confidence_level: float,
        is_scored: bool,
        columns: Columns,
        count: int,
        uncertainty: Uncertainty,
        points: Array | None,
    ) -> Array:
        """Return the values of each of the output's columns, for so many rows with these inputs."""
        outcome = self.graph.compiled.outcomes[0]
        padding = target.fitted_rows(np.arange(_PADDING) % target.count)
        padded = {name: np.append(values, padding[name]) for name, values in columns.items()}
        term = target.on(padded, count + _PADDING)

        def band(under: Uncertainty) -> Array:
            is_monotone = outcome.family not in _CATEGORIES
            return wald_band(term, under, confidence_level, _range_of(outcome), is_monotone=is_monotone)

        by_mle = at_mle(self.fit, _for_scoring(uncertainty) if is_scored else uncertainty, band)[:, :count]
        if points is None:
            return by_mle

        def on(rows: slice) -> Term:
            return target.on(_some(columns, rows), len(range(count)[rows]))

        return np.vstack([by_mle, posterior_band(on, count, points, confidence_level)])


def _for_scoring(uncertainty: Uncertainty) -> Uncertainty:
    """Move a separated fit to the one point that stands for its limit, where every row has a log density."""
    if uncertainty.limit is None:
        return uncertainty
    return replace(uncertainty, point=uncertainty.limit_point, null_space=uncertainty.null_space[:, :0], limit=None)


def _range_of(outcome: Outcome) -> Range | None:
    """Return the range within which the outcome's mean must lie, as far as that can be told."""
    if outcome.is_binary or outcome.family in ("beta", *_CATEGORIES):
        return 0.0, 1.0
    if outcome.family not in ("normal", "studentt") and (outcome.values >= 0).all():
        return 0.0, np.inf
    return None


def _some(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _trial_points(uncertainty: Uncertainty, draws: Array | None) -> Array:
    """Return points at which to check that the rows stand alone.

    The MLE is not enough: a coefficient that is zero there would hide what it multiplies, which still enters the
    intervals.
    """
    x, factor = uncertainty.point, uncertainty.covariance_factor
    if uncertainty.latent_factor is not None:
        factor = np.hstack([factor, uncertainty.latent_factor])
    points = [x, x + factor @ random_stream(0, "trial point").normal(size=factor.shape[1])]
    if draws is not None:
        points += [draws[0], draws[-1]]
    return np.vstack(points)


def _with_numbers(table: Table, names: list[str]) -> Table:
    """Return the table with these columns under the model's spelling, or refuse it unless they hold numbers."""
    table = table.spelt_as(names)
    for name in names:
        table.require(name)
        if not pd.api.types.is_numeric_dtype(table.frame[name]):
            raise InputError(
                f"The model takes {name} as numbers, and {table.source} has labels there. Give it numbers."
            )
    return table


def _as_input(table: Table, name: str, rows: Array, dtype: np.dtype[Any]) -> Array:
    """Return a column in these rows, as the kind of number that the model's pm.Data holds."""
    values = table.frame[name].iloc[rows].to_numpy(float)
    if dtype.kind == "f":
        return np.asarray(values, float)
    is_fraction = values % 1 != 0
    if is_fraction.any():
        raise InputError(
            f"{name} is {values[is_fraction][0]:g} in {table.row(int(rows[is_fraction][0]))}, but the study holds it "
            f'as whole numbers. Write pm.Data("{name}", data["{name}"].astype(float)) there.'
        )
    if dtype.kind == "b" and np.isin(values, (0, 1)).all():  # ~flag is another thing for an integer
        return np.asarray(values, bool)
    return np.asarray(values, "int64")


def means_of(graph: ModelGraph) -> dict[str, Tensor]:
    """Return what is predicted, by its columns' suffix: the mean, a binomial's probability, or each category's.

    Raises
    ------
    InputError
        Unless the model has one outcome, whose rows have such a value each.
    """
    model = graph.compiled
    if len(model.outcomes) != 1:
        raise InputError(f"{model.name} has {len(model.outcomes)} observed variables, and predict needs just one.")
    (outcome,), distribution = model.outcomes, graph.distribution(graph.model.observed_RVs[0])
    if outcome.family in _CATEGORIES:
        chances = arguments(distribution)[-1]
        if chances.ndim <= 2:
            return {f"[{k}]": chances[..., k] for k in range(graph.builder.inspector.shape(chances)[-1])}
    if outcome.values.size != outcome.is_mass.size:
        raise InputError(
            f"The values of {outcome.name} have one joint distribution, as in a series or a marginal Gaussian process, "
            "so a new row's prediction rests on the fitted outcomes. Write it in PyMC, as with gp.conditional, and "
            "pass run.draws() to pm.sample_posterior_predictive."
        )
    mean = arguments(distribution)[-1] if outcome.is_binary else moments(distribution)[0]
    if mean is None or mean.ndim > 1 or outcome.mean is None:
        raise InputError(
            f"The outcome of {model.name} has no single mean for each row, so there is nothing to predict."
        )
    return {"": mean}


def _unconstrained(graph: ModelGraph, draws: Any) -> Array:
    """Return the saved draws, which are on the declared scale, in PyMC's own coordinates."""
    declared = [draws.posterior[netcdf_name(rv.name)].to_numpy() for rv in graph.free]
    declared = [values.reshape(-1, *values.shape[2:]) for values in declared]
    inputs = [rv.type() for rv in graph.free]
    outputs = []
    for rv in graph.free:
        transform = graph.model.rvs_to_transforms[rv]
        outputs.append((rv if transform is None else transform.forward(rv, *rv.owner.inputs)).ravel())
    forward = LazyFunction(inputs, clone_replace(outputs, dict(zip(graph.free, inputs, strict=True))))
    return np.array([np.concatenate(forward(*point)) for point in zip(*declared, strict=True)])
