"""This module builds a paper's first table: the characteristics of the rows, or of their people or clusters.

Every series in a `Characteristics` record has a value for the whole sample at position 0, and then one for each group.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from workbench.common.words import counted, natural_order
from workbench.formula.families.times import surv_arguments
from workbench.report.names.formula_words import formula_words, needs_its_variable
from workbench.report.names.measures import unit_counts, units_in_words
from workbench.report.names.numbers import ABSENT, percent, precise
from workbench.report.names.quantity_names import event_words
from workbench.report.names.sample_words import random_sample
from workbench.report.tables.text_table import Cells, TextTable
from workbench.results.main_models import answering_models
from workbench.results.records.base import updated
from workbench.results.records.descriptions import Units
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import Characteristic, Characteristics
from workbench.results.records.run_results import Results


class _Row(NamedTuple):
    label: str
    cells: Cells  # in the record's order. There may be only the first, which is that of the whole sample.


def _regression(results: Results) -> RegressionResult | None:
    """Return the regression whose rows are described, or None for a hand-written model."""
    return next(iter(answering_models(results)), results.models[0]).regression


def _grouping_words(sample: Characteristics, regression: RegressionResult | None) -> str | None:
    """Return what divides the sample into the table's columns, if anything does."""
    if regression is None or not sample.by:
        return sample.by
    if sample.by == regression.event and sample.groups == ("no", "yes"):
        return event_words(regression)
    return formula_words(regression).variable(sample.by)


def characteristics_caption(sample: Characteristics, results: Results) -> str:
    """Return the caption of the table of characteristics."""
    by = _grouping_words(sample, _regression(results))
    caption = f"Characteristics of {random_sample(results) or 'the sample'}"
    return f"{caption}, by {by}" if by else caption


def characteristics_table(sample: Characteristics, results: Results) -> TextTable:
    """Return the table of characteristics, with a column for the whole sample and one for each group."""
    regression = _regression(results)
    order = [0, *(1 + sample.groups.index(group) for group in _reference_first(sample, regression))]
    # What is counted once for each person or cluster comes before what is counted for each row.
    units = sorted(dict.fromkeys(column.per for column in sample.columns), key=lambda unit: unit is None)
    rows = [row for unit in units for row in _section(sample, unit, regression, order)]
    headings = _headings(sample, regression)
    columns = ["Characteristic", *(headings[i] for i in order)]
    return TextTable(columns, rows, notes=(" ".join(_notes(sample, results)),))


def _reference_first(sample: Characteristics, regression: RegressionResult | None) -> list[str]:
    """Return the groups in their natural order, but for a named effect's reference."""
    references = [effect.reference for effect in regression.effects if effect.column == sample.by] if regression else []
    return sorted(natural_order(sample.groups), key=lambda group: group not in references)


def _named(name: str, regression: RegressionResult | None) -> str:
    return formula_words(regression).variable(name) if regression else name


def _section(
    sample: Characteristics, unit: str | None, regression: RegressionResult | None, order: list[int]
) -> list[Cells]:
    """Return the rows of the characteristics that count each `unit` once, or each row if that is None."""
    rows = []
    for column in sample.columns:
        if column.per == unit:
            for label, cells in _rows(column, sample, regression):
                rows.append([label, *(cells[i] if i < len(cells) else ABSENT for i in order)])
    if rows and any(units.groups for units in sample.units):
        row_unit = "row" if sample.units[0].rows == sample.sizes[0] else "observation"
        rows.insert(0, [f"Counted once for each {_named(unit, regression) if unit else row_unit}"])
    return rows


def _headings(sample: Characteristics, regression: RegressionResult | None) -> list[str]:
    by = _grouping_words(sample, regression)
    names = ["All", *(_group_name(group, by, sample, regression) for group in sample.groups)]
    all_units = sample.units or [Units(rows=size, observations=size) for size in sample.sizes]
    if _rows_may_be_episodes(sample, regression):
        counts = [counted(units.observations, "row") for units in all_units]
    else:
        counts = [unit_counts(units_in_words(regression, units)) for units in all_units]
    return [f"{name} ({counts[i]})" for i, name in enumerate(names)]


def _group_name(group: str, by: str | None, sample: Characteristics, regression: RegressionResult | None) -> str:
    if not needs_its_variable(group) or "=" in str(by):
        return group
    event = regression.described_outcome.event if regression else None
    is_by_labelled_event = event is not None and sample.by == event.variable and by != sample.by
    if event and is_by_labelled_event and event.value in sample.groups:
        return f"With {by}" if group == event.value else f"Without {by}"
    return f"{by} {group}"


def _rows_may_be_episodes(sample: Characteristics, regression: RegressionResult | None) -> bool:
    """Return whether the rows are periods from a start to a stop, with nothing to say whose they are."""
    has_starts = bool(regression and regression.follow_up_totals and regression.follow_up_totals.has_late_entry)
    return has_starts and not any(units.groups for units in sample.units)


def _notes_on_weights(regression: RegressionResult | None) -> Iterator[str]:
    if regression and regression.survey:
        yield "Counts are of the sample. Percentages, means, SDs and quartiles have the survey's weights."
    if regression and regression.propensity:
        yield "No figure here has the propensity weights."


def _notes_on_imputation(sample: Characteristics) -> Iterator[str]:
    yield "The summaries are of observed values, in the rows that were analysed. An imputed value counts as missing."
    if sample.groups and (ungrouped := sample.sizes[0] - sum(sample.sizes[1:])):
        yield f"The {ungrouped:,} whose group was imputed are only in the first column."


