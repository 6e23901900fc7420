"""The flow of rows from the file to the analysis: read, excluded, incomplete and analysed."""

from typing import NamedTuple

from workbench.formula.language.syntax import parse
from workbench.report.names.formula_words import formula_words
from workbench.report.tables.text_table import TextTable
from workbench.results.records.run_results import Data, Results


class Flow(NamedTuple):
    """How many rows were lost at each step, in the order of the steps."""

    excluded: int  # by --subset
    incomplete: int
    empty: int  # with a weight of zero, or no trials

    @classmethod
    def of(cls, data: Data) -> "Flow":
        """Return the flow of a run's rows."""
        excluded = data.rows_excluded or 0
        lost = data.rows_per_table - excluded - data.rows_used
        if data.missing is None:
            return cls(excluded, 0, lost)
        if data.missing.unit == "row":
            return cls(excluded, data.missing.lost, lost - data.missing.lost)
        incomplete = lost if data.missing.rows is None else data.missing.rows
        return cls(excluded, incomplete, lost - incomplete)


def subset_words(results: Results) -> str | None:
    """Return the condition of --subset in words, such as "age ≥ 18 and site ≠ B", or None if there was none."""
    subset = results.data.subset if results.data else None
    regression = next((model.regression for model in results.models if model.regression), None)
    if subset is None or regression is None:
        return subset.condition if subset else None
    return formula_words(regression).of(parse(subset.condition))


def what_empty_rows_hold(results: Results) -> str:
    """Return why the flow's `empty` rows were left out. One with a sampling weight of 0 was still observed."""
    regressions = [model.regression for model in results.models if model.regression]
    if not any(regression.survey and regression.survey.weights for regression in regressions):
        return "no observation"
    has_trials = any(formula_words(regression).formula.outcome.is_call("cbind") for regression in regressions)
    return "a sampling weight of 0, or no trials" if has_trials else "a sampling weight of 0"


def flow_in_brief(data: Data) -> str:
    """Return the flow in a line."""
    flow = Flow.of(data)
    used = f"{data.rows_used:,} of {data.rows_per_table:,} rows used"
    if data.rows_per_table != data.rows_read:
        used += " in each completed table"
    if data.subset is None:
        return f"{used}."
    unknown = f", {data.subset.unknown:,} of them for a missing value" if data.subset.unknown else ""
    incomplete = f", and {flow.incomplete:,} incomplete" if flow.incomplete else ""
    return f"{used} ({flow.excluded:,} excluded by --subset{unknown}{incomplete})."


def flow_table(results: Results) -> TextTable:
    """Return the rows at each step, or an empty table if every row that was read was analysed."""
    data = results.data
    if data is None or (data.subset is None and data.rows_used == data.rows_read and data.imputation is None):
        return TextTable([], [])
    flow = Flow.of(data)
    steps = [("Read", data.rows_read)]
    if data.rows_per_table != data.rows_read:
        steps.append(("In each table of the stack", data.rows_per_table))
    if data.subset:
        steps.append((f"Excluded, for not meeting: {subset_words(results)}", flow.excluded - data.subset.unknown))
        if data.subset.unknown:
            steps.append(("Excluded, since a missing value leaves that unknown", data.subset.unknown))
        steps.append(("Eligible", data.rows_per_table - flow.excluded))
    if data.imputation is None:
        steps.append(("Incomplete: left out for a missing value", flow.incomplete))
    elif flow.incomplete:
        steps.append(("Left out for a missing value that is not imputed", flow.incomplete))
    if flow.empty:
        steps.append((f"Left out for holding {what_empty_rows_hold(results)}", flow.empty))
    steps.append(("Analysed", data.rows_used))
    if data.imputation:
        has_auxiliary = any(column.is_auxiliary for column in data.imputation.columns)
        complete = "complete, in the auxiliary variables too" if has_auxiliary else "complete"
        steps.append((f"Of those, {complete}", data.rows_used - data.imputation.incomplete_rows))
        steps.append(("Of those, with an imputed value", data.imputation.incomplete_rows))
    return TextTable(["Step", "Rows"], [[step, f"{count:,}"] for step, count in steps])
