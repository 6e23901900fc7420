"""Predictions of a hand-written model, whose inputs are `pm.Data` named after the table's columns."""

from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph.replace import clone_replace

from workbench.arrays import Array, stream
from workbench.density.rowwise import RowTerm
from workbench.density.term import Term
from workbench.density.threads import numerics
from workbench.errors import InputError
from workbench.formula.links import LINKS
from workbench.formula.rows import complete_rows
from workbench.graph.modes import LazyFunction, Tensor, interpreting
from workbench.graph.outcomes import arguments, moments
from workbench.graph.reading import ModelGraph
from workbench.levels import critical_z
from workbench.prediction.columns import Prediction, summarised, unseen_note
from workbench.prediction.fitted_table import proven_inputs
from workbench.prediction.latents import at_population, picked_by, unseen_groups, with_latents
from workbench.prediction.new_rows import MovableMean
from workbench.prediction.scales import check_scale, extrapolation_note, unproven_note
from workbench.results.fits import SavedFit
from workbench.results.store import netcdf_name
from workbench.tables import Table

type Columns = dict[str, Array]
type Uncertain = tuple[Array, Array, Array]  # a point, a root of its covariance and the flat directions

# A very short graph is simplified further, and may then show another linear predictor for the interval to be built on.
_PADDING = 16
_CATEGORIES = ("categorical", "multinomial")


def predict_graph(
    graph: ModelGraph,
    fit: SavedFit,
    table: Table,
    settings: Columns | None,
    fitted: Table | None,
    draws: Any,
    level: float,
) -> dict[str, Prediction]:
    """By what follows the columns' names: nothing, or each category of the outcome.

    There are `settings`, if only empty ones, where the values were given by pm.Data's names, and so on its scale.
    """
    with numerics(), interpreting():
        points = None if draws is None else _unconstrained(graph, draws)
        return {
            suffix: _prediction(
                graph, fit, table, MovableMean(graph, mean, settings or {}), settings, fitted, points, level
            )
            for suffix, mean in means_of(graph).items()
        }


def _prediction(
    graph: ModelGraph,
    fit: SavedFit,
    table: Table,
    mean: MovableMean,
    settings: Columns | None,
    fitted: Table | None,
    points: Array | None,
    level: float,
) -> Prediction:
    model = graph.compiled
    at_mle = with_latents(model, fit, population=False)
    mean.check_rows_stand_alone(_trial_points(at_mle, points))
    proven = set() if fitted is None else proven_inputs(model.name, mean.inputs, model.outcomes[0], fitted)

    table = _with_numbers(table, list(mean.inputs))
    complete, lacking = complete_rows(table, list(mean.inputs))
    positions, notes = np.flatnonzero(complete), [f"Left empty: {lacking}."] if lacking else []
    if not positions.size:
        return Prediction(positions, np.empty((3, 0)), None if points is None else np.empty((3, 0)), notes)

    codes = picked_by(mean)
    unseen = unseen_groups(graph, mean, table, positions)
    notes += [unseen_note(name, is_new) for name, is_new in unseen.items()]
    for name in (name for name in mean.inputs if name not in codes):
        new = table.frame[name].iloc[positions].to_numpy(float)
        if name not in proven and settings is None:
            check_scale(model.name, name, mean.inputs[name], new)
            notes.append(unproven_note(name, mean.inputs[name]))
        notes += filter(None, [extrapolation_note(name, mean.inputs[name], new)])

    columns = {name: _as_input(table, name, positions, values.dtype) for name, values in mean.inputs.items()}
    is_new = np.any([np.zeros(len(positions), bool), *unseen.values()], axis=0)
    found = np.empty((3 if points is None else 6, len(positions)))
    if not is_new.all():
        known = _some(columns, ~is_new)
        found[:, ~is_new] = _predicted(graph, mean, known, int((~is_new).sum()), at_mle, points, level)
    if count := int(is_new.sum()):
        # In the population all groups are alike, so any fitted one will do.
        anyone = _some(columns, is_new) | {name: np.full(count, mean.inputs[name][0]) for name in unseen}
        in_population = None if points is None else at_population(model, points)
        at_mle = with_latents(model, fit, population=True)
        found[:, is_new] = _predicted(graph, mean, anyone, count, at_mle, in_population, level)
    return Prediction(positions, found[:3], None if points is None else found[3:], notes)


def _predicted(
    graph: ModelGraph,
    mean: MovableMean,
    columns: Columns,
    count: int,
    at_mle: Uncertain,
    points: Array | None,
    level: float,
) -> Array:
    padding = mean.fitted_rows(np.arange(_PADDING) % mean.count)
    padded = {name: np.concatenate([values, padding[name]]) for name, values in columns.items()}
    intervals = _interval(graph, mean.on(padded, count + _PADDING), *at_mle, critical_z(level))[:, :count]
    if points is None:
        return intervals

    def under_draws(rows: slice) -> Array:
        return mean.on(_some(columns, rows), len(range(count)[rows])).rows(points).T

    return np.vstack([intervals, summarised(under_draws, count, len(points), level)])


def _some(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}


def _trial_points(at_mle: Uncertain, draws: Array | None) -> Array:
    """A coefficient that is zero at the MLE would hide what it multiplies, which still enters the intervals."""
    x, root, _ = at_mle
    nearby = x + root @ stream(0, "trial point").normal(size=root.shape[1])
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


def _interval(graph: ModelGraph, term: Term, x: Array, root: Array, flats: Array, z: float) -> Array:
    """On the scale of the linear predictor if there is just one, and else on the usual link for the outcome."""
    mean, gradients = term.rows(x), term.jacobian(x)
    outcome = graph.compiled.outcomes[0]
    if isinstance(term, RowTerm) and len(term.designs) == 1 and outcome.family not in _CATEGORIES:
        gradients = term.designs[0].as_sparse(term.length, len(x))
        shifted = term.designs[0](x) + np.outer([-z, z], np.linalg.norm(gradients @ root, axis=1))
        ends = np.broadcast_to(term.differentiate([shifted], ((),))[0], shifted.shape)
    else:
        reach = np.outer([-z, z], np.linalg.norm(gradients @ root, axis=1))
        if outcome.is_binary or outcome.family in ("beta", *_CATEGORIES):
            ends = _through("logit", mean, reach)
        else:
            is_positive = outcome.family not in ("normal", "studentt") and (outcome.values >= 0).all()
            ends = np.where(is_positive & (mean > 0), _through("log", mean, reach), mean + reach)
    determined = (np.abs(gradients @ flats) <= 1e-7 * (abs(gradients) @ np.abs(flats))).all(axis=1)
    return np.where(determined, [mean, *np.sort(ends, axis=0)], np.nan)


def _through(link_name: str, mean: Array, reach: Array) -> Array:
    link = LINKS[link_name]
    eta = link.forward(mean)
    return np.asarray(link.inverse(eta + reach / link.slope(eta)))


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
