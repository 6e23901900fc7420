"""The tables of an imputation: what was missing, in which patterns, and the estimates with and without it."""

from collections.abc import Iterator

from workbench.common.words import capitalised, counted, listing, natural_order
from workbench.report.names.formula_words import column_words, formula_words
from workbench.report.names.imputation_words import COLUMN_METHODS, FMI_NOTE, group_words
from workbench.report.names.measures import adjustment_word, effect_outcome, measure_with_outcome
from workbench.report.names.numbers import ABSENT, fixed, level_text, percent, precise
from workbench.report.names.quantity_names import short_name
from workbench.report.tables.answer import IntervalMarks
from workbench.report.tables.paired_fits import Pair, contrast_pairs, quantity_pair, standardised_pairs
from workbench.report.tables.text_table import Cells, TextTable, compact_table
from workbench.results.main_models import answering_models
from workbench.results.records.imputation_results import CompleteCases, ImputedColumn, Values
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

COLUMNS_CAPTION = "The missing values, and the observed values beside the imputed ones"
PATTERNS_CAPTION = "The patterns of missing values"
COMPLETE_CASES_CAPTION = "The estimates from the complete cases, and after multiple imputation"

_MOST_NAMED = 8


def missing_column_table(results: Results, names_methods: bool = True) -> TextTable:
    """Return how many values each column lacks, and the summaries of its observed and of its imputed ones."""
    data, imputation = results.data, results.imputation
    if data is None or imputation is None:
        return TextTable([], [])
    rows = []
    for column in imputation.columns:
        name = column_words(results.models[0], column.name) + (" (auxiliary)" if column.is_auxiliary else "")
        method = _method(results, column) if names_methods else ""
        missing = f"{column.missing:,} ({percent(column.missing / data.rows_used, 1)})"
        rows.append([name, method, missing, *(_mean(column, values) for values in (column.observed, column.imputed))])
        rows += _level_rows(column, column_words(results.models[0], column.name))
    note = (
        f"Of the {counted(data.rows_used, 'row')} that were analysed. The cells are a mean (SD) or a percentage, and "
        f"the imputed ones are over all {imputation.tables} tables. Values that are missing at random may well differ "
        "from those observed."
    )
    if results.is_weighted:
        note += " No figure here has the weights."
    columns = ["Variable", "Imputed by", "Missing, n (%)", "Observed", "Imputed"]
    return compact_table(columns, rows, text_columns=2, notes=[note])


def _method(results: Results, column: ImputedColumn) -> str:
    if column.method is None:
        return ""
    once = f", once for each {group_words(results, column.per)}" if column.per else ""
    return capitalised(COLUMN_METHODS[column.method]) + once


def _mean(column: ImputedColumn, values: Values | None) -> str:
    if column.levels:
        return ""
    if values is None:
        return ABSENT
    precision = (column.observed or values).sd or None
    return f"{precise(values.mean, precision)} ({precise(values.sd, precision)})"


def _level_rows(column: ImputedColumn, name: str) -> Iterator[Cells]:
    for level in natural_order(list(column.levels)):
        position = column.levels.index(level)
        shares = (values.shares[position] if values else None for values in (column.observed, column.imputed))
        yield [f"{name} {level}", "", "", *(percent(share, 1) for share in shares)]


def pattern_table(results: Results) -> TextTable:
    """Return how many rows lack each set of columns. With one incomplete column, that would say nothing new."""
    data, imputation = results.data, results.imputation
    if data is None or imputation is None or len(imputation.columns) < 2:
        return TextTable([], [])
    counts = [("Nothing", data.rows_used - imputation.incomplete_rows)]
    for pattern in imputation.patterns:
        names = (column_words(results.models[0], name) for name in pattern.columns)
        counts.append((listing(names, _MOST_NAMED), pattern.rows))
    if others := imputation.incomplete_rows - sum(pattern.rows for pattern in imputation.patterns):
        counts.append(("Rarer patterns", others))
    rows = [[lacking, f"{count:,} ({percent(count / data.rows_used, 1)})"] for lacking, count in counts]
    return TextTable(["What a row lacks", "Rows, n (%)"], rows)


def complete_case_table(results: Results, most_rows: int) -> TextTable:
    """Return each main model's estimates from the complete cases and pooled, with the information that is missing."""
    blocks: list[tuple[ModelResult, str, list[Pair]]] = []
    sizes = {}
    for model in answering_models(results):
        if model.regression and (plain := model.regression.complete_cases):
            sizes[model.name] = plain.rows
            blocks += [
                (model, title, pairs[:most_rows]) for title, pairs in _blocks(model, model.regression, plain) if pairs
            ]
    if not blocks or results.data is None:
        return TextTable([], [])
    of_plain = IntervalMarks(
        (pair.other.kind for _, _, pairs in blocks for pair in pairs), is_imputed=False, symbols="‡§¶"
    )
    of_pooled = IntervalMarks(
        (pair.own.kind for _, _, pairs in blocks for pair in pairs), is_imputed=True, symbols="*†#"
    )
    rows = []
    for model, title, pairs in blocks:
        if heading := ": ".join(filter(None, [model.name if len(answering_models(results)) > 1 else "", title])):
            rows.append([heading])
        for pair in pairs:
            estimate = (model.mle.parameters | model.mle.derived).get(pair.label or "")
            cells = pair.other.text + of_plain.of(pair.other.kind), pair.own.text + of_pooled.of(pair.own.kind)
            rows.append([pair.title, *cells, fixed(estimate.fmi if estimate else None)])

    counts = listing(f"{size:,} in {name}" if len(sizes) > 1 else f"{size:,}" for name, size in sizes.items())
    notes = [
        f"The complete cases are the rows with no missing value in the model's variables: {counts} of "
        f"{results.data.rows_used:,}.",
        *(sentence.replace("In brackets are", "They have") for sentence in of_plain.key()),
        *(sentence.replace("In brackets are", "The pooled estimates have") for sentence in of_pooled.key()),
        FMI_NOTE,
    ]
    coverage = level_text(results.level)
    columns = ["Quantity", f"Complete cases ({coverage} CI)", f"Pooled ({coverage} CI)", "FMI"]
    return compact_table(columns, rows, notes=[" ".join(notes)])


def _blocks(model: ModelResult, regression: RegressionResult, plain: CompleteCases) -> Iterator[tuple[str, list[Pair]]]:
    """Yield the model's own contrasts or else its coefficients, then each named effect, and what --derive asks for."""
    own = [contrast for predictor in regression.predictors.values() for contrast in predictor.contrasts]
    pairs = list(contrast_pairs(regression, own, plain.contrasts))
    if pairs:
        yield capitalised(adjustment_word(regression) + measure_with_outcome(regression)), pairs
    else:
        labels = (label for label, parameter in regression.parameters.items() if parameter.role == "coefficient")
        yield "Coefficients", [quantity_pair(short_name(model, each), model, each, plain.parameters) for each in labels]
    for effect in regression.effects:
        column = formula_words(regression).variable(effect.column)
        # Matched sets and case-control samples give only the model's own odds ratios.
        opening = "By" if effect.comparisons[0].odds_ratio else "Standardised, by"
        title = f"{opening} {column}: {effect_outcome(regression, effect)}"
        yield title, list(standardised_pairs(model, effect, plain.derived))
    asked = (label for label in model.asked if label not in model.truths)
    yield "Asked for", [quantity_pair(label, model, label, plain.derived) for label in asked]
