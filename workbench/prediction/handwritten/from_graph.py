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
from workbench.prediction.handwritten.latent_values import at_population, picked_by, unseen_groups, with_latents
from workbench.prediction.handwritten.new_rows import MovableTarget
from workbench.prediction.output_columns import Prediction, at_mle, column_names, unseen_note
from workbench.quantities.bands import posterior_band, wald_band
from workbench.results.records.saved_fits import SavedFit
from workbench.results.store.run_folder import netcdf_name

type Columns = dict[str, Array]

# A very short graph is simplified further, and may then show another linear predictor for the interval to be built on.
_PADDING = 16
_CATEGORIES = ("categorical", "multinomial")


@dataclass(frozen=True, eq=False)
class GraphRows:
    """A hand-written model on the rows of a table.

    There are `settings`, if only empty ones, where the values were given by pm.Data's names, and so on its scale.
    """

    graph: ModelGraph
    fit: SavedFit
    table: Table
    settings: Columns | None
    fitted: Table | None

    def predict(self, draws: Any, level: float) -> dict[str, Prediction]:
        """By what follows the columns' names: nothing, or each category of the outcome."""
        with repeatable_numerics(), interpreting():
            points = None if draws is None else _unconstrained(self.graph, draws)
            return {suffix: self.of(mean, points, level) for suffix, mean in means_of(self.graph).items()}

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return with_latents(self.graph.compiled, self.fit, population=False)

    def of(
        self, target: Tensor, points: Array | None, level: float, outcome: dict[Tensor, Array] | None = None
    ) -> Prediction:
        graph, model, names = self.graph, self.graph.compiled, column_names(self.fit, points is not None)
        mean = MovableTarget(graph, target, self.settings or {}, outcome or {})
        mean.check_rows_stand_alone(_trial_points(self._uncertainty, points))
        proven = (
            set() if self.fitted is None else proven_inputs(model.name, mean.inputs, model.outcomes[0], self.fitted)
        )

        table = _with_numbers(self.table, list(mean.inputs))
        complete, lacking = complete_rows(table, list(mean.inputs))
        positions, notes = np.flatnonzero(complete), list[str]()
        if not positions.size:
            return Prediction(positions, dict.fromkeys(names, np.empty(0)), notes, lacking)

        unjudged = {*picked_by(mean), *(placeholder.name for placeholder in outcome or {})}
        unseen = unseen_groups(graph, mean, table, positions)
        notes += [unseen_note(name, is_new) for name, is_new in unseen.items()]
        for name in (name for name in mean.inputs if name not in unjudged):
            new = table.frame[name].iloc[positions].to_numpy(float)
            if name not in proven and self.settings is None:
                check_scale(model.name, name, mean.inputs[name], new)
                notes.append(unproven_note(name, mean.inputs[name]))
            notes += filter(None, [extrapolation_note(name, mean.inputs[name], new)])

        columns = {name: _as_input(table, name, positions, values.dtype) for name, values in mean.inputs.items()}
        is_new = np.any([np.zeros(len(positions), bool), *unseen.values()], axis=0)
        found = np.empty((len(names), len(positions)))
        if count := int((~is_new).sum()):
            uncertainty = _for_scoring(self._uncertainty) if outcome else self._uncertainty
            found[:, ~is_new] = self._bands(mean, _some(columns, ~is_new), count, uncertainty, points, level)
        if count := int(is_new.sum()):
            # In the population all groups are alike, so any fitted one will do.
            anyone = _some(columns, is_new) | {name: np.full(count, mean.inputs[name][0]) for name in unseen}
            in_population = None if points is None else at_population(model, points)
            uncertainty = with_latents(model, self.fit, population=True)
            uncertainty = _for_scoring(uncertainty) if outcome else uncertainty
            found[:, is_new] = self._bands(mean, anyone, count, uncertainty, in_population, level)
        return Prediction(positions, dict(zip(names, found, strict=True)), notes, lacking)

    def _bands(
        self,
        mean: MovableTarget,
        columns: Columns,
        count: int,
        uncertainty: Uncertainty,
        points: Array | None,
        level: float,
    ) -> Array:
        padding, outcome = mean.fitted_rows(np.arange(_PADDING) % mean.count), self.graph.compiled.outcomes[0]
        term = mean.on({name: np.append(values, padding[name]) for name, values in columns.items()}, count + _PADDING)
        band = partial(
            wald_band, term, level=level, limits=_range_of(outcome), is_monotone=outcome.family not in _CATEGORIES
        )
        found = at_mle(self.fit, uncertainty, band)[:, :count]
        if points is None:
            return found

        def on(rows: slice) -> Term:
            return mean.on(_some(columns, rows), len(range(count)[rows]))

        return np.vstack([found, posterior_band(on, count, points, level)])


