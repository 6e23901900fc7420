"""Predictions of a hand-written model, whose inputs are `pm.Data` named after the table's columns."""

from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace

from workbench.arrays import Array
from workbench.density.rowwise import RowTerm
from workbench.density.term import Term
from workbench.density.threads import numerics
from workbench.errors import InputError
from workbench.formula.links import LINKS
from workbench.formula.rows import complete_rows
from workbench.graph.modes import LazyFunction, Tensor, interpreting
from workbench.graph.outcomes import arguments, moments
from workbench.graph.reading import ModelGraph
from workbench.graph.roles import value_ancestors
from workbench.graph.terms import TermBuilder
from workbench.inference.likelihood import likelihood_of
from workbench.levels import critical_z
from workbench.prediction.columns import Prediction, summarised, unseen_note
from workbench.prediction.latents import at_population, unseen_groups, with_latents
from workbench.results.fits import SavedFit
from workbench.results.store import netcdf_name
from workbench.tables import Table

_EXAMPLE = 'as in pm.Data("age", data["age"])'


def check_same_model(graph: ModelGraph, fit: SavedFit, loglik: float | None) -> None:
    """The study and table are those that were fitted if they give the saved log-likelihood at the saved point."""
    model = graph.compiled
    if fit.variables == {variable.name: variable.labels for variable in model.parameters}:
        with numerics():
            x = model.from_pymc(np.array(fit.point))
            if fit.flats or np.isclose(likelihood_of(model).evaluate(x, 0).value, loglik or 0.0, rtol=1e-8, atol=1e-6):
                return
    raise InputError(
        f"The model {model.name} in this study is not the one that was fitted: the study or its table has changed. "
        "Restore them, or run the study again."
    )


def predict_graph(
    graph: ModelGraph, fit: SavedFit, table: Table, fitted: Table | None, draws: Any, level: float
) -> Prediction:
    with numerics(), interpreting():
        mean = _mean_of(graph)
        inputs = _inputs(graph, mean, fitted)
        table = table.spelt_as(inputs)
        for name in inputs:
            table.require(name)
            if not pd.api.types.is_numeric_dtype(table.frame[name]):
                raise InputError(
                    f"The model takes {name} as numbers, and {table.source} has labels there. Give it numbers."
                )
        complete, lacking = complete_rows(table, list(inputs))
        positions, notes = np.flatnonzero(complete), [f"Left empty: {lacking}."] if lacking else []

        if not positions.size:
            return Prediction(positions, np.empty((3, 0)), None if draws is None else np.empty((3, 0)), notes)
        unseen = unseen_groups(graph, mean, inputs, table, positions)
        notes += [unseen_note(name, is_new) for name, is_new in unseen.items()]
        points = None if draws is None else _unconstrained(graph, draws)

        def predicted(rows: Array, population: bool) -> Array:
            def term_on(some: slice) -> Term:
                values = {data: _as_input(table, name, rows[some], data.dtype) for name, data in inputs.items()}
                for data in (
                    inputs[name] for name in unseen if population
                ):  # all groups are then alike, so any will do
                    values[data] = pt.constant(np.full(len(rows[some]), data.get_value()[0]))
                on_rows = clone_replace(mean, values, rebuild_strict=False)
                return TermBuilder(graph.builder.start).values(
                    pt.second(pt.zeros(len(rows[some])), on_rows), len(rows[some])
                )

            z = critical_z(level)
            at_mle = _interval(graph, term_on(slice(None)), *with_latents(graph.compiled, fit, population), z)
            if points is None:
                return at_mle
            used = at_population(graph.compiled, points) if population else points
            return np.vstack([at_mle, summarised(lambda some: term_on(some).rows(used).T, len(rows), len(used), level)])

        is_new = np.any([np.zeros(len(positions), bool), *unseen.values()], axis=0)
        found = np.empty((3 if points is None else 6, len(positions)))
        for population in np.unique(is_new):
            found[:, is_new == population] = predicted(positions[is_new == population], population)
        return Prediction(positions, found[:3], None if points is None else found[3:], notes)


