"""`workbench validate`: a saved fit's predictions beside the outcomes of other rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.arrays import Array
from workbench.density.threads import numerics
from workbench.diagnostics.cohort import Cohort, cohort_scores
from workbench.errors import InputError
from workbench.formula.families import FAMILIES
from workbench.formula.labels import Use, read_for, uses_of
from workbench.formula.question import column_name
from workbench.formula.response import checked_family, read_response
from workbench.formula.rows import complete_rows, frequencies
from workbench.formula.variables import Variables
from workbench.prediction.choice import Chosen
from workbench.prediction.columns import Prediction
from workbench.prediction.from_formula import FormulaRows
from workbench.results.cohort import CohortScores
from workbench.tables import Table, as_table
from workbench.tables.codes import check_outcome
from workbench.words import counted

if TYPE_CHECKING:
    from workbench.prediction.from_graph import GraphRows

type Figures = dict[str, Array]  # a cohort's fields, for every row of the table, with NaN where a row has none


def validate(chosen: Chosen, data: Any, weights: str | None, case_control: bool) -> CohortScores:
    saved, level, notes = chosen.fit.formula, chosen.results.level, list[str]()
    rows = chosen.on(as_table(data, new_rows=True))
    with numerics():
        table, figures = (
            _of_formula(rows, level, notes) if isinstance(rows, FormulaRows) else _of_graph(rows, level, notes)
        )
        if case_control and "trials" not in figures:
            raise InputError("--case-control is for a binary outcome, and this model has another. Leave it out.")
        table, counts = _frequencies(table, weights, saved.weights if saved else None, notes)
        is_whole = ~np.isnan([counts, *figures.values()]).any(axis=0)
        is_used = is_whole & (counts > 0) & (figures.get("trials", np.ones(1)) > 0)
        if (counts * figures.get("trials", 1.0))[is_used].sum() < 2:
            raise InputError(f"{table.source} has fewer than two rows with an outcome and a prediction. Give it more.")
        if lost := int((~is_whole).sum()):
            notes.append(
                f"Left out: {counted(lost, 'row')} of {len(is_whole):,}, for a missing value or because the fit has no "
                "finite prediction there."
            )
        fields = dict.fromkeys(("means", "trials", "log_densities")) | {k: v[is_used] for k, v in figures.items()}
        case_control = case_control or bool(saved and saved.case_control)
        scores = cohort_scores(Cohort(frequencies=counts[is_used], **fields), level, case_control)  # type: ignore[arg-type]
    notes = [*chosen.notes, *table.saved(()), *(note for note in notes if not note.startswith("Left empty"))]
    return scores.adding(
        model=chosen.model.name,
        source=table.source,
        case_control=case_control or None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _spread(table: Table, positions: Array, values: Array) -> Array:
    whole = np.full(len(table.frame), np.nan)
    whole[positions] = values
    return whole


def _column(table: Table, prediction: Prediction, notes: list[str]) -> Array:
    notes += prediction.notes
    return _spread(table, prediction.rows, prediction.columns["mean"])


def _of_formula(rows: FormulaRows, level: float, notes: list[str]) -> tuple[Table, Figures]:
    node, family = rows.targets.formula.outcome, rows.saved.family
    table = read_for(rows.table.spelt_as(node.columns), uses_of([node]))
    for part in (part for part in (node, *node.args * (node.text == "cbind")) if part.kind == "column"):
        check_outcome(table, part.text)
    figures = {"means": _column(table, rows.predict(None, level)[""], notes)}
    (kept,) = np.nonzero(complete_rows(table, node.columns)[0][rows.positions])
    if not (positions := rows.positions[kept]).size:
        return table, figures | {"outcomes": _spread(table, positions, np.empty(0))}
    # The outcome's levels are learnt anew: it may be 0/1 here and yes/no there, and a label that no row has is a slip.
    memory = {key: learnt for key, learnt in rows.saved.memory.items() if not key.startswith("levels of")}
    variables = Variables(
        table.frame[node.columns].iloc[positions], memory, lambda i: table.row(int(positions[i])), True
    )
    response = read_response(node, variables)
    checked_family(family, node, response, variables)
    figures["outcomes"] = _spread(table, positions, response.values)
    if FAMILIES[family].is_binary:
        trials = np.ones(len(positions)) if response.trials is None else response.trials
        return table, figures | {"trials": _spread(table, positions, trials)}
    from workbench.formula.builder import log_densities  # it brings PyMC, which a binary outcome does without

    terms, point = rows.targets.parameters(rows.variables, rows.groupings), rows.uncertainty.point
    densities = log_densities(family, [term.rows(point)[kept] for term in terms], response)
    return table, figures | {"log_densities": _spread(table, positions, densities)}


def _of_graph(rows: "GraphRows", level: float, notes: list[str]) -> tuple[Table, Figures]:
    import pytensor.tensor as pt

    from workbench.graph.modes import interpreting
    from workbench.graph.normalisation import log_density
    from workbench.graph.outcomes import arguments

    graph, predictions = rows.graph, rows.predict(None, level)
    (rv,), (outcome,) = graph.model.observed_RVs, graph.compiled.outcomes
    name, table = _outcome_column(rows), rows.table
    placeholder, distribution = pt.vector(name, dtype=rv.dtype), graph.distribution(rv)

    def on_rows(target: Any) -> Array:
        return _column(table, rows.of(target, None, level, {placeholder: outcome.values}), notes)

    figures = {"means": _column(table, predictions[""], notes)} if "" in predictions else {}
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
    from workbench.graph.affine import value_ancestors

    model, (rv,) = rows.graph.model, rows.graph.model.observed_RVs
    observed = [data.name for data in rows.graph.declaration.data if data in value_ancestors([model.rvs_to_values[rv]])]
    names = [column_name(name, rows.table.frame) for name in (*observed[:1], rv.name)]
    name = next((name for name in names if name in rows.table.frame), None)
    if name is None or rows.graph.compiled.outcomes[0].values.size != rows.graph.compiled.likelihood.length:
        raise InputError(
            f"{rows.table.source} needs the outcomes in one column called {names[0]}, as the model has them."
        )
    return name


def _frequencies(table: Table, given: str | None, fitted: str | None, notes: list[str]) -> tuple[Table, Array]:
    """By default, from the column that the fit had for them."""
    name = column_name(given or fitted or "", table.frame)
    if given is None and name not in table.frame:
        notes += [f"The fit had frequencies in {fitted}. This table has none, so each row counts once."] * bool(fitted)
        return table, np.ones(len(table.frame))
    table = read_for(table, [Use(name, "amount")])
    notes.append(f"Each row counts as many times as its {name} says.")
    return table, frequencies(table, name, table.frame[name].notna().to_numpy())
