"""What scoring needs of each row of another table: its outcome, its prediction and its log density.

The `Cohort` that is made here has every row of the table. A value is NaN where the row lacks an input or its outcome,
and +∞ where the row is complete but the fit has no prediction for it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import counted, listing
from workbench.data import Table
from workbench.data.cells.column import level_name
from workbench.diagnostics.performance.external_validation import Cohort
from workbench.formula.design.column_types import check_outcome_columns, read_for, uses_of
from workbench.formula.design.complete_rows import complete_rows
from workbench.formula.design.groupings import strata_of
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.outcome import outcome_for
from workbench.formula.families.response import Response, read_response
from workbench.formula.families.times import surv_arguments
from workbench.formula.language.syntax import Node
from workbench.formula.language.variables import Variables, without_levels
from workbench.formula.question import column_name
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.rowwise.expression import apply
from workbench.prediction.from_formula import FormulaRows
from workbench.prediction.output_columns import Prediction
from workbench.quantities.bands import wald_band

if TYPE_CHECKING:
    from workbench.prediction.handwritten.from_graph import GraphRows


def cohort_of_formula(rows: FormulaRows, confidence_level: float, notes: list[str]) -> tuple[Table, Cohort]:
    """Return the table with its outcome read, and a formula's cohort on it. This appends to `notes`."""
    node = rows.targets.formula.outcome
    columns = rows.targets.formula.observed_columns
    table = read_for(rows.table.spelt_as(columns), uses_of(rows.targets.formula.observed))
    check_outcome_columns(table, node)
    scores_means = rows.targets.has_means
    if scores_means and rows.targets.formula.is_timed and surv_arguments(node).censoring != "right":
        notes.append(f"Under left or interval censoring, the risk by {rows.targets.time:g} is not scored.")
        scores_means = False
    predictions = rows.predict(None, confidence_level) if scores_means else {}
    means = _means(table, predictions[""], notes) if "" in predictions else None
    if rows.targets.baseline and means is not None and (lacking := int(np.isinf(means).sum())):
        notes.append(
            f"The risk by {rows.targets.time:g} is not scored, since {counted(lacking, 'row')} would have none: that "
            "time is before the fit's first event or after its last follow-up. Choose another with --time."
        )
        means = None
    has_outcome = complete_rows(table, columns, [rows.targets.formula]).is_complete
    scored = _ScoredRows(rows, table, np.flatnonzero(has_outcome[rows.positions]))
    if not scored.kept.size:
        return table, Cohort(scored.in_table(np.empty(0)), means=means)
    if rows.saved.levels:
        return table, scored.of_levels(predictions)
    if FAMILIES[rows.saved.family].is_binary:
        return table, scored.of_risks(means)
    return table, scored.of_numbers(means, confidence_level)


@dataclass(frozen=True, eq=False)
class _ScoredRows:
    """The rows that have both a formula's inputs and its outcome."""

    rows: FormulaRows
    table: Table
    kept: Array  # their positions among the rows that have the inputs

    @cached_property
    def positions(self) -> Array:
        """Return their positions in the table."""
        return self.rows.positions[self.kept]

    @property
    def outcome(self) -> Node:
        return self.rows.targets.formula.outcome

    @cached_property
    def variables(self) -> Variables:
        """Return the outcome's variables.

        Its levels are learnt anew: it may be 0/1 here and yes/no there, and a label that no row has is a mistake.
        """
        memory = without_levels(self.rows.saved.memory)
        frame = self.table.frame[self.rows.targets.formula.observed_columns].iloc[self.positions]
        return Variables(frame, memory, lambda row: self.table.row(int(self.positions[row])), True)

    def in_table(self, values: Array) -> Array:
        return _in_table(self.table, self.positions, values)

    def _response(self) -> Response:
        _, response = outcome_for(self.rows.saved.family, self.rows.targets.formula, self.variables)
        return response

    def of_levels(self, predictions: dict[str, Prediction]) -> Cohort:
        """Return the cohort of an ordinal or categorical outcome, given the probability of each level."""
        codes = _fitted_codes(self.outcome, self.variables, self.rows.saved.levels)
        chances = np.array([prediction.columns["mean"][self.kept] for prediction in predictions.values()])
        log_chances = np.nan_to_num(np.log(chances[codes, np.arange(len(codes))]), nan=np.inf, neginf=-np.inf)
        return Cohort(self.in_table(codes), log_densities=self.in_table(log_chances))

    def of_risks(self, risks: Array | None) -> Cohort:
        """Return the cohort of a binary outcome."""
        rows = self.rows
        as_written = read_response(self.outcome, self.variables)
        if not as_written.event:
            values = listing(map(level_name, np.unique(as_written.values)), 5)
            raise InputError(
                f"{self.table.source} has {self.outcome} as {values}, where the fit had an event or none. Write it "
                "there as 0 and 1, or as yes and no."
            )
        response = self._response()
        risk = rows.targets.parameters(rows.variables, rows.groupings)[0]
        # From the expression, which keeps the digits that a risk near 1 has lost.
        log_odds = replace(risk, expr=apply("log", risk.expr) - apply("log", 1 - risk.expr))
        return Cohort(
            self.in_table(response.values),
            means=risks,
            log_odds=_in_table(self.table, rows.positions, log_odds.rows(rows.uncertainty.limit_point)),
            trials=self.in_table(np.ones(len(self.kept)) if response.trials is None else response.trials),
        )

    def of_numbers(self, means: Array | None, confidence_level: float) -> Cohort:
        """Return the cohort of a count, a measurement or a time."""
        rows, response = self.rows, self._response()
        family = FAMILIES[rows.saved.family]
        if means is not None and response.trials is not None:
            means = means * self.in_table(response.trials)
        cohort = Cohort(self.in_table(response.values), means=means)
        if family.is_timed and not response.intervals and (response.follow_up or rows.targets.time):
            cohort = self._with_follow_up(cohort, response, confidence_level)
        if family.kind.needs_baseline_hazard:  # whose steps give a time no density
            return cohort
        from workbench.formula.builder import log_densities  # it brings PyMC, which the other outcomes do without

        point = rows.uncertainty.limit_point
        arguments = [term.rows(point)[self.kept] for term in rows.targets.parameters(rows.variables, rows.groupings)]
        return replace(cohort, log_densities=self.in_table(log_densities(rows.saved.family, arguments, response)))

    def _with_follow_up(self, cohort: Cohort, response: Response, confidence_level: float) -> Cohort:
        rows, targets = self.rows, self.rows.targets
        follow_up = response.follow_up or FollowUp(response.values, np.ones(len(self.kept), bool))
        linear_predictor = targets.linear_predictor(rows.variables, rows.groupings)
        eta = wald_band(linear_predictor, rows.uncertainty, confidence_level, None)[0][self.kept]  # NaN if inestimable
        ranking = eta if FAMILIES[targets.family].kind.predictor_is_log_hazard else -eta
        strata = strata_of(targets.formula, rows.variables)
        return replace(
            cohort,
            is_event=self.in_table(follow_up.is_event),
            is_competing=None if follow_up.is_competing is None else self.in_table(follow_up.is_competing),
            ranking=self.in_table(np.nan_to_num(ranking, nan=np.inf)),
            entries=None if follow_up.start is None else self.in_table(follow_up.start),
            strata=self.in_table(strata.codes[self.kept]) if strata else None,
        )


