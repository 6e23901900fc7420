"""What scoring needs of each row of another table: its outcome, its prediction and its log density."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data import Table
from workbench.data.cells.column import level_name
from workbench.data.codes import check_outcome
from workbench.formula.design.column_types import read_for, uses_of
from workbench.formula.design.complete_rows import complete_rows
from workbench.formula.design.groupings import strata_of
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.outcome import outcome_for
from workbench.formula.families.response import Response, read_response
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Factor, Variables
from workbench.formula.question import column_name
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.expression import apply
from workbench.prediction.from_formula import FormulaRows
from workbench.prediction.output_columns import Prediction
from workbench.quantities.bands import wald_band

if TYPE_CHECKING:
    from workbench.prediction.handwritten.from_graph import GraphRows

# A cohort's fields for every row of the table, NaN where a row has none. A mean is infinite where the fit has none.
type Figures = dict[str, Array]


def _spread(table: Table, positions: Array, values: Array) -> Array:
    whole = np.full(len(table.frame), np.nan)
    whole[positions] = values
    return whole


def _predicted(table: Table, prediction: Prediction, notes: list[str]) -> Figures:
    notes += prediction.notes
    return {"means": _spread(table, prediction.rows, np.nan_to_num(prediction.columns["mean"], nan=np.inf))}


def of_formula(rows: FormulaRows, level: float, notes: list[str]) -> tuple[Table, Figures]:
    node, family = rows.targets.formula.outcome, rows.saved.family
    table = read_for(rows.table.spelt_as(node.columns), uses_of([node]))
    for part in (part for part in (node, *node.args * (node.text in ("cbind", "Surv"))) if part.kind == "column"):
        check_outcome(table, part.text)
    predictions = rows.predict(None, level) if rows.targets.has_means else {}
    figures = _predicted(table, predictions[""], notes) if "" in predictions else {}
    if rows.targets.baseline and (lacking := int(np.isinf(figures.get("means", 0.0)).sum())):
        notes.append(
            f"The risk by {rows.targets.time:g} is not scored, since {counted(lacking, 'row')} would have none: that "
            "time is before the fit's first event or after its last follow-up. Choose another with --time."
        )
        figures = {}
    (kept,) = np.nonzero(complete_rows(table, node.columns)[0][rows.positions])
    if not (positions := rows.positions[kept]).size:
        return table, figures | {"outcomes": _spread(table, positions, np.empty(0))}
    # The outcome's levels are learnt anew: it may be 0/1 here and yes/no there, and a label that no row has is a slip.
    memory = {key: learnt for key, learnt in rows.saved.memory.items() if not key.startswith("levels of")}
    variables = Variables(
        table.frame[node.columns].iloc[positions], memory, lambda i: table.row(int(positions[i])), True
    )
    if levels := rows.saved.levels:
        codes = _codes(variables.labels(node), levels, node, variables)
        chances = np.array([prediction.columns["mean"][kept] for prediction in predictions.values()])
        densities = np.nan_to_num(np.log(chances[codes, np.arange(len(kept))]), nan=np.inf, neginf=-np.inf)
        return table, {
            "outcomes": _spread(table, positions, codes),
            "log_densities": _spread(table, positions, densities),
        }
    if FAMILIES[family].is_binary and not (response := read_response(node, variables)).event:
        raise InputError(
            f"{table.source} has {node} as {listing(map(level_name, np.unique(response.values)), 5)}, where the fit "
            "had an event or none. Write it there as 0 and 1, or as yes and no."
        )
    response = outcome_for(family, rows.targets.formula, variables)[1]
    figures["outcomes"] = _spread(table, positions, response.values)
    terms, point = rows.targets.parameters(rows.variables, rows.groupings), rows.uncertainty.limit_point
    if FAMILIES[family].is_binary:
        # From the expression, which keeps the digits that a risk near 1 has lost.
        risk = terms[0].expr
        log_odds = replace(terms[0], expr=apply("log", risk) - apply("log", 1 - risk)).rows(point)
        figures["log_odds"] = _spread(table, rows.positions, log_odds)
        trials = np.ones(len(positions)) if response.trials is None else response.trials
        return table, figures | {"trials": _spread(table, positions, trials)}
    if response.trials is not None:
        figures["means"] *= _spread(table, positions, response.trials)
    if FAMILIES[family].is_timed and (response.follow_up or rows.targets.time):
        figures |= {
            name: _spread(table, positions, values) for name, values in _of_times(rows, response, kept, level).items()
        }
    if FAMILIES[family].kind is Kind.COX:
        return table, figures
    from workbench.formula.builder import log_densities  # it brings PyMC, which a binary outcome does without

    densities = log_densities(family, [term.rows(point)[kept] for term in terms], response)
    return table, figures | {"log_densities": _spread(table, positions, densities)}


def _codes(found: Factor, levels: tuple[str, ...], node: Node, variables: Variables) -> Array:
    known = {level.casefold(): code for code, level in enumerate(levels)} | {
        level: code for code, level in enumerate(levels)
    }
    codes = np.array([known.get(level, known.get(level.casefold(), -1)) for level in found.levels])[found.codes]
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        raise InputError(
            f"{node} is {found.levels[found.codes[row]]} in "
            f"{variables.where(row)}, where the fit had {listing(levels, 20)}. "
            "Mend it, or leave that row out."
        )
    return np.asarray(codes)


def _of_times(rows: FormulaRows, response: Response, kept: Array, level: float) -> Figures:
    targets, follow_up = rows.targets, response.follow_up or FollowUp(response.values, np.ones(len(kept), bool))
    eta = wald_band(targets.linear_predictor(rows.variables, rows.groupings), rows.uncertainty, level, None)[0]
    strata = strata_of(targets.formula, rows.variables)
    found = {
        "is_event": follow_up.is_event,
        "ranking": np.nan_to_num(eta[kept] * (1 if FAMILIES[targets.family].kind is Kind.COX else -1), nan=np.inf),
    }
    others = {"entries": follow_up.start, "strata": strata.codes[kept] if strata else None}
    return found | {name: values for name, values in others.items() if values is not None}


def of_graph(rows: "GraphRows", level: float, notes: list[str]) -> tuple[Table, Figures]:
    import pytensor.tensor as pt

    from workbench.graph.observed_variables import arguments
    from workbench.graph.pytensor_modes import interpreting
    from workbench.graph.reading.normalisation import log_density

    graph, predictions = rows.graph, rows.predict(None, level)
    (rv,), (outcome,) = graph.model.observed_RVs, graph.compiled.outcomes
    name, table = _outcome_column(rows), rows.table
    placeholder, distribution = pt.vector(name, dtype=rv.dtype), graph.distribution(rv)

    def on_rows(target: Any) -> Array:
        found = rows.of(target, None, level, {placeholder: outcome.values})
        return _predicted(table, found, notes)["means"]

    figures = _predicted(table, predictions[""], notes) if "" in predictions else {}
    with interpreting():
        figures["outcomes"] = y = on_rows(placeholder)
        if not outcome.is_binary:
            return table, figures | {"log_densities": on_rows(log_density(distribution, placeholder))}
        trials = np.ones(len(y)) if outcome.trials is None else on_rows(arguments(distribution)[0])
    if (wrong := (y < 0) | (y > trials)).any():
        row = int(np.argmax(wrong))
        raise InputError(
            f"{name} is {y[row]:g} in {table.row(row)}, where it must be from 0 to {trials[row]:g}. Mend it."
        )
    return table, figures | {"trials": trials}


def _outcome_column(rows: "GraphRows") -> str:
    """That of the pm.Data that is observed, or else of the observed variable."""
    from workbench.graph.nodes import value_ancestors

    model, (rv,) = rows.graph.model, rows.graph.model.observed_RVs
    observed = [data.name for data in rows.graph.declaration.data if data in value_ancestors([model.rvs_to_values[rv]])]
    names = [column_name(name, rows.table.frame) for name in (*observed[:1], rv.name)]
    name = next((name for name in names if name in rows.table.frame), None)
    if name is None or rows.graph.compiled.outcomes[0].values.size != rows.graph.compiled.likelihood.length:
        raise InputError(
            f"{rows.table.source} needs the outcomes in one column called {names[0]}, as the model has them."
        )
    return name