def _notes_on_missing_values(sample: Characteristics, results: Results) -> Iterator[str]:
    if results.is_imputed:
        yield from _notes_on_imputation(sample)
    elif random_sample(results):
        yield "The sample was drawn from the rows that were analysed."
    elif not any(column.missing[0] for column in sample.columns):
        if not any(column.unknown for column in sample.columns) and not (results.data and results.data.missing):
            yield "No value is missing."
    elif _regression(results):
        yield "The summaries are of the rows that were analysed. A row with a missing value is counted only as missing."


def _notes(sample: Characteristics, results: Results) -> Iterator[str]:
    is_formula = _regression(results) is not None
    yield from _notes_on_weights(_regression(results))
    yield from _notes_on_missing_values(sample, results)
    if _rows_may_be_episodes(sample, _regression(results)):
        yield "Every row counts, so a person with several periods of follow-up counts once for each."
    if not sample.units:
        if is_formula and any(map(_has_groups_or_clusters, results.models)):
            yield "Every row counts, so a group with more rows counts for more."
        return
    whole, *parts = sample.units
    for name, count in whole.groups.items():
        if sum(part.groups[name] for part in parts) > count:
            yield f"Where one {_named(name, _regression(results))} has rows in several columns, it counts in each."


def _has_groups_or_clusters(model: ModelResult) -> bool:
    return bool(model.groups or (model.mle.sandwich and model.mle.sandwich.cluster))


def _without_what_misleads(
    column: Characteristic, sample: Characteristics, regression: RegressionResult | None
) -> Characteristic:
    """Return a characteristic without the mean of times that may be censored, or the code that means no event."""
    if regression is None or regression.follow_up_totals is None:
        return column
    event = regression.described_outcome.event
    if event and column.name == event.variable and event.value in column.levels and column.name != sample.by:
        is_named = formula_words(regression).is_named(event.variable)
        return _with_one_level(column, event.value, "True" if is_named else event.value)
    outcome = formula_words(regression).formula.outcome
    if outcome.is_call("Surv") and column.name in surv_arguments(outcome).times[-1].columns:
        return column if column.name in regression.predictors else updated(column, statistics={})
    return column


def _in_words(column: Characteristic, regression: RegressionResult | None) -> Characteristic:
    """Return a characteristic under its label. A comparison, such as I(week > 2), becomes "week over 2"."""
    if regression is None or set(column.levels) != {"True"}:
        return updated(column, name=_named(column.name, regression))
    name, level = formula_words(regression).level(column.name, "True")
    return updated(_with_one_level(column, "True", level), name=name)


def _with_one_level(column: Characteristic, level: str, words: str) -> Characteristic:
    shares = {words: column.shares[level]} if column.shares else {}
    return updated(column, levels={words: column.levels[level]}, shares=shares)


def _rows(column: Characteristic, sample: Characteristics, regression: RegressionResult | None) -> Iterator[_Row]:
    """Yield one characteristic's rows. That which makes the groups is already in the headings."""
    is_the_grouping = column.name == sample.by
    gap = formula_words(regression).before_level(column.name) if regression else " "
    column = _in_words(_without_what_misleads(column, sample, regression), regression)
    if column.statistics and not is_the_grouping:
        yield from _measurement_rows(column, len(sample.sizes))
    if column.distinct:
        yield _Row(f"{column.name}, distinct values", [f"{count:,}" for count in column.distinct])
    if not is_the_grouping:
        yield from _level_rows(column, sample, gap)
    if column.unknown:
        counts = column.unknown[:1] if is_the_grouping else column.unknown
        yield _Row(f"{column.name}, missing", [f"{count:,}" for count in counts])
    if column.missing[0]:
        counts = column.missing[:1] if is_the_grouping else column.missing
        yield _Row(f"{column.name}, {_missing_words(column, sample, regression)}", [f"{count:,}" for count in counts])


def _measurement_rows(column: Characteristic, cell_count: int) -> Iterator[_Row]:
    overall_sd = column.statistics["sd"][0]
    precision = overall_sd if overall_sd > 0 else None

    def text(statistic: str, position: int) -> str:
        value = column.statistics[statistic][position]
        return ABSENT if math.isnan(value) else precise(value, precision)

    means = [f"{text('mean', i)} ({text('sd', i)})" for i in range(cell_count)]
    yield _Row(f"{column.name}, mean (SD)", means)
    medians = [f"{text('median', i)} ({text('lower', i)} to {text('upper', i)})" for i in range(cell_count)]
    yield _Row(f"{column.name}, median (IQR)", medians)


def _level_rows(column: Characteristic, sample: Characteristics, gap: str) -> Iterator[_Row]:
    if len(column.levels) > 1:  # the percentages are of the values that are known
        totals = tuple(map(sum, zip(*column.levels.values(), strict=True)))
    else:
        unknown = column.unknown or (0,) * len(sample.sizes)
        totals = tuple(size - gaps for size, gaps in zip(column.sizes or sample.sizes, unknown, strict=True))
    for level in natural_order(list(column.levels)):
        cells = []
        for i, (count, total) in enumerate(zip(column.levels[level], totals, strict=True)):
            share = column.shares[level][i] if column.shares else count / max(total, 1)
            cells.append(f"{count:,} ({percent(share, 1)})" if total else ABSENT)
        yield _Row(f"{column.name}{gap}{level}, n ({'weighted %' if column.shares else '%'})", cells)


def _missing_words(column: Characteristic, sample: Characteristics, regression: RegressionResult | None) -> str:
    """Return what the missing values are called. They are counted in rows, which is said where the rest are not."""
    if sample.counts_rows:
        return "rows left out for lack of it"
    words = "missing, and left out" if regression else "missing"
    return f"rows {words}" if column.per else words
