"""Find which cluster each row of a model's likelihood is in, for --cluster.

A formula's rows are those of its table, so its clusters are a column. A hand-written model's labels are given directly,
or held in a `pm.Data`, or found by tracing its outcome back to the rows of the study's table.
"""

from typing import Any

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError, suggestion
from workbench.common.words import counted
from workbench.formula.builder import regression_of
from workbench.graph.declaration import Declaration
from workbench.graph.reading.model_graph import ModelGraph
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.sampling_units import Clusters

_FEWEST_CLUSTERS = 3  # the scores of two clusters are one number and its negative


def clusters_of(graph: ModelGraph, wanted: Any) -> Clusters | None:
    """Return the clusters of a model's rows, or None if it has none.

    Parameters
    ----------
    wanted
        The option `cluster`: None, the name of a column or of a `pm.Data`, or a label for each row. A formula that was
        planned with a cluster has that one instead.

    Raises
    ------
    InputError
        If the labels cannot be found, do not match the rows, or cut across rows that the model ties together.
    """
    regression = regression_of(graph.declaration)
    if regression and regression.survey:
        codes = regression.survey.clusters
        return None if codes is None else Clusters(str(regression.question.cluster), codes)
    if regression and regression.question.cluster is not None:
        wanted = regression.question.cluster
    if wanted is None:
        return None

    model = graph.compiled
    column = _table_column(graph.declaration, wanted)
    name = _name_of(wanted, column)
    if not model.has_rows:
        raise InputError(f"{model.name} has one joint density, and no rows to cluster by {name}. Leave out --cluster.")

    labels = _labels(graph, wanted, column)
    if partial_term := model.likelihood.partial:
        labels = _labels_of_sets(np.asarray(labels), partial_term.ranking.of_table_row, name)
    clusters = Clusters(name, _codes(model, labels, name))
    _check_units_are_inside(model, clusters)
    return clusters


def _table_column(declaration: Declaration, wanted: Any) -> pd.Series | None:
    """Return the column that is wanted, in the rows of the model's table, if that table has it."""
    regression = regression_of(declaration)
    if regression is None:
        return declaration.table.clusters if declaration.table else None
    if not isinstance(wanted, str):
        return None
    if wanted not in regression.variables.frame:
        raise InputError(f"{declaration.name} was built without the column {wanted}, so it cannot be clustered by it.")
    return regression.variables.frame[wanted]


def _name_of(wanted: Any, column: pd.Series | None) -> str:
    if column is not None:
        return str(column.name)
    if isinstance(wanted, str):
        return wanted
    return str(getattr(wanted, "name", None) or "cluster")


def _labels(graph: ModelGraph, wanted: Any, column: pd.Series | None) -> Any:
    """Return a cluster's label for each row of the data that the model uses."""
    if not isinstance(wanted, str):
        return wanted
    if regression_of(graph.declaration):
        return column
    model_data = {data.name: values for data, values in graph.declaration.data.items()}
    if wanted in model_data:  # preferred, since it has been through whatever the study did to the rows
        return model_data[wanted]

    name = graph.compiled.name
    example = f'pm.Data("{wanted}", pd.factorize(rows["{wanted}"])[0])'
    table = graph.declaration.table
    if column is None or table is None or table.used is None:
        raise InputError(
            f"{name} has no pm.Data and no table's column called {wanted}.{suggestion(wanted, model_data)} Add "
            f"{example} to the model or, from Python, give cluster= a label for each row."
        )
    rows = _traced_rows(graph.compiled, table.used)
    if rows is None:
        raise InputError(
            f"The rows of {name} cannot be traced to those of the table, since its outcome is not a column as it "
            f"stands there. Add {example} to the model, for the rows that it uses."
        )
    return column.iloc[rows]


def _traced_rows(model: CompiledModel, table: pd.DataFrame) -> Array | None:
    """Return the table's row for each row of the likelihood, or None unless every term's outcome can be traced."""
    if not model.outcomes or len(model.outcomes) < len(model.likelihood.terms):
        return None
    rows_by_outcome = []
    for outcome in model.outcomes:
        rows = rows_holding(outcome.values, table)
        if rows is None:
            return None
        rows_by_outcome.append(rows)
    return np.concatenate(rows_by_outcome)


def rows_holding(values: Array, table: pd.DataFrame) -> Array | None:
    """Return the positions of the rows in which some column has just these values, or None if no column has.

    The rows that are tried are those in which the column is filled, and then those in which the whole table is.
    """
    for _, column in table.select_dtypes(["number", "bool"]).items():
        for is_kept in (column.notna(), table.notna().all(axis=1)):
            if np.array_equal(column[is_kept].to_numpy(float), values):
                return np.flatnonzero(is_kept)
    return None


def _labels_of_sets(labels: Array, set_of_row: Array, name: str) -> Array:
    """Return a label for each row of a partial likelihood, which may be a whole matched set of the table's rows."""
    rows_in_sets = np.flatnonzero(set_of_row >= 0)
    sets = set_of_row[rows_in_sets]
    _, first_members = np.unique(sets, return_index=True)
    label_of_set = labels[rows_in_sets[first_members]]
    if (label_of_set[sets] != labels[rows_in_sets]).any():
        raise InputError(
            f"Some matched sets have rows that differ in {name}. Cluster by a column that holds whole sets."
        )
    return np.asarray(label_of_set)


def _codes(model: CompiledModel, labels: Any, name: str) -> Array:
    """Return each row's cluster, from 0. Several outcomes of one length may share one set of labels."""
    row_count = model.units.length
    term_lengths = {term.length for term in model.likelihood.terms}
    if np.ndim(labels) != 1 or (len(labels) != row_count and term_lengths != {len(labels)}):
        raise InputError(
            f"{name} has the shape {np.shape(labels)}, and {model.name} has {row_count:,} rows. Give one "
            "label for each row, leaving out those whose outcome is missing."
        )
    codes, _ = pd.factorize(pd.Series(labels))
    if (codes < 0).any():
        raise InputError(f"{name} is missing in {(codes < 0).sum():,} of the rows of {model.name}. Fill those in.")
    cluster_count = codes.max() + 1
    if cluster_count < _FEWEST_CLUSTERS:
        raise InputError(
            f"{name} has {counted(cluster_count, 'value')} in these rows, and robust standard errors need many "
            "clusters. Name another column, or make this one a predictor."
        )
    return np.tile(codes, row_count // len(codes))


def _check_units_are_inside(model: CompiledModel, clusters: Clusters) -> None:
    """Refuse clusters that split a group of rows which has only one score."""
    unit_of_row = model.kind.unit_of_row(model)
    pairs_of_unit_and_cluster = np.unique(unit_of_row * clusters.number + clusters.codes)
    if len(pairs_of_unit_and_cluster) > unit_of_row.max() + 1:
        raise InputError(
            f"The random effects of {model.name} tie together rows that differ in {clusters.name}, so its clusters "
            "have no scores of their own. Cluster by the outermost grouping, or by a column in which that is nested."
        )