def _for_scoring(uncertainty: Uncertainty) -> Uncertainty:
    """At the one point that stands for a separated fit's limit, where every row has a log density."""
    if uncertainty.limit is None:
        return uncertainty
    return replace(uncertainty, point=uncertainty.limit_point, null_space=uncertainty.null_space[:, :0], limit=None)


def _range_of(outcome: Outcome) -> Range | None:
    if outcome.is_binary or outcome.family in ("beta", *_CATEGORIES):
        return 0.0, 1.0
    return (0.0, np.inf) if outcome.family not in ("normal", "studentt") and (outcome.values >= 0).all() else None


def _some(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _trial_points(uncertainty: Uncertainty, draws: Array | None) -> Array:
    """A coefficient that is zero at the MLE would hide what it multiplies, which still enters the intervals."""
    x, root, scatter = uncertainty.point, uncertainty.covariance_factor, uncertainty.latent_factor
    root = root if scatter is None else np.hstack([root, scatter])
    nearby = x + root @ random_stream(0, "trial point").normal(size=root.shape[1])
    return np.vstack([x, nearby, *([] if draws is None else [draws[0], draws[-1]])])


def _with_numbers(table: Table, names: list[str]) -> Table:
    table = table.spelt_as(names)
    for name in names:
        table.require(name)
        if not pd.api.types.is_numeric_dtype(table.frame[name]):
            raise InputError(
                f"The model takes {name} as numbers, and {table.source} has labels there. Give it numbers."
            )
    return table


def _as_input(table: Table, name: str, rows: Array, dtype: np.dtype[Any]) -> Array:
    values = table.frame[name].iloc[rows].to_numpy(float)
    if dtype.kind != "f" and (fractions := values % 1 != 0).any():
        raise InputError(
            f"{name} is {values[fractions][0]:g} in {table.row(int(rows[fractions][0]))}, "
            f"but the study holds it as whole "
            f'numbers. Write pm.Data("{name}", data["{name}"].astype(float)) there.'
        )
    if dtype.kind == "b" and np.isin(values, (0, 1)).all():  # ~flag is another thing for an integer
        return np.asarray(values, bool)
    return np.asarray(values, float if dtype.kind == "f" else "int64")


def means_of(graph: ModelGraph) -> dict[str, Tensor]:
    """Of a binomial, the probability; of categories, each one's."""
    model = graph.compiled
    if len(model.outcomes) != 1:
        raise InputError(f"{model.name} has {len(model.outcomes)} observed variables, and predict needs just one.")
    (outcome,), distribution = model.outcomes, graph.distribution(graph.model.observed_RVs[0])
    if outcome.family in _CATEGORIES and (shares := arguments(distribution)[-1]).ndim <= 2:
        return {f"[{k}]": shares[..., k] for k in range(graph.builder.inspector.shape(shares)[-1])}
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
    """The saved draws, which are on the declared scale, in PyMC's own coordinates."""
    declared = [draws.posterior[netcdf_name(rv.name)].to_numpy() for rv in graph.free]
    declared = [values.reshape(-1, *values.shape[2:]) for values in declared]
    inputs = [rv.type() for rv in graph.free]
    outputs = [
        rv if (transform := graph.model.rvs_to_transforms[rv]) is None else transform.forward(rv, *rv.owner.inputs)
        for rv in graph.free
    ]
    forward = LazyFunction(
        inputs, clone_replace([output.ravel() for output in outputs], dict(zip(graph.free, inputs, strict=True)))
    )
    return np.array([np.concatenate(forward(*point)) for point in zip(*declared, strict=True)])