def _as_input(table: Table, name: str, rows: Array, dtype: str) -> Tensor:
    values = table.frame[name].iloc[rows].to_numpy(float)
    if not dtype.startswith("float") and (fractions := values % 1 != 0).any():
        raise InputError(
            f"{name} is {values[fractions][0]:g} in {table.row(int(rows[fractions][0]))}, "
            f"but the study holds it as whole "
            f'numbers. Write pm.Data("{name}", data["{name}"].astype(float)) there.'
        )
    return pt.constant(values.astype(float if dtype.startswith("float") else "int64"))


def _mean_of(graph: ModelGraph) -> Tensor:
    """Of a binomial, the probability."""
    model = graph.compiled
    if len(model.outcomes) != 1:
        raise InputError(f"{model.name} has {len(model.outcomes)} observed variables, and predict needs just one.")
    distribution = graph.distribution(graph.model.observed_RVs[0])
    mean = arguments(distribution)[-1] if model.outcomes[0].is_binary else moments(distribution)[0]
    if mean is None or mean.ndim > 1 or model.outcomes[0].mean is None:
        raise InputError(
            f"The outcome of {model.name} has no single mean for each row, so there is nothing to predict."
        )
    return mean


def _inputs(graph: ModelGraph, mean: Tensor, fitted: Table | None) -> dict[str, Tensor]:
    name, rows, above = graph.compiled.name, graph.compiled.outcomes[0].values.size, value_ancestors([mean])
    if rows > 1 and any(isinstance(v, Constant) and rows in np.shape(v.data) for v in above):
        raise InputError(
            f"{name} has an input that is a plain array, so new rows cannot take its place. In the study, wrap each "
            f"column in a pm.Data of that column's name, {_EXAMPLE}, and run it again."
        )
    inputs = {
        data.name: data for data in graph.model.data_vars if data in above and rows in data.get_value(borrow=True).shape
    }
    for column, data in inputs.items():
        values = data.get_value(borrow=True)
        if values.ndim != 1:
            raise InputError(f"pm.Data({column!r}) in {name} holds several columns. Give each its own, {_EXAMPLE}.")
        if fitted is not None and column in fitted.frame.columns:
            original = pd.to_numeric(fitted.frame[column], errors="coerce").to_numpy(float, na_value=np.nan)
            if not (np.array_equal(values, original) if len(original) == rows else np.isin(values, original).all()):
                raise InputError(
                    f"pm.Data({column!r}) in {name} is not that column as it stands in the table, "
                    f"so new rows would be on "
                    f"another scale. Pass it in unchanged, {_EXAMPLE}, and transform it inside the model."
                )
    return inputs


def _interval(graph: ModelGraph, term: Term, x: Array, root: Array, flats: Array, z: float) -> Array:
    """On the scale of the linear predictor if there is just one, and else on the usual link for the outcome."""
    mean, gradients = term.rows(x), term.jacobian(x)
    if isinstance(term, RowTerm) and len(term.designs) == 1:
        gradients = term.designs[0].as_sparse(term.length, len(x))
        shifted = term.designs[0](x) + np.outer([-z, z], np.linalg.norm(gradients @ root, axis=1))
        ends = np.broadcast_to(term.differentiate([shifted], ((),))[0], shifted.shape)
    else:
        outcome = graph.compiled.outcomes[0]
        is_positive = outcome.family not in ("normal", "studentt") and (outcome.values >= 0).all() and (mean > 0).all()
        link = LINKS["logit" if outcome.is_binary or outcome.family == "beta" else "log" if is_positive else "identity"]
        eta = link.forward(mean)
        ends = link.inverse(eta + np.outer([-z, z], np.linalg.norm(gradients @ root, axis=1) / link.slope(eta)))
    determined = (np.abs(gradients @ flats) <= 1e-7 * (abs(gradients) @ np.abs(flats))).all(axis=1)
    return np.where(determined, [mean, *np.sort(ends, axis=0)], np.nan)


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