def _fitted_codes(outcome: Node, variables: Variables, levels: tuple[str, ...]) -> Array:
    """Return each row's position among the fitted levels. Letter case counts only where it tells two levels apart."""
    factor = variables.labels(outcome)
    code_of = {level.casefold(): code for code, level in enumerate(levels)}
    code_of |= {level: code for code, level in enumerate(levels)}
    codes = np.array([code_of.get(level, code_of.get(level.casefold(), -1)) for level in factor.levels])[factor.codes]
    if (codes < 0).any():
        row = int(np.argmax(codes < 0))
        raise InputError(
            f"{outcome} is {factor.levels[factor.codes[row]]} in {variables.where(row)}, where the fit had "
            f"{listing(levels, 20)}. Mend it, or leave that row out."
        )
    return np.asarray(codes)


def cohort_of_graph(rows: "GraphRows", confidence_level: float, notes: list[str]) -> tuple[Table, Cohort]:
    """Return the table, and a hand-written model's cohort on it. This appends to `notes`."""
    import pytensor.tensor as pt

    from workbench.graph.observed_variables import arguments
    from workbench.graph.pytensor_modes import interpreting
    from workbench.graph.reading.normalisation import log_density

    graph, table = rows.graph, rows.table
    predictions = rows.predict(None, confidence_level)
    (rv,), (outcome,) = graph.model.observed_RVs, graph.compiled.outcomes
    name = _outcome_column(rows)
    # The outcome is read from the table as one more input of the model.
    placeholder = pt.vector(name, dtype=rv.dtype)
    distribution = graph.distribution(rv)

    def on_rows(target: Any) -> Array:
        return _means(table, rows.of(target, None, confidence_level, {placeholder: outcome.values}), notes)

    means = _means(table, predictions[""], notes) if "" in predictions else None
    with interpreting():
        y = on_rows(placeholder)
        if not outcome.is_binary:
            return table, Cohort(y, means=means, log_densities=on_rows(log_density(distribution, placeholder)))
        trials = np.ones(len(y)) if outcome.trials is None else on_rows(arguments(distribution)[0])
    is_impossible = (y < 0) | (y > trials)
    if is_impossible.any():
        row = int(np.argmax(is_impossible))
        raise InputError(
            f"{name} is {y[row]:g} in {table.row(row)}, where it must be from 0 to {trials[row]:g}. Mend it."
        )
    return table, Cohort(y, means=means, trials=trials)


def _outcome_column(rows: "GraphRows") -> str:
    """Return the column that is named after the observed pm.Data, or else after the observed variable."""
    from workbench.graph.nodes import value_ancestors

    graph, frame = rows.graph, rows.table.frame
    (rv,) = graph.model.observed_RVs
    sources = value_ancestors([graph.model.rvs_to_values[rv]])
    observed = [data.name for data in graph.declaration.data if data in sources]
    names = [column_name(name, frame) for name in (*observed[:1], rv.name)]
    present = [name for name in names if name in frame]
    if not present or graph.compiled.outcomes[0].values.size != graph.compiled.likelihood.length:
        raise InputError(
            f"{rows.table.source} needs the outcomes in one column called {names[0]}, as the model has them."
        )
    return present[0]


def _in_table(table: Table, positions: Array, values: Array) -> Array:
    """Return a column with these values at these positions, and NaN elsewhere."""
    column = np.full(len(table.frame), np.nan)
    column[positions] = values
    return column


def _means(table: Table, prediction: Prediction, notes: list[str]) -> Array:
    """Return a prediction's means as a column, and append its notes."""
    notes += prediction.notes
    return _in_table(table, prediction.rows, np.nan_to_num(prediction.columns["mean"], nan=np.inf))
