"""--cluster: which cluster each row of a model's likelihood is in."""

from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import counted
from workbench.fitting.declarations import regression_of, study_table_of
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import Clusters, CompiledModel

_FEWEST = 3  # the scores of two clusters are one number and its negative


def clusters_of(graph: ModelGraph, wanted: Any) -> Clusters | None:
    """Return the clusters of a model's rows, or None if it has none.

    `wanted` is the option `cluster`: None, the name of a column or of a pm.Data, or a label for each row. A formula
    that was planned with a cluster has that one.
    """
    regression = regression_of(graph.declaration)
    if regression and regression.question.cluster is not None:
        wanted = regression.question.cluster
    if wanted is None:
        return None
    model = graph.compiled
    column = _column(graph.declaration, wanted)
    if column is not None:
        name = str(column.name)
    elif isinstance(wanted, str):
        name = wanted
    else:
        name = str(getattr(wanted, "name", None) or "cluster")
    if not model.has_rows:
        raise InputError(f"{model.name} has one joint density, and no rows to cluster by {name}. Leave out --cluster.")
    labels = _labels(graph, wanted, column)
    if term := model.likelihood.partial:
        labels = _by_set(np.asarray(labels), term.ranking.of_table_row, name)
    lengths = {term.length for term in model.likelihood.terms}
    if np.ndim(labels) != 1 or (len(labels) != model.likelihood.length and lengths != {len(labels)}):
        raise InputError(
            f"{name} has the shape {np.shape(labels)}, and {model.name} has {model.likelihood.length:,} rows. Give one "
            "label for each row, leaving out those whose outcome is missing."
        )
    codes = pd.factorize(pd.Series(labels))[0]
    if (codes < 0).any():
        raise InputError(f"{name} is missing in {(codes < 0).sum():,} of the rows of {model.name}. Fill those in.")
    if codes.max() < _FEWEST - 1:
        raise InputError(
            f"{name} has {counted(codes.max() + 1, 'value')} in these rows, and a sandwich needs many clusters. Name "
            "another column, or make this one a predictor."
        )
    clusters = Clusters(name, np.tile(codes, model.likelihood.length // len(codes)))
    _check_units_are_inside(model, clusters)
    return clusters


def _by_set(labels: Array, sets: Array, name: str) -> Array:
    used = np.flatnonzero(sets >= 0)
    found = labels[used[np.unique(sets[used], return_index=True)[1]]]
    if (found[sets[used]] != labels[used]).any():
        raise InputError(
            f"Some matched sets have rows that differ in {name}. Cluster by a column that holds whole sets."
        )
    return np.asarray(found)


def _column(declaration: Declaration, wanted: Any) -> pd.Series | None:
    """Return the column that is wanted, in the rows of the model's table, if that table has it."""
    regression = regression_of(declaration)
    if regression is None:
        table = study_table_of(declaration)
        return table.clusters if table else None
    if not isinstance(wanted, str):
        return None
    if wanted not in regression.variables.frame:
        raise InputError(f"{declaration.name} was built without the column {wanted}, so it cannot be clustered by it.")
    return regression.variables.frame[wanted]


def _labels(graph: ModelGraph, wanted: Any, column: pd.Series | None) -> Any:
    if not isinstance(wanted, str):
        return wanted
    if regression_of(graph.declaration):
        return column
    held = {data.name: values for data, values in graph.declaration.data.items()}
    if wanted in held:  # it has been through whatever the study did to the rows
        return held[wanted]
    name, example = graph.compiled.name, f'pm.Data("{wanted}", pd.factorize(rows["{wanted}"])[0])'
    study_table = study_table_of(graph.declaration)
    table = study_table.used if study_table else None
    if column is None or table is None:
        raise InputError(
            f"{name} has no pm.Data and no table's column called {wanted}.{suggestion(wanted, held)} Add {example} to "
            "the model or, from Python, give cluster= a label for each row."
        )
    found = [rows_holding(outcome.values, table) for outcome in graph.compiled.outcomes]
    traced = [rows for rows in found if rows is not None]
    if not traced or len(traced) < len(found) or len(found) < len(graph.compiled.likelihood.terms):
        raise InputError(
            f"The rows of {name} cannot be traced to those of the table, since its outcome is not a column as it "
            f"stands there. Add {example} to the model, for the rows that it uses."
        )
    return column.iloc[np.concatenate(traced)]


def rows_holding(values: Array, table: pd.DataFrame) -> Array | None:
    """Where a column has just these values: in all its filled cells, or in the table's complete rows."""
    for _, column in table.select_dtypes(["number", "bool"]).items():
        for is_kept in (column.notna(), table.notna().all(axis=1)):
            if np.array_equal(column[is_kept].to_numpy(float), values):
                return np.flatnonzero(is_kept)
    return None


def _check_units_are_inside(model: CompiledModel, clusters: Clusters) -> None:
    units = model.criterion.units(model)
    if len(np.unique(units * clusters.number + clusters.codes)) > units.max() + 1:
        raise InputError(
            f"The random effects of {model.name} tie together rows that differ in {clusters.name}, so its clusters "
            "have no scores of their own. Cluster by the outermost grouping, or by a column in which that is nested."
        )
